"""Parts of pictures: random crops, glimpses, and boxes drawn for people to see."""

import numpy as np

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Trait, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.rounding import double, single, unfused
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.random import distributions as random
from tflower.compiler.ops.random.philox import Stream, unsigned
from tflower.runtime.dtypes import bool_, float32, int64, uint64

_Pair = tuple[float, ...]
_GIVEN = "image_size: T, bounding_boxes: float32"
_CROP = "begin: T, size: T, bboxes: float32"
_RATIOS, _AREAS = (0.75, 1.33), (0.05, 1.0)
_COLOURS = [  # Red, green, blue and opacity.
    (1, 1, 0, 1), (0, 0, 1, 1), (1, 0, 0, 1), (0, 1, 0, 1), (0.5, 0, 0.5, 1),
    (0.5, 0.5, 0, 1), (0.5, 0, 0, 1), (0, 0, 0.5, 1), (0, 1, 1, 1), (1, 0, 1, 1),
]  # fmt: skip


def _nearest(x: Value) -> Value:
    return core.convert(core.round_(x), int64)


def _crop_size(ratio: Value, height: Value, width: Value, areas: _Pair, word: Value) -> list[Value]:
    """A height and a width of about this ratio, whether they are acceptable, and whether the word was used up."""
    least, most = (share * single(width) * single(height) for share in areas)

    def across(rows: Value) -> Value:
        return _nearest(single(rows) * ratio)

    lowest, highest = (_nearest(core.sqrt(area / ratio)) for area in (least, most))
    widest = core.convert((double(width) + (0.5 - 1e-7)) / double(ratio), int64)
    widest -= core.convert(across(widest) > width, int64)
    highest = core.minimum(core.select(across(highest) > width, widest, highest), height)
    rows = core.minimum(lowest, highest) + word % core.maximum(highest - lowest + 1, 1)
    rows += core.convert(single(rows * across(rows)) < least, int64)
    rows -= core.convert(single(rows * across(rows)) > most, int64)
    columns = across(rows)
    area = single(rows * columns)
    fits = (area >= least) & (area <= most) & (rows > 0) & (rows <= height) & (columns > 0) & (columns <= width)
    return [rows, columns, fits, lowest < highest]


def _covers(crop: Value, boxes: Value, share: Value) -> Value:
    """Whether the crop holds this share of some box. All are [top, left, bottom, right], in pixels."""

    def area(first: Value, last: Value) -> Value:
        return single(core.reduce(core.maximum(last - first, 0), "product", [-1]))

    (first, last), (start, end) = ([core.slice_axis(x, -1, at, 2) for at in (0, 2)] for x in (boxes, crop))
    whole, common = area(first, last), area(core.maximum(first, start), core.minimum(last, end))
    return core.reduce((whole >= 1) & (common / whole >= share), "max")


