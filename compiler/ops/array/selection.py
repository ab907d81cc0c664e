"""Ops whose results' sizes depend on the data: they choose elements, or merge the chosen ones again."""

import numpy as np

from tflower.compiler import core
from tflower.compiler.core.reductions import sort_keys
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.array.indexing import unravel
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.strings.ordering import ranks
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_FEWEST_HASHED = 1 << 13
"""Sorting fewer elements takes too little time to repay compiling a hash table as well."""
GOLDEN_RATIO = 0x9E3779B97F4A7C15


def running_count(mask: Value) -> Value:
    """For each true element of a vector, how many are true before it."""
    return core.scan(core.convert(mask, dtypes.int64), "sum") - 1


def true_positions(mask: Value) -> Value:
    """The i64 positions at which a vector is true."""
    mask = extents.settled(mask)
    (size,) = mask.shape
    dtype = dtypes.int32 if isinstance(size, int) and size <= dtypes.int32.max else dtypes.int64
    ones = core.convert(mask, dtype)
    count = core.convert(core.reduce(ones, "sum"), dtypes.int64)
    # Each element names its successor as the next true one. The latest is right, and none is skipped, which would be a
    # branch that the processor cannot predict.
    found = core.scatter(core.zeros([count], dtype), [core.scan(ones, "sum")], core.iota([size], 0, dtype) + 1, "max")
    return core.convert(found, dtypes.int64)


def tally(positions: Value, size: Dim, dtype: DType = dtypes.int64) -> Value:
    """How often each number below `size` occurs."""
    return core.scatter(core.zeros([size], dtype), [positions], core.constant(1, dtype), "sum")


def comparable(x: Value) -> Value:
    """Strings as numbers that order and match as they do; other types as they are."""
    return ranks(x) if x.dtype is dtypes.string else x


def row_order(rows: Value) -> Value:
    """The positions that put the rows of a matrix in dictionary order. Equal rows keep theirs."""
    count, width = rows.shape

    def by_column(step: Dim, order: Value) -> list[Value]:
        keys = core.gather(core.pick(rows, width - 1 - step, 1), [order])
        return [core.gather(order, [core.argsort(keys)])]

    if width == 1:
        return core.argsort(core.flatten(rows))
    return core.for_loop(width, by_column, [core.iota([count])])[0]


def starts_a_run(rows: Value) -> Value:
    """Whether each row of a matrix differs from the one before it."""
    places = core.iota(rows.shape[:1])
    return core.equal(places, 0) | core.reduce(core.not_equal(rows, core.gather(rows, [places - 1])), "max", [1])


def run_starts(rows: Value) -> Value:
    """For each row of a matrix, where the run of equal rows that it is in starts."""
    return core.scan(core.select(starts_a_run(rows), core.iota(rows.shape[:1]), 0), "max")


def distinct_rows(rows: Value) -> tuple[Value, Value]:
    """The different rows of a matrix in order, and for each of its rows which of those it is."""
    order = row_order(rows)
    ordered = core.gather(rows, [order])
    is_first = starts_a_run(ordered)
    numbers = core.scatter(core.zeros(order.shape, dtypes.int64), [order], running_count(is_first))
    return core.gather(ordered, [true_positions(is_first)]), numbers


def _first_equal_by_sorting(rows: Value) -> Value:
    order = row_order(rows)
    starts = run_starts(core.gather(rows, [order]))
    return core.scatter(core.zeros(order.shape, dtypes.int64), [order], core.gather(order, [starts]))


def _first_equal_by_hashing(x: Value, bits: int) -> Value:
    """Each slot of a table goes to the first element that hashes to it. Only those that differ from it are sorted.

    Small integers hash to themselves, so they never collide, and touch only a part of the table.
    """
    keys = core.convert(sort_keys(core.select(core.equal(x, 0), 0, x)), dtypes.int64)  # Denormals equal zero too.
    mixed = ((keys >> bits) * core.constant(GOLDEN_RATIO, dtypes.int64)) >> (64 - bits)
    slots = core.convert((keys + mixed) & ((1 << bits) - 1), dtypes.int32)
    empty = core.full([1 << bits], dtypes.int32.max, dtypes.int32)
    owners = core.gather(core.scatter(empty, [slots], core.iota(x.shape, 0, dtypes.int32), "min"), [slots])
    has_collided = core.not_equal(core.gather(x, [owners]), x)

    def resolved() -> list[Value]:
        places = true_positions(has_collided)
        firsts = core.gather(places, [_first_equal_by_sorting(core.expand_dims(core.gather(x, [places]), 1))])
        return [core.scatter(owners, [places], core.convert(firsts, dtypes.int32))]

    return core.convert(core.cond(core.reduce(has_collided, "max"), resolved, lambda: [owners])[0], dtypes.int64)


