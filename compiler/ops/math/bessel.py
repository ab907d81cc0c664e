"""The special functions of physics: Bessel's, and the integrals named after Dawson, Fresnel and Spence.

Each is a power series near zero, and further out an asymptotic series or an integral against a Gaussian.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.math.arithmetic import UNARY
from tflower.compiler.ops.math.series import bernoulli, cases, gaussian_integral, in_float64, polynomial, series
from tflower.runtime import dtypes

_NEAR = 2.0
_FAR = 40.0  # An asymptotic series in 1 / x is then exact to rounding before it starts to diverge.


def _only(condition: Value, x: Value) -> Value:
    """Keeps a series from running long on the elements that it is not used for."""
    return core.select(condition, x, math.nan)


def _first_kind(order: int, x: Value, sign: int) -> Value:
    """I for a `sign` of 1, and J for -1."""
    return series(0.5 * x if order else core.full(x.shape, 1, x.dtype), lambda k: sign * x * x / (4 * k * (k + order)))


def _second_kind(order: int, x: Value, sign: int) -> Value:
    """What K (for a `sign` of 1) and Y (for -1) are multiples of, for small x."""
    digammas = np.cumsum([-np.euler_gamma, *(1 / k for k in range(1, 16))])
    weights = [(digammas[k] + digammas[k + order]) / (math.factorial(k) * math.factorial(k + order)) for k in range(14)]
    regular = polynomial(sign * x * x / 4, weights)
    logarithmic = core.log(0.5 * x) * _first_kind(order, _only(x <= _NEAR, x), sign)
    return logarithmic - 0.25 * x * regular + sign / x if order else logarithmic - 0.5 * regular


def _scaled_k_far(order: int, z: Value) -> Value:
    """exp(z) K(z), for real or imaginary z away from zero."""

    def integrand(z: Value, t: Value) -> Value:
        root = core.sqrt(1 + t / (2 * z))
        return 2 * t * root if order else 1 / root

    return gaussian_integral(z, integrand) / core.sqrt(2 * z)


def _hankel(order: int, x: Value) -> Value:
    """J + iY, away from zero."""
    wave = core.complex_(core.cos(x), core.sin(x)) * _scaled_k_far(order, core.complex_(0.0, -x))
    return wave * (2 / math.pi * (-1j) ** (order + 1))


def _with_parity(order: int, x: Value, y: Value) -> Value:
    return core.select(x < 0, -y, y) if order else y


def scaled_i(order: int, x: Value) -> Value:
    size = core.abs_(x)
    near = core.exp(-size) * _first_kind(order, _only(size <= _FAR, size), 1)
    big = _only(size > _FAR, size)
    far = series(1 / core.sqrt(2 * math.pi * big), lambda k: ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * big))
    return _with_parity(order, x, core.select(size <= _FAR, near, far))


def scaled_k(order: int, x: Value) -> Value:
    near = (1 if order else -1) * core.exp(x) * _second_kind(order, x, 1)
    return cases((x <= 0, math.inf), (x <= _NEAR, near), otherwise=_scaled_k_far(order, x))


def bessel_j(order: int, x: Value) -> Value:
    size = core.abs_(x)
    near = _first_kind(order, _only(size <= _NEAR, size), -1)
    return _with_parity(order, x, core.select(size <= _NEAR, near, core.real(_hankel(order, size))))


def bessel_y(order: int, x: Value) -> Value:
    near = 2 / math.pi * _second_kind(order, x, -1)
    return cases((x <= 0, -math.inf), (x <= _NEAR, near), otherwise=core.imag(_hankel(order, x)))


def dawson(x: Value) -> Value:
    square = x * x
    small, big = _only(square <= _FAR, square), _only(square > _FAR, square)
    near = core.exp(-square) * series(x, lambda k: small * (2 * k - 1) / (k * (2 * k + 1)))
    return core.select(square <= _FAR, near, series(0.5 / x, lambda k: (k - 0.5) / big))


def exponential_integral(x: Value) -> Value:
    small, big = _only(x <= _FAR + 4, x), _only(x > _FAR + 4, x)
    near = np.euler_gamma + core.log(x) + series(x, lambda k: small * k / ((k + 1) * (k + 1)))
    return core.select(x <= _FAR + 4, near, series(core.exp(x) / x, lambda k: k / big))


def _fresnel(x: Value) -> Value:
    """C + iS."""
    size = core.abs_(x)
    phase, z = core.complex_(0.0, math.pi / 2 * x * x), math.sqrt(math.pi) / 2 * core.complex_(size, -size)
    small = _only(size <= _NEAR, phase)
    near = series(core.convert(size, dtypes.complex128), lambda k: small * (2 * k - 1) / (k * (2 * k + 1)))
    complement = z * core.exp(phase) / math.pi * gaussian_integral(z, lambda z, t: 1 / (t + z * z))
    far = (0.5 + 0.5j) * core.select(core.equal(size, math.inf), 1, 1 - complement)
    return _with_parity(1, x, core.select(size <= _NEAR, near, far))


def spence(x: Value) -> Value:
    """The dilogarithm of 1 - x. Inversion and reflection bring x into [1/2, 1]."""
    inverted = core.select(x > 1, 1 / x, x)
    u = -core.select(inverted < 0.5, core.log1p(-inverted), core.log(inverted))
    result = u * polynomial(u, [bernoulli(n) / math.factorial(n + 1) for n in range(19)])
    reflected = math.pi**2 / 6 + core.select(core.equal(u, 0), 0, u * core.log(inverted)) - result
    result = core.select(inverted < 0.5, reflected, result)
    return core.select(x > 1, -result - 0.5 * core.log(x) * core.log(x), result)


_OF_AN_ORDER: dict[str, Callable[[int, Value], Value]] = {
    "BesselI{}e": scaled_i,
    "BesselI{}": lambda order, x: core.exp(core.abs_(x)) * scaled_i(order, x),
    "BesselK{}e": scaled_k,
    "BesselK{}": lambda order, x: core.exp(-x) * scaled_k(order, x),
    "BesselJ{}": bessel_j,
    "BesselY{}": bessel_y,
}
_FUNCTIONS: dict[str, Callable[[Value], Value]] = {
    **{name.format(order): partial(function, order) for name, function in _OF_AN_ORDER.items() for order in (0, 1)},
    "Dawsn": dawson,
    "Expint": exponential_integral,
    "FresnelCos": lambda x: core.real(_fresnel(x)),
    "FresnelSin": lambda x: core.imag(_fresnel(x)),
    "Spence": spence,
}
for _name, _formula in _FUNCTIONS.items():
    op(_name, UNARY)(in_float64(_formula))
