"""Sibling reductions, and wide rows that are read in order."""

import numpy as np
import pytest
from engines import run, run_native
from targets import runnable_targets

import tflower.v1 as tf
from tflower.compiler.backends.cpu import loops, reductions
from tflower.compiler.frontend.translation.translate import to_module

every_target = pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.cpu)


@pytest.fixture
def group_sizes(monkeypatch):
    sizes, emit = [], loops.emit_reductions

    def record(elements, nests, *rest, **named):
        sizes.append(len(nests))
        emit(elements, nests, *rest, **named)

    monkeypatch.setattr(loops, "emit_reductions", record)
    return sizes


def module_of(body, x):
    with tf.Graph().as_default() as graph:
        fed = tf.placeholder(x.dtype, [None, *x.shape[1:]])
        return to_module(graph, [fed], body(fed), [])


@every_target
@pytest.mark.parametrize(
    ("shape", "axis"), [((9, 1001), 1), ((3, 5, 77), 2), ((2050, 37), 0), ((262, 515), 0), ((3, 300, 520), 1)]
)
def test_siblings_have_the_bits_that_they_would_in_turn(shape, axis, target, group_sizes, monkeypatch):
    def sums(x):
        return [tf.reduce_sum(x - 1, axis), tf.reduce_sum(tf.square(x - 1), axis)]

    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    together = run_native(module_of(sums, x), x, target=target)
    assert 2 in group_sizes
    monkeypatch.setattr(reductions, "_MOST_SIBLINGS", 1)
    np.testing.assert_array_equal(together, run_native(module_of(sums, x), x, target=target))
    np.testing.assert_allclose(together, [np.sum(np.float64(x - 1) ** power, axis) for power in (1, 2)], 1e-5)


def test_a_reduction_waits_for_the_one_that_it_reads(group_sizes):
    def sums(x):
        return [tf.reduce_sum(x * tf.reduce_sum(x, 1, keepdims=True), 1)]

    x = np.random.default_rng(0).integers(-3, 3, (9, 100)).astype(np.float32)
    np.testing.assert_array_equal(run_native(module_of(sums, x), x)[0], x.sum(1) ** 2)
    assert not group_sizes


@every_target
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("shape", [(258, 512), (2051, 1100)])
@pytest.mark.parametrize(
    ("reduce", "dtype"), [(tf.reduce_sum, "float32"), (tf.reduce_max, "float64"), (tf.reduce_min, "int32")]
)
def test_wide_rows_are_read_in_order_to_their_ends(reduce, dtype, shape, dynamic, target, group_sizes):
    x = np.random.default_rng(0).integers(-999, 999, shape).astype(dtype)
    if dtype == "float64":
        x[5, 7] = x[-1, -1] = np.nan
    module = module_of(lambda x: [reduce(tf.reshape(x, [-1, shape[1]]), 0)], x)
    run(module, x, dynamic=dynamic, target=target, rtol=1e-30)
    assert group_sizes
