"""Chooses the register tile of each product for the target, and packs its right operand into panels of that width.

Constant weights are packed here, whatever the options say of folding: it is their layout, not their value.
The layout of large weights depends on their shape alone, so that the versions for all batch sizes share one copy.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial

from tflower.compiler import core
from tflower.compiler.backends.cpu.micro_kernels import MOST_ROW_ADDRESSES
from tflower.compiler.codegen.llvm.target import Target
from tflower.compiler.codegen.program.arena import LINE
from tflower.compiler.codegen.program.linking import SMALLEST_SHARED
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import is_transposed, summed_sizes, viewed, views_behind
from tflower.compiler.core.emission import emit
from tflower.compiler.core.work import likely_count
from tflower.compiler.ir.nodes import WHILE, Block, Dim, Module, Op, Value
from tflower.compiler.ir.rewriting import rewrite
from tflower.passes.cpu.weights import Packer, as_bfloat16, constant_behind
from tflower.runtime import dtypes

_ASSUMED_ITERATIONS = 16
_TYPICAL_ROWS = 840
"""Stands in for the rows where the weights' layout is chosen. Every likely height divides it."""
_TALLEST = 14
_MOST_CACHED = 12 << 20
"""Bytes of weights that the last-level cache may keep from one call to the next."""
_MASKED_TOTALS = 32 << 10
"""Bytes of stack."""
_FEWEST_CROWDING = 32
"""Tiles of a transposed left operand that repay packing even two panels, to leave it more of the cache."""


def tile_products(module: Module, target: Target | None = None) -> None:
    rights = {viewed(op.operands[1]) for op in module.walk() if op.kind is p.DOT}
    are_many = sum(x.fixed_bytes for x in rights if x.known is not None) > _MOST_CACHED
    tile = partial(_tile, target or Target.host(), Packer(), are_many)
    for function in module.functions.values():
        rewrite(function.body, partial(tile, _passes_over(function.body)))


def _passes_over(body: Block) -> dict[Op, int]:
    """For each product: about how many read the same right operand, and so share the cost of packing it."""
    sources: dict[Op, Value] = {}
    counts: Counter[Value] = Counter()

    def visit(block: Block, is_loop: bool) -> None:
        own = {*block.params, *(result for op in block.ops for result in op.results)}
        for op in block.ops:
            for region in op.regions:
                visit(region, op.kind is WHILE)
            if op.kind is p.DOT:
                source, views = viewed(op.operands[1]), views_behind(op.operands[1])
                if source.is_static and all(view.kind in (p.RESHAPE, p.TRANSPOSE) for view in views):
                    sources[op] = source
                    counts[source] += _ASSUMED_ITERATIONS if is_loop and source not in own else 1

    visit(body, is_loop=False)
    return {op: counts[source] for op, source in sources.items()}


def _estimate(sizes: Sequence[Dim]) -> int:
    return max(likely_count(sizes), 1)


def _tile(target: Target, packer: Packer, weights_are_many: bool, passes: dict[Op, int], op: Op) -> Value | None:
    if op.kind is not p.DOT or "tile" in op.attrs or "density" in op.attrs:
        return None
    (a, b), batch, depth = op.operands, op.attrs["batch"], op.attrs["depth"]
    rows, inner, columns = a.shape[batch : a.rank - depth], b.shape[batch:][:depth], b.shape[batch + depth :]
    count, leading, summed = core.product(columns), op.result.shape[: op.result.rank - len(columns)], summed_sizes(op)
    weights, is_unfused = constant_behind(b), op.attrs.get("pairs", False) or op.attrs.get("quads") == "short"
    if weights is not None and b.shape[-1:] != (1,) and (halves := as_bfloat16(weights)) is not None:
        weights, b = halves, core.constant(halves, dtypes.bfloat16)
    is_across = weights is None and is_transposed(b)
    is_plain = a.dtype is b.dtype and op.attrs.keys().isdisjoint(["quads", "block"])
    if is_plain and (count == 1 or (is_across and _estimate(rows) == 1)):
        return core.reshape(_as_reduction(a, b, batch, depth), op.result.shape)
    is_dense = not any(view.kind in (p.WINDOW, p.SLICE) for view in views_behind(a)) and not is_transposed(a)
    run = _run(rows, is_dense) if all(isinstance(size, int) for size in summed) else None
    best = partial(
        _best_tile, target, a.dtype.size, is_unfused, is_transposed(a), _estimate([count]), _estimate(summed)
    )
    is_shared = weights is not None and weights.nbytes >= SMALLEST_SHARED
    if "masked" in op.attrs:
        height, breadth = _masked_tile(target, _estimate([count]))
    else:
        height, breadth = best(_estimate(rows), run, best(_TYPICAL_ROWS, None)[1] if is_shared else None)
    b = core.reshape(b, (*b.shape[: batch + depth], count))
    is_reread = _estimate(rows) * passes.get(op, 1) > 4 * height and _estimate([count]) > 2 * breadth
    is_crowded = is_transposed(a) and _estimate(rows) >= _FEWEST_CROWDING * height and _estimate([count]) > breadth
    is_packed = "masked" in op.attrs or weights is not None or is_across or is_reread or is_crowded
    if is_packed:
        panels = core.as_dim(core.divide(count + (breadth - 1), breadth))
        b = emit(p.PACK, [b], b.dtype, (*b.shape[:batch], panels, *inner, breadth), batch=batch)
    if weights is not None and b.op:
        columns_as_one = weights.reshape(*weights.shape[: batch + depth], math.prod(weights.shape[batch + depth :]))
        b = core.constant(packer(columns_as_one, b.op), b.dtype)
    attrs = {**op.attrs, "tile": (height, breadth), "packed": is_packed}
    attrs |= {"uncached": True} if weights is not None and weights_are_many else {}
    return core.reshape(emit(p.DOT, [a, b], a.dtype, (*leading, count), op.indices, **attrs), op.result.shape)


