"""`Supervisor`, the forerunner of monitored sessions: threads write its checkpoints and summaries."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from tflower.compiler.frontend.graph import Graph, get_default_graph
from tflower.runtime import protos
from tflower.runtime.errors import UnimplementedError
from tflower.v1 import logging
from tflower.v1.framework.graphs import GraphKeys
from tflower.v1.io import summary
from tflower.v1.sessions.session import Session
from tflower.v1.state.variables import global_variables_initializer, report_uninitialized_variables
from tflower.v1.train.coordination import Coordinator
from tflower.v1.train.hooks import SecondOrStepTimer
from tflower.v1.train.meta_graphs import write_graph
from tflower.v1.train.saver import Saver
from tflower.v1.train.scaffolds import Scaffold, SessionManager
from tflower.v1.train.steps import get_global_step

_USUAL: Any = 0  # None turns a part off, so it cannot also stand for the usual one.


class LooperThread(threading.Thread):
    """Calls `target`, or a subclass's `run_loop`, at once and then at intervals until the coordinator stops."""

    def __init__(
        self,
        coord: Coordinator,
        timer_interval_secs: float | None,
        target: Callable[..., Any] | None = None,
        args: Any = None,
        kwargs: Any = None,
    ) -> None:
        super().__init__(daemon=True)
        self._coord, self._interval = coord, timer_interval_secs or 0
        self._call = target, args or (), kwargs or {}
        coord.register_thread(self)

    @classmethod
    def loop(cls, *args: Any, **options: Any) -> Self:
        thread = cls(*args, **options)
        thread.start()
        return thread

    def run(self) -> None:
        with self._coord.stop_on_exception():
            self.start_loop()
            due = time.monotonic()
            while not self._coord.wait_for_stop(max(0, due - time.monotonic())):
                due += self._interval
                self.run_loop()
            self.stop_loop()

    def start_loop(self) -> None:
        """Before the first round."""

    def stop_loop(self) -> None:
        """After the last round."""

    def run_loop(self) -> None:
        target, args, options = self._call
        if target:
            target(*args, **options)


