"""What the ops that call the host share: how tensors, elements and functions cross over to it."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from tflower.compiler import core
from tflower.compiler.ir.builder import building, current
from tflower.compiler.ir.nodes import ENTRY, Block, Function, Module, PartialShape, Type, Value
from tflower.compiler.ir.rewriting import Substitution
from tflower.compiler.ops.common.table import OPS, op
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import UnimplementedError
from tflower.runtime.formats.attributes import ShapeAttr

DTypes: TypeAlias = tuple[DType, ...]
Shapes: TypeAlias = tuple[ShapeAttr, ...]
STRINGS = Type(dtypes.string, (None,))
Symbol: TypeAlias = Module
"""A function attribute, which reaches a lowering as a module of its own. It is empty while only shapes are inferred."""


def host_type(dtype: DType, shape: PartialShape) -> Type:
    """A variant that the host makes, such as a dataset, is one of its objects and not a native list."""
    return Type(dtypes.resource if dtype is dtypes.variant else dtype, shape)


def element_types(types: DTypes, shapes: Shapes) -> list[Type]:
    core.require(len(types) == len(shapes), "There are {} shapes for {} components", len(shapes), len(types))
    return [host_type(dtype, shape.dims) for dtype, shape in zip(types, shapes)]


def on_each(name: str, x: Value, *others: Value, gives: DType = dtypes.string, **attrs: Any) -> Value:
    """A host op whose result has the shape of `x`, which may be a box."""
    return core.host_call(name, [x, *others], [Type(gives, x.type.shape)], **attrs)[0]


def host_object(name: str, /, *operands: Value, **attrs: Any) -> Value:
    return core.host_call(name, operands, [Type(dtypes.resource, ())], stateful=True, **attrs)[0]


@op("_HostVariant", "object: resource -> variant: variant")
def host_variant(thing: Value) -> Value:
    return thing


def for_host(function: Symbol, captured: Sequence[Value]) -> tuple[Module, list[Value]]:
    """The function as the host can call it, and those captured values that the host must then pass.

    A variable cannot leave native code, so the function opens it by name instead.
    """
    passed = [value for value in captured if value.contents is None]
    if not function:
        return function, passed
    module, body, values = Module(dict(function.functions)), Block(), Substitution()
    source = module.entry.body
    core.require(len(captured) <= len(source.params), "The function takes too few arguments")
    with building(body):
        outers = [*[None] * (len(source.params) - len(captured)), *captured]
        values.replace(source.params, [_argument(body, param, outer) for param, outer in zip(source.params, outers)])
    body.ops += map(values.copy_op, source.ops)
    body.results = [values[result] for result in source.results]
    module.functions[ENTRY] = Function(ENTRY, body)
    return module, passed


def _argument(body: Block, param: Value, outer: Value | None) -> Value:
    if outer is not None and outer.contents is not None:
        if (handle := reopened(outer, param.type)) is None:
            raise UnimplementedError(
                "A dataset's function can capture tensors, variables and tables, but no TensorArray or list"
            )
        return handle
    body.params.append(given := Value(host_type(*param.type)))
    return given if given.type == param.type else current().create(OPS["_HostVariant"], [given], [param.type]).result


def reopened(handle: Value, type: Type) -> Value | None:
    """An op of the `tf` dialect that names the same variable or table as a lowered handle. None for any other list."""
    held = core.contents(handle)
    if "reopen" in held.notes:
        table: Value = held.notes["reopen"](type)
        return table
    if held.scope is not None or "name" not in held.notes:
        return None
    shape = ShapeAttr(held.shape)  # type: ignore[arg-type]  # A variable's sizes are never run-time values.
    attrs = {"dtype": held.dtype, "shape": shape, "shared_name": held.notes["name"]}
    return current().create(OPS["VarHandleOp"], (), [type], attrs).result
