"""TensorFlow's hashes of strings."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.formats import hashes
from tflower.runtime.formats.hashes import Word
from tflower.runtime.host.common.operands import map_strings, vector
from tflower.runtime.host.common.table import Host, host_op

WORD_MASK = 2**64 - 1


class _Message:
    def __init__(self, string: bytes) -> None:
        self._string, self.size = string, np.uint64(len(string))

    def word(self, start: int, width: int = 8) -> np.uint64:
        return np.uint64(int.from_bytes(self._string[start : start + width], "little"))

    def number(self, value: int) -> np.uint64:
        return np.uint64(value)

    def branch(self, condition: bool, if_true: Callable[[], Word], if_false: Callable[[], Word]) -> Word:
        return if_true() if condition else if_false()

    def loop(self, count: int, step: Callable[..., Sequence[Word]], state: Sequence[Word]) -> Sequence[Word]:
        return reduce(lambda words, i: step(np.uint64(i), *words), range(count), state)


@np.errstate(over="ignore")
def _compute(function: Callable[[hashes.Message], Word], string: bytes) -> int:
    return int(function(_Message(string)))


fingerprint, murmur = partial(_compute, hashes.fingerprint), partial(_compute, hashes.murmur)


def keyed_hash(key: Sequence[int]) -> Callable[[bytes], int]:
    return partial(_compute, partial(hashes.siphash, [np.uint64(int(part) & WORD_MASK) for part in key]))


@np.errstate(over="ignore")
def combined(first: int, second: int) -> int:
    return int(hashes.combined(np.uint64(first), np.uint64(second)))


@host_op("HashBucket")
def hash_bucket(host: Host, strings: Array, *, method: str, buckets: int, key: Sequence[int] = ()) -> Array:
    function = keyed_hash(key) if method == "keyed" else murmur if method == "murmur" else fingerprint
    words = map_strings(function, strings, dtype=dtypes.uint64)
    return np.remainder(words, buckets, out=words).view(np.int64)


@host_op("Fingerprint")
def fingerprint_rows(host: Host, rows: Array, method: Array) -> Array:
    if method.item() != b"farmhash64":
        raise InvalidArgumentError(f"Unsupported method: {method.item()!r}")
    is_text = rows.dtype == object
    rows = map_strings(fingerprint, rows, dtype=dtypes.uint64) if is_text else rows
    if not is_text or rows.shape[1] != 1:
        rows = vector((fingerprint(row.tobytes()) for row in rows), dtypes.uint64)
    return rows.view(np.uint8).reshape(-1, 8)
