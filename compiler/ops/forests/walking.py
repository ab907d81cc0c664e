"""Every example walks down every tree at once, a level at a time.

The host reads a forest once, into arrays. Each is kept in a variable that is named after the forest's handle.
"""

from collections.abc import Sequence

from tflower.compiler import core
from tflower.compiler.ir.nodes import Type, Value
from tflower.compiler.ops.state import variables
from tflower.runtime.dtypes import DType, bool_, float32, float64, int64
from tflower.runtime.formats.attributes import ShapeAttr
from tflower.runtime.host.forests.arrays import TYPES, Forest

FOREST_TYPES = [Type(dtype, (None,) * rank) for dtype, rank in TYPES]


def new_handle(shared_name: str) -> Value:
    """The variable itself has a value once its parts do."""
    return variables.variable(dtype=bool_, shape=ShapeAttr(()), shared_name=shared_name)


def part(handle: Value, name: str, dtype: DType, rank: int) -> Value:
    whole = core.contents(handle).notes["name"]
    return variables.variable(dtype=dtype, shape=ShapeAttr((None,) * rank), shared_name=f"{whole}/{name}")


def store(handle: Value, parts: Sequence[tuple[str, Value]]) -> None:
    for name, value in parts:
        variables.write(part(handle, name, value.dtype, value.rank), value)
    variables.write(handle, core.constant(True))


def load_forest(handle: Value) -> Forest[Value]:
    return Forest(*(variables.read(part(handle, name, *type)) for name, type in zip(Forest._fields, TYPES)))


def _of(table: Value, nodes: Value, *column: int | Value) -> Value:
    return core.gather(table, [nodes, *(core.scalar(each, int64) for each in column)])


def reach_leaves(forest: Forest[Value], x: Value, sets: Value | None = None) -> Value:
    """[examples, trees] nodes, for [examples, inputs] in float64, where NaN is a missing value.

    The last inputs may be sets of categories: [examples, those inputs, members], padded with -1. A test of one holds
    if it does for any member. In `x` a set is NaN or 0.
    """
    shape = (x.shape[0], forest.roots.shape[0])
    examples = core.iota(shape, 0)

    def projected(nodes: Value, plain: Value) -> Value:
        def add_term(k: Value, total: Value) -> list[Value]:
            value = core.convert(core.gather(x, [examples, _of(forest.terms, nodes, k)]), float32)
            is_used = _of(forest.terms, nodes, k) >= 0
            value = core.select(core.is_nan(value), _of(forest.weights, nodes, k, 1), value)
            return [core.select(is_used, total + value * _of(forest.weights, nodes, k, 0), total)]

        (total,) = core.for_loop(forest.terms.shape[1], add_term, [core.zeros(shape, float32)])
        return core.select(_of(forest.terms, nodes, 0) >= 0, core.convert(total, float64), plain)

    def holds_for_any(first: Value, inputs: Value, holds: Value) -> Value:
        assert sets is not None
        inputs -= core.scalar(x.shape[1] - sets.shape[1], inputs.dtype)

        def try_member(k: Value, found: Value) -> list[Value]:
            member = core.gather(sets, [examples, inputs, k])
            return [found | ((member >= 0) & core.gather(forest.members, [first + member]))]

        (found,) = core.for_loop(sets.shape[2], try_member, [core.zeros(shape, bool_)])
        return core.select(inputs >= 0, found, holds)

    def descend(_: Value, nodes: Value) -> list[Value]:
        inputs, first = _of(forest.feature, nodes, 0), _of(forest.first_member, nodes)
        plain = core.gather(x, [examples, inputs])
        (value,) = core.cond(forest.terms.shape[1] > 0, lambda: [projected(nodes, plain)], lambda: [plain])
        is_member = core.gather(forest.members, [first + core.convert(core.select(value > 0, value, 0), first.dtype)])
        if sets is not None:
            is_member = holds_for_any(first, inputs, is_member)
        is_inside = (_of(forest.interval, nodes, 0) <= value) & (value <= _of(forest.interval, nodes, 1))
        holds = core.select(first >= 0, is_member, is_inside)
        holds = core.select(core.is_nan(value), _of(forest.if_missing, nodes), holds)
        return [_of(forest.children, nodes, holds)]

    return core.for_loop(core.convert(forest.depth, int64), descend, [core.broadcast(forest.roots, shape)])[0]


def summed(forest: Forest[Value], leaves: Value) -> Value:
    """[examples, outputs], before the link."""
    total = core.reduce(core.gather(forest.leaves, [leaves]), "sum", [1])
    return total + core.reshape(forest.bias, total.shape[1:])
