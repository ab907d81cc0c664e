"""The end of a model: from logits to predictions, a loss, metrics and outputs to serve."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from tflower.compiler.frontend.graph import Tensor, constant, convert_to_tensor, get_default_graph, name_scope, raw
from tflower.runtime import dtypes
from tflower.v1 import losses, metrics, nn, train
from tflower.v1.estimator.export import ClassificationOutput, PredictOutput, RegressionOutput
from tflower.v1.estimator.specs import EstimatorSpec, ModeKeys
from tflower.v1.feature_column.base import Features
from tflower.v1.framework.graphs import Assert, GraphKeys, group
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.io import summary
from tflower.v1.ops import arrays, sparse
from tflower.v1.ops.elementwise import add_n, cast, range_
from tflower.v1.ops.indexing import gather
from tflower.v1.ops.reductions import argmax, reduce_all, reduce_mean, reduce_sum
from tflower.v1.saved_model import DEFAULT_SERVING_SIGNATURE_DEF_KEY as DEFAULT_KEY
from tflower.v1.state.lookup import KeyValueTensorInitializer, StaticHashTable


class LossSpec(NamedTuple):
    training_loss: Any
    unreduced_loss: Any
    weights: Any
    processed_labels: Any


_REDUCTIONS = {"sum": "weighted_sum", **dict.fromkeys(("auto", "sum_over_batch_size"), "weighted_sum_over_batch_size")}
"""Keras's names."""


