"""The sum that a tile of a product keeps in registers: written in place, or as a call of a *micro-kernel*.

That sum is most of a product's code. A micro-kernel takes its addresses, strides and trip counts at run time, so all
the products with tiles of one shape share it, whatever their sizes, windows and epilogues.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import scalars, sums
from tflower.compiler.codegen.elements.indexing import ZERO, Index, product
from tflower.compiler.codegen.llvm import I8, Number, Reg, Ty
from tflower.compiler.core import primitives as p
from tflower.runtime.dtypes import DType

MOST_ROW_ADDRESSES = 8
"""Rows of a tile whose addresses are unrelated, and so each need a register."""
_I16 = Ty("i", 16)
_STEPS_AHEAD = 8
_CHAINS = 8
"""Independent sums that keep the multiply-add units busy."""

Operands: TypeAlias = Callable[[Sequence[Index]], tuple[Callable[[int], Reg], Callable[[int], Reg]]]
"""For a step of each loop over the depth: the left operand by a row's number, and the right one by a vector's."""


class Arithmetic(NamedTuple):
    """How a product multiplies and adds. `pairs` and `quads` are the attributes of `dot`."""

    left: DType
    right: DType
    total: Ty  # Of one register of the tile.
    pairs: bool
    quads: str

    def widened(self, right: Reg) -> Reg:
        """A vector of the right operand, which may be stored in fewer bits, as `multiply_add` takes it."""
        if self.pairs:
            return right.splat(self.total.lanes).regrouped(I8).to(_I16)
        return right if self.right is self.left else scalars.compute(p.CONVERT, self.right, self.left, right)

    def multiply_add(self, left: Reg, right: Reg, total: Reg) -> Reg:
        if self.pairs:
            return total + llvm.multiply_pairs(left.splat(self.total.lanes).regrouped(_I16), right)
        if self.quads:
            return llvm.add_byte_products(total, left, right, self.quads)
        return llvm.multiply_add(left, right, total)


class Stream(NamedTuple):
    """Addresses that move together through the loops over the depth: `offsets` bytes after each of `starts`."""

    starts: Sequence[Reg]
    offsets: tuple[int, ...]
    strides: Sequence[Reg]  # In bytes, for each loop.

    @staticmethod
    def through(start: Reg, offsets: tuple[int, ...], stride: Number, sizes: Sequence[Reg]) -> Stream:
        """One that moves by `stride` at every step of loops of these sizes."""
        return Stream([start], offsets, [product([stride, *sizes[loop + 1 :]]) for loop in range(len(sizes))])

    def at(self, steps: Sequence[Index]) -> list[Reg]:
        moved = sum((step * stride for step, stride in zip(steps, self.strides)), ZERO)
        return [moved.address(start, I8).at(offset) for start in self.starts for offset in self.offsets]


class TileSum(NamedTuple):
    """All that decides the code of a tile's sum, apart from how its operands are read."""

    arithmetic: Arithmetic
    rows: int
    vectors: int
    chains: int  # How many steps of the innermost loop go to sums of their own.
    is_long: bool  # Whether the sums are carried over into float64.
    looks_ahead: bool = False  # Whether a micro-kernel prefetches the left operand.

    @staticmethod
    def of(arithmetic: Arithmetic, rows: int, vectors: int, sizes: Sequence[Reg]) -> TileSum:
        chains = next((n for n in (4, 2) if n * rows * vectors <= _CHAINS and (sizes[-1] % n).number == 0), 1)
        return TileSum(arithmetic, rows, vectors, chains, sums.is_long([*sizes[:-1], sizes[-1] // chains]))

    def emit(self, sizes: Sequence[Reg], operands: Operands, prefetched: Stream) -> list[list[Reg]]:
        """The registers of each row, after loops of these sizes."""
        zero, chains = llvm.const(0, self.arithmetic.total), self.chains
        tile = [[[llvm.Variable(zero) for _ in range(chains)] for _ in range(self.vectors)] for _ in range(self.rows)]
        carried = [total for row in tile for chained in row for total in chained] if self.is_long else []
        with sums.summing_nest([*sizes[:-1], sizes[-1] // chains], carried) as (*outer, last):
            for address in prefetched.at([*outer, last * chains]):
                llvm.prefetch(address)
            for chain in range(chains):
                left_of, right_of = operands([*outer, last * chains + chain])
                rights = [self.arithmetic.widened(right_of(vector)) for vector in range(self.vectors)]
                for number, row in enumerate(tile):
                    left = left_of(number)
                    for right, total in zip(rights, row):
                        total[chain].set(self.arithmetic.multiply_add(left, right, total[chain].get()))
        return [[sum((more.get() for more in rest), one.get()) for one, *rest in row] for row in tile]

    def call(self, sizes: Sequence[Reg], streams: Sequence[Stream], masks: Sequence[Reg | None]) -> Reg:
        """`emit`, by a micro-kernel, which spills the rows. The streams are the left, the right and the prefetched."""
        total = self.arithmetic.total
        rows = llvm.stack(self.rows * self.vectors * total.lanes * total.size)
        groups = [[rows], sizes, [mask for mask in masks if mask is not None]]
        groups += [group for stream in streams for group in (stream.starts, stream.strides)]
        offsets = [stream.offsets for stream in streams]

        def body(own_rows: list[Reg], own_sizes: list[Reg], given: list[Reg], *rest: list[Reg]) -> None:
            llvm.current().hides_counters = False
            own_streams = [Stream(*own) for own in zip(rest[::2], offsets, rest[1::2])]
            own_masks = [None if mask is None else given.pop(0) for mask in masks]
            spill(self._from_streams(own_sizes, own_streams, own_masks), *own_rows)

        llvm.call_shared("tile", (self, *offsets, *(mask is None for mask in masks)), groups, body)
        return rows

    def _from_streams(
        self, sizes: Sequence[Reg], streams: Sequence[Stream], masks: Sequence[Reg | None]
    ) -> list[list[Reg]]:
        left, right, prefetched = streams
        element = scalars.memory_type(self.arithmetic.left)
        vector = scalars.memory_type(self.arithmetic.right).times(self.arithmetic.total.lanes)

        def operands(steps: Sequence[Index]) -> tuple[Callable[[int], Reg], Callable[[int], Reg]]:
            lefts, rights = left.at(steps), right.at(steps)
            if self.looks_ahead:
                llvm.prefetch(lefts[0].at(left.strides[-1] * _STEPS_AHEAD), level=1)
            return lambda row: lefts[row].load(element), lambda number: rights[number].load(vector, masks[number])

        return self.emit(sizes, operands, prefetched)


def spill(tile: Sequence[Sequence[Reg]], address: Reg) -> None:
    """Store the rows of a tile one after another."""
    for number, total in enumerate(total for row in tile for total in row):
        address.at(number * total.ty.lanes, total.ty).store(total)