def _masked_tile(target: Target, columns: int) -> tuple[int, int]:
    """A row's sums fill most of the registers. The tile's totals are in memory, so it can be tall."""
    lanes = target.vector_bytes // 4
    vectors = min((8, 10, 12, 6), key=lambda n: -(-columns // (n * lanes)) * (n + 2))
    return _MASKED_TOTALS // (vectors * target.vector_bytes), vectors * lanes


def _run(rows: Sequence[Dim], is_dense: bool) -> int | None:
    """How many consecutive rows lie evenly spaced in memory: 0 for all of them, None if that is not known."""
    fixed = [size for size in rows if isinstance(size, int)]
    if len(fixed) < len(rows) and math.prod(fixed) < _TALLEST:  # There may be fewer rows than a tile has.
        return None
    return 0 if is_dense or len(rows) < 2 else rows[-1] if isinstance(rows[-1], int) else None


def _as_reduction(a: Value, b: Value, batch: int, depth: int) -> Value:
    """With one column, or one row against a transposed matrix, vectors do better along the depth."""
    kept, extra = a.rank - depth, b.rank - batch - depth
    b = core.transpose(b, [*range(batch), *range(batch + depth, b.rank), *range(batch, batch + depth)])
    shape = (*a.shape[:kept], *b.shape[batch:])
    left = core.broadcast(a, shape, [*range(kept), *range(kept + extra, len(shape))])
    right = core.broadcast(b, shape, [*range(batch), *range(kept, len(shape))])
    return core.reduce(left * right, "sum", range(kept + extra, len(shape)))


@lru_cache(1024)
def _best_tile(
    target: Target,
    item_size: int,
    is_unfused: bool,
    takes_lines: bool,
    columns: int,
    depth: int,
    rows: int,
    run: int | None,
    breadth: int | None = None,
) -> tuple[int, int]:
    """The rows and columns with the fewest estimated cycles. `breadth` leaves only the rows to choose.

    With `is_unfused`, a product needs a register before it is added. With `takes_lines`, each step reads a new cache
    line of the left operand, which is transposed.
    """
    width = min(target.vector_bytes // item_size, 1 << (columns - 1).bit_length())

    def cycles(tile: tuple[int, int]) -> float:
        height, vectors = tile
        panel_bytes = depth * vectors * width * item_size
        step_bytes = vectors * width * item_size + LINE * takes_lines
        streaming = step_bytes / 24 if depth * step_bytes > target.l1_bytes else 0
        step = max(height * vectors / 2, (height + vectors) / 2, streaming, 4 if height * vectors > 4 else 2)
        is_evicted = panel_bytes > 0.625 * target.l2_bytes and rows > height
        step = (step + 0.1 * (height + vectors)) * (1.2 if is_evicted else 1)
        return (
            math.ceil(rows / height)
            * math.ceil(columns / (vectors * width))
            * (depth * step + 2 * height * vectors + 30)
        )

    def is_allowed(height: int, vectors: int) -> bool:
        is_even = run is not None and run % height == 0 and (depth * item_size) % 2048 != 0
        held = (0 if height == 1 else vectors) + is_unfused
        return height * vectors + held < target.vector_registers and (is_even or height <= MOST_ROW_ADDRESSES)

    counts = [breadth // width] if breadth else range(1, 9)
    tiles = [(height, vectors) for height in range(1, min(rows, _TALLEST) + 1) for vectors in counts]
    height, vectors = min((tile for tile in tiles if is_allowed(*tile)), key=cycles)
    return height, vectors * width
