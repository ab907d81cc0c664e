"""JPEG, PNG, GIF and BMP files, through Pillow. It is imported on first use, since most programs have no need of it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import InvalidArgumentError, UnimplementedError
from tflower.runtime.host.common.table import Host, host_op

_FORMATS = ("JPEG", "PNG", "GIF", "BMP")
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_PNG_BIT_DEPTH = 24  # Where the header has it.


@contextmanager
def _opened(contents: bytes) -> Iterator[Any]:
    from PIL import Image, UnidentifiedImageError

    try:
        with Image.open(io.BytesIO(contents), formats=_FORMATS) as image:
            yield image
    except UnidentifiedImageError:
        raise InvalidArgumentError(f"Unknown image file format. One of {', '.join(_FORMATS)} is required") from None
    except (OSError, ValueError, SyntaxError, EOFError, IndexError, Image.DecompressionBombError) as error:
        raise InvalidArgumentError(f"Cannot decode the image: {error}") from None


def _own_channels(image: Any) -> int:
    if image.format == "GIF":
        return 3
    is_grey = image.mode in ("1", "L", "LA", "I;16")
    return (1 if is_grey else 3) + int(image.has_transparency_data)


def _pixels(image: Any, channels: int) -> Array:
    """[height, width, channels], of uint8, or of uint16 for a greyscale image of 16 bits."""
    if image.mode == "P":
        image = image.convert("RGBA")  # Pillow warns if a palette's transparency is dropped in one step.
    if image.mode != "I;16":
        return np.atleast_3d(np.array(image.convert(_MODES[channels])))
    grey = np.array(image)
    opaque = np.where(grey == image.info.get("transparency"), 0, 0xFFFF).astype(np.uint16)
    return np.stack([grey] * (3 if channels > 2 else 1) + [opaque] * (channels % 2 == 0), -1)


def _shrunk(image: Any, channels: int, ratio: int) -> Any:
    """The JPEG decoder itself can drop the colour and the fine detail."""
    size = (-(-image.width // ratio), -(-image.height // ratio))
    image.draft(_MODES[channels], (max(image.width // ratio, 1), max(image.height // ratio, 1)))
    return image if image.size == size else image.resize(size)


def _with_depth(pixels: Array, dtype: DType) -> Array:
    if dtype.is_floating:
        return pixels.astype(np.float32) * np.float32(1 / np.iinfo(pixels.dtype).max)
    if pixels.itemsize > dtype.size:
        return (pixels >> 8).astype(np.uint8)
    return pixels.astype(np.uint16) * np.uint16(257) if pixels.itemsize < dtype.size else pixels


@host_op("DecodeImage")
def decode_image(
    host: Host, contents: Array, *, rank: int, channels: int, dtype: DType, ratio: int = 1, frames: str = "all"
) -> Array:
    """With a `rank` of 0, a GIF has an axis of frames and other images have none."""
    from PIL import ImageSequence

    data = contents.item()
    with _opened(data) as image:
        channels = channels or _own_channels(image)
        if image.format == "PNG" and data[_PNG_BIT_DEPTH] == 16 and image.mode != "I;16" and dtype.size > 1:
            raise UnimplementedError("A colour PNG of 16 bits can only be decoded as uint8")
        if image.format == "GIF" and frames == "all":
            stack = np.stack([_pixels(frame, channels) for frame in ImageSequence.Iterator(image)])
        else:
            stack = _pixels(_shrunk(image, channels, ratio) if image.format == "JPEG" else image, channels)[None]
        rank = rank or (4 if image.format == "GIF" else 3)
    if rank == 3 and len(stack) > 1:
        raise InvalidArgumentError(f"The image has {len(stack)} frames; use decode_gif or decode_image")
    return _with_depth(stack if rank == 4 else stack[0], dtype)


@host_op("ImageShape")
def image_shape(host: Host, contents: Array) -> Array:
    with _opened(contents.item()) as image:
        return np.array([image.height, image.width, len(image.getbands())], np.int32)


def _encoded(pixels: Array, format: str, channels: tuple[int, ...], **options: Any) -> bytes:
    from PIL import Image

    if pixels.shape[2] not in channels or pixels.size == 0:
        message = f"A {format} must have pixels, with one of {channels} channels, but the shape is {list(pixels.shape)}"
        raise InvalidArgumentError(message)
    file = io.BytesIO()
    try:
        Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels).save(file, format, **options)
    except (OSError, ValueError) as error:
        raise InvalidArgumentError(f"Cannot encode the image: {error}") from None
    return file.getvalue()


def png(pixels: Array, compression: int = -1) -> bytes:
    if pixels.dtype != np.uint8 and (pixels.dtype != np.uint16 or pixels.shape[2] != 1):
        raise UnimplementedError("A PNG can be encoded from uint8, or from one channel of uint16")
    return _encoded(pixels, "PNG", tuple(_MODES), compress_level=compression)


@host_op("EncodePng")
def encode_png(host: Host, images: Array, *, compression: int) -> Array:
    files = np.empty(images.shape[:-3], object)
    for place in np.ndindex(files.shape):
        files[place] = png(images[place], compression)
    return files


@host_op("EncodeJpeg")
def encode_jpeg(
    host: Host, image: Array, quality: Array, *, subsample: bool = True, xmp: str = "", **options: Any
) -> Array:
    if not 0 <= quality <= 100:
        raise InvalidArgumentError(f"quality must be in [0, 100], but is {quality}")
    options |= {"quality": int(quality), "subsampling": "4:2:0" if subsample else "4:4:4", "xmp": xmp.encode()}
    return np.array(_encoded(image, "JPEG", (1, 3), **options), object)