@dataclass
class Head:
    logits_dimension: int
    weight_column: Any
    loss_reduction: str
    _: KW_ONLY
    name: str | None = None
    loss_fn: Callable[..., Any] | None = None
    thresholds: Sequence[float] = ()

    def _predictions(self, logits: Tensor) -> dict[str, Any]:
        raise NotImplementedError

    def _served(self, predictions: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def _labels_and_losses(self, labels: Any, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Both have a row for each example."""
        raise NotImplementedError

    def _metrics(self, labels: Tensor, predictions: dict[str, Any], weights: Any) -> dict[str, Any]:
        raise NotImplementedError

    def create_loss(self, features: Any, mode: str, logits: Any, labels: Any) -> LossSpec:
        if labels is None:
            raise ValueError("You must provide a labels Tensor: have input_fn return (features, labels)")
        weights = 1.0 if self.weight_column is None else cast(Features(features)[self.weight_column], dtypes.float32)
        labels, each = self._labels_and_losses(labels, logits)
        if self.loss_fn:
            more = {"features": features} if "features" in inspect.signature(self.loss_fn).parameters else {}
            each = self.loss_fn(labels=labels, logits=logits, **more)
        reduction = _REDUCTIONS.get(self.loss_reduction, self.loss_reduction)
        return LossSpec(losses.compute_weighted_loss(each, weights, reduction=reduction), each, weights, labels)

    def _named(self, key: str) -> str:
        return f"{key}/{self.name}" if self.name else key

    def untrained_spec(self, features: Any, mode: str, logits: Any, labels: Any) -> dict[str, Any]:
        """The fields of a spec, without regularization and the op that trains."""
        if not (logits := convert_to_tensor(logits)).shape.is_compatible_with([None, self.logits_dimension]):
            raise ValueError(f"logits must have the shape [batch_size, {self.logits_dimension}], not {logits.shape}")
        with name_scope(self.name or "head"):
            predictions = self._predictions(logits)
            if mode == ModeKeys.PREDICT:
                served = {**self._served(predictions), "predict": PredictOutput(predictions)}
                return {"predictions": predictions, "export_outputs": served}
            loss, each, weights, labels = self.create_loss(features, mode, logits, labels)
            if mode == ModeKeys.EVAL:
                found = {"average_loss": metrics.mean(each, weights), **self._metrics(labels, predictions, weights)}
                named = {self._named(key): metric for key, metric in found.items()}
                return {"predictions": predictions, "loss": loss, "eval_metric_ops": named}
        average = reduce_sum(each * weights) / reduce_sum(arrays.ones_like(each) * weights)
        summary.scalar(self._named("average_loss"), average)
        return {"predictions": predictions, "loss": loss}

    def create_estimator_spec(
        self,
        features: Any,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Any = None,
        train_op_fn: Callable[[Tensor], Any] | None = None,
        regularization_losses: Sequence[Any] | None = None,
        *,
        trainable_variables: Any = None,
        update_ops: Any = None,
    ) -> EstimatorSpec:
        fields = self.untrained_spec(features, mode, logits, labels)
        if regularization_losses and mode != ModeKeys.PREDICT:
            fields["loss"] += (penalty := add_n(regularization_losses))
            if mode == ModeKeys.EVAL:
                fields["eval_metric_ops"][self._named("regularization_loss")] = metrics.mean(penalty)
        if mode == ModeKeys.TRAIN:
            if (optimizer is None) == (train_op_fn is None):
                raise ValueError("Give one of `optimizer` and `train_op_fn`")
            with name_scope(self.name or "head"):
                if train_op_fn:
                    step = train_op_fn(fields["loss"])
                elif isinstance(optimizer, train.Optimizer):
                    step = optimizer.minimize(fields["loss"], train.get_global_step(), trainable_variables)
                else:
                    step = optimizer.get_updates(fields["loss"], trainable_variables)
            updates = get_default_graph().get_collection(GraphKeys.UPDATE_OPS) if update_ops is None else update_ops
            fields["train_op"] = group(step, updates)
        return EstimatorSpec(mode, **fields)

    def _at_thresholds(self, labels: Tensor, scores: Tensor, weights: Any) -> dict[str, Any]:
        return {
            f"{kind}/positive_threshold_{limit:g}": getattr(metrics, kind)(
                labels, cast(scores > limit, labels.dtype), weights
            )
            for kind in ("accuracy", "precision", "recall")
            for limit in self.thresholds
        }


def _rows(labels: Any, width: int) -> Tensor:
    x = convert_to_tensor(labels)
    x = arrays.expand_dims(x, -1) if x.shape.rank == 1 else x
    if not x.shape.is_compatible_with([None, width]):
        raise ValueError(f"Mismatched label shape. Expected [batch_size, {width}], but got {x.shape}")
    rows: Tensor = arrays.reshape(x, [arrays.shape(x)[0], width])
    return rows


@dataclass
class RegressionHead(Head):
    inverse_link_fn: Callable[[Tensor], Any] | None = None

    def _predictions(self, logits: Tensor) -> dict[str, Any]:
        if self.inverse_link_fn:
            return {"predictions": self.inverse_link_fn(logits), "logits": logits}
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
            ids = _looked_up(ids, self.label_vocabulary)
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
        return {
            **super()._metrics(labels, predictions, weights),
            **self._at_thresholds(labels, scores, weights),
            "accuracy_baseline": tuple(raw.Maximum(share, 1 - share) for share in positives),
            "auc": metrics.auc(labels, scores, weights),
            "auc_precision_recall": metrics.auc(labels, scores, weights, curve="PR"),
            "label/mean": positives,
            "precision": metrics.precision(labels, ids, weights),
            "prediction/mean": metrics.mean(scores, weights),
            "recall": metrics.recall(labels, ids, weights),
        }


@dataclass
class MultiLabelHead(Head):
    """An example may be of any number of classes. Its labels are a row of zeros and ones, or sparse ids or names."""

    label_vocabulary: Sequence[str] | None

    def _predictions(self, logits: Tensor) -> dict[str, Any]:
        return {"logits": logits, "probabilities": raw.Sigmoid(logits)}

    def _served(self, predictions: dict[str, Any]) -> dict[str, Any]:
        names, scores = self.label_vocabulary or map(str, range(self.logits_dimension)), predictions["probabilities"]
        output = ClassificationOutput(scores, arrays.tile([list(names)], [arrays.shape(scores)[0], 1]))
        return dict.fromkeys((DEFAULT_KEY, "classification"), output)

    def _labels_and_losses(self, labels: Any, logits: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(labels, SparseTensor):
            ids = _looked_up(labels.values, self.label_vocabulary) if self.label_vocabulary else labels.values
            labels = sparse.to_indicator(labels.with_values(ids), self.logits_dimension)
        labels = cast(_rows(labels, self.logits_dimension), dtypes.float32)
        return labels, reduce_mean(nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits), 1, True)

    def _metrics(self, labels: Tensor, predictions: dict[str, Any], weights: Any) -> dict[str, Any]:
        scores = predictions["probabilities"]
        return self._at_thresholds(labels, scores, weights) | {
            "auc": metrics.auc(labels, scores, weights),
            "auc_precision_recall": metrics.auc(labels, scores, weights, curve="PR"),
        }


def _looked_up(labels: Tensor, vocabulary: Sequence[str]) -> Any:
    entries = KeyValueTensorInitializer(list(vocabulary), range_(len(vocabulary), dtype=dtypes.int64))
    return StaticHashTable(entries, -1, "class_id_lookup").lookup(labels)


def classification_head(n_classes: int, weight_column: Any, label_vocabulary: Any, loss_reduction: str) -> Head:
    if n_classes is None or n_classes < 2:
        raise ValueError(f"n_classes must be at least 2, not {n_classes}")
    kind, logits = (BinaryHead, 1) if n_classes == 2 else (MultiClassHead, n_classes)
    return kind(logits, weight_column, loss_reduction, label_vocabulary)
