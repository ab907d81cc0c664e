"""BMP files of 8, 24 or 32 bits. As in TensorFlow, 8 bits are a level of grey, whatever the palette says."""

import struct

import numpy as np

from tflower.runtime.dtypes import Array

SIGNATURE = b"BM"

_HEADER = struct.Struct("<10xI4xii2xHI")
_RUN_LENGTHS = (1, 2)


def decode(data: bytes, channels: int) -> Array:
    start, width, height, bits, compression = _HEADER.unpack_from(data)
    if bits not in (8, 24, 32) or compression in _RUN_LENGTHS or width <= 0 or not height:
        raise ValueError(f"a BMP must be uncompressed, with pixels of 8, 24 or 32 bits; this has {bits}")
    own = bits // 8
    if channels == 1 < own:
        raise ValueError("a BMP in colour cannot give 1 channel")
    row_bytes = (own * width + 3) // 4 * 4
    rows = np.frombuffer(data, np.uint8, abs(height) * row_bytes, start).reshape(-1, row_bytes)
    stored = rows[:: -1 if height > 0 else 1, : own * width].reshape(-1, width, own)
    pixels = np.full((*stored.shape[:2], channels or own), 0xFF, np.uint8)
    pixels[..., :3] = stored[..., 2::-1]
    if own == pixels.shape[2] == 4:
        pixels[..., 3] = stored[..., 3]
    return pixels
