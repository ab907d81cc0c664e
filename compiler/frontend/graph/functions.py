"""Graphs with parameters and results: functions, branches and loop bodies."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tflower.compiler.frontend.graph.graphs import Graph
from tflower.compiler.frontend.graph.operations import Operation
from tflower.compiler.frontend.graph.shapes import StaticShape
from tflower.compiler.frontend.graph.signatures import PARAMETER
from tflower.compiler.frontend.graph.tensors import Tensor
from tflower.runtime.dtypes import DType
from tflower.runtime.formats.attributes import FunctionRef, ShapeAttr


class FunctionGraph(Graph):
    """A tensor of an `outer` graph that its ops use is captured: it becomes one more input.

    A branch, which also serves as a loop's body or condition, belongs to one node of the outer graph. It shares
    that graph's names, and as in TensorFlow 1 only those of its ops run that the wanted results depend on.
    """

    building_function = True

    def __init__(self, name: str, outer: Graph | None = None, is_branch: bool = False) -> None:
        super().__init__()
        self.name = name
        self.reference: FunctionRef | None = None  # How nodes refer to it, once it is in a library.
        self.outer = outer
        self.is_branch = is_branch
        self.parameters: list[Tensor] = []
        self.captures: dict[Tensor, Tensor] = {}
        self.outputs: list[Tensor] = []
        self.control_outputs: list[Operation] = []  # These run whichever results are wanted.
        self.control_captures: list[Operation] = []  # The outer ops that some op of a branch waits for.
        self.output_names: list[str] = []
        self.description = ""
        self.attrs: dict[str, Any] = {}
        self.gradient_source: FunctionGraph | FunctionRef | None = None
        self.python_gradient: Callable[..., Any] | None = None
        self.keeps_effects = not is_branch or (outer is not None and outer.keeps_effects)
        if outer is not None:
            self.seed, self._collections = outer.seed, outer._collections
            self.scopes.gradients = outer.scopes.gradients
        if outer is not None and is_branch:
            self.library, self.kept, self._names = outer.library, outer.kept, outer._names
            self.scopes.name, self.scopes.devices = outer.scopes.name, outer.scopes.devices

    @property
    def prefix(self) -> str:  # type: ignore[override]
        return self.outer.prefix if self.outer and self.is_branch else f"{self.name}/"

    @property
    def outermost(self) -> Graph:
        return self.outer.outermost if self.outer else self

    @property
    def inputs(self) -> list[Tensor]:
        return [*self.parameters, *self.captures.values()]

    @property
    def result_names(self) -> list[str]:
        return self.output_names or [f"output_{position}" for position in range(len(self.outputs))]

    @property
    def gradient(self) -> FunctionGraph | None:
        """The function that stands in for the derived gradient."""
        return None if self.gradient_source is None else self.find_function(self.gradient_source)

    @gradient.setter
    def gradient(self, function: FunctionGraph | None) -> None:
        self.gradient_source = function

    @property
    def noinline(self) -> bool:
        return self.attrs.get("_noinline") is True

    def parameter(self, dtype: DType | None, shape: StaticShape = None, name: str = "argument") -> Tensor:
        """Add a parameter. `shape` is taken on trust; `set_shape` has one checked."""
        self.parameters.append(self._input(dtype, shape, name))
        return self.parameters[-1]

    def _input(self, dtype: DType | None, shape: StaticShape, name: str) -> Tensor:
        name = name[:-1] if name.endswith("/") else self.unique_name(name)
        op = Operation(self, PARAMETER, name, {"shape": ShapeAttr(shape)})
        op.add_outputs([dtype])
        return self.add(op).outputs[0]

    def is_inside(self, graph: Graph) -> bool:
        outer = self.outer
        while isinstance(outer, FunctionGraph) and not outer.stands_for(graph):
            outer = outer.outer
        return isinstance(outer, FunctionGraph) or outer is graph

    def stands_for(self, graph: Graph) -> bool:
        """Whether `capture` has a way to the tensors of `graph` that does not lead outwards."""
        return graph is self

    def capture(self, tensor: Tensor) -> Tensor:
        if not self.is_inside(tensor.graph):
            return super().capture(tensor)
        if tensor not in self.captures:
            self.captures[tensor] = self._input(tensor.known_dtype, None, "captured")
            self.captures[tensor].op.mirrored = tensor
        return self.captures[tensor]

    def _as_controls(self, item: Any) -> list[Operation]:
        op = getattr(item, "op", item)
        if self.outer and self.is_branch and isinstance(op, Operation) and op.graph is not self:
            self.control_captures += self.outer._as_controls(op)
            return []
        return super()._as_controls(item)

    def __repr__(self) -> str:
        return f"<function '{self.name}'>"
