"""MLIR's types and attributes, as Python values.

A tensor type is a `Type`, and a tuple type a list of types. An enum is its name, a structure a dict, a `dense` an
array, an `@name` a `Symbol`, and a list a tuple. An attribute that only other compilers care for is None.
"""

from __future__ import annotations

import math
import re
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tflower.compiler.frontend.stablehlo.scanner import NAME, STRING, Scanner, unquote
from tflower.compiler.ir.nodes import Symbol, Type
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import UnimplementedError
from tflower.runtime.formats.tensors import MAX_RANK

AnyType: TypeAlias = Type | list["AnyType"]
TOKEN = Type(dtypes.bool_, (0,))
"""Stands for a token, by identity. A token orders effects, which the order of a block does here."""

_ELEMENTS = {
    **{dtype.short: dtype for dtype in dtypes.ALL if dtype.kind in "if"},
    **{f"si{8 * dtype.size}": dtype for dtype in dtypes.ALL if dtype.kind == "i"},
    **{f"ui{8 * dtype.size}": dtype for dtype in dtypes.ALL if dtype.kind == "u"},
    "i1": dtypes.bool_,
    "index": dtypes.int64,
    "complex<f32>": dtypes.complex64,
    "complex<f64>": dtypes.complex128,
}
_TENSOR = re.compile(r"tensor<(\*x|(?:(?:\d{1,18}|\?)x)*+)(complex<\w+>|!?[A-Za-z][\w.]*)", re.ASCII)
_NUMBER = re.compile(r"-?(?:0x[0-9A-Fa-f]{1,16}\b|\d{1,400}(\.\d*(?:[eE][-+]?\d+)?)?)", re.ASCII)
_LITERAL = re.compile(r"[^\s,\[\]()]+")
_DIALECT_NAME = re.compile(rf"[#!]({NAME.pattern})", re.ASCII)
_ENUM = re.compile(r"<\w+ (\w+)>")
_LAYOUTS = re.compile(r"\[([\w, ]*)\]x\[([\w, ]*)\]\s*->\s*\[([\w, ]*)\]", re.ASCII)
_ROLES = {
    "input": {"b": "batch", "f": "feature"},
    "kernel": {"i": "input_feature", "o": "output_feature"},
    "output": {"b": "batch", "f": "feature"},
}
_RESOURCE = re.compile(rf'({NAME.pattern}|"[^"\n]*")\s*:\s*"0x', re.ASCII)
_ALIGNMENT_DIGITS = 8  # Before the bytes of a resource.
_WORDS = {"true": True, "false": False, "unit": True}


class FunctionType(NamedTuple):
    takes: list[AnyType]
    gives: list[AnyType]


def leaves(type: AnyType) -> list[Type]:
    return [leaf for part in type for leaf in leaves(part)] if isinstance(type, list) else [type]


