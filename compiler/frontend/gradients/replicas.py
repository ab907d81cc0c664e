"""Copies of functions that differentiation is free to change."""

from tflower.compiler.frontend.graph import FunctionGraph, Graph, Operation, Tensor
from tflower.compiler.frontend.graph.functional import in_dependency_order, inline
from tflower.compiler.frontend.graph.signatures import PARAMETER


class Replica(FunctionGraph):
    """Has the ops of `source`, with parameters for all its inputs."""

    def __init__(self, name: str, source: FunctionGraph, outer: Graph | None = None) -> None:
        super().__init__(name, outer, is_branch=source.is_branch and outer is not None)
        self.source = source
        self.keeps_effects, self.attrs = source.keeps_effects, dict(source.attrs)
        for original in source.inputs:
            self.parameter(original.known_dtype, original.static_shape).declared_shape = original.declared_shape
        self.copies: dict[Tensor, Tensor] = {}
        with self.as_default():
            self.copies = dict(inline(source, self.parameters))
        self.outputs = [self.copies[tensor] for tensor in source.outputs]
        copied_ops = [op for op in self.get_operations() if op.type != PARAMETER]
        originals = [op for op in in_dependency_order(source.get_operations()) if op.type != PARAMETER]
        self.control_outputs = [copy for op, copy in zip(originals, copied_ops) if op in source.control_outputs]

    def stands_for(self, graph: Graph) -> bool:
        return graph is self or self.source.stands_for(graph)

    def capture(self, tensor: Tensor) -> Tensor:
        return super().capture(stand_in(self, tensor))


def stand_in(function: FunctionGraph, tensor: Tensor) -> Tensor:
    """A custom gradient's closure holds tensors of the function as it was written. This gives their copies."""
    if not isinstance(function, Replica):
        return tensor
    return function.copies.get(stand_in(function.source, tensor), tensor)


def own_function(op: Operation, function: FunctionGraph) -> FunctionGraph:
    """`function` itself if no other node has it, and else a copy."""
    if function.outer is op.graph and (function.is_branch or isinstance(function, Replica)):
        return function
    return Replica(f"{function.name}_forward", function, op.graph)
