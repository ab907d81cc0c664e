"""Arguments that TensorFlow accepts, and what it makes of them."""

import numpy as np
import pytest

import tflower.v1 as tf


def test_tensors_in_a_list_are_cast_to_the_dtype_that_is_asked_for(sess):
    two = tf.placeholder_with_default(2, [])
    results = sess.run([tf.convert_to_tensor([[two, 3]], tf.int64), [two] / tf.ones([1]), tf.ones([1]) / [two]])
    assert [(x.dtype, x.tolist()) for x in results] == [(np.int64, [[2, 3]]), (np.float32, [2]), (np.float32, [0.5])]
    with pytest.raises((TypeError, ValueError)):
        tf.convert_to_tensor([two, tf.constant(1.0)])


def test_none_is_fed_to_a_float_as_nan(sess):
    x = tf.placeholder(tf.float32)
    assert np.isnan(sess.run(x + 1, {x: None}))


def test_a_sparse_placeholder_with_a_tensor_for_its_shape(sess):
    x = tf.sparse_placeholder(tf.float32, tf.constant([1, 2], tf.int64))
    assert sess.run(tf.sparse_tensor_to_dense(x), {x.indices: [[0, 1]], x.values: [5]}).tolist() == [[0, 5]]


def test_cross_entropies_by_position_need_dtypes_that_tell_the_order(sess):
    logits, sparse = tf.constant([[0.0, 1.0]]), tf.nn.sparse_softmax_cross_entropy_with_logits
    losses = [sparse(logits, [1]), sparse([1], logits), sparse(logits, labels=[1]), sparse([1], logits=logits)]
    np.testing.assert_allclose(sess.run(losses), [[np.log1p(np.exp(-1))]] * 4, rtol=1e-6)
    for loss in (tf.nn.sigmoid_cross_entropy_with_logits, tf.nn.softmax_cross_entropy_with_logits):
        with pytest.raises(ValueError, match=r"labels=\.\.\., logits="):
            loss(logits, logits)


def test_the_gradient_of_the_norm_of_zeros_is_zero(sess):
    x = tf.placeholder(tf.float32, [3, 2])
    length = tf.norm(x, axis=1)
    found, (grad,) = sess.run([length, tf.gradients(length, x)], {x: [[0, 0], [0, 2], [np.nan, 0]]})
    np.testing.assert_array_equal(found, [0, 2, np.nan])
    assert grad[:2].tolist() == [[0, 0], [0, 1]]


def test_private_attributes(sess):
    x, graph = tf.placeholder(tf.float32, [None, 2]), sess.graph
    assert (x._op, x._shape_as_list(), x._rank(), graph._nodes_by_name[x.op.name]._id) == (x.op, [None, 2], 2, 0)
    y = tf.nn.leaky_relu(-1.0)
    graph.finalize()
    graph._unsafe_unfinalize()
    y.op._set_attr("alpha", tf.AttrValue(f=0.5))
    assert sess.run(y + 0) == -0.5


def test_loss_weights_may_not_enlarge_the_losses(sess):
    losses = tf.placeholder(tf.float32, [None, None])
    loss = tf.losses.compute_weighted_loss(losses, tf.ones([1, 3]))
    assert sess.run(loss, {losses: np.ones((2, 3))}) == 1
    with pytest.raises(tf.errors.InvalidArgumentError):
        sess.run(loss, {losses: np.ones((3, 1))})
