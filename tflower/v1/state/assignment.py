"""Changing a variable of either kind. Each function returns the variable's value after the change."""

from collections.abc import Callable
from typing import Any

from tflower.compiler.frontend.graph import Operation, Tensor, build, convert_to_tensor, name_scope, raw
from tflower.compiler.frontend.graph.contexts import graph_of
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.v1.framework.indexed_slices import IndexedSlices
from tflower.v1.framework.wrapping import apply, sizes_of
from tflower.v1.ops.arrays import meshgrid, stack
from tflower.v1.ops.elementwise import cast, range_

__all__ = [
    "assign", "assign_add", "assign_sub", "batch_scatter_update", "count_up_to", "scatter_add", "scatter_div",
    "scatter_max", "scatter_min", "scatter_mul", "scatter_nd_add", "scatter_nd_sub", "scatter_nd_update", "scatter_sub",
    "scatter_update",
]  # fmt: skip

_VARIABLE = "_variable"  # On the result of changing a resource variable: the variable, so that changes can be chained.


def _target(ref: Any) -> tuple[Tensor, DType]:
    """The reference or handle, and the dtype of what it holds."""
    ref = getattr(ref, _VARIABLE, ref)
    return convert_to_tensor(ref, as_ref=True), ref.dtype.base_dtype


def _change(ref: Any, op_types: tuple[str, str], *inputs: Any, name: str | None = None, **attrs: Any) -> Tensor:
    """`op_types` are for a reference and for a resource. The last input has the variable's dtype."""
    (handle, dtype), graph = _target(ref), graph_of([ref])
    with graph.as_default():
        inputs = (*inputs[:-1], convert_to_tensor(inputs[-1], dtype, "value"))
        if handle.dtype is not dtypes.resource:
            return apply(op_types[0], handle, *inputs, name=name, **attrs)
        with graph.control_dependencies([ref] if hasattr(ref, _VARIABLE) else []):
            change = build(op_types[1], handle, *inputs, name=name, **attrs)
        with graph.control_dependencies([change]):
            value: Tensor = raw.ReadVariableOp(handle, dtype=dtype)
    vars(value)[_VARIABLE] = getattr(ref, _VARIABLE, ref)
    return value


def _fitting(ref: Any, value: Any) -> Tensor:
    with graph_of([ref]).as_default():
        tensor = convert_to_tensor(value, _target(ref)[1], "value")
    if not ref.shape.is_compatible_with(tensor.shape):
        raise ValueError(f"Cannot assign to {ref!r}: the shapes {ref.shape} and {tensor.shape} are incompatible")
    return tensor


def assign(
    ref: Any, value: Any, validate_shape: bool | None = None, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    """Without `validate_shape`, a reference variable takes the value's shape."""
    if validate_shape is not False or not ref.dtype.is_ref:
        value = _fitting(ref, value)
    return _change(ref, ("Assign", "AssignVariableOp"), value, name=name, validate_shape=validate_shape)


def assign_add(ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None) -> Tensor:
    return _change(ref, ("AssignAdd", "AssignAddVariableOp"), _fitting(ref, value), name=name)


def assign_sub(ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None) -> Tensor:
    return _change(ref, ("AssignSub", "AssignSubVariableOp"), _fitting(ref, value), name=name)


def assign_slice(ref: Any, slicing: Operation, value: Any, name: str | None = None) -> Tensor:
    """Assign to the part of the variable that a StridedSlice takes."""
    if slicing.type != "StridedSlice":
        raise ValueError("Only a slice of integers, ranges, None and ... can be assigned to")
    masks = {key: mask for key, mask in slicing.attrs.items() if key.endswith("_mask")}
    op_types = "StridedSliceAssign", "ResourceStridedSliceAssign"
    return _change(ref, op_types, *slicing.inputs[1:], value, name=name, **masks)


def _scatter(verb: str) -> Callable[..., Tensor]:
    locks = verb.endswith("Update")

    def scatter(ref: Any, indices: Any, updates: Any, use_locking: bool = locks, name: str | None = None) -> Tensor:
        return _change(ref, (f"Scatter{verb}", f"ResourceScatter{verb}"), indices, updates, name=name)

    return scatter


def by_slices(verb: str) -> Callable[..., Tensor]:
    """A variable's method, which takes the indices and the updates as one."""

    def scatter(ref: Any, sparse_delta: IndexedSlices, use_locking: bool = False, name: str | None = None) -> Tensor:
        if not isinstance(sparse_delta, IndexedSlices):
            raise TypeError(f"Argument `sparse_delta` must be a tf.IndexedSlices, not {sparse_delta!r}")
        return _scatter(verb)(ref, sparse_delta.indices, sparse_delta.values, name=name)

    return scatter


def by_indices(verb: str) -> Callable[..., Tensor]:
    """A variable's method, which has no `use_locking`."""

    def scatter(ref: Any, indices: Any, updates: Any, name: str | None = None) -> Tensor:
        return _scatter(verb)(ref, indices, updates, name=name)

    return scatter


scatter_update, scatter_add, scatter_sub, scatter_mul = map(_scatter, ("Update", "Add", "Sub", "Mul"))
scatter_div, scatter_min, scatter_max = map(_scatter, ("Div", "Min", "Max"))
scatter_nd_update, scatter_nd_add, scatter_nd_sub = map(_scatter, ("NdUpdate", "NdAdd", "NdSub"))


def batch_scatter_update(
    ref: Any, indices: Any, updates: Any, use_locking: bool = True, name: str | None = None
) -> Tensor:
    """All but the last axis of `indices` are the variable's first axes."""
    with name_scope(name, "batch_scatter_update", [ref, indices, updates]):
        indices = convert_to_tensor(indices)
        grid = meshgrid(*map(range_, sizes_of(indices, "tf.batch_scatter_update")), indexing="ij")
        return scatter_nd_update(ref, stack([*(cast(x, indices.dtype) for x in grid[:-1]), indices], -1), updates)


def count_up_to(ref: Any, limit: int, name: str | None = None) -> Tensor:
    """Add 1 and give the value from before, or raise OutOfRangeError at `limit`."""
    handle, dtype = _target(ref)
    return apply("CountUpTo" if handle.dtype.is_ref else "ResourceCountUpTo", handle, limit=limit, T=dtype, name=name)
