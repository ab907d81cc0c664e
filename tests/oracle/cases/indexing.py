"""Gathering, scattering, segments, and ops that choose, sort or count."""

import numpy as np
from cases.shapes import MOVED, NOTHING
from notation import (
    FLOATS,
    SHAPES,
    array,
    boolean,
    c64,
    case,
    f16,
    f32,
    f64,
    fails,
    i16,
    i32,
    i64,
    means,
    op,
    specials,
    string,
    u8,
    values,
)


def below(size, dims, dtype=i32):
    return values(dims, dtype, 0, size)


def gathering():
    for dtype in MOVED:
        yield op("GatherV2", values((3, 5, 2), dtype), below(5, (2, 19)), -2)
        yield op("GatherNd", values((3, 5, 2), dtype), below(3, (4, 2), i64))
    for dims in SHAPES:
        yield op("Gather", values((4, 3)), below(4, dims, i64))
    for dims, axis, batch in (((2, 4), 1, 1), ((2, 4), 2, 1), ((2, 3), -1, 2), ((2, 3, 5), 2, -1), ((2, 0), 1, 1)):
        yield op("GatherV2", values((2, 3, 4)), below(3, dims), axis, batch_dims=batch)
    yield fails(op("GatherV2", values((2, 3)), below(3, (2, 2)), 0, batch_dims=1))
    yield op("GatherV2", values((0, 3)), NOTHING, 0)
    for dims in ((2,), (3, 0), (0, 1), (2, 2, 1)):
        yield op("GatherNd", values((3, 4)), below(3, dims))
    yield op("GatherNd", values((3, 4)), [[3], [1], [-1]], bad_indices_policy="IGNORE")
    for indices in (3, [-1], [0, 3]):
        yield fails(op("GatherV2", values((3, 4)), indices, 0))
    yield fails(op("GatherV2", values((2, 3)), below(3, (3, 1)), 1, batch_dims=1))
    for indices in ([[0, 4]], [[0, 0, 0]]):
        yield fails(op("GatherNd", values((3, 4)), indices))


def scattering():
    repeated, distinct = [[2], [0], [2]], [[2, 1], [0, 3]]
    for dtype in (f32, f64, f16, i32, c64, boolean):
        yield op("ScatterNd", repeated, values((3, 4), dtype), [3, 4])
    for dtype in MOVED:
        yield op("TensorScatterUpdate", values((3, 4), dtype), distinct, values(2, dtype))
    for name in ("Add", "Sub", "Min", "Max"):
        for dtype in (f32, i64):
            yield op(f"TensorScatter{name}", values((3, 19), dtype), repeated, values((3, 19), dtype))
    yield op("ScatterNdNonAliasingAdd", values((3, 4)), distinct, values(2))
    yield op("ScatterNd", NOTHING.reshape(0, 1), values((0, 2)), [3, 2])
    yield op("ScatterNd", [[5], [1]], values(2), [3], bad_indices_policy="IGNORE")
    yield op("ScatterNd", [[[0], [1]]], values((1, 2, 2)), [3, 2])
    yield fails(op("TensorScatterAdd", values(4), [3, 1], values(2)))
    yield fails(op("ScatterNd", [[3]], values(1), [3]))
    yield fails(op("TensorScatterAdd", values((3, 4)), repeated, values((3, 3))))
    for name in ("Update", "Add", "Sub"):
        yield op(f"Inplace{name}", op("DeepCopy", values((3, 2))), [-1, 3], values((2, 2)))


def encoding():
    for dims, axis in (((), -1), ((5,), 0), ((2, 3), 1), ((0,), -1)):
        yield op("OneHot", values(dims, i32, -1, 5), 4, 2.0, -1.0, axis=axis)
    yield op("OneHot", array([255, 1], u8), 300, True, False)
    yield op("OneHot", array([1, 2**32], i64), 2, "on", "off")
    yield fails(op("OneHot", [1], -1, 1.0, 0.0))
    yield op("UnravelIndex", below(24, 5), [2, 3, 4])
    yield op("UnravelIndex", 7, [3, 3])
    yield fails(op("UnravelIndex", [9], [3, 3]))


def segments():
    for name in ("Sum", "Prod", "Min", "Max", "Mean"):
        for dtype in (f32, f64, f16, i32, *[c64] * (name in ("Sum", "Mean"))):
            yield op(f"Segment{name}", values((5, 3), dtype), [1, 1, 1, 3, 4])
            if name != "Mean":
                yield op(f"UnsortedSegment{name}", values((2, 3, 19), dtype), [[2, -1, 0], [2, 2, 0]], 4)
        if name != "Mean":
            inputs = values((5, 3)), [1, 1, 1, 3, 4], 6
            yield means(op(f"Segment{name}V2", *inputs), op(f"UnsortedSegment{name}", *inputs))
        yield op(f"Segment{name}", values((0, 3)), array([], i64))
    yield op("UnsortedSegmentSum", values(3), 1, array(2, i64))
    for ids in ([1, 0], [-1, 0], [0]):
        yield fails(op("SegmentSum", values(2), ids))
    for ids, count in (([0, 2], 2), ([0], 2), ([0, 0], -1)):
        yield fails(op("UnsortedSegmentSum", values(2), ids, count))


