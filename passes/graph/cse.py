"""Common subexpression elimination: an op that repeats an earlier one in scope is replaced by it."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from tflower.compiler.core import primitives as p
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.effects import Effects
from tflower.compiler.ir.nodes import Module, Op, Value
from tflower.compiler.ir.rewriting import rewrite_module
from tflower.runtime import dtypes

_LARGEST_COMPARED = 1 << 14
"""Bytes. Larger constants are equal only if they are one array."""
_FREE_ONLY_IF_FUSED = (p.WINDOW, p.PAD)
"""Kernels do not reach into other blocks, so to share one of these with a region would be to store it."""


def cse(module: Module) -> bool:
    effects = Effects(module)

    def merge(op: Op) -> Sequence[Value] | None:
        """Most ops are the first of their kind on their operands, and need no closer look until a second comes."""
        builder = current()
        outline = op.kind, op.operands, builder if op.kind in _FREE_ONLY_IF_FUSED else None
        first: Op | None = builder.recall(outline) if op.operands else None
        if op.operands and first is None:
            builder.remember(outline, op)
            return None
        if op.regions or not effects.is_repeatable(op) or _starts_a_list(op):
            return None
        details = _details(op)
        earlier: Op | None = first if first and _details(first) == details else builder.recall((outline, details))
        if earlier is None:
            builder.remember((outline, details), op)
        return earlier.results if earlier else None

    return not module.is_fused and rewrite_module(module, merge)


def _details(op: Op) -> Hashable:
    types = [result.type.erased() if result.bound_dims() else result.type for result in op.results]
    return op.indices, frozenset(zip(op.attrs, map(_comparable, op.attrs.values()))), tuple(types)


def _starts_a_list(op: Op) -> bool:
    """Lowering learns a list's element type from all its uses, so equal new lists must stay apart."""
    is_list = dtypes.variant in [result.type.dtype for result in op.results]
    return is_list and all(operand.dtype is not dtypes.variant for operand in op.operands)


def _comparable(attribute: Any) -> Hashable:
    """Equal only if the bits are: 0.0 is not -0.0, and NaN is NaN."""
    if isinstance(attribute, np.ndarray):
        if attribute.nbytes > _LARGEST_COMPARED:
            return id(attribute)
        return (
            attribute.dtype,
            attribute.shape,
            tuple(attribute.flat) if attribute.dtype == object else attribute.tobytes(),
        )
    if isinstance(attribute, tuple | list):
        return tuple(map(_comparable, attribute))
    return attribute.hex() if isinstance(attribute, float) else attribute
