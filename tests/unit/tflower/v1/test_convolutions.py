import numpy as np
import pytest

import tflower.v1 as tf


@pytest.mark.parametrize(("name", "outputs"), [("conv2d", 4), ("depthwise_conv2d_native", 2)])
def test_a_convolution_and_its_backprops_take_a_pair_of_paddings_for_each_axis(name, outputs):
    rng, paddings, strides = np.random.default_rng(0), [[0, 0], [1, 2], [0, 1], [0, 0]], [1, 2, 2, 1]
    shapes = [(1, 5, 5, 2), (3, 3, 2, outputs), (1, 3, 2, 4)]
    forward, by_input, by_filter = (getattr(tf.nn, name + end) for end in ("", "_backprop_input", "_backprop_filter"))
    with tf.Graph().as_default(), tf.Session() as session:
        x, w, gradient = (tf.constant(rng.integers(-2, 3, shape), tf.float32) for shape in shapes)
        y = forward(tf.pad(x, paddings), w, strides, "VALID")
        found = [
            forward(x, w, strides, paddings),
            by_input(shapes[0], w, gradient, strides, paddings),
            by_filter(x, shapes[1], gradient, strides, paddings),
        ]
        for got, expected in zip(*session.run([found, [y, *tf.gradients(y, [x, w], gradient)]])):
            assert np.array_equal(got, expected)
