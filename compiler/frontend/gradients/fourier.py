"""Gradients of the Fourier transforms. Each is linear, and its adjoint is the opposite transform, scaled."""

from tflower.compiler.frontend.gradients.common import Gradients, cast, ops, scalar, shape_of
from tflower.compiler.frontend.gradients.registry import gradient
from tflower.compiler.frontend.graph import Operation, Tensor
from tflower.runtime.dtypes import DType


def _parts(op: Operation) -> tuple[str, int]:
    """The end of the op's name, and the number of axes that it transforms."""
    suffix = op.type.partition("FFT")[2]
    return suffix, int(suffix[:1] or 1)


def _count(sizes: Tensor, dtype: DType) -> Tensor:
    return cast(ops.Prod(sizes, 0), dtype)


def _padded(x: Tensor, shape: Tensor) -> Tensor:
    """`x` with zeros added at the end of each axis."""
    extra = shape - shape_of(x)
    return ops.Pad(x, ops.Pack([ops.ZerosLike(extra), extra], axis=1))


@gradient("FFT FFT2D FFT3D")
def _forward(op: Operation, grad: Tensor) -> Tensor:
    suffix, rank = _parts(op)
    return ops[f"IFFT{suffix}"](grad) * _count(shape_of(grad)[-rank:], grad.dtype)


@gradient("IFFT IFFT2D IFFT3D")
def _inverse(op: Operation, grad: Tensor) -> Tensor:
    suffix, rank = _parts(op)
    return ops[f"FFT{suffix}"](grad) / _count(shape_of(grad)[-rank:], grad.dtype)


def _multiplicity(length: Tensor, like: Tensor) -> Tensor:
    """How often each frequency that a real transform keeps occurs in the whole spectrum."""
    places = ops.Range(0, length // 2 + 1, 1)
    return ops.SelectV2((places > 0) & (2 * places < length), scalar(2, like), scalar(1, like))


@gradient("RFFT RFFT2D RFFT3D")
def _real_forward(op: Operation, grad: Tensor) -> Gradients:
    x, lengths = op.inputs
    signal = ops[f"I{op.type}"](grad / _multiplicity(lengths[-1], grad), lengths, Treal=x.dtype)
    return [_padded(signal * _count(lengths, x.dtype), shape_of(x)), None]


@gradient("IRFFT IRFFT2D IRFFT3D")
def _real_inverse(op: Operation, grad: Tensor) -> Gradients:
    x, lengths = op.inputs
    spectrum = ops[op.type[1:]](grad / _count(lengths, grad.dtype), lengths, Tcomplex=x.dtype)
    return [_padded(spectrum * _multiplicity(lengths[-1], spectrum), shape_of(x)), None]
