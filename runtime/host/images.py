"""Decoding and encoding image files."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import DataLossError, InvalidArgumentError
from tflower.runtime.formats.images import bmp, gif, jpeg, png, webp
from tflower.runtime.formats.images.pillow import pillow
from tflower.runtime.host.common.table import Host, host_op


@contextmanager
def _trying_to(action: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, LookupError, struct.error, DataLossError) as error:
        raise InvalidArgumentError(f"Cannot {action} the image: {error}") from None


def _decode(data: bytes, channels: int, dtype: DType, is_animated: bool, jpeg_options: dict[str, Any]) -> Array:
    if data.startswith(jpeg.SIGNATURE):
        return jpeg.decode(data, channels, **jpeg_options)
    if data.startswith(png.SIGNATURE):
        return png.decode(data, channels, bits=8 if dtype.size == 1 else 16)
    if data.startswith(gif.SIGNATURE):
        return gif.decode(data, channels, is_animated=is_animated)
    if data.startswith(bmp.SIGNATURE):
        return bmp.decode(data, channels)
    if webp.is_webp(data):
        return webp.decode(data, channels, is_animated=is_animated)
    raise InvalidArgumentError("Unknown image file format. One of JPEG, PNG, GIF, BMP, WebP is required")


@host_op("DecodeImage")
def decode_image(
    host: Host, contents: Array, *, rank: int, channels: int, dtype: DType, frames: str = "all", **jpeg_options: Any
) -> Array:
    """With a `rank` of 0, there is an axis of frames if the format has them."""
    with _trying_to("decode"):
        pixels = _decode(contents.item(), channels, dtype, frames == "all", jpeg_options)
    if (rank, pixels.ndim) == (3, 4) and len(pixels) > 1:
        raise InvalidArgumentError(f"The image has {len(pixels)} frames; use decode_gif or decode_image")
    if rank and rank != pixels.ndim:
        pixels = pixels[None] if rank == 4 else pixels[0]
    if dtype.is_floating:
        return pixels.astype(np.float32) * np.float32(1 / np.iinfo(pixels.dtype).max)
    return pixels.astype(np.uint16) << 8 if pixels.itemsize < dtype.size else pixels


@host_op("DecodeAndCropJpeg")
def decode_and_crop(host: Host, contents: Array, window: Array, *, channels: int, **options: Any) -> Array:
    with _trying_to("decode"):
        return jpeg.decode_window(contents.item(), channels, window.tolist(), **options)


@host_op("ImageShape")
def image_shape(host: Host, contents: Array) -> Array:
    with _trying_to("decode"):
        return np.array(jpeg.stored_shape(contents.item()), np.int32)


def as_png(pixels: Array, compression: int = -1) -> bytes:
    with _trying_to("encode"):
        return png.encode(pixels, compression)


@host_op("EncodePng")
def encode_png(host: Host, images: Array, *, compression: int) -> Array:
    files = np.empty(images.shape[:-3], object)
    for place in np.ndindex(files.shape):
        files[place] = as_png(images[place], compression)
    return files


@host_op("EncodeJpeg")
def encode_jpeg(
    host: Host, image: Array, quality: Array, *, subsample: bool = True, xmp: str = "", **options: Any
) -> Array:
    if not 0 <= quality <= 100:
        raise InvalidArgumentError(f"quality must be in [0, 100], but is {quality}")
    if image.shape[2] not in (1, 3) or image.size == 0:
        raise InvalidArgumentError(f"A JPEG must have pixels, of 1 or 3 channels, but the shape is {list(image.shape)}")
    options |= {"quality": int(quality), "subsampling": "4:2:0" if subsample else "4:4:4", "xmp": xmp.encode()}
    file = io.BytesIO()
    with _trying_to("encode"):
        pillow().fromarray(image[:, :, 0] if image.shape[2] == 1 else image).save(file, "JPEG", **options)
    return np.array(file.getvalue(), object)
