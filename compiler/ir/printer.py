"""IR as text. Equal modules give equal text, and `parser` reads it back."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tflower.compiler.ir.literals import quote, spell, spell_attributes, spell_elements, spell_name, spell_shape
from tflower.compiler.ir.nodes import CALL, CONSTANT, ENTRY, IF, Block, Dim, Function, Module, Op, Type, Value

VERSION = 2
"""Of the text format. It goes up when an older tflower would misread what a newer one writes."""

_INDENT = "  "


class Line(NamedTuple):
    text: str
    node: str = ""


class Names:
    """What values are called. Printing with the same one before and after a pass keeps the survivors' names."""

    def __init__(self) -> None:
        self._names: dict[Value, str] = {}
        self._taken: set[str] = set()
        self._counts: Counter[str] = Counter()

    def __getitem__(self, value: Value) -> str:
        if value not in self._names:
            self._number(value, "%" if value.binder is None else "%n")
        return self._names[value]

    def __contains__(self, value: Value) -> bool:
        return value in self._names

    def suggest(self, value: Value, hint: str) -> None:
        stem = re.sub(r"\W", "_", hint.removesuffix(":0"), flags=re.ASCII)
        if value not in self._names and stem and not stem[0].isdigit() and f"%{stem}" not in self._taken:
            self._names[value] = f"%{stem}"
            self._taken.add(f"%{stem}")

    def _number(self, value: Value, prefix: str) -> None:
        while (name := f"{prefix}{self._counts[prefix]}") in self._taken:
            self._counts[prefix] += 1
        self._names[value] = name
        self._counts[prefix] += 1


def print_module(module: Module, *, elide: bool = False, names: dict[str, Names] | None = None) -> str:
    """`elide` leaves out large constants, so the text is only for reading. `names` collects each function's."""
    return "".join(f"{line.text}\n" for line in print_lines(module, elide=elide, names=names))


def print_lines(module: Module, *, elide: bool = False, names: dict[str, Names] | None = None) -> Iterator[Line]:
    """The lines of `print_module`, each with the graph node that it came from."""
    names = {} if names is None else names
    yield Line(f"tflower {VERSION}")
    for function in sorted(module.functions.values(), key=lambda function: (function.name != ENTRY, function.name)):
        yield Line("")
        yield from _Printer(names.setdefault(function.name, Names()), elide).function(function)


def print_op(op: Op, names: Names | None = None) -> str:
    """An op's first line, for messages."""
    return next(_Printer(names or Names(), elide=True).op(op, "")).text.removesuffix(" {")


def print_type(type: Type, names: Names | None = None) -> str:
    """Without `names`, a run-time dimension is `?`."""
    return _Printer(names or Names(), elide=True).type(type if names else type.erased())


class _Printer:
    def __init__(self, names: Names, elide: bool) -> None:
        self.names = names
        self.elide = elide

    def function(self, function: Function) -> Iterator[Line]:
        for param, name in zip(function.body.params, function.inputs):
            self.names.suggest(param, name)
        params = []
        for position, param in enumerate(function.body.params):
            name, label = self.names[param], function.inputs[position] if position < len(function.inputs) else None
            goes_without_saying = function.name == ENTRY and name == f"%{label}" and not name[1].isdigit()
            said = "" if label is None or goes_without_saying else f" {quote(label)}"
            params.append(f"{name}{said}: {self.type(param.type)}")
        outputs = f" -> ({', '.join(map(quote, function.outputs))})" if function.outputs else ""
        noinline = " noinline" if function.noinline else ""
        yield Line(f"func @{spell_name(function.name)}({', '.join(params)}){outputs}{noinline} {{")
        yield from self.block(function.body, "return", _INDENT)
        yield Line("}")

    def block(self, block: Block, ending: str, indent: str) -> Iterator[Line]:
        for op in block.ops:
            yield from self.op(op, indent)
        if block.results:
            yield Line(f"{indent}{ending} {self.list(block.results)}")

    def op(self, op: Op, indent: str) -> Iterator[Line]:
        attrs = dict(op.attrs)
        words = [f"{self.list(op.results)} =", op.kind.name] if op.results else [op.kind.name]
        if op.kind is CONSTANT:
            words.append(spell_elements(attrs.pop("value"), self.elide))
        if op.kind is CALL:
            words.append(spell(attrs.pop("callee")))
        if op.operands:
            words.append(self.list(op.operands))
        if op.indices:
            words.append(f"[{self.list(op.indices)}]")
        if attrs:
            attrs = {
                name: print_module(x, elide=self.elide) if isinstance(x, Module) else x for name, x in attrs.items()
            }
            words.append(spell_attributes(attrs, self.elide))
        if op.results:
            words.append(f": {', '.join(self.type(result.type) for result in op.results)}")
        if op.node:
            words.append(f"@{quote(op.node)}")
        opening = " ".join(words)
        for region in op.regions:
            params = ", ".join(f"{self.names[param]}: {self.type(param.type)}" for param in region.params)
            yield Line(f"{indent}{opening} {{" if op.kind is IF else f"{indent}{opening} ({params}) {{", op.node)
            yield from self.block(region, "yield", indent + _INDENT)
            opening = "} else" if op.kind is IF else "} do"
        yield Line(indent + ("}" if op.regions else opening), op.node)

    def list(self, items: Iterable[Dim]) -> str:
        return ", ".join(map(self.dim, items))

    def dim(self, dim: Dim) -> str:
        return self.names[dim] if isinstance(dim, Value) else str(dim)

    def type(self, type: Type) -> str:
        dims = type.shape and [None if dim is None else self.dim(dim) for dim in type.shape]
        return type.dtype.short + spell_shape(dims)
