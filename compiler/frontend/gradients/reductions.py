"""Gradients of reductions and scans."""

import math

from tflower.compiler.frontend.gradients.common import Gradients, cast, conjugate, ops, scalar, shape_of, where
from tflower.compiler.frontend.gradients.registry import gradient
from tflower.compiler.frontend.graph import Operation, Tensor, constant_value, raw
from tflower.runtime import dtypes


def _kept(op: Operation, reduced: Tensor) -> Tensor:
    """A tensor shaped like the op's result, with the reduced axes back in it so that it broadcasts."""
    x, axes = op.inputs
    if op.attrs["keep_dims"] or op.outputs[0].static_shape == ():
        return reduced
    listed, shape = constant_value(axes), x.static_shape
    if listed is None or shape is None:  # Only the shape of this sum is used, so it is never computed.
        return ops.Reshape(reduced, ops.Shape(ops.Sum(x, axes, keep_dims=True)))
    for axis in sorted(listed.ravel() % max(len(shape), 1)):
        reduced = ops.ExpandDims(reduced, int(axis))
    return reduced


def _reduced_axes(op: Operation) -> Tensor:
    """As a vector, counted from the front."""
    x, axes = op.inputs
    return ops.FloorMod(cast(ops.Reshape(axes, [-1]), dtypes.int32), ops.Maximum(ops.Rank(x), 1))


def _spread(op: Operation, grad: Tensor) -> Tensor:
    return ops.BroadcastTo(_kept(op, grad), shape_of(op.inputs[0]))


@gradient("Sum")
def _sum(op: Operation, grad: Tensor) -> Gradients:
    return [_spread(op, grad), None]


@gradient("Mean")
def _mean(op: Operation, grad: Tensor) -> Gradients:
    count = ops.Prod(ops.GatherV2(shape_of(op.inputs[0], dtypes.int64), _reduced_axes(op), 0), 0)
    return [_spread(op, grad / cast(count, grad.dtype)), None]


@gradient("Max Min")
def _extreme(op: Operation, grad: Tensor) -> Gradients:
    """Elements that tie share the gradient."""
    x, axes = op.inputs
    is_chosen = cast(ops.Equal(x, _kept(op, op.outputs[0])), grad.dtype)
    return [is_chosen * (_kept(op, grad) / ops.Sum(is_chosen, axes, keep_dims=True)), None]


@gradient("Prod")
def _product(op: Operation, grad: Tensor) -> Gradients:
    """The product of the other elements, as that of those before times that of those after: zeros do no harm."""
    x = op.inputs[0]
    rank = ops.Rank(x)
    is_reduced = ops.Any(ops.Equal(ops.ExpandDims(ops.Range(0, rank, 1), 1), _reduced_axes(op)), 1)
    order = raw.TopKV2(cast(is_reduced, dtypes.int32), rank).indices
    moved = ops.Transpose(x, order)
    sizes = ops.Shape(x)
    counts = [ops.Prod(ops.SelectV2(mask, sizes, 1), 0) for mask in (is_reduced, ~is_reduced)]
    columns = ops.Reshape(moved, counts)
    others = ops.Cumprod(columns, 0, exclusive=True) * ops.Cumprod(columns, 0, exclusive=True, reverse=True)
    others = ops.Transpose(ops.Reshape(others, ops.Shape(moved)), ops.InvertPermutation(order))
    return [_kept(op, grad) * conjugate(others), None]


@gradient("EuclideanNorm")
def _norm(op: Operation, grad: Tensor) -> Gradients:
    real = cast(cast(grad, grad.dtype.real_dtype), grad.dtype)
    return [op.inputs[0] * _kept(op, real / op.outputs[0]), None]


def _backwards(op: Operation, scan: str, x: Tensor) -> Tensor:
    """For each input of the op, a scan over the results that it is part of."""
    return ops[scan](x, op.inputs[1], exclusive=op.attrs["exclusive"], reverse=not op.attrs["reverse"])


@gradient("Cumsum")
def _running_sum(op: Operation, grad: Tensor) -> Gradients:
    return [_backwards(op, "Cumsum", grad), None]


@gradient("Cumprod")
def _running_product(op: Operation, grad: Tensor) -> Gradients:
    """Dividing by an element gives the product of the others, except at the first zero, where a one stands in."""
    x, axis = op.inputs
    direction = {name: op.attrs[name] for name in ("exclusive", "reverse")}
    is_zero = ops.Equal(x, scalar(0, x))
    zeros_so_far = ops.Cumsum(cast(is_zero, dtypes.int32), axis, reverse=op.attrs["reverse"])
    is_first_zero = is_zero & ops.Equal(zeros_so_far, 1)
    products = op.outputs[0], ops.Cumprod(ops.SelectV2(is_first_zero, scalar(1, x), x), axis, **direction)
    plain, at_zero = (_backwards(op, "Cumsum", conjugate(product) * grad) for product in products)
    return [ops.DivNoNan(plain, conjugate(x)) + where(is_first_zero, at_zero), None]


@gradient("CumulativeLogsumexp")
def _running_log_sum_exp(op: Operation, grad: Tensor) -> Gradients:
    """The positive and the negative gradients are summed apart, each in the logarithm."""
    x, y = op.inputs[0], op.outputs[0]

    def total(part: Tensor) -> Tensor:
        counts = (part > 0) & (y > -math.inf)
        logarithms = ops.SelectV2(counts, ops.Log(part) - y, scalar(x.dtype.min, x))
        return ops.Exp(_backwards(op, "CumulativeLogsumexp", logarithms) + x)

    return [total(grad) - total(-grad), None]
