"""Uniform quantisation, as TensorFlow's own quantizer writes it: a level q stands for (q - zero_point) * scale."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.layouts import Ints, per_channel
from tflower.compiler.ops.common.rounding import double, round_half_away, single
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.xla.dimensions import decode, in_pairs
from tflower.compiler.ops.xla.products import Layouts, convolution
from tflower.compiler.ops.xla.windows import Spacing
from tflower.runtime import protos
from tflower.runtime.dtypes import DType, float32, float64, int8, int32, int64


class Scaling(NamedTuple):
    """Scalars, or shaped to broadcast along one axis of a tensor."""

    scales: Value
    zeros: Value

    @classmethod
    def of(cls, x: Value, scales: Value, zeros: Value, axis: int) -> Scaling:
        core.require(-1 <= axis < x.rank, "The quantization axis must be -1 or less than {}, not {}", x.rank, axis)
        message, shape = "Scales and zero points must have the shape {1}, not {0}", x.shape[axis:][:1] * (axis >= 0)
        parts = [core.conform(part, shape, message) for part in (scales, zeros)]
        return cls(*(part if axis == -1 else per_channel(part, x, axis) for part in parts))

    def centred(self, x: Value) -> Value:
        return core.convert(x, int32) - self.zeros


def _scaled(*names: str) -> str:
    return ", ".join(f"{name}scales: float32, {name}zero_points: int32" for name in names)


def _rescaled(x: Value, factor: Value, zeros: Value, low: int, high: int) -> Value:
    """The product in fixed point, with 31 bits of the factor and halves rounded up."""
    bits = core.bitcast(double(factor), int64)
    exponent = (bits >> 52) - 1022
    fraction = core.bitcast(bits - (exponent << 52), float64)
    multiplier = core.select(exponent < -31, 0, core.convert(round_half_away(fraction * 2.0**31), int64))
    shift = 31 - core.clamp(exponent, -31, 30)
    product = (core.convert(x, int64) * multiplier + (1 << (shift - 1))) >> shift
    return core.convert(core.clamp(product + core.convert(zeros, int64), low, high), int32)


def _quantized(x: Value, scaling: Scaling, low: int, high: int) -> Value:
    levels = double(core.floor(x * (1 / scaling.scales) + 0.5)) + double(scaling.zeros)
    return core.convert(core.clamp(levels, low, high), int32)


@op("UniformQuantize", f"input: Tin, {_scaled('')} -> output: Tout")
def quantize(
    x: Value,
    scales: Value,
    zeros: Value,
    *,
    Tout: DType,
    quantization_min_val: int,
    quantization_max_val: int,
    quantization_axis: int = -1,
) -> Value:
    scaling = Scaling.of(x, scales, zeros, quantization_axis)
    return core.convert(_quantized(x, scaling, quantization_min_val, quantization_max_val), Tout)


@op("UniformDequantize", f"input: Tin, {_scaled('')} -> output: Tout")
def dequantize(x: Value, scales: Value, zeros: Value, *, quantization_axis: int = -1) -> Value:
    scaling = Scaling.of(x, scales, zeros, quantization_axis)
    return single(scaling.centred(x)) * scaling.scales


@op("UniformRequantize", f"input: Tin, {_scaled('input_', 'output_')} -> output: Tout")
def requantize(
    x: Value,
    *scalings: Value,
    Tout: DType,
    output_quantization_min_val: int,
    output_quantization_max_val: int,
    input_quantization_axis: int = -1,
    output_quantization_axis: int = -1,
) -> Value:
    old = Scaling.of(x, scalings[0], scalings[1], input_quantization_axis)
    new = Scaling.of(x, scalings[2], scalings[3], output_quantization_axis)
    limits = output_quantization_min_val, output_quantization_max_val
    return core.convert(_rescaled(old.centred(x), double(old.scales) / double(new.scales), new.zeros, *limits), Tout)


@op("UniformQuantizedClipByValue", f"operand: T, min: T, max: T, {_scaled('')} -> output: T")
def clip(x: Value, low: Value, high: Value, scales: Value, zeros: Value, *, quantization_axis: int = -1) -> Value:
    Scaling.of(x, scales, zeros, quantization_axis)
    return core.clamp(x, *(end if end.rank == 0 else core.conform(end, x.shape) for end in (low, high)))


@op("UniformQuantizedAdd", f"lhs: T, rhs: T, {_scaled('lhs_', 'rhs_', 'output_')} -> output: T")
def add(
    a: Value,
    b: Value,
    *scalings: Value,
    output_quantization_min_val: int,
    output_quantization_max_val: int,
    lhs_quantization_axis: int = -1,
    rhs_quantization_axis: int = -1,
    output_quantization_axis: int = -1,
) -> Value:
    new = Scaling.of(core.broadcast_all(a, b)[0], scalings[4], scalings[5], output_quantization_axis)
    limits = output_quantization_min_val, output_quantization_max_val
    first = Scaling.of(a, scalings[0], scalings[1], lhs_quantization_axis)
    second = Scaling.of(b, scalings[2], scalings[3], rhs_quantization_axis)
    a, b = (
        _rescaled(old.centred(x), double(old.scales) / double(new.scales), new.zeros, *limits)
        for x, old in ((a, first), (b, second))
    )
    return core.convert(core.clamp(a + b - new.zeros, *limits), a.dtype)


class _Product(NamedTuple):
    """A matrix product or a convolution of integers, and where the channels of its weights and its result lie."""

    apply: Callable[[Value, Value], Value]
    batch_axis: int  # Of the input.
    weights_axis: int
    result_axes: tuple[int, int]  # Of the batch, and of the channels.

    def sums(self, x: Value, weights: Value, scales: Value, zeros: Value, axis: int) -> tuple[Value, Value]:
        """With the weights' scales, shaped for the result."""
        core.require(axis in (-1, self.weights_axis), "Weights can be quantized along axis {} alone", self.weights_axis)
        axis = self.weights_axis if scales.rank else -1
        sums = self.apply(x, Scaling.of(weights, scales, zeros, axis).centred(weights))
        return sums, per_channel(scales, sums, self.result_axes[1]) if scales.rank else scales

    def quantized(self, x: Value, weights: Value, scalings: tuple[Value, ...], axis: int, *limits: int) -> Value:
        old = Scaling.of(x, scalings[0], scalings[1], -1)
        sums, scales = self.sums(old.centred(x), weights, scalings[2], scalings[3], axis)
        new = Scaling.of(sums, scalings[4], scalings[5], self.result_axes[1] if scalings[4].rank else -1)
        return _rescaled(sums, double(old.scales) * double(scales) / double(new.scales), new.zeros, *limits)

    def hybrid(self, x: Value, weights: Value, scales: Value, zeros: Value, axis: int) -> Value:
        """Each example of the batch is first quantized to eight bits over its own range."""
        others = [other for other in range(x.rank) if other != self.batch_axis]
        low = double(core.minimum(core.reduce(x, "min", others, keep_dims=True), 0))
        high = double(core.maximum(core.reduce(x, "max", others, keep_dims=True), 0))
        step = core.select(low < high, (high - low) / (int8.max - int8.min), 1)
        is_nearer = -int8.min + core.abs_(low / step) < int8.max + core.abs_(high / step)
        zero = round_half_away(core.select(is_nearer, int8.min - low / step, int8.max - high / step))
        own = Scaling(single(step), core.convert(core.clamp(zero, int8.min, int8.max), int32))
        sums, scales = self.sums(own.centred(_quantized(x, own, int8.min, int8.max)), weights, scales, zeros, axis)
        return single(sums) * per_channel(core.flatten(own.scales), sums, self.result_axes[0]) * scales


