"""Finds out what a saver would restore, by reading its graph instead of running it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tflower.runtime import dtypes, protos
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.formats.tensors import decode_tensor

_ASSIGNMENTS = frozenset({"Assign", "AssignVariableOp"})
_TABLE_IMPORTS = frozenset({"LookupTableImport", "LookupTableImportV2"})
_DESERIALIZERS = frozenset({"BoostedTreesDeserializeEnsemble", "BoostedTreesQuantileStreamResourceDeserialize"})
_CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
_RESTORES = frozenset({"Restore", "RestoreSlice", "RestoreV2"})
_FORWARDING = frozenset({"Identity", "RefIdentity"})
_CONVERSIONS = frozenset({"Cast", "Reshape"})


class Source(NamedTuple):
    """A tensor of a checkpoint, or a slice of one."""

    key: str
    shape_and_slice: str = ""
    converted_by: frozenset[str] = frozenset()  # Cast and Reshape, where the saver applies them.
    validate_shape: bool = True


@dataclass
class Restores:
    """What is restored into each variable and table, by the name of its node. Several savers mean several sources."""

    variables: dict[str, list[Source]] = field(default_factory=lambda: defaultdict(list))
    tables: dict[str, tuple[Source, Source]] = field(default_factory=dict)
    others: dict[str, tuple[str, list[Source]]] = field(default_factory=dict)  # With the op that takes these tensors.


class _Output(NamedTuple):
    scope: _Scope
    node: Any
    position: int


class _Scope:
    """The top-level graph, or a function's body with its arguments bound to outputs in its caller."""

    def __init__(self, nodes: Iterable[Any], arguments: Mapping[str, _Output | None]) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.arguments = arguments
        self._constants: dict[str, Array] = {}

    def operand(self, node: Any, index: int) -> _Output | None:
        """Where a node's data input comes from, looking through identities and arguments."""
        for _ in range(len(self.nodes) + 1):  # A damaged graph may have a cycle.
            if index >= len(node.input):
                break
            name, *port = node.input[index].split(":")  # NAME:2 in a graph, NAME:tensors:2 in a function.
            if not port and name in self.arguments:
                return self.arguments[name]
            if name not in self.nodes or (port and not (port[-1].isdecimal() and len(port[-1]) < 10)):
                break
            node, index = self.nodes[name], 0
            if node.op not in _FORWARDING:
                return _Output(self, node, int(port[-1]) if port else 0)
        return None

    def string(self, node: Any, index: int, position: int) -> str | None:
        """One element of a node's input, if that is a constant of strings."""
        output = self.operand(node, index)
        if output is None or output.node.op != "Const" or "value" not in output.node.attr:
            return None
        tensor, cache = output.node.attr["value"].tensor, output.scope._constants
        if tensor.dtype != dtypes.string.as_datatype_enum:
            return None
        if output.node.name not in cache:  # One constant names every variable of a model.
            cache[output.node.name] = decode_tensor(tensor)
        strings = cache[output.node.name].flat
        return strings[position].decode("utf-8", "surrogateescape") if position < len(strings) else None

    def needed_for(self, name: str) -> Iterator[Any]:
        """A node, and all those that it depends on."""
        seen, pending = set(), [name]
        while pending:
            name = pending.pop().removeprefix("^").partition(":")[0]
            if name in self.nodes and name not in seen:
                seen.add(name)
                pending += self.nodes[name].input
                yield self.nodes[name]


def trace_restores(graph_def: protos.GraphDef, restore_op: str | None) -> Restores:
    """What running `restore_op` would restore; with None, what any saver in the graph would."""
    top = _Scope(graph_def.node, {})
    if restore_op and restore_op.partition(":")[0] not in top.nodes:
        raise InvalidArgumentError(f"The model's saver restores with '{restore_op}', which is not in its graph")
    functions = {function.signature.name: function for function in graph_def.library.function}
    restores = Restores()
    pending = [(top, top.needed_for(restore_op) if restore_op else graph_def.node)]
    while pending:
        scope, nodes = pending.pop()
        for node in nodes:
            if node.op in _ASSIGNMENTS or node.op in _TABLE_IMPORTS or node.op in _DESERIALIZERS:
                target = scope.operand(node, 0)
                if target is not None and target.scope is top:
                    _record(restores, target.node.name, scope, node)
                continue
            callee = node.attr["f"].func.name if node.op in _CALLS and "f" in node.attr else node.op
            # A saver calls each of its functions once, so none is entered twice, and recursion ends too.
            if (function := functions.pop(callee, None)) is not None:
                parameters = enumerate(function.signature.input_arg)
                arguments = {parameter.name: scope.operand(node, index) for index, parameter in parameters}
                pending.append((_Scope(function.node_def, arguments), function.node_def))
    return restores


def _record(restores: Restores, target: str, scope: _Scope, node: Any) -> None:
    first = _source(scope.operand(node, 1))
    if first is None:
        return
    if node.op in _ASSIGNMENTS:
        lenient = node.op == "Assign" and "validate_shape" in node.attr and not node.attr["validate_shape"].b
        restores.variables[target].append(first._replace(validate_shape=not lenient))
    elif node.op in _DESERIALIZERS:
        count = sum(not reference.startswith("^") for reference in node.input)
        sources = [source for index in range(1, count) if (source := _source(scope.operand(node, index)))]
        if len(sources) == count - 1:
            restores.others[target] = (node.op, sources)
    elif second := _source(scope.operand(node, 2)):
        restores.tables[target] = (first, second)


def _source(output: _Output | None) -> Source | None:
    converted_by: set[str] = set()
    while output is not None and output.node.op in _CONVERSIONS - converted_by:
        converted_by.add(output.node.op)
        output = output.scope.operand(output.node, 0)
    if output is None or output.node.op not in _RESTORES:
        return None
    scope, node, position = output
    key = scope.string(node, 1, position)
    shape_and_slice = "" if node.op == "Restore" else scope.string(node, 2, position)
    return None if key is None or shape_and_slice is None else Source(key, shape_and_slice, frozenset(converted_by))
