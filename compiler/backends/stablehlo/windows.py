"""Products and reductions over a `window`, as the convolutions and poolings that accelerators have units for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Dim, Kind, Op, Shape, Type, Value

CONVOLUTION = Kind("convolution")
"""[batch, extents..., channels] with [sizes..., inputs, outputs], and `{strides, dilations, padding, groups}`."""
REDUCE_WINDOW = Kind("reduce_window")
"""`{combiner, sizes, strides, dilations, padding}`, with an entry for every axis."""


@dataclass(frozen=True)
class _Windows:
    """Windows over `x`, whose shape is [leading..., extents..., trailing...]."""

    x: Value
    leading: Shape
    counts: Shape
    sizes: Shape
    trailing: Shape
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]

    @classmethod
    def behind(cls, view: Value, neutral: Any) -> _Windows | None:
        """Padding with the `neutral` value becomes part of the windows."""
        op = view.defined_by(p.WINDOW)
        if op is None or 0 in view.shape:
            return None
        start, count, shape = op.attrs["axis"], len(op.attrs["strides"]), view.shape
        x, padding = _unpadded(op.operand, range(start, start + count), neutral)
        parts = shape[:start], shape[start:][:count], shape[start + count :][:count], shape[start + 2 * count :]
        return cls(x, *parts, op.attrs["strides"], op.attrs["dilations"], padding)

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def extents(self) -> Shape:
        return self.x.shape[len(self.leading) :][: self.rank]

    @property
    def tap_axes(self) -> range:
        return range(len(self.leading) + self.rank, len(self.leading) + 2 * self.rank)

    def is_reduced_by(self, axes: Sequence[int]) -> bool:
        """The builder does not reduce along an axis of size 1."""
        long = {axis for axis, size in zip(self.tap_axes, self.sizes) if size != 1}
        return long <= set(axes) <= set(self.tap_axes)

    def fitted(self) -> tuple[_Windows, Shape]:
        """StableHLO takes as many windows as fit. This gives those, without padding that none of ours reaches."""
        padding, counts = [], []
        for extent, count, size, stride, dilation, (low, high) in zip(
            self.extents, self.counts, self.sizes, self.strides, self.dilations, self.padding
        ):
            span = (size - 1) * dilation + 1
            if isinstance(needed := (count - 1) * stride + span - low - extent, int):
                high = max(needed, 0)
            padding.append((low, high))
            counts.append((extent + (low + high) - span) // stride + 1)
        return replace(self, padding=tuple(padding)), tuple(map(core.as_dim, counts))

    def emit(self, kind: Kind, operands: Sequence[Value], before: Shape, after: Shape, **attrs: Any) -> Value:
        fitted, counts = self.fitted()
        attrs = {"strides": self.strides, "dilations": self.dilations, "padding": fitted.padding, **attrs}
        if kind is REDUCE_WINDOW:
            for name, neutral in (("sizes", 1), ("strides", 1), ("dilations", 1), ("padding", (0, 0))):
                attrs[name] = (*[neutral] * len(before), *attrs[name], *[neutral] * len(after))
        y = current().create(kind, operands, [Type(self.x.dtype, (*before, *counts, *after))], attrs).result
        return core.slice_(y, [0] * y.rank, [*before, *self.counts, *after])

    def convolve(self, filter: Value, groups: int = 1) -> Value:
        """With `filter` as [sizes..., inputs, outputs], this gives [batch, counts..., outputs]."""
        x = core.reshape(self.x, [core.product(self.leading), *self.extents, core.product(self.trailing)])
        return self.emit(CONVOLUTION, [x, filter], x.shape[:1], filter.shape[-1:], groups=groups)


def _unpadded(x: Value, axes: range, neutral: Any) -> tuple[Value, tuple[tuple[int, int], ...]]:
    pad = x.defined_by(p.PAD)
    if pad and core.uniform_value(pad.operands[1]) == neutral and set(pad.attrs["steps"]) == {1}:
        sides = list(map(_sides, pad.indices, pad.operand.shape, x.shape))
        if all(side == (0, 0) or (side and axis in axes and min(side) >= 0) for axis, side in enumerate(sides)):
            return pad.operand, cast(tuple[tuple[int, int], ...], tuple(sides[axis] for axis in axes))
    return x, ((0, 0),) * len(axes)


def _sides(start: Dim, old: Dim, new: Dim) -> tuple[int, int] | None:
    """The padding before and after an axis, if it is known."""
    if isinstance(start, int) and isinstance(old, int) and isinstance(new, int):
        return start, new - old - start
    return (0, 0) if start == 0 and old == new else None


def match_windows(op: Op) -> Value | None:
    if op.kind is p.DOT and not (op.attrs.get("packed") or op.attrs.get("block")):
        if op.operand.defined_by(p.WINDOW):
            found = _convolution(op)
        else:
            found = _grouped(op) if op.attrs["batch"] else _by_taps(op)
    elif op.kind is p.REDUCE and not op.attrs.get("block"):
        found = _depthwise(op) if op.operand.defined_by(p.MULTIPLY) else _pooling(op)
    else:
        return None
    return None if found is None else core.reshape(found, op.result.shape)


def _convolution(op: Op) -> Value | None:
    view, filter = op.operands
    windows, depth = _Windows.behind(view, 0), op.attrs["depth"]
    if not windows or op.attrs["batch"] or depth != windows.rank + len(windows.trailing):
        return None
    shape = [*windows.sizes, core.product(windows.trailing), core.product(filter.shape[depth:])]
    return windows.convolve(core.reshape(filter, shape))


def _grouped(op: Op) -> Value | None:
    """[groups, batch, counts..., sizes..., inputs] times [groups, sizes..., inputs, outputs]."""
    views, filter = op.operands
    moved, last = views.defined_by(p.TRANSPOSE), views.rank - 1
    split = moved and moved.operand.defined_by(p.RESHAPE)
    windows = split and _Windows.behind(split.operand, 0)
    if not (moved and split and windows and isinstance(groups := views.shape[0], int)):
        return None
    fits = moved.attrs["order"] == (last - 1, *range(last - 1), last) and views.shape[1:-1] == split.operand.shape[:-1]
    if not fits or len(windows.trailing) != 1 or (op.attrs["batch"], op.attrs["depth"] + 2) != (1, filter.rank):
        return None
    if op.attrs["depth"] != windows.rank + 1:
        return None
    joined = core.reshape(core.move_axis(filter, 0, -2), [*filter.shape[1:-1], groups * filter.shape[-1]])
    y = windows.convolve(joined, groups)
    return core.move_axis(core.reshape(y, [*y.shape[:-1], groups, filter.shape[-1]]), -2, 0)


def _by_taps(op: Op) -> Value | None:
    """A filter's gradient is a convolution too, in which batch and channels, and windows and taps, change places."""
    view, gradient = op.operands
    moved = view.defined_by(p.TRANSPOSE)
    windows, depth = moved and _Windows.behind(moved.operand, 0), op.attrs["depth"]
    if not (moved and windows) or (len(windows.leading), len(windows.trailing)) != (1, 1):
        return None
    if (depth, gradient.rank) != (windows.rank + 1, depth + 1):
        return None
    if moved.attrs["order"] != (*range(depth, view.rank), *range(depth)):
        return None
    x = core.transpose(windows.x, [depth, *range(1, depth), 0])
    parts = windows.trailing, windows.sizes, windows.counts, windows.leading
    swapped = _Windows(x, *parts, windows.dilations, windows.strides, windows.padding)
    return core.move_axis(swapped.convolve(core.move_axis(gradient, 0, -2)), 0, -2)


