"""XLA's gather and scatter: a window of the operand for each vector of start indices."""

from collections.abc import Sequence
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.xla.computations import Computation, Formula
from tflower.compiler.ops.xla.dimensions import decode, other_axes, require_each, same_shapes
from tflower.compiler.ops.xla.slicing import dynamic_slice, require_inside
from tflower.runtime import dtypes, protos


class Indexing(NamedTuple):
    """The dimension numbers. The *windows* are a gather's result, or a scatter's updates."""

    window_axes: Sequence[int]  # Of the windows: those that run within one. The others are the indices' batch axes.
    collapsed: Sequence[int]  # Of the operand: those along which a window has one element, and no axis.
    indexed: Sequence[int]  # Of the operand: the axis for each component of an index vector.
    vector_axis: int  # Of the indices: the one that runs along a vector. It may lie just past their last.
    batching: Sequence[int]  # Of the operand: those that are indexed by the position along...
    index_batching: Sequence[int]  # ...these axes of the indices.

    def kept(self, x: Value) -> list[int]:
        """The operand's axes that the windows have too."""
        other_axes(x.rank, self.indexed, self.batching)
        kept = other_axes(x.rank, self.collapsed, self.batching)
        require_each(len(kept), window_dims=self.window_axes)
        return kept

    def order(self, rank: int) -> list[int]:
        """The axes of the windows, with the batch axes first."""
        return [*other_axes(rank, self.window_axes), *self.window_axes]

    def starts(self, x: Value, indices: Value) -> tuple[Shape, dict[int, Value]]:
        """The batch shape, and where the windows start along those axes of `x` for which that is not always 0."""
        core.require(indices.dtype.is_integer, "Indices must be integers, not {}", indices.dtype.name)
        axis = self.vector_axis
        if axis == indices.rank:
            indices = core.expand_dims(indices, axis)
        other_axes(indices.rank, [axis], self.index_batching)
        require_each(len(self.batching), batching_dims=self.index_batching)
        batch = core.replaced(indices.shape, axis)
        core.agree([indices.shape[axis]], [len(self.indexed)], "Index vectors have {} components, but must have {}")
        starts = {at: _component(indices, k, axis) for k, at in enumerate(self.indexed)}
        for at, own in zip(self.batching, self.index_batching):
            core.agree([x.shape[at]], [indices.shape[own]], "Batch dimensions must be equal, but are {} and {}")
            starts[at] = core.iota(batch, own - (own > axis))
        return batch, starts


def _component(indices: Value, k: int, axis: int) -> Value:
    """As i64. Exporters join the components only for this to take them apart."""
    joined = indices.defined_by(p.CONCAT)
    if joined and joined.attrs["axis"] == axis and all(part.shape[axis] == 1 for part in joined.operands):
        indices, k = joined.operands[k], 0
    component = core.pick(indices, k, axis)
    if component.dtype is dtypes.uint64:
        component = core.minimum(component, dtypes.int64.max)
    return core.convert(component, dtypes.int64)


def _spread(batch: Shape, starts: dict[int, Value], sizes: Sequence[Dim], axes: Sequence[int]) -> list[Value]:
    """The position along each of `axes`, for every element of [batch..., the windows' sizes along these axes...]."""
    shape = (*batch, *(sizes[axis] for axis in axes))
    positions = []
    for place, axis in enumerate(axes, len(batch)):
        offset = core.zeros(shape, dtypes.int64) if sizes[axis] == 1 else core.iota(shape, place)
        positions.append(core.broadcast(starts[axis], shape, range(len(batch))) + offset if axis in starts else offset)
    return positions


def _squeezed(positions: Sequence[Value], batch: Shape) -> list[Value]:
    """Without the axes for windows of one element."""
    return [core.reshape(x, [*batch, *(size for size in x.shape[len(batch) :] if size != 1)]) for x in positions]


def gather(x: Value, indices: Value, sizes: Sequence[Dim], numbers: Indexing) -> Value:
    """A window that would stick out is moved inside."""
    kept, (batch, starts) = numbers.kept(x), numbers.starts(x, indices)
    clamped = set(starts) - set(kept)  # By the primitive, which reads nothing from an empty axis.
    require_inside([0 if axis in clamped else size for axis, size in enumerate(sizes)], x.shape)
    for axis in numbers.collapsed:
        core.agree([sizes[axis]], [1], "A collapsed axis has the slice size {}, not {}")
    sizes = [1 if axis not in kept else size for axis, size in enumerate(sizes)]
    starts = {axis: start for axis, start in sorted(starts.items()) if sizes[axis] != x.shape[axis]}
    if not batch and x.static_size:
        y = dynamic_slice(x, [core.as_dim(starts.get(axis, 0)) for axis in range(x.rank)], sizes)
    elif starts:
        y = _gathered(x, batch, starts, sizes)
    else:
        y = core.broadcast(core.slice_(x, [0] * x.rank, sizes), [*batch, *sizes])
    y = core.reshape(y, [*batch, *(sizes[axis] for axis in kept)])
    order = numbers.order(y.rank)
    return core.transpose(y, map(order.index, range(y.rank)))


