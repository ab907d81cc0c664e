"""The graph of Python objects by which an object-based checkpoint names its variables."""

from collections.abc import Iterable, Mapping
from typing import Any

from tflower.compiler.frontend.graph import get_default_graph
from tflower.runtime import protos
from tflower.runtime.errors import UnimplementedError
from tflower.v1.data.iterators import Iterator
from tflower.v1.nn.layer import Layer
from tflower.v1.state.lookup import MutableHashTable
from tflower.v1.state.variable_scopes import Template
from tflower.v1.state.variables import Variable
from tflower.v1.train.optimizer import Optimizer

GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_VALUE = "VARIABLE_VALUE"


def is_tracked(value: Any) -> bool:
    """Whether it may hold variables: a container does only if something in it may."""
    if isinstance(value, list | tuple | Mapping):
        return any(map(is_tracked, value.values() if isinstance(value, Mapping) else value))
    if isinstance(value, Variable | Layer | Optimizer | Template):
        return True
    return hasattr(value, "_trackable_children") or _has_other_state(value)


def _has_other_state(value: Any) -> bool:
    """A mutable table or an iterator, which TensorFlow's checkpoints of objects hold too."""
    return isinstance(value, MutableHashTable | Iterator)


def tracked_attributes(holder: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(holder).items() if is_tracked(value)}


def _children(item: Any) -> dict[str, Any]:
    if hasattr(item, "_trackable_children"):
        return dict(item._trackable_children())
    if isinstance(item, list | tuple | Mapping):
        pairs = sorted(item.items()) if isinstance(item, Mapping) else enumerate(item)
        return {str(key): value for key, value in pairs if is_tracked(value)}
    if isinstance(item, Optimizer):
        return {name: x for (name, graph), x in item._others.items() if graph is get_default_graph()}
    if isinstance(item, Template):
        return {
            x.op.name.removeprefix(item.variable_scope.name + "/"): x for x in item.variables if item.variable_scope
        }
    if isinstance(item, Layer):
        return {x.op.name.rpartition("/")[2]: x for x in item._own.variables} | tracked_attributes(item)
    return {}


def _escaped(name: str) -> str:
    return name.replace(".", "..").replace("/", ".S")


def describe(root: Any) -> tuple[protos.TrackableObjectGraph, dict[str, Variable]]:
    """The graph of all that `root` leads to, and the variables by their keys: the shortest paths to them."""
    graph = protos.TrackableObjectGraph()
    items, paths, numbers = [root], [""], {id(root): 0}

    def number(item: Any, path: str) -> int:
        if id(item) not in numbers:
            numbers[id(item)] = len(items)
            items.append(item)
            paths.append(path.lstrip("/"))
        return numbers[id(item)]

    for item, path in zip(items, paths):
        if _has_other_state(item):
            raise UnimplementedError(f"A checkpoint of objects cannot hold '{path}', a {type(item).__name__}")
        node = graph.nodes.add()
        for name, child in _children(item).items():
            node.children.add(node_id=number(child, f"{path}/{_escaped(name)}"), local_name=name)
    variables = [(place, item) for place, item in enumerate(items) if isinstance(item, Variable)]
    for optimizer, path, node in list(zip(items, paths, graph.nodes)):
        for name in optimizer.get_slot_names() if hasattr(optimizer, "get_slot_names") else ():
            for place, variable in variables:
                if (slot := _slot(optimizer, variable, name)) is not None:
                    at = number(slot, f"{paths[place]}/.OPTIMIZER_SLOT/{path}/{_escaped(name)}")
                    node.slot_variables.add(original_variable_node_id=place, slot_name=name, slot_variable_node_id=at)
    graph.nodes.extend(type(graph.nodes[0])() for _ in items[len(graph.nodes) :])
    keyed = {}
    for item, path, node in zip(items, paths, graph.nodes):
        if isinstance(item, Variable):
            keyed[key := f"{path}/.ATTRIBUTES/{_VALUE}"] = item
            node.attributes.add(name=_VALUE, full_name=item.op.name, checkpoint_key=key)
    return graph, keyed


def _slot(optimizer: Any, variable: Any, name: str) -> Variable | None:
    slot: Variable | None = optimizer._slots.get(name, {}).get(variable)
    return slot


def stored_keys(graph: protos.TrackableObjectGraph, numbers: Any = None) -> Iterable[str]:
    nodes = graph.nodes if numbers is None else [graph.nodes[number] for number in numbers]
    return (value.checkpoint_key for node in nodes for value in node.attributes if value.name == _VALUE)


def match(graph: protos.TrackableObjectGraph, root: Any) -> dict[str, Variable]:
    """The variables that a stored graph has values for, found by following the same edges in both."""
    found, pending = {0: root}, [0]
    for number in pending:
        children = _children(found[number])
        for edge in graph.nodes[number].children:
            if edge.local_name in children and edge.node_id not in found:
                found[edge.node_id] = children[edge.local_name]
                pending.append(edge.node_id)
    for number in pending:
        for edge in graph.nodes[number].slot_variables:
            found[edge.slot_variable_node_id] = _slot(
                found[number], found.get(edge.original_variable_node_id), edge.slot_name
            )
    return {key: x for number, x in found.items() if isinstance(x, Variable) for key in stored_keys(graph, [number])}
