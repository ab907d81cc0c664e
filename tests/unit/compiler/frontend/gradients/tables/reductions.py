import numpy as np
from differences import complexes, op, values

WITH_ZEROS = np.array([[1.5, 0.0, -2.0, 0.5], [0.0, 3.0, 0.0, 1.0], [2.0, -1.0, 0.5, 0.0]])


def reductions():
    for name in ("Sum", "Mean", "Max", "Min", "Prod", "EuclideanNorm"):
        yield op(name, values(2, 3, 4), [-1, 0])
        yield op(name, values(2, 3), np.int64(1), keep_dims=True)
    for name in ("Sum", "Mean", "Prod"):
        yield op(name, values(), np.array([], np.int32))
    for name in ("Prod", "EuclideanNorm"):
        yield op(name, complexes(2, 3), [0, 1])
    yield op("Prod", WITH_ZEROS, 1)


def scans():
    for flag in (False, True):
        yield op("Cumsum", values(2, 4), 1, exclusive=flag, reverse=not flag)
        yield op("Cumprod", WITH_ZEROS, 1, exclusive=flag, reverse=flag)
    yield op("Cumprod", complexes(3, 2), 0, exclusive=True)
    yield op("CumulativeLogsumexp", values(2, 4), -1, reverse=True)