class Supervisor:
    """Making one finalizes the graph. A part that is left out is the graph's own or a new one, and None means none."""

    USE_DEFAULT = _USUAL

    def __init__(
        self,
        graph: Graph | None = None,
        ready_op: Any = _USUAL,
        ready_for_local_init_op: Any = _USUAL,
        is_chief: bool = True,
        init_op: Any = _USUAL,
        init_feed_dict: Any = None,
        local_init_op: Any = _USUAL,
        logdir: Any = None,
        summary_op: Any = _USUAL,
        saver: Any = _USUAL,
        global_step: Any = _USUAL,
        save_summaries_secs: float = 120,
        save_model_secs: float = 600,
        recovery_wait_secs: float = 30,
        stop_grace_secs: float = 120,
        checkpoint_basename: str = "model.ckpt",
        session_manager: SessionManager | None = None,
        summary_writer: Any = _USUAL,
        init_fn: Callable[[Session], Any] | None = None,
        local_init_run_options: Any = None,
    ) -> None:
        if not is_chief:
            raise UnimplementedError("A session runs in this process alone, so it must be the chief")

        def part(given: Any, key: str, make: Callable[[], Any]) -> Any:
            return Scaffold.get_or_default(key, key, make) if given is _USUAL else given

        self._graph = graph or get_default_graph()
        with self._graph.as_default():
            self.ready_op = part(ready_op, GraphKeys.READY_OP, report_uninitialized_variables)
            self.ready_for_local_init_op = part(ready_for_local_init_op, "ready_for_local_init_op", lambda: None)
            self.init_op = part(init_op, GraphKeys.INIT_OP, global_variables_initializer)
            local_init_op = part(local_init_op, GraphKeys.LOCAL_INIT_OP, Scaffold.default_local_init_op)
            self.saver = part(saver, GraphKeys.SAVERS, lambda: Saver(allow_empty=True))
            self.summary_op = part(summary_op, GraphKeys.SUMMARY_OP, summary.merge_all)
            self.global_step = get_global_step() if global_step is _USUAL else global_step
        self.is_chief, self.init_feed_dict, self.coord = is_chief, init_feed_dict, Coordinator()
        self.save_summaries_secs, self.save_model_secs = save_summaries_secs, save_model_secs
        self.save_path = logdir and os.path.join(logdir, checkpoint_basename)
        self.summary_writer = (logdir and summary.FileWriter(logdir)) if summary_writer is _USUAL else summary_writer
        self.session_manager = session_manager or SessionManager(
            local_init_op,
            self.ready_op,
            self.ready_for_local_init_op,
            self._graph,
            recovery_wait_secs,
            local_init_run_options,
        )
        self._logdir, self._init_fn, self._grace = logdir, init_fn, stop_grace_secs
        self.should_stop, self.request_stop = self.coord.should_stop, self.coord.request_stop
        self.stop_on_exception, self.wait_for_stop = self.coord.stop_on_exception, self.coord.wait_for_stop
        self._graph.finalize()

    def prepare_or_wait_for_session(
        self,
        master: str = "",
        config: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        start_standard_services: bool = True,
    ) -> Session:
        self.coord.clear_stop()
        session = self.session_manager.prepare_session(
            master, self.init_op, self.saver, self._logdir, None, wait_for_checkpoint, max_wait_secs, config,
            self.init_feed_dict, self._init_fn,
        )  # fmt: skip
        if self._logdir:
            write_graph(self._graph, self._logdir, "graph.pbtxt")
        if self.summary_writer:
            self.summary_writer.reopen()
            self.summary_writer.add_graph(self._graph)
        if start_standard_services:
            self.start_standard_services(session)
        self.start_queue_runners(session)
        return session

    def _step(self, session: Session) -> int | None:
        return None if self.global_step is None else int(session.run(self.global_step))

    def start_standard_services(self, sess: Session) -> list[LooperThread]:
        """The threads that write checkpoints, summaries and the steps per second."""
        timer, jobs = SecondOrStepTimer(every_steps=1), []

        def count_steps() -> None:
            seconds, steps = timer.update_last_triggered_step(step := self._step(sess) or 0)
            tag, rate = f"{self.global_step.op.name}/sec", (steps or 0) / (seconds or 1)
            self.summary_writer.add_summary(protos.Summary(value=[{"tag": tag, "simple_value": rate}]), step)

        def save() -> None:
            logging.info("Saving checkpoint to path %s", self.save_path)
            self.saver.save(sess, self.save_path, self._step(sess))

        if self._logdir and self.summary_writer and self.save_summaries_secs:
            if self.summary_op is not None:
                jobs.append((self.save_summaries_secs, lambda: self.summary_computed(sess, sess.run(self.summary_op))))
            if self.global_step is not None:
                jobs.append((self.save_summaries_secs, count_steps))
        if self._logdir and self.saver and self.save_model_secs:
            jobs.append((self.save_model_secs, save))
        return [self.loop(*job) for job in jobs]

    def start_queue_runners(self, sess: Session, queue_runners: Iterable[Any] | None = None) -> list[threading.Thread]:
        runners = self._graph.get_collection(GraphKeys.QUEUE_RUNNERS) if queue_runners is None else queue_runners
        return [thread for runner in runners for thread in runner.create_threads(sess, self.coord, True, True)]

    def loop(
        self, timer_interval_secs: float | None, target: Callable[..., Any], args: Any = None, kwargs: Any = None
    ) -> LooperThread:
        return LooperThread.loop(self.coord, timer_interval_secs, target, args, kwargs)

    def summary_computed(self, sess: Session, summary: Any, global_step: int | None = None) -> None:
        if not self.summary_writer:
            raise RuntimeError("Writing a summary requires a summary writer.")
        self.summary_writer.add_summary(summary, self._step(sess) if global_step is None else global_step)

    def stop(self, threads: Any = None, close_summary_writer: bool = True, ignore_live_threads: bool = False) -> None:
        """Raises the error that made a thread stop, if one did."""
        self.coord.request_stop()
        try:
            self.coord.join(threads, self._grace, ignore_live_threads)
        finally:
            if close_summary_writer and self.summary_writer:
                self.summary_writer.close()

    @contextmanager
    def managed_session(
        self,
        master: str = "",
        config: Any = None,
        start_standard_services: bool = True,
        close_summary_writer: bool = True,
    ) -> Iterator[Session]:
        """The end of the input ends the block without an error."""
        session = self.prepare_or_wait_for_session(master, config, start_standard_services=start_standard_services)
        try:
            yield session
        except Exception as error:
            self.request_stop(error)
        finally:
            try:
                self.stop(close_summary_writer=close_summary_writer)
            finally:
                session.close()

    PrepareSession, StartQueueRunners, Stop, Loop = prepare_or_wait_for_session, start_queue_runners, stop, loop
