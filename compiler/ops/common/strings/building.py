"""Making strings. All the strings of a tensor are cut from one new block of bytes."""

from collections.abc import Sequence

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common.imperative import Growing, Locals
from tflower.compiler.ops.common.row_splits import bounds
from tflower.compiler.ops.common.strings.scanning import between, encoded, text
from tflower.runtime import dtypes


def cut(whole: Value, sizes: Value) -> Value:
    """A string in consecutive parts of these sizes."""
    flat = core.flatten(sizes)
    return core.reshape(core.substring(whole, core.scan(flat, "sum") - flat, flat), sizes.shape)


def join_last_axis(x: Value, separator: str = "") -> Value:
    gap = len(encoded(separator))
    sizes = core.reduce(core.string_size(x), "sum", [-1]) + x.shape[-1] * gap
    if not gap:
        return cut(core.to_string(x), sizes)
    pieces = core.stack([x, core.broadcast(text(separator), x.shape)], -1)
    return core.substring(cut(core.to_string(pieces), sizes), 0, sizes - gap)


def joined(parts: Sequence[Value], separator: str = "") -> Value:
    """Element by element. The parts broadcast together."""
    return join_last_axis(core.stack(core.broadcast_all(*parts), -1), separator)


def repeated(character: str, counts: Value, most: Dim) -> Value:
    return core.substring(core.to_string(core.full([most], ord(character), dtypes.uint8)), 0, counts)


class Strings:
    """A vector of strings that are put together from pieces. Their bytes are copied once, at the end."""

    def __init__(self, room: Dim = 0) -> None:
        self._pieces, self._splits = Growing(dtypes.string, room), Growing(dtypes.int64, room)
        self._written = Locals(size=0)
        self._splits.append(0)

    @property
    def size(self) -> Value:
        return self._splits.size - 1

    def add(self, piece: Value) -> None:
        self._pieces.append(piece)
        self._written.size += core.string_size(piece)

    def end_string(self) -> None:
        self._splits.append(self._written.size)

    def finish(self) -> Value:
        return between(core.to_string(self._pieces.finish()), *bounds(self._splits.finish()))
