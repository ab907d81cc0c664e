"""JPEG files, through libjpeg-turbo as in TensorFlow. Pillow has the same library, but not its fast transform."""

from functools import partial
from typing import Any

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.formats.images.pillow import require_size
from tflower.runtime.packages import import_package

SIGNATURE = b"\xff\xd8\xff"

_COMPONENTS = {"Gray": 1, "CMYK": 4, "YCCK": 4}
_START_OF_SCAN, _END_OF_IMAGE, _ADOBE = b"\xff\xda", b"\xff\xd9", b"\xff\xee\x00\x0eAdobe"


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
    read = partial(_codec().decode_jpeg, data, colours, fastdct=fast, fastupsample=not fancy, **size)
    try:
        pixels: Array = read()
    except ValueError:  # Of the faults that libjpeg can get past, TensorFlow minds only a missing end.
        if data.rfind(_END_OF_IMAGE) < data.rfind(_START_OF_SCAN) and not recover:
            raise ValueError("the JPEG is cut short; try_recover_truncated would give what there is") from None
        pixels = read(strict=False)
    if components < 4:
        return pixels
    light = pixels if _ADOBE in data else ~pixels  # Adobe's programs store the inks inverted.
    return (light[..., :3].astype(np.uint16) * light[..., 3:] // 255).astype(np.uint8)
