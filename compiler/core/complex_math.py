"""Functions of complex numbers, in terms of real ones."""

from collections.abc import Callable
from typing import TypeVar

from tflower.compiler.core import elementwise as e
from tflower.compiler.core import primitives as p
from tflower.compiler.core.elementwise import complex_, imag, real, select
from tflower.compiler.ir.nodes import Value

_Rule = TypeVar("_Rule", bound=Callable[..., Value])


def _rule(primitive: p.Primitive) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        e.COMPLEX_RULES[primitive] = function
        return function

    return register


def _times_i(z: Value) -> Value:
    return complex_(-imag(z), real(z))


def _over_i(z: Value) -> Value:
    return complex_(imag(z), -real(z))


@_rule(p.MULTIPLY)
def _multiply(z: Value, w: Value) -> Value:
    return complex_(real(z) * real(w) - imag(z) * imag(w), real(z) * imag(w) + imag(z) * real(w))


@_rule(p.DIVIDE)
def _divide(z: Value, w: Value) -> Value:
    """Scales the divisor first, so that its square cannot overflow."""
    scale = e.maximum(e.abs_(real(w)), e.abs_(imag(w)))
    c, d = real(w) / scale, imag(w) / scale
    norm = (c * c + d * d) * scale
    return complex_((real(z) * c + imag(z) * d) / norm, (imag(z) * c - real(z) * d) / norm)


@_rule(p.ABS)
def _abs(z: Value) -> Value:
    x, y = e.abs_(real(z)), e.abs_(imag(z))
    large, small = e.maximum(x, y), e.minimum(x, y)
    ratio = select(e.equal(large, small), 1.0, small / large)
    infinite = e.equal(x, float("inf")) | e.equal(y, float("inf"))
    return select(infinite, float("inf"), large * e.sqrt(1.0 + ratio * ratio))


@_rule(p.EXP)
def _exp(z: Value) -> Value:
    size = e.exp(real(z))
    return complex_(size * e.cos(imag(z)), select(e.equal(imag(z), 0), imag(z), size * e.sin(imag(z))))


@_rule(p.EXPM1)
def _expm1(z: Value) -> Value:
    half = e.sin(imag(z) * 0.5)
    return complex_(e.expm1(real(z)) * e.cos(imag(z)) - 2.0 * half * half, imag(_exp(z)))


@_rule(p.SQRT)
def _sqrt(z: Value) -> Value:
    x, y = real(z), imag(z)
    large = e.sqrt(0.5 * e.abs_(x) + 0.5 * _abs(z))
    small = select(e.equal(large, 0), 0.0, y / (large + large))
    below = (y < 0) | (1.0 / y < 0)  # The sign of a zero picks the side of the cut.
    return select(x >= 0, complex_(large, small), complex_(e.abs_(small), select(below, -large, large)))


@_rule(p.POWER)
def _power(z: Value, w: Value) -> Value:
    return select(e.equal(w, 0), 1, select(e.equal(z, 0), z, _exp(w * e.log(z))))


@_rule(p.TANH)
def _tanh(z: Value) -> Value:
    return complex_(e.tanh(real(z)), e.tan(imag(z))) / complex_(1.0, e.tanh(real(z)) * e.tan(imag(z)))


@_rule(p.ASINH)
def _asinh(z: Value) -> Value:
    """The function is odd; taking the right half plane avoids cancellation."""
    w = select(real(z) < 0, -z, z)
    result = e.log(w + _sqrt(w * w + 1))
    return select(real(z) < 0, -result, result)


e.COMPLEX_RULES.update(
    {
        p.ADD: lambda z, w: complex_(real(z) + real(w), imag(z) + imag(w)),
        p.SUBTRACT: lambda z, w: complex_(real(z) - real(w), imag(z) - imag(w)),
        p.NEGATE: lambda z: complex_(-real(z), -imag(z)),
        p.EQUAL: lambda z, w: e.equal(real(z), real(w)) & e.equal(imag(z), imag(w)),
        p.NOT_EQUAL: lambda z, w: ~e.equal(z, w),
        p.LOG: lambda z: complex_(e.log(_abs(z)), e.atan2(imag(z), real(z))),
        p.LOG1P: lambda z: e.log(z + 1),
        p.LOGISTIC: lambda z: 1 / (1 + _exp(-z)),
        p.SINH: lambda z: complex_(e.sinh(real(z)) * e.cos(imag(z)), e.cosh(real(z)) * e.sin(imag(z))),
        p.COSH: lambda z: complex_(e.cosh(real(z)) * e.cos(imag(z)), e.sinh(real(z)) * e.sin(imag(z))),
        p.SIN: lambda z: _over_i(e.sinh(_times_i(z))),
        p.COS: lambda z: e.cosh(_times_i(z)),
        p.TAN: lambda z: _over_i(_tanh(_times_i(z))),
        p.ASIN: lambda z: _over_i(_asinh(_times_i(z))),
        p.ACOS: lambda z: 1.5707963267948966 - e.asin(z),
        p.ATAN: lambda z: _over_i(e.atanh(_times_i(z))),
        p.ACOSH: lambda z: e.log(z + _sqrt(z + 1) * _sqrt(z - 1)),
        p.ATANH: lambda z: 0.5 * (e.log(1 + z) - e.log(1 - z)),
    }
)
