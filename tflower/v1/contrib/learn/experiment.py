"""An estimator with its inputs, trained and evaluated by a schedule."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from tflower.runtime.errors import UnimplementedError
from tflower.v1 import train
from tflower.v1.contrib.learn.estimators import Estimator


class _Evaluating(train.CheckpointSaverListener):
    """Evaluates a new checkpoint if `interval` steps have passed since the last evaluation."""

    def __init__(self, evaluate: Callable[[], Any], interval: int) -> None:
        self._evaluate, self._interval = evaluate, interval
        self._last: int | None = None

    def after_save(self, session: Any, global_step_value: int) -> None:
        if self._last is None:  # The first save comes before any training.
            self._last = global_step_value
        elif global_step_value >= self._last + self._interval:
            self._last = global_step_value
            self._evaluate()


@dataclass
class Experiment:
    """The estimator is one of `tf.contrib.learn` or of `tf.estimator`. One process has nothing to wait for."""

    estimator: Any
    train_input_fn: Any
    eval_input_fn: Any
    eval_metrics: Any = None
    train_steps: int | None = None
    eval_steps: int | None = 100
    train_monitors: Any = None
    eval_hooks: Any = None
    local_eval_frequency: int | None = None
    eval_delay_secs: float = 120
    continuous_eval_throttle_secs: float = 60
    min_eval_frequency: int | None = None
    delay_workers_by_global_step: bool = False
    export_strategies: Any = None
    train_steps_per_iteration: int | None = None

    def __post_init__(self) -> None:
        if self.export_strategies:
            raise UnimplementedError("tflower's Experiment has no export_strategies")
        if self.eval_metrics and not isinstance(self.estimator, Estimator):
            raise ValueError("`eval_metrics` must be `None` with `tf.estimator.Estimator`")

    def extend_train_hooks(self, additional_hooks: Iterable[Any]) -> None:
        self.train_monitors = [*(self.train_monitors or ()), *additional_hooks]

    def _train(self, **options: Any) -> Any:
        if isinstance(self.estimator, Estimator):
            self.estimator._core().train(lambda: self.train_input_fn(), self.train_monitors, **options)
        else:
            self.estimator.train(self.train_input_fn, self.train_monitors, **options)
        return self.estimator

    def train(self, delay_secs: float | None = None) -> Any:
        return self._train(max_steps=self.train_steps)

    def evaluate(self, delay_secs: float | None = None, name: str | None = None) -> Any:
        options = {"steps": self.eval_steps, "name": name or "one_pass", "hooks": self.eval_hooks}
        options |= {"metrics": self.eval_metrics} if self.eval_metrics else {}
        return self.estimator.evaluate(input_fn=self.eval_input_fn, **options)

    def train_and_evaluate(self) -> tuple[Any, list[Any]]:
        """The last metrics, and the exports, of which there are none."""
        interval = self.local_eval_frequency or (1 if self.min_eval_frequency is None else self.min_eval_frequency)
        config = self.estimator.config
        is_watched = interval and (config.save_checkpoints_secs or config.save_checkpoints_steps)
        listeners = [_Evaluating(self.evaluate, interval)] if is_watched else []
        self._train(max_steps=self.train_steps, saving_listeners=listeners)
        return self.evaluate(), []

    local_run = train_and_evaluate

    def continuous_train_and_eval(self, continuous_eval_predicate_fn: Any = None) -> tuple[Any, list[Any]]:
        steps = self.train_steps_per_iteration or (max(self.train_steps // 10, 1) if self.train_steps else 1000)
        results = None
        while not continuous_eval_predicate_fn or continuous_eval_predicate_fn(results):
            if results and self.train_steps and results["global_step"] >= self.train_steps:
                break
            self._train(steps=steps)
            results = self.evaluate()
        return results, []
