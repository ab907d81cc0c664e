"""Rounding floats to the levels that a quantised model would have."""

from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common.layouts import other_axes, per_channel
from tflower.compiler.ops.common.rounding import round_half_away, unfused
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.nn.activations import masked
from tflower.runtime.dtypes import float32

_RANGED = "inputs: float32, min: float32, max: float32"
_RANGED_GRADIENT = (
    f"gradients: float32, {_RANGED}"
    " -> backprops_wrt_input: float32, backprop_wrt_min: float32, backprop_wrt_max: float32"
)


class _Levels(NamedTuple):
    """A range, nudged so that zero is one of its levels."""

    low: Value
    high: Value
    step: Value
    per_unit: Value
    is_unset: Value  # A range of [0, 0] is a variable that has seen no data yet.

    @classmethod
    def of(cls, x: Value, low: Value, high: Value, num_bits: int, narrow_range: bool) -> "_Levels":
        core.require(2 <= num_bits <= 16, "num_bits must be between 2 and 16, but is {}", num_bits)
        if low.rank:
            core.require(x.rank >= 1, "A scalar has no channels")
            low, high = (core.conform(end, x.shape[-1:], "A range of shape {} must be {}") for end in (low, high))
        first, last = int(narrow_range), 2**num_bits - 1
        step = (high - low) / (last - first)
        zero = round_half_away(core.clamp(first - low / step, first, last))
        ends = unfused((first - zero) * step), unfused((last - zero) * step)
        return cls(*ends, step, (last - first) / (high - low), core.equal(low, 0) & core.equal(high, 0))


@op("FakeQuantWithMinMaxVars", f"{_RANGED} -> outputs: float32", ranks=(None, 0, 0))
@op("FakeQuantWithMinMaxVarsPerChannel", f"{_RANGED} -> outputs: float32", ranks=(None, 1, 1))
def fake_quantize(x: Value, low: Value, high: Value, *, num_bits: int = 8, narrow_range: bool = False) -> Value:
    low, high, step, per_unit, is_unset = _Levels.of(x, low, high, num_bits, narrow_range)
    zero = core.floor(0.5 - low * per_unit)
    level = core.floor(unfused((core.clamp(x, low, high) - low) * per_unit) - zero + 0.5)
    return core.select(is_unset, 0, level * step)


@op("FakeQuantWithMinMaxVarsGradient", _RANGED_GRADIENT, ranks=(None, None, 0, 0))
@op("FakeQuantWithMinMaxVarsPerChannelGradient", _RANGED_GRADIENT, ranks=(None, None, 1, 1))
def fake_quantize_grad(
    gradient: Value, x: Value, low: Value, high: Value, *, num_bits: int = 8, narrow_range: bool = False
) -> list[Value]:
    """An element outside the range sends its gradient to the end that it was clamped to."""
    gradient, levels = core.conform(gradient, x.shape), _Levels.of(x, low, high, num_bits, narrow_range)
    inside = levels.is_unset | ((x >= levels.low) & (x <= levels.high))
    outside = (masked(gradient, side & ~levels.is_unset) for side in (x < levels.low, x > levels.high))
    return [masked(gradient, inside), *(core.reduce(side, "sum", range(x.rank - low.rank)) for side in outside)]


def _stated_range(low: float, high: float) -> list[Value]:
    core.require(low < high, "min has to be smaller than max, but they are {} and {}", str(low), str(high))
    return [core.constant(end, float32) for end in (low, high)]


@op("FakeQuantWithMinMaxArgs", "inputs: float32 -> outputs: float32")
def fake_quantize_stated(
    x: Value, *, min: float = -6.0, max: float = 6.0, num_bits: int = 8, narrow_range: bool = False
) -> Value:
    return fake_quantize(x, *_stated_range(min, max), num_bits=num_bits, narrow_range=narrow_range)


@op("FakeQuantWithMinMaxArgsGradient", "gradients: float32, inputs: float32 -> backprops: float32")
def fake_quantize_stated_grad(
    gradient: Value, x: Value, *, min: float = -6.0, max: float = 6.0, num_bits: int = 8, narrow_range: bool = False
) -> Value:
    return fake_quantize_grad(gradient, x, *_stated_range(min, max), num_bits=num_bits, narrow_range=narrow_range)[0]


