"""Inputs for the cases, equal on both sides."""

import numpy as np
import tensorflow as tf


def normal(*shape, seed=0):
    """An array of float32."""
    return np.random.RandomState([*shape, seed]).normal(size=shape).astype(np.float32)


def fed(value):
    """A tensor whose first size is not known, as a batch's seldom is."""
    return tf.placeholder_with_default(value, [None, *np.shape(value)[1:]] if np.ndim(value) else [])


def batch(*shape, seed=0):
    return fed(normal(*shape, seed=seed))


def with_gradients(*outputs):
    """The outputs, and the gradients of their squares for every trainable variable."""
    loss = tf.add_n([tf.reduce_mean(tf.square(output)) for output in outputs])
    return outputs, [g for g in tf.gradients(loss, tf.trainable_variables()) if g is not None]
