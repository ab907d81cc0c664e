"""What a dataset's elements are like: specs, in nested tuples and dicts. A list is a tensor, not a level of nesting."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tflower.compiler.frontend.graph import Tensor, raw
from tflower.v1.framework import nest
from tflower.v1.framework.sparse_tensor import SparseTensor, convert_to_tensor_or_sparse_tensor
from tflower.v1.framework.specs import SparseTensorSpec, TensorSpec


def normalized(element: Any) -> Any:
    """The same structure with a tensor, a sparse tensor or a dataset at each leaf."""
    if isinstance(element, Mapping | tuple) and nest.is_nested(element):
        return nest.like(element, [normalized(child) for child in nest.children(element)])
    return element if hasattr(element, "type_spec") else convert_to_tensor_or_sparse_tensor(element)


def specs_of(element: Any) -> Any:
    def spec_of(value: Any) -> Any:
        kind = SparseTensorSpec if isinstance(value, SparseTensor) else TensorSpec
        return value.type_spec if hasattr(value, "type_spec") else kind(value.shape, value.dtype)

    return nest.map_structure(spec_of, element)


def stated_specs(types: Any, shapes: Any = None, classes: Any = None) -> Any:
    """From the older description by three parallel structures. Among the types, a list does nest."""

    def tupled(structure: Any) -> Any:
        children = [tupled(child) for child in nest.children(structure)] if nest.is_nested(structure) else None
        return structure if children is None else nest.like(() if type(structure) is list else structure, children)

    types = tupled(types)
    flat = nest.flatten(types)
    shapes, classes = ([None] * len(flat) if x is None else nest.flatten_up_to(types, x) for x in (shapes, classes))
    kinds = (SparseTensorSpec if kind is SparseTensor else TensorSpec for kind in classes)
    return nest.pack_sequence_as(types, [kind(shape, dtype) for kind, shape, dtype in zip(kinds, shapes, flat)])


def pack(specs: Any, element: Any, is_sliced: bool = False) -> list[Tensor]:
    return [spec.pack(value, is_sliced) for spec, value in zip(nest.flatten(specs), nest.flatten(element))]


def unpack(specs: Any, tensors: Sequence[Tensor]) -> Any:
    return nest.pack_sequence_as(specs, [spec.unpack(tensor) for spec, tensor in zip(nest.flatten(specs), tensors)])


def attributes(specs: Any) -> dict[str, Any]:
    """How an op is told of its elements."""
    carriers = [spec.carrier for spec in nest.flatten(specs)]
    if not carriers:
        raise ValueError("A dataset's elements must have at least one component")
    return dict(zip(("output_types", "output_shapes"), zip(*carriers)))


def read(op_type: str, specs: Any, *inputs: Any, **attrs: Any) -> Any:
    """Add an op whose outputs are an element."""
    return unpack(specs, getattr(raw, op_type)(*inputs, **attributes(specs), **attrs))


def common_specs(a: Any, b: Any, what: str) -> Any:
    """Those that allow for both. They may differ only in their shapes."""

    def common(x: TensorSpec, y: TensorSpec) -> TensorSpec:
        if not x.with_shape(None).is_compatible_with(y):
            raise TypeError(f"{x} is not like {y}")
        return x.with_shape(x.shape.most_specific_compatible_shape(y.shape))

    try:
        return nest.map_structure(common, a, b)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{what} must have the same types and structure: {error}") from None


class Described:
    """Datasets and iterators tell of their elements in the same ways."""

    element_spec: Any

    @property
    def output_types(self) -> Any:
        return nest.map_structure(lambda spec: spec.dtype, self.element_spec)

    @property
    def output_shapes(self) -> Any:
        return nest.map_structure(lambda spec: spec.shape, self.element_spec)

    @property
    def output_classes(self) -> Any:
        return nest.map_structure(lambda spec: spec.value_type, self.element_spec)
