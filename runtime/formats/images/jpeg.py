"""JPEG files, through libjpeg-turbo as in TensorFlow. Pillow has the same library, but not its fast transform."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.formats.images.cut_jpeg import continued
from tflower.runtime.formats.images.pillow import require_size
from tflower.runtime.packages import import_package

SIGNATURE = b"\xff\xd8\xff"

_COMPONENTS = {"Gray": 1, "CMYK": 4, "YCCK": 4}
_START_OF_SCAN, _END_OF_IMAGE, _ADOBE = b"\xff\xda", b"\xff\xd9", b"\xff\xee\x00\x0eAdobe"
_NAMES_COLOURS = re.compile(rb"(\xff[\xe0\xee]..)(?:JFIF\x00|Adobe)", re.DOTALL)
_HOLDS_RGB = _ADOBE + b"\x00\x64" + bytes(5)
_HALVES_ROWS = {"422": False, "420": True}  # For the samplings whose colours are interpolated along a row.
_FROM_CHROMA = np.array([[0, -22554, 116130], [91881, -46802, 0]])  # In 65536ths, as JFIF defines them.


def _codec() -> Any:
    return import_package("simplejpeg", "A JPEG file", "simplejpeg")


def stored_shape(data: bytes) -> tuple[int, int, int]:
    height, width, colours, _ = _codec().decode_jpeg_header(data, strict=False)
    return height, width, _COMPONENTS.get(colours, 3)


def decode(
    data: bytes, channels: int, *, ratio: int = 1, fast: bool = True, fancy: bool = True, recover: bool = False
) -> Array:
    """`fast` chooses the inverse transform and `fancy` the upsampling of colour. `recover` accepts a cut file."""
    height, width, components = stored_shape(data)
    channels = channels or min(components, 3)
    if channels == 4 or (channels, components) == (1, 4):
        raise ValueError(f"a JPEG of {components} components cannot give {channels} channels")
    require_size(height, width)
    colours = "GRAY" if channels == 1 else "CMYK" if components == 4 else "RGB"
    size = {"min_height": -(-height // ratio), "min_width": -(-width // ratio)} if ratio > 1 else {}
    read = partial(_codec().decode_jpeg, colorspace=colours, fastdct=fast, fastupsample=not fancy, **size)
    try:
        pixels: Array = read(data)
    except ValueError:  # Of the faults that libjpeg can get past, TensorFlow minds only a missing end.
        is_cut = data.rfind(_END_OF_IMAGE) < data.rfind(_START_OF_SCAN)
        if is_cut and not recover:
            raise ValueError("the JPEG is cut short; try_recover_truncated would give what there is") from None
        pixels = read(continued(data) if is_cut else data, strict=False)
    if components < 4:
        return pixels
    light = pixels if _ADOBE in data else ~pixels  # Adobe's programs store the inks inverted.
    return (light[..., :3].astype(np.uint16) * light[..., 3:] // 255).astype(np.uint8)


def decode_window(data: bytes, channels: int, window: Sequence[int], **options: Any) -> Array:
    """As libjpeg crops: it decodes from the start of a block to the window's right edge, and sees nothing beyond.

    So a column at either end of that stretch takes its own colour sample, and not a mixture with the next one.
    """
    pixels, (top, left, height, width), ratio = decode(data, channels, **options), window, options["ratio"]
    if min(top, left, height - 1, width - 1) < 0 or top + height > len(pixels) or left + width > pixels.shape[1]:
        raise ValueError(f"the crop window {window} does not fit an image of shape {list(pixels.shape)}")
    _, _, colours, sampling = _codec().decode_jpeg_header(data, strict=False)
    halves_rows, right = _HALVES_ROWS.get(sampling), left + width
    is_mixed = options["fancy"] and halves_rows is not None and ratio < (2 if halves_rows else 8)
    if is_mixed and colours == "YCbCr" and pixels.shape[2] == 3:
        start = left - left % (16 // ratio)
        is_narrow = right - start <= 2 < pixels.shape[1]  # Then nothing is mixed, in either direction.
        ends = [x for x, is_cut in ((left, 0 < left == start), (right - 1, right % 2 == 0)) if is_cut]
        if columns := list(range(left, right)) if is_narrow else ends:
            pixels[:, columns] = _own_colours(data, columns, bool(halves_rows) and not is_narrow, options)
    return pixels[top : top + height, left:right]


def _own_colours(data: bytes, columns: list[int], mixes_rows: bool, options: dict[str, Any]) -> Array:
    """A file that claims to hold RGB is not converted, which gives its luminance and its two colour differences."""
    renamed = data[:2] + _HOLDS_RGB + _NAMES_COLOURS.sub(rb"\1Other", data[2:])
    stored = decode(renamed, 3, **options | {"fancy": False})[:, columns].astype(np.int32)
    chroma, rows = stored[..., 1:], np.arange(len(stored))
    if mixes_rows:
        farther = chroma[np.clip(rows + 2 * (rows % 2) - 1, 0, len(rows) - 1)]
        chroma = (12 * chroma + 4 * farther + 8 - np.array(columns)[:, None] % 2) >> 4
    colours: Array = stored[..., :1] + (((chroma - 128) @ _FROM_CHROMA + (1 << 15)) >> 16)
    return colours.clip(0, 255)
