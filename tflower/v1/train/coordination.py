"""The threads that fill queues, and what stops them together."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from tflower.compiler.frontend.graph import get_default_graph
from tflower.runtime import errors, protos
from tflower.v1.framework.graphs import GraphKeys, get_default_session

_NO_TIMEOUT = protos.RunOptions(timeout_in_ms=-1)  # A full queue is no fault of the thread that fills it.
_GLANCE = 0.05  # Seconds between looks at whether a thread, or a session, has ended.


class Coordinator:
    """Any thread may ask all to stop. `join` raises the exception that the first of them gave as its reason."""

    def __init__(self, clean_stop_exception_types: Iterable[type[BaseException]] | None = None) -> None:
        clean = clean_stop_exception_types
        self._clean = (errors.OutOfRangeError,) if clean is None else tuple(clean)
        self._stop, self._lock = threading.Event(), threading.Lock()
        self._threads: set[threading.Thread] = set()
        self._reason: BaseException | None = None
        self.joined = False

    def request_stop(self, ex: Any = None) -> None:
        """`ex` is an exception, or what `sys.exc_info()` gives."""
        reason = ex[1] if isinstance(ex, tuple) else ex
        reason = None if isinstance(reason, self._clean) else reason
        with self._lock:
            if self.joined and reason is not None:
                raise reason
            if not self._stop.is_set():
                self._reason = reason
                self._stop.set()

    def clear_stop(self) -> None:
        with self._lock:
            self.joined, self._reason = False, None
            self._stop.clear()

    def should_stop(self) -> bool:
        return self._stop.is_set()

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        return self._stop.wait(timeout)

    @contextmanager
    def stop_on_exception(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.request_stop(error)

    def register_thread(self, thread: threading.Thread) -> None:
        with self._lock:
            self._threads.add(thread)

    def raise_requested_exception(self) -> None:
        if self._reason is not None:
            raise self._reason

    def join(
        self,
        threads: Iterable[threading.Thread] | None = None,
        stop_grace_period_secs: float = 120,
        ignore_live_threads: bool = False,
    ) -> None:
        """Waits for these and the registered threads; once a stop is requested, only for the grace period."""
        with self._lock:
            alive = [thread for thread in {*self._threads, *(threads or ())} if thread.is_alive()]
        deadline = float("inf")
        while alive and time.monotonic() < deadline:
            if self.should_stop():
                deadline = min(deadline, time.monotonic() + stop_grace_period_secs)
            alive[0].join(_GLANCE)
            alive = [thread for thread in alive if thread.is_alive()]
        with self._lock:
            self.joined, self._threads = True, set()
        self.raise_requested_exception()
        if alive and not ignore_live_threads:
            raise RuntimeError(f"Coordinator stopped with threads still running: {' '.join(t.name for t in alive)}")


class QueueRunner:
    """Runs each enqueue op over and over in a thread of its own, and closes the queue when all have run out."""

    def __init__(
        self,
        queue: Any = None,
        enqueue_ops: Sequence[Any] | None = None,
        close_op: Any = None,
        cancel_op: Any = None,
        queue_closed_exception_types: Sequence[type[errors.OpError]] | None = None,
        queue_runner_def: protos.QueueRunnerDef | None = None,
        import_scope: str | None = None,
    ) -> None:
        if queue_runner_def is not None:
            vars(self).update(vars(self.from_proto(queue_runner_def, import_scope)))
            return
        if queue is None or not enqueue_ops:
            raise ValueError("Must provide queue and enqueue_ops.")
        self.queue, self.name, self.enqueue_ops = queue, queue.name, list(enqueue_ops)
        self.close_op = queue.close() if close_op is None else close_op
        self.cancel_op = queue.close(cancel_pending_enqueues=True) if cancel_op is None else cancel_op
        self.queue_closed_exception_types = tuple(queue_closed_exception_types or [errors.OutOfRangeError])
        self.exceptions_raised: list[BaseException] = []  # Without a coordinator to tell.
        self._running: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()  # Threads, by session.
        self._lock = threading.Lock()

    def to_proto(self) -> protos.QueueRunnerDef:
        return protos.QueueRunnerDef(
            queue_name=getattr(self.queue, "queue_ref", self.queue).name.partition(":")[0],
            enqueue_op_name=[op.name for op in self.enqueue_ops],
            close_op_name=self.close_op.name,
            cancel_op_name=self.cancel_op.name,
            queue_closed_exception_types=[kind.error_code for kind in self.queue_closed_exception_types],
        )

    @staticmethod
    def from_proto(queue_runner_def: protos.QueueRunnerDef, import_scope: str | None = None) -> QueueRunner:
        def find(name: str) -> Any:
            return get_default_graph().as_graph_element(f"{import_scope.rstrip('/')}/{name}" if import_scope else name)

        stored = queue_runner_def
        queue, close, cancel = map(find, (stored.queue_name, stored.close_op_name, stored.cancel_op_name))
        closing = list(map(errors.error_class, stored.queue_closed_exception_types))
        return QueueRunner(queue, list(map(find, stored.enqueue_op_name)), close, cancel, closing)

    def create_threads(
        self, sess: Any, coord: Coordinator | None = None, daemon: bool = False, start: bool = False
    ) -> list[threading.Thread]:
        """None, if this session's threads are still running."""
        with self._lock:
            if self._running.get(sess):
                return []
            self._running[sess], self.exceptions_raised = len(self.enqueue_ops), []
        jobs: list[tuple[Any, ...]] = [(self._fill, sess, coord, op) for op in self.enqueue_ops]
        jobs += [(self._cancel_on_stop, sess, coord)] if coord else []
        name = f"QueueRunnerThread-{self.name}"
        threads = [threading.Thread(target=job, args=arguments, name=name, daemon=daemon) for job, *arguments in jobs]
        for thread in threads:
            if coord:
                coord.register_thread(thread)
            if start:
                thread.start()
        return threads

    def _fill(self, sess: Any, coord: Coordinator | None, enqueue: Any) -> None:
        """A failure closes the queue too, so that no run waits for it in vain."""
        try:
            while not (coord and coord.should_stop()):
                sess.run(enqueue, options=_NO_TIMEOUT)
        except self.queue_closed_exception_types:
            pass
        except Exception as error:
            if sess.is_closed:
                return
            if coord:
                coord.request_stop(error)
            else:
                self.exceptions_raised.append(error)
                raise
        finally:
            with self._lock:
                self._running[sess] -= 1
                is_last = not self._running[sess]
            if is_last:
                _run_if_open(sess, self.close_op)

    def _cancel_on_stop(self, sess: Any, coord: Coordinator) -> None:
        while not (coord.wait_for_stop(_GLANCE) or sess.is_closed):
            pass
        _run_if_open(sess, self.cancel_op)


def _run_if_open(sess: Any, op: Any) -> None:
    with suppress(RuntimeError, errors.CancelledError):
        sess.run(op)


def add_queue_runner(qr: QueueRunner, collection: str = GraphKeys.QUEUE_RUNNERS) -> None:
    get_default_graph().add_to_collection(collection, qr)


def start_queue_runners(
    sess: Any = None,
    coord: Coordinator | None = None,
    daemon: bool = True,
    start: bool = True,
    collection: str = GraphKeys.QUEUE_RUNNERS,
) -> list[threading.Thread]:
    sess = sess or get_default_session()
    if sess is None:
        raise ValueError("Cannot start queue runners: there is no default session, and `sess` is not given")
    runners = sess.graph.get_collection(collection)
    return [thread for runner in runners for thread in runner.create_threads(sess, coord, daemon, start)]
