"""Discrete Fourier transforms, in O(n log n) for every length.

A known length is split into small factors, each a matrix product. A large prime, or a length that waits for run time,
becomes a convolution whose length is a power of two.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.linalg.products import transposed
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_LARGEST_RADIX = 32
_LARGEST_MATRIX = 256
_COMPLEX = {"Tcomplex": dtypes.complex64}
_DEFAULTS = {"Treal": dtypes.float32, **_COMPLEX}


def _roots(powers: Value, size: Dim, like: DType) -> Value:
    """exp(-2πi powers / size), as complex numbers as precise as `like`."""
    angles = core.convert(core.remainder(powers, size), dtypes.float64) / core.scalar(size, dtypes.float64)
    return core.complex_(*(core.convert(part(angles * -math.tau), like.real_dtype) for part in (core.cos, core.sin)))


def _root_table(rows: int, columns: int, size: int, like: DType) -> Value:
    return _roots(core.iota([rows, columns], 0) * core.iota([rows, columns], 1), size, like)


def _resized(x: Value, sizes: Sequence[Dim]) -> Value:
    """The last axes cut off at these sizes, or filled up with zeros."""
    return core.pad(x, [0] * x.rank, (*x.shape[: x.rank - len(sizes)], *sizes))


def _by_matrix(x: Value, size: int) -> Value:
    matrix = _root_table(size, size, size, x.dtype)
    if x.dtype.is_complex:
        return core.dot(x, matrix)
    return core.complex_(core.dot(x, core.real(matrix)), core.dot(x, core.imag(matrix)))


def _by_factors(x: Value, first: int, second: int) -> Value:
    """One step of Cooley and Tukey's method."""
    inner = transform(transposed(core.reshape(x, (*x.shape[:-1], first, second))))
    outer = transform(transposed(inner * _root_table(second, first, first * second, x.dtype)))
    return core.reshape(transposed(outer), x.shape)


def _by_doubling(x: Value) -> Value:
    """For a power of two: the state holds ever fewer, ever longer transforms, as its columns."""
    batch = x.shape[:-1]

    def merge(state: Value) -> list[Value]:
        length, half = state.shape[-2], core.as_dim(state.shape[-1] >> 1)
        even, odd = (core.slice_axis(state, -1, start, half) for start in (0, half))
        odd *= _roots(core.iota([length, 1]), length * 2, x.dtype)
        return [core.concat([even + odd, even - odd], -2)]

    (done,) = core.while_loop(lambda state: core.scalar(state.shape[-1]) > 1, merge, [core.expand_dims(x, -2)])
    return core.reshape(done, (*batch, x.shape[-1]))


def _by_convolution(x: Value) -> Value:
    """Bluestein's method."""
    size = x.shape[-1]
    padded: Dim
    if isinstance(size, int):
        padded, forward = 1 << (2 * size).bit_length(), transform
    else:
        (padded,) = core.while_loop(lambda power: power < size * 2, lambda power: [power * 2], [core.constant(1)])
        forward = _by_doubling
    places = core.iota([padded])
    distances = core.minimum(places, padded - places)
    chirp = _roots(distances * distances, size * 2, x.dtype)
    spectrum = forward(_resized(core.convert(x, chirp.dtype), [padded]) * chirp) * forward(core.conjugate(chirp))
    convolved = _scaled(core.conjugate(forward(core.conjugate(spectrum))), padded)
    return core.slice_axis(convolved * chirp, -1, 0, size)


def _scaled(x: Value, size: Dim) -> Value:
    divisor = core.scalar(size, x.dtype.real_dtype)
    return core.complex_(core.real(x) / divisor, core.imag(x) / divisor)


