"""The ops that move, choose and count elements, against NumPy, with static and with run-time sizes."""

import engines
import numpy as np
import pytest

from tflower.runtime.errors import InvalidArgumentError

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
M = np.arange(12, dtype=np.float32).reshape(3, 4)
WORDS = np.array([b"to", b"be", b"or", b"to", b"be"], object)
ENTRIES, VALUES, DENSE_SHAPE = np.int64([[0, 1], [2, 0], [2, 3]]), np.float32([1, 2, 3]), np.int64([3, 4])
DENSE = np.float32([[0, 1, 0, 0], [0, 0, 0, 0], [2, 0, 0, 3]])
i32, i64, f32 = np.int32, np.int64, np.float32

RESULTS = [
    ("Reshape", [X, i32([4, -1])], {}, [X.reshape(4, 6)]),
    ("Reshape", [np.zeros([0, 6], f32), i32([0, -1, 2])], {}, [np.zeros([0, 3, 2], f32)]),
    ("Squeeze", [X[:1, :, :1]], {}, [X[0, :, 0]]),
    ("Fill", [i32([2, 1]), WORDS[0, ...]], {}, [np.array([[b"to"], [b"to"]], object)]),
    ("Slice", [X, i32([1, 0, 2]), i32([1, -1, 2])], {}, [X[1:, :, 2:]]),
    ("StridedSlice", [M, i32([-1, 9]), i32([-9, 0]), i32([-1, -2])], {}, [M[-1:-9:-1, 9:0:-2]]),
    (
        "StridedSlice",
        [X, i32([0, 0, -1]), i32([0, 0, 0]), i32([1, 1, 1])],
        {"new_axis_mask": 1, "ellipsis_mask": 2, "shrink_axis_mask": 4},
        [X[None, ..., -1]],
    ),
    ("StridedSliceGrad", [i32([5]), i32([4]), i32([0]), i32([-2]), f32([1, 2])], {}, [f32([0, 0, 2, 0, 1])]),
    ("TensorStridedSliceUpdate", [M[0], i32([1]), i32([4]), i32([2]), f32(9)], {}, [f32([0, 9, 2, 9])]),
    ("ConcatV2", [M, M[:, :1], i32(-1)], {}, [np.hstack([M, M[:, :1]])]),
    ("SplitV", [M, i64([1, -1]), i32(1)], {"num_split": 2}, [M[:, :1], M[:, 1:]]),
    ("Tile", [M, i32([2, 3])], {}, [np.tile(M, [2, 3])]),
    ("Roll", [M, i32([-5, 1]), i32([1, 0])], {}, [np.roll(M, [-5, 1], [1, 0])]),
    ("ReverseSequence", [M[:2], i64([3, 0])], {"seq_dim": 1}, [f32([[2, 1, 0, 3], [4, 5, 6, 7]])]),
    ("MirrorPad", [M, i32([[2, 0], [1, 3]])], {"mode": "REFLECT"}, [np.pad(M, [[2, 0], [1, 3]], "reflect")]),
    (
        "DepthToSpace",
        [M[:2].reshape(1, 1, 2, 4)],
        {"block_size": 2},
        [f32([0, 1, 4, 5, 2, 3, 6, 7]).reshape(1, 2, 4, 1)],
    ),
    ("SpaceToBatchND", [M[:1], i32([2]), i32([[1, 1]])], {}, [f32([[0, 1, 3], [0, 2, 0]])]),
    ("MatrixBandPart", [M, i64(-1), i64(1)], {}, [np.tril(M, 1)]),
    ("MatrixDiagPartV3", [M, i32([-1, 0]), f32(-1)], {}, [f32([[0, 5, 10], [4, 9, -1]])]),
    ("OneHot", [i32([1, -1]), i32(3), f32(5), f32(0)], {}, [f32([[0, 5, 0], [0, 0, 0]])]),
    ("GatherV2", [M, i32([[3], [0], [1]]), i32(1)], {"batch_dims": 1}, [f32([[3], [4], [9]])]),
    ("GatherNd", [X, i64([[1, 2], [0, 0]])], {}, [X[[1, 0], [2, 0]]]),
    ("ScatterNd", [ENTRIES, VALUES, DENSE_SHAPE], {}, [DENSE]),
    ("UnsortedSegmentSum", [M, i32([1, -1, 1]), i32(2)], {}, [np.stack([0 * M[0], M[0] + M[2]])]),
    ("SegmentMax", [f32([-3, -2, -5]), i32([0, 0, 2])], {}, [f32([-2, 0, -5])]),
    ("SparseSegmentMean", [M, i32([2, 0]), i32([0, 0])], {}, [M[1:2]]),
    ("Where", [DENSE], {}, [ENTRIES]),
    ("UniqueWithCounts", [WORDS], {}, [WORDS[:3], i32([0, 1, 2, 0, 1]), i32([2, 2, 1])]),
    ("ListDiff", [i32([4, 1, 4, 2]), i32([1])], {}, [i32([4, 4, 2]), i32([0, 2, 3])]),
    ("DynamicPartition", [WORDS, i32([1, 0, 1, 1, 0])], {"num_partitions": 2}, [WORDS[[1, 4]], WORDS[[0, 2, 3]]]),
    ("DynamicStitch", [i32([3, 0]), i32(0), f32([1, 2]), f32(7)], {}, [f32([7, 0, 0, 1])]),
    ("Bincount", [i32([1, 1, 9]), i32(3), f32([])], {}, [f32([0, 2, 0])]),
    ("TopKV2", [f32([1, 3, 2, 3]), i32(3)], {}, [f32([3, 3, 2]), i32([1, 3, 2])]),
    ("TopKV2", [f32(np.arange(500) % 230), i32(3)], {}, [f32([229, 229, 228]), i32([229, 459, 228])]),
    ("UpperBound", [f32([[1, 2, 2]]), f32([[0, 2, 1]])], {}, [i32([[0, 3, 1]])]),
    ("SparseToDense", [ENTRIES, DENSE_SHAPE, VALUES, f32(0)], {}, [DENSE]),
    ("SparseTensorDenseMatMul", [ENTRIES, VALUES, DENSE_SHAPE, M], {"adjoint_b": True}, [DENSE @ M.T]),
    (
        "SparseFillEmptyRows",
        [ENTRIES, VALUES, DENSE_SHAPE, f32(9)],
        {},
        [i64([[0, 1], [1, 0], [2, 0], [2, 3]]), f32([1, 9, 2, 3]), np.array([False, True, False]), i64([0, 2, 3])],
    ),
    ("RaggedRange", [i32([0, 5, 2]), i32(4), i32(1)], {}, [i64([0, 4, 4, 6]), i32([0, 1, 2, 3, 2, 3])]),
]

