"""What a hook of a monitored session is, and what it is told."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

from tflower.v1.sessions.session import Session
from tflower.v1.train.coordination import Coordinator


class SessionRunArgs(NamedTuple):
    """The caller's arguments of a run, or what a hook adds to them."""

    fetches: Any
    feed_dict: Any = None
    options: Any = None


class SessionRunValues(NamedTuple):
    """`results` are those of the hook's own fetches."""

    results: Any
    options: Any
    run_metadata: Any


class SessionRunContext:
    """`session` is the plain one, whose runs call no hooks."""

    def __init__(self, original_args: SessionRunArgs, session: Session) -> None:
        self.original_args, self.session = original_args, session
        self.stop_requested = False

    def request_stop(self) -> None:
        self.stop_requested = True


class SessionRunHook:
    """A subclass overrides the methods for the moments that it cares about."""

    def begin(self) -> None:
        """The last chance to add ops to the graph."""

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        """The variables have their values, and the queue runners have started."""

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        """May ask for more fetches and feeds in the coming run."""
        return None

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        """Not called if the run failed."""

    def end(self, session: Session) -> None:
        """Not called after an error, other than the end of the input."""


class SecondOrStepTimer:
    """Is due at first, and then once in so many seconds or steps."""

    def __init__(self, every_secs: float | None = None, every_steps: int | None = None) -> None:
        if (every_secs is None) == (every_steps is None):
            raise ValueError("Give either an interval in seconds or one in steps, but not both")
        self._every_secs, self._every_steps = every_secs, every_steps
        self.reset()

    def reset(self) -> None:
        self._last_step: int | None = None
        self._last_time = 0.0

    def should_trigger_for_step(self, step: int) -> bool:
        if self._last_step is None:
            return True
        if self._every_secs is not None:
            return step != self._last_step and time.monotonic() >= self._last_time + self._every_secs
        return step >= self._last_step + (self._every_steps or 1)

    def update_last_triggered_step(self, step: int) -> tuple[float, int] | tuple[None, None]:
        """Returns the seconds and the steps since the last time, if there was one."""
        before, then = self._last_step, self._last_time
        self._last_step, self._last_time = step, time.monotonic()
        return (None, None) if before is None else (self._last_time - then, step - before)

    def last_triggered_step(self) -> int | None:
        return self._last_step
