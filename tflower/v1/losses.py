"""`tf.losses`: weighted losses, which are gathered in a collection."""

from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, get_default_graph, name_scope
from tflower.runtime import dtypes
from tflower.v1 import nn
from tflower.v1.framework.graphs import GraphKeys
from tflower.v1.framework.wrapping import apply, either
from tflower.v1.ops.arrays import ones_like, shape, size, squeeze, stop_gradient, zeros
from tflower.v1.ops.elementwise import add_n, cast
from tflower.v1.ops.reductions import reduce_sum

__all__ = [
    "Reduction", "absolute_difference", "add_loss", "compute_weighted_loss", "cosine_distance", "get_losses",
    "get_regularization_loss", "get_regularization_losses", "get_total_loss", "hinge_loss", "huber_loss", "log_loss",
    "mean_pairwise_squared_error", "mean_squared_error", "sigmoid_cross_entropy", "softmax_cross_entropy",
    "sparse_softmax_cross_entropy",
]  # fmt: skip


class Reduction:
    NONE = "none"
    SUM = "weighted_sum"
    MEAN = "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"

    @classmethod
    def all(cls) -> tuple[str, ...]:
        return cls.NONE, cls.SUM, cls.MEAN, cls.SUM_OVER_BATCH_SIZE, cls.SUM_OVER_NONZERO_WEIGHTS


_USUAL = Reduction.SUM_BY_NONZERO_WEIGHTS


def _reduced(weighted: Tensor, weights: Tensor, reduction: str) -> Tensor:
    if reduction == Reduction.NONE:
        return weighted
    if reduction == Reduction.SUM:
        return reduce_sum(weighted)
    if reduction == Reduction.SUM_OVER_BATCH_SIZE:
        count = cast(size(weighted), weighted.dtype)
    elif reduction in (Reduction.MEAN, _USUAL):
        counted = weights if reduction == Reduction.MEAN else cast(apply("NotEqual", weights, 0), weights.dtype)
        count = reduce_sum(ones_like(weighted) * counted)
    else:
        raise ValueError(f"Invalid reduction {reduction!r}: it must be one of tf.losses.Reduction")
    return apply("DivNoNan", reduce_sum(weighted), count, name="value")


