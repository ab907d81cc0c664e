"""Colour spaces and adjustments."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.table import op
from tflower.runtime.dtypes import float32


def _planes(images: Value) -> list[Value]:
    core.require(images.rank >= 1, "An image must have an axis of channels, but is a scalar")
    images = core.conform(images, [*images.shape[:-1], 3], "An image of shape {} must have 3 channels, as in {}")
    return [core.pick(core.widen(images), channel, -1) for channel in range(3)]


def _image(planes: list[Value], like: Value) -> Value:
    return core.convert(core.stack(planes, -1), like.dtype)


def _hue_spread_value(images: Value) -> tuple[Value, Value, Value]:
    """The hue in turns, the distance between the strongest and the weakest channel, and the strongest."""
    red, green, blue = _planes(images)
    value = core.maximum(core.maximum(red, green), blue)
    spread = value - core.minimum(core.minimum(red, green), blue)
    cool = core.select(core.equal(green, value), (blue - red) / spread + 2, (red - green) / spread + 4)
    hue = core.select(spread > 0, core.select(core.equal(red, value), (green - blue) / spread, cool) / 6, 0)
    return core.select(hue < 0, hue + 1, hue), spread, value


def _saturation(spread: Value, value: Value) -> Value:
    return core.select(value > 0, spread / value, 0)


def _rgb(hue: Value, spread: Value, value: Value) -> list[Value]:
    sixths = hue * 6
    strengths = core.abs_(sixths - 3) - 1, 2 - core.abs_(sixths - 2), 2 - core.abs_(sixths - 4)
    return [value - spread * (1 - core.clamp(strength, 0, 1)) for strength in strengths]


@op("RGBToHSV", "images: T -> output: T")
def rgb_to_hsv(images: Value) -> Value:
    hue, spread, value = _hue_spread_value(images)
    return _image([hue, _saturation(spread, value), value], images)


@op("HSVToRGB", "images: T -> output: T")
def hsv_to_rgb(images: Value) -> Value:
    hue, saturation, value = _planes(images)
    return _image(_rgb(hue, saturation * value, value), images)


@op("AdjustHue", "images: T, delta: float32 -> output: T", ranks=(None, 0))
def adjust_hue(images: Value, delta: Value) -> Value:
    hue, spread, value = _hue_spread_value(images)
    hue += core.convert(delta, hue.dtype)
    return _image(_rgb(hue - core.floor(hue), spread, value), images)


@op("AdjustSaturation", "images: T, scale: float32 -> output: T", ranks=(None, 0))
def adjust_saturation(images: Value, scale: Value) -> Value:
    hue, spread, value = _hue_spread_value(images)
    saturation = core.clamp(_saturation(spread, value) * core.convert(scale, hue.dtype), 0, 1)
    return _image(_rgb(hue, saturation * value, value), images)


@op("AdjustContrastv2", "images: T, contrast_factor: float32 -> output: T", ranks=(None, 0))
def adjust_contrast(images: Value, factor: Value) -> Value:
    core.require(images.rank >= 3, "An image must have at least 3 dimensions, but has the shape {}", images.shape)
    wide = core.widen(images)
    pixels = core.scalar(core.product(images.shape[-3:-1]), wide.dtype)
    mean = core.reduce(wide, "sum", [-3, -2], keep_dims=True) / pixels
    return core.convert((wide - mean) * core.convert(factor, wide.dtype) + mean, images.dtype)


@op(
    "AdjustContrast",
    "images: T, contrast_factor: float32, min_value: float32, max_value: float32 -> output: float32",
    ranks=(None, 0, 0, 0),
)
def adjust_contrast_within(images: Value, factor: Value, low: Value, high: Value) -> Value:
    return core.clamp(adjust_contrast(core.convert(images, float32), factor), low, high)
