"""Fake quantisation."""

from notation import case, f32, f64, fails, grid, op, values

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
