"""A dense table as TensorFlow lays it out. It restores the buckets as they stand, so each key must be in its own."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

from tflower.runtime.formats.hashes import bucket_step
from tflower.runtime.host.version_1.hashing import WORD_MASK, murmur


def _hash(key: Any) -> int:
    if isinstance(key, tuple):
        return _hash(key[0]) if len(key) == 1 else reduce(_combine, map(_hash, key), 0)
    return murmur(key) if isinstance(key, bytes) else int(key) & WORD_MASK


def _combine(first: int, second: int) -> int:
    return int(bucket_step(first, second)) & WORD_MASK


def place_keys(keys: Iterable[Any], count: int) -> list[int]:
    """The bucket of each key among `count`, which is a power of two, by quadratic probing."""
    taken: dict[int, None] = {}
    for key in keys:
        bucket, step = _hash(key) % count, 1
        while bucket in taken:
            bucket, step = (bucket + step) % count, step + 1
        taken[bucket] = None
    return list(taken)
