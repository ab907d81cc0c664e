"""`tf.contrib.learn.learn_runner`."""

from collections.abc import Callable
from typing import Any

__all__ = ["run"]


def run(
    experiment_fn: Callable[..., Any],
    output_dir: Any = None,
    schedule: str | None = None,
    run_config: Any = None,
    hparams: Any = None,
) -> Any:
    """Makes an Experiment of `output_dir`, or of `run_config` and `hparams`, and calls its method `schedule`."""
    if bool(output_dir) == (run_config is not None) or (output_dir and hparams is not None):
        raise ValueError("Give either output_dir, or run_config with any hparams")
    experiment = experiment_fn(output_dir) if output_dir else experiment_fn(run_config, hparams)
    if not callable(task := getattr(experiment, schedule or "train_and_evaluate", None)):
        raise ValueError(f"The schedule {schedule!r} is no method of {type(experiment).__name__}")
    return task()
