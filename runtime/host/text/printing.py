"""Tensors as text, in the two ways that TensorFlow abbreviates them, and the ops that show it."""

import itertools
import sys
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.host.common.operands import (
    as_bytes,
    as_text,
)
from tflower.runtime.host.common.table import Host, host_op
from tflower.runtime.os import files

_ESCAPES = {code: f"\\{code:03o}" for code in (*range(32), 127)} | {ord(c): repr(c)[1:-1] for c in "\n\r\t\\"}
_ESCAPES |= {ord(quote): f"\\{quote}" for quote in "\"'"}
_FILE = "file://"


def _element(x: Any, quote: str) -> str:
    if isinstance(x, bytes):
        return quote + as_text(x).translate(_ESCAPES) + quote
    if isinstance(x, np.complexfloating):
        return f"({_element(x.real, quote)},{_element(x.imag, quote)})"
    if isinstance(x, np.integer | np.bool_):
        return str(int(x))
    few, enough, parse = (15, 17, np.float64) if isinstance(x, np.float64) else (6, 9, np.float32)
    short = f"{float(x):.{few}g}"
    return short if parse(short) == float(x) else f"{float(x):.{enough}g}"


def first_elements(x: Array, limit: int) -> str:
    """At most `limit` elements, or all if that is negative, with brackets around every axis but the first."""
    limit = x.size if limit < 0 else min(limit, x.size)

    def nested(part: Array, room: int) -> str:
        if part.ndim <= 1:
            return " ".join(_element(element, "") for element in part.ravel()[:room])
        rows = zip(part, range(room, 0, -max(part[0].size, 1)))
        return "".join(f"[{nested(row, left)}{'...' * (row.ndim == 1 and left < row.size)}]" for row, left in rows)

    return (nested(x, limit) if limit else "") + "..." * (limit < x.size)


def both_ends(x: Array, count: int, depth: int = 0) -> str:
    """The first and last `count` entries of every axis, laid out as NumPy does."""
    if x.ndim == 0:
        return _element(x[()], '"')
    is_cut = count >= 0 and len(x) > 2 * count
    positions = [*range(count), None, *range(len(x) - count, len(x))] if is_cut else range(len(x))
    gap = "\n" * (x.ndim - 1) + " " * (depth + 1) if x.ndim > 1 else " "
    return f"[{gap.join('...' if i is None else both_ends(x[i, ...], count, depth + 1) for i in positions)}]"


@host_op("StringFormat")
def format_string(host: Host, *tensors: Array, pieces: Sequence[str], count: int) -> bytes:
    texts = [both_ends(x, count) for x in tensors]
    return as_bytes("".join(piece + text for piece, text in zip(pieces, [*texts, ""])))


@host_op("Assert")
def fail_assertion(host: Host, *tensors: Array, limit: int) -> None:
    raise InvalidArgumentError("assertion failed: " + " ".join(f"[{first_elements(x, limit)}]" for x in tensors))


def _show(text: str, stream: str) -> None:
    if stream.startswith(_FILE):
        path = stream.removeprefix(_FILE)
        with files.translate_os_errors("write", path), files.open_file(path, "ab") as file:
            file.write(as_bytes(text))
    else:
        readable = as_bytes(text).decode("utf-8", "backslashreplace")
        print(readable, end="", file=sys.stdout if stream == "stdout" else sys.stderr, flush=True)


@host_op("Print")
def print_tensors(host: Host, *tensors: Array, node: str, message: str, first_n: int, limit: int) -> None:
    if first_n < 0 or next(host.resource(f"print:{node}", itertools.count)) < first_n:
        _show(message + "".join(f"[{first_elements(x, limit)}]" for x in tensors) + "\n", "stderr")


@host_op("PrintV2")
def print_string(host: Host, string: Array, *, stream: str, end: str) -> None:
    _show(as_text(string.item()) + end, stream)


@host_op("Timestamp")
def timestamp(host: Host) -> float:
    return time.time()
