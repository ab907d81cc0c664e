"""Element types, numbered as TensorFlow's DataType."""

from __future__ import annotations

import importlib
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]
REF_OFFSET = 100  # A reference to a variable of type T has the number of T plus this.

_BY_NUMBER: dict[int, DType] = {}
_BY_NAME: dict[str, DType] = {}


class DType:
    """An element type. There is one object for each.

    `kind` is NumPy's letter: b, i, u, f, c, O for the types that are objects in Python, or V for the
    eight-bit floats, which native code holds as bytes and does not compute in. It holds a string as a pointer and a
    length, and any other object as a 64-bit handle.
    `short` is the type's spelling in IR text.
    """

    def __new__(cls, number: int, *facts: Any) -> DType:
        """With a number alone, as programs call it, it finds the type."""
        return super().__new__(cls) if facts else as_dtype(number)

    def __init__(self, number: int, name: str = "", short: str = "", kind: str = "", size: int = 0) -> None:
        if not name:
            return
        self.as_datatype_enum = number
        self.name = name
        self.short = short
        self.kind = kind
        self.size = size
        self.is_ref = number > REF_OFFSET
        self.is_bool, self.is_floating, self.is_complex = kind == "b", kind == "f", kind == "c"
        self.is_integer, self.is_unsigned = kind in "iu", kind == "u"
        _BY_NUMBER[number] = _BY_NAME[name] = self

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.base_dtype in _NOT_IN_NUMPY:
            scalar: type[np.generic] = getattr(_ml_dtypes(), self.base_dtype.name)
            return np.dtype(scalar)
        return np.dtype(object if self.kind == "O" else self.base_dtype.name)

    @property
    def as_numpy_dtype(self) -> Any:
        return object if self.kind == "O" else self.numpy.type

    @cached_property
    def base_dtype(self) -> DType:
        return _BY_NUMBER[self.as_datatype_enum % REF_OFFSET]

    @property
    def as_ref(self) -> DType:
        return _BY_NUMBER[self.as_datatype_enum % REF_OFFSET + REF_OFFSET]

    @property
    def real_dtype(self) -> DType:
        return (float32 if self.size == 8 else float64) if self.kind == "c" else self

    @property
    def min(self) -> Any:
        return self.limits.min

    @property
    def max(self) -> Any:
        return self.limits.max

    @property
    def limits(self) -> Any:
        """NumPy's `finfo` or `iinfo`."""
        if self.kind not in "iufV":
            raise TypeError(f"{self.name} has no smallest or largest value")
        finfo = _ml_dtypes().finfo if self.base_dtype in _NOT_IN_NUMPY else np.finfo
        limits = np.iinfo if self.is_integer else finfo
        return limits(self.numpy)

    def is_compatible_with(self, other: Any) -> bool:
        return self is as_dtype(other) or self is as_dtype(other).base_dtype

    def __eq__(self, other: object) -> bool:
        if isinstance(other, DType):
            return self is other
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.as_datatype_enum,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: '{self.name}'>"


def _ml_dtypes() -> Any:
    """It takes longer to import than the whole compiler, so it waits until one of its types is met."""
    return importlib.import_module("ml_dtypes")


def _define(number: int, name: str, short: str, kind: str) -> DType:
    size = {"b": 1, "O": 16 if name == "string" else 8, "V": 1}.get(kind) or int(short.lstrip("bcfiu")) // 8
    DType(number + REF_OFFSET, f"{name}_ref", f"{short}_ref", kind, size)
    return DType(number, name, short, kind, size)


float32 = _define(1, "float32", "f32", "f")
float64 = _define(2, "float64", "f64", "f")
int32 = _define(3, "int32", "i32", "i")
uint8 = _define(4, "uint8", "u8", "u")
int16 = _define(5, "int16", "i16", "i")
int8 = _define(6, "int8", "i8", "i")
string = _define(7, "string", "string", "O")
complex64 = _define(8, "complex64", "c64", "c")
int64 = _define(9, "int64", "i64", "i")
bool_ = _define(10, "bool", "bool", "b")
bfloat16 = _define(14, "bfloat16", "bf16", "f")
uint16 = _define(17, "uint16", "u16", "u")
complex128 = _define(18, "complex128", "c128", "c")
float16 = _define(19, "float16", "f16", "f")
resource = _define(20, "resource", "resource", "O")
variant = _define(21, "variant", "variant", "O")
uint32 = _define(22, "uint32", "u32", "u")
uint64 = _define(23, "uint64", "u64", "u")
float8_e5m2 = _define(24, "float8_e5m2", "f8e5m2", "V")
float8_e4m3fn = _define(25, "float8_e4m3fn", "f8e4m3fn", "V")

_NOT_IN_NUMPY = frozenset({bfloat16, float8_e5m2, float8_e4m3fn})
ALL = tuple(dtype for dtype in _BY_NUMBER.values() if not dtype.is_ref)
BY_SHORT_NAME = {dtype.short: dtype for dtype in _BY_NUMBER.values()}
_BY_NUMPY = {dtype.numpy: dtype for dtype in ALL if dtype.kind != "O" and dtype not in _NOT_IN_NUMPY}
_BY_NAME.update(half=float16, float=float32, double=float64)


def as_dtype(value: Any) -> DType:
    """The DType that a DType, a DataType number, a name or a NumPy type stands for."""
    if isinstance(value, DType):
        return value
    found = None
    if isinstance(value, int):
        found = _BY_NUMBER.get(value)
    elif isinstance(value, str):
        found = _BY_NAME.get(value)
    elif value is float:
        found = float32
    elif isinstance(value, np.dtype | type):
        numpy = np.dtype(value)
        found = string if numpy.kind in "OSU" else _BY_NUMPY.get(numpy) or _BY_NAME.get(numpy.name)
    if found is None:
        raise TypeError(f"Cannot convert {value!r} to a dtype that tflower has")
    return found
