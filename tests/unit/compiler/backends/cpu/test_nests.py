"""Loop nests at the sizes where their form changes."""

import numpy as np
import pytest
from engines import compiled, run
from targets import runnable_targets

import tflower
import tflower.v1 as tf
from tflower.compiler.codegen.llvm.target import Target
from tflower.compiler.frontend.translation.translate import to_module

every_target = pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.cpu)


def whole_numbers(*shape):
    """Their sums are exact in any order."""
    return np.random.default_rng(shape).integers(-9, 9, shape).astype(np.float32)


def module_of(body, shape):
    with tf.Graph().as_default() as graph:
        fed = tf.placeholder(tf.float32, shape)
        return to_module(graph, [fed], [body(fed)], [])


WINDOWS = {
    "wide depthwise": lambda x: tf.nn.relu(tf.nn.depthwise_conv2d(x, whole_numbers(7, 7, 19, 1), [1] * 4, "SAME") + x),
    "strided depthwise": lambda x: tf.nn.depthwise_conv2d(x, whole_numbers(3, 5, 19, 1), [1, 2, 2, 1], "VALID") + 1,
    "maximum": lambda x: tf.nn.max_pool2d(x, [2, 3], 1, "SAME"),
    "transposed afterwards": lambda x: tf.transpose(tf.nn.max_pool2d(x, 3, 2, "VALID"), [0, 2, 1, 3]),
    "read elsewhere": lambda x: tf.nn.max_pool2d(x, 3, 1, "SAME")[:, :, ::-1] * x,
}


@every_target
@pytest.mark.parametrize("window", WINDOWS)
def test_neighbouring_windows_are_reduced_together(window, target):
    x = whole_numbers(2, 8, 13, 19)  # Neither the columns nor the channels come out even.
    run(module_of(WINDOWS[window], x.shape), x, target=target, rtol=1e-30)


@every_target
@pytest.mark.parametrize("factor", [4, 16, 24, 48])
def test_a_loop_over_a_multiple_of_a_run_time_size_reaches_its_end(factor, target):
    module = module_of(lambda x: tf.reshape(tf.abs(x), [-1]) + tf.cast(tf.range(tf.size(x)), x.dtype), [None, factor])
    x = whole_numbers(5, factor)
    (y,) = run(module, x, dynamic=True, target=target)
    assert np.array_equal(y, np.abs(x).ravel() + np.arange(x.size))


def wide_bits(x):
    return tf.cast(tf.bitcast(x, tf.int32), tf.int64)


@pytest.mark.parametrize("join", [tf.complex, lambda low, high: wide_bits(low) + wide_bits(high) * (1 << 32)])
def test_padding_may_take_half_of_a_vector_of_widened_bits(join):
    """LLVM has aborted on this with AVX-512, so that is compiled for even where it cannot run."""
    x = whole_numbers(3, 4)
    module = module_of(lambda x: tf.pad(join(x * x, x + 1), [[0, 0], [0, 4]], constant_values=7), x.shape)
    run(module, x)
    if (host := Target.host()).is_x86:
        assert compiled(module, [x], target=Target(host.triple, "x86-64-v4", "+avx512f,+avx512bw,+avx512vl,+fma"))


@pytest.mark.parametrize(("before", "after"), [(0, 5000), (4999, 0), (1001, 1003)])
def test_a_pad_far_beyond_its_operand_keeps_every_element(before, after):
    padded = tflower.jit(lambda x: tf.pad(x * 2, [[0, 0], [before, after]], constant_values=7))
    for size in [37, 1, 8, 0, 100]:  # From the third on, the size is left to run time.
        x = np.arange(3 * size, dtype=np.float32).reshape(3, size)
        assert np.array_equal(padded(x), np.pad(x * 2, [[0, 0], [before, after]], constant_values=7))


JOINED = {
    "along the last axis": lambda x: tf.concat([x, x[..., 3:] * 2, tf.reduce_sum(x, -1, keepdims=True)], -1),
    "along a middle one": lambda x: tf.concat([x[:, :, ::-1], tf.ones_like(x[:, :, :2]), x[:, :, 1:] - 1], 2),
    "stacked": lambda x: tf.stack([x + n for n in range(5)], -1),
}


@pytest.mark.parametrize("declared", [3, None])
@pytest.mark.parametrize("joined", JOINED)
def test_the_parts_of_a_concat_share_their_rows(joined, declared):
    x = whole_numbers(3, 17, 40, 19)
    run(module_of(JOINED[joined], (declared, *x.shape[1:])), x, dynamic=declared is None, rtol=1e-30)


@every_target
@pytest.mark.parametrize("inputs", [2, 4, 8])
def test_groups_of_a_convolution_go_side_by_side(inputs, target):
    x, filter = whole_numbers(2, 9, 11, 24), whole_numbers(3, 3, inputs, 48)
    run(module_of(lambda x: tf.nn.conv2d(x, filter, 1, "SAME"), x.shape), x, target=target, rtol=1e-30)
