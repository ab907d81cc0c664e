"""The weights of products: whether they are constant or finite, and the layouts of those that are constant."""

import math
from collections.abc import Hashable

import numpy as np

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import viewed, views_behind
from tflower.compiler.core.emission import evaluate
from tflower.compiler.ir.nodes import INDEX, Dim, Op, Value
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.runtime.os.spilling import evict

FEWEST_NARROWED = 1 << 14
"""Elements. Fewer stay in the cache whatever their size."""
_BYTES_AT_A_TIME = 1 << 24


def constant_behind(x: Value) -> Array | None:
    """A constant, also behind views that only rearrange it."""
    if x.known is not None or x.op is None or x.op.kind not in (p.RESHAPE, p.TRANSPOSE, p.SLICE):
        return x.known
    source = constant_behind(x.op.operand) if len(x.op.uses()) == 1 else None
    return None if source is None else evaluate(x.op, p.Site.of(x.op), [source])


def checked_for(x: Value) -> Value:
    """The smallest tensor behind `x` that has all its elements."""
    return next((view.result for view in views_behind(x) if view.kind is p.SLICE), viewed(x))


def is_finite(x: Value) -> Dim:
    """1 or 0. A sum that overflows only costs time."""
    if (weights := constant_behind(checked := checked_for(x))) is not None:
        return int(np.isfinite(weights).all())
    return core.scalar(core.abs_(core.reduce(checked, "sum")) < math.inf, INDEX.dtype)


class Packer:
    """Lays constant weights out in panels, once for all the products that read them."""

    def __init__(self) -> None:
        self._done: dict[Hashable, tuple[Array, Array]] = {}  # The source is kept, so that its address stays its own.

    def __call__(self, weights: Array, pack: Op) -> Array:
        key = weights.ctypes.data, weights.dtype, weights.shape, weights.strides, pack.result.shape
        if key not in self._done:
            self._done[key] = weights, _in_panels(weights, p.Site.of(pack), pack.attrs["batch"])
        return self._done[key][1]


def _in_panels(weights: Array, site: p.Site, batch: int) -> Array:
    """Whole panels are a view. Else they are copied some at a time, so that a mapped source is never all in memory."""
    assert p.PACK.evaluate
    panels, breadth = site.shape[batch], site.shape[-1]
    if weights.shape[-1] == panels * breadth or weights.nbytes <= _BYTES_AT_A_TIME:
        return np.asarray(p.PACK.evaluate(site, weights, batch=batch))
    packed, step = np.empty(site.shape, weights.dtype), max(panels * _BYTES_AT_A_TIME // weights.nbytes, 1)
    for first in range(0, panels, step):
        part = packed[(*[slice(None)] * batch, slice(first, first + step))]
        columns = weights[..., first * breadth : (first + step) * breadth]
        part[...] = p.PACK.evaluate(site._replace(shape=part.shape), columns, batch=batch)
        evict(weights)
    return packed


def as_bfloat16(weights: Array) -> Array | None:
    """Many float32 weights in half the bytes, if that loses nothing. It is a view of their upper halves."""
    if weights.dtype != np.float32 or weights.size < FEWEST_NARROWED:
        return None
    low, high = np.moveaxis(weights[..., None].view(np.uint16), -1, 0)
    if low.flat[:256].any() or low.any():
        return None
    halves: Array = high.view(dtypes.bfloat16.numpy)
    return halves
