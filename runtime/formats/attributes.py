"""AttrValue to and from plain Python values.

An int, float or bool is itself; a string is a str, with bytes that are not UTF-8 as surrogates; a type is a DType,
a shape a ShapeAttr, a tensor an ndarray and a function a FunctionRef; a list is a tuple of one of these.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tflower.runtime import dtypes, protos
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.formats.tensors import as_bytes, decode_dtype, decode_tensor, encode_tensor


@dataclass(frozen=True)
class ShapeAttr:
    """A shape, with None for an unknown dimension. `dims` is None when the rank is unknown."""

    dims: tuple[int | None, ...] | None


@dataclass(frozen=True)
class FunctionRef:
    """A function's name, and values for its attributes, sorted by name."""

    name: str
    attrs: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class AttrPlaceholder:
    """Inside a function's body: whatever value the caller gives the function's attribute `name`."""

    name: str


def decode_shape(proto: protos.TensorShapeProto) -> ShapeAttr:
    return ShapeAttr(None if proto.unknown_rank else tuple(None if dim.size < 0 else dim.size for dim in proto.dim))


def encode_shape(shape: Any) -> protos.TensorShapeProto:
    """The proto of a ShapeAttr, a sequence of dimensions, or None."""
    dims = shape.dims if isinstance(shape, ShapeAttr) else shape
    if dims is None:
        return protos.TensorShapeProto(unknown_rank=True)
    return protos.TensorShapeProto(dim=[{"size": -1 if size is None else operator.index(size)} for size in dims])


def _decode_function(proto: protos.NameAttrList) -> FunctionRef:
    return FunctionRef(proto.name, tuple((name, decode_attr(proto.attr[name])) for name in sorted(proto.attr)))


def _encode_function(function: FunctionRef | str) -> protos.NameAttrList:
    if not isinstance(function, FunctionRef):
        return protos.NameAttrList(name=function)
    return protos.NameAttrList(name=function.name, attr={name: encode_attr(value) for name, value in function.attrs})


def _encode_bool(value: Any) -> bool:
    if value not in (False, True):  # bool() would take the string "false" for True.
        raise TypeError("expected True or False")
    return bool(value)


class _Kind(NamedTuple):
    field: str  # The same in AttrValue and in its ListValue.
    python_types: tuple[type, ...]
    decode: Callable[[Any], Any]
    encode: Callable[[Any], Any]


# A kind is inferred in this order, since a bool is also an int and a list may mix ints with floats.
_KINDS = {
    "bool": _Kind("b", (bool, np.bool_), bool, _encode_bool),
    "int": _Kind("i", (int, np.integer), int, operator.index),
    "float": _Kind("f", (float, np.floating, int, np.integer), float, float),
    "string": _Kind("s", (str, bytes), lambda raw: raw.decode("utf-8", "surrogateescape"), as_bytes),
    "type": _Kind("type", (dtypes.DType, np.dtype), decode_dtype, lambda t: dtypes.as_dtype(t).as_datatype_enum),
    "shape": _Kind("shape", (ShapeAttr,), decode_shape, encode_shape),
    "tensor": _Kind("tensor", (np.ndarray,), decode_tensor, encode_tensor),
    "func": _Kind("func", (FunctionRef,), _decode_function, _encode_function),
}
_DECODERS = {kind.field: kind.decode for kind in _KINDS.values()} | {"placeholder": AttrPlaceholder}


def decode_attr(proto: protos.AttrValue) -> Any:
    """The Python form of an attribute."""
    field = proto.WhichOneof("value")
    if field in _DECODERS:
        return _DECODERS[field](getattr(proto, field))
    # Early TensorFlow wrote an empty list as an AttrValue with nothing set, and that ends up here too.
    return tuple(_DECODERS[field.name](item) for field, items in proto.list.ListFields() for item in items)


def encode_attr(value: Any, kind: str | None = None) -> protos.AttrValue:
    """The AttrValue of `value`. `kind` is spelled as in an OpDef, such as "list(int)"; None infers it."""
    if isinstance(value, AttrPlaceholder):
        return protos.AttrValue(placeholder=value.name)
    kind = kind or _infer_kind(value)
    element_kind = kind.removeprefix("list(").removesuffix(")")
    if element_kind not in _KINDS:
        raise InvalidArgumentError(f"'{kind}' is not a kind of attribute; there are {', '.join(_KINDS)} and lists")
    field, _, _, encode = _KINDS[element_kind]
    try:
        if element_kind == kind:
            return protos.AttrValue(**{field: encode(value)})
        if isinstance(value, str | bytes):
            raise TypeError("expected a list")
        proto = protos.AttrValue(list={field: [encode(item) for item in value]})
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgumentError(f"{value!r} is not an attribute of kind {kind}: {error}") from None
    proto.list.SetInParent()
    return proto


def _infer_kind(value: Any) -> str:
    is_list = isinstance(value, tuple | list)
    for name, kind in _KINDS.items():
        if all(isinstance(item, kind.python_types) for item in (value if is_list else [value])):
            return f"list({name})" if is_list else name
    raise InvalidArgumentError(f"{value!r} cannot be the value of an attribute")
