"""Arithmetic, comparisons and conversions, element by element; and the sequences of numbers."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Tensor, TensorLike, convert_to_tensor, name_scope, operators
from tflower.compiler.frontend.graph.operators import OPERATORS
from tflower.runtime import dtypes
from tflower.v1.framework.composites import Composite, dispatching
from tflower.v1.framework.indexed_slices import IndexedSlices, map_values
from tflower.v1.framework.wrapping import apply, wrap

__all__ = [
    "accumulate_n", "acos", "acosh", "add", "add_n", "angle", "asin", "asinh", "atan", "atan2", "atanh", "betainc",
    "bitcast", "cast", "ceil", "clip_by_value", "conj", "cos", "cosh", "digamma", "div", "div_no_nan", "divide",
    "equal", "erf", "erfc", "exp", "expm1", "floor", "floor_div", "floordiv", "floormod", "greater", "greater_equal",
    "igamma", "igammac", "imag", "is_finite", "is_inf", "is_nan", "lbeta", "less", "less_equal", "lgamma", "linspace",
    "log", "log1p", "log_sigmoid", "logical_and", "logical_not", "logical_or", "logical_xor", "maximum", "minimum",
    "mod", "multiply", "negative", "not_equal", "polygamma", "real", "realdiv", "reciprocal", "rint", "rsqrt",
    "saturate_cast", "scalar_mul", "sigmoid", "sign", "sin", "sinh", "sqrt", "square", "squared_difference", "subtract",
    "tan", "tanh", "truediv", "truncatediv", "truncatemod", "zeta",
]  # fmt: skip


def _also_sparse(function: Callable[..., Tensor]) -> Callable[..., Any]:
    """For a function that maps zero to zero. Slices are made dense, as those with one index must first be added up."""

    @functools.wraps(function)
    def extended(x: Any, name: str | None = None) -> Any:
        if isinstance(x, Composite) and not isinstance(x, IndexedSlices):
            return x.with_values(extended(x.values, name))
        return function(x, name)

    return extended


negative, sign, square, sqrt, tanh = (_also_sparse(wrap(op)) for op in ("Neg", "Sign", "Square", "Sqrt", "Tanh"))
floor, ceil, rint, rsqrt, reciprocal = map(wrap, ("Floor", "Ceil", "Rint", "Rsqrt", "Reciprocal"))
exp, expm1, log, log1p, sigmoid = map(wrap, ("Exp", "Expm1", "Log", "Log1p", "Sigmoid"))
sin, cos, tan, asin, acos, atan = map(wrap, ("Sin", "Cos", "Tan", "Asin", "Acos", "Atan"))
sinh, cosh, asinh, acosh, atanh = map(wrap, ("Sinh", "Cosh", "Asinh", "Acosh", "Atanh"))
erf, erfc, lgamma, digamma = map(wrap, ("Erf", "Erfc", "Lgamma", "Digamma"))
is_finite, is_inf, is_nan, logical_not = map(wrap, ("IsFinite", "IsInf", "IsNan", "LogicalNot"))
abs_ = _also_sparse(operators.absolute)

subtract = wrap("Sub", "x y")
multiply = wrap("Mul", "x y")
realdiv = wrap("RealDiv", "x y")
floor_div = wrap("FloorDiv", "x y")
floordiv = wrap("FloorDiv", "x y", name="floordiv")
floormod = mod = wrap("FloorMod", "x y")
truncatediv = wrap("TruncateDiv", "x y")
truncatemod = wrap("TruncateMod", "x y")
div_no_nan = wrap("DivNoNan", "x y", name="div_no_nan")
pow_ = wrap("Pow", "x y")
maximum = wrap("Maximum", "x y")
minimum = wrap("Minimum", "x y")
squared_difference = wrap("SquaredDifference", "x y")
atan2 = wrap("Atan2", "y x")
equal = wrap("Equal", "x y")
not_equal = wrap("NotEqual", "x y")
less = wrap("Less", "x y")
less_equal = wrap("LessEqual", "x y")
greater = wrap("Greater", "x y")
greater_equal = wrap("GreaterEqual", "x y")
logical_and = wrap("LogicalAnd", "x y")
logical_or = wrap("LogicalOr", "x y")
logical_xor = wrap("NotEqual", "x y", name="LogicalXor")
igamma = wrap("Igamma", "a x")
igammac = wrap("Igammac", "a x")
polygamma = wrap("Polygamma", "a x")
zeta = wrap("Zeta", "x q")
betainc = wrap("Betainc", "a b x")
bitcast = wrap("Bitcast", "input type")


def _operator(operator: str, x: Any, y: Any, name: str | None, default_name: str) -> Tensor:
    return OPERATORS[operator](x, y, name or default_name)


@dispatching
def add(x: Any, y: Any, name: str | None = None) -> Tensor:
    return _operator("add", x, y, name, "Add")


@dispatching
def truediv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Integers become floats."""
    return _operator("truediv", x, y, name, "truediv")


