"""Sparse and ragged tensors."""

from itertools import product

import numpy as np
from differences import complexes, fixed, op, positive, values

INDICES, SHAPE = np.int64([[0, 1], [0, 3], [2, 0], [2, 3]]), np.int64([3, 4])
SPLITS = np.int64([0, 3, 3, 4])


def moving():
    yield op("SparseToDense", INDICES, SHAPE, values(4), values())
    yield op("SparseReorder", INDICES[[2, 0, 3, 1]], values(4), SHAPE)
    yield op("SparseConcat", [INDICES, INDICES], [values(4), values(4)], [SHAPE, SHAPE], concat_dim=1)
    yield op("SparseSlice", INDICES, values(4), SHAPE, [0, 1], [3, 2])
    yield op("SparseSplit", 1, INDICES, values(4), SHAPE, num_split=2)
    yield op("SparseFillEmptyRows", INDICES, values(4), SHAPE, values())
    yield op("DynamicPartition", values(3, 2), [1, 0, 1], num_partitions=3)
    yield op("RaggedFillEmptyRows", [0, 0, 2], values(3), 4, values())
    yield op("RaggedGather", [SPLITS], values(4, 2), [2, 0, 2], OUTPUT_RAGGED_RANK=1)
    yield op("RaggedTensorToSparse", [SPLITS], values(4, 2))
    yield op("RaggedTensorToTensor", [-1, 2], values(4), values(), [SPLITS], row_partition_types=["ROW_SPLITS"])


def arithmetic():
    for name in ("Add", "Mul", "Div"):
        yield op(f"SparseDenseCwise{name}", INDICES, values(4), SHAPE, positive(3, 1))
    yield op("SparseTensorDenseAdd", INDICES, values(4), SHAPE, values(3, 4))
    for adjoint_a, adjoint_b in product((False, True), repeat=2):
        b = complexes(*(4 - adjoint_a, 2)[:: -1 if adjoint_b else 1])
        yield op("SparseTensorDenseMatMul", INDICES, complexes(4), SHAPE, b, adjoint_a=adjoint_a, adjoint_b=adjoint_b)
    yield op("SparseAdd", INDICES[:3], values(3), SHAPE, INDICES[2:], values(2), SHAPE, fixed(np.float64(0)))
    yield op("SparseReduceSum", INDICES, values(4), SHAPE, [-1])
    yield op("SparseSoftmax", INDICES, values(4), SHAPE)