def _require_range_axis(x: Value, axis: int) -> None:
    """Each position along `axis` has its own range; with -1, the whole tensor shares one."""
    core.require(-1 <= axis < x.rank, "axis must be -1 or an axis of the shape {}, but is {}", x.shape, axis)


def _range_end(end: Value, x: Value, axis: int) -> Value:
    return core.conform(end, (), "A range of shape {} must be {}") if axis == -1 else per_channel(end, x, axis)


_SCALED = "input: T, input_min: T, input_max: T"


@op("QuantizeAndDequantizeV2 QuantizeAndDequantizeV4", f"{_SCALED} -> output: T")
def quantize_and_dequantize(
    x: Value,
    low: Value,
    high: Value,
    *,
    signed_input: bool = True,
    num_bits: Dim = 8,
    range_given: bool = False,
    round_mode: str = "HALF_TO_EVEN",
    narrow_range: bool = False,
    axis: int = -1,
) -> Value:
    """The levels are symmetric about zero, so the end of the range that needs the coarser step decides it."""
    core.require(round_mode in ("HALF_TO_EVEN", "HALF_UP"), "Invalid round_mode '{}'", round_mode)
    core.require((num_bits > 0) & (num_bits < 63 - signed_input), "num_bits is out of range: {}", num_bits)
    _require_range_axis(x, axis)
    if range_given:
        core.require(~core.reduce(low > high, "max"), "Invalid range: input_min is above input_max")
        low, high = _range_end(low, x, axis), _range_end(high, x, axis)
    else:
        low, high = (core.reduce(x, end, other_axes(x, axis), keep_dims=True) for end in ("min", "max"))
    count = 1 << (num_bits - int(signed_input))
    first, last = (core.scalar(end, x.dtype) for end in (int(narrow_range) - count if signed_input else 0, count - 1))
    scales = [
        core.select(level * end > 0, level / end, float(x.dtype.max)) for level, end in ((first, low), (last, high))
    ]
    low_decides = scales[0] < scales[1]
    step = core.select(low_decides, low / first, high / last)
    if range_given:
        x = core.clamp(x, core.select(low_decides, low, first * step), core.select(low_decides, last * step, high))
    scaled = unfused(x * core.minimum(*scales))
    return (core.floor(scaled + 0.5) if round_mode == "HALF_UP" else core.round_(scaled)) * step


@op("QuantizeAndDequantize", "input: T -> output: T")
def quantize_and_dequantize_stated(
    x: Value,
    *,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    input_min: float = 0.0,
    input_max: float = 0.0,
) -> Value:
    low, high = (core.constant(end, x.dtype) for end in (input_min, input_max))
    return quantize_and_dequantize(x, low, high, signed_input=signed_input, num_bits=num_bits, range_given=range_given)


@op("QuantizeAndDequantizeV3", f"{_SCALED}, num_bits: int32 -> output: T", ranks=(None, None, None, 0))
def quantize_and_dequantize_v3(
    x: Value,
    low: Value,
    high: Value,
    bits: Value,
    *,
    signed_input: bool = True,
    range_given: bool = True,
    narrow_range: bool = False,
    axis: int = -1,
) -> Value:
    return quantize_and_dequantize(
        x,
        low,
        high,
        signed_input=signed_input,
        num_bits=core.dim(bits),
        range_given=range_given,
        narrow_range=narrow_range,
        axis=axis,
    )


@op(
    "QuantizeAndDequantizeV4Grad",
    f"gradients: T, {_SCALED} -> input_backprop: T, input_min_backprop: T, input_max_backprop: T",
)
def quantize_and_dequantize_grad(gradient: Value, x: Value, low: Value, high: Value, *, axis: int = -1) -> list[Value]:
    _require_range_axis(x, axis)
    inside = (x >= _range_end(low, x, axis)) & (x <= _range_end(high, x, axis))
    return [masked(core.conform(gradient, x.shape), inside), *[core.zeros(low.shape, x.dtype)] * 2]
