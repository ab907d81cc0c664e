"""What `compile` adds to a model: targets, a loss and metrics, and the functions that run one batch."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import name_scope
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import control_dependencies, placeholder_with_default
from tflower.v1.framework.wrapping import as_list
from tflower.v1.keras import backend as K
from tflower.v1.keras import losses, metrics
from tflower.v1.keras.engine.layer import mask_of
from tflower.v1.keras.models.feeding import by_position
from tflower.v1.ops.elementwise import add_n


class _OfFunction(losses.Loss):
    def __init__(self, function: Any) -> None:
        super().__init__()
        self.function = function

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return self.function(y_true, y_pred)


def _for_each(given: Any, names: list[str], what: str) -> list[Any]:
    return by_position(given, names, what) if isinstance(given, list | tuple | Mapping) else [given] * len(names)


def _metrics_for_each(given: Any, names: list[str]) -> list[list[Any]]:
    is_shared = not isinstance(given, Mapping) and not any(isinstance(x, list) for x in given or ())
    lists = [given] * len(names) if is_shared else by_position(given, names, "lists of metrics")
    return [[x for x in nest.flatten(own) if x is not None] for own in lists]


def _metric(given: Any, output: Any, loss: Any, is_shared: bool) -> metrics.Metric:
    """ "accuracy" and "crossentropy" mean the kind that fits the output and its loss."""
    name = given if isinstance(given, str) else None
    if name in ("accuracy", "acc", "crossentropy", "ce"):
        function = getattr(type(loss), "function", None) or getattr(loss, "function", None)
        is_binary = output.shape[-1].value == 1 or function is losses.binary_crossentropy
        is_sparse = function is losses.sparse_categorical_crossentropy
        kind = "binary" if is_binary else "sparse_categorical" if is_sparse else "categorical"
        name, given = ("acc", f"{kind}_accuracy") if name.startswith("acc") else ("ce", f"{kind}_crossentropy")
        return metrics.MeanMetricWrapper(metrics.get(given), name)
    if not isinstance(found := metrics.get(given), metrics.Metric):
        return metrics.MeanMetricWrapper(found, getattr(found, "__name__", type(found).__name__))
    return found.from_config(found.get_config()) if is_shared else found


class Objective:
    """It fixes which weights are trained: a later change of `trainable` counts only after the next `compile`."""

    def __init__(self, model: Any, settings: Mapping[str, Any]) -> None:
        names = model.output_names
        self._model, self.weights = model, model.trainable_weights
        self.updates = [*model.get_updates_for(None), *model.get_updates_for(model.inputs)]
        self.targets: dict[str, Any] = {}
        self.sample_weights: dict[str, Any] = {}
        self.metrics: dict[str, metrics.Metric] = {}
        self._scores: dict[str, metrics.Metric] = {}  # The metrics of the outputs, which are listed after their losses.
        self._steps: list[Any] = []
        self._functions: dict[bool, Any] = {}
        columns = [_for_each(settings[key], names, key) for key in ("loss", "loss_weights", "sample_weight_mode")]
        columns.append(by_position(settings["target_tensors"], names, "target tensors"))
        columns += [_metrics_for_each(settings[key], names) for key in ("metrics", "weighted_metrics")]
        terms = [self._add_output(*row) for row in zip(names, model.outputs, *columns) if row[2] is not None]
        terms += [K.mean(loss) for loss in (*model.get_losses_for(None), *model.get_losses_for(model.inputs))]
        if not terms:
            raise ValueError("The model cannot be compiled because it has no loss to optimize.")
        self.total_loss = add_n([K.cast_to_floatx(term) for term in terms])
        self.metrics |= self._scores
        for name, value in model._gathered_for("metrics", model.inputs):
            self._track(self.metrics, name, metrics.Mean(name), value)
        with control_dependencies(self._steps):
            self._results = [self.total_loss, *(K.identity(metric.result()) for metric in self.metrics.values())]

    def _track(self, table: dict[str, Any], name: str, metric: metrics.Metric, *values: Any, **options: Any) -> None:
        taken = [key for key in table if key == name or (key.rpartition("_")[0] == name and key[-1].isdigit())]
        table[f"{name}_{len(taken)}" if name in table else name] = metric
        self._steps.append(metric.update_state(*values, **options))

    def _add_output(
        self,
        name: str,
        output: Any,
        loss: Any,
        factor: Any,
        mode: Any,
        target: Any,
        plain: list[Any],
        weighted: list[Any],
    ) -> Any:
        loss = found if isinstance(found := losses.get(loss), losses.Loss) else _OfFunction(found)
        if target is None:
            target = self.targets[name] = K.placeholder(None, K.ndim(output), K.dtype(output), name=f"{name}_target")
        rank = 2 if mode == "temporal" else 1
        given = self.sample_weights[name] = placeholder_with_default(np.ones([1] * rank, K.floatx()), [None] * rank)
        mask = None if mask_of(output) is None else K.cast_to_floatx(mask_of(output))
        weights = given if mask is None else mask * losses.weights_for(mask, given)
        is_one_of_many = len(self._model.outputs) > 1
        prefix = f"{name}_" * is_one_of_many
        with name_scope(f"loss/{name}_loss"):
            each = loss.call(target, output)
            value = loss.reduce(each * losses.weights_for(each, weights) if K.ndim(each) else each * K.mean(weights))
        if is_one_of_many:
            self._track(self.metrics, f"{prefix}loss", metrics.Mean(), value)
        for kind, listed, own in (("", plain, mask), ("weighted_", weighted, weights)):
            for metric in (_metric(x, output, loss, is_one_of_many) for x in listed):
                label = f"{prefix}{kind * (prefix + str(metric.name) in self._scores)}{metric.name}"
                self._track(
                    self._scores, label, metric, target, output, **({} if own is None else {"sample_weight": own})
                )
        return value if factor is None else factor * value

    def function(self, is_training: bool) -> Any:
        """Takes the inputs, the targets, the weights of the examples and the learning phase."""
        if is_training not in self._functions:
            model = self._model
            updates, scope = ([*self.updates], "training") if is_training else (model.state_updates, "evaluation")
            with name_scope(scope, values=[self.total_loss]):
                if is_training and self.weights:
                    updates += model.optimizer.get_updates(loss=self.total_loss, params=self.weights)
            with name_scope(scope, values=[self.total_loss]):  # TensorFlow opens a second, which shows in later names.
                fed = [*model._fed_inputs, *self.targets.values(), *self.sample_weights.values(), K.learning_phase()]
                self._functions[is_training] = K.function(fed, self._results, updates)
        return self._functions[is_training]

    def run(self, is_training: bool, inputs: list[Any], y: Any, sample_weight: Any, class_weight: Any) -> list[Any]:
        names = list(self.targets)
        targets = by_position(y, names, "targets") if names else []
        if lacking := [name for name, target in zip(names, targets) if target is None]:
            raise ValueError(f"No targets are given for the outputs {lacking}")
        targets = [
            x[:, None] if np.ndim(x) == 1 and K.ndim(self.targets[name]) > 1 else x for name, x in zip(names, targets)
        ]
        for name, target in zip(names, targets):
            self._check(name, target)
        weights = by_position(sample_weight, list(self.sample_weights), "arrays of sample weights")
        if class_weight is not None and not any(isinstance(x, Mapping) for x in as_list(class_weight)):
            warnings.warn("As in TensorFlow, a `class_weight` that is no dictionary has no effect", stacklevel=2)
        elif class_weight is not None:
            is_by_output = isinstance(class_weight, list) or any(name in class_weight for name in names)
            tables = by_position(class_weight if is_by_output else [class_weight], names, "class weights")
            weights = [_with_classes(*row) for row in zip(weights, targets, tables)]
        return list(self.function(is_training)([*inputs, *targets, *weights, is_training]))

    def _check(self, name: str, target: Any) -> None:
        """With these losses a target of another shape would be broadcast in silence."""
        model = self._model
        place = model.output_names.index(name)
        loss = losses.get(_for_each(model.loss, model.output_names, "loss")[place])
        shape = model.outputs[place].shape
        checked = losses.mean_squared_error, losses.binary_crossentropy, losses.categorical_crossentropy
        if getattr(type(loss), "function", loss) in checked and not shape[1:].is_compatible_with(np.shape(target)[1:]):
            raise ValueError(f"The output {name} has the shape {shape}, but its target has {np.shape(target)}")


def _with_classes(weights: Any, target: Any, table: Any) -> Any:
    if table is None:
        return weights
    classes = target.argmax(1) if target.shape[1] > 1 else target[:, 0]
    if lacking := set(classes.tolist()) - set(table):
        raise ValueError(f"`class_weight` must contain all classes in the data, but lacks {lacking}")
    return np.array([table[x] for x in classes.tolist()]) * (1 if weights is None else weights)
