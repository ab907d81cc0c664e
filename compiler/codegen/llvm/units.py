"""Modules and functions in the making."""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, cast

from tflower.compiler.codegen.llvm.target import Target
from tflower.compiler.codegen.llvm.types import PTR, VOID, Ty
from tflower.compiler.codegen.llvm.values import (
    CURRENT,
    Listing,
    Reg,
    statement,
)


class Effort(enum.IntEnum):
    """How much of LLVM's time a function deserves.

    There is no step between the first two. `optnone` on an optimising target machine would halve LLVM's time, but its
    x86 pass that tunes instructions then aborts on a `vpblendw` whose top bit is set.
    """

    COLD = 0  # Its own instructions take too little of a run to be worth optimising.
    KERNEL = 1  # Its loops are in their final form, and need only good instructions and registers.
    FULL = 2


class Definition(NamedTuple):
    """A function or a global, as `{start}{linkage} {rest}`. `declaration` stands for it in other modules."""

    start: str
    linkage: str
    rest: str
    declaration: str = ""  # Without one, each module that needs it gets a copy.
    effort: Effort = Effort.COLD

    def __str__(self) -> str:
        return f"{self.start}{self.linkage} {self.rest}"


class Unit:
    """An LLVM module in the making."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.declarations: dict[str, str] = {}
        self.definitions: dict[str, Definition] = {}
        self.on_function: Callable[[str], None] | None = None  # Is told the name of each, once it is defined.
        self._shared: dict[Hashable, str] = {}

    def __str__(self) -> str:
        declared = (text for name, text in self.declarations.items() if name not in self.definitions)
        return "\n".join([*map(str, self.definitions.values()), *declared, ""])

    def name_for(self, stem: str, contents: Hashable) -> str:
        """The same name for equal contents, and a new one for any other."""
        return self._shared.setdefault(contents, f"{stem}.{len(self._shared)}")

    def string(self, text: str | bytes) -> Reg:
        """The address of a constant that ends in a zero byte."""
        data = (text.encode(errors="replace") if isinstance(text, str) else text) + b"\0"
        if (name := self.name_for("text", data)) not in self.definitions:
            escaped = re.sub(rb"[^ !#-[\]-~]", lambda match: b"\\%02X" % match[0][0], data).decode()
            self.definitions[name] = Definition(f"@{name} = ", "private", f'constant [{len(data)} x i8] c"{escaped}"')
        return Reg(PTR, f"@{name}")

    def zeroed(self, name: str, size: int) -> Reg:
        """The address of a global that starts as zeros."""
        kind = f"global [{size} x i8]"
        declaration = f"@{name} = external {kind}, align 64"
        self.definitions[name] = Definition(f"@{name} = ", "internal", f"{kind} zeroinitializer, align 64", declaration)
        return Reg(PTR, f"@{name}")

    def common(self, name: str) -> None:
        """Define a word that gives way to any other definition of the name."""
        self.definitions[name] = Definition(f"@{name} = ", "common", "global i32 0")

    def reserved(self, name: str, marker: bytes, size: int, section: str, linkage: str = "") -> Reg:
        """The address of a constant in a section of its own, whose bytes are filled in once it is object code.

        Until then it starts with `marker`, by which it is found. Without `externally_initialized`, loads would fold.
        """
        head, tail = f"[{len(marker)} x i8]", f"[{max(size - len(marker), 0)} x i8]"
        room = f'<{{{head}, {tail}}}> <{{{head} c"{marker.decode()}", {tail} zeroinitializer}}>'
        rest = f'externally_initialized constant {room}, section "{section}", align 64'
        self.definitions[name] = Definition(f"@{name} = ", linkage, rest)
        return Reg(PTR, f"@{name}")

    def has(self, name: str) -> bool:
        return name in self.definitions

    @contextmanager
    def function(
        self, name: str, result: Ty, params: Sequence[Ty], linkage: str = "", attributes: str = "", shared: bool = False
    ) -> Iterator[Function]:
        """Define a function. A shared one has distinct pointers, and `name` is only the stem of what it is called."""
        function = Function(self, name, params)
        function.attributes = attributes
        token = CURRENT.set(function)
        try:
            yield function
            if function.is_open:
                statement("ret void" if result == VOID else "unreachable")
        finally:
            CURRENT.reset(token)
        listed = ", ".join(f"ptr noalias {p.ref}" if shared and p.ty == PTR else str(p) for p in function.params)
        body = "\n  ".join(line for chunk in function.chunks for line in chunk)
        if function.aligns_stack and function.effort is not Effort.COLD and self.target.vector_bytes > 16:
            function.attributes += f" alignstack({self.target.vector_bytes})"
        after = f"({listed}) nounwind {function.attributes} {{\n  {body}\n}}"
        if shared:
            name = function.name = self.name_for(name, (result, after, function.effort))
        declaration = "" if "alwaysinline" in function.attributes else f"declare {result} @{name}({listed}) nounwind"
        self.definitions[name] = Definition(
            "define ", linkage, f"{result} @{name}{after}", declaration, function.effort
        )
        if self.on_function:
            self.on_function(name)


class Function(Listing):
    def __init__(self, unit: Unit, name: str, params: Sequence[Ty]) -> None:
        super().__init__(unit.declarations)
        self.unit = unit
        self.name = name
        self.attributes = ""
        self.effort = Effort.KERNEL
        self.aligns_stack = False  # Else a vector of over 16 bytes that LLVM spills may straddle two cache lines.
        self.favours_size = False  # Whether a long formula is better called than written out.
        self.avoids_indexed_loads = False  # Whether loads are to add only constants to their addresses.
        self.hides_counters = unit.target.is_x86  # From loop strength reduction: see `loop`.
        self.params = [Reg(ty, f"%p{position}") for position, ty in enumerate(params)]
        self.prologue: list[str] = []
        self.chunks = [self.prologue, self.lines]
        self.is_open = True
        self.ranges: dict[str, range] = {}  # Of the registers that are known to stay within one.
        self.ceilings: dict[str, float] = {}  # Of the floats that are known not to pass a number. They may be NaN.

    @property
    def length(self) -> int:
        """In lines, so far."""
        return sum(map(len, self.chunks))

    @property
    def address(self) -> Reg:
        return Reg(PTR, f"@{self.name}")

    def load_on_entry(self, param: Reg, offset: int, ty: Ty) -> Reg:
        address, result = self.fresh("%s"), Reg(ty, self.fresh("%s"))
        self.prologue.append(f"{address} = getelementptr i8, {param}, i64 {offset}")
        self.prologue.append(f"{result.ref} = load {ty}, ptr {address}, align 8")
        return result


def current() -> Function:
    """The function being written."""
    return cast(Function, CURRENT.get())
