"""Choosing, placing, sorting and counting elements."""

from typing import Any

from tflower.compiler.frontend.graph import Tensor, constant_value, convert_to_tensor, name_scope, raw
from tflower.compiler.frontend.graph.conversion import dtype_within
from tflower.runtime import dtypes
from tflower.v1.framework.composites import dispatching
from tflower.v1.framework.wrapping import apply, known_ints, known_rank, normalize_axis, sizes_of, wrap
from tflower.v1.ops.arrays import concat, expand_dims, move_axis, ones_like, reshape, shape, stack, zeros
from tflower.v1.ops.elementwise import cast, range_

__all__ = [
    "argsort", "batch_gather", "bincount", "boolean_mask", "confusion_matrix", "dynamic_partition", "dynamic_stitch",
    "gather", "gather_nd", "histogram_fixed_width", "histogram_fixed_width_bins", "one_hot", "scatter_nd",
    "searchsorted", "sequence_mask", "setdiff1d", "sort", "tensor_scatter_add", "tensor_scatter_nd_add",
    "tensor_scatter_nd_max", "tensor_scatter_nd_min", "tensor_scatter_nd_sub", "tensor_scatter_nd_update",
    "tensor_scatter_sub", "tensor_scatter_update", "unique", "unique_with_counts", "unravel_index", "where", "where_v2",
]  # fmt: skip

scatter_nd = wrap("ScatterNd", "indices updates shape", bad_indices_policy=None)
tensor_scatter_nd_update = tensor_scatter_update = wrap("TensorScatterUpdate", "tensor indices updates")
tensor_scatter_nd_add = tensor_scatter_add = wrap("TensorScatterAdd", "tensor indices updates", bad_indices_policy=None)
tensor_scatter_nd_sub = tensor_scatter_sub = wrap("TensorScatterSub", "tensor indices updates", bad_indices_policy=None)
tensor_scatter_nd_min = wrap("TensorScatterMin", "tensor indices updates", bad_indices_policy=None)
tensor_scatter_nd_max = wrap("TensorScatterMax", "tensor indices updates", bad_indices_policy=None)
dynamic_partition = wrap("DynamicPartition", "data partitions num_partitions")
dynamic_stitch = wrap("DynamicStitch", "indices data")
unique = wrap("Unique", out_idx=dtypes.int32)
unique_with_counts = wrap("UniqueWithCounts", out_idx=dtypes.int32)
unravel_index = wrap("UnravelIndex", "indices dims")
histogram_fixed_width = wrap(
    "HistogramFixedWidth", "values value_range", nbins=100, dtype=dtypes.int32, name="histogram_fixed_width"
)


@dispatching
def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    name: str | None = None,
    axis: Any = None,
    batch_dims: int = 0,
) -> Tensor:
    return apply("GatherV2", params, indices, batch_dims if axis is None else axis, batch_dims=batch_dims, name=name)


def batch_gather(params: Any, indices: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "BatchGather", [params, indices]):
        indices = convert_to_tensor(indices, name="indices")
        return gather(params, indices, batch_dims=known_rank(indices, "tf.batch_gather") - 1)


def gather_nd(
    params: Any, indices: Any, name: str | None = None, batch_dims: int = 0, bad_indices_policy: str = ""
) -> Tensor:
    policy = bad_indices_policy or None
    if not batch_dims:
        return apply("GatherNd", params, indices, bad_indices_policy=policy, name=name)
    with name_scope(name, "BatchGatherND", [params, indices]):
        indices = convert_to_tensor(indices, name="indices")
        *grid, _ = sizes_of(indices, "tf.gather_nd")
        if not 0 < batch_dims <= len(grid):
            raise ValueError(f"Argument `batch_dims` = {batch_dims} must be less than the rank of the indices")
        lines = [reshape(range_(grid[axis]), [-1, *[1] * (len(grid) - axis)]) for axis in range(batch_dims)]
        leading = [apply("BroadcastTo", cast(line, indices.dtype), [*grid, 1]) for line in lines]
        return apply("GatherNd", params, concat([*leading, indices], -1), bad_indices_policy=policy)


def _where(op_type: str, condition: Any, x: Any, y: Any, name: str | None) -> Tensor:
    if (x is None) != (y is None):
        raise ValueError("x and y must both be non-None or both be None.")
    return apply("Where", condition, name=name) if x is None else apply(op_type, condition, x, y, name=name)


@dispatching
def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """With `x` and `y`, a vector of conditions chooses whole rows."""
    return _where("Select", condition, x, y, name)


