"""Borders around a tensor: of one value, or of its own elements mirrored."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes

_SIGNATURE = "input: T, paddings: Tpaddings -> output: T"
_DEFAULTS = {"Tpaddings": dtypes.int32}


def shifted(x: Value, by: int, fill: float = 0, axis: int = -1) -> Value:
    """`x` moved up an axis, with `fill` in the places that it leaves."""
    return core.pad(x, core.replaced([0] * x.rank, axis % x.rank, by), x.shape, core.constant(fill, x.dtype))


def _borders(x: Value, paddings: Value) -> tuple[Value, list[tuple[Dim, Dim]]]:
    rows = paddings.shape[0]
    x = core.refine(x, (None,) * rows) if x.is_box and isinstance(rows, int) else x
    return x, extents.pairs(paddings, x.rank, "paddings")


@op("Pad", _SIGNATURE, ranks=(None, 2), defaults=_DEFAULTS)
@op("PadV2", "input: T, paddings: Tpaddings, constant_values: T -> output: T", ranks=(None, 2, 0), defaults=_DEFAULTS)
def pad(x: Value, paddings: Value, fill: Value | None = None) -> Value:
    x, borders = _borders(x, paddings)
    shape = [size + (before + after) for size, (before, after) in zip(x.shape, borders)]
    return core.pad(x, [before for before, _ in borders], shape, fill)


def _skipped(mode: str) -> int:
    """REFLECT does not repeat the element at the edge."""
    core.require(mode in ("REFLECT", "SYMMETRIC"), "The mode must be REFLECT or SYMMETRIC, not {}", mode)
    return int(mode == "REFLECT")


def _require_room(before: Dim, after: Dim, size: Dim, skipped: int) -> None:
    message = "The paddings {} and {} are too wide to mirror an axis of size {}"
    core.require(core.larger(before, after) <= size - skipped, message, before, after, size)


@op("MirrorPad", _SIGNATURE, ranks=(None, 2), defaults=_DEFAULTS)
def mirror_pad(x: Value, paddings: Value, *, mode: str) -> Value:
    skipped, (x, borders) = _skipped(mode), _borders(x, paddings)
    for axis, (size, (before, after)) in enumerate(zip(x.shape, borders)):
        if (before, after) != (0, 0):
            _require_room(before, after, size, skipped)
            head = core.slice_axis(x, axis, before - 1 + skipped, before, -1)
            tail = core.slice_axis(x, axis, size - 1 - skipped, after, -1)
            x = core.concat([head, x, tail], axis)
    return x


@op("MirrorPadGrad", _SIGNATURE, ranks=(None, 2), defaults=_DEFAULTS)
def mirror_pad_grad(x: Value, paddings: Value, *, mode: str) -> Value:
    """Folds each border back onto the elements that it mirrored."""
    skipped, (x, borders) = _skipped(mode), _borders(x, paddings)
    for axis, (whole, (before, after)) in enumerate(zip(x.shape, borders)):
        if (before, after) != (0, 0):
            size, origin = whole - before - after, [0] * x.rank
            _require_room(before, after, size, skipped)
            head, tail = (
                core.slice_axis(x, axis, before - 1, before, -1),
                core.slice_axis(x, axis, whole - 1, after, -1),
            )
            x = core.slice_axis(x, axis, before, size)
            for border, start in ((head, skipped), (tail, size - skipped - after)):
                x += core.pad(border, core.replaced(origin, axis, start), x.shape)
    return x
