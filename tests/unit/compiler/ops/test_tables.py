"""Tables as they grow, lose entries and meet threads."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import tflower.v1 as tf


def test_a_table_of_strings_behaves_as_a_dict():
    rng, expected = random.Random(0), {}
    words = [bytes(rng.choices(b"ab\0", k=rng.randrange(20))) for _ in range(300)]
    with tf.Graph().as_default(), tf.Session() as session:
        table = tf.lookup.experimental.MutableHashTable(tf.string, tf.string, "none")
        keys, values, gone = (tf.placeholder(tf.string, [10]) for _ in range(3))
        with tf.control_dependencies([table.insert(keys, values)]), tf.control_dependencies([table.remove(gone)]):
            fetches = table.lookup(tf.constant(words)), table.size()
        for _ in range(200):
            feeds = {x: rng.choices(words, k=10) for x in (keys, values, gone)}
            expected = {
                k: v for k, v in (expected | dict(zip(feeds[keys], feeds[values]))).items() if k not in feeds[gone]
            }
            found, size = session.run(fetches, {x: np.array(fed, object) for x, fed in feeds.items()})
            assert (found.tolist(), size) == ([expected.get(word, b"none") for word in words], len(expected))


def test_a_long_insert_keeps_the_last_value_of_a_repeated_key():
    keys = np.random.default_rng(0).integers(0, 700, 1300) * 10**10  # Repeats are both near and far apart.
    expected = dict(zip(keys.tolist(), range(len(keys))))
    with tf.Graph().as_default(), tf.Session() as session:
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1)
        session.run(table.insert(keys, np.arange(len(keys))))
        found, size = session.run([table.lookup(tf.constant(keys)), table.size()])
    assert (found.tolist(), size) == ([expected[key] for key in keys.tolist()], len(expected))


def test_threads_lose_no_entry_and_see_none_half_written():
    with tf.Graph().as_default(), tf.Session() as session:
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, [0, 0])
        keys = tf.placeholder(tf.int64, [50])
        with tf.control_dependencies([table.insert(keys, tf.stack([keys, -keys], 1))]):
            found = table.lookup(tf.concat([keys, keys + 50], 0))

        def work(start):
            values = session.run(found, {keys: (own := np.arange(start, start + 50))})
            assert values[:50, 0].tolist() == own.tolist() and not values.sum(1).any()

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(0, 20_000, 50)))
        assert session.run(table.size()) == 20_000
