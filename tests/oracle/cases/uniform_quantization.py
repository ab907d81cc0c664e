"""The ops of TensorFlow's own quantizer, and eight-bit floats."""

import numpy as np
from notation import FLOATS, array, case, f32, f64, fails, grid, i8, i32, op, values

from tflower.runtime import dtypes, protos


def _scaling(size=()):
    return values(size, f32, 0.01, 0.05), values(size, i32)


def _limits(dtype, *names):
    return {f"{name}quantization_{end}_val": getattr(dtype, end) for name in names for end in ("min", "max")}


def _levels(dims):
    return values(dims, i8, -128, 127)


def conversions():
    for dtype in (i8, i32):
        for axis, size in ((-1, ()), (1, 3)):
            attrs = {"quantization_axis": axis, **_limits(dtype, "")}
            yield op("UniformQuantize", values((2, 3, 7)) * 2, *_scaling(size), Tout=dtype, **attrs)
            yield op("UniformDequantize", values((2, 3, 7), dtype), *_scaling(size), Tout=f32, **attrs)
            attrs = {"input_quantization_axis": axis, **_limits(dtype, "input_"), **_limits(i8, "output_")}
            yield op(
                "UniformRequantize", values((2, 3, 7), dtype, -99, 99), *_scaling(size), *_scaling(), Tout=i8, **attrs
            )
    yield op("UniformQuantize", [0.5, 1.5, -0.5, -1.5], 1.0, 0, Tout=i8, **_limits(i8, ""))
    yield fails(op("UniformQuantize", values(3), *_scaling(2), Tout=i8, quantization_axis=0, **_limits(i8, "")))


def arithmetic():
    x, limits = values((2, 3), i32, -99, 99), _limits(i32, "lhs_", "rhs_", "output_")
    yield op("UniformQuantizedClipByValue", x, -20, 30, *_scaling(), **_limits(i32, ""))
    yield op("UniformQuantizedAdd", x, values(3, i32), *_scaling(), *_scaling(), *_scaling(), **limits)
    axes = {"lhs_quantization_axis": 1, "rhs_quantization_axis": 0, "output_quantization_axis": 1}
    yield op("UniformQuantizedAdd", x, values(3, i32), *_scaling(3), *_scaling(3), *_scaling(3), **limits, **axes)


_QUANTIZED = {"Tout": i32, **_limits(i8, "lhs_", "rhs_"), **_limits(i32, "output_")}
_HYBRID = {"Tout": f32, **_limits(i8, "rhs_")}


def products():
    for axis, size in ((-1, ()), (1, 4)):
        scalings, weights = [*_scaling(), *_scaling(size), *_scaling(size)], _levels((9, 4))
        axes = {"rhs_quantization_axis": axis, "output_quantization_axis": axis}
        yield op("UniformQuantizedDot", _levels((3, 9)), weights, *scalings, **_QUANTIZED, **axes)
        yield op(
            "UniformQuantizedDotHybrid", values((3, 9)), weights, *_scaling(size), rhs_quantization_axis=axis, **_HYBRID
        )


def convolutions():
    last = (
        protos.UniformQuantizedConvolutionDimensionNumbersAttr(
            input_feature=3,
            input_spatial=[1, 2],
            kernel_input=2,
            kernel_output=3,
            kernel_spatial=[0, 1],
            output_feature=3,
            output_spatial=[1, 2],
        )
        .SerializeToString()
        .decode()
    )
    explicit = {"padding": "EXPLICIT", "explicit_padding": (1, 0, 2, 1), "lhs_dilation": (2, 1)}
    for attrs in (*grid(padding=("SAME", "VALID"), window_strides=((2, 1),), rhs_dilation=((1, 2),)), explicit):
        weights, scalings = _levels((3, 2, 2, 4)), [*_scaling(), *_scaling(4), *_scaling()]
        attrs |= {"dimension_numbers": last, "feature_group_count": 2, "rhs_quantization_axis": 3}
        yield op("UniformQuantizedConvolution", _levels((2, 6, 5, 4)), weights, *scalings, **attrs, **_QUANTIZED)
    yield op("UniformQuantizedConvolutionHybrid", values((2, 6, 5, 4)), weights, *_scaling(4), **attrs, **_HYBRID)
    yield op(
        "UniformQuantizedConvolutionHybrid",
        values((2, 3, 5, 4)),
        _levels((2, 3, 2, 2)),
        *_scaling(),
        padding="VALID",
        **_HYBRID,
    )


def eight_bit_floats():
    codes = np.arange(256, dtype=np.uint8)
    for dtype in (dtypes.float8_e5m2, dtypes.float8_e4m3fn):
        yield op("Cast", codes.view(dtype.numpy), DstT=f32)
        exact = codes.view(dtype.numpy).astype(np.float64)
        edges = np.concatenate([exact, (exact[1:] + exact[:-1]) / 2, [464, 465, 61440, 61439, 1e30, 1e-30]])
        for wide in FLOATS:
            with np.errstate(over="ignore"):
                x = np.concatenate([array(edges, wide), values(40, wide)])
            yield case(op("Cast", op("Cast", x, DstT=dtype), DstT=f64), rtol=0, atol=0)
        moved = op("Reshape", op("Cast", values((2, 3)), DstT=dtype), [3, 2])
        yield op("Cast", moved, DstT=f32)
