"""Reads a binary GraphDef a node at a time, so that its weights are in memory once.

Parsed whole, they would be there three times: in the file's bytes, in the message and in the arrays.
"""

from typing import BinaryIO

from google.protobuf.message import DecodeError

from tflower.runtime import protos
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import DataLossError, OpError
from tflower.runtime.formats.tensors import decode_tensor
from tflower.runtime.os.files import open_file, translate_os_errors
from tflower.runtime.os.folders import status
from tflower.runtime.os.spilling import SpillFile
from tflower.runtime.protos.wire import Cursor, encode_varint

LARGE_BYTES = 1 << 16
_NODE_TAG = b"\x0a"
_LONGEST_HEAD = 11  # A tag and a length.


def split_constants(path: str) -> tuple[bytes, dict[str, Array]]:
    """A file's bytes less the values of its large Const nodes, and those values by the names of the nodes."""
    kept = bytearray()
    with translate_os_errors("read", path), open_file(path) as file, SpillFile[str]() as constants:
        size = status(path).length
        while size > LARGE_BYTES:
            kept += _short_nodes(file)
            if (length := _enter_node(file, size)) is None:
                break
            content = file.read(length) if length < LARGE_BYTES else _without_value(file, length, constants)
            kept += _NODE_TAG + encode_varint(len(content)) + content
        return bytes(kept) + file.read(), constants.arrays()


def _short_nodes(file: BinaryIO) -> bytes:
    """The next few, while their lengths take one byte or two. Most nodes are such, and need no closer look."""
    start, ahead, end = file.tell(), file.read(LARGE_BYTES), 0
    while end + 2 < len(ahead) and ahead[end] == _NODE_TAG[0]:
        low, high = ahead[end + 1], ahead[end + 2]
        following = end + 2 + low if low < 0x80 else end + 3 + (low & 0x7F | high << 7)
        if following > len(ahead) or min(low, high) >= 0x80:
            break
        end = following
    file.seek(start + end)
    return ahead[:end]


def _enter_node(file: BinaryIO, size: int) -> int | None:
    """Step over the head of a node and give its length. If no whole node comes next, stay."""
    start = file.tell()
    head = Cursor(file.read(_LONGEST_HEAD), "A node")
    try:
        length = head.varint() if head.take(1) == _NODE_TAG else size
    except DataLossError:
        length = size
    is_whole = start + head.position + length <= size and head.data[1 : head.position] == encode_varint(length)
    file.seek(start + head.position if is_whole else start)
    return length if is_whole else None


def _without_value(file: BinaryIO, length: int, constants: SpillFile[str]) -> bytes:
    """Whatever is faulty stays as it is, to be reported if a run needs it."""
    start = file.tell()
    try:
        node = protos.NodeDef.FromString(file.read(length))
        if node.op == "Const" and "value" in node.attr and node.attr["value"].HasField("tensor"):
            tensor = node.attr["value"].tensor
            constants.put(node.name, decode_tensor(tensor))
            tensor.CopyFrom(protos.TensorProto(dtype=tensor.dtype, tensor_shape=tensor.tensor_shape))
            return bytes(node.SerializeToString())
    except (DecodeError, UnicodeDecodeError, OpError):
        pass
    file.seek(start)
    return file.read(length)
