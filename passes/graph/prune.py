"""Removes the ops, the results of branches, the loop state and the functions that nothing needs."""

from collections.abc import Sequence

from tflower.compiler.ir.calls import reachable
from tflower.compiler.ir.effects import Effects
from tflower.compiler.ir.nodes import IF, WHILE, Block, Module, Op, Value


def prune(module: Module) -> None:
    effects = Effects(module)
    for function in module.functions.values():
        _sweep(function.body, _mark(function.body, effects))
    if len(module.functions) > 1:
        module.functions = {name: module.functions[name] for name in reachable(module)}


def _mark(body: Block, effects: Effects) -> set[Op | Value]:
    pending: list[Op | Value] = [*body.results]
    tied: dict[Value, Sequence[Value]] = {}  # What else lives if a value that crosses a region's edge does.
    for op in body.walk():
        if effects.is_needed(op):
            pending.append(op)
        if op.kind is IF:
            tied.update((result, yielded) for result, *yielded in zip(op.results, *(r.results for r in op.regions)))
        elif op.kind is WHILE:
            test, step = op.regions
            for state in zip(op.results, test.params, step.params, op.operands, step.results):
                tied.update(dict.fromkeys(state[:3], state))
    live: set[Op | Value] = set()
    while pending:
        thing = pending.pop()
        if thing in live:
            continue
        live.add(thing)
        if isinstance(thing, Value):
            if thing.op:
                pending.append(thing.op)
            if thing.binder is not None:
                pending.append(thing.binder)
            if thing in tied or thing.op is None:  # Any other op brings the sizes of its results with it.
                pending += [*thing.free_dims(), *tied.get(thing, ())]
        elif thing.kind is WHILE:
            pending += thing.regions[0].results
        elif thing.kind is IF:
            pending += thing.operands
        else:
            pending += thing.uses()
            for region in thing.regions:
                pending += region.results
    return live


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
