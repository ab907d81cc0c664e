"""Arithmetic on operands of one shape. What StableHLO leaves to the implementation is as XLA has it."""

import math
from collections.abc import Callable

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.array.casts import bitcast
from tflower.compiler.ops.common.layouts import Ints
from tflower.compiler.ops.common.table import OPS
from tflower.compiler.ops.hlo.table import hlo
from tflower.compiler.ops.math import arithmetic
from tflower.compiler.ops.xla.computations import Computation, Formula
from tflower.compiler.ops.xla.dimensions import same_shapes
from tflower.compiler.ops.xla.numerics import reduce_precision
from tflower.compiler.ops.xla.sorting import total_order
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

Function = Callable[..., Value]


def _as_in_tensorflow(name: str) -> Function:
    return lambda *operands: OPS[name].lower(*operands)


def _width(x: Value) -> int:
    core.require(x.dtype.is_integer, "Expected integers, but got {}", x.dtype.name)
    return 8 * x.dtype.size


def _as_unsigned(x: Value) -> Value:
    return core.bitcast(x, dtypes.as_dtype(f"uint{_width(x)}"))


def _unless(condition: Callable[[Value], Value], y: Value, special: Callable[[], Value | int], usual: Value) -> Value:
    """A second operand that is one constant decides the matter now."""
    number = core.uniform_value(y)
    return core.select(condition(y if number is None else core.constant(number, y.dtype)), special(), usual)


def _divide(x: Value, y: Value) -> Value:
    return _unless(lambda y: core.equal(y, 0), y, lambda: -1, x / y) if x.dtype.is_integer else x / y


def _remainder(x: Value, y: Value) -> Value:
    rest = core.remainder(x, y)
    return _unless(lambda y: core.equal(y, 0), y, lambda: x, rest) if x.dtype.is_integer else rest


def _zero_if_shifted_out(shifted: Value, by: Value) -> Value:
    return _unless(lambda by: _as_unsigned(by) >= _width(by), by, lambda: 0, shifted)


def _shift_right_logical(x: Value, by: Value) -> Value:
    return _zero_if_shifted_out(core.bitcast(_as_unsigned(x) >> _as_unsigned(by), x.dtype), by)


def _shift_right_arithmetic(x: Value, by: Value) -> Value:
    signed = dtypes.as_dtype(f"int{_width(x)}")
    by = core.bitcast(by, signed)
    return core.bitcast(core.bitcast(x, signed) >> _unless(lambda by: by < 0, by, lambda: signed.max, by), x.dtype)


def _power(x: Value, y: Value) -> Value:
    """An integer to a negative power is 0, unless it is 1 or -1."""
    if x.dtype.kind != "i":
        return arithmetic.power(x, y)
    usual = arithmetic.power(x, _unless(lambda y: y < 0, y, lambda: y & 1, y))
    return core.select((y < 0) & core.not_equal(core.abs_(x), 1), 0, usual)


def _count_leading_zeros(x: Value) -> Value:
    return core.popcount(~core.smear(x))


def _round_away_from_zero(x: Value) -> Value:
    """Only a half is rounded otherwise than to even."""
    nearest = core.round_(x)
    return core.select(core.equal(core.abs_(x - nearest), 0.5), x + 0.5 * arithmetic.sign(x), nearest)


def _cube_root(x: Value) -> Value:
    if x.dtype.is_complex:
        return core.power(x, 1 / 3)
    wide = core.convert(x, dtypes.float64)
    return core.convert(arithmetic.sign(wide) * core.power(core.abs_(wide), 1 / 3), x.dtype)


def _atan2(y: Value, x: Value) -> Value:
    return core.log((x + y * 1j) / core.sqrt(x * x + y * y)) * -1j if x.dtype.is_complex else core.atan2(y, x)


def _precedes(x: Value, y: Value) -> Value:
    """Complex numbers are ordered by their real parts, and then by their imaginary ones."""
    return core.select(core.equal(core.real(x), core.real(y)), core.imag(x) < core.imag(y), core.real(x) < core.real(y))


