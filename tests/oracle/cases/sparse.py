"""Sparse and ragged tensors."""

import numpy as np
from notation import array, boolean, c64, f32, f64, fails, grid, i32, i64, op, string, values, variant


def longs(elements):
    return array(elements, i64)


def sparse(dims, dtype=f32, shuffled=False):
    indices = np.argwhere(values(dims, boolean))
    return indices[np.argsort(values(len(indices)))] if shuffled else indices, values(len(indices), dtype), longs(dims)


OUTSIDE = (longs([[0, 5]]), array([1.0]), longs([2, 3]))


def to_dense():
    for dims, dtype in (((4, 5), f32), ((7,), string), ((2, 3, 2), boolean), ((0, 2), i32)):
        indices, entries, dims = sparse(dims, dtype)
        yield op("SparseToDense", indices, dims, entries, values((), dtype))
    yield op("SparseToDense", 2, [4], 1.0, 0.0)
    yield op("SparseToDense", [3, 1], [4], 1.0, 0.0, validate_indices=False)
    for indices in ([3, 1], [1, 1], [4], [-1]):
        yield fails(op("SparseToDense", indices, [4], 1.0, 0.0))


def rearranging():
    for wanted in ([-1], [6, -1, 2], [4, 3, 2]):
        indices, _, dims = sparse((2, 3, 4))
        yield op("SparseReshape", indices, dims, longs(wanted))
    yield fails(op("SparseReshape", indices, dims, longs([5, -1])))
    for dtype in (f32, string):
        yield op("SparseReorder", *sparse((3, 4, 2), dtype, shuffled=True))
        yield op("SparseSlice", *sparse((4, 6), dtype), longs([1, 2]), longs([2, 9]))
    yield op("SparseSlice", *sparse((4, 6)), longs([5, 0]), longs([2, 2]))
    for axis in (0, -1):
        parts = [sparse((3, 4)), sparse((3, 4))]
        yield op("SparseConcat", *(part for group in zip(*parts) for part in group), concat_dim=axis)
        yield op("SparseSplit", longs(axis), *sparse((4, 8)), num_split=3)
    yield fails(op("SparseSplit", longs(0), *sparse((2, 8)), num_split=3))
    x = sparse((4, 6))
    kept = op("SparseSlice", *x, longs([1, 2]), longs([2, 3]))
    yield op("SparseSliceGrad", kept[1], x[0], longs([1, 2]), kept[0])


def empty_rows():
    for dims, dtype, shuffled in (
        ((9, 2), f32, False),
        ((9, 2), string, True),
        ((3, 0), i64, False),
        ((0, 2), f32, False),
    ):
        yield op("SparseFillEmptyRows", *sparse(dims, dtype, shuffled), values((), dtype))
    yield fails(op("SparseFillEmptyRows", longs([[2, 0]]), [1.0], longs([2, 3]), 0.0))
    yield op("RaggedFillEmptyRows", longs([1, 1, 3]), values(3), longs(5), 9.0)
    for name in ("SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad"):
        yield op(name, longs([3, 0]), values(5))
        yield fails(op(name, longs([5]), values(5)))


def with_dense():
    for dtype in (f32, f64, c64):
        for attrs in grid(adjoint_a=(False, True), adjoint_b=(False, True)):
            a, b = (3, 4)[:: -1 if attrs["adjoint_a"] else 1], (4, 19)[:: -1 if attrs["adjoint_b"] else 1]
            yield op("SparseTensorDenseMatMul", *sparse(a, dtype), values(b, dtype), **attrs)
    yield op("SparseTensorDenseAdd", *sparse((3, 4, 2)), values((3, 4, 2)))
    for name in ("Add", "Mul", "Div"):
        for dims in ((), (3, 1), (4,)):
            yield op(f"SparseDenseCwise{name}", *sparse((3, 4)), values(dims, low=1))
    yield fails(op("SparseTensorDenseMatMul", *OUTSIDE, values((3, 2))))
    yield fails(op("SparseTensorDenseMatMul", *sparse((2, 3)), values((2, 2))))
    yield fails(op("SparseTensorDenseAdd", *OUTSIDE, values((2, 3))))
    yield fails(op("SparseDenseCwiseMul", *sparse((2, 3)), values(2)))


def with_sparse():
    for dtype, threshold in ((f32, 0.0), (f32, 1.0), (i32, 4), (c64, 1.5)):
        yield op("SparseAdd", *sparse((5, 6), dtype), *sparse((5, 6), dtype), threshold)
    a, b = sparse((5, 6)), sparse((5, 6))
    total = op("SparseAdd", *a, *b, 1.0)
    yield op("SparseAddGrad", total[1], a[0], b[0], total[0])
    yield op("SparseSparseMaximum", *a, *b)
    yield op("SparseSparseMinimum", *a, *b)
    yield fails(op("SparseAdd", *a, *sparse((5, 7)), 0.0))


def reductions():
    for name in ("Sum", "Max", "SumSparse", "MaxSparse"):
        for axes, keep_dims in (([1], False), ([-1, 0], True), ([0, 1, 2], False)):
            yield op(f"SparseReduce{name}", *sparse((4, 2, 3)), axes, keep_dims=keep_dims)
    yield fails(op("SparseReduceSum", *sparse((2, 2)), [2]))
    for shuffled in (False, True):
        yield op("SparseSoftmax", *sparse((2, 3, 4), shuffled=shuffled))


