"""Columns that give numbers."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import TensorShape, get_default_graph, raw
from tflower.runtime import dtypes
from tflower.v1.feature_column.base import CategoricalColumn, DenseColumn, Features, MakeWeight
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.io.parsing import FixedLenFeature
from tflower.v1.nn.embeddings import safe_embedding_lookup_sparse
from tflower.v1.ops import arrays, sparse
from tflower.v1.ops.elementwise import cast, range_
from tflower.v1.ops.indexing import one_hot, scatter_nd
from tflower.v1.state import initializers
from tflower.v1.train.checkpoints import init_from_checkpoint


@dataclass(frozen=True)
class NumericColumn(DenseColumn):
    key: str
    shape: tuple[int, ...]
    default_value: Any
    dtype: Any
    normalizer_fn: Callable[..., Any] | None

    @property
    def name(self) -> str:
        return self.key

    @property
    def variable_shape(self) -> TensorShape:
        return TensorShape(self.shape)

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        default = self.default_value and np.reshape(self.default_value, self.shape).tolist()
        return {self.key: FixedLenFeature(self.shape, self.dtype, default)}

    def transform(self, features: Features) -> Any:
        if isinstance(x := features[self.key], SparseTensor):
            raise ValueError(f"The feature {self.key} of a numeric column must be dense")
        return cast(self.normalizer_fn(x) if self.normalizer_fn else x, dtypes.float32)


@dataclass(frozen=True)
class BucketizedColumn(DenseColumn, CategoricalColumn):
    source_column: NumericColumn
    boundaries: tuple[float, ...]

    @property
    def name(self) -> str:
        return f"{self.source_column.name}_bucketized"

    @property
    def variable_shape(self) -> TensorShape:
        return TensorShape([*self.source_column.shape, len(self.boundaries) + 1])

    @property
    def num_buckets(self) -> int:
        return self.source_column.shape[0] * (len(self.boundaries) + 1)

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.source_column.parse_example_spec

    def transform(self, features: Features) -> Any:
        return raw.Bucketize(features[self.source_column], boundaries=list(map(float, self.boundaries)))

    def dense(self, features: Features, make_weight: MakeWeight) -> Any:
        return one_hot(features[self], len(self.boundaries) + 1)

    def ids_and_weights(self, features: Features) -> tuple[SparseTensor, None]:
        """Each element of the source has ids of its own."""
        buckets = arrays.reshape(features[self], [-1, self.source_column.shape[0]])
        ids = cast(buckets + range_(0, self.num_buckets, len(self.boundaries) + 1), dtypes.int64)
        sizes = arrays.shape(ids, out_type=dtypes.int64)
        return SparseTensor(raw.Where(ids >= 0), arrays.reshape(ids, [-1]), sizes), None


@dataclass(frozen=True)
class _FromCategories(DenseColumn):
    categorical_column: CategoricalColumn
    is_sequence = property(lambda self: self.categorical_column.is_sequence)

    def __post_init__(self) -> None:
        if not isinstance(self.categorical_column, CategoricalColumn):
            raise ValueError(f"Expected a categorical column, but got {self.categorical_column!r}")

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.categorical_column.parse_example_spec


class IndicatorColumn(_FromCategories):
    """For each category, the sum of its weights in the example."""

    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_indicator"

    @property
    def variable_shape(self) -> TensorShape:
        return TensorShape([1, self.categorical_column.num_buckets])

    def transform(self, features: Features) -> Any:
        ids, weights = self.categorical_column.ids_and_weights(features)
        amounts = arrays.ones_like(ids.values, dtypes.float32) if weights is None else weights.values
        amounts, ids = (
            sparse.retain(ids.with_values(amounts), ids.values >= 0).values,
            sparse.retain(ids, ids.values >= 0),
        )
        places = arrays.concat([ids.indices[:, :-1], arrays.expand_dims(ids.values, 1)], 1)
        return scatter_nd(places, amounts, arrays.concat([ids.dense_shape[:-1], [self.variable_shape[1].value]], 0))


@dataclass(frozen=True)
class EmbeddingColumn(_FromCategories):
    dimension: int
    combiner: str = "mean"
    initializer: Any = None
    ckpt_to_load_from: Any = None
    tensor_name_in_ckpt: str | None = None
    max_norm: float | None = None
    trainable: bool = True
    shared_name: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dimension is None or self.dimension < 1:
            raise ValueError(f"Invalid dimension {self.dimension}.")
        if (self.ckpt_to_load_from is None) != (self.tensor_name_in_ckpt is None):
            raise ValueError("Must specify both `ckpt_to_load_from` and `tensor_name_in_ckpt` or none of them.")

    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}{'_shared' if self.shared_name else ''}_embedding"

    @property
    def scope_name(self) -> str:
        return self.shared_name or self.name

    @property
    def variable_shape(self) -> TensorShape:
        return TensorShape([self.dimension])

    def _table(self, make_weight: MakeWeight) -> Any:
        shared = get_default_graph().get_collection_ref(self.shared_name) if self.shared_name else []
        if not shared:
            initializer = self.initializer or initializers.truncated_normal(0.0, 1 / math.sqrt(self.dimension))
            shape = [self.categorical_column.num_buckets, self.dimension]
            shared.append(make_weight("embedding_weights", shape, initializer=initializer, trainable=self.trainable))
            if self.tensor_name_in_ckpt:
                init_from_checkpoint(self.ckpt_to_load_from, {self.tensor_name_in_ckpt: shared[0]})
        return shared[0]

    def dense(self, features: Features, make_weight: MakeWeight) -> Any:
        ids, weights = self.categorical_column.ids_and_weights(features)
        table = self._table(make_weight)
        return safe_embedding_lookup_sparse(table, ids, weights, self.combiner, max_norm=self.max_norm)


def numeric_column(
    key: str, shape: Any = (1,), default_value: Any = None, dtype: Any = dtypes.float32, normalizer_fn: Any = None
) -> NumericColumn:
    sizes = tuple(map(int, np.ravel(shape)))
    if not isinstance(key, str) or not (dtype.is_integer or dtype.is_floating) or min(sizes, default=1) < 1:
        raise ValueError(
            f"A numeric column needs a string key, a real dtype and sizes above 0: {key!r} {dtype} {shape}"
        )
    default = None if default_value is None else tuple(np.broadcast_to(default_value, sizes).ravel().tolist())
    return NumericColumn(key, sizes, default, dtype, normalizer_fn)


def bucketized_column(source_column: NumericColumn, boundaries: Sequence[float]) -> BucketizedColumn:
    if not isinstance(source_column, NumericColumn) or len(source_column.shape) > 1:
        raise ValueError(f"source_column must be a one-dimensional numeric column, not {source_column!r}")
    if not len(boundaries) or any(a >= b for a, b in itertools.pairwise(boundaries)):
        raise ValueError(f"boundaries must be a sorted list, not {boundaries}")
    return BucketizedColumn(source_column, tuple(boundaries))


def shared_embedding_columns(
    categorical_columns: Sequence[CategoricalColumn],
    dimension: int,
    combiner: str = "mean",
    initializer: Any = None,
    shared_embedding_collection_name: str | None = None,
    *args: Any,
    **options: Any,
) -> list[EmbeddingColumn]:
    """Takes the further arguments of `embedding_column`."""
    if len({column.num_buckets for column in categorical_columns}) != 1:
        raise ValueError("Columns that share an embedding must have the same number of buckets")
    name = "_".join([*sorted(column.name for column in categorical_columns), "shared_embedding"])
    options["shared_name"] = shared_embedding_collection_name or name
    return [EmbeddingColumn(x, dimension, combiner, initializer, *args, **options) for x in categorical_columns]
