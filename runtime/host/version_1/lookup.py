"""Lookup tables, and the files that fill them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import FailedPreconditionError, InvalidArgumentError, OutOfRangeError, UnimplementedError
from tflower.runtime.host.common.operands import (
    as_bytes,
    as_text,
    opened,
)
from tflower.runtime.host.common.table import Host, handle, host_op
from tflower.runtime.host.version_1.buckets import place_keys
from tflower.runtime.host.version_1.encodings import parse_number
from tflower.runtime.os import files

_LINE_NUMBER, _WHOLE_LINE = -1, -2
_PREFIX = "table:"


@dataclass
class Table:
    """A table that is not mutable is filled once, and cannot be read before."""

    name: str
    key_dtype: DType
    value_dtype: DType
    key_shape: tuple[int, ...]
    value_shape: tuple[int, ...]
    is_mutable: bool
    reserved: Sequence[Any] = ()  # The keys that mark a dense table's empty and deleted slots.
    buckets: int = 4  # That a dense table has at least.
    load_factor: float = 0.8
    is_filled: bool = False
    entries: dict[Any, Any] = field(default_factory=dict)

    def keys_of(self, keys: Array) -> tuple[list[Any], tuple[int, ...]]:
        """The keys as Python values, and the shape that they are arranged in."""
        _require_dtype("key", keys, self.key_dtype)
        outer = keys.shape[: keys.ndim - len(self.key_shape)]
        if keys.shape != outer + self.key_shape:
            raise InvalidArgumentError(f"Keys of shape {list(keys.shape)} must end with {list(self.key_shape)}")
        if not self.key_shape:
            return keys.ravel().tolist(), outer
        return list(map(tuple, keys.reshape(math.prod(outer), math.prod(self.key_shape)).tolist())), outer

    def pairs(self, keys: Array, values: Array) -> list[tuple[Any, Any]]:
        listed, outer = self.keys_of(keys)
        _require_dtype("value", values, self.value_dtype)
        if values.shape != (expected := outer + self.value_shape):
            raise InvalidArgumentError(f"Expected shape {list(expected)} for value, got {list(values.shape)}")
        return list(zip(listed, values.reshape(len(listed), *self.value_shape).tolist()))

    def fill(self, pairs: Sequence[tuple[Any, Any]]) -> None:
        entries = dict(pairs)
        if not self.is_mutable:
            for key, value in pairs:
                if entries[key] != value and value == value:  # A NaN is not even equal to itself.
                    raise FailedPreconditionError(f"The table '{self.name}' has different values for the key {key!r}")
            if self.is_filled and len(entries) != len(self.entries):
                raise FailedPreconditionError(f"The table '{self.name}' was already initialized with different data")
        if self.is_mutable or not self.is_filled:
            self.entries, self.is_filled = entries, True

    def readable(self) -> dict[Any, Any]:
        if not (self.is_filled or self.is_mutable):
            raise FailedPreconditionError(f"Table not initialized: run the initializer of '{self.name}'")
        return self.entries

    def writable(self) -> dict[Any, Any]:
        if not self.is_mutable:
            raise UnimplementedError(f"The table '{self.name}' cannot be changed")
        return self.entries

    def values_of(self, values: Sequence[Any], outer: tuple[int, ...]) -> Array:
        return np.array(values, self.value_dtype.numpy).reshape(outer + self.value_shape)


def _require_dtype(what: str, array: Array, dtype: DType) -> None:
    if array.dtype != dtype.numpy:
        raise InvalidArgumentError(f"A {what} must be {dtype.name}, but got {dtypes.as_dtype(array.dtype).name}")


@host_op("Table")
def open_table(host: Host, *reserved: Array, name: str, is_shared: bool, **kind: Any) -> Array:
    new = Table(name, **kind)
    new.reserved = [new.keys_of(key)[0][0] for key in reserved]
    table = host.resource(_PREFIX + name, lambda: new) if is_shared else new
    if (table.key_dtype, table.value_dtype) != (new.key_dtype, new.value_dtype):
        raise InvalidArgumentError(f"The table '{name}' exists with other dtypes")
    return handle(table)


@host_op("TableFind")
def find(host: Host, reference: Array, keys: Array, default: Array) -> Array:
    table = opened(reference, Table)
    entries, (listed, outer) = table.readable(), table.keys_of(keys)
    _require_dtype("value", default, table.value_dtype)
    if default.shape not in (table.value_shape, outer + table.value_shape):
        raise InvalidArgumentError(
            f"Expected shape {list(table.value_shape)} for the default, got {list(default.shape)}"
        )
    is_one = default.shape == table.value_shape
    defaults = [default.tolist()] * len(listed) if is_one else default.reshape(len(listed), *table.value_shape).tolist()
    return table.values_of(list(map(entries.get, listed, defaults)), outer)


@host_op("TableFill")
def fill(host: Host, reference: Array, keys: Array, values: Array) -> None:
    table = opened(reference, Table)
    if table.reserved and keys.ndim == values.ndim == 2:  # TensorFlow stores a dense table's slots, each as a row.
        keys, values = _from_rows(keys, table.key_shape), _from_rows(values, table.value_shape)
    table.fill([pair for pair in table.pairs(keys, values) if pair[0] not in table.reserved])


def _from_rows(rows: Array, shape: tuple[int, ...]) -> Array:
    return rows.reshape(len(rows), *shape) if rows.shape[1] == math.prod(shape) else rows


@host_op("TableInsert")
def insert(host: Host, reference: Array, keys: Array, values: Array) -> None:
    table = opened(reference, Table)
    table.writable().update(table.pairs(keys, values))


@host_op("TableRemove")
def remove(host: Host, reference: Array, keys: Array) -> None:
    table = opened(reference, Table)
    for key in table.keys_of(keys)[0]:
        table.writable().pop(key, None)


@host_op("TableSize")
def size(host: Host, reference: Array) -> Array:
    return np.array(len(opened(reference, Table).entries), np.int64)


@host_op("TableExport")
def export(host: Host, reference: Array) -> tuple[Array, Array]:
    table = opened(reference, Table)
    return _as_buckets(table) if table.reserved else entries_of(table)


def _as_buckets(table: Table) -> tuple[Array, Array]:
    """A row for each bucket, the empty ones included."""
    entries, count = dict(table.entries), table.buckets
    while len(entries) > count * table.load_factor:
        count *= 2
    keys = np.tile(np.array(table.reserved[0], table.key_dtype.numpy), (count, 1))
    blank = b"" if table.value_dtype is dtypes.string else 0
    values = np.full((count, math.prod(table.value_shape)), blank, table.value_dtype.numpy)
    places = place_keys(entries, count)
    for rows, items in ((keys, entries), (values, entries.values())):
        rows[places] = np.array(list(items), rows.dtype).reshape(len(places), rows.shape[1])
    return keys, values


def entries_of(table: Table) -> tuple[Array, Array]:
    entries = dict(table.readable())
    keys = np.array(list(entries), table.key_dtype.numpy).reshape(len(entries), *table.key_shape)
    return keys, table.values_of(list(entries.values()), (len(entries),))


@host_op("TableFillFromFile")
def fill_from_file(
    host: Host, reference: Array, path: Array, *, columns: Sequence[int], count: int, delimiter: str, offset: int
) -> None:
    table, name = opened(reference, Table), as_text(path.item())
    if table.is_filled:
        return
    *ended, last = files.read_bytes(name).split(b"\n")
    lines = [line.removesuffix(b"\r") for line in ended]
    lines += filter(None, [last.removesuffix(b"\r")])
    if not lines and count < 0:
        raise OutOfRangeError(f"The vocabulary {name} is empty")
    if len(lines) < count:
        raise InvalidArgumentError(f"Invalid vocab_size in {name}: expected {count} but got {len(lines)}")

    def field_of(number: int, line: bytes, column: int, dtype: DType) -> Any:
        if column == _LINE_NUMBER and dtype is dtypes.int64:
            return number + offset
        fields = line.split(as_bytes(delimiter))
        if not line or column == _LINE_NUMBER or column >= len(fields):
            raise InvalidArgumentError(f"Line {number} of {name} has no {dtype.name} in column {column}: {line!r}")
        string = line if column == _WHOLE_LINE else fields[column]
        if (value := string if dtype is dtypes.string else parse_number(string, dtype)) is None:
            raise InvalidArgumentError(f"Field {string!r} in line {number} of {name} is not a valid {dtype.name}")
        return int(value) + offset if dtype is dtypes.int32 else value  # TensorFlow offsets no other column.

    key, value = columns
    numbered = enumerate(lines if count < 0 else lines[:count])
    table.fill([(field_of(*at, key, table.key_dtype), field_of(*at, value, table.value_dtype)) for at in numbered])
