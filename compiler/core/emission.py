"""Adding a primitive at the builder's place, and working out small constant results on the way."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np

from tflower.compiler.core.primitives import Primitive, Site
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import CONSTANT, INDEX, Dim, Op, Type, Value
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import ResourceExhaustedError
from tflower.runtime.formats.tensors import MAX_RANK

TRACKED_SIZE = 1024
"""Results of up to this many elements are worked out while lowering, so that they can serve as shapes and axes."""


def constant(value: Any, dtype: DType | None = None) -> Value:
    """A constant from an array or from Python numbers. Python's ints are i64, its floats f64."""
    if type(value) is int:  # Lowerings ask for the same few numbers again and again.
        builder, key = current(), (constant, value, dtype)
        if (number := builder.recall(key)) is None:
            builder.remember(key, number := _constant(value, dtype))
        return cast(Value, number)
    return _constant(value, dtype)


def _constant(value: Any, dtype: DType | None) -> Value:
    if type(value) is int and dtype is not None and dtype.is_integer:
        value = value % 2**64  # Wraps as C does, so that a bit pattern can be written either way.
        value = np.array(value, np.uint64).astype(dtype.numpy)
    if type(value) is np.ndarray and dtype is not None and value.dtype == dtype.numpy:
        array = value
    else:
        with np.errstate(over="ignore"):
            array = np.asarray(value, dtype.numpy if dtype else object if isinstance(value, bytes) else None)
    dtype = dtype or dtypes.as_dtype(array.dtype)
    builder, key = current(), (dtype, array.tobytes()) if array.ndim == 0 and dtype.kind != "O" else None
    result: Value | None = builder.recall(key) if key else None
    if result is None:
        result = builder.create(CONSTANT, (), [Type(dtype, array.shape)], {"value": array}).result
        if key:
            builder.remember(key, result)
    return result


def as_dim(size: Dim) -> Dim:
    """A number if the size is known by now."""
    if isinstance(size, Value):
        if size.type != INDEX:
            raise TypeError(f"a dimension is an i64[], not {size}")
        return size if size.known is None else int(size.known)
    return int(size)


def limit_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise ResourceExhaustedError(f"A tensor may have {MAX_RANK} dimensions, not {rank}")


def emit(
    primitive: Primitive,
    operands: Sequence[Value],
    dtype: DType,
    shape: Iterable[Dim],
    indices: Iterable[Dim] = (),
    **attrs: Any,
) -> Value:
    """Add a pure primitive with one result. Equal arithmetic on sizes gives the same value, so shapes compare."""
    builder, type, indices = current(), Type(dtype, tuple(map(as_dim, shape))), tuple(map(as_dim, indices))
    limit_rank(len(type.shape or ()))
    key = (primitive, *operands, dtype, indices, *attrs.values()) if not type.shape and dtype.kind in "bi" else None
    result: Value | None = builder.recall(key) if key else None
    if result is None:
        op = builder.create(primitive, operands, [type], attrs, indices=indices)
        result = op.result
        if all(value.known is not None and value.known.size <= TRACKED_SIZE for value in operands):
            result.known = fold(op, TRACKED_SIZE)
        if key:
            builder.remember(key, result)
    return result


def evaluate(op: Op, site: Site, operands: Sequence[Array]) -> Array:
    """The result of a primitive by its definition."""
    assert isinstance(op.kind, Primitive) and op.kind.evaluate
    with np.errstate(all="ignore"):
        return np.asarray(op.kind.evaluate(site, *operands, **op.attrs)).astype(site.dtype.numpy, copy=False)


def fold(op: Op, largest: float) -> Array | None:
    """The result of a pure primitive whose operands are all known, if it has at most `largest` elements."""
    size = op.result.static_size
    if size is None or size > largest or not all(isinstance(index, int) for index in op.indices):
        return None
    site = Site.of(op)
    try:
        array = evaluate(op, site, [value.known for value in op.operands])  # type: ignore[misc]
    except (ValueError, IndexError):
        return None  # The op stands behind a check that will fail.
    return array if array.shape == site.shape else None
