"""`tf.estimator.experimental`: hooks that stop the training early, by what the evaluations have written."""

import glob
import os
from collections.abc import Callable
from typing import Any

from tflower.runtime.os import folders
from tflower.v1 import train

__all__ = [
    "make_early_stopping_hook", "stop_if_higher_hook", "stop_if_lower_hook", "stop_if_no_decrease_hook",
    "stop_if_no_increase_hook",
]  # fmt: skip


def read_eval_metrics(eval_dir: str, pattern: str = "events.out.tfevents.*") -> dict[int, dict[str, float]]:
    """The metrics of each evaluation, in the order of their steps."""
    found: dict[int, dict[str, float]] = {}
    for path in folders.matching(os.path.join(glob.escape(os.fspath(eval_dir)), pattern)):
        for event in train.summary_iterator(path):
            if values := {x.tag: x.simple_value for x in event.summary.value if x.HasField("simple_value")}:
                found.setdefault(event.step, {}).update(values)
    return dict(sorted(found.items()))


class _StopWhen(train.SessionRunHook):
    def __init__(self, should_stop: Callable[[], bool], timer: train.SecondOrStepTimer) -> None:
        self._should_stop, self._timer = should_stop, timer

    def before_run(self, run_context: train.SessionRunContext) -> train.SessionRunArgs:
        return train.SessionRunArgs(train.get_global_step(run_context.session.graph))

    def after_run(self, run_context: train.SessionRunContext, run_values: train.SessionRunValues) -> None:
        if self._timer.should_trigger_for_step(run_values.results):
            self._timer.update_last_triggered_step(run_values.results)
            if self._should_stop():
                run_context.request_stop()


def make_early_stopping_hook(
    estimator: Any, should_stop_fn: Callable[[], bool], run_every_secs: Any = 60, run_every_steps: Any = None
) -> train.SessionRunHook:
    return _StopWhen(should_stop_fn, train.SecondOrStepTimer(run_every_secs, run_every_steps))


def _watching(judge: Callable[[dict[int, float], float], bool], limit_name: str) -> Callable[..., Any]:
    """`judge` gets the metric's value by step, and the limit."""

    def make_hook(estimator: Any, metric_name: str, *args: Any, **options: Any) -> train.SessionRunHook:
        names = limit_name, "eval_dir", "min_steps", "run_every_secs", "run_every_steps"
        options |= dict(zip(names, args))
        limit, first = options.pop(limit_name), options.pop("min_steps", 0)
        folder = options.pop("eval_dir", None) or estimator.eval_dir()

        def should_stop() -> bool:
            history = {step: x[metric_name] for step, x in read_eval_metrics(folder).items() if step >= first}
            return bool(history) and judge(history, limit)

        return make_early_stopping_hook(estimator, should_stop, **options)

    return make_hook


stop_if_higher_hook = _watching(lambda history, limit: max(history.values()) > limit, "threshold")
stop_if_lower_hook = _watching(lambda history, limit: min(history.values()) < limit, "threshold")
stop_if_no_increase_hook = _watching(
    lambda history, limit: max(history) - max(history, key=history.__getitem__) >= limit, "max_steps_without_increase"
)
stop_if_no_decrease_hook = _watching(
    lambda history, limit: max(history) - min(history, key=history.__getitem__) >= limit, "max_steps_without_decrease"
)
