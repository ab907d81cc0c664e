"""Losses, and whether a prediction counts as right."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.nn.activations import exp_of_shifted, row_sums, shifted_logits
from tflower.runtime import dtypes


def _cross_entropy_terms(logits: Value) -> tuple[Value, Value]:
    """The negated logarithms of the probabilities, and the probabilities."""
    shifted = shifted_logits(logits)
    powers = exp_of_shifted(shifted)
    total = row_sums(powers)
    return core.log(total) - shifted, powers / total


@op("SoftmaxCrossEntropyWithLogits", "features: T, labels: T -> loss: T, backprop: T")
def softmax_cross_entropy(logits: Value, labels: Value) -> list[Value]:
    logits, labels = core.broadcast_all(logits, core.widen(labels))
    core.require_rank(logits, 2, "logits and labels, once they are broadcast")
    surprises, probabilities = _cross_entropy_terms(logits)
    return [
        core.convert(x, logits.dtype) for x in (core.reduce(labels * surprises, "sum", [1]), probabilities - labels)
    ]


def _is_class(scores: Value, classes: Value) -> Value:
    """Where in each row of `scores` its class is."""
    message = "There must be one label for each row of scores, but the shapes are {} and {}"
    classes = core.conform(core.convert(classes, dtypes.int64), scores.shape[:1], message)
    return core.equal(core.iota(scores.shape, 1), core.expand_dims(classes, 1))


@op("SparseSoftmaxCrossEntropyWithLogits", "features: T, labels: Tlabels -> loss: T, backprop: T", ranks=(2, 1))
def sparse_softmax_cross_entropy(logits: Value, labels: Value) -> list[Value]:
    is_label = _is_class(logits, labels)
    core.require_in_range(labels, logits.shape[1], "The label value")
    surprises, probabilities = _cross_entropy_terms(logits)
    loss = core.reduce(core.select(is_label, surprises, 0), "sum", [1])
    return [core.convert(x, logits.dtype) for x in (loss, core.select(is_label, probabilities - 1, probabilities))]


@op("L2Loss", "t: T -> output: T")
def l2_loss(x: Value) -> Value:
    wide = core.widen(x)
    return core.convert(core.reduce(wide * wide, "sum") / 2, x.dtype)


@op("InTopK", "predictions: float32, targets: T -> precision: bool", ranks=(2, 1))
def in_top_k(scores: Value, targets: Value, *, k: Dim) -> Value:
    """Ties count as inside. A row with a score that is not finite, or a target out of range, is never right."""
    is_target = _is_class(scores, targets)
    better = scores > row_sums(core.select(is_target, scores, 0))
    is_sound = core.reduce(is_target, "max", [1]) & core.reduce(core.abs_(scores) < float("inf"), "min", [1])
    return is_sound & (core.reduce(core.convert(better, dtypes.int64), "sum", [1]) < k)


@op("InTopKV2", "predictions: float32, targets: T, k: T -> precision: bool", ranks=(2, 1, 0))
def in_top_k_v2(scores: Value, targets: Value, k: Value) -> Value:
    return in_top_k(scores, targets, k=core.dim(k))
