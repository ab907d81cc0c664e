"""`strips`: each thread claims one strip after another, and runs the kernels on it in scratch memory of its own."""

from collections.abc import Sequence

from tflower.compiler.backends.cpu.launch import Call, Inside, Tasks, scaled
from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import I64, Reg
from tflower.compiler.codegen.program.arena import arena_for
from tflower.compiler.codegen.program.devices import Caller
from tflower.compiler.codegen.program.storage import static_bytes
from tflower.compiler.codegen.support import pool
from tflower.compiler.ir.nodes import STRIPS, Op, Value

_MOST_IDLE = 1 / 6
"""Of the threads' time, while the last strips are done."""


def scratch_bytes(caller: Caller, op: Op) -> Reg:
    """An arena for each thread that takes strips, and after those, the scratch memory of the strips within."""
    return _teams(caller, op) * arena_for(op.regions[0]).size + pool.thread_count(caller.pool) * _inner_bytes(op)


def _teams(caller: Caller, op: Op) -> Reg:
    """If the strips cannot keep all threads busy, they are done one by one, and the threads share each kernel."""
    count, threads = caller.size(op.indices[0]), pool.thread_count(caller.pool)
    idle = llvm.ceil_divide(count, threads) * threads - count
    return llvm.select(idle <= scaled(count, _MOST_IDLE), threads, 1)


def _inner_bytes(op: Op) -> int:
    """For each thread."""
    nested = (inner for inner in op.regions[0].ops if inner.kind is STRIPS)
    return max((arena_for(inner.regions[0]).size + _inner_bytes(inner) for inner in nested), default=0)


def _offset(part: Value, whole: Value, strip: Reg) -> Reg:
    """In bytes. The last strip moves back, if it would reach past the end."""
    size, total = static_bytes(part) or 0, static_bytes(whole) or 0
    return llvm.minimum(strip * size, total - size) if size and total % size else strip * size


def emit_strips(tasks: Tasks, op: Op, outputs: Sequence[Reg], call: Call) -> None:
    """The scratch memory comes after the results in `outputs`."""
    (region,), (*results, scratch) = op.regions, outputs
    arena, teams, count = arena_for(region), _teams(tasks, op), tasks.size(op.indices[0])
    addresses = [*(tasks.values[x] for x in op.operands), *results]
    wholes = list(zip([*region.params, *region.results], [*op.operands, *op.results], addresses))

    def run(inside: Inside, team: Reg, strip: Reg, helpers: Reg) -> int:
        own = inside(scratch).at(team * arena.size)
        further = inside(scratch).at(inside(teams) * arena.size + team * _inner_bytes(op))
        values: dict[Value, Reg] = {value: inside(value) for value in region.captures()}
        values.update((value, own.at(offset)) for value, offset in arena.offsets.items())
        for part, whole, address in wholes:
            start = inside(address).at(_offset(part, whole, strip))
            values[part] = start if part.rank else start.load(I64)
        caller = Tasks(values, helpers)
        for inner in region.ops:
            call(caller, inner, [*map(values.__getitem__, inner.results), *[further] * (inner.kind is STRIPS)])
        return caller.cycles * (count.number or 1)

    tasks.claim_in_teams(teams, count, run)
