"""Moments, and normalising by them."""

from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope, raw
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import apply, either, known_ints, with_synonyms, wrap
from tflower.v1.ops.arrays import squeeze, zeros_like
from tflower.v1.ops.elementwise import cast, conj, real
from tflower.v1.ops.reductions import reduce_mean, reduce_sum

lrn = wrap("LRN", "input", depth_radius=5, bias=1.0, alpha=1.0, beta=0.5)


def _widened(x: Any) -> Tensor:
    tensor = convert_to_tensor(x, name="x")
    return cast(tensor, dtypes.float32) if tensor.dtype.base_dtype is dtypes.float16 else tensor


def _finished(statistics: list[Tensor], axes: Any, keep: bool, like: Tensor) -> tuple[Tensor, Tensor]:
    if not keep:
        statistics = [squeeze(x, None if axes is None else known_ints(axes, "`axes`")) for x in statistics]
    mean, variance = (cast(x, like.dtype) for x in statistics)
    return mean, variance


def moments(
    x: Any, axes: Any, shift: Any = None, name: str | None = None, keep_dims: Any = None, keepdims: Any = None
) -> tuple[Tensor, Tensor]:
    with name_scope(name, "moments", [x, axes]):
        x = convert_to_tensor(x, name="x")
        wide = _widened(x)
        mean = reduce_mean(wide, axes, True, "mean")
        # The deviations sum to zero, so no gradient would come back through this mean.
        squares = apply("SquaredDifference", wide, apply("StopGradient", mean))
        variance = reduce_mean(squares, axes, True, "variance")
        return _finished([mean, variance], axes, either(keepdims=keepdims, keep_dims=keep_dims), x)


def weighted_moments(
    x: Any, axes: Any, frequency_weights: Any, name: str | None = None, keep_dims: Any = None, keepdims: Any = None
) -> tuple[Tensor, Tensor]:
    with name_scope(name, "weighted_moments", [x, frequency_weights, axes]):
        x = convert_to_tensor(x, name="x")
        wide = _widened(x)
        weights = cast(frequency_weights, wide.dtype) + zeros_like(wide)
        shares = apply("DivNoNan", weights, reduce_sum(weights, axes, True))
        mean = reduce_sum(shares * wide, axes, True)
        variance = reduce_sum(shares * apply("SquaredDifference", wide, mean), axes, True)
        return _finished([mean, variance], axes, either(keepdims=keepdims, keep_dims=keep_dims), x)


def sufficient_statistics(
    x: Any, axes: Any, shift: Any = None, keep_dims: Any = None, name: str | None = None, keepdims: Any = None
) -> tuple[Tensor, Tensor, Tensor, Any]:
    """The count, the sum and the sum of squares of `x - shift`, and `shift`."""
    with name_scope(name, "sufficient_statistics", [x, shift]):
        x, keep = convert_to_tensor(x, name="x"), bool(either(keepdims=keepdims, keep_dims=keep_dims))
        shift = None if shift is None else convert_to_tensor(shift, x.dtype, "shift")
        axes = sorted(set(known_ints(axes, "`axes`")))
        count = cast(raw.Prod(apply("Pack", [raw.Shape(x)[axis] for axis in axes]), 0), x.dtype)
        moved = x if shift is None else x - shift
        return count, reduce_sum(moved, axes, keep), reduce_sum(moved * moved, axes, keep), shift


def normalize_moments(
    counts: Any, mean_ss: Any, variance_ss: Any, shift: Any, name: str | None = None
) -> tuple[Tensor, Tensor]:
    with name_scope(name, "normalize", [counts, mean_ss, variance_ss, shift]):
        moved = convert_to_tensor(mean_ss) / counts
        return moved if shift is None else moved + shift, convert_to_tensor(variance_ss) / counts - moved * moved


def batch_normalization(
    x: Any, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: Any, name: str | None = None
) -> Tensor:
    with name_scope(name, "batchnorm", [x, mean, variance, scale, offset]):
        x = convert_to_tensor(x, name="x")
        factor = apply("Rsqrt", convert_to_tensor(variance, preferred_dtype=x.dtype) + variance_epsilon)
        factor = factor if scale is None else factor * scale
        shift = -(factor * mean) if offset is None else offset - factor * mean
        return apply("AddV2", x * cast(factor, x.dtype), cast(shift, x.dtype), name="add")


@with_synonyms(input="t", mean="m", variance="v")
def batch_norm_with_global_normalization(
    t: Any,
    m: Any,
    v: Any,
    beta: Any,
    gamma: Any,
    variance_epsilon: float,
    scale_after_normalization: bool,
    name: str | None = None,
) -> Tensor:
    return batch_normalization(t, m, v, beta, gamma if scale_after_normalization else None, variance_epsilon, name)


def fused_batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
    exponential_avg_factor: float = 1.0,
) -> tuple[Tensor, Tensor, Tensor]:
    if (mean is None or variance is None) and not (is_training and exponential_avg_factor == 1):
        raise ValueError("`mean` and `variance` are needed for inference, and for a running average")
    statistics: list[Any] = [[] if given is None else given for given in (mean, variance)]
    y, mean, variance, *_ = raw.FusedBatchNormV3(
        x,
        scale,
        offset,
        *statistics,
        epsilon=max(epsilon, 1.001e-5),  # TensorFlow keeps to cuDNN's least on every device.
        exponential_avg_factor=exponential_avg_factor,
        data_format=data_format,
        is_training=is_training,
        name=name,
    )
    return y, mean, variance


def l2_normalize(x: Any, axis: Any = None, epsilon: float = 1e-12, name: str | None = None, dim: Any = None) -> Tensor:
    with name_scope(name, "l2_normalize", [x]) as scope:
        x = convert_to_tensor(x, name="x")
        squares = real(x * conj(x)) if x.dtype.is_complex else apply("Square", x)
        factor = apply("Rsqrt", apply("Maximum", reduce_sum(squares, either(axis=axis, dim=dim), True), epsilon))
        return apply("Mul", x, cast(factor, x.dtype), name=scope)


def zero_fraction(value: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "zero_fraction", [value]):
        return reduce_mean(cast(apply("Equal", value, zeros_like(value)), dtypes.float32), name="fraction")
