"""`sections`: each thread claims one section after another, and runs its kernels in scratch memory of its own."""

from collections.abc import Sequence

from tflower.compiler.backends.cpu.launch import Call, Inside, Tasks
from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import Effort, Reg
from tflower.compiler.codegen.program.arena import arena_for
from tflower.compiler.codegen.program.devices import Caller
from tflower.compiler.codegen.support import pool
from tflower.compiler.ir.nodes import Op


def scratch_bytes(caller: Caller, op: Op) -> Reg:
    return _teams(caller, op) * max(arena_for(region).size for region in op.regions)


def _teams(caller: Caller, op: Op) -> Reg:
    """With more or fewer threads than the op suits, they share each kernel of one section after another."""
    (fewest, most), threads = op.attrs["threads"], pool.thread_count(caller.pool)
    return llvm.select((threads >= fewest) & (threads <= most), llvm.minimum(threads, len(op.regions)), 1)


def emit_sections(tasks: Tasks, op: Op, outputs: Sequence[Reg], call: Call) -> None:
    """The scratch memory comes after the results in `outputs`."""
    *results, scratch = outputs
    addresses = dict(zip((x for region in op.regions for x in region.results), results))
    arenas = [arena_for(region) for region in op.regions]
    llvm.current().effort = Effort.COLD

    def run(inside: Inside, team: Reg, number: Reg, helpers: Reg) -> int:
        own, cycles = inside(scratch).at(team * max(arena.size for arena in arenas)), 0
        for position, (region, arena) in enumerate(zip(op.regions, arenas)):
            with llvm.when(number.eq(position)):
                values = {x: inside(x) for x in region.captures()} | {x: inside(addresses[x]) for x in region.results}
                values.update((value, own.at(offset)) for value, offset in arena.offsets.items())
                caller = Tasks(values, helpers)
                for inner in region.ops:
                    call(caller, inner, [values[x] for x in inner.results])
                cycles += caller.cycles
        return cycles

    tasks.claim_in_teams(_teams(tasks, op), llvm.const(len(op.regions)), run)
