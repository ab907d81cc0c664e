"""Lets a product skip the zeros of an operand that has little else: a one-hot encoding, or a maximum's gradient.

                                            %sum = reduce %w {combiner = "sum"}
    %y = dot %one_hot, %w           ->      %is_finite = convert (less (abs %sum), inf) : i64[]
                                            %y = dot %one_hot, %w [%is_finite] {density = 0.001}

Zero times an infinity or a NaN is NaN, so nothing is skipped unless the other operand turns out finite. Where it is the
right operand that is sparse, as in a weight's gradient, the transposed product is computed.
"""

import math
from functools import partial

import numpy as np

from tflower.compiler import core
from tflower.compiler.backends.cpu.launch import PARALLEL_CYCLES
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import is_transposed, long_axes
from tflower.compiler.core.emission import emit
from tflower.compiler.core.work import likely_count, sparse_cycles
from tflower.compiler.ir.nodes import Module, Op, Value
from tflower.compiler.ir.rewriting import rewrite_module
from tflower.passes.cpu.sparsity import Sparsities
from tflower.passes.cpu.weights import checked_for, constant_behind, is_finite

_LEAST_GAIN = 2
"""The density is only an estimate: many elements may tie for a maximum."""
_LEAST_SAVED = 2 * PARALLEL_CYCLES
_CYCLES_TO_TRANSPOSE = 4
"""For each vector."""


def skip_zeros(module: Module, vector_bytes: int) -> None:
    rewrite_module(module, partial(_sparse_product, Sparsities(), vector_bytes))


def _sparse_product(sparsities: Sparsities, vector_bytes: int, op: Op) -> Value | None:
    sparsities.note(op)
    if op.kind is not p.DOT or op.attrs.keys() != {"batch", "depth"} or sparsities.keys().isdisjoint(op.operands):
        return None
    (a, b), batch, depth = op.operands, op.attrs["batch"], op.attrs["depth"]
    if a.dtype is not b.dtype or not a.dtype.is_floating:
        return None
    lanes, rows, columns = vector_bytes // a.dtype.size, a.rank - batch - depth, b.rank - batch - depth

    def cycles(sparse: Value, dense: Value, is_swapped: bool) -> float:
        vectors = a.shape[batch : batch + rows] if is_swapped else b.shape[batch + depth :]
        if sparse not in sparsities or not long_axes(vectors):
            return math.inf
        copied = [x for x in (sparse, dense) if is_transposed(x) != is_swapped] + [op.result] * is_swapped
        passes = _CYCLES_TO_TRANSPOSE * sum(likely_count(x.shape) for x in copied) + likely_count(
            checked_for(dense).shape
        )
        return sparse_cycles(sparse.shape, sparsities[sparse].density, vectors, lanes) + passes / lanes

    whole = likely_count(a.shape) * likely_count(b.shape[batch + depth :]) / (2 * lanes)
    plain, swapped = cycles(a, b, False), cycles(b, a, True)
    if min(plain, swapped) > min(whole / _LEAST_GAIN, whole - _LEAST_SAVED):
        return None
    if plain <= swapped:
        result = _product(a, b, sparsities[a].density, batch, depth)
    else:
        product = _product(_rotated(b, batch, depth), _rotated(a, batch, rows), sparsities[b].density, batch, depth)
        result = _in_order(_rotated(product, batch, columns))
    if op.result in sparsities:
        sparsities[result] = sparsities[op.result]
    return result


def _rotated(x: Value, batch: int, count: int) -> Value:
    """With the first `count` axes after the batch moved to the end."""
    return core.transpose(x, [*range(batch), *range(batch + count, x.rank), *range(batch, batch + count)])


def _in_order(x: Value) -> Value:
    """With neighbours along the last axis side by side. A `concat` is always stored."""
    if not is_transposed(x):
        return x
    if (weights := constant_behind(x)) is not None:
        return core.constant(np.ascontiguousarray(weights), x.dtype)
    return emit(p.CONCAT, [x], x.dtype, x.shape, axis=0)


def _product(a: Value, b: Value, density: float, batch: int, depth: int) -> Value:
    shape, may_skip = (*a.shape[: a.rank - depth], *b.shape[batch + depth :]), is_finite(b)
    operands = [_in_order(a), _in_order(b)]
    return emit(p.DOT, operands, a.dtype, shape, [may_skip], batch=batch, depth=depth, density=density)
