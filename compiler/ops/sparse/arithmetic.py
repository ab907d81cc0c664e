"""Arithmetic on sparse tensors."""

from collections.abc import Callable
from functools import partial

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.array.indexing import unravel
from tflower.compiler.ops.array.selection import (
    distinct_rows,
    first_equal,
    running_count,
    starts_a_run,
    tally,
    true_positions,
)
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.math.arithmetic import checking_divisor
from tflower.compiler.ops.math.segments import combine_segments
from tflower.compiler.ops.sparse.tensors import OUTPUT, SPARSE_RANKS, Sparse, flat_positions
from tflower.runtime import dtypes

_A = "a_indices: int64, a_values: T, a_shape: int64"
_B = "b_indices: int64, b_values: T, b_shape: int64"
_ONE = "sp_indices: int64, sp_values: T, sp_shape: int64"
_REDUCED = "input_indices: int64, input_values: T, input_shape: int64, reduction_axes: int32"
_Binary = Callable[[Value, Value], Value]


@op(
    "SparseTensorDenseMatMul",
    "a_indices: Tindices, a_values: T, a_shape: int64, b: T -> product: T",
    ranks=(*SPARSE_RANKS, 2),
    defaults={"Tindices": dtypes.int64},
)
def sparse_dense_matmul(
    indices: Value, values: Value, shape: Value, b: Value, *, adjoint_a: bool = False, adjoint_b: bool = False
) -> Value:
    a = Sparse.read(indices, values, core.conform(shape, [2], "a_shape has shape {}, but must have {}"))
    order = -1 if adjoint_a else 1
    (rows, inner), (height, depth) = a.positions()[::order], a.shape[::order]
    b = core.conjugate(core.transpose(b, [1, 0])) if adjoint_b else b
    core.require(core.same_size(depth, b.shape[0]), "The inner dimensions do not match: {} vs. {}", depth, b.shape[0])
    terms = core.expand_dims(core.conjugate(values) if adjoint_a else values, 1) * core.gather(b, [inner])
    return combine_segments(terms, rows, height, "sum")


@op(
    "SparseTensorDenseAdd", "a_indices: Tindices, a_values: T, a_shape: Tindices, b: T -> output: T", ranks=SPARSE_RANKS
)
def sparse_dense_add(indices: Value, values: Value, shape: Value, b: Value) -> Value:
    a = Sparse.read(indices, values, core.conform(shape, [b.rank], "a_shape has shape {}, but must have {}"))
    core.agree(a.shape, b.shape)
    return core.reshape(core.scatter(core.flatten(b), [flat_positions(a.indices, b.shape)], values, "sum"), b.shape)


def _with_dense(combine: _Binary, indices: Value, values: Value, shape: Value, dense: Value) -> Value:
    x = Sparse.read(indices, values, shape)
    dense = core.broadcast_to(dense, x.shape)
    return combine(values, core.gather(dense, x.positions()) if x.shape else dense)


for _name, _combine in (("Add", core.add), ("Mul", core.multiply), ("Div", checking_divisor(core.divide))):
    op(f"SparseDenseCwise{_name}", f"{_ONE}, dense: T -> output: T", ranks=SPARSE_RANKS)(partial(_with_dense, _combine))


def _united(combine: _Binary, *parts: Value) -> tuple[Sparse, Value]:
    """Combine two sparse tensors wherever either has an entry; also gives how many entries meet there."""
    a, b = Sparse.read(*parts[:3]), Sparse.read(*parts[3:])
    shape = core.agree(a.shape, b.shape)
    indices, numbers = distinct_rows(core.concat([a.indices, b.indices]))
    sides = [
        combine_segments(x.values, core.slice_axis(numbers, 0, start, x.size), indices.shape[0], "sum")
        for x, start in ((a, 0), (b, a.size))
    ]
    return Sparse(indices, combine(*sides), shape), tally(numbers, indices.shape[0])


def _extreme(combine: _Binary, *parts: Value) -> list[Value]:
    return _united(combine, *parts)[0].outputs()[:2]


for _name, _combine in (("Maximum", core.maximum), ("Minimum", core.minimum)):
    _define = op(
        f"SparseSparse{_name}", f"{_A}, {_B} -> output_indices: int64, output_values: T", ranks=SPARSE_RANKS * 2
    )
    _define(partial(_extreme, _combine))


