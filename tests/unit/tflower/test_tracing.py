import numpy as np
import pytest

import tflower
import tflower.v1 as tf


def test_a_function_is_traced_once_for_each_dtype_and_rank():
    traces = []

    @tflower.jit
    def affine(x, scale):
        """Twice as much."""
        traces.append((x.dtype, x.shape.ndims))
        return x * tf.cast(scale, x.dtype) + 1

    for x in [np.float32([1, 2]), np.float32([3, 4]), np.float32([5]), np.int64([1, 2]), np.float32([1, 2])] * 2:
        got = affine(x, np.array(2.0))
        assert (got.dtype, got.tolist()) == (x.dtype, (x * 2 + 1).tolist())
    assert traces == [(tf.float32, 1), (tf.int64, 1)]
    assert (affine([[1]], 3).tolist(), affine.__doc__) == ([[4]], "Twice as much.")


def test_a_function_that_needs_sizes_is_traced_for_each_shape():
    reverse = tflower.jit(lambda x: tf.stack(tf.unstack(x)[::-1]))
    assert [reverse(np.arange(n)).tolist() for n in (2, 3, 2)] == [[1, 0], [2, 1, 0], [1, 0]]


def test_results_keep_their_structure_and_functions_compose():
    both = tflower.jit(lambda x: (x + 1, x - 1))
    named = tflower.jit(options=tflower.OptimizerOptions())(lambda x: {"both": list(both(x)), "none": tf.no_op()})
    for _ in range(2):
        assert both(np.array(5)) == (6, 4)
        assert named(np.array(5)) == {"both": [6, 4], "none": None}


def test_variables_keep_their_values_between_calls():
    add = tflower.jit(lambda x: tf.assign_add(tf.Variable(10), x))
    assert [add(step) for step in (1, 2)] == [11, 13]


def test_mistakes():
    with pytest.raises(TypeError, match="missing a required argument"):
        tflower.jit(lambda x, y: x)(np.zeros(2))
    with pytest.raises(tflower.errors.InvalidArgumentError, match=r"test_tracing\.py"):
        tflower.jit(lambda x: 1 // x)(0)
