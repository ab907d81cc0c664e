"""Sparse tensors as three strings or arrays each, so that they can be queued and batched."""

import itertools

import numpy as np

from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.formats.tensors import parse_tensor, serialize_tensor
from tflower.runtime.host.common.table import Host, host_op

Sparse = tuple[Array, Array, Array]


def _checked(indices: Array, values: Array, shape: Array) -> Sparse:
    is_whole = values.ndim == shape.ndim == 1 and indices.shape == (len(values), len(shape))
    if not is_whole or indices.dtype != np.int64 or shape.dtype != np.int64:
        shapes = ", ".join(str(list(part.shape)) for part in (indices, values, shape))
        raise InvalidArgumentError(f"Indices, values and a shape of the shapes {shapes} are no sparse tensor")
    return indices, values, shape


@host_op("SerializeSparse")
def serialize(host: Host, indices: Array, values: Array, shape: Array, *, as_strings: bool) -> Array:
    parts = _checked(indices, values, shape)
    return np.fromiter(map(serialize_tensor, parts) if as_strings else parts, object, 3)


@host_op("SerializeManySparse")
def serialize_rows(host: Host, indices: Array, values: Array, shape: Array, *, as_strings: bool) -> Array:
    _checked(indices, values, shape)
    if len(shape) < 2:
        raise InvalidArgumentError(f"The rank of the sparse tensor should be more than 1, but is {len(shape)}")
    rows, count = indices[:, 0], int(shape[0])
    if count < 0 or ((rows < 0) | (rows >= count)).any():
        raise InvalidArgumentError(f"An index is outside the sparse tensor's {count} rows")
    order = np.argsort(rows, kind="stable")
    packed = np.empty((count, 3), object)
    for row, chosen in zip(packed, np.split(order, np.searchsorted(rows[order], np.arange(1, count)))):
        row[:] = serialize(host, indices[chosen, 1:], values[chosen], shape[1:], as_strings=as_strings)
    return packed


@host_op("DeserializeSparse")
def deserialize(host: Host, packed: Array, *, dtype: DType) -> Sparse:
    """The axes before the last become the first axes of the result, which is as large as the largest tensor."""
    if packed.shape[-1:] != (3,) or not packed.size:
        raise InvalidArgumentError(f"Expected at least one serialized sparse tensor, but the shape is {packed.shape}")
    parts = [parse_tensor(part) if isinstance(part, bytes) else part for part in packed.flat]
    if not all(isinstance(part, np.ndarray) for part in parts):
        raise InvalidArgumentError("Expected serialized sparse tensors")
    indices, values, shapes = zip(*map(_checked, parts[::3], parts[1::3], parts[2::3]))
    if any(part.dtype != dtype.numpy for part in values) or len(set(map(len, shapes))) > 1:
        raise InvalidArgumentError(f"The serialized sparse tensors must all be {dtype.name}, and have one rank")
    if packed.ndim == 1:
        return indices[0], values[0], shapes[0]
    outer = packed.shape[:-1]
    places = np.unravel_index(np.repeat(np.arange(len(values)), list(map(len, values))), outer)
    shape = np.array([*outer, *np.max(shapes, 0)], np.int64)
    return np.column_stack([*places, np.concatenate(indices)]), np.concatenate(values), shape


class _SparseMap:
    """Where sparse tensors wait while a queue carries their numbers."""

    def __init__(self) -> None:
        self.rows: dict[int, Array] = {}
        self.numbers = itertools.count()


@host_op("StoreSparse")
def store(host: Host, packed: Array, *, name: str) -> Array:
    held, rows = host.resource(f"sparse:{name}", _SparseMap), packed.reshape(-1, 3)
    numbers = list(itertools.islice(held.numbers, len(rows)))
    held.rows.update(zip(numbers, rows))
    return np.array(numbers, np.int64).reshape(packed.shape[:-1])


@host_op("TakeSparse")
def take(host: Host, numbers: Array, *, name: str) -> Array:
    rows = host.resource(f"sparse:{name}", _SparseMap).rows
    try:
        return np.array([rows.pop(number) for number in numbers.tolist()], object).reshape(-1, 3)
    except KeyError as error:
        raise InvalidArgumentError(f"Unable to find SparseTensor: {error} in map: {name}") from None
