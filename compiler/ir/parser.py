"""IR text to a verified module."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tflower.compiler.ir import literals
from tflower.compiler.ir.dialects import dialect_of
from tflower.compiler.ir.nodes import (
    CALL,
    CONSTANT,
    ENTRY,
    INDEX,
    SECTIONS,
    STRIPS,
    STRUCTURE,
    WHILE,
    Block,
    Dim,
    Function,
    Kind,
    Module,
    Op,
    Symbol,
    Type,
    Value,
    owner,
)
from tflower.compiler.ir.printer import VERSION
from tflower.compiler.ir.syntax import Node, Source
from tflower.compiler.ir.verifier import DEEPEST_REGION, MalformedIR, expect, verify
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError, OpError, ResourceExhaustedError
from tflower.runtime.formats.attributes import AttrPlaceholder, FunctionRef, ShapeAttr

_LONGEST_NUMBER = 100
_RENAMED_AFTER = {1: {"stage": "store"}}
"""For each earlier version of the format, the ops that the next one calls by another name."""


def parse_module(text: str, source_name: str = "<text>") -> Module:
    """The module that `text` spells. An error starts with `source_name`, the line and the column."""
    source = Source(text, source_name)
    tree, reader = source.parse(), _Reader()
    try:
        module = reader.module(tree)
        verify(module)
    except MalformedIR as error:
        raise InvalidArgumentError(source.locate(error.reason, reader.places[error.culprit])) from None
    except OpError as error:
        raise type(error)(source.locate(error.message, reader.position)) from None
    return module


class _Reader:
    """Builds IR from the syntax tree. `position` follows the token in hand, so that any error can be placed."""

    def __init__(self) -> None:
        self.position = 0
        self.places: dict[Op | Function | None, int] = {}
        self.functions: dict[str, Function] = {}
        self.entry = ENTRY
        self.scope: dict[str, Value] = {}
        self.depth = 0
        self.version = 1

    def at(self, token: Node) -> str:
        self.position = token.start_pos
        text: str = token.value
        return text

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Inside a block or a list. The names defined there end with it."""
        if self.depth > DEEPEST_REGION:
            raise ResourceExhaustedError(f"Regions and lists may nest {DEEPEST_REGION} deep")
        outer = len(self.scope)
        self.depth += 1
        yield
        self.depth -= 1
        while len(self.scope) > outer:
            self.scope.popitem()

    # Functions and blocks.

    def module(self, tree: Node) -> Module:
        version, *functions = tree.children
        if version is not None:
            self.version = self.integer(version.children[0])
            expect(1 <= self.version <= VERSION, "There is no such version of the format")
        if len(functions) == 1:
            self.entry = self.name(functions[0].children[0], skip=1)
        for function in functions:
            self.function(*function.children)
        self.position = functions[0].children[0].start_pos
        expect(ENTRY in self.functions, "Of several functions, one must be @{}", ENTRY)
        return Module(self.functions)

    def function(self, symbol: Node, params: Node, outputs: Node, noinline: Node, body: Node) -> None:
        name = self.symbol(symbol).name
        expect(name not in self.functions, "@{} is defined twice", name)
        labels = [(value.value[1:], label) for value, label, _ in (param.children for param in params.children)]
        is_named = any(label is not None or (name == ENTRY and not own[0].isdigit()) for own, label in labels)
        inputs = tuple(own if label is None else self.name(label) for own, label in labels) if is_named else ()
        results = tuple(map(self.name, outputs.children)) if outputs else ()
        self.functions[name] = Function(name, self.block(params, body), inputs, results, noinline is not None)
        self.places[self.functions[name]] = symbol.start_pos

    def block(self, params: Node, tree: Node, operands: Sequence[Value] | None = None) -> Block:
        """A region's parameters take their types from `operands`, unless they state their own."""
        block = Block()
        with self.nested():
            for position, param in enumerate(params.children if params else ()):
                name, label, type = param.children
                self.at(name)
                expect(label is None or operands is None, "Only a function's parameters have names in quotes")
                expect(type is not None or position < len(operands or ()), "{} needs a type", name)
                block.params.append(Value(operands[position].type if operands and type is None else INDEX))
                self.define(name, block.params[-1], type)
            for statement in tree.children:
                if statement.data == "op":
                    block.ops.append(self.op(*statement.children))
                else:
                    block.results = self.uses(statement)
        return block

    def define(self, name: Node, value: Value, type: Node) -> None:
        if type is not None:
            value.retype(self.type(type, value))
        expect(self.at(name) not in self.scope, "{} is defined twice", name)
        self.scope[name.value] = value

    def use(self, name: Node) -> Value:
        expect(self.at(name) in self.scope, "{} is not defined here", name)
        return self.scope[name.value]

    def uses(self, tree: Node) -> list[Value]:
        return [self.use(name) for name in tree.children]

    # Ops.

    def op(self, results: Node, tree: Node) -> Op:
        word, *parts = tree.children
        form: Callable[..., tuple[Op, Node, Node]] = getattr(self, tree.data)  # Named as the grammar's rules.
        op, types, node = form(self.kind(word), *parts)
        names, types = results.children if results else [], types.children if types else []
        self.at(word)
        if op.kind is CONSTANT:
            implied: Sequence[Type] | None = [op.result.type]
        else:
            implied = [INDEX] * len(types) if types else self.implied_types(op)
        expect(implied is not None or not names, "The type of the result does not follow: add it, as in `: f32[4]`")
        count = len(implied or ())
        expect(len(names) == count, "The op has {} results, but {} are named", count, len(names))
        op.results = op.results or tuple(Value(type, op) for type in implied or ())
        for position, (name, result) in enumerate(zip(names, op.results)):
            self.define(name, result, types[position] if types else None)
        op.node = "" if node is None else self.name(node, skip=1)
        self.places[op] = word.start_pos
        return op

    def kind(self, word: Node) -> Kind:
        name = self.at(word)
        for version in range(self.version, VERSION):
            name = _RENAMED_AFTER[version].get(name, name)
        kinds = STRUCTURE if name in STRUCTURE else dialect_of(name).kinds
        if name not in kinds:
            near = difflib.get_close_matches(name, [*kinds, *STRUCTURE], 3)
            raise InvalidArgumentError(f"There is no op '{name}'" + f"; near it are {', '.join(near)}" * bool(near))
        return kinds[name]

    def plain(
        self, kind: Kind, values: Node, indices: Node, attrs: Node, types: Node, node: Node, regions: Node
    ) -> tuple[Op, Node, Node]:
        operands, parts = self.uses(values), regions.children
        blocks = [self.block(params, block, operands) for params, block in zip(parts[::2], parts[1::2])]
        places = [self.use(index) if index.type == "VALUE" else self.integer(index) for index in indices.children]
        return Op(kind, operands, (), self.attributes(attrs), indices=places, regions=blocks), types, _only(node)

    def constant(self, kind: Kind, value: Node, types: Node, node: Node) -> tuple[Op, Node, Node]:
        expect(len(types.children) == 1, "A constant has one type, as in `constant [1, 2] : i32[2]`")
        type = self.type(types.children[0])
        return Op(kind, (), [type], {"value": self.tensor(value, type)}), None, _only(node)

    def call(
        self, kind: Kind, callee: Node, values: Node, attrs: Node, types: Node, node: Node
    ) -> tuple[Op, Node, Node]:
        attributes = {**self.attributes(attrs), "callee": self.symbol(callee)}
        return Op(kind, self.uses(values), (), attributes), types, _only(node)

    def branch(
        self, kind: Kind, condition: Node, attrs: Node, types: Node, node: Node, first: Node, second: Node
    ) -> tuple[Op, Node, Node]:
        regions = self.block(None, first), self.block(None, second) if second else Block()
        return Op(kind, [self.use(condition)], (), self.attributes(attrs), regions=regions), types, node

    def implied_types(self, op: Op) -> Sequence[Type] | None:
        if op.kind is CALL:
            callee = self.functions.get(op.attrs["callee"].name)
            return None if callee is None else [result.type.erased() for result in callee.body.results]
        if op.kind.name not in STRUCTURE:
            return dialect_of(op.kind.name).infer(op.kind, op.operands, op.attrs)
        if not op.regions or op.kind in (STRIPS, SECTIONS):
            return None
        given = op.regions[0].params if op.kind is WHILE else op.regions[0].results
        dims = {owner(dim) for value in given for dim in value.type.shape or () if isinstance(dim, Value)}
        return None if dims and not dims <= set(self.scope.values()) else [value.type for value in given]

    # Types and literals.

    def type(self, tree: Node, binder: Value | None = None) -> Type:
        word, shape = tree.children
        dtype = dtypes.BY_SHORT_NAME.get(self.at(word))
        if dtype is None:
            raise InvalidArgumentError(f"There is no dtype '{word}'; there are {' '.join(d.short for d in dtypes.ALL)}")
        return Type(dtype, self.shape(shape, binder))

    def shape(self, tree: Node, binder: Value | None = None) -> tuple[Any, ...] | None:
        return None if tree.children == ["*"] else tuple(self.dim(token, binder) for token in tree.children)

    def dim(self, token: Node, binder: Value | None) -> Dim | None:
        if token.type == "NUMBER":
            size = self.integer(token)
            expect(0 <= size < 2**63, "A dimension must not be negative, and must fit 64 bits")
            return size
        if token.type == "UNKNOWN":
            return None
        expect(self.at(token) and binder is not None, "This shape cannot depend on a value")
        if binder is not None and token.value not in self.scope:
            self.scope[token.value] = Value(INDEX, binder.op, binder)
        return self.scope[token.value]

    def tensor(self, elements: Node, type: Type) -> Array:
        expect(type.is_static, "A constant needs a number for each dimension")
        shape: Any = type.shape
        if getattr(elements, "type", None) == "BASE64":
            return literals.tensor_from_base64(self.at(elements)[len('base64"') : -1], type.dtype, shape)
        return literals.tensor_from_lists(self.value(elements), type.dtype, shape)

    def attributes(self, tree: Node) -> Mapping[str, Any]:
        attrs: dict[str, Any] = {}
        for key, value in (attribute.children for attribute in (tree.children if tree else ())):
            name = self.name(key)
            expect(name not in attrs, "The attribute '{}' is given twice", name)
            attrs[name] = self.value(value)
        return attrs

    def value(self, tree: Node) -> Any:
        if isinstance(tree, str):
            return self.atom(tree)
        parts = tree.children
        with self.nested():
            match tree.data:
                case "list":
                    return tuple(map(self.value, parts))
                case "complex":
                    numbers = [self.value(part) for part in parts]
                    expect(all(type(part) in (int, float) for part in numbers), "A complex number has two real parts")
                    return complex(*numbers)
                case "shape_value":
                    return ShapeAttr(self.shape(parts[0]))
                case "tensor":
                    return self.tensor(parts[0], self.type(parts[1]))
        with self.nested():
            return FunctionRef(self.name(parts[0]), tuple(sorted(self.attributes(parts[1]).items())))

    def atom(self, token: Node) -> Any:
        text = self.at(token)
        match token.type:
            case "NUMBER":
                expect(len(text) <= _LONGEST_NUMBER, "A number may have {} characters", _LONGEST_NUMBER)
                return int(text) if text.lstrip("-").isdigit() else float(text)
            case "STRING":
                return literals.unquote(text)
            case "BYTES":
                return literals.unquote_bytes(text[1:])
            case "SYMBOL":
                return self.symbol(token)
            case "PLACEHOLDER":
                return AttrPlaceholder(self.name(token, skip=1))
        expect(token.type != "ELIDED", "A value was left out here for ease of reading: dump the module in full")
        expect(token.type != "BASE64", "Only the whole of a tensor can be in base64")
        expect(text in literals.WORDS or text in dtypes.BY_SHORT_NAME, "'{}' is no value; a string needs quotes", text)
        return literals.WORDS[text] if text in literals.WORDS else dtypes.BY_SHORT_NAME[text]

    def integer(self, token: Node) -> int:
        number: int = self.atom(token)
        expect(isinstance(number, int), "Expected an integer, but found {}", token)
        return number

    def name(self, token: Node, skip: int = 0) -> str:
        text = self.at(token)[skip:]
        return literals.unquote(text) if text.startswith('"') else text

    def symbol(self, token: Node) -> Symbol:
        name = self.name(token, skip=1)
        return Symbol(ENTRY if name == self.entry else name)


def _only(tree: Node) -> Node:
    return tree.children[0] if tree.children else None
