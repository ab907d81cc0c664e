"""Ragged tensors as variants, so that they can be batched and unbatched."""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.host.common.operands import (
    require_splits,
)
from tflower.runtime.host.common.table import Host, handle, host_op


def _ragged(values: Array, nested: Iterable[Array]) -> Array:
    """An array of arrays: the splits, outermost first, and then the values."""
    return np.fromiter((*(splits.astype(np.int64) for splits in nested), values.copy()), object)


@host_op("PackRagged")
def pack_ragged(host: Host, values: Array, *nested: Array, by_row: bool) -> Array:
    if not values.ndim and (nested or by_row):
        raise InvalidArgumentError("The values of a ragged tensor must be at least a vector")
    for splits, count in zip(nested, [*(len(inner) - 1 for inner in nested[1:]), *values.shape[:1]]):
        require_splits(splits, count)
    if not by_row:
        return handle(_ragged(values, nested))
    if not nested:
        return np.fromiter((_ragged(values[row, ...], ()) for row in range(len(values))), object)

    def row(start: int, end: int) -> Array:
        parts = []
        for splits in nested[1:]:
            parts.append(splits[start : end + 1] - splits[start])
            start, end = splits[start], splits[end]
        return _ragged(values[start:end], parts)

    return np.fromiter(itertools.starmap(row, itertools.pairwise(nested[0])), object)


@host_op("UnpackRagged")
def unpack_ragged(host: Host, packed: Array, *, inner: int, dtype: DType, is_bare: bool) -> tuple[Array, ...]:
    """Each variant has `inner` splits. If `is_bare`, they are dense tensors of one shape, and are only stacked."""
    items = list(packed.flat)
    if not all(isinstance(x, np.ndarray) and x.shape == (inner + 1,) and x[-1].dtype == dtype.numpy for x in items):
        raise InvalidArgumentError(f"Expected ragged tensors of {dtype.name} values, with a ragged rank of {inner}")
    if not packed.ndim:
        return tuple(items[0])
    values = [item[-1] for item in items]
    shapes = {part.shape if is_bare else part.shape[1:] for part in values}
    if len(shapes) > 1 or not all(is_bare or part.ndim for part in values):
        raise InvalidArgumentError(f"Cannot join ragged tensors whose values' inner shapes are {sorted(shapes)}")
    if is_bare:
        return (np.array(values, dtype.numpy).reshape(packed.shape + next(iter(shapes), ())),)

    def splits_of(lengths: Iterable[int]) -> Array:
        return np.fromiter(itertools.accumulate(lengths, initial=0), np.int64)

    sizes = packed.shape
    nested = [np.arange(math.prod(sizes[:axis]) + 1) * sizes[axis] for axis in range(1, packed.ndim)]
    nested.append(splits_of(len(item[0]) - bool(inner) for item in items))
    nested += [splits_of(n for item in items for n in np.diff(item[level])) for level in range(inner)]
    return *nested, np.concatenate(values) if values else np.empty(0, dtype.numpy)
