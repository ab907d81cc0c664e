"""Iterators: a session's place in a dataset."""

import itertools
import threading

import numpy as np

from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import (
    AbortedError,
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    OutOfRangeError,
)
from tflower.runtime.host.common.operands import (
    as_bytes,
    as_text,
    opened,
    scalar,
    vector,
)
from tflower.runtime.host.common.table import Host, handle, host_op
from tflower.runtime.host.data.datasets import listed
from tflower.runtime.host.data.prefetching import PATIENCE
from tflower.runtime.host.data.streams import Dataset, Element, Item, Stream, as_dataset, succeeded
from tflower.runtime.os.deadlines import in_time, seconds_left

_anonymous = itertools.count()


def _aborted() -> Stream:
    while True:
        yield AbortedError("The iterator was interrupted in the middle of an element. Initialize it again")


def _take(lock: threading.Lock) -> None:
    if not (lock.acquire(blocking=False) or in_time(lambda seconds: lock.acquire(timeout=seconds))):
        raise DeadlineExceededError("Timed out waiting for the iterator's next element")


class _Request:
    """Reads one item on a thread of its own, so that a run can give up waiting. The next run then gets that item."""

    def __init__(self, stream: Stream) -> None:
        self._item: Item | None = None
        self._failure: BaseException | None = None
        self.done = threading.Lock()
        self.done.acquire()
        threading.Thread(target=self._read, args=[stream], name="tflower-data", daemon=True).start()

    def _read(self, stream: Stream) -> None:
        try:
            self._item = next(stream, None)
        except BaseException as error:
            self._failure = error
        self.done.release()

    def item(self) -> Item | None:
        if self._failure:
            raise self._failure
        return self._item


class Iterator:
    def __init__(self, name: str) -> None:
        self.name = name
        self._stream: Stream | None = None
        self._request: _Request | None = None
        self._lock = threading.Lock()

    @property
    def is_started(self) -> bool:
        return self._stream is not None

    def start(self, dataset: Dataset, starts_over: bool) -> None:
        with self._lock:
            if starts_over or not self.is_started:
                self._replace(dataset())

    def _replace(self, stream: Stream | None) -> None:
        """A stream that is still being read closes when its reader lets go of it."""
        old, request, self._stream, self._request = self._stream, self._request, stream, None
        if old is not None and not (request and request.done.locked()):
            old.close()

    def next(self) -> Element | None:
        """None at the end."""
        _take(self._lock)
        try:
            item = self._next_item()
        finally:
            self._lock.release()
        return None if item is None else succeeded(item)

    def _next_item(self) -> Item | None:
        if self._stream is None:
            raise FailedPreconditionError(
                "GetNext() failed because the iterator has not been initialized. Run its initializer first"
            )
        if self._request is None and seconds_left() is not None:
            self._request = _Request(self._stream)
        if request := self._request:
            _take(request.done)
            self._request = None
        try:
            return request.item() if request else next(self._stream, None)
        except BaseException:  # It has ended every generator on its way, and that must not pass for the end.
            self._stream = _aborted()
            raise

    def close(self) -> None:
        if self._lock.acquire(timeout=PATIENCE):
            try:
                self._replace(None)
            finally:
                self._lock.release()


@host_op("Iterator")
def open_iterator(host: Host, *, name: str) -> Array:
    """Without a name it is a new one each time, which lives as long as its handle does."""
    if not name:
        return handle(Iterator(f"anonymous:{next(_anonymous)}"))
    return handle(host.resource(f"iterator:{name}", lambda: Iterator(name)))


@host_op("IteratorIsStarted")
def is_started(host: Host, iterator: Array) -> Array:
    return np.array(opened(iterator, Iterator).is_started)


@host_op("MakeIterator")
def make_iterator(host: Host, dataset: Array, iterator: Array, *, starts_over: bool) -> None:
    opened(iterator, Iterator).start(as_dataset(dataset), starts_over)


@host_op("IteratorGetNext")
def get_next(host: Host, iterator: Array) -> Element:
    if (element := opened(iterator, Iterator).next()) is None:
        raise OutOfRangeError("End of sequence")
    return element


@host_op("IteratorTakeOne")
def take_one(host: Host, iterator: Array) -> tuple[Array, Array]:
    """Whether there is a next element, and a dataset of just that one."""
    element = opened(iterator, Iterator).next()
    return np.array(element is not None), handle(listed(lambda: [element] if element else []))


@host_op("IteratorToStringHandle")
def to_string(host: Host, reference: Array) -> bytes:
    iterator = opened(reference, Iterator)
    host.resource(f"iterator:{iterator.name}", lambda: iterator)
    return as_bytes(iterator.name)


@host_op("IteratorFromStringHandle")
def from_string(host: Host, string: Array) -> Array:
    name = as_text(scalar(string, "string_handle"))
    iterator: Iterator | None = host.resources.get(f"iterator:{name}")
    if iterator is None:
        raise NotFoundError(f"This session has no iterator with the handle {name!r}. Run `string_handle()` for one")
    return handle(iterator)


@host_op("DatasetToSingleElement")
def single_element(host: Host, dataset: Array) -> Element:
    elements = list(map(succeeded, itertools.islice(as_dataset(dataset)(), 2)))
    if len(elements) != 1:
        raise InvalidArgumentError("Dataset had more than one element." if elements else "Dataset was empty.")
    return elements[0]


@host_op("DatasetToPairs")
def to_pairs(host: Host, dataset: Array, *, held: tuple[DType, DType]) -> tuple[Array, ...]:
    """All the keys, and all the values."""
    elements, expected = list(map(succeeded, as_dataset(dataset)())), [(dtype.numpy, ()) for dtype in held]
    if any([(part.dtype, part.shape) for part in element] != expected for element in elements):
        key, value = (dtype.name for dtype in held)
        raise InvalidArgumentError(f"A dataset that fills this table must give pairs of scalars: {key} and {value}")
    return tuple(vector((element[side].item() for element in elements), dtype) for side, dtype in enumerate(held))
