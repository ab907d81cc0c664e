"""TensorFlow's hashes of strings."""

import struct
from collections.abc import Callable, Sequence
from functools import cache, reduce

import numpy as np

from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.host.common.operands import map_strings, vector
from tflower.runtime.host.common.table import Host, host_op
from tflower.runtime.packages import import_package

WORD_MASK = 2**64 - 1
_MULTIPLIER = 0xC6A4A7935BD1E995
_MURMUR_SEED = 0xDECAFCAFFE


@cache
def _farmhash() -> Callable[[bytes], int]:
    function: Callable[[bytes], int] = import_package("farmhash", "A fingerprint", "pyfarmhash").fingerprint64
    return function


def fingerprint(string: bytes) -> int:
    return _farmhash()(string)


def _times(x: int) -> int:
    return x * _MULTIPLIER & WORD_MASK


def _mix(x: int) -> int:
    return x ^ x >> 47


def _absorb(state: int, word: int) -> int:
    return _times(state ^ _times(_mix(_times(word))))


def murmur(string: bytes) -> int:
    """MurmurHash64A."""
    whole = len(string) // 8
    state = reduce(_absorb, struct.unpack_from(f"<{whole}Q", string), _MURMUR_SEED ^ _times(len(string)))
    if tail := string[8 * whole :]:
        state = _times(state ^ int.from_bytes(tail, "little"))
    return _mix(_times(_mix(state)))


def keyed_hash(key: Sequence[int]) -> Callable[[bytes], int]:
    siphash24 = import_package("siphash24", "A keyed hash", "siphash24").siphash24
    packed = struct.pack("<2Q", *(int(part) & WORD_MASK for part in key))
    return lambda string: int.from_bytes(siphash24(string, key=packed).digest(), "little")


def combined(first: int, second: int) -> int:
    """The fingerprint of two fingerprints."""
    return _mix(_times(_mix(_absorb(first ^ _MULTIPLIER, second))))


@host_op("HashBucket")
def hash_bucket(host: Host, strings: Array, *, method: str, buckets: int, key: Sequence[int] = ()) -> Array:
    function = keyed_hash(key) if method == "keyed" else murmur if method == "murmur" else _farmhash()
    hashes = map_strings(function, strings, dtype=dtypes.uint64)
    return np.remainder(hashes, buckets, out=hashes).view(np.int64)


@host_op("Fingerprint")
def fingerprint_rows(host: Host, rows: Array, method: Array) -> Array:
    if method.item() != b"farmhash64":
        raise InvalidArgumentError(f"Unsupported method: {method.item()!r}")
    is_text = rows.dtype == object
    rows = map_strings(fingerprint, rows, dtype=dtypes.uint64) if is_text else rows
    if not is_text or rows.shape[1] != 1:
        rows = vector((fingerprint(row.tobytes()) for row in rows), dtypes.uint64)
    return rows.view(np.uint8).reshape(-1, 8)
