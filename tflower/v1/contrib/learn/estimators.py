"""The Estimator that came before `tf.estimator`'s, on which it runs."""

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from tflower.compiler.frontend.graph import TensorShape, get_default_graph
from tflower.runtime import dtypes
from tflower.runtime.errors import UnimplementedError
from tflower.v1 import data, train
from tflower.v1 import estimator as core
from tflower.v1.feature_column.legacy import real_valued_column
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import GraphKeys

InputFn = Callable[[], Any] | None


class ModeKeys:
    TRAIN, EVAL, INFER = "train", "eval", "infer"


class NotFittedError(ValueError, AttributeError):
    """There is no checkpoint yet."""


class ModelFnOps(NamedTuple):
    mode: str
    predictions: Any = None
    loss: Any = None
    train_op: Any = None
    eval_metric_ops: Any = None
    output_alternatives: Any = None
    training_chief_hooks: Any = None
    training_hooks: Any = None
    scaffold: Any = None


def RunConfig(
    master: str | None = None,
    num_cores: int = 0,
    log_device_placement: bool = False,
    gpu_memory_fraction: float = 1,
    tf_random_seed: int | None = None,
    **options: Any,
) -> core.RunConfig:
    """Takes the keywords of `tf.estimator.RunConfig` too."""
    if master or options.pop("evaluation_master", ""):
        raise UnimplementedError("An Estimator runs in this process alone: give it no master")
    if options.get("save_checkpoints_steps") is None:
        options.pop("save_checkpoints_steps", None)
    return core.RunConfig(tf_random_seed=tf_random_seed, **options)


@dataclass
class MetricSpec:
    """A metric, and the keys of the prediction, the label and the feature of weights that it is given."""

    metric_fn: Callable[..., Any]
    prediction_key: str | None = None
    label_key: str | None = None
    weight_key: str | None = None

    def create_metric_ops(self, inputs: Any, labels: Any, predictions: Any) -> Any:
        given = {"labels": _pick(labels, self.label_key), "predictions": _pick(predictions, self.prediction_key)}
        parameters = list(inspect.signature(self.metric_fn).parameters)
        named = {name: given[role] for name in parameters if (role := _ROLES.get(name)) in given}
        unnamed = [given[role] for role in ("predictions", "labels") if role not in map(_ROLES.get, named)]
        named |= dict(zip((name for name in parameters if name not in _ROLES), unnamed))
        if self.weight_key:
            named["weight" if "weight" in parameters else "weights"] = inputs[self.weight_key]
        return self.metric_fn(**named)


_ROLES = dict.fromkeys(("labels", "label", "targets", "target"), "labels") | {"weights": "", "weight": ""}
_ROLES |= dict.fromkeys(("predictions", "prediction", "logits", "logit"), "predictions")


def _pick(values: Any, key: str | None) -> Any:
    if key is not None:
        return values[key]
    if isinstance(values, Mapping) and len(values) != 1:
        raise ValueError(f"The MetricSpec needs a key to choose among {sorted(values)}")
    return next(iter(values.values())) if isinstance(values, Mapping) else values


def _input(x: Any, y: Any, input_fn: InputFn, batch_size: int | None, is_training: bool = False) -> Callable[[], Any]:
    """Training goes through the arrays for ever, in orders that are the same in each run."""
    if (x is None) == (input_fn is None) or (input_fn and (y is not None or batch_size is not None)):
        raise ValueError("Give either input_fn, or x with any of y and batch_size")
    if input_fn:
        return lambda: input_fn()

    def shaped(side: Any, is_label: bool) -> Any:
        if isinstance(side, Mapping):
            return {key: shaped(values, is_label) for key, values in side.items()}
        array = np.asarray(side)
        if is_label:
            return array[:, 0] if array.shape[1:2] == (1,) else array
        return array[:, None] if array.ndim == 1 else array

    sides = (shaped(x, False),) if y is None else (shaped(x, False), shaped(y, True))
    arrays = nest.flatten(sides)
    if len(counts := set(map(len, arrays))) != 1 or not (count := min(counts)):
        raise ValueError(f"The arrays in x and y must have one length above 0, but have {sorted(counts)}")
    size = batch_size if batch_size and batch_size > 0 else count

    def batches() -> Iterator[Any]:
        random = np.random.RandomState(42)
        for rows in map(random.permutation, itertools.repeat(count)) if is_training else [np.arange(count)]:
            yield from (tuple(array[rows[at : at + size]] for array in arrays) for at in range(0, count, size))

    def read() -> Any:
        types = tuple(dtypes.string if array.dtype.kind in "OSU" else dtypes.as_dtype(array.dtype) for array in arrays)
        shapes = tuple(TensorShape([None, *array.shape[1:]]) for array in arrays)
        batch = data.make_one_shot_iterator(data.Dataset.from_generator(batches, types, shapes)).get_next()
        return (*nest.pack_sequence_as(sides, batch), None)[:2]

    return read


def infer_real_valued_columns_from_input(x: Any) -> list[Any]:
    arrays = {key: np.asarray(side) for key, side in (x if isinstance(x, Mapping) else {"": x}).items()}
    return [real_valued_column(key, a[0].size, dtype=dtypes.as_dtype(a.dtype)) for key, a in sorted(arrays.items())]


