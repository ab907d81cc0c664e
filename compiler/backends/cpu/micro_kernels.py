"""The sum that a tile of a product keeps in registers: written in place, or as a call of a *micro-kernel*.

That sum is most of a product's code. A micro-kernel takes its addresses, strides and trip counts at run time, so all
the products with tiles of one shape share it, whatever their sizes, windows and epilogues.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count, repeat
from typing import NamedTuple, TypeAlias

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import scalars, sums
from tflower.compiler.codegen.elements.indexing import ZERO, Index, product
from tflower.compiler.codegen.llvm import I8, I16, U8, Number, Reg, Ty
from tflower.compiler.core import primitives as p
from tflower.runtime.dtypes import DType

MOST_ROW_ADDRESSES = 8
"""Rows of a tile whose addresses are unrelated, and so each need a register."""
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
            return right.splat(self.total.lanes).regrouped(I8).to(I16)
        return right if self.right is self.left else scalars.compute(p.CONVERT, self.right, self.left, right)

    def begun(self, total: Reg) -> Reg:
        """What a run of steps adds its products to."""
        return llvm.const(0, I16.times(2 * self.total.lanes)) if self.quads == "short" else total

    def ended(self, partial: Reg, total: Reg) -> Reg:
        """The total after such a run."""
        if self.quads == "short":
            return total + llvm.multiply_pairs(partial, llvm.const(1, partial.ty))
        return partial

    def multiply_add(self, left: Reg, right: Reg, total: Reg) -> Reg:
        if self.quads == "short":
            lanes = self.total.lanes
            products = llvm.multiply_byte_pairs(left.splat(lanes).regrouped(U8), right.splat(lanes).regrouped(I8))
            # LLVM would make a tree of these additions, and then spill its branches.
            is_whole_register = llvm.current().unit.target.is_x86 and lanes >= 4
            return llvm.opaque(total + products) if is_whole_register else total + products
        if self.pairs:
            return total + llvm.multiply_pairs(left.splat(self.total.lanes).regrouped(I16), right)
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
    run: int  # How many steps of the innermost loop make a short sum.
    chains: int  # Into how many parts that loop is cut, which go side by side to totals of their own.
    is_long: bool  # Whether the sums are carried over into float64.
    looks_ahead: bool = False  # Whether a micro-kernel prefetches the left operand.

    @staticmethod
    def of(arithmetic: Arithmetic, rows: int, vectors: int, sizes: Sequence[Reg]) -> TileSum:
        if arithmetic.quads == "short" and (sizes[-1] % p.SHORT_RUN).number == 0:
            return TileSum(arithmetic, rows, vectors, p.SHORT_RUN, 1, False)
        # One row waits for its weights, and memory delivers several streams faster than one.
        most = llvm.current().unit.target.vector_registers * 3 // 4 if rows == 1 else _CHAINS
        chains = next((n for n in (4, 2) if n * rows * vectors <= most and (sizes[-1] % n).number == 0), 1)
        return TileSum(arithmetic, rows, vectors, 1, chains, sums.is_long([*sizes[:-1], sizes[-1] // chains]))

    def emit(
        self, sizes: Sequence[Reg], operands: Operands, prefetched: Stream, memory: Reg | None = None
    ) -> list[list[Reg]]:
        """The registers of each row, after loops of these sizes. With `memory`, the totals are kept there."""
        ty, chains = self.arithmetic.total, self.chains
        places = repeat(None) if memory is None else (memory.at(first, ty) for first in count(0, ty.lanes))
        tile = [
            [[llvm.Variable(llvm.const(0, ty), next(places)) for _ in range(chains)] for _ in range(self.vectors)]
            for _ in range(self.rows)
        ]
        carried = [total for row in tile for chained in row for total in chained] if self.is_long else []
        part = sizes[-1] // chains
        with sums.summing_nest([*sizes[:-1], part // self.run], carried) as (*outer, last):
            for chain in range(chains):
                steps = [[*outer, last * self.run + Index.of(part) * chain + step] for step in range(self.run)]
                for address in prefetched.at(steps[0]):
                    llvm.prefetch(address)
                self._add_run([[chained[chain] for chained in row] for row in tile], operands, steps)
        return [[sum((more.get() for more in rest), one.get()) for one, *rest in row] for row in tile]

    def _add_run(self, tile: list[list[llvm.Variable]], operands: Operands, steps: list[list[Index]]) -> None:
        arithmetic = self.arithmetic
        partials = [[arithmetic.begun(total.get()) for total in row] for row in tile]
        for step in steps:
            left_of, right_of = operands(step)
            rights = [arithmetic.widened(right_of(vector)) for vector in range(self.vectors)]
            for number, row in enumerate(partials):
                row[:] = map(arithmetic.multiply_add, [left_of(number)] * self.vectors, rights, row)
        for totals, row in zip(tile, partials):
            for total, partial in zip(totals, row):
                total.set(arithmetic.ended(partial, total.get()))

    def call(self, sizes: Sequence[Reg], streams: Sequence[Stream], masks: Sequence[Reg | None]) -> Reg:
        """`emit`, by a micro-kernel, which spills the rows. The streams are the left, the right and the prefetched."""
        total = self.arithmetic.total
        rows = llvm.stack(self.rows * self.vectors * total.lanes * total.size)
        groups = [[rows], sizes, [mask for mask in masks if mask is not None]]
        groups += [group for stream in streams for group in (stream.starts, stream.strides)]
        offsets = [stream.offsets for stream in streams]
        # The steps of a run would each need an address of their own, unless they lie a known distance apart.
        known = [stream.strides[-1].number if self.run > 1 else None for stream in streams[:2]]

        def body(own_rows: list[Reg], own_sizes: list[Reg], given: list[Reg], *rest: list[Reg]) -> None:
            llvm.current().hides_counters = False
            for strides, stride in zip(rest[1::2], known):
                strides[-1] = strides[-1] if stride is None else llvm.const(stride)
            left, right, prefetched = (Stream(*own) for own in zip(rest[::2], offsets, rest[1::2]))
            own_masks = [None if mask is None else given.pop(0) for mask in masks]
            operands = self._from_streams(left, right, own_masks)
            if self.run > 1:  # The short sums take all the registers.
                self.emit(own_sizes, operands, prefetched, *own_rows)
            else:
                spill(self.emit(own_sizes, operands, prefetched), *own_rows)

        llvm.call_shared("tile", (self, *offsets, *known, *(mask is None for mask in masks)), groups, body)
        return rows

    def _from_streams(self, left: Stream, right: Stream, masks: Sequence[Reg | None]) -> Operands:
        element = scalars.memory_type(self.arithmetic.left)
        vector = scalars.memory_type(self.arithmetic.right).times(self.arithmetic.total.lanes)

        def operands(steps: Sequence[Index]) -> tuple[Callable[[int], Reg], Callable[[int], Reg]]:
            lefts, rights = left.at(steps), right.at(steps)
            if self.looks_ahead:
                llvm.prefetch(lefts[0].at(left.strides[-1] * _STEPS_AHEAD), level=1)
            return lambda row: lefts[row].load(element), lambda number: rights[number].load(vector, masks[number])

        return operands


def spill(tile: Sequence[Sequence[Reg]], address: Reg) -> None:
    """Store the rows of a tile one after another."""
    for number, total in enumerate(total for row in tile for total in row):
        address.at(number * total.ty.lanes, total.ty).store(total)
