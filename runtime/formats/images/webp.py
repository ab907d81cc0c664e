"""WebP files."""

import io

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.formats.images.pillow import pillow, require_size


def is_webp(data: bytes) -> bool:
    return data.startswith(b"RIFF") and data[8:12] == b"WEBP"


def decode(data: bytes, channels: int, *, is_animated: bool) -> Array:
    try:
        image = pillow().open(io.BytesIO(data), formats=["WEBP"])
    except pillow().DecompressionBombError as error:
        raise ValueError(error) from None
    mode = "RGBA" if image.is_animated else image.mode
    if channels not in (0, len(mode)):
        raise ValueError(f"this WebP has {len(mode)} channels, not {channels}")
    require_size(count := image.n_frames if is_animated else 1, *image.size)
    frames = []
    for number in range(count):
        image.seek(number)
        frames.append(np.array(image.convert(mode)))
    return np.stack(frames)
