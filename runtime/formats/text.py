"""Text files as editors and shells leave them, and protobuf's text form."""

import codecs
import re
from typing import Any

from google.protobuf import empty_pb2

from tflower.runtime import protos
from tflower.runtime.errors import InvalidArgumentError, ResourceExhaustedError

HEAD_BYTES = 4096  # Enough of a file to tell text from binary.

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),  # Before UTF-16, whose mark it starts with.
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


def decode_text(data: bytes) -> str | None:
    """The text in a file, without its byte-order mark and with plain line ends; None if the file is binary."""
    encoding = next((encoding for mark, encoding in _BYTE_ORDER_MARKS if data.startswith(mark)), "utf-8")
    on_error = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    if _CONTROL_CHARACTER.search(data[:HEAD_BYTES].decode(encoding, on_error)):
        return None
    return data.decode(encoding, on_error).replace("\r\n", "\n").replace("\r", "\n")


class _LenientPool:
    """Lets the text parser skip a `google.protobuf.Any` of a type that tflower does not describe."""

    def FindMessageTypeByName(self, name: str) -> Any:
        try:
            return protos.POOL.FindMessageTypeByName(name)
        except KeyError:
            return empty_pb2.Empty.DESCRIPTOR


def parse_text_proto(text: str, message: Any, path: str) -> Any:
    """Fills in `message` from protobuf's text form, skipping unknown fields, and returns it."""
    from google.protobuf import text_format  # Slow to import, and most models are binary.

    # TensorFlow's parser takes any byte inside a string, and Python's takes those that are not UTF-8 only escaped.
    if not text.isascii():
        text = _UNDECODED_BYTE.sub(lambda match: f"\\{ord(match[0]) & 0xFF:03o}", text)
    pool: Any = _LenientPool()
    try:
        text_format.Merge(text, message, allow_unknown_extension=True, allow_unknown_field=True, descriptor_pool=pool)
    except RecursionError:
        raise ResourceExhaustedError(f"'{path}' nests its messages too deeply") from None
    except (text_format.ParseError, ValueError, OverflowError) as error:
        reason = str(error)
        if len(reason) > 240:  # The parser quotes the whole line, which may hold megabytes of weights.
            reason = f"{reason[:120]} ... {reason[-120:]}"
        raise InvalidArgumentError(f"'{path}' is not a valid text {message.DESCRIPTOR.name}: {reason}") from None
    return message
