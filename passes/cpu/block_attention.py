"""Takes the queries of a long attention a block at a time, so that its memory is linear in the length.

Attention is a product, ops that keep to each row of its large result, and a product that sums along those rows. Each
block goes through them all, so the softmax needs no running maximum, and its arithmetic stays as it was.

    %s = dot %q, %k : f32[4000, 4000]           %y = while ... do {
    %p = <softmax of %s>                ->        %s = dot (slice %q), %k : f32[96, 4000]
    %y = dot %p, %v : f32[4000, 64]               %p = <softmax of %s>
                                                  update %y, (dot %p, %v) }
"""

from collections import Counter
from functools import partial
from typing import TypeAlias

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import MIXED, sources
from tflower.compiler.core.emission import emit
from tflower.compiler.ir.nodes import Block, Dim, Module, Op, Trait, Value
from tflower.compiler.ir.rewriting import count_uses, rewrite
from tflower.passes.graph.prune import prune

_LARGEST_WHOLE = 1 << 19
"""Elements of one matrix of scores."""
_ROWS, _ROWS_AT_RUN_TIME = 96, 384
"""Of a block. Where sizes wait for run time, each block packs the keys again."""
_ROW_STEP = 12
"""Every likely height of a tile divides it."""
_LONGEST_CHAIN = 64

_Chain: TypeAlias = dict[Op, int]
"""The ops from the first product to the last, each with the axis of its result that counts the queries."""


def block_attention(module: Module) -> None:
    is_changed = False
    for function in module.functions.values():
        chains: dict[Op, _Chain] = {}
        _find(function.body, count_uses(function.body), chains)
        if chains:
            rewrite(function.body, partial(_in_blocks, chains))
            is_changed = True
    if is_changed:
        prune(module)


def _find(block: Block, uses: Counter[Value], chains: dict[Op, _Chain]) -> None:
    own = set(block.ops)
    for op in block.ops:
        for region in op.regions:
            _find(region, uses, chains)
        if _is_plain_product(op) and _is_large(op.operand) and (chain := _chain(op, own, uses)):
            chains[op] = chain


def _is_plain_product(op: Op) -> bool:
    is_plain = op.kind is p.DOT and op.attrs.keys() == {"batch", "depth"} and op.attrs["depth"] == 1
    return is_plain and all(x.rank == op.attrs["batch"] + 2 and x.known is None for x in op.operands[1:] + op.results)


def _is_large(scores: Value) -> bool:
    rows, columns = scores.shape[-2:]
    if isinstance(rows, int):
        return isinstance(columns, int) and rows >= 2 * _ROWS and rows * columns > _LARGEST_WHOLE
    return not isinstance(columns, int)


def _chain(last: Op, own: set[Op], uses: Counter[Value]) -> _Chain | None:
    """The attention that ends in this product, if there is one."""
    chain, pending = {last: last.result.rank - 2}, [last]
    while pending and len(chain) <= _LONGEST_CHAIN:
        op = pending.pop()
        if op.kind is p.DOT and op is not last:
            continue
        for position, x in enumerate(op.operands):
            if (axis := sources(op, position)[chain[op]]) == MIXED:
                return None
            if axis is None or x.op is None or x.op not in own or not _keeps_to_rows(x.op, last.operand):
                continue
            if x.op not in chain:
                pending.append(x.op)
            if chain.setdefault(x.op, axis) != axis:
                return None
    firsts = [op for op in chain if op.kind is p.DOT and op is not last]
    if pending or len(firsts) != 1 or chain[firsts[0]] != firsts[0].result.rank - 2:
        return None
    return None if _escapes(firsts[0], last, chain, uses) else chain


def _escapes(first: Op, last: Op, chain: _Chain, uses: Counter[Value]) -> bool:
    """Whether anything else needs the scores, or what is made of them. Then they are stored whole anyway."""
    inner_uses, derived = Counter(x for op in chain for x in op.operands), [first]
    for op in derived:
        derived += [user for user in chain if op.result in user.operands and user not in derived]
    return any(uses[op.result] != inner_uses[op.result] for op in derived if op is not last)


def _keeps_to_rows(op: Op, scores: Value) -> bool:
    if op.kind is p.DOT:
        return _is_plain_product(op) and op.result.shape[-2:] == scores.shape[-2:]
    return op.kind in (p.BROADCAST, p.RESHAPE, p.REDUCE) or bool(op.kind.traits & Trait.ELEMENTWISE)


def _in_blocks(chains: dict[Op, _Chain], last: Op) -> Value | None:
    """The last block moves back over the one before, so that all have one size."""
    if (chain := chains.get(last)) is None:
        return None
    axis = chain[last]
    length = last.result.shape[axis]
    if isinstance(length, int):
        count: Dim = (blocks := -(-length // _ROWS))
        rows: Dim = -(-length // (blocks * _ROW_STEP)) * _ROW_STEP
    else:
        count = (length + (_ROWS_AT_RUN_TIME - 1)) // _ROWS_AT_RUN_TIME
        rows = (length + count - 1) // core.maximum(count, 1)

    def step(number: Value, result: Value) -> list[Value]:
        start = core.minimum(number * rows, length - rows)
        block = _part(chain, {}, start, rows, last.result, axis)
        return [core.update(result, block, [start if a == axis else 0 for a in range(result.rank)])]

    return core.for_loop(count, step, [core.zeros(last.result.shape, last.result.dtype)])[0]


def _part(chain: _Chain, done: dict[Value, Value], start: Dim, rows: Dim, x: Value, axis: int | None) -> Value:
    """What a block needs of `x`: computed for the block if `x` is of the chain, and else sliced."""
    if axis is None:
        return x
    if (op := x.op) is None or chain.get(op) != axis:
        return core.slice_axis(x, axis, start, rows)
    if x not in done:
        assert isinstance(op.kind, p.Primitive)
        operands = [_part(chain, done, start, rows, y, sources(op, n)[axis]) for n, y in enumerate(op.operands)]
        done[x] = emit(op.kind, operands, x.dtype, core.replaced(x.shape, axis, rows), **op.attrs)
    return done[x]
