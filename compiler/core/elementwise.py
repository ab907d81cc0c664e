"""Arithmetic with NumPy's broadcasting. A Python number takes the dtype of the other operand.

No primitive computes on complex numbers: `complex_math` spells each function out in real ones.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tflower.compiler.core import primitives as p
from tflower.compiler.core.emission import as_dim, constant, emit
from tflower.compiler.core.movement import broadcast, broadcast_shapes, zeros
from tflower.compiler.core.primitives import Primitive
from tflower.compiler.ir.nodes import Dim, Operand, Shape, Value
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import InvalidArgumentError, UnimplementedError

COMPLEX_RULES: dict[Primitive, Callable[..., Value]] = {}
_NEUTRAL = {p.ADD: 0, p.SUBTRACT: 0, p.MULTIPLY: 1, p.DIVIDE: 1, p.OR: 0, p.XOR: 0}
_COMMUTATIVE = (p.ADD, p.MULTIPLY, p.OR, p.XOR)
_KEEP_UNIFORM = {p.BROADCAST, p.RESHAPE}
_DECISIVE = {p.AND: False, p.OR: True}


class Unary(Protocol):
    def __call__(self, x: Operand, /) -> Value: ...


class Binary(Protocol):
    def __call__(self, x: Operand, y: Operand, /) -> Value: ...


def as_values(*operands: Operand) -> list[Value]:
    """The operands as values of one dtype."""
    dtype = next((x.dtype for x in operands if isinstance(x, Value)), None)
    dtype = dtype or dtypes.as_dtype(np.result_type(*operands))  # type: ignore[arg-type]
    values = [x if isinstance(x, Value) else constant(x, dtype) for x in operands]
    for value in values:
        if value.dtype is not dtype:
            raise InvalidArgumentError(f"Operands must have one dtype, but are {dtype.name} and {value.dtype.name}")
    return values


def broadcast_all(*values: Value) -> list[Value]:
    shape: Shape = ()
    for value in values:
        shape = shape if value.shape == shape else broadcast_shapes(shape, value.shape)
    return [value if value.type.shape == shape else broadcast(value, shape) for value in values]


def apply(primitive: Primitive, *operands: Operand) -> Value:
    values = broadcast_all(*as_values(*operands))
    dtype = values[0].dtype
    if dtype.is_complex and primitive in COMPLEX_RULES:
        return COMPLEX_RULES[primitive](*values)
    if dtype.kind not in primitive.kinds:
        raise UnimplementedError(f"{primitive.name} is not defined for {dtype.name}")
    if dtype.kind in "biu" and primitive in _NEUTRAL:  # Keeps `n * 1` the very dimension `n`.
        for x, y in (values, values[::-1]) if primitive in _COMMUTATIVE else (values,):
            if uniform_value(y) == _NEUTRAL[primitive]:
                return x
    if primitive is p.SUBTRACT and dtype.is_integer and values[0] is values[1] and not values[0].rank:
        return constant(0, dtype)
    if dtype.is_bool and primitive in _DECISIVE:
        for x, y in (values, values[::-1]):
            if (truth := uniform_value(y)) is not None:
                return y if truth == _DECISIVE[primitive] else x
    return emit(primitive, values, dtypes.bool_ if primitive in p.COMPARISONS else dtype, values[0].shape)


def uniform_value(x: Value) -> Any:
    """The scalar that `x` is known to be full of, or None."""
    while x.op and x.op.kind in _KEEP_UNIFORM:
        x = x.op.operand
    return x.known.flat[0] if x.known is not None and x.known.size == 1 else None


def _unary(primitive: Primitive) -> Unary:
    return lambda x: apply(primitive, x)


def _binary(primitive: Primitive) -> Binary:
    return lambda x, y: apply(primitive, x, y)


add, subtract, multiply, atan2 = map(_binary, (p.ADD, p.SUBTRACT, p.MULTIPLY, p.ATAN2))
divide, remainder = map(_binary, (p.DIVIDE, p.REMAINDER))  # Integers round towards zero. Neither checks for 0.
power, minimum, maximum = map(_binary, (p.POWER, p.MINIMUM, p.MAXIMUM))
equal, not_equal, less, less_equal = map(_binary, p.COMPARISONS)
bitwise_and, bitwise_or, bitwise_xor = map(_binary, (p.AND, p.OR, p.XOR))
shift_left, shift_right = map(_binary, (p.SHIFT_LEFT, p.SHIFT_RIGHT))
negate, abs_, invert, popcount = map(_unary, (p.NEGATE, p.ABS, p.NOT, p.POPCOUNT))
floor, ceil, round_, sqrt = map(_unary, (p.FLOOR, p.CEIL, p.ROUND, p.SQRT))
exp, expm1, log, log1p, logistic = map(_unary, (p.EXP, p.EXPM1, p.LOG, p.LOG1P, p.LOGISTIC))
sin, cos, tan, asin, acos, atan = map(_unary, (p.SIN, p.COS, p.TAN, p.ASIN, p.ACOS, p.ATAN))
sinh, cosh, tanh, asinh, acosh, atanh = map(_unary, (p.SINH, p.COSH, p.TANH, p.ASINH, p.ACOSH, p.ATANH))
erf, erfc, lgamma = map(_unary, (p.ERF, p.ERFC, p.LGAMMA))


def philox(key: Value, low: Value, high: Value, index: Operand) -> Value:
    return apply(p.PHILOX, key, low, high, index)


def select(condition: Value | bool, if_true: Operand, if_false: Operand) -> Value:
    if not isinstance(condition, Value):
        condition = constant(bool(condition))
    if not condition.dtype.is_bool:
        raise InvalidArgumentError(f"A condition must be bool, not {condition.dtype.name}")
    condition, x, y = broadcast_all(condition, *as_values(if_true, if_false))
    decided = uniform_value(condition)
    if decided is not None or x is y:
        return x if decided else y
    return emit(p.SELECT, [condition, x, y], x.dtype, x.shape)


def clamp(x: Operand, low: Operand, high: Operand) -> Value:
    return minimum(maximum(x, low), high)


def smear(x: Value) -> Value:
    """An integer with all the bits below its highest one set too."""
    for step in range((8 * x.dtype.size).bit_length() - 1):
        x = bitwise_or(x, shift_right(x, 1 << step))
    return x


def is_nan(x: Value) -> Value:
    return not_equal(x, x)


def _rounds_up(rest: Value, divisor: Value) -> Value:
    """Where division that rounds towards zero has gone above the floor."""
    return not_equal(rest, 0) & not_equal(rest < 0, divisor < 0)


def floor_divide(x: Operand, y: Operand) -> Value:
    x, y = as_values(x, y)
    quotient = divide(x, y)
    if x.dtype.is_floating:
        return floor(quotient)
    if x.dtype.is_unsigned or quotient is x:
        return quotient
    return quotient - convert(_rounds_up(remainder(x, y), y), x.dtype)


def floor_mod(x: Operand, y: Operand) -> Value:
    x, y = as_values(x, y)
    rest = remainder(x, y)
    return rest if x.dtype.is_unsigned else select(_rounds_up(rest, y), rest + y, rest)


def convert(x: Value, dtype: DType) -> Value:
    """TensorFlow's Cast."""
    if x.dtype is dtype:
        return x
    if {x.dtype.kind, dtype.kind} & {"O", "V"}:
        raise UnimplementedError(f"Cast {x.dtype.name} to {dtype.name} is not supported")
    if dtype.is_complex:
        return complex_(convert(real(x), dtype.real_dtype), convert(imag(x), dtype.real_dtype))
    if dtype.is_bool:
        return not_equal(real(x), 0)
    return emit(p.CONVERT, [real(x)], dtype, x.shape) if x.dtype.real_dtype is not dtype else real(x)