divide = truediv


def div(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Python 2's division: integers round down."""

    def divide(x: Tensor, y: Tensor, scope: str) -> Tensor:
        return apply("FloorDiv" if x.dtype.is_integer else "RealDiv", x, y, name=scope)

    return operators.binary("div", divide, x, y, name)


def add_n(inputs: Sequence[Any], name: str | None = None) -> Tensor:
    if isinstance(inputs, TensorLike) or not (inputs := list(inputs)):
        raise ValueError("Inputs must be an iterable of at least one Tensor with the same dtype and shape.")
    if len(inputs) > 1:
        return apply("AddN", inputs, name=name)
    return apply("Identity", inputs[0], name=name) if name else convert_to_tensor(inputs[0])


def accumulate_n(inputs: Sequence[Any], shape: Any = None, tensor_dtype: Any = None, name: str | None = None) -> Tensor:
    total = add_n(inputs, name)
    if tensor_dtype is not None and total.dtype.base_dtype != tensor_dtype:
        raise TypeError(f"The `tensor_dtype` argument is {tensor_dtype}, but `inputs` are of type {total.dtype}.")
    total.set_shape(shape)
    return total


def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Any:
    x = x if isinstance(x, TensorLike) else convert_to_tensor(x)
    scalar = convert_to_tensor(scalar, x.dtype, "scalar")
    if scalar.static_shape != ():
        raise ValueError(f"The input scalar must be a 0-D value. Received shape {scalar.shape}.")
    return map_values(lambda values: apply("Mul", scalar, values, name=name), x)


@dispatching
def round_(x: Any, name: str | None = None) -> Tensor:
    """Halves go to the even neighbour."""
    x = convert_to_tensor(x, name="x")
    return x if x.dtype.is_integer else apply("Round", x, name=name)


def log_sigmoid(x: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "LogSigmoid", [x]) as scope:
        return apply("Neg", apply("Softplus", negative(x)), name=scope)


def lbeta(x: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "lbeta", [x]):
        return apply("Sum", lgamma(x), -1) - apply("Lgamma", apply("Sum", x, -1))


@dispatching
def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    def clip(x: Tensor) -> Tensor:
        clipped = apply("Maximum", minimum(x, clip_value_max), clip_value_min, name=scope)
        x.shape.assert_is_compatible_with(clipped.shape)
        return clipped

    with name_scope(name, "clip_by_value", [t, clip_value_min, clip_value_max]) as scope:
        return map_values(clip, t)


def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    dtype = dtypes.as_dtype(dtype).base_dtype
    if isinstance(x, Composite):
        return x.with_values(cast(x.values, dtype, name))
    if isinstance(x, Tensor) and x.dtype is dtype:
        return x
    with name_scope(name, "Cast", [x]) as scope:
        x = convert_to_tensor(x, name="x")
        return x if x.dtype.base_dtype is dtype else apply("Cast", x, DstT=dtype, name=scope)


def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> Any:
    """A cast that stops at the ends of the new type's range."""
    with name_scope(name, "saturate_cast", [value]) as scope:
        value = convert_to_tensor(value, name="value")
        old, new = value.dtype.base_dtype, dtypes.as_dtype(dtype).base_dtype
        for clip, own, limit in ((maximum, old.min, new.min), (minimum, old.max, new.max)):
            if abs(float(own)) > abs(float(limit)):
                bound = np.array(limit).astype(old.numpy)
                if abs(int(bound)) > abs(int(limit)):  # The limit was rounded outwards.
                    bound = np.nextafter(bound, np.zeros_like(bound))
                value = clip(value, bound)
        return cast(value, new, scope)


def complex_(real: Any, imag: Any, name: str | None = None) -> Tensor:
    def join(real: Tensor, imag: Tensor, scope: str) -> Tensor:
        if real.dtype.base_dtype not in (dtypes.float32, dtypes.float64):
            raise TypeError(f"The parts of a complex number must be float32 or float64, not {real.dtype.name}")
        whole = dtypes.complex64 if real.dtype.size == 4 else dtypes.complex128
        return apply("Complex", real, imag, Tout=whole, name=scope)

    return operators.binary("Complex", join, real, imag, name)


def real(input: Any, name: str | None = None) -> Tensor:
    x = convert_to_tensor(input)
    return apply("Real", x, Tout=x.dtype.real_dtype, name=name) if x.dtype.is_complex else x


def imag(input: Any, name: str | None = None) -> Tensor:
    x = convert_to_tensor(input)
    return apply("Imag", x, Tout=x.dtype.real_dtype, name=name) if x.dtype.is_complex else apply("ZerosLike", x)


def angle(input: Any, name: str | None = None) -> Tensor:
    x = convert_to_tensor(input)
    return apply("Angle", x, Tout=x.dtype.real_dtype, name=name) if x.dtype.is_complex else cast(x < 0, x.dtype) * np.pi


def conj(x: Any, name: str | None = None) -> Tensor:
    tensor = convert_to_tensor(x)
    return apply("Conj", tensor, name=name) if tensor.dtype.is_complex else tensor


_WIDENING = (dtypes.int32, dtypes.int64, dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64)


def range_(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = "range") -> Tensor:
    """Without `dtype`, the widest of the arguments' types."""
    given = (0, start, delta) if limit is None else (start, limit, delta)
    with name_scope(name, "Range", given) as scope:
        bounds = [convert_to_tensor(x, None, role, dtype) for x, role in zip(given, ("start", "limit", "delta"))]
        if strange := {bound.dtype.base_dtype for bound in bounds} - set(_WIDENING):
            raise TypeError(f"tf.range takes int32, int64 or floats, not {strange.pop().name}")
        dtype = dtype or max((bound.dtype.base_dtype for bound in bounds), key=_WIDENING.index)
        return apply("Range", *(cast(bound, dtype) for bound in bounds), name=scope)


def linspace(start: Any, stop: Any, num: Any, name: str | None = None, axis: int = 0) -> Tensor:
    """`start` and `stop` may be tensors of any shape; the steps between them run along a new axis."""

    def spaced(start: Tensor, stop: Tensor, scope: str) -> Tensor:
        if start.dtype.is_integer:
            start, stop = cast(start, dtypes.float64), cast(stop, dtypes.float64)
        if start.static_shape == stop.static_shape == ():
            return apply("LinSpace", start, stop, num, name=scope)
        zeros = apply("ZerosLike", stop - start)
        first, last = (apply("ExpandDims", end + zeros, axis) for end in (start, stop))
        rank = apply("Rank", first)
        shares = apply("LinSpace", cast(0, start.dtype), cast(1, start.dtype), num)
        shares = apply("Reshape", shares, apply("SelectV2", equal(range_(rank), axis % rank), -1, 1))
        return apply("SelectV2", shares < 1, first + shares * (last - first), last, name=scope)

    return operators.binary("linspace", spaced, start, stop, name)
