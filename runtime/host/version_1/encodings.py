"""Between strings and what they spell: numbers, raw bytes, base64, CSV, compressed data and Unicode."""

import base64
import binascii
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.host.common.operands import (
    as_bytes,
    as_text,
    map_strings,
    split_rows,
    vector,
)
from tflower.runtime.host.common.table import Host, host_op
from tflower.runtime.protos.wire import from_raw_bytes


def parse_number(string: bytes, dtype: DType) -> Any:
    """A number of this dtype, or None."""
    text = as_text(string.strip())
    if "_" in text or not text.isascii():
        return None
    with suppress(ValueError, OverflowError), np.errstate(over="ignore"):
        if dtype.is_floating:
            return dtype.numpy.type(float.fromhex(text) if "0x" in text.lower() else float(text))
        return dtype.numpy.type(int(text))
    return None


@host_op("StringToNumber")
def to_number(host: Host, strings: Array, *, dtype: DType) -> Array:
    def convert(string: bytes) -> Any:
        number = parse_number(string, dtype)
        if number is None:
            raise InvalidArgumentError(f"StringToNumberOp could not correctly convert string: {as_text(string)}")
        return number

    return map_strings(convert, strings, dtype=dtype)


@host_op("AsString")
def as_string(host: Host, x: Array, *, format: str) -> Array:
    """`format` is printf's, for one number."""
    template = as_bytes(format)
    if x.dtype == bool:
        return map_strings(lambda truth: template % (b"true" if truth else b"false"), x)
    if x.dtype.kind == "c":
        return map_strings(lambda z: b"(%s,%s)" % (template % z.real, template % z.imag), x)
    return map_strings(lambda number: template % number, x)


@host_op("DecodeRaw")
def decode_raw(host: Host, strings: Array, *padded: Array, dtype: DType, little_endian: bool) -> Array:
    """With a length in `padded`, each string is cut or filled with zeros to that."""
    rows = strings.ravel().tolist()
    length = int(padded[0]) if padded else len(rows[0]) if rows else 0
    if length % dtype.size:
        raise InvalidArgumentError(f"The length {length} is not a multiple of {dtype.size}, the size of {dtype.name}")
    if not padded and any(len(row) != length for row in rows):
        raise InvalidArgumentError("DecodeRaw requires input strings to all be the same size")
    numbers = from_raw_bytes(b"".join(row[:length].ljust(length, b"\0") for row in rows), dtype)
    numbers = numbers.copy() if little_endian else numbers.byteswap()
    return numbers.reshape(*strings.shape, length // dtype.size)


@host_op("EncodeBase64")
def encode_base64(host: Host, strings: Array, *, pad: bool) -> Array:
    return map_strings(lambda string: base64.urlsafe_b64encode(string).rstrip(b"" if pad else b"="), strings)


@host_op("DecodeBase64")
def decode_base64(host: Host, strings: Array) -> Array:
    def decode(string: bytes) -> bytes:
        if re.fullmatch(rb"[\w-]*={0,2}", string):
            with suppress(binascii.Error):
                return base64.urlsafe_b64decode(string + b"==")
        raise InvalidArgumentError(f"Invalid web-safe base64: {string[:40]!r}")

    return map_strings(decode, strings)


def _csv_fields(record: bytes, delimiter: bytes, quotes: bool, last: int | None) -> list[bytes]:
    """Line ends may come before a field, or inside its quotes. Nothing is read past the column `last`."""
    if not (b"\r" in record or b"\n" in record or (quotes and b'"' in record)):
        return record.split(delimiter) if record else []
    quoted, others = (rb'"((?:[^"]|"")*)"', b'"') if quotes else (b"(?!)()", b"")
    escaped, fields, position = re.escape(delimiter), [], 0
    pattern = re.compile(rb"(?:[\r\n]++(?!\Z))?(?:%s|([^%s\r\n%s]*))(%s|\Z)" % (quoted, others, escaped, escaped))
    while match := pattern.match(record, position):
        fields.append(match[2] if match[1] is None else match[1].replace(b'""', b'"'))
        if not match[3] or len(fields) - 1 == last:
            return fields
        position = match.end()
    raise InvalidArgumentError(
        f"A field with a quote or a line end must be quoted whole, with its own quotes doubled: {record!r}"
    )


@host_op("DecodeCSV")
def decode_csv(
    host: Host, records: Array, *defaults: Array, delimiter: str, quotes: bool, missing: str, columns: Sequence[int]
) -> tuple[Array, ...]:
    last = max(columns, default=None)
    rows = [_csv_fields(record, as_bytes(delimiter), quotes, last) for record in records.ravel().tolist()]
    rows = [[row[column] for column in columns if column < len(row)] for row in rows] if columns else rows
    for number, row in enumerate(rows):
        if len(row) != len(defaults):
            raise InvalidArgumentError(f"Expect {len(defaults)} fields but have {len(row)} in record {number}")

    def convert(column: int, number: int, dtype: DType) -> Any:
        field, default = rows[number][column], defaults[column]
        if field in (b"", as_bytes(missing)):
            if default.size != 1:
                raise InvalidArgumentError(f"Field {column} is required but missing in record {number}!")
            return default.item()
        if (value := field if dtype is dtypes.string else parse_number(field, dtype)) is None:
            raise InvalidArgumentError(f"Field {column} in record {number} is not a valid {dtype.name}: {field!r}")
        return value

    return tuple(
        vector((convert(column, number, dtype) for number in range(len(rows))), dtype).reshape(records.shape)
        for column, dtype in enumerate(dtypes.as_dtype(default.dtype) for default in defaults)
    )


@host_op("UnicodeEncode")
def unicode_encode(host: Host, points: Array, splits: Array, *, encoding: str, errors: str, replacement: int) -> Array:
    def character(point: int) -> str:
        if 0 <= point < 0xD800 or 0xE000 <= point <= 0x10FFFF:
            return chr(point)
        if errors == "strict":
            raise InvalidArgumentError(f"The code point {point} is out of range for Unicode")
        return "" if errors == "ignore" else chr(replacement)

    return vector("".join(map(character, row)).encode(encoding) for row in split_rows(points, splits))
