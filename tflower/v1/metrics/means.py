"""Metrics that are weighted means."""

from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, raw
from tflower.runtime import dtypes
from tflower.v1.metrics.streaming import Metric, aligned, metric, ratio, streamed, weights_for
from tflower.v1.ops.elementwise import cast
from tflower.v1.ops.reductions import reduce_sum


def mean_of(values: Any, weights: Any) -> Metric:
    values = cast(values, dtypes.float32)
    weights = weights_for(values, weights)
    return streamed(ratio, {"total": reduce_sum(values * weights), "count": reduce_sum(weights)})


@metric("mean")
def mean(values: Any, weights: Any = None) -> Metric:
    return mean_of(values, weights)


@metric("mean")
def mean_tensor(values: Any, weights: Any = None) -> Metric:
    """Each element has a mean of its own."""
    values = cast(values, dtypes.float32)
    weights = weights_for(values, weights)
    weights.set_shape(values.shape)
    return streamed(ratio, {"total_tensor": values * weights, "count_tensor": weights})


@metric("accuracy")
def accuracy(labels: Any, predictions: Any, weights: Any = None) -> Metric:
    labels, predictions = aligned(labels, predictions)
    return mean_of(raw.Equal(cast(predictions, labels.dtype), labels), weights)


@metric("percentage_below_threshold")
def percentage_below(values: Any, threshold: Any, weights: Any = None) -> Metric:
    return mean_of(convert_to_tensor(values) < threshold, weights)


def _errors(labels: Any, predictions: Any) -> Tensor:
    a, b = aligned(labels, predictions)
    return b - a


@metric("mean_absolute_error")
def mean_absolute_error(labels: Any, predictions: Any, weights: Any = None) -> Metric:
    return mean_of(abs(_errors(labels, predictions)), weights)


@metric("mean_squared_error")
def mean_squared_error(labels: Any, predictions: Any, weights: Any = None) -> Metric:
    return mean_of(raw.Square(_errors(labels, predictions)), weights)


@metric("root_mean_squared_error")
def root_mean_squared_error(labels: Any, predictions: Any, weights: Any = None) -> Metric:
    value, update = mean_of(raw.Square(_errors(labels, predictions)), weights)
    return raw.Sqrt(value), raw.Sqrt(update)


@metric("mean_relative_error")
def mean_relative_error(labels: Any, predictions: Any, normalizer: Any, weights: Any = None) -> Metric:
    return mean_of(ratio(*aligned(abs(_errors(labels, predictions)), normalizer)), weights)


@metric("mean_cosine_distance")
def mean_cosine_distance(labels: Any, predictions: Any, dim: int, weights: Any = None) -> Metric:
    """The vectors along `dim` must have length 1."""
    labels, predictions = aligned(labels, predictions)
    value, update = mean_of(reduce_sum(labels * predictions, dim, keepdims=True), weights)
    return 1.0 - value, 1.0 - update
