"""Graphs in files: a GraphDef alone, or a MetaGraph, which adds collections and a Saver."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from google.protobuf import text_format

from tflower.compiler.frontend.graph import Graph, Operation, Tensor, get_default_graph
from tflower.compiler.frontend.model_files.detection import parse_model_file
from tflower.runtime import protos
from tflower.runtime.errors import UnimplementedError
from tflower.runtime.formats.tensors import as_bytes
from tflower.runtime.os import files, folders
from tflower.v1.framework.graph_defs import import_graph_def
from tflower.v1.framework.graphs import GraphKeys
from tflower.v1.state.variables import Variable
from tflower.v1.train.coordination import QueueRunner

_VARIABLE_KEYS = (
    GraphKeys.GLOBAL_VARIABLES,
    GraphKeys.LOCAL_VARIABLES,
    GraphKeys.MODEL_VARIABLES,
    GraphKeys.MOVING_AVERAGE_VARIABLES,
    GraphKeys.TRAINABLE_VARIABLES,
    GraphKeys.GLOBAL_STEP,
    GraphKeys.METRIC_VARIABLES,
)
_CONTEXT_KEYS = ("cond_context", "while_context")  # TensorFlow's notes on control flow that is structured here.


def _write(path: str, message: Any, as_text: bool) -> None:
    folders.make_folders(os.path.dirname(path))
    with files.write_atomically(path) as file:
        file.write(text_format.MessageToString(message).encode() if as_text else message.SerializeToString())


def write_graph(graph_or_graph_def: Any, logdir: Any, name: str, as_text: bool = True) -> str:
    graph_def = graph_or_graph_def.as_graph_def() if isinstance(graph_or_graph_def, Graph) else graph_or_graph_def
    _write(path := os.path.join(logdir, name), graph_def, as_text)
    return path


def _encode(key: str, items: list[Any]) -> protos.CollectionDef | None:
    """None for a collection of other objects, which a file cannot hold."""
    kinds: tuple[tuple[str, Any, Callable[[Any], Any]], ...] = (
        ("bytes_list", Variable if key in _VARIABLE_KEYS else (), lambda v: v.to_proto().SerializeToString()),
        ("bytes_list", QueueRunner, lambda runner: runner.to_proto().SerializeToString()),
        ("node_list", Variable | Tensor | Operation, lambda item: item.name),
        ("bytes_list", str | bytes, as_bytes),
        ("int64_list", int, int),
        ("float_list", float, float),
    )
    for kind, types, encode in kinds:
        if items and all(isinstance(item, types) for item in items):
            return protos.CollectionDef(**{kind: {"value": list(map(encode, items))}})
    return None


def export_meta_graph(
    filename: Any = None,
    meta_info_def: Any = None,
    graph_def: protos.GraphDef | None = None,
    saver_def: protos.SaverDef | None = None,
    collection_list: Iterable[str] | None = None,
    as_text: bool = False,
    graph: Graph | None = None,
    export_scope: str | None = None,
    clear_devices: bool = False,
    clear_extraneous_savers: bool = False,
    strip_default_attrs: bool = False,
    save_debug_info: bool = False,
) -> protos.MetaGraphDef:
    if export_scope:
        raise UnimplementedError("A MetaGraph holds the whole graph. For a part, pass what extract_sub_graph gives")
    graph = graph or get_default_graph()
    keys = graph.get_all_collection_keys() if collection_list is None else collection_list
    collections = {key: encoded for key in keys if (encoded := _encode(key, graph.get_collection(key))) is not None}
    meta_graph = protos.MetaGraphDef(
        meta_info_def=meta_info_def,
        graph_def=graph_def or graph.as_graph_def(add_shapes=True),
        saver_def=saver_def,
        collection_def=collections,
    )
    for node in meta_graph.graph_def.node if clear_devices else ():
        node.ClearField("device")
    if filename is not None:
        _write(os.fsdecode(filename), meta_graph, as_text)
    return meta_graph


def import_into_default_graph(
    source: Any, scope: str | None, input_map: Mapping[str, Tensor] | None
) -> protos.SaverDef | None:
    """Add the nodes and collections of a MetaGraph or its file, and return its Saver's names as they are now."""
    meta_graph = source if isinstance(source, protos.MetaGraphDef) else parse_model_file(os.fsdecode(source))
    if not isinstance(meta_graph, protos.MetaGraphDef):
        raise ValueError(f"'{source}' holds a {type(meta_graph).__name__}, not a MetaGraphDef")
    graph = get_default_graph()
    with graph.name_scope(scope) as prefix:
        import_graph_def(meta_graph.graph_def, input_map, name=prefix)

    def renamed(name: str) -> str:
        return name and prefix + name

    variables: dict[str, Variable] = {}  # Several collections list the same one.

    def variable(serialized: bytes) -> Variable:
        definition = protos.VariableDef.FromString(serialized)
        for field in ("variable_name", "initializer_name", "snapshot_name", "initial_value_name"):
            setattr(definition, field, renamed(getattr(definition, field)))
        if definition.HasField("save_slice_info_def"):
            definition.save_slice_info_def.full_name = renamed(definition.save_slice_info_def.full_name)
        return variables.setdefault(definition.variable_name, Variable.from_proto(definition))

    for key, collection in sorted(meta_graph.collection_def.items()):
        kind = collection.WhichOneof("kind")
        for item in getattr(collection, kind).value if kind and key not in _CONTEXT_KEYS else ():
            if kind == "bytes_list" and key == GraphKeys.QUEUE_RUNNERS:
                graph.add_to_collection(key, QueueRunner.from_proto(protos.QueueRunnerDef.FromString(item), prefix))
            elif kind != "node_list":
                graph.add_to_collection(key, variable(item) if key in _VARIABLE_KEYS else item)
            elif renamed(item).partition(":")[0] in graph.nodes:
                graph.add_to_collection(key, graph.as_graph_element(renamed(item)))
    if not meta_graph.saver_def.restore_op_name:
        return None
    saver_def = protos.SaverDef.FromString(meta_graph.saver_def.SerializeToString())
    for field in ("filename_tensor_name", "save_tensor_name", "restore_op_name"):
        setattr(saver_def, field, renamed(getattr(saver_def, field)))
    return saver_def
