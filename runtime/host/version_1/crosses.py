"""Feature crosses: every combination of a row's features, joined or hashed."""

import itertools
import struct
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.host.common.operands import (
    row_splits,
    row_values,
    split_rows,
)
from tflower.runtime.host.common.table import Host, host_op
from tflower.runtime.host.version_1.hashing import WORD_MASK, combined, fingerprint, keyed_hash
from tflower.runtime.host.version_1.sparse import sparse_rows


def _columns(tensors: Sequence[Array], sparse: int) -> list[list[list[Any]]]:
    """For each input, each row's features. The first tensors are the indices, values and shapes of sparse ones."""
    columns = []
    for indices, values, shape in zip(*(tensors[part * sparse :][:sparse] for part in range(3))):
        if len(indices) != len(values) or not all(0 <= row < shape[0] for row in indices[:, 0]):
            raise InvalidArgumentError("The indices of a sparse input do not fit its values and shape")
        rows: list[list[Any]] = [[] for _ in range(shape[0])]
        for row, value in zip(indices[:, 0], values.tolist()):
            rows[row].append(value)
        columns.append(rows)
    return _of_one_batch(columns + [dense.tolist() for dense in tensors[3 * sparse :]])


def _of_one_batch(columns: list[list[list[Any]]]) -> list[list[list[Any]]]:
    if len(set(map(len, columns))) > 1:
        raise InvalidArgumentError(f"The inputs must have one batch size, but have {list(map(len, columns))}")
    return columns


def _crossed(columns: Sequence[list[list[Any]]], combine: Callable[[Sequence[Any]], Any]) -> list[list[Any]]:
    return [list(map(combine, itertools.product(*features))) for features in zip(*columns)]


def _joined(separator: bytes, features: Sequence[Any]) -> bytes:
    return separator.join(x if isinstance(x, bytes) else b"%d" % x for x in features)


def _bucket(buckets: int, key: int, features: Sequence[Any]) -> int:
    hashes = (fingerprint(x) if isinstance(x, bytes) else x & WORD_MASK for x in features)
    return reduce(combined, hashes, key & WORD_MASK) % (buckets or int(dtypes.int64.max))


@host_op("CrossJoined")
def cross_joined(host: Host, separator: Array, *tensors: Array, sparse: int) -> tuple[Array, ...]:
    return sparse_rows(_crossed(_columns(tensors, sparse), partial(_joined, separator.item())))


@host_op("CrossHashed")
def cross_hashed(host: Host, *tensors: Array, sparse: int, buckets: int, key: int) -> tuple[Array, ...]:
    return sparse_rows(_crossed(_columns(tensors, sparse), partial(_bucket, buckets, key)), dtypes.int64)


@host_op("CrossRagged")
def cross_ragged(host: Host, *tensors: Array, order: str, hashed: bool, buckets: int, key: int) -> tuple[Array, Array]:
    """`order` has R, S or D for each input. The values and splits of the ragged ones come first among the tensors."""
    ragged, sparse = order.count("R"), order.count("S")
    others = _columns(tensors[2 * ragged :], sparse)
    kinds = {"R": map(split_rows, tensors[:ragged], tensors[ragged:]), "S": iter(others), "D": iter(others[sparse:])}
    columns = _of_one_batch([next(kinds[kind]) for kind in order])
    rows = _crossed(columns, partial(_bucket, buckets, key) if hashed else partial(_joined, b"_X_"))
    return row_values(rows, dtypes.int64 if hashed else dtypes.string), row_splits(rows)


@host_op("CrossSalted")
def cross_salted(
    host: Host, buckets: Array, strong: Array, salt: Array, *tensors: Array, sparse: int
) -> tuple[Array, ...]:
    function = keyed_hash(salt.tolist()) if strong else fingerprint

    def of_feature(position: int, x: Any) -> int:
        if isinstance(x, bytes):
            return function(x)
        # TensorFlow hashes only an integer's first four bytes, and in a dense input only for a strong hash.
        return function(struct.pack("<q", x)[:4]) if strong or position < sparse else int(x) & WORD_MASK

    def bucket(features: Sequence[Any]) -> int:
        return reduce(combined, itertools.starmap(of_feature, enumerate(features))) % int(buckets or dtypes.int64.max)

    return sparse_rows(_crossed(_columns(tensors, sparse), bucket), dtypes.int64)
