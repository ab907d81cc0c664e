"""Strings as raw numbers, as base64, and compressed."""

from string import ascii_lowercase, ascii_uppercase, digits

import numpy as np

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.host_functions import on_each
from tflower.compiler.ops.common.imperative import as_index
from tflower.compiler.ops.common.row_splits import longest, places, splits_of
from tflower.compiler.ops.common.strings.building import cut, repeated
from tflower.compiler.ops.common.strings.scanning import byte, is_any, one_of, text
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_ALPHABET = f"{ascii_uppercase}{ascii_lowercase}{digits}-_"
_SEXTETS = np.array([_ALPHABET.find(chr(code)) for code in range(256)], np.int8)


def padded(x: Value, length: Dim) -> Value:
    """One string of all these, each cut or filled up with zeros to the length."""
    filling = repeated("\0", length - core.string_size(x), length)
    return core.to_string(core.stack([core.substring(x, 0, length), filling], -1))


def as_numbers(whole: Value, shape: tuple[Dim, ...], dtype: DType) -> Value:
    return core.convert(core.from_string(whole, shape, dtypes.uint8 if dtype.is_bool else dtype), dtype)


@op("DecodeRaw", "bytes: string -> output: out_type")
@op("DecodePaddedRaw", "input_bytes: string, fixed_length: int32 -> output: out_type", ranks=(None, 0))
def decode_raw(x: Value, *fixed: Value, out_type: DType, little_endian: bool = True) -> Value:
    core.require(out_type.kind != "O", "Bytes cannot be read as {}", out_type.name)
    length = extents.size(fixed[0], "fixed_length") if fixed else longest(core.string_size(x))
    message = "The length {} is not a multiple of {}, the size of {}"
    core.require(core.same_size(length % out_type.size, 0), message, length, out_type.size, out_type.name)
    if fixed:
        whole = padded(x, length)
    else:
        are_alike = core.reduce(core.equal(core.string_size(x), length), "min")
        core.require(are_alike, "DecodeRaw requires input strings to all be the same size")
        whole = core.to_string(x) if x.rank else x
    if not little_endian:
        size = out_type.real_dtype.size
        whole = core.to_string(core.reverse(core.from_string(whole, [core.string_size(whole) // size, size]), [1]))
    return as_numbers(whole, (*x.shape, extents.quotient(length, out_type.size)), out_type)


def _groups(strings: Value, size: int) -> tuple[Value, Value]:
    """The strings in parts of this size, of which the last may be shorter; and how many parts each has."""
    counts = core.divide(core.string_size(strings) + (size - 1), size)
    rows, numbers = places(splits_of(counts), core.reduce(counts, "sum"))
    return core.substring(core.gather(strings, [rows]), numbers * size, size), counts


@op("EncodeBase64", "input: string -> output: string")
def encode_base64(x: Value, *, pad: bool = False) -> Value:
    groups, counts = _groups(strings := core.flatten(x), 3)
    bits = core.expand_dims((byte(groups, 0) << 16) | (byte(groups, 1) << 8) | byte(groups, 2), 1)
    place = core.iota([4])
    codes = core.string_word(text(_ALPHABET), (bits >> (18 - 6 * place)) & 63)
    codes = core.select(place > core.expand_dims(core.string_size(groups), 1), ord("="), codes)
    whole = cut(core.to_string(codes), 4 * counts)
    return core.reshape(whole if pad else core.substring(whole, 0, (4 * core.string_size(strings) + 2) // 3), x.shape)


@op("DecodeBase64", "input: string -> output: string")
def decode_base64(x: Value) -> Value:
    sizes = core.string_size(strings := core.flatten(x))
    has_one = core.equal(sizes & 3, 0) & is_any(byte(strings, sizes - 1), "=")
    sizes = sizes - as_index(has_one) - as_index(has_one & is_any(byte(strings, sizes - 2), "="))
    core.require(core.reduce(core.not_equal(sizes & 3, 1), "min"), "The length of base64 cannot be 1 modulo 4")
    groups, counts = _groups(core.substring(strings, 0, sizes), 4)
    groups, place = core.expand_dims(groups, 1), core.iota([4])
    sextets = as_index(core.gather(core.constant(_SEXTETS), [byte(groups, place)]))
    sextets = core.select(place < core.string_size(groups), sextets, 0)
    core.require(core.reduce(sextets >= 0, "min"), "Invalid character found in web-safe base64")
    bits = core.reduce(sextets << (18 - 6 * place), "sum", [1], keep_dims=True)
    whole = core.to_string(core.convert(bits >> (16 - 8 * core.iota([3])), dtypes.uint8))
    return core.reshape(core.substring(cut(whole, 3 * counts), 0, (3 * sizes) >> 2), x.shape)


@op("DecodeCompressed", "bytes: string -> output: string")
def decompress(x: Value, *, compression_type: str = "") -> Value:
    compression = one_of(compression_type, "compression_type", "", "ZLIB", "GZIP")
    return on_each("DecodeCompressed", x, compression=compression) if compression else x
