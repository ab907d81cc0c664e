"""Reductions over the rows that share a segment number."""

from functools import partial

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.array.indexing import gather
from tflower.compiler.ops.array.pads import shifted
from tflower.compiler.ops.array.selection import rows_for, tally, true_positions
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes

_COMBINERS = {"Sum": "sum", "Prod": "product", "Min": "min", "Max": "max"}
_INT32 = dict.fromkeys(("Tidx", "Tsegmentids"), dtypes.int32)
_COUNT = {"Tnumsegments": dtypes.int32}


def combine_segments(rows: Value, ids: Value, count: Dim, combiner: str) -> Value:
    """Rows whose number is outside are left out. An empty minimum or maximum is finite, as in TensorFlow."""
    is_extreme = combiner in ("min", "max")
    core.require(rows.dtype.kind in ("iuf" if is_extreme else "iufc"), "Cannot combine {} values", rows.dtype.name)
    start = (rows.dtype.max if combiner == "min" else rows.dtype.min) if is_extreme else int(combiner == "product")
    return core.scatter(core.full((count, *rows.shape[1:]), start, rows.dtype), [ids], rows, combiner)


def _per_row(numbers: Value, like: Value) -> Value:
    return core.broadcast(numbers, like.shape, [0])


def _unsorted(combiner: str, data: Value, ids: Value, num_segments: Value) -> Value:
    count = extents.size(num_segments, "num_segments")
    rows, ids = rows_for(data, ids, "the segment ids")
    largest = core.reduce(core.convert(ids, dtypes.int64), "max")
    core.require(largest < count, "The segment id {} is out of range [0, {})", largest, count)
    return combine_segments(rows, ids, count, combiner)


def _sorted_count(ids: Value, num_segments: Value | None = None) -> Dim:
    """The number of segments, once their ids have been checked."""
    ids = core.convert(ids, dtypes.int64)
    core.require(core.reduce(ids >= shifted(ids, 1), "min"), "The segment ids must be increasing, and not negative")
    needed = core.larger(core.reduce(ids, "max") + 1, 0)
    if num_segments is None:
        return needed
    count = extents.size(num_segments, "num_segments")
    core.require(needed <= count, "The segment id {} is out of range [0, {})", needed - 1, count)
    return count


def _divisors(scaling: str, ids: Value, count: Dim, like: Value) -> Value:
    """What each segment's sum is divided by."""
    sizes = core.convert(core.maximum(tally(ids, count), 1), like.dtype)
    return core.sqrt(sizes) if scaling == "SqrtN" else sizes


def _scaled_sum(scaling: str, rows: Value, ids: Value, count: Dim) -> Value:
    total = combine_segments(core.widen(rows), ids, count, "sum")
    if scaling != "Sum":
        total /= _per_row(_divisors(scaling, ids, count, total), total)
    return core.convert(total, rows.dtype)


def _sorted(combiner: str, data: Value, ids: Value) -> Value:
    """An empty segment gives 0, or 1 for a product."""
    rows, ids = rows_for(data, ids, "the segment ids")
    count = _sorted_count(ids)
    if combiner == "mean":
        return _scaled_sum("Mean", rows, ids, count)
    if combiner in ("sum", "product"):
        return combine_segments(rows, ids, count, combiner)
    seeded = core.scatter(core.zeros((count, *rows.shape[1:]), rows.dtype), [ids], rows)
    return core.scatter(seeded, [ids], rows, combiner)


for _name, _combiner in _COMBINERS.items():
    op(
        f"UnsortedSegment{_name} Segment{_name}V2",
        "data: T, segment_ids: Tindices, num_segments: Tnumsegments -> output: T",
        defaults=_COUNT,
    )(partial(_unsorted, _combiner))
for _name, _combiner in {**_COMBINERS, "Mean": "mean"}.items():
    op(f"Segment{_name}", "data: T, segment_ids: Tindices -> output: T", ranks=(None, 1))(partial(_sorted, _combiner))

_SAME_SIZE = "indices and segment_ids must have the same shape: {} vs. {}"


def _sparse(scaling: str, data: Value, indices: Value, ids: Value, num_segments: Value | None = None) -> Value:
    indices = core.conform(indices, ids.shape, _SAME_SIZE)
    return _scaled_sum(scaling, gather(data, indices), ids, _sorted_count(ids, num_segments))


def _sparse_grad(scaling: str, gradient: Value, indices: Value, ids: Value, rows: Value) -> Value:
    indices, count = core.conform(indices, ids.shape, _SAME_SIZE), extents.size(rows, "output_dim0")
    core.require_in_range(indices, count)
    shares = gather(core.widen(gradient), ids)
    if scaling != "Sum":
        shares /= _per_row(core.gather(_divisors(scaling, ids, gradient.shape[0], shares), [ids]), shares)
    return core.convert(combine_segments(shares, indices, count, "sum"), gradient.dtype)


def _sparse_grad_of_used_rows(scaling: str, gradient: Value, indices: Value, ids: Value, rows: Value) -> list[Value]:
    dense = _sparse_grad(scaling, gradient, indices, ids, rows)
    used = true_positions(tally(indices, dense.shape[0]) > 0)
    return [core.gather(dense, [used]), core.convert(used, indices.dtype)]


_SELECTED = "indices: Tidx, segment_ids: Tsegmentids"
for _name in ("Sum", "Mean", "SqrtN"):
    for _suffix, _signature, _lower, _defaults in (
        ("", f"data: T, {_SELECTED} -> output: T", _sparse, {}),
        ("WithNumSegments", f"data: T, {_SELECTED}, num_segments: Tnumsegments -> output: T", _sparse, _COUNT),
        ("Grad", f"grad: T, {_SELECTED}, output_dim0: int32 -> output: T", _sparse_grad, {}),
        (
            "GradV2",
            f"grad: T, {_SELECTED}, dense_output_dim0: int32 -> output: T, sorted_unique_indices: Tidx",
            _sparse_grad_of_used_rows,
            {},
        ),
    ):
        _define = op(f"SparseSegment{_name}{_suffix}", _signature, ranks=(None, 1, 1), defaults=_INT32 | _defaults)
        _define(partial(_lower, _name))