def widen(x: Value) -> Value:
    """16-bit floats as float32, for sums and formulas that would lose too much; other types as they are."""
    return convert(x, dtypes.float32) if x.dtype.is_floating and x.dtype.size == 2 else x


def bitcast(x: Value, dtype: DType) -> Value:
    """The same bits as another type of the same size."""
    return x if x.dtype is dtype else emit(p.BITCAST, [x], dtype, x.shape)


def complex_(real: Operand, imag: Operand) -> Value:
    parts = broadcast_all(*as_values(real, imag))
    return emit(p.COMPLEX, parts, dtypes.complex64 if parts[0].dtype.size == 4 else dtypes.complex128, parts[0].shape)


def real(x: Value) -> Value:
    if joined := x.defined_by(p.COMPLEX):
        return joined.operands[0]
    return emit(p.REAL, [x], x.dtype.real_dtype, x.shape) if x.dtype.is_complex else x


def imag(x: Value) -> Value:
    if joined := x.defined_by(p.COMPLEX):
        return joined.operands[1]
    return emit(p.IMAG, [x], x.dtype.real_dtype, x.shape) if x.dtype.is_complex else zeros(x.shape, x.dtype)


def conjugate(x: Value) -> Value:
    return complex_(real(x), -imag(x)) if x.dtype.is_complex else x


def smaller(a: Dim, b: Dim) -> Dim:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else a if a == b else as_dim(minimum(a, b))


def larger(a: Dim, b: Dim) -> Dim:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else a if a == b else as_dim(maximum(a, b))


def choose(condition: Value | bool, if_true: Dim, if_false: Dim) -> Dim:
    """`select` for sizes."""
    if isinstance(condition, Value):
        return as_dim(select(condition, if_true, if_false))
    return if_true if condition else if_false


Value.operators.update(
    add=add,
    subtract=subtract,
    multiply=multiply,
    divide=divide,
    floor_divide=floor_divide,
    floor_mod=floor_mod,
    negate=negate,
    invert=invert,
    bitwise_and=bitwise_and,
    bitwise_or=bitwise_or,
    bitwise_xor=bitwise_xor,
    shift_left=shift_left,
    shift_right=shift_right,
    less=less,
    less_equal=less_equal,
)
