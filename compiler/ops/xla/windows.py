"""Sliding windows along any axes: `reduce_window`, and its gradient `select_and_scatter`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.nn.windows import Axis
from tflower.compiler.ops.xla.computations import Computation, Formula
from tflower.compiler.ops.xla.dimensions import cancelled, in_pairs, require_each, same_shapes
from tflower.compiler.ops.xla.indexing import combine_at
from tflower.compiler.ops.xla.reductions import Reducer, fold
from tflower.compiler.ops.xla.slicing import dilated
from tflower.runtime import dtypes


class Spacing(NamedTuple):
    """Where windows lie. An empty list stands for the neutral value along every axis."""

    strides: Sequence[int] = ()
    base_dilations: Sequence[int] = ()  # How far apart the operand's elements are set, before it is padded.
    dilations: Sequence[int] = ()
    padding: Sequence[tuple[Dim, Dim]] = ()

    @classmethod
    def of_operands(
        cls, strides: Value, base_dilations: Value, dilations: Value, padding: Sequence[tuple[Dim, Dim]]
    ) -> Spacing:
        steps = (core.static_ints(x, "The strides and dilations") for x in (base_dilations, dilations))
        return cls(core.static_ints(strides, "The strides"), next(steps), next(steps), padding)

    def axes(self, shape: Shape, sizes: Sequence[Dim]) -> list[Axis]:
        """The extent of each is that of the dilated operand."""
        rank = len(shape)
        strides, bases, dilations = (
            steps or [1] * rank for steps in (self.strides, self.base_dilations, self.dilations)
        )
        padding = self.padding or [(0, 0)] * rank
        require_each(rank, window=sizes, strides=strides, base_dilations=bases, dilations=dilations, padding=padding)
        steps = [*strides, *bases, *dilations]
        core.require(min(steps, default=1) > 0, "Strides and dilations must be positive, not {}", steps)
        axes = []
        for length, size, stride, base, dilation, (low, high) in zip(shape, sizes, strides, bases, dilations, padding):
            core.require(size > 0, "The size of a window must be positive, but is {}", size)
            extent = dilated(length, base)
            room = cancelled(extent + (low + high + stride - 1 - (size - 1) * dilation))
            count = extents.quotient(extents.at_least_zero(room), stride)
            axes.append(Axis(extent, size, stride, dilation, low, high, count))
        extents.require_addressable([size for axis in axes for size in (axis.count, axis.size)])
        return axes


def _is_plain(axis: Axis) -> bool:
    return (axis.size, axis.stride, axis.before, axis.after) == (1, 1, 0, 0)


def _view(x: Value, fill: Value, axes: Sequence[Axis], spacing: Spacing) -> tuple[Value, range]:
    """The windows, and the axes that run within one. Axes at either end that no window moves along get none."""
    shape = [extents.at_least_zero(axis.extent + (axis.before + axis.after)) for axis in axes]
    padded = core.pad(x, [axis.before for axis in axes], shape, fill, spacing.base_dilations)
    moving = [place for place, axis in enumerate(axes) if not _is_plain(axis)]
    if not moving:
        return padded, range(0)
    first, end = moving[0], moving[-1] + 1
    counts, sizes, strides, dilations = zip(*((a.count, a.size, a.stride, a.dilation) for a in axes[first:end]))
    return core.window(padded, first, counts, sizes, strides, dilations), range(end, 2 * end - first)


def _as_scan(x: Value, combiner: str, axes: Sequence[Axis]) -> Value | None:
    """Exporters spell a cumulative sum as windows that are as long as the axis, and start outside it."""
    moving = [place for place, axis in enumerate(axes) if not _is_plain(axis)]
    if len(moving) != 1 or tuple(axis.extent for axis in axes) != x.shape:
        return None
    axis = axes[moving[0]]
    if (axis.size, axis.stride, axis.dilation) != (axis.extent, 1, 1):
        return None
    for outside, other, flipped in ((axis.before, axis.after, []), (axis.after, axis.before, moving)):
        if other == 0 and cancelled(axis.extent - outside) == 1:
            return core.reverse(core.scan(core.reverse(x, flipped), combiner, moving[0]), flipped)
    return None


def reduce_window(
    inputs: Sequence[Value], starts: Sequence[Value], sizes: Sequence[Dim], spacing: Spacing, computation: Computation
) -> list[Value]:
    reducer, inputs = Reducer(computation, inputs, starts), same_shapes(*inputs)
    axes = spacing.axes(inputs[0].shape, sizes)
    if reducer.combiner and (totals := _as_scan(inputs[0], reducer.combiner, axes)) is not None:
        return reducer.finish(totals)
    views = [_view(x, fill, axes, spacing) for x, fill in zip(inputs, reducer.fills())]
    return reducer.reduce([view for view, _ in views], views[0][1])


def select_and_scatter(
    x: Value, source: Value, start: Value, sizes: Sequence[Dim], spacing: Spacing, select: Computation, add: Computation
) -> Value:
    """`select` says whether a window's choice so far stands against its next element. Padding is never chosen."""
    stands, axes = Formula(select, [x.dtype] * 2, [dtypes.bool_]), spacing.axes(x.shape, sizes)
    count, zero, nowhere = core.product(x.shape), core.zeros((), x.dtype), core.constant(-1)
    values, taps = _view(x, zero, axes, spacing)
    places, _ = _view(core.reshape(core.iota([count]), x.shape), nowhere, axes, spacing)

    def choose(best: Value, best_place: Value, value: Value, place: Value) -> list[Value]:
        stays = (place < 0) | ((best_place >= 0) & stands(best, value)[0])
        return [core.select(stays, best, value), core.select(stays, best_place, place)]

    _, chosen = fold(choose, [zero, nowhere], [values, places], taps)
    source = core.conform(source, chosen.shape, "The source has the shape {}, but the windows give {}")
    formula = Formula(add, [source.dtype] * 2, [source.dtype])
    (result,) = combine_at([core.broadcast(core.refine(start, ()), [count])], [chosen], [source], formula)
    return core.reshape(result, x.shape)


@op(
    "XlaReduceWindow",
    "input: T, init_value: T, window_dimensions: Tindices, window_strides: Tindices, base_dilations: Tindices,"
    " window_dilations: Tindices, padding: Tindices -> output: T",
)
def xla_reduce_window(x: Value, start: Value, *settings: Value, computation: Computation) -> list[Value]:
    sizes, strides, base_dilations, dilations, padding = settings
    spacing = Spacing.of_operands(strides, base_dilations, dilations, in_pairs(core.dims(padding)))
    return reduce_window([x], [start], core.dims(sizes), spacing, computation)


@op(
    "XlaSelectAndScatter",
    "operand: T, window_dimensions: Tindices, window_strides: Tindices, padding: Tindices, source: T, init_value: T"
    " -> output: T",
)
def xla_select_and_scatter(x: Value, *operands: Value, select: Computation, scatter: Computation) -> Value:
    sizes, strides, padding, source, start = operands
    spacing = Spacing(core.static_ints(strides, "The strides"), padding=in_pairs(core.dims(padding)))
    return select_and_scatter(x, source, start, core.dims(sizes), spacing, select, scatter)
