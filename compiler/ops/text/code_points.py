"""Text that has become numbers: the scripts of code points, tokens made of them, and trimming rows of tokens."""

import numpy as np

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.array.ordering import search
from tflower.compiler.ops.array.selection import starts_a_run, tally, true_positions
from tflower.compiler.ops.common.row_splits import row_ids, splits_of
from tflower.compiler.ops.common.table import op
from tflower.runtime.dtypes import int64
from tflower.runtime.host.text.unicode import WHITESPACE, script_runs


@op("UnicodeScript", "input: int32 -> output: int32")
def script(points: Value) -> Value:
    starts, codes = map(core.constant, script_runs())
    return core.reshape(core.gather(codes, [search(starts, core.flatten(points), True) - 1]), points.shape)


def _is_space(points: Value) -> Value:
    spaces = core.constant(np.array(sorted(map(ord, WHITESPACE)), np.int32))
    return core.reduce(core.equal(core.expand_dims(points, 1), spaces), "max", [1])


def _rows_and_places(splits: Value, values: Value) -> tuple[Value, Value]:
    rows = row_ids(splits, values.shape[0])
    return rows, core.iota(values.shape[:1]) - core.convert(core.gather(splits, [rows]), int64)


def _tokens(points: Value, splits: Value, kinds: list[Value], is_kept: Value) -> list[Value]:
    """A token is what is kept of a run of code points that are alike in all `kinds`, within a row."""
    rows, places = _rows_and_places(splits, points)
    is_new = starts_a_run(core.stack([rows, *(core.convert(kind, int64) for kind in kinds)], 1))
    kept = true_positions(is_kept)
    runs = core.gather(core.scan(core.convert(is_new, int64), "sum"), [kept])
    firsts = true_positions(starts_a_run(core.expand_dims(runs, 1)))
    inner = core.concat([firsts, core.vector(kept.shape)])
    starts, lasts = (core.gather(kept, [x]) for x in (firsts, core.slice_axis(inner, 0, 1, firsts.shape[0]) - 1))
    outer = splits_of(tally(core.gather(rows, [starts]), splits.shape[0] - 1))
    offsets = core.gather(places, [starts]), core.gather(places, [lasts]) + 1
    return [core.gather(points, [kept]), core.convert(inner, splits.dtype), *offsets, core.convert(outer, splits.dtype)]


_TOKENS = (
    "input_values: int32, input_splits: Tsplits -> output_values: int32, output_values_inner_splits: Tsplits,"
    " output_offset_starts: int64, output_offset_limits: int64, output_outer_splits: Tsplits"
)


@op("WhitespaceTokenizeWithOffsets", _TOKENS, ranks=(1, 1), defaults={"Tsplits": int64})
def split_at_spaces(points: Value, splits: Value) -> list[Value]:
    return _tokens(points, splits, [is_space := _is_space(points)], ~is_space)


@op("UnicodeScriptTokenizeWithOffsets", _TOKENS, ranks=(1, 1), defaults={"Tsplits": int64})
def split_by_script(points: Value, splits: Value, *, keep_whitespace: bool = False) -> list[Value]:
    is_space = _is_space(points)
    return _tokens(points, splits, [script(points), is_space & keep_whitespace], ~is_space | keep_whitespace)


_SEGMENTS = "max_sequence_length: int32, input_values: N * T, input_row_splits: N * Tsplits"


@op("TFText>RoundRobinGenerateMasks", f"{_SEGMENTS} -> masks: N * bool", ranks=(0, 1, 1))
def round_robin_masks(budget: Value, segments: list[Value], splits: list[Value]) -> list[Value]:
    """The segments of a row take one token each in turn. A token stays if fewer than `budget` were taken before it."""
    splits = [core.conform(each, splits[0].shape, "The segments have {} and {} row splits") for each in splits]
    masks = []
    for number, (values, own) in enumerate(zip(segments, splits)):
        rows, places = _rows_and_places(own, values)
        lengths = (core.convert(core.gather(each, [rows + 1]) - core.gather(each, [rows]), int64) for each in splits)
        taken = sum(core.minimum(length, places + int(other < number)) for other, length in enumerate(lengths))
        masks.append(core.less(taken, core.convert(budget, int64)))
    return masks


@op("TFText>RoundRobinTrim", f"{_SEGMENTS} -> values: N * T, row_splits: N * Tsplits", ranks=(0, 1, 1))
def round_robin_trim(budget: Value, segments: list[Value], splits: list[Value]) -> list[Value]:
    masks = round_robin_masks(budget, segments, splits)
    values = [core.gather(x, [true_positions(mask)]) for x, mask in zip(segments, masks)]
    return values + [core.gather(splits_of(core.convert(mask, own.dtype)), [own]) for mask, own in zip(masks, splits)]
