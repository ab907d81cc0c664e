"""TensorFlow's graphs: building them, reading and writing them, and translating them to IR."""

from tflower.compiler.frontend.graph import operators
from tflower.compiler.frontend.graph.building import build, raw
from tflower.compiler.frontend.graph.conversion import constant, convert_to_tensor
from tflower.compiler.frontend.graph.functions import FunctionGraph
from tflower.compiler.frontend.graph.graphs import Graph, get_default_graph, init_scope, name_scope
from tflower.compiler.frontend.graph.inference import constant_value
from tflower.compiler.frontend.graph.operations import Operation
from tflower.compiler.frontend.graph.shapes import Dimension, TensorShape
from tflower.compiler.frontend.graph.tensors import Tensor, TensorLike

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
