"""The feature columns of `tf.contrib.layers`, which came before `tf.feature_column`.

They differ in the order of their outputs, in their variables' names, and in how they cross.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tflower.compiler.frontend.graph import Tensor, raw
from tflower.runtime import dtypes
from tflower.v1.feature_column import categorical, dense
from tflower.v1.feature_column.base import CategoricalColumn, DenseColumn, Features, MakeWeight
from tflower.v1.feature_column.models import make_parse_example_spec, weight_maker, weighted_sum
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.nn.activations import bias_add
from tflower.v1.ops import arrays, sparse
from tflower.v1.ops.elementwise import add_n, cast, range_
from tflower.v1.ops.indexing import gather
from tflower.v1.ops.products import matmul
from tflower.v1.ragged.tensors import RaggedTensor, ragged_range
from tflower.v1.state import initializers
from tflower.v1.state.variable_scopes import variable_scope

__all__ = [
    "bucketized_column", "create_feature_spec_for_parsing", "crossed_column", "embedding_column",
    "input_from_feature_columns", "one_hot_column", "real_valued_column", "sparse_column_with_hash_bucket",
    "sparse_column_with_integerized_feature", "sparse_column_with_keys", "sparse_column_with_vocabulary_file",
    "weighted_sparse_column", "weighted_sum_from_feature_columns",
]  # fmt: skip


class Legacy:
    @property
    def order(self) -> tuple[Any, ...]:
        """Columns are sorted by kind, then by what they are made of. TensorFlow sorts their printed forms."""
        raise NotImplementedError


@dataclass(frozen=True)
class _Sparse(Legacy, CategoricalColumn):
    """A categorical column, with the `combiner` by which a linear model adds up its weights."""

    source: Any
    kind: str
    combiner: str
    name = property(lambda self: self.source.name)
    num_buckets = length = property(lambda self: self.source.num_buckets)
    parse_example_spec = property(lambda self: self.source.parse_example_spec)
    order = property(lambda self: ("sparse", self.kind, self.name))

    def transform(self, features: Features) -> Any:
        return features[self.source]


class _Remainders(categorical.HashedCategoricalColumn):
    def _ids(self, values: Tensor) -> Any:
        return values % self.size


class _Weighted(Legacy, categorical.WeightedCategoricalColumn):
    combiner = property(lambda self: self.categorical_column.combiner)
    order = property(lambda self: ("weighted", self.categorical_column.order, self.weight_feature_key))


class _RealValued(Legacy, dense.NumericColumn):
    order = property(lambda self: ("real", self.key))
    dimension = property(lambda self: self.shape[0])


class _Bucketized(Legacy, dense.BucketizedColumn):
    combiner = "sum"
    order = property(lambda self: ("bucketized", self.source_column.order, str(self.boundaries)))


class _OneHot(Legacy, dense.IndicatorColumn):
    name = property(lambda self: f"{self.categorical_column.name}_one_hot")
    order = property(lambda self: ("one_hot", self.categorical_column.order))


class _Embedding(Legacy, dense.EmbeddingColumn):
    order = property(lambda self: ("embedding", self.categorical_column.order, str(self.dimension)))

    def dense(self, features: Features, make_weight: MakeWeight) -> Any:
        return super().dense(features, lambda _, *args, **options: make_weight("weights", *args, **options))


@dataclass(frozen=True)
class _Crossed(Legacy, categorical.CrossedColumn):
    combiner: str
    name = property(lambda self: "_X_".join(column.name for column in self.keys))
    order = property(lambda self: ("crossed", *(column.order for column in self.keys)))

    def transform(self, features: Features) -> SparseTensor:
        """It crosses a sparse column's features, not its ids."""
        leaves = [
            features[x.name] if isinstance(x, _Sparse) else x.ids_and_weights(features)[0] for x in self._leaves()
        ]
        if self.hash_key:
            return sparse.cross_hashed(leaves, self.hash_bucket_size, self.hash_key)
        return _cross_without_key(leaves, self.hash_bucket_size)


