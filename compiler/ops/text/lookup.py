"""Lookup tables, which the host holds. A table is named by `shared_name`, or else by its node."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import INDEX, PartialShape, Trait, Type, Value
from tflower.compiler.ops.common.host_functions import host_object
from tflower.compiler.ops.common.table import op, versions
from tflower.runtime.dtypes import DType
from tflower.runtime.formats.attributes import ShapeAttr

_SCALAR = ShapeAttr(())


def _table(
    is_mutable: bool,
    is_shared: bool,
    *special_keys: Value,
    key_dtype: DType,
    value_dtype: DType,
    value_shape: ShapeAttr = _SCALAR,
    shared_name: str = "",
    initial_num_buckets: int = 131072,
    max_load_factor: float = 0.8,
) -> Value:
    """TensorFlow's dense tables reserve keys for empty and deleted slots. They also give the keys' shape."""
    key_shape = tuple(core.static_ints(core.vector(special_keys[0].shape), "The keys' shape")) if special_keys else ()
    core.require(value_shape.dims is not None and None not in value_shape.dims, "value_shape must be fully known")
    attrs: dict[str, Any] = {"name": shared_name or current().node, "is_shared": is_shared, "is_mutable": is_mutable}
    attrs |= {"key_dtype": key_dtype, "value_dtype": value_dtype, "key_shape": key_shape}
    if special_keys:
        is_power = initial_num_buckets >= 4 and initial_num_buckets.bit_count() == 1
        core.require(is_power, "The number of buckets must be a power of 2 from 4 on, not {}", initial_num_buckets)
        core.require(0 < max_load_factor < 1, "max_load_factor must be between 0 and 1")
        attrs |= {"buckets": initial_num_buckets, "load_factor": max_load_factor}
    return host_object("Table", *special_keys, **attrs, value_shape=value_shape.dims)


for _name, _inputs in (
    ("HashTable", ""),
    ("MutableHashTable", ""),
    ("MutableHashTableOfTensors", ""),
    ("MutableDenseHashTable", "empty_key: key_dtype, deleted_key: key_dtype"),
):
    _open = partial(_table, _name != "HashTable")
    if not _inputs:
        op(_name, "-> table_handle: ref string", traits=Trait.READS)(partial(_open, True))
    op(f"{_name}V2", f"{_inputs} -> table_handle: resource", traits=Trait.READS)(partial(_open, True))
    op(f"Anonymous{_name}", f"{_inputs} -> table_handle: resource", traits=Trait.READS)(partial(_open, False))


def _entry_shapes(table: Value) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """Those of a key and of a value, if the table is opened in this function."""
    opening = table.defined_by(p.CALLBACK)
    if opening is None or "key_shape" not in opening.attrs:
        return None
    return opening.attrs["key_shape"], opening.attrs["value_shape"]


@versions("LookupTableFind", "table_handle: &, keys: Tin, default_value: Tout -> values: Tout", Trait.READS)
def find(table: Value, keys: Value, default: Value) -> Value:
    shape: PartialShape = None
    entry = _entry_shapes(table) or (((), ()) if default.type.shape == () else None)
    if entry and not keys.is_box:
        shape = (*keys.shape[: keys.rank - len(entry[0])], *entry[1])
    return core.host_call("TableFind", [table, keys, default], [Type(default.dtype, shape)], stateful=True)[0]


@versions("InitializeTable", "table_handle: &, keys: Tkey, values: Tval ->", Trait.WRITES, ranks=(None, 1, 1))
@versions("LookupTableImport", "table_handle: &, keys: Tin, values: Tout ->", Trait.WRITES)
def fill(*operands: Value) -> None:
    core.host_call("TableFill", operands, [], stateful=True)


@versions("InitializeTableFromTextFile", "table_handle: &, filename: string ->", Trait.WRITES, ranks=(None, 0))
def fill_from_file(
    *operands: Value, key_index: int, value_index: int, vocab_size: int = -1, delimiter: str = "\t", offset: int = 0
) -> None:
    core.require(len(delimiter) == 1, "The delimiter should be only 1 char")
    attrs: dict[str, Any] = {"columns": (key_index, value_index), "count": vocab_size, "delimiter": delimiter}
    core.host_call("TableFillFromFile", operands, [], stateful=True, offset=offset, **attrs)


@versions("LookupTableInsert", "table_handle: &, keys: Tin, values: Tout ->", Trait.WRITES)
def insert(*operands: Value) -> None:
    core.host_call("TableInsert", operands, [], stateful=True)


@op("LookupTableRemoveV2", "table_handle: resource, keys: Tin ->", traits=Trait.WRITES)
def remove(*operands: Value) -> None:
    core.host_call("TableRemove", operands, [], stateful=True)


@versions("LookupTableSize", "table_handle: & -> size: int64", Trait.READS)
def size(table: Value) -> Value:
    return core.host_call("TableSize", [table], [INDEX], stateful=True)[0]


@versions("LookupTableExport", "table_handle: & -> keys: Tkeys, values: Tvalues", Trait.READS)
def export(table: Value, *, Tkeys: DType, Tvalues: DType) -> list[Value]:
    entry = _entry_shapes(table)
    shapes: Sequence[PartialShape] = [(None, *shape) for shape in entry] if entry else [None, None]
    if (opening := table.defined_by(p.CALLBACK)) and "buckets" in opening.attrs:
        shapes = [(None, None)] * 2  # A row for each bucket.
    return core.host_call("TableExport", [table], list(map(Type, (Tkeys, Tvalues), shapes)), stateful=True)
