"""The ops on tables. A table is a variable that holds words, named by `shared_name` or else by its node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Dim, Trait, Type, Value
from tflower.compiler.ops.array.selection import true_positions
from tflower.compiler.ops.common.imperative import Buffer, Locals, as_index, each, repeat
from tflower.compiler.ops.common.strings.scanning import are_equal
from tflower.compiler.ops.common.table import OPS, op, versions
from tflower.compiler.ops.text.hashing import as_word, hashed
from tflower.compiler.ops.text.tables import storage
from tflower.compiler.ops.text.tables.rows import Rows, pack, unpack
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import FailedPreconditionError, InvalidArgumentError, UnimplementedError
from tflower.runtime.formats import hashes
from tflower.runtime.formats.attributes import ShapeAttr

PREFIX = "table:"
"""Of the names of the variables that are tables."""
_SCALAR = ShapeAttr(())


class Side(NamedTuple):
    """What a table's keys, or its values, are like."""

    name: str
    dtype: DType
    shape: tuple[int, ...]

    def require_dtype(self, dtype: DType) -> None:
        core.require(dtype is self.dtype, "A {} must be {}, but got {}", self.name, self.dtype.name, dtype.name)

    def matrix(self, x: Value, outer: Sequence[Dim] | None = None) -> tuple[Value, Sequence[Dim]]:
        """A row for each key or value, and the shape that they are arranged in."""
        self.require_dtype(x.dtype)
        outer = x.shape[: x.rank - len(self.shape)] if outer is None else outer
        core.agree((*outer, *self.shape), x.shape, f"Expected shape {{}} for {self.name}, got {{}}")
        return core.reshape(x, (core.product(outer), core.product(self.shape))), outer

    def unpack(self, words: Value, starts: Value) -> Value:
        return core.reshape(unpack(words, starts, core.product(self.shape), self.dtype), (*starts.shape, *self.shape))


@dataclass(frozen=True)
class Table:
    """One that is not mutable is filled once, and cannot be read before."""

    name: str
    keys: Side
    values: Side
    is_mutable: bool
    reserved: tuple[Array, ...]  # The keys that mark the empty and the deleted buckets of TensorFlow's dense table.
    buckets: int  # That such a table has at least.
    load_factor: float

    def rows(self, keys: Value, values: Value) -> tuple[Rows, Rows]:
        matrix, outer = self.keys.matrix(keys)
        return pack(matrix), pack(self.values.matrix(values, outer)[0])


def entries(words: Value, keys: Side, values: Side) -> list[Value]:
    return [side.unpack(words, rows.starts) for side, rows in zip((keys, values), storage.entries(words))]


def table_of(handle: Value) -> Table:
    table = handle.contents.notes.get("table") if handle.contents else None
    if not isinstance(table, Table):
        raise InvalidArgumentError("The handle is not that of a table")
    return table


def _open(
    kind: str,
    *special_keys: Value,
    key_dtype: DType,
    value_dtype: DType,
    value_shape: ShapeAttr = _SCALAR,
    shared_name: str = "",
    initial_num_buckets: int = 131072,
    max_load_factor: float = 0.8,
) -> Value:
    """The keys that a dense table reserves also give the keys' shape."""
    reserved = tuple(core.static(key, "A table's empty or deleted key") for key in special_keys)
    core.require(value_shape.dims is not None and None not in value_shape.dims, "value_shape must be fully known")
    for dtype in (key_dtype, value_dtype):
        if dtype.kind not in "biuf" and dtype is not dtypes.string:
            raise UnimplementedError(f"A table cannot hold {dtype.name}")
    if reserved:
        is_power = initial_num_buckets >= 4 and initial_num_buckets.bit_count() == 1
        core.require(is_power, "The number of buckets must be a power of 2 from 4 on, not {}", initial_num_buckets)
        core.require(0 < max_load_factor < 1, "max_load_factor must be between 0 and 1")
        core.agree(
            reserved[0].shape, reserved[1].shape, "The empty and deleted keys must have one shape, not {} and {}"
        )
    name = shared_name or current().node
    keys = Side("key", key_dtype, reserved[0].shape if reserved else ())
    values = Side("value", value_dtype, tuple(size or 0 for size in value_shape.dims or ()))
    table = Table(name, keys, values, "Mutable" in kind, reserved, initial_num_buckets, max_load_factor)
    held = core.Contents(dtypes.int64, (None,), True, notes={"table": table})
    if kind.startswith("Anonymous"):
        return core.list_new(1, held)

    def reopen(type: Type) -> Value:
        attrs: dict[str, Any] = {"key_dtype": key_dtype, "value_dtype": value_dtype, "value_shape": value_shape}
        attrs |= {"shared_name": name, "initial_num_buckets": initial_num_buckets, "max_load_factor": max_load_factor}
        return current().create(OPS[kind], [core.constant(key, key_dtype) for key in reserved], [type], attrs).result

    held.notes["reopen"] = reopen
    return core.variable(variable_name(name, keys, values), held)


