"""Python functions of elements, traced into the graph functions that dataset ops hold."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tflower.compiler.frontend.graph import FunctionGraph, Operation, Tensor, get_default_graph, raw
from tflower.compiler.frontend.graph.exporting import digest, function_to_def
from tflower.runtime import dtypes
from tflower.v1.data import structure
from tflower.v1.framework import nest
from tflower.v1.function import CopyingGraph


class Traced(NamedTuple):
    function: FunctionGraph
    captured: list[Tensor]
    specs: Any  # Of what it returns.


class _ElementGraph(FunctionGraph):
    clears_arrays = False

    def capture(self, tensor: Tensor) -> Tensor:
        """An op cannot pass a reference on to its function, which therefore opens the variable again by its name."""
        variable = tensor.op
        if variable.type != "VariableV2" or not self.is_inside(tensor.graph):
            return super().capture(tensor)
        name = variable.attribute("shared_name") or variable.qualified_name
        with self.as_default():
            opened: Tensor = raw.VariableV2(dtype=tensor.dtype, shape=tensor.shape, shared_name=name)
        return opened


class _FactoryGraph(CopyingGraph):
    def holds_state(self, op: Operation) -> bool:
        """A dataset may be made anew, but a variable or a table would have to be initialized first."""
        return any(tensor.dtype.is_ref or tensor.dtype is dtypes.resource for tensor in op.outputs)


def _stem(purpose: str) -> str:
    """No two are alike in one graph, as random ops keep their state under their function's name."""
    graph = get_default_graph().outermost
    with graph.name_scope(None):
        return re.sub(r"\W", "_", graph.unique_name(f"Dataset_{purpose}"))


def _finished(function: FunctionGraph) -> FunctionGraph:
    function.name += f"_{digest(function_to_def(function))}"
    get_default_graph().library.add(function)
    return function


def trace(purpose: str, func: Callable[..., Any], parameters: Sequence[Any]) -> Traced:
    """`parameters` are the specs of the function's arguments."""
    if not callable(func):
        raise TypeError(f"The function given to `{purpose}` must be callable, but is {func!r}")
    function = _ElementGraph(_stem(purpose), get_default_graph())
    with function.as_default():
        carriers = (spec.carrier for spec in nest.flatten(parameters))
        tensors = [function.parameter(dtype, shape.sizes) for dtype, shape in carriers]
        returned = func(*structure.unpack(list(parameters), tensors))
        try:
            element = structure.normalized(tuple(returned) if isinstance(returned, list) else returned)
        except (TypeError, ValueError) as error:
            raise TypeError(f"Unsupported return value from the function given to `{purpose}`: {error}") from None
        specs = structure.specs_of(element)
        function.outputs = [function.capture(tensor) for tensor in structure.pack(specs, element)]
    return Traced(_finished(function), list(function.captures), specs)


def spread(specs: Any) -> Sequence[Any]:
    """A plain tuple's components are a function's arguments; any other element is one argument."""
    return specs if type(specs) is tuple else [specs]


def factory(dataset: Tensor) -> FunctionGraph:
    """A function without arguments that makes the dataset."""
    function = _FactoryGraph(_stem("factory"), get_default_graph())
    try:
        function.outputs = [function.capture(dataset)]
    except ValueError as error:
        raise ValueError(f"Failed to create a one-shot iterator: {error} Use make_initializable_iterator.") from None
    return _finished(function)
