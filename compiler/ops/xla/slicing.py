"""Slices, updates and padding. XLA moves a slice that would stick out, where TensorFlow's own ops fail."""

import itertools
from collections.abc import Sequence

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.layouts import Ints
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.xla.dimensions import cancelled, other_axes, require_each


def require_inside(sizes: Sequence[Dim], shape: Sequence[Dim]) -> None:
    message = "A slice of shape {} does not fit in a tensor of shape {}"
    core.require(len(sizes) == len(shape), message, sizes, shape)
    for size, whole in zip(sizes, shape):
        core.require(extents.is_size(size) or size >= 0, message, sizes, shape)
        core.require(size == whole or size <= whole, message, sizes, shape)


def _moved_inside(starts: Sequence[Dim], sizes: Sequence[Dim], shape: Sequence[Dim]) -> list[Dim]:
    require_inside(sizes, shape)
    require_each(len(shape), start_indices=starts)
    places = zip(starts, sizes, shape)
    return [0 if size == whole else core.smaller(extents.at_least_zero(at), whole - size) for at, size, whole in places]


def dynamic_slice(x: Value, starts: Sequence[Dim], sizes: Sequence[Dim]) -> Value:
    return core.slice_(x, _moved_inside(starts, sizes, x.shape), sizes)


def dynamic_update_slice(x: Value, part: Value, starts: Sequence[Dim]) -> Value:
    starts = _moved_inside(starts, part.shape, x.shape)
    return part if part.shape == x.shape else core.update(x, part, starts)


def strided_slice(x: Value, starts: Sequence[Dim], limits: Sequence[Dim], strides: Sequence[Dim]) -> Value:
    require_each(x.rank, start_indices=starts, limit_indices=limits, strides=strides)
    message, sizes = "Cannot slice a tensor of shape {} from {} to {} in steps of {}", []
    for start, limit, stride, whole in zip(starts, limits, strides, x.shape):
        span, room = cancelled(limit - start), cancelled(whole - limit)
        for number in (start, span, room, stride - 1):
            core.require(extents.is_size(number) or number >= 0, message, x.shape, starts, limits, strides)
        sizes.append(span if stride == 1 else extents.quotient(span + (stride - 1), stride))
    return core.slice_(x, starts, sizes, strides)


def dilated(size: Dim, step: int) -> Dim:
    """The length of an axis whose elements stand `step` apart."""
    return size if step == 1 else core.larger(size * step - (step - 1), 0)


def pad(x: Value, fill: Value, low: Sequence[Dim], high: Sequence[Dim], interior: Sequence[int]) -> Value:
    """Negative padding at either end cuts."""
    require_each(x.rank, padding_low=low, padding_high=high, padding_interior=interior)
    core.require_rank(fill, 0, "the padding value")
    core.require(min(interior, default=0) >= 0, "Interior padding must not be negative, but is {}", interior)
    steps = [gap + 1 for gap in interior]
    shape = [cancelled(dilated(size, step) + (a + b)) for size, step, a, b in zip(x.shape, steps, low, high)]
    extents.require_sizes(shape, "The padded shape")
    extents.require_addressable(shape)
    return core.pad(x, low, shape, fill, steps)


def broadcast_in_dim(x: Value, shape: Sequence[Dim], axes: Sequence[int]) -> Value:
    """The operand's axes become `axes`, in any order."""
    require_each(x.rank, broadcast_dimensions=axes)
    other_axes(len(shape), axes)
    for size, axis in zip(x.shape, axes):
        if size not in (1, shape[axis]):
            fits = core.same_size(size, shape[axis]) | core.same_size(size, 1)
            core.require(fits, "Unable to broadcast a tensor of shape {} to {}", x.shape, shape)
    return core.broadcast(core.transpose(x, sorted(range(x.rank), key=axes.__getitem__)), shape, sorted(axes))


@op("XlaDynamicSlice", "input: T, start_indices: Tindices, size_indices: Tindices -> output: T", ranks=(None, 1, 1))
def xla_dynamic_slice(x: Value, starts: Value, sizes: Value) -> Value:
    return dynamic_slice(x, core.dims(core.conform(starts, [x.rank])), core.dims(core.conform(sizes, [x.rank])))


