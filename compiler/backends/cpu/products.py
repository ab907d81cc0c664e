"""Matrix products and convolutions: how they are divided into tiles, and in which order those go through the caches."""

from dataclasses import replace

from tflower.compiler.backends.cpu.launch import Inside, Tasks, scaled
from tflower.compiler.backends.cpu.slivers import fits_sliver
from tflower.compiler.backends.cpu.tiles import Product, Tile
from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import indexing
from tflower.compiler.codegen.elements.expressions import Elements
from tflower.compiler.codegen.elements.indexing import ZERO, Index, product
from tflower.compiler.codegen.llvm import Reg
from tflower.compiler.codegen.support import pool
from tflower.compiler.core.axes import is_transposed, summed_sizes
from tflower.compiler.core.primitives import TRANSPOSE
from tflower.compiler.ir.nodes import Block, Op

_MOST_SINGLE_ROWS = 2
"""Up to this many rows are quicker one by one than as a tile that repeats them."""
_LOWEST_MASKED = 24
"""Rows of a masked tile, which share each load of the weights into the first-level cache."""
_MASKED_CYCLES = 0.35
"""For a multiply-add of vectors, taken or not."""
_FEWEST_SLIVERS, _SHORTEST_SLIVER = 8, 64
"""With fewer, threads would lack tasks. The lines of fewer steps stay in the first-level cache."""
_FEWEST_USES, _AMPLE_USES = 48, 192
"""Multiply-adds of vectors for each step of a sliver: those that repay its copying, and those that hide it."""


