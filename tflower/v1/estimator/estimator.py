"""The Estimator: each method builds a new graph with `model_fn`, and checkpoints carry the variables over."""

import copy
import functools
import inspect
import itertools
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from tflower.compiler.frontend.graph import Graph
from tflower.runtime import protos
from tflower.runtime.formats.checkpoint_paths import find_checkpoint
from tflower.runtime.os import folders
from tflower.v1 import data, logging, metrics, saved_model, train
from tflower.v1.estimator.export import signatures
from tflower.v1.estimator.run_config import RunConfig
from tflower.v1.estimator.specs import EstimatorSpec, ModeKeys
from tflower.v1.framework.graphs import GraphKeys
from tflower.v1.io import summary
from tflower.v1.sessions.session import Session

Hooks = Iterable[train.SessionRunHook] | None
_MODEL_PARAMETERS = ("features", "labels", "mode", "params", "config")


class WarmStartSettings(NamedTuple):
    """The arguments of `tf.train.warm_start`."""

    ckpt_to_initialize_from: Any
    vars_to_warm_start: Any = ".*"
    var_name_to_vocab_info: Any = None
    var_name_to_prev_var_name: Any = None


class _StartInput(train.SessionRunHook):
    def __init__(self, iterator: Any) -> None:
        self._initializer = iterator.initializer

    def after_create_session(self, session: Session, coord: Any) -> None:
        session.run(self._initializer)


def _parameters(function: Callable[..., Any]) -> list[str]:
    """The keywords that a `functools.partial` has bound are the program's own, whatever their names."""
    bound = function.keywords if isinstance(function, functools.partial) else {}
    return [name for name in inspect.signature(function).parameters if name not in bound]


def call_with(function: Callable[..., Any], **offered: Any) -> Any:
    """Passes on those arguments that the function names."""
    taken = _parameters(function)
    return function(**{name: value for name, value in offered.items() if name in taken})


