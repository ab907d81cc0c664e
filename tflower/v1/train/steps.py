"""The global step."""

from typing import Any

from tflower.compiler.frontend.graph import Graph, get_default_graph
from tflower.runtime import dtypes
from tflower.v1.framework.graphs import GraphKeys, is_tensor
from tflower.v1.state import initializers
from tflower.v1.state.variable_scopes import get_variable
from tflower.v1.state.variables import Variable


def assert_global_step(global_step_tensor: Any) -> None:
    if not is_tensor(global_step_tensor) or not global_step_tensor.dtype.is_integer or global_step_tensor.shape.rank:
        raise TypeError(f"The global step must be an integer scalar, not {global_step_tensor!r}")


def get_global_step(graph: Graph | None = None) -> Any:
    """The variable in the collection of that name, or else the tensor of that name, or None."""
    graph = graph or get_default_graph()
    name = GraphKeys.GLOBAL_STEP
    variables = [variable for variable in graph.get_collection(GraphKeys.GLOBAL_VARIABLES) if variable.op.name == name]
    found = graph.get_collection(name) or variables or getattr(graph.nodes.get(name), "outputs", [])
    if found:
        assert_global_step(found[0])
    return found[0] if found else None


def create_global_step(graph: Graph | None = None) -> Variable:
    graph = graph or get_default_graph()
    if get_global_step(graph) is not None:
        raise ValueError('"global_step" already exists.')
    with graph.as_default():
        keys = [GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP]
        step: Variable = get_variable(GraphKeys.GLOBAL_STEP, [], dtypes.int64, initializers.zeros(), None, False, keys)
        return step


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    found = get_global_step(graph)
    return create_global_step(graph) if found is None else found


def global_step(sess: Any, global_step_tensor: Any) -> int:
    return int(sess.run(global_step_tensor))
