"""Sessions that start themselves, run their queues' threads, and call hooks around each run."""

from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any, Self

from tflower.compiler.frontend.graph import get_default_graph
from tflower.runtime import protos
from tflower.runtime.errors import OutOfRangeError, UnimplementedError
from tflower.v1.sessions.session import Session
from tflower.v1.train.basic_hooks import CheckpointSaverHook, StepCounterHook, SummarySaverHook
from tflower.v1.train.coordination import Coordinator, start_queue_runners
from tflower.v1.train.hooks import SessionRunArgs, SessionRunContext, SessionRunHook, SessionRunValues
from tflower.v1.train.scaffolds import ChiefSessionCreator, Scaffold, SessionCreator

_UNSET: Any = object()  # None turns an interval off, so it cannot also stand for the usual one.


class HookedSession:
    """Calls hooks around each run of a session that is open already."""

    def __init__(self, sess: Session, hooks: Iterable[SessionRunHook]) -> None:
        self._session, self._hooks, self._is_stopped = sess, list(hooks), False

    def should_stop(self) -> bool:
        return self._is_stopped

    def run(self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None) -> Any:
        """One run computes the fetches of the caller and of all hooks."""
        if self.should_stop():
            raise RuntimeError("Run called even after should_stop requested.")
        context = SessionRunContext(SessionRunArgs(fetches, feed_dict), self._session)
        requests = [hook.before_run(context) or SessionRunArgs(None) for hook in self._hooks]
        wanted = {place: request.fetches for place, request in enumerate(requests) if request.fetches is not None}
        feeds = _merged([feed_dict, *(request.feed_dict for request in requests)])
        options = _largest([x for x in (options, *(request.options for request in requests)) if x is not None])
        run_metadata = run_metadata or protos.RunMetadata()
        results, found = self._session.run(
            [fetches, wanted], feeds, options if options.ByteSize() else None, run_metadata
        )
        for place, hook in enumerate(self._hooks):
            hook.after_run(context, SessionRunValues(found.get(place), options, run_metadata))
        self._is_stopped |= context.stop_requested
        return results


class StepContext:
    """What `run_step_fn` gives its function. The runs of `session` call no hooks."""

    def __init__(self, session: Session, run_with_hooks_fn: Callable[..., Any]) -> None:
        self.session, self.run_with_hooks = session, run_with_hooks_fn

    def request_stop(self) -> None:
        raise StopIteration("step_fn has requested the iterations to stop.")


class MonitoredSession(HookedSession):
    """The graph is finalized while it is open. The end of the input ends a `with` block without an error."""

    def __init__(
        self,
        session_creator: SessionCreator | None = None,
        hooks: Iterable[SessionRunHook] | None = None,
        stop_grace_period_secs: float = 120,
    ) -> None:
        self.graph, self._hooks, self._grace = get_default_graph(), list(hooks or ()), stop_grace_period_secs
        self._was_finalized, self._is_stopped = self.graph.finalized, False
        for hook in self._hooks:
            hook.begin()
        self._coordinator = Coordinator(clean_stop_exception_types=())
        self._session = (session_creator or ChiefSessionCreator()).create_session()
        try:
            start_queue_runners(self._session, self._coordinator)
            for hook in self._hooks:
                hook.after_create_session(self._session, self._coordinator)
        except BaseException:
            self._release()
            raise

    def should_stop(self) -> bool:
        """Raises the error of a queue's thread, if there was one."""
        if self._is_stopped or self._session.is_closed:
            return True
        self._coordinator.raise_requested_exception()
        return self._coordinator.should_stop()

    def run_step_fn(self, step_fn: Callable[[StepContext], Any]) -> Any:
        return step_fn(StepContext(self._session, self.run))

    def _tf_sess(self) -> Session:
        return self._session

    @property
    def _sess(self) -> Any:
        """TensorFlow's Saver wants the plain session, so programs follow `_sess` through its wrappers to that."""
        inner: Any = self._session
        for _ in range(3 if self._hooks else 2):
            inner = SimpleNamespace(_sess=inner, run=self.run)
        return inner

    def close(self) -> None:
        if self._session.is_closed:
            raise RuntimeError("Session is already closed.")
        try:
            for hook in self._hooks:
                hook.end(self._session)
        finally:
            self._release()

    def _release(self) -> None:
        try:
            self._coordinator.request_stop()
            self._coordinator.join(stop_grace_period_secs=self._grace, ignore_live_threads=True)
        finally:
            self._session.close()
            self.graph.finalized = self._was_finalized

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        is_clean = error is None or isinstance(error, OutOfRangeError | StopIteration)
        if is_clean and not self._session.is_closed:
            self.close()
        else:
            self._release()
        return is_clean


