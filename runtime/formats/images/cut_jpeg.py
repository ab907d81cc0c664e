"""What TensorFlow makes of a JPEG that is cut short, when it is told to recover one.

libjpeg tells its source where it has got to only after each unit of blocks (an MCU). When the bytes run out inside a
unit, TensorFlow's source therefore gives it those from the unit's start once more, and ends the file only when they run
out between two units. So some blocks after the cut hold noise. Following the codes, and loading bytes just when
libjpeg-turbo would, shows which bytes were repeated.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

_SEQUENTIAL, _PROGRESSIVE, _TABLES, _SCAN, _INTERVAL = (0xC0, 0xC1), 0xC2, 0xC4, 0xDA, 0xDD
_SEGMENT = re.compile(rb"\xff([^\x00\x01\xd0-\xd9\xff])(..)", re.DOTALL)
_RESTART = re.compile(rb"\xff+[\xd0-\xd7]")
_END_OF_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]|\Z")
_PLENTY = 512  # With so many bytes left for each block of a unit, libjpeg-turbo loads `_GULP` at a time.
_GULP = 6
_LEAD = _GULP * 5000
"""Bytes before the cut at which to enter a sequential scan. Huffman codes fall into step within far fewer."""

Table = dict[int, int]
"""The symbol for each code, which is written with a leading one."""


@dataclass
class _Scan:
    components: list[int]
    blocks: list[tuple[Table, Table]]  # For each block of a unit, the tables of its first coefficient and of the rest.
    band: range  # The coefficients that it holds.
    refines: bool
    is_sequential: bool
    interval: int  # Units between two restart markers, or 0.
    most_units: int
    start: int
    end: int


class _Ended(Exception):
    pass


@dataclass
class _Bits:
    data: bytes
    position: int = 0
    unit_start: int = 0
    is_hurried: bool = False
    repeated: bytearray = field(default_factory=bytearray)
    _buffer: int = 0
    _count: int = 0

    def _load(self, count: int) -> None:
        for _ in range(count):
            is_at_end = self.position == len(self.data)
            if is_at_end and self.unit_start == self.position:
                raise _Ended
            self.position = (self.unit_start if is_at_end else self.position) + 1
            byte = self.data[self.position - 1]
            if is_at_end or self.repeated:
                self.repeated.append(byte)
            self._buffer, self._count = (self._buffer & (1 << self._count) - 1) << 8 | byte, self._count + 8

    def _prepare(self, needed: int) -> None:
        if self.is_hurried and self._count <= 16:
            self._load(_GULP)
        elif self._count < needed:
            self._load((64 - self._count) // 8)

    def _next(self, count: int) -> int:
        if self._count < count:
            self._prepare(count)
        self._count -= count
        return self._buffer >> self._count & (1 << count) - 1

    def take(self, count: int) -> int:
        if count:
            self._prepare(count)
        return self._next(count)

    def symbol(self, table: Table) -> int:
        """Eight bits are looked up at once, and then nine. A code that the table lacks takes 17, and means 0."""
        self._prepare(8)
        ahead = 1 << 8 | self._buffer >> self._count - 8 & 0xFF
        for length in range(1, 9):
            if (code := ahead >> 8 - length) in table:
                self._count -= length
                return table[code]
        code = 1 << 9 | self._next(9)
        while code not in table and code < 1 << 17:
            code = code << 1 | self._next(1)
        return table.get(code, 0)


@dataclass
class _Walk:
    """Passes over the blocks of one interval of a scan."""

    scan: _Scan
    bits: _Bits
    empty_blocks: int = 0  # How many more have no new coefficient.

    def unit(self, nonzero: set[int]) -> None:
        """`nonzero` has the coefficients that earlier scans gave this block, and gains the new ones."""
        scan, bits = self.scan, self.bits
        for first, rest in scan.blocks:
            if 0 in scan.band:
                bits.take(1 if scan.refines else bits.symbol(first))
            if scan.band.stop > 1:
                (self._refine if scan.refines else self._coefficients)(rest, nonzero)

    def _run(self, table: Table) -> tuple[int, int] | None:
        """A number of zeros and the size of the coefficient after them, or None if the block has no more."""
        if not self.empty_blocks:
            zeros, size = divmod(self.bits.symbol(table), 16)
            if size or zeros == 15:
                return zeros, size
            self.empty_blocks = 1 if self.scan.is_sequential else (1 << zeros) + self.bits.take(zeros)
        self.empty_blocks -= 1
        return None

    def _coefficients(self, table: Table, nonzero: set[int]) -> None:
        k = max(self.scan.band.start, 1)
        while k < self.scan.band.stop and (run := self._run(table)):
            zeros, size = run
            k += zeros + 1
            if size:
                self.bits.take(size)
                nonzero.add(k - 1)

    def _refine(self, table: Table, nonzero: set[int]) -> None:
        """Each coefficient that is not zero has one more bit, which follows the run that passes it."""
        k, stop = self.scan.band.start, self.scan.band.stop
        while k < stop:
            zeros, size = self._run(table) or (stop, 0)
            self.bits.take(min(size, 1))
            while k < stop and (zeros or k in nonzero):
                self.bits.take(k in nonzero)
                k, zeros = k + 1, zeros - (k not in nonzero)
            if size:
                nonzero.add(k)
            k += 1


def _tables(body: bytes) -> Iterator[tuple[int, Table]]:
    while body:
        counts, symbols, code = body[1:17], iter(body[17:]), 1
        table: Table = {}
        for count in counts:
            table.update(zip(range(2 * code, 2 * code + count), symbols))
            code = 2 * code + count
        yield body[0], table
        body = body[17 + sum(counts) :]


def _scans(data: bytes) -> Iterator[_Scan]:
    tables: dict[int, Table] = defaultdict(dict)
    samplings: dict[int, int] = {}
    position, interval, most_units, is_sequential = 0, 0, 0, True
    while (segment := _SEGMENT.search(data, position)) and (
        position := segment.start(2) + max(int.from_bytes(segment[2]), 2)
    ) <= len(data):
        marker, body = segment[1][0], data[segment.end() : position]
        if marker in (*_SEQUENTIAL, _PROGRESSIVE):
            samplings = {name: (factors >> 4) * (factors & 15) for name, factors in zip(body[6::3], body[7::3])}
            most_units = (int.from_bytes(body[1:3]) // 8 + 1) * (int.from_bytes(body[3:5]) // 8 + 1)
            is_sequential = marker != _PROGRESSIVE
        elif marker == _TABLES:
            tables.update(_tables(body))
        elif marker == _INTERVAL:
            interval = int.from_bytes(body)
        elif marker == _SCAN:
            names, choices = list(body[1:-3:2]), body[2:-3:2]
            if not names or not samplings.keys() >= {*names}:
                raise ValueError("the JPEG is cut short, and only one with Huffman codes can be recovered")
            pairs = [(tables[choice >> 4], tables[16 | choice & 15]) for choice in choices]
            blocks = [pair for name, pair in zip(names, pairs) for _ in range(samplings[name] if names[1:] else 1)]
            band, refines = (range(64), False) if is_sequential else (range(body[-3], body[-2] + 1), body[-1] > 15)
            start, position = position, next(_END_OF_SCAN.finditer(data, position)).start()
            yield _Scan(names, blocks, band, refines, is_sequential, interval, most_units, start, position)


def _repeated(scan: _Scan, raw: bytes, first_unit: int, nonzero: dict[int, set[int]]) -> bytes:
    """The bytes that are given again after `raw`, which is one interval of the scan."""
    bits = _Bits(raw.replace(b"\xff\0", b"\xff"))
    hurried = raw[: max(len(raw) - _PLENTY * len(scan.blocks), 0)] if scan.is_sequential and not scan.interval else b""
    last_hurried = len(hurried) - hurried.count(0xFF) if hurried else -1
    bits.position = max(last_hurried - _LEAD, 0) // _GULP * _GULP
    walk = _Walk(scan, bits)
    with suppress(_Ended):
        for unit in range(first_unit, min(first_unit + (scan.interval or scan.most_units), scan.most_units)):
            bits.unit_start, bits.is_hurried = bits.position, bits.position <= last_hurried
            walk.unit(nonzero[unit])
    return bytes(bits.repeated).replace(b"\xff", b"\xff\0")


def continued(data: bytes) -> bytes:
    """The bytes that libjpeg is given before it is told that the file has ended."""
    scans = list(_scans(data))
    if not scans or (last := scans[-1]).end < len(data) or data.endswith(b"\xff"):
        return data
    nonzero: dict[int, set[int]] = defaultdict(set)
    for scan in scans:
        if last.refines and scan.band.start and scan.components == last.components and scan is not last:
            for number, raw in enumerate(_RESTART.split(data[scan.start : scan.end])):
                _repeated(scan, raw + bytes(8), number * scan.interval, nonzero)  # With room to read ahead.
    *whole, cut = _RESTART.split(data[last.start :])
    return data + _repeated(last, cut, len(whole) * last.interval, nonzero)
