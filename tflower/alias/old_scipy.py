"""The functions on images that `scipy.misc` had until version 1.2, which no Python after 3.7 can install."""

from numbers import Integral, Real
from typing import Any

import numpy as np

__all__ = ["bytescale", "imread", "imresize", "imrotate", "imsave", "toimage"]

_FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "cubic": 3}
"""Pillow's numbers."""


def bytescale(data: Any, cmin: Any = None, cmax: Any = None, high: int = 255, low: int = 0) -> Any:
    """Bytes stay as they are. Other numbers are stretched over the whole range."""
    if data.dtype == np.uint8:
        return data
    cmin, cmax = data.min() if cmin is None else cmin, data.max() if cmax is None else cmax
    stretched = (data - cmin) * ((high - low) / (float(cmax - cmin) or 1)) + low
    return (stretched.clip(low, high) + 0.5).astype(np.uint8)


def toimage(arr: Any, high: int = 255, low: int = 0, cmin: Any = None, cmax: Any = None, *, mode: Any = None) -> Any:
    """The channels are along the first axis of size 3, or else of size 4."""
    from PIL import Image

    if (data := np.asarray(arr)).ndim == 2 and mode == "F":
        return Image.fromarray(data.astype(np.float32))
    if data.ndim == 3 and {3, 4} & {*data.shape}:
        data = np.moveaxis(data, data.shape.index(3 if 3 in data.shape else 4), -1)
    elif data.ndim != 2:
        raise ValueError(f"An array of the shape {data.shape} is not an image")
    image = Image.fromarray(bytescale(data, cmin, cmax, high, low))
    if mode not in (None, image.mode):
        raise ValueError(f"An array of the shape {data.shape} makes an image of the mode {image.mode}, not {mode}")
    return image


def imread(name: Any, flatten: bool = False, mode: str | None = None) -> Any:
    from PIL import Image

    with Image.open(name) as file:
        usual = {"P": "RGBA" if "transparency" in file.info else "RGB", "1": "L"}.get(file.mode, file.mode)
        image = file.convert(mode or usual)
        return np.array(image.convert("F") if flatten else image)


def imsave(name: Any, arr: Any, format: str | None = None) -> None:
    toimage(arr).save(name, format)


def imresize(arr: Any, size: Any, interp: str = "bilinear", mode: str | None = None) -> Any:
    """`size` is a percentage, a fraction, or the height and the width."""
    image = toimage(arr, mode=mode)
    if isinstance(size, Real):
        factor = float(size) / 100 if isinstance(size, Integral) else float(size)
        size = image.height * factor, image.width * factor
    return np.array(image.resize((int(size[1]), int(size[0])), _FILTERS[interp]))


def imrotate(arr: Any, angle: float, interp: str = "bilinear") -> Any:
    return np.array(toimage(arr).rotate(angle, _FILTERS[interp]))
