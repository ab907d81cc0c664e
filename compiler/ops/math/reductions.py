"""Ops that combine the elements along axes: reductions, positions of extremes, and scans."""

import math
from collections.abc import Callable, Sequence

from tflower.compiler import core
from tflower.compiler.core.primitives import identity
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.array.indexing import with_row
from tflower.compiler.ops.array.pads import shifted
from tflower.compiler.ops.common import axis_sets
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

REDUCTION = "input: T, reduction_indices: Tidx -> output: T"
LOGICAL_REDUCTION = "input: bool, reduction_indices: Tidx -> output: bool"
SCAN = "x: T, axis: Tidx -> out: T"
_INDEX_DEFAULT = {"Tidx": dtypes.int32}

Reducer = Callable[[Value, Sequence[int]], Value]
"""Combines along some axes, and keeps them with size 1."""


def _scan_with(combine: Callable[[Value, Value], Value], start: float, x: Value, axis: int) -> Value:
    """A scan by a function that the primitive does not have."""
    rows = core.move_axis(x, axis, 0)

    def step(i: Value, total: Value, totals: Value) -> list[Value]:
        total = combine(total, core.pick(rows, i))
        return [total, with_row(totals, i, total)]

    state = [core.full(rows.shape[1:], start, x.dtype), core.zeros(rows.shape, x.dtype)]
    return core.move_axis(core.for_loop(rows.shape[0], step, state)[1], 0, axis)


def _combined(combiner: str) -> Reducer:
    return lambda x, axes: core.reduce(x, combiner, axes, keep_dims=True)


def product_along(x: Value, axes: Sequence[int]) -> Value:
    if not x.dtype.is_complex:
        return core.reduce(x, "product", axes, keep_dims=True)
    for axis in axes:
        x = _complex_product(x, axis)
    return x


def _complex_product(x: Value, axis: int) -> Value:
    one = core.full(core.replaced(x.shape, axis, 1), 1, x.dtype)
    return core.for_loop(x.shape[axis], lambda i, total: [total * core.slice_axis(x, axis, i, 1)], [one])[0]


def _mean(x: Value, axes: Sequence[int]) -> Value:
    """Integers are summed in 64 bits, and the mean of none of them is 0."""
    wide = core.widen(x)
    if x.dtype.is_integer:
        wide = core.convert(x, dtypes.uint64 if x.dtype.is_unsigned else dtypes.int64)
    total = core.reduce(wide, "sum", axes, keep_dims=True)
    return core.convert(total / core.scalar(core.product(x.shape[axis] for axis in axes), wide.dtype), x.dtype)


def _norm(x: Value, axes: Sequence[int]) -> Value:
    wide = core.widen(x)
    squares = core.reduce(core.real(wide * core.conjugate(wide)), "sum", axes, keep_dims=True)
    return core.convert(core.sqrt(core.convert(squares, dtypes.float64) if x.dtype.is_integer else squares), x.dtype)


def _define_reduction(name: str, signature: str, reducer: Reducer) -> None:
    def reduce_if(is_listed: core.Condition, x: Value, axis: int) -> Value:
        return core.cond(is_listed, lambda: [reducer(x, [axis])], lambda: [x])[0]

    @op(name, signature, defaults=_INDEX_DEFAULT)
    def lower(x: Value, reduction_indices: Value, *, keep_dims: bool = False) -> Value:
        axes = axis_sets.membership(reduction_indices, x.rank)
        needed = {axis: axis_sets.must_combine(is_listed, x.shape[axis]) for axis, is_listed in axes.items()}
        x = reducer(x, [axis for axis, is_needed in needed.items() if is_needed is True])
        for axis, is_needed in needed.items():
            if isinstance(is_needed, Value) and x.shape[axis] != 1:
                x = reduce_if(is_needed, x, axis)
        return x if keep_dims else axis_sets.without_axes(x, axes)


_define_reduction("Sum", REDUCTION, _combined("sum"))
_define_reduction("Prod", REDUCTION, product_along)
_define_reduction("Max", REDUCTION, _combined("max"))
_define_reduction("Min", REDUCTION, _combined("min"))
_define_reduction("Mean", REDUCTION, _mean)
_define_reduction("EuclideanNorm", REDUCTION, _norm)
_define_reduction("All", LOGICAL_REDUCTION, _combined("min"))
_define_reduction("Any", LOGICAL_REDUCTION, _combined("max"))


def position_of_extreme(x: Value, combiner: str, axis: int) -> Value:
    """The first place of the "max" or "min" along an axis that is not empty. A NaN never wins."""
    if x.dtype.is_floating:
        x = core.select(core.is_nan(x), identity(combiner, x.dtype), x)
    size = x.shape[axis]
    dtype = dtypes.int32 if isinstance(size, int) and size <= dtypes.int32.max else dtypes.int64
    is_extreme = core.equal(x, core.reduce(x, combiner, [axis], keep_dims=True))
    return core.reduce(core.select(is_extreme, core.iota(x.shape, axis, dtype), dtype.max), "min", [axis])


def _define_position(name: str, combiner: str) -> None:
    @op(name, "input: T, dimension: Tidx -> output: output_type", defaults=_INDEX_DEFAULT)
    def lower(x: Value, dimension: Value, *, output_type: DType = dtypes.int64) -> Value:
        axis = core.normalize_axis(core.static_int(dimension, f"The axis of {name}"), x.rank)
        core.require(x.shape[axis] > 0, "Reduction axis {} is empty in shape {}", axis, x.shape)
        return core.convert(position_of_extreme(x, combiner, axis), output_type)


_define_position("ArgMax", "max")
_define_position("ArgMin", "min")


def _running_product(x: Value, axis: int) -> Value:
    return _scan_with(core.multiply, 1, x, axis) if x.dtype.is_complex else core.scan(x, "product", axis)


def _log_add_exp(a: Value, b: Value) -> Value:
    low, high = core.minimum(a, b), core.maximum(a, b)
    return core.select(core.equal(high, -math.inf), high, high + core.log1p(core.exp(low - high)))


def _running_log_sum_exp(x: Value, axis: int) -> Value:
    return core.convert(_scan_with(_log_add_exp, -math.inf, core.widen(x), axis), x.dtype)


def _define_scan(name: str, start: float, scan: Callable[[Value, int], Value]) -> None:
    @op(name, SCAN, defaults=_INDEX_DEFAULT)
    def lower(x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False) -> Value:
        along = core.normalize_axis(core.static_int(axis, f"The axis of {name}"), x.rank)
        flipped = [along] if reverse else []
        totals = scan(core.reverse(x, flipped), along)
        if exclusive:
            totals = shifted(totals, 1, start, along)
        return core.reverse(totals, flipped)


_define_scan("Cumsum", 0, lambda x, axis: core.scan(x, "sum", axis))
_define_scan("Cumprod", 1, _running_product)
_define_scan("CumulativeLogsumexp", -math.inf, _running_log_sum_exp)
