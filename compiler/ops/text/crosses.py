"""Feature crosses: every combination of a row's features, joined or hashed."""

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.array.selection import tally
from tflower.compiler.ops.common.imperative import as_index
from tflower.compiler.ops.common.row_splits import as_sparse, checked_splits, lengths_of, places, splits_of
from tflower.compiler.ops.common.strings.building import joined
from tflower.compiler.ops.common.strings.scanning import text
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.text.hashing import as_word, hashed
from tflower.compiler.ops.text.number_printing import as_string
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.formats import hashes

_CROSSED = "indices: N * int64, values: *sparse_types, shapes: N * int64, dense_inputs: *dense_types"
_CROSS = "output_indices: int64, output_values: {}, output_shape: int64"
_RANKS = (2, 1, 1, 2)
_MOST_COMBINATIONS = 2.0**56


class _Column(NamedTuple):
    values: Value
    splits: Value


def _sparse(indices: Value, values: Value, shape: Value) -> _Column:
    rows, count = core.pick(core.conform(indices, (*values.shape, 2)), 0, 1), core.pick(core.refine(shape, (2,)), 0)
    core.require((count >= 0) & (count < int(_MOST_COMBINATIONS)), "A sparse input cannot have {} rows", count)
    core.require_in_range(rows, count, "The row")
    return _Column(core.gather(values, [core.argsort(rows)]), splits_of(tally(rows, count)))


def _columns(indices: list[Value], values: list[Value], shapes: list[Value], dense: list[Value]) -> list[_Column]:
    core.require(len(values) == len(indices), "There are {} sparse inputs, but {} values", len(indices), len(values))
    whole = [_Column(core.flatten(x), core.iota([x.shape[0] + 1]) * x.shape[1]) for x in dense]
    return [*map(_sparse, indices, values, shapes), *whole]


def _combinations(columns: Sequence[_Column], features: Sequence[Value]) -> tuple[list[Value], Value]:
    """Each column's feature in every combination, and the splits of the rows. The last column varies fastest."""
    core.require(bool(columns), "There must be something to cross")
    is_fit = all(column.values.dtype in (dtypes.int64, dtypes.string) for column in columns)
    core.require(is_fit, "Only int64 and string features can be crossed")
    message = "The inputs must have one batch size, but their splits have shapes {} and {}"
    splits = [core.conform(column.splits, columns[0].splits.shape, message) for column in columns]
    counts = list(map(lengths_of, splits))
    estimate = core.reduce(reduce(core.multiply, (core.convert(count, dtypes.float64) for count in counts)), "sum")
    core.require(estimate < _MOST_COMBINATIONS, "The features have too many combinations")
    totals = reduce(core.multiply, counts)
    rows, rest = places(ends := splits_of(totals), core.reduce(totals, "sum"))
    chosen: list[Value] = []
    for values, starts, count in reversed(list(zip(features, splits, counts))):
        radix = core.gather(count, [rows])
        chosen.insert(0, core.gather(values, [core.gather(starts, [rows]) + core.remainder(rest, radix)]))
        rest = core.divide(rest, radix)
    return chosen, ends


def _as_words(features: Iterable[Value], method: str = "farm", *key: Dim) -> list[Value]:
    return [hashed(x, method, *key) if x.dtype is dtypes.string else as_word(x) for x in features]


def _bucket(words: Sequence[Value], buckets: Dim) -> Value:
    return as_index(reduce(hashes.combined, words) % as_word(core.choose(buckets > 0, buckets, 2**63 - 1)))


def _hashed_cross(columns: Sequence[_Column], buckets: int, key: int) -> tuple[Value, Value]:
    words, splits = _combinations(columns, _as_words([column.values for column in columns]))
    return _bucket([as_word(key), *words], buckets), splits


