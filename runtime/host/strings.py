"""Splitting, joining, cutting and rewriting strings, which are bytes."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import re2

from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.host.table import Host, host_op

_CHARACTER = re.compile(rb".[\x80-\xbf]*", re.DOTALL)  # As lenient with bad UTF-8 as TensorFlow.


def as_bytes(attribute: str) -> bytes:
    return attribute.encode("utf-8", "surrogateescape")


def as_text(string: bytes) -> str:
    return string.decode("utf-8", "surrogateescape")


def vector(items: Iterable[Any], dtype: DType = dtypes.string) -> Array:
    return np.fromiter(items, dtype.numpy)


def map_strings(function: Callable[..., Any], *arrays: Array, dtype: DType = dtypes.string) -> Array:
    """Apply a function to the elements of arrays of one shape."""
    return vector(map(function, *(array.ravel().tolist() for array in arrays)), dtype).reshape(arrays[0].shape)


def row_splits(rows: Iterable[Sequence[Any]], dtype: DType = dtypes.int64) -> Array:
    return vector(accumulate(map(len, rows), initial=0), dtype)


def split_rows(values: Array, splits: Array) -> list[list[Any]]:
    if not len(splits) or splits[0] != 0 or splits[-1] != len(values) or (np.diff(splits) < 0).any():
        raise InvalidArgumentError(f"The splits must ascend from 0 to {len(values)}, but are {splits}")
    return [values[start:end].tolist() for start, end in pairwise(splits)]


def sparse_rows(rows: Sequence[Sequence[Any]], dtype: DType = dtypes.string) -> tuple[Array, Array, Array]:
    """Rows of any lengths as the indices, values and shape of a sparse matrix."""
    indices = np.array([(i, j) for i, row in enumerate(rows) for j in range(len(row))], np.int64).reshape(-1, 2)
    shape = np.array([len(rows), max(map(len, rows), default=0)], np.int64)
    return indices, vector((item for row in rows for item in row), dtype), shape


def _units(string: bytes, unit: str) -> Sequence[Any]:
    return string if unit == "BYTE" else _CHARACTER.findall(string)


@host_op("StringLength")
def length(host: Host, strings: Array, *, unit: str) -> Array:
    return map_strings(lambda string: len(_units(string, unit)), strings, dtype=dtypes.int32)


@host_op("StringStrip")
def strip(host: Host, strings: Array) -> Array:
    return map_strings(bytes.strip, strings)


@host_op("StringCase")
def change_case(host: Host, strings: Array, *, upper: bool, unicode: bool) -> Array:
    if not unicode:
        return map_strings(bytes.upper if upper else bytes.lower, strings)
    change = str.upper if upper else str.lower
    return map_strings(lambda string: change(string.decode("utf-8", "replace")).encode(), strings)


@host_op("Substr")
def substring(host: Host, strings: Array, starts: Array, lengths: Array, *, unit: str) -> Array:
    def cut(string: bytes, start: int, length: int) -> bytes:
        units = _units(string, unit)
        if abs(start) > len(units):
            raise InvalidArgumentError(f"pos {start} out of range for string {string!r}")
        if unit == "BYTE":
            return string[start:] if length < 0 else string[start:][:length]
        return b"".join(units[start:][: max(length, 0)])

    return map_strings(cut, strings, starts, lengths)


@host_op("JoinLastAxis")
def join_last_axis(host: Host, strings: Array, *, separator: str) -> Array:
    rows = strings.reshape(int(np.prod(strings.shape[:-1])), strings.shape[-1])
    return vector(map(as_bytes(separator).join, rows)).reshape(strings.shape[:-1])


@host_op("SegmentJoin")
def segment_join(host: Host, strings: Array, segments: Array, count: Array, *, separator: str) -> Array:
    joined = np.full((int(count), *strings.shape[1:]), b"", object)
    for row, segment in zip(strings[:, None], segments):
        so_far = joined[segment : segment + 1]
        so_far[...] = map_strings(lambda a, b: a + as_bytes(separator) + b if a else b, so_far, row)
    return joined


@host_op("StringSplit")
def split_at_any(host: Host, strings: Array, delimiters: Array, *, skip_empty: bool) -> tuple[Array, ...]:
    """Each byte of `delimiters` separates. With none, every byte is a token."""
    characters = delimiters.item()
    if not characters:
        return sparse_rows([[bytes([byte]) for byte in string] for string in strings])
    split = re.compile(b"[%s]" % re.escape(characters)).split
    return sparse_rows(
        [[token for token in split(string) if token or (string and not skip_empty)] for string in strings]
    )


@host_op("StringSplitV2")
def split(host: Host, strings: Array, separator: Array, *, maxsplit: int) -> tuple[Array, ...]:
    """Python's `split`, but after the last split at white space the rest is a token even if it is empty."""

    def tokens(string: bytes) -> list[bytes]:
        found = string.split(separator.item() or None, maxsplit) if maxsplit else [string]
        return [*found, b""] if not separator.item() and len(found) == maxsplit else found

    return sparse_rows(list(map(tokens, strings)))


@host_op("StringNGrams")
def ngrams(
    host: Host,
    tokens: Array,
    splits: Array,
    *,
    separator: str,
    widths: Sequence[int],
    pads: Sequence[str],
    pad_width: int,
    preserve_short: bool,
) -> tuple[Array, Array]:
    join, (left, right) = as_bytes(separator).join, ([as_bytes(pad)] for pad in pads)

    def of_row(row: list[bytes]) -> list[bytes]:
        found = []
        for width in widths:
            padding = width - 1 if pad_width < 0 else min(pad_width, width - 1)
            padded = left * padding + row + right * padding
            found += [join(padded[start : start + width]) for start in range(len(padded) - width + 1)]
        return [join(left * pad_width + row + right * pad_width)] if preserve_short and row and not found else found

    rows = [of_row(row) for row in split_rows(tokens, splits)] if len(tokens) else [[]] * (len(splits) - 1)
    return vector(gram for row in rows for gram in row), row_splits(rows, dtypes.as_dtype(splits.dtype))


@lru_cache(256)
def _expression(pattern: bytes) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise InvalidArgumentError(f"Invalid pattern: {as_text(pattern)}, error: {as_text(error.args[0])}") from None


@host_op("RegexFullMatch")
def full_match(host: Host, strings: Array, pattern: Array) -> Array:
    match = _expression(pattern.item()).fullmatch
    return map_strings(lambda string: match(string) is not None, strings, dtype=dtypes.bool_)


@host_op("RegexReplace")
def replace(host: Host, strings: Array, pattern: Array, rewrite: Array, *, everywhere: bool) -> Array:
    """RE2's rules, not Python's: only `\\0` to `\\9` and `\\\\` are special, and no empty match follows a match."""
    expression = _expression(pattern.item())
    pieces = re.split(rb"\\([0-9\\])", rewrite.item())
    if any(piece.isdigit() and int(piece) > expression.groups for piece in pieces[1::2]):
        return strings

    def expand(match: Any) -> bytes:
        return b"".join(match[int(p)] or b"" if i % 2 and p.isdigit() else p for i, p in enumerate(pieces))

    def rewritten(string: bytes) -> bytes:
        parts: list[bytes] = []
        end = 0
        for match in expression.finditer(string):
            if parts and match.end() == end:
                continue
            if match.start() == match.end() < len(string) and string[match.start()] & 0xC0 == 0x80:
                continue  # Inside a character.
            parts += [string[end : match.start()], expand(match)]
            end = match.end()
            if not everywhere:
                break
        return b"".join(parts) + string[end:]

    return map_strings(rewritten, strings)
