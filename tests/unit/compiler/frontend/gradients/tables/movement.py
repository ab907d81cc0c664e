"""Reshaping, slicing, joining, reordering and padding."""

import numpy as np
from differences import complexes, fixed, op, values


def reshaping():
    yield op("Reshape", values(2, 6), [3, -1])
    yield op("Squeeze", values(2, 1, 3), squeeze_dims=[1])
    yield op("ExpandDims", values(2, 3), -1)
    yield op("Fill", [2, 3], values())
    yield op("BroadcastTo", values(3, 1), [2, 3, 4])


def slicing():
    bounds, masks = ([0, 1, 4], [0, 2, 0], [1, 1, -2]), {"begin_mask": 1, "end_mask": 1, "shrink_axis_mask": 2}
    yield op("Slice", values(3, 5), [1, 2], [-1, 2])
    yield op("StridedSlice", values(2, 3, 5), *bounds, **masks)
    yield op("StridedSliceGrad", [2, 3, 5], *bounds, values(2, 2), **masks)
    yield op("TensorStridedSliceUpdate", values(2, 3, 5), *bounds, values(1, 1, 2), **masks)


def joining():
    yield op("ConcatV2", [values(2, 3), values(2, 1)], np.int64(-1))
    yield op("Concat", 0, [values(2, 3), values(1, 3)])
    yield op("ParallelConcat", [values(1, 3), values(1, 3)], shape=[2, 3])
    yield op("Pack", [values(2, 3), values(2, 3)], axis=1)
    yield op("Unpack", values(2, 3), num=3, axis=-1)
    yield op("Split", 1, values(2, 4), num_split=2)
    yield op("SplitV", values(5, 2), [2, -1], 0, num_split=2)


def reordering():
    yield op("Transpose", values(2, 3, 4), [-1, 0, 1])
    yield op("ConjugateTranspose", complexes(2, 3), [1, 0])
    yield op("Tile", values(2, 3), [2, 3])
    yield op("Roll", values(3, 4), [1, -6], [0, 1])
    yield op("Reverse", values(2, 3), [False, True])
    yield op("ReverseV2", values(2, 3), [0])
    yield op("ReverseSequence", values(4, 2), [3, 2], seq_dim=0, batch_dim=1)


def padding():
    yield op("Pad", values(2, 3), [[1, 0], [2, 1]])
    yield op("PadV2", values(2, 3), [[1, 0], [2, 1]], values())
    yield op("MirrorPad", values(3, 3), [[1, 0], [2, 2]], mode="REFLECT")
    yield op("MirrorPadGrad", values(7), [[2, 2]], mode="SYMMETRIC")


def blocks():
    yield op("SpaceToBatchND", values(2, 3, 2), [2], [[1, 0]])
    yield op("BatchToSpaceND", values(4, 3, 2), [2], [[1, 2]])
    yield op("SpaceToBatch", values(1, 3, 2, 1), [[1, 0], [0, 0]], block_size=2)
    yield op("BatchToSpace", values(4, 2, 2, 1), [[1, 0], [0, 0]], block_size=2)
    yield op("SpaceToDepth", values(1, 2, 4, 2), block_size=2)
    yield op("DepthToSpace", values(1, 8, 2, 1), block_size=2, data_format="NCHW")


def diagonals():
    zero = fixed(np.float64(0))
    yield op("Diag", values(3))
    yield op("DiagPart", values(3, 3))
    for prefix in ("", "Batch"):
        yield op(f"{prefix}MatrixDiag", values(2, 3))
        yield op(f"{prefix}MatrixDiagPart", values(2, 3))
        yield op(f"{prefix}MatrixSetDiag", values(3, 2), values(2))
        yield op(f"{prefix}MatrixBandPart", values(3, 3), 1, 0)
    for version in ("V2", "V3"):
        yield op(f"MatrixDiag{version}", values(3, 3), [-1, 1], 3, 3, zero)
        yield op(f"MatrixDiagPart{version}", values(3, 4), [0, 2], zero)
        yield op(f"MatrixSetDiag{version}", values(3, 3), values(3, 3), [-1, 1])
