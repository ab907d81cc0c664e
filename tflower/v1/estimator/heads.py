"""The end of a canned model: from logits to predictions, a loss, metrics and outputs to serve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tflower.compiler.frontend.graph import Tensor, constant, convert_to_tensor, get_default_graph, name_scope, raw
from tflower.runtime import dtypes
from tflower.v1 import losses, metrics, nn
from tflower.v1.estimator.export import ClassificationOutput, PredictOutput, RegressionOutput
from tflower.v1.estimator.specs import EstimatorSpec, ModeKeys
from tflower.v1.feature_column.base import Features
from tflower.v1.framework.graphs import Assert, GraphKeys, group
from tflower.v1.io import summary
from tflower.v1.ops import arrays
from tflower.v1.ops.elementwise import cast, range_
from tflower.v1.ops.indexing import gather
from tflower.v1.ops.reductions import argmax, reduce_all, reduce_sum
from tflower.v1.saved_model import DEFAULT_SERVING_SIGNATURE_DEF_KEY as DEFAULT_KEY
from tflower.v1.state.lookup import KeyValueTensorInitializer, StaticHashTable


@dataclass
class Head:
    logits_dimension: int
    weight_column: Any
    loss_reduction: str

    def _predictions(self, logits: Tensor) -> dict[str, Any]:
        raise NotImplementedError

    def _served(self, predictions: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def _labels_and_losses(self, labels: Any, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Both have a row for each example."""
        raise NotImplementedError

    def _metrics(self, labels: Tensor, predictions: dict[str, Any], weights: Any) -> dict[str, Any]:
        raise NotImplementedError

    def spec(
        self, features: Any, labels: Any, mode: str, logits: Tensor, minimize: Callable[[Tensor], Any]
    ) -> EstimatorSpec:
        with name_scope("head"):
            predictions = self._predictions(logits)
            if mode == ModeKeys.PREDICT:
                served = {**self._served(predictions), "predict": PredictOutput(predictions)}
                return EstimatorSpec(mode, predictions, export_outputs=served)
            if labels is None:
                raise ValueError("You must provide a labels Tensor: have input_fn return (features, labels)")
            weights = (
                1.0 if self.weight_column is None else cast(Features(features)[self.weight_column], dtypes.float32)
            )
            labels, each = self._labels_and_losses(labels, logits)
            loss = losses.compute_weighted_loss(each, weights, reduction=self.loss_reduction)
            if mode == ModeKeys.EVAL:
                found = {"average_loss": metrics.mean(each, weights), **self._metrics(labels, predictions, weights)}
                return EstimatorSpec(mode, predictions, loss, eval_metric_ops=found)
            step = group(minimize(loss), get_default_graph().get_collection(GraphKeys.UPDATE_OPS))
        summary.scalar("average_loss", reduce_sum(each * weights) / reduce_sum(arrays.ones_like(each) * weights))
        return EstimatorSpec(mode, predictions, loss, step)


def _rows(labels: Any, width: int) -> Tensor:
    x = convert_to_tensor(labels)
    x = arrays.expand_dims(x, -1) if x.shape.rank == 1 else x
    if not x.shape.is_compatible_with([None, width]):
        raise ValueError(f"Mismatched label shape. Expected [batch_size, {width}], but got {x.shape}")
    rows: Tensor = arrays.reshape(x, [arrays.shape(x)[0], width])
    return rows


class RegressionHead(Head):
    def _predictions(self, logits: Tensor) -> dict[str, Any]:
        return {"predictions": logits}

    def _served(self, predictions: dict[str, Any]) -> dict[str, Any]:
        return dict.fromkeys((DEFAULT_KEY, "regression"), RegressionOutput(predictions["predictions"]))

    def _labels_and_losses(self, labels: Any, logits: Tensor) -> tuple[Tensor, Tensor]:
        labels = cast(_rows(labels, self.logits_dimension), dtypes.float32)
        return labels, raw.SquaredDifference(logits, labels)

    def _metrics(self, labels: Tensor, predictions: dict[str, Any], weights: Any) -> dict[str, Any]:
        found = {"label/mean": labels, "prediction/mean": predictions["predictions"]}
        return {name: metrics.mean(x, weights) for name, x in found.items()}


