"""The host's objects as the 64-bit handles that native code moves about. In a library of version 1, strings too."""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, Token

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.os.forking import renewed_lock

_RUN: ContextVar[list[object] | None] = ContextVar("objects of the run", default=None)
_LEAST_COLLECTED = 1 << 18
"""Bytes of new objects that are worth a look through the variables."""


class Objects:
    """A negative handle belongs to one run. The others belong to this table, and 0 is the empty string.

    A constant stays in the table. Any other object is dropped once it is not `in_variables` and no run could have it.
    """

    def __init__(self, in_variables: Callable[[], Iterable[int]] = tuple) -> None:
        self._in_variables = in_variables
        self._kept: dict[int, object] = {0: b""}
        self._handles: dict[object, int] = {b"": 0}  # By a string's value, and by any other object's id.
        self._numbers = itertools.count(1)
        self._constants = {0}
        self._users = 0
        self._room = _LEAST_COLLECTED  # The bytes that may be added before the next collection.
        self._lock = renewed_lock()

    def begin_run(self, keeps: bool) -> Token[list[object] | None]:
        """The objects that this thread meets until `end_run` are then forgotten, unless the run `keeps` them."""
        return _RUN.set(None if keeps else [])

    end_run = _RUN.reset

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """For work that may have handles on their way into a variable, or out of one."""
        with self._lock:
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._room < 0 and not self._users:
                    self._collect()

    def _collect(self) -> None:
        live = self._constants.union(self._in_variables())
        self._handles = {key: handle for key, handle in self._handles.items() if handle in live}
        self._kept = {handle: thing for handle, thing in self._kept.items() if handle in live}
        self._room = _LEAST_COLLECTED + sum(map(sys.getsizeof, self._kept.values()))

    def keep(self, array: Array, *, is_constant: bool = False) -> Array:
        handles = []
        with self._lock:
            for thing in array.flat:
                key = thing if isinstance(thing, bytes) else id(thing)
                if key not in self._handles:
                    self._kept[handle := next(self._numbers)] = thing
                    self._handles[key] = handle
                    self._room -= sys.getsizeof(thing)
                handles.append(self._handles[key])
            if is_constant:
                self._constants.update(handles)
        return np.array(handles, np.int64).reshape(array.shape)

    def to_handles(self, array: Array) -> Array:
        met = _RUN.get()
        if met is None:
            return self.keep(array)
        if not array.ndim:  # Most are scalars, and an input pipeline meets several for each element.
            met.append(array.item())
            return np.array(-len(met))
        met.extend(array.flat)
        return np.arange(array.size - len(met) - 1, -len(met) - 1, -1).reshape(array.shape)

    def from_handles(self, handles: Array) -> Array:
        met, kept = _RUN.get() or [], self._kept
        if not handles.ndim:
            scalar, handle = np.empty((), object), handles.item()
            scalar[()] = kept[handle] if handle >= 0 else met[~handle]
            return scalar

        found = [kept[handle] if handle >= 0 else met[~handle] for handle in handles.ravel().tolist()]
        return np.fromiter(found, object, len(found)).reshape(handles.shape)
