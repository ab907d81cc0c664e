"""Cuts a very deep product into a batch of shallower ones, and sums them.

A panel of the right operand then fits the cache, a product with few rows and columns (the gradient of a filter) still
has tasks for every thread, and the sum is more accurate.
"""

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import BLOCK_OF_ROWS, even_block, factors_of, is_transposed, long_axes
from tflower.compiler.core.emission import emit
from tflower.compiler.ir.nodes import Dim, Module, Op, Value
from tflower.compiler.ir.rewriting import rewrite_module

_DEEPEST = 2048
_DEEPEST_ACROSS = BLOCK_OF_ROWS
"""Where the left operand is transposed, each step takes a new cache line, and those lines share few of the sets."""
_MOST_PARTIAL_SUMS = 1 << 22
_FEWEST_ROWS = 8
"""With fewer, no panel is read twice. A weight's gradient is cut even so, to fit into strips."""
_SHALLOWEST_PART = 192
"""Of a run-time depth that is cut into its single steps, such as the images of a batch."""
_LARGEST_IN_BLOCKS = 1 << 16
"""Results of a product with any other run-time depth, which may turn out short. Summing the blocks is a copy then."""


def split_depths(module: Module) -> None:
    rewrite_module(module, _split)


def _split(op: Op) -> Value | None:
    if op.kind is not p.DOT or op.attrs.keys() != {"batch", "depth"} or op.operand.dtype is not op.operands[1].dtype:
        return None
    a, batch, count = op.operand, op.attrs["batch"], op.attrs["depth"]
    inner, rows = a.shape[a.rank - count :], core.product(a.shape[batch : a.rank - count])
    if isinstance(rows, int) and rows < (2 if is_transposed(a) else _FEWEST_ROWS):
        return None
    if not isinstance(depth := core.product(inner), int):
        return _split_at_run_time(op, rows)
    partial_sums = (op.result.static_size or _MOST_PARTIAL_SUMS) * (depth // _DEEPEST_ACROSS)
    is_across = is_transposed(a) and depth > 2 * _DEEPEST_ACROSS and partial_sums <= _MOST_PARTIAL_SUMS
    deepest = _DEEPEST_ACROSS if is_across else _DEEPEST
    if depth <= deepest:
        return None
    axis = long_axes(inner)[0]
    size = inner[axis]
    assert isinstance(size, int)
    length = even_block(size, max(deepest * size // depth, 1))
    return _in_blocks(op, axis, length) if size % length else _in_parts(op, axis, size // length, length)


def _split_at_run_time(op: Op, rows: Dim) -> Value | None:
    """A weight's gradient, over a batch of any size. Its partial sums must be smaller than its operands."""
    a, results = op.operand, op.result.static_size
    inner = a.shape[a.rank - op.attrs["depth"] :]
    axis = long_axes(inner)[0]
    (steps, factor), later = factors_of(inner[axis]), core.product(inner[axis + 1 :])
    if steps is None or op.attrs["batch"] or not (is_transposed(a) and results and isinstance(later, int) and later):
        return None
    assert isinstance(rows, int)
    if factor * later >= max(2 * results // (rows + results // rows), _SHALLOWEST_PART):
        return _in_parts(op, axis, steps, factor)
    return _in_blocks(op, axis, max(_DEEPEST_ACROSS // later, 1)) if results <= _LARGEST_IN_BLOCKS else None


def _in_blocks(op: Op, axis: int, length: int) -> Value | None:
    """The last block is shorter. A product with one column becomes a reduction, which has blocks of its own."""
    (a, b), batch, count = op.operands, op.attrs["batch"], op.attrs["depth"] - axis
    if core.product(b.shape[batch + axis + count :]) == 1:
        return None
    a = core.reshape(a, (*a.shape[: a.rank - count - axis], *a.shape[a.rank - count :]))
    b = core.reshape(b, (*b.shape[:batch], *b.shape[batch + axis :]))
    shape = (core.as_dim(core.divide(b.shape[batch] + (length - 1), length)), *op.result.shape)
    return core.reduce(emit(p.DOT, [a, b], a.dtype, shape, batch=batch, depth=count, block=length), "sum", [0])


def _in_parts(op: Op, axis: int, parts: Dim, length: int) -> Value:
    (a, b), batch, count = op.operands, op.attrs["batch"], op.attrs["depth"]

    def cut(x: Value, place: int) -> Value:
        return core.move_axis(core.reshape(x, core.replaced(x.shape, place, parts, length)), place, 0)

    partial = core.dot(cut(a, a.rank - count + axis), cut(b, batch + axis), batch + 1, count)
    return core.reduce(_again(partial), "sum", [0])


def _again(product: Value) -> Value:
    split = _split(product.op) if product.op else None
    return product if split is None else split
