"""What lasts from run to run."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any

from tflower.runtime.dtypes import Array, DType, as_dtype
from tflower.runtime.host.common.table import Host
from tflower.runtime.native.objects import Objects
from tflower.runtime.native.support import Support, Variable
from tflower.runtime.os.cores import thread_count
from tflower.runtime.os.forking import renewed_lock


class NativeState:
    """The variables, host resources and callbacks that the programs of one model or session share.

    `find_support` is called when the routines are first needed, since they may have to be compiled.
    """

    def __init__(
        self,
        find_support: Callable[[], Support],
        py_funcs: Mapping[str, Callable[..., Any]] | None = None,
        initial: Mapping[str, Array] | None = None,
        threads: int | None = None,
    ) -> None:
        self._find_support, self.threads, self.pool_size = find_support, threads, thread_count(threads)
        self.initial = dict(initial or {})  # The values of the variables that no program has bound yet.
        self.py_funcs = {} if py_funcs is None else py_funcs
        self.host = Host()
        weakref.finalize(self, self.host.close)  # The host's threads would keep it alive.
        variables: dict[str, Variable] = {}
        self._variables = variables
        self.objects = Objects(lambda: [handle for held in list(variables.values()) for handle in held.handles()])
        self._lock = renewed_lock()

    @property
    def support(self) -> Support:
        return self._find_support()

    def variable(self, name: str) -> Variable:
        with self._lock:
            if name not in self._variables:
                self._variables[name] = Variable(self.support)
                if name in self.initial:
                    self._write(self._variables[name], self.initial.pop(name))
            return self._variables[name]

    def names(self) -> list[str]:
        """Of the variables that have a first value, or that a program has bound."""
        with self._lock:
            return [*self.initial, *self._variables]

    def write(self, name: str, array: Array) -> None:
        self._write(self.variable(name), array)

    def _write(self, variable: Variable, array: Array) -> None:
        with self.objects.in_use():
            dtype = as_dtype(array.dtype)
            variable.write(self.objects.keep(array) if dtype in self.support.handled else array, dtype)

    def read(self, name: str, dtype: DType) -> Array | None:
        if name in self.initial:
            return self.initial[name].copy()
        with self.objects.in_use():
            array = self.variable(name).read(dtype)
            return self.objects.from_handles(array) if array is not None and dtype in self.support.handled else array

    def close(self) -> None:
        self.host.close()
        with self._lock:
            self._variables.clear()