def _distorted_box(
    stream: Stream,
    size: Value,
    boxes: Value,
    covered: Value,
    ratios: _Pair,
    areas: _Pair,
    attempts: int,
    or_image: bool,
) -> list[Value]:
    """The first random crop that covers enough of a box, or else the whole picture. These are TensorFlow's crops."""
    core.require(len(ratios) == 2 and min(ratios) > 0, "aspect_ratio_range must be two positive numbers")
    core.require(len(areas) == 2 and 0 < min(areas) <= max(areas) <= 1, "area_range must be two numbers in (0, 1]")
    core.require(attempts > 0, "max_attempts must be positive, but is {}", attempts)
    core.require((covered >= 0) & (covered <= 1), "min_object_covered must be between 0 and 1")
    wide = core.convert(core.conform(size, [3], "image_size has shape {}, but must have {}"), int64)
    height, width = core.pick(wide, 0), core.pick(wide, 1)
    extents.require_sizes([height, width], "image_size")
    boxes = core.reshape(core.refine(boxes, (None, None, 4)), [core.product(boxes.shape[:2]), 4])
    core.require(core.reduce((boxes >= 0) & (boxes <= 1), "min"), "All bounding box coordinates must be in [0, 1]")
    count = boxes.shape[0]
    core.require(or_image or count > 0, "There are no bounding boxes, and use_image_if_no_bounding_boxes is not set")
    scale, whole = single(core.stack([height, width] * 2)), core.stack([height * 0, width * 0, height, width])
    (pixels,) = core.cond(
        core.same_size(count, 0), lambda: [core.expand_dims(whole, 0)], lambda: [core.convert(boxes * scale, int64)]
    )

    def attempt(number: Value, position: Value, *_: Value) -> list[Value]:
        def word() -> Value:
            return core.convert(stream.word(position), int64)

        spread = float(np.ptp(np.array(ratios, np.float32)))
        ratio = unfused(random.fraction(stream.word(position)) * spread) + min(ratios)
        position += 1
        rows, columns, fits, was_used = _crop_size(ratio, height, width, areas, word())
        position += core.convert(was_used, uint64)
        corner = []
        for room in (height - rows, width - columns):
            corner.append(word() % core.maximum(room, 1))
            position += core.convert(fits & (room > 0), uint64)
        crop = core.stack([*corner, corner[0] + rows, corner[1] + columns])
        is_found = fits & _covers(crop, pixels, covered)
        return [number + 1, position, is_found, core.select(is_found, crop, whole)]

    start = [core.constant(0), unsigned(0), core.constant(False, bool_), whole]
    crop = core.while_loop(lambda number, _, is_found, __: (number < attempts) & ~is_found, attempt, start)[3]
    first, last = (core.slice_axis(crop, 0, at, 2) for at in (0, 2))
    begin, extent = core.pad(first, [0], [3]), core.pad(last - first, [0], [3], core.constant(-1))
    return [*(core.convert(x, size.dtype) for x in (begin, extent)), core.reshape(single(crop) / scale, [1, 1, 4])]


@op("SampleDistortedBoundingBox", f"{_GIVEN} -> {_CROP}", ranks=(1, 3), traits=Trait.READS)
@op(
    "SampleDistortedBoundingBoxV2",
    f"{_GIVEN}, min_object_covered: float32 -> {_CROP}",
    ranks=(1, 3, 0),
    traits=Trait.READS,
)
def distorted_box(
    size: Value,
    boxes: Value,
    covered: Value | None = None,
    *,
    seed: int = 0,
    seed2: int = 0,
    min_object_covered: float = 0.1,
    aspect_ratio_range: _Pair = _RATIOS,
    area_range: _Pair = _AREAS,
    max_attempts: int = 100,
    use_image_if_no_bounding_boxes: bool = False,
) -> list[Value]:
    covered = core.constant(min_object_covered, float32) if covered is None else covered
    limits = aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    return _distorted_box(Stream.of_node(seed, seed2, max(max_attempts, 0)), size, boxes, covered, *limits)


@op(
    "StatelessSampleDistortedBoundingBox",
    f"{_GIVEN}, min_object_covered: float32, seed: Tseed -> {_CROP}",
    ranks=(1, 3, 0, 1),
)
def distorted_box_from_seed(
    size: Value,
    boxes: Value,
    covered: Value,
    seed: Value,
    *,
    aspect_ratio_range: _Pair = _RATIOS,
    area_range: _Pair = _AREAS,
    max_attempts: int = 100,
    use_image_if_no_bounding_boxes: bool = False,
) -> list[Value]:
    limits = aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    return _distorted_box(Stream.from_seed(seed), size, boxes, covered, *limits)


def _noise(images: Value, shape: tuple[Dim, ...], kind: str) -> Value:
    """It stays within the range of each picture; Gaussian noise has the mean and deviation of each channel."""
    if kind == "zero":
        return core.constant(0, float32)
    stream, axes = Stream.of_node(0, 0, core.product(shape)), [1, 2, 3] if kind == "uniform" else [1, 2]
    low, high = (core.reduce(images, end, axes, keep_dims=True) for end in ("min", "max"))
    if kind == "uniform":
        return low + random.uniform(stream, shape, float32) * (high - low)
    count = core.scalar(core.product(images.shape[1:3]), float32)
    mean = core.reduce(images, "sum", axes, keep_dims=True) / count
    variance = core.reduce((images - mean) * (images - mean), "sum", axes, keep_dims=True) / count
    return core.clamp(mean + random.normal(stream, shape, float32) * core.sqrt(variance), low, high)