MISTAKES = [
    ("Reshape", [X, i32([5, -1])], {}, "Cannot reshape"),
    ("Reshape", [X, i32([-1, -1])], {}, "Only one size may be -1"),
    ("Reshape", [X, i32([-2, -12])], {}, "Cannot reshape"),
    ("Reshape", [f32([]), i64([2**32, 2**32])], {}, "too many elements"),
    ("Tile", [M[0], i64([2**62])], {}, "too many elements"),
    ("Pad", [M[0], i64([[2**63 - 1, 2**63 - 1]])], {}, "too many elements"),
    ("Fill", [i32([-1]), f32(0)], {}, "must not be negative"),
    ("Squeeze", [M], {"squeeze_dims": (0,)}, "Can not squeeze"),
    ("Slice", [M[0], i64([2]), i64([2**63 - 1])], {}, "does not fit"),
    ("StridedSlice", [M, i32([3]), i32([4]), i32([1])], {"shrink_axis_mask": 1}, "slice index 3 of dimension 0"),
    ("StridedSlice", [M, i32([0]), i32([2]), i32([0])], {}, "non-zero"),
    ("Split", [i32(1), M], {"num_split": 3}, "not divisible by 3"),
    ("Pad", [M[0], i32([[-1, 0]])], {}, "must not be negative"),
    ("MirrorPad", [M[0], i32([[4, 0]])], {"mode": "REFLECT"}, "too wide"),
    ("Gather", [M, i32([0, 3])], {}, r"index 3 is not in \[0, 3\)"),
    ("TensorScatterAdd", [M, i32([[0, -1]]), f32([1])], {}, r"-1 is not in \[0, 4\)"),
    ("SegmentSum", [M, i32([1, 0, 1])], {}, "increasing"),
    ("InvertPermutation", [i32([1, 1])], {}, "duplicated"),
    ("TopKV2", [M, i32(5)], {}, "Cannot take 5"),
    ("SparseToDense", [ENTRIES[::-1], DENSE_SHAPE, VALUES, f32(0)], {}, "out of order"),
    ("RaggedTensorToSparse", [i64([0, 5]), VALUES], {}, "splits must ascend from 0 to 3"),
]


def run(name, inputs, attrs, dynamic):
    """With `dynamic` all is fed; otherwise the integers are constants, as they mostly are in a graph."""
    constants = () if dynamic else [i for i, x in enumerate(inputs) if np.asarray(x).dtype.kind == "i"]
    return engines.run_op(name, inputs, attrs, constants, dynamic)


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize(("name", "inputs", "attrs", "expected"), RESULTS, ids=[case[0] for case in RESULTS])
def test_result(name, inputs, attrs, expected, dynamic):
    for got, wanted in zip(run(name, inputs, attrs, dynamic), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize(("name", "inputs", "attrs", "message"), MISTAKES, ids=[case[0] for case in MISTAKES])
def test_mistake(name, inputs, attrs, message, dynamic):
    with pytest.raises(InvalidArgumentError, match=message):
        run(name, inputs, attrs, dynamic)
