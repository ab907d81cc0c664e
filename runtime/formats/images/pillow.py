"""Pillow's codecs."""

from typing import Any

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.packages import import_package

MOST_PIXELS = 1 << 29  # TensorFlow's limit. A header of a few bytes can claim any size.


def pillow() -> Any:
    return import_package("PIL.Image", "An image file", "pillow")


def require_size(*sizes: int) -> None:
    if not 0 < np.prod(sizes, dtype=float) < MOST_PIXELS:
        raise ValueError(f"its size is {' by '.join(map(str, sizes))}")


def decompress(mode: str, width: int, height: int, data: bytes, codec: str, *settings: Any) -> Array:
    """Samples as the file has them, with no palette or transparency applied."""
    require_size(width, height)
    return np.atleast_3d(np.array(pillow().frombytes(mode, (width, height), data, codec, *settings)))
