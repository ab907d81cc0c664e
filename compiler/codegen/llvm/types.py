"""LLVM's types, and how a number of each is spelt."""

from __future__ import annotations

import struct
from typing import Any


class Ty:
    """A scalar type, or a vector of `lanes`. `kind` is NumPy's letter, or p for a pointer. Each is one object."""

    __slots__ = ("bits", "kind", "lanes", "size", "suffix", "text")
    kind: str
    bits: int
    lanes: int
    size: int  # The bytes of one lane.
    suffix: str  # How the names of intrinsics spell it.
    text: str

    def __new__(cls, kind: str, bits: int, lanes: int = 1) -> Ty:
        if (known := _TYPES.get((kind, bits, lanes))) is not None:
            return known
        ty = super().__new__(cls)
        ty.kind, ty.bits, ty.lanes, ty.size = kind, bits, lanes, max(bits // 8, 1)
        name = _NAMES.get((kind, bits)) or f"i{bits}"
        short = "p0" if kind == "p" else f"{'f' if kind == 'f' else 'i'}{bits}"
        ty.text, ty.suffix = (name, short) if lanes == 1 else (f"<{lanes} x {name}>", f"v{lanes}{short}")
        return _TYPES.setdefault((kind, bits, lanes), ty)

    def __repr__(self) -> str:
        return self.text

    def times(self, lanes: int) -> Ty:
        return self if lanes == self.lanes else Ty(self.kind, self.bits, lanes)


_TYPES: dict[tuple[str, int, int], Ty] = {}
_NAMES = {("f", 32): "float", ("f", 64): "double", ("p", 64): "ptr", ("v", 0): "void"}
BOOL, I8, I16, I32, I64 = Ty("b", 1), Ty("i", 8), Ty("i", 16), Ty("i", 32), Ty("i", 64)
U8, U16, U32, U64 = Ty("u", 8), Ty("u", 16), Ty("u", 32), Ty("u", 64)
F32, F64, PTR, VOID = Ty("f", 32), Ty("f", 64), Ty("p", 64), Ty("v", 0)


def literal(number: Any, ty: Ty) -> tuple[str, Any]:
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
