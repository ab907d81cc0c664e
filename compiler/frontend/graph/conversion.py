"""From Python values to tensors, by TensorFlow's rules."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph.contexts import name_scope
from tflower.compiler.frontend.graph.graphs import Tensor, TensorLike, get_default_graph
from tflower.compiler.frontend.graph.shapes import Dimension, TensorShape, as_static_shape
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.formats.tensors import as_bytes

_CONVERTERS: list[tuple[int, Any, Callable[..., Any]]] = []
_ACCEPTED = {"b": "b", "i": "iu", "u": "iu", "f": "biuf", "c": "iufc", "O": "O"}  # The kinds that each is made from.


def as_array(value: Any, dtype: DType | None = None) -> Array:
    """A new array. Python's floats are float32, and its ints int32 if they fit; strings are `bytes` objects."""
    is_typed = isinstance(value, np.ndarray | np.generic)
    value = value if is_typed else _plain(value)
    try:
        array = np.array(value)
    except ValueError:
        raise ValueError(f"Can't convert non-rectangular Python sequence to Tensor: {_brief(value)}") from None
    if array.dtype.kind in "OSU" and (array.size or dtype is None):
        array = _as_strings(np.array(value, object))
    found = dtypes.as_dtype(array.dtype)
    if dtype is None:
        dtype = found if is_typed else _python_dtype(array, found)
    elif array.size and found.kind not in _ACCEPTED[dtype.kind] and (not is_typed or "O" in (found.kind, dtype.kind)):
        raise TypeError(f"Expected {dtype.name}, but got {_brief(value)} of type '{type(value).__name__}'.")
    with np.errstate(all="ignore"):
        return array.astype(dtype.numpy, copy=False)


def _plain(value: Any) -> Any:
    if isinstance(value, Dimension):
        if value.value is None:
            raise ValueError("Cannot convert an unknown Dimension to a Tensor")
        return value.value
    if isinstance(value, TensorShape):
        if not value.is_fully_defined():
            raise ValueError(f"Cannot convert a partially known TensorShape {value} to a Tensor")
        return np.array(value.sizes, np.int64)
    if value is None:
        raise ValueError("None values not supported.")
    if isinstance(value, TensorLike):
        raise TypeError(f"Expected a value, but got {value!r}. tf.convert_to_tensor and tf.stack take tensors.")
    if isinstance(value, list | tuple):
        return [item if type(item) in (int, float) else _plain(item) for item in value]
    return value


def _python_dtype(array: Array, found: DType) -> DType:
    if found is dtypes.int64 and np.array_equal(array.astype(np.int32), array):
        return dtypes.int32
    return dtypes.float32 if found is dtypes.float64 else found


def _as_strings(array: Array) -> Array:
    for item in array.flat:
        if not isinstance(item, str | bytes):
            raise TypeError(f"Failed to convert object of type {type(item).__name__} to Tensor: {_brief(item)}")
    return np.fromiter(map(as_bytes, array.flat), object, array.size).reshape(array.shape)


def _brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def constant(
    value: Any, dtype: Any = None, shape: Any = None, name: str | None = "Const", verify_shape: bool = False
) -> Tensor:
    array = constant_array(value, dtype, shape, verify_shape)
    attrs = {"value": array, "dtype": dtypes.as_dtype(array.dtype)}
    return get_default_graph().create_op("Const", (), name=name, attrs=attrs).outputs[0]


def constant_array(value: Any, dtype: Any = None, shape: Any = None, verify_shape: bool = False) -> Array:
    """A read-only array. Too few values for `shape` are filled up with the last one."""
    array = as_array(value, None if dtype is None else dtypes.as_dtype(dtype).base_dtype)
    if shape is not None:
        sizes = tuple(map(int, TensorShape(as_static_shape(shape))))
        if verify_shape and sizes != array.shape:
            raise TypeError(f"Expected Tensor's shape: {sizes}, but got {array.shape}.")
        array = _fill(array, sizes)
    array.flags.writeable = False
    return array


def _fill(array: Array, shape: tuple[int, ...]) -> Array:
    count = int(np.prod(shape))
    if array.size == 1:
        return np.broadcast_to(array.reshape(()), shape)
    if array.size > count:
        raise ValueError(f"Too many elements provided. Needed at most {count}, but received {array.size}")
    if array.size < count:
        array = np.pad(array.ravel(), (0, count - array.size), "edge" if array.size else "constant")
    return array.reshape(shape)


def register_tensor_conversion_function(
    base_type: Any, conversion_func: Callable[..., Any], priority: int = 100
) -> None:
    """`conversion_func(value, dtype=, name=, as_ref=)` gives a tensor, or NotImplemented."""
    _CONVERTERS.append((priority, base_type, conversion_func))
    _CONVERTERS.sort(key=lambda converter: converter[0])


def dtype_within(value: Any) -> DType | None:
    """The dtype of a tensor, or of the first one in nested lists."""
    if isinstance(value, TensorLike):
        dtype: DType = getattr(value, "dtype", None) or value.as_tensor().dtype
        return dtype.base_dtype
    if isinstance(value, list | tuple):
        return next(filter(None, (dtype_within(item) for item in value if type(item) not in (int, float))), None)
    return None


def convert_to_tensor(
    value: Any,
    dtype: Any = None,
    name: str | None = None,
    preferred_dtype: Any = None,
    dtype_hint: Any = None,
    *,
    as_ref: bool = False,
) -> Tensor:
    """A tensor as it is, lists that hold tensors stacked, and anything else as a constant."""
    wanted = None if dtype is None else dtypes.as_dtype(dtype).base_dtype
    tensor = _convert(value, wanted, name, as_ref)
    if tensor is None:
        hint = dtype_hint or preferred_dtype
        if wanted is None and hint is not None and _fits(value, dtypes.as_dtype(hint).base_dtype):
            wanted = dtypes.as_dtype(hint)
        return constant(value, wanted, name=name)
    if wanted is not None and tensor.dtype.base_dtype is not wanted:
        found = tensor.dtype.name
        raise ValueError(f"Tensor conversion requested dtype {wanted.name} for Tensor with dtype {found}: {tensor!r}")
    return tensor


def _convert(value: Any, dtype: DType | None, name: str | None, as_ref: bool) -> Tensor | None:
    if isinstance(value, TensorLike):
        return value.as_tensor(as_ref)
    for _, base_type, convert in _CONVERTERS:
        if isinstance(value, base_type):
            tensor: Tensor = convert(value, dtype=dtype, name=name, as_ref=as_ref)
            if tensor is not NotImplemented:
                return tensor
    if inner := dtype_within(value):
        with name_scope(name, "packed", value) as scope:
            items = value if dtype is None else [_cast_item(item, dtype) for item in value]
            parts = [convert_to_tensor(item, dtype or inner, str(position)) for position, item in enumerate(items)]
            return get_default_graph().create_op("Pack", parts, name=scope).outputs[0]
    return None


def _cast_item(item: Any, dtype: DType) -> Any:
    """A tensor in a list is cast to the dtype that is asked for, though a tensor by itself is not."""
    if not isinstance(item, TensorLike) or dtype_within(item) is dtype:
        return item
    return get_default_graph().create_op("Cast", [item.as_tensor()], attrs={"DstT": dtype}).outputs[0]


def _fits(value: Any, dtype: DType) -> bool:
    """Whether a preferred dtype can be had without changing the value."""
    if isinstance(value, np.ndarray | np.generic):
        return bool(value.dtype == dtype.numpy)
    try:
        array = as_array(value, dtype)
    except (TypeError, ValueError):
        return False
    return not dtype.is_integer or np.array_equal(array, as_array(value))
