"""Kernels that are loop nests, and how their outer loops become tasks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from operator import mul

from tflower.compiler.backends.cpu.launch import Inside, Tasks
from tflower.compiler.backends.cpu.nests import (
    LONGEST_UNROLLED,
    Nest,
    arithmetic_of,
    cost_of,
    unroll_for,
    vector_width,
    with_unrolled_axis,
)
from tflower.compiler.backends.cpu.reductions import emit_reductions, reads_rows_in_order, with_siblings
from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import indexing, scalars
from tflower.compiler.codegen.elements.expressions import LARGEST_UNROLLED, Elements
from tflower.compiler.codegen.elements.indexing import ZERO, Index, product
from tflower.compiler.codegen.llvm import Reg
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import Walker, long_axes, overflows_cache
from tflower.compiler.ir.nodes import Block, Value

_ENOUGH_TASKS = 16
_CHUNK = 4096
"""Elements of the innermost loop in a task, where the outer loops give too few tasks."""
_CHUNK_OF_ROWS = 512
"""The same, where each element is a sum over a block of rows."""
_TRANSPOSED_ROWS = 128
"""Of a transpose's source, that a task reads side by side: their lines and pages then stay at hand."""
_UNROLLED_CYCLES = 4000
_MOST_PARTS = 16
"""Of a `concat` that are read side by side."""


def emit_loops(tasks: Tasks, region: Block, outputs: Sequence[Reg], rows: int = 0) -> None:
    """`tasks.values` has the region's parameters. With `rows`, all nests share the loops over that many axes."""
    addresses = dict(zip(region.results, outputs))
    if rows:
        return _emit_rows(tasks, region, addresses, rows)
    ((result, address),) = addresses.items()
    assert result.op
    joined = result.op.operand.defined_by(p.CONCAT)
    if nest := with_unrolled_axis(result.op.operand, result):
        return _emit_nest(tasks, region, nest, address)
    if joined is None:
        return _emit_nest(tasks, region, Nest(result.op.operand, result), address)
    axis = joined.attrs["axis"]
    stride = product([tasks.size(dim) for dim in result.shape[axis + 1 :]])
    parts = []
    for part in joined.operands:
        parts.append((Nest(part, result, axis), address))
        address = address.at(tasks.size(part.shape[axis]) * stride, scalars.memory_type(result.dtype))
    if shared := _shared_by_parts([nest for nest, _ in parts]):
        return _emit_parts(tasks, region, parts, shared)
    for nest, start in parts:
        _emit_nest(tasks, region, nest, start)


def _shared_by_parts(nests: Sequence[Nest]) -> int:
    """How many of the axes before the joined one give enough tasks for all the parts together. 0 if they do not."""
    if len(nests) > _MOST_PARTS or any(nest.transposes or nest.value.static_size == 0 for nest in nests):
        return 0
    sizes = (size if isinstance(size, int) else 1 for size in nests[0].result.shape[: nests[0].axis])
    return next((n for n, count in enumerate(accumulate(sizes, mul), 1) if count >= _ENOUGH_TASKS), 0)


def _emit_parts(tasks: Tasks, region: Block, parts: Sequence[tuple[Nest, Reg]], shared: int) -> None:
    """One job for all the parts of a `concat`, so that each thread writes whole rows, and waits only once."""
    sizes = [tasks.size(dim) for dim in region.results[0].shape[:shared]]
    widths = [vector_width([*nest.ops, region.ops[-1]]) for nest, _ in parts]
    cycles = [nest.cycles(tasks, width) for (nest, _), width in zip(parts, widths)]

    def body(inside: Inside, task: Reg) -> None:
        row = indexing.unflatten(task, [inside(size) for size in sizes])
        for (nest, address), width, own in zip(parts, widths, cycles):
            elements = Elements(nest.ops, inside, width, _unroll(nest, own))
            index = [*row, *[ZERO] * (nest.value.rank - shared)]
            nest.emit(elements, index, nest.loops(elements.walker, shared), inside(address))

    tasks.launch(product(sizes), sum(cycles, llvm.const(0)), body)


def _unroll(nest: Nest, cycles: Reg) -> int:
    cost = cost_of(nest.ops)
    is_small = cycles.number is not None and cycles.number < _UNROLLED_CYCLES
    if cycles.number is None:  # Code for run-time sizes is long already, and often runs on short tensors.
        is_small = cost < 16 and not nest.is_by_rows
        cost = max(cost, LONGEST_UNROLLED)
    if llvm.current().favours_size:  # But the order of a sum must not depend on what else the program does.
        is_small |= not nest.is_by_rows
    is_long = _writes_out_a_window(nest) or _gathers_lanes(nest)
    return 1 if is_small or is_long else unroll_for(cost, arithmetic_of(nest.ops), cycles.number)


def _writes_out_a_window(nest: Nest) -> bool:
    """A larger window is summed in a loop, which needs several vectors at a time to hide its latency."""
    reductions = (op for op in nest.ops if op.kind is p.REDUCE)
    taps = ([op.operand.shape[axis] for axis in op.attrs["axes"]] for op in reductions)
    is_looped = any(math.prod(n for n in sizes if isinstance(n, int)) > LARGEST_UNROLLED for sizes in taps)
    return not is_looped and any(op.kind is p.WINDOW for op in nest.ops)


def _gathers_lanes(nest: Nest) -> bool:
    """Each lane is then loaded by itself, which keeps the processor busy enough."""
    gathers = (op for op in nest.ops if op.kind is p.GATHER)
    return not nest.is_by_rows and any(op.attrs["axis"] + len(op.operands) > op.operand.rank for op in gathers)


