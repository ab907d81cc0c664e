"""Joins neighbouring kernels that work row by row, so that each row goes through all of them while it is in the cache.

This is what makes softmax and normalisation read their input once. A result that only the joined kernel uses shrinks
to one row on the stack, while there is room. If all are pointwise, as the parts of an optimizer's update are, a row is
one element.

    %m = kernel %x { reduce max }           %y = kernel %x {rows = 1} {
    %e = kernel %x, %m { subtract, exp }      %m = store (reduce max)       // One number for each row.
    %s = kernel %e { reduce sum }       ->    %e = store (subtract, exp)    // One row, on the stack.
    %y = kernel %e, %s { divide }             %s = store (reduce sum)
                                              %y = store (divide) }
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import cast

from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import is_pointwise, long_axes, reduces_rows, sources
from tflower.compiler.ir.nodes import CALL, FUSED, KERNEL, Block, Dim, Module, Op, Value, owner
from tflower.compiler.ir.rewriting import Substitution, count_uses
from tflower.passes.fusion.budget import Budget
from tflower.passes.fusion.fuse import stored_reduction

_SHORTEST_ROW, _LONGEST_ROW = 32, 1 << 14
"""Elements. Shorter rows would waste vectors, longer ones the cache."""
_FEWEST_ROWS = 4
_MOST_KERNELS = 12
_MOST_POINTWISE_OPS = 96
"""The kernels of a longer chain are better apart, where those that repeat share their code."""
_STACK_BYTES = 32 << 10
"""For the rows of one kernel, which must run on a thread with a stack of 128 KiB."""


def fuse_rows(module: Module) -> None:
    budget = Budget()
    for function in module.functions.values():
        _join_in(function.body, count_uses(function.body), budget)


def _sizes(value: Value) -> list[Dim]:
    return [size for size in value.shape if size != 1]


def _row_length(value: Value, rows: int) -> float:
    rest = _sizes(value)[rows:]
    return math.prod(cast(list[int], rest)) if all(isinstance(size, int) for size in rest) else math.inf


def _vectorised(kernel: Op) -> Value:
    """The value along whose last axis the kernel's vectors lie."""
    reductions = (op for op in kernel.regions[0].ops if op.kind is p.REDUCE and reduces_rows(op))
    return next((op.operand for op in reductions), kernel.result)


def _aligned_axes(kernel: Op) -> dict[Value, int]:
    """For each operand: how many of its leading axes are indexed just as the result's are."""
    (region,) = kernel.regions
    aligned = {region.results[0]: len(_sizes(region.results[0]))}
    for op in reversed(region.ops):
        for position, operand in enumerate(op.operands):
            axes = sources(op, position)
            pairs = zip(long_axes(op.result.shape)[: aligned.get(op.result, 0)], long_axes(operand.shape))
            count = next((n for n, (a, b) in enumerate([*pairs, (None, 0)]) if a is None or axes[a] != b))
            aligned[operand] = min(count, aligned.get(operand, count))
    return {operand: aligned.get(param, 0) for operand, param in zip(kernel.operands, region.params)}


