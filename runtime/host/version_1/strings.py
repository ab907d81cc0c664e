"""Comparing, splitting, joining, cutting and rewriting strings, which are bytes."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.host.common.operands import (
    as_bytes,
    map_strings,
    row_splits,
    row_values,
    split_rows,
    vector,
)
from tflower.runtime.host.common.table import Host, host_op
from tflower.runtime.host.version_1.sparse import sparse_rows

_CHARACTER = re.compile(rb".[\x80-\xbf]*", re.DOTALL)  # As lenient with bad UTF-8 as TensorFlow.


def _units(string: bytes, unit: str) -> Sequence[Any]:
    return string if unit == "BYTE" else _CHARACTER.findall(string)


@host_op("StringAdd")
def string_add(host: Host, x: Array, y: Array) -> Array:
    return np.asarray(np.add(x, y), object)


@host_op("StringEqual")
def string_equal(host: Host, x: Array, y: Array) -> Array:
    return np.asarray(np.equal(x, y), bool)


@host_op("StringRanks")
def string_ranks(host: Host, strings: Array) -> Array:
    """For each string, how many different ones come before it in byte order: native code sorts and matches those."""
    ranks = {text: rank for rank, text in enumerate(sorted(set(strings.flat)))}
    return np.array([ranks[text] for text in strings.flat], np.int64).reshape(strings.shape)


@host_op("StringLength")
def length(host: Host, strings: Array, *, unit: str) -> Array:
    return map_strings(lambda string: len(_units(string, unit)), strings, dtype=dtypes.int32)


@host_op("StringStrip")
def strip(host: Host, strings: Array) -> Array:
    return map_strings(bytes.strip, strings)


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
    rows = strings.reshape(math.prod(strings.shape[:-1]), strings.shape[-1]).tolist()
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
    join = as_bytes(separator).join
    left, right = ([as_bytes(pad)] for pad in pads)

    def of_row(row: list[bytes]) -> list[bytes]:
        found = []
        for width in widths:
            padding = width - 1 if pad_width < 0 else min(pad_width, width - 1)
            padded = left * padding + row + right * padding
            found += [join(padded[start : start + width]) for start in range(len(padded) - width + 1)]
        return [join(left * pad_width + row + right * pad_width)] if preserve_short and row and not found else found

    rows = [of_row(row) for row in split_rows(tokens, splits)] if len(tokens) else [[]] * (len(splits) - 1)
    return row_values(rows), row_splits(rows, dtypes.as_dtype(splits.dtype))
