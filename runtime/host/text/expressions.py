"""RE2, for the patterns that do not compile to native code."""

import re
from functools import lru_cache
from typing import Any

from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.host.common.operands import as_text, map_strings
from tflower.runtime.host.common.table import Host, host_op
from tflower.runtime.packages import import_package


@lru_cache(256)
def expression(pattern: bytes) -> Any:
    re2 = import_package("re2", "A regular expression", "google-re2")
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise InvalidArgumentError(f"Invalid pattern: {as_text(pattern)}, error: {as_text(error.args[0])}") from None


@host_op("RegexFullMatch")
def full_match(host: Host, strings: Array, pattern: Array) -> Array:
    match = expression(pattern.item()).fullmatch
    return map_strings(lambda string: match(string) is not None, strings, dtype=dtypes.bool_)


@host_op("RegexReplace")
def replace(host: Host, strings: Array, pattern: Array, rewrite: Array, *, everywhere: bool) -> Array:
    """RE2's rules, not Python's: only `\\0` to `\\9` and `\\\\` are special, and no empty match follows a match."""
    compiled = expression(pattern.item())
    pieces: list[Any] = re.split(rb"\\([0-9\\])", rewrite.item())
    pieces[1::2] = [int(escaped) if escaped.isdigit() else escaped for escaped in pieces[1::2]]
    if any(isinstance(piece, int) and piece > compiled.groups for piece in pieces):
        return strings

    def expand(match: Any) -> bytes:
        return b"".join((match[piece] or b"") if isinstance(piece, int) else piece for piece in pieces)

    def rewritten(string: bytes) -> bytes:
        parts: list[bytes] = []
        end = 0
        for match in compiled.finditer(string):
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