def emit_product(tasks: Tasks, region: Block, dot: Op, output: Reg) -> None:
    """A task is a tile, or a run of tiles that share a sliver. Within each block of rows, they go panel by panel."""
    if dot.result.static_size == 0:
        return
    of = Product(region, dot)
    if of.stretch:
        return _emit_masked(tasks, of, output)
    batches = [tasks.size(dim) for dim in dot.result.shape[: bool(of.block_depth) + of.batch]]
    rows = product([tasks.size(of.a.shape[axis]) for axis in of.row_axes])
    depth = product([tasks.size(dim) for dim in summed_sizes(dot)])
    columns = tasks.size(dot.result.shape[-1])
    tiles, panels = llvm.ceil_divide(rows, of.height), llvm.ceil_divide(columns, of.breadth)
    run = _panels_for_a_sliver(of, tiles, depth, panels)
    is_interleaved = _is_interleaved(of)
    block = tiles if run > 1 else llvm.const(1) if is_interleaved else _tiles_in_a_block(of, tiles, depth, columns)
    counts, place = [*batches, llvm.ceil_divide(panels, run), block], len(batches) - is_interleaved
    counts.insert(place, llvm.ceil_divide(tiles, llvm.maximum(block, 1)))
    cycles = scaled(product([*batches, tiles, panels, depth + 4]), of.breadth // of.width * max(of.height / 2, 1.5))

    def body(inside: Inside, task: Reg) -> None:
        *batch, panel, inner = indexing.unflatten(task, [inside(count) for count in counts])
        outer = batch.pop(place)
        first = (outer.value() * inside(block) + inner.value()) * of.height
        earlier = indexing.flat_index(batch, [inside(size) for size in batches]) * inside(rows)
        elements = Elements(region.ops, inside, of.width)
        first_step = batch.pop(0) * of.block_depth if of.block_depth else ZERO
        tile = Tile(of, elements, inside(output), batch, first_step, earlier, panel, inner, inside(block))
        if run == 1:
            with llvm.when(first < inside(rows)):
                _cover(tile, first, inside(rows))
        else:
            start = panel.value() * run
            with llvm.loop(start, llvm.minimum(start + run, panels)) as each:
                _cover(replace(tile, panel=Index.of(each), block=llvm.const(1), copies=each.eq(start)), first, rows)

    tasks.launch(product(counts), cycles, body)


def _emit_masked(tasks: Tasks, of: Product, output: Reg) -> None:
    """A row's bits do not depend on its tile, so the tiles are made as tall as gives the threads equal shares."""
    rows = product([tasks.size(of.a.shape[axis]) for axis in of.row_axes])
    depth, columns = product([tasks.size(dim) for dim in summed_sizes(of.dot)]), tasks.size(of.dot.result.shape[-1])
    panels, threads = llvm.ceil_divide(columns, of.breadth), pool.thread_count(tasks.pool)
    fewest = llvm.ceil_divide(rows, of.height) * panels
    wanted = llvm.select(fewest < 6 * threads, llvm.ceil_divide(fewest, threads) * threads, fewest)
    even = llvm.ceil_divide(rows, llvm.maximum(llvm.ceil_divide(wanted, panels), 1))
    height = llvm.maximum(even, min(_LOWEST_MASKED, of.height))
    tiles = llvm.ceil_divide(rows, height)

    def body(inside: Inside, task: Reg) -> None:
        number, panel = task // inside(panels), task % inside(panels)
        elements, first = Elements(of.region.ops, inside, of.width), number * inside(height)
        tile = Tile(of, elements, inside(output), [], ZERO, ZERO, Index.of(panel), ZERO, llvm.const(1))
        tile.compute_masked(llvm.minimum(inside(rows) - first, inside(height)), lambda row: Index.of(first + row))

    tasks.launch(tiles * panels, scaled(product([rows, depth, columns]), _MASKED_CYCLES / of.width), body)


def _is_interleaved(of: Product) -> bool:
    """Whether each row of the left operand holds all steps of the last batch axis, as a pixel holds its groups.

    A tile's rows then go through those steps while they are in the cache, if the right operand stays there too.
    """
    moved = of.a.defined_by(TRANSPOSE)
    if moved is None or not (of.batch and of.row_axes) or of.block_depth or is_transposed(of.a):
        return False
    order, cached = moved.attrs["order"], llvm.current().unit.target.l2_bytes
    return order[of.batch - 1] > order[of.row_axes[-1]] and 0 < of.b.fixed_bytes <= cached


def _panels_for_a_sliver(of: Product, tiles: Reg, depth: Reg, panels: Reg) -> int:
    """How many panels pass over one copy of a tile's rows: those that stay in the cache. 1 means no copy."""
    uses, count = of.height * of.breadth // of.width, panels.number or 0
    is_worthwhile = (tiles.number or 0) >= _FEWEST_SLIVERS and count * uses >= _FEWEST_USES
    is_possible = of.is_packed and of.is_deep and fits_sliver(depth, of.height, of.a.dtype).number != 0
    if not (is_transposed(of.a) and is_worthwhile and is_possible) or (depth < _SHORTEST_SLIVER).number:
        return 1
    cached = llvm.current().unit.target.l2_bytes // (depth.number * of.breadth * of.b.dtype.size) if depth.number else 0
    runs = -(-count // max(cached, _AMPLE_USES // uses, 1))
    return -(-count // runs)


def _tiles_in_a_block(of: Product, tiles: Reg, depth: Reg, columns: Reg) -> Reg:
    """A block of the left operand stays in the cache while each panel of the right one passes over it.

    A small right operand stays there whole, so tiles can go along the rows of the result, in order. Threads divide
    the rows, as the kernels around it do, unless the right operand is larger than the left one and the result together.
    """
    cached = llvm.current().unit.target.working_set_bytes
    if depth.number is None:
        return llvm.minimum(tiles, 16)
    if columns.number is not None and columns.number * depth.number * of.b.dtype.size <= cached // 2:
        return llvm.const(1)
    source = of.a
    while source.op and source.op.operands:
        source = source.op.operand
    reuse = max((of.a.static_size or 1) / (source.static_size or 1), 1)  # Windows overlap.
    most = max(int(cached * reuse) // max(of.height * depth.number * of.ty.size, 1), 8)
    if tiles.number is None:
        return llvm.minimum(tiles, most)
    blocks = -(-tiles.number // most)
    rows, count = tiles.number * of.height, columns.number or 0
    if blocks > 1 or depth.number * count <= rows * (depth.number / reuse + count):
        blocks += blocks % 2
    return llvm.ceil_divide(tiles, max(blocks, 1))


def _cover(tile: Tile, first: Reg, rows: Reg) -> None:
    """The last tile repeats rows that are done already, which is quicker than leaving them out."""
    of = tile.product
    height, half = of.height, of.height // 2

    def clamped(count: int) -> None:
        tile.compute(count, lambda row: Index.of(llvm.minimum(first + row, rows - 1)))

    def few() -> None:
        done = llvm.Variable(first)
        if half > _MOST_SINGLE_ROWS:
            with llvm.when(rows - first > _MOST_SINGLE_ROWS):
                clamped(half)
                done.set(first + half)
        with llvm.loop(done.get(), rows) as row:
            replace(tile, block=llvm.const(1)).compute(1, lambda _: Index.of(row))

    if of.fixed_rows >= height:
        start = llvm.minimum(first, rows - height) if of.fixed_rows % height else first
        tile.compute(height, lambda row: Index.of(start) + row)
    elif rows.number is None and of.fixed_rows <= _MOST_SINGLE_ROWS < height:  # A small batch is likely.
        most = half + 1 if half > _MOST_SINGLE_ROWS else _MOST_SINGLE_ROWS
        llvm.branch(rows - first <= most, few, lambda: clamped(height))
    else:
        clamped(height)
