"""Slice and the StridedSlice family. Bounds and strides may wait for run time."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op

_BOUNDS = "begin: Index, end: Index, strides: Index"


@op("Slice", "input: T, begin: Index, size: Index -> output: T", ranks=(None, 1, 1))
def slice_(x: Value, begin: Value, size: Value) -> Value:
    if x.is_box and size.static_size is not None:
        x = core.refine(x, (None,) * size.static_size)
    message = "begin and size must have an element for each axis, but have shape {}, not {}"
    starts, wanted = (core.dims(core.conform(bound, [x.rank], message)) for bound in (begin, size))
    sizes = []
    for start, length, whole in zip(starts, wanted, x.shape):
        if not extents.is_size(length):
            length = core.choose(core.same_size(length, -1), whole - start, length)
        if start != 0 or length != whole:
            fits = (start >= 0) & (length >= 0) & (start <= whole) & (length <= whole - start)
            core.require(fits, "A slice at {} of size {} does not fit in shape {}", starts, wanted, x.shape)
        sizes.append(length)
    return core.slice_(x, starts, sizes)


class _Masks(NamedTuple):
    """Bit `i` of each says something of the `i`th entry between the brackets."""

    begin: int = 0
    end: int = 0
    ellipsis: int = 0
    new_axis: int = 0
    shrink_axis: int = 0


def _reading_masks(lower: Callable[..., Value]) -> Callable[..., Value]:
    """A lowering that has the five attributes, from one that takes them together after its inputs."""

    def lowering(
        *inputs: Value,
        begin_mask: int = 0,
        end_mask: int = 0,
        ellipsis_mask: int = 0,
        new_axis_mask: int = 0,
        shrink_axis_mask: int = 0,
    ) -> Value:
        return lower(*inputs, _Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask))

    return lowering


class _Range(NamedTuple):
    """The elements that a slice takes along one axis."""

    start: Dim
    size: Dim
    step: Dim = 1


class _Cut(NamedTuple):
    """A range for each axis of a tensor, and the slice's shape once axes have been added and dropped."""

    ranges: list[_Range]
    shape: Shape

    @property
    def starts(self) -> list[Dim]:
        return [along.start for along in self.ranges]

    @property
    def sizes(self) -> list[Dim]:
        return [along.size for along in self.ranges]

    @property
    def steps(self) -> list[Dim]:
        return [along.step for along in self.ranges]


def _bound(index: Dim, whole: Dim, backwards: core.Condition) -> Dim:
    """Python's rule: a negative index counts from the end, and one that is outside stops at the edge."""
    if index == 0 and backwards is False:
        return 0
    low, negative = core.choose(backwards, -1, 0), extents.is_negative(index)
    if isinstance(negative, Value):
        return core.choose(negative, core.larger(whole + index, low), core.smaller(index, whole + low))
    return core.larger(whole + index, low) if negative else core.smaller(index, whole + low)


def _range(whole: Dim, begin: Dim | None, end: Dim | None, step: Dim) -> _Range:
    backwards = extents.is_negative(step)
    if begin is None and end is None and step in (1, -1):
        return _Range(whole - 1 if step == -1 else 0, whole, step)
    start = core.choose(backwards, whole - 1, 0) if begin is None else _bound(begin, whole, backwards)
    stop = core.choose(backwards, -1, whole) if end is None else _bound(end, whole, backwards)
    span = extents.at_least_zero(core.choose(backwards, start - stop, stop - start))
    stride = core.choose(backwards, -step, step)
    size = span if stride == 1 else core.choose(span > 0, extents.quotient(span - 1, stride) + 1, 0)
    return _Range(start, size, step)


def _element(whole: Dim, index: Dim, step: Dim, axis: int) -> _Range:
    core.require(step > 0, "only stride 1 allowed on non-range indexing")
    position = core.choose(extents.is_negative(index), whole + index, index)
    core.require((position >= 0) & (position < whole), "slice index {} of dimension {} out of bounds", index, axis)
    return _Range(position, 1)


