"""Python's side of the support routines: connecting them to CPython, the thread pool, and variables."""

import ctypes
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from ctypes import c_bool, c_int64, c_void_p
from typing import Any

import numpy as np

from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import InvalidArgumentError, ResourceExhaustedError, UnimplementedError
from tflower.runtime.native import abi
from tflower.runtime.native.pools import Pools

ROUTINES = [
    "python_connect",
    "python_entry",
    "python_trampoline",
    "after_fork",
    "list_new",
    "list_get",
    "list_set",
    "release",
]
"""Those that Python calls or hands on."""
_METH_FASTCALL = 0x80


class _Method(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("function", c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


def native_dtype(dtype: DType) -> np.dtype[Any]:
    return np.dtype(np.int64) if dtype.kind == "O" else dtype.numpy


def _python_table() -> abi.Python:
    table = abi.Python(none=id(None), type_offset=object.__basicsize__ - ctypes.sizeof(c_void_p))
    for name in abi.CPYTHON_FUNCTIONS:
        setattr(table, name, ctypes.cast(getattr(ctypes.pythonapi, name), c_void_p))
    open_capsule = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_void_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
    numpy_table = ctypes.cast(open_capsule(np._core._multiarray_umath._ARRAY_API, None), ctypes.POINTER(c_void_p))  # type: ignore[attr-defined]
    for name, place in abi.NUMPY_FUNCTIONS.items():
        setattr(table, name, numpy_table[place])
    return table


class Support:
    """One copy of the routines, with its heap and its thread pools. It stays loaded, as results point into its heap."""

    def __init__(self, address_of: Callable[[str], int]) -> None:
        def routine(name: str, result: Any, *params: Any) -> Any:
            return ctypes.PYFUNCTYPE(result, *params)(address_of(name))

        self._table, self._connect = _python_table(), routine("python_connect", None, c_void_p)
        self.introduce(())
        self.trampoline = address_of("python_trampoline")
        self.list_new = routine("list_new", c_void_p, c_int64)
        self.list_get = routine("list_get", None, c_void_p, c_int64, c_void_p)
        self.list_set = routine("list_set", c_bool, c_void_p, c_int64, c_void_p, c_int64)
        self.release = routine("release", None, c_void_p)
        self._method = _Method(b"run", address_of("python_entry"), _METH_FASTCALL, None)
        self.pools = Pools(routine("after_fork", None, c_void_p))
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # Workers read their pools until the process ends.

    def introduce(self, found: Iterable[DType]) -> None:
        """Let the trampoline make arrays of these dtypes."""
        for dtype in found:
            self._table.descriptors[dtype.as_datatype_enum] = id(native_dtype(dtype))
        self._connect(ctypes.byref(self._table))

    def function(self, entry: Array) -> Callable[..., Any]:
        """The built-in function for an array that holds an `abi.Entry`."""
        signature = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.py_object, c_void_p)
        function: Callable[..., Any] = signature(("PyCFunction_NewEx", ctypes.pythonapi))(
            ctypes.byref(self._method), entry, None
        )
        return function


class Variable:
    """A variable in native memory."""

    def __init__(self, support: Support) -> None:
        self._support = support
        self.address: int = support.list_new(1)
        weakref.finalize(self, support.release, self.address).atexit = False

    def write(self, array: Array, dtype: DType) -> None:
        array = np.require(array, requirements="C")
        if array.ndim > abi.MAX_RANK:
            raise UnimplementedError(f"A variable has at most {abi.MAX_RANK} axes")
        slot = abi.Slot(data=array.ctypes.data, dtype=dtype.as_datatype_enum, rank=array.ndim, dims=array.shape)
        if not self._support.list_set(self.address, 0, ctypes.byref(slot), array.itemsize):
            raise ResourceExhaustedError("Out of memory")

    def read(self, dtype: DType) -> Array | None:
        """A copy; None if it was never written."""
        with self._slot(self.address, 0) as slot:
            if not slot.owner:
                return None
            if slot.dtype != dtype.as_datatype_enum:
                raise InvalidArgumentError(f"The variable holds {dtypes.as_dtype(slot.dtype).name}, not {dtype.name}")
            return _copied(slot)

    def handles(self) -> list[int]:
        """Of the strings and host objects in it, which may be in lists."""
        return self._handles_in(self.address)

    def _handles_in(self, address: int) -> list[int]:
        found = []
        for position in range(abi.Header.from_address(address).size):
            with self._slot(address, position) as slot:
                if slot.owner and abi.Header.from_address(slot.owner).is_list:
                    found += self._handles_in(slot.owner)
                elif slot.owner and dtypes.as_dtype(slot.dtype).kind == "O":
                    found += _copied(slot).ravel().tolist()
        return found

    @contextmanager
    def _slot(self, address: int, position: int) -> Iterator[abi.Slot]:
        slot = abi.Slot()
        self._support.list_get(address, position, ctypes.byref(slot))
        try:
            yield slot
        finally:
            self._support.release(slot.owner)


def _copied(slot: abi.Slot) -> Array:
    array = np.empty(slot.dims[: slot.rank], native_dtype(dtypes.as_dtype(slot.dtype)))
    ctypes.memmove(array.ctypes.data, slot.data, array.nbytes)
    return array
