"""Weights as 8-bit integers, their *levels*, and the scales that turn those back into weights."""

from functools import partial

import numpy as np

from tflower.compiler.core.primitives import SHORT_RUN
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array

TOP = 127
"""The highest level of a weight, and of an input in a short sum."""
_MOST_IN_SHORT_SUM = dtypes.int16.max // TOP - 2 * SHORT_RUN
"""For its weights of one sign together. Rounding may add up to one level to each."""
_ELEMENTS_AT_A_TIME = 1 << 18


def weight_levels(weights: Array, axes: range) -> tuple[Array, Array]:
    """As int8, and the scales, of which each serves all the elements along `axes`."""
    scales = _largest(weights, axes) / np.float32(TOP)
    levels = _divided(weights, scales)
    return np.rint(levels, out=levels).astype(np.int8), scales


def column_levels(weights: Array, depth: int, has_short_sums: bool) -> tuple[Array, Array]:
    """The same for each column of a product. The first `depth` axes are summed, and end with words and their parts."""
    levels, scales = np.empty(weights.shape, np.int8), np.empty(weights.shape[depth:], np.float32)
    step = max(_ELEMENTS_AT_A_TIME * weights.shape[-1] // weights.size, 64)
    for first in range(0, weights.shape[-1], step):
        some = np.s_[..., first : first + step]
        part = weights[some].reshape(-1, *scales[some].shape)
        (scales[some],) = _largest(part, range(1)) / np.float32(TOP)
        if has_short_sums:
            scales[some] *= np.maximum(_largest_short_sum(_divided(part, scales[some])) / _MOST_IN_SHORT_SUM, 1)
        levels[some] = _rounded_without_bias(_divided(part, scales[some])).reshape(levels[some].shape)
    return levels, scales


def _rounded_without_bias(exact: Array) -> Array:
    """Inputs seldom have a mean of zero, so the errors along the first axis are made to cancel.

    That moves only the few weights that lie nearly halfway between two levels.
    """
    levels: Array = np.rint(exact)
    shift = np.float32(0)
    for _ in range(2):
        shift = np.clip(shift + (exact - levels).mean(0), -0.25, 0.25)
        levels = np.rint(exact + shift)
    return levels


def _largest(weights: Array, axes: range) -> Array:
    combine = partial(np.ufunc.reduce, axis=tuple(axes), keepdims=True)
    largest: Array = np.maximum(combine(np.maximum, weights), -combine(np.minimum, weights))
    return largest


def _largest_short_sum(columns: Array) -> Array:
    """The most that the weights of one sign come to, among those that share a short sum."""
    terms = columns.reshape(-1, SHORT_RUN, 2, 2, *columns.shape[1:])  # [run, step, half, byte, ...]
    largest: Array = (np.abs(terms).sum((1, 3)) + np.abs(terms.sum((1, 3)))).max((0, 1)) / 2
    return largest


def _divided(weights: Array, scales: Array) -> Array:
    quotients: Array = weights / np.where(scales < np.finfo(np.float32).tiny, 1, scales)
    return quotients
