"""Runs a chain of kernels one strip of its tensors at a time, so that what they hand each other stays in the cache.

A strip is a stretch of the first long axis: an image of a batch, a head of attention, some rows of a matrix. Strips do
not depend on each other, so each thread takes whole ones, and waits for no other between kernels.

    %h = kernel %x, %w { ... } : f32[64, 4096]          %y = strips %x, %w, %v [8] (%x1: f32[8, 512], %w1, %v1) {
    %y = kernel %h, %v { ... } : f32[64, 512]     ->      %h = kernel %x1, %w1 { ... } : f32[8, 4096]
                                                          %y1 = kernel %h, %v1 { ... } : f32[8, 512] }

What looks across the strips, as the sum of a weight's partial gradients does, is moved after the chain. So a whole
forward and backward pass over a large batch can be one chain.

Where the axis has no suitable divisor, the last strip moves back and computes some rows again. Sums leave those out.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tflower.compiler.core import primitives as p
from tflower.compiler.core.cuts import Cut, Portion
from tflower.compiler.ir.nodes import CONSTANT, FUSED, INDEX, KERNEL, STRIPS, Block, Module, Op, Type, Value
from tflower.compiler.ir.rewriting import count_uses
from tflower.passes.cpu.ordering import is_pure, may_overtake_kernels
from tflower.runtime import dtypes

_MOST_SHARED = 1 << 19
"""Bytes of weights that a kernel may read anew for each strip, unless the strip itself is larger."""
_LEAST_SAVED = 1 << 21
"""Bytes. Less traffic between the kernels stays in the caches anyway."""
_LEAST_GAIN = 2
"""Times the traffic that remains. Strips balance the threads' load less well, and share less code, than kernels."""
_ASSUMED_COUNT = 8
"""Stands in for a number of strips that is left to run time."""
_FEWEST_ROWS, _MOST_WASTE = 64, 1.05
"""Of a product in a strip: rows to share each load of the weights, and the rows of its tiles over those."""


def cut_into_strips(module: Module, strip_bytes: int) -> None:
    """`strip_bytes` is what one kernel should read and write of a strip."""
    for function in module.functions.values():
        _cut_in(function.body, count_uses(function.body), strip_bytes)


def _cut_in(block: Block, uses: Counter[Value], strip_bytes: int) -> None:
    """A chain stays open while other ops go by. Those that need it wait, until a kernel that might join needs them."""
    ops: list[Op] = []
    chain = _Chain(strip_bytes)
    for op in block.ops:
        for region in op.regions if op.kind not in FUSED else ():
            _cut_in(region, uses, strip_bytes)
        cut = Cut.of(op) if op.kind is KERNEL and (chain.cuts or _may_be_large(op, strip_bytes)) else None
        portions = [portion for portion in cut.portions if _is_efficient(cut, portion)] if cut else []
        if cut and chain.admit(cut, portions):
            continue
        needs_chain = chain.is_needed_by(op)
        if needs_chain and not portions and is_pure(op):
            chain.wait(op)
            continue
        if portions or needs_chain or not may_overtake_kernels(op):
            ops += chain.finish(uses)
            chain = _Chain(strip_bytes)
        if not (cut and chain.admit(cut, portions)):
            ops.append(op)
    block.ops = ops + chain.finish(uses)


def _may_be_large(kernel: Op, strip_bytes: int) -> bool:
    values = (*kernel.operands, *kernel.results)
    return any(v.static_size is None or v.static_size * v.dtype.size > strip_bytes for v in values)


