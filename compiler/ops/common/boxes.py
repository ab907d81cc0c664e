"""Tensors of unknown rank, for ops that need no rank, or cannot wait for it since they also take a variable or a list.

The host only flattens and reshapes; the arithmetic stays native.
"""

from collections.abc import Callable, Sequence

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import Dim, Type, Value
from tflower.compiler.ops.common import axis_sets
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_MISMATCH = "Incompatible shapes: {} vs. {}"


def _opened(x: Value) -> Value:
    boxed = x.defined_by(p.BOX)
    return boxed.operand if boxed else x


def shape_of(x: Value, dtype: DType = dtypes.int64) -> Value:
    """The shape of `x`, which may be a box, as a vector."""
    x = _opened(x)
    if x.is_box:
        return core.convert(core.host_call("BoxShape", [x], [Type(dtypes.int64, (None,))])[0], dtype)
    return core.vector(x.shape, dtype)


def elements_of(x: Value) -> Value:
    """A tensor of known rank that has the elements of `x`, which may be a box, in their order."""
    x = _opened(axis_sets.ranked(x))
    return core.host_call("BoxElements", [x], [Type(x.dtype, (None,))])[0] if x.is_box else x


def open_box(x: Value) -> list[Value]:
    """The elements of `x` and its shape, each as a vector."""
    return [core.flatten(elements_of(x)), shape_of(x)]


def close_box(elements: Value, shape: Value) -> Value:
    return core.host_call("BoxReshape", [elements, shape], [Type(elements.dtype, None)])[0]


def elements_like(x: Value, elements: Value, shape: Value) -> Value:
    """The elements of `x`, which must be as the box that `open_box` gave `elements` and `shape` for."""
    own_elements, own_shape = open_box(x)
    own_shape = core.conform(own_shape, shape.shape, "The tensors must have one rank, but have {} and {}")
    core.require(core.reduce(core.equal(own_shape, shape), "min"), "The tensors must have one shape")
    return core.reshape(own_elements, elements.shape)


def with_shape(x: Value, shape: Sequence[Dim], message: str = _MISMATCH) -> Value:
    """`core.conform` for a value that may be a box."""
    return core.conform(core.refine(x, (None,) * len(shape)) if x.is_box else x, shape, message)


def map_elements(
    function: Callable[..., Sequence[Value]], values: Sequence[Value], message: str = _MISMATCH
) -> list[Value]:
    """Apply an elementwise function to tensors that must have one shape."""
    ranked = [value for value in values if not value.is_box]
    if ranked:
        shape = min(ranked, key=lambda value: not value.type.is_static).shape
        return list(function(*(with_shape(value, shape, message) for value in values)))
    elements, sizes = open_box(values[0])
    others = [elements_like(value, elements, sizes) for value in values[1:]]
    return [close_box(result, sizes) for result in function(elements, *others)]


def zeros_like(x: Value) -> Value:
    return map_elements(lambda ranked: [core.zeros(ranked.shape, x.dtype)], [x])[0]


def add(x: Value, y: Value) -> Value:
    return map_elements(lambda x, y: [x + y], [x, y])[0]


def rows(x: Value) -> tuple[Dim, Callable[[Dim], Value]]:
    """The size of the first axis, and a function that gives `x` at a position of it."""
    message = "The tensor must be at least a vector, but is a scalar"
    if not x.is_box:
        core.require(x.rank > 0, message)
        return x.shape[0], lambda position: core.pick(x, position)
    elements, shape = open_box(x)
    core.require(shape.shape[0] > 0, message)
    count, rest = core.pick(shape, 0), core.slice_axis(shape, 0, 1, shape.shape[0] - 1)
    matrix = core.reshape(elements, [count, core.reduce(rest, "product")])
    return count, lambda position: close_box(core.pick(matrix, position), rest)
