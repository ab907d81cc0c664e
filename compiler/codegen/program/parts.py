"""Cuts very long blocks into functions, since LLVM takes more than linear time in a function's length.

A part shares its ops and values with the module, which stays as it was. So parts are for emitting, and are not IR.
"""

import copy
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tflower.compiler.codegen.program.storage import static_bytes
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
_OPS_FOR_A_VALUE = 4
"""Passing a value takes about as much code as so many ops."""


def in_parts(module: Module) -> list[Function]:
    """The module's functions, and the parts that they call."""
    parts: list[Function] = []
    names = (name for number in itertools.count() if (name := f"part {number}") not in module.functions)

    def cut(block: Block) -> Block:
        if len(block.ops) <= LONGEST_WHOLE:
            return replace(block, ops=[cut_regions(op) for op in block.ops])
        ops: list[Op] = []
        for stretch, part in _stretches(replace(block, ops=_postponed(block))):
            if not _is_worth_a_call(part):
                ops += map(cut_regions, stretch)
                continue
            body = replace(part, ops=[cut_regions(op) for op in part.ops])
            parts.append(Function(next(names), body))
            call = Op(CALL, part.params, (), {"callee": Symbol(parts[-1].name)}, node=stretch[0].node)
            call.results = tuple(part.results)
            ops += [*(op for op in stretch if op.kind is CONSTANT), call]
        return replace(block, ops=ops)

    def cut_regions(op: Op) -> Op:
        if op.kind in (IF, WHILE):
            op = copy.copy(op)
            op.regions = tuple(map(cut, op.regions))
        return op

    return [*(replace(function, body=cut(function.body)) for function in module.functions.values()), *parts]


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


def _stretches(block: Block) -> Iterator[tuple[Sequence[Op], Block]]:
    """Each run of ops, with the body of a function that does the same. It makes its own constants."""
    stretches = [block.ops[start : start + PART_OPS] for start in range(0, len(block.ops), PART_OPS)]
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


def _is_worth_a_call(part: Block) -> bool:
    passed = [*part.params, *part.results]
    fits = all(len(value.type.shape or ()) <= MAX_RANK for value in passed)
    return fits and len(passed) * _OPS_FOR_A_VALUE < len(part.ops)