def _largest(options: Sequence[Any]) -> protos.RunOptions:
    """Each setting is the largest that is asked for."""
    names = "timeout_in_ms", "trace_level", "output_partition_graphs"
    return protos.RunOptions(**{name: max(getattr(x, name) for x in options) for name in names if options})


def _merged(feed_dicts: Sequence[Any]) -> dict[Any, Any]:
    merged: dict[Any, Any] = {}
    for feeds in filter(None, feed_dicts):
        if twice := merged.keys() & feeds.keys():
            raise RuntimeError(f"The same tensor is fed by a hook and by the caller or another hook: {list(twice)}")
        merged.update(feeds)
    return merged


class SingularMonitoredSession(MonitoredSession):
    def __init__(
        self,
        hooks: Iterable[SessionRunHook] | None = None,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        checkpoint_dir: Any = None,
        stop_grace_period_secs: float = 120,
        checkpoint_filename_with_path: Any = None,
    ) -> None:
        creator = ChiefSessionCreator(scaffold, master, config, checkpoint_dir, checkpoint_filename_with_path)
        super().__init__(creator, hooks, stop_grace_period_secs)

    def raw_session(self) -> Session:
        return self._session


def _interval(steps: Any, seconds: Any, usual: dict[str, int]) -> dict[str, Any]:
    """A saving hook's keywords, or none if it is turned off."""
    if steps is _UNSET and seconds is _UNSET:
        return usual
    given = {"save_steps": steps, "save_secs": seconds}
    return {key: value for key, value in given.items() if value is not _UNSET and value is not None and value > 0}


def MonitoredTrainingSession(
    master: str = "",
    is_chief: bool = True,
    checkpoint_dir: Any = None,
    scaffold: Scaffold | None = None,
    hooks: Iterable[SessionRunHook] | None = None,
    chief_only_hooks: Iterable[SessionRunHook] | None = None,
    save_checkpoint_secs: float | None = _UNSET,
    save_summaries_steps: int | None = _UNSET,
    save_summaries_secs: float | None = _UNSET,
    config: Any = None,
    stop_grace_period_secs: float = 120,
    log_step_count_steps: int | None = 100,
    max_wait_secs: float = 7200,
    save_checkpoint_steps: int | None = _UNSET,
    summary_dir: Any = None,
    save_graph_def: bool = True,
) -> MonitoredSession:
    """With `checkpoint_dir`, it goes on from the latest checkpoint there, and writes checkpoints and summaries."""
    if not is_chief:
        raise UnimplementedError("A session runs in this process alone, so it must be the chief")
    scaffold, summary_dir, own = scaffold or Scaffold(), summary_dir or checkpoint_dir, list(chief_only_hooks or ())
    if summary_dir and log_step_count_steps and log_step_count_steps > 0:
        own.append(StepCounterHook(log_step_count_steps, output_dir=summary_dir))
    if summary_dir and (interval := _interval(save_summaries_steps, save_summaries_secs, {"save_steps": 100})):
        own.append(SummarySaverHook(scaffold=scaffold, output_dir=summary_dir, **interval))
    if checkpoint_dir and (interval := _interval(save_checkpoint_steps, save_checkpoint_secs, {"save_secs": 600})):
        own.append(CheckpointSaverHook(checkpoint_dir, scaffold=scaffold, save_graph_def=save_graph_def, **interval))
    creator = ChiefSessionCreator(scaffold, master, config, checkpoint_dir)
    return MonitoredSession(creator, [*own, *(hooks or ())], stop_grace_period_secs)
