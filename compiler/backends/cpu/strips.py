"""`strips`: each thread claims one strip after another, and runs the kernels on it in scratch memory of its own."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tflower.compiler.backends.cpu.launch import PARALLEL_CYCLES, Inside, Tasks, scaled
from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import I64, NULL, Reg
from tflower.compiler.codegen.program.arena import Arena
from tflower.compiler.codegen.program.devices import Caller
from tflower.compiler.codegen.program.storage import static_bytes
from tflower.compiler.codegen.support import pool
from tflower.compiler.ir.nodes import STRIPS, Op, Value

Call: TypeAlias = Callable[[Caller, Op, Sequence[Reg]], None]
"""Calls a fused op, given where its results go."""

_MOST_IDLE = 1 / 6
"""Of the threads' time, while the last strips are done."""


def scratch_bytes(caller: Caller, op: Op) -> Reg:
    """An arena for each thread that takes strips, and after those, the scratch memory of the strips within."""
    return _teams(caller, op) * _plan(op).size + pool.thread_count(caller.pool) * _inner_bytes(op)


def _teams(caller: Caller, op: Op) -> Reg:
    """If the strips cannot keep all threads busy, they are done one by one, and the threads share each kernel."""
    count, threads = caller.size(op.indices[0]), pool.thread_count(caller.pool)
    idle = llvm.ceil_divide(count, threads) * threads - count
    return llvm.select(idle <= scaled(count, _MOST_IDLE), threads, 1)


def _inner_bytes(op: Op) -> int:
    """For each thread."""
    nested = (inner for inner in op.regions[0].ops if inner.kind is STRIPS)
    return max((_plan(inner).size + _inner_bytes(inner) for inner in nested), default=0)


def _plan(op: Op) -> Arena:
    (region,), arena = op.regions, Arena()
    last = {value: inner for inner in region.ops for value in (*inner.results, *inner.operands, *inner.captures())}
    for inner in region.ops:
        for result in (result for result in inner.results if result not in region.results):
            arena.place(result)
        for value in (value for value in arena.offsets if last[value] is inner):
            arena.vacate(value)
    return arena


def _offset(part: Value, whole: Value, strip: Reg) -> Reg:
    """In bytes. The last strip moves back, if it would reach past the end."""
    size, total = static_bytes(part) or 0, static_bytes(whole) or 0
    return llvm.minimum(strip * size, total - size) if size and total % size else strip * size


def emit_strips(tasks: Tasks, op: Op, outputs: Sequence[Reg], call: Call) -> None:
    """The scratch memory comes after the results in `outputs`."""
    (region,), (*results, scratch) = op.regions, outputs
    arena, teams, claimed = _plan(op), _teams(tasks, op), llvm.stack(8)
    claimed.store(0)
    count, helpers = tasks.size(op.indices[0]), llvm.select(teams > 1, NULL, tasks.pool)
    addresses = [*(tasks.values[x] for x in op.operands), *results]
    wholes = list(zip([*region.params, *region.results], [*op.operands, *op.results], addresses))
    cycles = []

    def body(inside: Inside, team: Reg) -> None:
        own = inside(scratch).at(team * arena.size)
        further = inside(scratch).at(inside(teams) * arena.size + team * _inner_bytes(op))
        values: dict[Value, Reg] = {value: inside(value) for value in region.captures()}
        values.update((value, own.at(offset)) for value, offset in arena.offsets.items())
        inner_tasks = Tasks(values, inside(helpers))
        with llvm.forever() as finished:
            strip = inside(claimed).atomic("add", 1)
            llvm.jump_if(strip >= inside(count), finished)
            for part, whole, address in wholes:
                start = inside(address).at(_offset(part, whole, strip))
                values[part] = start if part.rank else start.load(I64)
            for inner in region.ops:
                call(inner_tasks, inner, [*map(values.__getitem__, inner.results), *[further] * (inner.kind is STRIPS)])
        cycles.append(inner_tasks.cycles)

    tasks.launch(teams, llvm.const(PARALLEL_CYCLES), body)
    tasks.cycles += sum(cycles) * (count.number or 1)
