"""Tells what a file holds by its contents, since the names of model files mean little."""

import re
from typing import Any

from google.protobuf.message import DecodeError

from tflower.compiler.frontend.model_files.large_constants import split_constants
from tflower.runtime import protos
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import DataLossError, InvalidArgumentError
from tflower.runtime.formats.foreign_files import GIVE_GRAPH, reject_foreign_file
from tflower.runtime.formats.sorted_table import TABLE_MAGIC
from tflower.runtime.formats.text import decode_text, parse_text_proto
from tflower.runtime.os.files import FilePath, read_bytes
from tflower.runtime.os.folders import is_file
from tflower.runtime.protos.wire import Cursor

_EXPECTED = "a GraphDef, a MetaGraph or a SavedModel"
_MESSAGE_OF_FIELD = {
    field.name: message
    for message in (protos.GraphDef, protos.MetaGraphDef, protos.SavedModel)
    for field in message.DESCRIPTOR.fields
}
_COMMENT_STRING_OR_FIELD = re.compile(r"""\#.*|"(?:\\.|[^"\\\n])*+"|\b(\w++)\s*+[:{<]""")
# A SavedModel's version and the tag of its graphs; or the tag and length of a node or a MetaInfoDef, and a tag inside.
_BINARY_START = re.compile(rb"\x08\x01\x12|\x0a[\x80-\xff]*+.[\x0a\x12\x22]", re.DOTALL)
_IR_START = re.compile(r"(?:\s|//.*)*+(?:tflower|func|global)\b")
_IR_HEAD_BYTES = 1 << 16


def is_ir_text(path: FilePath) -> bool:
    """Whether `path` is a file in tflower's textual IR."""
    return is_file(path) and bool(_IR_START.match(decode_text(read_bytes(path, _IR_HEAD_BYTES)) or ""))


def parse_model_file(path: str) -> Any:
    """The GraphDef, MetaGraphDef or SavedModel in a binary or text file."""
    return _parse(read_bytes(path), path)


def parse_model_file_sparingly(path: str) -> tuple[Any, dict[str, Array]]:
    """As `parse_model_file`, but the values of a binary GraphDef's large Const nodes come apart, by node."""
    data, constants = split_constants(path)
    if not constants:
        return _parse(data, path), {}
    graph_def = _try_parse(protos.GraphDef, data)
    return (parse_model_file(path), {}) if graph_def is None else (graph_def, constants)


def _parse(data: bytes, path: str) -> Any:
    if not data or data.isspace():
        raise InvalidArgumentError(f"'{path}' is empty; expected {_EXPECTED}")
    text = decode_text(data)
    if text is None and (message := _parse_binary(data)) is not None:
        return message
    reject_foreign_file(data, path)
    if text is None:
        raise _diagnose_binary(data, path)
    # The three messages have no field name in common, so the first known name decides.
    for match in _COMMENT_STRING_OR_FIELD.finditer(text):
        if match[1] == "ir_version":
            raise _onnx_error(path)
        if match[1] in _MESSAGE_OF_FIELD:
            message = parse_text_proto(text, _MESSAGE_OF_FIELD[match[1]](), path)
            if not _holds_graph(message):
                raise InvalidArgumentError(f"'{path}' reads as a text {message.DESCRIPTOR.name}, but holds no graph")
            return message
    raise InvalidArgumentError(f"'{path}' is text, but not {_EXPECTED}")


def _parse_binary(data: bytes) -> Any:
    # The wire format names no types and one message often parses as another, so the result has to make sense too.
    for message_class in (protos.GraphDef, protos.SavedModel, protos.MetaGraphDef):
        message = _try_parse(message_class, data)
        if message is not None and _holds_graph(message):
            return message
    return None


def _try_parse(message_class: Any, data: bytes) -> Any:
    try:
        return message_class.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        return None


def _holds_graph(message: Any) -> bool:
    if isinstance(message, protos.SavedModel):
        return any(map(_holds_graph, message.meta_graphs))
    if isinstance(message, protos.MetaGraphDef):
        return _holds_graph(message.graph_def)
    if message.node:
        return any(_is_name(node.op) for node in message.node)
    return any(_is_name(function.signature.name) and function.ret for function in message.library.function)


def _is_name(text: str) -> bool:
    return bool(text) and text.isprintable()


def _onnx_error(path: str) -> Exception:
    return InvalidArgumentError(f"'{path}' is an ONNX model; give the TensorFlow model that it was converted from")


def _diagnose_binary(data: bytes, path: str) -> Exception:
    if data.endswith(TABLE_MAGIC) or re.search(r"\.data-\d{5}-of-\d{5}$", path):  # A data shard is bare numbers.
        return InvalidArgumentError(f"'{path}' is part of a checkpoint, which holds no graph; {GIVE_GRAPH}")
    fields, is_whole = _outer_fields(data)
    # ONNX starts with a number, as a SavedModel does, but has its graph in field 7.
    if fields[:1] == [(1, 0)] and (7, 2) in fields:
        return _onnx_error(path)
    if _BINARY_START.match(data):
        fault = "damaged" if is_whole else f"cut short after {len(data):,} bytes, or damaged"
        return DataLossError(f"'{path}' starts like a TensorFlow model, but is {fault}")
    if is_whole and fields and set(fields) <= {(2, 2), (3, 0), (4, 2)}:
        return InvalidArgumentError(f"'{path}' reads as a GraphDef, but holds no graph")
    return InvalidArgumentError(f"'{path}' is not {_EXPECTED}")


def _outer_fields(data: bytes) -> tuple[list[tuple[int, int]], bool]:
    """The number and wire type of each field of a protobuf message, and whether they end where `data` does."""
    fields = []
    cursor = Cursor(data, "A message")
    try:
        while cursor.remaining > 0:
            number, wire_type = divmod(cursor.varint(), 8)
            fields.append((number, wire_type))
            if wire_type not in (0, 2) or number == 0:  # Models have only numbers and counted bytes at the top.
                return fields, False
            size = cursor.varint()
            if wire_type == 2:
                cursor.position += size
    except DataLossError:
        return fields, False
    return fields, cursor.remaining == 0
