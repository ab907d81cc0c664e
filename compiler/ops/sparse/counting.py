"""Counting how often each number occurs."""

from collections.abc import Sequence

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.array.selection import distinct_rows, tally, true_positions
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.row_splits import row_ids
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.sparse.tensors import Sparse
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_COUNTED = "size: Tidx, weights: T -> output: T"


def _count(rows: Sequence[Value], numbers: Value, shape: Sequence[Dim], weights: Value, binary: bool) -> Value:
    """Numbers beyond the last bin are left out. Empty weights stand for ones."""
    core.require(core.reduce(numbers >= 0, "min"), "The input must be non-negative")
    bins, one = core.zeros(shape, weights.dtype), core.constant(1, weights.dtype)

    def counted() -> list[Value]:
        return [core.scatter(bins, [*rows, numbers], one, "replace" if binary else "sum")]

    def weighed() -> list[Value]:
        amounts = core.conform(weights, numbers.shape, "The weights have shape {}, but the input {}")
        return [core.scatter(bins, [*rows, numbers], amounts, "sum")]

    return core.cond(binary or core.same_size(core.product(weights.shape), 0), counted, weighed)[0]


@op("Bincount", "arr: int32, size: int32, weights: T -> bins: T", ranks=(None, 0))
def bincount(numbers: Value, size: Value, weights: Value) -> Value:
    return _count([], numbers, [extents.size(size, "size")], weights, binary=False)


@op("DenseBincount", f"input: Tidx, {_COUNTED}", ranks=(None, 0))
def dense_bincount(numbers: Value, size: Value, weights: Value, *, binary_output: bool = False) -> Value:
    core.require(numbers.rank <= 2, "The input must be at most a matrix, but has shape {}", numbers.shape)
    rows = [core.iota(numbers.shape, 0)] if numbers.rank == 2 else []
    return _count(rows, numbers, (*numbers.shape[:-1], extents.size(size, "size")), weights, binary_output)


@op("RaggedBincount", f"splits: int64, values: Tidx, {_COUNTED}", ranks=(1, 1, 0))
def ragged_bincount(
    splits: Value, numbers: Value, size: Value, weights: Value, *, binary_output: bool = False
) -> Value:
    rows = row_ids(splits, numbers.shape[0])
    return _count([rows], numbers, (splits.shape[0] - 1, extents.size(size, "size")), weights, binary_output)


@op("SparseBincount", f"indices: int64, values: Tidx, dense_shape: int64, {_COUNTED}", ranks=(2, 1, 1, 0))
def sparse_bincount(
    indices: Value, numbers: Value, dense_shape: Value, size: Value, weights: Value, *, binary_output: bool = False
) -> Value:
    shape = extents.sizes(dense_shape)
    core.require(len(shape) in (1, 2), "The input must be a vector or a matrix, but has shape {}", shape)
    indices = core.conform(indices, (numbers.shape[0], len(shape)), "The indices have shape {}, but must have {}")
    rows = [core.pick(indices, 0, 1)] if len(shape) == 2 else []
    for row in rows:
        core.require_in_range(row, shape[0], "The row")
    return _count(rows, numbers, (*shape[:-1], extents.size(size, "size")), weights, binary_output)


@op("HistogramFixedWidth", "values: T, value_range: T, nbins: int32 -> out: dtype", ranks=(None, 1, 0))
def histogram_fixed_width(values: Value, value_range: Value, nbins: Value, *, dtype: DType = dtypes.int32) -> Value:
    """Values outside the range count for the first or the last bin."""
    count, ends = core.dim(nbins), core.conform(value_range, [2], "value_range has shape {}, but must have {}")
    low, high = core.pick(ends, 0), core.pick(ends, 1)
    core.require(count > 0, "nbins must be positive, but is {}", count)
    core.require(low < high, "value_range[0] must be less than value_range[1]")
    core.require(~core.reduce(core.is_nan(values), "max"), "Histogram values must not contain NaN")
    values, low, high = (core.convert(x, dtypes.float64) for x in (values, low, high))
    bins = core.scalar(count, dtypes.float64)
    places = core.minimum((core.maximum(values, low) - low) / (high / bins - low / bins), bins - 1)
    return tally(core.convert(places, dtypes.int64), count, dtype)


_SPARSE_COUNTS = "weights: output_type -> output_indices: int64, output_values: output_type, output_dense_shape: int64"


def _sparse_counts(
    rows: Sequence[Value], counts: Sequence[Dim], numbers: Value, weights: Value, least: int, most: int, binary: bool
) -> list[Value]:
    """`rows` has each number's row, and `counts` the number of rows. Both are empty for a vector."""
    core.require(core.reduce(numbers >= 0, "min"), "Input values must all be non-negative")
    (amounts,) = core.cond(
        core.same_size(core.product(weights.shape), 0),
        lambda: [core.full(numbers.shape, 1, weights.dtype)],
        lambda: [core.conform(weights, numbers.shape, "The weights have shape {}, but the values {}")],
    )
    places = core.stack([core.flatten(core.convert(x, dtypes.int64)) for x in (*rows, numbers)], 1)
    amounts = core.flatten(core.reshape(amounts, numbers.shape))
    if most >= 0:
        kept = true_positions(core.flatten(numbers) < most)
        places, amounts = core.gather(places, [kept]), core.gather(amounts, [kept])
    indices, groups = distinct_rows(places)
    totals = core.scatter(core.zeros(indices.shape[:1], weights.dtype), [groups], amounts, "sum")
    width = most if most >= 0 else core.maximum(core.reduce(core.pick(places, len(rows), 1), "max") + 1, max(least, 1))
    return [indices, core.full(totals.shape, 1, totals.dtype) if binary else totals, core.vector([*counts, width])]


@op("DenseCountSparseOutput", f"values: T, {_SPARSE_COUNTS}")
def dense_counts(
    numbers: Value, weights: Value, *, binary_output: bool, minlength: int = -1, maxlength: int = -1
) -> list[Value]:
    core.require(numbers.rank in (1, 2), "The input must be a vector or a matrix, but has shape {}", numbers.shape)
    rows = [core.iota(numbers.shape, 0)] if numbers.rank == 2 else []
    return _sparse_counts(rows, numbers.shape[:-1], numbers, weights, minlength, maxlength, binary_output)


@op("RaggedCountSparseOutput", f"splits: int64, values: T, {_SPARSE_COUNTS}", ranks=(1, 1))
def ragged_counts(
    splits: Value, numbers: Value, weights: Value, *, binary_output: bool, minlength: int = -1, maxlength: int = -1
) -> list[Value]:
    rows = [row_ids(splits, numbers.shape[0])]
    return _sparse_counts(rows, [splits.shape[0] - 1], numbers, weights, minlength, maxlength, binary_output)


@op("SparseCountSparseOutput", f"indices: int64, values: T, dense_shape: int64, {_SPARSE_COUNTS}", ranks=(2, 1, 1))
def sparse_counts(
    indices: Value,
    numbers: Value,
    dense_shape: Value,
    weights: Value,
    *,
    binary_output: bool,
    minlength: int = -1,
    maxlength: int = -1,
) -> list[Value]:
    x = Sparse.read(indices, numbers, dense_shape)
    rows, counts = (x.positions()[:1], x.shape[:1]) if len(x.shape) > 1 else ([], [])
    return _sparse_counts(rows, counts, numbers, weights, minlength, maxlength, binary_output)