def compute_weighted_loss(
    losses: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """`weights` is a scalar, or has the rank of `losses` and broadcasts to them."""
    with name_scope(scope, "weighted_loss", [losses, weights]):
        losses, weights = convert_to_tensor(losses), cast(weights, dtypes.float32)
        if weights.shape.rank and losses.shape.rank not in (None, weights.shape.rank):
            raise ValueError(f"Weights of shape {weights.shape} cannot be broadcast to losses of shape {losses.shape}")
        # The weights may be stretched, but may not stretch the losses.
        spread = weights if weights.shape.rank == 0 else apply("BroadcastTo", weights, apply("Shape", losses))
        weighted = cast(losses, dtypes.float32) * spread
        loss: Tensor = cast(_reduced(weighted, weights, reduction), losses.dtype)
    add_loss(loss, loss_collection)
    return loss


def _floats(labels: Any, predictions: Any) -> tuple[Tensor, Tensor]:
    if labels is None or predictions is None:
        raise ValueError("Both the labels and the predictions must be given")
    labels, predictions = cast(labels, dtypes.float32), cast(predictions, dtypes.float32)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions


def absolute_difference(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    with name_scope(scope, "absolute_difference", [labels, predictions, weights]) as name:
        losses = abs(apply("Sub", *_floats(labels, predictions)))
        return compute_weighted_loss(losses, weights, name, loss_collection, reduction)


def mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    with name_scope(scope, "mean_squared_error", [labels, predictions, weights]) as name:
        losses = apply("SquaredDifference", *_floats(labels, predictions))
        return compute_weighted_loss(losses, weights, name, loss_collection, reduction)


def mean_pairwise_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
) -> Tensor:
    """Of the differences between each two elements of an example, summed over the batch. A weight is an example's."""
    with name_scope(scope, "mean_pairwise_squared_error", [predictions, labels, weights]):
        labels, predictions = _floats(labels, predictions)
        errors = apply("Reshape", predictions - labels, [shape(predictions)[0], -1])
        count = cast(shape(errors)[1], errors.dtype)
        spread = count * reduce_sum(errors * errors, 1) - reduce_sum(errors, 1) ** 2
        each = apply("BroadcastTo", apply("Reshape", cast(weights, errors.dtype), [-1]), shape(spread))
        loss = reduce_sum(apply("DivNoNan", 2 * spread, count * (count - 1)) * each)
    add_loss(loss, loss_collection)
    return loss


def hinge_loss(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    with name_scope(scope, "hinge_loss", [labels, logits, weights]) as name:
        labels, logits = _floats(labels, logits)
        return compute_weighted_loss(nn.relu(1 - (2 * labels - 1) * logits), weights, name, loss_collection, reduction)


def huber_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    delta: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    with name_scope(scope, "huber_loss", [labels, predictions, weights]) as name:
        error = abs(apply("Sub", *_floats(labels, predictions)))
        near = apply("Minimum", error, delta)
        return compute_weighted_loss(
            0.5 * near * near + (error - near) * delta, weights, name, loss_collection, reduction
        )


def log_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    epsilon: float = 1e-7,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    with name_scope(scope, "log_loss", [labels, predictions, weights]) as name:
        labels, predictions = _floats(labels, predictions)
        losses = -labels * apply("Log", predictions + epsilon) - (1 - labels) * apply("Log", 1 - predictions + epsilon)
        return compute_weighted_loss(losses, weights, name, loss_collection, reduction)


def cosine_distance(
    labels: Any,
    predictions: Any,
    axis: Any = None,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
    dim: Any = None,
) -> Tensor:
    """Both are taken to have a length of 1 already."""
    if (axis := either(axis=axis, dim=dim)) is None:
        raise ValueError("cosine_distance needs an `axis`")
    with name_scope(scope, "cosine_distance_loss", [labels, predictions, weights]) as name:
        losses = 1 - reduce_sum(apply("Mul", *_floats(labels, predictions)), axis, True)
        return compute_weighted_loss(losses, weights, name, loss_collection, reduction)


def sigmoid_cross_entropy(
    multi_class_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    with name_scope(scope, "sigmoid_cross_entropy_loss", [multi_class_labels, logits, weights]) as name:
        logits = convert_to_tensor(logits)
        labels = cast(multi_class_labels, logits.dtype)
        if label_smoothing:
            labels = labels * (1 - label_smoothing) + label_smoothing / 2
        losses = nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)
        return compute_weighted_loss(losses, weights, name, loss_collection, reduction)


def softmax_cross_entropy(
    onehot_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    with name_scope(scope, "softmax_cross_entropy_loss", [onehot_labels, logits, weights]) as name:
        logits = convert_to_tensor(logits)
        labels = cast(onehot_labels, logits.dtype)
        logits.shape.assert_is_compatible_with(labels.shape)
        if label_smoothing:
            labels = labels * (1 - label_smoothing) + label_smoothing / cast(shape(labels)[-1], logits.dtype)
        losses = nn.softmax_cross_entropy_with_logits_v2(stop_gradient(labels), logits)
        return compute_weighted_loss(losses, weights, name, loss_collection, reduction)


def sparse_softmax_cross_entropy(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The labels and the weights may have a last axis of size 1 in place of the classes."""
    with name_scope(scope, "sparse_softmax_cross_entropy_loss", [labels, logits, weights]) as name:
        logits, *given = map(convert_to_tensor, (logits, labels, weights))
        labels, weights = (squeeze(x, [-1]) if x.shape.rank and x.shape.rank == logits.shape.rank else x for x in given)
        losses = nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
        return compute_weighted_loss(losses, weights, name, loss_collection, reduction)


def add_loss(loss: Tensor, loss_collection: str | None = GraphKeys.LOSSES) -> None:
    if loss_collection:
        loss.graph.add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: str = GraphKeys.LOSSES) -> list[Tensor]:
    return get_default_graph().get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Tensor]:
    return get_losses(scope, GraphKeys.REGULARIZATION_LOSSES)


def get_regularization_loss(scope: str | None = None, name: str = "total_regularization_loss") -> Tensor:
    return add_n(get_regularization_losses(scope) or [zeros([])], name)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Tensor:
    return add_n(get_losses(scope) + (get_regularization_losses(scope) if add_regularization_losses else []), name)
