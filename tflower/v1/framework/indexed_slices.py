"""Some rows of a tensor that is otherwise zero: the form in which the gradient of an embedding is applied cheaply."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from tflower.compiler.frontend.gradients.rows import from_rows, is_sparse, row_count_of, rows_of, value_shape
from tflower.compiler.frontend.graph import Operation, Tensor, TensorLike, TensorShape, convert_to_tensor, raw
from tflower.compiler.frontend.graph.inference import partial_value
from tflower.v1.framework.composites import Composite
from tflower.v1.framework.wrapping import apply, as_list


class IndexedSlicesValue(NamedTuple):
    """What IndexedSlices are fed, and fetched, as."""

    values: Any
    indices: Any
    dense_shape: Any = None


class IndexedSlices(Composite, TensorLike):
    """Row `indices[i]` is `values[i]`, or the sum of all that have its index. Any op takes it as the dense tensor."""

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        self.values, self.indices = convert_to_tensor(values), convert_to_tensor(indices)
        self.dense_shape = None if dense_shape is None else convert_to_tensor(dense_shape)

    def as_tensor(self, as_ref: bool = False) -> Tensor:
        if self.dense_shape is None:
            raise ValueError(f"Tensor conversion requested for IndexedSlices without dense_shape: {self!r}")
        return apply("UnsortedSegmentSum", self.values, self.indices, self.dense_shape[0])

    @property
    def parts(self) -> tuple[Tensor, ...]:
        return self.values, self.indices, *(() if self.dense_shape is None else (self.dense_shape,))

    def value_of(self, *parts: Any) -> IndexedSlicesValue:
        return IndexedSlicesValue(*parts)

    def with_values(self, new_values: Any) -> IndexedSlices:
        return IndexedSlices(new_values, self.indices, self.dense_shape)

    @property
    def shape(self) -> TensorShape:
        return TensorShape(None if self.dense_shape is None else partial_value(self.dense_shape))

    def __neg__(self) -> IndexedSlices:  # type: ignore[override]
        return self.with_values(-self.values)

    def __repr__(self) -> str:
        return f"IndexedSlices(values={self.values!r}, indices={self.indices!r}, dense_shape={self.dense_shape!r})"


def values_of(x: Any) -> Tensor:
    return x.values if isinstance(x, IndexedSlices) else convert_to_tensor(x)


def map_values(change: Callable[[Tensor], Tensor], x: Any) -> Any:
    """Change the rows that slices have, or else the whole of a tensor."""
    changed = change(values_of(x))
    return x.with_values(changed) if isinstance(x, IndexedSlices) else changed


def deduplicated(slices: IndexedSlices) -> IndexedSlices:
    indices, places = raw.Unique(slices.indices)
    return IndexedSlices(raw.UnsortedSegmentSum(slices.values, places, raw.Size(indices)), indices, slices.dense_shape)


def as_slices(grad: Any) -> Any:
    """A gradient as slices, if all of it comes from gathering rows. Its dense ops are then left unused."""
    if not isinstance(grad, Tensor) or not is_sparse(grad):
        return grad
    values, indices = rows_of(grad)
    return IndexedSlices(values, indices, raw.ConcatV2([[row_count_of(grad)], raw.Shape(values)[1:]], 0))


def with_slices(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt a user's gradient function, which takes and gives sparse gradients as IndexedSlices."""

    @functools.wraps(function)
    def adapted(op: Operation, *grads: Tensor | None) -> list[Any]:
        results = as_list(function(op, *map(as_slices, grads)))
        return [*map(from_slices, results, op.inputs), *results[len(op.inputs) :]]

    return adapted


def from_slices(grad: Any, x: Tensor) -> Any:
    """The gradient of `x` as differentiation wants it. The inverse of `as_slices`."""
    if not isinstance(grad, IndexedSlices):
        return grad
    return from_rows(grad.values, grad.indices, (value_shape(x) if grad.dense_shape is None else grad.dense_shape)[0])


def convert_to_tensor_or_indexed_slices(value: Any, dtype: Any = None, name: str | None = None) -> Any:
    if not isinstance(value, IndexedSlices):
        return convert_to_tensor(value, dtype, name)
    convert_to_tensor(value.values, dtype)  # Refuses another dtype.
    return value
