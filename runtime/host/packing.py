"""Tensors as strings, and sparse and ragged tensors packed, so that they can be queued and batched."""

import itertools
import math
from collections.abc import Iterable

import numpy as np
from google.protobuf.message import DecodeError

from tflower.runtime import dtypes, protos
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import DataLossError, InvalidArgumentError
from tflower.runtime.host.table import Host, handle, host_op

Sparse = tuple[Array, Array, Array]


def _encode(array: Array) -> protos.TensorProto:
    """An array of arrays, which is what a packed sparse tensor is, becomes a variant."""
    proto = protos.TensorProto(tensor_shape={"dim": [{"size": size} for size in array.shape]})
    dtype = dtypes.as_dtype(array.dtype)
    if array.dtype != object:
        proto.tensor_content = array.tobytes()
    elif all(isinstance(item, bytes) for item in array.flat):
        proto.string_val.extend(array.flat)
    elif all(isinstance(item, np.ndarray) for item in array.flat):
        proto.variant_val.add(tensors=map(_encode, array.flat))
        dtype = dtypes.variant
    else:
        raise InvalidArgumentError("A dataset or a resource cannot be serialized")
    proto.dtype = dtype.as_datatype_enum
    return proto


def _decode(proto: protos.TensorProto) -> Array:
    dtype, shape = dtypes.as_dtype(proto.dtype), [dim.size for dim in proto.tensor_shape.dim]
    if dtype.kind != "O":
        return np.frombuffer(proto.tensor_content, dtype.numpy).reshape(shape).copy()
    items = proto.string_val if dtype is dtypes.string else map(_decode, proto.variant_val[0].tensors)
    return np.fromiter(items, object).reshape(shape)


def _parse(string: bytes, error: type[DataLossError | InvalidArgumentError]) -> Array:
    try:
        return _decode(protos.TensorProto.FromString(string))
    except (DecodeError, TypeError, ValueError, IndexError):
        raise error(f"Could not parse a serialized tensor from {string[:40]!r}") from None


def pack_tensors(arrays: tuple[Array, ...]) -> bytes:
    return bytes(_encode(np.fromiter(arrays, object)).SerializeToString())


def unpack_tensors(string: bytes) -> tuple[Array, ...]:
    return tuple(_parse(string, DataLossError).flat)


def _checked(indices: Array, values: Array, shape: Array) -> Sparse:
    is_whole = values.ndim == shape.ndim == 1 and indices.shape == (len(values), len(shape))
    if not is_whole or indices.dtype != np.int64 or shape.dtype != np.int64:
        shapes = ", ".join(str(list(part.shape)) for part in (indices, values, shape))
        raise InvalidArgumentError(f"Indices, values and a shape of the shapes {shapes} are no sparse tensor")
    return indices, values, shape


@host_op("SerializeSparse")
def serialize(host: Host, indices: Array, values: Array, shape: Array, *, as_strings: bool) -> Array:
    parts = _checked(indices, values, shape)
    return np.fromiter((_encode(part).SerializeToString() for part in parts) if as_strings else parts, object, 3)


@host_op("SerializeManySparse")
def serialize_rows(host: Host, indices: Array, values: Array, shape: Array, *, as_strings: bool) -> Array:
    if len(_checked(indices, values, shape)[2]) < 2:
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
    parts = [_parse(part, InvalidArgumentError) if isinstance(part, bytes) else part for part in packed.flat]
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


def _ragged(values: Array, nested: Iterable[Array]) -> Array:
    """An array of arrays, as a packed sparse tensor is: the splits, outermost first, and then the values."""
    return np.fromiter((*(splits.astype(np.int64) for splits in nested), values.copy()), object)


@host_op("PackRagged")
def pack_ragged(host: Host, values: Array, *nested: Array, by_row: bool) -> Array:
    if not values.ndim and (nested or by_row):
        raise InvalidArgumentError("The values of a ragged tensor must be at least a vector")
    for splits, count in zip(nested, [*(len(inner) - 1 for inner in nested[1:]), values.shape[:1] and len(values)]):
        if not len(splits) or splits[0] != 0 or splits[-1] != count or (np.diff(splits) < 0).any():
            raise InvalidArgumentError(f"Ragged splits must rise from 0 to {count}, but are {splits}")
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
