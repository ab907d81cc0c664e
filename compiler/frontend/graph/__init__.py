"""TensorFlow's graphs: building them, inferring their shapes, and writing them as GraphDefs."""

from tflower.compiler.frontend.graph import escapes, exporting, inference, operators
from tflower.compiler.frontend.graph.building import build, raw
from tflower.compiler.frontend.graph.contexts import init_scope, name_scope
from tflower.compiler.frontend.graph.conversion import constant, convert_to_tensor
from tflower.compiler.frontend.graph.graphs import (
    METHODS,
    FunctionGraph,
    Graph,
    Operation,
    Tensor,
    TensorLike,
    get_default_graph,
)
from tflower.compiler.frontend.graph.inference import constant_value
from tflower.compiler.frontend.graph.shapes import Dimension, TensorShape

__all__ = [
    "Dimension",
    "FunctionGraph",
    "Graph",
    "Operation",
    "Tensor",
    "TensorLike",
    "TensorShape",
    "build",
    "constant",
    "constant_value",
    "convert_to_tensor",
    "get_default_graph",
    "init_scope",
    "name_scope",
    "operators",
    "raw",
]

METHODS.operators = operators.OPERATORS
METHODS.check, METHODS.static_shape, METHODS.narrow = inference.check, inference.static_shape, inference.narrow
METHODS.node_to_def, METHODS.graph_to_def = exporting.node_to_def, exporting.graph_to_def
METHODS.escaped_tensor, METHODS.escaped_op = escapes.escaped_tensor, escapes.escaped_op