def _emit_nest(tasks: Tasks, region: Block, nest: Nest, address: Reg) -> None:
    value, ops = nest.value, nest.ops
    if value.static_size == 0:
        return
    width = vector_width([*ops, region.ops[-1]])
    cycles = nest.cycles(tasks, width)
    walker = Walker({op.result for op in ops}.__contains__)
    loops, is_in_order = nest.loops(walker), reads_rows_in_order(nest, walker)
    sizes = [product([tasks.size(value.shape[axis]) for axis in group]) for group in loops]
    shared, count = 0, llvm.const(1)
    kept = 2 if nest.together(loops) > 1 else 0 if nest.is_by_rows else 1
    while shared < len(loops) - kept and (count.number is None or count.number < _ENOUGH_TASKS):
        count, shared = count * sizes[shared], shared + 1
    needs_tasks = 0 < kept == len(loops) - shared and (count.number or 0) < _ENOUGH_TASKS
    is_tiled = kept == 2 == len(loops) - shared and nest.transposes and (sizes[-1].number or 0) >= 2 * _TRANSPOSED_ROWS
    chunk = _TRANSPOSED_ROWS if is_tiled else _chunk(nest, width, sizes[-1], is_in_order) if needs_tasks else 0
    chunks = llvm.ceil_divide(sizes[-1], chunk) if chunk else llvm.const(1)

    def body(inside: Inside, task: Reg) -> None:
        elements = Elements(ops, inside, width, _unroll(nest, cycles))
        index, innermost = [ZERO] * value.rank, None
        *outer, piece = indexing.unflatten(task, [inside(size) for size in (*sizes[:shared], chunks)])
        for group, step in zip(loops, outer):
            index[group[-1]] = step
        if is_tiled:  # The last chunk moves back over the one before, so that its squares are whole too.
            index[loops[-1][-1]] = Index.of(llvm.minimum(piece.value() * chunk, inside(sizes[-1]) - chunk))
            innermost = llvm.const(chunk)
        elif chunk:
            size, index[loops[-1][-1]] = inside(sizes[-1]), piece * chunk
            is_even = (size % chunk).number == 0
            innermost = llvm.const(chunk) if is_even else llvm.minimum(size - piece.value() * chunk, chunk)
        if is_in_order:
            emit_reductions(elements, [nest], index, loops[shared:], [inside(address)], innermost=innermost)
        else:
            nest.emit(elements, index, loops[shared:], inside(address), innermost=innermost)

    tasks.launch(count * chunks, cycles, body)


def _chunk(nest: Nest, width: int, size: Reg, is_in_order: bool) -> int:
    """0 if the innermost loop stays whole. One that divides the loop leaves no tail to compile."""
    chunk = _CHUNK_OF_ROWS if is_in_order else 4 * width if any(op.kind is p.REDUCE for op in nest.ops) else _CHUNK
    if size.number is None:
        return chunk
    if size.number < 2 * chunk:
        return 0
    return next((n for n in range(chunk, max(chunk // 8, 4 * width - 1), -4 * width) if size.number % n == 0), chunk)


def _emit_rows(tasks: Tasks, region: Block, addresses: dict[Value, Reg], rows: int) -> None:
    """Each row passes through all the nests while it is in the cache. What only they read stays on the stack.

    The nest with the most arithmetic fetches the next row of the large operands, and this row of the results.
    """
    nests = [Nest(op.operand, op.result) for op in region.ops if op.kind is p.STORE]
    width, first = vector_width(region.ops), nests[0].value
    cycles = sum((nest.cycles(tasks, width) for nest in nests), llvm.const(0))
    sizes = [tasks.size(first.shape[axis]) for axis in long_axes(first.shape)[:rows]]

    dearest = max(nests, key=lambda nest: (nest.result.static_size or 0, not nest.is_by_rows, cost_of(nest.ops)))
    streams = [x for x in (*region.params, *addresses) if x.shape == dearest.result.shape and overflows_cache(x)]

    def upcoming_row(x: Value, task: Reg, inside: Inside) -> tuple[Reg, int]:
        """Its address and item size."""
        number = task if x in addresses else task + 1
        length = (x.static_size or 0) // product(sizes).number
        return inside(addresses.get(x, x)).at(number * length, scalars.memory_type(x.dtype)), x.dtype.size

    def body(inside: Inside, task: Reg) -> None:
        elements = Elements(region.ops, inside, width)
        row = indexing.unflatten(task, [inside(size) for size in sizes])

        def row_of(result: Value, index: list[Index], skipped: int) -> Reg:
            if result not in addresses:
                return llvm.stack(elements.extent(result, range(skipped, result.rank)).number * result.dtype.size)
            ty = scalars.memory_type(result.dtype)
            return elements.flat_index(result, index).address(inside(addresses[result]), ty)

        for group in with_siblings(nests, elements.walker, partial(_unroll, cycles=cycles)):
            nest, elements.unroll = group[0], _unroll(group[0], cycles)
            steps = dict(zip(long_axes(nest.result.shape), row))
            skipped = max(steps) + 1
            index = [steps.get(axis, ZERO) for axis in range(nest.result.rank)]
            loops = nest.loops(elements.walker, skipped)
            starts = [row_of(each.result, index, skipped) for each in group]
            if len(group) > 1 or reads_rows_in_order(nest, elements.walker):
                emit_reductions(elements, group, index, loops, starts, skipped)
            else:
                fetched = [x for x in streams if x is not nest.result] if nest is dearest else []
                upcoming = [upcoming_row(x, task, inside) for x in fetched]
                nest.emit(elements, index, loops, starts[0], skipped, upcoming=upcoming)
            for each, start in zip(group, starts):
                elements.stored[each.result] = llvm.renamed(start), skipped

    tasks.launch(product(sizes), cycles, body)
