"""Cross-entropies and other losses on logits."""

import functools
import math
from collections.abc import Callable
from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope, raw
from tflower.compiler.frontend.graph.conversion import as_array, dtype_within
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import apply, either, known_rank, wrap
from tflower.v1.ops.arrays import move_axis, reshape, shape, stop_gradient
from tflower.v1.ops.elementwise import cast
from tflower.v1.ops.reductions import reduce_sum

l2_loss = wrap("L2Loss", "t")


def _labels_and_logits(labels: Any, logits: Any) -> tuple[Tensor, Tensor]:
    if labels is None or logits is None:
        raise ValueError("Both `labels` and `logits` must be provided")
    logits = convert_to_tensor(logits, name="logits")
    return convert_to_tensor(labels, name="labels", preferred_dtype=logits.dtype), logits


def _roles_checked(loss: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """By position, TensorFlow 0.x takes the logits first, 2.x the labels, and 1.x refuses. The dtypes may tell."""

    @functools.wraps(loss)
    def checked(*args: Any, **keywords: Any) -> Tensor:
        if len(args) == 1:
            return loss(**{"labels" if "logits" in keywords else "logits": args[0]}, **keywords)
        if not args:
            return loss(**keywords)
        first, second = ((dtype_within(x) or dtypes.as_dtype(as_array(x).dtype)).is_integer for x in args[:2])
        if first == second:
            reason = "TensorFlow's versions disagree on their order"
            raise ValueError(f"Only call `{loss.__name__}` with named arguments (labels=..., logits=...): {reason}")
        return loss(*(args[:2] if first else args[1::-1]), *args[2:], **keywords)

    return checked


def _as_rows(x: Tensor) -> Tensor:
    return x if x.shape.rank == 2 else apply("Reshape", x, [-1, shape(x)[-1]])


def _per_row(losses: Tensor, logits: Tensor, name: str) -> Tensor:
    return apply("Reshape", losses, shape(logits)[:-1], name=name)


def softmax_cross_entropy_with_logits_v2(
    labels: Any, logits: Any, axis: Any = None, name: str | None = None, dim: Any = None
) -> Tensor:
    with name_scope(name, "softmax_cross_entropy_with_logits", [logits, labels]) as scope:
        labels, logits = _labels_and_logits(labels, logits)
        if (axis := either(axis=axis, dim=dim)) not in (None, -1):
            labels, logits = move_axis(labels, axis, -1), move_axis(logits, axis, -1)
        losses = raw.SoftmaxCrossEntropyWithLogits(_as_rows(logits), _as_rows(cast(labels, logits.dtype))).loss
        return _per_row(losses, logits, scope)


@_roles_checked
def softmax_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, dim: Any = None, name: str | None = None, axis: Any = None
) -> Tensor:
    """No gradient flows into the labels."""
    with name_scope(name, "softmax_cross_entropy_with_logits_sg", [logits, labels]) as scope:
        labels, logits = _labels_and_logits(labels, logits)
        return softmax_cross_entropy_with_logits_v2(stop_gradient(labels), logits, axis, scope, dim)


@_roles_checked
def sparse_softmax_cross_entropy_with_logits(labels: Any = None, logits: Any = None, name: str | None = None) -> Tensor:
    if labels is None or logits is None:
        raise ValueError("Both `labels` and `logits` must be provided")
    with name_scope(name, "SparseSoftmaxCrossEntropyWithLogits", [logits, labels]) as scope:
        labels, logits = convert_to_tensor(labels, name="labels"), convert_to_tensor(logits, name="logits")
        if not labels.dtype.is_integer:
            raise TypeError(f"`labels` must be class numbers, but have the dtype {labels.dtype.name}")
        if not labels.shape.is_compatible_with(logits.shape.with_rank_at_least(1)[:-1]):
            raise ValueError(f"Expected a label for each row of logits {logits.shape}, but got {labels.shape}")
        losses = raw.SparseSoftmaxCrossEntropyWithLogits(_as_rows(logits), reshape(labels, [-1])).loss
        losses = _per_row(losses, logits, scope)
        losses.set_shape(labels.shape)
        return losses


def _matching(labels: Any, logits: Any) -> tuple[Tensor, Tensor]:
    labels, logits = _labels_and_logits(labels, logits)
    if not labels.shape.is_compatible_with(logits.shape):
        raise ValueError(f"`logits` and `labels` must have the same shape, but have {logits.shape} and {labels.shape}")
    return labels, logits


def _logistic_loss(labels: Any, logits: Any, weight: Any, name: str) -> Tensor:
    """Each term is a softplus, which neither overflows nor cancels."""
    labels, logits = _matching(labels, logits)
    positive = labels if weight is None else labels * weight
    return apply("AddV2", (1 - labels) * apply("Softplus", logits), positive * apply("Softplus", -logits), name=name)


@_roles_checked
def sigmoid_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, name: str | None = None, targets: Any = None
) -> Tensor:
    with name_scope(name, "logistic_loss", [logits, labels, targets]) as scope:
        return _logistic_loss(either(labels=labels, targets=targets), logits, None, scope)


def weighted_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, pos_weight: Any = None, name: str | None = None, targets: Any = None
) -> Tensor:
    with name_scope(name, "logistic_loss", [logits, labels, targets]) as scope:
        return _logistic_loss(either(labels=labels, targets=targets), logits, pos_weight, scope)


def log_poisson_loss(targets: Any, log_input: Any, compute_full_loss: bool = False, name: str | None = None) -> Tensor:
    with name_scope(name, "log_poisson_loss", [log_input, targets]):
        counts, log_rates = _matching(targets, log_input)
        loss = apply("Exp", log_rates) - log_rates * counts
        if not compute_full_loss:
            return loss
        stirling = counts * apply("Log", counts) - counts + 0.5 * apply("Log", 2 * math.pi * counts)
        return loss + apply("SelectV2", (counts >= 0) & (counts <= 1), 0, stirling)


def compute_average_loss(per_example_loss: Any, sample_weight: Any = None, global_batch_size: Any = None) -> Tensor:
    """The sum over the size of the batch, which the one replica has whole."""
    losses = convert_to_tensor(per_example_loss)
    count = shape(losses)[0] if global_batch_size is None else global_batch_size
    if sample_weight is not None:
        weights = cast(sample_weight, losses.dtype)
        for _ in range(known_rank(losses, "Weighting") - known_rank(weights, "Weighting")):
            weights = weights[..., None]
        losses *= weights[..., 0] if len(weights.shape) > len(losses.shape) else weights
    return apply("DivNoNan", reduce_sum(losses), cast(count, losses.dtype))


def scale_regularization_loss(regularization_loss: Any) -> Tensor:
    return reduce_sum(regularization_loss)
