"""`tensorflow.python.training.evaluation`, which tf-slim's evaluation loops are built on."""

from collections.abc import Sequence
from typing import Any

from tflower.runtime import dtypes
from tflower.v1 import logging, train
from tflower.v1.framework.graphs import GraphKeys, get_collection
from tflower.v1.state import initializers
from tflower.v1.state.assignment import assign_add
from tflower.v1.state.variable_scopes import get_variable

_EVAL_STEP = "eval_step"


def _get_or_create_eval_step() -> Any:
    keys = [GraphKeys.LOCAL_VARIABLES, _EVAL_STEP]
    found = get_collection(_EVAL_STEP)
    return found[0] if found else get_variable(_EVAL_STEP, [], dtypes.int64, initializers.zeros(), None, False, keys)


class _StopAfterNEvalsHook(train.SessionRunHook):
    def __init__(self, num_evals: int | None, log_progress: bool = True) -> None:
        self._num_evals, self._log_progress = num_evals, log_progress

    def _set_evals_completed_tensor(self, updated_eval_step: Any) -> None:
        self._completed = updated_eval_step

    def before_run(self, run_context: Any) -> train.SessionRunArgs:
        return train.SessionRunArgs(self._completed)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        logging.log_if(logging.INFO, "Evaluation [%d/%s]", self._log_progress, run_values.results, self._num_evals)
        if self._num_evals is not None and run_values.results >= self._num_evals:
            run_context.request_stop()


def _evaluate_once(
    checkpoint_path: str,
    master: str = "",
    scaffold: Any = None,
    eval_ops: Any = None,
    feed_dict: Any = None,
    final_ops: Any = None,
    final_ops_feed_dict: Any = None,
    hooks: Sequence[Any] | None = None,
    config: Any = None,
) -> Any:
    """Restore a checkpoint, run `eval_ops` until a hook or the input stops it, and give the value of `final_ops`."""
    completed, final = assign_add(_get_or_create_eval_step(), 1), train.FinalOpsHook(final_ops, final_ops_feed_dict)
    for hook in hooks or ():
        if isinstance(hook, _StopAfterNEvalsHook):
            hook._set_evals_completed_tensor(completed)
    creator = train.ChiefSessionCreator(scaffold, master, config, checkpoint_filename_with_path=checkpoint_path)
    with train.MonitoredSession(creator, [*(hooks or ()), final]) as session:
        while eval_ops is not None and not session.should_stop():
            session.run([eval_ops, completed], feed_dict)
    return final.final_ops_values
