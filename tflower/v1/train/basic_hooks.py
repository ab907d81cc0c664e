"""The usual hooks. Those that follow the global step read it after each run."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import get_default_graph
from tflower.runtime import protos
from tflower.v1 import logging
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import GraphKeys
from tflower.v1.io import gfile
from tflower.v1.io.event_files import FileWriter, FileWriterCache
from tflower.v1.sessions.session import Session
from tflower.v1.sessions.timeline import Timeline
from tflower.v1.train.coordination import Coordinator
from tflower.v1.train.hooks import (
    SecondOrStepTimer,
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)
from tflower.v1.train.meta_graphs import write_graph
from tflower.v1.train.saver import Saver
from tflower.v1.train.scaffolds import Scaffold
from tflower.v1.train.steps import get_global_step


class _StepHook(SessionRunHook):
    def begin(self) -> None:
        self._global_step_tensor = get_global_step()
        if self._global_step_tensor is None:
            raise RuntimeError(f"Global step should be created to use {type(self).__name__}.")

    def _step(self, session: Session) -> int:
        return int(session.run(self._global_step_tensor))


def _writer(given: FileWriter | None, folder: Any) -> FileWriter | None:
    return FileWriterCache.get(folder) if given is None and folder else given


class StopAtStepHook(_StepHook):
    """`num_steps` counts from the step at which the session starts.

    It expects a run to add one, so where several optimizers raise the step it may stop a run late, like TensorFlow's.
    """

    _expects_the_last = True

    def __init__(self, num_steps: int | None = None, last_step: int | None = None) -> None:
        if (num_steps is None) == (last_step is None):
            raise ValueError("Give either `num_steps` or `last_step`, but not both")
        self._num_steps, self._last_step = num_steps, last_step or 0

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        if self._num_steps is not None:
            self._last_step = self._step(session) + self._num_steps

    def before_run(self, run_context: SessionRunContext) -> None:
        self._expects_the_last = self._step(run_context.session) + 1 >= self._last_step

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._expects_the_last and self._step(run_context.session) >= self._last_step:
            run_context.request_stop()


class GlobalStepWaiterHook(_StepHook):
    """Holds runs back until another thread has brought the global step so far."""

    def __init__(self, wait_until_step: int) -> None:
        self._awaited = wait_until_step

    def before_run(self, run_context: SessionRunContext) -> None:
        while self._awaited > 0 and self._step(run_context.session) < self._awaited:
            time.sleep(0.5)
        self._awaited = 0


class CheckpointSaverListener:
    """Is told of each save of a CheckpointSaverHook."""

    def begin(self) -> None:
        """The last chance to add ops to the graph."""

    def before_save(self, session: Session, global_step_value: int) -> None:
        """The checkpoint is about to be written."""

    def after_save(self, session: Session, global_step_value: int) -> bool | None:
        """Returning True stops the training."""
        return None

    def end(self, session: Session, global_step_value: int) -> None:
        """After the last save."""


class CheckpointSaverHook(_StepHook):
    """Saves at the start, at intervals, and at the end."""

    def __init__(
        self,
        checkpoint_dir: Any,
        save_secs: float | None = None,
        save_steps: int | None = None,
        saver: Saver | None = None,
        checkpoint_basename: str = "model.ckpt",
        scaffold: Scaffold | None = None,
        listeners: Iterable[CheckpointSaverListener] | None = None,
        save_graph_def: bool = True,
    ) -> None:
        if saver is not None and scaffold is not None:
            raise ValueError("Give either `saver` or `scaffold`, but not both")
        self._folder, self._prefix = checkpoint_dir, os.path.join(checkpoint_dir, checkpoint_basename)
        self._saver, self._scaffold, self._listeners = saver, scaffold, list(listeners or ())
        self._timer, self._writes_graph = SecondOrStepTimer(save_secs, save_steps), save_graph_def

    def begin(self) -> None:
        super().begin()
        self._events = FileWriterCache.get(self._folder)
        for listener in self._listeners:
            listener.begin()

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        graph_def = session.graph.as_graph_def(add_shapes=True)
        if self._writes_graph:
            write_graph(graph_def, self._folder, "graph.pbtxt")
        self._events.add_graph(graph_def)
        self._save(session, self._step(session))

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step = self._step(run_context.session)
        if self._timer.should_trigger_for_step(step) and self._save(run_context.session, step):
            run_context.request_stop()

    def end(self, session: Session) -> None:
        if (step := self._step(session)) != self._timer.last_triggered_step():
            self._save(session, step)
        for listener in self._listeners:
            listener.end(session, step)

    def _find_saver(self, session: Session) -> Saver:
        given = self._saver or (self._scaffold and self._scaffold.saver)
        savers = (
            [given] if given else [x for x in session.graph.get_collection(GraphKeys.SAVERS) if isinstance(x, Saver)]
        )
        if len(savers) != 1:
            raise RuntimeError(f"The collection SAVERS has {len(savers)} savers: give CheckpointSaverHook one")
        return savers[0]

    def _save(self, session: Session, step: int) -> bool:
        """Returns whether a listener wants to stop."""
        self._timer.update_last_triggered_step(step)
        for listener in self._listeners:
            listener.before_save(session, step)
        logging.info("Saving checkpoints for %d into %s.", step, self._prefix)
        self._find_saver(session).save(session, self._prefix, step, write_meta_graph=self._writes_graph)
        self._events.add_session_log(protos.SessionLog(status="CHECKPOINT", checkpoint_path=self._prefix), step)
        wishes = [listener.after_save(session, step) for listener in self._listeners]
        return any(wishes)


class SummarySaverHook(_StepHook):
    """Fetches summaries along with the first run, and then at intervals."""

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: FileWriter | None = None,
        scaffold: Scaffold | None = None,
        summary_op: Any = None,
    ) -> None:
        if (scaffold is None) == (summary_op is None):
            raise ValueError("Give either `scaffold` or `summary_op`, but not both")
        self._folder, self._events, self._scaffold, self._summary_op = output_dir, summary_writer, scaffold, summary_op
        self._timer = SecondOrStepTimer(save_secs, save_steps)

    def begin(self) -> None:
        super().begin()
        self._events = _writer(self._events, self._folder)
        self._next_step: int | None = None

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        summaries = self._scaffold.summary_op if self._scaffold else self._summary_op
        is_due = self._next_step is None or self._timer.should_trigger_for_step(self._next_step)
        return SessionRunArgs(nest.flatten(summaries)) if is_due and summaries is not None else None

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._events is None:
            return
        step = self._step(run_context.session)
        if self._next_step is None:
            self._events.add_session_log(protos.SessionLog(status="START"), step)
        if run_values.results is not None:
            self._timer.update_last_triggered_step(step)
            for summary in run_values.results:
                self._events.add_summary(summary, step)
        self._next_step = step + 1

    def end(self, session: Session | None = None) -> None:
        if self._events is not None:
            self._events.flush()


class StepCounterHook(_StepHook):
    """Logs the steps per second, and writes them as a summary."""

    def __init__(
        self,
        every_n_steps: int | None = 100,
        every_n_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: FileWriter | None = None,
    ) -> None:
        self._folder, self._events = output_dir, summary_writer
        self._timer = SecondOrStepTimer(every_n_secs, every_n_steps)

    def begin(self) -> None:
        super().begin()
        self._events = _writer(self._events, self._folder)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if not self._timer.should_trigger_for_step(step := self._step(run_context.session)):
            return
        seconds, steps = self._timer.update_last_triggered_step(step)
        if seconds and steps:
            tag, rate = f"{self._global_step_tensor.op.name}/sec", steps / seconds
            logging.info("%s: %g", tag, rate)
            if self._events is not None:
                self._events.add_summary(protos.Summary(value=[{"tag": tag, "simple_value": rate}]), step)


class ProfilerHook(_StepHook):
    """Traces a run at intervals, and writes it as `timeline-STEP.json` for Chrome's viewer."""

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: Any = "",
        show_dataflow: bool = True,
        show_memory: bool = False,
    ) -> None:
        self._folder, self._timer, self._next_step = output_dir, SecondOrStepTimer(save_secs, save_steps), 0

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        is_due = self._timer.should_trigger_for_step(self._next_step)
        return (
            SessionRunArgs([], options=protos.RunOptions(trace_level="FULL_TRACE")) if is_due else SessionRunArgs(None)
        )

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        self._next_step = (step := self._step(run_context.session)) + 1
        if run_values.results is not None:
            self._timer.update_last_triggered_step(step)
            gfile.MakeDirs(self._folder or os.curdir)
            with gfile.GFile(os.path.join(self._folder, f"timeline-{step}.json"), "w") as file:
                file.write(Timeline(run_values.run_metadata.step_stats).generate_chrome_trace_format())


