"""Graph functions: `Defun` defines one from Python, and `Declare` promises one, so that it can call itself."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tflower.compiler.frontend.graph import (
    FunctionGraph,
    Graph,
    Operation,
    Tensor,
    convert_to_tensor,
    get_default_graph,
)
from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.contexts import name_scope
from tflower.compiler.frontend.graph.exporting import digest, function_to_def, is_stateful
from tflower.compiler.frontend.graph.functional import call_op, copy_op, in_dependency_order
from tflower.runtime import dtypes, protos
from tflower.runtime.dtypes import DType
from tflower.runtime.formats.attributes import FunctionRef
from tflower.v1.framework.indexed_slices import with_slices

__all__ = ["Declare", "Defun", "get_extra_args", "get_extra_inputs"]


@dataclass(frozen=True)
class _Settings:
    func_name: str | None = None
    grad_func: Any = None
    python_grad_func: Callable[..., Any] | None = None
    out_names: Sequence[str] | None = None
    shape_func: Callable[[Operation], Sequence[Any]] | None = None
    capture_by_value: bool = False
    attrs: dict[str, Any] = field(default_factory=dict)


class Defun:
    """A decorator that makes a graph function. Without `input_types`, there is one for each set of dtypes it gets.

    Keywords: `func_name`, `grad_func`, `python_grad_func`, `out_names`, `shape_func`, `capture_by_value`, `noinline`.
    """

    def __init__(self, *input_types: Any, **keywords: Any) -> None:
        self._types = [dtypes.as_dtype(dtype) for dtype in input_types]
        attrs = {"_noinline": bool(keywords["noinline"])} if keywords.get("noinline") is not None else {}
        hints = [key for key in keywords if key.startswith("experimental_") or key == "_implements"]
        attrs |= {key: keywords.pop(key) for key in hints}
        for key in ("noinline", "compiled", "separate_compiled_gradients"):
            keywords.pop(key, None)
        _refuse_keywords([key for key in keywords if key not in _Settings.__dataclass_fields__ or key == "attrs"])
        self._settings = _Settings(attrs=attrs, **keywords)

    def __call__(self, func: Callable[..., Any]) -> DefinedFunction | OverloadedFunction:
        if not callable(func):
            raise ValueError(f"Function {func} must be a callable.")
        parameters = inspect.signature(func).parameters.values()
        if any(p.default is not p.empty or p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD) for p in parameters):
            raise ValueError("Functions with argument defaults or keywords arguments are not supported.")
        if not self._types and parameters:
            return OverloadedFunction(func, self._settings)
        return DefinedFunction(func, self._types, self._settings)


def _refuse_keywords(names: Sequence[str]) -> None:
    if names:
        raise ValueError(f"Unknown keyword arguments: {', '.join(names)}.")


def _argument_names(func: Callable[..., Any], count: int) -> list[str]:
    parameters = inspect.signature(func).parameters.values()
    named = [p.name for p in parameters if p.kind is not p.VAR_POSITIONAL]
    if count < len(named) or (count > len(named) and len(named) == len(parameters)):
        raise ValueError(f"The function has {len(named)} arguments, which does not match the {count} input types.")
    return named + [f"arg{position}" for position in range(len(named), count)]


def _convert_arguments(name: str, arguments: Sequence[Any], types: Sequence[DType]) -> list[Tensor]:
    if len(arguments) != len(types):
        raise ValueError(f"Expected number of arguments: {len(types)}, received: {len(arguments)}, in calling {name}")
    pairs = list(zip(arguments, types))
    tensors = [convert_to_tensor(x, dtype_hint=t, as_ref=t.is_ref or t is dtypes.resource) for x, t in pairs]
    for position, (tensor, dtype) in enumerate(zip(tensors, types)):
        if tensor.dtype.base_dtype is not dtype.base_dtype:
            raise ValueError(f"Argument {position} of {name} is {tensor.dtype.name}, but must be {dtype.name}")
    return tensors


def _results(op: Operation) -> Any:
    return tuple(op.outputs) if len(op.outputs) > 1 else op.outputs[0] if op.outputs else op


class CopyingGraph(FunctionGraph):
    """Computes outer tensors anew instead of taking them as inputs."""

    @cached_property
    def _copies(self) -> dict[Operation, Operation]:
        return {}

    def capture(self, tensor: Tensor) -> Tensor:
        if not self.is_inside(tensor.graph):
            return super().capture(tensor)
        copies = self._copies
        for op in in_dependency_order([tensor.op]):
            if op in copies:
                continue
            if op.mirrored is not None:
                copies[op] = self.capture(op.mirrored).op
                continue
            is_input = op.type in kinds.PLACEHOLDERS or op.type == kinds.PARAMETER
            if is_input or self.holds_state(op):
                what = "placeholder" if is_input else "stateful node"
                raise ValueError(f"Cannot capture a {what} (name:{op.name}, type:{op.type}) by value.")
            inputs = [self._copy_of(given) for given in op.inputs]
            self.library.absorb(op.graph.library)
            copies[op] = copy_op(
                op, self, self.unique_name(op.name), inputs, map(copies.__getitem__, op.control_inputs)
            )
        return self._copy_of(tensor)

    def holds_state(self, op: Operation) -> bool:
        return is_stateful(op)

    def _copy_of(self, tensor: Tensor) -> Tensor:
        source = tensor.op.mirrored
        return self._copies[tensor.op].outputs[tensor.value_index] if source is None else self._copy_of(source)


class DefinedFunction:
    """A function of fixed dtypes. Its body is traced when it is first needed."""

    def __init__(self, func: Callable[..., Any], types: Sequence[DType], settings: _Settings) -> None:
        self._func = func
        self._types = types
        self._settings = settings
        self._argument_names = _argument_names(func, len(types))
        self.__doc__ = func.__doc__

    @cached_property
    def _graph(self) -> FunctionGraph:
        settings = self._settings
        stem = re.sub(r"\W", "", getattr(self._func, "__name__", "function"), flags=re.ASCII).lstrip("_") or "function"
        kind = CopyingGraph if settings.capture_by_value else FunctionGraph
        graph = kind(settings.func_name or stem, get_default_graph())
        graph.description, graph.attrs = self._func.__doc__ or "", dict(settings.attrs)
        with graph.as_default():
            returned = self._func(*(graph.parameter(t, name=n) for t, n in zip(self._types, self._argument_names)))
            results = () if returned is None else returned if isinstance(returned, list | tuple) else [returned]
            if any(result is None for result in results):
                raise ValueError(f"Function {stem} can not return None.")
            graph.outputs = [graph.capture(convert_to_tensor(result)) for result in results]
        graph.output_names = list(settings.out_names or ())
        if settings.out_names is not None and len({*graph.output_names}) != len(graph.outputs):
            raise ValueError(f"out_names must give {len(graph.outputs)} different names, not {settings.out_names}")
        graph.python_gradient = settings.python_grad_func and with_slices(settings.python_grad_func)
        gradient = settings.grad_func
        if isinstance(gradient, OverloadedFunction):
            gradient = gradient.instantiate([tensor.dtype for tensor in graph.parameters + graph.outputs])
        graph.gradient = gradient and gradient._graph
        if not settings.func_name:
            definition = function_to_def(graph)
            definition.signature.summary = gradient.name if gradient else ""
            graph.name += f"_{digest(definition)}"
        return graph

    @property
    def name(self) -> str:
        return self._graph.name

    @cached_property
    def definition(self) -> protos.FunctionDef:
        return function_to_def(self._graph)

    @property
    def captured_inputs(self) -> list[Tensor]:
        return list(self._graph.captures)

    @property
    def declared_input_types(self) -> list[DType]:
        return list(self._types)

    @property
    def grad_func_name(self) -> str | None:
        gradient = self._graph.gradient
        return None if gradient is None else gradient.name

    @property
    def python_grad_func(self) -> Callable[..., Any] | None:
        return self._settings.python_grad_func

    @property
    def stateful_ops(self) -> list[tuple[str, str]]:
        return [(op.name, op.type) for op in self._graph.nodes.values() if is_stateful(op)]

    def add_to_graph(self, g: Graph) -> None:
        other = g.library.built.get(self.name, self._graph)
        if self._settings.func_name and other is not self._graph and function_to_def(other) != self.definition:
            raise ValueError(f"Another function is already defined with the name '{self.name}'")
        g.library.add(self._graph)

    def as_function(self, graph: Graph) -> FunctionGraph:
        """The value of an attribute that names this function."""
        self.add_to_graph(graph)
        return self._graph

    def __call__(self, *args: Any, name: str | None = None, noinline: bool | None = None, **keywords: Any) -> Any:
        _refuse_keywords(list(keywords))
        with name_scope(name, self.name.lstrip("_"), args) as scope:
            self.add_to_graph(get_default_graph())
            op = call_op(self._graph, _convert_arguments(self.name, args, self._types), scope)
        if self._settings.shape_func:
            shapes = self._settings.shape_func(op)
            if len(shapes) != len(op.outputs):
                raise ValueError(f"shape_func produced {len(shapes)} shapes for {len(op.outputs)} outputs")
            for tensor, shape in zip(op.outputs, shapes):
                tensor.set_shape(shape)
        return _results(op)


class OverloadedFunction:
    def __init__(self, func: Callable[..., Any], settings: _Settings) -> None:
        self._func = func
        self._settings = settings
        self._instances: dict[tuple[DType, ...], DefinedFunction] = {}
        self.__doc__ = func.__doc__

    def instantiate(self, input_types: Sequence[Any]) -> DefinedFunction:
        types = tuple(dtypes.as_dtype(dtype).base_dtype for dtype in input_types)
        if types not in self._instances:
            name = self._settings.func_name and "_".join([self._settings.func_name, *(dtype.short for dtype in types)])
            instance = DefinedFunction(self._func, types, replace(self._settings, func_name=name))
            if instance.captured_inputs:
                return instance  # What it captured ties it to the present graph.
            self._instances[types] = instance
        return self._instances[types]

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        tensors = [convert_to_tensor(argument) for argument in args]
        return self.instantiate([tensor.dtype for tensor in tensors])(*tensors, **keywords)


class Declare:
    """A function that a `Defun` with this `func_name` will define. An argument is a dtype or a (name, dtype) pair."""

    def __init__(self, func_name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self.name = func_name
        self._takes, self._gives = (
            [dtypes.as_dtype(item[1] if isinstance(item, tuple | list) else item) for item in side]
            for side in (inputs, outputs)
        )
        names = (item[0] if isinstance(item, tuple | list) else f"output_{i}" for i, item in enumerate(outputs))
        self._attrs = {"_output_names": tuple(names)}

    def as_function(self, graph: Graph) -> FunctionRef:
        return FunctionRef(self.name)

    def __call__(self, *args: Any, name: str | None = None, noinline: bool | None = None, **keywords: Any) -> Any:
        _refuse_keywords(list(keywords))
        with name_scope(name, self.name, args) as scope:
            tensors = [convert_to_tensor(argument) for argument in args]
            inputs, called = _convert_arguments(self.name, tensors, self._takes), FunctionRef(self.name)
            op = get_default_graph().create_op(
                self.name, inputs, self._gives, name=scope, attrs=self._attrs, called=called
            )
        return _results(op)


def get_extra_inputs() -> list[Tensor]:
    """Inside a function's body: the outer tensors that it has captured so far."""
    return list(getattr(get_default_graph(), "captures", {}))


def get_extra_args() -> list[Tensor]:
    """Inside a function's body: the tensors that stand for those it has captured."""
    return list(getattr(get_default_graph(), "captures", {}).values())
