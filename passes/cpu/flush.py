"""Spells out the flushing of denormals, for a target whose processor has no mode for it.

    %y = multiply %x, %w        ->      %y = flush (multiply (flush %x), %w)

A value that arithmetic has made, or a constant that has no denormal, is not flushed again. Nor is one that is only
added to a bias, where a denormal makes no difference.
"""

import numpy as np

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import viewed
from tflower.compiler.core.emission import emit
from tflower.compiler.ir.nodes import Module, Op, Trait, Value
from tflower.compiler.ir.rewriting import rewrite
from tflower.runtime import dtypes

_MAY_UNDERFLOW = {
    p.ADD,
    p.SUBTRACT,
    p.MULTIPLY,
    p.MULTIPLY_ADD,
    p.DIVIDE,
    p.REMAINDER,
    p.DOT,
    p.REDUCE,
    p.SCAN,
    p.FFT,
    p.CONVERT,
}
_READ_AS_NUMBERS = {*_MAY_UNDERFLOW, *p.COMPARISONS, p.MINIMUM, p.MAXIMUM, p.FLOOR, p.CEIL, p.SQRT}
_MOVES = {p.NEGATE, p.ABS, p.SELECT, p.PAD, p.CONCAT, p.GATHER}
_WIDE_FLOATS = (dtypes.float32, dtypes.float64)


def flush_denormals(module: Module) -> None:
    for function in module.functions.values():
        rewrite(function.body, _Flusher().replace)


def _with_operands(op: Op, operands: list[Value]) -> Value:
    assert isinstance(op.kind, p.Primitive)
    return emit(op.kind, operands, op.result.dtype, op.result.shape, op.indices, **op.attrs)


def _flushed(x: Value) -> Value:
    """A product keeps NaN, and the sign of zero."""
    return x * core.convert(core.abs_(x) >= float(np.finfo(x.dtype.numpy).tiny), x.dtype)


def _absorbs_denormals(x: Value) -> bool:
    """Whether it is a constant so large that a denormal added to it is lost, and no sum with it is a denormal."""
    known = viewed(x).known
    limits = np.finfo(x.dtype.numpy)
    return known is not None and bool((np.abs(known) >= 8 * limits.tiny / limits.eps).all())


class _Flusher:
    def __init__(self) -> None:
        self._clean: set[Value] = set()  # Known to hold no denormal.
        self._unflushed: dict[Value, Value] = {}

    def replace(self, op: Op) -> Value | None:
        if op.kind not in _READ_AS_NUMBERS or all(x.dtype not in _WIDE_FLOATS for x in op.operands):
            is_move = op.kind in _MOVES or op.kind is p.CONVERT or op.kind.traits & Trait.VIEW
            if is_move and all(map(self._is_clean, op.operands)):
                self._clean.add(op.result)
            return None
        if op.kind in (p.ADD, p.SUBTRACT) and any(map(_absorbs_denormals, op.operands)):
            result = _with_operands(op, [self._as_it_was(x) for x in op.operands])
        else:
            result = _with_operands(op, [self._operand(x) for x in op.operands])
            if op.kind in _MAY_UNDERFLOW and result.dtype in _WIDE_FLOATS:
                plain, result = result, _flushed(result)
                self._unflushed[result] = plain
        self._clean.add(result)
        return result

    def _as_it_was(self, x: Value) -> Value:
        if reshape := x.defined_by(p.RESHAPE):
            return core.reshape(self._as_it_was(reshape.operand), x.shape)
        return self._unflushed.get(x, x)

    def _is_clean(self, x: Value) -> bool:
        if x.known is not None and x.dtype in _WIDE_FLOATS and x not in self._clean:
            return np.array_equal(p.flush(x.known), x.known, equal_nan=True)
        return x in self._clean or x.dtype not in _WIDE_FLOATS

    def _operand(self, x: Value) -> Value:
        """What lies behind a view or a pad is flushed, so that a product still reads it through them."""
        if self._is_clean(x):
            return x
        if x.known is not None:
            return core.constant(p.flush(x.known), x.dtype)
        if x.op and (x.op.kind is p.PAD or x.op.kind.traits & Trait.VIEW):
            return _with_operands(x.op, [self._operand(source) for source in x.op.operands])
        return _flushed(x)
