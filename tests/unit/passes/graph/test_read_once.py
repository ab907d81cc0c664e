import pytest

import tflower.v1 as tf
from tflower.compiler.frontend.translation.translate import to_module
from tflower.driver.pipeline import Pipeline
from tflower.passes.graph.read_once import NEW_ARRAYS


@pytest.fixture(autouse=True)
def version_1(monkeypatch):
    monkeypatch.setattr(tf.Graph, "clears_arrays", False)  # To be put back.
    tf.disable_v2_behavior()


def marks_reads(build):
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32, [4, 1, 2])
        module = Pipeline().optimize(to_module(graph, [x], tf.nest.flatten(build(x)), ()))
    return any(op.attrs["clear_after_read"] for op in module.walk() if op.kind in NEW_ARRAYS)


def rows(x):
    return tf.TensorArray(x.dtype, 4).unstack(x)


def summed(x, index, start=0, advance=lambda i: i + 1, array=None):
    array = array or rows(x)
    return tf.while_loop(lambda i, _: i < 3, lambda i, y: (advance(i), y + array.read(index(i))), (start, x[0]))[1]


def first_and_rest(x, start):
    array = rows(x)
    return array.read(0) + summed(x, lambda i: i, start, array=array)


def in_each_of_two_iterations(x):
    array = rows(x)
    return tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, summed(x, lambda i: i, array=array)), (0, x[0]))


@pytest.mark.parametrize(
    "build",
    [
        lambda x: tf.gradients(tf.map_fn(tf.sin, x), x),
        lambda x: tf.scan(tf.add, x, reverse=True),
        lambda x: tf.foldr(tf.add, x),
        lambda x: tf.nn.dynamic_rnn(tf.nn.rnn_cell.BasicRNNCell(2), x, [3], dtype=x.dtype, time_major=True),
        lambda x: first_and_rest(x, 1),
    ],
)
def test_the_usual_loops_mark_nothing(build):
    assert not marks_reads(build)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: summed(x, lambda i: i // 2),
        lambda x: summed(x, lambda i: i, advance=lambda i: 1 - i),
        lambda x: first_and_rest(x, 0),
        lambda x: rows(x).gather(tf.cast(x[:, 0, 0], tf.int32)),
        in_each_of_two_iterations,
    ],
)
def test_reads_that_may_meet_are_marked(build):
    assert marks_reads(build)


def test_a_second_read_is_allowed_until_version_2_is_disabled(monkeypatch):
    monkeypatch.setattr(tf.Graph, "clears_arrays", False)
    tf.disable_eager_execution()
    assert not marks_reads(in_each_of_two_iterations)
