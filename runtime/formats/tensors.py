"""TensorProto to and from NumPy arrays."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tflower.runtime import dtypes, protos
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import DataLossError, InvalidArgumentError, ResourceExhaustedError, UnimplementedError
from tflower.runtime.protos.wire import from_raw_bytes, split_strings

MAX_CONSTANT_BYTES = 8 << 30
MAX_RANK = 64  # NumPy's limit.

_QUANTIZED = {11: dtypes.int8, 12: dtypes.uint8, 13: dtypes.int32, 15: dtypes.int16, 16: dtypes.uint16}

# For each dtype: the field that lists its values, the NumPy type of an entry, and the type whose bits make up
# the elements (half-precision numbers are listed as their bits, and complex numbers as pairs).
_VALUE_LISTS: dict[DType, tuple[str, Any, Any]] = {
    dtypes.bool_: ("bool_val", np.bool_, np.bool_),
    dtypes.int8: ("int_val", np.int32, np.int8),
    dtypes.int16: ("int_val", np.int32, np.int16),
    dtypes.int32: ("int_val", np.int32, np.int32),
    dtypes.int64: ("int64_val", np.int64, np.int64),
    dtypes.uint8: ("int_val", np.int32, np.uint8),
    dtypes.uint16: ("int_val", np.int32, np.uint16),
    dtypes.uint32: ("uint32_val", np.uint32, np.uint32),
    dtypes.uint64: ("uint64_val", np.uint64, np.uint64),
    dtypes.float16: ("half_val", np.int32, np.uint16),
    dtypes.bfloat16: ("half_val", np.int32, np.uint16),
    dtypes.float32: ("float_val", np.float32, np.float32),
    dtypes.float64: ("double_val", np.float64, np.float64),
    dtypes.complex64: ("scomplex_val", np.float32, np.float32),
    dtypes.complex128: ("dcomplex_val", np.float64, np.float64),
}


@cache
def decode_dtype(number: int) -> DType:
    """The DType with a DataType number. A quantised one is the integer type that stores it."""
    if stored := _QUANTIZED.get(number) or _QUANTIZED.get(number - dtypes.REF_OFFSET):
        return stored if number in _QUANTIZED else stored.as_ref
    try:
        return dtypes.as_dtype(number)
    except TypeError:
        if number == 0 or number not in protos.DataType.values():
            raise InvalidArgumentError(f"{number} is not the number of a dtype") from None
        name = protos.DataType.Name(number).removeprefix("DT_").lower()
        raise UnimplementedError(f"tflower does not have the dtype {name}") from None


def is_quantized(number: int) -> bool:
    return number % dtypes.REF_OFFSET in _QUANTIZED


def encode_dtype(dtype: DType, quantized: bool) -> int:
    """The DataType number of a dtype, or of the quantised one that it stores."""
    numbers = {stored: number for number, stored in _QUANTIZED.items()} if quantized else {}
    return numbers.get(dtype, dtype.as_datatype_enum)


def names_quantized_dtype(attribute: protos.AttrValue) -> bool:
    """Whether decoding the attribute loses something, since it holds a quantised dtype or a tensor of one."""
    numbers = (attribute.type, attribute.tensor.dtype, *attribute.list.type)
    return any(map(is_quantized, numbers))


def decode_stored_dtype(number: int) -> DType:
    """As `decode_dtype`, for values held in a file: handles mean nothing outside the process that made them."""
    dtype = decode_dtype(number).base_dtype
    if dtype in (dtypes.resource, dtypes.variant):
        raise UnimplementedError(f"tflower cannot read a stored tensor of dtype {dtype.name}")
    return dtype


def decode_full_shape(proto: protos.TensorShapeProto) -> tuple[int, ...]:
    """The shape of a stored tensor, in which nothing may be unknown."""
    shape = tuple(dim.size for dim in proto.dim)
    if proto.unknown_rank or any(size < 0 for size in shape):
        found = "an unknown rank" if proto.unknown_rank else f"the shape {list(shape)}"
        raise InvalidArgumentError(f"A stored tensor needs a fully known shape, but has {found}")
    if len(shape) > MAX_RANK:
        raise ResourceExhaustedError(f"A stored tensor has {len(shape)} dimensions, and the limit is {MAX_RANK}")
    if math.prod(size or 1 for size in shape) >= 1 << 59:  # NumPy counts bytes in 63 bits, even in an empty array.
        raise ResourceExhaustedError(f"A stored tensor has the shape {list(shape)}, which is too large for any array")
    return shape


def decode_tensor(proto: protos.TensorProto) -> Array:
    """The value of a TensorProto, which may be read-only. Strings are `bytes` in an array of objects.

    One value repeated comes back as a view with zero strides, which takes no memory.
    """
    dtype, shape = decode_stored_dtype(proto.dtype), decode_full_shape(proto.tensor_shape)
    count = math.prod(shape)
    if count * dtype.size > MAX_CONSTANT_BYTES:
        raise ResourceExhaustedError(
            f"A {dtype.name} constant of shape {list(shape)} takes {count * dtype.size / 2**30:,.1f} GiB, "
            f"and the limit is {MAX_CONSTANT_BYTES >> 30} GiB"
        )
    if count == 0:
        return np.empty(shape, dtype.numpy)
    if content := proto.tensor_content:
        return _decode_content(content, dtype, count).reshape(shape)

    # TensorFlow ignores surplus values, repeats the last one of a short list, and reads no list as zeros.
    values = listed_values(proto, dtype)[:count]
    if len(values) == count:
        return values.reshape(shape)
    if len(values) == 0:
        values = string_array([b""]) if dtype is dtypes.string else np.zeros(1, dtype.numpy)
    if len(values) == 1:
        return np.broadcast_to(values.reshape(()), shape)
    try:
        padded = np.full(count, values[-1:], dtype.numpy)
    except MemoryError:
        raise ResourceExhaustedError(f"No memory for a {dtype.name} constant of shape {list(shape)}") from None
    padded[: len(values)] = values
    return padded.reshape(shape)


def parse_tensor(serialized: bytes) -> Array:
    """The value of a serialized TensorProto, as an array of its own."""
    try:
        return np.array(decode_tensor(protos.TensorProto.FromString(serialized)))
    except (DecodeError, DataLossError):
        raise InvalidArgumentError(f"Could not parse a TensorProto from {serialized[:40]!r}") from None


def listed_values(proto: protos.TensorProto, dtype: DType) -> Array:
    """The values in the typed list of a TensorProto, as a vector."""
    if dtype is dtypes.string:
        return string_array(proto.string_val)
    if dtype.kind == "V":
        return np.frombuffer(proto.float8_val, dtype.numpy)
    field, entry_type, bits_type = _VALUE_LISTS[dtype]
    entries = np.array(getattr(proto, field), entry_type)
    if dtype.is_complex and len(entries) % 2:
        raise InvalidArgumentError(f"A {dtype.name} tensor lists a real part without its imaginary part")
    return entries.astype(bits_type, copy=False).view(dtype.numpy)


def string_array(strings: Sequence[bytes]) -> Array:
    """A vector of `bytes` objects. NumPy's own string types would drop trailing zero bytes."""
    return np.fromiter(strings, object, len(strings))


