"""Constant folding, by the interpreter's definitions. An op that fails here is left to fail at run time."""

from collections.abc import Sequence

import numpy as np

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.emission import evaluate
from tflower.compiler.ir.builder import building
from tflower.compiler.ir.effects import EFFECTS
from tflower.compiler.ir.nodes import CONSTANT, Block, Module, Op, Trait, UnknownRank, Value
from tflower.compiler.ir.rewriting import rewrite, rewrite_module
from tflower.compiler.ops import OpDef
from tflower.compiler.ops.common.lowering import lower_op
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import OpError

DEFAULT_LIMIT = 10 << 20
_LARGEST_GROWN = 1 << 14
"""Elements. A larger result of small operands is cheaper to compute in a fused loop than to load."""
_STRETCHES = (p.BROADCAST, p.WINDOW)


def fold(module: Module, limit: int = DEFAULT_LIMIT) -> bool:
    """No new constant takes more than `limit` bytes."""
    return rewrite_module(module, _Folder(limit).replace)


class _Folder:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._views: dict[Value, Array] = {}  # Known, but stretched: not worth a constant of its own.

    def _known(self, value: Value) -> Array | None:
        return self._views.get(value) if value.known is None else value.known

    def replace(self, op: Op) -> Sequence[Value] | None:
        for operand in op.operands:
            if operand.known is None and operand not in self._views:
                return None
        if op.kind is CONSTANT or op.kind.traits & EFFECTS:
            return None
        if isinstance(op.kind, OpDef):
            arrays = self._of_node(op, op.kind)
        else:
            array = self._of_primitive(op)
            arrays = None if array is None else [array]
        if arrays is None or any(array.nbytes > self._limit for array in arrays):
            return None
        return [core.constant(array, result.dtype) for array, result in zip(arrays, op.results)]

    def _of_primitive(self, op: Op) -> Array | None:
        if not isinstance(op.kind, p.Primitive) or op.kind.evaluate is None or op.kind is p.STORE:
            return None
        result, size = op.result, op.result.static_size
        operands = [array for array in map(self._known, op.operands) if array is not None]
        if size is None or len(operands) < len(op.operands) or not all(isinstance(i, int) for i in op.indices):
            return None
        stored = sum(value.known.size for value in op.operands if value.known is not None)
        is_stretched = op.kind in _STRETCHES or (op.kind.traits & Trait.VIEW and op.operand in self._views)
        if op.kind not in _STRETCHES and max([size, *(x.size for x in operands)]) > max(stored, _LARGEST_GROWN):
            return None
        if not is_stretched and size * result.dtype.size > self._limit:
            return None
        try:
            array = evaluate(op, p.Site.of(op), operands)
        except (ValueError, IndexError):
            return None  # It stands behind a check that will fail.
        if array.shape != result.shape:
            return None
        if is_stretched:
            self._views[result] = array
        return None if is_stretched else array

    def _of_node(self, op: Op, definition: OpDef) -> list[Array] | None:
        """Lower the op on the side, and fold what that gives."""
        if not op.results or any(operand.known is None for operand in op.operands):
            return None
        block = Block()
        try:
            with building(block):
                operands = [core.constant(operand.known, operand.dtype) for operand in op.operands]
                attrs = definition.complete(op.attrs, [operand.dtype for operand in operands])
                block.results = lower_op(definition, operands, attrs)
                block.results = [core.refine(v, r.type.erased().shape) for v, r in zip(block.results, op.results)]
        except (OpError, UnknownRank, core.NeedsConstant):
            return None
        side = _Folder(max(self._limit, DEFAULT_LIMIT))
        rewrite(block, side.replace)
        checks = [inner for inner in block.walk() if inner.kind.traits & (Trait.CHECKS | Trait.WRITES)]
        if not all(check.kind is p.CHECK and np.all(check.operand.known) for check in checks):
            return None
        arrays = [array for array in map(side._known, block.results) if array is not None]
        return arrays if len(arrays) == len(op.results) else None