_DOT = _Product(core.dot, 0, 1, (0, 1))
_QUANTIZED = f"lhs: Tin, rhs: Tin, {_scaled('lhs_', 'rhs_', 'output_')} -> output: Tout"
_HYBRID = f"lhs: Tlhs, rhs: Trhs, {_scaled('rhs_')} -> output: Tout"


@op("UniformQuantizedDot", _QUANTIZED, ranks=(2, 2))
def dot(
    x: Value,
    weights: Value,
    *scalings: Value,
    output_quantization_min_val: int,
    output_quantization_max_val: int,
    rhs_quantization_axis: int = -1,
) -> Value:
    limits = output_quantization_min_val, output_quantization_max_val
    return _DOT.quantized(x, weights, scalings, rhs_quantization_axis, *limits)


@op("UniformQuantizedDotHybrid", _HYBRID, ranks=(2, 2))
def hybrid_dot(x: Value, weights: Value, scales: Value, zeros: Value, *, rhs_quantization_axis: int = -1) -> Value:
    return _DOT.hybrid(x, weights, scales, zeros, rhs_quantization_axis)


def _layouts(dimension_numbers: str, rank: int) -> Layouts:
    """By default the channels come first."""
    if not dimension_numbers:
        return Layouts((0, *range(2, rank), 1), (*range(2, rank), 1, 0), (0, *range(2, rank), 1))
    at = decode(protos.UniformQuantizedConvolutionDimensionNumbersAttr, dimension_numbers)
    return Layouts(
        (at["input_batch"], *at["input_spatial"], at["input_feature"]),
        (*at["kernel_spatial"], at["kernel_input"], at["kernel_output"]),
        (at["output_batch"], *at["output_spatial"], at["output_feature"]),
    )


