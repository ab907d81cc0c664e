"""The inverses of many small matrices. The batch becomes the last axis, so that each lane has a matrix."""

from tflower.compiler import core
from tflower.compiler.core.work import likely_count
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.math.reductions import position_of_extreme

_LARGEST, _FEWEST = 8, 64


def are_many_and_small(a: Value) -> bool:
    batch, size, _ = a.shape
    return isinstance(size, int) and 0 < size <= _LARGEST and likely_count([batch]) >= _FEWEST


def inverses(a: Value) -> tuple[Value, Value]:
    """By Gauss and Jordan's elimination, and the pivots. Those have the bits that `factorization.lu` gives them."""
    batch, size, _ = a.shape
    rows, columns = core.iota([size, 1, 1], 0), core.iota([size, 1], 0)
    identity = core.broadcast(core.convert(core.equal(rows, columns), a.dtype), [size, size, batch])

    def step(j: Value, x: Value) -> list[Value]:
        column = core.slice_axis(x, 1, j, 1)
        best = position_of_extreme(core.select(rows >= j, core.abs_(column), -1), "max", 0)
        is_best = core.equal(rows, core.maximum(core.convert(best, j.dtype), j))

        def without_leader(y: Value) -> Value:
            return core.select(is_best, core.slice_axis(y, 0, j, 1), y)

        leader = core.reduce(core.select(is_best, x, 0), "sum", [0])
        pivot = core.slice_axis(leader, 0, j, 1)
        factors = without_leader(column) / core.select(core.equal(pivot, 0), 1, pivot)
        unfinished = core.select(core.iota([2 * size, 1], 0) > j, leader, 0)
        return [core.select(core.equal(rows, j), leader, without_leader(x) - factors * unfinished)]

    (x,) = core.for_loop(size, step, [core.concat([core.move_axis(a, 0, 2), identity], 1)])
    pivots = core.gather(x, [core.iota([size])] * 2)
    return core.move_axis(core.slice_axis(x, 1, size, size) / core.expand_dims(pivots, 1), 2, 0), pivots