@op("XlaDynamicUpdateSlice", "input: T, update: T, indices: Tindices -> output: T", ranks=(None, None, 1))
def xla_dynamic_update_slice(x: Value, part: Value, starts: Value) -> Value:
    return dynamic_update_slice(x, part, core.dims(core.conform(starts, [x.rank])))


@op(
    "XlaPad",
    "input: T, padding_value: T, padding_low: Tindices, padding_high: Tindices, padding_interior: Tindices"
    " -> output: T",
    ranks=(None, 0, 1, 1, 1),
)
def xla_pad(x: Value, fill: Value, low: Value, high: Value, interior: Value) -> Value:
    return pad(x, fill, core.dims(low), core.dims(high), core.static_ints(interior, "The interior padding"))


@op("XlaBroadcastHelper", "lhs: T, rhs: T, broadcast_dims: Tindices -> lhs_output: T, rhs_output: T")
def xla_broadcast_helper(a: Value, b: Value, broadcast_dims: Value) -> list[Value]:
    """Gives the operand of lower rank the other's rank."""
    axes = core.static_ints(broadcast_dims, "broadcast_dims")
    if not axes:
        message = "Without broadcast_dims, shapes must have one rank or one be a scalar, but they are {} and {}"
        core.require(a.rank == b.rank or 0 in (a.rank, b.rank), message, a.shape, b.shape)
        return [a, b]
    low, high = (a, b) if a.rank < b.rank else (b, a)
    require_each(low.rank, broadcast_dims=axes)
    core.require(axes == sorted(axes), "broadcast_dims must ascend, but are {}", axes)
    raised = core.expand_dims(low, *other_axes(high.rank, axes))
    return [raised, b] if a.rank < b.rank else [a, raised]


@op("XlaSetDynamicDimensionSize", "input: T, dim_index: int32, size: int32 -> output: T", ranks=(None, 0, 0))
def xla_set_dimension_size(x: Value, dim_index: Value, size: Value) -> Value:
    return with_size(x, core.static_int(dim_index, "dim_index"), core.dim(size))


def with_size(x: Value, axis: int, size: Dim) -> Value:
    """XLA keeps the rest of the axis as padding that no op looks at."""
    other_axes(x.rank, [axis])
    return dynamic_slice(x, [0] * x.rank, core.replaced(x.shape, axis, size))


@op("XlaSplitND", "input: T -> outputs: N * T")
def xla_split(x: Value, *, num_splits: Ints, paddings: Ints = ()) -> list[Value]:
    """A grid of equal blocks, row by row."""
    require_each(x.rank, num_splits=num_splits)
    core.require(min(num_splits, default=1) > 0, "num_splits must be positive, but are {}", num_splits)
    extents.require_sizes(paddings, "paddings")
    none = [0] * x.rank
    x = pad(x, core.zeros((), x.dtype), none, paddings or none, none)
    sizes = [extents.exact_quotient(size, count, "The length of an axis") for size, count in zip(x.shape, num_splits)]
    places = itertools.product(*map(range, num_splits))
    return [core.slice_(x, [size * at for size, at in zip(sizes, place)], sizes) for place in places]


@op("XlaConcatND", "inputs: N * T -> output: T")
def xla_concat(blocks: list[Value], *, num_concats: Ints, paddings: Ints = ()) -> Value:
    core.require(min(num_concats, default=1) > 0, "num_concats must be positive, but are {}", num_concats)
    core.require(len(blocks) == core.product(num_concats), "{} blocks do not fill {}", len(blocks), num_concats)
    require_each(blocks[0].rank, num_concats=num_concats)
    extents.require_sizes(paddings, "paddings")
    blocks = [core.conform(block, blocks[0].shape) for block in blocks]
    for axis, count in reversed(list(enumerate(num_concats))):
        blocks = [core.concat(blocks[first : first + count], axis) for first in range(0, len(blocks), count)]
    (whole,), none = blocks, [0] * len(num_concats)
    return pad(whole, core.zeros((), whole.dtype), none, [-size for size in paddings] or none, none)
