"""What gradient functions share. Everything here works for unknown ranks and sizes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Operation, Tensor, constant, raw
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

Gradients = list[Tensor | None]


class _TensorOps:
    """`raw`, typed for the ops that have one result: `ops.Exp(x)` or `ops["Exp"](x)`."""

    def __getattr__(self, op_type: str) -> Callable[..., Tensor]:
        builder: Callable[..., Tensor] = getattr(raw, op_type)
        return builder

    __getitem__ = __getattr__


ops = _TensorOps()


def attributes(op: Operation, names: str) -> dict[str, Any]:
    """Those of these attributes that `op` has, to hand on to its gradient op."""
    return {name: op.attrs[name] for name in names.split() if op.attrs.get(name, ()) != ()}


def only_first(op: Operation, grad: Tensor) -> Gradients:
    """`grad` for the first input, and none for the others."""
    return [grad, *[None] * (len(op.inputs) - 1)]


def is_differentiable(x: Tensor) -> bool:
    """Whether a gradient can flow along `x`: numbers that are not integers, lists, and handles of variables."""
    return x.has_dtype and (x.dtype.kind in "fc" or x.dtype.base_dtype in (dtypes.resource, dtypes.variant))


def shape_of(x: Tensor, dtype: DType = dtypes.int32) -> Tensor:
    """A constant if the graph knows it, so that `x` need not be kept for its shape."""
    sizes = x.static_shape
    is_known = sizes is not None and None not in sizes
    return constant(np.array(sizes, np.int64), dtype) if is_known else ops.Shape(x, out_type=dtype.base_dtype)


def value_dtype(x: Tensor) -> DType:
    """The dtype of the gradient of `x`: for a handle that of its variable, or float32 if the graph does not tell."""
    if x.dtype is not dtypes.resource:
        return x.dtype.base_dtype
    source = x
    while source.op.mirrored is not None:
        source = source.op.mirrored
    stated = (op.attribute("dtype") for op in (source.op, *x.users))
    return next((dtype for dtype in stated if isinstance(dtype, DType) and dtype.kind != "O"), dtypes.float32)


def zeros_like(x: Tensor, dtype: DType = dtypes.float32) -> Tensor:
    """The gradient of `x` when nothing depends on it. For a handle, `dtype` is that of its variable."""
    return ops.ZerosLike(ops.ReadVariableOp(x, dtype=dtype.base_dtype) if x.dtype is dtypes.resource else x)


def scalar(value: Any, like: Tensor) -> Tensor:
    return constant(value, like.dtype)


def cast(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype.base_dtype is dtype.base_dtype else ops.Cast(x, DstT=dtype.base_dtype)


def conjugate(x: Tensor) -> Tensor:
    return ops.Conj(x) if x.dtype.is_complex else x


def where(condition: Tensor, x: Tensor) -> Tensor:
    """`x` where the condition holds, and zero elsewhere."""
    return ops.SelectV2(condition, x, scalar(0, x))


def total(x: Tensor) -> Tensor:
    return ops.Sum(ops.Reshape(x, [-1]), 0)


def _is_never_stretched(x: Tensor, other: Tensor) -> bool:
    sizes, others = x.static_shape, other.static_shape
    if x is other or others == ():
        return True
    if sizes is None or others is None or len(others) > len(sizes):
        return False
    return all(size not in (None, 1) or against == 1 for size, against in zip(sizes[::-1], others[::-1]))


def _summed_at_run_time(grads: Sequence[Tensor], *pair: Tensor) -> list[Tensor]:
    """For the first of two tensors that were broadcast against each other, or for both."""
    shapes = [shape_of(x) for x in pair]
    found = zip(grads, raw.BroadcastGradientArgs(*shapes), shapes)
    return [ops.Reshape(ops.Sum(grad, axes, keep_dims=True), shape) for grad, axes, shape in found]


def unbroadcast(grad: Tensor, x: Tensor, *others: Tensor) -> Tensor:
    """Sum `grad` back to the shape of `x`. `others`, if given, are all that `x` was broadcast against."""
    if all(_is_never_stretched(x, other) for other in others or [grad]):
        return grad
    sizes, whole = x.static_shape, grad.static_shape
    if sizes is None or whole is None or None in sizes:
        return _summed_at_run_time([grad], x, grad)[0]
    padded = (1,) * (len(whole) - len(sizes)) + sizes
    stretched = np.array([axis for axis, size in enumerate(padded) if size == 1], np.int32)
    return ops.Reshape(ops.Sum(grad, stretched), shape_of(x))


def unbroadcast_all(inputs: tuple[Tensor, ...], *grads: Tensor | None) -> Gradients:
    """The gradients of inputs that were broadcast against each other."""
    given = [grad for grad in grads if grad is not None]
    is_open_pair = len(inputs) == len(given) == 2 and all(None in (x.static_shape or ()) for x in inputs)
    if is_open_pair and not any(map(_is_never_stretched, inputs, inputs[::-1])):
        return [*_summed_at_run_time(given, *inputs)]
    return [None if grad is None else unbroadcast(grad, x, *inputs) for x, grad in zip(inputs, grads, strict=True)]