def variable_name(name: str, keys: Side, values: Side) -> str:
    """It tells the form of the entries, so that no code reads words that were written for another."""
    return f"{PREFIX}{name}:{keys.dtype.name}{list(keys.shape)}{values.dtype.name}{list(values.shape)}"


def table_name(variable: str) -> str:
    return variable.removeprefix(PREFIX).rpartition(":")[0]


for _name, _inputs in (
    ("HashTable", ""),
    ("MutableHashTable", ""),
    ("MutableHashTableOfTensors", ""),
    ("MutableDenseHashTable", "empty_key: key_dtype, deleted_key: key_dtype"),
):
    if not _inputs:
        op(_name, "-> table_handle: ref string", traits=Trait.READS)(partial(_open, _name))
    for _kind in (f"{_name}V2", f"Anonymous{_name}"):
        op(_kind, f"{_inputs} -> table_handle: resource", traits=Trait.READS)(partial(_open, _kind))


def _stored(handle: Value) -> Value:
    message = f"Table not initialized: run the initializer of '{table_of(handle).name}'"
    return core.list_get(handle, 0, message, FailedPreconditionError)


def _stored_or_empty(handle: Value) -> Value:
    return core.cond(core.list_has(handle, 0), lambda: [_stored(handle)], lambda: [storage.new_table(0, 0)])[0]


def read(handle: Value) -> Value:
    return _stored_or_empty(handle) if table_of(handle).is_mutable else _stored(handle)


def _change(handle: Value, change: Callable[[Value], Value]) -> None:
    table = table_of(handle)
    core.require(table.is_mutable, "The table '{}' cannot be changed", table.name, error=UnimplementedError)
    with core.updating(handle):
        core.when(~core.list_has(handle, 0), lambda: core.list_set(handle, 0, storage.new_table(0, 0)))
        core.list_set(handle, 0, change(_stored(handle)))


@versions("LookupTableFind", "table_handle: &, keys: Tin, default_value: Tout -> values: Tout", Trait.READS)
def find(handle: Value, keys: Value, default: Value) -> Value:
    table = table_of(handle)
    (matrix, outer), values = table.keys.matrix(keys), table.values
    fallback, _ = values.matrix(default, () if default.rank == len(values.shape) else outer)
    rows, words = pack(matrix), read(handle)
    starts = storage.find(words, rows)
    found = unpack(words, starts, core.product(values.shape), values.dtype)
    return core.reshape(core.select(core.expand_dims(starts >= 0, 1), found, fallback), (*outer, *values.shape))


def _without_reserved(table: Table, keys: Value, values: Value) -> tuple[Value, Value]:
    """TensorFlow stores a dense table's buckets, each as a row."""
    if keys.rank == values.rank == 2:
        keys, values = (
            core.reshape(core.conform(x, (x.shape[0], core.product(side.shape))), (x.shape[0], *side.shape))
            for x, side in ((keys, table.keys), (values, table.values))
        )
    keys, outer = table.keys.matrix(keys)
    same = are_equal if keys.dtype is dtypes.string else core.equal
    marks = [core.reduce(same(keys, core.constant(key.ravel(), keys.dtype)), "min", [1]) for key in table.reserved]
    kept = true_positions(~reduce(core.bitwise_or, marks))
    keys, values = core.gather(keys, [kept]), core.gather(table.values.matrix(values, outer)[0], [kept])
    return core.reshape(keys, (*kept.shape, *table.keys.shape)), core.reshape(
        values, (*kept.shape, *table.values.shape)
    )


