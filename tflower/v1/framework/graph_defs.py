"""Bringing GraphDefs and TensorProtos into a program."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from tflower.compiler.frontend.graph import Operation, Tensor, convert_to_tensor, get_default_graph, name_scope
from tflower.compiler.frontend.graph.conversion import constant_array
from tflower.compiler.frontend.graph.signatures import PARAMETER
from tflower.compiler.frontend.graph_defs.importing import import_nodes
from tflower.compiler.frontend.graph_defs.reading import node_name
from tflower.runtime import protos
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.formats.tensors import decode_tensor, encode_tensor

__all__ = ["import_graph_def", "make_ndarray", "make_tensor_proto"]


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Sequence[str] | None = None,
    name: str | None = None,
    op_dict: Any = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """Add a GraphDef's nodes to the default graph, under the scope `name`."""
    if not (hasattr(graph_def, "node") and hasattr(graph_def, "SerializeToString")):
        raise TypeError("Argument `graph_def` must be a GraphDef proto.")
    if isinstance(return_elements, str) or not all(isinstance(wanted, str) for wanted in return_elements or ()):
        raise TypeError("Argument `return_elements` must be a list of strings.")
    # The copy is the graph's own, and makes TensorFlow's GraphDef class as good as tflower's.
    graph_def, input_map = protos.GraphDef.FromString(graph_def.SerializeToString()), input_map or {}
    nodes = {node.name for node in graph_def.node}
    if unknown := [key for key in input_map if node_name(key) not in nodes]:
        raise ValueError(f"Attempted to map inputs that were not found in graph_def: [{', '.join(unknown)}]")
    with name_scope(name, "import", input_map.values()) as scope:
        graph = get_default_graph()
        with name_scope("_inputs" if scope else "inputs") if input_map else nullcontext():
            replacements = dict(_replacement(key, value) for key, value in input_map.items())

        def rename(node: str) -> str:
            fresh = scope + node
            while fresh in graph.nodes or (fresh != scope + node and fresh.removeprefix(scope) in nodes):
                with graph.name_scope(None):
                    fresh = graph.unique_name(scope + node)
            return fresh

        first = graph.version
        try:
            ops = import_nodes(graph, graph_def, rename, replacements)
        except InvalidArgumentError as error:
            raise ValueError(str(error)) from None
    for op in graph.get_operations():
        if op.id >= first and op.type != PARAMETER:
            graph.place(op)
            if all(other.id < first or other.type == PARAMETER for other in op.predecessors()):
                op.control_inputs += graph.scopes.controls
    _require_same_dtypes(ops, replacements)
    return None if return_elements is None else [_requested(ops, wanted) for wanted in return_elements]


def _replacement(key: str, value: Any) -> tuple[str, Tensor | Operation]:
    if key.startswith("^"):
        return key, getattr(value, "op", value)
    return key if ":" in key else f"{key}:0", convert_to_tensor(value)


def _requested(ops: Mapping[str, Operation], name: str) -> Tensor | Operation:
    node, colon, index = name.partition(":")
    if node in ops:
        try:
            element: Tensor | Operation = ops[node].graph.as_graph_element(ops[node].name + colon + index)
            return element
        except KeyError as error:
            raise ValueError(error.args[0]) from None
    raise ValueError(f"Requested return node '{node}' not found in graph def")


def _require_same_dtypes(ops: Mapping[str, Operation], replacements: Mapping[str, Tensor | Operation]) -> None:
    for key, new in replacements.items():
        if isinstance(new, Tensor):
            old = _requested(ops, key)
            if isinstance(old, Tensor) and old.has_dtype and old.dtype.base_dtype is not new.dtype.base_dtype:
                raise ValueError(
                    f"input_map gives {new.dtype.name} for '{key}', incompatible with its {old.dtype.name}"
                )


def make_tensor_proto(
    values: Any, dtype: Any = None, shape: Any = None, verify_shape: bool = False, allow_broadcast: bool = False
) -> Any:
    """One value fills any shape, with `allow_broadcast` or without."""
    return encode_tensor(constant_array(values, dtype, shape, verify_shape))


def make_ndarray(tensor: protos.TensorProto) -> Array:
    return decode_tensor(tensor).copy()
