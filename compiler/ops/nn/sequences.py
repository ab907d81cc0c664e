"""Comparing sequences, and following beams back."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.array.indexing import columns, ravel, take_along, with_row
from tflower.compiler.ops.array.pads import shifted
from tflower.compiler.ops.array.selection import comparable, tally
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op
from tflower.runtime.dtypes import float32, int64


def as_rows(values: Value, rows: Value, count: Dim) -> tuple[Value, Value]:
    """The values, which are ordered by their row numbers, as a matrix padded with zeros; and each row's length."""
    core.require(core.reduce(shifted(rows, 1) <= rows, "min"), "The indices of a sparse tensor are out of order")
    lengths = tally(rows, count)
    places = core.iota(rows.shape) - core.gather(core.scan(lengths, "sum") - lengths, [rows])
    width = core.as_dim(core.maximum(core.reduce(lengths, "max"), 0))
    return core.scatter(core.zeros([count, width], values.dtype), [rows, places], values), lengths


def _levenshtein(first: Value, first_lengths: Value, second: Value, second_lengths: Value) -> Value:
    """Fills the table of every pair a row at a time. Insertions, which run along a row, are a running minimum."""
    pairs, width = second.shape
    places = core.iota([pairs, width + 1], 1)

    def next_row(position: Value, row: Value) -> list[Value]:
        differs = core.convert(core.not_equal(core.slice_axis(first, 1, position, 1), second), int64)
        replaced = core.pad(core.slice_axis(row, 1, 0, width) + differs, [0, 1], row.shape, position + 1)
        best = core.scan(core.minimum(row + 1, replaced) - places, "min", 1) + places
        return [core.select(core.expand_dims(position < first_lengths, 1), best, row)]

    (row,) = core.for_loop(first.shape[1], next_row, [places])
    return core.gather(row, [core.iota([pairs]), second_lengths])


@op(
    "EditDistance",
    "hypothesis_indices: int64, hypothesis_values: T, hypothesis_shape: int64,"
    " truth_indices: int64, truth_values: T, truth_shape: int64 -> output: float32",
    ranks=(2, 1, 1, 2, 1, 1),
)
def edit_distance(*operands: Value, normalize: bool = True) -> Value:
    """The last axis of each sparse tensor runs along its sequences."""
    indices, values, shapes = operands[::3], operands[1::3], [extents.sizes(x) for x in operands[2::3]]
    core.require(len(shapes[0]) == len(shapes[1]) > 1, "Cannot compare sequences of the shapes {} and {}", *shapes)
    shape = [core.larger(*sizes) for sizes in zip(*shapes)][:-1]
    keys = comparable(core.concat(values))
    sides: list[Value] = []
    for places, own, start in zip(indices, values, (0, values[0].shape[0])):
        places = core.conform(places, [own.shape[0], len(shape) + 1], "Indices of shape {} must have the shape {}")
        rows = ravel(columns(core.slice_axis(places, 1, 0, len(shape)), shape), shape)
        sides += as_rows(core.slice_(keys, [start], own.shape), rows, core.product(shape))
    distances = core.convert(_levenshtein(*sides), float32)
    if normalize:
        distances = core.select(distances > 0, distances / core.convert(sides[3], float32), 0)
    return core.reshape(distances, shape)


@op(
    "GatherTree Addons>GatherTree",
    "step_ids: T, parent_ids: T, max_sequence_lengths: int32, end_token: T -> beams: T",
    ranks=(3, 3, 1, 0),
)
def gather_tree(steps: Value, parents: Value, lengths: Value, end: Value) -> Value:
    """The sequences that a beam search ended with. Everything is [times, batch, beams]."""
    times, batch, width = steps.shape
    parents = core.conform(core.convert(parents, int64), steps.shape, "parent_ids has the shape {}, but step_ids {}")
    lengths = core.conform(lengths, [batch], "max_sequence_lengths has the shape {}, but the batch is {}")
    lengths = core.expand_dims(core.convert(lengths, int64), 1)

    def step_back(done: Value, beams: Value, log: Value) -> list[Value]:
        time = times - 1 - done
        core.require_in_range(core.select(time < lengths, beams, 0), width, "The parent id")
        tokens, earlier = (take_along(core.pick(x, time), beams, 1) for x in (steps, parents))
        return [
            core.select(time < lengths, earlier, beams),
            with_row(log, time, core.select(time < lengths, tokens, end)),
        ]

    _, tokens = core.for_loop(times, step_back, [core.iota([batch, width], 1), steps])
    return core.select(core.scan(core.equal(tokens, end), "max"), end, tokens)