def _depthwise(op: Op) -> Value | None:
    products = op.operand.defined_by(p.MULTIPLY)
    for view, taps in (products.operands, products.operands[::-1]) if products else ():
        windows, spread = _Windows.behind(view, 0), taps.defined_by(p.BROADCAST)
        if not (windows and spread and op.attrs["combiner"] == "sum" and windows.is_reduced_by(op.attrs["axes"])):
            continue
        axes = [axis - windows.tap_axes.start for axis in spread.attrs["axes"]]
        if min(axes, default=0) >= 0 and isinstance(channels := core.product(windows.trailing), int):
            filter = core.broadcast(spread.operand, [*windows.sizes, *windows.trailing], axes)
            return windows.convolve(core.reshape(filter, [*windows.sizes, 1, channels]), channels)
    return None


def _pooling(op: Op) -> Value | None:
    combiner = op.attrs["combiner"]
    windows = _Windows.behind(op.operand, p.identity(combiner, op.result.dtype))
    if not windows or not windows.is_reduced_by(op.attrs["axes"]):
        return None
    if any(isinstance(size, Value) for size in windows.sizes):
        return None
    before, after = windows.leading, windows.trailing
    return windows.emit(REDUCE_WINDOW, [windows.x], before, after, combiner=combiner, sizes=windows.sizes)