def _cut(shape: Shape, begin: Value, end: Value, strides: Value, masks: _Masks) -> _Cut:
    """What a strided slice takes from a tensor of this shape."""
    message = "begin, end and strides must be vectors of one length, but have shapes {} and {}"
    core.require_rank(strides, 1, "strides")
    length = core.agree(core.agree(begin.shape, end.shape, message), strides.shape, message)
    entries = list(zip(*(core.dims(core.reshape(bound, length)) for bound in (begin, end, strides))))
    core.require(masks.ellipsis.bit_count() <= 1, "Multiple ellipses in slice spec not allowed")
    flags = [_Masks(*(mask >> place & 1 for mask in masks)) for place in range(len(entries))]
    indexed = sum(not (flag.ellipsis or flag.new_axis) for flag in flags)
    core.require(indexed <= len(shape), "Index out of range: {} indices for shape {}", indexed, shape)
    ranges: list[_Range] = []
    result: list[Dim] = []
    for (first, last, step), flag in zip(entries, flags):
        axis = len(ranges)
        if flag.ellipsis:
            skipped = shape[axis : axis + len(shape) - indexed]
            ranges += [_Range(0, size) for size in skipped]
            result += skipped
        elif flag.new_axis:
            result.append(1)
        elif flag.shrink_axis:
            ranges.append(_element(shape[axis], first, step, axis))
        else:
            core.require((step > 0) | (step < 0), "strides[{}] must be non-zero", axis)
            ranges.append(_range(shape[axis], None if flag.begin else first, None if flag.end else last, step))
            result.append(ranges[-1].size)
    rest = shape[len(ranges) :]
    return _Cut([*ranges, *(_Range(0, size) for size in rest)], (*result, *rest))


@op("StridedSlice", f"input: T, {_BOUNDS} -> output: T", ranks=(None, 1, 1, 1))
@_reading_masks
def strided_slice(x: Value, begin: Value, end: Value, strides: Value, masks: _Masks) -> Value:
    taken = _cut(x.shape, begin, end, strides, masks)
    return core.reshape(core.slice_(x, taken.starts, taken.sizes, taken.steps), taken.shape)


def _write(x: Value, taken: _Cut, part: Value) -> Value:
    part = core.reshape(part, taken.sizes)
    strided = [axis for axis, step in enumerate(taken.steps) if step != 1]
    if not strided:
        return core.update(x, part, taken.starts)
    outer = strided[-1] + 1
    takes_whole_rows = taken.ranges[outer:] == [_Range(0, size) for size in x.shape[outer:]]
    ranges = taken.ranges[:outer] if takes_whole_rows else taken.ranges
    grid = [along.size for along in ranges]
    return core.scatter(x, [start + step * core.iota(grid, axis) for axis, (start, _, step) in enumerate(ranges)], part)


@op("TensorStridedSliceUpdate", f"input: T, {_BOUNDS}, value: T -> output: T", ranks=(None, 1, 1, 1))
@_reading_masks
def tensor_strided_slice_update(
    x: Value, begin: Value, end: Value, strides: Value, value: Value, masks: _Masks
) -> Value:
    """`x` with `value`, which broadcasts, in place of a strided slice."""
    taken = _cut(x.shape, begin, end, strides, masks)
    if (extra := value.rank - len(taken.shape)) > 0:
        value = core.reshape(core.conform(value, (*[1] * extra, *value.shape[extra:])), value.shape[extra:])
    return _write(x, taken, core.broadcast_to(value, taken.shape))


@op("StridedSliceGrad", f"shape: Index, {_BOUNDS}, dy: T -> output: T", ranks=(1, 1, 1, 1))
@_reading_masks
def strided_slice_grad(shape: Value, begin: Value, end: Value, strides: Value, dy: Value, masks: _Masks) -> Value:
    whole = extents.sizes(shape)
    taken = _cut(whole, begin, end, strides, masks)
    dy = core.conform(core.refine(dy, (None,) * len(taken.shape)), taken.shape, "dy has shape {}, but the slice {}")
    steps = [step for step in taken.steps if isinstance(step, int)]
    if len(steps) < len(whole):
        return _write(core.zeros(whole, dy.dtype), taken, dy)
    part = core.reverse(core.reshape(dy, taken.sizes), [axis for axis, step in enumerate(steps) if step < 0])
    starts = [start + (size - 1) * step if step < 0 else start for (start, size, _), step in zip(taken.ranges, steps)]
    return core.pad(part, starts, whole, steps=map(abs, steps))
