"""The elements in the file of a cached dataset. Each is a TensorProto, in which an array of arrays is a variant."""

import numpy as np
from google.protobuf.message import DecodeError

from tflower.runtime import dtypes, protos
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import DataLossError, InvalidArgumentError, OpError
from tflower.runtime.formats.attributes import encode_shape
from tflower.runtime.formats.tensors import decode_full_shape, decode_tensor, encode_tensor

_VARIANT = dtypes.variant.as_datatype_enum


def _nest(array: Array) -> protos.TensorProto:
    if array.dtype != object or all(isinstance(item, bytes) for item in array.flat):
        return encode_tensor(array)
    if not all(isinstance(item, np.ndarray) for item in array.flat):
        raise InvalidArgumentError("A dataset or a resource cannot be serialized")
    parts = {"tensors": list(map(_nest, array.flat))}
    return protos.TensorProto(dtype=_VARIANT, tensor_shape=encode_shape(array.shape), variant_val=[parts])


def _unnest(proto: protos.TensorProto) -> Array:
    if proto.dtype != _VARIANT:
        return np.array(decode_tensor(proto))
    parts = np.fromiter(map(_unnest, proto.variant_val[0].tensors), object)
    return parts.reshape(decode_full_shape(proto.tensor_shape))


def pack_element(arrays: tuple[Array, ...]) -> bytes:
    return bytes(_nest(np.fromiter(arrays, object)).SerializeToString())


def unpack_element(record: bytes) -> tuple[Array, ...]:
    try:
        return tuple(_unnest(protos.TensorProto.FromString(record)).flat)
    except (DecodeError, ValueError, IndexError, OpError):
        raise DataLossError(f"Could not parse a cached element from {record[:40]!r}") from None
