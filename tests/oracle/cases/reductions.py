"""Reductions, scans and progressions."""

import numpy as np
from notation import (
    COMPLEXES,
    FLOATS,
    array,
    boolean,
    c64,
    case,
    f16,
    f32,
    f64,
    fails,
    grid,
    i8,
    i32,
    i64,
    op,
    specials,
    u8,
    values,
)

NO_AXES = array([], i32)
REDUCTIONS = {
    **dict.fromkeys(("Sum", "Prod", "Mean"), (*FLOATS, *COMPLEXES, i32, i64, i8, u8)),
    **dict.fromkeys(("Max", "Min"), (*FLOATS, i32, i64, i8, u8)),
    "EuclideanNorm": (f32, f64, f16, c64, i32),
    **dict.fromkeys(("All", "Any"), (boolean,)),
}


def reductions():
    for name, dtypes in REDUCTIONS.items():
        for dtype in dtypes:
            yield op(name, values((7, 3), dtype), 1)
        for axes in ([0], [-1, 0], [0, 1, 2], array([1], i64), NO_AXES):
            yield op(name, values((3, 5, 19), dtypes[0]), axes, keep_dims=len(axes) == 2)
        yield op(name, values((), dtypes[0]), NO_AXES)
        for axis in (0, 1):
            yield op(name, values((0, 3), dtypes[0]), axis)
        if f32 in dtypes:
            yield op(name, np.stack(np.meshgrid(specials(), specials())), 0)
            yield op(name, values((0, 3), i32), 0)
        yield fails(op(name, values((2, 3), dtypes[0]), 2))
    yield fails(op("Sum", values((2, 3)), [1, -1]))
    yield op("Mean", [2**31 - 1] * 3, 0)
    yield op("Prod", values((2, 3, 4), c64), [0, 2])
    yield op("Sum", values(100_003, low=0), 0)


def undoing_broadcasts():
    pairs = [((4, 3), (3,)), ((1, 3), (3,)), ((1, 3), (1, 3)), ((4, 1), (1, 3)), ((2, 1, 1), ()), ((0, 3), (1, 3))]
    for first, second in pairs:
        x, y = values(first), values(second)
        axes = op("BroadcastGradientArgs", op("Shape", x), op("Shape", y))
        yield axes
        for keep_dims in (False, True):
            total = op("Sum", op("Mul", x, y), axes[1], keep_dims=keep_dims)
            yield case(total, op("Reshape", total, op("Shape", y)))
    yield op("BroadcastGradientArgs", array([2, 1, 5], i64), array([3, 1], i64))
    yield fails(op("BroadcastGradientArgs", [2, 3], [4]))


def positions():
    for name in ("ArgMax", "ArgMin"):
        for dtype in (*FLOATS, i32, i64, u8, boolean):
            yield op(name, values((3, 37), dtype), -1)
        for axis in (0, array(1, i64)):
            yield op(name, values((4, 5, 6), i32, 0, 3), axis, output_type=i32)
        yield op(name, [[1.0, np.nan, 3.0, 0.0], [np.nan, 1.0, 2.0, 1.0], [np.nan] * 4, [-np.inf, np.inf] * 2], 1)
        yield op(name, values((0, 3)), 1)
        yield fails(op(name, values((0, 3)), 0))
        yield fails(op(name, values(3), 1))


def scans():
    for name in ("Cumsum", "Cumprod", "CumulativeLogsumexp"):
        for attrs in grid(exclusive=(False, True), reverse=(False, True)):
            yield op(name, values((3, 5, 4)), 1, **attrs)
        for dtype in (f64, f16) if name == "CumulativeLogsumexp" else (f64, f16, c64, i32, i64):
            yield op(name, values((2, 5), dtype), -1)
        yield op(name, values((2, 0)), 1, exclusive=True)
        yield op(name, [-np.inf, -np.inf, 1.0, np.inf, 2.0], 0)
        yield fails(op(name, values(3), 1))


def progressions():
    for dtype in (i32, i64, f32, f64):
        for bounds in ((0, 5, 1), (3, 40, 7), (5, -6, -2), (2, 2, 1)):
            yield op("Range", *(array(bound, dtype) for bound in bounds))
        for bounds in ((0, 5, 0), (5, 0, 1), (0, 5, -1)):
            yield fails(op("Range", *(array(bound, dtype) for bound in bounds)))
    yield op("Range", 0.0, 1.0, 0.03)
    yield op("Range", -(2**31), 2**31 - 1, 2**30)
    yield op("Range", 0, 3000, 1)
    for dtype in (f32, f64):
        for count in (1, 2, 37):
            yield op("LinSpace", array(-1.5, dtype), array(7, dtype), count)
    yield fails(op("LinSpace", 0.0, 1.0, 0))
