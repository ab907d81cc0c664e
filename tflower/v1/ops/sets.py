"""`tf.sets`: each innermost row of a dense or a sparse tensor is a set."""

from typing import Any

from tflower.compiler.frontend.graph import Tensor, build
from tflower.v1.framework.sparse_tensor import SparseTensor, convert_to_tensor_or_sparse_tensor
from tflower.v1.framework.wrapping import apply

__all__ = [
    "difference", "intersection", "set_difference", "set_intersection", "set_size", "set_union", "size", "union",
]  # fmt: skip

_SWAPPED = {"a-b": "b-a", "b-a": "a-b"}


def _combine(operation: str, a: Any, b: Any, validate_indices: bool) -> SparseTensor:
    a, b = map(convert_to_tensor_or_sparse_tensor, (a, b))
    if isinstance(a, SparseTensor) and not isinstance(b, SparseTensor):
        a, b, operation = b, a, _SWAPPED.get(operation, operation)
    op_type = "To".join("Dense" if isinstance(x, Tensor) else "Sparse" for x in (a, b)) + "SetOperation"
    inputs = [part for x in (a, b) for part in ([x] if isinstance(x, Tensor) else x.parts)]
    return SparseTensor(*build(op_type, *inputs, set_operation=operation, validate_indices=validate_indices))


def union(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    return _combine("union", a, b, validate_indices)


def intersection(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    return _combine("intersection", a, b, validate_indices)


def difference(a: Any, b: Any, aminusb: bool = True, validate_indices: bool = True) -> SparseTensor:
    return _combine("a-b" if aminusb else "b-a", a, b, validate_indices)


def size(a: Any, validate_indices: bool = True) -> Tensor:
    return apply("SetSize", *SparseTensor.from_value(a).parts, validate_indices=validate_indices)


set_union, set_intersection, set_difference, set_size = union, intersection, difference, size
