"""LLVM's types, and how a number of each is spelt."""

from __future__ import annotations

import struct
from functools import cache
from typing import Any, NamedTuple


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
