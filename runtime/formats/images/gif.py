"""GIF files. As in TensorFlow, each frame is drawn over the last, whatever the file says about clearing it."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.formats.images.pillow import decompress, require_size
from tflower.runtime.protos.wire import Cursor

SIGNATURE = b"GIF8"

_FRAME, _EXTENSION, _END, _GRAPHIC_CONTROL = b",", b"!", b";", b"\xf9"
_HAS_PALETTE, _IS_INTERLACED = 0x80, 0x40


class _Frame(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    palette: bytes
    transparent: int | None
    is_interlaced: bool
    bits: int
    codes: bytes


def _palette(cursor: Cursor, flags: int) -> bytes:
    return cursor.take(6 << (flags & 7)) if flags & _HAS_PALETTE else b""


def _blocks(cursor: Cursor) -> bytes:
    """Up to the empty one, with their lengths."""
    start = cursor.position
    while cursor.take(cursor.take(1)[0]):
        pass
    return cursor.data[start : cursor.position]


def _frames(data: bytes) -> Iterator[_Frame]:
    cursor, transparent = Cursor(data, "The GIF"), None
    shared = _palette(cursor, cursor.take(13)[10])
    while (kind := cursor.take(1)) != _END:
        if kind == _FRAME:
            left, top, width, height, flags = struct.unpack("<4HB", cursor.take(9))
            palette, bits = _palette(cursor, flags) or shared, cursor.take(1)[0]
            is_interlaced = bool(flags & _IS_INTERLACED)
            yield _Frame(left, top, width, height, palette, transparent, is_interlaced, bits, _blocks(cursor))
            transparent = None
        elif kind == _EXTENSION:
            label, contents = cursor.take(1), _blocks(cursor)
            if label == _GRAPHIC_CONTROL:
                transparent = contents[4] if contents[1] & 1 else None
        else:
            raise ValueError(f"it has a block of the unknown kind {kind!r}")


def decode(data: bytes, channels: int, *, is_animated: bool) -> Array:
    """The picture is as large as the largest frame, and starts black."""
    if channels not in (0, 3):
        raise ValueError(f"a GIF has 3 channels, not {channels}")
    frames = list(_frames(data))[: None if is_animated else 1]
    shape = len(frames), max((f.height for f in frames), default=0), max((f.width for f in frames), default=0)
    require_size(*shape)
    pictures = np.zeros((*shape, 3), np.uint8)
    for number, frame in enumerate(frames):
        pictures[number] = pictures[max(number - 1, 0)]
        area = pictures[number, frame.top : frame.top + frame.height, frame.left : frame.left + frame.width]
        stored = decompress("P", frame.width, frame.height, frame.codes, "gif", frame.bits, frame.is_interlaced, -1)
        indices = stored[: area.shape[0], : area.shape[1], 0]
        is_drawn = indices != frame.transparent
        area[is_drawn] = np.frombuffer(frame.palette, np.uint8).reshape(-1, 3)[indices[is_drawn]]
    return pictures