def _same_padding(x: Value, weights: Value, layouts: Layouts, spacing: Spacing) -> list[tuple[Dim, Dim]]:
    shape, sizes = core.transpose(x, layouts.input).shape[1:-1], core.transpose(weights, layouts.kernel).shape[:-2]
    padding = []
    for axis in spacing.axes(shape, sizes):
        count = extents.quotient(axis.extent + axis.stride - 1, axis.stride)
        total = extents.at_least_zero((count - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1 - axis.extent)
        padding.append((extents.quotient(total, 2), total - extents.quotient(total, 2)))
    return padding


@op("UniformQuantizedConvolution", _QUANTIZED)
@op("UniformQuantizedConvolutionHybrid", _HYBRID)
def convolve(
    x: Value,
    weights: Value,
    *scalings: Value,
    padding: str,
    window_strides: Ints = (),
    explicit_padding: Ints = (),
    lhs_dilation: Ints = (),
    rhs_dilation: Ints = (),
    batch_group_count: int = 1,
    feature_group_count: int = 1,
    dimension_numbers: str = "",
    rhs_quantization_axis: int = -1,
    output_quantization_min_val: int = int32.min,
    output_quantization_max_val: int = int32.max,
) -> Value:
    core.require(padding in ("SAME", "VALID", "EXPLICIT"), "'{}' is not a kind of padding", padding)
    layouts = _layouts(dimension_numbers, x.rank)
    spacing = Spacing(window_strides, lhs_dilation, rhs_dilation, in_pairs(explicit_padding))
    if padding == "SAME":
        spacing = spacing._replace(padding=_same_padding(x, weights, layouts, spacing))

    def apply(x: Value, weights: Value) -> Value:
        return convolution(x, weights, int32, layouts, spacing, feature_group_count, batch_group_count)

    product = _Product(apply, layouts.input[0], layouts.kernel[-1], (layouts.output[0], layouts.output[-1]))
    if x.dtype is float32:
        return product.hybrid(x, weights, scalings[0], scalings[1], rhs_quantization_axis)
    limits = output_quantization_min_val, output_quantization_max_val
    return product.quantized(x, weights, scalings, rhs_quantization_axis, *limits)
