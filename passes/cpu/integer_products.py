"""A product with 8-bit weights, as a product of integers that no sum can saturate.

The other operand is quantised as the program runs, with a scale for each row or image. Where the target adds products
of bytes to 32 bits, it gets 8 bits, and a zero point if it may be negative. Older x86 processors add them to 16 bits.
There an operand that is never negative gets 7 bits, and each column's scale keeps those *short sums* in range. In
all other cases 16 bits cost no more, and then nearly all the error is the weights'.

    %y = dot %x, %w : f32[8, 64]    ->    %q = <x as levels, two or four to an element> : i32[8, 16]
                                          %n = dot %q, %levels {pairs = true} : i32[8, 64]
                                          %y = <n times the scales of its row and its column>
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import viewed
from tflower.compiler.core.emission import emit
from tflower.compiler.ir.nodes import Op, Value
from tflower.passes.cpu.weight_levels import TOP, column_levels
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array

FEWEST_CHANNELS = 8
_COLOURS = 3
"""Channels that are enough for a convolution in bytes, since they nearly fill a word."""
_SMALLEST_RANGE = 1e-30


class _Levels(NamedTuple):
    """An input is `(level - zero) * scale`, with a scale and a zero for each place along some leading axes."""

    words: Value
    scales: Value
    zeros: Value | None = None


def product_in_int8(op: Op, weights: Array, byte_products: str) -> Value | None:
    """`byte_products` is the target's."""
    a, depth = op.operand, op.attrs["depth"]
    window = a.defined_by(p.WINDOW)
    x, kept = (window.operand, 1) if window else (a, a.rank - depth)
    top = min(dtypes.int16.max, dtypes.int32.max // (TOP * math.prod(weights.shape[:depth])))
    has_room = top > 4 * TOP  # The sum, and the share of the zero point, must both fit.
    kind = byte_products if has_room and (byte_products != "short" or _suits_short_sums(x)) else ""
    fewest = _COLOURS if window and kind in ("signed", "unsigned") else FEWEST_CHANNELS
    if not 0 < depth < weights.ndim or weights.shape[depth - 1] < fewest or top < TOP:
        return None
    if window and not (window.attrs["axis"] == 1 and depth == len(window.attrs["strides"]) + 1 == x.rank - 1):
        return None
    count, run = 4 if kind else 2, p.SHORT_RUN if kind == "short" else 1
    size = -(-weights.shape[depth - 1] // (count * run)) * run
    words, row_scales, zeros = _input_levels(x, kept, size, kind, top)
    if window:
        words = emit(p.WINDOW, [words], words.dtype, [*a.shape[:-1], words.shape[-1]], **window.attrs)
    levels, column_scales = column_levels(_in_words(weights, depth - 1, size, count), depth + 1, kind == "short")
    right = core.constant(np.ascontiguousarray(np.moveaxis(levels, depth, -1)).view(f"<i{count}")[..., 0])
    form = {"quads": kind} if kind else {"pairs": True}
    sums = emit(p.DOT, [words, right], dtypes.int32, op.result.shape, (), **op.attrs, **form)
    by_row = partial(core.broadcast, shape=sums.shape, axes=range(kept))
    if zeros is not None:
        sums -= by_row(zeros) * core.constant(levels.sum(tuple(range(depth + 1)), np.int32))
    scaled = core.convert(sums, dtypes.float32) * core.constant(column_scales)
    return scaled * by_row(row_scales)


def _input_levels(x: Value, kept: int, size: int, kind: str, top: int) -> _Levels:
    """With `size` words for the channels. `top` is the highest level that pairs may have."""
    if not kind:
        return _padded_afterwards(x, kept, partial(_in_pairs, size=size, top=top))
    if kind == "signed" or not _is_never_negative(x):
        return _in_bytes(x, kept, size, kind)
    return _padded_afterwards(x, kept, partial(_in_bytes_from_zero, size=size, top=TOP if kind == "short" else 255))


def _zero_padding(x: Value) -> Op | None:
    """The op that makes `x`, if it pads with zeros and leaves the first and the last axis alone."""
    if (pad := x.defined_by(p.PAD)) is None or core.uniform_value(pad.operands[1]) != 0:
        return None
    steps, before, after = pad.attrs["steps"], pad.operand.shape, pad.result.shape
    keeps_ends = all((pad.indices[axis], steps[axis], before[axis]) == (0, 1, after[axis]) for axis in (0, -1))
    return pad if keeps_ends else None


def _suits_short_sums(x: Value) -> bool:
    """With only one row for each example, the time goes to loading the weights, and fewer bits would gain little."""
    return x.rank > 2 and _is_never_negative(x)


def _is_never_negative(x: Value, depth: int = 4) -> bool:
    """As after a ReLU, though it be clipped, padded or joined to others. It may be NaN."""
    op = viewed(x).op
    if op is None or op.kind not in (p.MAXIMUM, p.MINIMUM, p.PAD, p.CONCAT) or not depth:
        return (number := core.uniform_value(x)) is not None and number >= 0
    return (any if op.kind is p.MAXIMUM else all)(_is_never_negative(y, depth - 1) for y in op.operands)


def _padded_afterwards(x: Value, kept: int, quantise: Callable[[Value, int], _Levels]) -> _Levels:
    """Where zero is the level 0, the words are padded in place of the wider input."""
    if kept != 1 or (pad := _zero_padding(x)) is None:
        return quantise(x, kept)
    words, scales, _ = _padded_afterwards(pad.operand, kept, quantise)
    return _Levels(core.pad(words, pad.indices, [*x.shape[:-1], words.shape[-1]], None, pad.attrs["steps"]), scales)


def _in_pairs(x: Value, kept: int, size: int, top: int) -> _Levels:
    largest = core.maximum(core.reduce(core.abs_(x), "max", range(kept, x.rank)), _SMALLEST_RANGE)
    low, high = _rounded_parts(x, top / largest, size, 2)
    return _Levels((low & 0xFFFF) | (high << 16), largest / top)


def _in_bytes_from_zero(x: Value, kept: int, size: int, top: int) -> _Levels:
    largest = core.maximum(core.reduce(x, "max", range(kept, x.rank)), _SMALLEST_RANGE)
    parts = _rounded_parts(x, top / largest, size, 4)
    return _Levels(reduce(core.bitwise_or, (part << 8 * n for n, part in enumerate(parts))), largest / top)


def _in_bytes(x: Value, kept: int, size: int, kind: str) -> _Levels:
    """The range holds zero, and has 254 steps, as its two ends may both round outwards."""
    source = pad.operand if kept == 1 and (pad := _zero_padding(x)) else x
    lowest = core.minimum(core.reduce(source, "min", range(kept, x.rank)), 0)
    spread = core.maximum(core.maximum(core.reduce(source, "max", range(kept, x.rank)), 0) - lowest, _SMALLEST_RANGE)
    factors = 254 / spread
    zeros = core.convert(core.round_(-lowest * factors), dtypes.int32) - 128 * (kind == "signed")
    parts = _rounded_parts(x, factors, size, 4)
    offsets = core.broadcast(zeros, parts[0].shape, range(kept))
    words = reduce(core.bitwise_or, (((part + offsets) & 0xFF) << 8 * n for n, part in enumerate(parts)))
    return _Levels(words, spread / 254, zeros)


def _rounded_parts(x: Value, factors: Value, size: int, count: int) -> list[Value]:
    """The channels in `count` runs of `size`, times the factors of their leading axes, as i32 to share words."""
    factors = core.broadcast(factors, [*x.shape[:-1], size], range(factors.rank))
    x = core.pad(x, [0] * x.rank, [*x.shape[:-1], count * size])
    return [
        core.convert(core.round_(core.slice_axis(x, -1, n * size, size) * factors), dtypes.int32) for n in range(count)
    ]


def _in_words(weights: Array, axis: int, size: int, count: int) -> Array:
    """The channels along `axis` as the input has them: an axis of `size` words, and one of their `count` parts."""
    if missing := size * count - weights.shape[axis]:
        weights = np.pad(weights, [(0, missing * (other == axis)) for other in range(weights.ndim)])
    return weights.reshape(*weights.shape[:axis], count, size, *weights.shape[axis + 1 :]).swapaxes(axis, axis + 1)