def _joined_cross(columns: Sequence[_Column], separator: Value) -> tuple[Value, Value]:
    parts, splits = _combinations(columns, [x if x.dtype is dtypes.string else as_string(x) for x, _ in columns])
    return joined([piece for part in parts for piece in (separator, part)][1:]), splits


@op("SparseCrossV2", f"{_CROSSED}, sep: string -> {_CROSS.format('string')}", ranks=(*_RANKS, 0))
def cross_joined(
    indices: list[Value], values: list[Value], shapes: list[Value], dense: list[Value], separator: Value
) -> list[Value]:
    return as_sparse(*_joined_cross(_columns(indices, values, shapes, dense), separator))


@op("SparseCross", f"{_CROSSED} -> {_CROSS.format('out_type')}", ranks=_RANKS)
def cross(*inputs: list[Value], num_buckets: int, hash_key: int, out_type: DType) -> list[Value]:
    if out_type is dtypes.string:
        return as_sparse(*_joined_cross(_columns(*inputs), text("_X_")))
    return as_sparse(*_hashed_cross(_columns(*inputs), num_buckets, hash_key))


@op(
    "SparseCrossHashed",
    f"{_CROSSED}, num_buckets: int64, strong_hash: bool, salt: int64 -> {_CROSS.format('int64')}",
    ranks=(*_RANKS, 0, 0, 1),
)
def cross_salted(
    indices: list[Value],
    values: list[Value],
    shapes: list[Value],
    dense: list[Value],
    buckets: Value,
    strong: Value,
    salt: Value,
) -> list[Value]:
    """TensorFlow hashes only an integer's first four bytes, and in a dense input only for a strong hash."""
    columns, key = _columns(indices, values, shapes, dense), core.dims(core.refine(salt, (2,)))

    def as_bytes(x: Value) -> Value:
        return x if x.dtype is dtypes.string else core.substring(core.to_string(x), 8 * core.iota(x.shape), 4)

    def words(count: int, method: str, *key: Dim) -> list[Value]:
        return _as_words((as_bytes(x) if place < count else x for place, (x, _) in enumerate(columns)), method, *key)

    keyed = partial(words, len(columns), "sip", *key)
    chosen, splits = _combinations(columns, core.cond(strong, keyed, partial(words, len(indices), "farm")))
    return as_sparse(_bucket(chosen, buckets), splits)


@op(
    "RaggedCross",
    "ragged_values: *ragged_values_types, ragged_row_splits: *ragged_splits_types, sparse_indices: Nsparse * int64,"
    " sparse_values: *sparse_values_types, sparse_shape: Nsparse * int64, dense_inputs: *dense_types"
    " -> output_values: out_values_type, output_row_splits: out_row_splits_type",
    ranks=(1, 1, *_RANKS),
)
def cross_ragged(
    values: list[Value],
    splits: list[Value],
    *others: list[Value],
    input_order: str,
    num_buckets: int,
    hash_key: int,
    out_values_type: DType,
    out_row_splits_type: DType,
) -> list[Value]:
    _, sparse, _, dense = others
    kinds = "D" * len(dense) + "R" * len(values) + "S" * len(sparse)
    core.require(sorted(input_order) == list(kinds), "input_order '{}' does not fit the inputs", input_order)
    core.require(len(values) == len(splits), "There are {} ragged inputs, but {} splits", len(values), len(splits))
    core.require(num_buckets >= 0, "num_buckets must not be negative, but is {}", num_buckets)
    ragged = (_Column(x, checked_splits(ends, x.shape[0])) for x, ends in zip(values, splits))
    rest = _columns(*others)
    by_kind = {"R": ragged, "S": iter(rest), "D": iter(rest[len(sparse) :])}
    columns = [next(by_kind[kind]) for kind in input_order]
    if out_values_type is dtypes.string:
        crossed, ends = _joined_cross(columns, text("_X_"))
    else:
        crossed, ends = _hashed_cross(columns, num_buckets, hash_key)
    return [crossed, core.convert(ends, out_row_splits_type)]
