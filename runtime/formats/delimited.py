"""The records of a CSV file. A line end inside a quoted field does not end one."""

import re
from collections.abc import Iterable, Iterator


def csv_records(chunks: Iterable[bytes], delimiter: bytes, has_quotes: bool) -> Iterator[bytes]:
    """Without their line ends. A quote that is never closed makes the rest of the file one record."""
    separator = re.escape(delimiter)
    quoted = rb'(?:"(?:[^"]++|"")*+"?+)?+' if has_quotes else b""
    field = rb"%s[^%s\r\n]*+" % (quoted, separator)
    # A carriage return ends a record only once the byte after it is known.
    record = re.compile(rb"(%s(?:%s%s)*+)(?:\r?\n|\r(?=.))" % (field, separator, field), re.DOTALL)
    pending, wanted = bytearray(), 0

    def whole_records() -> Iterator[bytes]:
        text, start = bytes(pending), 0
        while found := record.match(text, start):
            yield found[1]
            start = found.end()
        del pending[:start]

    for chunk in chunks:
        pending += chunk
        if len(pending) >= wanted:
            yield from whole_records()
            wanted = 2 * len(pending)  # So a very long record is searched only a few times.
    yield from whole_records()
    if pending:
        yield bytes(pending.removesuffix(b"\r"))
