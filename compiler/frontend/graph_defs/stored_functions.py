"""From FunctionDefs to functions, each read when it is first needed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tflower.compiler.frontend.graph.arguments import (
    LONGEST_LIST,
    arguments_of,
    function_attributes,
    output_arguments,
)
from tflower.compiler.frontend.graph.graphs import FunctionGraph, Operation, Tensor
from tflower.compiler.frontend.graph.library import Library, StoredFunction
from tflower.compiler.frontend.graph_defs.reading import NodeReader, node_name, numbered_output
from tflower.runtime import protos
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.formats.attributes import AttrPlaceholder, FunctionRef, decode_attr, encode_attr


def store_functions(library: Library[FunctionGraph], stored: protos.FunctionDefLibrary, producer: int) -> None:
    for definition in stored.function:
        name = definition.signature.name
        if name in library.stored and library.stored[name].definition != definition:
            raise InvalidArgumentError(f"Cannot add the function '{name}': a different one has that name")
        if name not in library:
            library.stored[name] = StoredFunction(definition, _Instances(library, definition, producer))
    library.gradient_names.update((pair.function_name, pair.gradient_func) for pair in stored.gradient)


class _Instances:
    """Reads a stored function once for each set of values of its attributes."""

    def __init__(self, library: Library[FunctionGraph], definition: protos.FunctionDef, producer: int) -> None:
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
        attrs = function_attributes(signature, reference)
        reader = _BodyReader(function, self.producer, attrs)
        names = [argument.name for argument in signature.input_arg] + [node.name for node in definition.node_def]
        if len(set(names)) < len(names):
            raise InvalidArgumentError(f"The function '{function.name}' has two nodes or arguments of one name")
        for argument in arguments_of(signature.input_arg):
            spelt = (f"{argument.name}[{i}]/" if argument.is_list else f"{argument.name}/" for i in range(LONGEST_LIST))
            group = [function.parameter(dtype, None, name) for dtype, name in zip(argument.dtypes(attrs), spelt)]
            reader.arguments[argument.name] = group
        ops = reader.read(definition.node_def)
        returning = Operation(function, "_Retval", "return", {})
        for argument in arguments_of(signature.output_arg):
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


class _BodyReader(NodeReader):
    """In a function, a tensor is spelled `argument` or `node:output:index`, and a list leaves out the index."""

    def __init__(self, function: FunctionGraph, producer: int, attrs: Mapping[str, Any]) -> None:
        super().__init__(function, producer, {})
        self.attrs = attrs
        self.arguments: dict[str, list[Tensor]] = {}
        self._guessed: dict[Operation, dict[str, int]] = {}

    def _producer(self, consumer: Operation, reference: str) -> Operation | None:
        argument = self.arguments.get(node_name(reference))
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
            return [
                numbered_output(consumer, t.op, "0", reference) for i, t in enumerate(tensors) if rest in ("", str(i))
            ]
        output, _, index = rest.partition(":")
        if not output or output.isdigit():
            return [numbered_output(consumer, source, output or "0", reference)]
        first, length = self._span(consumer, source, output)
        if index:
            return [numbered_output(consumer, source, index, reference, first)]
        return [numbered_output(consumer, source, str(position), reference, first) for position in range(length)]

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
