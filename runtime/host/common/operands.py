"""What the families share: reading operands, and making results out of Python's values."""

from collections.abc import Callable, Iterable, Sequence, Sized
from itertools import accumulate, chain, pairwise
from typing import Any, TypeVar

import numpy as np

from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import InvalidArgumentError

_Thing = TypeVar("_Thing")


def opened(reference: Array, kind: type[_Thing]) -> _Thing:
    """The object behind a handle."""
    thing = reference.item() if reference.size == 1 else None
    if not isinstance(thing, kind):
        raise InvalidArgumentError(f"The handle is not that of a {kind.__name__.lower()}")
    return thing


def scalar(operand: Array, name: str, least: int | None = None) -> Any:
    if operand.ndim:
        raise InvalidArgumentError(f"'{name}' must be a scalar, but has the shape {list(operand.shape)}")
    if least is not None and operand.item() < least:
        raise InvalidArgumentError(f"'{name}' must be at least {least}, but is {operand.item()}")
    return operand.item()


def as_bytes(attribute: str) -> bytes:
    return attribute.encode("utf-8", "surrogateescape")


def as_text(string: bytes) -> str:
    return string.decode("utf-8", "surrogateescape")


def vector(items: Iterable[Any], dtype: DType = dtypes.string) -> Array:
    return np.fromiter(items, dtype.numpy)


def map_strings(function: Callable[..., Any], *arrays: Array, dtype: DType = dtypes.string) -> Array:
    """Apply a function to the elements of arrays of one shape."""
    return vector(map(function, *(array.ravel().tolist() for array in arrays)), dtype).reshape(arrays[0].shape)


def row_values(rows: Iterable[Sequence[Any]], dtype: DType = dtypes.string) -> Array:
    return vector(chain.from_iterable(rows), dtype)


def row_splits(rows: Iterable[Sized], dtype: DType = dtypes.int64) -> Array:
    return vector(accumulate(map(len, rows), initial=0), dtype)


def require_splits(splits: Array, count: int) -> None:
    bounds = splits.tolist()
    if not bounds or bounds[0] != 0 or bounds[-1] != count or bounds != sorted(bounds):
        raise InvalidArgumentError(f"The splits must ascend from 0 to {count}, but are {splits}")


def split_rows(values: Array, splits: Array) -> list[list[Any]]:
    require_splits(splits, len(values))
    listed = values.tolist()
    return [listed[start:end] for start, end in pairwise(splits.tolist())]
