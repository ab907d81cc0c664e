"""The graph of Python objects that TensorFlow 2 saves beside a model's ops."""

import re
from collections.abc import Iterator

from tflower.runtime import protos
from tflower.runtime.errors import DataLossError

_SEPARATOR = re.compile(r"[./]|$")


def saved_object(objects: protos.SavedObjectGraph, number: int) -> protos.SavedObject:
    if not 0 <= number < len(objects.nodes):
        raise DataLossError(f"The model's graph of objects is damaged: it has no object {number}")
    return objects.nodes[number]


def children(objects: protos.SavedObjectGraph, number: int) -> dict[str, int]:
    return {child.local_name: child.node_id for child in saved_object(objects, number).children}


def find_object(objects: protos.SavedObjectGraph, path: str) -> int | None:
    """`path` has the names of attributes, from the root down, with dots or slashes between them."""
    number, start = 0, 0
    while objects.nodes and start < len(path):
        named = children(objects, number)
        fitting = [n for n in named if path.startswith(n, start) and _SEPARATOR.match(path, start + len(n))]
        if not fitting:
            return None
        name = max(fitting, key=len)  # A dictionary's key may hold a dot.
        number, start = named[name], start + len(name) + 1
    return number if objects.nodes else None


def bound_tensors(meta_graph: protos.MetaGraphDef) -> Iterator[tuple[str, int]]:
    """Tensors of the top-level graph, each with the object that it stands for.

    The call of a saved function ends with the objects that the function has captured.
    """
    functions = meta_graph.object_graph_def.concrete_functions
    for node in meta_graph.graph_def.node:
        if "f" in node.attr and (callee := node.attr["f"].func.name) in functions:
            operands = [name.removesuffix(":0") for name in node.input if not name.startswith("^")]
            yield from zip(reversed(operands), reversed(functions[callee].bound_inputs))
