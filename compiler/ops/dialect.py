"""The table of ops as the `tf` dialect: what a signature says of the types in IR."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tflower.compiler.ir.dialects import DIALECTS, Dialect, check_attributes
from tflower.compiler.ir.nodes import Kind, Op, Type, Value
from tflower.compiler.ops.common.table import OPS, PREFIX, OpDef
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import InvalidArgumentError

_LONGEST_LIST = 1 << 20


class _Kinds(Mapping[str, Kind]):
    """A live view of the table, which grows as its families are imported."""

    def __getitem__(self, name: str) -> Kind:
        return OPS[name.removeprefix(PREFIX)]

    def __iter__(self) -> Iterator[str]:
        return (definition.name for definition in OPS.values())

    def __len__(self) -> int:
        return len(OPS)


def _signature(kind: Kind, operands: Sequence[Value], attrs: Mapping[str, Any]) -> tuple[list[DType], list[DType]]:
    assert isinstance(kind, OpDef)
    check_attributes(attrs, kind.parameters)
    arguments = (*kind.inputs, *kind.outputs)
    for name in (argument.count for argument in arguments if argument.count):
        if isinstance(count := attrs.get(name), int) and not 0 <= count <= _LONGEST_LIST:
            raise InvalidArgumentError(f"The attribute '{name}' must be from 0 to {_LONGEST_LIST}, not {count}")
    attrs = kind.complete(attrs, [operand.dtype for operand in operands])
    inputs, outputs = kind.input_dtypes(attrs), kind.output_dtypes(attrs)
    if not all(isinstance(dtype, DType) for dtype in inputs + outputs):
        raise InvalidArgumentError(f"A list of the dtypes of {kind.name} holds something else")
    return inputs, outputs


def _infer(kind: Kind, operands: Sequence[Value], attrs: Mapping[str, Any]) -> list[Type]:
    return [Type(dtype, None) for dtype in _signature(kind, operands, attrs)[1]]


def _check(op: Op) -> None:
    inputs, outputs = _signature(op.kind, op.operands, op.attrs)
    if op.indices:
        raise InvalidArgumentError(f"{op.kind.name} takes no indices")
    if len(outputs) != len(op.results):
        raise InvalidArgumentError(f"{op.kind.name} has {len(outputs)} results, not {len(op.results)}")
    for role, values, expected in (("Operand", op.operands, inputs), ("Result", op.results, outputs)):
        for position, (value, dtype) in enumerate(zip(values, expected)):
            if value.dtype.base_dtype is not dtype.base_dtype and not (_is_handle(dtype) or _is_handle(value.dtype)):
                raise InvalidArgumentError(f"{role} {position} must be {dtype.short}, not {value.dtype.short}")


def _is_handle(dtype: DType) -> bool:
    """TensorFlow has several spellings for a handle to a variable or a list, and lowering sorts them out."""
    return dtype.is_ref or dtype in (dtypes.resource, dtypes.variant)


def dialect_of_table(definitions: Mapping[str, Kind]) -> Dialect:
    """For ops that are `OpDef`s."""
    return Dialect(definitions, _infer, _check)


DIALECTS["tf"] = dialect_of_table(_Kinds())
