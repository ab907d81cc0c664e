"""`tf.lookup`: tables from keys to values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

from tflower.compiler.frontend.graph import (
    Operation,
    Tensor,
    convert_to_tensor,
    get_default_graph,
    init_scope,
    name_scope,
    raw,
)
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.v1.framework.composites import Composite
from tflower.v1.framework.graphs import GraphKeys, group
from tflower.v1.framework.wrapping import apply

__all__ = [
    "KeyValueTensorInitializer", "StaticHashTable", "StaticVocabularyTable", "TextFileIndex", "TextFileInitializer",
    "experimental",
]  # fmt: skip


def tables_initializer(name: str = "init_all_tables") -> Operation:
    return group(get_default_graph().get_collection(GraphKeys.TABLE_INITIALIZERS), name=name)


class TextFileIndex:
    WHOLE_LINE, LINE_NUMBER = -2, -1


class KeyValueTensorInitializer:
    def __init__(
        self, keys: Any, values: Any, key_dtype: Any = None, value_dtype: Any = None, name: str | None = None
    ) -> None:
        with init_scope():
            self.keys, self.values = convert_to_tensor(keys, key_dtype), convert_to_tensor(values, value_dtype)
        self.key_dtype, self.value_dtype = self.keys.dtype, self.values.dtype

    def initialize(self, table: "_Table") -> Any:
        return raw.LookupTableImportV2(table.resource_handle, self.keys, self.values)


@dataclass
class TextFileInitializer:
    """Each line gives a key and a value: one of its columns, or what `TextFileIndex` names."""

    filename: Any
    key_dtype: Any
    key_index: int
    value_dtype: Any
    value_index: int
    vocab_size: int | None = None
    delimiter: str = "\t"
    name: str | None = None
    value_index_offset: int = 0

    def __post_init__(self) -> None:
        if min(self.key_index, self.value_index) < TextFileIndex.WHOLE_LINE:
            raise ValueError(f"Invalid column in {self!r}")
        if self.vocab_size is not None and self.vocab_size <= 0:
            raise ValueError(f"vocab_size must be positive, not {self.vocab_size}")

    def initialize(self, table: "_Table") -> Any:
        attrs = {key: getattr(self, key) for key in ("key_index", "value_index", "vocab_size", "delimiter")}
        path = convert_to_tensor(self.filename, dtypes.string, name="asset_filepath")
        if path.op.type == "Const":  # A SavedModel takes the file along.
            path.graph.add_to_collection(GraphKeys.ASSET_FILEPATHS, path)
        return raw.InitializeTableFromTextFileV2(
            table.resource_handle, path, offset=self.value_index_offset or None, **attrs
        )


class DatasetInitializer:
    """From a dataset of pairs of scalars: a key and its value."""

    def __init__(self, dataset: Any) -> None:
        specs = dataset.element_spec
        if type(specs) is not tuple or len(specs) != 2 or not all(x.shape.is_compatible_with(()) for x in specs):
            raise ValueError(f"The dataset must give pairs of scalars, not {specs}")
        self.dataset, (self.key_dtype, self.value_dtype) = dataset, dataset.output_types

    def initialize(self, table: "_Table") -> Any:
        return raw.InitializeTableFromDataset(table.resource_handle, self.dataset.variant)


def _on_keys(keys: Any, dtype: DType, find: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(keys, Composite):
        return keys.with_values(_on_keys(keys.values, dtype, find))
    tensor = convert_to_tensor(keys, preferred_dtype=dtype)
    if tensor.dtype.base_dtype is not dtype:
        raise TypeError(f"The keys must be {dtype.name}, but are {tensor.dtype.name}")
    return find(tensor)


class _Table:
    def __init__(self, key_dtype: Any, value_dtype: Any, default_value: Any, name: str, is_mutable: bool) -> None:
        self.key_dtype, self.value_dtype = dtypes.as_dtype(key_dtype), dtypes.as_dtype(value_dtype)
        with init_scope(), name_scope(name) as scope:
            self.default_value = convert_to_tensor(default_value, self.value_dtype)
            shape = self.default_value.static_shape
            op_type = (
                ("MutableHashTableOfTensorsV2" if shape else "MutableHashTableV2") if is_mutable else "HashTableV2"
            )
            attrs = {"key_dtype": self.key_dtype, "value_dtype": self.value_dtype, "value_shape": shape or None}
            self.resource_handle = apply(op_type, name=scope, shared_name=scope[:-1], **attrs)
        self.name = self.resource_handle.op.name

    def size(self, name: str | None = None) -> Tensor:
        return apply("LookupTableSizeV2", self.resource_handle, name=name)

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The value of each key, or the default."""
        handle, default = self.resource_handle, self.default_value
        return _on_keys(keys, self.key_dtype, lambda x: apply("LookupTableFindV2", handle, x, default, name=name))

    def __getitem__(self, keys: Any) -> Any:
        return self.lookup(keys)

    def export(self, name: str | None = None) -> Any:
        return raw.LookupTableExportV2(self.resource_handle, Tkeys=self.key_dtype, Tvalues=self.value_dtype, name=name)


