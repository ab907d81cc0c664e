"""A sparse tensor: three dense ones that travel together."""

from __future__ import annotations

from typing import Any, NamedTuple

from tflower.compiler.frontend.graph import Tensor, TensorShape, convert_to_tensor, name_scope
from tflower.compiler.frontend.graph.inference import partial_value
from tflower.runtime import dtypes
from tflower.v1.framework.composites import Composite
from tflower.v1.framework.wrapping import apply, either

__all__ = ["SparseTensor", "SparseTensorValue", "convert_to_tensor_or_sparse_tensor"]


class SparseTensorValue(NamedTuple):
    """What a SparseTensor is fed, and fetched, as."""

    indices: Any
    values: Any
    dense_shape: Any


class SparseTensor(Composite):
    """`indices` has a row for each of the `values`. `shape` is the old name of the argument `dense_shape`."""

    __array_ufunc__ = None

    def __init__(self, indices: Any, values: Any, dense_shape: Any = None, shape: Any = None) -> None:
        dense_shape = either(dense_shape=dense_shape, shape=shape)
        with name_scope(None, "SparseTensor", [indices, values, dense_shape]):
            self.indices = convert_to_tensor(indices, dtypes.int64, "indices")
            self.values = convert_to_tensor(values, name="values")
            self.dense_shape = convert_to_tensor(dense_shape, dtypes.int64, "dense_shape")
        entries, rank = self.indices.shape.with_rank(2)
        entries.assert_is_compatible_with(self.values.shape.with_rank(1)[0])
        rank.assert_is_compatible_with(self.dense_shape.shape.with_rank(1)[0])
        self._shape = TensorShape(partial_value(self.dense_shape))

    @classmethod
    def from_value(cls, value: SparseTensor | SparseTensorValue) -> SparseTensor:
        if not isinstance(value, SparseTensor | SparseTensorValue):
            raise TypeError(f"Input must be a SparseTensor, not {value!r}")
        return value if isinstance(value, SparseTensor) else cls(*value)

    @property
    def parts(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.indices, self.values, self.dense_shape

    def value_of(self, *parts: Any) -> SparseTensorValue:
        return SparseTensorValue(*parts)

    @property
    def shape(self) -> TensorShape:
        return self._shape

    def set_shape(self, shape: Any) -> None:
        self._shape = self._shape.merge_with(shape)

    def with_values(self, new_values: Any) -> SparseTensor:
        result = SparseTensor(self.indices, new_values, self.dense_shape)
        result.set_shape(self._shape)
        return result

    def __mul__(self, dense: Any) -> SparseTensor:
        return self.with_values(apply("SparseDenseCwiseMul", *self.parts, dense, name="mul"))

    __rmul__ = __mul__

    def __truediv__(self, dense: Any) -> SparseTensor:
        return self.with_values(apply("SparseDenseCwiseDiv", *self.parts, dense, name="truediv"))

    def __repr__(self) -> str:
        return f"SparseTensor(indices={self.indices!r}, values={self.values!r}, dense_shape={self.dense_shape!r})"


def convert_to_tensor_or_sparse_tensor(value: Any, dtype: Any = None, name: str | None = None) -> Tensor | SparseTensor:
    if not isinstance(value, SparseTensor | SparseTensorValue):
        return convert_to_tensor(value, dtype, name)
    sparse = SparseTensor.from_value(value)
    convert_to_tensor(sparse.values, dtype)
    return sparse
