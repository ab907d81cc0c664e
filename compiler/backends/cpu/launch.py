"""Running a kernel's tasks, in a loop or on the thread pool."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import F64, I64, NULL, PTR, VOID, Number, Reg
from tflower.compiler.codegen.program.devices import Caller
from tflower.compiler.codegen.support import pool
from tflower.compiler.ir.nodes import Op, Value

PARALLEL_CYCLES = 12_000
"""Less work than this is over before a second thread would have helped."""
_FIELD = 16
_UNKNOWN_CYCLES = 1 << 16

Inside: TypeAlias = Callable[[Value | Reg], Reg]
"""Within a task, gives the register for one of the launcher's values or registers."""
Call: TypeAlias = Callable[[Caller, Op, Sequence[Reg]], None]
"""Calls a fused op, given where its results go."""


class Tasks(Caller):
    """A kernel's function, which divides its work into tasks."""

    only_launches = True  # Whether all that it does so far is to hand jobs to the pool.

    def launch(self, tasks: Number, cycles: Reg, body: Callable[[Inside, Reg], None]) -> None:
        """Run `body` for each task number. `cycles` estimates the whole; tasks must not depend on each other."""
        tasks = llvm.as_reg(tasks)
        self.cycles += _UNKNOWN_CYCLES if cycles.number is None else cycles.number
        is_worthwhile = cycles >= PARALLEL_CYCLES
        self.only_launches &= tasks.number not in (0, 1) and is_worthwhile.number != 0
        if tasks.number not in (0, 1) and is_worthwhile.number != 0:
            return self._spread(tasks, llvm.select(is_worthwhile, self.pool, NULL), body)
        with llvm.loop(0, tasks) as task:
            body(self._register, task)

    def claim_in_teams(self, teams: Reg, count: Reg, run: Callable[[Inside, Reg, Reg, Reg], int]) -> None:
        """Each team takes the next of `count` pieces until none is left. It is one thread, or as the only team, all.

        `run` gets the team's number, the piece's, and the pool for its kernels. It gives an estimate of its cycles.
        """
        claimed, helpers = llvm.stack(8), llvm.select(teams > 1, NULL, self.pool)
        claimed.store(0)

        def body(inside: Inside, team: Reg) -> None:
            with llvm.forever() as finished:
                piece = inside(claimed).atomic("add", 1)
                llvm.jump_if(piece >= inside(count), finished)
                self.cycles += run(inside, team, piece, inside(helpers))

        self.launch(teams, llvm.const(PARALLEL_CYCLES), body)

    def _register(self, thing: Value | Reg) -> Reg:
        return thing if isinstance(thing, Reg) else self.values[thing]

    def _spread(self, tasks: Reg, threads: Reg, body: Callable[[Inside, Reg], None]) -> None:
        """The tasks become a function, which finds what it needs of the caller's in a record."""
        passed: dict[str, tuple[Reg, Reg]] = {}
        launcher = llvm.current()
        with launcher.unit.function("tasks", VOID, [PTR, I64, I64], "internal", shared=True) as function:
            function.effort, function.favours_size, function.aligns_stack = launcher.effort, launcher.favours_size, True
            record, first, end = function.params

            def inside(thing: Value | Reg) -> Reg:
                outer = self._register(thing)
                if outer.number is None and str(outer) not in passed:
                    passed[str(outer)] = outer, function.load_on_entry(record, _FIELD * len(passed), outer.ty)
                return passed[str(outer)][1].view(outer.ty) if outer.number is None else outer

            with llvm.loop(first, end) as task:
                body(inside, task)
        record = llvm.stack(_FIELD * len(passed), _FIELD)
        for place, (outer, _) in enumerate(passed.values()):
            record.at(_FIELD * place).store(outer)
        pool.parallel(threads, function.address, record, tasks)


def scaled(count: Reg, factor: float) -> Reg:
    """An estimate of `count * factor`."""
    return llvm.const(int(count.number * factor)) if count.number is not None else (count.to(F64) * factor).to(I64)
