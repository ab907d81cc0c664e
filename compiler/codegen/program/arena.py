"""Places for values of fixed size in one stretch of memory, chosen at compile time."""

import bisect

from tflower.compiler.ir.nodes import Value

LINE = 64
"""Bytes of a cache line."""


def in_whole_lines(size: int) -> int:
    return -(-size // LINE) * LINE


class Arena:
    """`offsets` has every value that was ever placed, and `size` is enough for all that were there at once."""

    def __init__(self) -> None:
        self.offsets: dict[Value, int] = {}
        self.size = 0
        self._gaps: list[tuple[int, int]] = []

    def place(self, value: Value) -> None:
        """In the tightest gap that fits; failing that, the arena grows."""
        size = _room(value)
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
        start, end = self.offsets[value], self.offsets[value] + _room(value)
        place = bisect.bisect(self._gaps, (start, end))
        if place < len(self._gaps) and self._gaps[place][0] == end:
            end = self._gaps.pop(place)[1]
        if place and self._gaps[place - 1][1] == start:
            place -= 1
            start = self._gaps.pop(place)[0]
        self._gaps.insert(place, (start, end))


def _room(value: Value) -> int:
    return in_whole_lines(max((value.static_size or 0) * value.dtype.size, 1))
