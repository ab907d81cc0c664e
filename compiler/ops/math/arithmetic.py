"""Elementwise arithmetic and the elementary functions, with the ops that compute their gradients."""

import math
from collections.abc import Callable
from functools import reduce

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.array.list_arithmetic import add_lists
from tflower.compiler.ops.common import axis_sets
from tflower.compiler.ops.common.strings.building import joined
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes
from tflower.runtime.formats.attributes import ShapeAttr

UNARY = "x: T -> y: T"
BINARY = "x: T, y: T -> z: T"
GRADIENT = "y: T, dy: T -> z: T"
_LARGEST_UNROLLED_POWER = 8


def _widened(formula: Callable[..., Value]) -> Callable[..., Value]:
    """A formula of several steps, rounded to a 16-bit float only at its end."""
    return lambda *operands: core.convert(formula(*map(core.widen, operands)), operands[0].dtype)


def _require_everywhere(condition: Value, other: Value, message: str) -> None:
    """Check one operand of a binary op. Where `other` is empty, none of its elements is used."""
    core.require(core.reduce(condition, "min") | core.same_size(core.product(other.shape), 0), message)


@op("Add AddV2", BINARY)
def add(x: Value, y: Value) -> Value:
    return joined([x, y]) if x.dtype is dtypes.string else x + y


@op("AddN", "inputs: N * T -> sum: T")
def add_n(inputs: list[Value]) -> Value:
    if inputs[0].contents:
        return reduce(add_lists, inputs)
    if ranked := [x for x in inputs if not x.is_box]:
        inputs = [core.refine(x, ranked[0].shape) if x.is_box else x for x in inputs]
    message = "Inputs to AddN must have the same shape, but have {} and {}"
    shape = reduce(lambda shape, x: core.agree(shape, x.shape, message), inputs[1:], inputs[0].shape)
    return reduce(core.add, (core.reshape(x, shape) for x in inputs))


@op("AccumulateNV2", "inputs: N * T -> sum: T")
def accumulate_n(inputs: list[Value], *, shape: ShapeAttr) -> Value:
    return add_n([core.refine(x, shape.dims) for x in inputs])