class Estimator:
    """`model_fn` takes features and labels, then any of `mode`, `params`, `config` and `model_dir`.

    It returns a `ModelFnOps`, or predictions, a loss and the op that trains.
    """

    def __init__(
        self,
        model_fn: Callable[..., Any],
        model_dir: Any = None,
        config: Any = None,
        params: Any = None,
        feature_engineering_fn: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        self._model_fn, self._engineer, self.params = model_fn, feature_engineering_fn, params
        core_estimator = core.Estimator(lambda features: None, model_dir, config)
        self.config, self.model_dir = core_estimator.config, core_estimator.model_dir

    def _core(self, metrics: Mapping[str, Any] | None = None) -> core.Estimator:
        def model_fn(features: Any, labels: Any, mode: str) -> core.EstimatorSpec:
            features, labels = self._engineer(features, labels) if self._engineer else (features, labels)
            offered = {"mode": mode, "params": self.params, "config": self.config, "model_dir": self.model_dir}
            taken = inspect.signature(self._model_fn).parameters
            ops = self._model_fn(features, labels, **{key: x for key, x in offered.items() if key in taken})
            if not isinstance(ops, ModelFnOps):
                if not isinstance(ops, tuple | list) or len(ops) != 3:
                    raise ValueError(f"model_fn must return ModelFnOps or (predictions, loss, train_op), not {ops!r}")
                ops = ModelFnOps(mode, *ops)
            fields: dict[str, Any] = ops._asdict() | {"mode": mode, "eval_metric_ops": dict(ops.eval_metric_ops or {})}
            del fields["output_alternatives"]
            fields["eval_metric_ops"].pop("loss", None)
            for key, metric in (metrics or {}).items():
                name, *prediction_key = key if isinstance(key, tuple) else [key]
                spec = metric if isinstance(metric, MetricSpec) else MetricSpec(metric, *prediction_key)
                fields["eval_metric_ops"][name] = spec.create_metric_ops(features, labels, ops.predictions)
            return core.EstimatorSpec(**fields)

        return core.Estimator(model_fn, config=self.config)

    def _fitted(self, metrics: Mapping[str, Any] | None = None) -> core.Estimator:
        if not train.latest_checkpoint(self.model_dir):
            raise NotFittedError(f"Couldn't find trained model at {self.model_dir}.")
        return self._core(metrics)

    def get_variable_names(self) -> list[str]:
        return self._fitted().get_variable_names()

    def get_variable_value(self, name: str) -> Any:
        return self._fitted().get_variable_value(name)

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        input_fn: InputFn = None,
        steps: int | None = None,
        batch_size: int | None = None,
        monitors: Iterable[Any] | None = None,
        max_steps: int | None = None,
    ) -> Self:
        """The `monitors` are hooks."""
        self._core().train(_input(x, y, input_fn, batch_size, True), monitors, steps, max_steps)
        return self

    def partial_fit(
        self, x: Any = None, y: Any = None, input_fn: InputFn = None, steps: int = 1, **options: Any
    ) -> Self:
        return self.fit(x, y, input_fn, steps, **options)

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        input_fn: InputFn = None,
        *,
        batch_size: int | None = None,
        steps: int | None = None,
        metrics: Mapping[Any, Any] | None = None,
        name: str | None = None,
        checkpoint_path: Any = None,
        hooks: Iterable[Any] | None = None,
        log_progress: bool = True,
    ) -> dict[str, Any]:
        estimator = self._core(metrics) if checkpoint_path else self._fitted(metrics)
        return estimator.evaluate(_input(x, y, input_fn, batch_size), steps, hooks, checkpoint_path, name)

    def predict(
        self,
        x: Any = None,
        input_fn: InputFn = None,
        batch_size: int | None = None,
        outputs: Iterable[str] | None = None,
        as_iterable: bool = True,
    ) -> Any:
        """Each example's predictions, or else arrays: of all of `x`, or of the first batch of `input_fn`."""
        read, estimator = _input(x, None, input_fn, batch_size if as_iterable else None), self._fitted()
        if not as_iterable:
            batches: Any = estimator.predict(read, outputs, yield_single_examples=False)
            with closing(batches):
                return next(batches)
        return estimator.predict(read, outputs, [] if input_fn is None else [_StopIfConstant()])


class _StopIfConstant(train.SessionRunHook):
    """An input with no queue runner counts as one batch that would come for ever. In TensorFlow, a dataset does too."""

    def begin(self) -> None:
        graph = get_default_graph()
        stands_for_a_queue = any(core.inputs.NAME in op.name for op in graph.get_operations())
        self._is_constant = not stands_for_a_queue and not graph.get_collection(GraphKeys.QUEUE_RUNNERS)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if self._is_constant:
            run_context.request_stop()


class SKCompat:
    """An estimator with the methods of scikit-learn's, which take arrays."""

    def __init__(self, estimator: Estimator) -> None:
        self._estimator = estimator

    def fit(self, x: Any, y: Any, batch_size: int = 128, steps: int | None = None, **options: Any) -> Self:
        self._estimator.fit(x, y, None, steps, batch_size, **options)
        return self

    def score(self, x: Any, y: Any, batch_size: int = 128, **options: Any) -> dict[str, Any]:
        return self._estimator.evaluate(x, y, batch_size=batch_size, **options)

    def predict(self, x: Any, batch_size: int = 128, outputs: Iterable[str] | None = None) -> Any:
        rows = list(Estimator.predict(self._estimator, x, None, batch_size, outputs))
        return nest.map_structure(lambda *values: np.array(values), *rows)
