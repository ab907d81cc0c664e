"""Strings and the host's objects as the 64-bit handles that native code moves about."""

from contextvars import ContextVar, Token

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.forking import renewed_lock

_RUN: ContextVar[list[object] | None] = ContextVar("objects of the run", default=None)


class Objects:
    """Handles from 0 up last as long as this table, and 0 is the empty string. Negative ones belong to a run."""

    def __init__(self) -> None:
        self._kept: list[object] = [b""]
        self._handles: dict[object, int] = {b"": 0}
        self._lock = renewed_lock()

    def begin_run(self, keeps: bool) -> Token[list[object] | None]:
        """The objects that this thread meets until `end_run` are then forgotten, unless the run `keeps` them."""
        return _RUN.set(None if keeps else [])

    end_run = _RUN.reset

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
        things = [kept[handle] if handle >= 0 else met[~handle] for handle in handles.ravel().tolist()]
        return np.fromiter(things, object, handles.size).reshape(handles.shape)
