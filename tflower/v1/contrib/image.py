"""`tf.contrib.image`: rotating, shifting and warping images."""

from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope, raw
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import apply, known_rank, sizes_of
from tflower.v1.ops import arrays
from tflower.v1.ops.elementwise import cast, range_

__all__ = [
    "angles_to_projective_transforms", "compose_transforms", "dense_image_warp", "flat_transforms_to_matrices",
    "matrices_to_flat_transforms", "rotate", "transform", "translate", "translations_to_projective_transforms",
]  # fmt: skip


def _batched(images: Any) -> tuple[Tensor, tuple[Any, ...]]:
    """The images as NHWC, and the index that takes the added axes away again."""
    x = convert_to_tensor(images, name="images")
    rank = known_rank(x, "Transforming images")
    if rank not in (2, 3, 4):
        raise TypeError("Images should have rank between 2 and 4.")
    return (x, (...,)) if rank == 4 else (x[None], (0,)) if rank == 3 else (x[None, ..., None], (0, ..., 0))


def _rows(transforms: Any, width: int) -> Any:
    return arrays.reshape(convert_to_tensor(transforms, dtypes.float32), [-1, width])


def transform(
    images: Any, transforms: Any, interpolation: str = "NEAREST", output_shape: Any = None, name: str | None = None
) -> Tensor:
    """Each transform is the first eight entries of the matrix that takes a point of the result to one of the image."""
    with name_scope(name, "transform", [images, transforms]):
        x, unbatched = _batched(images)
        sides = sizes_of(x)[1:3] if output_shape is None else output_shape
        y = apply("ImageProjectiveTransformV2", x, _rows(transforms, 8), sides, interpolation=interpolation.upper())
        return y[unbatched]


def angles_to_projective_transforms(angles: Any, image_height: Any, image_width: Any, name: Any = None) -> Tensor:
    with name_scope(name, "angles_to_projective_transforms", [angles]):
        angles = _rows(angles, 1)
        cos, sin, zero = raw.Cos(angles), raw.Sin(angles), arrays.zeros_like(angles)
        x, y = (image_width - 1) / 2, (image_height - 1) / 2  # The centre, which stays in its place.
        return arrays.concat([cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y, zero, zero], 1)


def rotate(images: Any, angles: Any, interpolation: str = "NEAREST", name: str | None = None) -> Tensor:
    with name_scope(name, "rotate", [images, angles]):
        height, width = (cast(side, dtypes.float32) for side in sizes_of(_batched(images)[0])[1:3])
        return transform(images, angles_to_projective_transforms(angles, height, width), interpolation)


def translations_to_projective_transforms(translations: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "translations_to_projective_transforms", [translations]):
        x, y = arrays.split(_rows(translations, 2), 2, 1)
        zero, one = arrays.zeros_like(x), arrays.ones_like(x)
        return arrays.concat([one, zero, -x, zero, one, -y, zero, zero], 1)


def translate(images: Any, translations: Any, interpolation: str = "NEAREST", name: str | None = None) -> Tensor:
    with name_scope(name, "translate", [images, translations]):
        return transform(images, translations_to_projective_transforms(translations), interpolation)


def flat_transforms_to_matrices(transforms: Any) -> Any:
    return arrays.reshape(arrays.pad(_rows(transforms, 8), [[0, 0], [0, 1]], constant_values=1), [-1, 3, 3])


def matrices_to_flat_transforms(transform_matrices: Any) -> Any:
    entries = _rows(transform_matrices, 9)
    return entries[:, :8] / entries[:, 8:]


def compose_transforms(*transforms: Any) -> Any:
    product, *others = map(flat_transforms_to_matrices, transforms)
    for matrices in others:
        product = product @ matrices
    return matrices_to_flat_transforms(product)


def dense_image_warp(image: Any, flow: Any, name: str = "dense_image_warp") -> Any:
    """Each pixel is interpolated at its own place less its `flow`, which is along the height and the width."""
    with name_scope(name, values=[image, flow]):
        image, flow = convert_to_tensor(image), convert_to_tensor(flow)
        _, height, width, _ = sizes_of(image)
        corners, shares = [], []
        for axis, (places, size) in enumerate([(range_(height)[:, None], height), (range_(width), width)]):
            wanted = cast(places, flow.dtype) - flow[..., axis]
            first = raw.Minimum(raw.Maximum(0, raw.Floor(wanted)), cast(size - 2, flow.dtype))
            corners.append(cast(first, dtypes.int32))
            shares.append(cast(raw.Minimum(raw.Maximum(0, wanted - first), 1), image.dtype)[..., None])
        batch = arrays.zeros_like(corners[0]) + range_(sizes_of(image)[0])[:, None, None]

        def along_width(row: Tensor) -> Any:
            left, right = (apply("GatherNd", image, arrays.stack([batch, row, corners[1] + n], -1)) for n in (0, 1))
            return left + shares[1] * (right - left)

        top, bottom = along_width(corners[0]), along_width(corners[0] + 1)
        return top + shares[0] * (bottom - top)
