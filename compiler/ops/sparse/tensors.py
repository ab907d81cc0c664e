"""Sparse tensors (a matrix of indices, a vector of values and a shape): converting and rearranging them."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.array.indexing import columns, ravel, unravel
from tflower.compiler.ops.array.pads import shifted
from tflower.compiler.ops.array.selection import row_order, tally, true_positions
from tflower.compiler.ops.array.shapes import resolve_shape
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.row_splits import splits_of
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes

SPARSE_RANKS = (2, 1, 1)
OUTPUT = "output_indices: int64, output_values: T, output_shape: int64"
_WRONG_INDICES = "The sparse indices have shape {}, but must have {}"


class Sparse(NamedTuple):
    indices: Value
    values: Value
    shape: Sequence[Dim]

    @classmethod
    def read(cls, indices: Value, values: Value, shape: Value) -> "Sparse":
        """The parts' shapes are checked to agree; the indices themselves are not."""
        if isinstance(indices.shape[1], int):
            shape = core.conform(shape, indices.shape[1:], "The dense shape has shape {}, but must have {}")
        sizes = core.dims(shape)
        extents.require_sizes(sizes, "The dense shape")
        indices = core.conform(indices, (values.shape[0], len(sizes)), _WRONG_INDICES)
        return cls(core.convert(indices, dtypes.int64), values, sizes)

    @property
    def size(self) -> Dim:
        """The number of entries."""
        return self.values.shape[0]

    def positions(self) -> list[Value]:
        """A vector for each axis, checked to be inside the shape."""
        return columns(self.indices, self.shape)

    def require_inside(self) -> None:
        self.positions()

    def taking(self, entries: Value) -> "Sparse":
        return Sparse(core.gather(self.indices, [entries]), core.gather(self.values, [entries]), self.shape)

    def ordered(self) -> "Sparse":
        return self.taking(row_order(self.indices))

    def window(self, starts: Sequence[Dim], sizes: Sequence[Dim]) -> "Sparse":
        moved = self.indices - core.vector(starts)
        is_inside = core.reduce((moved >= 0) & (moved < core.vector(sizes)), "min", [1])
        return Sparse(moved, self.values, sizes).taking(true_positions(is_inside))

    def outputs(self) -> list[Value]:
        return [self.indices, self.values, core.vector(self.shape)]


def flat_positions(indices: Value, shape: Sequence[Dim], checked: bool = True) -> Value:
    """Each index as a position in row-major order."""
    if not shape:
        return core.zeros(indices.shape[:1], dtypes.int64)
    return ravel(columns(indices, shape, checked), shape)


def require_increasing(places: Value) -> None:
    core.require(
        core.reduce(places > shifted(places, 1, -1), "min"), "The sparse indices are out of order, or repeated"
    )


@op(
    "SparseToDense",
    "sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, default_value: T -> dense: T",
    ranks=(None, 1, None, 0),
)
def sparse_to_dense(
    indices: Value, shape: Value, values: Value, default: Value, *, validate_indices: bool = True
) -> Value:
    core.require(indices.rank <= 2, "The sparse indices must be at most a matrix, but have shape {}", indices.shape)
    indices = core.reshape(indices, (*indices.shape, 1, 1)[:2])
    if isinstance(indices.shape[1], int):
        shape = core.conform(shape, indices.shape[1:], "output_shape has shape {}, but must have {}")
    sizes = extents.sizes(shape)
    places = flat_positions(core.conform(indices, (indices.shape[0], len(sizes)), _WRONG_INDICES), sizes)
    if values.rank:
        values = core.conform(values, places.shape, "The sparse values have shape {}, but must have {}")
    if validate_indices:
        require_increasing(places)
    return core.reshape(core.scatter(core.broadcast(default, [core.product(sizes)]), [places], values), sizes)


@op(
    "SparseReshape",
    "input_indices: int64, input_shape: int64, new_shape: int64 -> output_indices: int64, output_shape: int64",
    ranks=SPARSE_RANKS,
)
def sparse_reshape(indices: Value, shape: Value, new_shape: Value) -> list[Value]:
    x = Sparse.read(indices, core.zeros(indices.shape[:1], dtypes.bool_), shape)
    sizes = resolve_shape(x.shape, core.dims(new_shape))
    return [unravel(flat_positions(x.indices, x.shape, checked=False), sizes), core.vector(sizes)]


@op(
    "SparseReorder",
    "input_indices: int64, input_values: T, input_shape: int64 -> output_indices: int64, output_values: T",
    ranks=SPARSE_RANKS,
)
def sparse_reorder(indices: Value, values: Value, shape: Value) -> list[Value]:
    return Sparse.read(indices, values, shape).ordered().outputs()[:2]


