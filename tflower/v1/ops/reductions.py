"""Combining elements along axes or within segments, and the norms that are made of that."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope, raw
from tflower.runtime import dtypes
from tflower.v1.framework.composites import dispatching
from tflower.v1.framework.indexed_slices import map_values, values_of
from tflower.v1.framework.wrapping import apply, either, wrap
from tflower.v1.ops.arrays import (
    concat,
    matrix_diag_part,
    move_axis,
    ones_like,
    rank,
    reshape,
    shape,
    size,
    stack,
    zeros,
)
from tflower.v1.ops.elementwise import abs_, cast, conj, range_

__all__ = [
    "argmax", "argmin", "clip_by_average_norm", "clip_by_global_norm", "clip_by_norm", "count_nonzero", "cumprod",
    "cumsum", "global_norm", "norm", "reduce_all", "reduce_any", "reduce_logsumexp", "reduce_max", "reduce_mean",
    "reduce_min", "reduce_prod", "reduce_sum", "segment_max", "segment_mean", "segment_min", "segment_prod",
    "segment_sum", "trace", "unsorted_segment_max", "unsorted_segment_mean", "unsorted_segment_min",
    "unsorted_segment_prod", "unsorted_segment_sqrt_n", "unsorted_segment_sum",
]  # fmt: skip

Reducer = Callable[[Tensor, Any, bool, str], Tensor]
"""Takes the tensor, the axes, whether to keep them, and the name of the result."""

cumsum = wrap("Cumsum", axis=0, exclusive=False, reverse=False)
cumprod = wrap("Cumprod", axis=0, exclusive=False, reverse=False)
segment_sum = wrap("SegmentSum", "data segment_ids")
segment_prod = wrap("SegmentProd", "data segment_ids")
segment_min = wrap("SegmentMin", "data segment_ids")
segment_max = wrap("SegmentMax", "data segment_ids")
segment_mean = wrap("SegmentMean", "data segment_ids")
unsorted_segment_sum = wrap("UnsortedSegmentSum", "data segment_ids num_segments")
unsorted_segment_prod = wrap("UnsortedSegmentProd", "data segment_ids num_segments")
unsorted_segment_min = wrap("UnsortedSegmentMin", "data segment_ids num_segments")
unsorted_segment_max = wrap("UnsortedSegmentMax", "data segment_ids num_segments")


def all_axes(x: Tensor) -> Any:
    return range_(rank(x)) if x.shape.rank is None else np.arange(x.shape.rank, dtype=np.int32)


def reduction(default_name: str, reducer: Reducer | None = None) -> Callable[..., Tensor]:
    """A function with the arguments, old and new, that all reductions take. By default the name is an op's."""

    def reduce(
        input_tensor: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        axis = either(axis=axis, reduction_indices=reduction_indices)
        keep = either(keepdims=keepdims, keep_dims=keep_dims)
        with name_scope(name, default_name, [input_tensor]) as scope:
            x = convert_to_tensor(input_tensor, name="input")
            axes = all_axes(x) if axis is None else axis
            if reducer:
                result = reducer(x, axes, bool(keep), scope)
            else:
                result = apply(default_name, x, axes, keep_dims=bool(keep), name=scope)
        if axis is None and not keep and result.shape.rank is None:
            result.set_shape(())
        return result

    reduce.__name__ = default_name
    return dispatching(reduce)


def _log_sum_exp(x: Tensor, axes: Any, keep: bool, name: str) -> Tensor:
    largest = reduce_max(x, axes, True)
    shift = apply("StopGradient", apply("SelectV2", apply("IsFinite", largest), largest, 0))
    result = apply("Log", reduce_sum(apply("Exp", x - shift), axes, keep))
    return result + (shift if keep else reduce_sum(shift, axes))


reduce_sum, reduce_prod, reduce_mean = map(reduction, ("Sum", "Prod", "Mean"))
reduce_min, reduce_max, reduce_all, reduce_any = map(reduction, ("Min", "Max", "All", "Any"))
reduce_logsumexp = reduction("ReduceLogSumExp", _log_sum_exp)


def count_nonzero(
    input_tensor: Any = None,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
    input: Any = None,
) -> Any:
    x = either(input_tensor=input_tensor, input=input)
    with name_scope(name, "count_nonzero", [x]):
        x = convert_to_tensor(x, name="input")
        ones = cast(apply("NotEqual", x, zeros([], x.dtype)), dtypes.int64)
        return cast(reduce_sum(ones, axis, keepdims, None, reduction_indices, keep_dims), dtype)


def _position_of(op_type: str) -> Callable[..., Tensor]:
    def find(
        input: Any, axis: Any = None, name: str | None = None, dimension: Any = None, output_type: Any = dtypes.int64
    ) -> Tensor:
        axis = either(axis=axis, dimension=dimension)
        return apply(op_type, input, 0 if axis is None else axis, output_type=output_type, name=name)

    return find


argmax, argmin = map(_position_of, ("ArgMax", "ArgMin"))


def _segment_average(default_name: str, divisor: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def average(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
        with name_scope(name, default_name, [data, segment_ids]):
            total: Tensor = unsorted_segment_sum(data, segment_ids, num_segments)
            counts = unsorted_segment_sum(ones_like(segment_ids, total.dtype), segment_ids, num_segments)
            spread = concat([[-1], ones_like(shape(total)[1:])], 0)
            return total / divisor(apply("Maximum", reshape(counts, spread), 1))

    return average


unsorted_segment_mean = _segment_average("UnsortedSegmentMean", lambda counts: counts)
unsorted_segment_sqrt_n = _segment_average("UnsortedSegmentSqrtN", raw.Sqrt)


def trace(x: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "Trace", [x]) as scope:
        return reduce_sum(matrix_diag_part(x), -1, name=scope)


def _vector_norm(x: Tensor, ord: Any, axes: Any, keep: bool) -> Tensor:
    if ord in ("euclidean", "fro", 2):
        squares = reduce_sum(x * conj(x), axes, keep)
        is_zero = apply("Equal", squares, 0)  # There the root's slope is infinite, and the gradient is to be zero.
        return apply("SelectV2", is_zero, 0, apply("Sqrt", apply("SelectV2", is_zero, 1, squares)))
    if ord == np.inf:
        return reduce_max(abs_(x), axes, keep)
    return reduce_sum(abs_(x), axes, keep) if ord == 1 else reduce_sum(abs_(x) ** ord, axes, keep) ** (1.0 / ord)


def _matrix_norm(x: Tensor, ord: Any, axes: Sequence[int], keep: bool) -> Tensor:
    if ord in ("euclidean", "fro"):
        return _vector_norm(x, ord, axes, keep)
    if ord != 2:
        return reduce_max(reduce_sum(abs_(x), axes[0 if ord == 1 else 1], True), axes, keep)
    first, second = (apply(op_type, axes % rank(x), 0) for op_type in ("Min", "Max"))
    largest = reduce_max(abs_(raw.Svd(move_axis(move_axis(x, second, -1), first, -2), compute_uv=False)[0]), -1)
    return apply("ExpandDims", apply("ExpandDims", largest, first), second) if keep else largest


def norm(
    tensor: Any,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    keep_dims: bool | None = None,
) -> Any:
    """Of vectors; or of matrices, if `axis` is a pair."""
    keep, is_matrix = bool(either(keepdims=keepdims, keep_dims=keep_dims)), isinstance(axis, tuple | list)
    if is_matrix and (len(axis) != 2 or axis[0] == axis[1]):
        raise ValueError(f"'axis' must be None, an integer, or a tuple of 2 unique integers, got {axis}")
    if is_matrix and ord not in ("euclidean", "fro", 1, 2, np.inf):
        raise ValueError(f"'ord' must be 'euclidean', 'fro', 1, 2 or inf for a matrix norm, got {ord!r}")
    if not is_matrix and (ord != "euclidean" if isinstance(ord, str) else ord <= 0):
        raise ValueError(f"'ord' must be 'euclidean' or a positive number for a vector norm, got {ord!r}")
    with name_scope(name, "norm", [tensor]):
        x = convert_to_tensor(tensor)
        return cast((_matrix_norm if is_matrix else _vector_norm)(x, ord, axis, keep), x.dtype)


def global_norm(t_list: Sequence[Any], name: str | None = None) -> Tensor:
    """The Euclidean norm of all the tensors' elements together. A None counts for nothing."""
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"`t_list` should be a sequence of tensors, not {type(t_list).__name__}")
    with name_scope(name, "global_norm", t_list):
        halves = [apply("L2Loss", values_of(x)) for x in t_list if x is not None]
        return apply("Sqrt", reduce_sum(stack(halves)) * 2.0, name="global_norm")


def clip_by_global_norm(
    t_list: Sequence[Any], clip_norm: Any, use_norm: Any = None, name: str | None = None
) -> tuple[list[Any], Tensor]:
    """An infinite norm turns every element into NaN, so that the fault shows."""
    length = global_norm(t_list, name) if use_norm is None else convert_to_tensor(use_norm)
    with name_scope(name, "clip_by_global_norm", [*t_list, clip_norm]):
        limit = convert_to_tensor(clip_norm, length.dtype)
        scale = limit * apply("Minimum", 1.0 / length, 1.0 / limit) + (length - length)
        return [None if x is None else map_values(lambda values: values * scale, x) for x in t_list], length


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Any:
    def clip(x: Tensor) -> Tensor:
        squares = reduce_sum(x * x, axes, True)
        # The root's gradient is infinite at zero, so zeros must not reach it.
        length = apply("SelectV2", squares > 0, apply("Sqrt", apply("SelectV2", squares > 0, squares, 1)), squares)
        return apply("Identity", x * clip_norm / apply("Maximum", length, clip_norm), name=scope)

    with name_scope(name, "clip_by_norm", [t, clip_norm]) as scope:
        return map_values(clip, t)


def clip_by_average_norm(t: Any, clip_norm: Any, name: str | None = None) -> Any:
    with name_scope(name, "clip_by_average_norm", [t, clip_norm]) as scope:
        x = convert_to_tensor(t, name="t")
        return clip_by_norm(x, cast(size(x), x.dtype) * clip_norm, name=scope)
