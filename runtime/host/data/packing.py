"""Tensors as strings, for sparse tensors and for the files of cached datasets."""

import math

import numpy as np
from google.protobuf.message import DecodeError

from tflower.runtime import dtypes, protos
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import DataLossError, InvalidArgumentError
from tflower.runtime.protos.wire import from_raw_bytes, split_strings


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
        return from_raw_bytes(proto.tensor_content, dtype).reshape(shape).copy()
    if dtype is dtypes.string:
        strings = split_strings(proto.tensor_content, math.prod(shape)) if proto.tensor_content else proto.string_val
        return np.fromiter(strings, object).reshape(shape)
    return np.fromiter(map(_decode, proto.variant_val[0].tensors), object).reshape(shape)


def _parse(string: bytes, error: type[DataLossError | InvalidArgumentError]) -> Array:
    try:
        return _decode(protos.TensorProto.FromString(string))
    except (DecodeError, TypeError, ValueError, IndexError, DataLossError):
        raise error(f"Could not parse a serialized tensor from {string[:40]!r}") from None


def pack_tensor(array: Array) -> bytes:
    return bytes(_encode(array).SerializeToString())


def unpack_tensor(string: bytes) -> Array:
    return _parse(string, InvalidArgumentError)


def pack_element(arrays: tuple[Array, ...]) -> bytes:
    return pack_tensor(np.fromiter(arrays, object))


def unpack_element(string: bytes) -> tuple[Array, ...]:
    return tuple(_parse(string, DataLossError).flat)
