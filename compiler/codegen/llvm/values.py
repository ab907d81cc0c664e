"""Registers, and the instructions that define them in the function being written."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeAlias

from tflower.compiler.codegen.llvm.types import BOOL, I8, I32, I64, PTR, VOID, Ty, literal

Number: TypeAlias = "Reg | int | float"
_FOLDS: dict[str, Callable[[Any, Any], Any]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
}
_IDENTITIES = {"add": 0, "sub": 0, "mul": 1, "sdiv": 1, "udiv": 1, "or": 0, "xor": 0, "shl": 0}


def _arithmetic(signed: str, unsigned: str, real: str = "", reflected: bool = False) -> Callable[[Reg, Number], Reg]:
    def operate(self: Reg, other: Number) -> Reg:
        opcode = real if self.ty.kind == "f" else signed if self.ty.kind == "i" else unsigned
        return _binary(opcode, other, self) if reflected else _binary(opcode, self, other)

    return operate


def _comparison(test: str, holds: Callable[[Any, Any], bool]) -> Callable[[Reg, Number], Reg]:
    def compare(self: Reg, other: Number) -> Reg:
        a, b = unify(self, other)
        if a.number is not None and b.number is not None and a.ty.kind != "f":
            return const(holds(a.number, b.number), BOOL.times(a.ty.lanes))
        if a.ty.kind == "f":
            opcode = "fcmp une" if test == "ne" else f"fcmp o{test}"
        else:
            opcode = f"icmp {'' if test in ('eq', 'ne') else 's' if a.ty.kind == 'i' else 'u'}{test}"
        return pure(f"{opcode} {a}, {b.ref}", BOOL.times(a.ty.lanes))

    return compare


class Reg:
    """An LLVM value. `number` is the value of every lane, if it is a constant. `//` and `%` round towards zero."""

    __slots__ = ("number", "ref", "ty")

    def __init__(self, ty: Ty, ref: str, number: Any = None) -> None:
        self.ty, self.ref, self.number = ty, ref, number

    def __str__(self) -> str:
        return f"{self.ty.text} {self.ref}"

    def __bool__(self) -> bool:
        raise TypeError("a register has no truth until run time")

    def __neg__(self) -> Reg:
        return pure(f"fneg {self}", self.ty) if self.ty.kind == "f" else 0 - self

    def __invert__(self) -> Reg:
        return self ^ (1 if self.ty.kind == "b" else -1)

    __add__, __radd__ = _arithmetic("add", "add", "fadd"), _arithmetic("add", "add", "fadd", True)
    __sub__, __rsub__ = _arithmetic("sub", "sub", "fsub"), _arithmetic("sub", "sub", "fsub", True)
    __mul__, __rmul__ = _arithmetic("mul", "mul", "fmul"), _arithmetic("mul", "mul", "fmul", True)
    __truediv__, __rtruediv__ = _arithmetic("", "", "fdiv"), _arithmetic("", "", "fdiv", True)
    __floordiv__, __mod__ = _arithmetic("sdiv", "udiv"), _arithmetic("srem", "urem")
    __and__, __or__, __xor__ = _arithmetic("and", "and"), _arithmetic("or", "or"), _arithmetic("xor", "xor")
    __lshift__, __rshift__ = _arithmetic("shl", "shl"), _arithmetic("ashr", "lshr")
    __lt__, __le__ = _comparison("lt", lambda a, b: a < b), _comparison("le", lambda a, b: a <= b)
    __gt__, __ge__ = _comparison("gt", lambda a, b: a > b), _comparison("ge", lambda a, b: a >= b)
    eq, ne = _comparison("eq", lambda a, b: a == b), _comparison("ne", lambda a, b: a != b)

    def splat(self, lanes: int) -> Reg:
        if self.ty.lanes == lanes:
            return self
        ty = self.ty.times(lanes)
        if self.number is not None:
            return const(self.number, ty)
        first = pure(f"insertelement {ty} poison, {self}, i64 0", ty)
        return pure(f"shufflevector {first}, {ty} poison, <{lanes} x i32> zeroinitializer", ty)

    def to(self, scalar: Ty) -> Reg:
        """The same number as another type."""
        source, ty = self.ty, scalar.times(self.ty.lanes)
        if source.kind == "f" and ty.kind == "f":
            opcode = "fpext" if ty.bits > source.bits else "fptrunc" if ty.bits < source.bits else ""
        elif "f" in (source.kind, ty.kind):
            sign = "s" if "i" in (source.kind, ty.kind) else "u"
            opcode = f"fpto{sign}i" if source.kind == "f" else f"{sign}itofp"
        elif "p" in (source.kind, ty.kind):
            opcode = "" if source == ty else "ptrtoint" if source.kind == "p" else "inttoptr"
        elif self.number is not None:
            return const(self.number, ty)
        else:
            extend = "sext" if source.kind == "i" else "zext"
            opcode = "trunc" if ty.bits < source.bits else extend if ty.bits > source.bits else ""
        return pure(f"{opcode} {self} to {ty}", ty) if opcode else Reg(ty, self.ref, self.number)

    def view(self, scalar: Ty) -> Reg:
        """The same bits as another type."""
        ty = scalar.times(self.ty.lanes)
        return Reg(ty, self.ref) if str(ty) == str(self.ty) else pure(f"bitcast {self} to {ty}", ty)

    def regrouped(self, scalar: Ty) -> Reg:
        """The same bits, as however many lanes of another size they fill."""
        ty = scalar.times(self.ty.bits * self.ty.lanes // scalar.bits)
        return pure(f"bitcast {self} to {ty}", ty)

    def shuffle(self, lanes: Sequence[int], other: Reg | None = None) -> Reg:
        """Lanes of this vector, and from its length on, of `other`."""
        if len(lanes) == 1:
            return pure(f"extractelement {self}, i64 {lanes[0]}", self.ty.times(1))
        second = f"{self.ty} poison" if other is None else other
        return pure(f"shufflevector {self}, {second}, {vector(lanes, I32)}", self.ty.times(len(lanes)))

    def at(self, index: Number, ty: Ty = I8) -> Reg:
        """The address `index` elements after this one; a vector of addresses if `index` is a vector.

        A pointer is given 8 bytes of memory on every target, so records have one layout.
        """
        ty = I64 if ty == PTR else ty
        start = f"getelementptr {ty.times(1).text}, {self.ty.text} {self.ref}"
        if type(index) is int:
            return pure(f"{start}, i64 {index}", PTR) if index else self
        index = as_reg(index)
        if index.number == 0 and index.ty.lanes == 1:
            return self
        return pure(f"{start}, {index.ty.text} {index.ref}", PTR.times(index.ty.lanes))

    def load(self, ty: Ty, mask: Reg | None = None, *, unchanging: bool = False, aligned: bool = True) -> Reg:
        """Lanes outside `mask` are zero and touch no memory. A vector of addresses gathers."""
        emit = pure if unchanging else instruction
        if mask is None and self.ty.lanes == 1:
            return emit(f"load {ty}, {self}, align {min(ty.size, 8) if aligned else 1}", ty)
        name = f"llvm.masked.{'load' if self.ty.lanes == 1 else 'gather'}.{ty.suffix}.{self.ty.suffix}"
        mask = const(True, BOOL) if mask is None else mask
        arguments = self, const(min(ty.size, 8), I32), mask.splat(ty.lanes), const(0, ty)
        return emit(_call_text(name, ty, arguments, None), ty)

    def store(self, value: Number, mask: Reg | None = None) -> None:
        value = as_reg(value)
        if mask is None:
            statement(f"store {value}, {self}, align {min(value.ty.size, 8)}")
        else:
            name = f"llvm.masked.store.{value.ty.suffix}.p0"
            call(name, VOID, value, self, const(min(value.ty.size, 8), I32), mask)

    def atomic(self, operation: str, value: Number) -> Reg:
        """`add`, `sub` or `xchg` on the i64 here; gives what it held."""
        return instruction(f"atomicrmw {operation} {self}, {as_reg(value)} seq_cst", I64)

    def exchange_if(self, expected: Number, value: Number) -> Reg:
        """Atomically replace the i64 here if it is as expected, and tell whether it was."""
        pair = instruction(f"cmpxchg {self}, {as_reg(expected)}, {as_reg(value)} seq_cst seq_cst", I64)
        return instruction(f"extractvalue {{i64, i1}} {pair.ref}, 1", BOOL)

    def observe(self) -> Reg:
        """The i64 here, which other threads write."""
        return instruction(f"load atomic i64, {self} seq_cst, align 8", I64)

    def publish(self, value: Number) -> None:
        """Store an i64 after all that came before."""
        statement(f"store atomic {as_reg(value)}, {self} release, align 8")


def const(number: Any, ty: Ty = I64) -> Reg:
    return _constant(number, ty) if ty.kind == "f" else _shared_constant(number, ty)  # 0.0 and -0.0 compare equal.


def _constant(number: Any, ty: Ty) -> Reg:
    text, number = literal(number, ty)
    return Reg(ty, text if ty.lanes == 1 else f"splat ({ty.times(1)} {text})", number)


_shared_constant = lru_cache(4096)(_constant)


def vector(numbers: Sequence[Any], scalar: Ty) -> Reg:
    return Reg(scalar.times(len(numbers)), f"<{', '.join(f'{scalar} {literal(n, scalar)[0]}' for n in numbers)}>")


NULL = const(0, PTR)


def as_reg(number: Number) -> Reg:
    return number if isinstance(number, Reg) else _shared_constant(number, I64)


def unify(*numbers: Number) -> list[Reg]:
    """Registers of one type."""
    ty = None
    for number in numbers:
        if isinstance(number, Reg):
            ty = number.ty if ty is None else ty.times(max(ty.lanes, number.ty.lanes))
    ty = ty or I64
    return [number.splat(ty.lanes) if isinstance(number, Reg) else const(number, ty) for number in numbers]


def _binary(opcode: str, left: Number, right: Number) -> Reg:
    if isinstance(left, Reg) and not isinstance(right, Reg):
        a, b = left, const(right, left.ty)
    elif isinstance(left, Reg) and isinstance(right, Reg) and left.ty.lanes == right.ty.lanes:
        a, b = left, right
    else:
        a, b = unify(left, right)
    if a.ty.kind != "f":
        if a.number is not None and b.number is not None:
            if opcode in _FOLDS:
                return const(_FOLDS[opcode](a.number, b.number), a.ty)
            if opcode in ("sdiv", "srem", "udiv", "urem") and a.number >= 0 and b.number > 0:
                return const(divmod(a.number, b.number)[opcode.endswith("rem")], a.ty)
        if a.number is not None and opcode in ("add", "mul", "and", "or"):
            a, b = b, a
        if b.number is not None:
            if b.number == _IDENTITIES.get(opcode) or (opcode == "and" and a.ty.kind == "b" and b.number):
                return a
            if (b.number == 0 and opcode in ("mul", "and")) or (b.number == 1 and opcode.endswith("rem")):
                return const(0, a.ty)
    return pure(f"{opcode} {a.ty.text} {a.ref}, {b.ref}", a.ty)


@dataclass
class Scope:
    """`preheader` is where the invariants of a loop go; nothing is lifted out of a scope that has none."""

    preheader: list[str] | None = None
    keys: list[Hashable] = field(default_factory=list)


class Listing:
    """The instructions of a function so far, and what is known of their results. `units.Function` extends it."""

    def __init__(self, declarations: dict[str, str]) -> None:
        self.declarations = declarations  # Those of the whole module.
        self.lines: list[str] = []
        self.scopes = [Scope()]
        self.depths: dict[str, int] = {}  # Of the scope that defines each register.
        self.memo: dict[Hashable, Any] = {}  # What was computed on every path to here.
        self._count = 0

    def fresh(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def remember(self, key: Hashable, value: Any, depth: int = -1) -> None:
        self.memo[key] = value
        self.scopes[depth].keys.append(key)


CURRENT: ContextVar[Listing] = ContextVar("function")
_REGISTER = re.compile(r"%v\d+")


def statement(text: str) -> None:
    CURRENT.get().lines.append(text)


def instruction(text: str, ty: Ty) -> Reg:
    function = CURRENT.get()
    result = Reg(ty, function.fresh("%v"))
    function.depths[result.ref] = len(function.scopes) - 1
    function.lines.append(f"{result.ref} = {text}")
    return result


def pure(text: str, ty: Ty) -> Reg:
    """An instruction that is shared with its equals, and lifted out of the loops that it does not depend on."""
    function = CURRENT.get()
    result: Reg | None = function.memo.get((text, ty))
    if result is None:
        depth, lines = len(function.scopes) - 1, function.lines
        if function.scopes[depth].preheader is not None:
            needed = max(map(function.depths.__getitem__, _REGISTER.findall(text)), default=0)
            while depth > needed and (preheader := function.scopes[depth].preheader) is not None:
                depth, lines = depth - 1, preheader
        result = Reg(ty, function.fresh("%v"))
        function.depths[result.ref] = depth
        function.remember((text, ty), result, depth)
        lines.append(f"{result.ref} = {text}")
    return result


def _call_text(callee: str | Reg, result: Ty, arguments: Sequence[Number], fixed: int | None) -> str:
    regs, declarations = list(map(as_reg, arguments)), CURRENT.get().declarations
    signature, is_new = "", isinstance(callee, str) and callee not in declarations
    if is_new or fixed is not None:
        signature = f"({', '.join([reg.ty.text for reg in regs[:fixed]] + ([] if fixed is None else ['...']))})"
    if is_new:
        declarations[str(callee)] = f"declare {result} @{callee}{signature}"
    address = f"@{callee}" if isinstance(callee, str) else callee.ref
    listed = ", ".join([f"{reg.ty.text} {reg.ref}" for reg in regs])
    return f"call {result.text}{'' if fixed is None else f' {signature}'} {address}({listed})"


def call(callee: str | Reg, result: Ty, *arguments: Number, fixed: int | None = None) -> Reg:
    """Call a function by name or address. A variadic one has `fixed` named parameters."""
    text = _call_text(callee, result, arguments, fixed)
    if result != VOID:
        return instruction(text, result)
    statement(text)
    return NULL


def pure_call(name: str, result: Ty, *arguments: Number) -> Reg:
    return pure(_call_text(name, result, arguments, None), result)