@dataclass
class _Group:
    kernels: list[Op] = field(default_factory=list)
    rows: int = 0  # How many leading axes, of those longer than 1, all the kernels share.
    results: list[Value] = field(default_factory=list)
    is_flat: bool = True  # Whether its kernels are pointwise.
    ops: list[Op] = field(default_factory=list)  # Within them.
    touched: set[Value] = field(default_factory=set)  # The tensors that they read or write.

    def _add(self, kernel: Op, rows: int, is_flat: bool) -> None:
        self.kernels.append(kernel)
        self.results.append(kernel.result)
        self.ops += kernel.regions[0].ops
        self.touched.update([x for x in (*kernel.operands, kernel.result) if x.shape])
        self.rows, self.is_flat = rows, is_flat

    def admit(self, kernel: Op) -> bool:
        if self.kernels and (len(self.kernels) == _MOST_KERNELS or self.touched.isdisjoint(kernel.operands)):
            return False
        is_short = len(self.ops) + len(kernel.regions[0].ops) <= _MOST_POINTWISE_OPS
        is_flat = self.is_flat and is_short and is_pointwise(kernel.regions[0])
        if not self.kernels:
            self._add(kernel, len(_sizes(kernel.result)), is_flat)
            return True
        shared = zip(_sizes(self.kernels[0].result), _sizes(kernel.result))
        rows = min(self.rows, next((n for n, (a, b) in enumerate([*shared, (0, 1)]) if a != b)))
        walked = [] if is_flat else [_vectorised(other) for other in (*self.kernels, kernel)]
        while rows and walked and max(_row_length(value, rows) for value in walked) < _SHORTEST_ROW:
            rows -= 1
        if rows and any(x in self.results for x in kernel.operands):
            rows = min([rows, *(count for value, count in _aligned_axes(kernel).items() if value in self.results)])
        count = math.prod(size if isinstance(size, int) else _FEWEST_ROWS for size in _sizes(kernel.result)[:rows])
        unchecked = (kernel.result, *(self.results if rows < self.rows else ()))
        if count < _FEWEST_ROWS or any(_row_length(value, rows) > _LONGEST_ROW for value in unchecked):
            return False
        self._add(kernel, rows, is_flat)
        return True

    def joined(self, uses: Counter[Value], budget: Budget) -> list[Op]:
        if len(self.kernels) < 2 or not budget.allows(self.ops):
            return self.kernels
        inner_uses = Counter(operand for kernel in self.kernels for operand in kernel.operands)
        operands = [operand for operand in inner_uses if operand not in self.results]
        region, copies = Block([operand.twin() for operand in operands]), Substitution()
        copies.rename(operands, region.params)
        for kernel in self.kernels:
            (part,) = kernel.regions
            copies.rename(part.params, [copies[operand] for operand in kernel.operands])
            region.ops += map(copies.copy_op, part.ops)
            copies.rename(kernel.results, [copies[part.results[0]]])
        on_stack = self._fitting([result for result in self.results if uses[result] == inner_uses[result]])
        results = [result for result in self.results if result not in on_stack]
        region.results = [copies[result] for result in results]
        joined = Op(KERNEL, operands, (), {"rows": self.rows}, regions=[region], node=self.kernels[-1].node)
        return [joined.take_over(results)]

    def _fitting(self, values: list[Value]) -> set[Value]:
        """Those whose rows fit on the stack together, the shortest first."""
        sizes = {value: _row_length(value, self.rows) * value.dtype.size for value in values}
        values = sorted(values, key=sizes.__getitem__)
        return {x for x, total in zip(values, accumulate(map(sizes.__getitem__, values))) if total <= _STACK_BYTES}


def _is_loop_nest(op: Op) -> bool:
    if op.kind is not KERNEL or "rows" in op.attrs or not _sizes(op.result):
        return False
    return not any(inner.kind in (p.DOT, p.CONCAT, p.PACK, p.WINDOW) for inner in op.regions[0].ops)


def _with_siblings_together(ops: list[Op]) -> list[Op]:
    """Moves a sum over blocks up to the last one of its kind that reads the same tensor, if its operands are ready."""
    places: dict[Op | None, int] = {}
    latest: dict[Hashable, int] = {}
    for place, op in enumerate(ops):
        if (reduction := stored_reduction(op)) and reduction.attrs.get("block"):
            forms = [(x, *reduction.attrs.values()) for x in op.operands if x.type == reduction.operand.type]
            ready = max(places.get(owner(x).op, -1) for x in op.uses() + op.captures()) if forms else place
            place = next((latest[form] for form in forms if latest.get(form, -1) > ready), place)
            latest |= dict.fromkeys(forms, place)
        places[op] = place
    return sorted(ops, key=places.__getitem__)


def _join_in(block: Block, uses: Counter[Value], budget: Budget) -> None:
    """Kernels are pure, so a group may wait while other ops go by, until one of them needs it.

    It does not wait past an op that may change a tensor in place: if it still had to read that, the op would copy it.
    """
    ops: list[Op] = []
    group = _Group()
    for op in _with_siblings_together(block.ops):
        for region in op.regions if op.kind not in FUSED else ():
            _join_in(region, uses, budget.within(op))
        if _is_loop_nest(op) and group.admit(op):
            continue
        if op.regions or op.kind in (CALL, p.UPDATE, p.SCATTER) or not set(group.results).isdisjoint(op.operands):
            ops += group.joined(uses, budget)
            group = _Group()
        if not (_is_loop_nest(op) and group.admit(op)):
            ops.append(op)
    block.ops = ops + group.joined(uses, budget)
