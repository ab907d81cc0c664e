"""Sparse tensors as vectors of three strings or variants, and back."""

from typing import Any

from tflower.compiler.frontend.graph import Tensor, build
from tflower.runtime import dtypes
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.framework.wrapping import apply

__all__ = ["deserialize_many_sparse", "serialize_many_sparse", "serialize_sparse"]


def serialize_sparse(sp_input: Any, name: str | None = None, out_type: Any = dtypes.string) -> Tensor:
    return apply("SerializeSparse", *SparseTensor.from_value(sp_input).parts, out_type=out_type, name=name)


def serialize_many_sparse(sp_input: Any, name: str | None = None, out_type: Any = dtypes.string) -> Tensor:
    """A row for each slice along the first axis."""
    return apply("SerializeManySparse", *SparseTensor.from_value(sp_input).parts, out_type=out_type, name=name)


def deserialize_sparse(
    serialized_sparse: Any, dtype: Any, rank: int | None = None, name: str | None = None
) -> SparseTensor:
    """The axes of `serialized_sparse` before its last come first in the result, whose rank is `rank`."""
    indices, values, shape = build("DeserializeSparse", serialized_sparse, dtype=dtype, name=name)
    indices.set_shape([None, rank])
    shape.set_shape([rank])
    return SparseTensor(indices, values, shape)


deserialize_many_sparse = deserialize_sparse
