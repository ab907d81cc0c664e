"""MLIR text as a tree of instructions. An op may be in the generic form or in its own, and comes out in the generic."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tflower.compiler.frontend.stablehlo.attributes import AnyType, AttributeParser, FunctionType
from tflower.compiler.frontend.stablehlo.scanner import NAME, STRING, unquote
from tflower.compiler.ir.nodes import Type
from tflower.compiler.ir.verifier import DEEPEST_REGION
from tflower.runtime import dtypes
from tflower.runtime.errors import ResourceExhaustedError

_VALUE = re.compile(r"(%[\w$.-]+)(?:#0\b|(#\d+))?", re.ASCII)
_RESULTS = re.compile(r"(%[\w$.-]+)(?::(\d{1,9}))?", re.ASCII)
_ALIAS = re.compile(rf"([#!]{NAME.pattern})\s*=", re.ASCII)
_LABEL = re.compile(r"\^[\w$.-]+")
_KEYWORD = re.compile(rf"({NAME.pattern})\s*=", re.ASCII)
_TIMES = re.compile(r"x\s*(?=\[)")
_CUT = re.compile(r"(-?\d{1,18})\s*:\s*(-?\d{1,18})(?:\s*:\s*(-?\d{1,18}))?", re.ASCII)
_FORMAT = re.compile(r"e(\d{1,9})m(\d{1,9})", re.ASCII)
_LOCATION = re.compile(rf"\((?:(#{NAME.pattern})|{STRING.pattern}(?!:))", re.ASCII)

_KEYWORDS = {
    "dim": "dimension",
    "dims": "dimensions",
    "low": "edge_padding_low",
    "high": "edge_padding_high",
    "interior": "interior_padding",
    "stride": "window_strides",
    "pad": "padding",
    "lhs_dilate": "lhs_dilation",
    "rhs_dilate": "rhs_dilation",
    "reverse": "window_reversal",
    "dim_numbers": "dimension_numbers",
}
"""The attributes that an op's own form abbreviates."""
_OWN_KEYWORDS: dict[str, dict[str | int, str]] = {
    "call": {0: "callee"},
    "custom_call": {0: "call_target_name"},
    "composite": {0: "name"},
    "compare": {0: "comparison_direction", 1: "compare_type"},
    "get_tuple_element": {0: "index"},
    "iota": {"dim": "iota_dimension"},
    "broadcast": {"sizes": "broadcast_sizes"},
    "broadcast_in_dim": {"dims": "broadcast_dimensions"},
    "transpose": {"dims": "permutation"},
    "slice": {"sizes": "slice_sizes"},
    "fft": {"type": "fft_type", "length": "fft_length"},
    "rng_bit_generator": {"algorithm": "rng_algorithm"},
}
"""Where an op and its dynamic twin differ from that. A number stands for a value that has no keyword."""


class Parameter(NamedTuple):
    name: str
    type: AnyType
    location: str = ""


@dataclass
class Region:
    params: list[Parameter] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)


@dataclass
class Instruction:
    """One op. `location` is the name that its `loc` gives, or the alias of one."""

    name: str
    line: int
    operands: list[str] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)
    types: list[AnyType] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    location: str = ""

    @property
    def stem(self) -> str:
        """The name without the dialect."""
        return self.name.rpartition(".")[2]


class Program(NamedTuple):
    functions: dict[str, Instruction]
    locations: dict[str, str]  # By alias.
    origin: str


def parse(text: str, origin: str) -> Program:
    parser = _Parser(text, origin)
    try:
        return parser.program()
    except RecursionError:
        parser.fail("The text nests too deeply", ResourceExhaustedError)