@dataclass
class MultiClassHead(Head):
    label_vocabulary: Sequence[str] | None

    def _classes(self, logits: Tensor) -> dict[str, Any]:
        count = int(logits.shape[1])
        names = constant(list(self.label_vocabulary or map(str, range(count))))
        ids = arrays.expand_dims(argmax(logits, -1), -1)
        all_ids = arrays.tile([range_(count)], [arrays.shape(logits)[0], 1])
        found = {"probabilities": nn.softmax(logits), "class_ids": ids, "classes": gather(names, ids)}
        return found | {"all_class_ids": all_ids, "all_classes": gather(names, all_ids)}

    def _predictions(self, logits: Tensor) -> dict[str, Any]:
        return {"logits": logits, **self._classes(logits)}

    def _served(self, predictions: dict[str, Any]) -> dict[str, Any]:
        output = ClassificationOutput(predictions["probabilities"], predictions["all_classes"])
        return dict.fromkeys((DEFAULT_KEY, "classification"), output)

    def _label_ids(self, labels: Any, count: int) -> Tensor:
        ids = _rows(labels, 1)
        if (ids.dtype is dtypes.string) != bool(self.label_vocabulary):
            raise ValueError("Labels must be strings if there is a label_vocabulary, and else numbers")
        if self.label_vocabulary:
            entries = KeyValueTensorInitializer(list(self.label_vocabulary), range_(count, dtype=dtypes.int64))
            ids = StaticHashTable(entries, -1, "class_id_lookup").lookup(ids)
        ids = cast(ids, dtypes.float32) if ids.dtype is dtypes.bool_ else ids
        check = Assert(reduce_all((ids >= 0) & (ids <= count - 1)), [f"Labels must be in [0, {count - 1}]:", ids])
        with get_default_graph().control_dependencies([check]):
            checked: Tensor = raw.Identity(ids)
        return checked

    def _labels_and_losses(self, labels: Any, logits: Tensor) -> tuple[Tensor, Tensor]:
        ids = self._label_ids(labels, self.logits_dimension)
        if not ids.dtype.is_integer:
            raise ValueError(f"Labels dtype should be integer. Instead got {ids.dtype!r}.")
        return ids, arrays.expand_dims(nn.sparse_softmax_cross_entropy_with_logits(labels=ids[:, 0], logits=logits), 1)

    def _metrics(self, labels: Tensor, predictions: dict[str, Any], weights: Any) -> dict[str, Any]:
        return {"accuracy": metrics.accuracy(labels, predictions["class_ids"], weights)}


class BinaryHead(MultiClassHead):
    """Has one logit, that of class 1."""

    def _predictions(self, logits: Tensor) -> dict[str, Any]:
        both = arrays.concat([arrays.zeros_like(logits), logits], 1)
        return {"logits": logits, "logistic": raw.Sigmoid(logits), **self._classes(both)}

    def _served(self, predictions: dict[str, Any]) -> dict[str, Any]:
        return super()._served(predictions) | {"regression": RegressionOutput(predictions["logistic"])}

    def _labels_and_losses(self, labels: Any, logits: Tensor) -> tuple[Tensor, Tensor]:
        labels = cast(self._label_ids(labels, 2), dtypes.float32)
        return labels, nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)

    def _metrics(self, labels: Tensor, predictions: dict[str, Any], weights: Any) -> dict[str, Any]:
        ids, scores, positives = predictions["class_ids"], predictions["logistic"], metrics.mean(labels, weights)
        return super()._metrics(labels, predictions, weights) | {
            "accuracy_baseline": tuple(raw.Maximum(share, 1 - share) for share in positives),
            "auc": metrics.auc(labels, scores, weights),
            "auc_precision_recall": metrics.auc(labels, scores, weights, curve="PR"),
            "label/mean": positives,
            "precision": metrics.precision(labels, ids, weights),
            "prediction/mean": metrics.mean(scores, weights),
            "recall": metrics.recall(labels, ids, weights),
        }


def classification_head(n_classes: int, weight_column: Any, label_vocabulary: Any, loss_reduction: str) -> Head:
    if n_classes is None or n_classes < 2:
        raise ValueError(f"n_classes must be at least 2, not {n_classes}")
    kind, logits = (BinaryHead, 1) if n_classes == 2 else (MultiClassHead, n_classes)
    return kind(logits, weight_column, loss_reduction, label_vocabulary)
