"""`tf.graph_util`: pruning and freezing GraphDefs."""

from collections.abc import Iterable, Sequence
from typing import Any

from tflower.compiler.frontend.graph import raw
from tflower.compiler.frontend.graph.conversion import constant_array
from tflower.compiler.frontend.graph_defs.reading import node_name
from tflower.compiler.frontend.model_files.restoration import VARIABLE_OPS
from tflower.runtime import dtypes, protos
from tflower.runtime.formats.attributes import encode_attr
from tflower.v1.framework.graph_defs import import_graph_def

__all__ = ["convert_variables_to_constants", "extract_sub_graph", "import_graph_def", "remove_training_nodes"]


def extract_sub_graph(graph_def: protos.GraphDef, dest_nodes: Sequence[str]) -> protos.GraphDef:
    """The nodes that `dest_nodes` depend on or are colocated with, in their old order."""
    if isinstance(dest_nodes, str):
        raise TypeError("dest_nodes must be an iterable of strings.")
    nodes = {node.name: node for node in graph_def.node}
    kept, pending = set(), list(dest_nodes)
    while pending:
        if (name := pending.pop()) not in nodes:
            raise ValueError(f"{name} is not in graph")
        if name not in kept:
            kept.add(name)
            pending += map(node_name, nodes[name].input)
            pending += (other for other in _colocated(nodes[name]) if other in nodes)
    chosen = [node for node in graph_def.node if node.name in kept]
    return protos.GraphDef(node=chosen, library=graph_def.library, versions=graph_def.versions)


def _colocated(node: protos.NodeDef) -> list[str]:
    return [place.decode().removeprefix("loc:@") for place in node.attr.get("_class", protos.AttrValue()).list.s]


def convert_variables_to_constants(
    sess: Any,
    input_graph_def: protos.GraphDef,
    output_node_names: Sequence[str],
    variable_names_whitelist: Iterable[str] | None = None,
    variable_names_blacklist: Iterable[str] | None = None,
) -> protos.GraphDef:
    """The part of a graph that the outputs need, with the session's values in place of its variables."""
    frozen = extract_sub_graph(input_graph_def, output_node_names)
    variables = {node.name: node for node in frozen.node if node.op in VARIABLE_OPS}
    names = set(variables if variable_names_whitelist is None else variable_names_whitelist)
    names = (names & variables.keys()) - set(variable_names_blacklist or ())
    handles = {name for name in names if variables[name].op == "VarHandleOp"}
    for node in frozen.node:
        if any(reference[:1] != "^" and node_name(reference) in handles for reference in node.input):
            _read_constant(node)
    with sess.graph.as_default(), sess.graph.name_scope(None):
        reads = {name: sess.graph.get_tensor_by_name(f"{name}:0") for name in names}
        reads |= {name: raw.ReadVariableOp(reads[name], dtype=variables[name].attr["dtype"]) for name in handles}
    for name, value in sess.run(reads).items():
        array = constant_array(value, reads[name].dtype)
        attrs = {"value": encode_attr(array), "dtype": encode_attr(dtypes.as_dtype(array.dtype))}
        variables[name].CopyFrom(protos.NodeDef(name=name, op="Const", attr=attrs))
    return frozen


def _read_constant(node: protos.NodeDef) -> None:
    """Make a reader of a resource variable read the constant that replaces it."""
    forms = {"ReadVariableOp": ("Identity", "T"), "ResourceGather": ("Gather", "Tparams")}
    if node.op not in forms or node.attr.get("batch_dims", protos.AttrValue()).i:
        raise ValueError(f"Cannot freeze the resource variable that '{node.name}' ({node.op}) takes by its handle")
    node.op, type_name = forms[node.op]
    attrs = {type_name: node.attr["dtype"]} | {name: node.attr[name] for name in node.attr if name == "Tindices"}
    node.CopyFrom(protos.NodeDef(name=node.name, op=node.op, input=node.input, attr=attrs))


def remove_training_nodes(
    input_graph: protos.GraphDef, protected_nodes: Iterable[str] | None = None
) -> protos.GraphDef:
    """Without the CheckNumerics and Identity nodes that only pass a value on. Protect the outputs, or they go too."""
    controls = {node_name(name) for node in input_graph.node for name in node.input if name.startswith("^")}
    kept = controls | set(protected_nodes or ())
    sources = {
        node.name: node.input[0]
        for node in input_graph.node
        if node.op in ("CheckNumerics", "Identity") and len(node.input) == 1 and node.name not in kept
    }
    remaining = [node for node in input_graph.node if node.name not in sources]
    pruned = protos.GraphDef(node=remaining, library=input_graph.library, versions=input_graph.versions)
    for node in pruned.node:
        for position in range(len(node.input)):
            while node_name(node.input[position]) in sources:
                node.input[position] = sources[node_name(node.input[position])]
    return pruned
