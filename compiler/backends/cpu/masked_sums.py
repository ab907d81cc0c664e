"""The micro-kernel for a left operand that is likely to be half zeros or more, as a ReLU leaves it.

The depth goes by in *stretches*, whose weights stay in the first-level cache while all the tile's rows pass over them.
A row's *mask* has a bit for each step of the stretch at which the row is not zero, and only those steps are taken.
Each multiply-add then loads its weight, and the loop's end is mispredicted. So where a sample shows few zeros, the
rows are summed in dense tiles instead, which give the same bits.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tflower.compiler.backends.cpu.micro_kernels import Arithmetic, Stream, TileSum
from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import indexing, scalars
from tflower.compiler.codegen.elements.indexing import Index
from tflower.compiler.codegen.llvm import F32, I32, I64, PTR, Number, Reg, Ty
from tflower.compiler.codegen.program.arena import LINE

_DENSEST = 0.8
"""The share of non-zeros at which the two ways take equally long."""
_SAMPLED_ROWS = 8
_DENSE_ROWS = 6
_FEWEST_PREFETCHING = 4
"""Fewer rows leave so many weights unread that they are better fetched from a cache as they are needed."""


class MaskedSum(NamedTuple):
    arithmetic: Arithmetic
    vectors: int
    steps: int  # Of a stretch.
    is_uncached: bool  # Whether the weights come from memory.

    @property
    def breadth(self) -> int:
        return self.vectors * self.arithmetic.total.lanes

    @property
    def stretch_bytes(self) -> int:
        return self.steps * self.breadth * self.arithmetic.right.size

    def call(self, totals: Reg, rows: Stream, count: Reg, panel: Reg, sizes: Sequence[Reg], may_skip: Reg) -> None:
        """`rows` starts at a table of `count` addresses."""
        looks_ahead = (count >= _FEWEST_PREFETCHING) | self.is_uncached
        share = llvm.select(looks_ahead, llvm.ceil_divide(self.stretch_bytes // LINE, count) * LINE, 0)
        groups = [[totals, *rows.starts, count, panel, share, llvm.select(may_skip, -1, 0)], sizes, rows.strides[:-1]]
        llvm.call_shared("masked_tile", self._replace(is_uncached=False), groups, self._emit)

    def _emit(self, arguments: list[Reg], sizes: list[Reg], strides: list[Reg]) -> None:
        llvm.current().hides_counters = False
        totals, table, count, panel, share, skippable = arguments
        sizes, strides = [*sizes[:-1], sizes[-1] // self.steps], [*strides, llvm.const(self.steps * F32.size)]

        def stretch_at(place: Sequence[Index], weights: Reg, upcoming: Reg) -> _Stretch:
            def row_at(number: Number) -> Reg:
                return Stream([table.at(number, PTR).load(PTR)], (0,), strides).at(place)[0]

            return _Stretch(self, totals, row_at, count, weights, upcoming, share, skippable)

        middle = [Index.of(size // 2) for size in sizes]  # The first stretch is often a convolution's padding.
        dense_rows = llvm.select(stretch_at(middle, panel, panel).has_few_zeros(), count - count % _DENSE_ROWS, 0)
        llvm.clear_bytes(totals, count * (self.breadth * F32.size))
        with indexing.loop_nest(sizes) as place:
            (weights,) = Stream.through(panel, (0,), self.stretch_bytes, sizes).at(place)
            stretch = stretch_at(place, self._widened(weights), weights.at(self.stretch_bytes))
            stretch.add_dense(dense_rows)
            stretch.add_masked(dense_rows)

    def _widened(self, weights: Reg) -> Reg:
        """Weights of fewer bits become float32 once, on the stack, and not for each row."""
        arithmetic, size = self.arithmetic, self.steps * self.breadth
        if arithmetic.right is arithmetic.left:
            return weights
        wide, narrow = llvm.stack(size * F32.size), scalars.memory_type(arithmetic.right).times(arithmetic.total.lanes)
        with llvm.loop(0, size, self.breadth) as step:
            for first in (step + column for column in range(0, self.breadth, narrow.lanes)):
                wide.at(first, F32).store(arithmetic.widened(weights.at(first, narrow).load(narrow)))
        return wide


@dataclass
class _Stretch:
    form: MaskedSum
    totals: Reg
    row_at: Callable[[Number], Reg]
    count: Reg
    weights: Reg
    upcoming: Reg  # The next stretch's weights,
    share: Reg  # and the bytes of them that each row prefetches.
    skippable: Reg  # All bits, or none.

    def has_few_zeros(self) -> Reg:
        taken = llvm.Variable(0)
        with llvm.when(self.count >= _DENSE_ROWS), llvm.loop(1, 2 * _SAMPLED_ROWS, 2) as odd:
            taken.set(taken.get() + llvm.intrinsic("ctpop", self._mask(odd * self.count // (2 * _SAMPLED_ROWS))))
        return taken.get() > int(_DENSEST * _SAMPLED_ROWS * self.form.steps)

    def add_dense(self, end: Reg) -> None:
        arithmetic, vectors = self.form.arithmetic._replace(right=self.form.arithmetic.left), 2 - self.form.vectors % 2
        tile = TileSum(arithmetic, _DENSE_ROWS, vectors, run=1, chains=1, is_long=False)
        with llvm.loop(0, end, _DENSE_ROWS) as first:
            self._prefetch(first, _DENSE_ROWS)
            rows = [self.row_at(first + number) for number in range(_DENSE_ROWS)]
            with llvm.loop(0, self.form.breadth, vectors * arithmetic.total.lanes) as column:

                def operands(steps: Sequence[Index]) -> tuple[Callable[[int], Reg], Callable[[int], Reg]]:
                    step = steps[0].value()
                    start = self._weights_at(step, column)
                    return lambda row: rows[row].at(step, F32).load(F32), lambda vector: self._load(start, vector)

                for number, sums in enumerate(tile.emit([llvm.const(self.form.steps)], operands, Stream((), (), ()))):
                    self._add_to_totals(first + number, column, sums)

    def add_masked(self, first: Reg) -> None:
        """A row's mask is made while the row before is summed."""
        ty, last = self.form.arithmetic.total, self.count - 1
        following = llvm.Variable(self._mask(llvm.minimum(first, last)))
        with llvm.loop(first, self.count) as number:
            mask, row = following.get(), self.row_at(number)
            following.set(self._mask(llvm.minimum(number + 1, last)))
            self._prefetch(number, 1)
            sums = [llvm.Variable(llvm.const(0, ty)) for _ in range(self.form.vectors)]
            with llvm.each_bit(mask) as step:
                # Through an integer register, the factor leaves both ports that load vectors to the weights.
                factor = llvm.opaque(row.at(step, I32).load(I32)).splat(ty.lanes).view(ty)
                start = llvm.opaque(self._weights_at(step, 0))
                for vector, total in enumerate(sums):
                    total.set(llvm.multiply_add(factor, self._load(start, vector), total.get()))
            self._add_to_totals(number, 0, [total.get() for total in sums])

    def _mask(self, number: Reg) -> Reg:
        """The floats are compared as integers. A negative zero then counts as a number, which does no harm."""
        row, zeros, first = self.row_at(number), llvm.const(0), 0
        while first < self.form.steps:
            lanes = min(1 << (self.form.steps - first).bit_length() - 1, 32)
            are_zero = row.at(first, I32).load(I32.times(lanes)).eq(0)
            zeros, first = zeros | are_zero.regrouped(Ty("u", lanes)).to(I64) << first, first + lanes
        return (zeros & self.skippable) ^ (-1 if self.form.steps == I64.bits else (1 << self.form.steps) - 1)

    def _prefetch(self, first: Reg, rows: int) -> None:
        with llvm.loop(0, self.share * rows, LINE) as offset:
            llvm.prefetch(self.upcoming.at(first * self.share).at(offset))

    def _weights_at(self, step: Reg, column: Number) -> Reg:
        return self.weights.at(step * self.form.breadth + column, F32)

    def _load(self, weights: Reg, vector: int) -> Reg:
        ty = self.form.arithmetic.total
        return weights.at(vector * ty.lanes, ty).load(ty)

    def _add_to_totals(self, row: Reg, column: Number, sums: Sequence[Reg]) -> None:
        start = self.totals.at(row * self.form.breadth + column, F32)
        for vector, total in enumerate(sums):
            place = start.at(vector * total.ty.lanes, F32)
            place.store(place.load(total.ty) + total)
