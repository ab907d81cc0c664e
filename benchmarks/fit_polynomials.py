"""Fits the polynomials of compiler/codegen/elements/vector_math/, and prints the module that holds them.

    python benchmarks/fit_polynomials.py > compiler/codegen/elements/vector_math/polynomials.py

Residuals are kept in 50 digits, so least squares in float64 can refine a fit beyond float64's own precision.
"""

import decimal
import math
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

POINTS = 600
HALF_LN2 = 1.002 * math.log(2) / 2  # Range reduction rounds, so it overshoots a little.
QUARTER_PI = 1.01 * math.pi / 4


class Problem(NamedTuple):
    """Find P near `exact` on an interval. `weight` turns an error in P into a relative error in the final result."""

    name: str
    formula: str
    counts: dict[int, int]
    interval: tuple[float, float]
    exact: Callable[[Decimal], Decimal]
    weight: Callable[[float], float]


def _alternating_series(z: Decimal, first: int) -> Decimal:
    """What is left of the sine (3) or cosine (2) after its first term, in z = r * r."""
    return -sum(((-z) ** k / math.factorial(first + 2 * k) for k in range(25)), Decimal(0))


def _coth(r: Decimal) -> Decimal:
    return 1 + 2 / ((2 * r).exp() - 1)


def _atanh(s: Decimal) -> Decimal:
    return ((1 + s) / (1 - s)).ln() / 2


def _atan(x: Decimal) -> Decimal:
    """Halves the angle until the series is short."""
    if x > Decimal("0.1"):
        return 2 * _atan(x / (1 + (1 + x * x).sqrt()))
    return x * sum(((-x * x) ** k / (2 * k + 1) for k in range(30)), Decimal(0))


def _root_pi() -> Decimal:
    return (4 * _atan(Decimal(1))).sqrt()


def _erf(x: Decimal) -> Decimal:
    return 2 * x / _root_pi() * sum(((-x * x) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(99)), Decimal(0))


def _scaled_erfc(u: float | Decimal, center: float = 3 / 8) -> Decimal:
    """erfc(x) exp(x^2) (x + 3). Far from zero it comes from Laplace's continued fraction."""
    ratio = Decimal(u) + Decimal(center)
    x = fraction = 3 * ratio / (1 - ratio)
    if x < 3:
        return (1 - _erf(x)) * (x * x).exp() * (x + 3)
    for k in range(200, 0, -1):
        fraction = x + k / (2 * fraction)
    return (x + 3) / (fraction * _root_pi())


def _erfc(x: Decimal) -> Decimal:
    return _scaled_erfc(x / (x + 3), 0) * (-x * x).exp() / (x + 3)


