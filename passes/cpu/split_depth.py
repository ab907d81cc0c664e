"""Cuts a very deep product into a batch of shallower ones, and sums them.

A panel of the right operand then fits the cache, a product with few rows and columns (the gradient of a filter) still
has tasks for every thread, and the sum is more accurate.
"""

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import is_transposed, long_axes
from tflower.compiler.ir.nodes import Module, Op, Value
from tflower.compiler.ir.rewriting import rewrite

_DEEPEST = 2048
_DEEPEST_ACROSS = 512
"""Where the left operand is transposed, each step takes a new cache line, and those lines share few of the sets."""
_MOST_PARTIAL_SUMS = 1 << 22
_ROUND = 120
_FEWEST_ROWS = 8
"""With fewer, no panel is read twice."""


def split_depths(module: Module) -> None:
    for function in module.functions.values():
        rewrite(function.body, _split)


def _with_remainder(op: Op, axis: int, size: int) -> Value:
    """The sum of a product whose depth has divisors, and one of the few steps that are left."""
    (a, b), batch, count = op.operands, op.attrs["batch"], op.attrs["depth"]

    def part(start: int, length: int) -> Value:
        left = core.slice_axis(a, a.rank - count + axis, start, length)
        product = core.dot(left, core.slice_axis(b, batch + axis, start, length), batch, count)
        split = _split(product.op) if product.op and not start else None
        return product if split is None else split

    return part(0, size - size % _ROUND) + part(size - size % _ROUND, size % _ROUND)


def _split(op: Op) -> Value | None:
    if op.kind is not p.DOT or {"tile", "quads"} & op.attrs.keys() or op.operand.dtype is not op.operands[1].dtype:
        return None
    (a, b), batch, count = op.operands, op.attrs["batch"], op.attrs["depth"]
    inner, rows = b.shape[batch:][:count], core.product(a.shape[batch : a.rank - count])
    if not isinstance(depth := core.product(inner), int) or (isinstance(rows, int) and rows < _FEWEST_ROWS):
        return None
    partial_sums = (op.result.static_size or _MOST_PARTIAL_SUMS) * (depth // _DEEPEST_ACROSS)
    is_across = is_transposed(a) and depth > 2 * _DEEPEST_ACROSS and partial_sums <= _MOST_PARTIAL_SUMS
    deepest = _DEEPEST_ACROSS if is_across else _DEEPEST
    if depth <= deepest:
        return None
    axis = long_axes(inner)[0]
    size = inner[axis]
    assert isinstance(size, int)
    divisors = [n for n in range(2, min(size, 5 * depth // deepest) + 1) if size % n == 0]
    if not divisors:
        return _with_remainder(op, axis, size) if depth > 2 * _DEEPEST and size > _ROUND else None
    parts = next((n for n in divisors if depth // n <= deepest), divisors[-1])

    def cut(x: Value, place: int) -> Value:
        return core.move_axis(core.reshape(x, core.replaced(x.shape, place, parts, size // parts)), place, 0)

    partial = core.dot(cut(a, a.rank - count + axis), cut(b, batch + axis), batch + 1, count)
    again = _split(partial.op) if partial.op else None
    return core.reduce(partial if again is None else again, "sum", [0])