def transform(x: Value) -> Value:
    """The transform of real or complex numbers along the last axis."""
    size = x.shape[-1]
    if not isinstance(size, int):
        return _by_convolution(x)
    factors = [factor for factor in range(2, math.isqrt(size) + 1) if size % factor == 0]
    if size > _LARGEST_RADIX and factors:
        first = max((factor for factor in factors if factor <= _LARGEST_RADIX), default=factors[0])
        return _by_factors(x, first, size // first)
    return _by_matrix(x, size) if size <= _LARGEST_MATRIX else _by_convolution(x)


def _along(x: Value, axes: Sequence[int], is_inverse: bool = False) -> Value:
    if not axes:
        return x
    if is_inverse:
        return _scaled(core.conjugate(_along(core.conjugate(x), axes)), core.product(x.shape[axis] for axis in axes))
    for axis in axes:
        x = core.move_axis(transform(core.move_axis(x, axis, -1)), -1, axis)
    return x


def _require_axes(x: Value, count: int) -> None:
    core.require(x.rank >= count, "Input must have rank of at least {} but has shape {}", count, x.shape)


def _lengths(fft_length: Value, count: int) -> Shape:
    return extents.sizes(core.conform(fft_length, [count], "fft_length has shape {}, but must have {}"), "fft_length")


def _spectrum_size(length: Dim) -> Dim:
    return core.choose(core.same_size(length, 0), 0, (length >> 1) + 1)


def _cropped(x: Value, sizes: Sequence[Dim]) -> Value:
    """An empty axis counts as zeros; any other must be long enough."""
    _require_axes(x, len(sizes))
    for given, size in zip(x.shape[-len(sizes) :], sizes):
        core.require(core.same_size(given, 0) | (given >= size), "Input of shape {} is shorter than {}", x.shape, sizes)
    return _resized(x, sizes)


def _define_complex(name: str, count: int, is_inverse: bool) -> None:
    @op(f"Batch{name}", "input: complex64 -> output: complex64")
    @op(name, "input: Tcomplex -> output: Tcomplex", defaults=_COMPLEX)
    def lower(x: Value) -> Value:
        _require_axes(x, count)
        return _along(x, range(-count, 0), is_inverse)


def _require_pair(real: DType, complex: DType) -> None:
    is_pair = complex.is_complex and complex.real_dtype is real
    core.require(is_pair, "There is no transform between {} and {}", real.name, complex.name)


def _real_forward(x: Value, count: int) -> Value:
    """Along the last `count` axes. Of the last one's frequencies, half are kept."""
    return _along(core.slice_axis(transform(x), -1, 0, _spectrum_size(x.shape[-1])), range(-count, -1))


def _real_inverse(x: Value, count: int, length: Dim) -> Value:
    whole = _resized(_along(x, range(-count, -1), is_inverse=True), [length])
    # The missing frequencies mirror the given ones, which adds as much again to the real part.
    places = core.iota([length])
    is_mirrored = (places > 0) & (places * 2 < length)
    return core.real(_along(core.select(is_mirrored, whole + whole, whole), [-1], is_inverse=True))


def _define_real(name: str, count: int) -> None:
    @op(name, "input: Treal, fft_length: int32 -> output: Tcomplex", defaults=_DEFAULTS)
    def forward(x: Value, fft_length: Value, *, Tcomplex: DType) -> Value:
        _require_pair(x.dtype, Tcomplex)
        return _real_forward(_cropped(x, _lengths(fft_length, count)), count)

    @op(f"I{name}", "input: Tcomplex, fft_length: int32 -> output: Treal", defaults=_DEFAULTS)
    def inverse(x: Value, fft_length: Value, *, Treal: DType) -> Value:
        _require_pair(Treal, x.dtype)
        *lengths, length = _lengths(fft_length, count)
        return _real_inverse(_cropped(x, [*lengths, _spectrum_size(length)]), count, length)


for _count, _suffix in enumerate(("", "2D", "3D"), 1):
    _define_complex(f"FFT{_suffix}", _count, is_inverse=False)
    _define_complex(f"IFFT{_suffix}", _count, is_inverse=True)
    _define_real(f"RFFT{_suffix}", _count)


def _over_axes(x: Value, fft_length: Value, axes: Value, along_last: Callable[[Value, Shape], Value]) -> Value:
    """The ND ops name their axes, which are moved to the end for `along_last(x, lengths)`."""
    chosen = [core.normalize_axis(axis, x.rank) for axis in core.static_ints(axes, "The axes")]
    core.require(0 < len(set(chosen)) == len(chosen), "Expected one or more different axes, but got {}", chosen)
    order = [*(axis for axis in range(x.rank) if axis not in chosen), *chosen]
    y = along_last(core.transpose(x, order), _lengths(fft_length, len(chosen)))
    return core.transpose(y, map(order.index, range(x.rank)))


def _complex_nd(is_inverse: bool, x: Value, fft_length: Value, axes: Value) -> Value:
    core.require(x.dtype.is_complex, "Expected complex numbers, but got {}", x.dtype.name)
    return _over_axes(
        x, fft_length, axes, lambda x, sizes: _along(_resized(x, sizes), range(-len(sizes), 0), is_inverse)
    )


_ND = "fft_length: int32, axes: int32"
for _name, _is_inverse in (("FFTND", False), ("IFFTND", True)):
    _define = op(_name, f"input: Tcomplex, {_ND} -> output: Tcomplex", ranks=(None, 1, 1), defaults=_COMPLEX)
    _define(partial(_complex_nd, _is_inverse))


@op("RFFTND", f"input: Treal, {_ND} -> output: Tcomplex", ranks=(None, 1, 1), defaults=_DEFAULTS)
def real_nd(x: Value, fft_length: Value, axes: Value, *, Tcomplex: DType) -> Value:
    _require_pair(x.dtype, Tcomplex)
    return _over_axes(x, fft_length, axes, lambda x, sizes: _real_forward(_resized(x, sizes), len(sizes)))


@op("IRFFTND", f"input: Tcomplex, {_ND} -> output: Treal", ranks=(None, 1, 1), defaults=_DEFAULTS)
def inverse_real_nd(x: Value, fft_length: Value, axes: Value, *, Treal: DType) -> Value:
    _require_pair(Treal, x.dtype)

    def along_last(x: Value, sizes: Shape) -> Value:
        return _real_inverse(_resized(x, [*sizes[:-1], _spectrum_size(sizes[-1])]), len(sizes), sizes[-1])

    return _over_axes(x, fft_length, axes, along_last)
