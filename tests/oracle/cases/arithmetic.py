"""Elementwise arithmetic and the elementary functions."""

import numpy as np
from notation import (
    COMPLEXES,
    FLOATS,
    INTEGERS,
    SHAPES,
    SIGNED,
    array,
    c64,
    case,
    f32,
    f64,
    fails,
    i32,
    i64,
    op,
    shape,
    specials,
    string,
    u8,
    values,
)

BROADCASTS = (((), ()), ((37,), ()), ((1,), (5,)), ((3, 1, 5), (4, 1)), ((2, 0), (1,)), ((1, 1), (2, 3)))
TRANSCENDENTAL = "Sqrt Rsqrt Exp Expm1 Log Log1p Sigmoid Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh"
UNARY = {
    TRANSCENDENTAL: FLOATS + COMPLEXES,
    "Reciprocal Inv": FLOATS + COMPLEXES,
    "Neg Sign Square": FLOATS + COMPLEXES + SIGNED,
    "Abs": FLOATS + SIGNED,
    "Floor Ceil": FLOATS,
    "Rint": (f32, f64),
    "Round": (*FLOATS, i32, i64),
}
BINARY = {
    "AddV2 Sub Mul": FLOATS + COMPLEXES + INTEGERS,
    "Add": FLOATS + COMPLEXES + SIGNED,
    "Maximum Minimum": FLOATS + INTEGERS,
    "SquaredDifference": (*FLOATS, *COMPLEXES, i32, i64),
    "RealDiv Div DivNoNan MulNoNan Xdivy Xlogy Xlog1py Pow": FLOATS + COMPLEXES,
    "FloorDiv FloorMod TruncateDiv Atan2": FLOATS,
    "Mod TruncateMod NextAfter": (f32, f64),
}


def _each(table):
    return [(name, dtypes) for names, dtypes in table.items() for name in names.split()]


def unary():
    for name, dtypes in _each(UNARY):
        for dtype in dtypes:
            yield op(name, values(37, dtype))
        yield op(name, specials())
        yield op(name, specials(f64))
    for size in SHAPES:
        yield op("Tanh", values(size))
    for name in ("Round", "Rint"):
        yield op(name, [-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 8388609.0])
    yield op("Sign", [0j, 3 + 4j])


def binary():
    for name, dtypes in _each(BINARY):
        for dtype in dtypes:
            yield op(name, values((3, 11), dtype), values(11, dtype))
        yield op(name, specials()[:, None], specials())
    for first, second in BROADCASTS:
        yield op("Sub", values(first), values(second))
    yield fails(op("Mul", values((2, 3)), values(4)))
    yield op("Add", values((2, 3), string), values(3, string))
    yield op("Add", "a", "b")
    yield case(op("NextAfter", [1.0, -1.0, 0.0, -0.0, 2.0], [2.0, 2.0, -1.0, 1.0, 2.0]), rtol=0, atol=0)


def integer_division():
    for name, dtypes in _each({"Div TruncateDiv FloorDiv FloorMod": INTEGERS, "Mod TruncateMod": (i32, i64)}):
        for dtype in dtypes:
            divisors = values(19, dtype)
            yield op(name, values((2, 19), dtype, high=100), np.where(divisors == 0, 3, divisors))
        yield fails(op(name, [4, 5], [2, 0]), same_error=not name.startswith("Truncate"))
        yield op(name, values((0, 2), i32), [2, 0])
    yield op("FloorMod", [-(2**31), 7], -1)


def powers():
    for exponent in (0.0, 1.0, 2.0, 3.0, 7.0, -1.0, -2.0, 0.5, -0.5, 1.5, 20.0):
        # TensorFlow takes a square root for a scalar 0.5, and so differs from its own pow at minus infinity.
        yield op("Pow", np.delete(specials(), 2) if exponent == 0.5 else specials(), exponent)
    for dtype in SIGNED:
        yield op("Pow", values((4, 1), dtype), values(19, dtype, 0, 70))
    for exponent in (0, 1, 5):
        yield op("Pow", values(20, i32), exponent)
    yield op("Pow", values(3), [[2.0]])
    yield fails(op("Pow", [2, 3], [1, -1]))


def sums_of_many():
    for dtype in (f32, c64, i64, u8):
        for count in (1, 2, 9):
            yield op("AddN", *(values((3, 7), dtype) for _ in range(count)))
    yield op("AccumulateNV2", values((2, 3)), values((2, 3)), shape=shape(2, 3))
    yield fails(op("AddN", values(3), values(1)))


def clipping():
    for dtype in (*FLOATS, i32, u8):
        yield op("ClipByValue", values(19, dtype), array(0, dtype), array(1, dtype))
        yield op("ClipByValue", values(19, dtype), values(19, dtype, high=1), values(19, dtype, 1, 5))
    yield op("ClipByValue", specials(), -1.0, values(11, low=0))
    yield fails(op("ClipByValue", values((2, 3)), values(3), 1.0))


def gradient_ops():
    for name in ("ReciprocalGrad", "InvGrad", "SqrtGrad", "RsqrtGrad", "SigmoidGrad", "TanhGrad"):
        for dtype in FLOATS + COMPLEXES:
            yield op(name, values((3, 7), dtype), values((3, 7), dtype))
        yield op(name, *map(np.array, np.meshgrid(specials(), specials())))
        yield fails(op(name, values(3), values(4)))
