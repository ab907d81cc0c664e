"""What finite differences cannot show: the API, errors, state and effects."""

import gc

import engines
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tflower.v1 as tf
from tflower.compiler.frontend.gradients.registry import RULES
from tflower.compiler.frontend.translation.translate import to_module
from tflower.v1.function import Declare, Defun


def repeat(count, body, start):
    return tf.while_loop(lambda i, _: i < count, lambda i, x: (i + 1, body(x)), (0, start))[1]


def reimported(*tensors):
    graph_def = tf.GraphDef.FromString(tensors[0].graph.as_graph_def().SerializeToString())
    return tf.import_graph_def(graph_def, return_elements=[tensor.name for tensor in tensors], name="again")


def test_stop_gradients_make_derivatives_partial(sess):
    a = tf.constant(3.0)
    b = 2 * a
    assert sess.run(tf.gradients(a + b, [a, b]) + tf.gradients(a + b, [a, b], stop_gradients=[a, b])) == [3, 1, 1, 1]


def test_unconnected_variables_get_zeros_of_their_own_type(sess):
    idle = tf.Variable(np.ones(2), use_resource=True)
    sess.run(idle.initializer)
    assert tf.gradients(tf.constant(1.0), idle) == [None]
    (zeros,) = sess.run(tf.gradients(tf.constant(1.0), idle, unconnected_gradients=tf.UnconnectedGradients.ZERO))
    assert (zeros.dtype, zeros.tolist()) == (np.float64, [0, 0])


def test_mistakes_in_the_arguments(sess):
    x = tf.constant(1.0)
    with pytest.raises(ValueError, match="2 grad_ys for 1 ys"):
        tf.gradients(x, x, [x, x])
    with pytest.raises(TypeError, match="must be float32"):
        tf.gradients(x * x, x, tf.constant(1, tf.float64))
    with pytest.raises(TypeError, match="must set grad_ys"):
        tf.gradients(tf.complex(x, x), x)
    with pytest.raises(ValueError, match="some"):
        tf.gradients(x, x, unconnected_gradients="some")


def test_a_missing_gradient_says_how_to_register_one(sess):
    x = tf.eye(2)
    with pytest.raises(LookupError, match=r"operation 'factors' \(op type: Lu\).*RegisterGradient\('Lu'\)"):
        tf.gradients(tf.raw_ops.Lu(x, name="factors").lu, x)
    with pytest.raises(LookupError, match="Reason: not yet"):
        tf.gradients(tf.raw_ops.PreventGradient(x, message="not yet"), x)


@pytest.mark.parametrize(
    ("returned", "message"),
    [((), "Num gradients 0"), ([1.0, 2.0, 3.0], "Num gradients 3"), (np.ones(3, np.float32), "does not fit")],
)
def test_a_gradient_function_that_returns_the_wrong_thing(sess, monkeypatch, returned, message):
    monkeypatch.setitem(RULES, "Exp", RULES["Exp"]._replace(function=lambda op, grad: returned))
    x = tf.zeros([2])
    with pytest.raises(ValueError, match=message):
        tf.gradients(tf.exp(x), x)


def test_hessians(sess):
    x = tf.placeholder(tf.float64, [None])
    (hessian,) = tf.hessians(x[0] * x[0] * x[1] + tf.reduce_sum(x**3), x)
    assert_allclose(sess.run(hessian, {x: [2, 5]}), [[22, 4], [4, 30]])


def test_a_size_that_turns_out_to_be_one_is_summed_over(sess):
    x, y = (tf.placeholder(tf.float32, [None, 2]) for _ in range(2))
    slopes = tf.gradients(x * y, x)
    for rows, other_rows in [(2, 2), (3, 3), (4, 1), (5, 5), (6, 6), (7, 1), (1, 8), (1, 1)]:
        (slope,) = sess.run(slopes, {x: np.ones((rows, 2)), y: np.ones((other_rows, 2))})
        assert slope.tolist() == [[max(rows, other_rows) / rows] * 2] * rows


