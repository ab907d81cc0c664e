"""`tflower.jit`: a Python function of `tflower.v1` ops, compiled and called with NumPy arrays."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Graph, Operation, Tensor, TensorLike, convert_to_tensor
from tflower.compiler.frontend.graph.conversion import as_array
from tflower.compiler.frontend.translation.translate import to_module
from tflower.compiler.ir.nodes import Module
from tflower.driver.executable import Executable, State
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import OpError
from tflower.runtime.native.calling import Switched
from tflower.runtime.os.forking import renewed_lock
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import GraphKeys, placeholder
from tflower.v1.framework.script_ops import py_funcs
from tflower.v1.sessions.steps import blame
from tflower.v1.state.variable_scopes import AUTO_REUSE, get_variable_scope, variable_scope


class _Trace(Executable):
    """A call that its native entry refuses may need another trace, so it goes back to the function's `route`."""

    def __init__(self, module: Module, state: State, options: Any, structure: Any, route: Callable[..., Any]) -> None:
        self.structure, self.route = structure, route
        items = structure if type(structure) is tuple else [structure]
        self.is_direct = all(isinstance(item, Tensor) for item in items)  # Whether results need no packing.
        super().__init__(module, state, options, unwrap=isinstance(structure, Tensor))

    def _dispatch(self, *values: Any) -> Any:
        return self.route(*values)

    def run(self, arrays: Sequence[Array]) -> Any:
        results = super()._dispatch(*arrays)
        if self.is_direct:
            return results
        found = iter(results)
        return nest.map_structure(lambda leaf: next(found) if isinstance(leaf, Tensor) else None, self.structure)


class Jitted(Switched):
    """A call goes to the native entry used last, so one that fits it runs no Python."""

    def __init__(self, function: Callable[..., Any], options: Any = None, precision: str = "exact") -> None:
        functools.update_wrapper(self, function)
        self._function, self._options = function, options
        self._graph, self._state = Graph(), State(py_funcs, precision=precision)
        self._traces: dict[Hashable, _Trace | None] = {}  # None where the function needs to know the sizes.
        self._initialized: set[Operation] = set()
        self._lock = renewed_lock()
        self._switch_to(self._route)

    def _route(self, *values: Any) -> Any:
        if any(isinstance(value, TensorLike) for value in values):
            return self._function(*values)
        arrays = [x if type(x) is np.ndarray and x.dtype.kind not in "SU" else as_array(x) for x in values]
        trace = self._trace_for(arrays)
        try:
            results = trace.run(arrays)
        except OpError as error:
            blame(error, self._graph)
            raise
        self._switch_to(trace.__call__ if trace.is_direct else self._route)
        return results

    def _trace_for(self, arrays: Sequence[Array]) -> _Trace:
        """One trace serves all sizes, unless the function cannot be traced without knowing them."""
        ranked = tuple((x.dtype, (None,) * x.ndim) for x in arrays)
        with self._lock:
            if ranked not in self._traces:
                try:
                    self._traces[ranked] = self._trace(ranked)
                except (TypeError, ValueError):
                    if not any(x.ndim for x in arrays):
                        raise
                    self._traces[ranked] = None
            sized = tuple((x.dtype, x.shape) for x in arrays)
            trace = self._traces[ranked] or self._traces.get(sized)
            if trace is None:
                trace = self._traces[sized] = self._trace(sized)
            return trace

    def _trace(self, types: Sequence[tuple[Any, Any]]) -> _Trace:
        names = _parameter_names(self._function, len(types))
        with self._graph.as_default():
            feeds = [placeholder(dtypes.as_dtype(dtype), shape, name) for (dtype, shape), name in zip(types, names)]
            with variable_scope(get_variable_scope(), reuse=AUTO_REUSE):
                structure = nest.map_structure(_as_result, self._function(*feeds))
        self._initialize()
        leaves = nest.flatten(structure)
        fetches = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        targets = [leaf for leaf in leaves if isinstance(leaf, Operation)]
        module = to_module(self._graph, feeds, fetches, targets)
        return _Trace(module, self._state, self._options, structure, self._route)

    def _initialize(self) -> None:
        """Variables and tables that a trace made are initialised once, and keep their values between calls."""
        keys = GraphKeys.GLOBAL_VARIABLES, GraphKeys.LOCAL_VARIABLES
        ops = [variable.initializer for key in keys for variable in self._graph.get_collection(key)]
        ops += self._graph.get_collection(GraphKeys.TABLE_INITIALIZERS)
        if ops := [op for op in ops if op not in self._initialized]:
            Executable(to_module(self._graph, (), (), ops), self._state, self._options)()
            self._initialized.update(ops)


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    bound = inspect.signature(function).bind(*range(count)).arguments
    names = [name for name, value in bound.items() for _ in nest.flatten(value)]
    return [name if name.isascii() and name[0].isalpha() else "argument" for name in names]


def _as_result(leaf: Any) -> Any:
    return leaf if leaf is None or isinstance(leaf, Operation) else convert_to_tensor(leaf)


def jit(function: Callable[..., Any] | None = None, /, *, options: Any = None, precision: str = "exact") -> Any:
    """Compile a function of `tflower.v1` ops. The result takes NumPy arrays or numbers, by position.

    The function is traced once for each combination of dtypes and ranks. Called with tensors, it just builds its ops.
    """
    if function is None:
        return functools.partial(jit, options=options, precision=precision)
    return Jitted(function, options, precision)
