"""A support function: a Python function that emits its body, and that emitted code can call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import I64, PTR, VOID, Number, Reg, Ty, Unit
from tflower.compiler.codegen.support.system import system

ROUTINES: dict[str, "Routine"] = {}


@dataclass(frozen=True)
class Routine:
    name: str
    result: Ty
    params: tuple[Ty, ...]
    body: Callable[..., Reg | None]

    def __call__(self, *arguments: Number) -> Reg:
        typed = (a if isinstance(a, Reg) else llvm.const(a, ty) for a, ty in zip(arguments, self.params, strict=True))
        return llvm.call(self.name, self.result, *typed)

    @property
    def address(self) -> Reg:
        declaration = f"declare {self.result} @{self.name}({', '.join(map(str, self.params))})"
        llvm.current().unit.declarations.setdefault(self.name, declaration)
        return Reg(PTR, f"@{self.name}")

    def define(self, unit: Unit, linkage: str, effort: llvm.Effort) -> None:
        with unit.function(self.name, self.result, self.params, linkage) as function:
            function.effort = effort
            result = self.body(*function.params)
            if self.result != VOID:
                llvm.return_(result)


def routine(result: Ty, *params: Ty) -> Callable[[Callable[..., Reg | None]], Routine]:
    def register(body: Callable[..., Reg | None]) -> Routine:
        name = f"tflower_{body.__name__.lstrip('_')}"
        ROUTINES[name] = Routine(name, result, params, body)
        return ROUTINES[name]

    return register


def helper(result: Ty, *params: Ty) -> Callable[[Callable[..., Reg | None]], Callable[..., Reg]]:
    """A routine that has no state and that few programs need. Each unit that calls it gets its own."""

    def wrap(body: Callable[..., Reg | None]) -> Callable[..., Reg]:
        own = Routine(f"tflower.{body.__name__}", result, params, body)

        def call(*arguments: Number) -> Reg:
            if not (unit := llvm.current().unit).has(own.name):
                own.define(unit, "internal", llvm.Effort.KERNEL)
            return own(*arguments)

        return call

    return wrap


def return_if(condition: Reg, value: Reg | None = None) -> None:
    with llvm.when(condition):
        llvm.return_(value)


def fork_count() -> Reg:
    """The address of a counter that is one higher in the child of a `fork` than in its parent."""
    return llvm.current().unit.zeroed("tflower.forks", 8)


def count_fork() -> None:
    fork_count().store(fork_count().load(I64) + 1)


def acquire(lock: Reg) -> None:
    """Take the spin lock at this address, whose holder never waits for anything. Publishing 0 there frees it.

    A taken lock holds a number derived from `fork_count`, so one that was taken at a `fork` is free in the child.
    """
    mark = fork_count().load(I64) + 1
    with llvm.forever() as acquired:
        llvm.jump_if(lock.atomic("xchg", mark).ne(mark), acquired)
        system().yield_thread()


@contextmanager
def locked(lock: Reg) -> Iterator[None]:
    acquire(lock)
    yield
    lock.publish(0)