def _define_glimpse(name: str, always_centres: bool) -> None:
    """In the second version, only an offset that is centred and normalised names the middle of the glimpse."""

    @op(name, "input: float32, size: int32, offsets: float32 -> glimpse: float32", ranks=(4, 1, 2), traits=Trait.READS)
    def glimpse(
        images: Value,
        size: Value,
        offsets: Value,
        *,
        centered: bool = True,
        normalized: bool = True,
        uniform_noise: bool = True,
        noise: str = "uniform",
    ) -> Value:
        core.require(noise in ("", "uniform", "gaussian", "zero"), "There is no noise '{}'", noise)
        core.require(not uniform_noise or noise in ("", "uniform"), "uniform_noise contradicts the noise '{}'", noise)
        batch, *old, channels = images.shape
        core.require(core.product(old) > 0, "The pictures must not be empty, but have the shape {}", images.shape)
        new = extents.sizes(core.conform(size, [2]), "The size")
        offsets = core.conform(offsets, (batch, 2), "The offsets have shape {}, but must have {}")
        shape, halves = (batch, *new, channels), always_centres or (normalized and centered)
        positions, inside = [], []
        for axis in (0, 1):
            whole, start = core.scalar(old[axis], float32), core.pick(offsets, axis, 1)
            start = unfused(start * whole) if normalized else start
            if centered:
                start = (start / 2 if halves else start) + whole / 2
            if halves:
                start -= core.scalar(new[axis], float32) / 2
            corner = core.convert(core.clamp(start, -(2.0**40), 2.0**40), int64)
            positions.append(core.expand_dims(corner, 1, 2) + core.iota(shape[:3], axis + 1))
            inside.append((positions[-1] >= 0) & (positions[-1] < old[axis]))
        seen = core.gather(images, [core.iota(shape[:3], 0), *positions])
        filling = _noise(images, shape, noise or ("uniform" if uniform_noise else "gaussian"))
        return core.select(core.expand_dims(inside[0] & inside[1], -1), seen, filling)


_define_glimpse("ExtractGlimpse", always_centres=True)
_define_glimpse("ExtractGlimpseV2", always_centres=False)


@op("DrawBoundingBoxes", "images: T, boxes: float32 -> output: T", ranks=(4, 3))
@op("DrawBoundingBoxesV2", "images: T, boxes: float32, colors: float32 -> output: T", ranks=(4, 3, 2))
def draw_boxes(images: Value, boxes: Value, colours: Value | None = None) -> Value:
    """The boxes take the colours in turn, and a later one covers an earlier one."""
    batch, height, width, depth = images.shape
    is_picture = core.same_size(depth, 1) | core.same_size(depth, 3) | core.same_size(depth, 4)
    core.require(is_picture, "A picture has 1, 3 or 4 channels, not {}", depth)
    boxes = core.refine(core.conform(boxes, (batch, *boxes.shape[1:])), (None, None, 4))
    table = core.slice_axis(core.constant(_COLOURS, float32), 1, 0, depth)
    table = core.select(core.equal(core.scalar(depth), 1), 1, table)  # Grey pictures get white boxes.
    if colours is not None:

        def chosen() -> list[Value]:
            core.require(colours.shape[1] >= depth, "The colours must have at least {} channels", depth)
            return [core.slice_axis(colours, 1, 0, depth)]

        (table,) = core.cond(colours.shape[0] > 0, chosen, lambda: [table])
    shape, within, on_edge = (batch, height, width, boxes.shape[1]), [], []
    for axis in (0, 1):
        scaled = (core.pick(boxes, at, 2) * core.scalar(shape[axis + 1] - 1, float32) for at in (axis, axis + 2))
        first, last = (core.expand_dims(core.convert(end, int64), 1, 2) for end in scaled)
        place = core.iota(shape, axis + 1)
        within.append((place >= first) & (place <= last))
        on_edge.append(core.equal(place, first) | core.equal(place, last))
    is_drawn = within[0] & within[1] & (on_edge[0] | on_edge[1])
    top = core.reduce(core.select(is_drawn, core.iota(shape, 3), -1), "max", [3])
    ink = core.reshape(core.gather(table, [core.maximum(top, 0) % table.shape[0]]), images.shape)
    return core.select(core.expand_dims(top >= 0, -1), core.convert(ink, images.dtype), images)
