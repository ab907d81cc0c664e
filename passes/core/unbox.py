"""A callback whose result is opened at once gives it opened, and no box is made."""

from collections.abc import Mapping
from functools import partial

from tflower.compiler.core import primitives as p
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Module, Op, Value
from tflower.compiler.ir.rewriting import count_uses, rewrite

_FARTHEST = 16
"""Ops between a callback and its `unbox`, which keeps the search short."""


def unbox_callbacks(module: Module) -> None:
    for function in module.functions.values():
        if any(op.kind is p.UNBOX for op in function.body.walk()):
            rewrite(function.body, partial(_absorb, count_uses(function.body)))


def _absorb(uses: Mapping[Value, int], op: Op) -> Value | None:
    if op.kind is not p.UNBOX or uses.get(op.operand) != 1 or op.result.free_dims():
        return None
    boxed = op.operand
    if not boxed.op or boxed.op.kind not in p.CALLBACKS or boxed.op not in current().block.ops[-_FARTHEST:]:
        return None
    boxed.retype(op.result.type.erased())
    return boxed.bind_unknown_dims()
