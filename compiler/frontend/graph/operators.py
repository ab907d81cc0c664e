"""What Python's operators and slices mean for tensors."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph.building import apply, raw
from tflower.compiler.frontend.graph.contexts import name_scope
from tflower.compiler.frontend.graph.conversion import convert_to_tensor, dtype_within
from tflower.compiler.frontend.graph.graphs import Tensor, TensorLike
from tflower.compiler.frontend.graph.shapes import Dimension
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

Binary = Callable[[Tensor, Tensor, str], Tensor]


def _cast(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype.base_dtype is dtype else apply("Cast", x, DstT=dtype)


def binary(default_name: str, function: Binary, x: Any, y: Any, name: str | None = None) -> Tensor:
    """Apply `function` to two values, of which one that is no tensor takes the dtype of the other."""
    with name_scope(name, default_name, [x, y]) as scope:
        dtype = dtype_within([y, x] if isinstance(y, TensorLike) else [x, y])
        x = convert_to_tensor(x, None if isinstance(x, TensorLike) else dtype, "x")
        y = convert_to_tensor(y, None if isinstance(y, TensorLike) else x.dtype, "y")
        return function(x, y, scope)


def _plain(op_type: str) -> Binary:
    return lambda x, y, name: apply(op_type, x, y, name=name)


def _logical(logical: str, bitwise: str) -> Binary:
    return lambda x, y, name: apply(logical if x.dtype.is_bool else bitwise, x, y, name=name)


def _add(x: Tensor, y: Tensor, name: str) -> Tensor:
    return apply("Add" if x.dtype.base_dtype is dtypes.string else "AddV2", x, y, name=name)


def _true_divide(x: Tensor, y: Tensor, name: str) -> Tensor:
    if x.dtype.is_integer and x.dtype.base_dtype is y.dtype.base_dtype:
        dtype = dtypes.float32 if x.dtype.size <= 2 else dtypes.float64
        x, y = _cast(x, dtype), _cast(y, dtype)
    return apply("RealDiv", x, y, name=name)


def _matmul(x: Tensor, y: Tensor, name: str) -> Tensor:
    is_batched = any(shape is None or len(shape) > 2 for shape in (x.static_shape, y.static_shape))
    return apply("BatchMatMulV2" if is_batched else "MatMul", x, y, name=name)


def _invert(x: TensorLike) -> Tensor:
    return apply("LogicalNot" if x.as_tensor().dtype.is_bool else "Invert", x)


def absolute(x: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "Abs", [x]) as scope:
        x = convert_to_tensor(x, name="x")
        if x.dtype.is_complex:
            return apply("ComplexAbs", x, Tout=x.dtype.real_dtype, name=scope)
        return apply("Abs", x, name=scope)


def _index(index: Any) -> Any:
    if isinstance(index, int | np.integer | Dimension):
        return operator.index(index)
    if isinstance(index, TensorLike | np.ndarray):
        tensor = convert_to_tensor(index)
        if tensor.dtype.is_integer and not tensor.static_shape:
            return tensor
    raise TypeError(
        "Only integers, slices (`:`), ellipsis (`...`), tf.newaxis (`None`) and scalar tf.int32/tf.int64 tensors "
        f"are valid indices, got {index!r}"
    )


def slice_arguments(key: Any) -> tuple[list[Tensor], dict[str, int]]:
    """The begin, end and strides, and the masks, of the StridedSlice that `x[key]` stands for."""
    masks = dict.fromkeys(("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"), 0)
    rows: list[tuple[Any, Any, Any]] = []
    for position, item in enumerate(key if isinstance(key, tuple | list) else [key]):
        if isinstance(item, slice):
            given = zip((item.start, item.stop, item.step), (0, 0, 1))
            begin, end, stride = (default if bound is None else _index(bound) for bound, default in given)
            rows.append((begin, end, stride))
            masks["begin_mask"] |= (item.start is None) << position
            masks["end_mask"] |= (item.stop is None) << position
        elif item is None or item is Ellipsis:
            rows.append((0, 0, 1))
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= 1 << position
        else:
            index = _index(item)
            rows.append((index, index + 1, 1))
            masks["shrink_axis_mask"] |= 1 << position
    bounds = [bound for row in rows for bound in row]
    is_wide = any(b.dtype.size == 8 if isinstance(b, Tensor) else not -(2**31) <= b < 2**31 for b in bounds)
    dtype = dtypes.int64 if is_wide else dtypes.int32
    bounds = [_cast(bound, dtype) if isinstance(bound, Tensor) else bound for bound in bounds]
    return [convert_to_tensor(bounds[column::3], dtype, "stack") for column in range(3)], masks


def _getitem(x: TensorLike, key: Any) -> Tensor:
    with name_scope(None, "strided_slice", [x]) as scope:
        if isinstance(key, TensorLike | np.ndarray) and (mask := convert_to_tensor(key)).dtype.is_bool:
            x = apply("Reshape", x, apply("Shape", x))  # So that the gradient is dense, as `boolean_mask`'s is.
            return apply("GatherNd", x, raw.Where(mask), name=scope)
        bounds, masks = slice_arguments(key)
        return apply("StridedSlice", x, *bounds, name=scope, **masks)


_BINARY: dict[str, Binary] = {
    "add": _add,
    "sub": _plain("Sub"),
    "mul": _plain("Mul"),
    "truediv": _true_divide,
    "floordiv": _plain("FloorDiv"),
    "mod": _plain("FloorMod"),
    "pow": _plain("Pow"),
    "matmul": _matmul,
    "and": _logical("LogicalAnd", "BitwiseAnd"),
    "or": _logical("LogicalOr", "BitwiseOr"),
    "xor": _logical("NotEqual", "BitwiseXor"),
    **{name: _plain(name) for name in ("Less", "LessEqual", "Greater", "GreaterEqual")},
}

OPERATORS: dict[str, Callable[..., Tensor]] = {
    **{name: partial(binary, name, function) for name, function in _BINARY.items()},
    "neg": partial(apply, "Neg"),
    "abs": absolute,
    "invert": _invert,
    "getitem": _getitem,
}
