"""`tf.layers`."""

import tensorflow as tf
from inputs import batch, with_gradients


def a_small_network_trains():
    x = tf.layers.conv2d(batch(2, 6, 6, 3), 4, 3, activation=tf.nn.relu, kernel_regularizer=tf.nn.l2_loss)
    x = tf.layers.dense(tf.layers.flatten(tf.layers.batch_normalization(x, training=True)), 2)
    return with_gradients(x), tf.train.MomentumOptimizer(0.01, 0.9).minimize(tf.reduce_mean(x * x))


def refuses_a_vector_for_dense():
    return tf.layers.dense(batch(3), 2)
