import gc
import json
import threading
import weakref

import numpy as np
import pytest

import tflower.v1 as tf
from tflower.compiler.ops.state.variables import ANONYMOUS
from tflower.v1.sessions.timeline import Timeline

PATIENT = tf.RunOptions(timeout_in_ms=20_000)


def test_variables_fetched_with_the_training_op_are_new_and_the_gradient_saw_the_old(sess):
    weight, step = tf.Variable(1.0), tf.train.get_or_create_global_step()
    train = tf.train.GradientDescentOptimizer(0.25).minimize(weight * weight, step)
    sess.run(tf.global_variables_initializer())
    fetches = [train, step, weight, tf.identity(weight), weight * weight]
    assert [sess.run(fetches)[1:] for _ in range(2)] == [[1, 0.5, 0.5, 1], [2, 0.25, 0.25, 0.25]]


def test_an_enqueue_and_a_dequeue_of_one_run_release_each_other(sess):
    queue, x = tf.FIFOQueue(1, tf.int32, shapes=[()]), tf.placeholder(tf.int32, [])
    taken, put = queue.dequeue() * 2, queue.enqueue(x)
    assert sess.run([taken, put], {x: 1}, PATIENT)[0] == 2  # The queue is empty.
    sess.run(put, {x: 2})
    assert sess.run([taken, put], {x: 3}, PATIENT)[0] == 4  # It is full.
    assert sess.run([queue.dequeue_many(3), queue.enqueue_many([[4, 5, 6]])], options=PATIENT)[0].tolist() == [3, 4, 5]
    with pytest.raises(tf.errors.DeadlineExceededError):
        sess.run([taken, queue.enqueue_many([[7, 8]])], options=tf.RunOptions(timeout_in_ms=10))


def test_a_timeout_ends_a_loop_and_only_that_run(sess):
    limit = tf.placeholder(tf.int64, [])
    _, x = tf.while_loop(lambda i, x: i < limit, lambda i, x: (i + 1, tf.sin(x) + 1), [np.int64(0), 1.0])
    with pytest.raises(tf.errors.DeadlineExceededError):
        sess.run(x, {limit: 2**62}, tf.RunOptions(timeout_in_ms=1))
    assert sess.run(x, {limit: 0}) == 1


@pytest.mark.parametrize("ahead", [0, 1])
def test_a_timeout_ends_a_wait_for_an_iterator_and_loses_no_element(sess, ahead):
    gate = threading.Semaphore(0)
    numbers = tf.data.Dataset.range(3).map(lambda n: tf.py_func(lambda n: gate.acquire() * n + 5, [n], tf.int64))
    iterator = tf.data.make_initializable_iterator(numbers.prefetch(ahead))
    number = iterator.get_next()
    sess.run(iterator.initializer)
    for _ in range(2):
        with pytest.raises(tf.errors.DeadlineExceededError, match="iterator"):
            sess.run(number, options=tf.RunOptions(timeout_in_ms=1))
    gate.release(3)
    assert [sess.run(number), sess.run(number, options=PATIENT), sess.run(number)] == [5, 6, 7]


def test_closing_frees_the_variables_at_once(sess):
    x = tf.Variable([1.0], name="x")
    sess.run(x.initializer)
    sess.run(x + 1)
    held = weakref.ref(sess._state.variable("x"))
    gc.disable()
    try:
        sess.close()
        assert held() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("containers", "name", "expected"),
    [("ab", "v", 1), ("aa", "v", 2), (["", "localhost"], "v", 2), ("aa", ANONYMOUS, 1)],
)
def test_which_variables_of_one_name_are_one(sess, containers, name, expected):
    handles, last = [], tf.no_op()
    for value, container in enumerate(containers, 1):
        with tf.container(container), tf.control_dependencies([last]):
            handles.append(tf.raw_ops.VarHandleOp(shape=[], dtype=tf.int32, shared_name=name))
            last = tf.raw_ops.AssignVariableOp(handles[-1], value)
    with tf.control_dependencies([last]):
        assert sess.run(tf.raw_ops.ReadVariableOp(handles[0], dtype=tf.int32)) == expected


def test_no_update_of_a_variable_of_unknown_rank_is_lost(sess):
    total, step = tf.Variable(np.zeros(64), shape=tf.TensorShape(None), use_resource=True), tf.placeholder(tf.float64)
    add = tf.raw_ops.AssignAddVariableOp(total.handle, tf.py_func(lambda x: x, [step], tf.float64))
    sess.run(total.initializer)
    with pytest.raises(tf.errors.InvalidArgumentError):  # It fails halfway, and must not keep the lock.
        sess.run(add, {step: np.ones(3)})

    def work():
        for _ in range(300):
            sess.run(add, {step: np.ones(64)})

    threads = [threading.Thread(target=work, daemon=True) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    assert set(sess.run(total)) == {900}


def test_a_partial_run_has_each_effect_once(sess):
    count, (a, b) = tf.Variable(0.0), (tf.placeholder(tf.float32, []) for _ in range(2))
    bump, noise = tf.assign_add(count, 1), tf.random_uniform([])
    first = tf.with_dependencies([bump], a + noise)
    second = tf.with_dependencies([bump], (a + noise) * b)
    sess.run(count.initializer)
    handle = sess.partial_run_setup([first, second], [a, b])
    found = sess.partial_run(handle, {"first": first}, {a: 1})["first"]
    for fetch, message in [(first, "already been fetched"), (a, "not specified"), (second, "can't be computed")]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            sess.partial_run(handle, fetch)
    assert (sess.partial_run(handle, second, {b: 2}), sess.run(count)) == (2 * found, 1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="has finished"):
        sess.partial_run(handle, second)


def test_a_traced_run_gives_a_timeline(sess):
    x, metadata = tf.placeholder(tf.float32, [64, 64]), tf.RunMetadata()
    y = tf.matmul(x, x, name="product")
    for _ in range(2):
        assert sess.run(y, {x: np.eye(64)}, tf.RunOptions(trace_level="FULL_TRACE"), metadata).trace() == 64
    events = json.loads(Timeline(metadata.step_stats).generate_chrome_trace_format())["traceEvents"]
    assert {(event["name"], event["args"]["name"]) for event in events if event["ph"] == "X"} == {("MatMul", "product")}
    assert len(metadata.step_stats.dev_stats) == 1


def test_dynamic_rnn_stops_at_the_longest_sequence(sess):
    cell, x = tf.nn.rnn_cell.BasicRNNCell(2), np.float32([[[1], [2], [np.nan]], [[3], [4], [np.nan]]])
    outputs, last = tf.nn.dynamic_rnn(cell, tf.constant(x), tf.placeholder_with_default([2, 1], [2]), dtype=tf.float32)
    sess.run(tf.global_variables_initializer())
    found, grads = sess.run([outputs, tf.gradients([outputs, last], tf.trainable_variables())])
    assert outputs.shape == (2, 3, 2) and found.any(2).tolist() == [[True, True, False], [True, False, False]]
    assert all(np.isfinite(grad).all() for grad in grads)


def test_each_subscribed_output_of_an_op_is_reported_to_what_waits_for_the_op(sess):
    outputs, seen = tf.unstack(tf.constant([1, 2])), []
    later = tf.with_dependencies(outputs, 0)
    tf.subscribe(outputs, lambda x: tf.py_func(lambda v: seen.append(v) or v, [x], [x.dtype]))
    sess.run(later)
    assert sorted(seen) == [1, 2]
