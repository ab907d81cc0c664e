"""Quantised tensors: integer levels that stand for the floats of a range, and the ops that convert them.

A quantised dtype is read as the integer type that stores it. A level can turn on the last bit, so each step is taken
in TensorFlow's precision.
"""

from __future__ import annotations

from dataclasses import dataclass

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.layouts import per_channel
from tflower.compiler.ops.common.rounding import double, round_half_away, single, unfused
from tflower.compiler.ops.common.table import op
from tflower.runtime.dtypes import DType, bfloat16, float32, int32, int64, uint8
from tflower.runtime.errors import UnimplementedError

_MODES = ("MIN_COMBINED", "MIN_FIRST", "SCALED")
_LARGEST_INT32 = 2.0**31 - 128  # That a float32 holds.
_FRACTION_BITS = 16


def _steps(dtype: DType) -> float:
    core.require(dtype.is_integer and dtype.size <= 4, "{} does not store a quantised type", dtype.name)
    return float(dtype.max - dtype.min)


def saturated(x: Value, dtype: DType) -> Value:
    return core.convert(core.clamp(x, dtype.min, min(dtype.max, int(_LARGEST_INT32))), dtype)


@dataclass(frozen=True)
class Range:
    """The mode MIN_FIRST, which all ops on quantised tensors assume: the low end is first moved onto a level."""

    low: Value
    high: Value
    dtype: DType

    @classmethod
    def of(cls, x: Value, low: Value, high: Value) -> Range:
        return cls(range_end(low), range_end(high), x.dtype)

    @property
    def ends(self) -> list[Value]:
        return [self.low, self.high]

    @property
    def step(self) -> Value:
        return single(double(self.high - self.low) / _steps(self.dtype))

    @property
    def is_point(self) -> Value:
        return core.equal(self.low, self.high)

    def floats(self, levels: Value) -> Value:
        first = core.select(self.is_point, self.low, unfused(round_half_away(self.low / self.step) * self.step))
        return first - unfused(self.step * self.dtype.min) + unfused(single(levels) * self.step)

    def levels(self, x: Value) -> Value:
        scale = core.select(self.is_point, 0, single(_steps(self.dtype) / double(self.high - self.low)))
        first = round_half_away(unfused(self.low * scale)) - self.dtype.min
        return saturated(round_half_away(unfused(x * scale)) - first, self.dtype)

    @property
    def _wide_step(self) -> Value:
        """Zero lies halfway between two levels of a symmetric range, so even this rounding shows."""
        count = _steps(self.dtype) + 1
        return double(self.high - self.low) * (count / (count - 1)) / count

    def float_of(self, level: Value | int) -> Value:
        """As `floats`, in the double precision that TensorFlow uses for single numbers."""
        first = double(unfused(round_half_away(self.low / self.step) * self.step))
        above = double(level) - self.dtype.min
        found = first + above * self._wide_step
        return core.select(self.is_point, self.low, single(found))

    def level_of(self, number: Value | float) -> Value:
        """As `levels` in double precision, as an i64 that may lie outside the dtype."""
        scale = 1 / self._wide_step
        above = round_half_away(unfused(double(number) * scale)) - round_half_away(unfused(double(self.low) * scale))
        return core.convert(core.select(self.is_point, 0, above), int64) + int(self.dtype.min)


def range_end(end: Value) -> Value:
    """An operand of one element, as a scalar."""
    core.require(core.same_size(core.product(end.shape), 1), "An end of a range has the shape {}", end.shape)
    return core.reshape(end, ())


def _ends(x: Value, ends: tuple[Value, Value], mode: str, axis: int) -> list[Value]:
    """Scalars, or vectors along an axis."""
    core.require(mode in _MODES, "mode must be one of {}, not '{}'", repr(_MODES), mode)
    if axis == -1:
        return [range_end(end) for end in ends]
    core.require(0 <= axis < x.rank, "axis must be -1 or an axis of the shape {}, but is {}", x.shape, axis)
    if mode == "MIN_FIRST":
        raise UnimplementedError("The mode MIN_FIRST takes no axis")
    return [core.conform(end, [x.shape[axis]], "A range of shape {} must be {}") for end in ends]


def _along(x: Value, axis: int, *vectors: Value) -> list[Value]:
    return [vector if axis == -1 else per_channel(vector, x, axis) for vector in vectors]