def checking_divisor(divide: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    def checked(x: Value, y: Value) -> Value:
        if y.dtype.is_integer:
            _require_everywhere(core.not_equal(y, 0), x, "Integer division by zero")
        return divide(x, y)

    return checked


def _truncate_divide(x: Value, y: Value) -> Value:
    quotient = x / y
    return core.select(quotient < 0, core.ceil(quotient), core.floor(quotient)) if x.dtype.is_floating else quotient


def _squared_difference(x: Value, y: Value) -> Value:
    difference = x - y
    return core.conjugate(difference) * difference


def _integer_power(x: Value, exponent: int) -> Value:
    """Square and multiply."""
    if exponent <= 1:
        return x if exponent else core.full(x.shape, 1, x.dtype)
    half = _integer_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def _power_of_integers(x: Value, y: Value) -> Value:
    _require_everywhere(y >= 0, x, "Integers to negative integer powers are not allowed")
    x, y = core.broadcast_all(x, y)
    if (exponent := core.uniform_value(y)) is not None:
        return _integer_power(x, max(int(exponent), 0))
    return core.while_loop(
        lambda _, __, bits: core.reduce(bits > 0, "max"),
        lambda total, base, bits: [core.select(core.equal(bits & 1, 1), total * base, total), base * base, bits >> 1],
        [core.full(x.shape, 1, x.dtype), x, y],
    )[0]


@op("Pow", BINARY)
def power(x: Value, y: Value) -> Value:
    if x.dtype.is_integer:
        return _power_of_integers(x, y)
    exponent = core.uniform_value(y) if x.dtype.is_floating else None
    if exponent is None:
        return core.power(x, y)
    base, size = core.widen(core.broadcast_all(x, y)[0]), abs(float(exponent))
    if size == 0.5:  # Unlike a square root, a power of -0 or of minus infinity is positive.
        result = core.select(core.equal(base, -math.inf), math.inf, core.abs_(core.sqrt(base)))
    elif size.is_integer() and size <= _LARGEST_UNROLLED_POWER:
        result = _integer_power(base, int(size))
    else:
        return core.power(x, y)
    return core.convert(1 / result if exponent < 0 else result, x.dtype)


@op("Sign", UNARY)
def sign(x: Value) -> Value:
    if x.dtype.is_complex:
        size = core.abs_(x)
        return core.select(core.equal(size, 0), 0, core.complex_(core.real(x) / size, core.imag(x) / size))
    return core.select(x > 0, 1, x if x.dtype.is_unsigned else core.select(x < 0, -1, x))


@op("ClipByValue", "t: T, clip_value_min: T, clip_value_max: T -> output: T")
def clip_by_value(x: Value, low: Value, high: Value) -> Value:
    message = "A bound of shape {} must be a scalar or have the shape of the tensor, {}"
    low, high = (core.conform(bound, x.shape, message) if bound.rank else bound for bound in (low, high))
    return core.maximum(core.minimum(x, high), low)


@op("NextAfter", "x1: T, x2: T -> output: T", defaults={"T": dtypes.float32})
def next_after(x: Value, towards: Value) -> Value:
    """Steps through the bit patterns, since arithmetic would flush the denormals next to zero."""
    integer = dtypes.as_dtype(f"int{8 * x.dtype.size}")
    here, there = (core.bitcast(value, integer) for value in core.broadcast_all(x, towards))
    place, goal = (core.select(bits < 0, integer.min - bits, bits) for bits in (here, there))
    place += core.convert(place < goal, integer) - core.convert(place > goal, integer)
    stepped = core.select((place < 0) | (core.equal(place, 0) & (here < 0)), integer.min - place, place)
    return core.select(core.is_nan(x) | core.is_nan(towards), math.nan, core.bitcast(stepped, x.dtype))


def _chain_rule(slope: Callable[[Value], Value]) -> Callable[[Value, Value], Value]:
    """The op that takes a function's result and the gradient there to the gradient at its argument."""
    return lambda y, dy: _widened(lambda y, dy: dy * slope(y))(y, core.conform(dy, y.shape))


def _chain_rule_with_pole(slope: Callable[[Value], Value]) -> Callable[[Value, Value], Value]:
    """A gradient of zero stays zero where the slope is infinite. These ops, unlike the others, conjugate."""

    def lower(y: Value, dy: Value) -> Value:
        gradient = _chain_rule(slope)(core.conjugate(y), dy)
        return core.select(core.equal(core.reshape(dy, y.shape), 0), 0, gradient)

    return lower


_UNARY: dict[str, Callable[[Value], Value]] = {
    "Neg": lambda x: axis_sets.map_sum(core.negate, x),
    "Abs": core.abs_,
    "Square": lambda x: x * x,
    "Reciprocal Inv": lambda x: 1 / x,
    "Sqrt": core.sqrt,
    "Rsqrt": _widened(lambda x: 1 / core.sqrt(x)),
    "Floor": core.floor,
    "Ceil": core.ceil,
    "Round Rint": lambda x: x if x.dtype.is_integer else core.round_(x),
    "Exp": core.exp,
    "Expm1": core.expm1,
    "Log": core.log,
    "Log1p": core.log1p,
    "Sigmoid": core.logistic,
    "Sin": core.sin,
    "Cos": core.cos,
    "Tan": core.tan,
    "Asin": core.asin,
    "Acos": core.acos,
    "Atan": core.atan,
    "Sinh": core.sinh,
    "Cosh": core.cosh,
    "Tanh": core.tanh,
    "Asinh": core.asinh,
    "Acosh": core.acosh,
    "Atanh": core.atanh,
}
_BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "Sub": core.subtract,
    "Mul": core.multiply,
    "Div RealDiv": checking_divisor(core.divide),
    "TruncateDiv": checking_divisor(_truncate_divide),
    "FloorDiv": checking_divisor(core.floor_divide),
    "Mod TruncateMod": checking_divisor(core.remainder),
    "FloorMod": checking_divisor(core.floor_mod),
    "Maximum": core.maximum,
    "Minimum": core.minimum,
    "SquaredDifference": _squared_difference,
    "DivNoNan": lambda x, y: core.select(core.equal(y, 0), 0, x / y),
    "MulNoNan": lambda x, y: core.select(core.equal(y, 0), 0, x * y),
    "Xdivy": lambda x, y: core.select(core.equal(x, 0), 0, x / y),
    "Xlogy": lambda x, y: core.select(core.equal(x, 0), 0, x * core.log(y)),
    "Xlog1py": lambda x, y: core.select(core.equal(x, 0), 0, x * core.log1p(y)),
}
_GRADIENTS: dict[str, Callable[[Value, Value], Value]] = {
    "ReciprocalGrad InvGrad": _chain_rule_with_pole(lambda y: -y * y),
    "SqrtGrad": _chain_rule_with_pole(lambda y: 0.5 / y),
    "RsqrtGrad": _chain_rule_with_pole(lambda y: -0.5 * y * y * y),
    "SigmoidGrad": _chain_rule(lambda y: y * (1 - y)),
    "TanhGrad": _chain_rule(lambda y: 1 - y * y),
}

for _names, _unary in _UNARY.items():
    op(_names, UNARY)(_unary)
for _names, _binary in _BINARY.items():
    op(_names, BINARY)(_binary)
for _names, _gradient in _GRADIENTS.items():
    op(_names, GRADIENT)(_gradient)
op("Atan2", "y: T, x: T -> z: T")(core.atan2)
