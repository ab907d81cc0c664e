"""The special functions of statistics: the relatives of gamma, beta and the error function."""

import math
from collections.abc import Callable

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.math.arithmetic import UNARY
from tflower.compiler.ops.math.series import bernoulli, cases, continued_fraction, in_float64, polynomial, series
from tflower.runtime import dtypes

_SHIFT = 10  # From here on, asymptotic series of this many terms reach the precision of float64.
_IMAGINARY_STEP = 1e-60
_WITH_ORDER = "a: T, x: T -> z: T"


def _is_pole(x: Value) -> Value:
    return (x <= 0) & core.equal(x, core.floor(x))


def _shifted(y: Value) -> tuple[Value, Value, Value]:
    """Where the asymptotic series hold, `far`; Γ(far) / Γ(y); and the derivative of that by `y`."""
    near = core.minimum(y, _SHIFT)
    product, slope = near, core.full(y.shape, 1, y.dtype)
    for k in range(1, _SHIFT):
        product, slope = product * (near + k), slope * (near + k) + product
    is_near = y < _SHIFT
    return core.select(is_near, y + _SHIFT, y), core.select(is_near, product, 1), core.select(is_near, slope, 0)


def _angle(x: Value) -> Value:
    """π x, less whole multiples of π, without losing digits."""
    return math.pi * (x - core.round_(x))


def _log_gamma(x: Value) -> Value:
    """Stirling's series. Near the function's zeros, cancellation leaves only the digits that float32 needs."""
    far, product, _ = _shifted(core.select(x < 0, 1 - x, x))
    inverse = 1 / far
    tail = polynomial(inverse * inverse, [bernoulli(2 * k) / (2 * k * (2 * k - 1)) for k in range(1, _SHIFT)])
    of_far = (far - 0.5) * (core.log(far) - 1) + (math.log(2 * math.pi) - 1) / 2 + tail * inverse
    excess = of_far - core.log(core.select(x < 0, product * math.pi / core.abs_(core.sin(_angle(x))), product))
    is_zero, is_infinite = core.equal(x, 1) | core.equal(x, 2), _is_pole(x) | core.equal(x, math.inf)
    return cases((is_zero, 0), (is_infinite, math.inf), (x < 0, -excess), otherwise=excess)


def digamma(x: Value) -> Value:
    far, product, slope = _shifted(core.select(x <= 0, 1 - x, x))
    inverse = 1 / far
    tail = polynomial(inverse * inverse, [0, *(bernoulli(2 * k) / (2 * k) for k in range(1, _SHIFT))])
    result = core.log(far) - 0.5 * inverse - tail - slope / product
    reflected = result - math.pi * core.cos(_angle(x)) / core.sin(_angle(x))
    return cases((core.equal(x, 0), -math.inf), (_is_pole(x), math.nan), (x < 0, reflected), otherwise=result)


def zeta(x: Value, q: Value) -> Value:
    """Hurwitz's function: terms one by one until they are smooth, and Euler and Maclaurin's formula for the rest."""
    is_not_even = core.not_equal(x, core.floor(x)) | core.not_equal(core.remainder(x, 2), 0)
    is_undefined = (x < 1) | ((q <= 0) & core.not_equal(x, core.floor(x))) | (_is_pole(q) & is_not_even)
    start = core.select(is_undefined | _is_pole(q) | (q < -1e6), math.nan, q)
    total, far, _ = core.while_loop(
        lambda _, at, count: (count < _SHIFT) | core.reduce(at < _SHIFT, "max"),
        lambda total, at, count: [total + core.power(at, -x), at + 1, count + 1],
        [core.zeros(x.shape, x.dtype), start, core.constant(0)],
    )
    term = core.power(far, -x)
    total += term * (far / (x - 1) + 0.5)
    term *= x / far
    for k in range(2, 2 * _SHIFT + 4, 2):
        total += term * float(bernoulli(k) / math.factorial(k))
        term *= (x + (k - 1)) * (x + k) / (far * far)
    return cases((core.equal(x, 1), math.inf), (is_undefined, math.nan), (_is_pole(q), math.inf), otherwise=total)


def polygamma(order: Value, x: Value) -> Value:
    sign = 2 * core.remainder(order, 2) - 1
    is_undefined = (order < 0) | core.not_equal(order, core.floor(order))
    result = sign * core.exp(core.lgamma(order + 1)) * zeta(order + 1, x)
    return cases((is_undefined, math.nan), (core.equal(order, 0), digamma(x)), otherwise=result)


def _inverse_erf(centre: Value, tail: Value) -> Value:
    """Where erf is `centre` and erfc is `tail`: Halley's method, on whichever of the two is the more precise."""
    t = core.sqrt(-2 * core.log(0.5 * tail))
    rough = (t - (2.30753 + 0.27061 * t) / (1 + t * (0.99229 + 0.04481 * t))) / math.sqrt(2)  # Hastings's formula.
    y = core.select(centre < 0.1, centre * (math.sqrt(math.pi) / 2), rough)
    for _ in range(3):
        excess = core.select(centre < 0.5, core.erf(y) - centre, tail - core.erfc(y))
        newton = excess * (math.sqrt(math.pi) / 2) * core.exp(y * y)
        y -= newton / (1 + y * newton)
    return core.select(core.equal(tail, 0), math.inf, y)