class _Parser(AttributeParser):
    depth = 0

    def program(self) -> Program:
        program, pending = Program({}, {}, self.origin), []
        while not (self.is_done or self.sees("{-#")):
            if alias := self.match(_ALIAS):
                program.locations[alias[1]] = self.location() if self.sees("loc(") else self.attribute() and ""
            else:
                pending.append(self.instruction())
        for op in pending:
            if op.stem == "module":
                pending += [inner for region in op.regions for inner in region.instructions]
            elif op.stem == "func":
                if not isinstance(name := op.attrs.get("sym_name"), str) or name in program.functions:
                    self.fail(f"The function at line {op.line} needs a name of its own")
                program.functions[name] = op
        return program

    def location(self) -> str:
        if not self.sees("loc("):
            return ""
        self.expect("loc")
        found = _LOCATION.match(self.skip_brackets())
        return found[1] or unquote(found[2]) if found else ""

    def value(self) -> str:
        """The first of several results, `%0#0`, is called `%0`."""
        return "".join(filter(None, self.take(_VALUE, "a value").groups()))

    def parameters(self, attrs: list[dict[str, Any]] | None = None) -> list[Parameter]:
        params = []
        self.expect("(")
        while self.goes_on(")"):
            name = self.value()
            self.expect(":")
            type, own = self.type(), self.optional_dictionary()
            params.append(Parameter(name, type, self.location()))
            if attrs is not None:
                attrs.append(own)
        return params

    def optional_dictionary(self, keyword: str = "") -> dict[str, Any]:
        return self.dictionary() if self.accept(keyword) and self.accept("{") else {}

    def region(self, params: list[Parameter] | None = None) -> Region:
        self.expect("{")
        self.depth += 1
        if self.depth > DEEPEST_REGION:
            self.fail(f"Regions nest more than {DEEPEST_REGION} deep", ResourceExhaustedError)
        region = Region(params or [])
        if self.match(_LABEL):
            region.params = self.parameters() if self.sees("(") else []
            self.expect(":")
        while not self.accept("}"):
            region.instructions.append(self.instruction())
        self.depth -= 1
        return region

    def instruction(self) -> Instruction:
        line, groups = self.line, []
        while self.sees("%"):
            group = self.take(_RESULTS, "the name of a result")
            groups.append((group[1], int(group[2] or 1)))
            if not self.accept(","):
                self.expect("=")
                break
        is_generic = self.sees('"')
        op, count = Instruction(self.name("an op"), line), sum(size for _, size in groups)
        form = _Parser.generic if is_generic else _FORMS.get(op.name) or _FORMS.get(op.stem) or _Parser.usual
        form(self, op)
        if not is_generic:
            op.types = op.types[max(len(op.types) - count, 0) :]
        if groups and len(op.types) != count:
            self.fail(f"{op.name} at line {line} names {count} results, but has types for {len(op.types)}")
        op.results = [f"{name}#{place}" if place else name for name, size in groups for place in range(size)]
        op.location = self.location()
        return op

    def generic(self, op: Instruction) -> None:
        self.expect("(")
        while self.goes_on(")"):
            op.operands.append(self.value())
        if self.accept("<{"):
            op.attrs = self.dictionary()
            self.expect(">")
        if self.accept("("):
            while self.goes_on(")"):
                op.regions.append(self.region())
        op.attrs |= self.optional_dictionary()
        self.expect(":")
        op.types = self.function_type().gives

    def signature(self, op: Instruction) -> None:
        """Without an arrow, the last of the types are the results'."""
        self.expect(":")
        op.types = self.types()
        if self.accept("->"):
            op.types = self.types()

    def usual(self, op: Instruction) -> None:
        """Most ops have operands, words and `keyword = value` pairs in some order, and then their types."""
        names, place = _KEYWORDS | _OWN_KEYWORDS.get(op.stem.removeprefix("dynamic_"), {}), 0
        while not self.sees(":"):
            if self.accept(",") or self.accept("(") or self.accept(")"):
                continue
            if self.sees("%"):
                op.operands.append(self.value())
            elif self.accept("{"):
                op.attrs |= self.dictionary()
            elif keyword := self.match(_KEYWORD):
                self.keyword(op, names.get(keyword[1], keyword[1]))
            else:
                op.attrs[names.get(place, "")] = self.attribute(is_typed=False)
                place += 1
        self.signature(op)

    def keyword(self, op: Instruction, name: str) -> None:
        if name == "format":
            bits = self.take(_FORMAT, "a format such as e5m10").groups()
            op.attrs |= dict(zip(("exponent_bits", "mantissa_bits"), map(int, bits)))
            return
        value = self.attribute(is_typed=False)
        if name == "window" and isinstance(value, dict):
            op.attrs |= {_KEYWORDS.get(key, str(key)): setting for key, setting in value.items()}
        elif self.match(_TIMES):
            role = name.removesuffix("_dims")
            op.attrs |= {f"lhs_{role}_dimensions": value, f"rhs_{role}_dimensions": self.attribute(is_typed=False)}
        else:
            op.attrs[name] = value

    def module(self, op: Instruction) -> None:
        if self.sees("@"):
            self.attribute()
        self.optional_dictionary("attributes")
        op.regions = [self.region()]

    def function(self, op: Instruction) -> None:
        visibility = "public" if self.sees("@") else self.name("the function's name")
        self.expect("@")
        op.attrs = {"sym_name": self.name("the function's name"), "sym_visibility": visibility}
        arg_attrs: list[dict[str, Any]] = []
        params, gives, res_attrs = self.parameters(arg_attrs), [], []
        if self.accept("->") and not self.sees("("):
            gives.append(self.type())
        elif self.accept("("):
            while self.goes_on(")"):
                gives.append(self.type())
                res_attrs.append(self.optional_dictionary())
        self.optional_dictionary("attributes")
        op.attrs["function_type"] = FunctionType([param.type for param in params], gives)
        op.attrs |= {"arg_attrs": tuple(arg_attrs), "res_attrs": tuple(res_attrs)}
        op.regions = [self.region(params)]

    def mesh(self, op: Instruction) -> None:
        self.attribute()
        self.expect("=")
        self.skip_brackets()
        self.optional_dictionary()

    def handing_on(self, op: Instruction) -> None:
        """A terminator or a barrier, which has no types if it has no operands."""
        self.optional_dictionary()
        if self.accept("("):
            self.expect(")")
        elif self.sees("%"):
            self.usual(op)

    def constant(self, op: Instruction) -> None:
        self.optional_dictionary()
        if not self.sees("dense<", "dense_resource<"):
            self.lacks("the elements of a tensor")
        value = op.attrs["value"] = self.attribute()
        op.types = [Type(dtypes.as_dtype(value.dtype), value.shape)]

    def slice(self, op: Instruction) -> None:
        op.operands, cuts = [self.value()], []
        self.expect("[")
        while self.goes_on("]"):
            cuts.append([int(number) for number in self.take(_CUT, "start:limit").groups("1")])
        for place, name in enumerate(("start_indices", "limit_indices", "strides")):
            op.attrs[name] = tuple(cut[place] for cut in cuts)
        self.usual(op)

    def loop(self, op: Instruction) -> None:
        names = []
        self.expect("(")
        while self.goes_on(")"):
            names.append(self.value())
            self.expect("=")
            op.operands.append(self.value())
        if names:
            self.signature(op)
        self.optional_dictionary("attributes")
        for keyword in ("cond", "do"):
            self.expect(keyword)
            op.regions.append(self.region(list(map(Parameter, names, op.types))))

    def reduce(self, op: Instruction) -> None:
        """The region's parameters are written in pairs, one for each input; or it is a single op that `applies`."""
        starts = []
        while self.accept("("):
            op.operands.append(self.value())
            self.expect("init", ":")
            starts.append(self.value())
            self.expect(")")
            self.accept(",")
        op.operands += starts
        applied = self.name("an op") if self.accept("applies") else None
        self.expect("across")
        self.usual(op)
        if applied is None:
            self.expect("reducer")
            pairs = [self.parameters() for _ in starts]
            op.regions = [self.region([param for side in zip(*pairs) for param in side])]
        elif op.types and isinstance(result := op.types[-1], Type):
            scalar, names = Type(result.dtype, ()), ["%lhs", "%rhs"]
            combine = Instruction(applied, op.line, names, types=[scalar], results=["%result"])
            ending = Instruction("stablehlo.return", op.line, ["%result"])
            op.regions = [Region([Parameter(name, scalar) for name in names], [combine, ending])]


_FORMS: dict[str, Callable[[_Parser, Instruction], None]] = {
    "module": _Parser.module,
    "func": _Parser.function,
    "sdy.mesh": _Parser.mesh,
    "return": _Parser.handing_on,
    "optimization_barrier": _Parser.handing_on,
    "constant": _Parser.constant,
    "stablehlo.slice": _Parser.slice,
    "stablehlo.while": _Parser.loop,
    "stablehlo.reduce": _Parser.reduce,
}
