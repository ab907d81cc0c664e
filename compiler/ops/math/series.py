"""The means by which the special functions are computed: series, continued fractions and quadrature, in float64."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache

import numpy as np

from tflower.compiler import core
from tflower.compiler.ir.nodes import Operand, Value
from tflower.runtime import dtypes

_PRECISION = 2.0**-53
_MOST_TERMS = 100_000
_STEP = 0.22
_NODES = _STEP * np.arange(30)


def in_float64(formula: Callable[..., Value]) -> Callable[..., Value]:
    """`formula` on operands of one shape, rounded to their dtype at the end."""

    def lower(*operands: Value) -> Value:
        dtype = operands[0].dtype
        core.require(dtype.is_floating, "Expected real floating-point numbers, but got {}", dtype.name)
        return core.convert(formula(*core.broadcast_all(*(core.convert(x, dtypes.float64) for x in operands))), dtype)

    return lower


def cases(*branches: tuple[Value, Operand], otherwise: Value) -> Value:
    """For each element, the result beside the first condition that holds."""
    for condition, result in reversed(branches):
        otherwise = core.select(condition, result, otherwise)
    return otherwise


@cache
def bernoulli(n: int) -> Fraction:
    return -sum((math.comb(n + 1, k) * bernoulli(k) for k in range(n)), Fraction()) / (n + 1) if n else Fraction(1)


def polynomial(x: Value, coefficients: Sequence[float | Fraction]) -> Value:
    """The constant coefficient comes first."""
    total = core.full(x.shape, float(coefficients[-1]), x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + float(coefficient)
    return total


def _until_settled(
    step: Callable[..., list[Value]], is_moving: Callable[..., Value], start: Sequence[Value]
) -> list[Value]:
    """Repeat `step(k, *state)` from k = 1 while any element is moving. A NaN is not."""
    return core.while_loop(
        lambda k, *state: (k < _MOST_TERMS) & core.reduce(is_moving(*state), "max"),
        lambda k, *state: [k + 1, *step(k, *state)],
        [core.constant(1.0), *start],
    )[1:]


def series(first: Value, ratio: Callable[[Value], Value]) -> Value:
    """The sum of terms of which the kth is `ratio(k)` times the one before."""

    def step(k: Value, term: Value, total: Value) -> list[Value]:
        term = term * ratio(core.convert(k, first.dtype))
        return [term, total + term]

    return _until_settled(step, lambda term, total: core.abs_(term) > _PRECISION * core.abs_(total), [first, first])[1]


def continued_fraction(first: Value, part: Callable[[Value], tuple[Value, Operand]]) -> Value:
    """first + a1 / (b1 + a2 / (b2 + ...)), where `part(k)` gives a and b, by Lentz's method."""

    def nonzero(x: Value) -> Value:
        return core.select(core.equal(x, 0), 1e-150, x)

    def step(k: Value, total: Value, above: Value, below: Value) -> list[Value]:
        a, b = part(core.convert(k, first.dtype))
        above, below = nonzero(b + a / above), 1 / nonzero(b + a * below)
        return [total * (above * below), above, below]

    start = [nonzero(first), nonzero(first), core.zeros(first.shape, first.dtype)]
    return _until_settled(step, lambda _, above, below: core.abs_(above * below - 1) > 4 * _PRECISION, start)[0]


def gaussian_integral(x: Value, integrand: Callable[[Value, Value], Value]) -> Value:
    """The integral of exp(-u²) `integrand(x, u²)` over the real line.

    The trapezoid rule is exact to rounding here, provided that no singularity is within 1.4 of the line.
    """
    weights = _STEP * np.exp(-(_NODES**2)) * np.where(_NODES, 2, 1)
    samples = integrand(core.expand_dims(x, -1), core.constant(_NODES**2, x.dtype))
    return core.reduce(samples * core.constant(weights, x.dtype), "sum", [-1])