@op("SparseConcat", f"indices: N * int64, values: N * T, shapes: N * int64 -> {OUTPUT}", ranks=SPARSE_RANKS)
def sparse_concat(indices: list[Value], values: list[Value], shapes: list[Value], *, concat_dim: int) -> list[Value]:
    first, *_ = parts = list(map(Sparse.read, indices, values, shapes))
    axis = core.normalize_axis(concat_dim, len(first.shape))
    for part in parts[1:]:
        core.agree(core.replaced(first.shape, axis, 0), core.replaced(part.shape, axis, 0), "Cannot join {} and {}")
    *starts, total = accumulate((part.shape[axis] for part in parts), initial=0)
    origin = [0] * len(first.shape)
    moved = [part.indices + core.vector(core.replaced(origin, axis, start)) for part, start in zip(parts, starts)]
    return Sparse(core.concat(moved), core.concat(values), core.replaced(first.shape, axis, total)).ordered().outputs()


@op(
    "SparseSlice",
    f"indices: int64, values: T, shape: int64, start: int64, size: int64 -> {OUTPUT}",
    ranks=(*SPARSE_RANKS, 1, 1),
)
def sparse_slice(indices: Value, values: Value, shape: Value, start: Value, size: Value) -> list[Value]:
    x = Sparse.read(indices, values, shape)
    starts, wanted = (extents.sizes(core.conform(bound, [len(x.shape)]), "A bound") for bound in (start, size))
    sizes = [core.larger(core.smaller(length, whole - at), 0) for length, whole, at in zip(wanted, x.shape, starts)]
    return x.window(starts, sizes).outputs()


@op(
    "SparseSplit",
    "split_dim: int64, indices: int64, values: T, shape: int64"
    " -> output_indices: num_split * int64, output_values: num_split * T, output_shape: num_split * int64",
    ranks=(0, *SPARSE_RANKS),
)
def sparse_split(split_dim: Value, indices: Value, values: Value, shape: Value, *, num_split: int) -> list[Value]:
    """The first parts are longer by one where the size does not divide."""
    x = Sparse.read(indices, values, shape)
    axis = core.normalize_axis(core.static_int(split_dim, "The axis"), len(x.shape))
    whole = x.shape[axis]
    core.require(num_split > 0 and num_split <= whole, "Cannot split a size of {} into {} parts", whole, num_split)
    sizes = [(whole + (num_split - 1 - place)) // num_split for place in range(num_split)]
    parts = [
        x.window(core.replaced([0] * len(x.shape), axis, start), core.replaced(x.shape, axis, size)).outputs()
        for start, size in zip(accumulate(sizes, initial=0), sizes)
    ]
    return [value for group in zip(*parts) for value in group]


def _fill_empty_rows(indices: Value, values: Value, count: Dim, default: Value) -> list[Value]:
    """The first column of `indices` is the row. Within a row, the entries keep their order."""
    rows = core.pick(indices, 0, 1)
    core.require_in_range(rows, count, "The row")
    sizes = tally(rows, count)
    is_empty, starts = core.equal(sizes, 0), splits_of(core.maximum(sizes, 1))
    total, order = core.pick(starts, count), core.argsort(rows)
    ranks = core.scatter(core.zeros(rows.shape, dtypes.int64), [order], core.iota(rows.shape))
    places = ranks + core.gather(core.scan(core.convert(is_empty, dtypes.int64), "sum"), [rows])
    heads = core.pad(core.iota([count, 1]), [0, 0], [count, indices.shape[1]])
    filled = core.scatter(
        core.zeros([total, indices.shape[1]], dtypes.int64), [core.slice_(starts, [0], [count])], heads
    )
    return [
        core.scatter(filled, [places], indices),
        core.scatter(core.broadcast(default, [total]), [places], values),
        is_empty,
        places,
    ]


_FILLED = "output_values: T, empty_row_indicator: bool, reverse_index_map: int64"


@op(
    "SparseFillEmptyRows",
    f"indices: int64, values: T, dense_shape: int64, default_value: T -> output_indices: int64, {_FILLED}",
    ranks=(*SPARSE_RANKS, 0),
)
def sparse_fill_empty_rows(indices: Value, values: Value, shape: Value, default: Value) -> list[Value]:
    x = Sparse.read(indices, values, shape)
    core.require(len(x.shape) > 0, "The dense shape must not be empty")
    return _fill_empty_rows(x.indices, x.values, x.shape[0], default)


@op(
    "RaggedFillEmptyRows",
    f"value_rowids: int64, values: T, nrows: int64, default_value: T -> output_value_rowids: int64, {_FILLED}",
    ranks=(1, 1, 0, 0),
)
def ragged_fill_empty_rows(rows: Value, values: Value, count: Value, default: Value) -> list[Value]:
    indices = core.expand_dims(core.conform(rows, values.shape), 1)
    filled, *rest = _fill_empty_rows(indices, values, extents.size(count, "nrows"), default)
    return [core.flatten(filled), *rest]


@op(
    "SparseFillEmptyRowsGrad RaggedFillEmptyRowsGrad",
    "reverse_index_map: int64, grad_values: T -> d_values: T, d_default_value: T",
    ranks=(1, 1),
)
def fill_empty_rows_grad(places: Value, gradient: Value) -> list[Value]:
    core.require_in_range(places, gradient.shape[0])
    of_defaults = core.scatter(gradient, [places], core.zeros((), gradient.dtype))
    return [core.gather(gradient, [places]), core.reduce(of_defaults, "sum")]
