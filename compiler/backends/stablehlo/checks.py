"""Checks as an output. A StableHLO program cannot fail, but it can tell its caller which check did."""

from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.builder import building
from tflower.compiler.ir.nodes import Block, Function, Op, Value
from tflower.compiler.ir.rewriting import rewrite
from tflower.runtime import dtypes

FAILED_CHECK = "failed_check"


class Check(NamedTuple):
    node: str
    message: str

    @staticmethod
    def of(op: Op) -> "Check":
        return Check(op.node, op.attrs["message"].format(*"?" * len(op.indices)))


def report_checks(entry: Function) -> list[Check]:
    """Adds an output that is 0, or else the number of the first check that failed. Returns them, from number 1 on."""
    body, start, end = entry.body, Block(), Block()
    numbers: dict[Check, int] = {}
    with building(start):
        status = core.list_new(1, core.Contents(dtypes.int32))
        core.list_set(status, 0, core.constant(0, dtypes.int32))
    core.contents(status).meet(None)

    def note(op: Op, holds: Value) -> None:
        number, earlier = numbers.setdefault(Check.of(op), len(numbers) + 1), core.list_get(status, 0)
        core.list_set(status, 0, core.select(holds | (earlier > 0), earlier, number))

    def replace(op: Op) -> list[Value] | None:
        if op.kind is p.LIST_GET:
            note(op, core.list_has(op.operand, *op.indices))
        if op.kind is p.CHECK:
            note(op, op.operand)
            return []
        return None

    rewrite(body, replace)
    with building(end):
        failed = core.list_get(status, 0)
    entry.outputs = [*(entry.outputs or (f"output_{position}" for position in range(len(body.results)))), FAILED_CHECK]
    body.ops, body.results = [*start.ops, *body.ops, *end.ops], [*body.results, failed]
    return list(numbers)
