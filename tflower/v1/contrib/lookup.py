"""`tf.contrib.lookup`: the older names of `tf.lookup`, and tables between a vocabulary's words and their numbers."""

from collections.abc import Sequence
from typing import Any

from tflower.compiler.frontend.graph import Tensor, TensorLike, convert_to_tensor, init_scope, name_scope
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.v1.framework.wrapping import either
from tflower.v1.ops.arrays import size
from tflower.v1.ops.elementwise import cast, range_
from tflower.v1.state.lookup import (
    FastHashSpec,
    HasherSpec,
    IdTableWithHashBuckets,
    KeyValueTensorInitializer,
    MutableHashTable,
    StaticHashTable,
    TextFileIndex,
    TextFileInitializer,
)

__all__ = [
    "FastHashSpec", "HashTable", "HasherSpec", "IdTableWithHashBuckets", "KeyValueTensorInitializer",
    "MutableHashTable", "StrongHashSpec", "TextFileIdTableInitializer", "TextFileIndex", "TextFileInitializer",
    "TextFileStringTableInitializer", "index_table_from_file", "index_table_from_tensor", "index_to_string",
    "index_to_string_table_from_file", "index_to_string_table_from_tensor", "string_to_index",
    "string_to_index_table_from_file", "string_to_index_table_from_tensor",
]  # fmt: skip

_LINE, _NUMBER = TextFileIndex.WHOLE_LINE, TextFileIndex.LINE_NUMBER


class HashTable(StaticHashTable):
    def __init__(
        self, initializer: Any, default_value: Any, shared_name: str | None = None, name: str | None = None
    ) -> None:
        super().__init__(initializer, default_value, name or shared_name)


def StrongHashSpec(key: Sequence[int]) -> HasherSpec:
    if len(key) != 2:
        raise ValueError(f"The key must be two integers, but is {key!r}")
    return HasherSpec("stronghash", key)


def TextFileIdTableInitializer(
    filename: Any,
    key_column_index: int = _LINE,
    value_column_index: int = _NUMBER,
    vocab_size: int | None = None,
    delimiter: str = "\t",
    name: str | None = None,
    key_dtype: Any = dtypes.string,
) -> TextFileInitializer:
    columns = key_dtype, key_column_index, dtypes.int64, value_column_index
    return TextFileInitializer(_named(filename), *columns, vocab_size, delimiter, name)


def TextFileStringTableInitializer(
    filename: Any,
    key_column_index: int = _NUMBER,
    value_column_index: int = _LINE,
    vocab_size: int | None = None,
    delimiter: str = "\t",
    name: str | None = None,
) -> TextFileInitializer:
    columns = dtypes.int64, key_column_index, dtypes.string, value_column_index
    return TextFileInitializer(_named(filename), *columns, vocab_size, delimiter, name)


def _named(filename: Any) -> Any:
    if not isinstance(filename, TensorLike) and not filename:
        raise ValueError("The vocabulary's file must be given")
    return filename


def _index_table(initializer: Any, buckets: int, default: int, hasher: HasherSpec, key_dtype: Any) -> Any:
    table = StaticHashTable(initializer, default)
    return IdTableWithHashBuckets(table, buckets, hasher, key_dtype=key_dtype) if buckets else table


def index_table_from_file(
    vocabulary_file: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: int = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    key_dtype: Any = dtypes.string,
    name: str | None = None,
    key_column_index: int = _LINE,
    value_column_index: int = _NUMBER,
    delimiter: str = "\t",
) -> Any:
    """From each line to its number. Other keys are hashed into the buckets after those, if there are any."""
    stored = dtypes.int64 if key_dtype.is_integer else key_dtype
    with name_scope(name, "string_to_index"):
        layout = key_column_index, value_column_index, vocab_size, delimiter
        initializer = TextFileIdTableInitializer(vocabulary_file, *layout, key_dtype=stored)
        return _index_table(initializer, num_oov_buckets, default_value, hasher_spec, key_dtype)


def _numbered(words: Any, dtype: DType) -> tuple[Tensor, Tensor]:
    with init_scope():
        tensor = convert_to_tensor(words, preferred_dtype=dtype)
        if tensor.dtype.base_dtype is not dtype and not (tensor.dtype.is_integer and dtype.is_integer):
            raise ValueError(f"The vocabulary must be {dtype.name}, but is {tensor.dtype.name}")
        return cast(tensor, dtypes.int64) if dtype.is_integer else tensor, cast(range_(size(tensor)), dtypes.int64)


def index_table_from_tensor(
    mapping: Any = None,
    num_oov_buckets: int = 0,
    default_value: int = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    dtype: Any = dtypes.string,
    name: str | None = None,
    vocabulary_list: Any = None,
) -> Any:
    with name_scope(name, "string_to_index"):
        pairs = _numbered(either(mapping=mapping, vocabulary_list=vocabulary_list), dtype)
        return _index_table(KeyValueTensorInitializer(*pairs), num_oov_buckets, default_value, hasher_spec, dtype)


def index_to_string_table_from_file(
    vocabulary_file: Any,
    vocab_size: int | None = None,
    default_value: Any = "UNK",
    name: str | None = None,
    key_column_index: int = _NUMBER,
    value_column_index: int = _LINE,
    delimiter: str = "\t",
) -> StaticHashTable:
    with name_scope(name, "index_to_string"):
        layout = key_column_index, value_column_index, vocab_size, delimiter
        return StaticHashTable(TextFileStringTableInitializer(vocabulary_file, *layout), default_value)


def index_to_string_table_from_tensor(
    mapping: Any = None, default_value: Any = "UNK", name: str | None = None, vocabulary_list: Any = None
) -> StaticHashTable:
    with name_scope(name, "index_to_string"):
        words, numbers = _numbered(either(mapping=mapping, vocabulary_list=vocabulary_list), dtypes.string)
        return StaticHashTable(KeyValueTensorInitializer(numbers, words), default_value)


def string_to_index(tensor: Any, mapping: Any, default_value: int = -1, name: str | None = None) -> Any:
    return index_table_from_tensor(mapping, default_value=default_value, name=name).lookup(tensor)


def index_to_string(tensor: Any, mapping: Any, default_value: Any = "UNK", name: str | None = None) -> Any:
    return index_to_string_table_from_tensor(mapping, default_value, name).lookup(tensor)


string_to_index_table_from_file, string_to_index_table_from_tensor = index_table_from_file, index_table_from_tensor
