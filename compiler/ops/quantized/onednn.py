"""The fused eight-bit layers that Intel's tools write for oneDNN.

Here a range is symmetric about zero, and a filter may have one for each channel. A layer is a product of levels and
then steps, which the older ops spell in their names and the newer list in `fused_ops`. Sums are taken in float32, as
oneDNN converts them to before any step. Scales are applied in its order, since their last bit may decide a level.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.layouts import Ints
from tflower.compiler.ops.common.rounding import single
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.linalg.products import matmul
from tflower.compiler.ops.nn.convolution import convolution, depthwise_convolution
from tflower.compiler.ops.nn.fused import activate
from tflower.compiler.ops.quantized.conversions import range_end, saturated
from tflower.runtime.dtypes import DType, float32, int8, int32, uint8

DTypes = tuple[DType, ...]
_ONES = (1, 1, 1, 1)


class Levels(NamedTuple):
    x: Value
    low: Value
    high: Value

    @property
    def scale(self) -> Value:
        return _scale(self.low, self.high, self.x.dtype)

    @property
    def step(self) -> Value:
        """What the range of a product is told from, which for an unsigned type assumes that `low` is zero."""
        return (self.high - self.low) / float(self.x.dtype.max - max(self.x.dtype.min, -self.x.dtype.max))


class Extras(NamedTuple):
    """The operands of the steps. A summand without a range holds floats."""

    bias: Value | None = None
    summand: Value | Levels | None = None
    ends: Sequence[Value] = ()  # Of the range to requantize to.


def _scale(low: Value, high: Value, dtype: DType) -> Value:
    return core.maximum(core.abs_(low), core.abs_(high)) / float(dtype.max)


def _levels(x: Value, low: Value, high: Value) -> Levels:
    core.require(x.dtype in (int8, uint8), "Expected qint8 or quint8, but got {}", x.dtype.name)
    return Levels(x, range_end(low), range_end(high))


def _weights(x: Value, low: Value, high: Value) -> Levels:
    core.require(x.dtype is int8, "The weights must be qint8, not {}", x.dtype.name)
    core.require(low.rank <= 1, "The weights' range must be a scalar or a vector, but has shape {}", low.shape)
    return Levels(x, low, core.conform(high, low.shape))


def _stepped(y: Value, scale: Value | float, steps: Sequence[str], extras: Extras, alpha: float) -> Value:
    """`scale` is what one unit of a bias of integers stands for."""
    for step in steps:
        if step == "BiasAdd" and extras.bias is not None:
            bias = core.conform(extras.bias, y.shape[-1:], "The bias has shape {}, but must have {}")
            y += single(bias) * scale if bias.dtype is int32 else single(bias)
        elif step in ("Sum", "Add") and (summand := extras.summand) is not None:
            amounts = single(summand.x) * summand.scale if isinstance(summand, Levels) else single(summand)
            y += core.conform(amounts, y.shape, "The summand has shape {}, but must have {}")
        elif step not in ("Requantize", "Dequantize"):
            y = activate(y, step, alpha)
    return y


def _finish(
    y: Value, a: Levels, b: Levels, scale: Value, extras: Extras, dtype: DType, divide: Callable[[Value, Value], Value]
) -> list[Value]:
    """`scale` is what one unit of the sums stands for. The result comes with its range, unless it is dequantized."""
    if dtype.is_floating:
        return [core.convert(y, dtype)]
    if dtype is int32:
        unit = a.step * b.step
        return [saturated(core.round_(y / scale), dtype), unit * float(int32.min), unit * float(int32.max)]
    core.require(len(extras.ends) == 2, "A result of {} needs a range to be requantized to", dtype.name)
    low, high = map(range_end, extras.ends)
    return [saturated(core.round_(divide(y, _scale(low, high, dtype))), dtype), low, high]


def _convolve(
    is_depthwise: bool,
    x: Levels,
    filter: Levels,
    steps: Sequence[str],
    extras: Extras,
    dtype: DType,
    pads: Ints,
    alpha: float = 0.0,
    **spacing: Any,
) -> list[Value]:
    spacing |= {"padding": "EXPLICIT", "explicit_paddings": pads} if pads else {}
    sums = (depthwise_convolution if is_depthwise else convolution)(single(x.x), single(filter.x), **spacing)
    scale = x.scale * filter.scale
    if dtype is int32 and {*steps} <= {"BiasAdd", "Relu"}:  # It stays in the unit of the sums.
        bias = extras.bias if extras.bias is None or extras.bias.dtype is int32 else single(extras.bias) / scale
        y, scale = _stepped(sums, 1.0, steps, Extras(bias), alpha), core.constant(1, float32)
    else:
        y = _stepped(sums * scale, scale, steps, extras, alpha)
    return _finish(y, x, filter, scale, extras, dtype, lambda y, unit: y * (1 / unit))


def _multiply(
    a: Levels, b: Levels, steps: Sequence[str], extras: Extras, dtype: DType, mode: str, alpha: float, **how: bool
) -> list[Value]:
    """In the mode MIN_FIRST level 0 stands for the low end. A bias of integers has allowed for that already."""
    core.require(mode in ("MIN_FIRST", "SCALED"), "input_quant_mode must be MIN_FIRST or SCALED, not '{}'", mode)
    levels, scale = single(a.x), a.scale
    if mode == "MIN_FIRST":
        scale = a.step
        if extras.bias is None or extras.bias.dtype is not int32:
            levels += a.low / scale
    y = _stepped(matmul(levels, single(b.x), **how) * scale * b.scale, scale * b.scale, steps, extras, alpha)
    return _finish(y, a, b, scale * b.scale, extras, dtype, core.divide)


def _ends(*names: str) -> list[str]:
    return [f"{end}_{name}: float32" for name in names for end in ("min", "max")]


def _steps_in(name: str) -> list[str]:
    return [{"Bias": "BiasAdd"}.get(word, word) for word in re.findall("Bias|Sum|Relu|Requantize|Dequantize", name)]


def _named_operands(steps: Sequence[str], operands: Sequence[Value]) -> tuple[Levels, Levels, Extras]:
    """In the order of the older ops."""
    x, filter, *rest = operands
    bias = rest.pop(0) if "BiasAdd" in steps else None
    ends = rest[4:6] if {"Requantize", "Dequantize"} & {*steps} else []
    summand = None if "Sum" not in steps else _levels(*rest[6:]) if ends else rest[4]
    return _levels(x, *rest[:2]), _weights(filter, *rest[2:4]), Extras(bias, summand, ends)


def _define_convolution(name: str) -> None:
    steps, is_depthwise = _steps_in(name), "Depthwise" in name
    inputs, default = ["input: Tinput", "filter: Tfilter"], int32
    inputs += [f"bias: {'Tbias' if 'Requantize' in steps else 'float32'}"] * ("BiasAdd" in steps)
    inputs += _ends("input", "filter")
    if "Requantize" in steps:
        inputs += _ends("freezed_output") + ["summand: Tsummand", *_ends("summand")] * ("Sum" in steps)
        default = uint8 if "Relu" in steps else int8
    elif "Sum" in steps:
        inputs.append("summand: float32")

    signature = f"{', '.join(inputs)} -> output: out_type, {', '.join(_ends('output'))}"

    @op(name, signature, ranks=(4, 4), defaults={"out_type": default})
    def lower(
        *operands: Value, strides: Ints, padding: str, out_type: DType, dilations: Ints = _ONES, padding_list: Ints = ()
    ) -> list[Value]:
        x, filter, extras = _named_operands(steps, operands)
        spacing: dict[str, Any] = {"strides": strides, "padding": padding, "dilations": dilations}
        return _convolve(is_depthwise, x, filter, steps, extras, out_type, padding_list, **spacing)


for _suffix in ("PerChannel", "AndRelu", "AndRequantize", "AndReluAndRequantize", "WithBiasAndRequantize"):
    _define_convolution(f"QuantizedConv2D{_suffix}")
for _suffix in ("SumAndRelu", "SumAndReluAndRequantize", "SignedSumAndReluAndRequantize"):
    _define_convolution(f"QuantizedConv2DWithBias{_suffix}")
for _suffix in ("", "AndRelu", "AndReluAndRequantize"):
    _define_convolution(f"QuantizedConv2DWithBias{_suffix}")
    _define_convolution(f"QuantizedDepthwiseConv2DWithBias{_suffix}")
_define_convolution("QuantizedDepthwiseConv2D")


def plain_convolution(*operands: Value, out_type: DType, **spacing: Any) -> list[Value]:
    """QuantizedConv2D with a filter of qint8, which only oneDNN takes."""
    x, filter, extras = _named_operands([], operands)
    return _convolve(False, x, filter, [], extras, out_type, (), **spacing)


def _define_product(name: str, default: DType | None) -> None:
    steps = _steps_in(name)
    inputs = ["a: T1", "b: T2", f"bias: {'float32' if steps[-1] == 'Relu' else 'Tbias'}", *_ends("a", "b")]
    inputs += _ends("freezed_output") * steps[-1].endswith("quantize")
    outputs = ["out: Toutput", *_ends("out") * ("Dequantize" not in steps)]

    signature = f"{', '.join(inputs)} -> {', '.join(outputs)}"

    @op(name, signature, ranks=(2, 2, 1), defaults={"Toutput": default} if default else {})
    def lower(
        *operands: Value,
        Toutput: DType,
        transpose_a: bool = False,
        transpose_b: bool = False,
        input_quant_mode: str = "MIN_FIRST",
    ) -> list[Value]:
        core.require(Toutput.is_floating == ("Dequantize" in steps), "{} cannot give {}", name, Toutput.name)
        a, b, extras = _named_operands(steps, operands)
        how = {"transpose_a": transpose_a, "transpose_b": transpose_b}
        return _multiply(a, b, steps, extras, Toutput, input_quant_mode, 0.0, **how)


for _suffix in ("", "AndRelu"):
    _define_product(f"QuantizedMatMulWithBias{_suffix}", int32)
    _define_product(f"QuantizedMatMulWithBias{_suffix}AndRequantize", uint8)
_define_product("QuantizedMatMulWithBiasAndDequantize", None)

_LISTED = (
    "device_inputs: *Tdevice_inputs, host_inputs: *Thost_inputs"
    " -> device_outputs: *Tdevice_outputs, host_outputs: *Thost_outputs"
)
_NO_LISTS: dict[str, DTypes] = {"Tdevice_inputs": (), "Tdevice_outputs": ()}


def _listed_operands(steps: Sequence[str], operands: Sequence[Value]) -> tuple[Levels, Levels, Extras]:
    """In the order of the newer ops: the tensors, and then their ranges."""
    has_bias, has_summand = "BiasAdd" in steps, "Sum" in steps or "Add" in steps
    count = 2 + has_bias + has_summand
    core.require(len(operands) >= count + 4, "{} need more than {} operands", " and ".join(steps), len(operands))
    tensors, ends = operands[:count], operands[count:]
    summand: Value | Levels | None = tensors[-1] if has_summand else None
    is_quantized = has_summand and tensors[-1].dtype in (int8, uint8)
    expected = 4 + 2 * is_quantized + 2 * ("Requantize" in steps)
    core.require(len(ends) == expected, "{} need {} ends of ranges, not {}", " and ".join(steps), expected, len(ends))
    if is_quantized:
        summand = _levels(tensors[-1], *ends[4:6])
    extras = Extras(tensors[2] if has_bias else None, summand, ends[-2:] if "Requantize" in steps else ())
    return _levels(tensors[0], *ends[:2]), _weights(tensors[1], *ends[2:4]), extras


def _listed_convolution(is_depthwise: bool) -> Callable[..., list[Value]]:
    def lower(
        first: list[Value],
        rest: list[Value],
        *,
        strides: Ints,
        padding: str,
        out_type: DType = int32,
        fused_ops: Sequence[str] = (),
        dilations: Ints = _ONES,
        explicit_paddings: Ints = (),
        data_format: str = "NHWC",
        alpha: float = 0.0,
    ) -> list[Value]:
        core.require(data_format == "NHWC", "A quantized convolution takes NHWC, not {}", data_format)
        x, filter, extras = _listed_operands(fused_ops, [*first, *rest])
        spacing: dict[str, Any] = {"strides": strides, "padding": padding, "dilations": dilations}
        return _convolve(is_depthwise, x, filter, fused_ops, extras, out_type, explicit_paddings, alpha, **spacing)

    return lower


op("_FusedQuantizedConv2D", _LISTED, defaults=_NO_LISTS)(_listed_convolution(False))
op("_FusedQuantizedDepthwiseConv2D", _LISTED, defaults=_NO_LISTS)(_listed_convolution(True))


@op("_QuantizedMatMul", _LISTED, defaults=_NO_LISTS | {"Thost_inputs": (), "Thost_outputs": ()})
def listed_product(
    first: list[Value],
    rest: list[Value],
    *,
    Tout: DType = float32,
    fused_ops: Sequence[str] = (),
    transpose_a: bool = False,
    transpose_b: bool = False,
    input_quant_mode: str = "SCALED",
    output_quant_mode: str = "SCALED",
    leakyrelu_alpha: float = 0.2,
) -> list[Value]:
    a, b, extras = _listed_operands(fused_ops, [*first, *rest])
    how = {"transpose_a": transpose_a, "transpose_b": transpose_b}
    if output_quant_mode == "SCALED" or not extras.ends:
        return _multiply(a, b, fused_ops, extras, Tout, input_quant_mode, leakyrelu_alpha, **how)
    (y,) = _multiply(a, b, fused_ops, extras, float32, input_quant_mode, leakyrelu_alpha, **how)
    result = _levels(core.zeros((), Tout), *extras.ends)
    return [saturated(core.round_((y - result.low) / result.step), Tout), result.low, result.high]


_WIDE = "input: T, input_min: float32, input_max: float32"
_ENDS = "output_min: float32, output_max: float32"


def _channel_floats(x: Value, low: Value, high: Value) -> Value:
    low, high = (core.conform(end, x.shape[3:], "A range of shape {} must be {}") for end in (low, high))
    return single(x) * _scale(low, high, int32)


@op("RequantizationRangePerChannel", f"{_WIDE} -> {_ENDS}", ranks=(4, 1, 1), defaults={"T": int32})
def used_range(x: Value, low: Value, high: Value, *, clip_value_max: float) -> list[Value]:
    reach = core.minimum(core.reduce(core.abs_(_channel_floats(x, low, high)), "max"), clip_value_max)
    return [core.select(core.reduce(x, "min") < 0, -reach, 0), reach]


@op(
    "RequantizePerChannel",
    f"{_WIDE}, requested_output_min: float32, requested_output_max: float32 -> output: out_type, {_ENDS}",
    ranks=(4, 1, 1),
    defaults={"T": int32},
)
def requantize(x: Value, low: Value, high: Value, *ends: Value, out_type: DType = uint8) -> list[Value]:
    result = _levels(core.zeros((), out_type), *ends)
    return [saturated(core.round_(_channel_floats(x, low, high) / result.scale), out_type), result.low, result.high]