def sparse_segments():
    indices, ids = [3, 0, 3, 1], [0, 0, 0, 2]
    for name in ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"):
        for dtype in FLOATS:
            yield op(name, values((4, 19), dtype), indices, array(ids, i64))
        yield op(name, values((4, 2)), NOTHING, NOTHING)
        yield op(f"{name}WithNumSegments", values(4), indices, ids, 5)
        for version in ("Grad", "GradV2"):
            yield op(f"{name}{version}", values((3, 2)), indices, ids, 5)
        yield fails(op(name, values(3), indices, ids))
        yield fails(op(f"{name}WithNumSegments", values(4), indices, ids, 2))
        yield fails(op(f"{name}Grad", values(2), indices, ids, 5))


def choosing():
    for dims in SHAPES[1:]:
        yield op("Where", values(dims, boolean))
    for x in (specials(), values((3, 4), i32, -1, 2), array([1j, 0, 1], c64)):
        yield op("Where", x)
    for x in (values(37, i64), values(9, string), values(5, boolean), values(0), np.tile(specials(), 2)):
        yield op("Unique", x)
        yield op("UniqueWithCounts", x, out_idx=i64)
    yield op("Unique", np.tile(values(300, f64), 2))
    for axis in (0, -1):
        yield op("UniqueV2", below(2, (9, 2, 1) if axis == 0 else (2, 9)), [axis])
    yield op("UniqueV2", below(3, 9), NOTHING)
    yield op("UniqueWithCountsV2", values((30, 2), string), array([0], i64))
    for dtype in (i32, string):
        yield op("ListDiff", values(19, dtype), values(4, dtype), out_idx=i64)
    yield op("ListDiff", specials(), [0.0, np.nan, 3.0])
    yield op("ListDiff", [1, 1], NOTHING)


def partitions():
    for dtype in (f32, i32, string):
        yield op("DynamicPartition", values((2, 5, 3), dtype), below(3, (2, 5)), num_partitions=4)
        yield op("DynamicStitch", [[0, 2], [3, 1]], 2, values((2, 2, 3), dtype), values(3, dtype))
    yield op("DynamicPartition", values(3), 1, num_partitions=2)
    yield op("ParallelDynamicStitch", [2, 0], NOTHING, [1], values(2), values(0), values(1))
    yield op("DynamicStitch", NOTHING, values((0, 2)))
    yield fails(op("DynamicPartition", values(2), [0, 2], num_partitions=2))
    yield fails(op("DynamicStitch", [0, -1], values(2)))
    yield fails(op("DynamicStitch", [0], [1], values((1, 2)), values((1, 3))))


def ordering():
    for dtype in (*FLOATS, i32, i64, u8):
        yield op("TopKV2", values((2, 37), dtype), 5)
        yield op("NthElement", values((2, 9), dtype), 3, reverse=dtype.is_floating)
    for dims, k in (((4,), 4), ((4,), 0), ((0, 3), 1), ((2, 2, 9), 1)):
        yield op("TopKV2", values(dims, i32, 0, 3), array(k, i16), index_type=i64)
    yield op("TopK", specials()[1:], k=7, index_type=i32)  # The kernel is only found with this attribute of TopKV2.
    for length, dtype, k in ((1001, f32, 5), (1001, i32, 15), (9000, f16, 2), (300, u8, 1)):
        yield op("TopKV2", values((2, length), dtype), k)
    for dims, dtype, k in (((90, 50), f32, 3), ((90, 64), f64, 16), ((90, 50), u8, 1), ((40, 700), i64, 4)):
        yield op("TopKV2", values(dims, dtype), k)
    yield op("TopKV2", specials()[1:][below(10, (300, 20))], 5)
    yield op("TopKV2", np.full(333, -np.inf, np.float32), 4)
    for k in (-1, 4):
        yield fails(op("TopKV2", values(3), k))
    yield fails(op("NthElement", values(3), 3))
    x = values((9, 4))
    yield means(op("ApproxTopK", x, k=3), op("TopKV2", x, 3))
    smallest = op("ApproxTopK", x, k=3, reduction_dimension=0, is_max_k=False)
    yield means(op("Transpose", smallest[1], [1, 0]), case(op("TopKV2", -x.T, 3)[1]))
    for name in ("LowerBound", "UpperBound"):
        for length in (0, 1, 8, 37):
            yield op(name, np.sort(values((2, length), i32)), values((2, 19), i32, -12, 12))
        yield op(name, np.sort(values((1, 9))), specials()[None], out_type=i64)
        yield fails(op(name, values((2, 1)), values((3, 1))))


def counting():
    for dtype in (f32, i64):
        for weights in (values(0, dtype), values(19, dtype)):
            yield op("Bincount", below(7, 19), 5, weights)
    entries = array([[0, 0], [0, 2], [2, 1]], i64)
    for binary, is_weighed in ((False, False), (False, True), (True, False)):
        for dims in ((9,), (3, 9)):
            yield op("DenseBincount", below(6, dims), 5, values(dims if is_weighed else 0), binary_output=binary)
        weights = values(3 * is_weighed)
        yield op("RaggedBincount", array([0, 2, 2, 3], i64), [1, 1, 0], 2, weights, binary_output=binary)
        yield op("SparseBincount", entries, [1, 1, 0], array([3, 3], i64), 2, weights, binary_output=binary)
    yield fails(op("Bincount", [-1], 5, values(0)))
    yield fails(op("Bincount", [1], 5, values(2)))
    for dtype in (f32, f64, i32):
        yield op("HistogramFixedWidth", values((5, 19), dtype), array([-1, 3], dtype), 7)
    yield op("HistogramFixedWidth", np.arange(-1, 12, dtype=np.float32), [0.0, 10.0], 10, dtype=i64)
    yield fails(op("HistogramFixedWidth", values(3), [1.0, 1.0], 2))
    yield fails(op("HistogramFixedWidth", specials(), [0.0, 1.0], 2))
