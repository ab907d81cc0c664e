"""From a Graph to a GraphDef that TensorFlow loads."""

import hashlib
import re
from collections.abc import Callable, Iterable
from typing import Any

from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.arguments import output_arguments
from tflower.compiler.frontend.graph.attributes import COLOCATION
from tflower.compiler.frontend.graph.building import attribute_kinds
from tflower.compiler.frontend.graph.functional import in_dependency_order
from tflower.compiler.frontend.graph.graphs import FunctionGraph, Graph, Operation, Tensor
from tflower.compiler.frontend.graph.liveness import Search
from tflower.compiler.ir.nodes import Trait
from tflower.runtime import dtypes, protos
from tflower.runtime.formats.attributes import FunctionRef, ShapeAttr, encode_attr
from tflower.runtime.formats.tensors import names_quantized_dtype


def graph_to_def(graph: Graph, from_version: int = 0, add_shapes: bool = False) -> protos.GraphDef:
    writer, graph_def = _Writer(), protos.GraphDef(versions={"producer": graph.producer})
    for op in graph.nodes.values():
        if op.id >= from_version:
            writer.node(graph_def.node.add(), op, _graph_name, add_shapes)
    library = graph.library
    gradients = dict(library.gradient_names)
    for name, function in library.built.items():
        writer.definitions[name] = writer.function(function)
        if function.gradient:
            gradients[name] = function.gradient.name
    definitions = writer.definitions | {name: stored.definition for name, stored in library.stored.items()}
    if definitions:
        graph_def.library.function.extend(definitions.values())
    for name, gradient in gradients.items():
        graph_def.library.gradient.add(function_name=name, gradient_func=gradient)
    return graph_def


def node_to_def(op: Operation) -> protos.NodeDef:
    node = protos.NodeDef()
    _Writer().node(node, op, _graph_name)
    return node


def function_to_def(function: FunctionGraph) -> protos.FunctionDef:
    return _Writer().function(function)


def digest(definition: protos.FunctionDef) -> str:
    """A suffix for a function's name that depends only on what the function is."""
    return hashlib.sha256(definition.SerializeToString(deterministic=True)).hexdigest()[:12]


def _graph_name(tensor: Tensor) -> str:
    return tensor.name if tensor.value_index else tensor.op.name


def _recorded_shape(tensor: Tensor) -> ShapeAttr:
    """A handle's shape is not the one that TensorFlow gives it."""
    return ShapeAttr(None if tensor.known_dtype in (dtypes.resource, dtypes.variant) else tensor.static_shape)


def is_stateful(op: Operation) -> bool:
    return op.definition is not None and bool(op.definition.traits & (Trait.READS | Trait.WRITES | Trait.CHECKS))


class _Writer:
    def __init__(self) -> None:
        self.definitions: dict[str, protos.FunctionDef] = {}  # Of the functions that only a node's attribute holds.
        self._references: dict[FunctionGraph, FunctionRef] = {}
        self._is_stateful = Search(is_stateful)

    def node(self, node: protos.NodeDef, op: Operation, spell: Callable[[Tensor], str], shapes: bool = False) -> None:
        node.name, node.op, node.device = op.name, op.type, op.device
        node.input.extend(map(spell, op.inputs))
        node.input.extend(f"^{spell(c.outputs[0]) if c.type == kinds.PARAMETER else c.name}" for c in op.control_inputs)
        reference = op.called.reference if isinstance(op.called, FunctionGraph) else op.called
        attrs = op.stated | dict(reference.attrs if reference else ())
        if shapes or any(tensor.declared_shape is not None for tensor in op.outputs):
            attrs["_output_shapes"] = tuple(map(_recorded_shape, op.outputs))
        for name in op.encoded:
            if name not in attrs or names_quantized_dtype(op.encoded[name]):
                node.attr[name].CopyFrom(op.encoded[name])
                attrs.pop(name, None)
        known = attribute_kinds(op.definition) if op.definition and not op.encoded else {}
        for name, value in attrs.items():
            kind = known.get(name) if known.get(name) in ("float", "list(float)") else None  # 1 may stand for 1.0.
            node.attr[name].CopyFrom(encode_attr(self._plain(value), kind))
        if COLOCATION in node.attr:
            del node.attr[COLOCATION]

    def _plain(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._plain, value))
        if not isinstance(value, FunctionGraph):
            return value
        if value.reference is None and value not in self._references:
            definition = self.function(value)
            definition.signature.name += f"_{digest(definition)}"
            self.definitions[definition.signature.name] = definition
            self._references[value] = FunctionRef(definition.signature.name)
        return value.reference or self._references[value]

    def function(self, function: FunctionGraph) -> protos.FunctionDef:
        ops = [op for op in function.nodes.values() if op.type != kinds.PARAMETER]
        if not function.keeps_effects:  # TensorFlow would run every stateful op that the function holds.
            needed = set(in_dependency_order([*(t.op for t in function.outputs), *function.control_outputs]))
            ops = [op for op in ops if op in needed]
        definition = protos.FunctionDef(attr={name: encode_attr(value) for name, value in function.attrs.items()})
        signature = definition.signature
        signature.name, signature.description = function.name, function.description
        signature.is_stateful = any(map(self._is_stateful, ops))
        taken = {op.name for op in ops} | set(function.result_names)
        names = dict(zip(function.inputs, _argument_names((t.op.name for t in function.inputs), taken)))

        def spell(tensor: Tensor) -> str:
            return names.get(tensor) or _function_name(tensor)

        for tensor, name in names.items():
            signature.input_arg.add(name=name, type=tensor.dtype.base_dtype.as_datatype_enum)
        for tensor, name in zip(function.outputs, function.result_names):
            signature.output_arg.add(name=name, type=tensor.dtype.base_dtype.as_datatype_enum)
            definition.ret[name] = spell(tensor)
        for position, op in enumerate(function.control_outputs):
            signature.control_output.append(f"control_{position}")
            definition.control_ret[f"control_{position}"] = op.name
        for op in ops:
            self.node(definition.node_def.add(), op, spell)
        return definition


def _argument_names(wishes: Iterable[str], taken: set[str]) -> Iterable[str]:
    for wish in wishes:
        stem = re.sub("^[^a-z]+", "", re.sub("[^a-z0-9_]", "_", wish.rpartition("/")[2].lower())) or "argument"
        name, count = stem, 0
        while name in taken:
            count += 1
            name = f"{stem}_{count}"
        taken.add(name)
        yield name


def _function_name(tensor: Tensor) -> str:
    arguments, attrs = output_arguments(tensor.op)
    index = tensor.value_index
    for argument in arguments:
        if index < argument.length(attrs):
            return f"{tensor.op.name}:{argument.name}:{index}"
        index -= argument.length(attrs)
    return f"{tensor.op.name}:output:{tensor.value_index}"
