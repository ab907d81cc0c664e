import numpy as np
import pytest

import tflower.v1 as tf


def test_the_callback_mixes_values_and_ops(sess):
    def function(x, word):
        positive = tf.boolean_mask(x, x > 0)
        scale = 2 if tf.reduce_sum(positive) > 3 else 1
        return positive * scale, len(positive), word.numpy().upper(), np.cumsum(x)

    x = tf.placeholder(tf.float32, [None])
    results = tf.py_function(function, [x, "ab"], [tf.float32, tf.int64, tf.string, tf.float32])
    found = [[np.asarray(y).tolist() for y in sess.run(results, {x: fed})] for fed in ([1, -1], [4, -1])]
    assert found == [[[1], 1, b"AB", [1, 0]], [[8], 1, b"AB", [4, 3]]]


def test_the_gradient_is_that_of_the_forward_call(sess):
    calls = []

    def noisy(x, count, _):
        calls.append(int(count))
        return x * x * tf.random_uniform([], 1, 2)

    x = tf.constant(3.0)
    y = tf.py_function(noisy, [x, 5, np.nan], tf.float32)
    value, (slope,) = sess.run([y, tf.gradients(y, x)])
    assert (slope, calls) == (pytest.approx(value * 2 / 3), [5])


def test_the_gradient_in_a_loop(sess):
    x = tf.constant([2.0, 3.0])
    y = tf.map_fn(lambda item: tf.py_function(lambda v: v * v, [item], tf.float32), x)
    assert sess.run(tf.gradients(y, x))[0].tolist() == [4, 6]


def test_mistakes(sess):
    with pytest.raises(tf.errors.InvalidArgumentError, match="returns 1 values"):
        sess.run(tf.py_function(lambda: 1, [], [tf.int32, tf.int32]))
