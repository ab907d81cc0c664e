"""Batch normalisation and local response normalisation."""

from functools import wraps
from typing import Any

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.layouts import channel_axis, other_axes, per_channel
from tflower.compiler.ops.common.table import op


def _signature(statistic: str, reserved: int) -> str:
    inputs = ", ".join(f"{name}: {statistic}" for name in ("scale", "offset", "mean", "variance"))
    outputs = ["batch_mean", "batch_variance", *(f"reserve_space_{i + 1}" for i in range(reserved))]
    return f"x: T, {inputs} -> y: T, " + ", ".join(f"{name}: {statistic}" for name in outputs)


def _gradient_signature(scale: str, statistic: str, reserved: int) -> str:
    spaces = [f"reserve_space_{i + 1}: {statistic}" for i in range(reserved + 2)]
    outputs = ["x_backprop: T", f"scale_backprop: {statistic}", f"offset_backprop: {statistic}", *spaces[reserved:]]
    return f"y_backprop: T, x: T, scale: {scale}, {', '.join(spaces[:reserved])} -> {', '.join(outputs)}"


def _channels(x: Value, data_format: str, *vectors: Value) -> tuple[Value, int, list[Value]]:
    """`x` in the vectors' dtype, its channel axis, and the vectors, all with the same number of channels."""
    core.require(x.rank in (4, 5), "The input must have 4 or 5 dimensions, but has shape {}", x.shape)
    axis = channel_axis(x, data_format)
    channels = x.shape[axis : axis + 1]
    for vector in vectors:
        channels = core.agree(channels, vector.shape, "There are {} channels, but a statistic has the shape {}")
    x = core.reshape(core.convert(x, vectors[0].dtype), core.replaced(x.shape, axis, *channels))
    return x, axis, [core.reshape(vector, channels) for vector in vectors]


def _samples(x: Value, axis: int) -> Value:
    return core.scalar(core.product(core.replaced(x.shape, axis)), x.dtype)


def normalize(
    x: Value, scale: Value, offset: Value, mean: Value, variance: Value, epsilon: float, data_format: str = "NHWC"
) -> Value:
    """Inference. The mean is subtracted first: folded into the offset, a large one would cancel every digit."""
    wide, axis, (scale, offset, mean, variance) = _channels(x, data_format, scale, offset, mean, variance)
    factor = scale / core.sqrt(variance + epsilon)
    y = (wide - per_channel(mean, wide, axis)) * per_channel(factor, wide, axis) + per_channel(offset, wide, axis)
    return core.convert(y, x.dtype)


