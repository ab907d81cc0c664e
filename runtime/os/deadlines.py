"""The time limit of the run on this thread. Loops and waits for a queue look at it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from tflower.runtime.errors import DeadlineExceededError


@dataclass
class _Limit:
    """The clock starts at the first look, so that compiling does not count."""

    seconds: float
    end: float | None = None


_LIMIT: ContextVar[_Limit | None] = ContextVar("time limit", default=None)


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
    now = time.monotonic()
    limit.end = limit.end or now + limit.seconds
    return max(limit.end - now, 0)


def check_deadline() -> None:
    if seconds_left() == 0:
        raise DeadlineExceededError("Timed out: a loop was still running at the end of the run's time limit")
