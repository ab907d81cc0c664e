"""The steps from a core module to StableHLO text."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.backends.stablehlo.families import is_list
from tflower.compiler.backends.stablehlo.legalize import legalize
from tflower.compiler.backends.stablehlo.lists import thread_lists
from tflower.compiler.backends.stablehlo.module import require_forms, write_module
from tflower.compiler.backends.stablehlo.nested_lists import lift_inner_lists
from tflower.compiler.backends.stablehlo.variables import assume_initialized, expose_variables
from tflower.compiler.backends.stablehlo.windows import match_windows
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.calls import callees_first
from tflower.compiler.ir.nodes import CALL, KERNEL, STRIPS, Module, Op, Value
from tflower.compiler.ir.rewriting import Rule, copy_module, rewrite, splice
from tflower.passes.core.freeze import changed_variables
from tflower.passes.core.simplify import simplify
from tflower.passes.core.unbox import unbox_callbacks
from tflower.passes.graph.prune import prune
from tflower.runtime.errors import UnimplementedError
from tflower.runtime.native.callbacks import HOST_PREFIX


class Export(NamedTuple):
    text: str
    variables: dict[str, str]  # By the name of the extra input that takes each.


def export_stablehlo(module: Module, *, elide: bool = False) -> Export:
    """An MLIR module that computes what `module` does whenever that succeeds.

    `elide` leaves out large constants. Raises `UnimplementedError` with every op that has no StableHLO form.
    """
    module, variables = prepare(module, (match_windows, legalize))
    require_forms(module)
    return Export(write_module(module, elide), variables)


def prepare(module: Module, rules: Sequence[Rule]) -> tuple[Module, dict[str, str]]:
    """A copy without kernels, checks, variables and lists, with the rules applied in turn; and its variables."""
    module = copy_module(module)
    order, recursive = callees_first(module)
    if recursive:
        raise UnimplementedError(f"StableHLO has no recursion, and '{min(recursive)}' calls itself")
    for name in order:
        rewrite(module.functions[name].body, partial(_flatten, module))
    unbox_callbacks(module)
    if any(op.kind is p.VARIABLE for op in module.entry.body.walk()):
        rewrite(module.entry.body, assume_initialized)
        simplify(module)
    for function in module.functions.values():
        lift_inner_lists(function.body)
    prune(module)
    variables = expose_variables(module.entry, changed_variables(module))
    for function in module.functions.values():
        function.body = thread_lists(function.body)
    for rule in rules:
        for function in module.functions.values():
            rewrite(function.body, rule)
        prune(module)
    return module, variables


def _flatten(module: Module, op: Op) -> Sequence[Value] | None:
    if op.kind is p.CHECK or op.attrs.get("token") == f"{HOST_PREFIX}Assert":
        return ()  # A StableHLO program cannot fail.
    if op.kind is p.STAGE:
        return op.operands
    if op.kind is KERNEL:
        return splice(op.regions[0], op.operands)
    if op.kind is STRIPS:
        return _as_a_loop(op)
    if op.kind is CALL:
        callee = module.functions[op.attrs["callee"].name].body
        if any(map(is_list, (*op.operands, *op.results))) or any(inner.kind is p.VARIABLE for inner in callee.walk()):
            return splice(callee, op.operands)
    return None


def _as_a_loop(strips: Op) -> list[Value]:
    (region,), (count,) = strips.regions, strips.indices
    cut = [core.reshape(x, [count, *param.shape]) for x, param in zip(strips.operands, region.params)]

    def step(number: Value, *wholes: Value) -> list[Value]:
        parts = splice(region, [core.pick(x, number) for x in cut])
        return [core.update(x, core.expand_dims(y, 0), [number, *[0] * y.rank]) for x, y in zip(wholes, parts)]

    wholes = core.for_loop(count, step, [core.zeros([count, *part.shape], part.dtype) for part in region.results])
    return [core.reshape(whole, result.shape) for whole, result in zip(wholes, strips.results)]
