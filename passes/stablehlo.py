"""The passes that leave a core module with only what StableHLO has."""

from collections.abc import Sequence
from functools import partial

from tflower.compiler import core
from tflower.compiler.backends.stablehlo.families import is_list
from tflower.compiler.backends.stablehlo.lists import thread_lists
from tflower.compiler.backends.stablehlo.nested_lists import lift_inner_lists
from tflower.compiler.backends.stablehlo.variables import assume_initialized
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.calls import callees_first
from tflower.compiler.ir.nodes import CALL, KERNEL, SECTIONS, STRIPS, Module, Op, Value
from tflower.compiler.ir.rewriting import Rule, rewrite, rewrite_module, splice
from tflower.runtime.errors import UnimplementedError
from tflower.runtime.native.callbacks import HOST_PREFIX


def drop_checks(module: Module) -> None:
    apply_rule(lambda op: () if op.kind is p.CHECK else None, module)


def flatten(module: Module) -> None:
    """Takes kernels apart, and inlines the functions that touch lists or variables, or have checks."""
    order, recursive = callees_first(module)
    if recursive:
        raise UnimplementedError(f"StableHLO has no recursion, and '{min(recursive)}' calls itself")
    for name in order:
        rewrite(module.functions[name].body, partial(_flatten, module))


def initialized(module: Module) -> None:
    rewrite(module.entry.body, assume_initialized)


def lift_lists(module: Module) -> None:
    for function in module.functions.values():
        lift_inner_lists(function.body)


def lists_as_state(module: Module) -> None:
    for function in module.functions.values():
        function.body = thread_lists(function.body)


def apply_rule(rule: Rule, module: Module) -> None:
    """As a pass that is always followed by its pruning: a rule may build ops, and then keep the one that it had."""
    rewrite_module(module, rule)


def _flatten(module: Module, op: Op) -> Sequence[Value] | None:
    if op.attrs.get("token") == f"{HOST_PREFIX}Assert":
        return ()  # It only words the message of the check behind it.
    if op.kind is p.STORE:
        return op.operands
    if op.kind is KERNEL:
        return splice(op.regions[0], op.operands)
    if op.kind is STRIPS:
        return _as_a_loop(op)
    if op.kind is SECTIONS:
        return [result for region in op.regions for result in splice(region, ())]
    if op.kind is CALL:
        callee = module.functions[op.attrs["callee"].name].body
        has_state = any(inner.kind in (p.VARIABLE, p.CHECK) for inner in callee.walk())
        if has_state or any(map(is_list, (*op.operands, *op.results))):
            return splice(callee, op.operands)
    return None


def _as_a_loop(strips: Op) -> list[Value]:
    (region,), (count,) = strips.regions, strips.indices
    flat = [core.flatten(x) for x in strips.operands]

    def step(number: Value, *wholes: Value) -> list[Value]:
        def start(whole: Value, part: Value) -> Value:
            size = core.product(part.shape)
            return core.minimum(number * size, whole.shape[0] - size)

        cut = (core.slice_(x, [start(x, like)], [core.product(like.shape)]) for x, like in zip(flat, region.params))
        parts = splice(region, [core.reshape(x, like.shape) for x, like in zip(cut, region.params)])
        return [core.update(x, core.flatten(part), [start(x, part)]) for x, part in zip(wholes, parts)]

    wholes = core.for_loop(count, step, [core.zeros([core.product(x.shape)], x.dtype) for x in strips.results])
    return [core.reshape(whole, result.shape) for whole, result in zip(wholes, strips.results)]
