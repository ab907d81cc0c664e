"""What each setting of `precision` promises."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tflower
import tflower.v1 as tf
from tflower.compiler.codegen.llvm.target import Target

LEVELS = np.arange(256, dtype=np.float32)


def to_pixels(x):
    return x * 127.5 + 127.5


def test_a_product_and_a_sum_round_twice():
    x = LEVELS / np.float32(127.5) - 1
    assert_array_equal(tflower.jit(to_pixels)(x), to_pixels(x))
    assert tflower.jit(lambda x: tf.sqrt(1 - x * (1 / 255)))(LEVELS)[-1] == 0


@pytest.mark.skipif(not Target.host().has_fma, reason="needs a multiply-add instruction")
def test_fast_precision_rounds_them_once(monkeypatch):
    x = LEVELS / np.float32(127.5) - 1
    once = to_pixels(x.astype(np.float64)).astype(np.float32)
    assert (once != to_pixels(x)).any()
    assert_array_equal(tflower.jit(to_pixels, precision="fast")(x), once)
    monkeypatch.setenv("TFLOWER_PRECISION", "fast")
    with tf.Graph().as_default(), tf.Session() as session:
        fed = tf.placeholder(tf.float32, [256])
        assert_array_equal(session.run(to_pixels(fed), {fed: x}), once)


def test_an_unknown_precision_is_refused():
    with pytest.raises(tflower.errors.InvalidArgumentError, match="precision must be one of exact, fast"):
        tflower.jit(to_pixels, precision="high")


def test_a_convolution_is_exactly_zero_where_its_windows_are():
    mask, expected = np.zeros([1, 32, 32, 64], np.float32), np.zeros([1, 32, 32, 64], bool)
    mask[0, 8:13, 8:13], expected[0, 7:14, 7:14] = 1e30, True
    convolve = tflower.jit(lambda x: tf.nn.conv2d(x, np.ones([3, 3, 64, 64], np.float32), 1, "SAME"))
    assert_array_equal(convolve(mask) != 0, expected)


def test_batch_norm_keeps_the_offset_beside_a_large_mean():
    mean, variance = np.float32([1.6e9, 101325]), np.float32([0, 0.01])
    norm = tflower.jit(
        lambda x: tf.nn.fused_batch_norm(x, [1.0, 1.0], [0.5, 0.5], mean, variance, is_training=False)[0]
    )
    assert norm(mean.reshape(1, 1, 1, 2)).ravel().tolist() == [0.5, 0.5]


SUMS = {
    "product": (lambda x: tf.matmul(x[0], x[0], transpose_a=True), lambda x: x[0].T @ x[0]),
    "one row": (lambda x: tf.matmul(x[:1, :, 0], x[1]), lambda x: x[:1, :, 0] @ x[1]),
    "middle axis": (lambda x: tf.reduce_sum(x, 1), lambda x: x.sum(1)),
    "short rows": (lambda x: tf.reduce_sum(x[:, :, :3], [1, 2]), lambda x: x[:, :, :3].sum((1, 2))),
    "long rows": (lambda x: tf.reduce_sum(x, [1, 2]), lambda x: x.sum((1, 2))),
}


@pytest.mark.parametrize("earlier", [(), (5, 6)], ids=["fixed size", "run-time size"])
@pytest.mark.parametrize("name", SUMS)
def test_a_long_sum_is_accurate_whichever_shapes_came_before(name, earlier):
    function, reference = SUMS[name]
    x = np.random.default_rng(0).integers(0, 256, (2, 500_009, 4)).astype(np.float32) + np.float32(0.1)
    with tf.Graph().as_default(), tf.Session() as session:
        fed = tf.placeholder(tf.float32, [2, None, 4])
        total = function(fed)
        for length in earlier:
            session.run(total, {fed: x[:, :length]})
        assert_allclose(session.run(total, {fed: x}), reference(x.astype(np.float64)), rtol=5e-6)
