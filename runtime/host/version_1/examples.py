"""Example and SequenceExample protos. One op parses a batch, and one more takes each feature out of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tflower.runtime import dtypes, protos
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.host.common.operands import (
    as_text,
    row_splits,
    row_values,
    vector,
)
from tflower.runtime.host.common.table import Host, handle, host_op
from tflower.runtime.host.version_1.sparse import sparse_rows

_KINDS = {dtypes.float32: "float_list", dtypes.int64: "int64_list", dtypes.string: "bytes_list"}


@dataclass
class Batch:
    """On the wire an Example is a SequenceExample with no feature lists, so one message serves for both."""

    examples: list[Any]
    is_single: bool

    def features(self, key: Array, dtype: DType) -> list[Sequence[Any] | None]:
        """Each example's values, or None if it has none."""
        name = as_text(key.item())
        return [_values(example.context.feature.get(name), name, dtype) for example in self.examples]

    def feature_lists(self, key: Array, dtype: DType, is_required: bool = False) -> list[list[Sequence[Any]]]:
        """Each example's values for each step."""
        name = as_text(key.item())
        lists = [example.feature_lists.feature_list.get(name) for example in self.examples]
        if is_required and None in lists:
            raise InvalidArgumentError(
                f"Feature list '{name}' is required but could not be found. "
                "Did you mean to include it in feature_list_dense_missing_assumed_empty?"
            )
        return [[_values(step, name, dtype) or () for step in found.feature] if found else [] for found in lists]

    def dense(self, batched: Array) -> Array:
        return batched.reshape(batched.shape[1:]) if self.is_single else batched

    def sparse(self, indices: Array, values: Array, shape: Array) -> tuple[Array, Array, Array]:
        return indices[:, int(self.is_single) :], values, shape[int(self.is_single) :]


def _values(feature: Any, name: str, dtype: DType) -> Sequence[Any] | None:
    kind = feature and feature.WhichOneof("kind")
    if kind and kind != _KINDS[dtype]:
        raise InvalidArgumentError(f"Key: {name}. Data types don't match: expected {dtype.name}, but found a {kind}")
    return getattr(feature, kind).value[:] if kind else None


def _padded(name: str, rows: Sequence[Sequence[Any]], shape: Sequence[int], fill: Array) -> Array:
    """Rows that each hold a whole number of tensors of `shape`, filled up to the longest."""
    size = math.prod(shape)
    if any(len(row) % size if size else row for row in rows):
        raise _wrong_count(name, f"a multiple of {size}")
    longest = max(map(len, rows), default=0)
    result = np.full((len(rows), longest), fill.item(), fill.dtype)
    for place, row in zip(result, rows):
        place[: len(row)] = row
    return result.reshape(len(rows), longest // max(size, 1), *shape)


def _wrong_count(name: str, expected: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"Key: {name}. Can't parse the Example: expected {expected} values")


def _parse_one(string: bytes) -> Any:
    try:
        return protos.SequenceExample.FromString(string)
    except DecodeError:
        raise InvalidArgumentError(f"Could not parse example input, value: {string[:80]!r}") from None


@host_op("ParseExamples")
def parse(host: Host, serialized: Array) -> Array:
    return handle(Batch(list(map(_parse_one, serialized.flat)), serialized.ndim == 0))


@host_op("DenseFeatures")
def dense_features(
    host: Host,
    serialized: Array,
    keys: Array,
    *defaults: Array,
    held: Sequence[DType],
    shapes: Sequence[tuple[int, ...]],
) -> tuple[Array, ...]:
    """Parses for itself and gives all the features at once, since most pipelines run this for every element."""
    maps = [_parse_one(string).context.feature for string in serialized.flat]
    results = []
    for key, default, dtype, shape in zip(keys.flat, defaults, held, shapes):
        name = as_text(key)
        rows = [_values(features.get(name), name, dtype) for features in maps]
        if shape and shape[0] < 0:
            if default.size != 1:
                raise InvalidArgumentError(f"The padding for '{name}' must be a single element")
            padded = _padded(name, [row or () for row in rows], shape[1:], default)
            results.append(padded if serialized.ndim else padded[0])
        else:
            results.append(np.array(_filled(name, rows, shape, default), dtype.numpy).reshape(serialized.shape + shape))
    return tuple(results)


def _filled(name: str, rows: list[Any], shape: tuple[int, ...], default: Array) -> list[Any]:
    """Rows of one length. An empty default makes the feature required."""
    if default.size and default.shape != shape:
        raise InvalidArgumentError(f"The default of '{name}' must have the shape {list(shape)}")
    size = math.prod(shape)
    for place, row in enumerate(rows):
        if row is None and default.size:
            rows[place] = default.ravel().tolist()
        elif row is None:
            dtype = dtypes.as_dtype(default.dtype)
            raise InvalidArgumentError(f"Feature: {name} ({dtype.name}) is required but could not be found")
        elif len(row) != size:
            raise _wrong_count(name, str(size))
    return rows


@host_op("SparseFeature")
def sparse_feature(host: Host, parsed: Array, key: Array, *, dtype: DType) -> Any:
    return parsed.item().sparse(*sparse_rows([row or () for row in parsed.item().features(key, dtype)], dtype))


@host_op("RaggedFeature")
def ragged_feature(host: Host, parsed: Array, key: Array, *, dtype: DType) -> tuple[Array, Array]:
    rows = [row or () for row in parsed.item().features(key, dtype)]
    return row_values(rows, dtype), row_splits(rows)


@host_op("DenseFeatureList")
def dense_feature_list(
    host: Host, parsed: Array, key: Array, may_lack: Array, *, dtype: DType, shape: Sequence[int]
) -> tuple[Array, Array]:
    batch = parsed.item()
    lists = batch.feature_lists(key, dtype, not may_lack)
    if any(len(step) != math.prod(shape) for steps in lists for step in steps):
        raise _wrong_count(as_text(key.item()), str(math.prod(shape)))
    zero = np.array(b"" if dtype is dtypes.string else 0, dtype.numpy)
    padded = _padded(as_text(key.item()), [row_values(steps, dtype).tolist() for steps in lists], shape, zero)
    return batch.dense(padded), batch.dense(vector(map(len, lists), dtypes.int64))


@host_op("SparseFeatureList")
def sparse_feature_list(host: Host, parsed: Array, key: Array, *, dtype: DType) -> Any:
    lists = parsed.item().feature_lists(key, dtype)
    steps = [step for row in lists for step in row]
    places = [(i, j, k) for i, row in enumerate(lists) for j, step in enumerate(row) for k in range(len(step))]
    shape = vector([len(lists), max(map(len, lists), default=0), max(map(len, steps), default=0)], dtypes.int64)
    return parsed.item().sparse(np.array(places, np.int64).reshape(-1, 3), row_values(steps, dtype), shape)


@host_op("RaggedFeatureList")
def ragged_feature_list(host: Host, parsed: Array, key: Array, *, dtype: DType) -> tuple[Array, Array, Array]:
    lists = parsed.item().feature_lists(key, dtype)
    steps = [step for row in lists for step in row]
    return row_values(steps, dtype), row_splits(lists), row_splits(steps)
