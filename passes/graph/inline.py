"""Replaces calls by the callee's ops, but for `noinline` functions, recursive ones and large ones with many calls."""

from collections import Counter

from tflower.compiler.ir.builder import current
from tflower.compiler.ir.calls import callees_first, reachable
from tflower.compiler.ir.nodes import CALL, ENTRY, Module, Op, Value, callees
from tflower.compiler.ir.rewriting import rewrite, splice
from tflower.compiler.ops import OPS
from tflower.runtime.errors import ResourceExhaustedError
from tflower.runtime.formats.attributes import ShapeAttr

MOST_OPS = 5_000_000
"""In a module with every call expanded."""
_LARGEST_COPIED = 4000
"""Ops. A larger function is inlined only if it has one caller, as a few levels of calls could multiply it."""


def require_bounded(module: Module) -> None:
    """Refuse functions that call each other so often that neither inlining nor running them would end."""
    if len(module.functions) == 1:
        return
    sizes: dict[str, int] = {}
    for name in callees_first(module)[0]:
        sizes[name] = sum(1 + sum(sizes.get(c, 0) for c in callees(op)) for op in module.functions[name].body.walk())
    if sizes[ENTRY] > MOST_OPS:
        raise ResourceExhaustedError(f"With its calls expanded, the graph has more than {MOST_OPS:,} ops")


def inline(module: Module) -> None:
    order, kept = callees_first(module)
    calls = Counter(callee for op in module.walk() for callee in callees(op))

    def expand(op: Op) -> list[Value] | None:
        callee = module.functions[op.attrs["callee"].name] if op.kind is CALL else None
        if callee is None or callee.noinline or callee.name in kept:
            return None
        results = splice(callee.body, [_as_declared(*pair) for pair in zip(op.operands, callee.body.params)])
        return [_as_declared(*pair) for pair in zip(results, op.results)]

    for name in order:
        body = module.functions[name].body
        if any(op.kind is CALL for op in body.walk()):
            rewrite(body, expand)
        if calls[name] > 1 and sum(1 for _ in body.walk()) > _LARGEST_COPIED:
            kept.add(name)
    module.functions = {name: module.functions[name] for name in reachable(module)}


def _as_declared(value: Value, declaration: Value) -> Value:
    """A shape that the call or the callee declares is still checked, and still known."""
    declared = declaration.type.erased()
    if declared.shape is None or declared == value.type.erased() or declaration.bound_dims():
        return value
    attrs = {"T": value.dtype, "shape": ShapeAttr(declared.shape)}  # type: ignore[arg-type]
    return current().create(OPS["EnsureShape"], [value], [declared], attrs).result
