"""Columns that give ids."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Tensor, get_default_graph, raw
from tflower.runtime import dtypes
from tflower.runtime.os.files import read_bytes
from tflower.v1.feature_column.base import CategoricalColumn, Features
from tflower.v1.framework.graphs import Assert
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.framework.wrapping import apply
from tflower.v1.io.parsing import VarLenFeature
from tflower.v1.ops import sparse
from tflower.v1.ops.elementwise import cast
from tflower.v1.ops.reductions import reduce_all
from tflower.v1.state import lookup


@dataclass(frozen=True)
class _Keyed(CategoricalColumn):
    """Maps each value of one feature to an id."""

    key: str
    dtype: Any
    size: int

    def __post_init__(self) -> None:
        if not isinstance(self.key, str):
            raise ValueError(f"key must be a string, not {self.key!r}")
        if self.dtype is not dtypes.string and not self.dtype.is_integer:
            raise ValueError(f"The column {self.key} must hold strings or integers, not {self.dtype.name}")
        if self.size is None or self.size < 1:
            raise ValueError(f"The column {self.key} must have at least one category, not {self.size}")

    @property
    def name(self) -> str:
        return self.key

    @property
    def num_buckets(self) -> int:
        return self.size

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: VarLenFeature(self.dtype)}

    def transform(self, features: Features) -> SparseTensor:
        x = features.sparse(self.key)
        if not (x.dtype.is_integer if self.dtype.is_integer else x.dtype is dtypes.string):
            raise ValueError(f"The column {self.key} is of {self.dtype.name}, but its feature of {x.dtype.name}")
        return x.with_values(self._ids(cast(x.values, dtypes.int64) if x.dtype.is_integer else x.values))

    def _ids(self, values: Tensor) -> Any:
        raise NotImplementedError


class HashedCategoricalColumn(_Keyed):
    def _ids(self, values: Tensor) -> Any:
        text = values if values.dtype is dtypes.string else raw.AsString(values)
        return raw.StringToHashBucketFast(text, num_buckets=self.size)


@dataclass(frozen=True)
class IdentityCategoricalColumn(_Keyed):
    default_value: int | None

    def _ids(self, values: Tensor) -> Any:
        fits = (values >= 0) & (values < self.size)
        if self.default_value is not None:
            return apply("SelectV2", fits, values, self.default_value)
        check = Assert(reduce_all(fits), [f"The values of {self.key} must be in [0, {self.size}):", values])
        with get_default_graph().control_dependencies([check]):
            return raw.Identity(values)


@dataclass(frozen=True)
class _Vocabulary(_Keyed):
    default_value: int
    num_oov_buckets: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_oov_buckets < 0 or (self.num_oov_buckets and self.default_value != -1):
            raise ValueError(f"Give {self.key} either a positive num_oov_buckets or a default_value, but not both")

    @property
    def num_buckets(self) -> int:
        return self.size + self.num_oov_buckets

    def _entries(self, dtype: Any) -> Any:
        raise NotImplementedError

    def _ids(self, values: Tensor) -> Any:
        entries, name = self._entries(values.dtype), f"{self.key}_lookup"
        if self.num_oov_buckets:
            return lookup.StaticVocabularyTable(entries, self.num_oov_buckets, name=name).lookup(values)
        return lookup.StaticHashTable(entries, self.default_value, name).lookup(values)


@dataclass(frozen=True)
class VocabularyListCategoricalColumn(_Vocabulary):
    vocabulary_list: tuple[Any, ...]

    def _entries(self, dtype: Any) -> Any:
        return lookup.KeyValueTensorInitializer(self.vocabulary_list, list(range(self.size)), dtype, dtypes.int64)


@dataclass(frozen=True)
class VocabularyFileCategoricalColumn(_Vocabulary):
    vocabulary_file: Any

    def _entries(self, dtype: Any) -> Any:
        line, number = lookup.TextFileIndex.WHOLE_LINE, lookup.TextFileIndex.LINE_NUMBER
        return lookup.TextFileInitializer(self.vocabulary_file, dtype, line, dtypes.int64, number, self.size)


@dataclass(frozen=True)
class WeightedCategoricalColumn(CategoricalColumn):
    categorical_column: CategoricalColumn
    weight_feature_key: str
    dtype: Any = dtypes.float32

    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_weighted_by_{self.weight_feature_key}"

    @property
    def num_buckets(self) -> int:
        return self.categorical_column.num_buckets

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.categorical_column.parse_example_spec | {self.weight_feature_key: VarLenFeature(self.dtype)}

    def ids_and_weights(self, features: Features) -> tuple[SparseTensor, SparseTensor]:
        weights = features.sparse(self.weight_feature_key)
        return features[self.categorical_column], weights.with_values(cast(weights.values, dtypes.float32))


@dataclass(frozen=True)
class CrossedColumn(CategoricalColumn):
    keys: tuple[Any, ...]
    hash_bucket_size: int
    hash_key: int | None

    def _leaves(self) -> list[Any]:
        return [leaf for key in self.keys for leaf in (key._leaves() if isinstance(key, CrossedColumn) else [key])]

    @property
    def name(self) -> str:
        return "_X_".join(sorted(getattr(leaf, "name", leaf) for leaf in self._leaves()))

    @property
    def num_buckets(self) -> int:
        return self.hash_bucket_size

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        specs = [{x: VarLenFeature(dtypes.string)} if isinstance(x, str) else x.parse_example_spec for x in self.keys]
        return {key: feature for spec in specs for key, feature in spec.items()}

    def transform(self, features: Features) -> SparseTensor:
        crossed = [features[x] if isinstance(x, str) else x.ids_and_weights(features)[0] for x in self._leaves()]
        return sparse.cross_hashed(crossed, self.hash_bucket_size, self.hash_key)


def categorical_column_with_hash_bucket(key: str, hash_bucket_size: int, dtype: Any = dtypes.string) -> _Keyed:
    return HashedCategoricalColumn(key, dtype, hash_bucket_size)


def categorical_column_with_identity(key: str, num_buckets: int, default_value: int | None = None) -> _Keyed:
    if default_value is not None and not 0 <= default_value < num_buckets:
        raise ValueError(f"The default_value {default_value} of {key} is not in the range [0, {num_buckets})")
    return IdentityCategoricalColumn(key, dtypes.int64, num_buckets, default_value)


def categorical_column_with_vocabulary_list(
    key: str, vocabulary_list: Any, dtype: Any = None, default_value: int = -1, num_oov_buckets: int = 0
) -> _Keyed:
    words = tuple(word.item() if hasattr(word, "item") else word for word in vocabulary_list)
    if not words or len(set(words)) < len(words):
        raise ValueError(f"The vocabulary_list of {key} must not be empty, nor have duplicates")
    dtype = dtype or (dtypes.string if isinstance(words[0], str | bytes) else dtypes.as_dtype(np.array(words).dtype))
    return VocabularyListCategoricalColumn(key, dtype, len(words), default_value, num_oov_buckets, words)


def categorical_column_with_vocabulary_file(
    key: str,
    vocabulary_file: Any,
    vocabulary_size: int | None = None,
    num_oov_buckets: int = 0,
    default_value: int | None = None,
    dtype: Any = dtypes.string,
) -> _Keyed:
    size = len(read_bytes(vocabulary_file).splitlines()) if vocabulary_size is None else vocabulary_size
    default = -1 if default_value is None else default_value
    return VocabularyFileCategoricalColumn(key, dtype, size, default, num_oov_buckets, vocabulary_file)


def crossed_column(keys: Any, hash_bucket_size: int, hash_key: int | None = None) -> CrossedColumn:
    if not hash_bucket_size or hash_bucket_size < 1 or len(keys) < 2:
        raise ValueError("A crossed column needs at least two keys and one bucket")
    for key in keys:
        is_unfit = isinstance(key, HashedCategoricalColumn | WeightedCategoricalColumn)
        if is_unfit or not isinstance(key, str | CategoricalColumn):
            raise ValueError(f"Only keys, and categorical columns with no hash or weights, can be crossed: not {key!r}")
    return CrossedColumn(tuple(keys), hash_bucket_size, hash_key)
