"""The Fourier transform of a length that waits for run time, in few and short kernels, as all must be compiled.

It is Pease's method: every pass of radix 2 combines the two halves of a row and interleaves the results, so one kernel
serves them all. The frequencies then lie in bit-reversed order. A length that is no power of two becomes a convolution
with a chirp, which takes the same passes twice.

Complex rows are `[rows, 2, length]`, with the real parts first. Lengths are rounded up to multiples of `_UNIT`, so
that no loop has a tail.
"""

import math
from collections.abc import Callable

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.signal.butterflies import Split
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_UNIT = 16
_SHORTEST_PERIOD = 16
"""Units of twiddle factors that a pass reads in a row, even where they repeat sooner."""
_BITS = 32


def _pair(first: float, second: float, dtype: DType) -> Value:
    return core.constant([[first], [second]], dtype)


def _roots(turns: Value, dtype: DType) -> Value:
    """exp(-2πi turns), as `[2, length]`. Quarter turns are exact."""
    turns = turns + _pair(0, 0.25, dtypes.float64)
    return core.convert(core.sin((0.25 - core.abs_(turns - core.round_(turns))) * math.tau), dtype)


def _fraction(numerators: Value, denominator: Dim) -> Value:
    return core.convert(numerators, dtypes.float64) / core.scalar(denominator, dtypes.float64)


def _flipped(x: Value) -> Value:
    """Swapping the parts before and after a transform reverses its direction."""
    return core.reverse(x, [1])


def _conjugate(x: Value) -> Value:
    return x * _pair(1, -1, x.dtype)


def _times(x: Value, factors: Value) -> Value:
    """`factors` are `[2, length]`, and `x` may have more axes before its last."""
    turned = _flipped(x) * core.broadcast(core.constant([-1, 1], x.dtype), x.shape, [1])
    return core.apply(p.MULTIPLY_ADD, x, core.pick(factors, 0), turned * core.pick(factors, 1))


def _reversed_bits(x: Value) -> Value:
    x = core.convert(x, dtypes.uint32)
    for shift in (1, 2, 4, 8, 16):
        mask = (1 << _BITS) // ((1 << shift) + 1)
        x = (x & mask) << shift | (x >> shift) & mask
    return x


def _in_units(length: Dim) -> Dim:
    """Rounded up."""
    return core.product([core.as_dim(core.divide(length + (_UNIT - 1), _UNIT)), _UNIT])


def _power_of_two(least: Dim) -> Value:
    below = core.scalar(least - 1)
    for shift in (1, 2, 4, 8, 16):
        below |= below >> shift
    return below + 1


def _small(size: Dim) -> Value:
    return core.scalar(size, dtypes.int32)


def _passes(x: Value, units: Dim, twiddles: Value) -> Value:
    """Transform rows of twice so many units. A pass repeats the first of the `twiddles`, twice as many as the last."""
    rows = x.shape[0]

    def merge(count: Value, x: Value) -> list[Value]:
        period = core.smaller(core.larger(core.as_dim(core.divide(count, _UNIT)), _SHORTEST_PERIOD), units)
        repeats, length = core.as_dim(core.divide(units, period)), core.product([period, _UNIT])
        halves = core.reshape(x, (rows, 2, 2, repeats, length))
        factors = core.gather(twiddles, [core.iota([length], 0, dtypes.int32) & _small(count - 1)], 1)
        low, high = core.pick(halves, 0, 2), _times(core.pick(halves, 1, 2), factors)
        return [count * 2, core.reshape(core.stack([low + high, low - high], 4), x.shape)]

    return core.while_loop(lambda count, _: count < x.shape[-1], merge, [core.constant(1), x])[1]


