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
from typing import NamedTuple

from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import Block, Module, Op, Value
from tflower.compiler.ir.rewriting import count_uses

_FEWEST_TERMS = 3


class _Sum(NamedTuple):
    terms: list[Value]
    adds: list[Op]  # The last gives the whole.


def accumulate_products(module: Module) -> None:
    for function in module.functions.values():
        _accumulate_in(function.body, count_uses(function.body))


def _is_product(x: Value, uses: Counter[Value]) -> bool:
    reshape = x.defined_by(p.RESHAPE)
    return uses[x] == 1 and (_is_product(reshape.operand, uses) if reshape else x.defined_by(p.DOT) is not None)


def _sums_of_products(block: Block, uses: Counter[Value]) -> list[_Sum]:
    """The largest trees of additions whose leaves are products of this block, and whose parts nothing else reads."""
    products = {x for op in block.ops for x in op.results if _is_product(x, uses)}
    sums: dict[Value, _Sum] = {}
    for op in block.ops:
        if op.kind is p.ADD and all(x in products or (x in sums and uses[x] == 1) for x in op.operands):
            left, right = (sums.pop(x, _Sum([x], [])) for x in op.operands)
            left.terms.extend(right.terms)
            left.adds.extend([*right.adds, op])
            sums[op.result] = left
    return [found for found in sums.values() if len(found.terms) >= _FEWEST_TERMS]


def _accumulate_in(block: Block, uses: Counter[Value]) -> None:
    for region in (region for op in block.ops for region in op.regions):
        _accumulate_in(region, uses)
    order = {x: position for position, op in enumerate(block.ops) for x in op.results}
    add_after: dict[Value, Op] = {}
    for terms, adds in _sums_of_products(block, uses):
        total, *later = sorted(terms, key=order.__getitem__)
        for add, term in zip(adds, later):
            add.operands = total, term
            add_after[term] = add
            total = add.result
    moved, ops = set(add_after.values()), []
    for op in block.ops:
        if op not in moved:
            ops += [op, *(add_after[x] for x in op.results if x in add_after)]
    block.ops = ops
