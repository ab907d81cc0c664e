"""Ops that sort the last axis, or search it."""

from functools import partial

import numpy as np

from tflower.compiler import core
from tflower.compiler.core import primitives
from tflower.compiler.core.reductions import sort_keys
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.array.indexing import take_along, with_row
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_BLOCK, _SMALL_BLOCK = 32, 8
_MOST_ROUNDS = 16
_FEW_ELEMENTS = 4096  # Sorting these takes too little time to repay compiling a loop.


def _sorted_positions(x: Value, count: Dim, descending: bool = False) -> Value:
    return core.slice_axis(core.argsort(x, descending), -1, 0, count)


def _one_by_one(x: Value, count: int) -> Value:
    """The positions of the largest elements. Each round looks among those that sort after the one last found."""
    keys, rows = sort_keys(x), x.shape[:-1]
    places = core.iota(x.shape, x.rank - 1, dtypes.int32)

    def find(round: Dim, key: Value, place: Value, found: Value) -> list[Value]:
        is_left = (keys < key) | (core.equal(keys, key) & (places > place))
        key = core.reduce(core.select(is_left, keys, keys.dtype.min), "max", [-1], keep_dims=True)
        is_best = is_left & core.equal(keys, key)
        place = core.reduce(core.select(is_best, places, dtypes.int32.max), "min", [-1], keep_dims=True)
        return [key, place, with_row(found, round, core.reshape(place, rows))]

    before_all = core.full([*rows, 1], keys.dtype.max, keys.dtype), core.full([*rows, 1], -1, dtypes.int32)
    found = core.for_loop(count, find, [*before_all, core.zeros([count, *rows], dtypes.int32)])[2]
    return core.convert(core.move_axis(found, 0, -1), dtypes.int64)


