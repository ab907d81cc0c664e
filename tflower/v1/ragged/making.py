"""Ragged tensors from Python's lists, and from feeds."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import TensorShape, convert_to_tensor, name_scope, raw
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.v1.ops.arrays import reshape
from tflower.v1.ragged.tensors import RaggedTensor, RaggedTensorValue


def _depth(items: Any) -> int:
    return 1 + max(map(_depth, items), default=0) if _is_list(items) else 0


def _is_list(item: Any) -> bool:
    return isinstance(item, list | tuple) or np.ndim(item) > 0


def _levels(
    pylist: Any, ragged_rank: int | None, inner_shape: Sequence[int] | None, dtype: Any
) -> tuple[Any, list[Any]]:
    """The flat values as a list, and the splits from the inside out."""
    if ragged_rank is None:
        ragged_rank = max(_depth(pylist) - 1 - len(inner_shape or ()), 0)
    values = pylist
    nested: list[Any] = []
    for _ in range(ragged_rank):
        if not all(map(_is_list, values)):
            raise ValueError("All the scalars of a ragged constant must be nested equally deep")
        nested.insert(0, np.cumsum([0, *map(len, values)], dtype=dtypes.as_dtype(dtype).numpy))
        values = [item for row in values for item in row]
    return values, nested


def constant(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Sequence[int] | None = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Any:
    """Every axis but the first is ragged, unless `ragged_rank` or `inner_shape` says otherwise."""
    values, nested = _levels(pylist, ragged_rank, inner_shape, row_splits_dtype)
    with name_scope(name, "RaggedConstant"):
        flat = convert_to_tensor(values, dtype, "values")
        flat = flat if inner_shape is None else reshape(flat, [len(values), *inner_shape])
        return functools.reduce(RaggedTensor, map(convert_to_tensor, nested), flat)


def constant_value(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Sequence[int] | None = None,
    row_splits_dtype: Any = "int64",
) -> Any:
    values, nested = _levels(pylist, ragged_rank, inner_shape, row_splits_dtype)
    flat: Any = np.array(values, dtype.numpy if isinstance(dtype, DType) else dtype)
    flat = flat if inner_shape is None else flat.reshape(len(values), *inner_shape)
    return functools.reduce(RaggedTensorValue, nested, flat)


def placeholder(dtype: Any, ragged_rank: int, value_shape: Any = None, name: str | None = None) -> Any:
    with name_scope(name, "RaggedPlaceholder"):
        result = raw.Placeholder(dtype=dtype, shape=TensorShape([None]).concatenate(value_shape), name="flat_values")
        for level in reversed(range(ragged_rank)):
            result = RaggedTensor(result, raw.Placeholder(dtype=dtypes.int64, shape=[None], name=f"row_splits_{level}"))
        return result
