"""Places for values of fixed size in one stretch of memory, chosen at compile time."""

import bisect
from collections import defaultdict
from collections.abc import Sequence

from tflower.compiler.ir.nodes import KERNEL, Block, Op, Value

LINE = 64
"""Bytes of a cache line."""
_KEPT_SIZES = range(16 << 10, 1 << 20)
"""One thread writes a smaller value alone, and a larger one does not stay in the cache."""


def in_whole_lines(size: int) -> int:
    return -(-size // LINE) * LINE


class Arena:
    """`offsets` has every value that was ever placed, and `size` is enough for all that were there at once.

    The latest `kept_bytes` of vacated places wait for values of their own sizes. Threads divide those alike, so each
    writes to lines that are in its own cache, and not in another core's.
    """

    def __init__(self, kept_bytes: int = 0) -> None:
        self.offsets: dict[Value, int] = {}
        self.size = 0
        self._gaps: list[tuple[int, int]] = []
        self._kept: dict[int, int] = {}  # Sizes by offset, the oldest first.
        self._kept_bytes = kept_bytes

    def place(self, value: Value) -> None:
        """In a kept place of its size, or else in the tightest gap that fits; failing that, the arena grows."""
        size = _room(value)
        if starts := [start for start, kept in self._kept.items() if kept == size]:
            self.offsets[value] = starts[-1]
            del self._kept[starts[-1]]
            return
        fitting = [gap for gap in self._gaps if gap[1] - gap[0] >= size]
        if not fitting and self._gaps and self._gaps[-1][1] == self.size:
            fitting = self._gaps[-1:]
        start, end = min(fitting, key=lambda gap: gap[1] - gap[0], default=(self.size, self.size))
        if fitting:
            self._gaps.remove((start, end))
        if start + size < end:
            bisect.insort(self._gaps, (start + size, end))
        self.offsets[value], self.size = start, max(self.size, start + size)

    def vacate(self, value: Value) -> None:
        start, size = self.offsets[value], _room(value)
        if size not in _KEPT_SIZES:
            return self._open_gap(start, start + size)
        self._kept[start] = size
        while sum(self._kept.values()) > self._kept_bytes:
            oldest = next(iter(self._kept))
            self._open_gap(oldest, oldest + self._kept.pop(oldest))

    def _open_gap(self, start: int, end: int) -> None:
        place = bisect.bisect(self._gaps, (start, end))
        if place < len(self._gaps) and self._gaps[place][0] == end:
            end = self._gaps.pop(place)[1]
        if place and self._gaps[place - 1][1] == start:
            place -= 1
            start = self._gaps.pop(place)[0]
        self._gaps.insert(place, (start, end))


def arena_for(region: Block) -> Arena:
    """Has the values that a block of kernels computes, apart from those that it yields."""
    last = {value: op for op in region.ops for value in (*op.results, *op.operands, *captured_tensors(op))}
    arena, yielded = Arena(), set(region.results)
    dying: dict[Op, list[Value]] = defaultdict(list)
    for op in region.ops:
        for result in (result for result in op.results if result not in yielded):
            arena.place(result)
            dying[last[result]].append(result)
        for value in dying[op]:
            arena.vacate(value)
    return arena


def captured_tensors(op: Op) -> Sequence[Value]:
    """A kernel captures only sizes and indices."""
    return op.captures() if op.regions and op.kind is not KERNEL else ()


def _room(value: Value) -> int:
    return in_whole_lines(max(value.fixed_bytes, 1))
