"""How the ops that split, cross and parse give their results."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.host.common.operands import row_values, vector


def sparse_rows(rows: Sequence[Sequence[Any]], dtype: DType = dtypes.string) -> tuple[Array, Array, Array]:
    """Rows of any lengths as the indices, values and shape of a sparse matrix."""
    lengths = list(map(len, rows))
    indices = np.empty((sum(lengths), 2), np.int64)
    indices[:, 0] = np.arange(len(rows)).repeat(lengths)
    indices[:, 1] = vector(chain.from_iterable(map(range, lengths)), dtypes.int64)
    return indices, row_values(rows, dtype), np.array([len(rows), max(lengths, default=0)], np.int64)
