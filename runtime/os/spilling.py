"""Keeps a large model's stored weights out of memory.

Compiled code has its own copy of them, in the layout that its kernels read. The stored form is needed again only to
compile for other shapes, so it waits in a temporary file that has no name. Mapping the model's own file would save
that copy, but whoever overwrote the file would change the weights, or end the process with a signal.
"""

import mmap
import tempfile
from contextlib import suppress
from typing import IO, Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.os.files import translate_os_errors
from tflower.runtime.os.system import drop_pages

RESIDENT_BYTES = 4 << 20
"""So much stays in memory, so a small model needs no file."""
_SMALLEST_SPILLED = 1 << 16
_Key = TypeVar("_Key")


class _Place(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int


class _Mapping(mmap.mmap):
    """Its pages can be dropped at any time, since the file still has them."""


class SpillFile(Generic[_Key]):
    """Takes arrays one at a time, and gives them all back. Without room for a file, they stay in memory."""

    def __init__(self) -> None:
        self._items: dict[_Key, Array | _Place] = {}
        self._file: IO[bytes] | None = None
        self._taken = self._end = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            self._file.close()

    def put(self, name: _Key, array: Array) -> None:
        self._items[name] = array
        if array.nbytes < _SMALLEST_SPILLED or array.dtype == object or not array.flags.c_contiguous:
            return
        self._taken += array.nbytes
        if self._taken > RESIDENT_BYTES:
            with suppress(OSError):
                self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                offset = self._end + -self._end % mmap.PAGESIZE
                self._file.seek(offset)
                if self._file.write(array.reshape(-1).view(np.uint8).data) == array.nbytes:
                    self._items[name], self._end = _Place(array.shape, array.dtype, offset), offset + array.nbytes

    def arrays(self) -> dict[_Key, Array]:
        """They are read-only, and stay valid after the block."""
        mapping: Any = None
        if self._file and self._end:
            with translate_os_errors("map weights in", tempfile.gettempdir()):
                mapping = _Mapping(self._file.fileno(), self._end, access=mmap.ACCESS_READ)
        return {
            name: np.ndarray(item.shape, item.dtype, mapping, item.offset) if isinstance(item, _Place) else item
            for name, item in self._items.items()
        }


def evict(array: Array) -> None:
    """If this is a view of spilled weights, drop the pages that reading has brought into memory."""
    owner: Any = array
    while getattr(owner, "base", None) is not None:
        owner = owner.base
    if isinstance(owner, _Mapping):
        drop_pages(owner)
