import gc
import gzip
import threading
import weakref
from collections import namedtuple

import numpy as np
import pytest
from pipelines import data_threads, elements, interrupted_after, outcomes, write_records

import tflower
import tflower.v1 as tf
from tflower.runtime.formats.delimited import csv_records
from tflower.runtime.host.common.table import Host, closed_error, handle
from tflower.runtime.host.data import datasets

Dataset = tf.data.Dataset


def numbers(function, count, **settings):
    """A Python function of each number in a range."""
    return Dataset.range(count).map(
        lambda i: tf.py_func(lambda k: np.int64(function(int(k))), [i], tf.int64), **settings
    )


def test_structures_survive_every_step(sess):
    pair = namedtuple("pair", "left right")
    dataset = Dataset.zip((Dataset.from_tensor_slices({"b": pair([1, 2, 3], ["x", "y", "z"])}), Dataset.range(9)))
    dataset = dataset.filter(lambda d, i: i > 0).map(lambda d, i: {"all": (d["b"], [i, i])}).batch(2)
    assert dataset.output_types == {"all": (pair(tf.int32, tf.string), tf.int64)}
    assert dataset.output_shapes["all"][1].as_list() == [None, 2]
    assert elements(sess, dataset) == [{"all": (pair([2, 3], [b"y", b"z"]), [[1, 1], [2, 2]])}]


def test_sparse_elements_are_batched_and_unbatched(sess, tmp_path):
    rows = [[4, 5], [], [6]]
    examples = [tf.train.Example(features={"feature": {"ids": {"int64_list": {"value": row}}}}) for row in rows]
    records = tf.data.TFRecordDataset(write_records(tmp_path / "ids", [x.SerializeToString() for x in examples]))
    batches = records.map(lambda x: tf.parse_single_example(x, {"ids": tf.VarLenFeature(tf.int64)})["ids"]).batch(3)
    assert batches.output_classes is tf.SparseTensor and batches.output_shapes.as_list() == [None, None]
    assert (
        elements(sess, batches.cache(str(tmp_path / "kept")).repeat(2))
        == [[[[0, 0], [0, 1], [2, 0]], [4, 5, 6], [3, 2]]] * 2
    )
    assert elements(sess, batches.unbatch().map(tf.sparse.to_dense)) == [[4, 5], [0, 0], [6, 0]]


@pytest.mark.parametrize("use_resource", [False, True])
def test_functions_read_and_change_variables(sess, use_resource):
    total, gain = tf.Variable(0, dtype=tf.int64, use_resource=use_resource), tf.Variable(2.0, use_resource=use_resource)
    inner = Dataset.range(1, 3).flat_map(lambda i: Dataset.from_tensors(i).map(lambda k: tf.assign_add(total, k)))
    iterator = inner.map(lambda k: tf.to_float(k) * gain).make_initializable_iterator()
    sess.run(tf.global_variables_initializer())
    sess.run(iterator.initializer)
    assert outcomes(sess, iterator.get_next()) == [2, 6]
    assert sess.run(total) == 3
    with pytest.raises(ValueError, match="make_initializable_iterator"):
        Dataset.range(1).map(lambda k: k * total).make_one_shot_iterator()


def test_functions_use_tables_and_outer_datasets(sess):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], np.array([1, 2])), -1)
    digits = Dataset.range(7, 10)
    words = Dataset.from_tensor_slices(["b", "a"])
    iterator = words.flat_map(lambda word: digits.take(table.lookup(word))).make_initializable_iterator()
    sess.run([tf.tables_initializer(), iterator.initializer])
    assert outcomes(sess, iterator.get_next()) == [7, 8, 7]


def test_one_iterator_serves_several_datasets(sess):
    shared = tf.data.Iterator.from_structure(tf.int64, [])
    own, handle = Dataset.range(5, 7).make_one_shot_iterator(), tf.placeholder(tf.string, [])
    item = tf.data.Iterator.from_string_handle(handle, tf.int64, []).get_next()
    first, second = sess.run([shared.string_handle(), own.string_handle()])
    sess.run(shared.make_initializer(Dataset.range(2)))
    assert [sess.run(item, {handle: name}) for name in (first, second, first, second)] == [0, 5, 1, 6]
    with pytest.raises(tf.errors.NotFoundError, match="nobody"):
        sess.run(item, {handle: "nobody"})
    with pytest.raises(TypeError, match="Expected elements"):
        shared.make_initializer(Dataset.range(2).batch(2))


def test_folds_and_groups(sess):
    grown = Dataset.range(3).reduce(np.zeros(0, np.int64), lambda state, k: tf.concat([state, [k]], 0))
    assert sess.run(grown).tolist() == [0, 1, 2]
    grouped = Dataset.range(5).group_by_window(lambda k: k % 2, lambda _, window: window.batch(2), 2)
    assert elements(sess, grouped.scan(0, lambda n, x: (n + 1, (n, x)))) == [(0, [0, 2]), (1, [1, 3]), (2, [4])]