def erfinv(x: Value) -> Value:
    y = _inverse_erf(core.abs_(x), 1 - core.abs_(x))
    return core.select(x < 0, -y, y)


def ndtri(p: Value) -> Value:
    y = math.sqrt(2) * _inverse_erf(core.abs_(2 * p - 1), 2 * core.minimum(p, 1 - p))
    return core.select(p < 0.5, -y, y)


def _gamma_ratio(a: Value, x: Value) -> tuple[Value, Value]:
    """Where the upper incomplete gamma function is the smaller one; and the smaller one over x^a exp(-x)."""
    is_upper = (x > 1) & (x > core.real(a))
    # Each method is given an easy problem where the other applies, since the loops wait for their slowest element.
    near, far = (core.convert(y, a.dtype) for y in (core.select(is_upper, 0, x), core.select(is_upper, x, math.nan)))
    lower = series(1 / a, lambda k: near / (a + k))
    upper = 1 / continued_fraction(far + 1 - a, lambda k: (k * (a - k), far + (2 * k + 1) - a))
    return is_upper, core.select(is_upper, upper, lower)


def _gamma_scale(a: Value, x: Value) -> Value:
    return core.exp(a * core.log(x) - x - core.lgamma(a))


def _incomplete_gamma(a: Value, x: Value, wants_upper: bool) -> Value:
    is_upper, ratio = _gamma_ratio(a, x)
    smaller = core.select(core.equal(x, math.inf), 0, ratio * _gamma_scale(a, x))
    result = core.select(core.equal(is_upper, wants_upper), smaller, 1 - smaller)
    return core.select((a > 0) & (x >= 0), result, math.nan)


def _gamma_slope(a: Value, x: Value) -> Value:
    """The derivative of Igamma by `a`, over x^a exp(-x) / Γ(a). A tiny imaginary step differentiates exactly."""
    is_upper, ratio = _gamma_ratio(core.complex_(a, _IMAGINARY_STEP), x)
    slope = core.real(ratio) * (core.log(x) - digamma(a)) + core.imag(ratio) / _IMAGINARY_STEP
    return cases((core.equal(x, 0), 0), ((a <= 0) | (x < 0), math.nan), (is_upper, -slope), otherwise=slope)


def _incomplete_gamma_slope(a: Value, x: Value) -> Value:
    return core.select(core.equal(x, 0), 0, _gamma_slope(a, x) * _gamma_scale(a, x))


def betainc(a: Value, b: Value, x: Value) -> Value:
    is_valid = (a > 0) & (b > 0) & (x >= 0) & (x <= 1)
    is_flipped = x > (a + 1) / (a + b + 2)
    a, b, x = (core.select(is_flipped, flipped, plain) for flipped, plain in ((b, a), (a, b), (1 - x, x)))
    x = core.select(is_valid, x, math.nan)

    def part(k: Value) -> tuple[Value, float]:
        m = core.floor(0.5 * k)
        return core.select(m + m < k, -(a + m) * (a + b + m), m * (b - m)) * x / ((a + k - 1) * (a + k)), 1.0

    log_beta = core.lgamma(a) + core.lgamma(b) - core.lgamma(a + b)
    fraction = continued_fraction(core.full(x.shape, 1, x.dtype), part)
    result = core.exp(a * core.log(x) + b * core.log1p(-x) - log_beta) / (a * fraction)
    return core.select(is_flipped, 1 - result, result)


_FUNCTIONS: dict[tuple[str, str], Callable[..., Value]] = {
    ("Digamma", UNARY): digamma,
    ("Erfinv", UNARY): erfinv,
    ("Ndtri", UNARY): ndtri,
    ("Zeta", "x: T, q: T -> z: T"): zeta,
    ("Polygamma", _WITH_ORDER): polygamma,
    ("Igamma", _WITH_ORDER): lambda a, x: core.select(core.equal(x, 0), 0, _incomplete_gamma(a, x, wants_upper=False)),
    ("Igammac", _WITH_ORDER): lambda a, x: _incomplete_gamma(a, x, wants_upper=True),
    ("IgammaGradA", _WITH_ORDER): _incomplete_gamma_slope,
    ("RandomGammaGrad", "alpha: T, sample: T -> output: T"): lambda a, x: -x * _gamma_slope(a, x),
    ("Betainc", "a: T, b: T, x: T -> z: T"): betainc,
}
for (_name, _signature), _formula in _FUNCTIONS.items():
    op(_name, _signature)(in_float64(_formula))
op("Erf", UNARY)(core.erf)
op("Erfc", UNARY)(core.erfc)


@op("Lgamma", UNARY)
def lgamma(x: Value) -> Value:
    return core.lgamma(x) if x.dtype is dtypes.float64 else in_float64(_log_gamma)(x)
