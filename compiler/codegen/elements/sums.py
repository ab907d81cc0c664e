"""Loops that add up very many float32 terms.

A running float32 sum loses the low bits of each term once it is much larger than they are. So every so often the sums
are carried over into float64, and start again from zero. A loop that turns out short pays one test.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import indexing
from tflower.compiler.codegen.elements.indexing import Index
from tflower.compiler.codegen.llvm import BOOL, F32, F64, Reg, Variable

_STEPS = 1024
"""Between two carries."""


def is_long(sizes: Sequence[Reg], steps: int = _STEPS) -> bool:
    """Whether loops of these sizes may need a carry."""
    return any(size.number is None for size in sizes) or math.prod(size.number for size in sizes) > 2 * steps


@contextmanager
def summing_nest(sizes: Sequence[Reg], sums: Sequence[Variable], steps: int = _STEPS) -> Iterator[list[Index]]:
    """`loop_nest`, for a body that adds to `sums`, which all have one type."""
    if not sums or not is_long(sizes, steps) or sums[0].ty.times(1) != F32:
        with indexing.loop_nest(sizes) as index:
            yield index
        return
    carried, pending, last = _Carried(sums), Variable(0), sizes[-1]
    is_cut = last.number is None or last.number > steps
    with indexing.loop_nest([*sizes[:-1], llvm.ceil_divide(last, steps) if is_cut else llvm.const(1)]) as (*outer, run):
        length = llvm.minimum(last - run.value() * steps, steps) if is_cut else last
        with llvm.loop(0, length) as step:
            yield [*outer, run * steps + step]
        pending.set(pending.get() + length)
        with llvm.when(pending.get() >= steps, rarely=True):
            pending.set(0)
            carried.add()
    carried.finish()


class _Carried:
    """The float64 part of some sums, on the stack. They pass through memory, so that one short loop serves all."""

    def __init__(self, sums: Sequence[Variable]) -> None:
        self._sums, self._ty, self._is_used = sums, sums[0].ty, Variable(llvm.const(False, BOOL))
        self._narrow, self._wide = (llvm.stack(len(sums) * self._ty.lanes * ty.size) for ty in (F32, F64))

    def add(self) -> None:
        """Move what the sums hold here. Their totals so far are left in `_narrow`, rounded."""
        lanes = self._ty.lanes
        for number, total in enumerate(self._sums):
            self._narrow.at(number * lanes, F32).store(total.get())
            total.set(0)
        with llvm.loop(0, len(self._sums) * lanes, lanes) as first:
            narrow, wide = self._narrow.at(first, F32), self._wide.at(first, F64)
            both = llvm.select(self._is_used.get(), wide.load(F64.times(lanes)), 0) + narrow.load(self._ty).to(F64)
            wide.store(both)
            narrow.store(both.to(F32))
        self._is_used.set(True)

    def finish(self) -> None:
        with llvm.when(self._is_used.get(), rarely=True):
            self.add()
            for number, total in enumerate(self._sums):
                total.set(self._narrow.at(number * self._ty.lanes, F32).load(self._ty))
