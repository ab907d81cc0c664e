"""Rows of different lengths, as the places at which a vector of values splits: 0, and then where each row ends."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.runtime import dtypes


def splits_of(lengths: Value) -> Value:
    return core.pad(core.scan(lengths, "sum"), [1], [lengths.shape[0] + 1])


def bounds(splits: Value) -> tuple[Value, Value]:
    """The starts of the rows, and their ends."""
    count = splits.shape[0] - 1
    return core.slice_axis(splits, 0, 0, count), core.slice_axis(splits, 0, 1, count)


def lengths_of(splits: Value) -> Value:
    starts, ends = bounds(splits)
    return ends - starts


def longest(lengths: Value) -> Value:
    return core.maximum(core.reduce(lengths, "max"), 0)


def checked_splits(splits: Value, count: Dim) -> Value:
    """Splits that a user gave, as i64."""
    splits, message = core.convert(splits, dtypes.int64), "The splits must ascend from 0 to {}"
    core.require(splits.shape[0] > 0, message, count)
    spans = core.equal(core.pick(splits, 0), 0) & core.equal(core.pick(splits, splits.shape[0] - 1), count)
    core.require(spans & core.reduce(core.less_equal(*bounds(splits)), "min"), message, count)
    return splits


def places(splits: Value, count: Dim) -> tuple[Value, Value]:
    """For each of `count` values, its row and its place in that."""
    rows = core.scan(
        core.scatter(core.zeros([count], dtypes.int64), [bounds(splits)[1]], core.constant(1), "sum"), "sum"
    )
    return rows, core.iota([count]) - core.gather(splits, [rows])


def row_ids(splits: Value, count: Dim) -> Value:
    """The row of each of `count` values, from splits that a user gave."""
    return places(checked_splits(splits, count), count)[0]


def as_sparse(values: Value, splits: Value) -> list[Value]:
    """The indices, values and shape of a sparse matrix."""
    shape = core.vector([splits.shape[0] - 1, longest(lengths_of(splits))])
    return [core.stack(places(splits, values.shape[0]), 1), values, shape]