def first_equal(x: Value) -> Value:
    """For each row of a tensor, the position of the first that equals it. A NaN equals nothing."""
    x = comparable(extents.settled(x))
    x = core.stack([core.real(x), core.imag(x)], -1) if x.dtype.is_complex else x
    count, width = x.shape[0], core.product(x.shape[1:])
    if width == 1 and isinstance(count, int) and _FEWEST_HASHED <= count < 1 << 30 and not x.dtype.is_bool:
        return _first_equal_by_hashing(core.flatten(x), count.bit_length())
    return _first_equal_by_sorting(core.reshape(x, [count, width]))


@op("Where", "input: T -> index: int64", defaults={"T": dtypes.bool_})
def where(x: Value) -> Value:
    mask = x if x.dtype.is_bool else core.not_equal(x, 0)
    return unravel(true_positions(core.flatten(mask)), x.shape)


_UNIQUE = "y: T, idx: out_idx"
_AXIS = {"Taxis": dtypes.int64}


@op("UniqueWithCounts", f"x: T -> {_UNIQUE}, count: out_idx", ranks=(1,))
@op("UniqueWithCountsV2", f"x: T, axis: Taxis -> {_UNIQUE}, count: out_idx", ranks=(None, 1), defaults=_AXIS)
def unique_with_counts(x: Value, axis: Value | None = None, *, out_idx: DType = dtypes.int32) -> list[Value]:
    axes = [] if axis is None else core.static_ints(axis, "The axis")
    core.require(len(axes) == 1 or (not axes and x.rank == 1), "Expected a vector, or one axis, but got {}", axes)
    along = core.normalize_axis(axes[0], x.rank) if axes else 0
    firsts = first_equal(core.move_axis(x, along, 0))
    is_first = core.equal(firsts, core.iota(firsts.shape))
    kept, numbers = true_positions(is_first), core.gather(running_count(is_first), [firsts])
    distinct = core.gather(x, [kept], along)
    current().remember((is_distinct, distinct), True)
    return [distinct, core.convert(numbers, out_idx), tally(numbers, kept.shape[0], out_idx)]


def is_distinct(x: Value) -> bool:
    """Whether a vector is known to repeat no element."""
    return bool(current().recall((is_distinct, x)))


@op("Unique", f"x: T -> {_UNIQUE}", ranks=(1,))
@op("UniqueV2", f"x: T, axis: Taxis -> {_UNIQUE}", ranks=(None, 1), defaults=_AXIS)
def unique(x: Value, axis: Value | None = None, *, out_idx: DType = dtypes.int32) -> list[Value]:
    return unique_with_counts(x, axis, out_idx=out_idx)[:2]


@op("ListDiff", "x: T, y: T -> out: T, idx: out_idx", ranks=(1, 1))
def list_diff(x: Value, y: Value, *, out_idx: DType = dtypes.int32) -> list[Value]:
    firsts = core.slice_axis(first_equal(core.concat([y, x])), 0, y.shape[0], x.shape[0])
    kept = true_positions(firsts >= y.shape[0])
    return [core.gather(x, [kept]), core.convert(kept, out_idx)]


def rows_for(data: Value, labels: Value, what: str) -> tuple[Value, Value]:
    """A row of `data` for each of the labels, whose shape starts its own; and the labels as a vector."""
    core.agree(data.shape[: labels.rank], labels.shape, f"The data's shape starts with {{}}, but {what} have {{}}")
    flat = core.flatten(extents.settled(labels))
    return core.reshape(data, (*flat.shape, *data.shape[labels.rank :])), flat


@op("DynamicPartition", "data: T, partitions: int32 -> outputs: num_partitions * T")
def dynamic_partition(data: Value, partitions: Value, *, num_partitions: int) -> list[Value]:
    rows, labels = rows_for(data, partitions, "the partitions")
    core.require_in_range(labels, num_partitions, "The partition")
    return [core.gather(rows, [true_positions(core.equal(labels, label))]) for label in range(num_partitions)]


@op("DynamicStitch ParallelDynamicStitch", "indices: N * int32, data: N * T -> merged: T")
def dynamic_stitch(indices: list[Value], data: list[Value]) -> Value:
    parts = [rows_for(part, places, "the indices") for part, places in zip(data, indices)]
    rows, places = (core.concat(group) for group in zip(*parts))
    size = core.as_dim(core.maximum(core.reduce(core.convert(places, dtypes.int64), "max") + 1, 0))
    core.require_in_range(places, size)
    if places.known is not None and len(np.unique(places.known)) == size:
        # Old gradients compute shapes this way, and a gather at known positions can be traced.
        return core.gather(rows, [core.scatter(core.zeros([size], dtypes.int64), [places], core.iota(places.shape))])
    return core.scatter(core.zeros((size, *rows.shape[1:]), rows.dtype), [places], rows)
