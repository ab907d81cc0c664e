"""Splitting text at delimiters. A token comes with the offsets of its bytes."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tflower.runtime.dtypes import Array, int64
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.host.common.operands import as_bytes, as_text, row_splits, split_rows, vector
from tflower.runtime.host.common.table import Host, host_op
from tflower.runtime.host.text.expressions import expression
from tflower.runtime.host.text.unicode import WHITESPACE


class Token(NamedTuple):
    text: bytes
    start: int
    end: int
    id: int = 0


def token_arrays(rows: Sequence[Sequence[Token]]) -> tuple[Array, ...]:
    """The splits of the rows, and then a vector for each field of their tokens."""
    texts, *numbers = zip(*(token for row in rows for token in row)) if any(rows) else [()] * len(Token._fields)
    return row_splits(rows), vector(texts), *(vector(field, int64) for field in numbers)


@host_op("RegexSplit")
def regex_split(host: Host, strings: Array, delimiter: Array, kept: Array) -> tuple[Array, ...]:
    """The delimiter is the pattern's first group. Each search starts anew, so `^` matches after any delimiter."""
    pattern, keeps = expression(delimiter.item()), expression(kept.item()).fullmatch

    def split(string: bytes) -> list[Token]:
        spans, start = [], 0
        while pattern.groups and (match := pattern.search(string[start:])) and match.end():
            first, last = (start + max(offset, 0) for offset in match.span(1))
            spans += [(start, first)] * (start < first)
            spans += [(first, last)] * bool(kept.item() and keeps(string[first:last]))
            start += match.end()
        spans += [(start, len(string))] * (start < len(string))
        return [Token(string[first:last], first, last) for first, last in spans]

    # TensorFlow Text reads no further than a zero byte.
    return token_arrays([split(string.partition(b"\0")[0]) for string in strings.ravel().tolist()])


@lru_cache(4)
def _spaces(bitmap: bytes) -> re.Pattern[bytes]:
    points = np.flatnonzero(np.unpackbits(np.frombuffer(bitmap, np.uint8), bitorder="little")).tolist()
    return re.compile(b"|".join(re.escape(chr(point).encode(errors="surrogatepass")) for point in points) or b"(?!)")


@host_op("WhitespaceSplit")
def whitespace_split(host: Host, strings: Array, bitmap: Array) -> tuple[Array, ...]:
    """As in TensorFlow Text, a token runs up to the last byte of the space that ends it."""

    def split(string: bytes) -> list[Token]:
        spans, start = [], 0
        for space in _spaces(bitmap.item()).finditer(string):
            spans += [(start, space.end() - 1)] * (start < space.start())
            start = space.end()
        spans += [(start, len(string))] * (start < len(string))
        return [Token(string[first:last], first, last) for first, last in spans]

    return token_arrays([split(string) for string in strings.tolist()])


@host_op("SplitByLabels")
def split_by_labels(host: Host, strings: Array, labels: Array, splits: Array, at_spaces: Array) -> tuple[Array, ...]:
    """A model has said of each character whether it starts a token. Spaces belong to none."""

    def split(string: bytes, starts: list[bool]) -> list[Token]:
        characters = as_text(string)
        if len(starts) < len(characters):
            raise InvalidArgumentError(
                f"There are {len(starts)} labels for the {len(characters)} characters of {string!r}"
            )
        tokens: list[Token] = []
        end = 0
        for character, is_start in zip(characters, starts):
            start, end = end, end + len(text := as_bytes(character))
            if character in WHITESPACE:
                continue
            if is_start or not tokens or (at_spaces and tokens[-1].end < start):
                tokens.append(Token(text, start, end))
            else:
                tokens[-1] = Token(tokens[-1].text + text, tokens[-1].start, end)
        return tokens

    return token_arrays(list(map(split, strings.tolist(), split_rows(labels, splits))))


@host_op("Bytes")
def to_bytes(host: Host, strings: Array) -> tuple[Array, Array]:
    return np.frombuffer(b"".join(strings.tolist()), np.uint8), row_splits(strings.tolist())
