"""The canned estimators of `tf.contrib.learn`. Their loss is a mean, where those of `tf.estimator` take a sum."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, get_default_graph
from tflower.runtime.errors import UnimplementedError
from tflower.v1 import metrics, nn, train
from tflower.v1.contrib import layers
from tflower.v1.contrib.learn.estimators import Estimator, InputFn, ModeKeys, ModelFnOps
from tflower.v1.estimator import heads
from tflower.v1.feature_column import input_layer, legacy, linear_model
from tflower.v1.framework.graphs import control_dependencies, group
from tflower.v1.losses import Reduction
from tflower.v1.ops.elementwise import add_n, cast
from tflower.v1.ops.gradients import gradients
from tflower.v1.ops.reductions import clip_by_global_norm, reduce_mean, reduce_sum
from tflower.v1.state.assignment import assign_add
from tflower.v1.state.partitioning import fixed_size_partitioner
from tflower.v1.state.variable_scopes import variable_scope

_slim = vars(layers)


def _are_legacy(columns: list[Any]) -> bool:
    return all(isinstance(column, legacy.Legacy) for column in columns)


def _deep(features: Any, columns: list[Any], units: int, hidden: Any, activation: Any, dropout: Any) -> Any:
    with variable_scope("input_from_feature_columns") as scope:
        if _are_legacy(columns):
            x = legacy.input_from_feature_columns(features, columns, ["dnn"], scope=scope)
        else:
            x = input_layer(features, columns, ["dnn"])
    activation = getattr(nn, activation) if isinstance(activation, str) else activation
    for number, size in enumerate(hidden):
        x = _slim["fully_connected"](x, size, activation, variables_collections=["dnn"], scope=f"hiddenlayer_{number}")
        x = nn.dropout(x, rate=dropout) if dropout else x
    return _slim["fully_connected"](x, units, None, variables_collections=["dnn"], scope="logits")


def _wide(features: Any, columns: list[Any], units: int, scope: Any) -> Any:
    if _are_legacy(columns):
        return legacy.weighted_sum_from_feature_columns(features, columns, units, ["linear"], scope=scope)[0]
    return linear_model(features, columns, units, weight_collections=["linear"])


def _binary_metrics(labels: Tensor, predictions: Any, weights: Any) -> dict[str, Any]:
    scores, positives = predictions["logistic"], metrics.mean(labels, weights)
    precision, recall = (
        metric(labels, scores, [0.5], weights)
        for metric in (metrics.precision_at_thresholds, metrics.recall_at_thresholds)
    )
    return {
        "accuracy/baseline_label_mean": positives,
        "accuracy/threshold_0.500000_mean": metrics.accuracy(labels, cast(scores >= 0.5, labels.dtype), weights),
        "auc": metrics.auc(labels, scores, weights),
        "auc_precision_recall": metrics.auc(labels, scores, weights, curve="PR"),
        "labels/actual_label_mean": positives,
        "labels/prediction_mean": metrics.mean(scores, weights),
        "precision/positive_threshold_0.500000_mean": tuple(x[0] for x in precision),
        "recall/positive_threshold_0.500000_mean": tuple(x[0] for x in recall),
    }


def _finish(head: heads.Head, features: Any, labels: Any, mode: str, logits: Any, minimize: Any) -> ModelFnOps:
    found = head.untrained_spec(features, ModeKeys.INFER, logits, None)["predictions"]
    if isinstance(head, heads.RegressionHead):
        predictions = {"scores": logits[:, 0] if head.logits_dimension == 1 else logits}
    else:
        predictions = {key: found[key] for key in ("logits", "logistic", "probabilities") if key in found}
        predictions["classes"] = found["class_ids"][:, 0]
    if mode == ModeKeys.INFER:
        return ModelFnOps(mode, predictions)
    labels = convert_to_tensor(labels)
    _, each, weights, labels = head.create_loss(features, mode, logits, labels)
    if mode == ModeKeys.TRAIN:
        return ModelFnOps(mode, predictions, loss := reduce_mean(each * weights), minimize(loss))
    measured = _binary_metrics(labels, predictions, weights) if "logistic" in found else {}
    if "class_ids" in found:
        measured["accuracy"] = metrics.accuracy(labels, found["class_ids"], weights)
    loss = reduce_mean(each) if head.weight_column is None else reduce_sum(each * weights) / reduce_sum(weights)
    return ModelFnOps(mode, predictions, loss, None, measured)


_HEAD_SCOPES: dict[type, str] = {
    heads.BinaryHead: "binary_logistic_head",
    heads.MultiClassHead: "multi_class_head",
    heads.RegressionHead: "regression_head",
}


@dataclass(kw_only=True)
class _Settings:
    model_dir: Any = None
    weight_column_name: str | None = None
    linear_feature_columns: Any = None
    linear_optimizer: Any = None
    dnn_feature_columns: Any = None
    dnn_optimizer: Any = None
    dnn_hidden_units: Any = None
    dnn_activation_fn: Any = field(default_factory=lambda: nn.relu)
    dnn_dropout: float | None = None
    gradient_clip_norm: float | None = None
    config: Any = None
    feature_engineering_fn: Any = None
    input_layer_min_slice_size: int | None = None  # With no parameter servers, a variable is one slice.
    fix_global_step_increment_bug: bool = False
    """Without it, each part of a combined model raises the global step."""


class _Canned(Estimator):
    _only: ClassVar[str] = ""
    """The scope of a model that has only one part. Its optimizer's variables are made in there too."""

    def _start(self, head_for: Callable[[Any], heads.Head], options: dict[str, Any]) -> None:
        lacking = "enable_centered_bias", "embedding_lr_multipliers", "label_keys", "_joint_weight", "_joint_weights"
        if asked := [name for name in (*lacking, "_joint_linear_weights") if options.pop(name, None)]:
            raise UnimplementedError(f"tflower's {type(self).__name__} has no {asked[0]}")
        own = self._settings = _Settings(**options)
        self._head = head_for(own.weight_column_name)
        self._columns = {"dnn": list(own.dnn_feature_columns or ()), "linear": list(own.linear_feature_columns or ())}
        if not any(self._columns.values()):
            raise ValueError("The model needs at least one feature column")
        if self._columns["dnn"] and not own.dnn_hidden_units and not self._only:
            raise ValueError("dnn_hidden_units must be defined when dnn_feature_columns is specified.")
        Estimator.__init__(self, self._model, own.model_dir, own.config, None, own.feature_engineering_fn)

    def _model(self, features: Any, labels: Any, mode: str) -> ModelFnOps:
        features, terms = features if isinstance(features, Mapping) else {"": features}, []
        own, units = self._settings, self._head.logits_dimension
        for part in filter(self._columns.get, self._columns):
            with variable_scope(part, partitioner=fixed_size_partitioner(1)) as scope:
                if part == "dnn":
                    shape = own.dnn_hidden_units, own.dnn_activation_fn or (None if self._only else nn.relu)
                    dropout = own.dnn_dropout if mode == ModeKeys.TRAIN else None
                    terms.append(_deep(features, self._columns[part], units, *shape, dropout))
                else:
                    terms.append(_wide(features, self._columns[part], units, scope))
                if self._only:
                    return self._ops(features, labels, mode, terms[0])
        return self._ops(features, labels, mode, add_n(terms))

    def _ops(self, features: Any, labels: Any, mode: str, logits: Any) -> ModelFnOps:
        with variable_scope(None, _HEAD_SCOPES[type(self._head)]):
            return _finish(self._head, features, labels, mode, logits, self._minimize)

    def _minimize(self, loss: Tensor) -> Any:
        own, step, steps = self._settings, train.get_global_step(), []
        for part in filter(self._columns.get, self._columns):
            given = (own.dnn_optimizer or "Adagrad") if part == "dnn" else (own.linear_optimizer or "Ftrl")
            optimizer = given() if callable(given) else given
            rate = 0.05 if part == "dnn" else min(0.2, 1 / math.sqrt(len(self._columns[part])))
            variables, limit = get_default_graph().get_collection(part), own.gradient_clip_norm
            if self._only == "linear":
                if isinstance(optimizer, str):
                    optimizer = _slim["OPTIMIZER_CLS_NAMES"][optimizer](0.2 if own.linear_optimizer else rate)
                found = gradients(loss, variables)
                found = clip_by_global_norm(found, limit)[0] if limit else found
                return optimizer.apply_gradients(zip(found, variables), step)
            options = {"clip_gradients": limit, "variables": variables, "name": part, "summaries": []}
            steps.append(_slim["optimize_loss"](loss, step, rate, optimizer, increment_global_step=False, **options))
        with control_dependencies([group(steps)]):
            return assign_add(step, 1 if own.fix_global_step_increment_bug else len(steps))

    def _predicted(self, key: str, x: Any, input_fn: InputFn, batch_size: int | None, as_iterable: bool) -> Any:
        found = Estimator.predict(self, x, input_fn, batch_size, [key], as_iterable)
        return (row[key] for row in found) if as_iterable else found[key]

    def predict(
        self,
        x: Any = None,
        input_fn: InputFn = None,
        batch_size: int | None = None,
        outputs: Any = None,
        as_iterable: bool = True,
    ) -> Any:
        """Without `outputs`, the classes or the scores."""
        if outputs:
            return super().predict(x, input_fn, batch_size, outputs, as_iterable)
        key = "scores" if isinstance(self._head, heads.RegressionHead) else "classes"
        return self._predicted(key, x, input_fn, batch_size, as_iterable)