def _is_efficient(cut: Cut, portion: Portion) -> bool:
    """Every strip reads all that is not cut, and has a last tile that may repeat rows."""
    if cut.shared_bytes > max(_MOST_SHARED, cut.strip_bytes(portion)):
        return False
    for dot in (op for op in cut.region.ops if op.kind is p.DOT and "tile" in op.attrs):
        if cut.axes.get(dot.result, 0) >= dot.attrs["batch"] and "block" not in dot.attrs:
            rows, height = math.prod(cut.shape(dot.result, portion)[dot.attrs["batch"] : -1]), dot.attrs["tile"][0]
            done = rows if "masked" in dot.attrs else -(-rows // height) * height
            if rows < _FEWEST_ROWS or done > _MOST_WASTE * rows:
                return False
    return True


def _fresh_stretches(portion: Portion) -> list[Op]:
    """Two constants with a number for each strip: where the steps start that no earlier one has, and how many."""
    assert isinstance(portion.whole, int)
    lengths = np.minimum(np.arange(portion.whole, 0, -portion.length, dtype=np.int64), portion.length)
    return [Op(CONSTANT, (), [Type(dtypes.int64, x.shape)], {"value": x}) for x in (portion.length - lengths, lengths)]


@dataclass
class _Chain:
    """`portions` are those that suit all the kernels, the largest first."""

    strip_bytes: int
    cuts: list[Cut] = field(default_factory=list)
    portions: Sequence[Portion] = ()
    results: set[Value] = field(default_factory=set)
    _widest: Cut | None = None
    _in_order: list[Op] = field(default_factory=list)  # The kernels, and the ops that wait for them.
    _late: set[Value] = field(default_factory=set)  # What those ops give.

    def is_needed_by(self, op: Op) -> bool:
        return not self.results.isdisjoint(op.operands) or self._follows_waiting(op)

    def _follows_waiting(self, op: Op) -> bool:
        return bool(self._late) and not self._late.isdisjoint([*op.uses(), *op.captures()])

    def wait(self, op: Op) -> None:
        self._in_order.append(op)
        self._late.update(op.results)

    def _best(self, cut: Cut, portions: Sequence[Portion]) -> Portion:
        """The fewest strips that fit the cache, or else the most there can be."""
        return next((portion for portion in portions if cut.strip_bytes(portion) <= self.strip_bytes), portions[-1])

    def admit(self, cut: Cut, portions: Sequence[Portion]) -> bool:
        """Neither the kernel nor the chain may be left with strips much larger than it would have by itself."""
        common = [portion for portion in portions if portion in self.portions] if self.cuts else portions
        if not common or not self.results.isdisjoint(cut.shared) or self._follows_waiting(cut.kernel):
            return False
        widest = self._widest or cut
        for one, own in ((cut, portions), (widest, self.portions or portions)):
            if one.strip_bytes(common[-1]) > 2 * max(self.strip_bytes, one.strip_bytes(own[-1])):
                return False
        self.cuts.append(cut)
        self._in_order.append(cut.kernel)
        self.results.update(cut.kernel.results)
        self.portions, self._widest = common, max(widest, cut, key=lambda one: one.strip_bytes(common[-1]))
        return True

    def finish(self, uses: Counter[Value]) -> list[Op]:
        kernels = [cut.kernel for cut in self.cuts]
        if len(kernels) < 2 or self._widest is None:
            return self._in_order
        portion = self._best(self._widest, self.portions)
        inner_uses = Counter(operand for kernel in kernels for operand in kernel.operands)
        operands = [x for x in dict.fromkeys(x for cut in self.cuts for x in cut.divided) if x not in self.results]
        results = [result for kernel in kernels for result in kernel.results if uses[result] > inner_uses[result]]
        if not self._is_worthwhile(self._widest, portion, [*operands, *results]):
            return self._in_order
        tables = _fresh_stretches(portion) if any(cut.uneven_sums for cut in self.cuts) else []
        strips = {table.result: Value(INDEX) for table in tables}
        operands, fresh = [*operands, *strips], list(strips.values())
        ops = [cut.for_a_strip(portion, strips, fresh) for cut in self.cuts]
        region = Block([strips[x] for x in operands], ops, [strips[x] for x in results])
        _cut_in(region, count_uses(region), self.strip_bytes)
        tables += [op for op in region.ops if op.kind is CONSTANT]  # Of the strips within.
        region.ops = [op for op in region.ops if op.kind is not CONSTANT]
        waiting = [op for op in self._in_order if not self._late.isdisjoint(op.results)]
        whole = Op(STRIPS, operands, (), indices=[portion.strips], regions=[region], node=kernels[-1].node)
        return [*tables, whole.take_over(results), *waiting]

    def _is_worthwhile(self, widest: Cut, portion: Portion, outer: Sequence[Value]) -> bool:
        """Whether most of the kernels' traffic is among themselves, and would have left the cache."""
        sizes = [cut.sizes(portion) for cut in self.cuts]
        of_each = {value: size for touched in sizes for value, size in touched.items()}
        remaining = sum(of_each[value] for value in outer)
        saved = sum(size for touched in sizes for size in touched.values()) - remaining
        strips = portion.strips if isinstance(portion.strips, int) else _ASSUMED_COUNT
        is_large = widest.strip_bytes(portion) * strips >= 2 * self.strip_bytes and saved * strips > _LEAST_SAVED
        return is_large and saved >= _LEAST_GAIN * remaining
