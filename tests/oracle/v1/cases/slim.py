"""`tf.contrib.layers`, `slim`, `framework` and `losses`."""

import numpy as np
import tensorflow as tf
import tensorflow.contrib.slim as slim
from inputs import batch, fed, normal, with_gradients
from tensorflow.contrib.layers.python.layers import utils
from tensorflow.contrib.slim.nets import resnet_v1, resnet_v2

layers = tf.contrib.layers


def convolutions():
    x = batch(2, 6, 6, 3)
    with slim.arg_scope([slim.conv2d, slim.separable_conv2d], weights_regularizer=slim.l2_regularizer(0.1)):
        outputs = [slim.repeat(x, 2, slim.conv2d, 2, [3, 3], scope="block"), slim.conv2d(x, 2, 2, 2, "VALID")]
        outputs += [slim.conv2d(x, 2, 3, rate=2), slim.conv2d_transpose(x, 2, 3, 2), layers.conv1d(x[0], 2, 2)]
        outputs += [slim.separable_conv2d(x, 4, 3, 2), slim.separable_conv2d(x, None, 3, 1, 2)]
    outputs += [slim.max_pool2d(x, 2), slim.avg_pool2d(x, [3, 2], 1, "SAME"), slim.bias_add(x), slim.flatten(x)]
    outputs += [slim.stack(outputs[-1], slim.fully_connected, [3, 2]), slim.dropout(x, is_training=False)]
    return outputs, [output.name for output in outputs], [variable.name for variable in slim.get_model_variables()]


def a_network_with_batch_norm_trains():
    settings = {"decay": 0.7, "scale": True, "is_training": fed(True)}
    with slim.arg_scope([slim.conv2d, slim.fully_connected], normalizer_fn=slim.batch_norm, normalizer_params=settings):
        x = slim.fully_connected(slim.flatten(slim.conv2d(batch(4, 5, 5, 2), 3, 3)), 3, activation_fn=None)
    slim.losses.softmax_cross_entropy(x, slim.one_hot_encoding(fed([0, 1, 2, 1]), 3), label_smoothing=0.1)
    loss = slim.losses.get_total_loss()
    return with_gradients(x), tf.gradients(loss, x)


def batch_norm_in_each_form():
    outputs = []
    for x in (batch(4, 3), batch(4, 2, 3), batch(2, 3, 3, 2)):
        outputs += [layers.batch_norm(x, 0.6, is_training=training) for training in (True, False)]
        # A collected update would read the batch's variance, which TensorFlow 1.15 need not set when not training.
        outputs += [layers.batch_norm(x, 0.6, is_training=fed(False), updates_collections=None)]
        outputs += [layers.batch_norm(x, 0.6, fused=False), layers.batch_norm(x, 0.6, zero_debias_moving_mean=True)]
    return outputs


def batch_norm_that_updates_in_place():
    x = layers.batch_norm(batch(2, 3, 3, 2), 0.9, updates_collections=None, scale=True, is_training=fed(True))
    return x, x.op


def other_normalisations():
    x = batch(2, 3, 3, 4)
    return with_gradients(layers.layer_norm(x), layers.instance_norm(x), layers.group_norm(x, 2), layers.gdn(x))


def shared_variables_and_end_points():
    with slim.arg_scope([slim.fully_connected], outputs_collections="ends"):
        outputs = [slim.fully_connected(batch(2, 3), 2, scope="a", reuse=reuse) for reuse in (None, True)]
        outputs += [layers.embed_sequence(fed([[1, 0]]), 3, 2), layers.linear(outputs[0], 2)]
    chosen = slim.get_variables_to_restore(exclude=["a"])
    return outputs, utils.convert_collection_to_dict("ends"), [variable.name for variable in chosen]


def small_resnets():
    x, outputs = batch(1, 8, 8, 3), []
    for resnet, block in (
        (resnet_v1.resnet_v1, resnet_v1.resnet_v1_block),
        (resnet_v2.resnet_v2, resnet_v2.resnet_v2_block),
    ):
        with slim.arg_scope(resnet_v1.resnet_arg_scope()):
            logits, ends = resnet(x, [block("block1", 1, 2, 2)], 3, is_training=False, include_root_block=False)
        outputs.append((logits, sorted(ends)))
    return outputs


def seeded_initializers():
    kinds = [layers.xavier_initializer(seed=1), layers.xavier_initializer_conv2d(False, 2)]
    return [kind([2, 2, 3, 2]) for kind in (*kinds, layers.variance_scaling_initializer(seed=3))]


def optimize_loss():
    loss = tf.reduce_mean(layers.fully_connected(batch(3, 2), 2, tf.tanh) ** 2)
    return layers.optimize_loss(loss, tf.train.get_or_create_global_step(), 0.1, "Adam", clip_gradients=0.1).op


def training_and_evaluation_loops():
    with tf.Graph().as_default():
        y = slim.fully_connected(normal(4, 2), 1, None, weights_initializer=tf.ones_initializer())
        step = slim.learning.create_train_op(tf.reduce_mean(y * y), tf.train.GradientDescentOptimizer(0.1))
        hooks = [tf.train.StopAtStepHook(3)]
        loss = tf.contrib.training.train(step, "run", hooks=hooks, save_summaries_steps=None)
    with tf.Graph().as_default():
        y, total = slim.fully_connected(normal(4, 2), 1, None), slim.local_variable(0.0)
        update, path = total.assign_add(tf.reduce_sum(y)), tf.train.latest_checkpoint("run")
        return loss, np.float32(slim.evaluation.evaluate_once("", path, "log", 2, eval_op=update, final_op=total))


def streaming_metrics():
    scores, labels = tf.sigmoid(batch(5)), fed([True, False, True, True, False])
    accuracy = slim.metrics.streaming_accuracy(scores > 0.5, labels)
    covariance = tf.contrib.metrics.streaming_covariance(scores, batch(5, seed=1), weights=fed([1.0, 2, 0, 1, 1]))
    return accuracy[1], covariance[1], slim.metrics.streaming_true_positives(scores > 0.5, labels)[1]
