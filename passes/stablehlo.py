"""The steps from a core module to StableHLO text."""

from collections.abc import Sequence
from functools import partial

from tflower.compiler import core
from tflower.compiler.backends.stablehlo.legalize import legalize
from tflower.compiler.backends.stablehlo.lists import is_list, thread_lists
from tflower.compiler.backends.stablehlo.module import require_forms, write_module
from tflower.compiler.backends.stablehlo.windows import match_windows
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.calls import callees_first
from tflower.compiler.ir.nodes import CALL, KERNEL, STRIPS, Module, Op, Value
from tflower.compiler.ir.rewriting import Rule, copy_module, rewrite, splice
from tflower.passes.core.unbox import unbox_callbacks
from tflower.passes.graph.prune import prune
from tflower.runtime.errors import UnimplementedError


def export_stablehlo(module: Module, *, elide: bool = False) -> str:
    """The text of an MLIR module that computes what `module` does whenever that succeeds.

    `elide` leaves out large constants. Raises `UnimplementedError` with every op that has no StableHLO form.
    """
    module = prepare(module, (match_windows, legalize))
    require_forms(module)
    return write_module(module, elide)


def prepare(module: Module, rules: Sequence[Rule]) -> Module:
    """A copy without kernels, checks and lists, and with the rules applied in turn."""
    module = copy_module(module)
    order, recursive = callees_first(module)
    if recursive:
        raise UnimplementedError(f"StableHLO has no recursion, and '{min(recursive)}' calls itself")
    for name in order:
        rewrite(module.functions[name].body, partial(_flatten, module))
    unbox_callbacks(module)
    prune(module)
    for function in module.functions.values():
        function.body = thread_lists(function.body)
    for rule in rules:
        for function in module.functions.values():
            rewrite(function.body, rule)
        prune(module)
    return module


def _flatten(module: Module, op: Op) -> Sequence[Value] | None:
    if op.kind is p.CHECK:
        return ()  # A StableHLO program cannot fail.
    if op.kind is p.STAGE:
        return op.operands
    if op.kind is KERNEL:
        return splice(op.regions[0], op.operands)
    if op.kind is STRIPS:
        return _as_a_loop(op)
    if op.kind is CALL and any(map(is_list, (*op.operands, *op.results))):
        return splice(module.functions[op.attrs["callee"].name].body, op.operands)
    return None


def _as_a_loop(strips: Op) -> list[Value]:
    (region,), (count,) = strips.regions, strips.indices
    cut = [core.reshape(x, [count, *param.shape]) for x, param in zip(strips.operands, region.params)]

    def step(number: Value, *wholes: Value) -> list[Value]:
        parts = splice(region, [core.pick(x, number) for x in cut])
        return [core.update(x, core.expand_dims(y, 0), [number, *[0] * y.rank]) for x, y in zip(wholes, parts)]

    wholes = core.for_loop(count, step, [core.zeros([count, *part.shape], part.dtype) for part in region.results])
    return [core.reshape(whole, result.shape) for whole, result in zip(wholes, strips.results)]
