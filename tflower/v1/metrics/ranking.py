"""Metrics of the `k` classes with the highest scores, where an example may have several labels."""

from typing import Any

from tflower.compiler.frontend.graph import Tensor, raw
from tflower.runtime import dtypes
from tflower.v1.framework.sparse_tensor import SparseTensor, convert_to_tensor_or_sparse_tensor
from tflower.v1.framework.wrapping import apply
from tflower.v1.metrics.streaming import Metric, metric, streamed, weights_for
from tflower.v1.ops import sparse
from tflower.v1.ops.arrays import expand_dims, ones_like, shape
from tflower.v1.ops.elementwise import cast, range_
from tflower.v1.ops.reductions import cumsum, reduce_any, reduce_sum


def _dense_labels(labels: Any, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """A row of labels for each example, and which of its places hold one."""
    labels = convert_to_tensor_or_sparse_tensor(labels)
    if isinstance(labels, SparseTensor):
        ids, present = sparse.to_dense(labels), sparse.to_dense(labels.with_values(ones_like(labels.values))) > 0
    else:
        ids, present = labels, ones_like(labels, dtypes.bool_)
    if None not in (ids.shape.rank, chosen.shape.rank) and len(ids.shape) < len(chosen.shape):
        ids, present = expand_dims(ids, -1), expand_dims(present, -1)
    return cast(ids, dtypes.int64), present


def _among(ids: Tensor, others: Tensor, present: Tensor) -> Tensor:
    return reduce_any(raw.Equal(expand_dims(ids, -1), expand_dims(others, -2)) & expand_dims(present, -2), -1)


def _first_occurrences(ids: Tensor, present: Tensor) -> Tensor:
    places = range_(shape(ids)[-1])
    earlier = raw.Equal(expand_dims(ids, -1), expand_dims(ids, -2)) & (expand_dims(places, -1) > places)
    return present & ~reduce_any(earlier & expand_dims(present, -2), -1)


def _row_counts(mask: Tensor) -> Tensor:
    return reduce_sum(cast(mask, dtypes.float64), -1)


def _share_found(labels: Any, chosen: Any, class_id: int | None, weights: Any, of_labels: bool) -> Metric:
    """The share of the labels that are chosen, or of the chosen classes that are labels. Both count as sets."""
    chosen = cast(chosen, dtypes.int64)
    sides = [(chosen, ones_like(chosen, dtypes.bool_)), _dense_labels(labels, chosen)]
    (ids, present), other = sides[::-1] if of_labels else sides
    counted = _first_occurrences(ids, present)
    counted = counted if class_id is None else counted & raw.Equal(ids, class_id)
    found = _among(ids, *other)
    hits, misses = _row_counts(counted & found), _row_counts(counted & ~found)
    weights = weights_for(hits, weights, dtypes.float64)
    increments = {"true_positive": hits, "false_negative" if of_labels else "false_positive": misses}
    return streamed(lambda a, b: a / (a + b), {name: reduce_sum(x * weights) for name, x in increments.items()})


def _top(predictions: Any, k: Any) -> Any:
    return cast(raw.TopKV2(predictions, k)[1], dtypes.int64)


@metric("precision_at_k")
def precision_at_k(labels: Any, predictions: Any, k: Any, class_id: int | None = None, weights: Any = None) -> Metric:
    return _share_found(labels, _top(predictions, k), class_id, weights, False)


@metric("recall_at_k")
def recall_at_k(labels: Any, predictions: Any, k: Any, class_id: int | None = None, weights: Any = None) -> Metric:
    return _share_found(labels, _top(predictions, k), class_id, weights, True)


@metric("precision_at_k")
def precision_at_top_k(
    labels: Any, predictions_idx: Any, k: Any = None, class_id: int | None = None, weights: Any = None
) -> Metric:
    return _share_found(labels, predictions_idx, class_id, weights, False)


@metric("recall_at_k")
def recall_at_top_k(
    labels: Any, predictions_idx: Any, k: Any = None, class_id: int | None = None, weights: Any = None
) -> Metric:
    return _share_found(labels, predictions_idx, class_id, weights, True)


@metric("average_precision_at_k")
def average_precision_at_k(labels: Any, predictions: Any, k: int, weights: Any = None) -> Metric:
    """Labels outside the range of the classes do not count."""
    if k < 1:
        raise ValueError(f"k must be positive, not {k}")
    chosen = _top(predictions, k)
    ids, present = _dense_labels(labels, chosen)
    present &= (ids >= 0) & (ids < cast(shape(predictions)[-1], dtypes.int64))
    relevant = cast(_among(chosen, ids, present), dtypes.float64)
    precisions = cumsum(relevant, -1) / cast(range_(1, k + 1), dtypes.float64)
    each = reduce_sum(precisions * relevant, -1) / apply("Minimum", _row_counts(present), k)
    weights = weights_for(each, weights, dtypes.float64)
    increments = {"max": reduce_sum(weights), "total": reduce_sum(each * weights)}
    return streamed(lambda count, total: apply("DivNoNan", total, count), increments)
