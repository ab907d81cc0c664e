"""Strings that hold compressed data or JSON."""

import io
import zlib

from google.protobuf import json_format

from tflower.runtime import protos
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import DataLossError, InvalidArgumentError
from tflower.runtime.formats.records import WINDOW_BITS, inflate
from tflower.runtime.host.common.operands import map_strings
from tflower.runtime.host.common.table import Host, host_op


@host_op("DecodeCompressed")
def decompress(host: Host, strings: Array, *, compression: str) -> Array:
    def inflated(string: bytes) -> bytes:
        """Only gzip has members, which follow each other."""
        if compression == "GZIP":
            return b"".join(inflate(io.BytesIO(string), WINDOW_BITS[compression]))
        return string and zlib.decompress(string)

    try:
        return map_strings(inflated, strings)
    except (zlib.error, EOFError) as error:
        raise DataLossError(f"The data is not {compression}: {error}") from None


@host_op("DecodeJSONExample")
def from_json(host: Host, strings: Array) -> Array:
    try:
        return map_strings(lambda text: json_format.Parse(text, protos.Example()).SerializeToString(), strings)
    except json_format.ParseError as error:
        raise InvalidArgumentError(f"Error while parsing JSON: {error}") from None
