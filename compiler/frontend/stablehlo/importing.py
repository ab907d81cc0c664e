"""From parsed StableHLO to IR: functions, loops and branches become the IR's own, and all else `hlo` ops."""

import re
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, get_origin

import numpy as np

from tflower.compiler import core
from tflower.compiler.frontend.stablehlo.attributes import TOKEN, AnyType, FunctionType, leaves
from tflower.compiler.frontend.stablehlo.parser import Instruction, Program, Region
from tflower.compiler.ir.builder import building, current
from tflower.compiler.ir.nodes import CALL, ENTRY, IF, WHILE, Block, Function, Module, Symbol, Type, Value
from tflower.compiler.ir.printer import print_type
from tflower.compiler.ir.rewriting import Substitution
from tflower.compiler.ir.verifier import MalformedIR, expect, verify
from tflower.compiler.ops import OPS, OpDef
from tflower.compiler.ops.hlo.table import HLO_OPS
from tflower.compiler.ops.xla.computations import is_computation
from tflower.runtime import dtypes
from tflower.runtime.errors import InvalidArgumentError, OpError, UnimplementedError
from tflower.runtime.formats.attributes import ShapeAttr

Scope: TypeAlias = ChainMap[str, list[Value]]
"""The tensors that each name stands for: one, or all those of a tuple."""

_HANDING_ON = ("stablehlo.tuple", "stablehlo.optimization_barrier", "sdy.sharding_constraint", "sdy.reshard")
_HINTS = re.compile(r"Sharding|LayoutConstraint|annotate_device_placement|xla\.sdy\.FuncResultSharding")
_KNOWN_TARGET = re.compile(r"(?:stablehlo|mhlo|chlo)\.(\w+)|lapack_[sdcz](\w+)_ffi|(shape_assertion|ApproxTopK)")
_SYNONYMS = {"topk": "top_k", "ApproxTopK": "approx_top_k"}
_OF_A_CALLBACK = {"call_target_name", "has_side_effect"}
_LONGEST_LIST = 1 << 16


