"""Which gradients are IndexedSlices, and which rows they name, as in TensorFlow 1.15."""

import numpy as np
import pytest

import tflower.v1 as tf
from tflower.compiler.frontend.graph.liveness import Liveness

TAKEN = [1, 2]


def take(x):
    return tf.gather(x, TAKEN)


def when(holds, if_true, if_false):
    return tf.cond(tf.placeholder_with_default(holds, []), if_true, if_false)


def switched(holds, table):
    """A branch as an imported graph of TensorFlow 1 has it."""
    flag = tf.placeholder_with_default(holds, [])
    if_false, if_true = tf.raw_ops.Switch(tf.zeros([2, 2]), flag)[0], tf.raw_ops.Switch(table, flag)[1]
    return tf.raw_ops.Merge([if_false, take(if_true)]).output


def each(function):
    return tf.map_fn(function, tf.constant(TAKEN), tf.float32)


@tf.custom_gradient
def densifying(x):
    return tf.identity(x), lambda grad: tf.convert_to_tensor(grad)


WAYS = {
    "padding row": (lambda t: take(tf.concat([tf.zeros([2, 2]), t], 0)), [0]),
    "columns": (lambda t: take(tf.concat([tf.ones([4, 1]), t], -1)), TAKEN),
    "cast and negated": (lambda t: take(-tf.cast(t, tf.float64)), TAKEN),
    "gather_nd": (lambda t: tf.gather_nd(t, [[1], [2]]), TAKEN),
    "branch taken": (lambda t: when(True, lambda: take(t), lambda: tf.zeros([2, 2])), TAKEN),
    "branch not taken": (lambda t: when(False, lambda: take(t), lambda: tf.zeros([2, 2])), [0, 1, 2, 3]),
    "switch taken": (lambda t: switched(True, t), TAKEN),
    "switch not taken": (lambda t: switched(False, t), [0, 1, 2, 3]),
    "loop": (lambda t: each(lambda i: tf.gather(t, i)), [0, 1, 2]),
    "nested loops": (lambda t: each(lambda i: each(lambda j: tf.gather(t, i) * 2)), [0, 1, 2]),
    "loop that also sums": (lambda t: each(lambda i: tf.gather(t, i) + tf.reduce_sum(t)), None),
    "mask": (lambda t: tf.boolean_mask(t, [False, True, True, False]), None),
    "converted": (lambda t: take(densifying(t)), None),
}


@pytest.mark.parametrize(
    ("way", "is_resource"), [*((way, False) for way in WAYS), ("loop", True), ("branch not taken", True)]
)
def test_the_rows_of_a_gradient(sess, way, is_resource):
    function, rows = WAYS[way]
    start = np.arange(8, dtype=np.float32).reshape(4, 2)
    table = tf.Variable(start, use_resource=is_resource)
    (grad,) = tf.gradients(tf.square(function(table)), table)
    assert isinstance(grad, tf.IndexedSlices) == (rows is not None)
    loss = tf.reduce_sum(tf.square(function(table)))
    table.load(start)
    found, indices = sess.run([tf.convert_to_tensor(grad), getattr(grad, "indices", [])])
    assert sorted(set(indices)) == (rows or [])
    for index, step in zip(np.ndindex(4, 2), np.eye(8).reshape(8, 4, 2)):  # Exact, since the loss is quadratic.
        above, below = ((table.load(start + sign * step), sess.run(loss))[1] for sign in (1, -1))
        assert found[index] == (above - below) / 2


def test_a_step_through_a_loop_never_makes_a_tensor_of_the_whole_table(sess):
    table = tf.get_variable("table", [1000, 2], initializer=tf.ones_initializer())
    train = tf.train.MomentumOptimizer(0.5, 0.9).minimize(tf.reduce_sum(each(lambda i: tf.gather(table, i))))
    sess.run(tf.global_variables_initializer())
    sess.run(train)
    assert sess.run(table)[:4, 0].tolist() == [1, 0.5, 0.5, 1]
    needed = [op for _, op in Liveness().of(sess.graph, (), (), [train]).walk()]
    makers = {op.type for op in needed if op.type != "While" and op.outputs and op.outputs[0].static_shape == (1000, 2)}
    assert makers == {"VariableV2", "Identity", "SparseApplyMomentum"}
