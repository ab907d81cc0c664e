"""Transposed convolution, which is the gradient of a convolution's input, by the cheaper of two methods.

*By phases*, each position of the result gathers from the windows that reach it, which is again a convolution. It
wastes work on padding if the filter is nearly as large as the image, and lanes if there are few channels.

*By columns* (col2im), one product gives what each window sends to each of its taps, and those are added up where they
overlap. No multiplication is wasted, but the columns are larger than the result and pass through memory.
"""

import math
from collections.abc import Iterable, Sequence

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.compiler.ops.common.extents import ceil_quotient, quotient
from tflower.compiler.ops.nn.groups import by_group, group_count, joined_groups
from tflower.compiler.ops.nn.windows import Axis, Dense, Transposed, Windows

_LANES = 16
_ASSUMED = 32
"""Stands in for a size that is left to run time."""
_TRAFFIC = 16
"""Multiply-adds that take as long as to store a vector and load it again."""


def transposed_convolution(shape: Shape, filter: Value, gradient: Value, windows: Windows) -> Value:
    """All have their channels last. `shape` is the result's."""
    groups, transposed = group_count(shape[-1], filter.shape), Transposed(windows)
    gradient = windows.result(gradient, shape[0], filter.shape[-1])
    blocks = transposed.dense_blocks()
    if windows.is_pointwise and groups == 1:
        x = core.dot(gradient, core.move_axis(core.reshape(filter, filter.shape[-2:]), 1, 0))
        return transposed.join(core.expand_dims(x, *windows.tap_axes))
    channels = filter.shape[-2], quotient(filter.shape[-1], groups)  # Of one group.
    if blocks and _cost_by_phases(transposed, blocks, *channels) <= _cost_by_columns(windows, *channels):
        return _by_phases(transposed, blocks, filter, gradient, groups)
    return _by_columns(windows, filter, gradient, groups)


def _estimate(sizes: Iterable[Dim]) -> int:
    return math.prod(size if isinstance(size, int) else _ASSUMED for size in sizes)


def _vectors(sizes: Iterable[Dim]) -> int:
    return -(-_estimate(sizes) // _LANES)


def _cost_by_phases(transposed: Transposed, blocks: Sequence[Sequence[Dense]], inputs: Dim, outputs: Dim) -> int:
    depths = [_estimate([*(axis.overlaps for axis in block), outputs]) for block in blocks]
    widths = [_vectors([*(axis.phases for axis in block), inputs]) for block in blocks]
    return _estimate(transposed.groups) * sum((depth + _TRAFFIC) * width for depth, width in zip(depths, widths))


def _cost_by_columns(windows: Windows, inputs: Dim, outputs: Dim) -> int:
    product = _estimate(windows.counts) * _vectors([*windows.sizes, inputs]) * (_estimate([outputs]) + _TRAFFIC)
    return product + _estimate(windows.extents) * _vectors([inputs]) * _TRAFFIC * 2


def _product(gradient: Value, taps: Value, depth: int, groups: Dim) -> Value:
    """[rows..., depth..., outputs] by [depth..., columns..., inputs, outputs], as [rows..., columns..., channels]."""
    if groups != 1:
        taps = core.move_axis(by_group(taps, groups), -1, 1 + depth)
        x = core.dot(by_group(gradient, groups), taps, 1, depth + 1)
        return joined_groups(x, core.product([groups, x.shape[-1]]))
    taps = core.move_axis(taps, -1, depth)
    columns = taps.shape[depth + 1 :]
    x = core.dot(gradient, core.reshape(taps, [*taps.shape[: depth + 1], core.product(columns)]), depth=depth + 1)
    return core.reshape(x, [*x.shape[:-1], *columns])


def _by_phases(
    transposed: Transposed, blocks: Sequence[Sequence[Dense]], filter: Value, gradient: Value, groups: Dim
) -> Value:
    view, taps, rank = transposed.view(gradient), transposed.taps(filter), transposed.rank
    batch, parts = view.shape[0], []
    for block in blocks:
        first_overlaps, overlaps, first_phases, phases, first_groups, counts = zip(*block)
        starts = [0, *first_groups, *first_overlaps, 0]
        reaching = core.slice_(view, starts, [batch, *counts, *overlaps, view.shape[-1]])
        own = core.slice_(taps, [*first_overlaps, *first_phases, 0, 0], [*overlaps, *phases, *taps.shape[-2:]])
        part = _product(reaching, own, rank, groups)
        shape = [batch, *transposed.groups, *transposed.phases, part.shape[-1]]
        parts.append(core.pad(part, [0, *first_groups, *first_phases, 0], shape))
    return transposed.join(sum(parts[1:], parts[0]))


def _by_columns(windows: Windows, filter: Value, gradient: Value, groups: Dim) -> Value:
    x = _product(gradient, filter, 0, groups)  # [batch, counts..., sizes..., channels]
    for place, axis in enumerate(windows.axes, 1):
        x = _overlap_add(core.move_axis(x, 1 + windows.rank, place + 1), place, axis)
    return x


def _overlap_add(x: Value, place: int, axis: Axis) -> Value:
    """The windows along `place`, and their taps along the next axis, as the positions that they fall on."""
    rest = x.shape[place + 2 :]
    if axis.count == 1 or (axis.size == axis.stride and axis.dilation == 1):
        x = core.reshape(x, [*x.shape[:place], core.product(x.shape[place : place + 2]), *rest])
        starts, steps = [0] * x.rank, [1] * x.rank
        steps[place] = axis.dilation
        shape = core.replaced(x.shape, place, axis.extent)
        return core.pad(x, core.replaced(starts, place, -axis.before), shape, None, steps)
    overlap = core.smaller(ceil_quotient((axis.size - 1) * axis.dilation + 1, axis.stride), axis.count)
    position, back = (core.iota([axis.extent, overlap], number) for number in (0, 1))
    position += axis.before
    window = core.minimum(core.divide(position, axis.stride), axis.count - 1) - back
    distance = position - window * axis.stride
    tap = core.divide(distance, axis.dilation)
    exists = (window >= 0) & (tap < axis.size) & core.equal(tap * axis.dilation, distance)
    terms = core.gather(x, [window, tap], place)
    return core.reduce(
        core.select(core.broadcast(exists, terms.shape, [place, place + 1]), terms, 0), "sum", [place + 1]
    )
