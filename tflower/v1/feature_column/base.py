"""What a feature column is, and the features that columns are computed from."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from tflower.compiler.frontend.graph import Tensor, TensorShape, raw
from tflower.runtime import dtypes
from tflower.v1.framework.sparse_tensor import SparseTensor, convert_to_tensor_or_sparse_tensor
from tflower.v1.ops import arrays, sparse
from tflower.v1.ops.indexing import gather_nd

MakeWeight = Callable[..., Any]
"""Makes or finds a variable of a column, given `name`, `shape`, `initializer` and `trainable`."""


class Column:
    is_sequence: Any = False

    @property
    def name(self) -> str:
        raise NotImplementedError

    @property
    def scope_name(self) -> str:
        """Where its variables go."""
        return self.name

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        raise NotImplementedError

    def transform(self, features: Features) -> Any:
        raise NotImplementedError


class DenseColumn(Column):
    """Gives numbers for each example."""

    @property
    def variable_shape(self) -> TensorShape:
        raise NotImplementedError

    def dense(self, features: Features, make_weight: MakeWeight) -> Any:
        return features[self]


class CategoricalColumn(Column):
    """Gives ids below `num_buckets` for each example."""

    @property
    def num_buckets(self) -> int:
        raise NotImplementedError

    def ids_and_weights(self, features: Features) -> tuple[SparseTensor, SparseTensor | None]:
        return features[self], None


class Features:
    """Gives a feature by its key, with at least two axes, or a column's values. Each is computed once."""

    def __init__(self, given: Mapping[Any, Any]) -> None:
        if not isinstance(given, Mapping):
            raise ValueError(f"features must be a dictionary of tensors, not {type(given).__name__}")
        self._given = given
        self._known: dict[Any, Any] = {}

    def __getitem__(self, key: Any) -> Any:
        if key not in self._known:
            is_derived = isinstance(key, Column) and key not in self._given
            self._known[key] = key.transform(self) if is_derived else self._raw(key)
        return self._known[key]

    def _raw(self, key: Any) -> Any:
        if key not in self._given:
            raise ValueError(f"Feature {key} is not in features dictionary.")
        x = convert_to_tensor_or_sparse_tensor(self._given[key])
        if x.shape.rank == 0:
            raise ValueError(f"Feature (key: {key}) cannot have rank 0. Given: {x!r}")
        if isinstance(x, SparseTensor):
            return sparse.expand_dims(x, -1) if x.shape.rank == 1 else x
        if x.shape.rank is None:
            return arrays.reshape(x, [arrays.shape(x)[0], -1])
        return arrays.expand_dims(x, -1) if x.shape.rank == 1 else x

    def sparse(self, key: str) -> SparseTensor:
        """In a dense feature, "" and -1 stand for no value, and so does 0 among floats."""
        x: Tensor | SparseTensor = self[key]
        if isinstance(x, SparseTensor):
            return x
        indices = raw.Where(raw.NotEqual(x, "" if x.dtype is dtypes.string else -1 if x.dtype.is_integer else 0))
        return SparseTensor(indices, gather_nd(x, indices), arrays.shape(x, out_type=dtypes.int64))
