"""Splits long reductions into partial ones, for the threads, for the cache, and to keep a long sum accurate.

The blocks depend on the shape alone, so the result does not depend on the number of threads.
"""

import math
from collections.abc import Sequence

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import BLOCK_OF_ROWS, even_block, long_axes, reduces_rows
from tflower.compiler.core.emission import emit
from tflower.compiler.ir.nodes import Dim, Module, Op, Value
from tflower.compiler.ir.rewriting import rewrite_module

_ROW_BLOCK = 8192
"""Elements for one task, where vectors lie along what is combined."""
_MOST_SHORT_ROWS = 512
"""In such a block. A row shorter than a vector still adds to the lanes once, and rounds."""
_COLUMN_BLOCK = 32
"""Rows that are read side by side, where each lane has a result of its own: as many as the prefetcher follows."""
_WIDE, _FEWEST_BLOCKS = 512, 16
"""Rows of so many elements are read in order, so a block may have more of them, while there are enough tasks."""
_SMALLEST = 1 << 16


def split_reductions(module: Module) -> None:
    rewrite_module(module, _split)


def _count(sizes: Sequence[Dim]) -> float:
    return math.prod(size if isinstance(size, int) else math.inf for size in sizes) if 0 not in sizes else 0


def _rows_in_a_block(rows: Dim, columns: float) -> int:
    """Where each lane has a result of its own. Many wide rows get longer blocks, and so fewer partial results."""
    if isinstance(rows, int) and columns >= _WIDE:
        return next((n for n in (4 * _COLUMN_BLOCK, 2 * _COLUMN_BLOCK) if rows >= _FEWEST_BLOCKS * n), _COLUMN_BLOCK)
    return _COLUMN_BLOCK * max(1, int(256 // max(columns, 1)))


def _split(op: Op) -> Value | None:
    if op.kind is not p.REDUCE or op.attrs.get("block") or _count(op.operand.shape) < _SMALLEST:
        return None
    x, (first, *later), combiner = op.operand, op.attrs["axes"], op.attrs["combiner"]
    length, rest = x.shape[first], _count([x.shape[axis] for axis in later])
    if reduces_rows(op):
        block, is_long = _ROW_BLOCK, _count([length]) * rest >= (_SMALLEST if _count(op.result.shape) < 8 else 1 << 20)
        block = int(min(block, _MOST_SHORT_ROWS * rest)) if rest > 1 else block
    else:
        block, is_long = _rows_in_a_block(length, _count(x.shape[first + 1 :])), _count([length]) * rest >= 256
    is_exact = not x.dtype.is_floating or combiner != "sum"
    if is_exact and not isinstance(length, int) and _count([s for s in x.shape if isinstance(s, int)]) < 64:
        return None  # Most likely short, and accurate at any length.
    if not is_long or (not isinstance(length, int) and first != long_axes(x.shape)[0]):
        return None
    if not isinstance(length, int) or rest < block:
        block = max(int(block // rest), 1)
        if isinstance(length, int) and not later and BLOCK_OF_ROWS // 2 <= block <= BLOCK_OF_ROWS:
            block = even_block(length, BLOCK_OF_ROWS)
        if isinstance(length, int) and length <= block:
            return None
        blocks = core.as_dim(core.divide(length + (block - 1), block))
        shape = [blocks if axis == first else size for axis, size in enumerate(x.shape) if axis not in later]
        partial = emit(p.REDUCE, [x], x.dtype, shape, combiner=combiner, axes=(first, *later), block=block)
    elif rest < math.inf:
        partial = _again(core.reduce(x, combiner, later))
    else:
        return None
    total = core.reduce(partial, combiner, [first])
    return _again(total) if partial.is_static else total


def _again(total: Value) -> Value:
    split = _split(total.op) if total.op else None
    return total if split is None else split