def _transform(size: Dim, padded_to: Callable[[Dim], Value], count: Dim) -> Value:
    """`count` frequencies from `-_UNIT` on, of which those from 0 to `size` itself are right.

    `padded_to(length)` gives the rows, and then zeros. The filter of a convolution is one more row.
    """
    core.require(size <= 1 << _BITS - 3, "Cannot transform {} samples, unless the length is known beforehand", size)
    is_direct = core.popcount(core.scalar(size)) <= 1
    least = core.larger(core.choose(is_direct, size, size * 2), 2 * _UNIT)
    units = core.as_dim(core.divide(_power_of_two(least), 2 * _UNIT))
    x = padded_to(length := core.product([units, 2 * _UNIT]))
    rows, dtype, half = x.shape[0], x.dtype, core.product([units, _UNIT])
    shape = (core.as_dim(rows + core.choose(is_direct, 0, 1)), 2, length)
    reversals = _reversed_bits(core.iota([core.product([units + 2, 2 * _UNIT])], 0, dtypes.int32) - _UNIT)
    turns = core.convert(core.slice_axis(reversals, 0, _UNIT, half), dtypes.float64) * 0.5 ** (_BITS + 1)
    twiddles = _roots(turns, dtype)

    def order(start: int, count: Dim, samples: Dim) -> Value:
        """Where the passes leave frequencies. With so many samples and then zeros, they compute more in between."""
        unused = core.convert(_BITS - core.popcount(core.scalar(samples - 1)), dtypes.uint32)
        return core.convert(core.slice_axis(reversals, 0, _UNIT + start, count) >> unused, dtypes.int32)

    chirp_length = core.product([core.choose(is_direct, 0, units), 2 * _UNIT])
    places = core.iota([2, chirp_length], 1)
    places = core.minimum(places, length - places)
    chirp = _roots(_fraction(core.remainder(places * places, size * 2), size * 2), dtype)

    def modulated() -> list[Value]:
        factors = core.reshape(chirp, (2, length))
        return [core.reshape(core.concat([_times(x, factors), core.expand_dims(_conjugate(factors), 0)]), shape)]

    def step(number: Value, x: Value) -> list[Value]:
        x = _passes(x, units, twiddles)

        def multiplied() -> list[Value]:
            y, last = core.gather(x, [order(0, length, length)], 2), _conjugate(core.reshape(chirp, (2, length)))
            return [_flipped(_times(y, core.select(number > 0, last / core.scalar(length, dtype), core.pick(y, rows))))]

        return core.cond(is_direct, lambda: [x], multiplied)

    start = core.cond(is_direct, lambda: [core.reshape(x, shape)], modulated)
    (y,) = core.for_loop(core.choose(is_direct, 1, 2), step, start)
    places = core.select(
        is_direct, order(-_UNIT, count, core.larger(size, 1)), core.iota([count], 0, dtypes.int32) - _UNIT
    )
    return core.gather(core.slice_axis(y, 0, 0, rows), [places], 2)


def complex_transform(x: Split) -> Split:
    shape, rows, size = x.shape, core.product(x.shape[:-1]), x.shape[-1]
    both = x.map(core.reshape, (rows, size)).stack(1)
    y = _transform(size, lambda length: core.pad(both, [0, 0, 0], (rows, 2, length)), _in_units(size + _UNIT))
    return Split.unstack(y, 1).map(core.slice_axis, 1, _UNIT, size).map(core.reshape, shape)


def real_transform(x: Value, count: Dim) -> Split:
    """The first `count` frequencies. Of an even length, the odd samples become imaginary parts of the even ones."""
    (*batch, size), rows = x.shape, core.product(x.shape[:-1])
    is_halved = core.same_size(size & 1, 0)
    step = core.choose(is_halved, 2, 1)

    def paired(length: Dim) -> Value:
        parts, places = (core.iota((rows, 2, length), axis, dtypes.int32) for axis in (1, 2))
        is_given = (parts < _small(step)) & (places < _small(taken))
        parts, places = (core.iota((2, length), axis, dtypes.int32) for axis in (0, 1))
        return core.select(is_given, core.gather(core.reshape(x, (rows, size)), [places * _small(step) + parts], 1), 0)

    taken, length = core.as_dim(core.divide(size, step)), _in_units(count)
    z = _transform(taken, paired, _in_units(count + 2 * _UNIT))
    ahead = core.slice_axis(z, 2, _UNIT, length)
    mirrored = _conjugate(core.slice_axis(z, 2, count + (_UNIT - 1), length, -1))
    roots = _roots(_fraction(core.iota([2, length], 1, dtypes.int32), size) + 0.25, x.dtype)
    y = core.select(is_halved, (ahead + mirrored + _times(ahead - mirrored, roots)) * 0.5, ahead)
    return Split.unstack(y, 1).map(core.slice_axis, 1, 0, count).map(core.reshape, (*batch, count))
