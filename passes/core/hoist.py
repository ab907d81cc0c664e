"""Moves work that is the same in every iteration of a loop to before it.

Only pure primitives with fixed shapes and indices move: they cannot fail, so it is harmless if the loop never runs.
"""

from tflower.compiler.core import primitives as p
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import CONSTANT, WHILE, Block, Module, Op, Trait, Value
from tflower.compiler.ir.rewriting import Substitution, rewrite_module


def hoist(module: Module) -> None:
    def lift(op: Op) -> None:
        for region in op.regions if op.kind is WHILE else ():
            _lift_from(region)

    rewrite_module(module, lift)


def _lift_from(region: Block) -> None:
    """What costs nothing when fused stays, and is copied out for whatever else needs it there."""
    varying: set[Value] = set(region.params)
    free: dict[Value, Op] = {}
    copies, staying = Substitution(), []

    def copy_out(value: Value) -> None:
        if op := free.pop(value, None):
            for operand in op.operands:
                copy_out(operand)
            current().append(copies.copy_op(op))

    for op in region.ops:
        if not _is_movable(op) or not varying.isdisjoint(op.operands):
            varying.update(op.results)
        elif op.kind.traits & Trait.VIEW or op.kind in (CONSTANT, p.IOTA):
            free[op.result] = op
        else:
            for operand in op.operands:
                copy_out(operand)
            copies.apply(op)
            current().append(op)
            continue
        staying.append(op)
    region.ops = staying


def _is_movable(op: Op) -> bool:
    is_pure = op.kind is CONSTANT or (isinstance(op.kind, p.Primitive) and op.kind.evaluate and op.results)
    is_fixed = all(v.is_static for v in (*op.operands, *op.results)) and len(op.uses()) == len(op.operands)
    return bool(is_pure) and is_fixed and all(value.binder is None for value in op.operands)
