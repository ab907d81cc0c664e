"""One tile of a product: its sum, which stays in registers while the whole depth goes by, and its epilogue.

Both operands are read through their fused views, so a transpose or a convolution's windows cost no pass of their own,
and the ops that follow the product are applied as the tile is stored.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

from tflower.compiler.backends.cpu.masked_sums import MaskedSum
from tflower.compiler.backends.cpu.micro_kernels import MOST_ROW_ADDRESSES, Arithmetic, Stream, TileSum, spill
from tflower.compiler.backends.cpu.nests import cost_of
from tflower.compiler.backends.cpu.slivers import through_sliver
from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import indexing, scalars, sums
from tflower.compiler.codegen.elements.expressions import Elements
from tflower.compiler.codegen.elements.indexing import ZERO, Index, Lanes, product
from tflower.compiler.codegen.llvm import I8, PTR, Number, Reg
from tflower.compiler.codegen.program.arena import LINE
from tflower.compiler.core.axes import is_transposed, runs, summed_sizes
from tflower.compiler.ir.nodes import Block, Op, Trait, Value
from tflower.runtime.errors import UnimplementedError

_MOST_PREFETCHING_TILES = 64
_SMALLEST_PREFETCHED_RESULT = 1 << 19
_LONGEST_UNROLLED_EPILOGUE, _WIDEST_EPILOGUE = 24, 4
_FEWEST_DEEP = 256
"""Multiply-adds of vectors in a tile. After so many, nobody notices a call and a loop over the tile's rows."""
_FEWEST_UNCACHED_STEPS = 256
"""Each step of a transposed left operand takes a new line. So many no longer stay in the first-level cache."""

_Rows: TypeAlias = Callable[[Number], Index]
"""Gives a tile's rows by their numbers."""


