"""Fields of the records in `runtime.abi`, read and written by name from emitted code."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import I32, I64, PTR, Number, Reg, Ty

_TYPES = {ctypes.c_void_p: PTR, ctypes.c_int64: I64, ctypes.c_int32: I32}


@cache
def _fields(layout: type[ctypes.Structure]) -> dict[str, tuple[int, Ty | None]]:
    """Each one's offset, and its type unless it is an array."""
    return {name: (getattr(layout, name).offset, _TYPES.get(kind)) for name, kind, *_ in layout._fields_}


class Record:
    """`record.refs` loads a field and `record.refs = 1` stores it. An array field gives its address."""

    layout: Any
    address: Reg

    def __init__(self, layout: type[ctypes.Structure], address: Reg) -> None:
        vars(self).update(layout=layout, address=address)

    @classmethod
    def on_stack(cls, layout: type[ctypes.Structure], count: int | Reg = 1) -> Record:
        return cls(layout, llvm.stack(count * ctypes.sizeof(layout), 16))

    def __getitem__(self, index: Number) -> Record:
        """The record so many places on."""
        return Record(self.layout, self.address.at(llvm.as_reg(index) * ctypes.sizeof(self.layout)))

    def field(self, name: str) -> Reg:
        return self.address.at(_fields(self.layout)[name][0])

    def __getattr__(self, name: str) -> Reg:
        _, ty = _fields(self.layout)[name]
        return self.field(name) if ty is None else self.field(name).load(ty)

    def __setattr__(self, name: str, value: Number) -> None:
        _, ty = _fields(self.layout)[name]
        assert ty, "An array is written through its address"
        self.field(name).store(llvm.as_reg(value).to(ty))
