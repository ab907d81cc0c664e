"""`tflower.jit`: a Python function of `tflower.v1` ops, compiled and called with NumPy arrays."""

from __future__ import annotations

import functools
import inspect
import sys
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MethodType
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Graph, Operation, Tensor, TensorLike, TensorShape, convert_to_tensor
from tflower.compiler.frontend.graph.conversion import as_array
from tflower.compiler.frontend.graph.functional import in_dependency_order
from tflower.compiler.frontend.graph.liveness import Search, has_own_effect
from tflower.compiler.frontend.graph.shapes import StaticShape
from tflower.compiler.frontend.translation.translate import to_module
from tflower.compiler.ir.nodes import Module
from tflower.driver.executable import Executable, State
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import OpError
from tflower.runtime.native.calling import Switched
from tflower.runtime.os.forking import renewed_lock
from tflower.v1.framework import nest
from tflower.v1.framework.composites import Composite
from tflower.v1.framework.graphs import GraphKeys, placeholder
from tflower.v1.framework.script_ops import py_funcs
from tflower.v1.sessions.steps import blame
from tflower.v1.state.variable_scopes import AUTO_REUSE, get_variable_scope, variable_scope


class _SizeNeeded(BaseException):
    """Ends a trace in which Python looks at a size that was left unknown. `except Exception` must not catch it."""


class _GuardedShape(TensorShape):
    """A shape with unknown sizes, as the traced function sees it. Its rank and its known sizes are free to read."""

    def __init__(self, known: TensorShape) -> None:
        self._known = known

    @property
    def sizes(self) -> StaticShape:  # type: ignore[override]
        raise _SizeNeeded

    @property
    def rank(self) -> int | None:
        return self._known.rank

    ndims = rank

    def __len__(self) -> int:
        return len(self._known)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, key: Any) -> Any:
        part = self._known[key]
        if not (part.is_fully_defined() if isinstance(part, TensorShape) else part.value is not None):
            raise _SizeNeeded
        return part


class _TracedTensor(Tensor):
    def get_shape(self) -> TensorShape:
        """tflower's own functions allow for unknown sizes. The user's code may compare one, and go the wrong way."""
        shape, graph = TensorShape(self.static_shape), self.graph.outermost
        is_open = isinstance(graph, _TracedGraph) and graph.hides_sizes and not shape.is_fully_defined()
        if is_open and not sys._getframe(1).f_globals.get("__name__", "").startswith("tflower."):
            if not shape:
                raise _SizeNeeded
            return _GuardedShape(shape)
        return shape

    shape = property(get_shape)


class _TracedGraph(Graph):
    keeps_effects = in_program_order = True
    clears_arrays = False
    tensor_class = _TracedTensor
    hides_sizes = False  # Whether the trace in progress leaves some size of an argument unknown.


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


class _Workspace:
    """The graph that holds the traces, and the values of its variables."""

    def __init__(self, precision: str, threads: int | None) -> None:
        self.graph, self.state = _TracedGraph(), State(py_funcs, precision=precision, threads=threads)
        self.initialized: set[Operation] = set()
        self.lock = renewed_lock()


_OF_OBJECTS: dict[int, dict[Hashable, Any]] = {}
"""For each object by its address, as it need not have a hash: its methods, and the workspace that they share."""


