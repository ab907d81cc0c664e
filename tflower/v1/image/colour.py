"""Changing the values of pixels. Floats span [0, 1], and integers their type."""

import math
from collections.abc import Callable
from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import apply, wrap
from tflower.v1.ops.arrays import concat, shape
from tflower.v1.ops.elementwise import cast, saturate_cast
from tflower.v1.ops.products import tensordot
from tflower.v1.ops.random import random_uniform
from tflower.v1.ops.reductions import reduce_mean, reduce_sum

rgb_to_hsv, hsv_to_rgb = wrap("RGBToHSV", "images"), wrap("HSVToRGB", "images")
_LUMINANCE = (0.2989, 0.5870, 0.1140)


def convert_image_dtype(image: Any, dtype: Any, saturate: bool = False, name: str | None = None) -> Tensor:
    with name_scope(name, "convert_image", [image]) as scope:
        image = convert_to_tensor(image, name="image")
        old, new = image.dtype.base_dtype, dtypes.as_dtype(dtype).base_dtype
        if not (old.kind in "iuf" and new.kind in "iuf"):
            raise TypeError(f"An image has integers or floats, so {old.name} cannot become {new.name}")
        narrow = saturate_cast if saturate and new.is_integer else cast
        if old.is_integer and new.is_integer and old.max > new.max:
            image = narrow(image // ((old.max + 1) // (new.max + 1)), new)
        elif old.is_integer and new.is_integer:
            image = narrow(image, new) * ((new.max + 1) // (old.max + 1))
        elif old.is_integer:
            image = cast(image, new) * (1 / old.max)
        else:
            image = narrow(image * (new.max + 0.5) if new.is_integer else image, new)
        return apply("Identity", image, name=scope)


def _in_floats(image: Any, name: str, change: Callable[[Tensor], Tensor]) -> Tensor:
    with name_scope(name, values=[image]) as scope:
        image = convert_to_tensor(image, name="image")
        is_kept = image.dtype.base_dtype in (dtypes.float16, dtypes.float32)
        changed = change(image if is_kept else convert_image_dtype(image, dtypes.float32))
        return convert_image_dtype(changed, image.dtype, saturate=True, name=scope)


def adjust_brightness(image: Any, delta: Any) -> Tensor:
    return _in_floats(image, "adjust_brightness", lambda x: x + cast(delta, x.dtype))


def adjust_contrast(images: Any, contrast_factor: Any) -> Tensor:
    return _in_floats(images, "adjust_contrast", lambda x: apply("AdjustContrastv2", x, contrast_factor))


def adjust_hue(image: Any, delta: Any, name: str | None = None) -> Tensor:
    return _in_floats(image, name or "adjust_hue", lambda x: apply("AdjustHue", x, delta))


def adjust_saturation(image: Any, saturation_factor: Any, name: str | None = None) -> Tensor:
    return _in_floats(image, name or "adjust_saturation", lambda x: apply("AdjustSaturation", x, saturation_factor))


def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Tensor:
    if isinstance(gamma, int | float) and gamma < 0:
        raise ValueError(f"gamma must not be negative, but is {gamma}")
    return _in_floats(image, "adjust_gamma", lambda x: x**gamma * gain)


def _between(lower: float, upper: float, seed: int | None) -> Tensor:
    if not 0 <= lower < upper:
        raise ValueError(f"The bounds must satisfy 0 <= lower < upper, but are {lower} and {upper}")
    return random_uniform([], lower, upper, seed=seed)


def _within(max_delta: float, most: float, seed: int | None) -> Tensor:
    if not 0 <= max_delta <= most:
        raise ValueError(f"max_delta must be in [0, {most}], but is {max_delta}")
    return random_uniform([], -max_delta, max_delta, seed=seed)


def random_brightness(image: Any, max_delta: float, seed: int | None = None) -> Tensor:
    return adjust_brightness(image, _within(max_delta, float("inf"), seed))


def random_hue(image: Any, max_delta: float, seed: int | None = None) -> Tensor:
    return adjust_hue(image, _within(max_delta, 0.5, seed))


def random_contrast(image: Any, lower: float, upper: float, seed: int | None = None) -> Tensor:
    return adjust_contrast(image, _between(lower, upper, seed))


def random_saturation(image: Any, lower: float, upper: float, seed: int | None = None) -> Tensor:
    return adjust_saturation(image, _between(lower, upper, seed))


def adjust_jpeg_quality(image: Any, jpeg_quality: Any, dct_method: str = "", name: str | None = None) -> Tensor:
    """The image as it comes back from a JPEG file of this quality."""
    with name_scope(name, "adjust_jpeg_quality", [image]):
        image = convert_to_tensor(image, name="image")
        file = apply("EncodeJpegVariableQuality", convert_image_dtype(image, dtypes.uint8, True), jpeg_quality)
        pixels = apply("DecodeJpeg", file, channels=image.shape[-1].value, dct_method=dct_method)
        return convert_image_dtype(pixels, image.dtype, saturate=True)


def random_jpeg_quality(image: Any, min_jpeg_quality: int, max_jpeg_quality: int, seed: int | None = None) -> Tensor:
    if not 0 <= min_jpeg_quality < max_jpeg_quality <= 100:
        raise ValueError(f"The qualities {min_jpeg_quality} and {max_jpeg_quality} must rise within 0 to 100")
    return adjust_jpeg_quality(image, random_uniform([], min_jpeg_quality, max_jpeg_quality, dtypes.int32, seed))


def per_image_standardization(image: Any) -> Tensor:
    """Gives each image a mean of 0 and a variance of 1. The divisor has a floor, for images of one colour."""
    with name_scope("per_image_standardization", values=[image]) as scope:
        image, axes = cast(image, dtypes.float32), [-3, -2, -1]
        image.shape.with_rank_at_least(3)
        centered = image - reduce_mean(image, axes, True)
        deviation = apply("Sqrt", reduce_mean(centered * centered, axes, True))
        least = apply("Rsqrt", cast(apply("Prod", shape(image)[-3:], 0), dtypes.float32))
        return apply("RealDiv", centered, apply("Maximum", deviation, least), name=scope)


def _with_channels(images: Any, channels: int) -> Tensor:
    tensor = convert_to_tensor(images, name="images")
    if not tensor.shape.with_rank_at_least(1)[-1].is_compatible_with(channels):
        raise ValueError(f"The last dimension of the images must be {channels}, but their shape is {tensor.shape}")
    return tensor


def rgb_to_grayscale(images: Any, name: str | None = None) -> Tensor:
    return _in_floats(
        _with_channels(images, 3), name or "rgb_to_grayscale", lambda x: reduce_sum(x * _LUMINANCE, -1, True)
    )


def grayscale_to_rgb(images: Any, name: str | None = None) -> Tensor:
    return concat([_with_channels(images, 1)] * 3, -1, name or "grayscale_to_rgb")


def total_variation(images: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "total_variation", [images]):
        x = convert_to_tensor(images, name="images")
        steps = x[..., 1:, :, :] - x[..., :-1, :, :], x[..., 1:, :] - x[..., :-1, :]
        down, across = (reduce_sum(abs(step), [-3, -2, -1]) for step in steps)
        return down + across


def psnr(a: Any, b: Any, max_val: Any, name: str | None = None) -> Tensor:
    """The peak signal-to-noise ratio, in decibels."""
    with name_scope(name, "PSNR", [a, b]):
        a = convert_to_tensor(a, name="a")
        a, b, peak = (convert_image_dtype(x, dtypes.float32) for x in (a, b, cast(max_val, a.dtype)))
        error = reduce_mean(apply("SquaredDifference", a, b), [-3, -2, -1])
        return apply("Log", peak * peak / error) * (10 / math.log(10))


def _mixing(rows: list[list[float]]) -> Callable[[Any], Tensor]:
    """Each row gives one channel of the result."""

    def convert(images: Any) -> Tensor:
        x = convert_to_tensor(images, name="images")
        return tensordot(x, convert_to_tensor(rows, x.dtype.base_dtype), [[-1], [1]])

    return convert


_LUMA = [0.299, 0.587, 0.114]
rgb_to_yuv = _mixing([_LUMA, [-0.14714119, -0.28886916, 0.43601035], [0.61497538, -0.51496512, -0.10001026]])
yuv_to_rgb = _mixing([[1, 0, 1.13988303], [1, -0.394642334, -0.58062185], [1, 2.03206185, 0]])
rgb_to_yiq = _mixing([_LUMA, [0.59590059, -0.27455667, -0.32134392], [0.2115, -0.52273617, 0.31119955]])
yiq_to_rgb = _mixing([[1, 0.95598634, 0.6208248], [1, -0.27201283, -0.64720424], [1, -1.10674021, 1.70423049]])