def _predicting(key: str) -> Callable[..., Any]:
    def predict(
        self: _Canned, x: Any = None, input_fn: InputFn = None, batch_size: int | None = None, as_iterable: bool = True
    ) -> Any:
        return self._predicted(key, x, input_fn, batch_size, as_iterable)

    return predict


class DNNLinearCombinedClassifier(_Canned):
    def __init__(self, model_dir: Any = None, n_classes: int = 2, **options: Any) -> None:
        options["model_dir"] = model_dir
        self._start(lambda weights: heads.classification_head(n_classes, weights, None, Reduction.SUM), options)

    predict_classes, predict_proba = _predicting("classes"), _predicting("probabilities")


class DNNLinearCombinedRegressor(_Canned):
    def __init__(self, model_dir: Any = None, *, label_dimension: int = 1, **options: Any) -> None:
        options["model_dir"] = model_dir
        self._start(lambda weights: heads.RegressionHead(label_dimension, weights, Reduction.SUM), options)

    predict_scores = _predicting("scores")


def _as_part(part: str, **options: Any) -> dict[str, Any]:
    """A one-part model's arguments, under a combined model's names."""
    own = "feature_columns", "optimizer", "hidden_units", "activation_fn", "dropout"
    return {f"{part}_{name}" if name in own else name: value for name, value in options.items()}