@pytest.mark.parametrize(
    "around",
    [
        lambda f, x: tf.cond(tf.reduce_sum(x) > 0, lambda: f(x), lambda: x),
        lambda f, x: repeat(3, f, x),
        lambda f, x: tf.raw_ops.StatefulPartitionedCall(args=[x], Tout=[x.dtype], f=Defun(x.dtype)(lambda x: f(x)))[0],
    ],
    ids=["cond", "loop", "tf.function"],
)
def test_the_gradient_sees_the_random_numbers_and_callbacks_of_the_forward_pass(sess, around):
    calls = []

    def count():
        calls.append(None)
        return np.float32(len(calls))

    def noisy(x):
        return x * tf.random_uniform([3], 1, 2) * tf.ensure_shape(tf.py_func(count, [], tf.float32), [])

    x = tf.ones([3])
    y = around(lambda x: tf.reshape(noisy(x), [3]), x)
    sess.run(y)
    forward_calls = len(calls)
    value, slope = sess.run([y, *tf.gradients(y, x)])
    assert_allclose(slope, value, 1e-6)
    assert len(calls) == 2 * forward_calls


def test_a_defun_runs_again_for_its_gradient(sess):
    """The numbers are those of TensorFlow 1.15 and 2.22."""
    count, calls, x = tf.Variable(1.0, use_resource=True), iter(np.float32([1, 2])), tf.constant(3.0)
    counted = Defun(tf.float32)(lambda x: x * count.assign_add(1.0))(x)
    called = Defun(tf.float32)(lambda x: x * tf.py_func(lambda: next(calls), [], tf.float32))(x)
    sess.run(count.initializer)
    assert sess.run([counted, *tf.gradients(counted, x)]) == [6, 3]
    assert sess.run(count) == 3
    assert sess.run([called, *tf.gradients(called, x)]) == [3, 2]


def test_the_gradient_of_a_defun_has_a_stream_of_random_numbers_of_its_own(sess):
    x = tf.ones([4])
    seeded, unseeded = (Defun(tf.float32)(lambda x: x * tf.random_uniform([4], seed=s))(x) for s in (3, None))  # noqa: B023
    value, slope = sess.run([seeded, *tf.gradients(seeded, x)])
    assert_allclose([value[0], slope[0]], 0.3869294, 1e-6)
    value, slope = sess.run([unseeded, *tf.gradients(unseeded, x)])
    assert value.tolist() != slope.tolist()


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_variable_that_changes_inside_the_loop(sess, use_resource):
    scale, x = tf.Variable(1.0, use_resource=use_resource), tf.constant(1.0)

    def step(x):
        with tf.control_dependencies([x]), tf.control_dependencies([scale.assign_add(1.0)]):
            return x * scale.read_value()

    y = repeat(3, step, x)
    sess.run(scale.initializer)
    assert sess.run([y, *tf.gradients(y, x)]) == [24, 24]


@pytest.mark.parametrize("use_resource", [False, True])
def test_variables_behind_a_function_a_branch_and_a_loop(sess, use_resource):
    w = tf.Variable(np.float64(2), use_resource=use_resource)
    times_w = Defun(tf.float64)(lambda x: tf.cond(x > 3, lambda: x + 1, lambda: x * w))
    y = repeat(3, lambda x: tf.reshape(times_w(x), []), tf.constant(1, tf.float64))
    (slope,) = tf.gradients(y, w)
    sess.run(w.initializer)
    assert sess.run([y, slope, *tf.gradients(slope, w)]) == [5, 4, 2]


@pytest.mark.parametrize("use_resource", [False, True])
def test_training_inside_a_loop(sess, use_resource):
    w = tf.Variable(0.0, use_resource=use_resource)
    target = tf.constant(4.0) * 2

    def step(i):
        (slope,) = tf.gradients(tf.square(w.read_value() - target), w)
        with tf.control_dependencies([w.assign_sub(0.25 * slope)]):
            return i + 1

    sess.run(w.initializer)
    sess.run(tf.while_loop(lambda i: i < 3, step, [0]))
    assert sess.run(w) == 7


def test_differentiating_a_loop_that_has_already_run(sess):
    x = tf.placeholder(tf.float32, [])
    y = repeat(2, tf.square, x)
    assert sess.run(y, {x: 2}) == 16
    assert sess.run([y, *tf.gradients(y, x), *tf.gradients(2 * y, x)], {x: 2}) == [16, 32, 64]