class Product:
    """What all the tiles of one product have in common."""

    def __init__(self, region: Block, dot: Op) -> None:
        self.region, self.dot = region, dot
        self.a, self.b = dot.operands
        self.batch, self.depth, self.is_packed = dot.attrs["batch"], dot.attrs["depth"], dot.attrs.get("packed", False)
        self.block_depth: int = dot.attrs.get("block", 0)
        self.is_uncached: bool = dot.attrs.get("uncached", False)
        self.stretch: int = dot.attrs.get("masked", 0)
        self.height, self.breadth = dot.attrs["tile"]
        self.row_axes = range(self.batch, self.a.rank - self.depth)
        self.depth_axes = range(self.a.rank - self.depth, self.a.rank)
        sizes = (self.a.shape[axis] for axis in self.row_axes)
        self.fixed_rows = math.prod(size for size in sizes if isinstance(size, int))  # The rows are a multiple of it.
        self.ty = scalars.register_type(dot.result.dtype)
        self.width = min(llvm.current().unit.target.vector_bytes // self.ty.size, self.breadth & -self.breadth)
        pairs, quads = dot.attrs.get("pairs", False), dot.attrs.get("quads", "")
        self.arithmetic = Arithmetic(self.a.dtype, self.b.dtype, self.ty.times(self.width), pairs, quads)

    @property
    def is_deep(self) -> bool:
        steps: list[float] = [size if isinstance(size, int) else math.inf for size in summed_sizes(self.dot)]
        is_long = math.prod(steps) * self.height * self.breadth >= _FEWEST_DEEP * self.width
        return is_long or self.arithmetic.quads == "short"  # Its totals are in memory anyway.

    @property
    def unrolls_epilogue(self) -> bool:
        is_short = cost_of(self.region.ops) <= _LONGEST_UNROLLED_EPILOGUE
        return is_short and not self.is_deep and not llvm.current().favours_size


@dataclass
class Tile:
    product: Product
    elements: Elements
    output: Reg
    batch: list[Index]
    first_step: Index  # Of the first depth axis, where the product is in blocks.
    earlier_rows: Index  # Of the batches before this one.
    panel: Index
    number: Index  # Its place among the tiles of its block,
    block: Reg  # and how many those are.
    widest: int = 1  # How many registers of a row may be taken as one vector.
    copies: Reg | None = None  # If it reads a sliver: whether it is the first to do so.

    def compute(self, count: int, row_at: _Rows) -> None:
        def result_row(number: Number) -> Index:
            return self.earlier_rows + row_at(number)

        def left_row(number: Number) -> list[Index]:
            return self._index(self.product.a, self.product.row_axes, row_at(number))

        if (self.product.dot.result.static_size or 0) * self.product.ty.size >= _SMALLEST_PREFETCHED_RESULT:
            with llvm.loop(0, count) as number:
                self._prefetch_results(result_row(number))
        of = self.product
        lanes = [Lanes(of.width)] * len(self._vectors) if of.is_packed else self._lanes()
        sizes = self._trip_counts
        if count > 1 and of.is_deep and (streams := self._streams(count, left_row)):
            spilled = self._by_micro_kernel(sizes, count, lanes, *streams)
        elif count == 1 or of.unrolls_epilogue:
            totals = self._in_place(sizes, [left_row(number) for number in range(count)], lanes)
            return self._store_rows([result_row(number) for number in range(count)], totals)
        else:
            totals = self._in_place(sizes, [left_row(number) for number in range(count)], lanes)
            spill(totals, spilled := llvm.stack(count * of.breadth * of.ty.size))
        self._store_spilled(spilled, count, result_row)

    def compute_masked(self, count: Reg, row_at: _Rows) -> None:
        """Of a product that skips zeros. Its rows are too many for registers, so their addresses are in a table."""
        of, table = self.product, llvm.stack(self.product.height * PTR.size)
        streams = self._streams(1, lambda _: [ZERO] * len(of.row_axes))
        if streams is None or streams[0].strides[-1].number != of.ty.size:
            raise UnimplementedError("A masked product needs its steps side by side in memory", node=of.dot.node)
        with llvm.loop(0, count) as number:
            row = self._index(of.a, of.row_axes, row_at(number))
            found = self.elements.behind_views(of.a, self._left_index(row, ()))
            assert found
            table.at(number, PTR).store(found[1].address(found[0], of.ty))
        rows, (panel,) = streams[0]._replace(starts=[table]), streams[1].starts
        form = MaskedSum(of.arithmetic, len(self._vectors), of.stretch, of.is_uncached)
        totals, may_skip = llvm.stack(of.height * of.breadth * of.ty.size), self.elements.size(of.dot.indices[0]).ne(0)
        form.call(totals, rows, count, panel, self._trip_counts, may_skip)
        self._store_spilled(totals, count, row_at)

    @property
    def _columns(self) -> Reg:
        return self.elements.size(self.product.dot.result.shape[-1])

    @property
    def _overlaps(self) -> bool:
        """Whether the last panel moves back over the one before, so that it is whole too."""
        columns, breadth = self._columns.number or 0, self.product.breadth
        return not self.product.is_packed and columns > breadth and columns % breadth != 0

    @property
    def _first_column(self) -> Index:
        first = self.panel * self.product.breadth
        return Index.of(llvm.minimum(first.value(), self._columns - self.product.breadth)) if self._overlaps else first

    @cached_property
    def _vectors(self) -> list[range]:
        """The columns of each, within the tile."""
        found, rest = [], range(self.product.breadth)
        while rest:
            count = min(1 << len(rest).bit_length() - 1, self.widest * self.product.width)
            found.append(rest[:count])
            rest = rest[count:]
        return found

    def _lanes_of(self, columns: Number) -> list[Lanes]:
        return [indexing.first_lanes(len(vector), columns - vector.start) for vector in self._vectors]

    def _lanes(self) -> list[Lanes]:
        """For each vector of the tile, which lanes exist."""
        breadth, columns = self.product.breadth, self._columns
        if self._overlaps or (columns % breadth).number == 0:
            return self._lanes_of(breadth)
        if (columns <= breadth).number:
            return self._lanes_of(columns)
        varying = self._lanes_of(columns - self._first_column.value())
        if columns.number is None:
            return varying
        return [last if last.mask is None else some for last, some in zip(self._lanes_of(columns % breadth), varying)]

    def _column(self, vector: int) -> Index:
        return Index.of(self._vectors[vector].start, int(len(self._vectors[vector]) > 1))

    def _groups(self, value: Value, axes: Sequence[int]) -> list[list[int]]:
        """The long ones among `axes`, in runs that one counter can walk."""
        return runs([a for a in axes if value.shape[a] != 1], lambda a, b: self.elements.walker.joins(value, a, b))

    def _straddles(self, value: Value, groups: Sequence[Sequence[int]]) -> bool:
        """Whether a tile's rows may pass the end of the last group, so that each needs divisions of its own."""
        if len(groups) <= 1:
            return False
        of, run = self.product, self.elements.extent(value, groups[-1])
        return bool(of.fixed_rows % of.height or (run % of.height).number != 0)

    def _index(self, value: Value, axes: Sequence[int], row: Index) -> list[Index]:
        """The index, over `axes`, of a row that counts through all of them."""
        groups, within = self._groups(value, axes), row.offset % self.product.height
        sizes = [self.elements.extent(value, group) for group in groups]
        if len(groups) <= 1:
            steps = [row]
        elif self._straddles(value, groups):
            steps = indexing.unflatten(row.value(), sizes)
        else:
            *steps, last = indexing.unflatten((row + -within).value(), sizes)
            steps.append(last + within)
        placed = {group[-1]: step for group, step in zip(groups, steps)}
        return [placed.get(axis, ZERO) for axis in axes]

    @cached_property
    def _depth_loops(self) -> list[list[int]]:
        """The axes of the left operand that each loop over the depth walks."""
        of, walker = self.product, self.elements.walker
        shift = of.batch + of.is_packed - of.depth_axes.start  # From a depth axis of `a` to that of `b`.
        long = [
            axis for axis in of.depth_axes if of.a.shape[axis] != 1 or (of.block_depth and axis == of.depth_axes[0])
        ]
        return runs(long, lambda i, j: walker.joins(of.a, i, j) and walker.joins(of.b, i + shift, j + shift)) or [[]]

    @property
    def _most_steps(self) -> list[Reg]:
        """Of each of those loops. The last block may have fewer."""
        sizes = dict(zip(self.product.depth_axes, summed_sizes(self.product.dot)))
        return [product([self.elements.size(sizes[axis]) for axis in group]) for group in self._depth_loops]

    @property
    def _trip_counts(self) -> list[Reg]:
        of, (first, *later) = self.product, self._most_steps
        if of.block_depth:
            axis, *joined = self._depth_loops[0]
            length = self.elements.size(of.a.shape[axis])
            if (length % of.block_depth).number != 0:
                first = llvm.minimum(length - self.first_step.value(), of.block_depth) * self.elements.extent(
                    of.a, joined
                )
        return [first, *later]

    def _depth(self, steps: Sequence[Index]) -> list[Index]:
        placed = {axis: step for group, step in zip(self._depth_loops, steps) for axis in group[-1:]}
        index = [placed.get(axis, ZERO) for axis in self.product.depth_axes]
        return [index[0] + self.first_step, *index[1:]] if self.product.block_depth else index

    def _sum(self, rows: int, vectors: int, sizes: Sequence[Reg]) -> TileSum:
        form = TileSum.of(self.product.arithmetic, rows, vectors, sizes)
        return form._replace(is_long=form.is_long and sums.is_long(self._most_steps))

    def _left_index(self, row: Sequence[Index], steps: Sequence[Index]) -> list[Index]:
        return [*self.batch, *row, *self._depth(steps)]

    def _right_index(self, column: Index, steps: Sequence[Index]) -> list[Index]:
        if self.product.is_packed:
            return [*self.batch, self.panel, *self._depth(steps), column]
        return [*self.batch, *self._depth(steps), self._first_column + column]

    def _by_micro_kernel(self, sizes: list[Reg], count: int, lanes: list[Lanes], left: Stream, right: Stream) -> Reg:
        of = self.product
        looks_ahead = is_transposed(of.a) and (product(self._most_steps).number or 0) >= _FEWEST_UNCACHED_STEPS
        if self.copies is not None:
            left, looks_ahead = through_sliver(left, sizes, of.a.dtype, self.copies), False
            if product(sizes).number and of.b.op is None:  # Both lie step after step now, so one loop walks them.
                left, right = (stream._replace(strides=stream.strides[-1:]) for stream in (left, right))
                sizes = [product(sizes)]
        form = self._sum(count, len(lanes), sizes)._replace(looks_ahead=looks_ahead)
        return form.call(sizes, [left, right, self._next_panel(sizes)], [active.mask for active in lanes])

    def _in_place(self, sizes: list[Reg], rows: list[list[Index]], lanes: list[Lanes]) -> list[list[Reg]]:
        of, elements, function = self.product, self.elements, llvm.current()

        def operands(steps: Sequence[Index]) -> tuple[Callable[[int], Reg], Callable[[int], Reg]]:
            return (
                lambda row: elements.at(of.a, self._left_index(rows[row], steps), Lanes()),
                lambda vector: elements.at(of.b, self._right_index(self._column(vector), steps), lanes[vector]),
            )

        # With one vector, each multiply-add loads, which an indexed address would slow.
        function.avoids_indexed_loads = len(lanes) == 1 and function.unit.target.has_mask_registers
        totals = self._sum(len(rows), len(lanes), sizes).emit(sizes, operands, self._next_panel(sizes))
        function.avoids_indexed_loads = False
        return totals

    def _streams(self, rows: int, row_at: Callable[[Number], list[Index]]) -> list[Stream] | None:
        """Of the two operands, unless one is not in memory or the right one's lanes are not adjacent."""
        of, behind, count = self.product, self.elements.behind_views, len(self._depth_loops)
        along = [[Index(step=int(loop == moved)) for loop in range(count)] for moved in range(count)]
        left_index = partial(self._left_index, [ZERO] * len(of.row_axes))
        left, right = behind(of.a, left_index(())), behind(of.b, self._right_index(self._column(0), ()))
        if left is None or right is None or (of.width > 1 and right[1].step != 1):
            return None

        def row_place(number: Number) -> Index:
            found = behind(of.a, self._left_index(row_at(number), ()))
            assert found
            return found[1]

        def strides(value: Value, index_at: Callable[[Sequence[Index]], list[Index]]) -> list[Reg]:
            places = filter(None, (behind(value, index_at(steps)) for steps in along))
            return [llvm.as_reg(flat.step) * value.dtype.size for _, flat in places]

        ty = scalars.memory_type(of.b.dtype)
        vectors = tuple(vector.start * ty.size for vector in self._vectors)
        return [
            Stream(*self._row_addresses(left[0], rows, row_place), strides(of.a, left_index)),
            Stream([right[1].address(right[0], ty)], vectors, strides(of.b, partial(self._right_index, ZERO))),
        ]

    def _row_addresses(self, start: Reg, count: int, place_of: _Rows) -> tuple[list[Reg], tuple[int, ...]]:
        """The starts and offsets of the left operand's stream. Divisions are slow to compile, so they go in a loop."""
        of, ty = self.product, scalars.memory_type(self.product.a.dtype)
        if self._straddles(of.a, self._groups(of.a, of.row_axes)):
            table = llvm.stack(count * PTR.size)
            with nullcontext() if self.copies is None else llvm.when(self.copies), llvm.loop(0, count) as number:
                table.at(number, PTR).store(place_of(number).address(start, ty))
            return [table.at(row, PTR).load(PTR) for row in range(count)], (0,)
        first, *_ = places = [place_of(row) for row in range(count)]
        is_even = all((flat + (first.offset - flat.offset)).key == first.key for flat in places)
        if is_even and (count > MOST_ROW_ADDRESSES or len(self._vectors) == 1):
            return [first.address(start, ty)], tuple((flat.offset - first.offset) * ty.size for flat in places)
        return [flat.address(start, ty) for flat in places], (0,)

    def _next_panel(self, sizes: Sequence[Reg]) -> Stream:
        """The tiles that use a panel each fetch a share of the next, which would otherwise stall the first of them.

        A lone tile fetches all of it, if it comes from memory, and is too short for the processor to see it coming.
        """
        of, tiles, cached = self.product, self.block, llvm.current().unit.target.l2_bytes
        if not (of.is_packed and of.b.static_size and of.b.op is None):
            return Stream((), (), ())
        size = self.elements.extent(of.b, range(of.batch + 1, of.b.rank)) * of.b.dtype.size
        is_streamed = of.is_uncached and self.copies is None and 8 * size.number <= cached <= 4 * of.b.fixed_bytes
        if (tiles > _MOST_PREFETCHING_TILES).number or (tiles.number == 1 and not is_streamed):
            return Stream((), (), ())
        stride = llvm.ceil_divide(of.breadth * of.b.dtype.size, tiles)
        start = self.elements.address(of.b, self._right_index(ZERO, ()))
        read = product([*self._most_steps, of.breadth * of.b.dtype.size])
        share = (self.number * (read // tiles) + size).address(start, I8)
        return Stream.through(share, tuple(range(0, stride.number or 1, LINE)), stride, sizes)

    def _prefetch_results(self, row: Index) -> None:
        """What the tile will be stored over, and the residual that is added to it, arrive while it is summed."""
        region, breadth = self.product.region, self.product.breadth
        (result,) = region.results
        read = {operand for op in region.ops if op.kind.traits & Trait.ELEMENTWISE for operand in op.operands}
        residuals = [x for x in region.params if x in read and x.shape == result.shape]
        for x, start in [(result, self.output), *((x, self.elements.address(x, [ZERO] * x.rank)) for x in residuals)]:
            first = (row * self.elements.size(result.shape[-1]) + self._first_column) * x.dtype.size
            for line in range(0, breadth * x.dtype.size, LINE):
                llvm.prefetch((first + line).address(start, I8))

    def _store_spilled(self, spilled: Reg, count: Number, row_at: _Rows) -> None:
        """The epilogue is written once, in a loop over the rows, which wait on the stack.

        It takes several registers as one vector, so that their chains of instructions are interleaved.
        """
        ty, breadth = self.product.ty, self.product.breadth
        with llvm.loop(0, count) as step:
            wide, row = replace(self, widest=_WIDEST_EPILOGUE), spilled.at(step * breadth, ty)
            totals = [row.at(vector.start, ty).load(ty.times(len(vector))) for vector in wide._vectors]
            wide._store_rows([row_at(step)], [totals])

    def _store_rows(self, rows: list[Index], tile: list[list[Reg]]) -> None:
        """Only the last panel pays for masked stores."""
        lanes = self._lanes()
        breadth, columns, waiting = self.product.breadth, self._columns, []
        is_quick = llvm.current().unit.target.has_mask_registers
        for row, totals in zip(rows, tile):
            for vector, (total, active) in enumerate(zip(totals, lanes)):
                column = self._first_column + self._column(vector)
                place, element = row * columns + column, self._epilogue(row, column, total, active)
                if is_quick or active.mask is None or active.first is not None:
                    indexing.store(self.output, place, element, active)
                else:
                    waiting.append((vector, place, element))

        def store(lanes: list[Lanes]) -> None:
            for vector, place, element in waiting:
                indexing.store(self.output, place, element, lanes[vector])

        if waiting:
            last = lanes if columns.number is None else self._lanes_of(columns % breadth)
            is_whole = self._first_column.value() <= columns - breadth
            llvm.branch(is_whole, lambda: store(self._lanes_of(breadth)), lambda: store(last))

    def _epilogue(self, row: Index, column: Index, total: Reg, lanes: Lanes) -> Reg:
        elements, (result,) = self.elements, self.product.region.results
        assert result.op
        root = result.op.operand
        index = [*self._index(root, range(root.rank - 1), row), column]
        elements.given = {self.product.dot.result: total}
        element = elements.at(root, index, lanes)
        elements.given = {}
        return scalars.to_memory(element)
