"""Which of a stored model's variables training should change: its weights, but not its moving averages or counters."""

from google.protobuf.message import DecodeError

from tflower.compiler.frontend.model_files.objects import bound_tensors
from tflower.runtime import protos
from tflower.runtime.errors import DataLossError


def trainable_nodes(meta_graph: protos.MetaGraphDef) -> frozenset[str] | None:
    """The names of their nodes. None if the model does not say."""
    if meta_graph.HasField("object_graph_def"):
        return _by_objects(meta_graph)
    collections = meta_graph.collection_def
    if "trainable_variables" not in collections:
        return frozenset() if "variables" in collections else None
    listed = collections["trainable_variables"]
    try:
        names = [protos.VariableDef.FromString(item).variable_name for item in listed.bytes_list.value]
    except (DecodeError, UnicodeDecodeError):
        raise DataLossError("The model's list of trainable variables is damaged") from None
    return frozenset(name.partition(":")[0] for name in (*names, *listed.node_list.value))


def _by_objects(meta_graph: protos.MetaGraphDef) -> frozenset[str]:
    trainable = {number for number, saved in enumerate(meta_graph.object_graph_def.nodes) if saved.variable.trainable}
    return frozenset(name for name, number in bound_tensors(meta_graph) if number in trainable)