def test_tensor_arrays_in_nested_loops_and_their_second_derivative(sess):
    x = tf.constant([[1.0, 2.0], [3.0, 4.0]])
    y = tf.map_fn(lambda row: tf.scan(lambda total, item: total * item * item, row, tf.constant(1.0))[-1], x)
    (slope,) = tf.gradients(y, x)
    found = engines.interpret(to_module(sess.graph, [], [slope, *tf.gradients(slope, x)]))
    assert [grad.tolist() for grad in found] == [[[8, 4], [96, 72]], [[16, 10], [80, 66]]]


def test_gradients_survive_export_and_imported_control_flow_has_them(sess):
    x = tf.constant(1.5)
    y = repeat(
        2, lambda x: tf.cond(x > 2, lambda: 3 * x, lambda: Defun(tf.float32)(lambda x: x * x)(x) + tf.zeros([])), x
    )
    x_again, y_again, slope = reimported(x, y, *tf.gradients(y, x))
    assert sess.run([slope, *tf.gradients(y_again, x_again)]) == [9, 9]


def test_a_recursive_function(sess):
    declared = Declare("Power", [("x", tf.float32), ("n", tf.int32)], [("y", tf.float32)])

    @Defun(tf.float32, tf.int32, func_name="Power", out_names=["y"])
    def power(x, n):
        return tf.cond(n > 0, lambda: x * declared(x, n - 1), lambda: tf.ones_like(x))

    x = tf.constant(2.0)
    (slope,) = tf.gradients(power(x, 4), x)
    assert sess.run([slope, *tf.gradients(slope, x)]) == [32, 48]


@tf.custom_gradient
def exponential_with_twice_the_slope(x):
    y = tf.exp(x)
    return y, lambda grad: 2 * grad * y


@pytest.mark.parametrize(
    "around",
    [
        lambda f, x: f(x),
        lambda f, x: repeat(1, f, x),
        lambda f, x: Defun(tf.float32)(lambda x: tf.cond(x > 0, lambda: f(x), lambda: x))(x),
    ],
    ids=["plain", "loop", "function"],
)
def test_a_custom_gradient_may_use_tensors_of_its_forward_pass(sess, around):
    x = tf.constant(1.0)
    assert_allclose(sess.run(tf.gradients(around(exponential_with_twice_the_slope, x), x)), 2 * np.e, 1e-6)


def test_a_custom_gradient_answers_for_its_variables(sess):
    w, x = tf.Variable(3.0, use_resource=True), tf.constant(2.0)

    @tf.custom_gradient
    def scaled(x):
        return w * x, lambda grad, variables: (10 * grad, [100 * grad * variable for variable in variables])

    sess.run(w.initializer)
    assert sess.run(tf.gradients(scaled(x), [x, w])) == [10, 300]
    with pytest.raises(TypeError, match="'variables'"):
        tf.custom_gradient(lambda x: (w * x, lambda grad: grad))(x)


def test_an_imported_custom_gradient_has_to_be_registered_unless_it_is_tensorflows_own(sess):
    x = tf.constant(0.0)
    with sess.graph.gradient_override_map({"IdentityN": "CustomGradient-128"}):
        x, y, silu = reimported(x, *(tf.identity_n([y, x])[0] for y in (x * 6, x * tf.sigmoid(x))))
    assert sess.run(tf.gradients(silu, x)) == [0.5]
    with pytest.raises(LookupError, match="does not hold"):
        tf.gradients(y, x)
    tf.RegisterGradient("CustomGradient")(lambda op, *grads: grads)
    try:
        assert sess.run(tf.gradients(y, x)) == [6]
    finally:
        del RULES["CustomGradient"]


def test_a_custom_gradient_is_forgotten_with_its_graph():
    gc.collect()
    before = set(RULES)
    with tf.Graph().as_default():
        exponential_with_twice_the_slope(tf.constant(1.0))
        (name,) = set(RULES) - before
    gc.collect()
    assert name not in RULES
