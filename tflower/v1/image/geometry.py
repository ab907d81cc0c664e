"""Flipping, cropping, padding and resizing an image [height, width, channels], or a batch of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tflower.compiler.frontend.graph import (
    Tensor,
    constant_value,
    convert_to_tensor,
    get_default_graph,
    name_scope,
    raw,
)
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import apply, either, sizes_of, wrap
from tflower.v1.ops.arrays import concat, expand_dims, pad, reshape, shape, squeeze
from tflower.v1.ops.elementwise import cast, maximum, minimum
from tflower.v1.ops.random import random_uniform

resize_bilinear, resize_bicubic, resize_nearest_neighbor = (
    wrap(op_type, "images size", align_corners=False, late={"half_pixel_centers": False})
    for op_type in ("ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor")
)
resize_area = wrap("ResizeArea", "images size", align_corners=False)


class ResizeMethod:
    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = range(4)


_RESIZERS = (resize_bilinear, resize_nearest_neighbor, resize_bicubic, resize_area)
_METHODS = dict(zip([*range(4), "bilinear", "nearest", "bicubic", "area"], _RESIZERS * 2))


def as_image(image: Any) -> Tensor:
    """As in TensorFlow, a tensor of unknown rank is taken for one image."""
    tensor = convert_to_tensor(image, name="image")
    if tensor.shape.rank is None:
        return apply("EnsureShape", tensor, shape=[None] * 3)
    if tensor.shape.rank not in (3, 4):
        raise ValueError(f"An image must have 3 dimensions, or a batch of them 4, but the shape is {tensor.shape}")
    return tensor


def _height_and_width(image: Tensor) -> list[Any]:
    return sizes_of(image)[-3:-1]


def _sides(image: Tensor) -> Tensor:
    """A constant if both are known, so that the sizes that are computed from them are known too."""
    return convert_to_tensor(_height_and_width(image), dtypes.int32)


def _around(image: Tensor, rows: Any, columns: Any, other: Any) -> list[Any]:
    """Something for each axis of an image or a batch."""
    return [other, rows, columns, other][4 - len(image.shape) :]


def _checked(image: Tensor, condition: Any, message: str) -> Tensor:
    """Fails now if the condition is known to be false, and else when the graph runs."""
    known = constant_value(convert_to_tensor(condition))
    if known is None:
        with get_default_graph().control_dependencies([raw.Assert(condition, [message])]):
            return apply("Identity", image)
    if not known:
        raise ValueError(message)
    return image


def _flip(image: Any, axis: int, default_name: str) -> Tensor:
    with name_scope(default_name, values=[image]):
        return apply("ReverseV2", as_image(image), [axis])


def flip_up_down(image: Any) -> Tensor:
    return _flip(image, -3, "flip_up_down")


def flip_left_right(image: Any) -> Tensor:
    return _flip(image, -2, "flip_left_right")


def _sometimes(flip: Callable[[Any], Tensor], image: Any, seed: int | None) -> Tensor:
    with name_scope(f"random_{flip.__name__}", values=[image]) as scope:
        image = as_image(image)
        draws = random_uniform([*sizes_of(image)[:-3], 1, 1, 1], seed=seed)
        is_flipped = draws < 0.5 if image.shape.rank == 3 else draws > 0.5  # TensorFlow's two rules.
        return apply("SelectV2", is_flipped, flip(image), image, name=scope)


def random_flip_up_down(image: Any, seed: int | None = None) -> Tensor:
    return _sometimes(flip_up_down, image, seed)


def random_flip_left_right(image: Any, seed: int | None = None) -> Tensor:
    return _sometimes(flip_left_right, image, seed)


def transpose(image: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "transpose", [image]) as scope:
        image = as_image(image)
        return apply("Transpose", image, [1, 0, 2] if image.shape.rank == 3 else [0, 2, 1, 3], name=scope)


def rot90(image: Any, k: Any = 1, name: str | None = None) -> Tensor:
    """Turns anticlockwise. Steps and an order of axes are computed from `k`, so that it may be a tensor."""
    with name_scope(name, "rot90", [image, k]) as scope:
        image, turns = as_image(image), convert_to_tensor(k, dtypes.int32, "k") % 4
        steps = raw.GatherV2([[1, 1], [1, -1], [-1, -1], [-1, 1]], turns, 0)
        flipped = image[..., :: steps[0], :: steps[1], :]
        height, width = _height_and_width(image)
        is_odd = apply("Equal", turns % 2, 1)
        pixels = apply("SelectV2", is_odd, reshape(transpose(flipped), [-1]), reshape(flipped, [-1]))
        sides = apply("SelectV2", is_odd, [width, height], [height, width])
        return apply("Reshape", pixels, concat([shape(image)[:-3], sides, shape(image)[-1:]], 0), name=scope)


def random_crop(value: Any, size: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    with name_scope(name, "random_crop", [value, size]) as scope:
        value, size = convert_to_tensor(value, name="value"), convert_to_tensor(size, dtypes.int32, "size")
        room = shape(value) - size
        value = _checked(value, apply("All", room >= 0, 0), "random_crop needs value.shape >= size")
        draws = random_uniform(shape(size), 0, dtypes.int32.max, dtypes.int32, seed)
        return apply("Slice", value, draws % maximum(room + 1, 1), size, name=scope)


def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    with name_scope("crop_to_bounding_box", values=[image]):
        image = as_image(image)
        height, width = _height_and_width(image)
        for side, size, offset, target in (
            ("height", height, offset_height, target_height),
            ("width", width, offset_width, target_width),
        ):
            fits = (offset >= 0) & (target > 0) & (offset + target <= size)
            image = _checked(image, fits, f"The box must have a positive {side} and lie within the image's")
        return apply(
            "Slice",
            image,
            _around(image, offset_height, offset_width, 0),
            _around(image, target_height, target_width, -1),
        )


def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    with name_scope("pad_to_bounding_box", values=[image]):
        image = as_image(image)
        height, width = _height_and_width(image)
        rows = [offset_height, target_height - offset_height - height]
        columns = [offset_width, target_width - offset_width - width]
        for side, (before, after) in (("height", rows), ("width", columns)):
            image = _checked(image, (before >= 0) & (after >= 0), f"The image must lie within the target {side}")
        return _with_sides(pad(image, _around(image, rows, columns, [0, 0])), target_height, target_width)


def _with_sides(image: Tensor, *sides: Any) -> Tensor:
    """Sizes that cancel out of a sum are not seen by the graph, so it is told."""
    height, width = (constant_value(convert_to_tensor(side)) for side in sides)
    image.set_shape(_around(image, height, width, None))
    return image


def central_crop(image: Any, central_fraction: float) -> Tensor:
    if not 0 < central_fraction <= 1:
        raise ValueError(f"central_fraction must be within (0, 1], but is {central_fraction}")
    with name_scope("central_crop", values=[image]):
        image = as_image(image)
        sides = cast(_sides(image), dtypes.float64)
        margins = cast((sides - sides * central_fraction) / 2, dtypes.int32)
        kept = _sides(image) - 2 * margins
        return crop_to_bounding_box(image, margins[0], margins[1], kept[0], kept[1])


def resize_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Tensor:
    """Cuts or fills each side evenly."""
    with name_scope("resize_image_with_crop_or_pad", values=[image]):
        image, target = as_image(image), convert_to_tensor([target_height, target_width], dtypes.int32)
        sides = _sides(image)
        cut, filled, kept = maximum((sides - target) // 2, 0), maximum((target - sides) // 2, 0), minimum(sides, target)
        cropped = crop_to_bounding_box(image, cut[0], cut[1], kept[0], kept[1])
        return pad_to_bounding_box(cropped, filled[0], filled[1], target_height, target_width)


def _fitted(image: Tensor, size: Tensor) -> Tensor:
    """The largest height and width within `size` that keep the image's proportions, before rounding."""
    sides: Tensor = cast(_sides(image), dtypes.float32)
    return sides * apply("Min", cast(size, dtypes.float32) / sides, 0)


