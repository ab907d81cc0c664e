import numpy as np
import pytest

import tflower.v1 as tf


def noting(log, word):
    return tf.py_func(lambda: log.append(word), [], [])


def test_a_branch_runs_only_what_the_wanted_results_need(sess):
    log, flag = [], tf.placeholder(tf.bool, [])
    outside = noting(log, "outside")

    def branch():
        noting(log, "never")
        with tf.control_dependencies([noting(log, "first"), outside]):
            first = tf.constant(1)
        return first, noting(log, "second")

    first, second = tf.cond(flag, branch, lambda: (0, tf.no_op()))
    assert (sess.run(first, {flag: True}), log) == (1, ["outside", "first"])
    log.clear()
    sess.run(tf.group(second), {flag: True})
    assert log[-1] == "second" and "first" not in log


def test_a_tensor_of_a_branch_stays_in_it_but_a_placeholder_can_be_fed(sess):
    made = []

    def branch():
        made.extend([tf.placeholder(tf.int32, []), tf.constant(2)])
        return made[0] * made[1]

    assert sess.run(tf.cond(tf.constant(True), branch, lambda: 0), {made[0]: 4}) == 8
    with pytest.raises(ValueError, match="belongs to a branch"):
        made[1] + 1


def test_case_and_switch_case(sess):
    x = tf.placeholder(tf.int32, [])
    pairs = [(x > 5, lambda: 10), (x > 0, lambda: 20)]
    fetches = [tf.case(pairs, lambda: 30), tf.switch_case(x, {1: lambda: x, 0: lambda: -1}, lambda: 99)]
    assert [sess.run(fetches, {x: value}) for value in (7, 1, 0, -3)] == [[10, 99], [20, 1], [30, -1], [30, 99]]
    strict = tf.case(pairs, exclusive=True)
    assert sess.run(strict, {x: 1}) == 20
    for value, message in [(7, "more than 1"), (0, "None of the conditions")]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            sess.run(strict, {x: value})


def test_loop_structures_and_limits(sess):
    def body(state):
        return {"n": state["n"] + 1, "rows": tf.concat([state["rows"], [state["n"]]], 0)}

    start, shapes = {"n": 0, "rows": tf.zeros([0], tf.int32)}, {"n": tf.TensorShape([]), "rows": tf.TensorShape([None])}
    (got,) = sess.run(tf.while_loop(lambda state: True, body, [start], [shapes], maximum_iterations=3))
    assert (got["n"], got["rows"].tolist()) == (3, [0, 1, 2])


def test_a_shape_that_might_change_is_checked_while_the_loop_runs(sess):
    grown = tf.while_loop(
        lambda x: x[0] < 3, lambda x: tf.py_func(lambda v: np.tile(v + 1, 2), [x], tf.int32), [tf.constant([0])]
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[2\].*\[1\]"):
        sess.run(grown)


def test_tensor_arrays_through_branches(sess):
    flag, shared = tf.placeholder(tf.bool, []), tf.TensorArray(tf.int32, 1)
    written = tf.cond(flag, lambda: shared.write(0, [1, 2]), lambda: shared.write(0, [3, 4])).stack()
    own = tf.cond(flag, lambda: tf.TensorArray(tf.int32, 2).unstack([5, 6]), lambda: tf.TensorArray(tf.int32, 0)).size()
    assert written.shape == [1, 2]
    got = [sess.run([written, own], {flag: value}) for value in (True, False)]
    assert [(rows.tolist(), size) for rows, size in got] == [([[1, 2]], 2), ([[3, 4]], 0)]


def test_loops_over_rows(sess):
    x = tf.placeholder(tf.int32, [None])

    def digits(total, digit):
        return total * 10 + digit

    fetches = [tf.foldl(digits, x), tf.foldr(digits, x, 9), tf.scan(digits, x), tf.scan(digits, x, 0, reverse=True)]
    fetches.append(tf.map_fn(lambda pair: tf.stack([pair[0], pair[1]]), (x, -x), dtype=tf.int32))
    assert fetches[-1].shape.as_list() == [None, 2]
    got = [result.tolist() for result in sess.run(fetches, {x: [1, 2, 3]})]
    assert got == [123, 9321, [1, 12, 123], [321, 32, 3], [[1, -1], [2, -2], [3, -3]]]
    assert sess.run(fetches[-1], {x: []}).shape == (0, 2)


def test_the_gradient_of_a_loop_in_a_branch_keeps_its_tapes_apart(sess):
    x, flag = tf.placeholder(tf.float64, [None]), tf.placeholder(tf.bool, [])
    (slope,) = tf.gradients(tf.cond(flag, lambda: tf.map_fn(lambda e: e * e, x), lambda: x), x)
    assert [sess.run(slope, {x: [1, 2], flag: value}).tolist() for value in (True, False)] == [[2, 4], [1, 1]]