@op("FusedBatchNorm", _signature("T", 2), ranks=(4, 1, 1, 1, 1))
@op("FusedBatchNormV2", _signature("U", 2), ranks=(4, 1, 1, 1, 1))
def batch_norm(
    x: Value,
    scale: Value,
    offset: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 0.0001,
    exponential_avg_factor: float = 1.0,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> list[Value]:
    """The reserved outputs are the mean and the variance that were used, which the gradient op takes."""
    if not is_training:
        return [normalize(x, scale, offset, mean, variance, epsilon, data_format), mean, variance, mean, variance]
    wide, axis, (scale, offset) = _channels(x, data_format, scale, offset)
    samples, axes = _samples(wide, axis), other_axes(wide, axis)
    batch_mean = core.reduce(wide, "sum", axes) / samples
    centered = wide - per_channel(batch_mean, wide, axis)
    batch_variance = core.reduce(centered * centered, "sum", axes) / samples
    factor = scale / core.sqrt(batch_variance + epsilon)
    y = centered * per_channel(factor, wide, axis) + per_channel(offset, wide, axis)
    running = [batch_mean, batch_variance * (samples / core.maximum(samples - 1, 1))]
    if exponential_avg_factor != 1:
        running = [
            core.conform(old, new.shape) * (1 - exponential_avg_factor) + new * exponential_avg_factor
            for old, new in zip((mean, variance), running)
        ]
    return [core.convert(y, x.dtype), *running, batch_mean, batch_variance]


@op("FusedBatchNormV3", _signature("U", 3), ranks=(None, 1, 1, 1, 1))
@wraps(batch_norm)
def batch_norm_v3(*operands: Value, **attrs: Any) -> list[Value]:
    return [*batch_norm(*operands, **attrs), core.zeros((), operands[1].dtype)]


@op("FusedBatchNormGrad", _gradient_signature("T", "T", 2), ranks=(4, 4, 1, 1, 1))
@op("FusedBatchNormGradV2", _gradient_signature("float32", "U", 2), ranks=(4, 4, 1, 1, 1))
@op("FusedBatchNormGradV3", _gradient_signature("float32", "U", 3), ranks=(None, None, 1, 1, 1))
def batch_norm_grad(
    gradient: Value,
    x: Value,
    *statistics: Value,
    epsilon: float = 0.0001,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> list[Value]:
    vectors = [core.convert(vector, statistics[1].dtype) for vector in statistics[:3]]
    wide, axis, (scale, mean, variance) = _channels(x, data_format, *vectors)
    gradient = core.conform(core.convert(gradient, wide.dtype), wide.shape)
    centered, inverse = wide - per_channel(mean, wide, axis), 1 / core.sqrt(variance + epsilon)
    d_offset = core.reduce(gradient, "sum", other_axes(wide, axis))
    d_scale = core.reduce(gradient * centered, "sum", other_axes(wide, axis)) * inverse
    if is_training:
        samples = _samples(wide, axis)
        through_variance = centered * per_channel(d_scale * inverse / samples, wide, axis)
        gradient = gradient - per_channel(d_offset / samples, wide, axis) - through_variance
    d_x = core.convert(gradient * per_channel(scale * inverse, wide, axis), x.dtype)
    return [d_x, d_scale, d_offset, *[core.zeros([0], wide.dtype)] * 2]


@op("BatchNormWithGlobalNormalization", "t: T, m: T, v: T, beta: T, gamma: T -> result: T", ranks=(4, 1, 1, 1, 1))
def global_batch_norm(
    x: Value,
    mean: Value,
    variance: Value,
    offset: Value,
    scale: Value,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Value:
    scale = scale if scale_after_normalization else core.full(mean.shape, 1, mean.dtype)
    return normalize(x, scale, offset, mean, variance, variance_epsilon)


@op(
    "BatchNormWithGlobalNormalizationGrad",
    "t: T, m: T, v: T, gamma: T, backprop: T -> dx: T, dm: T, dv: T, db: T, dg: T",
    ranks=(4, 1, 1, 1, 4),
)
def global_batch_norm_grad(
    x: Value,
    mean: Value,
    variance: Value,
    scale: Value,
    gradient: Value,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> list[Value]:
    scale = scale if scale_after_normalization else core.full(mean.shape, 1, mean.dtype)
    d_x, d_scale, d_offset, *_ = batch_norm_grad(
        gradient, x, scale, mean, variance, epsilon=variance_epsilon, is_training=False
    )
    d_mean = -d_offset * scale / core.sqrt(variance + variance_epsilon)
    d_variance = d_scale * scale / (variance + variance_epsilon) * -0.5
    return [
        d_x,
        d_mean,
        d_variance,
        d_offset,
        d_scale if scale_after_normalization else core.zeros(mean.shape, x.dtype),
    ]


def _neighbourhood_sums(x: Value, radius: int) -> Value:
    """For each channel, the sum over those within `radius` of it."""
    core.require(radius >= 0, "depth_radius must not be negative, but is {}", radius)
    channels = x.shape[3]
    padded = core.pad(x, [0, 0, 0, radius], [*x.shape[:3], channels + 2 * radius])
    # Counting the neighbours as the windows, and the channels as their taps, keeps the channels last.
    return core.reduce(core.window(padded, 3, [2 * radius + 1], [channels], [1], [1]), "sum", [3])


def _inverse_power(x: Value, exponent: float) -> Value:
    """The usual exponents need only square roots."""
    if exponent in (0.5, 0.75):
        root = core.sqrt(x)
        return 1 / (root if exponent == 0.5 else root * core.sqrt(root))
    return 1 / x if exponent == 1 else core.power(x, -exponent)


@op("LRN", "input: T -> output: T", ranks=(4,))
def lrn(x: Value, *, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5) -> Value:
    wide = core.widen(x)
    norm = _neighbourhood_sums(wide * wide, depth_radius) * alpha + bias
    return core.convert(wide * _inverse_power(norm, beta), x.dtype)


@op("LRNGrad", "input_grads: T, input_image: T, output_image: T -> output: T", ranks=(4, 4, 4))
def lrn_grad(
    *operands: Value, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Value:
    gradient, x, y = (core.conform(core.widen(value), operands[0].shape) for value in operands)
    norm = _neighbourhood_sums(x * x, depth_radius) * alpha + bias
    through_norm = x * _neighbourhood_sums(gradient * y / norm, depth_radius) * (2 * alpha * beta)
    return core.convert(gradient * _inverse_power(norm, beta) - through_norm, operands[0].dtype)