def _resized(images: Tensor, size: Tensor, method: Any, align_corners: bool) -> Tensor:
    if method not in _METHODS:
        raise ValueError(f"The resize method {method!r} is not implemented")
    resize: Callable[[Tensor], Tensor] = partial(_METHODS[method], size=size, align_corners=align_corners)
    return resize(images) if images.shape.rank == 4 else squeeze(resize(expand_dims(images, 0)), [0])


def resize_images(
    images: Any,
    size: Any,
    method: Any = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """Gives float32, except by nearest neighbours and when the size is known to stay."""
    with name_scope(name, "resize", [images, size]):
        if convert_to_tensor(images).shape.rank is None:
            raise ValueError("'images' contains no shape: give it with set_shape")
        images, size = as_image(images), convert_to_tensor(size, dtypes.int32, "size")
        if not size.shape.is_compatible_with([2]):
            raise ValueError(f"'size' must be a height and a width, but is {size!r}")
        if preserve_aspect_ratio:
            size = cast(apply("Round", _fitted(images, size)), dtypes.int32)
        if (known := constant_value(size)) is not None and known.tolist() == images.shape.as_list()[-3:-1]:
            return apply("Identity", images)
        return _resized(images, size, method, align_corners)


def resize_image_with_pad(
    image: Any, target_height: Any, target_width: Any, method: Any = ResizeMethod.BILINEAR, align_corners: bool = False
) -> Tensor:
    with name_scope("resize_image_with_pad", values=[image]):
        image = as_image(image)
        sides, target = cast(_sides(image), dtypes.float32), cast([target_height, target_width], dtypes.float32)
        fitted = sides / apply("Max", sides / target, 0)
        margins = maximum(cast(apply("Floor", (target - fitted) / 2), dtypes.int32), 0)
        resized = _resized(image, cast(fitted, dtypes.int32), method, align_corners)
        return pad_to_bounding_box(resized, margins[0], margins[1], target_height, target_width)


def extract_image_patches(
    images: Any,
    ksizes: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    sizes: Any = None,
) -> Tensor:
    ksizes = either(ksizes=ksizes, sizes=sizes)
    return apply("ExtractImagePatches", images, ksizes=ksizes, strides=strides, rates=rates, padding=padding, name=name)


def extract_patches(images: Any, sizes: Any, strides: Any, rates: Any, padding: str, name: str | None = None) -> Tensor:
    return extract_image_patches(images, sizes, strides, rates, padding, name)
