"""Edges in an image, and the structural similarity of two."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope, raw
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import apply, sizes_of
from tflower.v1.image.colour import convert_image_dtype
from tflower.v1.ops import arrays
from tflower.v1.ops.elementwise import cast
from tflower.v1.ops.reductions import reduce_mean

_SCALE_POWERS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)  # From Wang, Simoncelli and Bovik's paper.


def image_gradients(image: Any) -> tuple[Tensor, Tensor]:
    """The differences down and to the right; zero in the last row and column."""
    x = convert_to_tensor(image)
    x.shape.assert_has_rank(4)
    down = arrays.pad(x[:, 1:] - x[:, :-1], [[0, 0], [0, 1], [0, 0], [0, 0]])
    return down, arrays.pad(x[:, :, 1:] - x[:, :, :-1], [[0, 0], [0, 0], [0, 1], [0, 0]])


def _filtered(x: Tensor, kernels: Any) -> Tensor:
    """Each channel by each of the kernels, which are [height, width, count]."""
    tiled = arrays.tile(convert_to_tensor(kernels[:, :, None], x.dtype.base_dtype), [1, 1, sizes_of(x)[-1], 1])
    return apply("DepthwiseConv2dNative", x, tiled, strides=[1, 1, 1, 1], padding="VALID")


def sobel_edges(image: Any) -> Any:
    x, down = convert_to_tensor(image), np.outer([-1.0, 0, 1], [1, 2, 1])
    padded = arrays.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    return arrays.reshape(_filtered(padded, np.stack([down, down.T], -1)), [*sizes_of(x), 2])


def _prepared(img1: Any, img2: Any, max_val: Any) -> tuple[Tensor, Tensor, Tensor, list[Any]]:
    """Both as NHWC float32, the peak in that scale, and the sizes of the batch."""
    a, b = convert_to_tensor(img1), convert_to_tensor(img2)
    a.shape.with_rank_at_least(3)[-3:].assert_is_compatible_with(b.shape[-3:])
    a, b, peak = (convert_image_dtype(x, dtypes.float32) for x in (a, b, cast(max_val, a.dtype)))
    a, b = a + arrays.zeros_like(b), b + arrays.zeros_like(a)
    sizes = sizes_of(a)
    return arrays.reshape(a, [-1, *sizes[-3:]]), arrays.reshape(b, [-1, *sizes[-3:]]), peak, sizes[:-3]


def _similarity(a: Tensor, b: Tensor, peak: Tensor, size: int, sigma: float, k1: float, k2: float) -> list[Tensor]:
    """For each window and channel: the whole measure, and its part for contrast and structure."""
    if any(side is not None and side < size for side in a.shape.as_list()[1:3]):
        raise ValueError(f"Images of shape {a.shape} are smaller than the filter, of size {size}")
    bell = np.exp(-((np.arange(size) - (size - 1) / 2) ** 2) / (2 * sigma**2))
    window = np.outer(bell, bell)[..., None] / bell.sum() ** 2
    mean_a, mean_b, product, squares = (_filtered(x, window) for x in (a, b, a * b, a * a + b * b))
    across, within, c1, c2 = 2 * mean_a * mean_b, mean_a**2 + mean_b**2, (k1 * peak) ** 2, (k2 * peak) ** 2
    structure = (2 * product - across + c2) / (squares - within + c2)
    return [(across + c1) / (within + c1) * structure, structure]


def ssim(
    img1: Any,
    img2: Any,
    max_val: Any,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> Any:
    with name_scope(None, "SSIM", [img1, img2]):
        a, b, peak, batch = _prepared(img1, img2, max_val)
        whole, _ = _similarity(a, b, peak, filter_size, filter_sigma, k1, k2)
        means = reduce_mean(whole if return_index_map else reduce_mean(whole, [1, 2]), -1)
        return arrays.reshape(means, [*batch, *sizes_of(means)[1:]])


def ssim_multiscale(
    img1: Any,
    img2: Any,
    max_val: Any,
    power_factors: Sequence[float] = _SCALE_POWERS,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Any:
    with name_scope(None, "MS-SSIM", [img1, img2]):
        a, b, peak, batch = _prepared(img1, img2, max_val)
        factors: list[Any] = []
        for scale, power in enumerate(power_factors, 1):
            whole, structure = _similarity(a, b, peak, filter_size, filter_sigma, k1, k2)
            factors.append(raw.Relu(reduce_mean(whole if scale == len(power_factors) else structure, [1, 2])) ** power)
            a, b = (apply("AvgPool", x, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="SAME") for x in (a, b))
        return arrays.reshape(reduce_mean(math.prod(factors), 1), batch)
