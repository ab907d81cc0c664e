"""The fast Fourier transform along one axis, in O(n log n) for every length.

It is Stockham's method. Between two passes, the data is a matrix of short transforms: one axis counts their
frequencies, and the other their offsets, for each transforms every so many samples from its own offset on. A pass of
radix r merges r of them into one, and is one kernel. Vectors lie along the offsets while those are many. Then the
matrix is transposed, and they lie along the frequencies.

A length with a large prime factor becomes a convolution. Run-time lengths are left to the primitive `fft`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from operator import mul
from typing import NamedTuple

import numpy as np

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.emission import emit
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.signal.butterflies import Split, butterfly
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_LARGEST_BUTTERFLY = 8
"""A larger radix is a matrix product."""
_LARGEST_RADIX = 256
_LONGEST_BY_MATRIX = 32
_FEWEST_LANES, _ENOUGH_LANES = 4, 16
_LARGEST_TABLE = 1 << 20
"""Twiddle factors that are stored with the program. More are computed in each call."""


def _roots(powers: Value, order: int, dtype: DType) -> Split:
    """exp(-2πi powers / order)."""
    angles = core.convert(powers, dtypes.float64) / order * -math.tau
    return Split(core.cos(angles), core.sin(angles)).map(core.convert, dtype)


def _twiddles(rows: range, columns: int, order: int, dtype: DType) -> Split:
    """exp(-2πi row column / order), for each of the rows and each column from 0."""
    if len(rows) * columns <= _LARGEST_TABLE:
        table = np.exp(-1j * math.tau * (np.outer(rows, np.arange(columns)) % order / order))
        return Split(*(core.constant(part.astype(dtype.numpy), dtype) for part in (table.real, table.imag)))
    shape = (len(rows), columns)
    return _roots((core.iota(shape, 0) + rows.start) * core.iota(shape, 1), order, dtype)


def _matrix(size: int, dtype: DType) -> Value:
    """The transform as a real matrix, [part, frequency, part, sample]."""
    roots = np.exp(-1j * math.tau * (np.outer(range(size), range(size)) % size / size))
    blocks = np.array([[roots.real, -roots.imag], [roots.imag, roots.real]])
    return core.constant(np.ascontiguousarray(blocks.swapaxes(1, 2), dtype.numpy), dtype)


def _by_matrix(x: Split, size: int) -> Split:
    matrix = core.transpose(_matrix(size, x.real.dtype), [2, 3, 0, 1])
    return Split.unstack(core.dot(x.stack(-2), matrix, depth=2), -2)


def _pass(x: Split, radix: int, frequencies: int, offsets: int) -> Value:
    """Merge `radix` transforms at a time along these axes. The result has its two parts before the frequencies."""
    shape, dtype = x.shape, x.real.dtype
    length, left = shape[frequencies], core.as_dim(shape[offsets] // radix)
    assert isinstance(length, int)
    merged = core.replaced(shape, offsets, left)
    groups = x.map(core.reshape, core.replaced(shape, offsets, radix, left))
    if radix > _LARGEST_BUTTERFLY:
        groups = groups.map(core.move_axis, offsets, frequencies)
        twiddles = _twiddles(range(radix), length, length * radix, dtype)
        groups *= twiddles.map(core.broadcast, groups.shape, [frequencies, frequencies + 1])
        matrix = core.broadcast(_matrix(radix, dtype), (*merged[:frequencies], 2, radix, 2, radix))
        both = core.dot(matrix, groups.stack(frequencies), batch=frequencies, depth=2)
    else:
        points = [groups.map(core.pick, n, offsets) for n in range(radix)]
        if length != 1:
            twiddles = _twiddles(range(1, radix), length, length * radix, dtype)
            for n in range(1, radix):
                points[n] *= twiddles.map(core.pick, n - 1).map(core.broadcast, merged, [frequencies])
        points = butterfly(points)
        both = core.stack([*(point.real for point in points), *(point.imag for point in points)], frequencies)
    return core.reshape(both, core.replaced(merged, frequencies, 2, length * radix))


def _passes(x: Split, radices: Sequence[int], frequencies: int, offsets: int) -> Split:
    for radix in radices:
        x = Split.unstack(_pass(x, radix, frequencies, offsets), frequencies)
    return x


def _transposed(x: Split) -> Value:
    """The last two axes change places, with an axis of parts between them. Stacking makes that a pass of its own."""
    return x.map(core.move_axis, -1, -2).stack(-2)


def _radices(size: int) -> list[int]:
    """Factors of a positive size, in ascending order. The last may be too large to be a radix."""
    twos = (size & -size).bit_length() - 1
    eights = 2 if twos == 6 else twos % 2 if twos > 1 else 0
    fours, twos = divmod(twos - 3 * eights, 2)
    found = [2] * twos + [4] * fours + [8] * eights
    size //= math.prod(found)
    for factor in range(3, _LARGEST_RADIX, 2):
        while size % factor == 0:
            found.append(factor)
            size //= factor
    return sorted(found if size == 1 else [*found, size])


class _Bluestein(NamedTuple):
    """The transform of each row as a convolution with a chirp: the steps around two transforms of length `padded`.

    That is at least twice the rows' length less one. The filter goes through the first transform as one more row.
    """

    chirp: Split
    padded: int

    @staticmethod
    def of(size: int, padded: int, dtype: DType) -> _Bluestein:
        places = core.iota([size])
        return _Bluestein(_roots(core.remainder(places * places, size * 2), size * 2, dtype), padded)

    def before(self, x: Split) -> Split:
        places = core.iota([1, self.padded], 1)
        filter = self.chirp.conjugate().map(core.gather, [core.minimum(places, self.padded - places)])
        rows = x.map(core.reshape, (x.shape[0], *self.chirp.shape)) * self.chirp
        rows = rows.map(core.pad, [0, 0], (x.shape[0], self.padded))
        return Split(core.concat([rows.real, filter.real]), core.concat([rows.imag, filter.imag]))

    def between(self, x: Split) -> Split:
        rows = core.as_dim(x.shape[0] - 1)
        return (x.map(core.slice_axis, 0, 0, rows) * x.map(core.slice_axis, 0, rows, 1)).swapped()

    def after(self, x: Split) -> Split:
        scaled = self.chirp.map(core.divide, self.padded)
        return x.swapped().map(core.slice_axis, 1, 0, self.chirp.shape[0]) * scaled


def _of_fixed_length(x: Split) -> Split:
    size, axis = x.shape[-1], len(x.shape) - 1
    assert isinstance(size, int)
    if size <= 1:
        return x
    radices = _radices(size)
    if radices[-1] > _LARGEST_RADIX:
        padded = min(odd << ((2 * size - 2) // odd).bit_length() for odd in (1, 3, 5))
        chirp = _Bluestein.of(size, padded, x.real.dtype)
        rows = _of_fixed_length(chirp.before(x.map(core.reshape, (core.product(x.shape[:-1]), size))))
        return chirp.after(_of_fixed_length(chirp.between(rows))).map(core.reshape, x.shape)
    lanes = [min(length, size // length, _ENOUGH_LANES) for length in accumulate(radices, mul)]
    if size <= _LONGEST_BY_MATRIX or (size <= _LARGEST_RADIX and max(lanes) < _FEWEST_LANES):
        return _by_matrix(x, size)
    early = lanes.index(max(lanes)) + 1
    y = _passes(x.map(core.expand_dims, axis), radices[:early], axis, axis + 1)
    return _passes(Split.unstack(_transposed(y), -2), radices[early:], axis + 1, axis).map(core.reshape, x.shape)


def _of_any_length(parts: Value, count: Dim) -> Split:
    size = parts.shape[-1]
    core.require(size <= 1 << 31, "Cannot transform {} samples, unless the length is known beforehand", size)
    return Split.unstack(emit(p.FFT, [parts], parts.dtype, (*parts.shape[:-2], 2, count)), -2)


def transform(x: Split, axis: int = -1) -> Split:
    axis %= len(x.shape)
    size, later = x.shape[axis], x.shape[axis + 1 :]
    if not later:
        return _of_fixed_length(x) if isinstance(size, int) else _of_any_length(x.stack(-2), size)
    has_lanes = not isinstance(later[-1], int) or later[-1] >= _FEWEST_LANES
    if has_lanes and isinstance(size, int) and size > 1 and (radices := _radices(size))[-1] <= _LARGEST_RADIX:
        return _passes(x.map(core.expand_dims, axis), radices, axis, axis + 1).map(core.reshape, x.shape)
    return transform(x.map(core.move_axis, axis, -1)).map(core.move_axis, -1, axis)


def inverse(x: Split, axis: int = -1) -> Split:
    """Not yet divided by the length."""
    return transform(x.swapped(), axis).swapped()


def spectrum_size(length: Dim) -> Dim:
    """How many frequencies a real signal has. The others mirror them."""
    return core.choose(core.same_size(length, 0), 0, core.as_dim(core.divide(length, 2)) + 1)


def _unmixed(z: Split, half: int) -> Split:
    """Twice the frequencies 1 to `half - 1` of a real signal, from those of its `_paired` form.

    The way back is the same formula on conjugates.
    """
    count = half - 1
    ahead, mirrored = z.map(core.slice_axis, -1, 1, count), z.map(core.slice_axis, -1, count, count, -1).conjugate()
    twiddles = _twiddles(range(1, 2), half, half * 2, z.real.dtype).map(core.pick, 0).map(core.slice_axis, 0, 1, count)
    return ahead + mirrored + (ahead - mirrored).times_minus_i() * twiddles


def _paired(x: Value, half: int) -> Split:
    """The even samples plus i times the odd ones."""
    # Joining its halves stores the signal. If it were padded or gathered on the fly, every other sample would be dear.
    x = core.concat([core.slice_axis(x, -1, start, half) for start in (0, half)], -1)
    return Split(core.slice_axis(x, -1, 0, half, 2), core.slice_axis(x, -1, 1, half, 2))


def _unpaired(z: Split, half: int) -> Value:
    """The frequencies of a real signal, from those of its `_paired` form."""
    first = z.map(core.slice_axis, -1, 0, 1)
    lowest, highest = (Split.of(part).to_complex() for part in (first.real + first.imag, first.real - first.imag))
    return core.concat([lowest, _unmixed(z, half).map(core.multiply, 0.5).to_complex(), highest], -1)


def _can_halve(size: int) -> bool:
    return size % 2 == 0 and size > _LONGEST_BY_MATRIX


def real_transform(x: Value) -> Value:
    """The first `spectrum_size` frequencies of the last axis. An even length takes a complex transform half as long."""
    size = x.shape[-1]
    if not isinstance(size, int):
        return _of_any_length(core.expand_dims(x, x.rank - 1), spectrum_size(size)).to_complex()
    if _can_halve(size):
        return _unpaired(transform(_paired(x, size // 2)), size // 2)
    if 1 < size <= _LONGEST_BY_MATRIX:
        columns = core.slice_axis(core.pick(_matrix(size, x.dtype), 0, 2), 1, 0, spectrum_size(size))
        return Split.unstack(core.dot(x, core.transpose(columns, [2, 0, 1])), -2).to_complex()
    return transform(Split.of(x)).map(core.slice_axis, -1, 0, spectrum_size(size)).to_complex()


def real_inverse(x: Split, size: Dim) -> Value:
    """The real signal of this size, not yet divided by it, from its `spectrum_size` frequencies."""
    if isinstance(size, int) and _can_halve(size):
        half = size // 2
        lowest, highest = (core.slice_axis(x.real, -1, place, 1) for place in (0, half))
        rest = _unmixed(x.conjugate(), half)
        z = Split(core.concat([lowest + highest, rest.real], -1), core.concat([lowest - highest, -rest.imag], -1))
        return core.reshape(inverse(z).stack(-1), (*x.shape[:-1], size))
    # The missing frequencies mirror the given ones, which adds as much again to the real part.
    places = core.iota(x.shape[-1:])
    is_mirrored = (places > 0) & (places * 2 < size)
    doubled = x.map(lambda part: core.select(is_mirrored, part + part, part))
    return inverse(doubled.map(core.pad, [0] * len(x.shape), (*x.shape[:-1], size))).real
