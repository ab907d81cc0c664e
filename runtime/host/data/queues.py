"""Queues, on which runs in several threads wait for each other."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import CancelledError, DeadlineExceededError, InvalidArgumentError, OutOfRangeError
from tflower.runtime.host.common.operands import (
    opened,
    scalar,
)
from tflower.runtime.host.common.table import Host, closed_error, handle, host_op
from tflower.runtime.host.data.batching import stack, stack_padded, unstack
from tflower.runtime.host.data.shuffling import random_words
from tflower.runtime.host.data.streams import Element
from tflower.runtime.os.deadlines import in_time, seconds_left


class Queue:
    """With `seeds`, elements leave in random order, and `reserve` of them stay until the queue is closed.

    `shapes` may be empty. A size of -1 in them is padded when elements leave together.
    """

    def __init__(
        self,
        name: str,
        types: Sequence[DType],
        shapes: Sequence[Sequence[int]],
        capacity: int,
        reserve: int = 0,
        seeds: tuple[int, int] | None = None,
    ) -> None:
        self.name, self.types, self.shapes = name, types, shapes
        self.elements: deque[Element] = deque()
        self.is_closed = False
        self._capacity, self._reserve = capacity if capacity >= 0 else float("inf"), reserve
        self._words = None if seeds is None else random_words(*seeds)
        self._changed = threading.Condition(threading.Lock())
        self._putting, self._taking = threading.Lock(), threading.Lock()  # They keep one call's elements together.
        self._producers = 0  # Those that came before the queue was closed may finish.
        self._drops_waiting = self._is_cancelled = False

    def check(self, element: Element, leading: int = 0) -> None:
        if [array.dtype for array in element] != [dtype.numpy for dtype in self.types]:
            found = [dtypes.as_dtype(array.dtype).name for array in element]
            raise InvalidArgumentError(f"'{self.name}' holds {[dtype.name for dtype in self.types]}, not {found}")
        for position, (array, shape) in enumerate(zip(element, self.shapes)):
            sizes = array.shape[leading:]
            if sizes != shape and (len(sizes) != len(shape) or any(a not in (-1, b) for a, b in zip(shape, sizes))):
                raise InvalidArgumentError(
                    f"Shape mismatch in tuple component {position}. Expected {list(shape)}, got {list(sizes)}"
                )

    def put(self, elements: Iterable[Element], credit: int = 0) -> None:
        """The queue may hold `credit` elements too many, since the caller is about to take as many."""
        with self._changed:
            if self.is_closed:
                raise CancelledError(f"The queue '{self.name}' is closed.")
            self._producers += 1
        try:
            with self._holding(self._putting), self._changed:
                for element in elements:
                    while len(self.elements) >= self._capacity + credit and not self._drops_waiting:
                        self._wait()
                    if self._drops_waiting:
                        raise CancelledError("Enqueue operation was cancelled")
                    self.elements.append(element)
        finally:
            with self._changed:
                self._producers -= 1
                self._changed.notify_all()

    def take(self, count: int, allows_fewer: bool = False) -> list[Element]:
        """Elements are taken as they come, so `count` may exceed the capacity. A failure puts them back."""
        taken: list[Element] = []
        with self._holding(self._taking), self._changed:
            try:
                while len(taken) < count and self._await_element():
                    taken.append(self._pop())
                if len(taken) < (min(count, 1) if allows_fewer else count):
                    sizes = f"(requested {count}, current size {len(taken)})"
                    raise OutOfRangeError(f"The queue '{self.name}' is closed and has insufficient elements {sizes}")
            except BaseException:
                self.elements.extendleft(reversed(taken))
                raise
            finally:
                self._changed.notify_all()
        return taken

    def _await_element(self) -> bool:
        while not self._is_cancelled:
            if len(self.elements) > self._reserve or (self.is_closed and not self._producers):
                return bool(self.elements)
            self._wait()
        raise closed_error()

    def _wait(self) -> None:
        """The other side hears of what has been done so far only now, so it is not woken for each element."""
        self._changed.notify_all()
        self._in_time(self._changed.wait(seconds_left()) or seconds_left() != 0)

    @contextmanager
    def _holding(self, lock: threading.Lock) -> Iterator[None]:
        self._in_time(in_time(lambda seconds: lock.acquire(timeout=seconds)))
        try:
            yield
        finally:
            lock.release()

    def _in_time(self, was_woken: bool) -> None:
        if not was_woken:
            raise DeadlineExceededError(f"Timed out waiting for the queue '{self.name}'. Are its runners started?")

    def _pop(self) -> Element:
        elements = self.elements
        if self._words is None:
            return elements.popleft()
        place = next(self._words) % len(elements)
        elements[place], elements[-1] = elements[-1], elements[place]
        return elements.pop()

    def shut(self, drops_waiting: bool) -> None:
        with self._changed:
            self.is_closed = True
            self._drops_waiting |= drops_waiting
            self._changed.notify_all()

    def cancel(self) -> None:
        self._is_cancelled = True
        self.shut(drops_waiting=True)


@host_op("Queue")
def open_queue(host: Host, *, name: str, holds: Sequence[DType], **kind: Any) -> Array:
    queue = host.resource(f"queue:{name}", lambda: Queue(name, holds, **kind))
    if queue.types != holds:
        raise InvalidArgumentError(f"The queue '{name}' exists with other dtypes")
    return handle(queue)


@host_op("QueueEnqueue")
def enqueue(host: Host, reference: Array, *components: Array, is_batch: bool, credit: int = 0) -> None:
    queue = opened(reference, Queue)
    queue.check(components, is_batch)
    queue.put(unstack(components) if is_batch else [components], credit)


@host_op("QueueDequeue")
def dequeue(host: Host, reference: Array) -> Element:
    return opened(reference, Queue).take(1)[0]


@host_op("QueueDequeueMany")
def dequeue_many(host: Host, reference: Array, count: Array, *, allows_fewer: bool) -> Element:
    queue = opened(reference, Queue)
    if not queue.shapes:
        raise InvalidArgumentError(f"Dequeuing several elements requires '{queue.name}' to have specified shapes")
    elements = queue.take(scalar(count, "n", 0), allows_fewer)
    if not elements:
        return tuple(np.empty([0, *(max(n, 0) for n in s)], dtype.numpy) for s, dtype in zip(queue.shapes, queue.types))
    if all(-1 not in shape for shape in queue.shapes):
        return stack(elements)
    return stack_padded(queue.shapes, [np.array(b"" if t.kind == "O" else 0, t.numpy) for t in queue.types], elements)


@host_op("QueueClose")
def close(host: Host, reference: Array, *, drops_waiting: bool) -> None:
    opened(reference, Queue).shut(drops_waiting)


@host_op("QueueSize")
def size(host: Host, reference: Array) -> Array:
    return np.array(len(opened(reference, Queue).elements), np.int32)


@host_op("QueueIsClosed")
def is_closed(host: Host, reference: Array) -> Array:
    return np.array(opened(reference, Queue).is_closed)