PROBLEMS = [
    Problem(
        "EXP",
        "exp(r) = 1 + r P(r), for |r| <= ln(2) / 2",
        {32: 5, 64: 11},
        (-HALF_LN2, HALF_LN2),
        lambda r: (r.exp() - 1) / r,
        lambda r: abs(r) / math.exp(r),
    ),
    Problem(
        "EXPM1",
        "exp(r) - 1 = r + r^2 P(r), for |r| <= ln(2) / 2",
        {32: 5, 64: 10},
        (-HALF_LN2, HALF_LN2),
        lambda r: (r.exp() - 1 - r) / r**2,
        lambda r: r * r / abs(math.expm1(r)),
    ),
    Problem(
        "COTH",
        "r coth(r) = 1 + z P(z), where z = r^2, for |r| <= ln(2) / 4",
        {32: 2, 64: 5},
        (0, HALF_LN2**2 / 4),
        lambda z: (z.sqrt() * _coth(z.sqrt()) - 1) / z,
        lambda z: z,
    ),
    Problem(
        "LOG",
        "log((1 + s) / (1 - s)) = 2 s + s z P(z), where z = s^2, for |s| <= 3 - 2 sqrt(2)",
        {32: 3, 64: 7},
        (0, (3 - 2 * math.sqrt(2)) ** 2),
        lambda z: 2 * (_atanh(z.sqrt()) / z.sqrt() - 1) / z,
        lambda z: z / 2,
    ),
    Problem(
        "LOG_TAIL",
        "log((1 + s) / (1 - s)) = 2 s + 2 s^3 / 3 + s^5 P(z), where z = s^2, for |s| <= 3 - 2 sqrt(2)",
        {64: 7},
        (0, (3 - 2 * math.sqrt(2)) ** 2),
        lambda z: 2 * (_atanh(z.sqrt()) / z.sqrt() - 1 - z / 3) / z**2,
        lambda z: z * z / 2,
    ),
    Problem(
        "SIN",
        "sin(r) = r (1 + z P(z)), where z = r^2, for |r| <= pi / 4",
        {32: 3, 64: 7},
        (0, QUARTER_PI**2),
        lambda z: _alternating_series(z, 3),
        lambda z: z**1.5 / math.sin(z**0.5),
    ),
    Problem(
        "COS",
        "cos(r) = 1 + z P(z), where z = r^2, for |r| <= pi / 4",
        {32: 3, 64: 7},
        (0, QUARTER_PI**2),
        lambda z: _alternating_series(z, 2),
        lambda z: z / math.cos(z**0.5),
    ),
    Problem(
        "ERF",
        "erf(x) = x P(z), where z = x^2, for |x| <= 1",
        {32: 6, 64: 12},
        (0, 1),
        lambda z: _erf(z.sqrt()) / z.sqrt(),
        lambda z: z**0.5 / math.erf(z**0.5),
    ),
    Problem(
        "ERF_TAIL",
        "erf(x) = 1 - P(x)^8, for 1 <= x <= 4",
        {32: 7},
        (1, 4),
        lambda x: Decimal(math.erfc(x) ** (1 / 8)),
        lambda x: 8 * math.erfc(x) ** (7 / 8) / math.erf(x) + 1e-4,  # The floor makes erf(4) round to 1.
    ),
    Problem(
        "WIDE_ERF_TAIL",
        "erf(x) = 1 - P(u)^4, where u = x - 2, for 1 <= x <= 6",
        {64: 22},
        (-1, 4),
        lambda u: _erfc(u + 2).sqrt().sqrt(),
        lambda u: 4 * math.erfc(u + 2) ** (3 / 4) / math.erf(u + 2) + 1e-13,
    ),
    Problem(
        "ERFC",
        "erfc(x) = exp(-x^2) P(u) / (x + 3), where u = x / (x + 3) - 3 / 8, for 0 <= x <= 9.4",
        {32: 10},
        (-3 / 8, 9.4 / 12.4 - 3 / 8),
        _scaled_erfc,
        lambda u: 1 / float(_scaled_erfc(u)),
    ),
    Problem(
        "WIDE_ERFC",
        "The same, where u = x / (x + 3) - 5 / 8, for 1 / 2 <= x <= 26.7",
        {64: 21},
        (1 / 7 - 5 / 8, 26.7 / 29.7 - 5 / 8),
        lambda u: _scaled_erfc(u, 5 / 8),
        lambda u: 1 / float(_scaled_erfc(u, 5 / 8)),
    ),
    Problem(
        "ATAN",
        "atan(x) = x + x z P(z), where z = x^2, for |x| <= 1",
        {32: 8},
        (0, 1),
        lambda z: (_atan(z.sqrt()) / z.sqrt() - 1) / z,
        lambda z: z**1.5 / math.atan(z**0.5),
    ),
    Problem(
        "WIDE_ATAN",
        "The same, with P(z - 1 / 2)",
        {64: 20},
        (-0.5, 0.5),
        lambda w: (_atan((z := w + Decimal("0.5")).sqrt()) / z.sqrt() - 1) / z,
        lambda w: (w + 0.5) ** 1.5 / math.atan((w + 0.5) ** 0.5),
    ),
]


def minimax(basis: NDArray[np.float64], wanted: NDArray[np.float64]) -> NDArray[np.float64]:
    """Lawson's method: least squares that shifts its emphasis to the points that it fits worst."""
    norms, emphasis = np.linalg.norm(basis, axis=0), np.ones(len(wanted))
    for _ in range(200):
        root = np.sqrt(emphasis / emphasis.max())
        solution: NDArray[np.float64] = np.linalg.lstsq(basis / norms * root[:, None], wanted * root)[0] / norms
        emphasis = root**2 * np.abs(basis @ solution - wanted) + 1e-300
    return solution


def fit(problem: Problem, bits: int) -> tuple[list[np.floating], float]:
    """The coefficients and their worst error. Each is rounded in turn, and those after it make up for that."""
    (low, high), count = problem.interval, problem.counts[bits]
    points = low + (high - low) * (1 + np.polynomial.chebyshev.chebpts1(POINTS)) / 2
    weights = np.array([problem.weight(point) for point in points])
    basis = np.vander(points, count, increasing=True) * weights[:, None]
    powers = np.array([[Decimal(point) ** k for k in range(count)] for point in points])
    exact = np.array([problem.exact(Decimal(point)) for point in points])
    coefficients = np.full(count, Decimal(0))

    def errors() -> NDArray[np.float64]:
        return np.asarray(weights * (exact - powers @ coefficients).astype(np.float64))

    rounded: list[np.floating] = []
    for k in range(count):
        for _ in range(2):
            coefficients[k:] += [Decimal(change) for change in minimax(basis[:, k:], errors())]
        rounded.append(np.dtype(f"float{bits}").type(coefficients[k]))
        coefficients[k] = Decimal(float(rounded[k]))
    return rounded, np.abs(errors()).max()


def main() -> None:
    decimal.getcontext().prec = 50
    print('"""Coefficients by the bits of the float, lowest degree first. Written by benchmarks/fit_polynomials.py."""')
    for problem in PROBLEMS:
        print(f"\n# {problem.formula}\n{problem.name} = {{")
        for bits in problem.counts:
            coefficients, error = fit(problem, bits)
            print(f"    {bits}: [  # Relative error {error:.1e}")
            print(*(f"        {coefficient!s}," for coefficient in coefficients), "    ],", sep="\n")
        print("}")


if __name__ == "__main__":
    main()
