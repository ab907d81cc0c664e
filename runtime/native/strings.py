"""Constant strings, laid out as native code reads them."""

from collections.abc import Sequence

import numpy as np

from tflower.runtime.dtypes import Array, string
from tflower.runtime.native.program import aligned_bytes


def relocatable(strings: Sequence[bytes]) -> Array:
    """The bytes of an `abi.String` for each, with an offset from the first for its pointer; then their contents."""
    sizes = np.fromiter(map(len, strings), np.int64, len(strings))
    head = len(strings) * string.size
    data = aligned_bytes(head + int(sizes.sum()))
    data[:head].view(np.int64)[:] = np.stack([head + sizes.cumsum() - sizes, sizes], 1).ravel()
    data.data[head:] = b"".join(strings)
    return data


def in_memory(strings: Sequence[bytes]) -> Array:
    data = relocatable(strings)
    data[: len(strings) * string.size].view(np.int64)[::2] += data.ctypes.data
    return data
