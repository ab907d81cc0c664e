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


def _roots(powers: Value, order: Dim, dtype: DType, turned: float = 0) -> Value:
    """exp(-2πi (powers / order + turned)), as `[2, length]`. Quarter turns are exact."""
    turns = core.convert(powers, dtypes.float64) / core.scalar(order, dtypes.float64) + turned
    turns = turns + _pair(0, 0.25, dtypes.float64)
    return core.convert(core.sin((0.25 - core.abs_(turns - core.round_(turns))) * math.tau), dtype)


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


def _places(length: Dim, start: int = 0) -> Value:
    """From `start` on, at least so many."""
    return core.iota([core.product([core.as_dim((length + (_UNIT - 1)) // _UNIT), _UNIT])], 0, dtypes.int32) + start


def _small(size: Dim) -> Value:
    return core.scalar(size, dtypes.int32)


def _passes(x: Value, units: Dim, twiddles: Value) -> Value:
    """Transform rows of twice so many units. A pass repeats the first of the `twiddles`, twice as many as the last."""
    rows = x.shape[0]

    def merge(count: Value, x: Value) -> list[Value]:
        period = core.smaller(core.larger(core.as_dim(count // _UNIT), _SHORTEST_PERIOD), units)
        repeats, length = core.as_dim(units // period), core.product([period, _UNIT])
        halves = core.reshape(x, (rows, 2, 2, repeats, length))
        factors = core.gather(twiddles, [core.iota([length], 0, dtypes.int32) & _small(count - 1)], 1)
        low, high = core.pick(halves, 0, 2), _times(core.pick(halves, 1, 2), factors)
        return [count * 2, core.reshape(core.stack([low + high, low - high], 4), x.shape)]

    return core.while_loop(lambda count, _: count < x.shape[-1], merge, [core.constant(1), x])[1]


def _transform(size: Dim, padded_to: Callable[[Dim], Value], wanted: Value) -> Value:
    """The `wanted` frequencies, of those from 0 to `size` itself. `padded_to(length)` gives the rows, and zeros."""
    core.require(size <= 1 << _BITS - 3, "Cannot transform {} samples, unless the length is known beforehand", size)
    is_direct = core.popcount(core.scalar(size)) <= 1
    least = core.choose(is_direct, size, size * 2)
    (units,) = core.while_loop(lambda n: n * (2 * _UNIT) < least, lambda n: [n * 2], [core.constant(1)])
    x = padded_to(length := core.product([units, 2 * _UNIT]))
    rows, dtype = x.shape[0], x.dtype
    twiddles = _roots(_reversed_bits(core.iota([core.product([units, _UNIT])], 0, dtypes.int32)), 2 << _BITS, dtype)

    def order(frequencies: Value, count: Dim) -> Value:
        """Where the passes leave them. With `count` samples and then zeros, they compute more in between."""
        unused = core.convert(_BITS - core.popcount(core.scalar(count - 1)), dtypes.uint32)
        return core.convert(_reversed_bits(frequencies) >> unused, dtypes.int32)

    def convolved() -> list[Value]:
        """The filter goes through the first transform as one more row."""
        places = core.minimum(core.iota([length]), length - core.iota([length]))
        chirp = _roots(core.remainder(places * places, size * 2), size * 2, dtype)
        filter = _conjugate(chirp)

        def step(number: Value, x: Value) -> list[Value]:
            y = core.gather(_passes(x, units, twiddles), [order(core.iota([length], 0, dtypes.int32), length)], 2)
            factors = core.select(number > 0, filter / core.scalar(length, dtype), core.pick(y, rows))
            return [_flipped(_times(y, factors))]

        (y,) = core.for_loop(2, step, [core.concat([_times(x, chirp), core.expand_dims(filter, 0)])])
        return [core.slice_axis(y, 0, 0, rows)]

    (y,) = core.cond(is_direct, lambda: [_passes(x, units, twiddles)], convolved)
    return core.gather(y, [core.select(is_direct, order(wanted, core.larger(size, 1)), wanted)], 2)


def complex_transform(x: Split) -> Split:
    shape, rows, size = x.shape, core.product(x.shape[:-1]), x.shape[-1]
    both = x.map(core.reshape, (rows, size)).stack(1)
    y = _transform(size, lambda length: core.pad(both, [0, 0, 0], (rows, 2, length)), _places(size))
    return Split.unstack(y, 1).map(core.slice_axis, 1, 0, size).map(core.reshape, shape)


def real_transform(x: Value, count: Dim) -> Split:
    """The first `count` frequencies. Of an even length, the odd samples become imaginary parts of the even ones."""
    (*batch, size), rows = x.shape, core.product(x.shape[:-1])
    is_halved = core.same_size(size & 1, 0)
    step = core.choose(is_halved, 2, 1)
    taken = core.as_dim(size // step)

    def paired(length: Dim) -> Value:
        parts, places = (core.iota((2, length), axis, dtypes.int32) for axis in (0, 1))
        places = core.select(parts < _small(step), places * _small(step) + parts, _small(size))
        return core.select(places < _small(size), core.gather(core.reshape(x, (rows, size)), [places], 1), 0)

    z, places = _transform(taken, paired, _places(count + 2 * _UNIT, -_UNIT)), _places(count)
    ahead = core.slice_axis(z, 2, _UNIT, places.shape[0])
    mirrored = _conjugate(core.slice_axis(z, 2, count + (_UNIT - 1), places.shape[0], -1))
    unmixed = (ahead + mirrored + _times(ahead - mirrored, _roots(places, size, x.dtype, 0.25))) * 0.5
    y = core.select(is_halved, unmixed, ahead)
    return Split.unstack(y, 1).map(core.slice_axis, 1, 0, count).map(core.reshape, (*batch, count))
