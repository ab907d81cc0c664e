"""Cuts a function into several, so that LLVM's time goes where the run's time does.

LLVM takes more than linear time in a function's length, so a very long block is cut into parts. A long function is
optimised only for the sake of its loops, so the loops in a long block become parts too.

A part shares its ops and values with the module, which stays as it was. So parts are for emitting, and are not IR.
"""

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from tflower.compiler.codegen.program.storage import static_bytes
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import (
    CALL,
    CONSTANT,
    IF,
    KERNEL,
    WHILE,
    Block,
    Function,
    Module,
    Op,
    Symbol,
    Value,
    owner,
)
from tflower.runtime.native.abi import MAX_RANK

PART_OPS = 256
LONGEST_WHOLE = 8 * PART_OPS
LONGEST_WITH_LOOPS = 200
"""Ops outside loops that are optimised for the sake of the loops among them."""
_OPS_FOR_A_VALUE = 4
"""Passing a value takes about as much code as so many ops."""


def in_parts(module: Module) -> list[Function]:
    """The module's functions, and the parts that they call."""
    parts: list[Function] = []
    names = (name for number in itertools.count() if (name := f"part {number}") not in module.functions)

    def outlined(stretch: Sequence[Op], body: Block) -> list[Op]:
        parts.append(Function(next(names), body))
        call = Op(CALL, body.params, (), {"callee": Symbol(parts[-1].name)}, node=stretch[0].node)
        call.results = tuple(body.results)
        return [*(op for op in stretch if op.kind is CONSTANT), call]

    def cut(block: Block) -> Block:
        if len(block.ops) <= LONGEST_WHOLE:
            return replace(block, ops=[_in_regions(cut, op) for op in block.ops])
        ops: list[Op] = []
        for stretch, part in _as_parts(block, _of_equal_length(_indivisible(_postponed(block)))):
            if _is_worth_a_call(part):
                ops += outlined(stretch, replace(part, ops=[_in_regions(cut, op) for op in part.ops]))
            else:
                ops += [_in_regions(cut, op) for op in stretch]
        return replace(block, ops=ops)

    def without_loops(block: Block) -> Block:
        runs = _indivisible([_in_regions(without_loops, op) for op in block.ops])
        if sum(len(run) for run in runs if not _has_loop(run)) <= LONGEST_WITH_LOOPS or not any(map(_has_loop, runs)):
            return replace(block, ops=[op for run in runs for op in run])
        ops: list[Op] = []
        for stretch, part in _as_parts(block, runs):
            ops += outlined(stretch, part) if _has_loop(stretch) and _fits_slots(part) else stretch
        return replace(block, ops=ops)

    functions = [*(replace(function, body=cut(function.body)) for function in module.functions.values()), *parts]
    parts.clear()
    return [*(replace(function, body=without_loops(function.body)) for function in functions), *parts]


def _in_regions(change: Callable[[Block], Block], op: Op) -> Op:
    if op.kind in (IF, WHILE):
        op = copy.copy(op)
        op.regions = tuple(map(change, op.regions))
    return op


def _has_loop(ops: Sequence[Op]) -> bool:
    return any(op.kind is WHILE or (op.kind is IF and any(_has_loop(r.ops) for r in op.regions)) for op in ops)


def _indivisible(ops: Sequence[Op]) -> list[list[Op]]:
    """Each op alone, except that an update of variables stays whole: only so can it change them in place."""
    runs: list[list[Op]] = []
    is_locked = False
    for op in ops:
        if not is_locked:
            runs.append([])
        runs[-1].append(op)
        is_locked = op.kind is p.LIST_LOCK or (is_locked and op.kind is not p.LIST_UNLOCK)
    return runs


def _of_equal_length(runs: Sequence[Sequence[Op]]) -> list[list[Op]]:
    stretches: list[list[Op]] = [[]]
    for run in runs:
        if len(stretches[-1]) >= PART_OPS:
            stretches.append([])
        stretches[-1] += run
    return stretches


def _postponed(block: Block) -> list[Op]:
    """A kernel that frees no memory waits until its result is needed, so that few values cross from part to part."""
    ops: list[Op] = []
    waiting: dict[Value, Op] = {}

    def bring(needed: Sequence[Value]) -> None:
        pending: list[Value | Op] = [*reversed(needed)]
        while pending:
            if isinstance(item := pending.pop(), Op):
                ops.append(item)
            elif op := waiting.pop(item, None):
                pending += [op, *reversed(op.operands)]

    for op in block.ops:
        if _frees_nothing(op):
            waiting[op.result] = op
        else:
            bring([*op.operands, *op.captures()])
            ops.append(op)
    bring(block.results)
    return ops


def _frees_nothing(op: Op) -> bool:
    if op.kind is not KERNEL or len(op.results) > 1 or not op.result.rank:
        return False
    sizes = [static_bytes(value) for value in (op.result, *op.operands) if value.rank]
    return None not in sizes and sum(filter(None, sizes[1:])) <= (sizes[0] or 0)


def _as_parts(block: Block, stretches: Sequence[Sequence[Op]]) -> Iterator[tuple[Sequence[Op], Block]]:
    """Each run of the block's ops, with the body of a function that does the same. It makes its own constants."""
    working = [[op for op in stretch if op.kind is not CONSTANT] for stretch in stretches]
    needs = [_with_dims(Block(ops=ops).captures()) for ops in working]
    shared = {*_with_dims(block.results), *itertools.chain.from_iterable(needs)}
    for stretch, ops, needed in zip(stretches, working, needs):
        constants = [op for value in needed if (op := value.defined_by(CONSTANT))]
        params = [value for value in needed if not value.defined_by(CONSTANT)]
        defined = [result for op in ops for result in op.results]
        own = set(defined)
        results = [value for value in _with_dims(defined) if value in shared and owner(value) in own]
        yield stretch, Block(params, [*constants, *ops], results)


def _with_dims(values: Sequence[Value]) -> list[Value]:
    """Run-time sizes come first, as the tensors need them."""
    dims = (dim for value in values for dim in value.type.shape or () if isinstance(dim, Value))
    return list(dict.fromkeys([*dims, *values]))


def _fits_slots(part: Block) -> bool:
    return all(len(value.type.shape or ()) <= MAX_RANK for value in (*part.params, *part.results))


def _is_worth_a_call(part: Block) -> bool:
    return _fits_slots(part) and (len(part.params) + len(part.results)) * _OPS_FOR_A_VALUE < len(part.ops)
