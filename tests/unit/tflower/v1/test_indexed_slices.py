"""The expected numbers are TensorFlow's."""

import numpy as np
import pytest

import tflower.v1 as tf

pytestmark = pytest.mark.usefixtures("sess")
FIRST_COLUMNS = [
    (lambda: tf.train.AdamOptimizer(0.1), [1.2812, 1.20327, 1.21463]),
    (lambda: tf.train.MomentumOptimizer(0.1, 0.9, use_nesterov=True), [0.853681, 0.052322, 0.404611]),
    (lambda: tf.train.RMSPropOptimizer(0.1, momentum=0.5, centered=True), [1.25586, 0.765231, 0.995939]),
    (lambda: tf.train.FtrlOptimizer(0.1, l1_regularization_strength=0.1), [1.25866, 0.983252, 0.495103]),
    (lambda: tf.train.GradientDescentOptimizer(0.1), [1.15983, 0.885126, 1.03352]),
]


@pytest.mark.parametrize("use_resource", [False, True])
def test_optimizers_change_the_rows_that_were_looked_up(sess, use_resource):
    ids, steps = tf.placeholder(tf.int64, [None, 1]), []
    tables = [tf.Variable(tf.fill([4, 100], 1.5), use_resource=use_resource) for _ in FIRST_COLUMNS]
    for table, (make, _) in zip(tables, FIRST_COLUMNS):
        loss = tf.reduce_sum(tf.nn.embedding_lookup(table, ids) ** 2) + tf.reduce_sum(tf.gather(table, 2))
        grads, _ = tf.clip_by_global_norm(tf.gradients(loss, table), 30.0)
        steps.append(make().apply_gradients(zip(grads, [table])))
    sess.run(tf.global_variables_initializer())
    for batch in ([[0], [1], [0]], [[1]], [[1], [2]]):
        sess.run(steps, {ids: batch})
    for table, (_, expected) in zip(sess.run(tables), FIRST_COLUMNS):
        assert table[:, 0] == pytest.approx([*expected, 1.5], abs=1e-5)


def test_slices_are_fetched_fed_and_made_dense(sess):
    x = tf.ones([3, 2])
    (grad,) = tf.gradients(tf.gather(x, [2, 0, 2]) * [1.0, 2.0], x)
    found = sess.run(grad)
    assert isinstance(found, tf.IndexedSlicesValue)
    assert [part.tolist() for part in found] == [[[1, 2]] * 3, [2, 0, 2], [3, 2]]
    dense = tf.convert_to_tensor(grad)
    assert (dense.shape, sess.run(dense).tolist()) == ([3, 2], [[1, 2], [0, 0], [2, 4]])
    assert sess.run(dense, {grad: found._replace(indices=[1, 1, 1])}).tolist() == [[0, 0], [3, 6], [0, 0]]
    assert isinstance(tf.gradients([tf.gather(x, [0]), x], x)[0], tf.Tensor)


def test_a_value_that_was_read_does_not_see_a_later_change_in_place(sess):
    table = tf.Variable(tf.zeros([3, 100]), use_resource=True)
    before = table.read_value()
    with tf.control_dependencies([before]):
        after = table.scatter_add(tf.IndexedSlices(tf.ones([1, 100]), [1]))
    sess.run(table.initializer)
    kept = sess.run(after)
    assert [x[:, 0].tolist() for x in sess.run([before, after])] == [[0, 1, 0], [0, 2, 0]]
    assert np.array_equal(kept[:, 0], [0, 1, 0])


def test_a_function_of_slices_sees_the_sum_of_a_repeated_row(sess):
    slices = tf.IndexedSlices([1.0, -3.0, 4.0], [0, 0, 2], [3])
    found = sess.run([function(slices) for function in (tf.square, tf.abs, tf.sign)])
    assert np.array_equal(found, [[4, 0, 16], [2, 0, 4], [-1, 0, 1]])
