"""Fake quantisation, and eight-bit graphs."""

from notation import bf16, case, f32, f64, fails, grid, i8, i16, i32, op, shape, u8, u16, values

RANGES = ((-1.0, 1.0), (-0.1, 1.3), (0.4, 1.5), (-1.7, -0.2))


def fake_quantization():
    for attrs in grid(num_bits=(3, 8), narrow_range=(False, True)):
        x, gradient = values((2, 9, 4))
        for low, high in RANGES:
            stated = {"min": low, "max": high, **attrs}
            yield case(
                op("FakeQuantWithMinMaxArgs", x, **stated), op("FakeQuantWithMinMaxArgsGradient", gradient, x, **stated)
            )
        for name, ranges in (("Vars", [*RANGES, (0.0, 0.0)]), ("VarsPerChannel", [[*map(list, zip(*RANGES))]])):
            for ends in ranges:
                forward = op(f"FakeQuantWithMinMax{name}", x, *ends, **attrs)
                yield case(forward, op(f"FakeQuantWithMinMax{name}Gradient", gradient, x, *ends, **attrs))
    yield fails(op("FakeQuantWithMinMaxArgs", x, min=1.0, max=0.0))
    yield fails(op("FakeQuantWithMinMaxVars", x, 0.0, 1.0, num_bits=1))
    yield fails(op("FakeQuantWithMinMaxVarsPerChannel", x, [0.0], [1.0]))


def symmetric_quantization():
    for attrs in grid(signed_input=(True, False), range_given=(True, False), narrow_range=(True, False)):
        x = values((3, 5, 2))
        yield op("QuantizeAndDequantizeV2", x, -0.5, 1.2, num_bits=4, round_mode="HALF_UP", **attrs)
        yield op("QuantizeAndDequantizeV3", values(9, f64), values((), f64, -2, -1), values((), f64, 0, 1), 6, **attrs)
        yield op("QuantizeAndDequantizeV3", x, values(5, f32, -1, 0), values(5, f32, 0, 1), 8, axis=1, **attrs)
        yield op("QuantizeAndDequantizeV4", x, -1.5, 0.7, **attrs)
    yield op("QuantizeAndDequantizeV4Grad", values(x.shape), x, -0.5, 1.2)
    yield op("QuantizeAndDequantizeV4Grad", values(x.shape), x, values(5, f32, -1, 0), values(5, f32, 0, 1), axis=1)
    yield fails(op("QuantizeAndDequantizeV2", x, 1.0, 0.0, range_given=True))
    yield op("QuantizeAndDequantize", x, num_bits=5)
    yield op("QuantizeAndDequantize", x, signed_input=False, range_given=True, input_min=0.0, input_max=1.5)


def _levels(dims, dtype=u8):
    return values(dims, dtype, dtype.min, dtype.max)


def conversions():
    for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED"):
        for dtype in (u8, i8, u16, i16):
            for ends in (*RANGES[1:], (0.0, 0.0)):
                yield op("QuantizeV2", values((3, 13)), *ends, T=dtype, mode=mode)
            yield op("Dequantize", _levels(37, dtype), -0.3, 1.1, mode=mode)
        yield op("Dequantize", _levels((2, 9), i32), -7.0, 9.0, mode=mode)
        yield op("Dequantize", _levels(3), 0.5, 0.5, mode=mode)
    for attrs in grid(mode=("MIN_COMBINED", "SCALED"), narrow_range=(False, True), axis=(1,)):
        ends = values(4, f32, -2, 0), values(4, f32, 0, 2)
        yield op("QuantizeV2", values((2, 4, 3)), *ends, T=i8, **attrs)
        yield op("Dequantize", op("EnsureShape", _levels((2, 4, 3), i8), shape=shape(None, 4, None)), *ends, **attrs)
    yield op("QuantizeV2", [0.5, 1.5, 2.5, -0.5], -128.0, 127.0, T=i8, mode="SCALED", round_mode="HALF_TO_EVEN")
    yield op("QuantizeV2", values(0), 0.0, 0.1, T=u8, ensure_minimum_range=0.5)
    yield op("Dequantize", _levels(9), -1.0, 1.0, dtype=bf16)
    yield fails(op("QuantizeV2", values(3), 1.0, 0.0, T=u8))
    yield fails(op("QuantizeV2", values(3), 0.0, 1.0, T=u8, round_mode="HALF_TO_EVEN"))
    yield fails(op("Dequantize", _levels(3), [0.0, 1.0], [1.0, 2.0], axis=0))


def requantization():
    for low in (-(2**20), 5000):
        x = values((5, 41), i32, low, 2**21)
        yield op("RequantizationRange", x, -9000.0, 9000.0)
        yield op("QuantizeDownAndShrinkRange", x, -9000.0, 9000.0, out_type=u8)
        yield op("Requantize", x, -9000.0, 9100.0, -3.0, 60.0, out_type=u8)
    yield op("Requantize", x, -9.0, 9.0, 0.0, 0.0, out_type=u8)
    yield fails(op("Requantize", x, -9.0, 9.0, 1.0, 2.0, out_type=u8))


def eight_bit_layers():
    for ends in ((-0.4, 1.3), (0.0, 6.5)):
        ranges, x = (*ends, -0.7, 0.6), _levels((2, 7, 6, 3))
        for attrs in grid(padding=("SAME", "VALID"), strides=((1, 1, 1, 1), (1, 2, 2, 1))):
            yield op("QuantizedConv2D", x, _levels((3, 2, 3, 5)), *ranges, out_type=i32, **attrs)
            for name in ("QuantizedMaxPool", "QuantizedAvgPool"):
                yield op(name, x, *ends, ksize=(1, 3, 2, 1), **attrs)
        for attrs in grid(transpose_a=(False, True), transpose_b=(False, True), Toutput=(i32,)):
            yield op("QuantizedMatMul", _levels((9, 9)), _levels((9, 9)), *ranges, **attrs)
        yield op("QuantizedBiasAdd", x, _levels(3), *ranges, out_type=i32)
        for other in ((), (3,), x.shape):
            yield op("QuantizedMul", x, _levels(other), *ranges, Toutput=i32)
            yield op("QuantizedAdd", x, _levels(other), *ranges, Toutput=i32)
        for name in ("QuantizedRelu", "QuantizedRelu6"):
            yield op(name, x, *ends, out_type=u8)
        yield op("QuantizedReshape", x, [-1, 9], *ends)
        yield op("QuantizedConcat", 3, x, _levels((2, 7, 6, 2)), *ranges[::2], *ranges[1::2], N=2)
        for attrs in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
            yield op("QuantizedResizeBilinear", x, [11, 4], *ends, **attrs)
    yield op("QuantizedResizeBilinear", _levels((1, 5, 6, 2), i32), [7, 11], -3.0, 5.0)
    yield op("QuantizedRelu", _levels(9, i32), -3.0, 5.0, out_type=i32)
    yield op("QuantizedBiasAdd", _levels((4, 3), i8), _levels(3, i8), *ranges, out_type=i32)
    yield fails(op("QuantizedBiasAdd", x, _levels(4), *ranges, out_type=i32))
    yield fails(op("QuantizedMatMul", _levels((2, 3)), _levels((2, 3)), *ranges, Toutput=i32))
    yield fails(op("QuantizedMatMul", _levels((2, 2)), _levels((2, 2)), 1.0, 1.0, 0.0, 1.0, Toutput=i32))
