"""Running one op's lowering at the builder's place."""

from collections.abc import Mapping, Sequence
from typing import Any

from tflower.compiler import core
from tflower.compiler.ir.dialects import check_attributes
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.table import OpDef
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import InvalidArgumentError


def lower_op(definition: OpDef, operands: Sequence[Value], attrs: Mapping[str, Any]) -> list[Value]:
    """The op's outputs as core values. `attrs` are complete.

    Raises `UnknownRank` or `NeedsConstant` if the op cannot be lowered until it sees its operands.
    """
    check_attributes(attrs, definition.parameters)
    inputs: list[Value | list[Value]] = []
    position = 0
    for index, argument in enumerate(definition.inputs):
        group = list(operands[position : position + argument.length(attrs)])
        position += len(group)
        rank = definition.ranks[index] if index < len(definition.ranks) else None
        for place, (value, expected) in enumerate(zip(group, argument.dtypes(attrs))):
            _require_dtype(definition, argument.name, value, expected)
            if rank is not None:
                if not value.is_box:
                    core.require_rank(value, rank, f"'{argument.name}' of {definition.type}")
                group[place] = core.refine(value, (None,) * rank)
        inputs.append(group if argument.is_list else group[0])
    for name in definition.parameters:
        if name not in attrs:
            raise InvalidArgumentError(f"{definition.type} needs the attribute '{name}'")
    outputs = definition.lower(*inputs, **{name: attrs[name] for name in definition.parameters})
    groups = () if outputs is None else [outputs] if isinstance(outputs, Value) else outputs
    results = [value for group in groups for value in ([group] if isinstance(group, Value) else group)]
    if len(results) != sum(argument.length(attrs) for argument in definition.outputs):
        raise InvalidArgumentError(f"The attributes of {definition.type} disagree about how many outputs it has")
    return results


def _require_dtype(definition: OpDef, name: str, value: Value, expected: DType) -> None:
    is_handle = expected.is_ref or value.contents is not None or expected.name in ("resource", "variant")
    if value.dtype is not expected and not (is_handle and value.dtype.kind == "O"):
        raise InvalidArgumentError(f"'{name}' of {definition.type} must be {expected.name}, not {value.dtype.name}")
