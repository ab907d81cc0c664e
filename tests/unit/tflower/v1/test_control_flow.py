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


def test_a_tensor_of_a_branch_cannot_be_fetched_but_a_placeholder_can_be_fed(sess):
    made = []

    def branch():
        made.extend([tf.placeholder(tf.int32, []), tf.constant(2)])
        return made[0] * made[1]

    assert sess.run(tf.cond(tf.constant(True), branch, lambda: 0), {made[0]: 4}) == 8
    with pytest.raises(ValueError, match="belongs to a branch"):
        sess.run(made[1])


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


def test_what_a_branch_made_is_dead_outside_unless_the_branch_ran(sess):
    count, steps, outer, inner = tf.Variable(0), tf.Variable(0), tf.placeholder(tf.bool), tf.placeholder(tf.int32, [])

    def updating():
        tf.add_to_collection("updates", tf.assign_add(count, 1))
        tf.summary.scalar("seven", 7.0)
        return 1

    tf.cond(outer, lambda: tf.switch_case(inner, [lambda: 0, updating]), lambda: 2)
    with tf.control_dependencies(tf.get_collection("updates")):
        train = tf.assign_add(steps, 1).op
    sess.run(tf.global_variables_initializer())
    for feeds in [(True, 1), (True, 0), (False, 1), (True, 9)]:
        sess.run(train, {(outer, inner): feeds})
    assert sess.run([count, steps]) == [2, 2]
    summary = tf.summary.merge_all()
    assert tf.Summary.FromString(sess.run(summary, {outer: True, inner: 1})).value[0].simple_value == 7
    with pytest.raises(tf.errors.InvalidArgumentError, match="has no value"):
        sess.run(summary, {outer: False, inner: 1})


def test_a_branch_may_use_a_tensor_of_an_earlier_one(sess):
    x, flag, made = tf.constant(3.0), tf.placeholder(tf.bool, []), []
    tf.cond(flag, lambda: (made.append(x * x), x)[1], lambda: x)
    y = tf.cond(flag, lambda: made[0] * 2, lambda: -x)
    assert [sess.run([y, *tf.gradients(y, x)], {flag: side}) for side in (True, False)] == [[18, 12], [-3, -1]]
    with pytest.raises(ValueError, match="inside the branch or loop"):
        tf.gradients(y, made[0])


def test_an_op_of_a_loop_can_be_waited_for_but_its_value_stays_inside(sess):
    count, made = tf.Variable(0), []
    tf.while_loop(lambda i: i < 3, lambda i: (made.append(tf.assign_add(count, 1)), i + 1)[1], [0])
    sess.run(count.initializer)
    assert sess.run([tf.group(made), count]) == [None, 3]
    with pytest.raises(ValueError, match="belongs to a loop body"):
        made[0] + 1


def test_an_outer_op_runs_only_if_the_op_of_the_branch_that_waits_for_it_is_needed(sess):
    count = tf.Variable(0)
    bump = tf.assign_add(count, 1)
    used, unused = tf.cond(tf.constant(True), lambda: (tf.with_dependencies([bump], 1), 2), lambda: (3, 4))
    sess.run(count.initializer)
    assert [sess.run([y, count]) for y in (unused, used)] == [[2, 0], [1, 1]]


def test_indexed_slices_pass_through_branches_and_loops(sess):
    flag, rows = tf.placeholder(tf.bool, []), tf.IndexedSlices([[1.0]], tf.constant([2], tf.int64), [3, 1])
    chosen = tf.cond(flag, lambda: rows, lambda: tf.ones([3, 1]))
    _, doubled = tf.while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, x.with_values(x.values * 2)), [0, chosen])
    found = [sess.run(doubled, {flag: side}) for side in (True, False)]
    assert [(x.values.ravel().tolist(), x.indices.tolist()) for x in found] == [([4], [2]), ([4, 4, 4], [0, 1, 2])]


def test_a_stopped_result_of_a_loop_has_a_zero_gradient(sess):
    a, b = tf.constant(1.0), tf.constant(2.0)
    used, stopped = tf.scan(lambda state, _: (a, b), tf.zeros([5]), (0.0, 0.0))
    assert sess.run(tf.gradients(used + tf.stop_gradient(stopped), [a, b])) == [5, 0]


def test_the_gradient_of_an_array_that_grew_after_a_split(sess):
    x = tf.constant([1.0, 2.0])
    joined = tf.TensorArray(tf.float32, 2, dynamic_size=True).split(x, [1, 1]).write(2, [3.0]).concat()
    assert sess.run(tf.gradients(joined * joined, x))[0].tolist() == [2, 4]


@pytest.mark.parametrize("is_used_first", [True, False])
def test_the_gradient_of_a_custom_gradient_in_a_branch_may_use_its_forward_values(sess, is_used_first):
    @tf.custom_gradient
    def square(x):
        y = x * x
        return y, tf.custom_gradient(lambda dy: (dy * (y if is_used_first else 9.0), lambda ddx: ddx * y))

    x = tf.constant(3.0)
    y = tf.cond(tf.placeholder_with_default(True, []), lambda: square(x), lambda: x)
    assert sess.run(tf.gradients(tf.gradients(y * y, x), x)) == [162]