@op(
    "SparseAdd",
    f"{_A}, {_B}, thresh: Treal -> sum_indices: int64, sum_values: T, sum_shape: int64",
    ranks=(*SPARSE_RANKS, *SPARSE_RANKS, 0),
)
def sparse_add(*operands: Value) -> list[Value]:
    """Only a sum of two entries is dropped for being under the threshold."""
    *parts, threshold = operands
    total, terms = _united(core.add, *parts)
    size = core.abs_(total.values)
    return total.taking(true_positions((terms < 2) | (core.convert(threshold, size.dtype) <= size))).outputs()


def _look_up(values: Value, indices: Value, wanted: Value) -> Value:
    """The values at the wanted indices, and 0 where there is none."""
    count = values.shape[0]
    core.require(core.same_size(indices.shape[0], count), "There are {} values for {} indices", count, indices.shape[0])
    found = core.slice_axis(first_equal(core.concat([indices, wanted])), 0, count, wanted.shape[0])
    return core.select(found < count, core.gather(values, [found]), 0)


@op(
    "SparseAddGrad",
    "backprop_val_grad: T, a_indices: int64, b_indices: int64, sum_indices: int64 -> a_val_grad: T, b_val_grad: T",
    ranks=(1, 2, 2, 2),
)
def sparse_add_grad(gradient: Value, a: Value, b: Value, total: Value) -> list[Value]:
    return [_look_up(gradient, total, wanted) for wanted in (a, b)]


@op(
    "SparseSliceGrad",
    "backprop_val_grad: T, input_indices: int64, input_start: int64, output_indices: int64 -> val_grad: T",
    ranks=(1, 2, 1, 2),
)
def sparse_slice_grad(gradient: Value, indices: Value, start: Value, kept: Value) -> Value:
    return _look_up(gradient, kept + core.conform(start, kept.shape[1:]), indices)


def _reduce_to_sparse(combiner: str, x: Sparse, axes: Value, keep_dims: bool) -> Sparse:
    x.require_inside()
    reduced = {core.normalize_axis(axis, len(x.shape)) for axis in core.static_ints(axes, "The axes")}
    kept = [axis for axis in range(len(x.shape)) if keep_dims or axis not in reduced]
    shape: list[Dim] = [1 if axis in reduced else x.shape[axis] for axis in kept]
    projected = x.indices * core.vector([int(axis not in reduced) for axis in range(len(x.shape))])
    targets = flat_positions(core.gather(projected, [core.vector(kept)], 1), shape)
    places, numbers = distinct_rows(core.expand_dims(targets, 1))
    values = combine_segments(x.values, numbers, places.shape[0], combiner)
    return Sparse(unravel(core.flatten(places), shape), values, shape)


def _sparse_reduction(combiner: str, *operands: Value, keep_dims: bool = False) -> list[Value]:
    return _reduce_to_sparse(combiner, Sparse.read(*operands[:3]), operands[3], keep_dims).outputs()


def _dense_reduction(combiner: str, *operands: Value, keep_dims: bool = False) -> Value:
    x = _reduce_to_sparse(combiner, Sparse.read(*operands[:3]), operands[3], keep_dims)
    extents.require_addressable(x.shape)
    zeros = core.zeros([core.product(x.shape)], x.values.dtype)
    return core.reshape(core.scatter(zeros, [flat_positions(x.indices, x.shape, checked=False)], x.values), x.shape)


for _name in ("Sum", "Max"):
    op(f"SparseReduce{_name}", f"{_REDUCED} -> output: T", ranks=SPARSE_RANKS)(partial(_dense_reduction, _name.lower()))
    _define = op(f"SparseReduce{_name}Sparse", f"{_REDUCED} -> {OUTPUT}", ranks=SPARSE_RANKS)
    _define(partial(_sparse_reduction, _name.lower()))


@op("SparseSoftmax", f"{_ONE} -> output: T", ranks=SPARSE_RANKS)
def sparse_softmax(indices: Value, values: Value, shape: Value) -> Value:
    """Over the entries of each innermost row. The results come in the order of their indices."""
    x = Sparse.read(indices, values, shape).ordered()
    core.require(len(x.shape) >= 2, "The input must be at least a matrix, but has shape {}", x.shape)
    rows = running_count(starts_a_run(core.slice_axis(x.indices, 1, 0, len(x.shape) - 1)))

    def of_its_row(values: Value, combiner: str) -> Value:
        return core.gather(combine_segments(values, rows, x.size, combiner), [rows])

    powers = core.exp(x.values - of_its_row(x.values, "max"))
    return powers / of_its_row(powers, "sum")