class Importer:
    """`node` names the graph node that holds the program. Without one, each op is named by its place in the text."""

    def __init__(self, program: Program, node: str = "") -> None:
        self.program, self.node = program, node
        self.lacking: dict[str, int] = {}  # The ops that have no lowering, each with a line.
        self._symbols: dict[str, Symbol] = {}
        self._pending: list[str] = []
        self._functions: dict[str, Function] = {}

    def functions(self, may_lack: bool = False) -> dict[str, Function]:
        """The entry and all that it calls. With `may_lack`, an unknown op fails only if lowering reaches it."""
        public = [name for name, op in self.program.functions.items() if op.attrs.get("sym_visibility") != "private"]
        entries = [ENTRY] if ENTRY in self.program.functions else public
        if len(entries) != 1:
            raise InvalidArgumentError(f"{self.program.origin} must have a function @main, or just one that is public")
        self._functions[ENTRY] = self._entry(self.program.functions[entries[0]])
        for name in self._pending:
            own = self._symbols[name].name
            self._functions[own] = Function(own, self._body(self.program.functions[name]))
        if self.lacking and not may_lack:
            listed = ", ".join(name + f" (line {line})" * (not self.node) for name, line in self.lacking.items())
            raise UnimplementedError(f"{self.program.origin} needs ops that tflower does not have: {listed}")
        try:
            verify(Module(self._functions))
        except MalformedIR as error:
            culprit = f"{kind}: " if (kind := getattr(error.culprit, "kind", None)) else ""
            raise InvalidArgumentError(f"{self.program.origin}: {culprit}{error.reason}", node=error.node) from None
        return self._functions

    def _entry(self, op: Instruction) -> Function:
        """Tokens are neither fed nor returned."""
        body, type = self._body(op), op.attrs["function_type"]
        params = op.regions[0].params
        inputs = _names(op.attrs.get("arg_attrs"), [self._name_at(param.location) for param in params])
        outputs = _names(op.attrs.get("res_attrs"), [""] * len(type.gives))
        takes, gives = leaves([param.type for param in params]), leaves(type.gives)
        if any(leaf is TOKEN for leaf in (*takes, *gives)):
            inner, body = body, Block([Value(leaf) for leaf in takes if leaf is not TOKEN])
            with building(body) as builder:
                fed = iter(body.params)
                arguments = [_token() if leaf is TOKEN else next(fed) for leaf in takes]
                results = builder.create(CALL, arguments, gives, {"callee": self._add("with_tokens", inner)}).results
            body.results = [result for result, leaf in zip(results, gives) if leaf is not TOKEN]
        inputs = inputs if len(inputs) == len(body.params) else ()
        return Function(ENTRY, body, inputs, outputs if len(outputs) == len(body.results) else ())

    def _name_at(self, location: str) -> str:
        return self.program.locations.get(location, location) or ""

    def _body(self, function: Instruction) -> Block:
        type, where = function.attrs.get("function_type"), f"{self.program.origin}, line {function.line}"
        if len(function.regions) != 1 or not isinstance(type, FunctionType):
            raise InvalidArgumentError(f"{where}: A function needs a type and a body")
        body = self._block(function.regions[0], ChainMap(), function, nested=False)
        found, declared = [result.type for result in body.results], leaves(type.gives)
        if len(found) != len(declared) or not all(map(_are_compatible, found, declared)):
            spelt = (", ".join(map(print_type, types)) for types in (found, declared))
            raise InvalidArgumentError(f"{where}: The function returns ({next(spelt)}), but declares ({next(spelt)})")
        return body

    def _add(self, stem: str, body: Block) -> Symbol:
        name = f"{stem}#{len(self._functions)}"
        self._functions[name] = Function(name, body)
        return Symbol(name)

    def _callee(self, symbol: Any) -> Symbol:
        expect(isinstance(symbol, Symbol), "The op must name a function")
        expect(symbol.name in self.program.functions, "There is no function @{}", symbol.name)
        if symbol.name not in self._symbols:
            self._symbols[symbol.name] = Symbol(f"{symbol.name}." if symbol.name == ENTRY else symbol.name)
            self._pending.append(symbol.name)
        return self._symbols[symbol.name]

    def _block(self, region: Region, outer: Scope, owner: Instruction, nested: bool = True) -> Block:
        scope, types = outer.new_child(), [param.type for param in region.params]
        block = Block(list(map(Value, leaves(types))))
        _define([param.name for param in region.params], types, block.params, scope)
        if not region.instructions or region.instructions[-1].stem != "return":
            raise InvalidArgumentError(f"{self.program.origin}, line {owner.line}: A region must end in a return")
        with building(block, nested=nested) as builder:
            for op in region.instructions:
                builder.node = self.node or self._name_at(op.location) or f"line {op.line}"
                try:
                    for name in op.operands:
                        expect(name in scope, "{} is not defined", name)
                    operands = [value for name in op.operands for value in scope[name]]
                    if op is region.instructions[-1]:
                        block.results = operands
                    else:
                        _bind(op, self._instruction(op, operands, scope), scope)
                except OpError as error:
                    if not error.node:
                        error.message = f"{self.program.origin}, line {op.line}: {op.name}: {error.message}"
                    raise error.at(builder.node) from None
        return block

    def _instruction(self, op: Instruction, operands: list[Value], scope: Scope) -> Sequence[Value]:
        if op.name in _HANDING_ON:
            return operands
        if form := _STRUCTURE.get(op.name):
            return form(self, op, operands, scope)
        is_known = op.name.startswith(("stablehlo.", "chlo."))
        return self._apply(HLO_OPS.get(f"hlo.{op.stem}") if is_known else None, op.name, op, operands, scope)

    def _apply(
        self, definition: OpDef | None, name: str, op: Instruction, operands: list[Value], scope: Scope
    ) -> Sequence[Value]:
        types = leaves(op.types)
        if definition is None:
            self.lacking.setdefault(name, op.line)
            told = {"name": name, "R": tuple(type.dtype for type in types)}
            return current().create(HLO_OPS["hlo.unknown"], operands, types, told).results
        given, shapes = _flattened(op.attrs), tuple(ShapeAttr(type.shape) for type in types)  # type: ignore[arg-type]
        given |= {"shapes": shapes, "shape": shapes[0] if shapes else None}
        functions = [self._computation(region, scope, op) for region in op.regions]
        functions += map(self._callee, _as_tuple(given.get("called_computations", ())))
        wanted = [name for name in definition.parameters if is_computation(definition, name)]
        expect(len(functions) == len(wanted), "It takes {} regions, not {}", len(wanted), len(functions))
        attrs: dict[str, Any] = dict(zip(wanted, functions))
        for name, parameter in definition.parameters.items():
            if name in given and name not in attrs:
                is_list = get_origin(parameter.annotation) in (tuple, Sequence)
                attrs[name] = _as_tuple(given[name]) if is_list else given[name]
        decided = {argument.type for argument in definition.inputs}
        for argument, type in zip(definition.outputs, types):
            if isinstance(argument.type, str) and argument.type not in decided:
                attrs[argument.type] = tuple(each.dtype for each in types) if argument.is_mixed else type.dtype
        return current().create(definition, operands, types, attrs).results

    def _computation(self, region: Region, scope: Scope, owner: Instruction) -> Symbol:
        """A region as a function, with its own copies of the constants that it uses."""
        block, values = self._block(region, scope, owner), Substitution()
        body, captured = Block([Value(param.type) for param in block.params]), block.captures()
        if any(value.known is None for value in captured):
            raise UnimplementedError("Its region uses a value from outside that is no constant")
        with building(body):
            copies = [core.constant(value.known, value.dtype) for value in captured]
        values.replace([*block.params, *captured], [*body.params, *copies])
        body.ops += map(values.copy_op, block.ops)
        body.results = [values[result] for result in block.results]
        return self._add(owner.stem, body)

    def constant(self, op: Instruction, operands: list[Value], scope: Scope) -> Sequence[Value]:
        array = op.attrs.get("value")
        expect(isinstance(array, np.ndarray), "It has no value")
        assert array is not None
        if array.size <= 1 or any(array.strides):
            return [core.constant(array)]
        element, attrs = core.constant(array.flat[0]), {"broadcast_dimensions": (), "shape": ShapeAttr(array.shape)}
        type = Type(element.dtype, array.shape)
        return current().create(HLO_OPS["hlo.broadcast_in_dim"], [element], [type], attrs).results

    def token(self, op: Instruction, operands: list[Value], scope: Scope) -> Sequence[Value]:
        return [_token()]

    def element(self, op: Instruction, operands: list[Value], scope: Scope) -> Sequence[Value]:
        """The parts of a tuple are kept under names of their own."""
        index = _as_tuple(op.attrs.get("index"))
        name = f"{op.operands[0]}{list(index)}" if op.operands else ""
        expect(name in scope, "The operand is no tuple with an element {}", list(index))
        return scope[name]

    def call(self, op: Instruction, operands: list[Value], scope: Scope) -> Sequence[Value]:
        callee = self._callee(op.attrs.get("callee", op.attrs.get("decomposition")))
        return current().create(CALL, operands, leaves(op.types), {"callee": callee}).results

    def composite(self, op: Instruction, operands: list[Value], scope: Scope) -> Sequence[Value]:
        """CHLO's ops are serialised so, and are faster as they were than decomposed."""
        name = str(op.attrs.get("name"))
        definition = HLO_OPS.get(name.removeprefix("c")) if name.startswith("chlo.") else None
        return self._apply(definition, name, op, operands, scope) if definition else self.call(op, operands, scope)

    def custom_call(self, op: Instruction, operands: list[Value], scope: Scope) -> Sequence[Value]:
        target = op.attrs.get("call_target_name")
        target = target.name if isinstance(target, Symbol) else str(target)
        if _HINTS.fullmatch(target):
            return operands
        if known := _KNOWN_TARGET.fullmatch(target):
            stem, sizes = known[known.lastindex or 0], _as_tuple(op.attrs.get("indices_of_shape_operands", ()))
            operands = [operand for position, operand in enumerate(operands) if position not in sizes]
            return self._apply(HLO_OPS.get(f"hlo.{_SYNONYMS.get(stem, stem)}"), target, op, operands, scope)
        if self.node or op.attrs.keys() - _OF_A_CALLBACK:
            return self._apply(None, f"the custom call {target}", op, operands, scope)
        types, kind = leaves(op.types), OPS["PyFunc" if op.attrs.get("has_side_effect") else "PyFuncStateless"]
        return current().create(kind, operands, types, {"token": target, "Tout": tuple(t.dtype for t in types)}).results

    def loop(self, op: Instruction, operands: list[Value], scope: Scope) -> Sequence[Value]:
        regions = [self._block(region, scope, op) for region in op.regions]
        expect(len(regions) == 2, "It takes 2 regions, not {}", len(regions))
        _require_scalar(regions[0].results, dtypes.bool_, "The condition")
        return current().create(WHILE, operands, leaves(op.types), regions=regions).results

    def branch(self, op: Instruction, operands: list[Value], scope: Scope) -> Sequence[Value]:
        _require_scalar(operands, dtypes.bool_, "The condition")
        regions = [self._block(region, scope, op) for region in op.regions]
        return current().create(IF, operands, leaves(op.types), regions=regions).results

    def case(self, op: Instruction, operands: list[Value], scope: Scope) -> Sequence[Value]:
        """A search among the branches. An index that is out of range takes the last; unsigned, so does -1."""
        _require_scalar(operands, dtypes.int32, "The index")
        expect(op.regions, "It has no branch")
        types, unsigned = leaves(op.types), Type(dtypes.uint32, ())
        index = current().create(HLO_OPS["hlo.convert"], operands, [unsigned], {"R": dtypes.uint32}).result

        def among(low: int, high: int) -> Block:
            if high - low == 1:
                return self._block(op.regions[low], scope, op)
            with building(block := Block(), nested=True):
                block.results = list(choose(low, (low + high) // 2, high))
            return block

        def choose(low: int, middle: int, high: int) -> Sequence[Value]:
            compared, attrs = [index, core.constant(middle, dtypes.uint32)], {"comparison_direction": "LT"}
            is_low = current().create(HLO_OPS["hlo.compare"], compared, [Type(dtypes.bool_, ())], attrs).result
            return current().create(IF, [is_low], types, regions=[among(low, middle), among(middle, high)]).results

        count = len(op.regions)
        if count == 1:
            return current().create(IF, [core.constant(True)], types, regions=[among(0, 1), among(0, 1)]).results
        return choose(0, count // 2, count)


_STRUCTURE: dict[str, Callable[[Importer, Instruction, list[Value], Scope], Sequence[Value]]] = {
    **dict.fromkeys(("stablehlo.constant", "chlo.constant", "arith.constant"), Importer.constant),
    **dict.fromkeys(("stablehlo.create_token", "stablehlo.after_all"), Importer.token),
    **dict.fromkeys(("func.call", "call"), Importer.call),
    "stablehlo.get_tuple_element": Importer.element,
    "stablehlo.composite": Importer.composite,
    "stablehlo.custom_call": Importer.custom_call,
    "stablehlo.while": Importer.loop,
    "stablehlo.if": Importer.branch,
    "stablehlo.case": Importer.case,
}


def _token() -> Value:
    return core.constant(np.zeros(0, bool))


def _are_compatible(a: Type, b: Type) -> bool:
    if a.dtype is not b.dtype or a.shape is None or b.shape is None:
        return a.dtype is b.dtype
    return len(a.shape) == len(b.shape) and all(None in (x, y) or x == y for x, y in zip(a.shape, b.shape))


def _require_scalar(values: Sequence[Value], dtype: dtypes.DType, what: str) -> None:
    expect([value.type for value in values] == [(dtype, ())], "{} must be one {}", what, Type(dtype, ()))


def _bind(op: Instruction, values: Sequence[Value], scope: Scope) -> None:
    types = leaves(op.types)
    fits = len(values) == len(types) and all(_are_compatible(value.type, type) for value, type in zip(values, types))
    expect(fits, "Its results are not of the types that it declares")
    _define(op.results, op.types, values, scope)


def _define(names: Sequence[str], types: Sequence[AnyType], values: Sequence[Value], scope: Scope) -> None:
    """`%t[1]` names an element of the tuple `%t`."""
    remaining = iter(values)
    for name, type in zip(names, types):
        scope[name] = [next(remaining) for _ in leaves(type)]
        if isinstance(type, list):
            _define([f"{name}[{index}]" for index in range(len(type))], type, scope[name], scope)


def _flattened(attrs: dict[str, Any]) -> dict[str, Any]:
    """With the fields of dimension numbers, and of a custom call's configuration, among the rest."""
    fields = {name: field for value in attrs.values() if isinstance(value, dict) for name, field in value.items()}
    return fields | attrs


def _as_tuple(value: Any) -> tuple[Any, ...]:
    """A list of numbers may be spelt as a tensor, or as pairs."""
    if isinstance(value, np.ndarray):
        expect(value.size <= _LONGEST_LIST, "An attribute lists {} numbers", value.size)
        value = tuple(value.ravel().tolist())
    items = [leaf for item in value for leaf in _as_tuple(item)] if isinstance(value, tuple) else [value]
    return tuple(int(item) if isinstance(item, bool) else item for item in items)


def _names(attrs: Any, defaults: Sequence[str]) -> Sequence[str]:
    """Of the entry's parameters or results, if each has one of its own."""
    stated = [each.get("tflower.name") if isinstance(each, dict) else None for each in _as_tuple(attrs)]
    names = [name for name in (stated if any(stated) else defaults) if name and isinstance(name, str)]
    return names if len(set(names)) == len(defaults) else ()
