"""The ops of the discrete Fourier transform: complex and real, forward and inverse, over one or more axes."""

from collections.abc import Callable, Sequence
from functools import partial

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.signal import fft
from tflower.compiler.ops.signal.butterflies import Split
from tflower.compiler.ops.signal.fft import spectrum_size
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_COMPLEX = {"Tcomplex": dtypes.complex64}
_DEFAULTS = {"Treal": dtypes.float32, **_COMPLEX}


def _resized(x: Value, sizes: Sequence[Dim]) -> Value:
    """The last axes cut off at these sizes, or filled up with zeros."""
    shape = (*x.shape[: x.rank - len(sizes)], *sizes)
    fits = all(a == b or (isinstance(a, int) and isinstance(b, int) and a <= b) for a, b in zip(shape, x.shape))
    return (core.slice_ if fits else core.pad)(x, [0] * x.rank, shape)


def _scaled(x: Value, sizes: Sequence[Dim]) -> Value:
    return x / core.scalar(core.product(sizes), x.dtype)


def _along(x: Value, axes: Sequence[int], is_inverse: bool = False) -> Value:
    if not axes:
        return x
    y = Split.of(x)
    for axis in reversed(axes):
        y = fft.inverse(y, axis) if is_inverse else fft.transform(y, axis)
    return (y.map(_scaled, [x.shape[axis] for axis in axes]) if is_inverse else y).to_complex()


def _require_axes(x: Value, count: int) -> None:
    core.require(x.rank >= count, "Input must have rank of at least {} but has shape {}", count, x.shape)


def _lengths(fft_length: Value, count: int) -> Shape:
    return extents.sizes(core.conform(fft_length, [count], "fft_length has shape {}, but must have {}"), "fft_length")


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
    return _along(fft.real_transform(x), range(-count, -1))


def _real_inverse(x: Value, count: int, length: Dim) -> Value:
    return _scaled(fft.real_inverse(Split.of(_along(x, range(-count, -1), is_inverse=True)), length), [length])


def _define_real(name: str, count: int) -> None:
    @op(name, "input: Treal, fft_length: int32 -> output: Tcomplex", defaults=_DEFAULTS)
    def forward(x: Value, fft_length: Value, *, Tcomplex: DType) -> Value:
        _require_pair(x.dtype, Tcomplex)
        return _real_forward(_cropped(x, _lengths(fft_length, count)), count)

    @op(f"I{name}", "input: Tcomplex, fft_length: int32 -> output: Treal", defaults=_DEFAULTS)
    def inverse(x: Value, fft_length: Value, *, Treal: DType) -> Value:
        _require_pair(Treal, x.dtype)
        *lengths, length = _lengths(fft_length, count)
        return _real_inverse(_cropped(x, [*lengths, spectrum_size(length)]), count, length)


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
        return _real_inverse(_resized(x, [*sizes[:-1], spectrum_size(sizes[-1])]), len(sizes), sizes[-1])

    return _over_axes(x, fft_length, axes, along_last)
