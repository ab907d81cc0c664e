"""Removes the ops, the results of branches, the loop state and the functions that nothing needs."""

from collections.abc import Sequence

from tflower.compiler.ir.calls import reachable
from tflower.compiler.ir.effects import Effects
from tflower.compiler.ir.nodes import IF, WHILE, Block, Module, Op, Value


def prune(module: Module) -> bool:
    """What it removes leaves no pass anything new to do."""
    effects = Effects(module)
    for function in module.functions.values():
        _sweep(function.body, _mark(function.body, effects))
    module.functions = {name: module.functions[name] for name in reachable(module)}
    return False


def _mark(body: Block, effects: Effects) -> set[Op | Value]:
    live: set[Op | Value] = set()
    pending = [*body.results]
    tied: dict[Value, Sequence[Value]] = {}  # What else lives if a value that crosses a region's edge does.
    for op in body.walk():
        if effects.is_needed(op):
            live.add(op)
            pending += _needs(op)
        if op.kind is IF:
            tied.update((result, yielded) for result, *yielded in zip(op.results, *(r.results for r in op.regions)))
        elif op.kind is WHILE:
            test, step = op.regions
            for state in zip(op.results, test.params, step.params, op.operands, step.results):
                tied.update(dict.fromkeys(state[:3], state))
    for value in pending:
        if value in live:
            continue
        live.add(value)
        if (source := value.op) and source not in live:
            live.add(source)
            pending += _needs(source) if source.regions else source.uses()
        if value.binder is not None:
            pending.append(value.binder)
        if value in tied or source is None:  # Any other op brings the sizes of its results with it.
            pending += [*value.free_dims(), *tied.get(value, ())]
    return live


def _needs(op: Op) -> Sequence[Value]:
    """Whichever of its results are wanted."""
    if op.kind is WHILE:
        return op.regions[0].results
    return op.operands if op.kind is IF else [*op.uses(), *(x for region in op.regions for x in region.results)]


def _sweep(block: Block, live: set[Op | Value]) -> None:
    block.ops = [op for op in block.ops if op in live]
    for op in (op for op in block.ops if op.regions):
        kept = [position for position, result in enumerate(op.results) if result in live]
        if op.kind is IF:
            for region in op.regions:
                region.results = [region.results[position] for position in kept]
        elif op.kind is WHILE:
            for region in op.regions:
                region.params = [region.params[position] for position in kept]
            op.regions[1].results = [op.regions[1].results[position] for position in kept]
            op.operands = tuple(op.operands[position] for position in kept)
        if op.kind in (IF, WHILE):
            op.results = tuple(op.results[position] for position in kept)
        for region in op.regions:
            _sweep(region, live)