class DNNClassifier(DNNLinearCombinedClassifier):
    _only = "dnn"

    def __init__(
        self, hidden_units: Any, feature_columns: Any, model_dir: Any = None, n_classes: int = 2, **options: Any
    ) -> None:
        options = _as_part("dnn", hidden_units=hidden_units, feature_columns=feature_columns, **options)
        super().__init__(model_dir, n_classes, **options)


class DNNRegressor(DNNLinearCombinedRegressor):
    _only = "dnn"

    def __init__(self, hidden_units: Any, feature_columns: Any, model_dir: Any = None, **options: Any) -> None:
        options = _as_part("dnn", hidden_units=hidden_units, feature_columns=feature_columns, **options)
        super().__init__(model_dir, **options)


class LinearClassifier(DNNLinearCombinedClassifier):
    _only = "linear"

    def __init__(self, feature_columns: Any, model_dir: Any = None, n_classes: int = 2, **options: Any) -> None:
        super().__init__(model_dir, n_classes, **_as_part("linear", feature_columns=feature_columns, **options))


class LinearRegressor(DNNLinearCombinedRegressor):
    _only = "linear"

    def __init__(self, feature_columns: Any, model_dir: Any = None, **options: Any) -> None:
        super().__init__(model_dir, **_as_part("linear", feature_columns=feature_columns, **options))
