"""Which ops may change places with kernels."""

from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import CONSTANT, KERNEL, Op, Trait


def is_pure(op: Op) -> bool:
    return op.kind in (KERNEL, CONSTANT) or bool(op.kind.traits & (Trait.ELEMENTWISE | Trait.VIEW))


def may_overtake_kernels(op: Op) -> bool:
    """Those that it does not need. An op that changes a tensor in place would have to copy it for them."""
    return is_pure(op) or op.kind in (p.CHECK, p.VARIABLE, p.LIST_GET)
