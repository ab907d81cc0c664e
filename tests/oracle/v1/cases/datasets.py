"""`tf.data`, `tf.contrib.data` and `tf.contrib.lookup`."""

from pathlib import Path

import numpy as np
import tensorflow as tf

Dataset, experimental, lookup = tf.data.Dataset, tf.data.experimental, tf.contrib.lookup


def _drained(*datasets):
    found = []
    with tf.Session() as session:
        for dataset in datasets:
            iterator = dataset.make_initializable_iterator()
            element, elements = iterator.get_next(), []
            session.run(iterator.initializer)
            try:
                while True:
                    elements.append(session.run(element))
            except tf.errors.OutOfRangeError:
                found.append(elements)
    return found


def windows():
    pairs = Dataset.from_tensor_slices({"x": np.arange(12).reshape(6, 2), "y": list("abcdef")})
    return _drained(
        pairs.window(3, 2).flat_map(lambda window: Dataset.zip(window).batch(3)),
        pairs.apply(tf.contrib.data.sliding_window_batch(2, window_stride=2)),
        Dataset.range(5).window(2).map(lambda window: window.reduce(np.int64(0), tf.add)),
    )


def buckets():
    sequences = Dataset.from_tensor_slices([1, 5, 2, 3, 4, 6, 1]).map(lambda n: (tf.range(n) + 1, n))
    return _drained(
        *(
            sequences.apply(experimental.bucket_by_sequence_length(lambda x, n: n, [3, 7], [2, 3, 1], **settings))
            for settings in ({}, {"pad_to_bucket_boundary": True, "padding_values": (-1, 0), "drop_remainder": True})
        )
    )


def datasets_that_take_turns():
    sources = [Dataset.range(6), experimental.Counter(10, 2).take(4)]
    return _drained(
        experimental.sample_from_datasets(sources, [0.3, 0.7], seed=5),
        experimental.choose_from_datasets(sources, Dataset.range(2).repeat(5)),
        Dataset.from_tensor_slices(["b", "a", "b"]).apply(experimental.unique()),
    )


def options():
    first, second = tf.data.Options(), tf.data.Options()
    first.experimental_deterministic, second.experimental_threading.private_threadpool_size = True, 2
    dataset = Dataset.range(3).with_options(first).batch(2).with_options(second)
    merged = dataset.options()
    return _drained(dataset), merged.experimental_deterministic, merged.experimental_threading.private_threadpool_size


def optionals():
    following = experimental.get_next_as_optional(Dataset.range(4, 6).make_one_shot_iterator())
    given = experimental.Optional.from_value({"a": 1.5, "b": ["x"]})
    return tf.cond(following.has_value(), following.get_value, lambda: tf.constant(-1, tf.int64)), given.get_value()


def rows_of_csv_files():
    Path("a.csv").write_text('size,weight,name,big\n1,2.5,"x,y",1\n2,,z,30000000000\n3,4,,2\n')
    return _drained(
        experimental.CsvDataset("a.csv", [tf.int32, [9.0]], header=True, select_cols=[0, 1]),
        experimental.make_csv_dataset("*.csv", 2, label_name="size", num_epochs=1, shuffle=False),
        experimental.make_csv_dataset("a.csv", 2, select_columns=["name", 0], shuffle=False).take(3),
    )


def batches_of_examples():
    with tf.io.TFRecordWriter("records") as writer:
        for number in range(3):
            feature = {key: tf.train.Feature(int64_list=tf.train.Int64List(value=[number])) for key in "xy"}
            writer.write(tf.train.Example(features=tf.train.Features(feature=feature)).SerializeToString())
    features = {key: tf.FixedLenFeature([], tf.int64) for key in "xy"}
    settings = {"label_key": "y", "num_epochs": 1, "shuffle_seed": 1}
    return _drained(experimental.make_batched_features_dataset("records", 4, features, **settings))


def vocabularies():
    Path("words").write_text("the\ncat\nsat\n")
    words, numbers = tf.constant([["cat", "dog"], ["sat", "mat"]]), tf.constant([2, 7, 0], tf.int64)
    strong = lookup.StrongHashSpec([1, 2])
    tables = [
        lookup.index_table_from_file("words", default_value=0),
        lookup.index_table_from_file("words", 5, 2),
        lookup.index_table_from_tensor(["sat", "cat"], 9, hasher_spec=strong),
        lookup.HashTable(lookup.KeyValueTensorInitializer(["dog"], [1.5]), 0.0),
    ]
    return (
        [(table.lookup(words), table.size()) for table in tables],
        lookup.index_to_string_table_from_file("words").lookup(numbers),
        lookup.index_to_string(numbers, ["a", "b", "c"], "?"),
        lookup.index_table_from_tensor([7, 2], 3, dtype=tf.int32).lookup(tf.constant([2, 5])),
    )


def refuses_a_misspelt_option():
    tf.data.Options().experimental_determinstic = False
