import threading
from contextlib import contextmanager

import numpy as np
import pytest
from pipelines import interrupted_after, outcomes, write_records

import tflower.v1 as tf


@contextmanager
def runners(sess):
    sess.run(tf.local_variables_initializer())
    coordinator = tf.train.Coordinator()
    threads = tf.train.start_queue_runners(sess, coordinator)
    try:
        yield
    finally:
        coordinator.request_stop()
        coordinator.join(threads)


def test_batches_larger_than_the_queue(sess):
    number, word = tf.train.slice_input_producer([[1, 2, 3], ["a", "b", "c"]], num_epochs=2, shuffle=False)
    tensors = {"ramp": tf.range(number), "word": word}
    batch = tf.train.batch(tensors, 4, capacity=1, dynamic_pad=True, allow_smaller_final_batch=True)
    with runners(sess):
        assert outcomes(sess, batch) == [
            {"ramp": [[0, 0, 0], [0, 1, 0], [0, 1, 2], [0, 0, 0]], "word": [b"a", b"b", b"c", b"a"]},
            {"ramp": [[0, 1, 0], [0, 1, 2]], "word": [b"b", b"c"]},
        ]


def test_shuffle_batch_loses_nothing_to_its_threads(sess, tmp_path):
    (tmp_path / "lines").write_text("header\n" + "".join(f"w{i} x\n" for i in range(40)))
    _, line = tf.TextLineReader(1).read(tf.train.string_input_producer([str(tmp_path / "lines")], 1))
    words = tf.train.shuffle_batch([tf.string_split([line])], 5, 20, 10, num_threads=3, seed=1, enqueue_many=True)
    with runners(sess):
        firsts = [word for _, values, _ in outcomes(sess, words) for word in values[::2]]
    in_order = [b"w%d" % i for i in range(40)]
    assert firsts != in_order and sorted(firsts) == sorted(in_order)


def test_damaged_file_reaches_the_coordinator(sess, tmp_path):
    path = write_records(tmp_path / "cut", [b"one", b"two", bytes(range(99))], "GZIP")
    (tmp_path / "cut").write_bytes((tmp_path / "cut").read_bytes()[:-40])
    _, records = tf.TFRecordReader(options="GZIP").read_up_to(tf.train.string_input_producer([path]), 5)
    batch = tf.train.batch([records], 2, enqueue_many=True)
    with pytest.raises(tf.errors.DataLossError, match="offset 38"), runners(sess):
        seen = outcomes(sess, batch)
    assert seen == [[b"one", b"two"]]


def test_closing_the_session_ends_the_runners(sess):
    item = tf.train.batch([tf.train.range_input_producer(3, shuffle=False).dequeue()], 2)
    coordinator = tf.train.Coordinator()
    threads = tf.train.start_queue_runners(coord=coordinator)
    assert sess.run(item).tolist() == [0, 1]
    sess.close()
    coordinator.join()
    assert len(threads) == 4 and not any(thread.is_alive() for thread in threads)


def test_interrupted_dequeue_puts_its_elements_back(sess):
    queue, filled = tf.FIFOQueue(1, tf.int32, []), threading.Event()
    fill = queue.enqueue_many([[1, 2]])  # Ends only once the dequeue is under way.
    filler = threading.Thread(target=lambda: (sess.run(fill), filled.set()))
    with interrupted_after(filled):
        filler.start()
        sess.run(queue.dequeue_many(3))
    filler.join()
    assert sess.run(queue.dequeue_many(2)).tolist() == [1, 2]


def test_waits_time_out(sess):
    queue = tf.FIFOQueue(1, tf.int32)
    with pytest.raises(tf.errors.DeadlineExceededError, match="runners started"):
        sess.run(queue.dequeue(), options=tf.RunOptions(timeout_in_ms=1))
    with tf.Session(config=tf.ConfigProto(operation_timeout_in_ms=1)) as hasty:
        with pytest.raises(tf.errors.DeadlineExceededError):
            hasty.run(queue.enqueue_many([[1, 2]]))
        assert hasty.run(queue.dequeue()) == 1


def test_runners_are_stored_in_a_meta_graph(sess):
    tf.identity(tf.train.input_producer(np.eye(2), num_epochs=1, shuffle=False).dequeue(), name="row")
    stored = tf.train.export_meta_graph()
    with tf.Graph().as_default(), tf.Session() as other:
        tf.train.import_meta_graph(stored, import_scope="old")
        with runners(other):
            assert outcomes(other, "old/row:0") == [[1, 0], [0, 1]]


def test_mistakes_show_while_building(sess):
    queue = tf.FIFOQueue(2, [tf.int32, tf.float32], [[2], []], names=["a", "b"])
    for build, words in (
        (lambda: queue.enqueue([[1, 2], 3.0]), "dicts"),
        (lambda: queue.enqueue({"a": [1], "b": 3.0}), "compatible"),
        (lambda: queue.enqueue_many({"a": [[1, 2]], "b": [3.0, 4.0]}), "compatible"),
        (lambda: tf.train.batch([tf.placeholder(tf.int32, [None])], 2), "known sizes"),
        (lambda: tf.RandomShuffleQueue(2, 2, tf.int32), "min_after_dequeue"),
        (lambda: tf.train.string_input_producer([]), "non-null"),
    ):
        with pytest.raises(ValueError, match=words):
            build()


@pytest.mark.parametrize("many", [False, True])
def test_maybe_batch_leaves_out_what_is_not_kept(sess, many):
    numbers = tf.train.limit_epochs(tf.range(9), 1) if many else tf.train.range_input_producer(9, 1, False).dequeue()
    batch = tf.train.maybe_batch({"n": numbers}, numbers % 3 > 0, 3, enqueue_many=many)
    sess.run(tf.local_variables_initializer())
    threads = tf.train.start_queue_runners(sess)
    assert [sess.run(batch)["n"].tolist() for _ in range(2)] == [[1, 2, 4], [5, 7, 8]]
    for thread in threads:
        thread.join()
