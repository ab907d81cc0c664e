"""The eight-bit layers that only oneDNN runs. Levels are small, as its sums saturate on some processors.

A result of qint32 is only compared for one range of the filter. With several, oneDNN 3 scales all channels alike, and
yet reports a range for each.
"""

import numpy as np
from notation import case, f32, grid, i8, i32, means, op, u8, values

from tflower.compiler.ops import OPS

PEER = "onednn"
STRIDES = {"strides": (1, 2, 1, 1)}


def _levels(dims, dtype):
    return values(dims, dtype, -60 if dtype is i8 else 0, 60)


def _weights(dims):
    """They are even, as some processors halve them for a signed input."""
    return op("Const", value=_levels(dims, i8) & ~1, dtype=i8)


def _summand(dtype):
    """oneDNN writes over it, so it must be an op's result."""
    floats = _levels((2, 3, 4, 4), dtype).astype("float32")
    return op("QuantizeV2", floats, -127.0 * (dtype is i8), float(dtype.max), T=dtype, mode="SCALED")


def _levels_and_range(node):
    yield case(node[0])
    if node.dtypes[1:]:
        yield case(node[1], node[2])


def _convolution_operands(name, dtype, per_channel):
    is_depthwise = "Depthwise" in name
    reach = values(4, f32, 0.5, 1.5) if per_channel else values((), f32, 0.5, 1.5)
    x = _levels((2, 5, 4, 4 if is_depthwise else 3), dtype)
    return [x, _weights((3, 2, 4, 1) if is_depthwise else (3, 2, 3, 4))], [
        -2.0 if dtype is i8 else 0.0,
        2.0,
        -reach,
        reach,
    ]


def named_convolutions():
    for name in (name for name in sorted(OPS) if name.startswith(("QuantizedConv2D", "QuantizedDepthwise"))):
        is_narrow = "Requantize" in name
        if name.endswith("SumAndRelu"):  # It crashes TensorFlow.
            tensors, ends = _convolution_operands(name, u8, False)
            bias, more, attrs = values(4), values(4), {"out_type": i32, "padding": "SAME", **STRIDES}
            ours = op(name, *tensors, bias, *ends, np.broadcast_to(more, (2, 3, 4, 4)), **attrs)
            theirs = op("QuantizedConv2DWithBiasAndRelu", *tensors, bias + more, *ends, **attrs)
            yield means(case(ours[0], atol=1), theirs[0])
            continue
        for dtype, per_channel in ((u8, True), (i8, False))[
            : 1 + (is_narrow and name.startswith("QuantizedConv2DWithBiasAnd"))
        ]:
            tensors, ends = _convolution_operands(name, dtype, per_channel and is_narrow)
            tensors += [values(4) if per_channel else values(4, i32, -3000, 3000)] * ("Bias" in name)
            result = i32 if not is_narrow else u8 if "Relu" in name else i8
            ends += [0.0 if result is u8 else -3.0, 9.0 if "Signed" in name else 3.0] * is_narrow
            if "Sum" in name:
                summand = _summand(i8 if "Signed" in name else u8)
                ends += [summand, -2.0 * ("Signed" in name), 2.0] if is_narrow else [values((2, 3, 4, 4))]
            yield from _levels_and_range(op(name, *tensors, *ends, out_type=result, padding="SAME", **STRIDES))
    tensors, ends = _convolution_operands("", u8, False)
    padded = {"padding": "VALID", "padding_list": (0, 0, 2, 1, 0, 1, 0, 0), **STRIDES}
    yield from _levels_and_range(op("QuantizedConv2DWithBias", *tensors, values(4), *ends, out_type=i32, **padded))


def listed_convolutions():
    for name, steps, result in (
        ("Conv2D", (), i32),
        ("Conv2D", ("BiasAdd", "Relu", "Requantize"), u8),
        ("Conv2D", ("BiasAdd", "Sum", "Relu", "Requantize"), u8),
        ("DepthwiseConv2D", ("BiasAdd", "Relu", "Requantize"), u8),
    ):
        tensors, ends = _convolution_operands(name, u8, result is u8)
        tensors += [values(4)] * ("BiasAdd" in steps) + [_summand(u8)] * ("Sum" in steps)
        ends += [0.0, 2.0] * ("Sum" in steps) + [0.0, 3.0] * ("Requantize" in steps)
        types = {"Tinput": u8, "Tfilter": i8, "Tbias": f32, "Tsummand": result, "out_type": result}
        attrs = {"Tdevice_inputs": (), "Thost_outputs": (result, f32, f32), "padding": "SAME", **types, **STRIDES}
        yield from _levels_and_range(op(f"_FusedQuantized{name}", *tensors, *ends, fused_ops=steps, **attrs))


def products():
    a, b = _levels((3, 9), u8), _weights((9, 5))
    for mode, low in (("SCALED", 0.0), ("MIN_FIRST", -1.0)):
        ends = [low, 1.55, -1.0, 1.0]
        for suffix, result in (
            ("", i32),
            ("AndRelu", i32),
            ("AndRequantize", u8),
            ("AndReluAndRequantize", u8),
            ("AndDequantize", f32),
        ):
            # In the mode MIN_FIRST, TensorFlow scales the floats of these ops' bias twice.
            for bias in (values(5), values(5, i32, -3000, 3000))[mode == "MIN_FIRST" : 1 + (suffix != "AndRelu")]:
                operands = [a, b, bias, *ends, *[0.0, 3.0] * (result is not i32)]
                yield from _levels_and_range(
                    op(f"QuantizedMatMulWithBias{suffix}", *operands, Toutput=result, input_quant_mode=mode)
                )
        for steps, result in ((("BiasAdd", "Dequantize"), f32), (("BiasAdd", "Relu", "Requantize"), u8)):
            outputs = (result,) if result is f32 else (result, f32, f32)
            attrs = {"Tdevice_inputs": (), "Thost_outputs": outputs, "T1": u8, "T2": i8, "Tout": result}
            attrs |= {"input_quant_mode": mode, "output_quant_mode": mode, "fused_ops": steps}
            yield from _levels_and_range(
                op("_QuantizedMatMul", a, b, values(5), *ends, *[low, 1.55] * (result is u8), **attrs)
            )


def ranges():
    reach = values(3, f32, 1e4, 2e4)
    for attrs in grid(low=(0, -(2**17)), clip=(0.5, 100.0)):
        x = values((2, 2, 4, 3), i32, attrs["low"], 2**17)
        yield op("RequantizationRangePerChannel", x, -reach, reach, clip_value_max=attrs["clip"])
    yield from _levels_and_range(op("RequantizePerChannel", x, -reach, reach, -1.0, 1.0, out_type=i8))
    parts = _levels((1, 2, 2, 3), u8), _levels((1, 2, 2, 1), u8)
    yield op("QuantizedConcatV2", *parts, 3, 0.0, 0.0, 2.0, 2.0, N=2)
    yield from _levels_and_range(op("QuantizedConcatV2", *parts, 3, 0.0, 0.0, 2.0, 1.0, N=2))
