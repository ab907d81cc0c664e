"""The named inputs and outputs of stored functions and of ops, by which a FunctionDef spells its tensors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tflower.compiler.frontend.graph.graphs import FunctionGraph, Operation
from tflower.compiler.ops.common.table import Argument
from tflower.runtime import dtypes, protos
from tflower.runtime.errors import ResourceExhaustedError
from tflower.runtime.formats.attributes import FunctionRef, decode_attr
from tflower.runtime.formats.tensors import decode_dtype

LONGEST_LIST = 1 << 20


def output_arguments(op: Operation) -> tuple[Sequence[Argument], Mapping[str, Any]]:
    """How an op's outputs are named and grouped, with the attributes that decide the groups' lengths."""
    if op.definition:
        return op.definition.outputs, op.stated
    function = op.called if isinstance(op.called, FunctionGraph) else op.graph.library.built.get(op.type)
    reference = op.called.reference if isinstance(op.called, FunctionGraph) else op.called
    if reference and (stored := op.graph.library.stored.get(op.type)) and not (function and function.outer):
        signature = stored.definition.signature
        return arguments_of(signature.output_arg), function_attributes(signature, reference)
    names = function.result_names if function else op.attribute("_output_names") or ()
    return [Argument(name, dtypes.float32) for name in names], {}


def arguments_of(definitions: Iterable[protos.OpDef.ArgDef]) -> list[Argument]:
    return [
        Argument(
            argument.name,
            argument.type_attr or argument.type_list_attr or decode_dtype(argument.type),
            argument.number_attr or None,
            bool(argument.type_list_attr),
            argument.is_ref,
        )
        for argument in definitions
    ]


def function_attributes(signature: protos.OpDef, reference: FunctionRef) -> dict[str, Any]:
    defaults = {attr.name: decode_attr(attr.default_value) for attr in signature.attr if attr.HasField("default_value")}
    attrs = defaults | dict(reference.attrs)
    for argument in (*signature.input_arg, *signature.output_arg):
        if isinstance(count := attrs.get(argument.number_attr), int) and not 0 <= count <= LONGEST_LIST:
            raise ResourceExhaustedError(f"'{argument.number_attr}' is {count}, and the limit is {LONGEST_LIST}")
    return attrs
