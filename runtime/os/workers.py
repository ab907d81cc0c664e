"""Threads for the compiler's own work.

`ThreadPoolExecutor` refuses jobs once the main thread has ended, but a program's other threads may still be at work.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


class Workers:
    """Up to `count` threads, which start as jobs come. With none, a job is done at once. Leaving waits for them all."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._threads: list[Thread] = []
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, *_: object) -> None:
        for _thread in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            thread.join()

    def submit(self, function: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()

        def job() -> None:
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

        if len(self._threads) < self._count:
            with suppress(RuntimeError):  # The system allows no more threads, or Python is about to end.
                (thread := Thread(target=self._work, daemon=True)).start()
                self._threads.append(thread)
        if self._threads:
            self._jobs.put(job)
        else:
            job()
        return future

    def _work(self) -> None:
        for job in iter(self._jobs.get, None):
            job()
