"""One builder for every op in the table: `raw.MatMul(a, b, transpose_a=True)`."""

import operator
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph.contexts import name_scope
from tflower.compiler.frontend.graph.conversion import as_array, convert_to_tensor, dtype_within
from tflower.compiler.frontend.graph.graphs import Graph, Operation, Tensor, TensorLike, get_default_graph
from tflower.compiler.frontend.graph.shapes import Dimension, TensorShape, as_static_shape
from tflower.compiler.frontend.graph.signatures import STRUCTURAL_OPS, find_op
from tflower.compiler.ops import OPS, OpDef
from tflower.compiler.ops.common.table import Argument
from tflower.runtime import dtypes, protos
from tflower.runtime.dtypes import DType
from tflower.runtime.formats.attributes import FunctionRef, ShapeAttr, decode_attr
from tflower.runtime.formats.tensors import decode_tensor

_FUNCTION_ATTRIBUTES = {"f", "then_branch", "else_branch", "branches", "cond", "body"}


def build(op_type: str, /, *inputs: Any, name: str | None = None, **keywords: Any) -> Any:
    """Add an op. Inputs go by position or by name; an attribute that is None keeps its default.

    Gives a tensor or a list for one output, a named tuple for several, and the operation for none.
    """
    definition = find_op(op_type)
    if definition is None:
        raise NotImplementedError(f"tflower does not have the op {op_type}")
    try:
        values = [*inputs, *(keywords.pop(argument.name) for argument in definition.inputs[len(inputs) :])]
    except KeyError as missing:
        raise TypeError(f"{op_type} needs the input {missing}") from None
    if len(values) > len(definition.inputs):
        raise TypeError(f"{op_type} takes {len(definition.inputs)} inputs, but got {len(values)}")
    with name_scope(name or op_type, values=values) as scope:
        attrs = {key: _attribute(definition, key, value) for key, value in keywords.items() if value is not None}
        tensors = list(_convert_inputs(definition, values, attrs))
        return _results(get_default_graph().create_op(op_type, tensors, name=scope, attrs=attrs), definition)


def apply(op_type: str, /, *inputs: Any, name: str | None = None, **attrs: Any) -> Tensor:
    """`build`, for an op with one result."""
    result: Tensor = build(op_type, *inputs, name=name, **attrs)
    return result


def _convert_inputs(definition: OpDef, values: Sequence[Any], attrs: dict[str, Any]) -> Iterator[Tensor]:
    """Tensors decide a type attribute before Python values do."""
    groups = [_group(definition, argument, value) for argument, value in zip(definition.inputs, values)]
    for argument, group in zip(definition.inputs, groups):
        if isinstance(argument.type, str) and not argument.is_mixed and (dtype := dtype_within(group)):
            attrs.setdefault(argument.type, dtype)
        if argument.count and attrs.setdefault(argument.count, len(group)) != len(group):
            raise ValueError(
                f"List argument '{argument.name}' to '{definition.type}' must have {attrs[argument.count]} items"
            )
    for argument, group in zip(definition.inputs, groups):
        found = []
        for position, value in enumerate(group):
            wanted: Any = argument.type if isinstance(argument.type, DType) else attrs.get(argument.type)
            if argument.is_mixed and wanted is not None:
                wanted = wanted[position] if position < len(wanted) else None
            tensor = _convert_input(definition, argument, value, wanted)
            if isinstance(argument.type, str) and not argument.is_mixed:
                attrs.setdefault(argument.type, tensor.dtype.base_dtype)
            found.append(tensor.dtype.base_dtype)
            yield tensor
        if argument.is_mixed:
            attrs.setdefault(str(argument.type), tuple(found))


def _group(definition: OpDef, argument: Argument, value: Any) -> list[Any]:
    if not argument.is_list:
        return [value]
    if not isinstance(value, list | tuple | np.ndarray):
        raise TypeError(f"Expected list for '{argument.name}' argument to '{definition.type}' Op, not {value!r}.")
    return list(value)


def _convert_input(definition: OpDef, argument: Argument, value: Any, wanted: DType | None) -> Tensor:
    where = f"Input '{argument.name}' of '{definition.type}' Op"
    hint = definition.defaults.get(argument.type) if isinstance(argument.type, str) and not argument.is_mixed else None
    try:
        exact = None if isinstance(value, TensorLike) else wanted
        as_ref = argument.is_ref or wanted is dtypes.resource
        tensor = convert_to_tensor(value, exact, argument.name, hint, as_ref=as_ref)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{where}: {error}") from None
    if wanted is not None and tensor.dtype.base_dtype is not wanted.base_dtype:
        raise TypeError(f"{where} has type {tensor.dtype.base_dtype.name} that does not match type {wanted.name}.")
    if argument.is_ref and not tensor.dtype.is_ref:
        raise TypeError(f"{where} must be a mutable tensor, such as a tf.Variable, but is {tensor!r}")
    return tensor


