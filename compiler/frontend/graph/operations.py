"""The nodes of a graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tflower.compiler.frontend.graph.defaults import run_in_session
from tflower.compiler.frontend.graph.signatures import CALLS, find_op, signature_attributes, used_attributes
from tflower.compiler.frontend.graph.tensors import Tensor
from tflower.compiler.ops import OpDef
from tflower.runtime import protos
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import InvalidArgumentError, OpError
from tflower.runtime.formats.attributes import FunctionRef, ShapeAttr, decode_attr, encode_attr
from tflower.runtime.formats.tensors import as_bytes, encode_tensor

if TYPE_CHECKING:
    from tflower.compiler.frontend.graph.functions import FunctionGraph
    from tflower.compiler.frontend.graph.graphs import Graph

GRADIENT_OVERRIDE = "_gradient_op_type"
MOST_OUTPUTS = 1 << 16


class Operation:
    """A node. It may be of a type that tflower does not have, or faulty: that matters only once a run needs it."""

    def __init__(self, graph: Graph, type: str, name: str, attrs: dict[str, Any]) -> None:
        self.graph = graph
        self.type = type
        self.name = name
        self.definition: OpDef | None = find_op(type)
        self.inputs: tuple[Tensor, ...] = ()
        self.control_inputs: list[Operation] = []
        self.outputs: list[Tensor] = []
        self.device = ""
        self.id = -1  # Its place in the order of creation.
        self.source: tuple[str, int] | None = None  # The file and line of the user's code that made it.
        self.stated = attrs  # The attributes without their defaults.
        self.encoded: Mapping[str, protos.AttrValue] = {}  # Those from a file, which are decoded on demand.
        self.mirrored: Tensor | None = None  # Of a function's input: the outer tensor that it captures.
        self.called: FunctionGraph | FunctionRef | None = None  # Of a call whose type is the function's name.
        self.problem: OpError | None = None
        self.is_open = False  # Whether the number of its outputs is unknown, so that they appear when asked for.

    def attribute(self, name: str) -> Any:
        """One attribute as a plain value, or its default, or else None."""
        if name in self.stated:
            return self.stated[name]
        if name not in self.encoded:
            return self.definition and self.definition.defaults.get(name)
        try:
            return self.stated.setdefault(name, decode_attr(self.encoded[name]))
        except OpError as error:
            raise error.at(self.qualified_name) from None

    @property
    def attrs(self) -> dict[str, Any]:
        """The attributes as plain values, with the defaults of those that the node leaves out."""
        for name in self.encoded:
            try:
                self.attribute(name)
            except OpError:
                if self.definition and name in used_attributes(self.definition):
                    raise
        return self.definition.defaults | self.stated if self.definition else self.stated

    @property
    def gradient_type(self) -> str:
        """The name under which its gradient is registered."""
        return str(self.attribute(GRADIENT_OVERRIDE) or self.type)

    @property
    def qualified_name(self) -> str:
        """Its name among the nodes of a graph and of all its functions."""
        return self.graph.prefix + self.name

    @property
    def callee(self) -> FunctionGraph | None:
        """The function that it calls, if it is a call."""
        if self.type in CALLS:
            return self.function("f")
        return None if self.called is None else self.graph.find_function(self.called)

    def function(self, attribute: str) -> FunctionGraph:
        return self.graph.find_function(self._required(attribute))

    def functions(self, attribute: str) -> list[FunctionGraph]:
        references = self._required(attribute)
        if not isinstance(references, tuple) or not references:
            raise InvalidArgumentError(f"The attribute '{attribute}' must list functions", node=self.name)
        return [self.graph.find_function(reference) for reference in references]

    def _required(self, attribute: str) -> Any:
        if (value := self.attribute(attribute)) is None:
            raise InvalidArgumentError(f"{self.type} needs the attribute '{attribute}'", node=self.name)
        return value

    def connect(self, inputs: Iterable[Tensor], control_inputs: Iterable[Operation] = ()) -> None:
        """Replace its incoming edges."""
        for tensor in self.inputs:
            tensor.users.remove(self)
        self.inputs, self.control_inputs = tuple(inputs), list(dict.fromkeys(control_inputs))
        for tensor in self.inputs:
            tensor.users.append(self)

    def add_outputs(self, dtypes: Sequence[DType | None]) -> None:
        first = len(self.outputs)
        self.outputs += [Tensor(self, index, dtype) for index, dtype in enumerate(dtypes, first)]

    def output(self, index: int) -> Tensor | None:
        if self.is_open and len(self.outputs) <= index < MOST_OUTPUTS:
            self.add_outputs([None] * (index + 1 - len(self.outputs)))
        return self.outputs[index] if index < len(self.outputs) else None

    def predecessors(self) -> list[Operation]:
        return [tensor.op for tensor in self.inputs] + self.control_inputs

    def values(self) -> tuple[Tensor, ...]:
        return tuple(self.outputs)

    def get_attr(self, name: str) -> Any:
        """An attribute as TensorFlow gives it: strings as bytes, lists as lists, shapes and tensors as protos."""
        attrs = self.attrs
        if name not in attrs:
            raise ValueError(f"Operation '{self.name}' has no attr named '{name}'.")
        return _as_in_tensorflow(attrs[name])

    @property
    def node_def(self) -> protos.NodeDef:
        from tflower.compiler.frontend.graph_defs.exporting import node_to_def  # Exporting builds on this module.

        return node_to_def(self)

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        run_in_session(self, feed_dict, session)

    # TensorFlow's own spellings for editing a graph, which programs use although they are private.

    def _update_input(self, index: int, tensor: Tensor) -> None:
        inputs = [tensor if position == index else given for position, given in enumerate(self.inputs)]
        self.connect(inputs, self.control_inputs)
        self.graph.note_edit()

    def _add_control_input(self, op: Operation) -> None:
        self.connect(self.inputs, [*self.control_inputs, op])
        self.graph.note_edit()

    def __repr__(self) -> str:
        return f"<tf.Operation '{self.name}' type={self.type}>"


def _as_in_tensorflow(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_as_in_tensorflow(item) for item in value]
    if isinstance(value, str):
        return as_bytes(value)
    if isinstance(value, np.ndarray):
        return encode_tensor(value)
    if isinstance(value, ShapeAttr | FunctionRef):
        proto = encode_attr(value)
        return getattr(proto, proto.WhichOneof("value"))
    return value


def complete_attributes(op: Operation, input_dtypes: Sequence[DType]) -> Mapping[str, Any]:
    """Record the attributes that the inputs decide, and return all that its signature needs."""
    assert op.definition
    attrs = op.definition.complete(op.stated, input_dtypes)
    op.stated.update((name, attrs[name]) for name in signature_attributes(op.definition) if name in attrs)
    return attrs
