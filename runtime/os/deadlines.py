"""The time limit of the run on this thread. Loops, and waits for a queue or an iterator, look at it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from tflower.runtime.errors import DeadlineExceededError


@dataclass
class _Limit:
    """The clock starts at the first look."""

    seconds: float
    end: float | None = None


_LIMIT: ContextVar[_Limit | None] = ContextVar("time limit", default=None)


class _Clock:
    """It stands still while any thread compiles: a run may be waiting for that thread."""

    def __init__(self) -> None:
        self._state: tuple[float, float | None] = 0.0, None  # The seconds lost so far, and when it was stopped.

    def now(self) -> float:
        lost, stop = self._state
        return (stop or time.monotonic()) - lost

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """For one thread at a time."""
        lost, earlier = self._state
        self._state = lost, (stop := earlier or time.monotonic())
        try:
            yield
        finally:
            self._state = (lost, earlier) if earlier else (lost + time.monotonic() - stop, None)


CLOCK = _Clock()


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    token = _LIMIT.set(None if seconds is None else _Limit(seconds))
    try:
        yield
    finally:
        _LIMIT.reset(token)


def seconds_left() -> float | None:
    """None if there is no limit."""
    if (limit := _LIMIT.get()) is None:
        return None
    now = CLOCK.now()
    limit.end = limit.end or now + limit.seconds
    return max(limit.end - now, 0)


def in_time(wait: Callable[[float], bool]) -> bool:
    """Whether `wait` succeeds before the limit. It takes a timeout as a lock does, where -1 means none."""
    while not wait(-1 if (seconds := seconds_left()) is None else seconds):
        if seconds_left() == 0:
            return False
    return True


def check_deadline() -> None:
    if seconds_left() == 0:
        raise DeadlineExceededError("Timed out: a loop was still running at the end of the run's time limit")
