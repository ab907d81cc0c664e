"""Threads that work on a stream's items before they are asked for."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from tflower.runtime.dtypes import Array
from tflower.runtime.errors import FailedPreconditionError
from tflower.runtime.host.common.operands import scalar
from tflower.runtime.host.common.table import Host, closed_error
from tflower.runtime.host.data.streams import Item, Stream
from tflower.runtime.os.cores import thread_count

AUTOTUNE = -1
PATIENCE = 5.0
"""Seconds that closing waits for a thread. Only a callback that does not return takes this long."""
_BRIEF = 1e-4
"""Seconds of work that are not worth handing to a thread."""
_STREAK = 32


def tuned(operand: Array, name: str, least: int = 1) -> int:
    """A number of threads or of buffered elements, which may be left to tflower."""
    number: int = thread_count() if scalar(operand, name) == AUTOTUNE else scalar(operand, name, least)
    return number


class _Turns:
    """A lock that only a thread with the GIL can take.

    A plain one goes to a waiter that cannot run yet. The running thread then has to stop for it, at every element.
    """

    def __init__(self) -> None:
        self._lock, self._bell = threading.Lock(), SimpleQueue[None]()

    def __enter__(self) -> None:
        while not self._lock.acquire(blocking=False):
            self._bell.get()

    def __exit__(self, *_: object) -> None:
        self._lock.release()
        if self._bell.empty():
            self._bell.put(None)


class _Crew:
    """Threads that take turns to read a stream, and then work on their items side by side.

    Each item gets a place of its own, and the places queue up in the order of reading. None marks the end.
    """

    def __init__(self, stream: Stream, work: Callable[[Item], Item], size: int, capacity: int) -> None:
        self._stream, self._work = stream, work
        self._places: SimpleQueue[SimpleQueue[Item | None]] = SimpleQueue()
        self._room = threading.Semaphore(capacity)
        self._reading = _Turns()
        self._is_done = False
        self._threads = [threading.Thread(target=self._serve, name="tflower-data", daemon=True) for _ in range(size)]

    def items(self) -> Stream:
        process = os.getpid()
        for thread in self._threads:
            thread.start()
        while (item := self._places.get().get()) is not None:
            self._room.release()
            yield item
            while os.getpid() != process:
                yield FailedPreconditionError("The iterator's threads did not survive a fork. Initialize it again")

    def _serve(self) -> None:
        while self._room.acquire():
            place: SimpleQueue[Item | None] = SimpleQueue()
            try:
                with self._reading:
                    if self._is_done:
                        return self._stream.close()
                    self._places.put(place)
                    item = next(self._stream, None)
                place.put(None if item is None else self._work(item))
            except BaseException as error:  # Even a SystemExit in a callback belongs to whoever asks for the element.
                place.put(error)

    def cancel(self) -> None:
        self._is_done = True
        self._room.release(len(self._threads))
        for item in (closed_error(), None):
            place: SimpleQueue[Item | None] = SimpleQueue()
            place.put(item)
            self._places.put(place)

    def close(self) -> None:
        for thread in self._threads:
            if thread.is_alive() and thread is not threading.current_thread():
                thread.join(PATIENCE)


def ahead(
    host: Host, stream: Stream, capacity: int, work: Callable[[Item], Item] = lambda item: item, threads: int = 1
) -> Stream:
    """`work` done on up to `capacity` items before they are asked for. The order is kept."""
    crew = _Crew(stream, work, threads, capacity)
    name = f"threads:{id(crew)}"
    try:
        with suppress(GeneratorExit):
            yield from host.resource(name, lambda: crew).items()
    finally:
        crew.cancel()
    crew.close()  # Ctrl-C does not come this far: it leaves the waiting to the host.
    host.resources.pop(name, None)


class _Pace:
    """Times some work. It counts as brief once most items are, and until a run of them is slow on average."""

    def __init__(self, work: Callable[[Item], Item]) -> None:
        self._work, self._votes, self._debt = work, 0, 0.0
        self.is_brief = False

    def __call__(self, item: Item) -> Item:
        start = time.perf_counter()
        result = self._work(item)
        seconds = time.perf_counter() - start
        if self.is_brief:
            self._debt = max(self._debt + seconds - 2 * _BRIEF, 0.0)
            self.is_brief, self._votes = self._debt < _STREAK * _BRIEF, 0
        else:
            self._votes = max(self._votes + (1 if seconds < _BRIEF else -1), 0)
            self.is_brief, self._debt = self._votes > _STREAK, 0.0
        return result


def shared_out(host: Host, stream: Stream, capacity: int, work: Callable[[Item], Item], threads: int) -> Stream:
    """`ahead`, except that while the work is brief the reader does it, which is quicker."""
    pace, has_more = _Pace(work), True

    def while_slow() -> Stream:
        nonlocal has_more
        for item in stream:
            yield item
            if pace.is_brief:
                return
        has_more = False

    while has_more:
        yield from ahead(host, while_slow(), capacity, pace, threads)
        for item in stream if has_more else ():
            yield pace(item)
            if not pace.is_brief:
                break
