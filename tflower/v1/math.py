"""`tf.math`."""

from collections.abc import Sequence
from typing import Any

from tflower.compiler.graph import Tensor, convert_to_tensor, name_scope
from tflower.v1.arrays import invert_permutation as invert_permutation
from tflower.v1.arrays import zeros_like
from tflower.v1.debugging import is_non_decreasing as is_non_decreasing
from tflower.v1.debugging import is_strictly_increasing as is_strictly_increasing
from tflower.v1.elementwise import *  # noqa: F403
from tflower.v1.elementwise import abs_, conj, div_no_nan, pow_, real, round_
from tflower.v1.indexing import bincount as bincount
from tflower.v1.indexing import confusion_matrix as confusion_matrix
from tflower.v1.nn import in_top_k as in_top_k
from tflower.v1.nn import l2_normalize as l2_normalize
from tflower.v1.nn import log_softmax as log_softmax
from tflower.v1.nn import softmax as softmax
from tflower.v1.nn import softplus as softplus
from tflower.v1.nn import softsign as softsign
from tflower.v1.nn import top_k as top_k
from tflower.v1.nn import zero_fraction as zero_fraction
from tflower.v1.reductions import *  # noqa: F403
from tflower.v1.reductions import reduce_mean, reduction
from tflower.v1.wrapping import apply, wrap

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
