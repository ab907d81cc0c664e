"""`tf.math`."""

# ruff: noqa: F403, F405
from collections.abc import Sequence
from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope
from tflower.v1.framework.wrapping import apply, wrap
from tflower.v1.nn import in_top_k, l2_normalize, log_softmax, softmax, softplus, softsign, top_k, zero_fraction
from tflower.v1.ops.arrays import invert_permutation, zeros_like
from tflower.v1.ops.debugging import is_non_decreasing, is_strictly_increasing
from tflower.v1.ops.elementwise import *
from tflower.v1.ops.elementwise import abs_, conj, div_no_nan, pow_, real, round_
from tflower.v1.ops.indexing import bincount, confusion_matrix
from tflower.v1.ops.reductions import *
from tflower.v1.ops.reductions import reduce_mean, reduction

__all__ = [
    "abs", "accumulate_n", "acos", "acosh", "add", "add_n", "angle", "argmax", "argmin", "asin", "asinh", "atan",
    "atan2", "atanh", "bessel_i0", "bessel_i0e", "bessel_i1", "bessel_i1e", "betainc", "bincount", "ceil",
    "confusion_matrix", "conj", "cos", "cosh", "count_nonzero", "cumprod", "cumsum", "cumulative_logsumexp", "digamma",
    "divide", "divide_no_nan", "equal", "erf", "erfc", "erfcinv", "erfinv", "exp", "expm1", "floor", "floordiv",
    "floormod", "greater", "greater_equal", "igamma", "igammac", "imag", "in_top_k", "invert_permutation", "is_finite",
    "is_inf", "is_nan", "is_non_decreasing", "is_strictly_increasing", "l2_normalize", "lbeta", "less", "less_equal",
    "lgamma", "log", "log1p", "log_sigmoid", "log_softmax", "logical_and", "logical_not", "logical_or", "logical_xor",
    "maximum", "minimum", "mod", "multiply", "multiply_no_nan", "ndtri", "negative", "nextafter", "not_equal",
    "polygamma", "polyval", "pow", "real", "reciprocal", "reciprocal_no_nan", "reduce_all", "reduce_any",
    "reduce_euclidean_norm", "reduce_logsumexp", "reduce_max", "reduce_mean", "reduce_min", "reduce_prod", "reduce_std",
    "reduce_sum", "reduce_variance", "rint", "round", "rsqrt", "scalar_mul", "segment_max", "segment_mean",
    "segment_min", "segment_prod", "segment_sum", "sigmoid", "sign", "sin", "sinh", "softmax", "softplus", "softsign",
    "sqrt", "square", "squared_difference", "subtract", "tan", "tanh", "top_k", "truediv", "unsorted_segment_max",
    "unsorted_segment_mean", "unsorted_segment_min", "unsorted_segment_prod", "unsorted_segment_sqrt_n",
    "unsorted_segment_sum", "xdivy", "xlog1py", "xlogy", "zero_fraction", "zeta",
]  # fmt: skip

abs, pow, round = abs_, pow_, round_
erfinv, ndtri = map(wrap, ("Erfinv", "Ndtri"))
bessel_i0, bessel_i0e, bessel_i1, bessel_i1e = map(wrap, ("BesselI0", "BesselI0e", "BesselI1", "BesselI1e"))
divide_no_nan = div_no_nan
multiply_no_nan = wrap("MulNoNan", "x y", name="multiply_no_nan")
xdivy = wrap("Xdivy", "x y")
xlogy = wrap("Xlogy", "x y")
xlog1py = wrap("Xlog1py", "x y")
nextafter = wrap("NextAfter", "x1 x2")
cumulative_logsumexp = wrap("CumulativeLogsumexp", axis=0, exclusive=False, reverse=False)


def _variance(x: Tensor, axes: Any, keep: bool, name: str | None) -> Tensor:
    if x.dtype.is_integer:
        raise TypeError(f"The input must be real or complex, not {x.dtype.name}")
    deviations = x - reduce_mean(x, axes, True)
    return reduce_mean(real(deviations * conj(deviations)), axes, keep, name)


reduce_euclidean_norm = reduction("EuclideanNorm")
reduce_variance = reduction("reduce_variance", _variance)
reduce_std = reduction("reduce_std", lambda x, axes, keep, name: apply("Sqrt", _variance(x, axes, keep, None)))


def reciprocal_no_nan(x: Any, name: str | None = None) -> Tensor:
    return apply("DivNoNan", 1, convert_to_tensor(x), name=name or "reciprocal_no_nan")


def erfcinv(x: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "erfcinv", [x]):
        return apply("Mul", ndtri(0.5 * convert_to_tensor(x)), -(0.5**0.5))


def polyval(coeffs: Sequence[Any], x: Any, name: str | None = None) -> Tensor:
    """The coefficient of the highest power comes first."""
    with name_scope(name, "polyval", [*coeffs, x]):
        x = convert_to_tensor(x, name="x")
        total: Tensor = convert_to_tensor(coeffs[0], x.dtype) if coeffs else zeros_like(x)
        for coefficient in coeffs[1:]:
            total = coefficient + total * x
        return total
