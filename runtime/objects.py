"""Strings and the host's objects as the 64-bit handles that native code moves about."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from tflower.runtime.dtypes import Array

_RUN: ContextVar[list[object] | None] = ContextVar("objects of the run", default=None)


class Objects:
    """Handles from 0 up last as long as this table, and 0 is the empty string. Negative ones belong to a run."""

    def __init__(self) -> None:
        self._kept: list[object] = [b""]
        self._handles: dict[object, int] = {b"": 0}
        self._lock = threading.Lock()

    @contextmanager
    def run(self, keeps: bool) -> Iterator[None]:
        """The objects that this thread meets inside are forgotten afterwards, unless the run `keeps` them."""
        token = _RUN.set(None if keeps else [])
        try:
            yield
        finally:
            _RUN.reset(token)

    def keep(self, array: Array) -> Array:
        handles = []
        with self._lock:
            for thing in array.flat:
                key = thing if isinstance(thing, bytes) else id(thing)
                if key not in self._handles:
                    self._handles[key] = len(self._kept)
                    self._kept.append(thing)
                handles.append(self._handles[key])
        return np.array(handles, np.int64).reshape(array.shape)

    def to_handles(self, array: Array) -> Array:
        met = _RUN.get()
        if met is None:
            return self.keep(array)
        met.extend(array.flat)
        return (~np.arange(len(met) - array.size, len(met))).reshape(array.shape)

    def from_handles(self, handles: Array) -> Array:
        met, kept = _RUN.get() or [], self._kept
        things = (kept[handle] if handle >= 0 else met[~handle] for handle in np.ravel(handles).tolist())
        return np.fromiter(things, object, handles.size).reshape(handles.shape)
