"""Ragged tensors: flat values, and for each ragged axis the positions at which its rows start."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.array.pads import shifted
from tflower.compiler.ops.array.selection import tally
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.row_splits import checked_splits, lengths_of, places, splits_of
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import UnimplementedError

_SPLITS = {"Tsplits": dtypes.int64}


def _wide(x: Value) -> Value:
    return core.convert(x, dtypes.int64)


def _total(splits: Value) -> Dim:
    return core.pick(splits, splits.shape[0] - 1)


def _counts(nested: list[Value], values: Value) -> list[Dim]:
    """How many items each of the nested splits divides."""
    core.require(values.rank > 0 and len(nested) > 0, "A ragged tensor needs splits, and at least a vector of values")
    return [*(splits.shape[0] - 1 for splits in nested[1:]), values.shape[0]]


@op(
    "RaggedRange",
    "starts: T, limits: T, deltas: T -> rt_nested_splits: Tsplits, rt_dense_values: T",
    defaults={"T": dtypes.int32},
)
def ragged_range(starts: Value, limits: Value, deltas: Value, *, Tsplits: DType = dtypes.int64) -> list[Value]:
    starts, limits, deltas = core.broadcast_all(starts, limits, deltas)
    core.require(starts.rank <= 1, "starts, limits and deltas must be scalars or vectors")
    starts, limits, deltas = map(core.flatten, (starts, limits, deltas))
    core.require(core.reduce(core.not_equal(deltas, 0), "min"), "Requires delta != 0")
    if deltas.dtype.is_integer:
        lengths = -((_wide(starts) - _wide(limits)) // _wide(deltas))
    else:
        lengths = core.ceil((limits - starts) / deltas)
    core.require(core.reduce(lengths < dtypes.int32.max, "min"), "A range is too long")
    splits = splits_of(_wide(core.maximum(lengths, 0)))
    rows, offsets = places(splits, _total(splits))
    values = core.gather(starts, [rows]) + core.convert(offsets, starts.dtype) * core.gather(deltas, [rows])
    return [core.convert(splits, Tsplits), values]


@op(
    "RaggedGather",
    "params_nested_splits: PARAMS_RAGGED_RANK * Tsplits, params_dense_values: Tvalues, indices: Tindices"
    " -> output_nested_splits: OUTPUT_RAGGED_RANK * Tsplits, output_dense_values: Tvalues",
    ranks=(1,),
    defaults=_SPLITS,
)
def ragged_gather(nested: list[Value], values: Value, indices: Value, *, OUTPUT_RAGGED_RANK: int) -> list[Value]:
    counts = _counts(nested, values)
    expected = len(nested) + indices.rank - 1
    core.require(expected == OUTPUT_RAGGED_RANK, "OUTPUT_RAGGED_RANK must be {}", expected)
    core.require_in_range(indices, nested[0].shape[0] - 1)
    uniform = range(1, indices.rank)
    results = [core.iota([core.product(indices.shape[:axis]) + 1]) * indices.shape[axis] for axis in uniform]
    chosen = core.flatten(indices)
    for splits, count in zip(nested, counts):
        results.append(splits_of(core.gather(lengths_of(checked_splits(splits, count)), [chosen])))
        rows, offsets = places(results[-1], _total(results[-1]))
        chosen = core.gather(_wide(splits), [core.gather(chosen, [rows])]) + offsets
    kept = results[len(results) - expected :]
    return [*(core.convert(splits, nested[0].dtype) for splits in kept), core.gather(values, [chosen])]


class _Coordinates:
    """Where each item of the innermost axis so far lies in the dense form."""

    def __init__(self, rows: Dim) -> None:
        self.positions = [core.iota([rows])]
        self.shape = [rows]

    def descend(self, splits: Value, total: Dim) -> None:
        core.require(core.same_size(splits.shape[0] - 1, self.count), "Ragged splits do not match the axis before")
        splits = checked_splits(splits, total)
        self.shape.append(core.larger(core.reduce(lengths_of(splits), "max"), 0))
        rows, offsets = places(splits, total)
        self.positions = [*(core.gather(outer, [rows]) for outer in self.positions), offsets]

    @property
    def count(self) -> Dim:
        return self.positions[0].shape[0]


@op(
    "RaggedTensorToSparse",
    "rt_nested_splits: RAGGED_RANK * Tsplits, rt_dense_values: T"
    " -> sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64",
    ranks=(1,),
    defaults=_SPLITS,
)
def ragged_to_sparse(nested: list[Value], values: Value) -> list[Value]:
    counts, dense = _counts(nested, values), _Coordinates(extents.at_least_zero(nested[0].shape[0] - 1))
    for splits, count in zip(nested, counts):
        dense.descend(splits, count)
    outer = [core.broadcast(position, values.shape, [0]) for position in dense.positions]
    inner = [core.iota(values.shape, axis) for axis in range(1, values.rank)]
    indices = core.stack([core.flatten(position) for position in (*outer, *inner)], 1)
    return [indices, core.flatten(values), core.vector([*dense.shape, *values.shape[1:]])]


@op(
    "RaggedTensorToTensor",
    "shape: Tshape, values: T, default_value: T, row_partition_tensors: num_row_partition_tensors * Tindex"
    " -> result: T",
)
def ragged_to_tensor(
    shape: Value, values: Value, default: Value, partitions: list[Value], *, row_partition_types: tuple[str, ...]
) -> Value:
    """A size of -1, or -1 for the whole shape, is the smallest that holds all values; a smaller one cuts them off."""
    core.require(len(partitions) == len(row_partition_types) > 0, "Each row partition must have a type")
    core.require(values.rank > 0, "The values must be at least a vector")
    levels = list(zip(row_partition_types, partitions))
    if levels[0][0] == "FIRST_DIM_SIZE":
        dense = _Coordinates(extents.size(levels.pop(0)[1], "The number of rows"))
    else:
        core.require(levels[0][0] == "ROW_SPLITS", "Row numbers must come after the size of the first dimension")
        dense = _Coordinates(extents.at_least_zero(core.product(partitions[0].shape) - 1))
    for kind, partition in levels:
        splits = _as_splits(kind, _wide(core.refine(partition, (None,))), dense.count)
        dense.descend(splits, _total(splits))
    values = core.conform(values, (dense.count, *values.shape[1:]), "The values have shape {}, but must have {}")
    natural = [*dense.shape, *values.shape[1:]]
    wanted = core.dims(core.conform(shape, [len(natural)])) if shape.rank else [-1] * len(natural)
    sizes = [core.choose(size < 0, own, size) for size, own in zip(wanted, natural)]
    extents.require_addressable(sizes)
    ragged = len(dense.shape)
    filled = core.broadcast_to(default, (*sizes[:ragged], *values.shape[1:]))
    result = core.scatter(filled, dense.positions, values)
    return core.conform(result, sizes, "The values' inner dimensions give shape {}, but {} is asked for")


def _as_splits(kind: str, partition: Value, rows: Dim) -> Value:
    if kind == "ROW_SPLITS":
        core.require(partition.shape[0] > 0, "Ragged splits must not be empty")
        return partition
    if kind != "VALUE_ROWIDS":
        raise UnimplementedError(f"A row partition must be ROW_SPLITS or VALUE_ROWIDS, not {kind}")
    core.require_in_range(partition, rows, "The row")
    core.require(core.reduce(partition >= shifted(partition, 1), "min"), "The rows must be sorted")
    return splits_of(tally(partition, rows))
