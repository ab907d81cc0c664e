"""Nests that store a reduction as it is. Siblings share one pass over their terms, and wide rows are read in order.

*Siblings* combine the same axes of tensors of one shape, as the two sums of a variance do. Sharing the pass
changes the order of neither.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

from tflower.compiler.backends.cpu.nests import Nest
from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import indexing, scalars, sums
from tflower.compiler.codegen.elements.expressions import LONGEST_CHAIN, Elements, Terms, summed_runs
from tflower.compiler.codegen.elements.indexing import ZERO, Index, Lanes
from tflower.compiler.codegen.llvm import Reg
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import Walker
from tflower.compiler.ir.nodes import Op

_MOST_SIBLINGS = 3
_ROWS_AT_A_TIME = 4
"""Rows that lie a multiple of 4 KiB apart fall into one set of the cache, which holds eight lines."""
_NARROWEST_IN_ORDER = 2048
"""Bytes of a row."""


def with_siblings(nests: Sequence[Nest], walker: Walker, unroll_of: Callable[[Nest], int]) -> list[list[Nest]]:
    """The nests in order, in groups. Only siblings share one."""

    def form(nest: Nest) -> Hashable:
        if (op := nest.value.defined_by(p.REDUCE)) is None or any(inner.kind is p.PAD for inner in nest.ops):
            return nest
        loops = (tuple(map(tuple, runs)) for runs in (nest.loops(walker), summed_runs(walker, op)))
        is_sum = op.attrs["combiner"] == "sum"
        return op.operand.type, op.attrs["axes"], op.attrs.get("block"), is_sum, unroll_of(nest), *loops

    groups: list[list[Nest]] = []
    for nest in nests:
        read = {x for op in nest.ops for x in op.operands}
        last = groups[-1] if groups else []
        if 0 < len(last) < _MOST_SIBLINGS and form(last[0]) == form(nest) and read.isdisjoint(n.result for n in last):
            last.append(nest)
        else:
            groups.append([nest])
    return groups


def reads_rows_in_order(nest: Nest, walker: Walker) -> bool:
    """Whether it combines a block of wide rows, which a few at a time are added to the result in memory."""
    op = nest.value.defined_by(p.REDUCE)
    if op is None or nest.is_by_rows or len(summed_runs(walker, op)) > 1:
        return False
    columns, block = op.operand.shape[-1], op.attrs.get("block", 0)
    is_wide = isinstance(columns, int) and columns * op.result.dtype.size >= _NARROWEST_IN_ORDER
    return is_wide and block > _ROWS_AT_A_TIME and not sums.is_long([llvm.const(block)], LONGEST_CHAIN)


def emit_reductions(
    elements: Elements,
    nests: Sequence[Nest],
    index: list[Index],
    loops: Sequence[Sequence[int]],
    addresses: Sequence[Reg],
    skipped: int = 0,
    innermost: Reg | None = None,
) -> None:
    """As `Nest.emit`, for a group of siblings."""
    first, ops = nests[0], [op for nest in nests if (op := nest.value.op)]
    sizes = [elements.extent(first.value, group) for group in loops]
    outer = loops if first.is_by_rows else loops[:-1]

    def along_last_loop(body: Callable[[list[Index], Index, Lanes], None]) -> None:
        def step(position: Index, lanes: Lanes) -> None:
            place = [position if loops[len(outer) :] and a == loops[-1][-1] else i for a, i in enumerate(index)]
            body(place, elements.flat_index(first.result, place, skipped), lanes)

        if len(outer) == len(loops):
            return step(ZERO, Lanes())
        size, unroll = sizes[-1] if innermost is None else innermost, elements.unroll
        indexing.vector_loop(index[loops[-1][-1]], size, elements.width, unroll, step)

    def whole(place: list[Index], flat: Index, lanes: Lanes) -> None:
        for address, total in zip(addresses, elements.reduce_siblings(ops, place, lanes)):
            indexing.store(address, flat, scalars.to_memory(total), lanes)

    with indexing.loop_nest(sizes[: len(outer)]) as steps:
        for group, step in zip(outer, steps):
            index[group[-1]] = step
        if reads_rows_in_order(first, elements.walker):
            elements.unroll = max(elements.unroll // len(ops), 1)  # Each chain of additions is short.
            (rows,) = Terms(elements, ops[0], index).sizes
            with llvm.loop(0, rows, _ROWS_AT_A_TIME) as start:
                some = start, llvm.minimum(start + _ROWS_AT_A_TIME, rows)
                along_last_loop(partial(_add_rows, elements, ops, [*map(llvm.renamed, addresses)], some))
        else:
            along_last_loop(whole)


def _add_rows(
    elements: Elements,
    ops: Sequence[Op],
    addresses: Sequence[Reg],
    rows: tuple[Reg, Reg],
    place: list[Index],
    flat: Index,
    lanes: Lanes,
) -> None:
    all_terms, totals = [Terms(elements, op, place) for op in ops], []
    for terms, address in zip(all_terms, addresses):
        dtype = terms.x.dtype
        so_far = scalars.from_memory(indexing.load(address, scalars.memory_type(dtype), flat, lanes), dtype)
        totals.append(llvm.Variable(llvm.select(rows[0].eq(0), terms.identity, so_far).splat(lanes.count)))
    with llvm.loop(*rows) as row:
        for terms, total in zip(all_terms, totals):
            terms.include(total, [Index.of(row)], lanes)
    for address, total in zip(addresses, totals):
        indexing.store(address, flat, scalars.to_memory(total.get()), lanes)
