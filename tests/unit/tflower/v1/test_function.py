import pytest

import tflower.v1 as tf
from tflower.v1.function import Declare, Defun


def test_mutual_recursion_survives_a_graph_def(sess):
    even, odd = (Declare(name, [tf.int32], [tf.bool]) for name in ("Even", "Odd"))
    is_even = Defun(tf.int32, func_name="Even")(lambda n: tf.cond(tf.equal(n, 0), lambda: True, lambda: odd(n - 1)))
    is_odd = Defun(tf.int32, func_name="Odd")(lambda n: tf.cond(tf.equal(n, 0), lambda: False, lambda: even(n - 1)))
    is_odd.add_to_graph(sess.graph)
    is_even(tf.placeholder(tf.int32, [], "n"), name="y")
    assert sess.run("y:0", {"n:0": 10})
    with tf.Graph().as_default(), tf.Session() as other:
        tf.import_graph_def(sess.graph_def, name="")
        assert not other.run("y:0", {"n:0": 7})


def test_a_function_first_traced_in_a_branch_can_be_called_outside(sess):
    offset = tf.placeholder(tf.int32, [])
    shifted = Defun(tf.int32)(lambda x: x + offset)
    assert sess.run([tf.cond(offset > 0, lambda: shifted(1), lambda: 0), shifted(2)], {offset: 10}) == [11, 12]


def test_capture_by_value_copies_only_what_is_pure(sess):
    base, noisy = tf.constant(2) * 3, tf.py_func(lambda: 1, [], tf.int64)
    result = Defun(capture_by_value=True)(lambda: base + base)()
    assert (result.op.inputs, sess.run(result)) == ((), 12)
    with pytest.raises(ValueError, match="stateful node"):
        Defun(capture_by_value=True)(lambda: noisy)()


def test_effects_in_a_functions_branches_run_though_nothing_uses_them(sess):
    log = []

    @Defun(tf.bool)
    def noisy(flag):
        tf.cond(flag, lambda: [tf.py_func(lambda: log.append(1), [], []), 0][1], lambda: 0)

    sess.run([noisy(True), noisy(False)])
    assert log == [1]


def test_names_follow_content_and_cannot_be_reused(sess):
    def define(step, **keywords):
        return Defun(tf.int32, **keywords)(lambda x: tf.while_loop(lambda i: i < 9, lambda i: i + step, [x]))

    assert define(1).name == define(1).name != define(2).name
    define(1, func_name="F")(0)
    with pytest.raises(ValueError, match="already defined"):
        define(2, func_name="F")(0)


def test_shape_func_and_argument_dtypes(sess):
    negate = Defun(tf.float32, shape_func=lambda op: [op.inputs[0].shape])(lambda x: -x)
    assert negate([1, 2]).shape == [2]
    with pytest.raises(ValueError, match="int32, but must be float32"):
        negate(tf.constant(1))
