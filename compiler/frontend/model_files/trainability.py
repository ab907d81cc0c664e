"""Which of a stored model's variables training should change: its weights, but not its moving averages or counters."""

from google.protobuf.message import DecodeError

from tflower.runtime import protos
from tflower.runtime.errors import DataLossError


def trainable_nodes(meta_graph: protos.MetaGraphDef) -> frozenset[str] | None:
    """The names of their nodes. None if the model does not say."""
    if meta_graph.HasField("object_graph_def"):
        return _by_objects(meta_graph.object_graph_def, meta_graph.graph_def)
    collections = meta_graph.collection_def
    if "trainable_variables" not in collections:
        return frozenset() if "variables" in collections else None
    listed = collections["trainable_variables"]
    try:
        names = [protos.VariableDef.FromString(item).variable_name for item in listed.bytes_list.value]
    except (DecodeError, UnicodeDecodeError):
        raise DataLossError("The model's list of trainable variables is damaged") from None
    return frozenset(name.partition(":")[0] for name in (*names, *listed.node_list.value))


def _by_objects(objects: protos.SavedObjectGraph, graph_def: protos.GraphDef) -> frozenset[str]:
    """The call of a signature ends with the nodes of the objects that its function has bound."""
    trainable = {number for number, saved in enumerate(objects.nodes) if saved.variable.trainable}
    found: set[str] = set()
    for node in graph_def.node:
        if "f" in node.attr and (callee := node.attr["f"].func.name) in objects.concrete_functions:
            operands = [name for name in node.input if not name.startswith("^")]
            pairs = zip(reversed(operands), reversed(objects.concrete_functions[callee].bound_inputs))
            found.update(name.partition(":")[0] for name, number in pairs if number in trainable)
    return frozenset(found)
