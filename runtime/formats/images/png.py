"""PNG files, with the conversions that TensorFlow asks of libpng."""

import struct
import zlib
from collections import defaultdict

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.formats.images.pillow import decompress

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_HEADER = struct.Struct(">IIBBBBB")
_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_CHANNELS = {_GREY: 1, _PALETTE: 1, _GREY_ALPHA: 2, _RGB: 3, _RGBA: 4}
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # Pillow's, by the bytes in a pixel.
_LUMA = np.array([9797, 19234, 3737], np.uint32)  # Shares of 2 ** 15.
_SRGB_GAMMA = 0.45455


def _chunks(data: bytes) -> dict[bytes, bytes]:
    """The contents of each kind of chunk, joined. A damaged one is passed over if it is optional."""
    found, position = defaultdict(list), len(SIGNATURE)
    while b"IEND" not in found:
        length = int.from_bytes(data[position : position + 4])
        chunk, position = data[position + 4 : position + 8 + length], position + 12 + length
        if position > len(data):
            raise ValueError("it is cut short")
        if zlib.crc32(chunk) == int.from_bytes(data[position - 4 : position]):
            found[chunk[:4]].append(chunk[4:])
        elif chunk[:1].isupper():
            raise ValueError(f"its chunk {chunk[:4]!r} fails the checksum")
    return {kind: b"".join(parts) for kind, parts in found.items()}


def _samples(chunks: dict[bytes, bytes]) -> tuple[Array, int, int]:
    """The samples as they are stored, their depth in bits, and the colour type."""
    width, height, depth, kind, _, _, interlaced = _HEADER.unpack(chunks.get(b"IHDR", b""))
    count = _CHANNELS.get(kind, 0)
    if not count or depth not in ((1, 2, 4, 8) if kind == _PALETTE else (1, 2, 4, 8, 16) if kind == _GREY else (8, 16)):
        raise ValueError(f"there is no colour type {kind} of {depth} bits")

    def read(mode: str, layout: str = "") -> Array:
        return decompress(mode, width, height, chunks.get(b"IDAT", b""), "zip", mode + layout, interlaced)

    if depth <= 8:
        return read("P", f";{depth}") if depth < 8 else read(_MODES[count]), depth, kind
    if count <= 2:
        return read(_MODES[2 * count]).view(">u2").astype(np.uint16), depth, kind
    high, low = (read(_MODES[count], layout) for layout in (";16B", ";16L"))  # Pillow keeps one byte of two.
    return high.astype(np.uint16) << 8 | low, depth, kind


def _grey(colours: Array, chunks: dict[bytes, bytes], wanted_bits: int) -> Array:
    """If the file gives a gamma, the colours are mixed as light."""
    top, half = np.iinfo(colours.dtype).max, 1 << 14
    gamma = _SRGB_GAMMA if b"sRGB" in chunks else int.from_bytes(chunks.get(b"gAMA", b"")) / 1e5 or 1
    if abs(gamma - 1) <= 0.05:
        return np.asarray((colours @ _LUMA + half * (top > 0xFF)) >> 15, colours.dtype)[..., None]
    dropped = 5 if colours.itemsize * 8 > wanted_bits else 0  # libpng then makes do with smaller tables.
    levels = np.linspace(0, 1, (top >> dropped) + 1)
    powers = round(1 / gamma, 5), round(1 / round(1 / gamma, 5), 5)
    to_light, from_light = (np.floor(top * levels**power + 0.5).astype(colours.dtype) for power in powers)
    mixed = from_light[(to_light[colours >> dropped] @ _LUMA + half) >> (15 + dropped)]
    return np.where(np.ptp(colours, -1) == 0, colours[..., 0], mixed)[..., None]


def decode(data: bytes, channels: int, bits: int) -> Array:
    """Samples of 8 or 16 `bits`."""
    chunks = _chunks(data)
    samples, depth, kind = _samples(chunks)
    key, top = chunks.get(b"tRNS", b""), np.iinfo(samples.dtype).max
    channels = channels or (samples.shape[2] if kind != _PALETTE else 4 if key else 3)
    alpha = np.full_like(samples[..., :1], (1 << depth) - 1)  # So TensorFlow's "opaque" is 1 for a file of one bit.
    if kind in (_GREY_ALPHA, _RGBA):
        colours, alpha = samples[..., :-1], samples[..., -1:]
    elif kind == _PALETTE:
        if b"PLTE" not in chunks:
            raise ValueError("it lacks its palette")
        palette = np.frombuffer(chunks[b"PLTE"].ljust(768, b"\0"), np.uint8).reshape(-1, 3)
        colours = palette[samples[..., 0]]
        alpha = np.frombuffer(key.ljust(256, b"\xff"), np.uint8)[samples] if key else alpha
    else:
        colours = samples * samples.dtype.type(top // ((1 << depth) - 1))
        if len(key) == 2 * samples.shape[2]:
            alpha = np.where((samples == np.frombuffer(key, ">u2")).all(-1, keepdims=True), 0, top).astype(alpha.dtype)
    if channels < 3 and colours.shape[2] == 3:
        colours = _grey(colours, chunks, bits)
    planes = [colours] * (3 // colours.shape[2] if channels >= 3 else 1) + [alpha] * (channels % 2 == 0)
    pixels = np.concatenate(planes, -1)
    if pixels.itemsize * 8 == bits:
        return pixels
    return (pixels >> 8).astype(np.uint8) if bits == 8 else pixels.astype(np.uint16) * np.uint16(0x101)


def _chunk(kind: bytes, contents: bytes) -> bytes:
    return len(contents).to_bytes(4) + kind + contents + zlib.crc32(kind + contents).to_bytes(4)


def encode(pixels: Array, compression: int = -1) -> bytes:
    """Of uint8 or uint16. Each row is stored as its difference from the row above."""
    height, width, channels = pixels.shape
    if not (pixels.size and channels <= 4 and pixels.dtype in (np.uint8, np.uint16)):
        raise ValueError(f"a PNG cannot hold {pixels.dtype} pixels of the shape {list(pixels.shape)}")
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).view(np.uint8).reshape(height, -1)
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, 2, axis=1)
    header = _HEADER.pack(width, height, 8 * pixels.itemsize, (_GREY, _GREY_ALPHA, _RGB, _RGBA)[channels - 1], 0, 0, 0)
    chunks = {b"IHDR": header, b"IDAT": zlib.compress(filtered.tobytes(), compression), b"IEND": b""}
    return SIGNATURE + b"".join(map(_chunk, chunks, chunks.values()))