def _require_positive(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count <= 0:
            raise ValueError(f"Must specify {name} > 0, given: {count}")


class Estimator:
    """`model_fn` takes `features`, and any of `labels`, `mode`, `params` and `config`. It returns an EstimatorSpec."""

    def __init__(
        self,
        model_fn: Callable[..., Any],
        model_dir: Any = None,
        config: RunConfig | None = None,
        params: Any = None,
        warm_start_from: Any = None,
    ) -> None:
        taken = _parameters(model_fn)
        if "features" not in taken or (params is not None and "params" not in taken):
            raise ValueError(f"model_fn must take `features`, and `params` if there are any, but takes {taken}")
        if not isinstance(config := config or RunConfig(), RunConfig):
            raise ValueError(f"config must be an instance of RunConfig, not {config!r}")
        given = {os.fsdecode(folder) for folder in (model_dir, config.model_dir) if folder}
        if len(given) > 1:
            raise ValueError(f"model_dir is set both in the constructor and in RunConfig, and differs: {given}")
        if not given:
            given = {tempfile.mkdtemp()}
            logging.warning("Using temporary folder as model directory: %s", *given)
        self._config, self._model_fn = config.replace(model_dir=given.pop()), model_fn
        self._params: Any = copy.deepcopy({} if params is None else params)
        is_complete = warm_start_from is None or isinstance(warm_start_from, WarmStartSettings)
        self._warm_start_settings = warm_start_from if is_complete else WarmStartSettings(warm_start_from)

    @property
    def model_dir(self) -> str:
        return str(self._config.model_dir)

    @property
    def config(self) -> RunConfig:
        return copy.copy(self._config)

    @property
    def params(self) -> Any:
        return copy.deepcopy(self._params)

    @property
    def model_fn(self) -> Callable[..., EstimatorSpec]:
        return lambda features, labels, mode, config: self._call_model_fn(features, labels, mode, config)

    def eval_dir(self, name: str | None = None) -> str:
        return os.path.join(self.model_dir, f"eval_{name}" if name else "eval")

    def latest_checkpoint(self) -> str | None:
        return train.latest_checkpoint(self.model_dir)

    def _trained(self) -> str:
        if (path := self.latest_checkpoint()) is None:
            raise ValueError(f"Could not find trained model in model_dir: {self.model_dir}.")
        return path

    def get_variable_names(self) -> list[str]:
        return [name for name, _ in train.list_variables(self._trained())]

    def get_variable_value(self, name: str) -> Any:
        return train.load_variable(self._trained(), name)

    # Building

    def _params_for(self, mode: str) -> Any:
        return self.params

    def _as_spec(self, returned: Any) -> EstimatorSpec:
        if not isinstance(returned, EstimatorSpec):
            raise ValueError(f"model_fn should return an EstimatorSpec, not {returned!r}")
        return returned

    def _call_model_fn(self, features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        if labels is not None and "labels" not in _parameters(self._model_fn):
            raise ValueError("model_fn does not take labels, but input_fn returns labels.")
        offered = zip(_MODEL_PARAMETERS, (features, labels, mode, self._params_for(mode), config))
        return self._as_spec(call_with(self._model_fn, **dict(offered)))

    @contextmanager
    def _new_graph(self) -> Iterator[Graph]:
        with Graph().as_default() as graph:
            graph.seed = self._config.tf_random_seed
            train.create_global_step()
            yield graph

    def _build(self, input_fn: Callable[..., Any], mode: str) -> tuple[EstimatorSpec, list[Any]]:
        """The model, and the hooks that its input needs."""
        batch, hooks = call_with(input_fn, mode=mode, params=self._params_for(mode), config=self.config), []
        if isinstance(batch, data.Dataset):
            iterator = data.make_initializable_iterator(batch)
            batch, hooks = iterator.get_next(), [_StartInput(iterator)]
        if isinstance(batch, list | tuple) and len(batch) != 2:
            raise ValueError("input_fn should return (features, labels) as a len 2 tuple.")
        features, labels = batch if isinstance(batch, list | tuple) else (batch, None)
        return self._call_model_fn(features, None if mode == ModeKeys.PREDICT else labels, mode, self.config), hooks

    def _warm_start(self) -> None:
        if self._warm_start_settings:
            train.warm_start(*self._warm_start_settings)

    def _restored_session(self, spec: EstimatorSpec, checkpoint: Any, hooks: list[Any]) -> train.MonitoredSession:
        if not (checkpoint := checkpoint or self.latest_checkpoint()):
            logging.info("Could not find trained model in %s, so the variables are initialized.", self.model_dir)
            self._warm_start()
        creator = train.ChiefSessionCreator(spec.scaffold, "", self._config.session_config, None, checkpoint)
        return train.MonitoredSession(creator, hooks)

    # Running

    def train(
        self,
        input_fn: Callable[..., Any],
        hooks: Hooks = None,
        steps: int | None = None,
        max_steps: int | None = None,
        saving_listeners: Iterable[Any] | None = None,
    ) -> "Estimator":
        """Goes on from the latest checkpoint: for `steps` more, up to the step `max_steps`, or until the input ends."""
        if steps is not None and max_steps is not None:
            raise ValueError("Can not provide both steps and max_steps.")
        _require_positive(steps=steps, max_steps=max_steps)
        if max_steps and self.latest_checkpoint() and self.get_variable_value(GraphKeys.GLOBAL_STEP) >= max_steps:
            logging.info("Skipping training since max_steps has already saved.")
            return self
        config, loss = self._config, None
        with self._new_graph() as graph:
            spec, own = self._build(input_fn, ModeKeys.TRAIN)
            self._warm_start()
            if not any(x.op.name == "loss" for x in graph.get_collection(GraphKeys.SUMMARIES)):
                summary.scalar("loss", spec.loss)
            graph.add_to_collection(GraphKeys.LOSSES, spec.loss)
            own += [*(hooks or ()), *spec.training_chief_hooks, *spec.training_hooks, train.NanTensorHook(spec.loss)]
            if steps or max_steps:
                own.append(train.StopAtStepHook(steps, max_steps))
            if config.log_step_count_steps:
                logged = {"loss": spec.loss, "step": train.get_global_step()}
                own.append(train.LoggingTensorHook(logged, config.log_step_count_steps))
            with train.MonitoredTrainingSession(
                checkpoint_dir=self.model_dir,
                scaffold=spec.scaffold,
                hooks=[*own, *self._saving(graph, spec, own, list(saving_listeners or ()))],
                save_checkpoint_secs=None,
                save_summaries_steps=config.save_summary_steps,
                config=config.session_config,
                log_step_count_steps=config.log_step_count_steps,
            ) as session:
                while not session.should_stop():
                    _, loss = session.run([spec.train_op, spec.loss])
        logging.info("Loss for final step: %s.", loss)
        return self

    def _saving(self, graph: Graph, spec: EstimatorSpec, hooks: list[Any], listeners: list[Any]) -> list[Any]:
        """The hook that writes checkpoints, unless the program has brought its own."""
        config = self._config
        if not spec.scaffold.saver and not graph.get_collection(GraphKeys.SAVERS):
            kept = config.keep_checkpoint_max, config.keep_checkpoint_every_n_hours
            graph.add_to_collection(GraphKeys.SAVERS, train.Saver(None, False, False, *kept))
        given, made = [hook for hook in hooks if isinstance(hook, train.CheckpointSaverHook)], []
        interval = config.save_checkpoints_secs, config.save_checkpoints_steps
        if not given and any(interval):
            made = [train.CheckpointSaverHook(self.model_dir, *interval, scaffold=spec.scaffold)]
        if listeners and not given + made:
            raise ValueError("saving_listeners need save_checkpoints_steps or save_checkpoints_secs in the RunConfig")
        for hook in (given + made)[:1]:
            hook._listeners += [listener for listener in listeners if listener not in hook._listeners]
        return made

    def evaluate(
        self,
        input_fn: Callable[..., Any],
        steps: int | None = None,
        hooks: Hooks = None,
        checkpoint_path: Any = None,
        name: str | None = None,
    ) -> dict[str, Any]:
        """The metrics, with the mean `loss` of a batch and the `global_step`. They are written as summaries too."""
        _require_positive(steps=steps)
        with self._new_graph():
            spec, own = self._build(input_fn, ModeKeys.EVAL)
            if taken := spec.eval_metric_ops.keys() & {"loss", GraphKeys.GLOBAL_STEP}:
                raise ValueError(f"The Estimator itself defines the metrics {sorted(taken)}")
            pairs = {key: _as_pair(metric) for key, metric in spec.eval_metric_ops.items()}
            pairs = dict(sorted({**pairs, "loss": metrics.mean(spec.loss)}.items()))
            values = {key: pair[0] for key, pair in pairs.items()}
            final = train.FinalOpsHook({**values, GraphKeys.GLOBAL_STEP: train.get_global_step()})
            own += [*(hooks or ()), *spec.evaluation_hooks, final]
            with self._restored_session(spec, checkpoint_path, own) as session:
                for _ in itertools.islice(iter(session.should_stop, True), steps):
                    session.run([pair[1] for pair in pairs.values()])
            results: dict[str, Any] = final.final_ops_values
            _write_summaries(self.eval_dir(name), results)
        return results

    def predict(
        self,
        input_fn: Callable[..., Any],
        predict_keys: Iterable[str] | None = None,
        hooks: Hooks = None,
        checkpoint_path: Any = None,
        yield_single_examples: bool = True,
    ) -> Iterator[Any]:
        with self._new_graph():
            spec, own = self._build(input_fn, ModeKeys.PREDICT)
            wanted = spec.predictions
            if predict_keys is not None:
                wanted = {k: x for k, x in wanted.items() if k in predict_keys} if isinstance(wanted, Mapping) else {}
                if not wanted:
                    raise ValueError(f"None of {predict_keys} is among the predictions {spec.predictions}")
            session = self._restored_session(spec, checkpoint_path, [*own, *(hooks or ()), *spec.prediction_hooks])
        with session:
            while not session.should_stop():
                batch = session.run(wanted)
                yield from _examples(batch) if yield_single_examples else [batch]

    def export_saved_model(
        self,
        export_dir_base: Any,
        serving_input_receiver_fn: Callable[[], Any],
        assets_extra: Mapping[str, Any] | None = None,
        as_text: bool = False,
        checkpoint_path: Any = None,
        strip_default_attrs: bool = True,
    ) -> bytes:
        """Writes a SavedModel to a new folder that is named after the time, and returns that."""
        base, is_cold = os.fsdecode(export_dir_base), not checkpoint_path and not self.latest_checkpoint()
        if is_cold and self._warm_start_settings:
            checkpoint_path = find_checkpoint(self._warm_start_settings.ckpt_to_initialize_from)
        checkpoint_path = checkpoint_path or self._trained()
        with self._new_graph() as graph, folders.temporary_folder(base) as staging:
            receiver, folder = serving_input_receiver_fn(), os.path.join(staging, "model")
            spec = self._call_model_fn(receiver.features, None, ModeKeys.PREDICT, self.config)
            saver, writer = spec.scaffold.saver or train.Saver(), saved_model.Builder(folder)
            start = spec.scaffold.local_init_op or train.Scaffold.default_local_init_op()
            by_key, assets = signatures(receiver, spec.export_outputs), graph.get_collection(GraphKeys.ASSET_FILEPATHS)
            with Session(config=self._config.session_config) as session:
                saver.restore(session, checkpoint_path)
                writer.add_meta_graph_and_variables(session, ["serve"], by_key, assets, start, True, saver=saver)
            writer.save(as_text)
            for name, source in (assets_extra or {}).items():
                folders.make_folders(os.path.dirname(target := os.path.join(folder, "assets.extra", name)))
                folders.copy(source, target)
            paths = (os.path.join(base, str(second)) for second in itertools.count(int(time.time())))
            folders.rename(folder, path := next(path for path in paths if not folders.exists(path)))
        return os.fsencode(path)

    export_savedmodel = export_saved_model


def _as_pair(metric: Any) -> tuple[Any, Any]:
    if hasattr(metric, "result"):  # A metric of Keras, whose totals are in no collection.
        metric.variables[0].graph.get_collection_ref(GraphKeys.LOCAL_VARIABLES).extend(metric.variables)
        return metric.result(), metric.updates
    if not isinstance(metric, tuple) or len(metric) != 2:
        raise TypeError(f"Values of eval_metric_ops must be (metric_value, update_op) tuples, given: {metric!r}")
    return metric


def _examples(batch: Any) -> Iterable[Any]:
    if not isinstance(batch, Mapping):
        return list(batch)
    if len(sizes := {np.shape(values)[:1] for values in batch.values()}) > 1 or () in sizes:
        raise ValueError("Batch length of predictions should be same, or set yield_single_examples=False")
    return (dict(zip(batch, values)) for values in zip(*batch.values()))


def _write_summaries(folder: str, results: Mapping[str, Any]) -> None:
    step, writer = results[GraphKeys.GLOBAL_STEP], summary.FileWriterCache.get(folder)
    text = ", ".join(f"{key} = {x!s}" for key, x in sorted(results.items()) if not isinstance(x, bytes))
    logging.info("Saving dict for global step %d: %s", step, text)
    numbers = {
        k: x for k, x in results.items() if isinstance(x, np.integer | np.floating) and k != GraphKeys.GLOBAL_STEP
    }
    writer.add_summary(protos.Summary(value=[{"tag": k, "simple_value": float(x)} for k, x in numbers.items()]), step)
    for key, value in results.items():
        with suppress(DecodeError):  # A string may be a summary, such as an image or a curve.
            if isinstance(value, bytes) and (parsed := protos.Summary.FromString(value)).value:
                for number, entry in enumerate(parsed.value):
                    entry.tag = f"{key}/{number}"
                writer.add_summary(parsed, step)


def add_metrics(estimator: Estimator, metric_fn: Callable[..., Any]) -> Estimator:
    """`metric_fn` takes any of `features`, `labels`, `predictions` and `config`, and returns more metrics."""

    def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        spec = estimator.model_fn(features, labels, mode, config)
        if mode == ModeKeys.EVAL:
            offered = {"features": features, "labels": labels, "predictions": spec.predictions, "config": config}
            spec.eval_metric_ops.update(call_with(metric_fn, **offered))
        return spec

    return Estimator(model_fn, config=estimator.config, warm_start_from=estimator._warm_start_settings)