def _decode_content(content: bytes, dtype: DType, count: int) -> Array:
    if dtype is dtypes.string:
        return string_array(split_strings(content, count))
    if len(content) != count * dtype.size:
        raise InvalidArgumentError(
            f"A constant of {count} {dtype.name} values needs {count * dtype.size} bytes, but holds {len(content)}"
        )
    return from_raw_bytes(content, dtype)


def storable(value: Any) -> tuple[Array, DType]:
    """`value` as an array in the machine's byte order, and its dtype."""
    array = np.asarray(value, object if isinstance(value, bytes | str) else None)
    try:
        dtype = dtypes.as_dtype(array.dtype)
    except TypeError:
        raise InvalidArgumentError(f"An array of {array.dtype} cannot be stored as a tensor") from None
    return (array if dtype is dtypes.string else array.astype(dtype.numpy, copy=False)), dtype


def as_bytes(text: object) -> bytes:
    """An element of a string tensor, or a string attribute, as it is stored."""
    if isinstance(text, str):
        return text.encode("utf-8", "surrogateescape")
    if isinstance(text, bytes):
        return bytes(text)
    raise InvalidArgumentError(f"Expected bytes or str, but found {type(text).__name__}")


def serialize_tensor(array: Array, quantized: bool = False) -> bytes:
    """The bytes that TensorFlow's ops make of a tensor: numbers always lie as they do in memory."""
    proto = encode_tensor(array, is_compact=False)
    proto.dtype = encode_dtype(decode_dtype(proto.dtype), quantized)
    return bytes(proto.SerializeToString())


def encode_tensor(value: Any, is_compact: bool = True) -> protos.TensorProto:
    """The TensorProto of an array. A compact one stores a view that repeats one value as that value alone."""
    array, dtype = storable(value)
    proto = protos.TensorProto(dtype=dtype.as_datatype_enum, tensor_shape={"dim": [{"size": n} for n in array.shape]})
    if is_compact and all(stride == 0 or size == 1 for stride, size in zip(array.strides, array.shape)):
        array = array.flat[:1]
    if dtype is dtypes.string:
        proto.string_val.extend(map(as_bytes, array.flat))
    elif is_compact and array.size == 1 and dtype.kind == "V":
        proto.float8_val = array.tobytes()
    elif is_compact and array.size == 1:
        field, _, bits_type = _VALUE_LISTS[dtype]
        getattr(proto, field).extend(array.view(bits_type).tolist())
    else:
        proto.tensor_content = array.tobytes()
    return proto
