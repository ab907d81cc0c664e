"""Iterators: a session's place in a dataset."""

import itertools
import threading

import numpy as np

from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import (
    AbortedError,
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
from tflower.runtime.host.data.streams import Dataset, Element, Stream, as_dataset, succeeded

_anonymous = itertools.count()


def _aborted() -> Stream:
    while True:
        yield AbortedError("The iterator was interrupted in the middle of an element. Initialize it again")


class Iterator:
    def __init__(self, name: str) -> None:
        self.name = name
        self._stream: Stream | None = None
        self._lock = threading.Lock()

    @property
    def is_started(self) -> bool:
        return self._stream is not None

    def start(self, dataset: Dataset, starts_over: bool) -> None:
        with self._lock:
            if starts_over or not self.is_started:
                self._replace(dataset())

    def _replace(self, stream: Stream | None) -> None:
        old, self._stream = self._stream, stream
        if old is not None:
            old.close()

    def next(self) -> Element | None:
        """None at the end."""
        with self._lock:
            if self._stream is None:
                raise FailedPreconditionError(
                    "GetNext() failed because the iterator has not been initialized. Run its initializer first"
                )
            try:
                item = next(self._stream, None)
            except BaseException:  # It has ended every generator on its way, and that must not pass for the end.
                self._stream = _aborted()
                raise
        return None if item is None else succeeded(item)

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
