"""Strings into tokens, which share their bytes, and tokens into n-grams."""

from collections.abc import Callable
from functools import partial

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.imperative import Buffer, Growing, Locals, counting, each, item, repeat, when
from tflower.compiler.ops.common.row_splits import as_sparse, checked_splits
from tflower.compiler.ops.common.strings.building import Strings
from tflower.compiler.ops.common.strings.scanning import after, between, bytes_of, find, is_empty, is_space, skip, text
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes

_SPLIT = "indices: int64, values: string, shape: int64"
_Splitter = Callable[[Value, Growing], None]


def tokenize(x: Value, split: _Splitter) -> list[Value]:
    """All the tokens that `split` appends, and the splits of their rows."""
    room = core.divide(core.reduce(core.string_size(x), "sum"), 8)
    tokens, splits = Growing(dtypes.string, room), Buffer(core.zeros([core.product(x.shape) + 1], dtypes.int64))
    with each(x) as (index, string):
        split(string, tokens)
        splits[index + 1] = tokens.size
    return [tokens.finish(), splits.items]


def _either(x: Value, separator: Value, without: _Splitter, with_one: _Splitter) -> list[Value]:
    return as_sparse(*core.cond(is_empty(separator), lambda: tokenize(x, without), lambda: tokenize(x, with_one)))


def _into_bytes(string: Value, tokens: Growing) -> None:
    with counting(core.string_size(string)) as position:
        tokens.append(core.substring(string, position, 1))


def at_any(is_kept: Callable[[Value], Value], skip_empty: bool, string: Value, tokens: Growing) -> None:
    at, size = Locals(start=0), core.string_size(string)
    with repeat(lambda: (at.start <= size) & (size > 0)):
        stop = skip(string, at.start, is_kept)
        with when(stop > at.start if skip_empty else True):
            tokens.append(between(string, at.start, stop))
        at.start = stop + 1


@op("StringSplit", f"input: string, delimiter: string -> {_SPLIT}", ranks=(1, 0))
def split_at_any(x: Value, delimiters: Value, *, skip_empty: bool = True) -> list[Value]:
    """Each byte of `delimiters` separates. With none, every byte is a token."""
    are_kept = core.scatter(core.full([256], True, dtypes.bool_), [bytes_of(delimiters)], core.constant(False))
    return _either(x, delimiters, _into_bytes, partial(at_any, partial(item, are_kept), skip_empty))


def _at_spaces(most: int, string: Value, tokens: Growing) -> None:
    """After the last split the rest is a token, even if it is empty."""
    at = Locals(start=skip(string, 0, is_space), left=most)
    with repeat(lambda: (at.start < core.string_size(string)) & core.not_equal(at.left, 0)):
        stop = skip(string, at.start, lambda code: ~is_space(code))
        tokens.append(between(string, at.start, stop))
        at.start, at.left = skip(string, stop, is_space), at.left - 1
    if most >= 0:
        with when(core.equal(at.left, 0)):
            tokens.append(after(string, at.start) if most else string)


def _at_separator(separator: Value, most: int, string: Value, tokens: Growing) -> None:
    at, size = Locals(start=0, left=most), core.string_size(string)
    with repeat(lambda: at.start <= size):
        stop = core.select(core.equal(at.left, 0), size, find(string, separator, at.start))
        tokens.append(between(string, at.start, stop))
        at.start, at.left = stop + core.string_size(separator), at.left - 1


@op("StringSplitV2", f"input: string, sep: string -> {_SPLIT}", ranks=(1, 0))
def split(x: Value, separator: Value, *, maxsplit: int = -1) -> list[Value]:
    return _either(x, separator, partial(_at_spaces, maxsplit), partial(_at_separator, separator, maxsplit))


@op("StringNGrams", "data: string, data_splits: Tsplits -> ngrams: string, ngrams_splits: Tsplits", ranks=(1, 1))
def ngrams(
    tokens: Value,
    splits: Value,
    *,
    separator: str,
    ngram_widths: tuple[int, ...],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> list[Value]:
    core.require(all(width > 0 for width in ngram_widths), "ngram_widths must be positive, not {}", ngram_widths)
    found, ends = Strings(tokens.shape[0]), Buffer(core.zeros(splits.shape, dtypes.int64))
    left, right, gap = text(left_pad), text(right_pad), text(separator)

    def add_all(start: Value, stop: Value, width: Value, padding: Value) -> None:
        with counting(stop + padding - width + 1, start - padding) as first:
            with counting(first + width, first) as place:
                with when(place > first if separator else False):
                    found.add(gap)
                found.add(core.select(place < start, left, core.select(place < stop, item(tokens, place), right)))
            found.end_string()

    with when(tokens.shape[0] > 0):
        rows = checked_splits(splits, tokens.shape[0])
        with counting(splits.shape[0] - 1) as row:
            start, stop, before = item(rows, row), item(rows, row + 1), found.size
            with each(core.vector(ngram_widths)) as (_, width):
                add_all(start, stop, width, width - 1 if pad_width < 0 else core.minimum(width - 1, pad_width))
            if preserve_short_sequences:
                with when(core.equal(found.size, before) & (stop > start)):
                    core.require(pad_width >= 0, "pad_width must not be negative if short sequences are preserved")
                    add_all(start, stop, stop - start + 2 * pad_width, core.constant(pad_width))
            ends[row + 1] = found.size
    return [found.finish(), core.convert(ends.items, splits.dtype)]