class AttributeParser(Scanner):
    def type(self) -> AnyType:
        if self.accept("tuple<"):
            return self.types_until(">")
        if self.accept("!stablehlo.token"):
            return TOKEN
        dims, element = self.take(_TENSOR, "the type of a tensor").groups()
        if element not in _ELEMENTS:
            self.fail(f"tflower has no tensors of {element}", UnimplementedError)
        if self.accept(","):
            self.attribute()  # Bounds on the sizes.
        self.expect(">")
        sizes = [None if size == "?" else int(size) for size in dims.split("x")[:-1] if size != "*"]
        if len(sizes) > MAX_RANK or math.prod(filter(None, sizes)) >> 58:
            self.fail("The tensor is too large")
        return Type(_ELEMENTS[element], None if dims == "*x" else tuple(sizes))

    def types_until(self, closing: str) -> list[AnyType]:
        types = []
        while self.goes_on(closing):
            types.append(self.type())
        return types

    def types(self) -> list[AnyType]:
        """In parentheses, or with just commas between them."""
        if self.accept("("):
            return self.types_until(")")
        types = [self.type()]
        while self.accept(","):
            types.append(self.type())
        return types

    def function_type(self) -> FunctionType:
        takes = self.types()
        self.expect("->")
        return FunctionType(takes, self.types() if self.sees("(") else [self.type()])

    def dictionary(self, closing: str = "}") -> dict[str, Any]:
        """After the opening bracket."""
        entries = {}
        while self.goes_on(closing):
            name = self.name("the name of an attribute")
            entries[name] = self.attribute() if self.accept("=") else True
        return entries

    def attribute(self, is_typed: bool = True) -> Any:
        """Unless `is_typed`, a colon after a number belongs to the op."""
        if number := self.match(_NUMBER):
            if is_typed and self.accept(":"):
                self.take(NAME, "the type of a number")
            return float(number[0]) if number[1] else int(number[0], 16 if "x" in number[0] else 10)
        if string := self.match(STRING):
            return unquote(string[1])
        if layouts := self.match(_LAYOUTS):
            return _dimension_numbers(layouts)
        if self.accept("["):
            return self._items("]")
        if self.accept("{"):
            return self.dictionary()
        if self.accept("@"):
            return Symbol(self.name("the name of a function"))
        if self.sees("dense<", "dense_resource<"):
            return self._dense()
        if self.accept("array<"):
            self.take(NAME, "the type of the elements")
            self.accept(":")
            return self._items(">")
        if self.sees("("):
            return self.function_type()
        return self._named()

    def _items(self, closing: str) -> tuple[Any, ...]:
        items = []
        while self.goes_on(closing):
            items.append(self.attribute())
        return tuple(items)

    def _named(self) -> Any:
        """A word, or a dialect's own attribute."""
        own = self.match(_DIALECT_NAME)
        name = own[1] if own else "" if self.sees("<") else self.take(NAME, "an attribute")[0]
        if not self.sees("<"):
            return None if own else _WORDS.get(name, name)
        if name == "stablehlo" and (enum := self.match(_ENUM)):
            return enum[1]
        if name not in ("stablehlo.dot", "stablehlo.gather", "stablehlo.scatter", "stablehlo.conv"):
            self.skip_brackets()
            return None
        self.expect("<")
        if layouts := self.match(_LAYOUTS):
            self.expect(">")
            return _dimension_numbers(layouts)
        self.accept("raw")
        return self.dictionary(">")

    def _dense(self) -> Array:
        """One value that fills a tensor comes as a view of stride 0."""
        is_resource = self.accept("dense_resource<")
        self.accept("dense<")
        start, end = self.position, self.text.find(">", self.position)
        self.move_to(len(self.text) if end < 0 else end)
        self.expect(">", ":")
        type = self.type()
        if isinstance(type, list) or not type.is_static:
            self.fail("A constant must be a tensor of a static shape")
        shape = tuple(size for size in type.shape or () if isinstance(size, int))
        try:
            if is_resource:
                elements = _from_bytes(self._resource(self.text[start:end].strip()), type.dtype, math.prod(shape))
            elif self.text.startswith('"0x', start):
                digits = self.text[start + 3 : self.text.rindex('"', start, end)]
                elements = _from_bytes(bytes.fromhex(digits), type.dtype, math.prod(shape))
            else:
                elements = _from_literals(_LITERAL.findall(self.text, start, end), type.dtype)
            is_listed = self.text.startswith("[", start) or elements.size != 1
            return elements.reshape(shape) if is_listed else np.broadcast_to(elements.reshape(()), shape)
        except (ValueError, OverflowError):
            self.fail(
                f"The constant does not hold the {math.prod(shape)} elements of {type.dtype.name} that its type has"
            )

    def _resource(self, name: str) -> bytes:
        if name not in self._resources:
            self.fail(f"The text lacks the elements of the constant {name}")
        start = self._resources[name] + _ALIGNMENT_DIGITS
        return bytes.fromhex(self.text[start : self.text.index('"', start)])

    @cached_property
    def _resources(self) -> dict[str, int]:
        """Where the digits start of each constant that is kept at the end of the text."""
        start = self.text.rfind("{-#")
        return {found[1]: found.end() for found in _RESOURCE.finditer(self.text, start)} if start >= 0 else {}


def _dimension_numbers(layouts: re.Match[str]) -> dict[str, Any]:
    """`[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]` by the names of the long form."""
    numbers: dict[str, Any] = {}
    for (side, roles), layout in zip(_ROLES.items(), layouts.groups()):
        axes = {label: axis for axis, label in enumerate(layout.replace(",", " ").split())}
        numbers |= {f"{side}_{role}_dimension": axes.get(label, -1) for label, role in roles.items()}
        numbers[f"{side}_spatial_dimensions"] = tuple(axes.get(str(number), -1) for number in range(len(axes) - 2))
    return numbers


def _from_bytes(data: bytes, dtype: DType, count: int) -> Array:
    """Older versions of MLIR pack bools eight to a byte."""
    if not dtype.is_bool:
        return np.frombuffer(data, dtype.numpy)
    octets = np.frombuffer(data, np.uint8)
    is_packed = len(data) == (count + 7) // 8 != count
    bits: Array = np.unpackbits(octets, count=count, bitorder="little") if is_packed else octets
    return bits.astype(bool)


def _from_literals(words: list[str], dtype: DType) -> Array:
    if dtype.is_complex:
        return _from_literals(words, dtype.real_dtype).view(dtype.numpy)
    if not dtype.is_floating:
        return np.array([_WORDS[word] if word in _WORDS else int(word, 0) for word in words], dtype.numpy)
    with np.errstate(over="ignore"):
        numbers = np.array([0 if word.startswith("0x") else float(word) for word in words], np.float64).astype(
            dtype.numpy
        )
    for position, word in enumerate(words):
        if word.startswith("0x"):  # Its bits.
            numbers.view(f"u{dtype.size}")[position] = int(word, 16)
    return numbers