def _largest_of_short(x: Value, count: Dim) -> Value:
    length, elements = x.shape[-1], core.product(x.shape)
    is_many = not isinstance(elements, int) or elements > _FEW_ELEMENTS
    is_real = x.dtype.is_integer or x.dtype.is_floating
    most = min(_MOST_ROUNDS, length // 4) if is_many and is_real and isinstance(length, int) else 0
    if isinstance(count, int) and 0 < count <= most:
        return _one_by_one(x, count)
    return _sorted_positions(x, count, descending=True)


def _block_size(x: Value, count: Dim) -> int:
    """For `_largest`, or 0 where rows are too short for blocks to help."""
    length, elements = x.shape[-1], core.product(x.shape)
    if not isinstance(length, int):
        return 0 if count == length else _BLOCK
    if not isinstance(count, int) or count == 0:
        return 0
    is_sorted = count > _MOST_ROUNDS and (not isinstance(elements, int) or elements > _FEW_ELEMENTS)
    if is_sorted and 3 * _SMALL_BLOCK <= length // count < 8 * _BLOCK:
        return _SMALL_BLOCK
    return _BLOCK if 2 * count * _BLOCK <= length else 0


def _block_maxima(x: Value, block: int) -> Value:
    """The last block may be short. It is taken by itself, so that the others need no masks."""
    *rows, length = x.shape
    whole = extents.quotient(length, block)
    maxima = core.reduce(core.reshape(core.slice_axis(x, -1, 0, whole * block), [*rows, whole, block]), "max", [-1])
    if (rest := core.as_dim(length - whole * block)) == 0:
        return maxima
    return core.concat([maxima, core.reduce(core.slice_axis(x, -1, whole * block, rest), "max", [-1], True)], -1)


def _largest(x: Value, count: Dim) -> Value:
    """Only the `count` blocks with the largest maxima can hold the largest elements, so the rest is never sorted."""
    if not (block := _block_size(x, count)):
        return _largest_of_short(x, count)
    maxima = _block_maxima(x, block)
    *rows, blocks = maxima.shape
    lowest = core.constant(primitives.identity("max", x.dtype), x.dtype)
    grid = core.reshape(core.pad(x, [0] * x.rank, [*rows, blocks * block], lowest), [*rows, blocks, block])
    wanted = core.smaller(count, blocks)
    chosen = _largest(maxima, wanted) if isinstance(blocks, int) else _sorted_positions(maxima, wanted, descending=True)
    chosen = take_along(chosen, core.argsort(chosen), -1)  # In their own order, so that ties go to the earlier element.
    candidates = core.reshape(take_along(grid, chosen, -1), [*rows, wanted * block])
    best = (_largest if isinstance(wanted, int) else _largest_of_short)(candidates, count)
    return take_along(chosen, best / block, -1) * block + core.remainder(best, block)


def _first(x: Value, count: Dim, descending: bool, index_type: DType = dtypes.int32) -> list[Value]:
    """The first elements of each sorted row, and where they were. Of equal ones, the earlier comes first."""
    core.require(x.rank > 0, "The input must be at least a vector")
    fits = count == x.shape[-1] or (count >= 0) & (count <= x.shape[-1])
    core.require(fits, "Cannot take {} elements from rows of {}", count, x.shape[-1])
    positions = _largest(x, count) if descending else _sorted_positions(x, count)
    return [take_along(x, positions, -1), core.convert(positions, index_type)]


@op("TopK", "input: T -> values: T, indices: int32", defaults={"sorted": True})
def top_k_by_attribute(x: Value, *, k: int) -> list[Value]:
    return _first(x, k, descending=True)


@op(
    "TopKV2",
    "input: T, k: Tk -> values: T, indices: index_type",
    ranks=(None, 0),
    defaults={"sorted": True, "Tk": dtypes.int32},
)
def top_k(x: Value, k: Value, *, index_type: DType = dtypes.int32) -> list[Value]:
    return _first(x, core.dim(k), True, index_type)


@op(
    "ApproxTopK",
    "input: T -> values: T, indices: int32",
    defaults={"recall_target": 0.95, "reduction_input_size_override": -1, "aggregate_to_topk": True},
)
def approximate_top_k(x: Value, *, k: int, reduction_dimension: int = -1, is_max_k: bool = True) -> list[Value]:
    """It is exact, as XLA's is on a CPU."""
    axis = core.normalize_axis(reduction_dimension, x.rank)
    return [core.move_axis(part, -1, axis) for part in _first(core.move_axis(x, axis, -1), k, is_max_k)]


@op("NthElement", "input: T, n: int32 -> values: T", ranks=(None, 0))
def nth_element(x: Value, n: Value, *, reverse: bool = False) -> Value:
    place = extents.size(n, "n")
    return core.pick(_first(x, place + 1, reverse)[0], place, -1)


def search(rows: Value, values: Value, after_equals: bool) -> Value:
    """Where each value belongs in its sorted row, by bisection. Both have the same shape but for the last axis."""
    length = rows.shape[-1]

    def bisect(remaining: Value, low: Value, high: Value) -> list[Value]:
        middle = (low + high) >> 1
        found = take_along(rows, middle, -1)
        is_later = (low < high) & (~(values < found) if after_equals else found < values)
        return [remaining >> 1, core.select(is_later, middle + 1, low), core.select(is_later, high, middle)]

    start = [core.scalar(length), *(core.broadcast(core.scalar(end), values.shape) for end in (0, length))]
    return core.while_loop(lambda remaining, *_: remaining > 0, bisect, start)[1]


def _bound(after_equals: bool, rows: Value, values: Value, *, out_type: DType = dtypes.int32) -> Value:
    values = core.conform(values, (rows.shape[0], values.shape[1]), "The values have shape {}, but must have {}")
    return core.convert(search(rows, values, after_equals), out_type)


for _name, _after_equals in (("LowerBound", False), ("UpperBound", True)):
    op(_name, "sorted_inputs: T, values: T -> output: out_type", ranks=(2, 2))(partial(_bound, _after_equals))


@op("Bucketize", "input: T -> output: int32")
def bucketize(x: Value, *, boundaries: tuple[float, ...]) -> Value:
    core.require(list(boundaries) == sorted(boundaries), "Expected sorted boundaries")
    x = core.convert(x, dtypes.float64 if x.dtype is dtypes.float64 else dtypes.float32)
    passed = ~(core.expand_dims(x, -1) < core.constant(np.array(boundaries, np.float32), x.dtype))
    return core.reduce(core.convert(passed, dtypes.int32), "sum", [-1])
