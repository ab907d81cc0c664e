"""The part of a node that knows no graph: its type and its attributes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph.signatures import find_op, signature_attributes, used_attributes
from tflower.compiler.ops import OpDef
from tflower.runtime import protos
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import InvalidArgumentError, OpError
from tflower.runtime.formats.attributes import FunctionRef, ShapeAttr, decode_attr, encode_attr
from tflower.runtime.formats.tensors import as_bytes, encode_tensor

GRADIENT_OVERRIDE = "_gradient_op_type"
COLOCATION = "_class"  # It names nodes, which importing may have renamed or moved, and means nothing on one device.


class Attributed:
    """The base class of Operation."""

    def __init__(self, type: str, name: str, attrs: dict[str, Any]) -> None:
        self.type = type
        self.name = name
        self.definition: OpDef | None = find_op(type)
        self.stated = attrs  # The attributes without their defaults.
        self.encoded: Mapping[str, protos.AttrValue] = {}  # Those from a file, which are decoded on demand.

    @property
    def qualified_name(self) -> str:
        """The name by which errors call it."""
        raise NotImplementedError

    def attribute(self, name: str) -> Any:
        """One attribute as a plain value, or its default, or else None."""
        if name in self.stated:
            return self.stated[name]
        if name not in self.encoded:
            return self.definition and self.definition.defaults.get(name)
        try:
            return self.stated.setdefault(name, decode_attr(self.encoded[name]))
        except OpError as error:
            raise error.at(self.qualified_name) from None

    @property
    def attrs(self) -> dict[str, Any]:
        """The attributes as plain values, with the defaults of those that the node leaves out."""
        for name in self.encoded:
            try:
                self.attribute(name)
            except OpError:
                if self.definition and name in used_attributes(self.definition):
                    raise
        return self.definition.defaults | self.stated if self.definition else self.stated

    @property
    def gradient_type(self) -> str:
        """The name under which its gradient is registered."""
        return str(self.attribute(GRADIENT_OVERRIDE) or self.type)

    def get_attr(self, name: str) -> Any:
        """An attribute as TensorFlow gives it: strings as bytes, lists as lists, shapes and tensors as protos."""
        attrs = self.attrs
        if name not in attrs or name == COLOCATION:
            raise ValueError(f"Operation '{self.name}' has no attr named '{name}'.")
        return _as_in_tensorflow(attrs[name])

    def complete_attributes(self, input_dtypes: Sequence[DType]) -> Mapping[str, Any]:
        """Record the attributes that the inputs decide, and return all that its signature needs."""
        assert self.definition
        attrs = self.definition.complete(self.stated, input_dtypes)
        for name in signature_attributes(self.definition):
            if name in attrs:
                self.stated[name] = attrs[name]
        return attrs

    def _required(self, attribute: str) -> Any:
        if (value := self.attribute(attribute)) is None:
            raise InvalidArgumentError(f"{self.type} needs the attribute '{attribute}'", node=self.name)
        return value


def _as_in_tensorflow(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_as_in_tensorflow(item) for item in value]
    if isinstance(value, str):
        return as_bytes(value)
    if isinstance(value, np.ndarray):
        return encode_tensor(value)
    if isinstance(value, ShapeAttr | FunctionRef):
        proto = encode_attr(value)
        return getattr(proto, proto.WhichOneof("value"))
    return value
