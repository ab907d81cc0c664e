"""Kernels that are loop nests, and how their outer loops become tasks."""

from __future__ import annotations

from collections.abc import Sequence

from tflower.compiler.backends.cpu.launch import Inside, Site
from tflower.compiler.backends.cpu.nests import Stage, cost_of, in_strands, vector_width
from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import indexing, scalars
from tflower.compiler.codegen.elements.expressions import Elements
from tflower.compiler.codegen.elements.indexing import ZERO, product
from tflower.compiler.codegen.llvm import Reg
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import Walker, long_axes
from tflower.compiler.ir.nodes import Block, Value

_ENOUGH_TASKS = 16
_CHUNK = 4096
"""Elements of the innermost loop in a task, where the outer loops give too few tasks."""
_UNROLLED_CYCLES = 4000
_LONGEST_UNROLLED = 160
"""Instructions for each element: a longer body hides latency by itself, and would be slow to compile."""


def emit_loops(site: Site, region: Block, outputs: Sequence[Reg], rows: int = 0) -> None:
    """`site.values` has the region's parameters. With `rows`, all stages share the loops over that many axes."""
    addresses = dict(zip(region.results, outputs))
    if rows:
        return _emit_rows(site, region, addresses, rows)
    ((result, address),) = addresses.items()
    assert result.op
    joined = result.op.operand.defined_by(p.CONCAT)
    if stage := in_strands(result.op.operand, result):
        return _emit_stage(site, region, stage, address)
    if joined is None:
        return _emit_stage(site, region, Stage(result.op.operand, result), address)
    axis = joined.attrs["axis"]
    stride = product([site.size(dim) for dim in result.shape[axis + 1 :]])
    for part in joined.operands:
        _emit_stage(site, region, Stage(part, result, axis), address)
        address = address.at(site.size(part.shape[axis]) * stride, scalars.memory_type(result.dtype))


def _unroll(stages: Sequence[Stage], cycles: Reg) -> int:
    longest = max(cost_of(stage.ops) for stage in stages)
    is_small = cycles.number is not None and cycles.number < _UNROLLED_CYCLES
    if cycles.number is None:  # Code for run-time sizes is long already, and often runs on short tensors.
        is_small = longest < 16 and not any(stage.is_by_rows for stage in stages)
        longest = max(longest, _LONGEST_UNROLLED)
    has_window = any(op.kind is p.WINDOW for stage in stages for op in stage.ops)
    return 1 if is_small or has_window or longest > _LONGEST_UNROLLED else 2 if longest > _LONGEST_UNROLLED // 2 else 4


def _emit_stage(site: Site, region: Block, stage: Stage, address: Reg) -> None:
    value, ops = stage.value, stage.ops
    if value.static_size == 0:
        return
    width = vector_width([*ops, region.ops[-1]])
    cycles = stage.cycles(site, width)
    loops = stage.loops(Walker({op.result for op in ops}.__contains__))
    sizes = [product([site.size(value.shape[axis]) for axis in group]) for group in loops]
    shared, count = 0, llvm.const(1)
    kept = 2 if stage.together(loops) > 1 else 0 if stage.is_by_rows else 1
    while shared < len(loops) - kept and (count.number is None or count.number < _ENOUGH_TASKS):
        count, shared = count * sizes[shared], shared + 1
    chunk = (
        _chunk(stage, width, sizes[-1])
        if 0 < kept == len(loops) - shared and (count.number or 0) < _ENOUGH_TASKS
        else 0
    )
    chunks = llvm.ceil_divide(sizes[-1], chunk) if chunk else llvm.const(1)

    def body(inside: Inside, task: Reg) -> None:
        elements = Elements(ops, inside, width, _unroll([stage], cycles))
        index, innermost = [ZERO] * value.rank, None
        *outer, piece = indexing.unflatten(task, [inside(size) for size in (*sizes[:shared], chunks)])
        for group, step in zip(loops, outer):
            index[group[-1]] = step
        if chunk:
            size, index[loops[-1][-1]] = inside(sizes[-1]), piece * chunk
            is_even = (size % chunk).number == 0
            innermost = llvm.const(chunk) if is_even else llvm.minimum(size - piece.value() * chunk, chunk)
        stage.emit(elements, index, loops[shared:], inside(address), innermost=innermost)

    site.launch(count * chunks, cycles, body)


def _chunk(stage: Stage, width: int, size: Reg) -> int:
    """0 if the innermost loop stays whole. One that divides the loop leaves no tail to compile."""
    chunk = 4 * width if any(op.kind is p.REDUCE for op in stage.ops) else _CHUNK
    if size.number is None:
        return chunk
    if size.number < 2 * chunk:
        return 0
    return next((n for n in range(chunk, max(chunk // 8, 4 * width - 1), -4 * width) if size.number % n == 0), chunk)


def _emit_rows(site: Site, region: Block, addresses: dict[Value, Reg], rows: int) -> None:
    """Each row passes through all the stages while it is in the cache. What only they read stays on the stack."""
    stages = [Stage(op.operand, op.result) for op in region.ops if op.kind is p.STAGE]
    width, first = vector_width(region.ops), stages[0].value
    cycles = sum((stage.cycles(site, width) for stage in stages), llvm.const(0))
    sizes = [site.size(first.shape[axis]) for axis in long_axes(first.shape)[:rows]]

    def body(inside: Inside, task: Reg) -> None:
        elements = Elements(region.ops, inside, width)
        row = indexing.unflatten(task, [inside(size) for size in sizes])
        for stage in stages:
            result, elements.unroll = stage.result, _unroll([stage], cycles)
            steps = dict(zip(long_axes(result.shape), row))
            skipped = max(steps) + 1
            index = [steps.get(axis, ZERO) for axis in range(result.rank)]
            if result in addresses:
                ty = scalars.memory_type(result.dtype)
                address = elements.flat_index(result, index).address(inside(addresses[result]), ty)
            else:
                address = llvm.stack(elements.extent(result, range(skipped, result.rank)).number * result.dtype.size)
            stage.emit(elements, index, stage.loops(elements.walker, skipped), address, skipped)
            # A new name for the address keeps later loads from being lifted above the stores.
            elements.staged[result] = llvm.instruction(f"getelementptr i8, {address}, i64 0", llvm.PTR), skipped

    site.launch(product(sizes), cycles, body)
