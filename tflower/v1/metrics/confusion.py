"""Metrics that count which predictions were right: binary ones, at thresholds, and by class."""

from collections.abc import Callable, Sequence
from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, get_default_graph, raw
from tflower.runtime import dtypes
from tflower.v1.framework.graphs import Assert
from tflower.v1.framework.wrapping import apply
from tflower.v1.metrics.streaming import Metric, aligned, metric, ratio, streamed, weights_for
from tflower.v1.ops.arrays import reshape
from tflower.v1.ops.elementwise import cast
from tflower.v1.ops.indexing import confusion_matrix
from tflower.v1.ops.reductions import argmin, reduce_all, reduce_max, reduce_mean, reduce_min, reduce_sum

OUTCOMES = {  # The label and the prediction of each.
    "true_positives": (True, True),
    "false_negatives": (True, False),
    "true_negatives": (False, False),
    "false_positives": (False, True),
}
_TP, _FN, _TN, _FP = OUTCOMES
_NUDGE = 1e-7


def _count(outcome: str, labels: Tensor, predicted: Tensor, weights: Tensor, axis: int | None = None) -> Tensor:
    label, prediction = OUTCOMES[outcome]
    matches = (labels if label else ~labels) & (predicted if prediction else ~predicted)
    return reduce_sum(cast(matches, dtypes.float32) * weights, axis)


def _counts(outcomes: Sequence[str], labels: Any, predictions: Any, weights: Any) -> list[Tensor]:
    labels, predictions = aligned(cast(labels, dtypes.bool_), cast(predictions, dtypes.bool_))
    return [_count(outcome, labels, predictions, weights_for(predictions, weights)) for outcome in outcomes]


def counts_at(
    thresholds: Sequence[float], outcomes: Sequence[str], labels: Any, predictions: Any, weights: Any
) -> dict[str, Tensor]:
    labels, scores = aligned(cast(labels, dtypes.bool_), cast(predictions, dtypes.float32))
    check = Assert(reduce_all((scores >= 0) & (scores <= 1)), ["predictions must be in [0, 1]", scores])
    with get_default_graph().control_dependencies([check]):
        predicted = reshape(scores, [1, -1]) > reshape(convert_to_tensor(thresholds, dtypes.float32), [-1, 1])
    labels, weights = (reshape(x, [1, -1]) for x in (labels, weights_for(scores, weights)))
    return {outcome: _count(outcome, labels, predicted, weights, 1) for outcome in outcomes}


def _counter(outcome: str) -> Callable[..., Metric]:
    @metric(outcome)
    def count(labels: Any, predictions: Any, weights: Any = None) -> Metric:
        return streamed(lambda total: total, {"count": _counts([outcome], labels, predictions, weights)[0]})

    return count


def _counter_at_thresholds(outcome: str) -> Callable[..., Metric]:
    @metric(outcome)
    def count(labels: Any, predictions: Any, thresholds: Sequence[float], weights: Any = None) -> Metric:
        return streamed(lambda total: total, counts_at(thresholds, [outcome], labels, predictions, weights))

    return count


true_positives, false_negatives, true_negatives, false_positives = map(_counter, OUTCOMES)
true_positives_at_thresholds, false_negatives_at_thresholds = map(_counter_at_thresholds, (_TP, _FN))
true_negatives_at_thresholds, false_positives_at_thresholds = map(_counter_at_thresholds, (_TN, _FP))


def _share(name: str, mistake: str) -> tuple[Callable[..., Metric], Callable[..., Metric]]:
    """The true positives as a share of them and one kind of mistake: for booleans, and at thresholds."""

    @metric(name)
    def binary(labels: Any, predictions: Any, weights: Any = None) -> Metric:
        counts = zip((f"{_TP}/count", f"{mistake}/count"), _counts([_TP, mistake], labels, predictions, weights))
        return streamed(lambda right, wrong: ratio(right, right + wrong), dict(counts))

    @metric(f"{name}_at_thresholds")
    def at_thresholds(labels: Any, predictions: Any, thresholds: Sequence[float], weights: Any = None) -> Metric:
        counts = counts_at(thresholds, [_TP, mistake], labels, predictions, weights)
        return streamed(lambda right, wrong: right / (_NUDGE + right + wrong), counts)

    return binary, at_thresholds


precision, precision_at_thresholds = _share("precision", _FP)
recall, recall_at_thresholds = _share("recall", _FN)


def _spread(count: int) -> list[float]:
    return [step / (count - 1) for step in range(1, count - 1)]


def interpolated_pr_area(tp: Tensor, fp: Tensor, fn: Tensor) -> Tensor:
    """After Davis and Goadrich: between two thresholds the counts change linearly, and precision does not."""
    predicted, gained = tp + fp, tp[:-1] - tp[1:]
    slope = ratio(gained, predicted[:-1] - predicted[1:])
    intercept = tp[1:] - slope * predicted[1:]
    growth = apply("SelectV2", predicted[1:] > 0, ratio(predicted[:-1], predicted[1:]), 1.0)
    return reduce_sum(ratio(slope * (gained + intercept * raw.Log(growth)), tp[1:] + fn[1:]))


