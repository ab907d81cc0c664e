"""A kernel's function and the call of it: inline, direct, or on the thread pool."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import F64, I64, PTR, VOID, Number, Reg
from tflower.compiler.codegen.support import pool
from tflower.compiler.ir.nodes import Dim, Value

PARALLEL_CYCLES = 12_000
"""Less work than this is over before a second thread would have helped."""
_INLINE_CYCLES = 400
_UNKNOWN_CYCLES = 1 << 16

Inside: TypeAlias = Callable[[Value | Reg], Reg]
"""Within a kernel's function, gives the parameter that carries one of the caller's values or registers."""


@dataclass
class Site:
    """Where kernels are called from. `values` has each tensor's address and each scalar's register."""

    values: Mapping[Value, Reg]
    pool: Reg
    is_in_loop: bool = False
    cycles: int = 0  # A running estimate of the work launched.

    def size(self, dim: Dim) -> Reg:
        return llvm.const(dim) if isinstance(dim, int) else self.values[dim]

    def launch(self, name: str, tasks: Number, cycles: Reg, body: Callable[[Inside, Reg], None]) -> None:
        """Call `body` for each task number. `cycles` estimates the whole; tasks must not depend on each other."""
        tasks = llvm.as_reg(tasks)
        if tasks.number == 0:
            return
        self.cycles += _UNKNOWN_CYCLES if cycles.number is None else cycles.number
        is_parallel = tasks.number != 1 and (cycles.number is None or cycles.number >= PARALLEL_CYCLES)
        is_inline = self.is_in_loop and cycles.number is not None and cycles.number <= _INLINE_CYCLES
        passed: dict[str, tuple[Reg, Reg]] = {}
        unit, attributes = llvm.current().unit, "alwaysinline" if is_inline else "noinline"
        with unit.function(name, VOID, [I64] * 2 * is_parallel, "internal", attributes, shared=True) as kernel:

            def inside(thing: Value | Reg) -> Reg:
                outer = thing if isinstance(thing, Reg) else self.values[thing]
                if outer.number is not None:
                    return outer
                if str(outer) not in passed:
                    passed[str(outer)] = outer, kernel.add_param(outer.ty)
                return llvm.Reg(outer.ty, passed[str(outer)][1].ref)

            first, end = kernel.params if is_parallel else (0, inside(tasks))
            with llvm.loop(first, end) as task:
                body(inside, task)
        arguments = [outer for outer, _ in passed.values()]
        if not is_parallel:
            llvm.call(kernel.address, VOID, *arguments)
        elif cycles.number is not None:
            self._spread(kernel, arguments, tasks)
        else:
            llvm.branch(
                cycles >= PARALLEL_CYCLES,
                lambda: self._spread(kernel, arguments, tasks),
                lambda: llvm.call(kernel.address, VOID, 0, tasks, *arguments),
            )

    def _spread(self, kernel: llvm.Function, arguments: list[Reg], tasks: Reg) -> None:
        with kernel.unit.function("task", VOID, [PTR, I64, I64], "internal", shared=True) as task:
            record, first, end = task.params
            unpacked = [record.at(16 * place).load(argument.ty) for place, argument in enumerate(arguments)]
            llvm.call(kernel.address, VOID, first, end, *unpacked)
        record = llvm.stack(16 * len(arguments), 16)
        for place, argument in enumerate(arguments):
            record.at(16 * place).store(argument)
        pool.parallel(self.pool, task.address, record, tasks)


def scaled(count: Reg, factor: float) -> Reg:
    """An estimate of `count * factor`."""
    return llvm.const(int(count.number * factor)) if count.number is not None else (count.to(F64) * factor).to(I64)
