"""From a GraphDef to a Graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from tflower.compiler.frontend.graph.graphs import Graph, Operation, Tensor
from tflower.compiler.frontend.graph_defs.reading import NodeReader
from tflower.compiler.frontend.graph_defs.stored_functions import store_functions
from tflower.runtime import protos
from tflower.runtime.collection import without_collection
from tflower.runtime.dtypes import Array


def graph_from_def(graph_def: protos.GraphDef, constants: Mapping[str, Array] | None = None) -> Graph:
    """A new graph. It refers to `graph_def`, which must not change afterwards.

    `constants` are the values of those Const nodes that do not hold their own.
    """
    graph = Graph()
    import_nodes(graph, graph_def, constants=constants)
    return graph


@without_collection()
def import_nodes(
    graph: Graph,
    graph_def: protos.GraphDef,
    rename: Callable[[str], str] = str,
    replacements: Mapping[str, Tensor | Operation] | None = None,
    constants: Mapping[str, Array] | None = None,
) -> dict[str, Operation]:
    """Add a GraphDef's nodes and functions, and return the ops by their old names.

    `replacements` take the place of inputs, spelled `node:0` or `^node`.
    """
    producer = graph_def.versions.producer or graph_def.version
    graph.producer = min(graph.producer, producer)
    store_functions(graph.library, graph_def.library, producer)
    return NodeReader(graph, producer, replacements or {}).read(graph_def.node, rename, constants)
