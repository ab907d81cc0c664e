"""`tf.layers`."""

import tensorflow as tf
from inputs import batch, fed, with_gradients


def a_small_network_trains():
    x = tf.layers.conv2d(batch(2, 6, 6, 3), 4, 3, activation=tf.nn.relu, kernel_regularizer=tf.nn.l2_loss)
    x = tf.layers.dense(tf.layers.flatten(tf.layers.batch_normalization(x, training=True)), 2)
    return with_gradients(x), tf.train.MomentumOptimizer(0.01, 0.9).minimize(tf.reduce_mean(x * x))


def refuses_a_vector_for_dense():
    return tf.layers.dense(batch(3), 2)


def settings_by_name():
    x = batch(2, 3)
    names = ["elu", "exponential", "hard_sigmoid", "linear", "relu", "selu", "sigmoid", "softmax", "softplus", "tanh"]
    return [tf.layers.dense(x, 8 / 2, name, kernel_initializer="he_normal", kernel_regularizer="l2") for name in names]


def refuses_an_unknown_activation():
    return tf.layers.dense(batch(2, 3), 2, "bent")


def node_names():
    x = batch(2, 6, 6, 3)
    outputs = [tf.layers.max_pooling2d(x, 2, 2), tf.layers.average_pooling2d(x, 2, 2, name="pool")]
    outputs += [tf.layers.conv2d(x, 2, 2), tf.layers.conv2d(x, 2, 2, activation=tf.nn.relu, name="a")]
    outputs += [tf.layers.conv2d(x, 2, 2, use_bias=False), tf.layers.conv2d_transpose(x, 2, 2), tf.layers.flatten(x)]
    outputs += [tf.layers.dense(outputs[-1], 2), tf.layers.dense(outputs[-1], 2, use_bias=False), tf.layers.dropout(x)]
    outputs += [tf.layers.dense(x, 2), tf.layers.separable_conv2d(x, 2, 2), tf.layers.conv1d(x[0], 2, 2)]
    return [output.name for output in outputs]


def a_scope_entered_twice():
    scope = tf.variable_scope(None, "block")
    with scope:
        first = tf.layers.dense(batch(2, 3), 2, name="a")
    with scope:
        return first, tf.layers.dense(first, 2, name="b")


def a_custom_getter_sees_every_argument():
    def doubled(getter, name, shape, partitioner, caching_device, trainable, **options):
        return 2 * getter(
            name, shape, partitioner=partitioner, caching_device=caching_device, trainable=False, **options
        )

    with tf.variable_scope("model", custom_getter=doubled):
        return tf.get_variable("weight", [2])


def moments_in_two_steps():
    statistics = [tf.nn.sufficient_statistics(batch(2, 3, 4), [0, 1], shift) for shift in (None, 0.5)]
    return [(parts[:3], tf.nn.normalize_moments(*parts)) for parts in statistics]


def whole_floats_as_sizes():
    return tf.get_variable("weight", [4 / 2, 3]), tf.placeholder(tf.float32, [None, 6 / 2]).shape.as_list()


def pairwise_errors():
    labels, predictions = batch(2, 3, 2), batch(2, 3, 2, seed=1)
    return [
        tf.losses.mean_pairwise_squared_error(labels, predictions, weights) for weights in (0.5, [[[0.0]], [[2.0]]])
    ]


def batch_renormalisation():
    x, on, off = batch(6, 2, 2, 3) * 2, fed(True), fed(False)
    layer = tf.layers.batch_normalization
    outputs = [layer(x, training=flag, renorm=True, momentum=0.8, renorm_momentum=0.7) for flag in (True, on, off)]
    outputs += [layer(x, training=True, renorm=True, renorm_clipping={"rmin": 0.9, "rmax": 1.5, "dmax": 0.1})]
    outputs += [layer(x, training=flag, virtual_batch_size=2, momentum=0.5) for flag in (on, False)]
    outputs += [layer(x, training=on, adjustment=lambda shape: (tf.fill(shape[-1:], 2.0), tf.ones(shape[-1:])))]
    return with_gradients(*outputs)


def built_by_hand():
    with tf.variable_scope("outer"):
        dense, norm = tf.layers.Dense(2), tf.layers.BatchNormalization()
        dense.build([None, 3])
        norm.build((None, 2))
    return with_gradients(norm(dense(batch(4, 3))))