@dispatching
def where_v2(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """With `x` and `y`, all three broadcast."""
    return _where("SelectV2", condition, x, y, name)


def boolean_mask(tensor: Any, mask: Any, name: str | None = "boolean_mask", axis: Any = None) -> Tensor:
    with name_scope(name, "boolean_mask", [tensor, mask]):
        tensor, mask = convert_to_tensor(tensor, name="tensor"), convert_to_tensor(mask, name="mask")
        (start,), count = known_ints(0 if axis is None else axis, "The axis"), known_rank(mask, "tf.boolean_mask")
        if count == 0:
            raise ValueError("mask cannot be scalar.")
        if tensor.shape.rank is not None:
            start = normalize_axis(start, tensor.shape.rank)
            tensor.shape[start : start + count].assert_is_compatible_with(mask.shape)
        sizes = shape(tensor)  # Reshaping even for one axis makes the gradient dense, as it is in TensorFlow.
        if count > 1:
            merged = apply("Prod", sizes[start : start + count], 0, keep_dims=True)
            sizes = concat([sizes[:start], merged, sizes[start + count :]], 0)
        tensor = reshape(tensor, sizes)
        return gather(tensor, where(reshape(mask, [-1]))[:, 0], axis=start)


def sequence_mask(lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool_, name: str | None = None) -> Tensor:
    with name_scope(name, "SequenceMask", [lengths, maxlen]):
        lengths = convert_to_tensor(lengths)
        if maxlen is None:
            maxlen = apply("Maximum", apply("Max", reshape(lengths, [-1]), 0), 0)
        steps = range_(convert_to_tensor(maxlen))
        mask: Tensor = cast(steps < cast(expand_dims(lengths, -1), steps.dtype), dtype)
        return mask


def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "one_hot", [indices, depth, on_value, off_value]) as scope:
        given = [value for value in (on_value, off_value) if value is not None]
        dtype = dtype or dtype_within(given) or (convert_to_tensor(given[0]).dtype if given else dtypes.float32)
        on = apply("OnesLike", zeros([], dtype)) if on_value is None else on_value
        off = zeros([], dtype) if off_value is None else off_value
        return apply("OneHot", indices, depth, on, off, T=dtype, axis=axis, name=scope)


def setdiff1d(x: Any, y: Any, index_dtype: Any = dtypes.int32, name: str | None = None) -> Any:
    return raw.ListDiff(x, y, out_idx=index_dtype, name=name)


def _sorted(values: Any, axis: Any, direction: str, output: int) -> Tensor:
    """The values or the positions that TopKV2 gives, for any axis and direction. Equal values keep their order."""
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"Argument `direction` must be ASCENDING or DESCENDING, not {direction!r}")
    x = convert_to_tensor(values, name="values")
    is_last = isinstance(axis, int) and axis == -1
    x = x if is_last else move_axis(x, axis, -1)

    def flipped(keys: Tensor) -> Tensor:
        return keys if direction == "DESCENDING" else ~keys if keys.dtype.is_integer else -keys

    ordered, positions = raw.TopKV2(flipped(x), shape(x)[-1])
    result: Tensor = positions if output else flipped(ordered)
    return result if is_last else move_axis(result, -1, axis)


def sort(values: Any, axis: Any = -1, direction: str = "ASCENDING", name: str | None = None) -> Tensor:
    with name_scope(name, "sort", [values]):
        return _sorted(values, axis, direction, 0)


def argsort(
    values: Any, axis: Any = -1, direction: str = "ASCENDING", stable: bool = False, name: str | None = None
) -> Tensor:
    with name_scope(name, "argsort", [values]):
        return _sorted(values, axis, direction, 1)


def searchsorted(
    sorted_sequence: Any, values: Any, side: str = "left", out_type: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    if side not in ("left", "right"):
        raise ValueError(f"Argument `side` must be either 'right' or 'left', not {side!r}")
    rows = convert_to_tensor(sorted_sequence)
    values = convert_to_tensor(values, rows.dtype)
    matrices = [reshape(x, [apply("Prod", shape(x)[:-1], 0), shape(x)[-1]]) for x in (rows, values)]
    found = apply("LowerBound" if side == "left" else "UpperBound", *matrices, out_type=out_type, name=name)
    return apply("Reshape", found, shape(values))


def bincount(
    arr: Any, weights: Any = None, minlength: Any = None, maxlength: Any = None, dtype: Any = dtypes.int32
) -> Tensor:
    with name_scope(None, "bincount", [arr, weights]):
        numbers = convert_to_tensor(arr, preferred_dtype=dtypes.int32)
        if numbers.dtype.base_dtype is dtypes.int64:  # Those beyond int32 must not wrap around into a bin.
            numbers = cast(apply("ClipByValue", numbers, -1, dtypes.int32.max - 1), dtypes.int32)
        numbers = reshape(numbers, [-1])
        count = apply("Maximum", apply("Max", numbers, 0) + 1, 0 if minlength is None else minlength)
        count = count if maxlength is None else apply("Minimum", count, maxlength)
        return apply("Bincount", numbers, count, zeros([0], dtype) if weights is None else reshape(weights, [-1]))


def histogram_fixed_width_bins(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    with name_scope(name, "histogram_fixed_width_bins", [values, value_range, nbins]):
        values = convert_to_tensor(values)
        ends, count = convert_to_tensor(value_range, values.dtype), convert_to_tensor(nbins, dtypes.int32)
        if (known := constant_value(count)) is not None and known <= 0:
            raise ValueError(f"nbins must be positive, but is {known}")
        share = (values - ends[0]) / (ends[1] - ends[0])
        bins = cast(count, share.dtype)
        return apply("Cast", apply("ClipByValue", apply("Floor", share * bins), 0, bins - 1), DstT=dtype)


def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    weights: Any = None,
) -> Tensor:
    with name_scope(name, "confusion_matrix", [labels, predictions, num_classes, weights]):
        pairs = stack([reshape(cast(x, dtypes.int64), [-1]) for x in (labels, predictions)], 1)
        count = apply("Max", pairs, [0, 1]) + 1 if num_classes is None else cast(num_classes, dtypes.int64)
        amounts = ones_like(pairs[:, 0], dtype) if weights is None else reshape(cast(weights, dtype), [-1])
        return apply("ScatterNd", pairs, amounts, [count, count])