class LoggingTensorHook(SessionRunHook):
    """`tensors` lists tensors or their names, or maps labels to them. It logs at the level INFO."""

    def __init__(
        self,
        tensors: Mapping[Any, Any] | Iterable[Any],
        every_n_iter: int | None = None,
        every_n_secs: float | None = None,
        at_end: bool = False,
        formatter: Callable[[dict[Any, Any]], str] | None = None,
    ) -> None:
        if every_n_iter is not None and every_n_iter <= 0:
            raise ValueError(f"`every_n_iter` must be positive, not {every_n_iter}")
        is_timed = not at_end or every_n_iter is not None or every_n_secs is not None
        self._timer = SecondOrStepTimer(every_n_secs, every_n_iter) if is_timed else None
        self._tensors = dict(sorted(tensors.items())) if isinstance(tensors, Mapping) else {x: x for x in tensors}
        self._at_end, self._formatter = at_end, formatter

    def begin(self) -> None:
        graph, self._runs = get_default_graph(), 0
        named = {label: f"{x}:0" if isinstance(x, str) and ":" not in x else x for label, x in self._tensors.items()}
        self._fetches = {label: graph.as_graph_element(x) for label, x in named.items()}
        if self._timer:
            self._timer.reset()

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        is_due = self._timer and self._timer.should_trigger_for_step(self._runs)
        return SessionRunArgs(self._fetches) if is_due else None

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._timer and run_values.results is not None:
            self._log(run_values.results, self._timer.update_last_triggered_step(self._runs)[0])
        self._runs += 1

    def end(self, session: Session) -> None:
        if self._at_end:
            self._log(session.run(self._fetches), None)

    def _log(self, values: dict[Any, Any], seconds: float | None) -> None:
        with np.printoptions(suppress=True):
            if self._formatter:
                logging.info("%s", self._formatter(values))
            else:
                text = ", ".join(f"{label} = {value!s}" for label, value in values.items())
                logging.info("%s", text if seconds is None else f"{text} ({seconds:.3f} sec)")


