"""Sampling images at computed places: crops of boxes, and projective transforms."""

from collections.abc import Callable
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.compiler.ops.common.layouts import CHANNELS_LAST
from tflower.compiler.ops.common.rounding import round_half_away, unfused
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.image.resizing import counting, image_size, interpolate
from tflower.runtime.dtypes import DType, float32, int64

_BOXES = "boxes: float32, box_ind: int32"


def _pixel(place: Value) -> Value:
    return core.convert(place, int64)


class _Crops(NamedTuple):
    """The image, row and column of each pixel of each crop. They broadcast to [boxes, height, width]."""

    image: Value
    y: Value
    x: Value
    inside: Value  # With an axis for the channels.

    @classmethod
    def of(
        cls, shape: Shape, boxes: Value, owners: Value, size: Shape, method: str, ratio_first: bool = False
    ) -> "_Crops":
        """Rounding decides if a box's last pixel is inside, and one of TensorFlow's kernels divides `ratio_first`."""
        core.require(method in ("bilinear", "nearest"), "method must be 'bilinear' or 'nearest', not '{}'", method)
        core.require((shape[1] > 0) & (shape[2] > 0), "Image dimensions must be positive, but are {}", shape)
        boxes = core.conform(boxes, [owners.shape[0], 4], "boxes has the shape {}, but box_index needs {}")
        core.require_in_range(owners, shape[0], "box_index")
        places, inside = [], core.constant(True)
        for axis in (0, 1):
            start, end = (core.expand_dims(core.pick(boxes, side + axis, 1), 1) for side in (0, 2))
            last, steps = core.scalar(shape[1 + axis] - 1, float32), core.scalar(size[axis] - 1, float32)
            step = (end - start) * (last / steps) if ratio_first else (end - start) * last / steps
            spread = unfused(start * last) + unfused(counting(size[axis]) * step)
            place = core.expand_dims(core.select(steps > 0, spread, 0.5 * (start + end) * last), 2 - axis)
            places.append(place)
            inside = inside & (place >= 0) & (place <= last)
        return cls(core.expand_dims(owners, 1, 2), places[0], places[1], core.expand_dims(inside, 3))

    def nearest(self) -> list[Value]:
        return [self.image, _pixel(round_half_away(self.y)), _pixel(round_half_away(self.x))]

    def corners(self) -> list[list[Value]]:
        """Top left, top right, bottom left, bottom right."""
        sides = (core.floor, core.ceil)
        return [[self.image, _pixel(row(self.y)), _pixel(column(self.x))] for row in sides for column in sides]

    def fractions(self) -> list[Value]:
        return [core.expand_dims(place - core.floor(place), 3) for place in (self.y, self.x)]

    def gradient(self, gradient: Value, channels: Dim) -> Value:
        shape = [*self.inside.shape[:3], channels]
        return core.select(self.inside, core.conform(gradient, shape, "grads has the shape {}, but must be {}"), 0)


