"""How long a stack can get. XLA needs a number for that, which the counters of the loops that push onto it give."""

import math
from collections import defaultdict

from tflower.compiler.backends.stablehlo.families import Families
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import WHILE, Block, Op, Value

_MOST_SLOTS = 1 << 14
"""A loop that may run longer is likely to stop long before its limit."""


def capacities(body: Block, families: Families) -> dict[Value, int]:
    """For each family of lists that are resized, and only ever by steps, the most slots that one can have."""
    totals: dict[Value, float] = defaultdict(float)
    resized = set()

    def visit(block: Block, runs: float) -> None:
        for op in block.ops:
            if op.kind is p.LIST_NEW:
                totals[families.family(op.result)] += size if isinstance(size := op.indices[0], int) else math.inf
            elif op.kind is p.LIST_RESIZE:
                resized.add(family := families.family(op.operand))
                totals[family] += runs * growth if (growth := _growth(op, families)) > 0 else 0
            for region in op.regions:
                visit(region, runs * max(_most_trips(op), 1) if op.kind is WHILE else runs)

    visit(body, 1)
    return {family: int(totals[family]) for family in resized if totals[family] <= _MOST_SLOTS}


def _growth(resize: Op, families: Families) -> float:
    (size,) = resize.indices
    if isinstance(size, int):
        return size
    base, step = _offset(size)
    old = base.defined_by(p.LIST_SIZE)
    return step if old and families.family(old.operand) is families.family(resize.operand) else math.inf


def _offset(x: Value) -> tuple[Value, int]:
    """`x` as another integer plus a number."""
    op = x.defined_by(p.ADD) or x.defined_by(p.SUBTRACT)
    if op is None or op.operands[1].known is None:
        return x, 0
    return op.operand, int(op.operands[1].known) * (1 if op.kind is p.ADD else -1)


def _at_most(x: Value) -> float:
    if x.known is not None:
        return int(x.known)
    if op := x.defined_by(p.MINIMUM) or x.defined_by(p.MAXIMUM):
        return (min if op.kind is p.MINIMUM else max)(map(_at_most, op.operands))
    return math.inf


def _most_trips(loop: Op) -> float:
    test, step = loop.regions

    def allowed_by(condition: Value) -> float:
        if both := condition.defined_by(p.AND):
            return min(map(allowed_by, both.operands))
        less = condition.defined_by(p.LESS)
        if less is None or less.operand not in test.params or not less.operand.dtype.is_integer:
            return math.inf
        place = test.params.index(less.operand)
        start, (counter, stride) = loop.operands[place].known, _offset(step.results[place])
        if start is None or counter is not step.params[place] or stride <= 0:
            return math.inf
        return _at_most(less.operands[1]) - int(start)

    return allowed_by(test.results[0])
