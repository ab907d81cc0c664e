import weakref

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
    assert (affine(np.array([[1]]), 3).tolist(), affine.__doc__) == ([[4]], "Twice as much.")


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
    assert [add(step) for step in np.int32([1, 2])] == [11, 13]
    with pytest.raises(ValueError, match="makes the new variables"):
        add(3)


def test_mistakes():
    with pytest.raises(TypeError, match="missing a required argument"):
        tflower.jit(lambda x, y: x)(np.zeros(2))
    with pytest.raises(tflower.errors.InvalidArgumentError, match=r"test_tracing\.py"):
        tflower.jit(lambda x: 1 // x)(np.int32(0))


def test_python_values_select_the_trace():
    @tflower.jit
    def scaled(x, mode, flag=False):
        return x * (2 if mode == "double" else 1) * (-1 if flag is True else 1)

    calls = [("double", True), ("double", 1), ("plain", True), ("double",), (None,)]
    assert [scaled(np.array(3), *rest) for rest in calls * 2] == [-6, 6, -3, 6, 3] * 2
    total = tflower.jit(lambda parts, axes: tf.reduce_sum(parts["a"] + parts["b"], axes))
    assert total({"a": np.ones((1, 2)), "b": 1.0}, [1]).tolist() == [4]


def test_a_size_that_python_looks_at_is_known():
    traced = []

    @tflower.jit
    def gray(image):
        result = tf.reduce_sum(image, -1) if image.shape[-1] == 3 else image[:, 0]
        traced.append(image.static_shape)
        return result

    assert [gray(np.ones(shape)).tolist() for shape in [(1, 3), (2, 3), (1, 2)]] == [[3], [3, 3], [1]]
    assert traced == [(None, 3), (None, 2)]
    is_single = tflower.jit(lambda x: tf.constant(x.get_shape().as_list() == [1]))
    assert [is_single(np.ones(size)) for size in (1, 2)] == [True, False]


def test_all_effects_take_place_in_the_order_of_the_program():
    @tflower.jit
    def count(x):
        total = tf.get_variable("total", initializer=tf.random_uniform([], 1, 2, tf.int32))
        tf.assert_positive(x)
        before = total + 0
        total.assign_add(x)
        tf.cond(x > 5, lambda: (total.assign(0), 1)[1], lambda: 1)
        return before, total

    assert [count(x) for x in np.int32([1, 2, 6])] == [(1, 2), (2, 4), (4, 0)]
    with pytest.raises(tf.errors.InvalidArgumentError):
        count(np.int32(-1))


class Counter:
    def __init__(self, step):
        self.step = step

    def total(self):
        return tf.get_variable("total", initializer=0.0)

    @tflower.jit
    def add(self, x):
        return self.total().assign_add(self.step * x)

    @tflower.jit
    def read(self):
        return self.total() * tf.Variable(1.0)


def test_the_methods_of_one_object_share_variables_that_no_other_has():
    a, b, one = Counter(1), Counter(10), np.float32(1)
    assert [a.add(one), a.add(one), b.add(one), a.read(), b.read(), Counter(5).add(one)] == [1, 2, 10, 2, 10, 5]
    gone = weakref.ref(a)
    del a
    assert gone() is None
