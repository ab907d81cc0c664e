"""Gathers, scatters, segment reductions and sorting."""

import numpy as np
from differences import op, values


def gathering():
    yield op("Gather", values(4, 2), [[3, 0], [3, 1]])
    yield op("GatherV2", values(4, 2), 2, 0)
    yield op("GatherV2", values(2, 4, 3), [[3, 0], [3, 1]], -2)
    yield op("GatherV2", values(2, 3, 4), np.int64([[3, 3], [0, 1]]), 2, batch_dims=-1)
    yield op("GatherNd", values(3, 2, 2), [[2, 1], [0, 0], [2, 1]])
    for name in ("DynamicStitch", "ParallelDynamicStitch"):
        yield op(name, [[2, 0], 1], [values(2, 3), values(3)])


def scattering():
    yield op("ScatterNd", [[2], [0], [2]], values(3, 2), [4, 2])
    yield op("TensorScatterUpdate", values(3, 2), [[2], [0]], values(2, 2))
    for name in (
        "TensorScatterAdd",
        "TensorScatterSub",
        "TensorScatterMin",
        "TensorScatterMax",
        "ScatterNdNonAliasingAdd",
    ):
        yield op(name, values(3, 4), [[2], [0], [2]], values(3, 4))
    for name in ("InplaceUpdate", "InplaceAdd", "InplaceSub"):
        yield op(name, values(3, 2), [-1, 0], values(2, 2))


def segments():
    for name in ("Sum", "Prod", "Min", "Max"):
        yield op(f"Segment{name}", values(4, 2), [0, 0, 0, 2])
        yield op(f"Segment{name}V2", values(3), [0, 0, 1], 2)
        yield op(f"UnsortedSegment{name}", values(2, 2, 3), [[1, -1], [1, 0]], 2)
    yield op("SegmentMean", values(4, 2), [0, 0, 0, 2])
    yield op("SegmentProd", np.float64([2, 0, 3, 0, 0, 5]), [0, 0, 0, 1, 1, 1])
    for name in ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"):
        selection = [3, 0, 3], [0, 0, 2]
        yield op(name, values(4, 2), *selection)
        yield op(f"{name}WithNumSegments", values(4, 2), *selection, 4)
        yield op(f"{name}Grad", values(3, 2), *selection, 5)
        yield op(f"{name}GradV2", values(3, 2), *selection, 5)


def sorting():
    yield op("TopK", values(5), k=2)
    yield op("TopKV2", values(2, 3, 5), 3)
    yield op("NthElement", values(2, 5), 1)
