"""Sorting strings by their bytes."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.imperative import Buffer, Locals, as_index, counting, item, repeat
from tflower.compiler.ops.common.strings.scanning import are_equal
from tflower.runtime import dtypes


def _order(strings: Value) -> Value:
    """A merge sort, from the bottom up."""
    (count,) = strings.shape
    runs = Locals(width=1, order=core.iota([count]))
    with repeat(lambda: runs.width < count):
        width, order, merged = runs.width, runs.order, Buffer(core.zeros([count], dtypes.int64))
        with counting(core.divide(count + 2 * width - 1, 2 * width)) as pair:
            start = 2 * width * pair
            middle, stop = core.minimum(start + width, count), core.minimum(start + 2 * width, count)
            at = Locals(left=start, right=middle)
            with counting(stop, start) as place:
                left, right = item(order, at.left), item(order, at.right)
                is_in_order = core.string_compare(item(strings, left), item(strings, right)) <= 0
                takes_left = (at.right >= stop) | ((at.left < middle) & is_in_order)
                merged[place] = core.select(takes_left, left, right)
                at.left += as_index(takes_left)
                at.right += as_index(~takes_left)
        runs.width, runs.order = 2 * width, merged.items
    return runs.order


def ranks(x: Value) -> Value:
    """For each string, how many different ones come before it."""
    strings = core.flatten(x)
    order = _order(strings)
    in_order = core.gather(strings, [order])
    is_new = ~are_equal(in_order, core.gather(in_order, [core.iota(order.shape) - 1]))
    found = core.scatter(core.zeros(order.shape, dtypes.int64), [order], core.scan(as_index(is_new), "sum"))
    return core.reshape(found, x.shape)
