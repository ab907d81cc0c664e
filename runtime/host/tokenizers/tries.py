"""The models of the fast tokenisers: a FlatBuffer table, with a double-array trie among its fields."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError

_HAS_VALUE, _LABEL = 0x100, 0x800000FF


class FlatTable:
    """Its fields are known by their places in the schema. Nothing is copied, so opening one costs next to nothing."""

    def __init__(self, model: Array) -> None:
        self.data = model.reshape(-1).data
        self.start = self._read("<I", 0)
        self.slots = self.start - self._read("<i", self.start)

    def _read(self, format: str, offset: int) -> int:
        return int(struct.unpack_from(format, self.data, offset)[0])

    def _offset(self, field: int) -> int | None:
        slot = 4 + 2 * field
        offset = self._read("<H", self.slots + slot) if slot < self._read("<H", self.slots) else 0
        return self.start + offset if offset else None

    def number(self, field: int, format: str = "<i") -> int:
        return 0 if (offset := self._offset(field)) is None else self._read(format, offset)

    def vector(self, field: int, size: int = 1) -> memoryview:
        """The bytes of a string, or of a vector whose elements have this size."""
        return self.data[:0] if (offset := self._offset(field)) is None else self._follow(offset, size)

    def string_in(self, field: int, index: int) -> bytes:
        offset = self._offset(field) or 0
        return bytes(self._follow(offset + self._read("<I", offset) + 4 + 4 * index, 1))

    def _follow(self, offset: int, size: int) -> memoryview:
        start = offset + self._read("<I", offset)
        return self.data[start + 4 : start + 4 + size * self._read("<I", start)]


@contextmanager
def opened_model(model: Array) -> Iterator[FlatTable]:
    try:
        yield FlatTable(model)
    except (IndexError, TypeError, struct.error) as error:
        raise InvalidArgumentError(f"The tokenizer's model is damaged: {error}") from None


def longest_prefix(trie: memoryview, text: bytes, start: int = 0, node: int = 0) -> tuple[int, int] | None:
    """Where the longest key that `text[start:]` begins with ends, and its value. Keys are followed from `node`."""
    found, unit = None, trie[node]
    node ^= (unit >> 10) << ((unit & 0x200) >> 6)
    for end in range(start, len(text)):
        node ^= text[end]
        unit = trie[node]
        if unit & _LABEL != text[end]:
            break
        node ^= (unit >> 10) << ((unit & 0x200) >> 6)
        if unit & _HAS_VALUE:
            found = end + 1, trie[node] & 0x7FFFFFFF
    return found
