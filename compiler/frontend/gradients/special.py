"""Gradients of the special functions."""

import math

from tflower.compiler.frontend.gradients.arithmetic import Slope, by_slopes
from tflower.compiler.frontend.gradients.common import Gradients, ops, scalar
from tflower.compiler.frontend.gradients.registry import gradient
from tflower.compiler.frontend.graph import Operation, Tensor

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


@gradient("RandomGamma")
def _random_gamma(op: Operation, grad: Tensor) -> Gradients:
    """How a sample moves with `alpha` while its quantile stays."""
    shape, alpha = op.inputs
    return [None, ops.Sum(grad * ops.RandomGammaGrad(alpha, op.outputs[0]), ops.Range(0, ops.Size(shape), 1))]
