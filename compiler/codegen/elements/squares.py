"""Transposes a square of elements in registers. Its many shuffles are slow to compile, so a unit has them once."""

from typing import NamedTuple

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import BOOL, I64, PTR, VOID, Reg, Ty

ZERO_BYTES = 1 << 20
_WIDEST_INLINED = 4
_BYTES_AHEAD = 128
"""Of each row. A transpose reads more rows side by side than the processor's own prefetcher follows."""


def zeros() -> Reg:
    """What a load reads in place of its tensor where a guard fails. It takes address space, not memory."""
    return llvm.current().unit.zeroed("tflower.zeros", ZERO_BYTES).at(ZERO_BYTES // 2)


class Square(NamedTuple):
    """One of as many steps of an outer loop as a vector has lanes, which are taken at once."""

    corner: str  # The register that counts those steps,
    column: int  # and how far this one is beyond it.
    is_hot: bool  # Whether the rows are prefetched, and the shuffles worth compiling again, in place.

    def load(self, first: Reg, step: int, ty: Ty, mask: Reg | None, guard: Reg | None) -> Reg:
        """Each lane is a row in memory, `step` elements after the last. One mask holds for all the columns."""
        function, key = llvm.current(), (Square, first.ref, step, ty, str(mask), str(guard))
        if key not in function.memo:
            rows = [first, step] if guard is None else [llvm.select(guard, first, zeros()), llvm.select(guard, step, 0)]
            name = _transposer(ty, mask is not None, is_inlined=self.is_hot or ty.lanes <= _WIDEST_INLINED)
            for lane in range(ty.lanes if self.is_hot else 0):
                llvm.prefetch(first.at(step * lane, ty.times(1)).at(_BYTES_AHEAD))
            function.remember(key, llvm.stack(ty.lanes * ty.lanes * ty.size))
            llvm.call(name, VOID, function.memo[key], *rows, *([] if mask is None else [mask]))
        columns: Reg = function.memo[key]
        return columns.at(self.column * ty.lanes, ty).load(ty)


def _transposer(ty: Ty, is_masked: bool, is_inlined: bool) -> str:
    unit, attributes = llvm.current().unit, "alwaysinline" if is_inlined else "noinline"
    if not unit.has(name := f"tflower.transpose.{ty.suffix}.{'masked' if is_masked else 'whole'}.{attributes}"):
        types = [PTR, PTR, I64, *[BOOL.times(ty.lanes)] * is_masked]
        with unit.function(name, VOID, types, "internal", attributes) as function:
            columns, first, step, *masks = function.params
            rows = [first.at(step * lane, ty) for lane in range(ty.lanes)]
            for mask in masks:
                rows = [llvm.select(mask.shuffle([lane]), row, zeros()) for lane, row in enumerate(rows)]
            for number, column in enumerate(_shuffled([row.load(ty) for row in rows])):
                columns.at(number * ty.lanes, ty).store(column)
    return name


def _shuffled(rows: list[Reg]) -> list[Reg]:
    """A shuffle that stays within 128 bits, or moves them, is one instruction.

    A round interleaves the first half of some rows with the second, and a few rounds transpose them.
    """
    count = len(rows)
    block = min(max(16 // rows[0].ty.size, 1), count)

    def interleaved(rows: list[Reg], span: int, unit: int) -> list[Reg]:
        """Each stretch of `span` lanes is treated alike, and `unit` lanes move together."""
        places = [(lane - lane % span + lane % unit, lane % span // unit) for lane in range(count)]
        zips = [[start + half + n // 2 * unit + n % 2 * count for start, n in places] for half in (0, span // 2)]
        for _ in range(len(rows).bit_length() - 1):
            rows = [a.shuffle(lanes, b) for a, b in zip(rows, rows[len(rows) // 2 :]) for lanes in zips]
        return rows

    rows = [row for first in range(0, count, block) for row in interleaved(rows[first : first + block], block, 1)]
    columns = [interleaved(rows[first::block], count, block) for first in range(block)]
    return [row for group in zip(*columns) for row in group]