def _gathered(x: Value, batch: Shape, starts: dict[int, Value], sizes: Sequence[Dim]) -> Value:
    """[batch..., sizes...]. The primitive indexes neighbouring axes, and clamps a window of one element itself."""
    x = core.slice_(x, [0] * x.rank, [x.shape[axis] if axis in starts else size for axis, size in enumerate(sizes)])
    starts = {a: at if sizes[a] == 1 else core.clamp(at, 0, x.shape[a] - sizes[a]) for a, at in starts.items()}
    first, rest = min(starts), other_axes(x.rank, list(starts))
    order = [*rest[:first], *starts, *rest[first:]]
    y = core.gather(core.transpose(x, order), _squeezed(_spread(batch, starts, sizes, list(starts)), batch), first)
    y = core.reshape(y, [*sizes[:first], *batch, *(sizes[axis] for axis in order[first:])])
    places = [place + len(batch) * (place >= first) for place in map(order.index, range(x.rank))]
    return core.transpose(y, [*range(first, first + len(batch)), *places])


def scatter(
    targets: Sequence[Value], indices: Value, updates: Sequence[Value], numbers: Indexing, computation: Computation
) -> list[Value]:
    """A window that would stick out is skipped whole."""
    core.require(len(targets) == len(updates) > 0, "Each operand needs its updates")
    targets, updates, types = same_shapes(*targets), same_shapes(*updates), [x.dtype for x in targets]
    core.require([y.dtype for y in updates] == types, "The updates must have the dtypes of the operands")
    formula, x = Formula(computation, types * 2, types), targets[0]
    kept, (batch, starts) = numbers.kept(x), numbers.starts(x, indices)
    core.require_rank(updates[0], len(batch) + len(kept), "the updates")
    updates = [core.transpose(y, numbers.order(y.rank)) for y in updates]
    core.agree(updates[0].shape[: len(batch)], batch, "The updates have the batch shape {}, but the indices {}")
    window = dict(zip(kept, updates[0].shape[len(batch) :]))
    require_inside([window.get(axis, 0) for axis in range(x.rank)], x.shape)
    sizes = [window.get(axis, 1) for axis in range(x.rank)]
    for axis, start in starts.items():
        if sizes[axis] != 1:
            starts[axis] = core.select((start >= 0) & (start <= x.shape[axis] - sizes[axis]), start, -sizes[axis])
    shape = x.shape
    if not shape:  # The primitive needs an axis to index.
        targets, sizes = [core.reshape(target, [1]) for target in targets], [1]
    # It takes positions along leading axes, and the others whole.
    count = 1 + max((axis for axis, size in enumerate(shape) if axis in starts or sizes[axis] != size), default=0)
    positions = _squeezed(_spread(batch, starts, sizes, range(count)), batch)
    updates = [core.reshape(y, [*positions[0].shape, *sizes[count:]]) for y in updates]
    return [core.reshape(y, shape) for y in combine_at(targets, positions, updates, formula)]


def combine_at(
    targets: Sequence[Value], positions: Sequence[Value], updates: Sequence[Value], formula: Formula
) -> list[Value]:
    """`core.scatter` for any function."""
    if combiner := formula.combiner():
        return [core.scatter(targets[0], positions, updates[0], combiner)]
    count, rank = core.product(positions[0].shape), positions[0].rank
    positions, updates = ([core.reshape(x, [count, *x.shape[rank:]]) for x in xs] for xs in (positions, updates))

    def step(i: Value, *wholes: Value) -> list[Value]:
        place = [core.pick(position, i) for position in positions]
        rows = formula(*(core.gather(x, place) for x in wholes), *(core.pick(y, i) for y in updates))
        return [core.scatter(x, place, row) for x, row in zip(wholes, rows)]

    return core.for_loop(count, step, targets)


@op("XlaGather", "operand: T, start_indices: Tindices, slice_sizes: Tindices -> output: T", ranks=(None, None, 1))
def xla_gather(x: Value, indices: Value, slice_sizes: Value, *, dimension_numbers: str) -> Value:
    sizes = core.dims(core.conform(slice_sizes, [x.rank]))
    return gather(x, indices, sizes, Indexing(**decode(protos.IndexingDimensionNumbers, dimension_numbers)))


@op("XlaScatter", "operand: T, scatter_indices: Tindices, updates: T -> output: T")
def xla_scatter(
    x: Value, indices: Value, updates: Value, *, update_computation: Computation, dimension_numbers: str
) -> list[Value]:
    return scatter(
        [x],
        indices,
        [updates],
        Indexing(**decode(protos.IndexingDimensionNumbers, dimension_numbers)),
        update_computation,
    )
