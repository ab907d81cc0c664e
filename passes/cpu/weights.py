"""The constant operands of products."""

import numpy as np

from tflower.compiler.core import primitives as p
from tflower.compiler.core.emission import evaluate
from tflower.compiler.ir.nodes import Value
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array

FEWEST_NARROWED = 1 << 14
"""Elements. Fewer stay in the cache whatever their size."""


def constant_behind(x: Value) -> Array | None:
    """A constant, also behind views that only rearrange it."""
    if x.known is not None or x.op is None or x.op.kind not in (p.RESHAPE, p.TRANSPOSE, p.SLICE):
        return x.known
    source = constant_behind(x.op.operand) if len(x.op.uses()) == 1 else None
    return None if source is None else evaluate(x.op, p.Site.of(x.op), [source])


def as_bfloat16(weights: Array) -> Array | None:
    """Many float32 weights in half the bytes, if that loses nothing. It is a view of their upper halves."""
    if weights.dtype != np.float32 or weights.size < FEWEST_NARROWED:
        return None
    low, high = np.moveaxis(weights[..., None].view(np.uint16), -1, 0)
    if low.flat[:256].any() or low.any():
        return None
    halves: Array = high.view(dtypes.bfloat16.numpy)
    return halves
