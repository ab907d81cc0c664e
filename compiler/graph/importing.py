"""From a GraphDef to a Graph.

Only what makes the whole graph meaningless is an error here. A fault in one node is kept with that node, since
most runs never need it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tflower.compiler.formats.attributes import AttrPlaceholder, FunctionRef, ShapeAttr, decode_attr, encode_attr
from tflower.compiler.formats.tensors import decode_dtype
from tflower.compiler.graph import signatures as kinds
from tflower.compiler.graph.functions import FunctionGraph
from tflower.compiler.graph.graphs import Graph
from tflower.compiler.graph.library import Library, StoredFunction
from tflower.compiler.graph.loops import structure_loops
from tflower.compiler.graph.operations import MOST_OUTPUTS, Operation, complete_attributes
from tflower.compiler.graph.tensors import Tensor
from tflower.compiler.ir.nodes import Trait
from tflower.compiler.ops.table import Argument
from tflower.runtime import dtypes, protos
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError, OpError, ResourceExhaustedError

_LAST_WITHOUT_SCALAR_PLACEHOLDERS = 21  # Up to this GraphDef version, an empty shape means an unknown one.
_LONGEST_LIST = 1 << 20


def graph_from_def(graph_def: protos.GraphDef, constants: Mapping[str, Array] | None = None) -> Graph:
    """A new graph. It refers to `graph_def`, which must not change afterwards.

    `constants` are the values of those Const nodes that do not hold their own.
    """
    graph = Graph()
    import_nodes(graph, graph_def, constants=constants)
    return graph


def import_nodes(
    graph: Graph,
    graph_def: protos.GraphDef,
    rename: Callable[[str], str] = str,
    replacements: Mapping[str, Tensor | Operation] | None = None,
    constants: Mapping[str, Array] | None = None,
) -> dict[str, Operation]:
    """Add a GraphDef's nodes and functions, and return the ops by their old names.

    `replacements` take the place of inputs, spelled `node:0` or `^node`.
    """
    producer = graph_def.versions.producer or graph_def.version
    graph.producer = min(graph.producer, producer)
    _store_functions(graph.library, graph_def.library, producer)
    return _Reader(graph, producer, replacements or {}).read(graph_def.node, rename, constants)


class _Reader:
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
            edges[op] = list(node.input)
        order = self._sorted(edges)
        closing = []
        for op in order:
            references = edges[op]
            forward = (
                [r for r in references if not self._is_back_edge(op, r)] if op.type in kinds.MERGES else references
            )
            self._connect(op, forward)
            self._give_outputs(op, len(references) - len(forward))
            if len(forward) < len(references):
                closing.append(op)
        for op in closing:
            self._connect(op, edges[op])
        for op in edges:
            self.graph.add(op)
        if any(op.type in kinds.FRAME_OPS for op in order):
            structure_loops(self.graph, order)
        return self.ops

    def _producer(self, consumer: Operation, reference: str) -> Operation | None:
        """None for an input from outside these nodes."""
        if self.replacements and self._replacement(reference) is not None:
            return None
        found = self.ops.get(reference.removeprefix("^").partition(":")[0])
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
        return [_output(consumer, source, reference.partition(":")[2] or "0", reference)]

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
                limit = MOST_OUTPUTS if any(output.count == name for output in definition.outputs) else _LONGEST_LIST
                if not 0 <= count <= limit:
                    raise ResourceExhaustedError(f"The attribute '{name}' is {count}, and the limit is {limit}")
        if op.type == "Const" and "dtype" not in op.stated and "value" in op.encoded:
            op.stated["dtype"] = decode_dtype(op.encoded["value"].tensor.dtype)
        given = [tensor.known_dtype for tensor in op.inputs]
        if not all(given) and not names <= op.stated.keys() | definition.defaults.keys():
            op.is_open = True  # Its dtypes follow from those of the fed arrays.
            return
        known = [dtype or dtypes.float32 for dtype in given]
        attrs = complete_attributes(op, known + known[:1] * unconnected)
        if not all(given):
            for tensor, dtype in zip(op.inputs, definition.input_dtypes(attrs)):
                tensor.known_dtype = tensor.known_dtype or dtype.base_dtype
        op.add_outputs(definition.output_dtypes(attrs))
        if op.type in kinds.PLACEHOLDERS:
            if self.producer <= _LAST_WITHOUT_SCALAR_PLACEHOLDERS and op.attribute("shape") == ShapeAttr(()):
                op.stated["shape"] = ShapeAttr(None if op.type == "Placeholder" else ())
        elif Trait.OPAQUE in definition.traits and isinstance(shapes := op.attribute("_output_shapes"), tuple):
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
            attrs = _function_attributes(signature, op.called)
            takes, gives = (
                [dtype for argument in _arguments(side) for dtype in argument.dtypes(attrs)]
                for side in (signature.input_arg, signature.output_arg)
            )
        for tensor, dtype in zip(op.inputs, takes):
            tensor.known_dtype = tensor.known_dtype or dtype
        op.add_outputs([dtype.base_dtype for dtype in gives])


def _output(consumer: Operation, source: Operation, index: str, reference: str, first: int = 0) -> Tensor:
    tensor = source.output(first + int(index)) if index.isascii() and index.isdigit() and len(index) < 10 else None
    if tensor is None:
        found = f"'{source.name}' ({source.type}) has {len(source.outputs)} outputs"
        raise InvalidArgumentError(f"Node '{consumer.qualified_name}': Unknown input '{reference}': {found}")
    return tensor


class _BodyReader(_Reader):
    """In a function, a tensor is spelled `argument` or `node:output:index`, and a list leaves out the index."""

    def __init__(self, function: FunctionGraph, producer: int, attrs: Mapping[str, Any]) -> None:
        super().__init__(function, producer, {})
        self.attrs = attrs
        self.arguments: dict[str, list[Tensor]] = {}
        self._guessed: dict[Operation, dict[str, int]] = {}

    def _producer(self, consumer: Operation, reference: str) -> Operation | None:
        argument = self.arguments.get(reference.removeprefix("^").partition(":")[0])
        return super()._producer(consumer, reference) if argument is None else None

    def _connect(self, op: Operation, references: Sequence[str]) -> None:
        inputs = [tensor for reference in references if reference[:1] != "^" for tensor in self.find(op, reference)]
        controls = [self._producer(op, reference) for reference in references if reference[:1] == "^"]
        op.connect(inputs, filter(None, controls))

    def find(self, consumer: Operation, reference: str) -> list[Tensor]:
        name, _, rest = reference.partition(":")
        source = self._producer(consumer, reference)
        if source is None:
            tensors = self.arguments[name]
            return [_output(consumer, t.op, "0", reference) for i, t in enumerate(tensors) if rest in ("", str(i))]
        output, _, index = rest.partition(":")
        if not output or output.isdigit():
            return [_output(consumer, source, output or "0", reference)]
        first, length = self._span(consumer, source, output)
        if index:
            return [_output(consumer, source, index, reference, first)]
        return [_output(consumer, source, str(position), reference, first) for position in range(length)]

    def _span(self, consumer: Operation, source: Operation, output: str) -> tuple[int, int]:
        """Where the tensors of a named output start, and how many there are."""
        if source.is_open:
            guessed = self._guessed.setdefault(source, {})
            return guessed.setdefault(output, len(guessed)), 1
        arguments, attrs = output_arguments(source)
        first = 0
        for argument in arguments:
            if argument.name == output or len(arguments) == 1:
                return first, argument.length(attrs)
            first += argument.length(attrs)
        raise InvalidArgumentError(f"Node '{consumer.qualified_name}': {source.type} has no output '{output}'")

    def _bind(self, op: Operation) -> None:
        for name, proto in op.encoded.items() if self.attrs else ():
            if proto.WhichOneof("value") in ("placeholder", "func") or proto.list.func:
                op.stated[name] = self._substitute(decode_attr(proto))

    def _substitute(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._substitute, value))
        if isinstance(value, FunctionRef):
            return FunctionRef(value.name, tuple((name, self._substitute(item)) for name, item in value.attrs))
        if not isinstance(value, AttrPlaceholder):
            return value
        if value.name not in self.attrs:
            raise InvalidArgumentError(f"The call does not give the attribute '{value.name}'")
        return self.attrs[value.name]


def output_arguments(op: Operation) -> tuple[Sequence[Argument], Mapping[str, Any]]:
    """How an op's outputs are named and grouped, with the attributes that decide the groups' lengths."""
    if op.definition:
        return op.definition.outputs, op.stated
    function = op.called if isinstance(op.called, FunctionGraph) else op.graph.library.built.get(op.type)
    reference = op.called.reference if isinstance(op.called, FunctionGraph) else op.called
    if reference and (stored := op.graph.library.stored.get(op.type)) and not (function and function.outer):
        signature = stored.definition.signature
        return _arguments(signature.output_arg), _function_attributes(signature, reference)
    names = function.result_names if function else op.attribute("_output_names") or ()
    return [Argument(name, dtypes.float32) for name in names], {}


def _arguments(protos_: Iterable[protos.OpDef.ArgDef]) -> list[Argument]:
    return [
        Argument(
            argument.name,
            argument.type_attr or argument.type_list_attr or decode_dtype(argument.type),
            argument.number_attr or None,
            bool(argument.type_list_attr),
            argument.is_ref,
        )
        for argument in protos_
    ]


def _function_attributes(signature: protos.OpDef, reference: FunctionRef) -> dict[str, Any]:
    defaults = {attr.name: decode_attr(attr.default_value) for attr in signature.attr if attr.HasField("default_value")}
    attrs = defaults | dict(reference.attrs)
    for argument in (*signature.input_arg, *signature.output_arg):
        if isinstance(count := attrs.get(argument.number_attr), int) and not 0 <= count <= _LONGEST_LIST:
            raise ResourceExhaustedError(f"'{argument.number_attr}' is {count}, and the limit is {_LONGEST_LIST}")
    return attrs


def _store_functions(library: Library, stored: protos.FunctionDefLibrary, producer: int) -> None:
    for definition in stored.function:
        name = definition.signature.name
        if name in library.stored and library.stored[name].definition != definition:
            raise InvalidArgumentError(f"Cannot add the function '{name}': a different one has that name")
        if name not in library:
            library.stored[name] = StoredFunction(definition, _Instances(library, definition, producer))
    library.gradient_names.update((pair.function_name, pair.gradient_func) for pair in stored.gradient)


class _Instances:
    """Reads a stored function once for each set of values of its attributes."""

    def __init__(self, library: Library, definition: protos.FunctionDef, producer: int) -> None:
        self.library = library
        self.definition = definition
        self.producer = producer
        self._made: dict[bytes, FunctionGraph] = {}

    def __call__(self, reference: FunctionRef) -> FunctionGraph:
        declared = {attr.name for attr in self.definition.signature.attr}
        reference = FunctionRef(reference.name, tuple(item for item in reference.attrs if item[0] in declared))
        key = encode_attr(reference).SerializeToString(deterministic=True) if declared else b""
        if key not in self._made:
            self._made[key] = self._read(reference)
        return self._made[key]

    def _read(self, reference: FunctionRef) -> FunctionGraph:
        definition, signature = self.definition, self.definition.signature
        function = FunctionGraph(reference.name)
        function.library, function.reference, function.description = self.library, reference, signature.description
        if "_noinline" in definition.attr:
            function.attrs["_noinline"] = definition.attr["_noinline"].b
        if gradient := self.library.gradient_names.get(reference.name):
            function.gradient_source = FunctionRef(gradient, reference.attrs)
        attrs = _function_attributes(signature, reference)
        reader = _BodyReader(function, self.producer, attrs)
        names = [argument.name for argument in signature.input_arg] + [node.name for node in definition.node_def]
        if len(set(names)) < len(names):
            raise InvalidArgumentError(f"The function '{function.name}' has two nodes or arguments of one name")
        for argument in _arguments(signature.input_arg):
            spelt = (
                f"{argument.name}[{i}]/" if argument.is_list else f"{argument.name}/" for i in range(_LONGEST_LIST)
            )
            group = [function.parameter(dtype, None, name) for dtype, name in zip(argument.dtypes(attrs), spelt)]
            reader.arguments[argument.name] = group
        ops = reader.read(definition.node_def)
        returning = Operation(function, "_Retval", "return", {})
        for argument in _arguments(signature.output_arg):
            if argument.name not in definition.ret:
                raise InvalidArgumentError(f"The function '{function.name}' does not return its '{argument.name}'")
            tensors = reader.find(returning, definition.ret[argument.name])
            for tensor, dtype in zip(tensors, argument.dtypes(attrs)):
                tensor.known_dtype = tensor.known_dtype or dtype
            function.outputs += tensors
        for name in sorted(definition.control_ret.values()):
            if name not in ops:
                raise InvalidArgumentError(f"The function '{function.name}' waits for the unknown node '{name}'")
            function.control_outputs.append(ops[name])
        return function
