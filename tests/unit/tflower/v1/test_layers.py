"""tf.layers, the recurrent cells and dropout. tests/oracle/python_api.txt holds the stateless parts of tf.nn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tflower.v1 as tf

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.normal(size=(2, 5, 6, 3)).astype(np.float32)
SEQUENCES = RANDOM.normal(size=(2, 4, 3)).astype(np.float32)
cells = tf.nn.rnn_cell


def shapes():
    return {variable.op.name: variable.shape.as_list() for variable in tf.global_variables()}


def initialized(sess):
    """Gives every variable random values, and returns them by name."""
    random = np.random.default_rng(1)
    values = {name: random.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes().items()}
    initializers = [variable.initializer for variable in tf.global_variables()]
    sess.run(initializers, {op.inputs[1]: value for op, value in zip(initializers, values.values())})
    return values


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_layers_have_tensorflows_variables_and_shapes(sess):
    x = tf.placeholder(tf.float32, [None, 9, 8, 3])
    x = tf.layers.batch_normalization(tf.layers.conv2d(x, 4, 3, padding="same"), scale=False)
    x = tf.layers.separable_conv2d(tf.layers.max_pooling2d(x, 2, 2), 5, 2, depth_multiplier=2, use_bias=False)
    x = tf.layers.conv2d_transpose(x, 2, 3, strides=2, name="up")
    assert x.shape.as_list() == [None, 7, 7, 2]
    assert tf.layers.dense(tf.layers.dense(tf.layers.flatten(x), 6), 1).shape.as_list() == [None, 1]
    assert shapes() == {
        "conv2d/kernel": [3, 3, 3, 4],
        "conv2d/bias": [4],
        **{f"batch_normalization/{name}": [4] for name in ("beta", "moving_mean", "moving_variance")},
        "separable_conv2d/depthwise_kernel": [2, 2, 4, 2],
        "separable_conv2d/pointwise_kernel": [1, 1, 8, 5],
        "up/kernel": [3, 3, 2, 5],
        "up/bias": [2],
        "dense/kernel": [98, 6],
        "dense/bias": [6],
        "dense_1/kernel": [6, 1],
        "dense_1/bias": [1],
    }


def test_a_layer_object_and_reuse_share_variables(sess):
    layer = tf.layers.Dense(2, tf.nn.relu, name="head", kernel_regularizer=tf.nn.l2_loss)
    results = [layer(SEQUENCES), layer(SEQUENCES), tf.layers.dense(SEQUENCES, 2, tf.nn.relu, name="head", reuse=True)]
    kernel, bias = initialized(sess).values()
    *results, penalty = sess.run([*results, tf.losses.get_regularization_loss()])
    assert_allclose(results, [np.maximum(SEQUENCES @ kernel + bias, 0)] * 3, atol=1e-6)
    assert_allclose(penalty, (kernel**2).sum() / 2, 1e-6)


def test_both_layouts_compute_the_same(sess):
    def network(x, data_format):
        with tf.variable_scope("network", reuse=tf.AUTO_REUSE):
            x = tf.layers.conv1d(x, 4, 2, padding="same", data_format=data_format, name="filters")
            return tf.layers.flatten(tf.layers.average_pooling1d(x, 2, 1, data_format=data_format), None, data_format)

    results = [network(SEQUENCES, "channels_last"), network(SEQUENCES.transpose(0, 2, 1), "channels_first")]
    kernel, bias = initialized(sess).values()
    filtered = SEQUENCES @ kernel[0] + np.pad(SEQUENCES[:, 1:], [(0, 0), (0, 1), (0, 0)]) @ kernel[1] + bias
    assert_allclose(sess.run(results), [(filtered[:, 1:] + filtered[:, :-1]).reshape(2, -1) / 2] * 2, atol=1e-5)


def test_batch_normalization_moves_its_averages_only_in_training(sess):
    training = tf.placeholder(tf.bool, [])
    y = tf.layers.batch_normalization(IMAGES, momentum=0.75, training=training)
    step, moving = [y, tf.get_collection(tf.GraphKeys.UPDATE_OPS)], tf.global_variables()[2:]
    sess.run(tf.global_variables_initializer())
    mean, variance = IMAGES.mean((0, 1, 2)), IMAGES.var((0, 1, 2))
    assert_allclose(sess.run(step, {training: True})[0], (IMAGES - mean) / np.sqrt(variance + 1e-3), atol=1e-5)
    mean, variance = mean / 4, 0.75 + variance * 60 / 59 / 4
    assert_allclose(sess.run(step, {training: False})[0], (IMAGES - mean) / np.sqrt(variance + 1e-3), atol=1e-5)
    assert_allclose(sess.run(moving), [mean, variance], atol=1e-6)


def test_dropout_keeps_the_mean_and_follows_its_noise_shape(sess):
    training = tf.placeholder(tf.bool, [])
    y = tf.layers.dropout(tf.ones([2000, 2]), 0.25, [None, 1], seed=1, training=training)
    dropped = sess.run(y, {training: True})
    assert_allclose(np.unique(dropped, axis=0), [[0, 0], [4 / 3, 4 / 3]])
    assert abs(dropped.mean() - 1) < 0.06
    assert (sess.run(y, {training: False}) == 1).all()


def test_a_layer_says_which_size_it_needs(sess):
    with pytest.raises(ValueError, match="size of axis -1"):
        tf.layers.dense(tf.placeholder(tf.float32, [4, None]), 2)


def test_a_stack_of_cells_stops_at_each_length(sess):
    x = tf.placeholder(tf.float32, [None, None, 3])
    cell = cells.MultiRNNCell([cells.BasicLSTMCell(5), cells.GRUCell(2)])
    outputs, state = tf.nn.dynamic_rnn(cell, x, [4, 2], dtype=tf.float32)
    assert outputs.shape.as_list() == [2, None, 2]
    weights = initialized(sess)

    def affine(name, *inputs):
        return (
            np.hstack(inputs) @ weights[f"rnn/multi_rnn_cell/{name}/kernel"]
            + weights[f"rnn/multi_rnn_cell/{name}/bias"]
        )

    outputs, state = sess.run([outputs, state], {x: SEQUENCES})
    for row, length in enumerate([4, 2]):
        memory, hidden, top = np.zeros(5), np.zeros(5), np.zeros(2)
        for time in range(length):
            i, c, f, o = np.split(affine("cell_0/basic_lstm_cell", SEQUENCES[row, time], hidden), 4)
            memory = memory * sigmoid(f + 1) + sigmoid(i) * np.tanh(c)
            hidden = np.tanh(memory) * sigmoid(o)
            reset, keep = np.split(sigmoid(affine("cell_1/gru_cell/gates", hidden, top)), 2)
            top = keep * top + (1 - keep) * np.tanh(affine("cell_1/gru_cell/candidate", hidden, reset * top))
            assert_allclose(outputs[row, time], top, atol=1e-5)
        assert_allclose(np.hstack([state[0].c[row], state[1][row]]), np.hstack([memory, top]), atol=1e-5)
        assert not outputs[row, length:].any()


def test_looped_and_unrolled_networks_have_the_same_gradients(sess):
    forward = cells.ResidualWrapper(cells.LSTMCell(4, use_peepholes=True, num_proj=3))
    backward = cells.DropoutWrapper(cells.BasicRNNCell(2))
    x, settings = tf.constant(SEQUENCES[:, :2]), {"dtype": tf.float32, "sequence_length": [1, 2]}
    looped = tf.concat(tf.nn.bidirectional_dynamic_rnn(forward, backward, x, **settings)[0], 2)
    unrolled = tf.stack(tf.nn.static_bidirectional_rnn(forward, backward, tf.unstack(x, axis=1), **settings)[0], 1)
    assert "bidirectional_rnn/fw/lstm_cell/projection/kernel" in initialized(sess)
    gradients = [[y, *tf.gradients(y * y, [x, *tf.trainable_variables()])] for y in (looped, unrolled)]
    for ours, theirs in zip(*sess.run(gradients)):
        assert ours.any()
        assert_allclose(ours, theirs, atol=1e-4)


def test_layer_objects_of_one_name_get_scopes_of_their_own(sess):
    first, second = tf.layers.Dense(2, name="a"), tf.layers.Dense(1, use_bias=False, name="a")
    outputs = [first(SEQUENCES[0]), second(SEQUENCES[0]), first(SEQUENCES[1])]
    assert shapes() == {"a/kernel": [3, 2], "a/bias": [2], "a_1/kernel": [3, 1]}
    assert [y.op.name for y in outputs] == ["a/BiasAdd", "a_1/MatMul", "a/BiasAdd_1"]


def test_each_kind_of_convolution_takes_its_arguments_in_tensorflows_order(sess):
    up = tf.layers.conv2d_transpose(IMAGES, 2, 3, 2, "same", "channels_last", tf.nn.relu, False)
    tf.layers.separable_conv1d(SEQUENCES, 4, 2, 1, "valid", "channels_last", 1, 5, None, False, name="s")
    assert (up.op.type, list(shapes().values())) == ("Relu", [[3, 3, 2, 3], [2, 3, 5], [1, 15, 4]])


def test_a_causal_convolution_sees_only_the_past(sess):
    y = tf.layers.conv1d(SEQUENCES, 2, 2, padding="causal", dilation_rate=2, use_bias=False)
    (kernel,) = initialized(sess).values()
    earlier = np.pad(SEQUENCES[:, :-2], [(0, 0), (2, 0), (0, 0)])
    assert_allclose(sess.run(y), earlier @ kernel[0] + SEQUENCES @ kernel[1], atol=1e-5)


def test_the_activity_penalty_is_a_mean_over_the_batch(sess):
    layer = tf.layers.Dense(2, activity_regularizer=tf.reduce_sum)
    y = layer(SEQUENCES)
    initialized(sess)
    y, penalties = sess.run([y, layer.losses])
    assert_allclose(penalties, [y.sum() / 2], 1e-5)


def test_frozen_batch_normalization_keeps_its_averages(sess):
    frozen, live = (tf.layers.BatchNormalization([1, 3], trainable=flag) for flag in (False, True))
    live(frozen(IMAGES, training=True), training=True)
    assert (frozen.updates, len(live.updates), live.gamma.shape) == ([], 2, [1, 5, 1, 3])
    assert tf.get_collection(tf.GraphKeys.UPDATE_OPS) == live.updates


def test_a_cell_may_ask_for_its_variables_at_every_step(sess):
    class Summing(cells.RNNCell):
        state_size, output_size = tf.TensorShape([3]), 3

        def __init__(self):
            """As old cells do, it leaves out its base's."""

        def call(self, inputs, state):
            total = state + inputs * tf.get_variable("gain", [], initializer=lambda shape, dtype, partition_info: 2.0)
            return total, total

    cell = cells.MultiRNNCell([Summing(), cells.DeviceWrapper(cells.BasicRNNCell(1), "/cpu:0")])
    _, (total, _) = tf.nn.static_rnn(cell, tf.unstack(SEQUENCES, axis=1), dtype=tf.float32)
    sess.run(tf.global_variables_initializer())
    assert_allclose(sess.run(total), 2 * SEQUENCES.sum(1), atol=1e-5)
    assert cell.trainable_variables == tf.trainable_variables()


def test_a_scalar_in_the_state_runs_on_until_the_longest_length(sess):
    class Counting(cells.RNNCell):
        output_size = 3

        def call(self, inputs, state):
            return inputs, state + 1

    assert sess.run(tf.nn.dynamic_rnn(Counting(), SEQUENCES, [1, 2], 0.0)[1]) == 2
