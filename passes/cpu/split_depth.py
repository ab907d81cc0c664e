"""Cuts a very deep product into a batch of shallower ones, and sums them.

A panel of the right operand then fits the cache, a product with few rows and columns (the gradient of a filter) still
has tasks for every thread, and the sum is more accurate.
"""

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import factors_of, is_transposed, long_axes
from tflower.compiler.ir.nodes import Dim, Module, Op, Value
from tflower.compiler.ir.rewriting import rewrite

_DEEPEST = 2048
_DEEPEST_ACROSS = 512
"""Where the left operand is transposed, each step takes a new cache line, and those lines share few of the sets."""
_MOST_PARTIAL_SUMS = 1 << 22
_ROUND = 120
"""Its multiples have many divisors."""
_FEWEST_ROWS = 8
"""With fewer, no panel is read twice."""
_SHALLOWEST_PART = 192
"""Of a run-time depth that is cut into its single steps, such as the images of a batch."""


def split_depths(module: Module) -> None:
    for function in module.functions.values():
        rewrite(function.body, _split)


def _split(op: Op) -> Value | None:
    if op.kind is not p.DOT or {"tile", "quads"} & op.attrs.keys() or op.operand.dtype is not op.operands[1].dtype:
        return None
    a, batch, count = op.operand, op.attrs["batch"], op.attrs["depth"]
    inner, rows = a.shape[a.rank - count :], core.product(a.shape[batch : a.rank - count])
    if isinstance(rows, int) and rows < _FEWEST_ROWS:
        return None
    if not isinstance(depth := core.product(inner), int):
        return _by_steps(op, rows)
    partial_sums = (op.result.static_size or _MOST_PARTIAL_SUMS) * (depth // _DEEPEST_ACROSS)
    is_across = is_transposed(a) and depth > 2 * _DEEPEST_ACROSS and partial_sums <= _MOST_PARTIAL_SUMS
    deepest = _DEEPEST_ACROSS if is_across else _DEEPEST
    if depth <= deepest:
        return None
    axis = long_axes(inner)[0]
    size = inner[axis]
    assert isinstance(size, int)
    divisors = [n for n in range(2, min(size, 5 * depth // deepest) + 1) if size % n == 0]
    if divisors and (size < depth or depth // divisors[-1] <= 2 * deepest):
        parts = next((n for n in divisors if depth // n <= deepest), divisors[-1])
        return _in_parts(op, axis, parts, size // parts)
    if depth <= 2 * deepest or size <= _ROUND:
        return None
    whole = size - size % _ROUND
    return _again(_stretch(op, axis, 0, whole)) + _stretch(op, axis, whole, size - whole)


def _by_steps(op: Op, rows: Dim) -> Value | None:
    """A weight's gradient, with a part for each step of a run-time size. Its sums must be smaller than its operands."""
    a, results = op.operand, op.result.static_size
    inner = a.shape[a.rank - op.attrs["depth"] :]
    axis = long_axes(inner)[0]
    (steps, factor), later = factors_of(inner[axis]), core.product(inner[axis + 1 :])
    if steps is None or op.attrs["batch"] or not (is_transposed(a) and results and isinstance(later, int)):
        return None
    assert isinstance(rows, int)
    is_worthwhile = factor * later >= max(2 * results // (rows + results // rows), _SHALLOWEST_PART)
    return _in_parts(op, axis, steps, factor) if is_worthwhile else None


def _stretch(op: Op, axis: int, start: int, length: int) -> Value:
    """The product over a stretch of one of the depth's axes."""
    (a, b), batch, count = op.operands, op.attrs["batch"], op.attrs["depth"]
    left = core.slice_axis(a, a.rank - count + axis, start, length)
    return core.dot(left, core.slice_axis(b, batch + axis, start, length), batch, count)


def _in_parts(op: Op, axis: int, parts: Dim, length: int) -> Value:
    (a, b), batch, count = op.operands, op.attrs["batch"], op.attrs["depth"]

    def cut(x: Value, place: int) -> Value:
        return core.move_axis(core.reshape(x, core.replaced(x.shape, place, parts, length)), place, 0)

    partial = core.dot(cut(a, a.rank - count + axis), cut(b, batch + axis), batch + 1, count)
    return core.reduce(_again(partial), "sum", [0])


def _again(product: Value) -> Value:
    split = _split(product.op) if product.op else None
    return product if split is None else split