def ragged():
    outer, inner = longs([0, 2, 2, 3]), longs([0, 1, 4, 6])
    yield op("RaggedRange", [0, 5, 9], [7, 5, 0], [2, 1, -4])
    yield op("RaggedRange", 0.5, [2.0, -1.0], 0.5, Tsplits=i32)
    yield fails(op("RaggedRange", 0, 1, 0))
    for indices, rank in (([2, 0, 1, 0], 2), ([[0], [2]], 3), (0, 1)):
        yield op("RaggedGather", outer, inner, values((6, 2)), indices, OUTPUT_RAGGED_RANK=rank)
    yield fails(op("RaggedGather", inner, values(6), [3], OUTPUT_RAGGED_RANK=1))
    yield op("RaggedTensorToSparse", outer, inner, values((6, 2)))
    yield op("RaggedTensorToSparse", inner, values(6, string))
    yield fails(op("RaggedTensorToSparse", inner, values(5)))
    splits = {"row_partition_types": ("ROW_SPLITS", "ROW_SPLITS")}
    for dims in (-1, [-1, -1, -1, 2], [4, 1, 2, -1]):
        yield op("RaggedTensorToTensor", longs(dims), values((6, 2)), values(2), outer, inner, **splits)
    numbered = {"row_partition_types": ("FIRST_DIM_SIZE", "VALUE_ROWIDS")}
    yield op("RaggedTensorToTensor", longs(-1), values(3, string), "none", longs(4), longs([0, 0, 2]), **numbered)


def ragged_variants():
    outer, inner = longs([0, 2, 2, 3]), longs([0, 1, 4, 6])

    def unpacked(packed, before, after, dtype=f32, **attrs):
        ranks = {"input_ragged_rank": before, "output_ragged_rank": after}
        return op("RaggedTensorFromVariant", packed, Tvalues=dtype, **ranks, **attrs)

    for nested, x in (((outer, inner), values((6, 2))), ((inner,), values(6, string))):
        rank, dtype = len(nested), string if x.ndim == 1 else f32
        whole, rows = (op("RaggedTensorToVariant", *nested, x, batched_input=by_row) for by_row in (False, True))
        yield unpacked(whole, rank, rank, dtype)
        yield unpacked(rows, -1, rank, dtype)
        yield unpacked(op("GatherV2", rows, 2, 0), rank - 1, rank - 1, dtype)
        yield unpacked(op("GatherV2", rows, [[2, 0, 1], [1, 1, 0]], 0), rank - 1, rank + 1, dtype)
        listed = op("TensorListFromTensor", rows, array([], i32))
        yield unpacked(op("TensorListGather", listed, [2, 0], array([], i32), element_dtype=variant), -1, rank, dtype)
        yield fails(unpacked(rows, rank, rank, dtype))
        yield fails(unpacked(rows, -1, rank, i32))
    dense = op("RaggedTensorToVariant", values((2, 3)), batched_input=False, Tsplits=i64)
    yield unpacked(op("Pack", dense, dense), 0, 1)
    yield unpacked(op("Pack", dense, dense), -1, 0)
    yield unpacked(op("RaggedTensorToVariant", [0, 1, 3], values(3), batched_input=True), 0, 1, Tsplits=i32)
    yield unpacked(op("RaggedTensorToVariant", longs([0]), values(0), batched_input=True), 0, 1)
    yield fails(unpacked(op("RaggedTensorToVariant", inner, values(5), batched_input=True), 0, 1))


def sets():
    for dtype in (i32, string):
        for operation in ("union", "intersection", "a-b", "b-a"):
            a, b = values((2, 3, 5), dtype), sparse((2, 3, 9), dtype)
            yield op("DenseToDenseSetOperation", a, values((2, 3, 4), dtype), set_operation=operation)
            yield op("DenseToSparseSetOperation", a, *b, set_operation=operation)
        yield op("SparseToSparseSetOperation", *sparse((2, 3, 2), dtype), *b, set_operation="union")
        yield op("SetSize", *b)
    yield op("DenseToDenseSetOperation", [[1]], [[2]], set_operation="intersection")
    yield fails(op("DenseToDenseSetOperation", [[1]], [[2], [3]], set_operation="union"))
    yield fails(op("SetSize", longs([[1, 0], [0, 0]]), [1, 2], longs([2, 2])))


def sparse_counts():
    x, splits = values((3, 5), i64, 0, 7), array([0, 4, 4, 15], i64)
    indices = np.argwhere(x >= 0)
    for attrs in ({}, {"maxlength": 4}, {"minlength": 9}, {"maxlength": 12, "binary_output": True}):
        attrs = {"binary_output": False, **attrs}
        weights = values(0, i64) if attrs["binary_output"] or "minlength" in attrs else values(15)
        yield op("DenseCountSparseOutput", x, weights.reshape(-1, 5), **attrs)
        yield op("RaggedCountSparseOutput", splits, x.ravel(), weights, **attrs)
        yield op("SparseCountSparseOutput", indices, x.ravel(), array([4, 5], i64), weights, **attrs)
    for numbers in (values(6, i32, 0, 4), values(0, i32), values((2, 0), i32)):
        yield op("DenseCountSparseOutput", numbers, values(0), binary_output=False)
    yield op("SparseCountSparseOutput", indices[:5, 1:], x[0], array([5], i64), values(0), binary_output=True)
    yield fails(op("DenseCountSparseOutput", [-1], values(0), binary_output=True))
    yield fails(op("DenseCountSparseOutput", x, values(3), binary_output=False))
