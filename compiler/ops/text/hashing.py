"""Hashes of strings."""

from collections.abc import Callable, Sequence
from functools import partial

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common.imperative import as_index, map_each
from tflower.compiler.ops.common.sharing import shared
from tflower.compiler.ops.common.strings.scanning import are_equal, text
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes
from tflower.runtime.formats import hashes

_UNKEYED = {"farm": hashes.fingerprint, "murmur": hashes.murmur}
_WORDS = {1: dtypes.uint8, 4: dtypes.uint32, 8: dtypes.uint64}


def as_word(x: Dim) -> Value:
    return core.scalar(x, dtypes.uint64)


class _Message:
    def __init__(self, string: Value) -> None:
        self._string, self.size = string, as_word(core.string_size(string))

    def word(self, start: Dim, width: int = 8) -> Value:
        return as_word(core.string_word(self._string, start, _WORDS[width]))

    def number(self, value: int) -> Value:
        return as_word(value)

    def branch(self, condition: Value, if_true: Callable[[], Value], if_false: Callable[[], Value]) -> Value:
        return core.cond(condition, lambda: [if_true()], lambda: [if_false()])[0]

    def loop(self, count: Value, step: Callable[..., Sequence[Value]], state: Sequence[Value]) -> list[Value]:
        return core.for_loop(as_index(count), lambda i, *words: step(as_word(i), *words), state)


@shared
def _hashes(strings: Value, *key: Value, method: str) -> list[Value]:
    function = partial(hashes.siphash, key) if key else _UNKEYED[method]
    return [map_each(lambda string: function(_Message(string)), dtypes.uint64, strings)]


def hashed(x: Value, method: str = "farm", *key: Dim) -> Value:
    """A u64 for each string. The method is "farm", "murmur", or with a key "sip"."""
    return core.reshape(_hashes(core.flatten(x), *map(as_word, key), method=method)[0], x.shape)


def _bucket(words: Value, buckets: int) -> Value:
    core.require(buckets > 0, "num_buckets must be positive, but is {}", buckets)
    return as_index(words % buckets)


@op("StringToHashBucket", "string_tensor: string -> output: int64")
def hash_bucket(x: Value, *, num_buckets: int) -> Value:
    return _bucket(hashed(x, "murmur"), num_buckets)


@op("StringToHashBucketFast", "input: string -> output: int64")
def fast_hash_bucket(x: Value, *, num_buckets: int) -> Value:
    return _bucket(hashed(x), num_buckets)


@op("StringToHashBucketStrong", "input: string -> output: int64")
def strong_hash_bucket(x: Value, *, num_buckets: int, key: tuple[int, ...]) -> Value:
    core.require(len(key) == 2, "The key must have 2 elements, but is {}", key)
    return _bucket(hashed(x, "sip", *key), num_buckets)


@op("Fingerprint", "data: T, method: string -> fingerprint: uint8", ranks=(None, 0))
def fingerprint(x: Value, method: Value) -> Value:
    core.require(x.rank > 0, "The data must have at least one dimension")
    core.require(are_equal(method, text("farmhash64")), "Unsupported method: there is only farmhash64")
    count, width = x.shape[0], core.product(x.shape[1:])

    def of_rows(numbers: Value) -> list[Value]:
        size = width * numbers.dtype.size
        return [hashed(core.substring(core.to_string(numbers), core.iota([count]) * size, size))]

    if x.dtype is dtypes.string:
        words = hashed(x)
        (found,) = core.cond(core.same_size(width, 1), lambda: [core.reshape(words, [count])], lambda: of_rows(words))
    else:
        (found,) = of_rows(x)
    return core.from_string(core.to_string(found), (count, 8))
