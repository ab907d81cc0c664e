"""Joining tensors along an axis, and splitting them."""

from collections.abc import Sequence
from itertools import accumulate

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes


def _of_one_rank(values: Sequence[Value]) -> list[Value]:
    """One tensor of known rank opens the boxes beside it."""
    core.require(len(values) > 0, "There must be at least one tensor to join")
    rank = next((value for value in values if not value.is_box), values[0]).rank
    return [core.refine(value, (None,) * rank) if value.is_box else value for value in values]


@op("ConcatV2", "values: N * T, axis: Tidx -> output: T", defaults={"Tidx": dtypes.int32})
def concat(values: list[Value], axis: Value) -> Value:
    along, values = core.static_int(axis, "The axis"), _of_one_rank(values)
    if along == 0 and any(value.rank == 0 for value in values):  # Old graphs join scalars as vectors of one.
        values = [core.flatten(value) if value.rank == 0 else value for value in values]
    return core.concat(values, along)


@op("Concat", "concat_dim: int32, values: N * T -> output: T")
def concat_axis_first(axis: Value, values: list[Value]) -> Value:
    return concat(values, axis)


@op("ParallelConcat", "values: N * T -> output: T")
def parallel_concat(values: list[Value]) -> Value:
    return core.concat(_of_one_rank(values))


@op(
    "ConcatOffset",
    "concat_dim: int32, shape: N * shape_type -> offset: N * shape_type",
    ranks=(0, 1),
    defaults={"shape_type": dtypes.int32},
)
def concat_offset(axis: Value, shapes: list[Value]) -> list[Value]:
    first, *_ = sizes = [core.dims(shape) for shape in shapes]
    along = core.normalize_axis(core.static_int(axis, "The axis"), len(first))
    for other in sizes[1:]:
        core.agree(core.replaced(first, along, 0), core.replaced(other, along, 0), "Dimensions must match: {} vs. {}")
    offsets = accumulate((shape[along] for shape in sizes[:-1]), initial=0)
    return [core.vector(core.replaced([0] * len(first), along, offset), shapes[0].dtype) for offset in offsets]


@op("Pack", "values: N * T -> output: T")
def pack(values: list[Value], *, axis: int = 0) -> Value:
    values = _of_one_rank(values)
    shape = values[0].shape
    for value in values[1:]:
        shape = core.agree(shape, value.shape, "Shapes of all inputs must match: {} vs. {}")
    return core.stack([core.reshape(value, shape) for value in values], axis)


@op("Unpack", "value: T -> output: num * T")
def unpack(x: Value, *, num: int, axis: int = 0) -> list[Value]:
    axis = core.normalize_axis(axis, x.rank)
    core.require(core.same_size(x.shape[axis], num), "Axis {} of shape {} must have size {}", axis, x.shape, num)
    return [core.pick(x, position, axis) for position in range(num)]


def pieces(x: Value, sizes: Sequence[Dim], axis: int = -1) -> list[Value]:
    """`x` cut along an axis, unchecked."""
    return [core.slice_axis(x, axis, start, size) for start, size in zip(accumulate(sizes, initial=0), sizes)]


@op("Split", "split_dim: int32, value: T -> output: num_split * T")
def split(axis: Value, x: Value, *, num_split: int) -> list[Value]:
    along = core.normalize_axis(core.static_int(axis, "The axis"), x.rank)
    core.require(num_split > 0, "num_split must be positive, but is {}", num_split)
    return pieces(x, [extents.exact_quotient(x.shape[along], num_split, "The size to split")] * num_split, along)


@op(
    "SplitV",
    "value: T, size_splits: Tlen, split_dim: int32 -> output: num_split * T",
    defaults={"Tlen": dtypes.int64},
)
def split_sizes(x: Value, size_splits: Value, axis: Value, *, num_split: int) -> list[Value]:
    along = core.normalize_axis(core.static_int(axis, "The axis"), x.rank)
    wanted = core.dims(core.conform(core.refine(size_splits, (None,)), [num_split], "size_splits has shape {}, not {}"))
    is_open = [not extents.is_size(size) and core.same_size(size, -1) for size in wanted]
    core.require(sum(core.choose(flag, 1, 0) for flag in is_open) <= 1, "Only one size may be -1 in {}", wanted)
    rest = x.shape[along] - sum(core.choose(flag, 0, size) for flag, size in zip(is_open, wanted))
    sizes = [core.choose(flag, rest, size) for flag, size in zip(is_open, wanted)]
    message = "The sizes {} do not add up to {}, the size to split"
    for size in sizes:
        core.require((size >= 0) & (size <= x.shape[along]), message, wanted, x.shape[along])
    core.require(core.same_size(sum(sizes), x.shape[along]), message, wanted, x.shape[along])
    return pieces(x, sizes, along)