@cache
def attribute_kinds(definition: OpDef) -> Mapping[str, str]:
    """The kinds of an op's attributes, spelled as in TensorFlow, as far as its definition shows them."""
    spellings = {"DType": "type", "ShapeAttr": "shape", "ndarray": "tensor", "Array": "tensor", "Symbol": "func"}
    spellings |= {"float": "float", "bool": "bool", "int": "int", "str": "string"}
    kinds = {}
    for name, parameter in definition.parameters.items():
        annotation = str(parameter.annotation)
        kind = next((kind for word, kind in spellings.items() if word in annotation), None)
        if kind:
            is_list = kind != "tensor" and ("tuple[" in annotation or "Sequence[" in annotation)
            kinds[name] = f"list({kind})" if is_list else kind
    for argument in (*definition.inputs, *definition.outputs):
        if isinstance(argument.type, str):
            kinds[argument.type] = "list(type)" if argument.is_mixed else "type"
        if argument.count:
            kinds[argument.count] = "int"
    if definition.type in STRUCTURAL_OPS:
        kinds |= dict.fromkeys(_FUNCTION_ATTRIBUTES, "func") | {
            "branches": "list(func)",
            "output_shapes": "list(shape)",
        }
    return kinds


def _attribute(definition: OpDef, name: str, value: Any) -> Any:
    if isinstance(value, protos.AttrValue):
        return decode_attr(value)
    kind = attribute_kinds(definition).get(name, "shape" if name == "shape" else "")
    try:
        if kind.startswith("list(") or (not kind and isinstance(value, list | tuple)):
            if isinstance(value, str | bytes):
                raise TypeError("it must be a list")
            return tuple(_attribute_item(kind.removeprefix("list(").removesuffix(")"), item) for item in value)
        return _attribute_item(kind, value)
    except TypeError as error:
        expected = f"Expected {kind or 'an attribute'} for argument '{name}' of {definition.type}"
        raise TypeError(f"{expected}, not {value!r}: {error}") from None


def _attribute_item(kind: str, value: Any) -> Any:
    if hasattr(value, "as_function"):
        return value.as_function(get_default_graph())
    if isinstance(value, Graph | FunctionRef):
        return value
    if isinstance(value, protos.NameAttrList):
        return decode_attr(protos.AttrValue(func=value))
    if isinstance(value, bytes) and kind != "tensor":
        value = value.decode("utf-8", "surrogateescape")
    if kind == "shape" or (not kind and isinstance(value, TensorShape | protos.TensorShapeProto)):
        return ShapeAttr(as_static_shape(value))
    if kind == "tensor":
        return decode_tensor(value) if isinstance(value, protos.TensorProto) else as_array(value)
    if kind == "type" or isinstance(value, type | np.dtype):
        return dtypes.as_dtype(value).base_dtype
    if kind == "func":
        return FunctionRef(value)
    if kind and isinstance(value, str) != (kind == "string"):
        raise TypeError("it is of another kind")
    if kind == "int" or isinstance(value, Dimension):
        return operator.index(value)
    if kind in ("float", "bool"):
        return float(value) if kind == "float" else bool(value)
    return value.item() if isinstance(value, np.generic) else value


@cache
def _result_type(definition: OpDef) -> Any:
    name = definition.type.lstrip("_").rpartition(">")[2]
    return namedtuple(name, [argument.name for argument in definition.outputs], rename=True)


def _results(op: Operation, definition: OpDef) -> Any:
    groups: list[Tensor | list[Tensor]] = []
    position = 0
    for argument in definition.outputs:
        length = argument.length(op.stated)
        groups.append(op.outputs[position : position + length] if argument.is_list else op.outputs[position])
        position += length
    if len(groups) > 1:
        return _result_type(definition)(*groups)
    return groups[0] if op.outputs else op


class RawOps:
    """Has a function for each op, under the op's name."""

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if find_op(op_type) is None:
            raise AttributeError(f"tflower does not have the op {op_type}")
        return partial(build, op_type)

    def __dir__(self) -> list[str]:
        return sorted({*OPS, *STRUCTURAL_OPS})


raw = RawOps()
