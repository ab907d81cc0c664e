"""`tf.spectral`: Fourier and cosine transforms."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import apply, wrap
from tflower.v1.ops.arrays import concat, pad, rank, shape, stack, zeros, zeros_like
from tflower.v1.ops.elementwise import cast, complex_, range_, real

__all__ = [
    "dct", "fft", "fft2d", "fft3d", "idct", "ifft", "ifft2d", "ifft3d", "irfft", "irfft2d", "irfft3d", "rfft", "rfft2d",
    "rfft3d",
]  # fmt: skip

fft, fft2d, fft3d = (wrap(op_type, "input") for op_type in ("FFT", "FFT2D", "FFT3D"))
ifft, ifft2d, ifft3d = (wrap(op_type, "input") for op_type in ("IFFT", "IFFT2D", "IFFT3D"))


def pad_ends(x: Tensor, sizes: Any, value: Any = 0) -> Tensor:
    """Lengthen the last axes to at least these sizes."""
    count = shape(sizes)[0]
    after = concat([zeros([rank(x) - count], dtypes.int32), apply("Maximum", sizes - shape(x)[-count:], 0)], 0)
    return pad(x, stack([zeros_like(after), after], 1), constant_values=value)


def _forward(op_type: str, count: int) -> Callable[..., Tensor]:
    def transform(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
        with name_scope(name, op_type.lower(), [input_tensor, fft_length]) as scope:
            x = convert_to_tensor(input_tensor, preferred_dtype=dtypes.float32)
            lengths = shape(x)[-count:] if fft_length is None else convert_to_tensor(fft_length, dtypes.int32)
            whole = dtypes.complex128 if x.dtype.size == 8 else dtypes.complex64
            return apply(op_type, pad_ends(x, lengths), lengths, Tcomplex=whole, name=scope)

    return transform


def _inverse(op_type: str, count: int) -> Callable[..., Tensor]:
    def transform(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
        with name_scope(name, op_type.lower(), [input_tensor, fft_length]) as scope:
            x = convert_to_tensor(input_tensor, preferred_dtype=dtypes.complex64)
            if fft_length is None:
                fft_length = concat([shape(x)[-count:-1], apply("Maximum", 2 * (shape(x)[-1:] - 1), 0)], 0)
            lengths = convert_to_tensor(fft_length, dtypes.int32)
            x = pad_ends(x, concat([lengths[:-1], lengths[-1:] // 2 + 1], 0))
            return apply(op_type, x, lengths, Treal=x.dtype.real_dtype, name=scope)

    return transform


rfft, rfft2d, rfft3d = map(_forward, ("RFFT", "RFFT2D", "RFFT3D"), (1, 2, 3))
irfft, irfft2d, irfft3d = map(_inverse, ("IRFFT", "IRFFT2D", "IRFFT3D"), (1, 2, 3))


def _cosine_sums(x: Tensor, input_shift: float, output_shift: float) -> Tensor:
    """For each k, twice the sum over j of x[j] cos(pi (j + input_shift) (k + output_shift) / length)."""
    length = shape(x)[-1]
    steps, unit = cast(range_(length), x.dtype), np.pi / cast(length, x.dtype)

    def turned(angles: Tensor) -> Tensor:
        return complex_(apply("Cos", angles), -apply("Sin", angles))

    turns = turned(steps * output_shift * unit)
    spectrum = fft(pad_ends(cast(x, turns.dtype) * turns, stack([2 * length])))[..., :length]
    return 2.0 * real(spectrum * turned((steps + output_shift) * input_shift * unit))


def dct(
    input: Any, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None, name: str | None = None
) -> Tensor:
    """SciPy's discrete cosine transforms, along the last axis."""
    if axis != -1:
        raise NotImplementedError(f"axis must be -1. Got: {axis}")
    if type not in (1, 2, 3, 4) or norm not in ((None,) if type == 1 else (None, "ortho")) or (n is not None and n < 1):
        raise ValueError(f"There is no cosine transform of type {type} with norm={norm!r} and n={n}")
    with name_scope(name, "dct", [input]):
        x = convert_to_tensor(input)
        x = x if n is None else pad_ends(x, convert_to_tensor([n]))[..., :n]
        if type == 1:
            return real(rfft(concat([x, x[..., -2:0:-1]], -1)))
        is_first = cast(range_(shape(x)[-1]) < 1, x.dtype)
        scale = apply("Rsqrt", 2.0 * cast(shape(x)[-1], x.dtype)) if norm else 1.0
        first = scale * (1.0 + is_first * (0.5**0.5 - 1.0)) if norm else 1.0
        if type == 2:
            return _cosine_sums(x, 0.5, 0.0) * first
        if type == 3:
            return _cosine_sums(x * (first if norm else 1.0 - 0.5 * is_first), 0.0, 0.5)
        return _cosine_sums(x, 0.5, 0.5) * scale


def idct(
    input: Any, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None, name: str | None = None
) -> Tensor:
    """Without `norm` it undoes `dct` only up to a factor."""
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm, name)
