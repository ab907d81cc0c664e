"""Comparisons, selection, logic and casts."""

import itertools

import numpy as np
from notation import (
    COMPLEXES,
    FLOATS,
    INTEGERS,
    array,
    bf16,
    boolean,
    c64,
    c128,
    case,
    f16,
    f32,
    f64,
    fails,
    i8,
    i16,
    i32,
    i64,
    op,
    specials,
    string,
    u8,
    u16,
    u64,
    values,
)


def comparisons():
    for name in ("Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual"):
        for dtype in (*FLOATS, i8, i32, i64, u8, u64):
            x = values(19, dtype)
            yield op(name, x[:, None], x)
        yield op(name, specials()[:, None], specials())
    for name in ("Equal", "NotEqual"):
        for dtype in (boolean, string, *COMPLEXES):
            x = values(7, dtype)
            yield op(name, x[:, None], x)
        yield op(name, values(3), values(4), incompatible_shape_error=False)
        yield op(name, values((2, 3), i32), values(3, i32), incompatible_shape_error=False)
        yield fails(op(name, values(3), values(4)))
    yield op("ApproximateEqual", [1.0, 1.0, np.nan], [1.000001, 1.001, np.nan])
    yield op("ApproximateEqual", values(37), values(37), tolerance=1.0)
    for name, dtype in itertools.product(("IsNan", "IsInf", "IsFinite"), FLOATS):
        yield op(name, specials(dtype))


def selection():
    for dtype in (f32, f16, i64, c64, boolean, string):
        for size in ((), (3,), (3, 5)):
            yield op("Select", values(size, boolean), values((3, 5), dtype), values((3, 5), dtype))
        yield op("SelectV2", values((3, 1), boolean), values(5, dtype), values((), dtype))
    yield op("Select", values(0, boolean), values((0, 2)), values((0, 2)))
    yield op("Select", True, 1.0, 2.0)
    yield fails(op("Select", values(5, boolean), values((3, 5)), values((3, 5))))
    yield fails(op("Select", True, values(3), values(1)))
    yield fails(op("SelectV2", values(2, boolean), values(3), values(3)))


def buckets():
    for dtype in (f32, f64, i32, i64):
        yield op("Bucketize", values((3, 7), dtype), boundaries=(-1.5, 0.0, 0.0, 1.0, 4.0))
    yield op("Bucketize", specials(), boundaries=(-1.0, 0.5, 3.0))
    yield op("Bucketize", values(3), boundaries=())
    yield fails(op("Bucketize", values(3), boundaries=(1.0, 0.0)))


def bools_and_bits():
    for name in ("LogicalAnd", "LogicalOr"):
        yield op(name, values((5, 1), boolean), values(37, boolean))
    yield op("LogicalNot", values(37, boolean))
    for dtype in INTEGERS:
        x, y = (values(37, dtype, dtype.min, dtype.max) for _ in range(2))
        for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
            yield op(name, x, y)
        for name in ("LeftShift", "RightShift"):
            yield op(name, x, values(37, dtype, high=8 * dtype.size + 4))
        yield op("Invert", x)
        yield op("PopulationCount", x)


def casts():
    for source, target in itertools.permutations((*FLOATS, *COMPLEXES, boolean, i8, i32, i64, u8, u64), 2):
        low = 0 if target.is_unsigned and not source.is_integer else None
        yield case(op("Cast", values(19, source, low, 100), DstT=target), rtol=0, atol=0)
    for target in (f16, bf16, f64, boolean):
        yield op("Cast", specials(), DstT=target)
    for source, target in ((f32, bf16), (f32, f16), (f64, f32), (c128, c64), (f32, f64)):
        yield case(op("Cast", values(37, source), DstT=target, Truncate=True), rtol=0, atol=0)
    yield op("Cast", array([300, -300, 2**40], i64), DstT=i8)
    yield fails(op("Cast", ["1"], DstT=f32))


def bitcasts():
    for narrow, wide in ((i32, f32), (u8, f32), (i16, f64), (f32, c64), (u16, c128), (f16, i64), (i64, c64)):
        count = wide.size // narrow.size
        parts = op("Bitcast", values((3, 2), wide), type=narrow)
        yield case(parts, op("Bitcast", parts, type=wide), view=lambda x, y: [x.view(np.uint8), y])
        if count > 1:
            yield fails(op("Bitcast", values((2, count + 1), narrow), type=wide))
    yield op("Bitcast", 1.0, type=u8)


def complex_parts():
    for dtype in COMPLEXES:
        real = dtype.real_dtype
        yield op("Complex", values((3, 1), real), values(5, real), Tout=dtype)
        yield op("Conj", values(19, dtype))
        for name in ("Real", "Imag", "Angle", "ComplexAbs"):
            yield op(name, values(19, dtype), Tout=real)
    yield op("ComplexAbs", [0j, 3e30 + 4e30j, complex(np.inf, np.nan)])
