"""Joins a product and the one sum that uses it into a multiply-add, which may round once.

It is decided here and not by LLVM, so that an expression that fusion repeats in two loops has the same bits in both.
"""

from collections.abc import Mapping
from functools import partial

from tflower.compiler.core import primitives as p
from tflower.compiler.core.emission import emit
from tflower.compiler.ir.nodes import Module, Op, Value
from tflower.compiler.ir.rewriting import count_uses, rewrite
from tflower.runtime import dtypes


def contract(module: Module) -> None:
    for function in module.functions.values():
        rewrite(function.body, partial(_join, count_uses(function.body)))


def _join(uses: Mapping[Value, int], op: Op) -> Value | None:
    if op.kind not in (p.ADD, p.SUBTRACT) or op.result.dtype not in (dtypes.float32, dtypes.float64):
        return None
    products = [x.defined_by(p.MULTIPLY) if uses.get(x) == 1 else None for x in op.operands]
    if all(products):
        return None  # Rounding one and not the other would break the symmetry of `a * b - b * a`.
    for position, product in enumerate(products):
        if product:
            (a, b), c = product.operands, op.operands[1 - position]
            if op.kind is p.SUBTRACT:
                a, c = (-a, c) if position else (a, -c)
            return emit(p.MULTIPLY_ADD, [a, b, c], c.dtype, c.shape)
    return None