@versions("InitializeTable", "table_handle: &, keys: Tkey, values: Tval ->", Trait.WRITES, ranks=(None, 1, 1))
@versions("LookupTableImport", "table_handle: &, keys: Tin, values: Tout ->", Trait.WRITES)
def fill(handle: Value, keys: Value, values: Value) -> None:
    table = table_of(handle)
    rows = table.rows(*(_without_reserved(table, keys, values) if table.reserved else (keys, values)))
    words, change = storage.build(*rows[0], *rows[1])
    if table.is_mutable:
        with core.updating(handle):
            return core.list_set(handle, 0, words)
    require = partial(core.require, error=FailedPreconditionError)
    require(change < 0, "The table '{}' has different values for the key of entry {}", table.name, change)

    def compare() -> list[Value]:
        is_alike = core.equal(storage.size(_stored(handle)), storage.size(words))
        require(is_alike, "The table '{}' was already initialized with different data", table.name)
        return []

    with core.updating(handle):
        core.when(is_filled := core.list_has(handle, 0), compare)
        core.when(~is_filled, lambda: core.list_set(handle, 0, words))


@versions("LookupTableInsert", "table_handle: &, keys: Tin, values: Tout ->", Trait.WRITES)
def insert(handle: Value, keys: Value, values: Value) -> None:
    rows = table_of(handle).rows(keys, values)
    _change(handle, lambda words: storage.insert(words, *rows))


@op("LookupTableRemoveV2", "table_handle: resource, keys: Tin ->", traits=Trait.WRITES)
def remove(handle: Value, keys: Value) -> None:
    rows = pack(table_of(handle).keys.matrix(keys)[0])
    _change(handle, lambda words: storage.remove(words, rows))


@versions("LookupTableSize", "table_handle: & -> size: int64", Trait.READS)
def size(handle: Value) -> Value:
    return storage.size(_stored_or_empty(handle))


def _as_buckets(table: Table, keys: Value, values: Value) -> list[Value]:
    """A row for each bucket. TensorFlow restores them as they stand, so each key must be where its probing looks."""
    keys, values = table.keys.matrix(keys)[0], table.values.matrix(values)[0]
    parts = hashed(keys, "murmur") if keys.dtype is dtypes.string else as_word(as_index(keys))
    columns = [core.pick(parts, column, 1) for column in range(table.reserved[0].size)]
    homes = columns[0] if len(columns) == 1 else reduce(hashes.bucket_step, columns, as_word(0))
    grown, load = Locals(count=table.buckets), core.scalar(keys.shape[0], dtypes.float64)
    with repeat(lambda: load > core.convert(grown.count, dtypes.float64) * table.load_factor):
        grown.count *= 2
    count = grown.count
    taken, places = Buffer(core.zeros([count], dtypes.bool_)), Buffer(core.zeros(keys.shape[:1], dtypes.int64))
    with each(as_index(homes)) as (number, home):
        at = Locals(bucket=home & (count - 1), step=1)
        with repeat(lambda: taken[at.bucket]):
            at.bucket, at.step = (at.bucket + at.step) & (count - 1), at.step + 1
        taken[at.bucket], places[number] = True, at.bucket
    blanks = core.constant(table.reserved[0].ravel(), keys.dtype), core.zeros(values.shape[1:], values.dtype)
    pairs = zip(blanks, (keys, values))
    return [core.scatter(core.broadcast(blank, (count, *blank.shape)), [places.items], x) for blank, x in pairs]


@versions("LookupTableExport", "table_handle: & -> keys: Tkeys, values: Tvalues", Trait.READS)
def export(handle: Value, *, Tkeys: DType, Tvalues: DType) -> list[Value]:
    table = table_of(handle)
    table.keys.require_dtype(Tkeys)
    table.values.require_dtype(Tvalues)
    found = entries(read(handle), table.keys, table.values)
    return _as_buckets(table, *found) if table.reserved else found