_TENSORFLOW_NAMES = {
    "rsqrt": "Rsqrt",
    "square": "Square",
    "erf_inv": "Erfinv",
    "lgamma": "Lgamma",
    "digamma": "Digamma",
    "bessel_i1e": "BesselI1e",
}
_UNARY: dict[str, Function] = {
    **{name: _as_in_tensorflow(twin) for name, twin in _TENSORFLOW_NAMES.items()},
    "negate": core.negate,
    "sign": arithmetic.sign,
    "not": core.invert,
    "popcnt": core.popcount,
    "count_leading_zeros": _count_leading_zeros,
    "floor": core.floor,
    "ceil": core.ceil,
    "round_nearest_even": core.round_,
    "round_nearest_afz": _round_away_from_zero,
    "sqrt": core.sqrt,
    "cbrt": _cube_root,
    "exponential": core.exp,
    "exponential_minus_one": core.expm1,
    "log": core.log,
    "log_plus_one": core.log1p,
    "logistic": core.logistic,
    "sine": core.sin,
    "cosine": core.cos,
    "tan": core.tan,
    "asin": core.asin,
    "acos": core.acos,
    "atan": core.atan,
    "sinh": core.sinh,
    "cosh": core.cosh,
    "tanh": core.tanh,
    "asinh": core.asinh,
    "acosh": core.acosh,
    "atanh": core.atanh,
    "erf": core.erf,
    "erfc": core.erfc,
    "conj": core.conjugate,
}
_BINARY: dict[str, Function] = {
    "add": lambda x, y: x | y if x.dtype.is_bool else x + y,
    "multiply": lambda x, y: x & y if x.dtype.is_bool else x * y,
    "subtract": core.subtract,
    "divide": _divide,
    "remainder": _remainder,
    "power": _power,
    "atan2": _atan2,
    "minimum": lambda x, y: core.select(_precedes(x, y), x, y) if x.dtype.is_complex else core.minimum(x, y),
    "maximum": lambda x, y: core.select(_precedes(x, y), y, x) if x.dtype.is_complex else core.maximum(x, y),
    "and": core.bitwise_and,
    "or": core.bitwise_or,
    "xor": core.bitwise_xor,
    "shift_left": lambda x, by: _zero_if_shifted_out(x << by, by),
    "shift_right_logical": _shift_right_logical,
    "shift_right_arithmetic": _shift_right_arithmetic,
    "next_after": arithmetic.next_after,
    "zeta": _as_in_tensorflow("Zeta"),
    "polygamma": _as_in_tensorflow("Polygamma"),
}
_TESTS: dict[str, Function] = {
    "is_finite": lambda x: core.abs_(x) < math.inf,
    "is_inf": lambda x: core.equal(core.abs_(x), math.inf),
    "is_pos_inf": lambda x: core.equal(x, math.inf),
    "is_neg_inf": lambda x: core.equal(x, -math.inf),
}
_COMPARISONS: dict[str, Function] = {
    "EQ": core.equal,
    "NE": core.not_equal,
    "LT": core.less,
    "LE": core.less_equal,
    "GT": lambda x, y: core.less(y, x),
    "GE": lambda x, y: core.less_equal(y, x),
}


def _on_one_shape(function: Function) -> Function:
    return lambda *operands: function(*same_shapes(*operands))


def _on_floats(test: Function) -> Function:
    def lower(x: Value) -> Value:
        core.require(x.dtype.is_floating, "Expected floats, but got {}", x.dtype.name)
        return test(x)

    return lower


for _name, _function in _UNARY.items():
    hlo(_name, "operand: T -> result: T")(_function)
for _name, _function in _BINARY.items():
    hlo(_name, "lhs: T, rhs: T -> result: T")(_on_one_shape(_function))
for _name, _function in _TESTS.items():
    hlo(_name, "operand: T -> result: bool")(_on_floats(_function))
hlo("reduce_precision", "operand: T -> result: T")(reduce_precision)


def _define_part(name: str, part: Function) -> None:
    @hlo(name, "operand: T -> result: R")
    def lower(x: Value, *, R: DType) -> Value:
        core.require(R is x.dtype.real_dtype, "The result must be {}, not {}", x.dtype.real_dtype.name, R.name)
        return part(x)


_define_part("real", core.real)
_define_part("imag", core.imag)
_define_part("abs", core.abs_)


@hlo("complex", "lhs: T, rhs: T -> result: R")
def complex_(real: Value, imag: Value, *, R: DType) -> Value:
    core.require(R.is_complex and R.real_dtype is real.dtype, "Two {}s make no {}", real.dtype.name, R.name)
    return core.complex_(*same_shapes(real, imag))


@hlo("compare", "lhs: T, rhs: T -> result: bool")
def compare(x: Value, y: Value, *, comparison_direction: str, compare_type: str = "") -> Value:
    core.require(comparison_direction in _COMPARISONS, "There is no comparison '{}'", comparison_direction)
    x, y = same_shapes(x, y)
    if compare_type == "TOTALORDER" or (x.dtype.is_bool and comparison_direction not in ("EQ", "NE")):
        x, y = total_order(x), total_order(y)
    return _COMPARISONS[comparison_direction](x, y)


def _like(x: Value, operand: Value) -> Value:
    """For an operand that may be a scalar instead."""
    return core.conform(operand, x.shape) if operand.rank else operand


@hlo("select", "pred: bool, on_true: T, on_false: T -> result: T")
def select(condition: Value, x: Value, y: Value) -> Value:
    x, y = same_shapes(x, y)
    return core.select(_like(x, condition), x, y)


@hlo("clamp", "min: T, operand: T, max: T -> result: T")
def clamp(low: Value, x: Value, high: Value) -> Value:
    return core.clamp(x, _like(x, low), _like(x, high))


@hlo("convert", "operand: T -> result: R")
def convert(x: Value, *, R: DType) -> Value:
    """A float that is too large for an integer type gives the nearest that fits, and NaN gives 0."""
    if not (x.dtype.kind in "fc" and R.is_integer):
        return core.convert(x, R)
    x = core.widen(core.real(x))
    saturated = core.select(x >= float(R.max + 1), R.max, core.select(x <= float(R.min), R.min, core.convert(x, R)))
    return core.select(core.is_nan(x), 0, saturated)


@hlo("bitcast_convert", "operand: T -> result: R")
def bitcast_convert(x: Value, *, R: DType) -> Value:
    return x if x.dtype is R else bitcast(x, type=R)


@hlo("map", "inputs: *T -> result: R")
def map_(inputs: list[Value], *, computation: Computation, R: DType, dimensions: Ints = ()) -> list[Value]:
    core.require(bool(inputs), "There is nothing to map")
    core.require(list(dimensions) == list(range(inputs[0].rank)), "A map runs over all axes, not {}", dimensions)
    return Formula(computation, [x.dtype for x in inputs], [R])(*same_shapes(*inputs))
