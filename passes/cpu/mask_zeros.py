"""Lets a product skip the zeros that a ReLU has left in its left operand, which are commonly half of it or more.

    %r = maximum %x, %zero                  %r = maximum %x, %zero
    %y = dot %r, %w                 ->      %y = dot %r, %w [%is_finite] {masked = 64}

Zero times an infinity or a NaN is NaN, so nothing is skipped unless the weights are finite.
"""

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import viewed, views_behind
from tflower.compiler.core.emission import emit
from tflower.compiler.core.work import likely_count
from tflower.compiler.ir.nodes import Module, Op, Value
from tflower.compiler.ir.rewriting import rewrite_module
from tflower.passes.cpu.weights import constant_behind, is_finite
from tflower.runtime import dtypes

_STRETCHES = (64, 56, 48, 40, 32)
_FEWEST_COLUMNS = 48
_FEWEST_ROWS = 64
"""That repay checking and packing weights which are not constant."""
_DEEPEST = 1 << 16
"""The sums of its stretches are added in float32."""


def mask_zeros(module: Module) -> None:
    rewrite_module(module, _masked)


def _masked(op: Op) -> Value | None:
    if op.kind is not p.DOT or op.attrs.keys() != {"batch", "depth"} or op.attrs["batch"] or not op.attrs["depth"]:
        return None
    (a, b), depth = op.operands, op.attrs["depth"]
    if a.dtype is not dtypes.float32 or not _is_rectified(a) or not all(map(_keeps_rows, views_behind(a))):
        return None
    if b.rank != depth + 1 or not (size := b.static_size):
        return None
    channels, columns = b.shape[-2:]
    assert isinstance(channels, int) and isinstance(columns, int)
    stretch = next((steps for steps in _STRETCHES if channels % steps == 0), None)
    if stretch is None or columns < _FEWEST_COLUMNS or size > _DEEPEST * columns:
        return None
    if constant_behind(b) is None and likely_count(a.shape[:-depth]) < _FEWEST_ROWS:
        return None
    return emit(p.DOT, [a, b], a.dtype, op.result.shape, [is_finite(b)], **op.attrs, masked=stretch)


def _is_rectified(x: Value, depth: int = 6) -> bool:
    """Though it be clipped, padded, pooled or joined to others."""
    op = viewed(x).op
    if op is None or not depth:
        return False
    if op.kind is p.MAXIMUM:
        return any(core.uniform_value(y) == 0 for y in op.operands)
    is_pooling = op.attrs.get("combiner") == "max" and op.kind is p.REDUCE and op.operand.defined_by(p.WINDOW)
    parts = op.operands if op.kind is p.CONCAT else op.operands[:1]
    return bool(is_pooling or op.kind in (p.MINIMUM, p.PAD, p.CONCAT)) and all(
        _is_rectified(y, depth - 1) for y in parts
    )


def _keeps_rows(view: Op) -> bool:
    """Whether neighbours along the last axis stay side by side."""
    if view.result.shape[-1:] == (1,):  # A reshape may drop that axis, and leave another last.
        return view.kind is p.RESHAPE
    if view.kind is p.WINDOW:
        return bool(view.attrs["axis"] + len(view.attrs["strides"]) < view.operand.rank)
    return view.kind is p.RESHAPE or (view.kind is p.SLICE and view.indices[-1] == 1)
