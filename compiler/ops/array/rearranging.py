"""Ops that put a tensor's elements in another order, or repeat them."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.array.indexing import take_along
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes


def _with_an_axis_for_each(x: Value, entries: Value) -> Value:
    """`x`, which has as many axes as a vector has entries."""
    if x.is_box and entries.static_size is not None:
        return core.refine(x, (None,) * entries.static_size)
    core.require(core.same_size(entries.shape[0], x.rank), "Expected {} entries, but got {}", x.rank, entries.shape[0])
    return x


@op("Transpose", "x: T, perm: Tperm -> y: T", ranks=(None, 1), defaults={"Tperm": dtypes.int32})
def transpose(x: Value, order: Value) -> Value:
    x = _with_an_axis_for_each(x, order)
    return core.transpose(x, [core.normalize_axis(axis, x.rank) for axis in core.static_ints(order, "The permutation")])


@op("ConjugateTranspose", "x: T, perm: Tperm -> y: T", ranks=(None, 1), defaults={"Tperm": dtypes.int32})
def conjugate_transpose(x: Value, order: Value) -> Value:
    return core.conjugate(transpose(x, order))


@op("InvertPermutation", "x: T -> y: T", ranks=(1,), defaults={"T": dtypes.int32})
def invert_permutation(x: Value) -> Value:
    x = extents.settled(x)
    core.require_in_range(x, x.shape[0], "The entry")
    inverse = core.scatter(core.full(x.shape, -1, x.dtype), [x], core.iota(x.shape, 0, x.dtype))
    core.require(core.reduce(inverse >= 0, "min"), "An entry of the permutation is duplicated")
    return inverse


@op("Tile", "input: T, multiples: Tmultiples -> output: T", ranks=(None, 1), defaults={"Tmultiples": dtypes.int32})
def tile(x: Value, multiples: Value) -> Value:
    x = _with_an_axis_for_each(x, multiples)
    pairs = list(zip(extents.sizes(core.reshape(multiples, [x.rank]), "multiples"), x.shape))
    extents.require_addressable([size for pair in pairs for size in pair])
    once: list[Dim] = []
    repeated: list[Dim] = []
    for count, size in pairs:
        is_one_axis = 1 in (count, size)  # Only an axis that is truly repeated needs a second one for the copies.
        once += [size] if is_one_axis else [1, size]
        repeated += [count * size] if is_one_axis else [count, size]
    return core.reshape(core.broadcast(core.reshape(x, once), repeated), map(core.product, pairs))


@op("ReverseV2", "tensor: T, axis: Tidx -> output: T", ranks=(None, 1), defaults={"Tidx": dtypes.int32})
def reverse(x: Value, axes: Value) -> Value:
    if x.rank == 0:
        return x
    flipped = [core.normalize_axis(axis, x.rank) for axis in core.static_ints(axes, "The axes")]
    core.require(len(set(flipped)) == len(flipped), "An axis is specified more than once in {}", flipped)
    return core.reverse(x, flipped)


@op("Reverse", "tensor: T, dims: bool -> output: T", ranks=(None, 1))
def reverse_by_flags(x: Value, flags: Value) -> Value:
    x = _with_an_axis_for_each(x, flags)
    return core.reverse(x, [axis for axis, flag in enumerate(core.static_ints(flags, "The axes")) if flag])


@op("ReverseSequence", "input: T, seq_lengths: Tlen -> output: T", ranks=(None, 1), defaults={"Tlen": dtypes.int64})
def reverse_sequence(x: Value, lengths: Value, *, seq_dim: int, batch_dim: int = 0) -> Value:
    batch, time = (core.normalize_axis(axis, x.rank) for axis in (batch_dim, seq_dim))
    core.require(batch != time, "batch_dim and seq_dim are both {}", batch)
    lengths = core.conform(lengths, [x.shape[batch]], "seq_lengths has shape {}, but the batch {}")
    core.require_in_range(lengths, x.shape[time] + 1, "The sequence length")
    leading = x.shape[: max(batch, time) + 1]
    steps, ends = core.iota(leading, time), core.broadcast(core.convert(lengths, dtypes.int64), leading, [batch])
    return take_along(x, core.select(steps < ends, ends - 1 - steps, steps), time)


@op("Roll", "input: T, shift: Tshift, axis: Taxis -> output: T")
def roll(x: Value, shift: Value, axis: Value) -> Value:
    core.require(axis.rank <= 1, "The axis must be a scalar or a vector, but has shape {}", axis.shape)
    shift = core.conform(shift, axis.shape, "shift and axis must have the same shape: {} vs. {}")
    axes = core.static_ints(axis, "The axis")
    totals: dict[int, Dim] = {}
    for along, by in zip(axes, core.dims(core.reshape(shift, [len(axes)]))):
        along = core.normalize_axis(along, x.rank)
        totals[along] = totals.get(along, 0) + by
    for along, by in totals.items():
        size = x.shape[along]
        moved = by % core.larger(size, 1)
        parts = [core.slice_axis(x, along, size - moved, moved), core.slice_axis(x, along, 0, size - moved)]
        x = core.reshape(core.concat(parts, along), x.shape)
    return x