def test_cache_is_filled_only_by_a_whole_pass(sess):
    calls = []
    cached = numbers(lambda k: calls.append(k) or k, 3).cache()
    assert elements(sess, cached.take(1).concatenate(cached.repeat(2))) == [0, 0, 1, 2, 0, 1, 2]
    assert calls == [0, 0, 1, 2]


def test_text_files(sess, tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"x" * 40_000 + b"\r\ny"))
    (tmp_path / "b.gz").write_bytes(gzip.compress(b"z\n")[:-9])
    names = Dataset.list_files(str(tmp_path / "*.gz"), shuffle=False)
    *lines, fault = elements(sess, tf.data.TextLineDataset(names, "GZIP"))
    assert lines[:2] == [b"x" * 40_000, b"y"] and isinstance(fault, tf.errors.DataLossError) and "b.gz" in str(fault)
    with pytest.raises(tf.errors.InvalidArgumentError, match="No files matched"):
        sess.run(Dataset.list_files(str(tmp_path / "*.zip")).make_one_shot_iterator().get_next())


def test_damaged_record_follows_the_good_ones(sess, tmp_path):
    whole, cut = (write_records(tmp_path / name, [b"one", b"two"]) for name in ("whole", "cut"))
    (tmp_path / "cut").write_bytes((tmp_path / "cut").read_bytes()[:-1])
    good, fault, *rest = elements(sess, tf.data.TFRecordDataset([cut, whole]).map(tf.identity, 2).prefetch(4))
    assert (good, rest) == (b"one", [b"one", b"two"])
    assert isinstance(fault, tf.errors.DataLossError) and f"offset 19 of '{cut}'" in str(fault)


def test_failures_keep_their_turn_across_threads(sess):
    seen = elements(sess, numbers(lambda k: 6 // (k - 2), 5, num_parallel_calls=3).prefetch(2))
    assert seen[:2] + seen[3:] == [-3, -6, 6, 3] and isinstance(seen[2].__cause__, ZeroDivisionError)


def test_generator_faults_and_cleanup(sess):
    ended = []

    def rows(first):
        try:
            yield from ([first], [1, 2], ["three"])
            raise KeyError("gone")
        finally:
            ended.append(True)

    dataset = Dataset.from_generator(rows, tf.int32, [1], args=[7])
    good, *faults = elements(sess, dataset)
    assert good == [7] and all(word in str(x) for word, x in zip(("shape", "three", "gone"), faults, strict=True))
    assert elements(sess, dataset.take(1)) == [[7]] and ended == [True, True]


def test_parallel_calls_overlap(sess):
    together = threading.Barrier(3, timeout=30)
    assert elements(sess, numbers(lambda k: (together.wait(), k)[1], 6, num_parallel_calls=3)) == list(range(6))


def test_threads_end_with_their_pass_or_session(sess):
    endless, of_other_tests = Dataset.range(3).repeat().map(tf.square, 2).prefetch(2), data_threads()
    assert elements(sess, endless.take(2)) == [0, 1] and not data_threads() - of_other_tests
    item = endless.make_one_shot_iterator().get_next()
    for end in (tf.Session.close, lambda _: None):
        other = tf.Session()
        other.run(item)
        assert len(data_threads() - of_other_tests) == 3
        end(other)
        del other
        gc.collect()
        assert not data_threads() - of_other_tests


def test_closing_cancels_a_run_that_would_never_end(sess):
    started = threading.Event()
    item = numbers(lambda k: started.set() or k, 2).repeat().filter(lambda k: k < 0).make_one_shot_iterator().get_next()
    closer = threading.Thread(target=lambda: (started.wait(), sess.close()))
    closer.start()
    with pytest.raises(tf.errors.CancelledError):
        sess.run(item)
    closer.join()


def test_interrupted_wait_does_not_pass_for_the_end(sess):
    stalled, release = threading.Event(), threading.Event()

    def stall(k):
        stalled.set()
        return release.wait()

    item = numbers(stall, 1).prefetch(1).make_one_shot_iterator().get_next()
    with interrupted_after(stalled):
        sess.run(item)
    release.set()
    with pytest.raises(tf.errors.AbortedError, match="Initialize it again"):
        sess.run(item)


def test_replaced_datasets_are_freed(sess):
    class Source:
        def __iter__(self):
            alive.add(self)
            while True:
                yield 1

    alive, iterator = (
        weakref.WeakSet(),
        Dataset.from_generator(Source, tf.int32).prefetch(1).make_initializable_iterator(),
    )
    item = iterator.get_next()
    for _ in range(3):
        sess.run(iterator.initializer)
        assert sess.run(item) == 1 and len(alive) == 1


def test_exported_pipeline_runs(sess, tmp_path):
    tf.identity(Dataset.range(4).map(lambda k: k * k).batch(3).make_one_shot_iterator().get_next(), name="batch")
    with tf.Graph().as_default(), tf.Session() as other:
        tf.import_graph_def(sess.graph_def, name="")
        assert outcomes(other, "batch:0") == [[0, 1, 4], [9]]
    model = tflower.load(tf.train.write_graph(sess.graph, tmp_path, "squares.pbtxt"))
    assert [model().tolist(), model().tolist()] == [[0, 1, 4], [9]]


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: Dataset.from_tensor_slices(3), ValueError, "rank >= 1"),
        (lambda: Dataset.from_tensor_slices(([1], [1, 2])), ValueError, "compatible"),
        (lambda: Dataset.range(3).filter(lambda k: k), ValueError, "scalar boolean"),
        (lambda: Dataset.range(3).map(lambda k: None), TypeError, "Unsupported return value"),
        (lambda: Dataset.range(3).take(1.5), TypeError, "integer"),
        (lambda: Dataset.range(3).padded_batch(2, [4]), ValueError, "padded shape"),
        (lambda: Dataset.range(3).padded_batch(2, [], "x"), TypeError, "padding value"),
        (lambda: Dataset.range(3).concatenate(Dataset.from_tensors(1.0)), TypeError, "same types"),
        (lambda: Dataset.zip([Dataset.range(3)]), TypeError, "tuples or dicts"),
    ],
)
def test_mistakes_show_while_building(sess, build, error, words):
    with pytest.raises(error, match=words):
        build()


