"""Adds each of many products to their sum as soon as it is made, so that it becomes that product's epilogue.

The gradient of a recurrence's weights is such a sum, with a term for each step. They would all wait in memory.

    %a = dot ...                        %a = dot ...
    %b = dot ...                        %b = dot ...
    %c = dot ...                ->      %s = add %a, %b
    %s = add %c, %b                     %c = dot ...
    %y = add %s, %a                     %y = add %s, %c

It reorders a sum of sums, as each product does within itself. Other terms keep their places.
"""

from collections import Counter

from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import Block, Module, Op, Value
from tflower.compiler.ir.rewriting import count_uses

_FEWEST_TERMS = 3


def accumulate_products(module: Module) -> None:
    for function in module.functions.values():
        _accumulate_in(function.body, count_uses(function.body))


def _is_product(x: Value, uses: Counter[Value]) -> bool:
    reshape = x.defined_by(p.RESHAPE)
    return uses[x] == 1 and (_is_product(reshape.operand, uses) if reshape else x.defined_by(p.DOT) is not None)


def _accumulate_in(block: Block, uses: Counter[Value]) -> None:
    order = {op.result: position for position, op in enumerate(block.ops) if op.results}
    sums: dict[Value, tuple[list[Value], list[Op]]] = {}  # The terms of each, and the ops that add them.
    for op in block.ops:
        for region in op.regions:
            _accumulate_in(region, uses)
        if op.kind is p.ADD and all(
            x in order and uses[x] == 1 and (x in sums or _is_product(x, uses)) for x in op.operands
        ):
            (terms, adds), (more, others) = (sums.pop(x, ([x], [])) for x in op.operands)
            terms += more
            adds += [*others, op]
            sums[op.result] = terms, adds
    following: dict[Value, Op] = {}
    for terms, adds in sums.values():
        if len(terms) >= _FEWEST_TERMS:
            total, *later = sorted(terms, key=order.__getitem__)
            for add, term in zip(adds, later):
                add.operands, following[term], total = (total, term), add, add.result
    moved, ops = set(following.values()), []
    for op in block.ops:
        if op not in moved:
            ops += [op, *(following[x] for x in op.results if x in following)]
    block.ops = ops
