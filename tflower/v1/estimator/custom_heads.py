"""The heads that programs make themselves, with the arguments that `tf.estimator` gives them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from tflower.compiler.frontend.graph import raw
from tflower.v1 import metrics, nn
from tflower.v1.estimator import heads
from tflower.v1.estimator.export import PredictOutput
from tflower.v1.estimator.specs import ModeKeys
from tflower.v1.losses import Reduction
from tflower.v1.ops import arrays
from tflower.v1.ops.elementwise import add_n
from tflower.v1.saved_model import DEFAULT_SERVING_SIGNATURE_DEF_KEY as DEFAULT_KEY

_MEAN = Reduction.SUM_OVER_BATCH_SIZE


def BinaryClassHead(
    weight_column: Any = None,
    thresholds: Any = None,
    label_vocabulary: Any = None,
    loss_reduction: str = _MEAN,
    loss_fn: Any = None,
    name: str | None = None,
) -> heads.Head:
    common = {"name": name, "loss_fn": loss_fn, "thresholds": thresholds or ()}
    return heads.BinaryHead(1, weight_column, loss_reduction, label_vocabulary, **common)


def MultiClassHead(
    n_classes: int,
    weight_column: Any = None,
    label_vocabulary: Any = None,
    loss_reduction: str = _MEAN,
    loss_fn: Any = None,
    name: str | None = None,
) -> heads.Head:
    if n_classes is None or n_classes <= 2:
        raise ValueError(f"n_classes must be more than 2, not {n_classes}")
    return heads.MultiClassHead(n_classes, weight_column, loss_reduction, label_vocabulary, name=name, loss_fn=loss_fn)


def MultiLabelHead(
    n_classes: int,
    weight_column: Any = None,
    thresholds: Any = None,
    label_vocabulary: Any = None,
    loss_reduction: str = _MEAN,
    loss_fn: Any = None,
    *,
    name: str | None = None,
) -> heads.Head:
    common = {"name": name, "loss_fn": loss_fn, "thresholds": thresholds or ()}
    return heads.MultiLabelHead(n_classes, weight_column, loss_reduction, label_vocabulary, **common)


def RegressionHead(
    label_dimension: int = 1,
    weight_column: Any = None,
    loss_reduction: str = _MEAN,
    loss_fn: Any = None,
    inverse_link_fn: Any = None,
    name: str | None = None,
) -> heads.Head:
    settings = label_dimension, weight_column, loss_reduction, inverse_link_fn
    return heads.RegressionHead(*settings, name=name, loss_fn=loss_fn)


def PoissonRegressionHead(
    label_dimension: int = 1,
    weight_column: Any = None,
    loss_reduction: str = _MEAN,
    compute_full_loss: bool = True,
    name: str | None = None,
) -> heads.Head:
    def loss(labels: Any, logits: Any) -> Any:
        return nn.log_poisson_loss(labels, logits, compute_full_loss)

    return RegressionHead(label_dimension, weight_column, loss_reduction, loss, raw.Exp, name)


def LogisticRegressionHead(weight_column: Any = None, loss_reduction: str = _MEAN, name: Any = None) -> heads.Head:
    return RegressionHead(1, weight_column, loss_reduction, nn.sigmoid_cross_entropy_with_logits, raw.Sigmoid, name)


def _with_weights_first(make: Any) -> Any:
    """`tf.contrib.estimator` has the first two arguments the other way round."""
    return lambda weight_column=None, label_dimension=1, *args, **options: make(
        label_dimension, weight_column, *args, **options
    )


regression_head, poisson_regression_head = map(_with_weights_first, (RegressionHead, PoissonRegressionHead))

# The private functions of the canned Estimators, which programs call too, add up the examples' losses.
_binary_logistic_head_with_sigmoid_cross_entropy_loss, _multi_class_head_with_softmax_cross_entropy_loss = (
    partial(make, loss_reduction=Reduction.SUM) for make in (BinaryClassHead, MultiClassHead)
)
_regression_head = partial(regression_head, loss_reduction=Reduction.SUM)


class MultiHead(heads.Head):
    """Several objectives. The labels are a dictionary by the heads' names; the logits are too, or lie side by side."""

    def __init__(self, heads: Sequence[Any], head_weights: Sequence[float] | None = None) -> None:
        if not heads or not all(head.name for head in heads) or len(head_weights or heads) != len(heads):
            raise ValueError("A MultiHead needs heads that have names, and a weight for each or for none")
        super().__init__(sum(head.logits_dimension for head in heads), None, Reduction.SUM)
        self._heads, self._weights = list(heads), head_weights or [1.0] * len(heads)

    def untrained_spec(self, features: Any, mode: str, logits: Any, labels: Any) -> dict[str, Any]:
        if not isinstance(logits, Mapping):
            parts = arrays.split(logits, [head.logits_dimension for head in self._heads], -1)
            logits = {head.name: part for head, part in zip(self._heads, parts)}
        specs = {
            head.name: head.untrained_spec(features, mode, logits[head.name], labels and labels[head.name])
            for head in self._heads
        }
        predictions = {(name, key): x for name in specs for key, x in specs[name]["predictions"].items()}
        if mode == ModeKeys.PREDICT:
            served = {
                name if key == DEFAULT_KEY else f"{name}/{key}": output
                for name in specs
                for key, output in specs[name]["export_outputs"].items()
            }
            merged = PredictOutput({"/".join(key): x for key, x in predictions.items()})
            served |= {DEFAULT_KEY: served[self._heads[0].name], "predict": merged}
            return {"predictions": predictions, "export_outputs": served}
        loss = add_n([weight * spec["loss"] for weight, spec in zip(self._weights, specs.values())])
        found: dict[str, Any] = {}
        for name, spec in specs.items() if mode == ModeKeys.EVAL else ():
            found |= {f"loss/{name}": metrics.mean(spec["loss"]), **spec["eval_metric_ops"]}
        return {"predictions": predictions, "loss": loss, "eval_metric_ops": found}
