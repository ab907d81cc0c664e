"""Gradients of the special functions."""

import math

from tflower.compiler.frontend.gradients.arithmetic import Slope, by_slopes
from tflower.compiler.frontend.gradients.common import Gradients, cast, ops, scalar, unbroadcast
from tflower.compiler.frontend.gradients.registry import gradient, no_gradient
from tflower.compiler.frontend.graph import Operation, Tensor
from tflower.runtime.dtypes import float64

_ROOT_PI = math.sqrt(math.pi)


def _over(y: Tensor, x: Tensor, at_zero: float) -> Tensor:
    """y / x, with its limit where x is zero."""
    return ops.SelectV2(ops.Equal(x, scalar(0, x)), scalar(at_zero, x), ops.DivNoNan(y, x))


def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    return ops.Exp(ops.Xlogy(a - 1, x) - x - ops.Lgamma(a))


def _beta_density(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    return ops.Exp(ops.Xlogy(a - 1, x) + ops.Xlog1py(b - 1, -x) + ops.Lgamma(a + b) - ops.Lgamma(a) - ops.Lgamma(b))


_OF_ONE_ARGUMENT: dict[str, Slope] = {
    "Erf": lambda x, y: 2 / _ROOT_PI * ops.Exp(-x * x),
    "Erfc": lambda x, y: -2 / _ROOT_PI * ops.Exp(-x * x),
    "Erfinv": lambda x, y: _ROOT_PI / 2 * ops.Exp(y * y),
    "Ndtri": lambda x, y: math.sqrt(math.tau) * ops.Exp(0.5 * y * y),
    "Lgamma": lambda x, y: ops.Digamma(x),
    "Digamma": lambda x, y: ops.Polygamma(scalar(1, x), x),
    "Dawsn": lambda x, y: 1 - 2 * x * y,
    "Expint": lambda x, y: ops.Exp(x) / x,
    "FresnelCos": lambda x, y: ops.Cos(math.pi / 2 * x * x),
    "FresnelSin": lambda x, y: ops.Sin(math.pi / 2 * x * x),
    "Spence": lambda x, y: _over(ops.Log(x), 1 - x, -1),
    "BesselI0": lambda x, y: ops.BesselI1(x),
    "BesselI0e": lambda x, y: ops.BesselI1e(x) - ops.Sign(x) * y,
    "BesselI1": lambda x, y: ops.BesselI0(x) - _over(y, x, 0.5),
    "BesselI1e": lambda x, y: ops.BesselI0e(x) - _over(y, x, 0.5) - ops.Sign(x) * y,
    "BesselK0": lambda x, y: -ops.BesselK1(x),
    "BesselK0e": lambda x, y: y - ops.BesselK1e(x),
    "BesselK1": lambda x, y: -ops.BesselK0(x) - y / x,
    "BesselK1e": lambda x, y: y - y / x - ops.BesselK0e(x),
    "BesselJ0": lambda x, y: -ops.BesselJ1(x),
    "BesselJ1": lambda x, y: ops.BesselJ0(x) - _over(y, x, 0.5),
    "BesselY0": lambda x, y: -ops.BesselY1(x),
    "BesselY1": lambda x, y: ops.BesselY0(x) - y / x,
}
for _name, _slope in _OF_ONE_ARGUMENT.items():
    by_slopes(_name, _slope)

# As in TensorFlow, there is no derivative by the order of Zeta and Polygamma, or by the shape of Betainc.
by_slopes("Zeta", None, lambda x, q, z: -x * ops.Zeta(x + 1, q))
by_slopes("Polygamma", None, lambda n, x, z: ops.Polygamma(n + 1, x))
by_slopes("Betainc", None, None, lambda a, b, x, z: _beta_density(a, b, x))
by_slopes("Igamma", lambda a, x, z: ops.IgammaGradA(a, x), lambda a, x, z: _gamma_density(a, x))
by_slopes("Igammac", lambda a, x, z: -ops.IgammaGradA(a, x), lambda a, x, z: -_gamma_density(a, x))


no_gradient("ParameterizedTruncatedNormal StatelessRandomBinomial StatelessRandomPoisson")


@gradient("RandomGamma")
def _random_gamma(op: Operation, grad: Tensor) -> Gradients:
    """How a sample moves with `alpha` while its quantile stays."""
    shape, alpha = op.inputs
    return [None, ops.Sum(grad * ops.RandomGammaGrad(alpha, op.outputs[0]), ops.Range(0, ops.Size(shape), 1))]


@gradient("StatelessRandomGammaV2 StatelessRandomGammaV3")
def _stateless_gamma(op: Operation, grad: Tensor) -> Gradients:
    *others, alpha = op.inputs
    return [*[None] * len(others), unbroadcast(grad * ops.RandomGammaGrad(alpha, op.outputs[0]), alpha)]


@gradient("StatelessParameterizedTruncatedNormal")
def _bounded_normal(op: Operation, grad: Tensor) -> Gradients:
    """Likewise. Bounds in the right tail are mirrored into the left, where the probabilities keep their digits."""
    mean, deviation, *points = (cast(x, float64) for x in (*op.inputs[2:], op.outputs[0]))
    low, high, z = ((x - mean) / deviation for x in points)
    side = ops.SelectV2(low > 0, scalar(math.sqrt(0.5), z), scalar(-math.sqrt(0.5), z))
    at_low, at_high, at_z = (ops.Erfc(side * x) for x in (low, high, z))
    by_low = ops.Exp(0.5 * (z * z - low * low)) * (at_high - at_z) / (at_high - at_low)
    by_high = ops.Exp(0.5 * (z * z - high * high)) * (at_z - at_low) / (at_high - at_low)
    by_deviation = z - ops.MulNoNan(low, by_low) - ops.MulNoNan(high, by_high)
    slopes = 1 - by_low - by_high, by_deviation, by_low, by_high
    return [None, None, *(unbroadcast(grad * cast(slope, x.dtype), x) for slope, x in zip(slopes, op.inputs[2:]))]