_HEIGHTS: dict[str, Callable[[Tensor, Tensor], Any]] = {
    "trapezoidal": lambda a, b: (a + b) / 2,
    "careful_interpolation": lambda a, b: (a + b) / 2,
    "minoring": raw.Minimum,
    "majoring": raw.Maximum,
}


@metric("auc", before_name=1)
def auc(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    *,
    curve: str = "ROC",
    summation_method: str = "trapezoidal",
    thresholds: Sequence[float] | None = None,
) -> Metric:
    """The area under the "ROC" or "PR" curve."""
    if curve not in ("ROC", "PR"):
        raise ValueError(f"curve must be either ROC or PR, not {curve!r}")
    if summation_method not in _HEIGHTS:
        raise ValueError(f"summation_method must be one of {list(_HEIGHTS)}, not {summation_method!r}")

    def area(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        if curve == "PR" and summation_method == "careful_interpolation":
            return interpolated_pr_area(tp, fp, fn)
        found = (tp + 1e-6) / (tp + fn + 1e-6)
        x, y = (fp / (fp + tn + 1e-6), found) if curve == "ROC" else (found, (tp + 1e-6) / (tp + fp + 1e-6))
        return reduce_sum((x[:-1] - x[1:]) * _HEIGHTS[summation_method](y[:-1], y[1:]))

    inner = _spread(num_thresholds) if thresholds is None else sorted(thresholds)
    return streamed(area, counts_at([-_NUDGE, *inner, 1 + _NUDGE], list(OUTCOMES), labels, predictions, weights))


def _require_rate(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise ValueError(f"`{name}` must be in the range [0, 1], not {value}")


@metric("sensitivity_at_specificity")
def sensitivity_at_specificity(
    labels: Any, predictions: Any, specificity: float, weights: Any = None, num_thresholds: int = 200
) -> Metric:
    _require_rate("specificity", specificity)

    def at_nearest(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        return (tp / (tp + fn + _NUDGE))[argmin(abs(tn / (tn + fp + _NUDGE) - specificity), 0)]

    thresholds = [-_NUDGE, *_spread(num_thresholds), 1 + _NUDGE]
    return streamed(at_nearest, counts_at(thresholds, list(OUTCOMES), labels, predictions, weights))


@metric("specificity_at_sensitivity")
def specificity_at_sensitivity(
    labels: Any, predictions: Any, sensitivity: float, weights: Any = None, num_thresholds: int = 200
) -> Metric:
    _require_rate("sensitivity", sensitivity)

    def at_last_nearest(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        gaps = abs(tp / (tp + fn + _NUDGE) - sensitivity)
        last = reduce_max(raw.Where(raw.Equal(gaps, reduce_min(gaps))))
        return (tn / (tn + fp + _NUDGE))[last]

    thresholds = [-_NUDGE, *_spread(num_thresholds), 1 - _NUDGE]
    return streamed(at_last_nearest, counts_at(thresholds, list(OUTCOMES), labels, predictions, weights))


def _by_class(labels: Any, predictions: Any, classes: int, weights: Any, dtype: Any) -> Tensor:
    labels, predictions = (reshape(cast(x, dtypes.int64), [-1]) for x in (labels, predictions))
    predictions.shape.assert_is_compatible_with(labels.shape)
    weights = None if weights is None else reshape(cast(weights, dtype), [-1])
    matrix = confusion_matrix(labels, predictions, classes, dtype=dtype, weights=weights)
    matrix.set_shape([classes, classes])
    return matrix


@metric("mean_iou")
def mean_iou(labels: Any, predictions: Any, num_classes: int, weights: Any = None) -> Metric:
    """Intersection over union, averaged over the classes that have occurred. The update gives the confusion matrix."""
    increment = _by_class(labels, predictions, num_classes, weights, dtypes.float64)
    matrix, update = streamed(lambda total: total, {"total_confusion_matrix": increment})
    both = cast(raw.DiagPart(matrix), dtypes.float32)
    either = cast(reduce_sum(matrix, 0) + reduce_sum(matrix, 1), dtypes.float32) - both
    return ratio(reduce_sum(ratio(both, either)), reduce_sum(cast(either > 0, dtypes.float32))), update


@metric("mean_accuracy")
def mean_per_class_accuracy(labels: Any, predictions: Any, num_classes: int, weights: Any = None) -> Metric:
    """The update gives the accuracy of each class."""
    matrix = _by_class(labels, predictions, num_classes, weights, dtypes.float32)
    increments = {"total": reduce_sum(matrix, 1), "count": raw.DiagPart(matrix)}
    each, update = streamed(lambda total, right: ratio(right, total), increments)
    return reduce_mean(each), update
