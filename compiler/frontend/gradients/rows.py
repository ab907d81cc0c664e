"""Sparse gradients: some rows of a tensor that is otherwise zero, as a gather gives them.

Gradient functions deal only in tensors. A sparse gradient is a dense op that is marked as built from rows, so a
function that can keep it sparse asks for the rows. If all do, the dense op is left unused and never runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakSet

from tflower.compiler.frontend.gradients.common import cast, ops, shape_of
from tflower.compiler.frontend.graph import Operation, Tensor, constant
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_MARKED: WeakSet[Operation] = WeakSet()


class Rows(NamedTuple):
    """Row `indices[i]` is `values[i]`, or the sum of all that have its index."""

    values: Tensor
    indices: Tensor

    def with_wide_indices(self) -> Rows:
        return Rows(self.values, cast(self.indices, dtypes.int64))


def from_rows(values: Tensor, indices: Tensor, row_count: Tensor) -> Tensor:
    """The marked dense tensor. `indices` may have any rank."""
    dense = ops.UnsortedSegmentSum(values, indices, row_count)
    _MARKED.add(dense.op)
    return dense


def _terms(grad: Tensor) -> list[tuple[Operation, bool]]:
    """The marked ops whose sum is `grad`, each with whether it is negated. None if any term is dense."""
    terms, pending = [], [(grad.op, False)]
    while pending:
        op, is_negated = pending.pop()
        if op in _MARKED:
            terms.append((op, is_negated))
        elif op.mirrored is not None:
            pending.append((op.mirrored.op, is_negated))
        elif op.type in ("AddN", "Identity", "Cast", "Neg"):
            pending += [(x.op, is_negated != (op.type == "Neg")) for x in reversed(op.inputs)]
        else:
            return []
    return terms


def is_sparse(grad: Tensor) -> bool:
    return bool(_terms(grad))


def rows_of(grad: Tensor) -> Rows:
    """Of a sparse gradient, with a vector of indices."""
    parts = []
    for op, is_negated in _terms(grad):
        values, indices, _ = op.inputs
        if indices.shape.rank != 1:
            row_shape, indices = ops.Shape(values)[ops.Rank(indices) :], ops.Reshape(indices, [-1])
            values = ops.Reshape(values, ops.ConcatV2([ops.Shape(indices), row_shape], 0))
        parts.append(Rows(cast(-values if is_negated else values, grad.dtype), indices))
    return joined(parts)


def row_count_of(grad: Tensor) -> Tensor:
    """Of a sparse gradient. Asking the dense op for its shape could make it run."""
    return cast(_terms(grad)[0][0].inputs[2], dtypes.int32)


def joined(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    widest = max((part.indices.dtype for part in parts), key=lambda dtype: dtype.size)
    values, indices = zip(*parts)
    return Rows(ops.ConcatV2(values, 0), ops.ConcatV2([cast(part, widest) for part in indices], 0))


def value_shape(x: Tensor, grad: Tensor | None = None) -> Tensor:
    """The shape of a tensor, or of the variable behind a handle. Its gradient may know more of it than it does."""
    if grad is not None and grad.shape.is_fully_defined():
        return shape_of(grad)
    shape = ops.VariableShape(x) if x.dtype is dtypes.resource else shape_of(x)
    return shape if grad is None else ops.Reshape(shape, [grad.shape.rank])


def zero_rows(count: Tensor, shape: Tensor, dtype: DType) -> Rows:
    """The first `count` rows of zeros of that shape."""
    values = ops.Fill(ops.ConcatV2([[count], shape[1:]], 0), constant(0, dtype))
    return Rows(values, ops.Range(0, count, 1)).with_wide_indices()
