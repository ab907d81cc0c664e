import numpy as np
import pytest

import tflower
import tflower.v1 as tf
from tflower.compiler.frontend.translation.translate import to_module
from tflower.driver.pipeline import Pipeline

RNG = np.random.default_rng(0)


def draw(*shape):
    return RNG.integers(-4, 5, shape).astype(np.float32)


def flat(x, filters, axis=-3):
    return tf.squeeze(tf.nn.conv2d(tf.expand_dims(x, axis), filters, 1, "VALID"), [axis])


def shuffled(convolve, rates, paddings, crops, back=None):
    return lambda x: tf.batch_to_space_nd(convolve(tf.space_to_batch_nd(x, rates, paddings)), back or rates, crops)


def is_dilated(function, x):
    """It also compares the result with that of the same ops, run one at a time."""
    with tf.Graph().as_default() as graph, tf.Session() as session:
        y = function(fed := tf.placeholder(x.dtype, [None] * x.ndim))
        module = Pipeline().optimize(to_module(graph, [fed], [y], ()))
        between = session.run(y.op.inputs[0], {fed: x})
        expected = session.run(y, {y.op.inputs[0]: between, fed: x})
        np.testing.assert_array_equal(session.run(y, {fed: x}), expected, strict=True)
    return "tf.BatchToSpaceND" not in {op.kind.name for op in module.walk()}


W1, W2, W3 = draw(1, 3, 2, 4), draw(3, 2, 2, 4), draw(2, 2, 3, 2, 4)
PADDINGS, CROPS = [[2, 3], [3, 2]], [[0, 1], [0, 2]]
IMAGE = draw(2, 9, 7, 2)


def plain(x):
    return tf.nn.conv2d(x, W2, 1, "VALID")


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (shuffled(plain, [2, 3], PADDINGS, CROPS), IMAGE),
        (shuffled(plain, [2, 3], PADDINGS, [[4, 5], [5, 0]]), IMAGE),
        (shuffled(plain, [2, 3], PADDINGS, [[4, 6], [0, 0]]), IMAGE),
        (shuffled(lambda x: tf.nn.depthwise_conv2d_native(x, W2, [1] * 4, "VALID"), [2, 3], PADDINGS, CROPS), IMAGE),
        (shuffled(lambda x: flat(x, W1), [4], [[4, 5]], [[0, 1]]), draw(2, 11, 2)),
        (shuffled(lambda x: flat(x, W1, 1), [4], [[8, 1]], [[0, 1]]), draw(2, 11, 2)),
        (
            shuffled(lambda x: tf.nn.conv3d(x, W3, [1] * 5, "VALID"), [2, 1, 2], [[0, 1]] * 3, [[0, 1]] * 3),
            draw(1, 5, 5, 7, 2),
        ),
    ],
)
def test_a_convolution_between_the_two_shuffles_is_dilated(function, x):
    assert is_dilated(function, x)


def test_the_paddings_may_be_computed():
    def function(x):
        extra = -tf.shape(x)[1] % 4
        return shuffled(lambda x: flat(x, W1), [4], [[4, 4 + extra]], [[0, extra]])(x)

    assert is_dilated(function, draw(1, 13, 2))


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (shuffled(lambda x: tf.nn.conv2d(x, W2, 1, "SAME"), [2, 3], PADDINGS, CROPS), IMAGE),
        (shuffled(lambda x: tf.nn.conv2d(x, W2, 2, "VALID"), [2, 3], PADDINGS, CROPS), IMAGE),
        (shuffled(lambda x: tf.nn.conv2d(x, W2, 1, "VALID", dilations=2), [2, 3], PADDINGS, CROPS), IMAGE),
        (shuffled(plain, [2, 3], PADDINGS, CROPS, back=[3, 2]), IMAGE),
        (shuffled(plain, [2], PADDINGS[:1], CROPS[:1]), IMAGE),
        (shuffled(lambda x: flat(x, W1.swapaxes(0, 1), 2), [4], [[4, 5]], [[0, 1]]), draw(2, 11, 2)),
    ],
)
def test_other_convolutions_stay(function, x):
    assert not is_dilated(function, x)


def test_a_size_that_the_rate_does_not_divide_is_still_refused():
    with pytest.raises(tflower.errors.InvalidArgumentError, match="The padded size"):
        tflower.jit(lambda x, paddings: shuffled(plain, [2, 3], paddings, CROPS)(x))(IMAGE, np.int32(CROPS) + 1)
