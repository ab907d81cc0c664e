"""The cross-entropy of sequences."""

from collections.abc import Callable
from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope
from tflower.v1.framework.wrapping import apply, sizes_of
from tflower.v1.nn.losses import sparse_softmax_cross_entropy_with_logits
from tflower.v1.ops.arrays import reshape
from tflower.v1.ops.elementwise import cast, not_equal
from tflower.v1.ops.reductions import reduce_sum


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Callable[..., Tensor] | None = None,
    name: str | None = None,
) -> Tensor:
    """An average divides by the sum of the weights [batch, time], and a sum by the count of those that are not zero."""
    if (average_across_timesteps and sum_over_timesteps) or (average_across_batch and sum_over_batch):
        raise ValueError("An axis cannot be both averaged and summed")
    with name_scope(name, "sequence_loss", [logits, targets, weights]):
        logits, targets, weights = map(convert_to_tensor, (logits, targets, weights))
        for x, rank in ((logits, 3), (targets, 2), (weights, 2)):
            x.shape.assert_has_rank(rank)
        batch, times, classes = sizes_of(logits, "sequence_loss")
        entropy = softmax_loss_function or sparse_softmax_cross_entropy_with_logits
        flat = entropy(labels=reshape(targets, [-1]), logits=reshape(logits, [-1, classes])) * reshape(weights, [-1])
        losses: Tensor = reshape(flat, [batch, times])
        for flags, shares in (
            ((average_across_batch, average_across_timesteps), weights),
            ((sum_over_batch, sum_over_timesteps), cast(not_equal(weights, 0), losses.dtype)),
        ):
            if axes := [axis for axis, flag in enumerate(flags) if flag]:
                return apply("DivNoNan", reduce_sum(losses, axes), reduce_sum(shares, axes))
        return losses
