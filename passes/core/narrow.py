"""Computes only the part of a product that a slice keeps, where nothing else needs the rest.

    %d = dot %x, %w : f32[40, 100]                  %row = slice %x [39, 0] : f32[1, 8]
    %e = exp %d                             ->      %d = dot %row, %w : f32[1, 100]
    %y = slice %e [39, 0] : f32[1, 100]             %y = exp %d

A language model's last logits are such a slice. So is the gradient of a recurrence's state, beside that of its input.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.emission import emit
from tflower.compiler.ir.nodes import Block, Dim, Module, Op, Trait, Value
from tflower.compiler.ir.rewriting import count_uses, rewrite_module
from tflower.passes.graph.prune import prune

_MOST_KEPT = 0.9
_FARTHEST = 8
"""Ops between a slice and the farthest of its products."""


def narrow_products(module: Module) -> None:
    found: set[Op] = set()
    for function in module.functions.values():
        _find(function.body, count_uses(function.body), found)
    if found:
        rewrite_module(module, partial(_narrow, found))
        prune(module)


def _find(block: Block, uses: Counter[Value], found: set[Op]) -> None:
    """The products that have one user, and the ops of the same block that lead on from them to a slice."""
    distances: dict[Value, float] = {}
    for op in block.ops:
        for region in op.regions:
            _find(region, uses, found)
        distance = max((distances[x] for x in op.operands if x in distances and uses[x] == 1), default=math.inf)
        if op.kind is p.DOT and op.attrs.keys() == {"batch", "depth"}:
            distances[op.result] = 0
        elif distance <= _FARTHEST and op.kind is p.SLICE and _keeps_little(op):
            pending = [op]
            while pending:
                found.add(step := pending.pop())
                if step.kind is not p.DOT:
                    pending += (x.op for x in step.operands if x.op and x in distances and uses[x] == 1)
        elif distance < _FARTHEST and (op.kind.traits & Trait.ELEMENTWISE or _regroups_rows(op)):
            distances[op.result] = distance + 1


def _keeps_little(op: Op) -> bool:
    steps = op.indices[op.result.rank :]
    return set(steps) == {1} and math.prod(map(_share, op.result.shape, op.operand.shape)) <= _MOST_KEPT


def _share(kept: Dim, whole: Dim) -> float:
    """Of an axis. Where a size waits for run time, only a single element is surely little."""
    if kept == whole or whole == 0:
        return 1
    if isinstance(kept, int) and isinstance(whole, int):
        return kept / whole
    return 0 if kept == 1 else 1


def _regroups_rows(op: Op) -> bool:
    """Whether it reshapes a product with a matrix, and leaves the columns."""
    dot = op.operand.defined_by(p.DOT) if op.kind is p.RESHAPE else None
    if dot is None or (dot.attrs["batch"], dot.attrs["depth"], dot.operands[1].rank) != (0, 1, 2):
        return False
    return op.result.shape[-1:] == dot.result.shape[-1:] != (0,)


def _narrow(found: set[Op], op: Op) -> Value | None:
    def part(x: Value, starts: Sequence[Dim], shape: Sequence[Dim]) -> Value:
        if x.op is None or x.op not in found:
            return core.slice_(x, starts, shape)
        if x.op.kind is p.DOT:
            a, b = x.op.operands
            return _of_product(a, b, x.op.attrs["batch"], x.op.attrs["depth"], starts, shape)
        if x.op.kind is p.RESHAPE and (dot := x.op.operand.op):
            a, b = dot.operands
            return _of_product(core.reshape(a, (*x.shape[:-1], a.shape[-1])), b, 0, 1, starts, shape)
        assert isinstance(x.op.kind, p.Primitive)
        return emit(x.op.kind, [part(y, starts, shape) for y in x.op.operands], x.dtype, shape, **x.op.attrs)

    is_found = op.kind is p.SLICE and op in found
    return part(op.operand, op.indices[: op.result.rank], op.result.shape) if is_found else None


def _of_product(a: Value, b: Value, batch: int, depth: int, starts: Sequence[Dim], shape: Sequence[Dim]) -> Value:
    end, inner, zeros = a.rank - depth, a.shape[a.rank - depth :], [0] * depth
    a = core.slice_(a, [*starts[:end], *zeros], [*shape[:end], *inner])
    b = core.slice_(b, [*starts[:batch], *zeros, *starts[end:]], [*shape[:batch], *inner, *shape[end:]])
    return core.dot(a, b, batch, depth)
