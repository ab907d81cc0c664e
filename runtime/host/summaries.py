"""Serialised `Summary` messages."""

import sys
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tflower.runtime import dtypes, protos
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.host.audio import wav
from tflower.runtime.host.common.table import Host, host_op
from tflower.runtime.host.images import as_png


def _summary(values: Iterable[Any]) -> Array:
    return np.array(protos.Summary(value=list(values)).SerializeToString(), object)


def _text(tag: bytes) -> str:
    return tag.decode(errors="replace")


def parsed(message: Any, data: bytes) -> Any:
    try:
        return message.FromString(data)
    except DecodeError:
        raise InvalidArgumentError(f"Could not parse an input as a {message.DESCRIPTOR.name}") from None


@host_op("ScalarSummary")
def scalar_summary(host: Host, tags: Array, values: Array) -> Array:
    if tags.shape != values.shape:
        raise InvalidArgumentError(
            f"tags and values are not the same shape: {list(tags.shape)} != {list(values.shape)}"
        )
    return _summary({"tag": _text(tag), "simple_value": float(value)} for tag, value in zip(tags.flat, values.flat))


@cache
def _bucket_limits() -> Array:
    """TensorFlow's buckets, each a tenth wider than the one nearer to zero."""
    positive = [1e-12]
    while (limit := positive[-1] * 1.1) < 1e20:
        positive.append(limit)
    positive.append(sys.float_info.max)
    return np.array([*(-limit for limit in reversed(positive)), 0, *positive])


@host_op("HistogramSummary")
def histogram_summary(host: Host, tag: Array, values: Array) -> Array:
    name, values, limits = _text(tag.item()), values.astype(np.float64).ravel(), _bucket_limits()
    if not np.isfinite(values).all():
        raise InvalidArgumentError(
            f"{'Nan' if np.isnan(values).any() else 'Infinity'} in summary histogram for: {name}"
        )
    counts = np.bincount(np.searchsorted(limits[:-1], values, "right"), minlength=len(limits))
    listed = (counts > 0) | np.append(counts[1:] > 0, True)  # A run of empty buckets is told by its last.
    histogram = {
        "min": values.min(initial=limits[-1]),
        "max": values.max(initial=limits[0]),
        "num": values.size,
        "sum": values.sum(),
        "sum_squares": values @ values,
        "bucket_limit": limits[listed],
        "bucket": counts[listed],
    }
    return _summary([{"tag": name, "histo": histogram}])


def _numbered(tag: Array, kind: str, batch: Array, most: int) -> Iterator[tuple[str, Array]]:
    for number, element in enumerate(batch[:most]):
        yield f"{_text(tag.item())}/{kind}" + (f"/{number}" if most > 1 else ""), element


def _as_uint8(image: Array, bad_color: Array) -> Array:
    """The largest value becomes 255; or if any is negative, zero becomes 128."""
    if image.dtype == np.uint8:
        return image
    image = image.astype(np.float32)
    is_sound = np.isfinite(image).all(-1, keepdims=True)
    image = np.where(is_sound, image, np.float32(0))
    largest, (reach, zero) = np.abs(image).max(), (127, 128) if image.min() < 0 else (255, 0)
    scale = np.float32(0) if largest < 1e-6 else reach / largest
    return np.where(is_sound, image * scale + zero, bad_color[: image.shape[2]]).astype(np.uint8)


@host_op("ImageSummary")
def image_summary(host: Host, tag: Array, images: Array, bad_color: Array, *, most: int) -> Array:
    _, height, width, depth = images.shape
    if depth not in (1, 3, 4) or not height * width or bad_color.ndim != 1 or len(bad_color) < depth:
        message = "Images need pixels of 1, 3 or 4 channels, and a bad_color for them, but their shape is"
        raise InvalidArgumentError(f"{message} {list(images.shape)}")
    facts = {"height": height, "width": width, "colorspace": depth}
    return _summary(
        {"tag": name, "image": {**facts, "encoded_image_string": as_png(_as_uint8(image, bad_color))}}
        for name, image in _numbered(tag, "image", images, most)
    )


@host_op("AudioSummary")
def audio_summary(host: Host, tag: Array, clips: Array, sample_rate: Array, *, most: int) -> Array:
    if clips.ndim not in (2, 3) or not 0 < sample_rate < np.inf:
        raise InvalidArgumentError(f"Cannot summarise audio of shape {list(clips.shape)} at the rate {sample_rate}")
    clips, rate = np.atleast_3d(clips), float(sample_rate)
    facts = {
        "sample_rate": rate,
        "length_frames": clips.shape[1],
        "num_channels": clips.shape[2],
        "content_type": "audio/wav",
    }
    return _summary(
        {"tag": name, "audio": {**facts, "encoded_audio_string": wav(clip, max(round(rate), 1))}}
        for name, clip in _numbered(tag, "audio", clips, most)
    )


@host_op("TensorSummary")
def tensor_summary(host: Host, tag: Array, x: Array, metadata: Array) -> Array:
    tensor = {
        "dtype": dtypes.as_dtype(x.dtype).as_datatype_enum,
        "tensor_shape": {"dim": [{"size": size} for size in x.shape]},
        **({"string_val": list(x.flat)} if x.dtype == object else {"tensor_content": x.tobytes()}),
    }
    about = parsed(protos.SummaryMetadata, metadata.item())
    return _summary([{"tag": _text(tag.item()), "tensor": tensor, "metadata": about}])


@host_op("MergeSummary")
def merge_summaries(host: Host, *summaries: Array) -> Array:
    values = [value for array in summaries for data in array.flat for value in parsed(protos.Summary, data).value]
    seen = set()
    for value in values:
        if value.tag and value.tag in seen:
            raise InvalidArgumentError(f"Duplicate tag {value.tag} found in summary inputs")
        seen.add(value.tag)
    return _summary(values)