@op("CropAndResize", f"image: T, {_BOXES}, crop_size: int32 -> crops: float32", ranks=(4, 2, 1, 1))
def crop_and_resize(
    image: Value,
    boxes: Value,
    owners: Value,
    size: Value,
    *,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Value:
    crops = _Crops.of(image.shape, boxes, owners, image_size(size), method)
    if method == "nearest":
        pixels = core.convert(core.gather(image, crops.nearest()), float32)
    else:
        a, b, c, d = (core.convert(core.gather(image, corner), float32) for corner in crops.corners())
        down, right = crops.fractions()
        pixels = interpolate(interpolate(a, b, right), interpolate(c, d, right), down)
    return core.select(crops.inside, pixels, extrapolation_value)


@op("CropAndResizeGradImage", f"grads: float32, {_BOXES}, image_size: int32 -> output: T", ranks=(4, 2, 1, 1))
def crop_and_resize_image_grad(
    gradient: Value, boxes: Value, owners: Value, sizes: Value, *, T: DType, method: str = "bilinear"
) -> Value:
    shape = CHANNELS_LAST.shape(sizes, 4)
    crops = _Crops.of(shape, boxes, owners, gradient.shape[1:3], method)
    gradient, total = crops.gradient(gradient, shape[3]), core.zeros(shape, float32)
    if method == "nearest":
        return core.convert(core.scatter(total, crops.nearest(), gradient, "sum"), T)
    down, right = crops.fractions()
    weights = [row * column for row in (1 - down, down) for column in (1 - right, right)]
    for corner, weight in zip(crops.corners(), weights):
        total = core.scatter(total, corner, core.select(crops.inside, gradient * weight, 0), "sum")
    return core.convert(total, T)


@op("CropAndResizeGradBoxes", f"grads: float32, image: T, {_BOXES} -> output: float32", ranks=(4, 4, 2, 1))
def crop_and_resize_boxes_grad(gradient: Value, image: Value, boxes: Value, owners: Value) -> Value:
    crops = _Crops.of(image.shape, boxes, owners, gradient.shape[1:3], "bilinear", ratio_first=True)
    gradient = crops.gradient(gradient, image.shape[3])
    a, b, c, d = (core.convert(core.gather(image, corner), float32) for corner in crops.corners())
    down, right = crops.fractions()
    starts, ends = [], []
    for axis, slope in ((1, interpolate(c - a, d - b, right)), (2, interpolate(b - a, d - c, down))):
        steps = core.scalar(gradient.shape[axis] - 1, float32)
        along = core.select(steps > 0, counting(gradient.shape[axis]) / steps, 0.5)
        pull = core.reduce(gradient * slope, "sum", [3 - axis, 3]) * core.scalar(image.shape[axis] - 1, float32)
        starts.append(core.reduce(pull * (1 - along), "sum", [1]))
        ends.append(core.reduce(pull * along, "sum", [1]))
    return core.stack(starts + ends, 1)


def _reflected(place: Value, length: Value) -> Value:
    rest = core.remainder(place, 2 * length)
    below = core.select(rest < -length, rest + 2 * length, -rest - 1)
    return core.select(place < 0, below, core.select(rest >= length, 2 * length - rest - 1, rest))


def _wrapped(place: Value, length: Value) -> Value:
    """TensorFlow counts the turns in `length - 1` but takes them off in `length`."""
    turns = core.floor(core.abs_(place) / core.maximum(length - 1, 1))
    above = core.select(place > length - 1, place - length * turns, place)
    return core.select(place < 0, place + length * (turns + 1), above)


_FILL_MODES: dict[str, Callable[[Value, Value], Value]] = {
    "REFLECT": _reflected,
    "WRAP": _wrapped,
    "NEAREST": lambda place, _: place,
}


def _brought_inside(place: Value, size: Dim, fill_mode: str) -> Value:
    if fill_mode == "CONSTANT":
        return place
    core.require(fill_mode in _FILL_MODES, "Invalid fill_mode '{}'", fill_mode)
    length = core.scalar(size, float32)
    return core.clamp(_FILL_MODES[fill_mode](place, length), 0, length - 1)


_TRANSFORM = "images: dtype, transforms: float32, output_shape: int32"


@op("ImageProjectiveTransform", "images: dtype, transforms: float32 -> transformed_images: dtype", ranks=(4, 2))
@op("ImageProjectiveTransformV2", f"{_TRANSFORM} -> transformed_images: dtype", ranks=(4, 2, 1))
@op("ImageProjectiveTransformV3", f"{_TRANSFORM}, fill_value: float32 -> transformed_images: dtype", ranks=(4, 2, 1, 0))
def projective_transform(
    images: Value,
    transforms: Value,
    size: Value | None = None,
    fill: Value | None = None,
    *,
    interpolation: str,
    fill_mode: str = "CONSTANT",
) -> Value:
    """A transform is the first eight entries of the matrix that takes an output pixel to the input."""
    core.require(interpolation in ("NEAREST", "BILINEAR"), "Invalid interpolation '{}'", interpolation)
    batch, height, width, _ = images.shape
    core.agree(transforms.shape[1:], [8], "A transform has the shape {}, but must be {}")
    transforms = core.broadcast_to(transforms, [batch, 8])
    rows, columns = (height, width) if size is None else image_size(size)
    entries = [core.expand_dims(core.pick(transforms, i, 1), 1, 2) for i in range(8)]
    row, column = core.expand_dims(counting(rows), 1), counting(columns)
    x, y, depth = (unfused(entries[i] * column) + unfused(entries[i + 1] * row) for i in (0, 3, 6))
    depth += 1
    x = _brought_inside((x + entries[2]) / depth, width, fill_mode)
    y = _brought_inside((y + entries[5]) / depth, height, fill_mode)
    blank = core.zeros((), images.dtype) if fill is None else core.convert(fill, images.dtype)

    def read(y: Value, x: Value) -> Value:
        inside = (y >= 0) & (y < core.scalar(height, float32)) & (x >= 0) & (x < core.scalar(width, float32))
        pixels = core.gather(images, [core.iota([batch, 1, 1]), _pixel(y), _pixel(x)])
        return core.select(core.expand_dims(inside, 3), pixels, blank)

    if interpolation == "NEAREST":
        result = read(round_half_away(y), round_half_away(x))
    else:
        top, left = core.floor(y), core.floor(x)
        down, right = core.expand_dims(y - top, 3), core.expand_dims(x - left, 3)
        a, b, c, d = (core.convert(read(top + i, left + j), float32) for i in (0, 1) for j in (0, 1))
        result = core.convert(_mix(_mix(a, b, right), _mix(c, d, right), down), images.dtype)
    return core.select(core.expand_dims(core.equal(depth, 0), 3), blank, result)


def _mix(a: Value, b: Value, fraction: Value) -> Value:
    """`interpolate` with TensorFlow's roundings, since the result may be cut to an integer."""
    return unfused((1 - fraction) * a) + unfused(fraction * b)
