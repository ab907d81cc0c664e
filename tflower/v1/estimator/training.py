"""Training with evaluations in between, and the exporters that follow each evaluation."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tflower.runtime.os import folders
from tflower.v1 import train
from tflower.v1.estimator.estimator import Estimator
from tflower.v1.estimator.experimental import read_eval_metrics


class TrainSpec(NamedTuple):
    input_fn: Callable[..., Any]
    max_steps: int | None = None
    hooks: Any = ()


class EvalSpec(NamedTuple):
    """A checkpoint is evaluated if the last evaluation began `throttle_secs` ago. The last one always is."""

    input_fn: Callable[..., Any]
    steps: int | None = 100
    name: str | None = None
    hooks: Any = ()
    exporters: Any = ()
    start_delay_secs: float = 120
    throttle_secs: float = 600


class Exporter:
    """A subclass has a `name`, and defines `export`."""

    def export(
        self, estimator: Estimator, export_path: str, checkpoint_path: str, eval_result: Any, is_the_final_export: bool
    ) -> bytes | None:
        raise NotImplementedError(f"{type(self).__name__} must define export")


@dataclass
class _ModelExporter(Exporter):
    name: str
    serving_input_receiver_fn: Callable[[], Any]
    assets_extra: Mapping[str, Any] | None = None
    as_text: bool = False

    def _write(self, estimator: Estimator, folder: str, checkpoint: str, kept: int | None = None) -> bytes:
        if kept is not None and kept <= 0:
            raise ValueError("`exports_to_keep`, if provided, must be a positive number")
        options = self.serving_input_receiver_fn, self.assets_extra, self.as_text, checkpoint
        path = estimator.export_saved_model(folder, *options)
        for name in sorted(filter(str.isdecimal, folders.list_folder(folder)), key=int)[:-kept] if kept else ():
            folders.remove_tree(os.path.join(folder, name))
        return path


class FinalExporter(_ModelExporter):
    def export(
        self, estimator: Estimator, export_path: str, checkpoint_path: str, eval_result: Any, is_the_final_export: bool
    ) -> bytes | None:
        return self._write(estimator, export_path, checkpoint_path) if is_the_final_export else None


@dataclass
class LatestExporter(_ModelExporter):
    exports_to_keep: int | None = 5

    def export(
        self, estimator: Estimator, export_path: str, checkpoint_path: str, eval_result: Any, is_the_final_export: bool
    ) -> bytes | None:
        return self._write(estimator, export_path, checkpoint_path, self.exports_to_keep)


def _has_smaller_loss(best_eval_result: Mapping[str, Any], current_eval_result: Mapping[str, Any]) -> Any:
    return best_eval_result["loss"] > current_eval_result["loss"]


class BestExporter(_ModelExporter):
    """Exports a checkpoint that is better than all before it, those in the event files of earlier runs included."""

    def __init__(
        self,
        name: str = "best_exporter",
        serving_input_receiver_fn: Any = None,
        event_file_pattern: str | None = "eval/*.tfevents.*",
        compare_fn: Callable[..., Any] = _has_smaller_loss,
        assets_extra: Mapping[str, Any] | None = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text)
        self._pattern, self._compare, self._kept = event_file_pattern, compare_fn, exports_to_keep
        self._best: Any = None

    def _improves(self, result: Any) -> bool:
        if is_better := self._best is None or self._compare(best_eval_result=self._best, current_eval_result=result):
            self._best = result
        return bool(is_better)

    def export(
        self, estimator: Estimator, export_path: str, checkpoint_path: str, eval_result: Any, is_the_final_export: bool
    ) -> bytes | None:
        if self._best is None and self._pattern:
            for step, earlier in read_eval_metrics(estimator.model_dir, self._pattern).items():
                if step < eval_result["global_step"]:
                    self._improves(earlier | {"global_step": step})
        return self._write(estimator, export_path, checkpoint_path, self._kept) if self._improves(eval_result) else None


class _Evaluator(train.CheckpointSaverListener):
    def __init__(self, estimator: Estimator, spec: EvalSpec, max_steps: int | None) -> None:
        self._estimator, self._spec, self._max_steps = estimator, spec, max_steps
        self._due, self._evaluated = 0.0, -1
        self._has_started = False
        self.results: tuple[Any, Any] = None, None

    def after_save(self, session: Any, global_step_value: int) -> None:
        if self._has_started and time.monotonic() >= self._due:  # The first save comes before any training.
            self._evaluate(global_step_value)
        self._has_started = True

    def end(self, session: Any, global_step_value: int) -> None:
        if global_step_value != self._evaluated:
            self._evaluate(global_step_value)

    def _evaluate(self, step: int) -> None:
        estimator, spec, path = self._estimator, self._spec, self._estimator.latest_checkpoint()
        self._due, self._evaluated = time.monotonic() + spec.throttle_secs, step
        metrics = estimator.evaluate(spec.input_fn, spec.steps, spec.hooks, path, spec.name)
        is_final = self._max_steps is not None and step >= self._max_steps
        exporters = spec.exporters if isinstance(spec.exporters, Iterable) else filter(None, [spec.exporters])
        folder = os.path.join(estimator.model_dir, "export")
        exports = [x.export(estimator, os.path.join(folder, x.name), path, metrics, is_final) for x in exporters]
        self.results = metrics, exports


def train_and_evaluate(estimator: Estimator, train_spec: TrainSpec, eval_spec: EvalSpec) -> tuple[Any, Any]:
    """Returns the last evaluation's metrics, and what its exporters returned."""
    evaluator = _Evaluator(estimator, eval_spec, train_spec.max_steps)
    estimator.train(train_spec.input_fn, train_spec.hooks, max_steps=train_spec.max_steps, saving_listeners=[evaluator])
    return evaluator.results
