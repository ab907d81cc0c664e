"""How much work a kernel is, in instructions on single elements."""

import math
from collections.abc import Iterable, Sequence

from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import summed_sizes
from tflower.compiler.ir.nodes import Dim, Op

_LIKELY_SIZE = 256
"""A guess at a run-time dimension."""
_LIKELY_LANES = 8


def kernel_work(kernel: Op) -> float:
    return sum(map(_work, kernel.regions[0].ops))


def _work(op: Op) -> float:
    """A multiply-add in a product's tile is half an instruction, unless it waits for its weight. A store is a few."""
    if op.kind is p.DOT and "density" in op.attrs:
        columns = op.result.shape[op.operand.rank - op.attrs["depth"] :]
        return _LIKELY_LANES * sparse_cycles(op.operand.shape, op.attrs["density"], columns, _LIKELY_LANES)
    if op.kind is p.DOT:
        multiply_adds = likely_count(op.result.shape) * likely_count(summed_sizes(op))
        return max(multiply_adds, 3 * min(multiply_adds, likely_count(op.operands[1].shape))) / 2
    if op.kind in (p.REDUCE, p.STORE):
        return 4 * likely_count(op.operand.shape)
    cost = op.kind.cost if isinstance(op.kind, p.Primitive) else 0
    return cost and cost * (op.result.static_size or likely_count(op.result.shape))


def sparse_cycles(left: Sequence[Dim], density: float, columns: Sequence[Dim], lanes: int) -> float:
    """Of a product that skips zeros. A term costs a mispredicted branch, and a load from afar for each vector."""
    return likely_count(left) * (2 / lanes + density * (30 + 2 * likely_count(columns) / lanes))


def likely_count(sizes: Iterable[Dim]) -> int:
    return math.prod([size if isinstance(size, int) else _LIKELY_SIZE for size in sizes])
