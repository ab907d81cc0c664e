"""Writes LLVM IR as text, through typed registers and `with` blocks. All branches and pointer arithmetic are here.

Text is several times quicker to make than llvmlite's own objects, and equal functions are equal strings, so they are
shared for free. Equal pure instructions are shared too, and loop invariants are lifted as they are written, which
leaves LLVM few passes to run. A scalar that meets a vector is splat.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeAlias, cast

from tflower.compiler.codegen.target import Target


class Ty(NamedTuple):
    """A scalar type, or a vector of `lanes`. `kind` is NumPy's letter, or p for a pointer."""

    kind: str
    bits: int
    lanes: int = 1

    @cache  # noqa: B019
    def __str__(self) -> str:
        name = _NAMES.get((self.kind, self.bits)) or f"i{self.bits}"
        return name if self.lanes == 1 else f"<{self.lanes} x {name}>"

    @property
    def size(self) -> int:
        """The bytes of one lane."""
        return max(self.bits // 8, 1)

    @property
    def suffix(self) -> str:
        """How the names of intrinsics spell it."""
        name = "p0" if self.kind == "p" else f"{'f' if self.kind == 'f' else 'i'}{self.bits}"
        return name if self.lanes == 1 else f"v{self.lanes}{name}"

    @cache  # noqa: B019
    def times(self, lanes: int) -> Ty:
        return Ty(self.kind, self.bits, lanes)


_NAMES = {("f", 32): "float", ("f", 64): "double", ("p", 64): "ptr", ("v", 0): "void"}
BOOL, I8, I32, I64 = Ty("b", 1), Ty("i", 8), Ty("i", 32), Ty("i", 64)
U8, U16, U32, U64 = Ty("u", 8), Ty("u", 16), Ty("u", 32), Ty("u", 64)
F32, F64, PTR, VOID = Ty("f", 32), Ty("f", 64), Ty("p", 64), Ty("v", 0)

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
        return f"{self.ty} {self.ref}"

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

    def shuffle(self, lanes: Sequence[int], other: Reg | None = None) -> Reg:
        """Lanes of this vector, and from its length on, of `other`."""
        if len(lanes) == 1:
            return pure(f"extractelement {self}, i64 {lanes[0]}", self.ty.times(1))
        second = f"{self.ty} poison" if other is None else other
        return pure(f"shufflevector {self}, {second}, {vector(lanes, I32)}", self.ty.times(len(lanes)))

    def at(self, index: Number, ty: Ty = I8) -> Reg:
        """The address `index` elements after this one; a vector of addresses if `index` is a vector."""
        index = as_reg(index)
        if index.number == 0 and index.ty.lanes == 1:
            return self
        return pure(f"getelementptr {ty.times(1)}, {self}, {index}", PTR.times(index.ty.lanes))

    def load(self, ty: Ty, mask: Reg | None = None, *, unchanging: bool = False) -> Reg:
        """Lanes outside `mask` are zero and touch no memory. A vector of addresses gathers."""
        emit = pure if unchanging else instruction
        if mask is None and self.ty.lanes == 1:
            return emit(f"load {ty}, {self}, align {min(ty.size, 8)}", ty)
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

    def observe(self) -> Reg:
        """The i64 here, which other threads write."""
        return instruction(f"load atomic i64, {self} seq_cst, align 8", I64)

    def publish(self, value: Number) -> None:
        """Store an i64 after all that came before."""
        statement(f"store atomic {as_reg(value)}, {self} release, align 8")


def _literal(number: Any, ty: Ty) -> tuple[str, Any]:
    if ty.kind == "f":
        number = float(number)
        if ty.bits == 32:
            number = struct.unpack("f", struct.pack("f", number))[0]
        return f"0x{struct.unpack('Q', struct.pack('d', number))[0]:016X}", number
    if ty.kind == "p":
        return "null", 0
    number = int(number) % 2**ty.bits
    signed = number - 2**ty.bits if number >> (ty.bits - 1) and ty.bits > 1 else number
    return str(signed), signed if ty.kind == "i" else number


def const(number: Any, ty: Ty = I64) -> Reg:
    return _constant(number, ty) if ty.kind == "f" else _shared_constant(number, ty)  # 0.0 and -0.0 compare equal.


def _constant(number: Any, ty: Ty) -> Reg:
    text, number = _literal(number, ty)
    return Reg(ty, text if ty.lanes == 1 else f"splat ({ty.times(1)} {text})", number)


_shared_constant = lru_cache(4096)(_constant)


def vector(numbers: Sequence[Any], scalar: Ty) -> Reg:
    return Reg(scalar.times(len(numbers)), f"<{', '.join(f'{scalar} {_literal(n, scalar)[0]}' for n in numbers)}>")


NULL = const(0, PTR)


def as_reg(number: Number) -> Reg:
    return number if isinstance(number, Reg) else const(number)


def unify(*numbers: Number) -> list[Reg]:
    """Registers of one type."""
    regs = [number for number in numbers if isinstance(number, Reg)]
    ty = regs[0].ty.times(max(reg.ty.lanes for reg in regs)) if regs else I64
    return [number.splat(ty.lanes) if isinstance(number, Reg) else const(number, ty) for number in numbers]


def _binary(opcode: str, left: Number, right: Number) -> Reg:
    is_alike = isinstance(left, Reg) and isinstance(right, Reg) and left.ty.lanes == right.ty.lanes
    a, b = cast(tuple[Reg, Reg], (left, right)) if is_alike else unify(left, right)
    if a.ty.kind != "f":
        if a.number is not None and b.number is not None:
            if opcode in _FOLDS:
                return const(_FOLDS[opcode](a.number, b.number), a.ty)
            if opcode in ("sdiv", "srem") and a.number >= 0 and b.number > 0:
                return const(divmod(a.number, b.number)[opcode == "srem"], a.ty)
        if a.number is not None and opcode in ("add", "mul", "and", "or"):
            a, b = b, a
        if b.number is not None:
            if b.number == _IDENTITIES.get(opcode) or (opcode == "and" and a.ty.kind == "b" and b.number):
                return a
            if (b.number == 0 and opcode in ("mul", "and")) or (b.number == 1 and opcode == "srem"):
                return const(0, a.ty)
    return pure(f"{opcode} {a}, {b.ref}", a.ty)


def select(condition: Reg, if_true: Number, if_false: Number) -> Reg:
    a, b = unify(if_true, if_false)
    lanes = max(a.ty.lanes, condition.ty.lanes)
    if condition.number is not None:
        return (a if condition.number else b).splat(lanes)
    return pure(f"select {condition}, {a.splat(lanes)}, {b.splat(lanes)}", a.ty.times(lanes))


def intrinsic(name: str, *numbers: Number) -> Reg:
    """A pure intrinsic whose operands and result have one type."""
    regs = unify(*numbers)
    return pure_call(f"llvm.{name}.{regs[0].ty.suffix}", regs[0].ty, *regs)


def minimum(a: Number, b: Number) -> Reg:
    """Of floats: `b` if either is NaN, which is one instruction."""
    x, y = unify(a, b)
    return select(x < y, x, y)


def maximum(a: Number, b: Number) -> Reg:
    x, y = unify(a, b)
    return select(x > y, x, y)


def multiply_add(a: Number, b: Number, c: Number) -> Reg:
    """`a * b + c`, rounded once where the target can."""
    x, y, z = unify(a, b, c)
    return intrinsic("fmuladd", x, y, z) if x.ty.kind == "f" else x * y + z


def any_lane(mask: Reg) -> Reg:
    return mask if mask.ty.lanes == 1 else pure_call(f"llvm.vector.reduce.or.{mask.ty.suffix}", BOOL, mask)


def freeze(x: Reg) -> Reg:
    return pure(f"freeze {x}", x.ty)


def ceil_divide(a: Number, b: Number) -> Reg:
    return (as_reg(a) + (b - 1)) // b


def copy_bytes(destination: Reg, source: Reg, count: Number) -> None:
    call("llvm.memcpy.p0.p0.i64", VOID, destination, source, count, const(False, BOOL))


def clear_bytes(destination: Reg, count: Number) -> None:
    call("llvm.memset.p0.i64", VOID, destination, const(0, I8), count, const(False, BOOL))


def prefetch(address: Reg, level: int = 2) -> None:
    call("llvm.prefetch.p0", VOID, address, const(0, I32), const(4 - level, I32), const(1, I32))


class Unit:
    """An LLVM module in the making."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.declarations: dict[str, str] = {}
        self._definitions: dict[str, str] = {}
        self._shared: dict[Hashable, str] = {}

    def __str__(self) -> str:
        declared = (text for name, text in self.declarations.items() if name not in self._definitions)
        return "\n".join([*self._definitions.values(), *declared, ""])

    def _share(self, stem: str, before: str, after: str) -> str:
        if (before, after) not in self._shared:
            name = self._shared[before, after] = f"{stem}.{len(self._shared)}"
            self._definitions[name] = f"{before}@{name}{after}"
        return self._shared[before, after]

    def string(self, text: str | bytes) -> Reg:
        """The address of a constant that ends in a zero byte."""
        data = (text.encode(errors="replace") if isinstance(text, str) else text) + b"\0"
        escaped = re.sub(rb"[^ !#-[\]-~]", lambda match: b"\\%02X" % match[0][0], data).decode()
        return Reg(PTR, "@" + self._share("text", "", f' = private constant [{len(data)} x i8] c"{escaped}"'))

    def zeroed(self, name: str, size: int) -> Reg:
        """The address of a global that starts as zeros."""
        self._definitions[name] = f"@{name} = internal global [{size} x i8] zeroinitializer, align 64"
        return Reg(PTR, f"@{name}")

    def reserved(self, name: str, size: int, section: str, linkage: str = "") -> Reg:
        """The address of a constant in a section of its own, whose bytes are filled in once it is object code."""
        room = f"[{size} x i8] zeroinitializer"  # Unless it is said to be set from outside, loads of it fold to zero.
        self._definitions[name] = (
            f'@{name} = {linkage} externally_initialized constant {room}, section "{section}", align 64'
        )
        return Reg(PTR, f"@{name}")

    def has(self, name: str) -> bool:
        return name in self._definitions

    @contextmanager
    def function(
        self, name: str, result: Ty, params: Sequence[Ty], linkage: str = "", attributes: str = "", shared: bool = False
    ) -> Iterator[Function]:
        """Define a function. A shared one has distinct pointers, and `name` is only the stem of what it is called."""
        function = Function(self, name, params)
        function.attributes = attributes
        token = _CURRENT.set(function)
        try:
            yield function
            if function.is_open:
                statement("ret void" if result == VOID else "unreachable")
        finally:
            _CURRENT.reset(token)
        listed = ", ".join(f"ptr noalias {p.ref}" if shared and p.ty == PTR else str(p) for p in function.params)
        body = "\n  ".join(line for chunk in function.chunks for line in chunk)
        before, after = f"define {linkage} {result} ", f"({listed}) nounwind {function.attributes} {{\n  {body}\n}}"
        if shared:
            function.name = self._share(name, before, after)
        else:
            self._definitions[name] = f"{before}@{name}{after}"


@dataclass
class _Scope:
    """`preheader` is where the invariants of a loop go; nothing is lifted out of a scope that has none."""

    preheader: list[str] | None = None
    keys: list[Hashable] = field(default_factory=list)


class Function:
    def __init__(self, unit: Unit, name: str, params: Sequence[Ty]) -> None:
        self.unit = unit
        self.name = name
        self.attributes = ""
        self.params = [Reg(ty, f"%p{position}") for position, ty in enumerate(params)]
        self.prologue: list[str] = []
        self.lines: list[str] = []
        self.chunks = [self.prologue, self.lines]
        self.is_open = True
        self.scopes = [_Scope()]
        self.depths: dict[str, int] = {}  # Of the scope that defines each register.
        self.ranges: dict[str, range] = {}  # Of the registers that are known to stay within one.
        self.memo: dict[Hashable, Any] = {}  # What was computed on every path to here.
        self._count = 0

    @property
    def address(self) -> Reg:
        return Reg(PTR, f"@{self.name}")

    def load_on_entry(self, param: Reg, offset: int, ty: Ty) -> Reg:
        address, result = self.fresh("%s"), Reg(ty, self.fresh("%s"))
        self.prologue.append(f"{address} = getelementptr i8, {param}, i64 {offset}")
        self.prologue.append(f"{result.ref} = load {ty}, ptr {address}, align 8")
        return result

    def fresh(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def remember(self, key: Hashable, value: Any, depth: int = -1) -> None:
        self.memo[key] = value
        self.scopes[depth].keys.append(key)


_CURRENT: ContextVar[Function] = ContextVar("function")
_REGISTER = re.compile(r"%v\d+")


def current() -> Function:
    return _CURRENT.get()


def statement(text: str) -> None:
    current().lines.append(text)


def instruction(text: str, ty: Ty) -> Reg:
    function = current()
    result = Reg(ty, function.fresh("%v"))
    function.depths[result.ref] = len(function.scopes) - 1
    function.lines.append(f"{result.ref} = {text}")
    return result


def pure(text: str, ty: Ty) -> Reg:
    """An instruction that is shared with its equals, and lifted out of the loops that it does not depend on."""
    function = current()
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
    regs = [as_reg(argument) for argument in arguments]
    types = ", ".join([*(str(reg.ty) for reg in regs[:fixed]), *(() if fixed is None else ("...",))])
    if isinstance(callee, str):
        current().unit.declarations.setdefault(callee, f"declare {result} @{callee}({types})")
    address = f"@{callee}" if isinstance(callee, str) else callee.ref
    return f"call {result}{'' if fixed is None else f' ({types})'} {address}({', '.join(map(str, regs))})"


def call(callee: str | Reg, result: Ty, *arguments: Number, fixed: int | None = None) -> Reg:
    """Call a function by name or address. A variadic one has `fixed` named parameters."""
    text = _call_text(callee, result, arguments, fixed)
    if result != VOID:
        return instruction(text, result)
    statement(text)
    return NULL


def pure_call(name: str, result: Ty, *arguments: Number) -> Reg:
    return pure(_call_text(name, result, arguments, None), result)


def stack(size: int | Reg, alignment: int = 64) -> Reg:
    """The address of `size` bytes in the function's frame."""
    if isinstance(size, Reg):
        return instruction(f"alloca i8, {size}, align {alignment}", PTR)
    function = current()
    address = Reg(PTR, function.fresh("%s"))
    function.prologue.append(f"{address.ref} = alloca [{size} x i8], align {alignment}")
    return address


class Variable:
    """A register that can be assigned again."""

    def __init__(self, start: Number | Ty) -> None:
        function = current()
        self.ty = start if isinstance(start, Ty) else as_reg(start).ty
        self._address = Reg(PTR, function.fresh("%s"))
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


def jump_if(condition: Reg, target: str, rarely: bool = False) -> None:
    onward = label()
    weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rarely else ""
    _terminate(f"br {condition}, label %{target}, label %{onward}{weights}")
    place(onward)


@contextmanager
def scope(preheader: list[str] | None = None) -> Iterator[None]:
    """What is computed inside is not offered for use afterwards."""
    function = current()
    function.scopes.append(_Scope(preheader))
    yield
    for key in function.scopes.pop().keys:
        function.memo.pop(key, None)


@contextmanager
def when(condition: Reg, rarely: bool = False) -> Iterator[None]:
    inside, after = label(), label()
    jump_if(condition, inside, rarely)
    jump(after)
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
    """Python's `range`. A loop that is known to run once is no loop."""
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
            counter.set(following)
            jump_if(following < end, top)
    place(after)