_SEED, _STIR = 0xDECAFCAFFE, 0x9E3779B97F4A7800 - 2**64


def _cross_without_key(features: Sequence[Any], count: int) -> SparseTensor:
    """The first hash of crosses, which no op of the core computes. Sparse features come before dense ones."""
    ordered = sorted(features, key=lambda x: not isinstance(x, SparseTensor))
    lists = list(map(_as_lists, ordered))
    rows = range_(lists[0].nrows())
    hashes = arrays.zeros_like(rows) + _SEED
    for x in lists:
        values = x.values
        if values.dtype is dtypes.string:
            values = raw.Bitcast(raw.Fingerprint(values, "farmhash64"), type=dtypes.int64)
        pairs = ragged_range(gather(x.row_starts(), rows), gather(x.row_limits(), rows))
        rows, hashes = (gather(each, pairs.value_rowids()) for each in (rows, hashes))
        added = cast(gather(values, pairs.values), dtypes.int64) + _STIR
        hashes = raw.BitwiseXor(hashes, added + hashes * 1024 + hashes // 16)
    ids = (hashes % count + cast(hashes < 0, dtypes.int64) * (2**64 % count)) % count  # The hash has no sign.
    return RaggedTensor.from_value_rowids(ids, rows, lists[0].nrows()).to_sparse()


def _as_lists(x: Any) -> RaggedTensor:
    if isinstance(x, SparseTensor):
        return RaggedTensor.from_value_rowids(x.values, x.indices[:, 0], x.dense_shape[0])
    return RaggedTensor.from_tensor(x)


def sparse_column_with_hash_bucket(
    column_name: str, hash_bucket_size: int, combiner: str = "sum", dtype: Any = dtypes.string
) -> _Sparse:
    return _Sparse(categorical.HashedCategoricalColumn(column_name, dtype, int(hash_bucket_size)), "hashed", combiner)


def sparse_column_with_integerized_feature(
    column_name: str, bucket_size: int, combiner: str = "sum", dtype: Any = dtypes.int64
) -> _Sparse:
    if not dtype.is_integer:
        raise ValueError(f"The column {column_name} must hold integers, not {dtype.name}")
    return _Sparse(_Remainders(column_name, dtype, int(bucket_size)), "integerized", combiner)


def sparse_column_with_keys(
    column_name: str, keys: Any, default_value: int = -1, combiner: str = "sum", dtype: Any = dtypes.string
) -> _Sparse:
    source = categorical.categorical_column_with_vocabulary_list(column_name, keys, dtype, default_value)
    return _Sparse(source, "keys", combiner)


def sparse_column_with_vocabulary_file(
    column_name: str,
    vocabulary_file: Any,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: int = -1,
    combiner: str = "sum",
    dtype: Any = dtypes.string,
) -> _Sparse:
    settings = vocabulary_file, vocab_size, num_oov_buckets, default_value, dtype
    return _Sparse(categorical.categorical_column_with_vocabulary_file(column_name, *settings), "vocabulary", combiner)


def weighted_sparse_column(sparse_id_column: Any, weight_column_name: str, dtype: Any = dtypes.float32) -> _Weighted:
    return _Weighted(sparse_id_column, weight_column_name, dtype)


def real_valued_column(
    column_name: str, dimension: int = 1, default_value: Any = None, dtype: Any = dtypes.float32, normalizer: Any = None
) -> _RealValued:
    return _RealValued(**vars(dense.numeric_column(column_name, dimension, default_value, dtype, normalizer)))


def bucketized_column(source_column: Any, boundaries: Sequence[float]) -> _Bucketized:
    distinct = [boundary for boundary, _ in itertools.groupby(boundaries)]
    return _Bucketized(**vars(dense.bucketized_column(source_column, distinct)))


def one_hot_column(sparse_id_column: Any) -> _OneHot:
    return _OneHot(sparse_id_column)


def embedding_column(
    sparse_id_column: Any, dimension: int, combiner: str = "mean", initializer: Any = None, *args: Any, **options: Any
) -> _Embedding:
    """Takes the further arguments of `tf.feature_column.embedding_column`."""
    initializer = initializer or initializers.truncated_normal(0.0, 1 / math.sqrt(sparse_id_column.num_buckets))
    return _Embedding(sparse_id_column, dimension, combiner, initializer, *args, **options)


def crossed_column(
    columns: Iterable[Any], hash_bucket_size: int, combiner: str = "sum", *, hash_key: int | None = None
) -> _Crossed:
    listed = list(columns)
    if unfit := [column for column in listed if not isinstance(column, _Sparse | _Bucketized | _Crossed)]:
        raise TypeError(f"Only sparse, bucketized and crossed columns can be crossed, not {unfit[0]!r}")
    if len(listed) < 2 or hash_bucket_size < 2:
        raise ValueError("A crossed column needs at least two columns and two buckets")
    return _Crossed(tuple(sorted(listed, key=lambda x: x.name)), int(hash_bucket_size), hash_key, combiner)


create_feature_spec_for_parsing = make_parse_example_spec


def _in_order(columns: Iterable[Any]) -> list[Any]:
    listed = list(columns)
    if not listed or len(set(listed)) < len(listed) or not all(isinstance(column, Legacy) for column in listed):
        raise ValueError(f"Expected distinct columns of tf.contrib.layers, and at least one, but got {listed}")
    return sorted(listed, key=lambda column: column.order)


def _matrix(column: Any, features: Features, make_weight: MakeWeight) -> Any:
    """A real-valued feature is as wide as its tensor, whatever its column says."""
    if not isinstance(column, DenseColumn):
        raise ValueError(f"Wrap the column {column.name} in an embedding_column or a one_hot_column")
    x = column.dense(features, make_weight)
    width = x.shape[1:].num_elements() or column.variable_shape.num_elements()
    return arrays.reshape(x, [arrays.shape(x)[0], width])


def input_from_feature_columns(
    columns_to_tensors: Mapping[Any, Any],
    feature_columns: Iterable[Any],
    weight_collections: Iterable[str] | None = None,
    trainable: bool = True,
    scope: Any = None,
    cols_to_outs: dict[Any, Any] | None = None,
) -> Tensor:
    features, outputs = Features(columns_to_tensors), {}
    with variable_scope(scope, "input_from_feature_columns"):
        for column in _in_order(feature_columns):
            with variable_scope(None, column.name):
                outputs[column] = _matrix(column, features, weight_maker(weight_collections, trainable, []))
        if cols_to_outs is not None:
            cols_to_outs.update(outputs)
        return arrays.concat(list(outputs.values()), 1)


def weighted_sum_from_feature_columns(
    columns_to_tensors: Mapping[Any, Any],
    feature_columns: Iterable[Any],
    num_outputs: int,
    weight_collections: Iterable[str] | None = None,
    trainable: bool = True,
    scope: Any = None,
) -> tuple[Tensor, dict[Any, Any], Any]:
    """A linear model's outputs, each column's variables, and the bias."""
    features, terms, variables = Features(columns_to_tensors), [], dict[Any, Any]()
    with variable_scope(scope, "weighted_sum_from_feature_columns"):
        for column in _in_order(feature_columns):
            make = weight_maker(weight_collections, trainable, variables.setdefault(column, []))
            with variable_scope(None, column.name):
                if isinstance(column, _RealValued):
                    x = _matrix(column, features, make)
                    terms.append(matmul(x, make("weight", [x.shape[1], num_outputs], initializers.zeros())))
                elif isinstance(column, _Sparse | _Weighted | _Bucketized | _Crossed):
                    terms.append(weighted_sum(column, features, num_outputs, column.combiner, make))
                else:
                    raise ValueError(f"A linear model takes the sparse column itself, not {column.name}")
        bias = weight_maker(weight_collections, trainable, [])("bias_weight", [num_outputs], initializers.zeros())
        return bias_add(add_n(terms), bias), variables, bias
