"""Python's side of the support routines: connecting them to CPython, the thread pool, and variables."""

import ctypes
import math
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from ctypes import c_bool, c_int, c_int64, c_void_p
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
    "python_strings",
    "copied_array",
]
"""Those that Python calls or hands on."""
_METH_FASTCALL = 0x80


class _Method(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("function", c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


def _python_table() -> abi.Python:
    table = abi.Python(none=id(None), type_offset=object.__basicsize__ - ctypes.sizeof(c_void_p))
    table.bytes_type, table.bytes_offset = id(bytes), bytes.__basicsize__ - 1
    for name in (*abi.CPYTHON_FUNCTIONS, *abi.STRING_FUNCTIONS):
        setattr(table, name, ctypes.cast(getattr(ctypes.pythonapi, name), c_void_p))
    open_capsule = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_void_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
    numpy_table = ctypes.cast(open_capsule(np._core._multiarray_umath._ARRAY_API, None), ctypes.POINTER(c_void_p))  # type: ignore[attr-defined]
    for name, place in abi.NUMPY_FUNCTIONS.items():
        setattr(table, name, numpy_table[place])
    return table


class Support:
    """One copy of the routines, with its heap and its thread pools. It stays loaded, as results point into its heap."""

    def __init__(self, address_of: Callable[[str], int], version: int = abi.VERSION) -> None:
        def routine(name: str, result: Any, *params: Any) -> Any:
            return ctypes.PYFUNCTYPE(result, *params)(address_of(name))

        self._table, self._connect = _python_table(), routine("python_connect", None, c_void_p)
        self.handled = {dtypes.resource, dtypes.variant}  # The dtypes that native code holds as handles.
        if version == 1:
            self.handled.add(dtypes.string)
        else:
            self.copy_strings = routine("python_strings", c_int, ctypes.py_object, c_void_p)
            self.copy_array = routine(
                "copied_array", ctypes.py_object, ctypes.py_object, c_int64, c_void_p, c_void_p, c_int64
            )
        self.introduce([dtypes.string])
        self.trampoline = address_of("python_trampoline")
        self.list_new = routine("list_new", c_void_p, c_int64)
        self.list_get = routine("list_get", None, c_void_p, c_int64, c_void_p)
        self.list_set = routine("list_set", c_bool, c_void_p, c_int64, c_void_p, c_int64)
        self.release = routine("release", None, c_void_p)
        self._method = _Method(b"run", address_of("python_entry"), _METH_FASTCALL, None)
        self.pools = Pools(routine("after_fork", None, c_void_p))
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # Workers read their pools until the process ends.

    def passed_as(self, dtype: DType) -> DType:
        """The dtype of the arrays that Python and native code exchange."""
        return dtypes.int64 if dtype in self.handled else dtype

    def introduce(self, found: Iterable[DType]) -> None:
        """Let the trampoline make arrays of these dtypes."""
        for dtype in found:
            self._table.descriptors[dtype.as_datatype_enum] = id(self.passed_as(dtype).numpy)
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
        if array.dtype == object and self._support.copy_strings(array, ctypes.byref(slot)):
            raise InvalidArgumentError("A variable of strings takes only bytes")
        if not self._support.list_set(self.address, 0, ctypes.byref(slot), array.itemsize):
            raise ResourceExhaustedError("Out of memory")

    def read(self, dtype: DType) -> Array | None:
        """A copy; None if it was never written."""
        with self._slot(self.address, 0) as slot:
            if not slot.owner:
                return None
            if slot.dtype != dtype.as_datatype_enum:
                raise InvalidArgumentError(f"The variable holds {dtypes.as_dtype(slot.dtype).name}, not {dtype.name}")
            return self._copied(slot)

    def handles(self) -> list[int]:
        """Of the host objects in it, which may be in lists."""
        return self._handles_in(self.address)

    def _handles_in(self, address: int) -> list[int]:
        found = []
        for position in range(abi.Header.from_address(address).size):
            with self._slot(address, position) as slot:
                if slot.owner and abi.Header.from_address(slot.owner).is_list:
                    found += self._handles_in(slot.owner)
                elif slot.owner and dtypes.as_dtype(slot.dtype) in self._support.handled:
                    found += self._copied(slot).ravel().tolist()
        return found

    @contextmanager
    def _slot(self, address: int, position: int) -> Iterator[abi.Slot]:
        slot = abi.Slot()
        self._support.list_get(address, position, ctypes.byref(slot))
        try:
            yield slot
        finally:
            self._support.release(slot.owner)

    def _copied(self, slot: abi.Slot) -> Array:
        dtype, shape = self._support.passed_as(dtypes.as_dtype(slot.dtype)), slot.dims[: slot.rank]
        if dtype is dtypes.string:
            size = math.prod(shape) * dtype.size
            strings: Array = self._support.copy_array(dtype.numpy, slot.rank, slot.dims, slot.data, size)
            return strings
        array = np.empty(shape, dtype.numpy)
        ctypes.memmove(array.ctypes.data, slot.data, array.nbytes)
        return array