def _listed(sess, dataset):
    """By way of optionals, which tell the end without an error."""
    iterator = dataset.make_initializable_iterator()
    following = tf.data.experimental.get_next_as_optional(iterator)
    element = tf.cond(following.has_value(), following.get_value, lambda: tf.zeros([0], tf.int64))
    sess.run(iterator.initializer)
    return list(iter(lambda: sess.run(element).tolist(), []))


def test_windows_overlap_skip_and_end_short(sess):
    windows = Dataset.range(7).window(3, 2, 2).flat_map(lambda window: window.batch(3))
    assert _listed(sess, windows) == [[0, 2, 4], [2, 4, 6], [4, 6], [6]]


def test_a_bucket_is_batched_when_it_is_full(sess):
    sequences = Dataset.from_tensor_slices([1, 3, 2, 4]).map(lambda n: tf.ones([n], tf.int64))
    batches = sequences.apply(tf.data.experimental.bucket_by_sequence_length(tf.size, [3], [2, 1]))
    assert _listed(sess, batches.map(lambda batch: tf.reduce_sum(batch, 1))) == [[3], [1, 2], [4]]


def test_tables_are_filled_from_a_dataset_and_from_a_list(sess):
    pairs = Dataset.from_tensor_slices((["a", "b"], [1.5, 2.5]))
    prices = tf.lookup.StaticHashTable(tf.data.experimental.DatasetInitializer(pairs), 0.0)
    numbers, words = tf.contrib.lookup.index_table_from_tensor(["a", "b"], 1), tf.constant(["b", "c"])
    sess.run(tf.tables_initializer())
    assert [x.tolist() for x in sess.run([prices.lookup(words), numbers.lookup(words)])] == [[2.5, 0], [1, 2]]


def test_a_pass_that_closing_cuts_into_leaves_no_cache(tmp_path):
    host = Host()

    def source():
        yield (np.array(0),)
        host.close()
        yield closed_error()

    cached = datasets.cached(host, handle(source), np.array(bytes(tmp_path / "kept"), object))
    assert len(list(cached())) > 1 and list(tmp_path.iterdir()) == []


def test_a_csv_record_may_span_lines_and_chunks(sess, tmp_path):
    text = b'id,"the\ntext"\r\n1,"a\r\n""b"","\r\n2,5"\r3,\r'
    expected = [b'id,"the\ntext"', b'1,"a\r\n""b"","', b'2,5"', b"3,"]
    for cut in range(len(text)):
        assert list(csv_records([text[:cut], text[cut:]], b",", True)) == expected
    (path := tmp_path / "table.gz").write_bytes(gzip.compress(text.replace(b'5"', b"x")))
    table = tf.data.experimental.make_csv_dataset(str(path), 3, num_epochs=1, shuffle=False, compression_type="GZIP")
    assert elements(sess, table) == [{"id": [1, 2, 3], "the\ntext": [b'a\r\n"b",', b"x", b""]}]


def test_an_empty_line_of_a_vocabulary_is_named_as_an_editor_counts(sess, tmp_path):
    (tmp_path / "words").write_text("a\nb\n\n")
    table = tf.contrib.lookup.index_table_from_file(str(tmp_path / "words"))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Line 3 of the vocabulary .*words is empty"):
        sess.run(table.initializer)
