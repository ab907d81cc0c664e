"""What needs Unicode's tables: case, and encodings other than UTF-8."""

import codecs
from itertools import accumulate
from typing import Any

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.host.common.operands import map_strings, row_splits
from tflower.runtime.host.common.table import Host, host_op

_FIRST_PRINTABLE = 0x20


@host_op("StringCase")
def change_case(host: Host, strings: Array, *, upper: bool, unicode: bool) -> Array:
    if not unicode:
        return map_strings(bytes.upper if upper else bytes.lower, strings)
    change = str.upper if upper else str.lower
    return map_strings(lambda string: change(string.decode("utf-8", "replace")).encode(), strings)


def _byte_order(string: bytes, encoding: str) -> tuple[str, int]:
    """The codec for a string, and the length of its byte-order mark. Without one, Unicode is big-endian."""
    try:
        name = codecs.lookup(encoding).name
    except LookupError:
        raise InvalidArgumentError(f"Unknown encoding '{encoding}'") from None
    if name not in ("utf-16", "utf-32"):
        return encoding, 0
    marks = {codec: "\ufeff".encode(codec) for codec in (f"{name}-be", f"{name}-le")}
    return next(((codec, len(mark)) for codec, mark in marks.items() if string.startswith(mark)), (f"{name}-be", 0))


def _characters(string: bytes, encoding: str, errors: str, replacement: int, control: bool) -> list[tuple[int, int]]:
    """Each code point, with the offset of its first byte."""
    found: list[tuple[int, int | None]] = []
    encoding, start = _byte_order(string, encoding)
    while start < len(string):
        try:
            text, bad = string[start:].decode(encoding), range(len(string), len(string))
        except UnicodeDecodeError as error:
            bad = range(start + error.start, start + error.end)
            text = string[start : bad.start].decode(encoding)
        offsets = accumulate((len(character.encode(encoding)) for character in text), initial=start)
        found += [*zip(offsets, map(ord, text)), *([(bad.start, None)] if bad else [])]
        start = bad.stop
    found[:1] = [(0, point) for _, point in found[:1]]  # A mark belongs to the first character.
    if errors == "strict" and any(point is None for _, point in found):
        raise InvalidArgumentError("Invalid formatting on input string")
    kept = [(at, None if control and point is not None and point < _FIRST_PRINTABLE else point) for at, point in found]
    return [
        (replacement if point is None else point, at) for at, point in kept if point is not None or errors != "ignore"
    ]


@host_op("UnicodeDecode")
def unicode_decode(host: Host, strings: Array, **rules: Any) -> tuple[Array, Array, Array]:
    rows = [_characters(string, **rules) for string in strings.ravel().tolist()]
    pairs = np.array([pair for row in rows for pair in row], np.int64).reshape(-1, 2)
    return row_splits(rows), pairs[:, 0].astype(np.int32), pairs[:, 1]
