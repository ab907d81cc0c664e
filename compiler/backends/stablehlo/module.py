"""A whole module as MLIR text: its functions and regions, or the list of what has no form."""

from collections.abc import Sequence
from typing import Any

from tflower.compiler.backends.stablehlo.forms import FORMS, form
from tflower.compiler.backends.stablehlo.writer import (
    Tensor,
    Writer,
    names,
    parameters,
    quote,
    signature,
    spell_type,
    spell_types,
    symbol,
)
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import CALL, ENTRY, IF, WHILE, Block, Function, Module, Op, Type, Value
from tflower.runtime.errors import UnimplementedError
from tflower.runtime.native.callbacks import HOST_PREFIX


def require_forms(module: Module) -> None:
    """Name each kind of op that has no form, with a node that it came from."""
    found: dict[str, str] = {}
    for position, param in enumerate(module.entry.body.params):
        if lack := _lack_of_type(param):
            found.setdefault(f"an input {lack}", module.entry.inputs[position] if module.entry.inputs else "")
    for op in module.walk():
        if lack := _lack_of_form(op):
            found.setdefault(lack, op.node)
    if found:
        listed = [f"\n  {what}" + (f", at '{node}'" if node else "") for what, node in found.items()]
        raise UnimplementedError("StableHLO has no form for:" + "".join(listed))


def _lack_of_form(op: Op) -> str | None:
    token = op.attrs.get("token", "")
    if token.startswith(HOST_PREFIX):
        return f"the host op {token.removeprefix(HOST_PREFIX)}"
    if op.kind is p.DOT and (op.attrs.get("packed") or op.attrs.get("block")):
        return "a product with packed weights, or in blocks: export the stage before fusion"
    if op.kind.name.startswith("list_"):
        return "a list that is an input or an output"
    if op.kind in (p.BOX, p.UNBOX):
        return "a tensor of unknown rank"
    if op.kind not in FORMS:
        return op.kind.name
    return next((f"a tensor {lack}" for lack in map(_lack_of_type, op.results) if lack), None)


def _lack_of_type(value: Value) -> str | None:
    if value.dtype.kind == "O":
        return f"of type {value.dtype.name}"
    return "of unknown rank" if value.is_box else None


def write_module(module: Module, elide: bool) -> str:
    functions = sorted(module.functions.values(), key=lambda function: (function.name != ENTRY, function.name))
    lines = [line for function in functions for line in _function(_Writer(module, elide), function)]
    return "".join(f"{line}\n" for line in ("module @tflower {", *lines, "}"))


class _Writer(Writer):
    def __init__(self, module: Module, elide: bool) -> None:
        super().__init__(elide)
        self.module = module

    def block(self, block: Block, arguments: Sequence[Tensor], ending: str, types: Sequence[Type]) -> None:
        with self.indented():
            for param, argument in zip(block.params, arguments):
                self[param] = argument
            for op in block.ops:
                self.node = op.node
                results = FORMS[op.kind](self, op, *(self[operand] for operand in op.operands), **op.attrs)
                for result, tensor in zip(op.results, [results] if isinstance(results, Tensor) else results):
                    self[result] = self.cast(tensor, result.type)
            self.terminator(ending, [self.cast(self[result], type) for result, type in zip(block.results, types)])


def _types(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


def _function(w: _Writer, function: Function) -> list[str]:
    def labelled(texts: list[str], labels: Sequence[str]) -> str:
        return ", ".join([f"{text} {{tflower.name = {quote(label)}}}" for text, label in zip(texts, labels)] or texts)

    params, results = w.fresh(_types(function.body.params), "%arg"), _types(function.body.results)
    takes = labelled([parameters([param]) for param in params], function.inputs)
    gives = labelled([spell_type(type) for type in results], function.outputs)
    visibility = "public" if function.name == ENTRY else "private"
    w.line(f"func.func {visibility} {symbol(function.name)}({takes}) -> ({gives}) {{")
    w.block(function.body, params, "return", results)
    w.line("}")
    return w.lines


@form(IF)
def _if(w: _Writer, op: Op, condition: Tensor, **attrs: Any) -> list[Tensor]:
    results = w.fresh(_types(op.results))
    w.assign(results, f'"stablehlo.if"({condition.name}) ({{', located=False)
    for region, ending in zip(op.regions, ("}, {", f"}}) : {signature([condition], results)}")):
        w.block(region, (), "stablehlo.return", _types(op.results))
        w.line(ending, located=region is op.regions[1])
    return results


@form(WHILE)
def _while(w: _Writer, op: Op, *start: Tensor, **attrs: Any) -> list[Tensor]:
    (test, step), types = op.regions, _types(op.results)
    state, results = w.fresh(types, "%state"), w.fresh(types)
    pairs = ", ".join(f"{name.name} = {w.cast(value, name.type).name}" for name, value in zip(state, start))
    w.assign(results, f"stablehlo.while({pairs}){f' : {spell_types(types)}' if types else ''}", located=False)
    w.line("cond {")
    w.block(test, state, "stablehlo.return", _types(test.results))
    w.line("} do {")
    w.block(step, state, "stablehlo.return", types)
    w.line("}", located=True)
    return results


@form(CALL)
def _call(w: _Writer, op: Op, *operands: Tensor, **attrs: Any) -> list[Tensor]:
    callee = w.module.functions[attrs["callee"].name]
    arguments = [w.cast(operand, param.type) for operand, param in zip(operands, callee.body.params)]
    results = w.fresh(_types(callee.body.results))
    w.assign(results, f"func.call {symbol(callee.name)}({names(arguments)}) : {signature(arguments, results)}")
    return results
