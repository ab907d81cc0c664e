"""`tf.keras.estimator`."""

from typing import Any

from tflower.v1 import train
from tflower.v1.estimator import Estimator, EstimatorSpec, ModeKeys
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import group
from tflower.v1.keras import backend as K
from tflower.v1.keras import optimizers
from tflower.v1.keras.models import clone_model, load_model
from tflower.v1.keras.models.feeding import by_position
from tflower.v1.keras.serialization import custom_object_scope, serialize

__all__ = ["model_to_estimator"]


def _like(x: Any, model_tensor: Any) -> Any:
    x = K.cast(x, model_tensor.dtype)
    return K.expand_dims(x) if K.ndim(x) == 1 and K.ndim(model_tensor) == 2 else x


def _anew(metric: Any) -> Any:
    """A metric's totals belong to the graph that it was made in."""
    return metric.from_config(metric.get_config()) if hasattr(metric, "result") else metric


def model_to_estimator(
    keras_model: Any = None,
    keras_model_path: Any = None,
    custom_objects: Any = None,
    model_dir: Any = None,
    config: Any = None,
) -> Estimator:
    """The Estimator starts from the model's present weights. It must be compiled, and know its inputs."""
    model = keras_model or load_model(keras_model_path, custom_objects)
    if model.optimizer is None or not model.inputs:
        raise ValueError("model_to_estimator needs a compiled model whose input shapes are known")
    weights, optimizer = model.get_weights(), model.optimizer
    recipe = serialize(optimizer) if isinstance(optimizer, optimizers.Optimizer) else optimizer.optimizer

    def model_fn(features: Any, labels: Any, mode: str) -> EstimatorSpec:
        K.set_learning_phase(mode == ModeKeys.TRAIN)
        with custom_object_scope(custom_objects):
            copy = clone_model(
                model, list(map(_like, by_position(features, model.input_names, "inputs"), model.inputs))
            )
        for variable, value in zip(copy.weights, weights):
            variable._start_from(K.constant(value, variable.dtype))
        predictions = dict(zip(model.output_names, copy.outputs))
        if mode == ModeKeys.PREDICT:
            return EstimatorSpec(mode, predictions)
        targets = list(map(_like, by_position(labels, model.output_names, "labels"), copy.outputs))
        scores = {key: nest.map_structure(_anew, model._compiled[key]) for key in ("metrics", "weighted_metrics")}
        copy.compile(recipe, **model._compiled | scores | {"target_tensors": targets})
        objective = copy._ready()
        if mode == ModeKeys.EVAL:
            return EstimatorSpec(mode, predictions, objective.total_loss, eval_metric_ops=objective.metrics)
        copy.optimizer.iterations = train.get_global_step()
        with K.name_scope("training"):
            step = group(objective.updates, copy.optimizer.get_updates(objective.total_loss, objective.weights))
        return EstimatorSpec(mode, predictions, objective.total_loss, step)

    return Estimator(model_fn, model_dir, config)