@op(
    "QuantizeV2",
    "input: float32, min_range: float32, max_range: float32 -> output: T, output_min: float32, output_max: float32",
)
def quantize(
    x: Value,
    low: Value,
    high: Value,
    *,
    T: DType,
    mode: str = "MIN_COMBINED",
    round_mode: str = "HALF_AWAY_FROM_ZERO",
    narrow_range: bool = False,
    axis: int = -1,
    ensure_minimum_range: float = 0.01,
) -> list[Value]:
    """The range is widened to hold zero, and to be more than a point."""
    is_even = round_mode == "HALF_TO_EVEN" and mode == "SCALED"
    core.require(is_even or round_mode == "HALF_AWAY_FROM_ZERO", "{} cannot round {}", mode, round_mode)
    low, high = _ends(x, (low, high), mode, axis)
    core.require(~core.reduce(high < low, "max"), "input_max_range must be larger than input_min_range")
    least = unfused(core.maximum(core.maximum(core.abs_(low), core.abs_(high)), 1) * ensure_minimum_range)
    low = core.minimum(low, 0)
    high = core.maximum(core.maximum(high, low + least), 0)
    if mode == "MIN_FIRST":
        return [Range(low, high, T).levels(x), low, high]
    scale = single(_steps(T) / double(high - low))
    if mode == "SCALED":
        first, last = T.min + narrow_range, T.max
        sides = [core.select(n * end > 0, n / end, float(float32.max)) for n, end in ((first, low), (last, high))]
        scale = core.minimum(*sides)
        low, high = first / scale, last / scale
    floor, ceiling, scale = _along(x, axis, low, high, scale)
    inside = core.clamp(x, floor, ceiling)
    if mode == "SCALED":
        levels = (core.round_ if is_even else round_half_away)(unfused(inside * scale))
    else:
        above = unfused((inside - floor) * scale)
        levels = round_half_away(above + T.min) if T.min else core.floor(above + 0.5)
    return [saturated(levels, T), low, high]


@op("Dequantize", "input: T, min_range: float32, max_range: float32 -> output: dtype")
def dequantize(
    x: Value,
    low: Value,
    high: Value,
    *,
    mode: str = "MIN_COMBINED",
    narrow_range: bool = False,
    axis: int = -1,
    dtype: DType = float32,
) -> Value:
    core.require(dtype in (float32, bfloat16), "The result is float32 or bfloat16, not {}", dtype.name)
    low, high = _along(x, axis, *_ends(x, (low, high), mode, axis))
    steps, first, last = _steps(x.dtype), x.dtype.min, x.dtype.max
    if mode == "MIN_FIRST":
        floats = Range(low, high, x.dtype).floats(x)
    elif mode == "SCALED":
        floats = single(x) * (core.maximum(low / (first + narrow_range), high / last) if first else high / last)
    else:
        floats = unfused((single(x) - first) * ((high - low) / steps)) + low
    return core.convert(floats, dtype)


_WIDE = "input: Tinput, input_min: float32, input_max: float32"
_ENDS = "output_min: float32, output_max: float32"


@op("RequantizationRange", f"{_WIDE} -> {_ENDS}")
def used_range(x: Value, low: Value, high: Value) -> list[Value]:
    least, most = (Range.of(x, low, high).float_of(core.reduce(x, end)) for end in ("min", "max"))
    return [core.minimum(least, 0), most]


@op("Requantize", f"{_WIDE}, requested_output_min: float32, requested_output_max: float32 -> output: out_type, {_ENDS}")
def requantize(x: Value, low: Value, high: Value, new_low: Value, new_high: Value, *, out_type: DType) -> list[Value]:
    """From 32 bits to 8, in fixed point."""
    core.require(x.dtype is int32 and out_type is uint8, "Only qint32 can be requantized, and only to quint8")
    low, high, new_low, new_high = map(range_end, (low, high, new_low, new_high))
    core.require((new_low <= 0) & (new_low <= new_high), "The requested range must start at or below 0, and not fall")
    width, one = double(new_high - new_low), 1 << _FRACTION_BITS

    def whole(number: Value) -> Value:
        return core.convert(core.select(core.equal(width, 0), 0, number), int64)

    scale = whole(255.0 * one * double(high - low) / width)
    middle = whole(double((low + high) / 2 * single(255 / width) * one))
    first = whole(round_half_away(one * (double(new_low) * 255) / width))
    fixed = ((core.convert(x, int64) * scale) >> 32) + (middle - first + one // 2)
    return [saturated(fixed >> _FRACTION_BITS, out_type), new_low, new_high]


@op("QuantizeDownAndShrinkRange", f"{_WIDE} -> output: out_type, {_ENDS}")
def shrink(x: Value, low: Value, high: Value, *, out_type: DType) -> list[Value]:
    return requantize(x, low, high, *used_range(x, low, high), out_type=out_type)
