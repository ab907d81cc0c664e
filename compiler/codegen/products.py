"""Matrix products and convolutions: a tile of the result stays in registers while the whole depth goes by.

Both operands are read through their fused views, so a transpose or a convolution's windows cost no copy, and the ops
that follow the product are applied as the tile is stored.
"""

from __future__ import annotations

from collections.abc import Sequence

from tflower.compiler.codegen import indexing, llvm, scalars
from tflower.compiler.codegen.elements import Elements
from tflower.compiler.codegen.indexing import ZERO, Index, Lanes, product
from tflower.compiler.codegen.launch import Inside, Site, scaled
from tflower.compiler.codegen.llvm import Reg
from tflower.compiler.codegen.loops import cost_of
from tflower.compiler.core.axes import runs
from tflower.compiler.ir.nodes import Block, Op, Trait, Value

_BLOCK_BYTES = 1 << 18
"""Of the left operand: so much stays in the second-level cache while each panel of the right one passes over it."""
_RESIDENT_BYTES = 1 << 17
"""A right operand of this size stays in the cache whole, so tiles can go along the rows of the result, in order."""
_MOST_PREFETCHING_TILES = 64
_SMALLEST_PREFETCHED_RESULT = 1 << 19
_LINE = 64
_CHAINS = 8
"""Independent sums that keep the multiply-add units busy."""
_LONGEST_UNROLLED_EPILOGUE = 24