class Jitted(Switched):
    """A call goes to the native entry used last, so one that fits it runs no Python."""

    def __init__(
        self, function: Callable[..., Any], options: Any = None, precision: str = "exact", threads: int | None = None
    ) -> None:
        functools.update_wrapper(self, function)
        self._function, self._options = function, options
        self._settings, self._workspace = (precision, threads), _Workspace(precision, threads)
        self._traces: dict[Hashable, _Trace | None] = {}  # None where the function needs to know more sizes.
        self._has_variables = False
        self._switch_to(self._route)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        """As a method, it has traces and variables for each object, which go when the object does."""
        if instance is None:
            return self
        if id(instance) not in _OF_OBJECTS:
            weakref.finalize(instance, _OF_OBJECTS.pop, id(instance), None)
        held = _OF_OBJECTS.setdefault(id(instance), {})
        if self not in held:
            method = Jitted(_weakly_bound(self._function, instance), self._options, *self._settings)
            method._workspace = held.setdefault(self._settings, method._workspace)
            held.setdefault(self, functools.wraps(self._function)(lambda _, *values: method(*values)))
        return MethodType(held[self], instance)

    def _route(self, *values: Any) -> Any:
        leaves = nest.flatten(values)
        if any(isinstance(leaf, TensorLike | Composite) for leaf in leaves):
            return self._function(*values)
        given = filter(_is_array, leaves)
        arrays = [x if type(x) is np.ndarray and x.dtype.kind not in "SU" else as_array(x) for x in given]
        trace = self._trace_for(values, arrays)
        try:
            results = trace.run(arrays)
        except OpError as error:
            blame(error, self._workspace.graph)
            raise
        self._switch_to(trace.__call__ if trace.is_direct and all(map(_is_array, values)) else self._route)
        return results

    def _trace_for(self, values: Sequence[Any], arrays: Sequence[Array]) -> _Trace:
        """The most general trace that the function allows: for all sizes, for all batch sizes, or for these shapes."""
        exact, constants = tuple(x.shape for x in arrays), _key(values)
        ranked = tuple((None,) * len(shape) for shape in exact)
        batched = tuple((None, *shape[1:]) if shape else () for shape in exact)
        with self._workspace.lock:
            for shapes in (shapes for shapes in (ranked, batched) if shapes != exact):
                if (constants, shapes) not in self._traces:
                    try:
                        self._traces[constants, shapes] = self._trace(values, arrays, shapes)
                    except (_SizeNeeded, TypeError, ValueError):
                        self._traces[constants, shapes] = None
                if (trace := self._traces[constants, shapes]) is not None:
                    return trace
            if (trace := self._traces.get((constants, exact))) is None:
                trace = self._traces[constants, exact] = self._trace(values, arrays, exact)
            return trace

    def _trace(self, values: Sequence[Any], arrays: Sequence[Array], shapes: Sequence[tuple[Any, ...]]) -> _Trace:
        graph = self._workspace.graph
        start = graph.version
        graph.hides_sizes = any(None in shape for shape in shapes)
        with graph.as_default():
            names = _array_names(self._function, values)
            feeds = [placeholder(x.dtype, shape, name) for x, shape, name in zip(arrays, shapes, names)]
            remaining = iter(feeds)
            arguments = nest.map_structure(lambda leaf: next(remaining) if _is_array(leaf) else leaf, values)
            with variable_scope(get_variable_scope(), reuse=AUTO_REUSE):
                structure = nest.map_structure(_as_result, self._function(*arguments))
        self._require_shared_variables(start)
        self._initialize()
        leaves, has_effect = nest.flatten(structure), Search(has_own_effect)
        once = set(in_dependency_order(self._workspace.initialized))
        effects = [op for op in graph.nodes.values() if op.id >= start and op not in once and has_effect(op)]
        fetches = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        targets = [leaf for leaf in leaves if isinstance(leaf, Operation)]
        module = to_module(graph, feeds, fetches, [*targets, *effects])
        return _Trace(module, self._workspace.state, self._options, structure, self._route)

    def _require_shared_variables(self, start: int) -> None:
        """A trace that made its variables anew would silently have a state of its own."""
        variables = self._workspace.graph.get_collection(GraphKeys.GLOBAL_VARIABLES)
        made = [variable.op.name for variable in variables if variable.op.id >= start]
        if made and self._has_variables:
            raise ValueError(
                f"These arguments need another trace of the function, which makes the new variables {made}. "
                "Name variables and layers, and use tf.get_variable, so that all traces share them."
            )

    def _initialize(self) -> None:
        """Variables and tables that a trace made are initialised once, and keep their values between calls."""
        graph, initialized = self._workspace.graph, self._workspace.initialized
        keys = GraphKeys.GLOBAL_VARIABLES, GraphKeys.LOCAL_VARIABLES
        ops = [variable.initializer for key in keys for variable in graph.get_collection(key)]
        ops += graph.get_collection(GraphKeys.TABLE_INITIALIZERS)
        if ops := [op for op in ops if op not in initialized]:
            Executable(to_module(graph, (), (), ops), self._workspace.state, self._options)()
            initialized.update(ops)
            self._has_variables = True


def _weakly_bound(function: Callable[..., Any], instance: Any) -> Callable[..., Any]:
    reference = weakref.ref(instance)

    def method(*values: Any) -> Any:
        return function(reference(), *values)

    method.__dict__["__signature__"] = inspect.signature(MethodType(function, instance))
    return method


def _is_array(value: Any) -> bool:
    return isinstance(value, memoryview) or hasattr(type(value), "__array__")


@dataclass(frozen=True)
class _Identity:
    """The key of an object that has no hash. It keeps the object alive, so that no other gets its address."""

    address: int
    value: Any = field(compare=False)


def _key(value: Any) -> tuple[Any, ...]:
    """All that a trace may depend on, but for the sizes of arrays. 1, 1.0 and True differ, and so do 0.0 and -0.0."""
    if _is_array(value):
        dtype = np.asarray(value).dtype
        return np.ndarray, object if dtype.kind in "OSU" else dtype
    if isinstance(value, Mapping):
        return type(value), *((name, _key(item)) for name, item in value.items())
    if nest.is_nested(value):
        return type(value), *map(_key, value)
    if isinstance(value, float | complex):
        return type(value), repr(value)
    if isinstance(value, set):
        return set, frozenset(value)
    return type(value), value if isinstance(value, Hashable) else _Identity(id(value), value)


def _array_names(function: Callable[..., Any], values: Sequence[Any]) -> list[str]:
    bound = inspect.signature(function).bind(*values).arguments
    names = [name for name, value in bound.items() for leaf in nest.flatten(value) if _is_array(leaf)]
    return [name if name.isascii() and name[0].isalpha() else "argument" for name in names]


def _as_result(leaf: Any) -> Any:
    return leaf if leaf is None or isinstance(leaf, Operation) else convert_to_tensor(leaf)


def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    options: Any = None,
    threads: int | None = None,
    precision: str = "exact",
) -> Any:
    """Compile a function of `tflower.v1` ops. The result takes its arguments by position.

    NumPy arrays and scalars become tensors. Other values stay as they are, and each gets a trace of its own, as under
    `tf.function`. Called with tensors, it just builds its ops.
    """
    if function is None:
        return functools.partial(jit, options=options, threads=threads, precision=precision)
    return Jitted(function, options, precision, threads)
