"""Stable sorting of several tensors at once, by any comparator."""

from collections.abc import Sequence

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.xla.computations import Computation, Formula
from tflower.compiler.ops.xla.dimensions import same_shapes
from tflower.runtime import dtypes


def total_order(x: Value) -> Value:
    """Floats as integers in IEEE's total order, from -NaN over -0 and +0 to NaN; bools as integers too."""
    if not x.dtype.is_floating:
        return core.convert(x, dtypes.uint8) if x.dtype.is_bool else x
    bits = core.bitcast(x, dtypes.as_dtype(f"int{8 * x.dtype.size}"))
    return core.select(bits < 0, bits ^ bits.dtype.max, bits)


def taken(x: Value, order: Value) -> Value:
    """Each row's elements at the positions in that row of `order`."""
    return core.gather(x, [*(core.iota(order.shape, axis) for axis in range(x.rank - 1)), order])


def _by_network(rows: Sequence[Value], comes_before: Formula) -> Value:
    """The order that Batcher's bitonic network finds. Each round pairs up the places that differ by a mask of bits."""
    shape = rows[0].shape
    places = core.iota(shape, -1)

    def exchange(block: Value, mask: Value, order: Value) -> list[Value]:
        partners = places ^ mask
        others = taken(order, partners)
        low, high = core.select(places < partners, order, others), core.select(places < partners, others, order)
        pairs = [(taken(x, low), taken(x, high)) for x in rows]
        (is_ordered,) = comes_before(*(x for pair in pairs for x in pair))
        (is_reversed,) = comes_before(*(x for pair in pairs for x in reversed(pair)))
        swaps = (partners < shape[-1]) & ~is_ordered & (is_reversed | (high < low))
        # A block is first folded in half, and then its halves are compared at ever shorter distances.
        following = core.select(core.equal(mask, block - 1), block >> 2, mask >> 1)
        is_done = core.equal(following, 0)
        block = core.select(is_done, block * 2, block)
        return [block, core.select(is_done, block - 1, following), core.select(swaps, others, order)]

    start = [core.constant(2), core.constant(1), places]
    return core.while_loop(lambda block, *_: block < shape[-1] * 2, exchange, start)[2]


def sort(inputs: Sequence[Value], axis: int, comparator: Computation) -> list[Value]:
    core.require(bool(inputs), "There is nothing to sort")
    axis = core.normalize_axis(axis, inputs[0].rank)
    rows = [core.move_axis(x, axis, -1) for x in same_shapes(*inputs)]
    twice = [x for x in rows for _ in range(2)]
    formula = Formula(comparator, [x.dtype for x in twice], [dtypes.bool_])
    if keys := formula.sort_keys():
        values = formula.evaluate([key.value for key in keys], twice)
        order = core.argsort(values.pop(), keys.pop().descending)
        while keys:
            order = taken(order, core.argsort(taken(values.pop(), order), keys.pop().descending))
    else:
        order = _by_network(rows, formula)
    return [core.move_axis(taken(x, order), -1, axis) for x in rows]


@op("XlaVariadicSort", "inputs: *T, dimension: int32 -> outputs: *T")
def xla_variadic_sort(inputs: list[Value], dimension: Value, *, comparator: Computation) -> list[Value]:
    return sort(inputs, core.static_int(dimension, "The axis to sort along"), comparator)


@op("XlaSort", "input: T -> output: T")
@op("XlaKeyValueSort", "keys: K, values: V -> sorted_keys: K, sorted_values: V")
def xla_sort(*inputs: Value) -> list[Value]:
    rows = same_shapes(*inputs)
    core.require(rows[0].rank > 0, "A scalar cannot be sorted")
    order = core.argsort(total_order(rows[0]))
    return [taken(x, order) for x in rows]