class _Product:
    def __init__(self, region: Block, dot: Op) -> None:
        self.region, self.dot = region, dot
        self.a, self.b = dot.operands
        self.batch, self.depth, self.is_packed = dot.attrs["batch"], dot.attrs["depth"], dot.attrs.get("packed", False)
        self.height, self.breadth = dot.attrs["tile"]
        self.row_axes = range(self.batch, self.a.rank - self.depth)
        self.depth_axes = range(self.a.rank - self.depth, self.a.rank)
        self.ty = scalars.register_type(dot.result.dtype)
        self.width = min(llvm.current().unit.target.vector_bytes // self.ty.size, self.breadth & -self.breadth)

    def launch(self, site: Site, output: Reg) -> None:
        batches = [site.size(dim) for dim in self.a.shape[: self.batch]]
        rows, depth = (product([site.size(self.a.shape[a]) for a in axes]) for axes in (self.row_axes, self.depth_axes))
        columns = site.size(self.dot.result.shape[-1])
        tiles, panels = llvm.ceil_divide(rows, self.height), llvm.ceil_divide(columns, self.breadth)
        block = self._tiles_in_a_block(tiles, depth, columns)
        counts = [*batches, llvm.ceil_divide(tiles, llvm.maximum(block, 1)), panels, block]
        vectors = self.breadth // self.width
        cycles = scaled(product([*batches, tiles, panels, depth + 4]), vectors * max(self.height / 2, 1.5))

        def body(inside: Inside, task: Reg) -> None:
            elements = Elements(self.region.ops, inside, self.width)
            *batch, outer, panel, inner = indexing.unflatten(task, [inside(count) for count in counts])
            tile = outer.value() * inside(block) + inner.value()
            with llvm.when(tile < inside(tiles)):
                places = self._rows(tile, inside(rows))
                lanes = self._columns(panel, inside(columns))
                first_row = indexing.flat_index(batch, [inside(size) for size in batches]) * inside(rows)
                if (self.dot.result.static_size or 0) * self.ty.size >= _SMALLEST_PREFETCHED_RESULT:
                    self._prefetch_results(elements, [first_row + place for place in places], panel, inside(output))
                sums = self._accumulate(elements, batch, places, panel, lanes, inner, block.number)
                self._store(elements, sums, [first_row + place for place in places], panel, lanes, inside(output))

        site.launch(product(counts), cycles, body)

    def _tiles_in_a_block(self, tiles: Reg, depth: Reg, columns: Reg) -> Reg:
        """Threads divide the rows if the left operand is the larger, and else the columns."""
        if depth.number is None:
            return llvm.minimum(tiles, 16)
        if columns.number is not None and columns.number * depth.number * self.ty.size <= _RESIDENT_BYTES:
            return llvm.const(1)
        source = self.a
        while source.op and source.op.operands:
            source = source.op.operand
        reuse = max((self.a.static_size or 1) / (source.static_size or 1), 1) if self.a.static_size else 1
        most = max(int(_BLOCK_BYTES * reuse) // max(self.height * depth.number * self.ty.size, 1), 8)
        if tiles.number is None:
            return llvm.minimum(tiles, most)
        blocks = -(-tiles.number // most)
        if blocks > 1 or (columns.number or 0) <= tiles.number * self.height / reuse:
            blocks += blocks % 2
        return llvm.ceil_divide(tiles, max(blocks, 1))

    def _rows(self, tile: Reg, rows: Reg) -> list[Index]:
        """The last tile repeats rows that are done already, which is quicker than leaving them out."""
        first = tile * self.height
        if rows.number is None or rows.number < self.height:
            return [Index.of(llvm.minimum(first + row, rows - 1)) for row in range(self.height)]
        if rows.number % self.height:
            first = llvm.minimum(first, rows - self.height)
        return [Index.of(first) + row for row in range(self.height)]

    def _columns(self, panel: Index, columns: Reg) -> list[Lanes]:
        """For each vector of the tile, which lanes exist."""
        starts = range(0, self.breadth, self.width)
        if (columns % self.breadth).number == 0:
            return [Lanes(self.width) for _ in starts]
        left = columns if (columns <= self.breadth).number else columns - panel.value() * self.breadth
        return [indexing.first_lanes(self.width, left - start) for start in starts]

    def _index(self, elements: Elements, value: Value, axes: Sequence[int], row: Index) -> list[Index]:
        """The index, over `axes`, of a row that counts through all of them."""
        groups = runs(
            [axis for axis in axes if value.shape[axis] != 1], lambda a, b: elements.walker.joins(value, a, b)
        )
        sizes = [elements.extent(value, group) for group in groups]
        if len(groups) <= 1:
            steps = [row]
        elif all((size % self.height).number == 0 for size in (sizes[-1], elements.extent(self.a, self.row_axes))):
            *steps, last = indexing.unflatten((row + -(row.offset % self.height)).value(), sizes)
            steps.append(last + row.offset % self.height)  # The tile lies within one run of the last axis.
        else:
            steps = indexing.unflatten(row.value(), sizes)
        placed = {group[-1]: step for group, step in zip(groups, steps)}
        return [placed.get(axis, ZERO) for axis in axes]

    def _accumulate(
        self,
        elements: Elements,
        batch: list[Index],
        places: list[Index],
        panel: Index,
        lanes: list[Lanes],
        tile: Index,
        tiles: int | None,
    ) -> list[list[Reg]]:
        a, b, walker = self.a, self.b, elements.walker
        shift = self.batch + self.is_packed - self.depth_axes.start  # From a depth axis of `a` to that of `b`.
        long = [axis for axis in self.depth_axes if a.shape[axis] != 1]
        groups = runs(long, lambda i, j: walker.joins(a, i, j) and walker.joins(b, i + shift, j + shift))
        sizes = [elements.extent(a, group) for group in groups] or [llvm.const(1)]
        rows = [self._index(elements, a, self.row_axes, place) for place in places]
        chains = next(
            n for n in (4, 2, 1) if n == 1 or (n * len(rows) * len(lanes) <= _CHAINS and (sizes[-1] % n).number == 0)
        )
        zero = llvm.const(0, self.ty.times(self.width))
        sums = [[[llvm.Variable(zero) for _ in lanes] for _ in rows] for _ in range(chains)]
        with indexing.loop_nest([*sizes[:-1], sizes[-1] // chains]) as (*outer, last):
            if self.is_packed and tiles and 1 < tiles <= _MOST_PREFETCHING_TILES and b.static_size:
                self._prefetch(
                    elements, [*batch, panel], indexing.flat_index([*outer, last * chains], sizes), tile, tiles
                )
            for chain, totals_by_row in enumerate(sums):
                placed = {group[-1]: step for group, step in zip(groups, (*outer, last * chains + chain))}
                depth = [placed.get(axis, ZERO) for axis in self.depth_axes]
                rights = [self._right(elements, batch, depth, panel, n, one) for n, one in enumerate(lanes)]
                for row, totals in zip(rows, totals_by_row):
                    left = elements.at(a, [*batch, *row, *depth], Lanes())
                    for right, total in zip(rights, totals):
                        total.set(llvm.multiply_add(left, right, total.get()))
        return [
            [sum((chain[row][n].get() for chain in sums[1:]), sums[0][row][n].get()) for n in range(len(lanes))]
            for row in range(len(rows))
        ]

    def _prefetch(self, elements: Elements, panel: list[Index], step: Index, tile: Index, tiles: int) -> None:
        """The tiles that use a panel each fetch a share of the next, which would otherwise stall the first of them."""
        size = elements.extent(self.b, range(len(panel), self.b.rank)).number * self.ty.size
        stride = -(-self.breadth * self.ty.size // tiles)
        start = elements.address(self.b, [*panel, *[ZERO] * (self.depth + 1)])
        for line in range(0, stride, _LINE):
            llvm.prefetch((tile * (size // tiles) + step * stride + (size + line)).address(start, llvm.I8))

    def _prefetch_results(self, elements: Elements, rows: list[Index], panel: Index, output: Reg) -> None:
        """What the tile will be stored over, and the residual that is added to it, arrive while it is summed."""
        (result,) = self.region.results
        read = {operand for op in self.region.ops if op.kind.traits & Trait.ELEMENTWISE for operand in op.operands}
        residuals = [x for x in self.region.params if x in read and x.shape == result.shape]
        for x, start in [(result, output), *((x, elements.address(x, [ZERO] * x.rank)) for x in residuals)]:
            for row in rows:
                first = (row * elements.size(result.shape[-1]) + panel * self.breadth) * x.dtype.size
                for line in range(0, self.breadth * x.dtype.size, _LINE):
                    llvm.prefetch((first + line).address(start, llvm.I8))

    def _right(
        self, elements: Elements, batch: list[Index], depth: list[Index], panel: Index, vector: int, lanes: Lanes
    ) -> Reg:
        column = Index.of(vector * self.width, int(self.width > 1))
        if self.is_packed:
            return elements.at(self.b, [*batch, panel, *depth, column], Lanes(self.width))
        return elements.at(self.b, [*batch, *depth, panel * self.breadth + column], lanes)

    def _store(
        self,
        elements: Elements,
        sums: list[list[Reg]],
        rows: list[Index],
        panel: Index,
        lanes: list[Lanes],
        output: Reg,
    ) -> None:
        (result,) = self.region.results
        assert result.op
        root, columns = result.op.operand, elements.size(result.shape[-1])

        def store(row: Index, totals: Sequence[Reg]) -> None:
            index = self._index(elements, root, range(root.rank - 1), row)
            for vector, (total, active) in enumerate(zip(totals, lanes)):
                column = panel * self.breadth + Index.of(vector * self.width, int(self.width > 1))
                elements.given = {self.dot.result: total}
                element = scalars.to_memory(elements.at(root, [*index, column], active))
                indexing.store(output, row * columns + column, element, active)
            elements.given = {}

        if cost_of(self.region.ops) <= _LONGEST_UNROLLED_EPILOGUE or len(rows) == 1:
            for row, totals in zip(rows, sums):
                store(row, totals)
            return
        ty = sums[0][0].ty
        spill, numbers = llvm.stack(len(rows) * self.breadth * ty.size), llvm.stack(8 * len(rows))
        for number, (row, totals) in enumerate(zip(rows, sums)):
            numbers.at(number, llvm.I64).store(row.value())
            for vector, total in enumerate(totals):
                spill.at(number * self.breadth + vector * self.width, ty).store(total)
        with llvm.loop(0, len(rows)) as step:
            totals = [spill.at(step * self.breadth + n * self.width, ty).load(ty) for n in range(len(lanes))]
            store(Index.of(numbers.at(step, llvm.I64).load(llvm.I64)), totals)


def emit_product(site: Site, region: Block, dot: Op, output: Reg) -> None:
    if dot.result.static_size != 0:
        _Product(region, dot).launch(site, output)
