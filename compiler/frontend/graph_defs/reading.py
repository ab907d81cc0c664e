"""From NodeDefs to connected and typed operations.

Only what makes the whole graph meaningless is an error here. A fault in one node is kept with that node, since
most runs never need it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.arguments import LONGEST_LIST, arguments_of, function_attributes
from tflower.compiler.frontend.graph.graphs import MOST_OUTPUTS, Graph, Operation, Tensor
from tflower.compiler.frontend.graph_defs.loops import structure_loops
from tflower.compiler.ir.nodes import Trait
from tflower.runtime import dtypes, protos
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError, OpError, ResourceExhaustedError
from tflower.runtime.formats.attributes import FunctionRef, ShapeAttr
from tflower.runtime.formats.tensors import decode_dtype, is_quantized

_LAST_WITHOUT_SCALAR_PLACEHOLDERS = 21  # Up to this GraphDef version, an empty shape means an unknown one.


def node_name(reference: str) -> str:
    """Of an input, which is spelled `node`, `node:output` or `^node`."""
    return reference.removeprefix("^").partition(":")[0]


class NodeReader:
    def __init__(self, graph: Graph, producer: int, replacements: Mapping[str, Tensor | Operation]) -> None:
        self.graph = graph
        self.producer = producer
        self.replacements = replacements
        self.ops: dict[str, Operation] = {}

    def read(
        self,
        nodes: Iterable[protos.NodeDef],
        rename: Callable[[str], str] = str,
        constants: Mapping[str, Array] | None = None,
    ) -> dict[str, Operation]:
        edges: dict[Operation, list[str]] = {}
        for node in nodes:
            if node.name in self.ops:
                raise InvalidArgumentError(f"Node '{node.name}' is not unique: two nodes have that name")
            op = self.ops[node.name] = Operation(self.graph, node.op, rename(node.name), {})
            op.encoded, op.device = node.attr, node.device
            if constants and node.name in constants:
                op.stated["value"] = constants[node.name]
            edges[op] = node.input[:]
        order = self._sorted(edges)
        closing = []
        for op in order:
            forward = references = edges[op]
            if op.type in kinds.MERGES:
                forward = [reference for reference in references if not self._is_back_edge(op, reference)]
            self._connect(op, forward)
            self._give_outputs(op, len(references) - len(forward))
            if len(forward) < len(references):
                closing.append(op)
        for op in closing:
            self._connect(op, edges[op])
        for op in edges:
            self.graph.add(op)
        if not kinds.FRAME_OPS.isdisjoint([op.type for op in order]):
            structure_loops(self.graph, order)
        return self.ops

    def _producer(self, consumer: Operation, reference: str) -> Operation | None:
        """None for an input from outside these nodes."""
        if self.replacements and self._replacement(reference) is not None:
            return None
        found = self.ops.get(node_name(reference))
        if found is None:
            raise InvalidArgumentError(f"Node '{consumer.qualified_name}': Unknown input node '{reference}'")
        return found

    def _replacement(self, reference: str) -> Any:
        return self.replacements.get(reference if ":" in reference or reference[:1] == "^" else f"{reference}:0")

    def _is_back_edge(self, op: Operation, reference: str) -> bool:
        source = self._producer(op, reference)
        return source is not None and source.type in kinds.NEXT_ITERATIONS and op.type in kinds.MERGES

    def _sorted(self, edges: Mapping[Operation, list[str]]) -> list[Operation]:
        """Each op after its inputs, but for the edges that close a loop."""
        if self._is_sorted(edges):
            return list(edges)
        is_done: dict[Operation, bool] = {}
        order, pending = [], [(op, False) for op in reversed(list(edges))]
        while pending:
            op, is_leaving = pending.pop()
            if is_leaving:
                is_done[op] = True
                order.append(op)
            elif op not in is_done:
                is_done[op] = False
                pending.append((op, True))
                for reference in reversed(edges[op]):
                    source = self._producer(op, reference)
                    if source is None or is_done.get(source) or self._is_back_edge(op, reference):
                        continue
                    if source in is_done:
                        where = f"'{op.qualified_name}' depends on itself, through '{source.qualified_name}'"
                        raise InvalidArgumentError(f"The graph has a cycle that is not a loop: {where}")
                    pending.append((source, False))
        return order

    def _is_sorted(self, edges: Mapping[Operation, list[str]]) -> bool:
        """Most files are."""
        earlier: set[str] = set()
        for name, references in zip(self.ops, edges.values()):
            if not earlier.issuperset(references) and not earlier.issuperset(map(node_name, references)):
                return False
            earlier.add(name)
        return True

    def _connect(self, op: Operation, references: Sequence[str]) -> None:
        inputs: list[Tensor] = []
        controls: list[Operation] = []
        for reference in references:
            source = self._producer(op, reference)
            if reference[:1] == "^":
                controls.append(source or self._replacement(reference))
            elif source is None:
                inputs.append(self.graph.capture(self._replacement(reference)))
            else:
                inputs += self._tensors(op, source, reference)
        op.connect(inputs, controls)

    def _tensors(self, consumer: Operation, source: Operation, reference: str) -> list[Tensor]:
        if ":" not in reference and source.outputs:
            return source.outputs[:1]
        return [numbered_output(consumer, source, reference.partition(":")[2] or "0", reference)]

    def _give_outputs(self, op: Operation, unconnected: int) -> None:
        try:
            self._bind(op)
            if op.definition:
                self._type_by_definition(op, unconnected)
            elif op.type in self.graph.library:
                self._type_by_function(op)
            else:
                op.is_open = True
        except OpError as error:
            op.problem, op.is_open = error.at(op.qualified_name), True

    def _bind(self, op: Operation) -> None:
        """Only a function's nodes have attributes to fill in."""

    def _type_by_definition(self, op: Operation, unconnected: int) -> None:
        definition = op.definition
        assert definition
        names = kinds.signature_attributes(definition)
        for name in names:
            if name in op.encoded and isinstance(count := op.attribute(name), int):
                limit = MOST_OUTPUTS if any(output.count == name for output in definition.outputs) else LONGEST_LIST
                if not 0 <= count <= limit:
                    raise ResourceExhaustedError(f"The attribute '{name}' is {count}, and the limit is {limit}")
        if op.type == "Const" and "dtype" not in op.stated and "value" in op.encoded:
            op.stated["dtype"] = decode_dtype(op.encoded["value"].tensor.dtype)
        if "_quantized" in definition.parameters and (name := str(definition.inputs[-1].type)) in op.encoded:
            numbers = op.encoded[name].list.type or [op.encoded[name].type]
            if positions := tuple(i for i, number in enumerate(numbers) if is_quantized(number)):
                op.stated["_quantized"] = positions  # Decoding makes plain integers of them.
        given = [tensor.known_dtype for tensor in op.inputs]
        is_typed = all(given)
        if not is_typed and not names <= op.stated.keys() | definition.defaults.keys():
            op.is_open = True  # Its dtypes follow from those of the fed arrays.
            return
        known = [dtype or dtypes.float32 for dtype in given]
        attrs = op.complete_attributes(known + known[:1] * unconnected)
        if not is_typed:
            for tensor, dtype in zip(op.inputs, definition.input_dtypes(attrs)):
                tensor.known_dtype = tensor.known_dtype or dtype.base_dtype
        op.add_outputs(definition.output_dtypes(attrs))
        if op.type in kinds.PLACEHOLDERS:
            if self.producer <= _LAST_WITHOUT_SCALAR_PLACEHOLDERS and op.attribute("shape") == ShapeAttr(()):
                op.stated["shape"] = ShapeAttr(None if op.type == "Placeholder" else ())
        elif definition.traits & Trait.OPAQUE and isinstance(shapes := op.attribute("_output_shapes"), tuple):
            for tensor, shape in zip(op.outputs, shapes):
                tensor.declared_shape = shape.dims if isinstance(shape, ShapeAttr) else None

    def _type_by_function(self, op: Operation) -> None:
        library = self.graph.library
        if op.type in library.built:
            function = library.built[op.type]
            op.called = function.reference
            takes, gives = ([tensor.dtype for tensor in side] for side in (function.inputs, function.outputs))
        else:
            signature = library.stored[op.type].definition.signature
            stated = {attr.name: op.attribute(attr.name) for attr in signature.attr}
            op.called = FunctionRef(op.type, tuple(sorted(item for item in stated.items() if item[1] is not None)))
            attrs = function_attributes(signature, op.called)
            takes, gives = (
                [dtype for argument in arguments_of(side) for dtype in argument.dtypes(attrs)]
                for side in (signature.input_arg, signature.output_arg)
            )
        for tensor, dtype in zip(op.inputs, takes):
            tensor.known_dtype = tensor.known_dtype or dtype
        op.add_outputs([dtype.base_dtype for dtype in gives])


def numbered_output(consumer: Operation, source: Operation, index: str, reference: str, first: int = 0) -> Tensor:
    tensor = source.output(first + int(index)) if index.isascii() and index.isdigit() and len(index) < 10 else None
    if tensor is None:
        found = f"'{source.name}' ({source.type}) has {len(source.outputs)} outputs"
        raise InvalidArgumentError(f"Node '{consumer.qualified_name}': Unknown input '{reference}': {found}")
    return tensor
