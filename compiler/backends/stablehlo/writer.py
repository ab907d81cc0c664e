"""MLIR's syntax: types, constants, regions and the names of values."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tflower.compiler.ir.literals import LONGEST_LIST, is_uniform, nest, spell_numbers
from tflower.compiler.ir.nodes import INDEX, Dim, Type, Value
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType


class Tensor(NamedTuple):
    """A value in the MLIR text."""

    name: str
    type: Type


def quote(text: str) -> str:
    raw = text.encode("utf-8", "surrogateescape")
    return '"' + re.sub(rb"[^ !#-\[\]-~]", lambda match: b"\\%02X" % match[0][0], raw).decode() + '"'


def symbol(name: str) -> str:
    return f"@{name if re.fullmatch('[A-Za-z_][A-Za-z0-9_.]*', name) else quote(name)}"


def spell_type(type: Type) -> str:
    dims = "".join(f"{dim if isinstance(dim, int) else '?'}x" for dim in type.shape or ())
    return f"tensor<{dims}{_spell_dtype(type.dtype)}>"


def _spell_dtype(dtype: DType) -> str:
    if dtype.is_complex:
        return f"complex<{dtype.real_dtype.short}>"
    if dtype.kind == "V":
        return f"f{dtype.short[1:].upper()}"
    return "i1" if dtype.is_bool else f"ui{8 * dtype.size}" if dtype.is_unsigned else dtype.short


def spell_types(types: Iterable[Type]) -> str:
    return ", ".join(map(spell_type, types))


def array(numbers: Iterable[object]) -> str:
    listed = ", ".join(map(str, numbers))
    return f"array<i64: {listed}>" if listed else "array<i64>"


def dense(values: Array, elide: bool = False) -> str:
    if values.size == 0:
        return "dense<>"
    if is_uniform(values):
        values = values.flat[:1].reshape(())
    if elide and values.size > LONGEST_LIST:
        return "dense_resource<__elided__>"
    if values.size > LONGEST_LIST and values.dtype != bool:  # Versions of MLIR differ in how they pack bools.
        return f'dense<"0x{values.tobytes().hex().upper()}">'
    return f"dense<{nest([_spell_number(np.asarray(number)) for number in values.flat], values.shape)}>"


def _spell_number(number: Array) -> str:
    """MLIR wants a point in every decimal float, and the bits of one that is not finite."""
    if number.dtype.kind == "c":
        return f"({_spell_number(number.real)}, {_spell_number(number.imag)})"
    (word,) = spell_numbers(number) or [""]
    if number.dtype.kind in "biu" or "." in word:
        return word
    return word.replace("e", ".0e") if "e" in word else f"0x{number.tobytes()[::-1].hex().upper()}"


class Writer:
    """Writes the lines of one function. `node` becomes the location of the ops that follow."""

    def __init__(self, elide: bool) -> None:
        self.elide = elide
        self.lines: list[str] = []
        self.node = ""
        self._tensors: dict[Value, Tensor] = {}
        self._numbers: dict[int, Tensor] = {}
        self._count = 0
        self._depth = 1

    def __getitem__(self, value: Value) -> Tensor:
        if value.binder is not None:  # Asked for anew each time, since an earlier answer may be out of scope.
            axis = value.binder.shape.index(value)
            size = self.op("get_dimension_size", [self[value.binder]], Type(dtypes.int32, ()), f", dim = {axis}")
            return self.cast(size, INDEX)
        return self._tensors[value]

    def __setitem__(self, value: Value, tensor: Tensor) -> None:
        self._tensors[value] = tensor

    def line(self, text: str, located: bool = False) -> None:
        self.lines.append("  " * self._depth + text + (f" loc({quote(self.node)})" if located and self.node else ""))

    @contextmanager
    def indented(self) -> Iterator[None]:
        outer = self.node, dict(self._numbers)
        self._depth += 1
        yield
        self._depth -= 1
        self.node, self._numbers = outer

    def fresh(self, types: Iterable[Type], prefix: str = "%") -> list[Tensor]:
        tensors = [Tensor(f"{prefix}{number}", type.erased()) for number, type in enumerate(types, self._count)]
        self._count += len(tensors)
        return tensors

    def assign(self, results: Sequence[Tensor], text: str, located: bool = True) -> None:
        self.line(f"{names(results)} = {text}" if results else text, located)

    def op(self, name: str, operands: Sequence[Tensor], type: Type, syntax: str = "") -> Tensor:
        """An op in its own syntax, which is `syntax` between the operands and the types."""
        return self.formatted(f"stablehlo.{name} {names(operands)}{syntax}", operands, type)

    def formatted(self, text: str, operands: Sequence[Tensor], type: Type) -> Tensor:
        results = self.fresh([type])
        self.assign(results, f"{text} : {signature(operands, results)}")
        return results[0]

    def generic(self, name: str, operands: Sequence[Tensor], type: Type, **attrs: object) -> Tensor:
        return self.formatted(f'"stablehlo.{name}"({names(operands)}){properties(attrs)}', operands, type)

    def typed(self, text: str, type: Type) -> Tensor:
        """An op that has one type for its operands and its result."""
        results = self.fresh([type])
        self.assign(results, f"{text} : {spell_type(type)}")
        return results[0]

    def constant(self, values: Array) -> Tensor:
        type = Type(dtypes.as_dtype(values.dtype), values.shape)
        return self.typed(f"stablehlo.constant {dense(values, self.elide)}", type)

    def cast(self, x: Tensor, type: Type) -> Tensor:
        """Also from sizes that are numbers to sizes that are not."""
        return x if x.type == type.erased() else self.op("convert", [x], type)

    def scalar(self, size: Dim) -> Tensor:
        if isinstance(size, Value):
            return self[size]
        if size not in self._numbers:
            self._numbers[size] = self.constant(np.array(size, np.int64))
        return self._numbers[size]

    def vector(self, sizes: Sequence[Dim]) -> Tensor:
        if all(isinstance(size, int) for size in sizes):
            return self.constant(np.array(sizes, np.int64))
        parts = [self.op("reshape", [self.scalar(size)], Type(dtypes.int64, (1,))) for size in sizes]
        return self.op("concatenate", parts, Type(dtypes.int64, (len(parts),)), ", dim = 0")

    def terminator(self, name: str, values: Sequence[Tensor]) -> None:
        self.line(f"{name} {names(values)} : {spell_types(value.type for value in values)}" if values else name)


def names(tensors: Iterable[Tensor]) -> str:
    return ", ".join(tensor.name for tensor in tensors)


def parameters(tensors: Iterable[Tensor]) -> str:
    return ", ".join(f"{tensor.name}: {spell_type(tensor.type)}" for tensor in tensors)


def signature(operands: Sequence[Tensor], results: Sequence[Tensor]) -> str:
    gives = spell_types(result.type for result in results)
    return f"({spell_types(operand.type for operand in operands)}) -> {gives if len(results) == 1 else f'({gives})'}"


def properties(attrs: dict[str, object]) -> str:
    return " <{" + ", ".join(f"{name} = {value}" for name, value in attrs.items()) + "}>" if attrs else ""