class StaticHashTable(_Table):
    """Filled once, by its `initializer` or by `tf.tables_initializer`."""

    def __init__(self, initializer: Any, default_value: Any, name: str | None = None) -> None:
        super().__init__(initializer.key_dtype, initializer.value_dtype, default_value, name or "hash_table", False)
        with init_scope(), name_scope(f"{self.name}/"):
            self.initializer: Operation = initializer.initialize(self)
            get_default_graph().add_to_collection(GraphKeys.TABLE_INITIALIZERS, self.initializer)
        self.init = self.initializer


class HasherSpec(NamedTuple):
    hasher: str
    key: Sequence[int] | None


FastHashSpec = HasherSpec("fasthash", None)
_HASHES = {
    "fasthash": "StringToHashBucketFast",
    "legacy": "StringToHashBucket",
    "stronghash": "StringToHashBucketStrong",
}


class IdTableWithHashBuckets:
    """Maps keys to int64 ids, and hashes the keys that its table lacks into as many further ids as it has buckets."""

    def __init__(
        self,
        table: StaticHashTable | None,
        num_oov_buckets: int,
        hasher_spec: HasherSpec = FastHashSpec,
        name: str | None = None,
        key_dtype: Any = None,
    ) -> None:
        if num_oov_buckets < (0 if table else 1):
            raise ValueError(f"num_oov_buckets must be positive, not {num_oov_buckets}")
        if hasher_spec.hasher not in _HASHES:
            raise ValueError(f"The hasher must be one of {list(_HASHES)}, not {hasher_spec.hasher!r}")
        self._buckets, self._table, self._hasher = num_oov_buckets, table, hasher_spec
        self.key_dtype = dtypes.as_dtype(key_dtype or (table.key_dtype if table else dtypes.string))
        self.value_dtype, self.name = dtypes.int64, name or (table.name if table else "hash_bucket")
        self.initializer = self.init = table.initializer if table else group([], name="init")

    def size(self, name: str | None = None) -> Tensor:
        return convert_to_tensor(self._buckets + (self._table.size() if self._table else 0), dtypes.int64)

    def _hashed(self, keys: Tensor) -> Tensor:
        strings = keys if keys.dtype is dtypes.string else raw.AsString(keys)
        return apply(_HASHES[self._hasher.hasher], strings, num_buckets=self._buckets, key=self._hasher.key)

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        def find(x: Tensor) -> Tensor:
            if not (table := self._table):
                return self._hashed(x)
            ids: Tensor = table.lookup(x if x.dtype is table.key_dtype else raw.Cast(x, DstT=table.key_dtype))
            if not self._buckets:
                return ids
            is_known = raw.NotEqual(ids, table.default_value)
            return apply("SelectV2", is_known, ids, self._hashed(x) + table.size(), name=name)

        return _on_keys(keys, self.key_dtype, find)

    __getitem__ = lookup


class StaticVocabularyTable(IdTableWithHashBuckets):
    def __init__(
        self, initializer: Any, num_oov_buckets: int, lookup_key_dtype: Any = None, name: str | None = None
    ) -> None:
        if num_oov_buckets <= 0:
            raise ValueError(f"num_oov_buckets must be positive, not {num_oov_buckets}")
        table = initializer and StaticHashTable(initializer, -1, name)
        super().__init__(table, num_oov_buckets, FastHashSpec, name, lookup_key_dtype)


class MutableHashTable(_Table):
    """With `checkpoint`, a Saver stores its entries."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        name: str = "MutableHashTable",
        checkpoint: bool = True,
    ) -> None:
        super().__init__(key_dtype, value_dtype, default_value, name, True)
        if checkpoint:
            get_default_graph().add_to_collection(GraphKeys.SAVEABLE_OBJECTS, self)

    def lookup(  # type: ignore[override]  # TensorFlow's order.
        self, keys: Any, dynamic_default_values: Any = None, name: str | None = None
    ) -> Any:
        """`dynamic_default_values` takes the default's place: one value, or one for each key."""
        if dynamic_default_values is None:
            return super().lookup(keys, name)
        keys = convert_to_tensor(keys, self.key_dtype)
        defaults = convert_to_tensor(dynamic_default_values, self.value_dtype)
        return apply("LookupTableFindV2", self.resource_handle, keys, defaults, name=name)

    def insert(self, keys: Any, values: Any, name: str | None = None) -> Any:
        keys, values = convert_to_tensor(keys, self.key_dtype), convert_to_tensor(values, self.value_dtype)
        return raw.LookupTableInsertV2(self.resource_handle, keys, values, name=name)

    def remove(self, keys: Any, name: str | None = None) -> Any:
        return raw.LookupTableRemoveV2(self.resource_handle, convert_to_tensor(keys, self.key_dtype), name=name)

    def saved(self, name: str) -> dict[str, Tensor]:
        return dict(zip((f"{name}-keys", f"{name}-values"), self.export()))

    def restored(self, values: Sequence[Tensor]) -> Any:
        return raw.LookupTableImportV2(self.resource_handle, *values)


experimental = SimpleNamespace(MutableHashTable=MutableHashTable)
