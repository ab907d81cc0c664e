"""The nodes of a GraphDef and of its functions, in a form that can be followed and edited."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph_defs.reading import node_name
from tflower.runtime import protos


class Body:
    """The top-level graph or a function."""

    def __init__(self, graph_def: protos.GraphDef, function: protos.FunctionDef | None = None) -> None:
        self.function = function
        self.listed = graph_def.node if function is None else function.node_def

    @cached_property
    def nodes(self) -> dict[str, protos.NodeDef]:
        return {node.name: node for node in self.listed}

    @cached_property
    def parameters(self) -> dict[str, int]:
        listed = () if self.function is None else self.function.signature.input_arg
        return {argument.name: position for position, argument in enumerate(listed)}

    def tensor(self, reference: str) -> Output:
        """Both sides of a Switch count as one."""
        name, *port = reference.split(":")
        is_switch = name in self.nodes and self.nodes[name].op in kinds.SWITCHES
        is_second = port[:1] == ["value_index"]
        is_numbered = bool(port) and port[-1].isdecimal() and len(port[-1]) < 10
        return Output(self, name, int(port[-1]) + is_second if is_numbered and not is_switch else 0)

    def needs(self, name: str, other: str) -> bool:
        """Whether a node depends on another one, within one pass of any loop."""
        found, seen = [name], {name}
        for each in found:
            if each in self.nodes and self.nodes[each].op not in kinds.NEXT_ITERATIONS:
                fresh = set(map(node_name, self.nodes[each].input)) - seen
                seen |= fresh
                found += fresh
        return other in seen

    def add(self, name: str, **fields: object) -> protos.NodeDef:
        while name in self.nodes or name in self.parameters:
            name += "_"
        self.nodes[name] = self.listed.add(name=name, **fields)
        return self.nodes[name]


class Output(NamedTuple):
    body: Body
    name: str
    position: int = 0


@dataclass(frozen=True)
class Use:
    """An input of a node, or with no node a result of the function."""

    body: Body
    node: str | None
    position: int

    def _slot(self) -> tuple[protos.NodeDef, int | str]:
        if self.node is not None:
            return self.body.nodes[self.node].input, self.position
        assert self.body.function
        return self.body.function.ret, self.body.function.signature.output_arg[self.position].name

    @property
    def reference(self) -> str:
        holder, key = self._slot()
        return str(holder[key])

    def redirect(self, reference: str) -> None:
        holder, key = self._slot()
        holder[key] = reference