class NanLossDuringTrainingError(RuntimeError):
    def __str__(self) -> str:
        return "NaN loss during training."


class NanTensorHook(SessionRunHook):
    """Raises, or just stops the training, when the loss is NaN."""

    def __init__(self, loss_tensor: Any, fail_on_nan_loss: bool = True) -> None:
        self._loss, self._fails = loss_tensor, fail_on_nan_loss

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(self._loss)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if np.isnan(run_values.results).any():
            if self._fails:
                raise NanLossDuringTrainingError
            logging.warning("Model diverged with loss = NaN.")
            run_context.request_stop()


class FinalOpsHook(SessionRunHook):
    """Leaves the values of `final_ops` at the end of the session in `final_ops_values`."""

    def __init__(self, final_ops: Any, final_ops_feed_dict: Any = None) -> None:
        self._fetches, self._feeds = final_ops, final_ops_feed_dict
        self.final_ops_values: Any = None

    def end(self, session: Session) -> None:
        if self._fetches is not None:
            self.final_ops_values = session.run(self._fetches, self._feeds)


class FeedFnHook(SessionRunHook):
    """Adds the feeds that `feed_fn` returns to each run."""

    def __init__(self, feed_fn: Callable[[], Any]) -> None:
        self.feed_fn = feed_fn

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(None, self.feed_fn())
