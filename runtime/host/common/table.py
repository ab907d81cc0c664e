"""The table of host ops: Python functions that compiled code calls in the same way as `PyFunc`.

    @host_op("StringLength")
    def string_length(host: Host, strings: Array, *, unit: str) -> Array: ...

Operands arrive as arrays; strings and the host's own objects (dtype `resource`) as arrays of objects. The result is
an array, or a tuple of them, of the dtypes that the lowering asked for. Attributes are numbers, strings, DTypes and
tuples of them.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.errors import CancelledError, UnimplementedError
from tflower.runtime.os.forking import renewed_lock

Compiled = Callable[..., Sequence[Array]]
_Function = TypeVar("_Function", bound=Callable[..., Any])
_Resource = TypeVar("_Resource")

HOST_OPS: dict[str, Callable[..., Any]] = {}


@dataclass
class Host:
    """What the host ops of one model or session share."""

    compiler: Callable[[Hashable], Compiled] | None = None
    resources: dict[str, Any] = field(default_factory=dict)
    is_closed: bool = False
    _functions: dict[Hashable, Compiled] = field(default_factory=dict)
    _lock: threading.RLock = field(default_factory=renewed_lock)

    def function(self, module: Hashable) -> Compiled:
        """The entry of one of the compiler's modules, as native code that shares this host's state."""
        if module not in self._functions:
            if self.compiler is None:
                raise UnimplementedError("This op needs code compiled at run time, which a library cannot do")
            self._functions[module] = self.compiler(module)
        return self._functions[module]

    def resource(self, name: str, create: Callable[[], _Resource]) -> _Resource:
        """The table, iterator or queue of this name, made on first use."""
        with self._lock:
            if self.is_closed:
                raise closed_error()
            if name not in self.resources:
                self.resources[name] = create()
            found: _Resource = self.resources[name]
            return found

    def close(self) -> None:
        """Have the resources `cancel` whatever waits on them, and then `close` their threads and files."""
        with self._lock:
            resources, self.resources, self.is_closed = list(self.resources.values()), {}, True
        for step in ("cancel", "close"):
            for resource in resources:
                if hasattr(resource, step):
                    getattr(resource, step)()


def closed_error() -> CancelledError:
    return CancelledError("The session has been closed")


def host_op(name: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        HOST_OPS[name] = function
        return function

    return register


def handle(thing: object) -> Array:
    """An object as a scalar of dtype `resource`. `.item()` gives it back.

    The object must not keep its handle: the cycle collector cannot see into an array.
    """
    array = np.empty((), object)
    array[()] = thing
    return array


@host_op("Deferred")
def deferred(host: Host, *operands: Array, function: Hashable) -> Sequence[Array]:
    """Ops that could not be lowered until their operands' ranks or values were known."""
    return tuple(host.function(function)(*operands))
