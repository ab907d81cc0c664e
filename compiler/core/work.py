"""How much work a kernel is, in instructions on single elements."""

import math
from collections.abc import Iterable

from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import summed_sizes
from tflower.compiler.ir.nodes import Dim, Op

_LIKELY_SIZE = 256
"""A guess at a run-time dimension."""


def kernel_work(kernel: Op) -> float:
    return sum(map(_work, kernel.regions[0].ops))


def _work(op: Op) -> float:
    """A multiply-add in a product's tile is half an instruction, unless it waits for its weight. A store is a few."""
    if op.kind is p.DOT:
        multiply_adds = likely_count(op.result.shape) * likely_count(summed_sizes(op))
        return max(multiply_adds, 3 * min(multiply_adds, likely_count(op.operands[1].shape))) / 2
    if op.kind in (p.REDUCE, p.STORE):
        return 4 * likely_count(op.operand.shape)
    return likely_count(op.result.shape) * op.kind.cost if isinstance(op.kind, p.Primitive) else 0


def likely_count(sizes: Iterable[Dim]) -> int:
    return math.prod([size if isinstance(size, int) else _LIKELY_SIZE for size in sizes])
