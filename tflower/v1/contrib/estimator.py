"""`tf.contrib.estimator`: older spellings of what is in `tf.estimator`, and wrappers of models and optimizers."""

import copy
from typing import Any

from tflower.runtime.errors import UnimplementedError
from tflower.v1.estimator import add_metrics, custom_heads
from tflower.v1.estimator.custom_heads import poisson_regression_head, regression_head
from tflower.v1.estimator.experimental import (
    make_early_stopping_hook,
    read_eval_metrics,
    stop_if_higher_hook,
    stop_if_lower_hook,
    stop_if_no_decrease_hook,
    stop_if_no_increase_hook,
)
from tflower.v1.ops.reductions import clip_by_global_norm

__all__ = [
    "TowerOptimizer", "add_metrics", "binary_classification_head", "clip_gradients_by_norm", "logistic_regression_head",
    "make_early_stopping_hook", "multi_class_head", "multi_head", "multi_label_head", "poisson_regression_head",
    "read_eval_metrics", "regression_head", "replicate_model_fn", "stop_if_higher_hook", "stop_if_lower_hook",
    "stop_if_no_decrease_hook", "stop_if_no_increase_hook",
]  # fmt: skip

binary_classification_head, multi_class_head = custom_heads.BinaryClassHead, custom_heads.MultiClassHead
multi_label_head, multi_head = custom_heads.MultiLabelHead, custom_heads.MultiHead
logistic_regression_head = custom_heads.LogisticRegressionHead


def clip_gradients_by_norm(optimizer: Any, clip_norm: Any) -> Any:
    """An optimizer that limits the norm of all gradients together."""

    def apply_gradients(grads_and_vars: Any, *args: Any, **options: Any) -> Any:
        grads, variables = zip(*grads_and_vars)
        return optimizer.apply_gradients(zip(clip_by_global_norm(grads, clip_norm)[0], variables), *args, **options)

    clipping = copy.copy(optimizer)  # It shares the slots.
    clipping.apply_gradients = apply_gradients
    return clipping


def replicate_model_fn(model_fn: Any, loss_reduction: Any = None, devices: Any = None) -> Any:
    """There is one tower."""
    if len(devices or ()) > 1:
        raise UnimplementedError(f"tflower runs one tower, not {len(devices)}: give one device, or none")
    return model_fn


def TowerOptimizer(optimizer_or_optimizer_fn: Any) -> Any:
    return optimizer_or_optimizer_fn() if callable(optimizer_or_optimizer_fn) else optimizer_or_optimizer_fn
