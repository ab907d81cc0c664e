"""Branches, loops and calls, and the variables that live across them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import islice

from tflower.compiler.codegen.llvm.types import BOOL, I64, PTR, VOID, Ty
from tflower.compiler.codegen.llvm.units import current
from tflower.compiler.codegen.llvm.values import (
    Number,
    Reg,
    Scope,
    as_reg,
    call,
    const,
    instruction,
    pure,
    pure_call,
    statement,
    unify,
)


def stack(size: int | Reg, alignment: int = 64) -> Reg:
    """The address of `size` bytes in the function's frame."""
    if isinstance(size, Reg):
        return instruction(f"alloca i8, {size}, align {alignment}", PTR)
    function = current()
    address = Reg(PTR, function.fresh("%s"))
    function.prologue.append(f"{address.ref} = alloca [{size} x i8], align {alignment}")
    return address


class Variable:
    """A register that can be assigned again. With `address`, which is aligned, it lives in that memory instead."""

    def __init__(self, start: Number | Ty, address: Reg | None = None) -> None:
        function = current()
        self.ty = start if isinstance(start, Ty) else as_reg(start).ty
        self._address = Reg(PTR, function.fresh("%s")) if address is None else address
        if address is None:
            function.prologue.append(f"{self._address.ref} = alloca {self.ty}")
        if not isinstance(start, Ty):
            self.set(start)

    def get(self) -> Reg:
        return instruction(f"load {self.ty}, {self._address}", self.ty)

    def set(self, value: Number) -> None:
        reg = value.splat(self.ty.lanes) if isinstance(value, Reg) else const(value, self.ty)
        statement(f"store {reg}, {self._address}")


def label() -> str:
    return current().fresh("b")


def jump(target: str) -> None:
    _terminate(f"br label %{target}")


def return_(value: Reg | None = None) -> None:
    _terminate("ret void" if value is None else f"ret {value}")


def _terminate(text: str) -> None:
    function = current()
    if function.is_open:
        function.lines.append(text)
    function.is_open = False


def place(name: str) -> None:
    """Start the block of this label; the one before falls into it."""
    jump(name)
    statement(f"{name}:")
    current().is_open = True


def _fork(condition: Reg, if_true: str, if_false: str, rare: str | None) -> None:
    weights = {if_true: "i32 1, i32 2000", if_false: "i32 2000, i32 1"}
    hint = f', !prof !{{!"branch_weights", {weights[rare]}}}' if rare else ""
    _terminate(f"br {condition}, label %{if_true}, label %{if_false}{hint}")


def jump_if(condition: Reg, target: str, rarely: bool = False) -> None:
    _fork(condition, target, onward := label(), target if rarely else None)
    place(onward)


def jump_unless(condition: Reg, target: str, rarely: bool = False) -> None:
    _fork(condition, onward := label(), target, target if rarely else None)
    place(onward)


@contextmanager
def scope(preheader: list[str] | None = None) -> Iterator[None]:
    """What is computed inside is not offered for use afterwards."""
    function = current()
    function.scopes.append(Scope(preheader))
    yield
    for key in function.scopes.pop().keys:
        function.memo.pop(key, None)


@contextmanager
def when(condition: Reg, rarely: bool = False) -> Iterator[None]:
    inside, after = label(), label()
    _fork(condition, inside, after, inside if rarely else None)
    place(inside)
    with scope():
        yield
    place(after)


def branch(condition: Reg, if_true: Callable[[], object], if_false: Callable[[], object]) -> None:
    after = label()
    with when(condition):
        if_true()
        jump(after)
    with scope():
        if_false()
    place(after)


@contextmanager
def forever() -> Iterator[str]:
    """Repeat the body until it jumps to the label that this gives."""
    top, after = label(), label()
    place(top)
    with scope():
        yield after
    jump(top)
    place(after)


@contextmanager
def loop(start: Number, stop: Number, step: int = 1) -> Iterator[Reg]:
    """Python's `range`. A loop that is known to run once is no loop.

    Loop strength reduction would take a third of LLVM's time, and x86 has no use for it: an address there holds a base,
    a scaled index and an offset. So the counter passes through `llvm.expect`, which hides it and costs nothing. A
    micro-kernel, which has a pointer for each row and many callers, is the exception.
    """
    first, end = unify(start, stop)
    if first.number is not None and end.number is not None and 0 < end.number - first.number <= step:
        yield first
        return
    function, counter, top, after = current(), Variable(first), label(), label()
    is_empty = first >= end
    if is_empty.number != 0:
        jump_if(is_empty, after)
    with nullcontext() if is_empty.number == 0 else scope():
        preheader: list[str] = []
        function.lines = []
        function.chunks += [preheader, function.lines]
        place(top)
        with scope(preheader):
            index = counter.get()
            if first.number is not None and end.number is not None:
                function.ranges[index.ref] = range(first.number, end.number, step)
            yield index
            following = pure(f"add nsw {index}, {step}", I64)
            if function.hides_counters:
                following = pure_call("llvm.expect.i64", I64, following, 0)
            counter.set(following)
            _fork(following < end, top, after, None)
    place(after)


@contextmanager
def each_bit(mask: Reg) -> Iterator[Reg]:
    """The numbers of the bits that are set, or of the lanes that hold, in order."""
    left = Variable(mask.regrouped(Ty("u", mask.ty.lanes)).to(I64) if mask.ty.lanes > 1 else mask.to(I64))
    with forever() as finished:
        jump_if((bits := left.get()).eq(0), finished)
        left.set(bits & (bits - 1))
        yield pure_call("llvm.cttz.i64", I64, bits, const(True, BOOL))


def call_shared(stem: str, form: Hashable, groups: Sequence[Sequence[Reg]], body: Callable[..., None]) -> None:
    """Call the unit's one function of this form. The first time, `body` writes it, given a list for each group."""
    unit, arguments = current().unit, [argument for group in groups for argument in group]
    if not unit.has(name := unit.name_for(stem, (stem, form, *map(len, groups)))):
        with unit.function(name, VOID, [argument.ty for argument in arguments], "internal", "noinline") as function:
            params = iter(function.params)
            body(*(list(islice(params, len(group))) for group in groups))
    call(name, VOID, *arguments)
