"""Measuring, cutting and joining strings, and changing their case."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.host_functions import on_each
from tflower.compiler.ops.common.imperative import Locals, as_index, counting, map_each, repeat
from tflower.compiler.ops.common.strings.building import cut, join_last_axis, joined
from tflower.compiler.ops.common.strings.scanning import (
    between,
    byte,
    bytes_of,
    is_continuation,
    one_of,
    skip,
    skip_back,
    stripped,
    text,
)
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes

_OUT_OF_RANGE = "pos is out of range for the string at index {}"


def _is_in_bytes(unit: str) -> bool:
    return one_of(unit, "unit", "BYTE", "UTF8_CHAR") == "BYTE"


def _count_characters(string: Value) -> Value:
    found = Locals(count=0)
    with counting(core.string_size(string)) as position:
        found.count += as_index(~is_continuation(byte(string, position)))
    return found.count


@op("StringLength", "input: string -> output: int32")
def length(x: Value, *, unit: str = "BYTE") -> Value:
    sizes = core.string_size(x) if _is_in_bytes(unit) else map_each(_count_characters, dtypes.int64, x)
    return core.convert(sizes, dtypes.int32)


@op("StringStrip", "input: string -> output: string")
def strip(x: Value) -> Value:
    return map_each(stripped, dtypes.string, x)


def _change_case(x: Value, encoding: str, upper: bool) -> Value:
    if one_of(encoding, "encoding", "", "utf-8"):
        return on_each("StringCase", x, upper=upper, unicode=True)
    codes = bytes_of(core.to_string(x))
    changed = core.select(codes - ord("a" if upper else "A") < 26, codes ^ 0x20, codes)
    return cut(core.to_string(changed), core.string_size(x))


@op("StringLower", "input: string -> output: string")
def lower(x: Value, *, encoding: str = "") -> Value:
    return _change_case(x, encoding, upper=False)


@op("StringUpper", "input: string -> output: string")
def upper(x: Value, *, encoding: str = "") -> Value:
    return _change_case(x, encoding, upper=True)


def _move(string: Value, start: Dim, characters: Value) -> tuple[Value, Value]:
    """The position so many characters further on, or back; and how many of them were lacking."""
    at = Locals(position=start, left=characters)
    with repeat(lambda: (at.left > 0) & (at.position < core.string_size(string))):
        at.position, at.left = skip(string, at.position + 1, is_continuation), at.left - 1
    with repeat(lambda: (at.left < 0) & (at.position > 0)):
        at.position, at.left = core.maximum(skip_back(string, at.position, is_continuation) - 1, 0), at.left + 1
    return at.position, at.left


def _characters(string: Value, first: Value, count: Value, index: Value) -> Value:
    start, lacking = _move(string, core.select(first < 0, core.string_size(string), 0), first)
    core.require(core.equal(lacking, 0), _OUT_OF_RANGE, index)
    return between(string, start, _move(string, start, core.maximum(count, 0))[0])


@op("Substr", "input: string, pos: T, len: T -> output: string")
def substring(x: Value, start: Value, size: Value, *, unit: str = "BYTE") -> Value:
    core.agree(start.shape, size.shape, "pos and len must have the same shape, but have {} and {}")
    x, start, size = core.broadcast_all(x, as_index(start), as_index(size))
    indices = core.reshape(core.iota([core.product(x.shape)]), x.shape)
    if not _is_in_bytes(unit):
        return map_each(_characters, dtypes.string, x, start, size, indices)
    whole = core.string_size(x)
    offender = core.reduce(core.select((start > whole) | (start < -whole), indices, -1), "max")
    core.require(offender < 0, _OUT_OF_RANGE, offender)
    return core.substring(x, core.select(start < 0, start + whole, start), core.select(size < 0, whole, size))


@op("StringJoin", "inputs: N * string -> output: string")
def join(inputs: list[Value], *, separator: str = "") -> Value:
    shape = next((x.shape for x in inputs if x.rank), ())
    return joined([core.conform(x, shape) if x.rank else x for x in inputs], separator) if inputs else text("")


@op("ReduceJoin", "inputs: string, reduction_indices: int32 -> output: string")
def reduce_join(x: Value, axes: Value, *, keep_dims: bool = False, separator: str = "") -> Value:
    """The axes are joined in the order given, so the first varies fastest."""
    gone = [core.normalize_axis(axis, x.rank) for axis in core.static_ints(axes, "reduction_indices")]
    core.require(len(set(gone)) == len(gone), "Duplicate reduction dimension in {}", gone)
    kept = [axis for axis in range(x.rank) if axis not in gone]
    shape = (*(x.shape[axis] for axis in kept), core.product(x.shape[axis] for axis in gone))
    result = join_last_axis(core.reshape(core.transpose(x, [*kept, *reversed(gone)]), shape), separator)
    return core.expand_dims(result, *gone) if keep_dims else result


@op(
    "UnsortedSegmentJoin",
    "inputs: string, segment_ids: Tindices, num_segments: Tnumsegments -> output: string",
    ranks=(None, None, 0),
)
def segment_join(x: Value, segments: Value, count: Value, *, separator: str = "") -> Value:
    """No separator comes before the first byte of a segment."""
    size, rest = extents.size(count, "num_segments"), x.shape[segments.rank :]
    core.agree(x.shape[: segments.rank], segments.shape, "The shape {} of the inputs must start with {}")
    core.require_in_range(segments, size, "The segment id")
    order = core.argsort(segments := core.flatten(segments))
    ids, rows = (
        core.gather(segments, [order]),
        core.gather(core.reshape(x, (*order.shape, core.product(rest))), [order]),
    )

    def by_segment(sizes: Value) -> Value:
        return core.scatter(core.zeros((size, rows.shape[1]), dtypes.int64), [ids], sizes, "sum")

    sizes = core.string_size(rows)
    totals = by_segment(sizes)
    follows = core.scan(sizes, "sum") - sizes > core.gather(core.scan(totals, "sum") - totals, [ids])
    gaps = core.select(follows, text(separator), text(""))
    whole = core.to_string(core.transpose(core.stack([gaps, rows], -1), [1, 0, 2]))
    columns = cut(whole, core.transpose(totals + by_segment(core.string_size(gaps)), [1, 0]))
    return core.reshape(core.transpose(columns, [1, 0]), (size, *rest))
