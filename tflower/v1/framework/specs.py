"""Descriptions of tensors."""

from __future__ import annotations

from typing import Any, Self

from tflower.compiler.frontend.graph import Tensor, TensorShape, convert_to_tensor
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.v1.framework.sparse_packing import deserialize_sparse, serialize_many_sparse, serialize_sparse
from tflower.v1.framework.sparse_tensor import SparseTensor


class TensorSpec:
    """A partly known shape and a dtype. As a component of a dataset's element, ops carry it as one tensor."""

    value_type: type = Tensor

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self.shape = TensorShape(shape)
        self.dtype = dtypes.as_dtype(dtype).base_dtype
        self.name = name

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> TensorSpec:
        return cls(tensor.shape, tensor.dtype, name or tensor.op.name)

    @property
    def carrier(self) -> tuple[DType, TensorShape]:
        return self.dtype, self.shape

    def pack(self, value: Any, is_sliced: bool = False) -> Tensor:
        """With `is_sliced`, each slice of the tensor along its first axis carries that slice of the value."""
        return convert_to_tensor(value, self.dtype)

    def unpack(self, tensor: Tensor) -> Any:
        return tensor

    def with_shape(self, shape: Any) -> Self:
        return type(self)(shape, self.dtype)

    def batched(self, size: int | None) -> Self:
        return self.with_shape(TensorShape([size]).concatenate(self.shape))

    def sliced(self) -> Self:
        if self.shape.rank == 0:
            raise ValueError("Unbatching a tensor is only supported for rank >= 1")
        return self.with_shape(self.shape[1:])

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        other = spec_or_tensor
        is_same_kind = isinstance(other, SparseTensor | SparseTensorSpec) == (self.value_type is SparseTensor)
        return (
            is_same_kind and self.dtype.is_compatible_with(other.dtype) and self.shape.is_compatible_with(other.shape)
        )

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, dtype={self.dtype!r}, name={self.name!r})"


class SparseTensorSpec(TensorSpec):
    value_type = SparseTensor

    @property
    def carrier(self) -> tuple[DType, TensorShape]:
        return dtypes.variant, TensorShape(None)

    def pack(self, value: Any, is_sliced: bool = False) -> Tensor:
        return (serialize_many_sparse if is_sliced else serialize_sparse)(value, out_type=dtypes.variant)

    def unpack(self, tensor: Tensor) -> SparseTensor:
        sparse = deserialize_sparse(tensor, self.dtype, self.shape.rank)
        sparse.set_shape(self.shape)
        return sparse
