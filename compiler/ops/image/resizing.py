"""Resizing images. Every method is separable: it says which pixels of one axis make each new one, and their weights."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.compiler.ops.common.extents import quotient
from tflower.compiler.ops.common.rounding import round_half_away, unfused
from tflower.compiler.ops.common.table import op
from tflower.runtime.dtypes import float32, int64

_RESIZE = "images: T, size: int32 -> resized_images: float32"
_GRADIENT = "grads: float32, original_image: T -> output: T"
_CUBIC_STEPS = 1024  # TensorFlow looks cubic weights up in a table of this many.


def interpolate(a: Value, b: Value, fraction: Value) -> Value:
    return a + (b - a) * fraction


def counting(count: Dim) -> Value:
    return core.convert(core.iota([count]), float32)


def image_size(size: Value) -> Shape:
    sizes = core.dims(size)
    core.require(len(sizes) == 2, "size must be a height and a width, but is {}", sizes)
    core.require((sizes[0] > 0) & (sizes[1] > 0), "The output dimensions must be positive, but are {}", sizes)
    return tuple(sizes)


class _Taps(NamedTuple):
    """For each new pixel, a row of old pixels and a row of their weights. Positions may lie outside the image."""

    positions: Value
    weights: Value


class _Grid(NamedTuple):
    """Where the pixels of a resized axis fall on the old one."""

    old: Dim
    new: Dim
    align_corners: bool
    half_pixel_centers: bool

    def scale(self) -> Value:
        message = "If half_pixel_centers is true, align_corners must be false"
        core.require(not (self.align_corners and self.half_pixel_centers), message)
        core.require(self.old > 0, "An image must not be empty")
        fewer = core.choose(self.new > 1, 1, 0) if self.align_corners else 0
        return core.scalar(self.old - fewer, float32) / core.scalar(self.new - fewer, float32)

    def centers(self) -> Value:
        if self.half_pixel_centers:
            return unfused((counting(self.new) + 0.5) * self.scale()) - 0.5
        return unfused(counting(self.new) * self.scale())

    def nearest(self) -> Value:
        places = unfused((counting(self.new) + (0.5 if self.half_pixel_centers else 0.0)) * self.scale())
        places = round_half_away(places) if self.align_corners else core.floor(places)
        return core.minimum(core.convert(places, int64), self.old - 1)

    def around(self, first: int, count: Dim) -> tuple[Value, Value]:
        """Rows of `count` old pixels, from `first` after the one before each center; and how far on the center is."""
        centers = core.expand_dims(self.centers(), 1)
        return core.convert(core.floor(centers), int64) + core.iota([count]) + first, centers - core.floor(centers)

    def linear(self) -> _Taps:
        positions, fraction = self.around(0, 2)
        return _Taps(positions, core.concat([1 - fraction, fraction], 1))

    def cubic(self) -> _Taps:
        positions, fraction = self.around(-1, 4)
        distances = core.abs_(core.round_(fraction * _CUBIC_STEPS) / _CUBIC_STEPS - (counting(4) - 1))
        if not self.half_pixel_centers:
            return _Taps(positions, _keys_cubic(distances, -0.75))
        return _normalized(positions, _keys_cubic(distances), self.old)

    def area(self) -> _Taps:
        scale = self.scale()
        starts, ends = (core.expand_dims(unfused((counting(self.new) + side) * scale), 1) for side in (0, 1))
        pixels = core.floor(starts) + counting(quotient(self.old, core.larger(self.new - 1, 1)) + 2)
        covered = core.maximum(core.minimum(pixels + 1, ends) - core.maximum(pixels, starts), 0)
        return _Taps(core.convert(pixels, int64), covered / scale)


def _normalized(positions: Value, weights: Value, size: Dim) -> _Taps:
    """The taps inside the image share the weight of those outside."""
    weights = core.select((positions >= 0) & (positions < size), weights, 0)
    total = core.reduce(weights, "sum", [1], keep_dims=True)
    return _Taps(positions, core.select(core.abs_(total) > 1e-35, weights / total, 0))


def _keys_cubic(x: Value, a: float = -0.5) -> Value:
    return core.select(x < 1, ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a)


def _mitchell_cubic(x: Value) -> Value:
    return core.select(x < 1, (7 / 6 * x - 2) * x * x + 8 / 9, ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9)


def _lanczos(radius: int, x: Value) -> Value:
    angle = x * math.pi
    return core.select(x <= 1e-3, 1, radius * core.sin(angle) * core.sin(angle / radius) / (angle * angle))


_KERNELS: dict[str, tuple[float, Callable[[Value], Value]]] = {  # Each one's radius, and its value within that.
    **{f"lanczos{radius}": (radius, partial(_lanczos, radius)) for radius in (1, 3, 5)},
    "gaussian": (1.5, lambda x: core.exp(x * x * -2)),
    "box": (1, lambda x: (core.convert(x < 0.5, float32) + core.convert(x <= 0.5, float32)) / 2),
    "triangle": (1, lambda x: 1 - x),
    "keyscubic": (2, _keys_cubic),
    "mitchellcubic": (2, _mitchell_cubic),
}


def _kernel_taps(old: Dim, new: Dim, scale: Value, shift: Value, kernel_type: str, antialias: bool) -> _Taps:
    core.require(kernel_type.lower() in _KERNELS, "Unrecognized kernel type '{}'", kernel_type)
    core.require(scale > 0, "The scale must be positive")
    radius, kernel = _KERNELS[kernel_type.lower()]
    step = 1 / scale
    stretch = core.maximum(step, 1) if antialias else core.constant(1, float32)
    count = core.minimum(core.ceil(stretch * radius) * 2 + 1, core.scalar(old, float32))
    centers = core.expand_dims(unfused((counting(new) + 0.5) * step) - unfused(step * shift), 1)
    first = core.maximum(core.ceil(centers - stretch * radius - 0.5), 0)
    pixels = first + counting(core.as_dim(core.convert(count, int64)))
    distances = core.abs_((pixels + 0.5 - centers) * (1 / stretch))
    counts = (distances < radius) & (centers >= 0) & (centers <= core.scalar(old, float32))
    return _normalized(core.convert(pixels, int64), core.select(counts, kernel(distances), 0), old)


def _resample(images: Value, rows: _Taps, columns: _Taps) -> Value:
    images = core.convert(images, float32)
    for axis, (positions, weights) in ((1, rows), (2, columns)):
        pixels = core.gather(images, [positions], axis)
        weights = core.broadcast(weights, pixels.shape, [axis, axis + 1])
        images = core.reduce(core.select(core.equal(weights, 0), 0, pixels * weights), "sum", [axis + 1])
    return images


def _sum_into(gradient: Value, axis: int, size: Dim, positions: Value, weights: Value | None = None) -> Value:
    """The transpose of a gather along `axis`."""
    terms = core.move_axis(gradient, axis, 0)
    rest = terms.shape[1:]
    if weights is not None:
        terms = core.expand_dims(terms, 1) * core.expand_dims(weights, 2, 3, 4)
    total = core.scatter(core.zeros([size, *rest], terms.dtype), [core.clamp(positions, 0, size - 1)], terms, "sum")
    return core.move_axis(total, 0, axis)


def _resample_transposed(gradient: Value, original: Value, rows: _Taps, columns: _Taps) -> Value:
    shape = (original.shape[0], *gradient.shape[1:3], original.shape[3])
    gradient = core.conform(core.convert(gradient, float32), shape, "A gradient of shape {} should have the shape {}")
    gradient = _sum_into(_sum_into(gradient, 1, original.shape[1], *rows), 2, original.shape[2], *columns)
    return core.convert(gradient, original.dtype)


def _grids(old: Shape, new: Shape, align_corners: bool, half_pixel_centers: bool) -> list[_Grid]:
    return [_Grid(*sizes, align_corners, half_pixel_centers) for sizes in zip(old, new)]


@op("ResizeBilinear", _RESIZE, ranks=(4, 1))
def resize_bilinear(
    images: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    rows, columns = _grids(images.shape[1:3], image_size(size), align_corners, half_pixel_centers)
    images = core.convert(images, float32)
    for axis, grid in ((2, columns), (1, rows)):
        centers = grid.centers()
        if grid.old != grid.new:
            sides = (core.convert(side(centers), int64) for side in (core.floor, core.ceil))
            before, after = (core.gather(images, [side], axis) for side in sides)
            images = interpolate(before, after, core.broadcast(centers - core.floor(centers), before.shape, [axis]))
    return images


def resize_in_fixed_point(images: Value, size: Value, bits: int, *placement: bool) -> Value:
    """Bilinearly, for integers: a fraction has so many bits, and a quotient is cut towards zero."""
    rows, columns = _grids(images.shape[1:3], image_size(size), *placement)
    one = 1 << bits

    def neighbours(x: Value, axis: int, grid: _Grid) -> tuple[Value, Value, Value]:
        centers = grid.centers()
        before, after = (core.gather(x, [core.convert(side(centers), int64)], axis) for side in (core.floor, core.ceil))
        fraction = core.convert((centers - core.floor(centers)) * float(one), int64)
        return before, after - before, core.broadcast(fraction, before.shape, [axis])

    pixels = core.convert(core.convert(images, float32), int64)  # TensorFlow widens a qint32 by way of a float.
    left, step, fraction = neighbours(pixels, 2, columns)
    top, step, fraction = neighbours(left * one + step * fraction, 1, rows)
    return core.convert(core.divide(top + core.divide(step, one) * fraction + one // 2, one), images.dtype)


@op("ResizeBilinearGrad", _GRADIENT, ranks=(4, 4))
def resize_bilinear_grad(
    gradient: Value, original: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    grids = _grids(original.shape[1:3], gradient.shape[1:3], align_corners, half_pixel_centers)
    return _resample_transposed(gradient, original, *map(_Grid.linear, grids))


@op("ResizeNearestNeighbor", "images: T, size: int32 -> resized_images: T", ranks=(4, 1))
def resize_nearest(
    images: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    rows, columns = _grids(images.shape[1:3], image_size(size), align_corners, half_pixel_centers)
    return core.gather(images, [core.expand_dims(rows.nearest(), 1), columns.nearest()], 1)


@op("ResizeNearestNeighborGrad", "grads: T, size: int32 -> output: T", ranks=(4, 1))
def resize_nearest_grad(
    gradient: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    for axis, grid in enumerate(_grids(image_size(size), gradient.shape[1:3], align_corners, half_pixel_centers), 1):
        gradient = _sum_into(gradient, axis, grid.old, grid.nearest())
    return gradient


@op("ResizeBicubic", _RESIZE, ranks=(4, 1))
def resize_bicubic(
    images: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    grids = _grids(images.shape[1:3], image_size(size), align_corners, half_pixel_centers)
    return _resample(images, *map(_Grid.cubic, grids))


@op("ResizeBicubicGrad", _GRADIENT, ranks=(4, 4))
def resize_bicubic_grad(
    gradient: Value, original: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    grids = _grids(original.shape[1:3], gradient.shape[1:3], align_corners, half_pixel_centers)
    return _resample_transposed(gradient, original, *map(_Grid.cubic, grids))


@op("ResizeArea", _RESIZE, ranks=(4, 1))
def resize_area(images: Value, size: Value, *, align_corners: bool = False) -> Value:
    return _resample(images, *map(_Grid.area, _grids(images.shape[1:3], image_size(size), align_corners, False)))


def _scaled_taps(old: Shape, new: Shape, scale: Value, shift: Value, kernel_type: str, antialias: bool) -> list[_Taps]:
    scale, shift = (core.conform(x, [2], "A scale or a translation of shape {} must be {}") for x in (scale, shift))
    return [
        _kernel_taps(old[axis], new[axis], core.pick(scale, axis), core.pick(shift, axis), kernel_type, antialias)
        for axis in (0, 1)
    ]


@op(
    "ScaleAndTranslate",
    "images: T, size: int32, scale: float32, translation: float32 -> resized_images: float32",
    ranks=(4, 1, 1, 1),
)
def scale_and_translate(
    images: Value, size: Value, scale: Value, shift: Value, *, kernel_type: str = "lanczos3", antialias: bool = True
) -> Value:
    return _resample(images, *_scaled_taps(images.shape[1:3], image_size(size), scale, shift, kernel_type, antialias))


@op(
    "ScaleAndTranslateGrad",
    "grads: T, original_image: T, scale: float32, translation: float32 -> output: T",
    ranks=(4, 4, 1, 1),
)
def scale_and_translate_grad(
    gradient: Value,
    original: Value,
    scale: Value,
    shift: Value,
    *,
    kernel_type: str = "lanczos3",
    antialias: bool = True,
) -> Value:
    taps = _scaled_taps(original.shape[1:3], gradient.shape[1:3], scale, shift, kernel_type, antialias)
    return _resample_transposed(gradient, original, *taps)
