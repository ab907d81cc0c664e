"""TFRecord files.

A record is its length in 8 bytes, the checksum of those, the data, and the checksum of the data. Compression, where
there is any, is of the whole file.
"""

import os
import struct
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO, Self

from tflower.runtime.errors import DataLossError, FailedPreconditionError, InvalidArgumentError
from tflower.runtime.formats.checksums import masked_crc32c
from tflower.runtime.os.files import FilePath, open_file, translate_os_errors

_HEADER = struct.Struct("<8sI")
FRAME_SIZE = _HEADER.size + 4
WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}  # This is how zlib is told the framing.
_LARGEST_READ = 1 << 26
_COMPRESSED_READ = 1 << 14
_PLAIN_READ = 1 << 16


def _window_bits(compression: str | None) -> int | None:
    if compression and compression not in WINDOW_BITS:
        raise InvalidArgumentError(f"'{compression}' is not a kind of compression; use 'GZIP', 'ZLIB' or ''")
    return WINDOW_BITS.get(compression or "")


class _Inflater:
    """Reads a compressed file. Unlike `gzip`, it hands over everything that precedes a fault before it fails."""

    def __init__(self, file: BinaryIO, window_bits: int) -> None:
        self._chunks = inflate(file, window_bits)
        self._buffer = bytearray()

    def read(self, size: int) -> bytes:
        with suppress(EOFError):  # The file of a writer that has flushed and not closed has no end yet.
            while len(self._buffer) < size and (chunk := next(self._chunks, None)) is not None:
                self._buffer += chunk
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data


def inflate(file: BinaryIO, window_bits: int) -> Generator[bytes, None, None]:
    """The pieces of a compressed file. Damage is a `zlib.error`, and a missing end an EOFError."""
    compressed = file.read(_COMPRESSED_READ)
    while compressed:  # Compressed files may be joined end to end.
        stream = zlib.decompressobj(window_bits)
        while not stream.eof:
            if not compressed:
                raise EOFError("the stream is cut short")
            before = stream.copy()
            try:
                yield stream.decompress(compressed)
            except zlib.error:
                with suppress(zlib.error):
                    yield from (before.decompress(bytes([byte])) for byte in compressed)
                raise
            compressed = stream.unused_data or file.read(_COMPRESSED_READ)


def read_records(path: FilePath, compression: str | None = None, start: int = 0) -> Generator[bytes, None, None]:
    """The records from the offset `start` on. A damaged or cut one is a DataLossError, raised after the good ones."""
    window_bits = _window_bits(compression)
    offset = start if window_bits is None else 0

    def loss(fault: str) -> DataLossError:
        return DataLossError(f"The record at offset {offset} of '{os.fspath(path)}' is {fault}")

    with translate_os_errors("read", path), open_file(path) as file:
        read = file.read if window_bits is None else _Inflater(file, window_bits).read
        if offset:
            file.seek(offset)
        try:
            while header := read(_HEADER.size):
                if len(header) < _HEADER.size:
                    raise loss("cut short")
                length_bytes, checksum = _HEADER.unpack(header)
                if masked_crc32c(length_bytes) != checksum:
                    raise loss(f"damaged: its length fails the checksum{_compression_hint(header, offset)}")
                length = int.from_bytes(length_bytes, "little")
                data = read(length) if length <= _LARGEST_READ else _read_in_parts(read, length)
                footer = read(4)
                if len(footer) < 4:
                    raise loss("cut short")
                if masked_crc32c(data) != int.from_bytes(footer, "little"):
                    raise loss("damaged: its data fails the checksum")
                if offset >= start:
                    yield data
                offset += FRAME_SIZE + length
        except zlib.error as error:
            raise loss(f"not valid {compression} data: {error}") from None


class RecordFollower(Iterator[bytes]):
    """The records of a file that may grow. After its end, or a record that is not whole yet, it can go on."""

    def __init__(self, path: FilePath, compression: str | None = None) -> None:
        open_file(path).close()  # A missing file is an error now.
        self._open = partial(read_records, path, compression)
        self._records: Iterator[bytes] | None = None
        self._offset = 0

    def __next__(self) -> bytes:
        records, self._records = self._records or self._open(self._offset), None
        record = next(records)
        self._records, self._offset = records, self._offset + FRAME_SIZE + len(record)
        return record


def read_chunks(path: FilePath, compression: str | None = None) -> Generator[bytes, None, None]:
    """The bytes of any file, a piece at a time."""
    window_bits, offset = _window_bits(compression), 0
    with translate_os_errors("read", path), open_file(path) as file:
        read = partial(getattr(file, "read1", file.read), _PLAIN_READ)  # A pipe gives what it has.
        try:
            for chunk in iter(read, b"") if window_bits is None else inflate(file, window_bits):
                offset += len(chunk)
                yield chunk
        except (zlib.error, EOFError) as error:
            raise DataLossError(f"'{os.fspath(path)}' is not valid {compression} at offset {offset}: {error}") from None


def frame(record: bytes) -> bytes:
    """A record as it stands in a file."""
    length = len(record).to_bytes(8, "little")
    return _HEADER.pack(length, masked_crc32c(length)) + record + masked_crc32c(record).to_bytes(4, "little")


def _read_in_parts(read: Callable[[int], bytes], length: int) -> bytes:
    """A file's `read` allocates what is asked for, and the length is only what the file claims."""
    parts = []
    while length and (part := read(min(length, _LARGEST_READ))):
        parts.append(part)
        length -= len(part)
    return b"".join(parts)


def _compression_hint(header: bytes, offset: int) -> str:
    compression = {b"\x1f\x8b": "GZIP", b"\x78\x01": "ZLIB", b"\x78\x9c": "ZLIB", b"\x78\xda": "ZLIB"}.get(header[:2])
    return f"; the file seems to need the compression '{compression}'" if compression and offset == 0 else ""


class RecordWriter:
    """Writes records in place as they come, so that a reader such as TensorBoard can follow the file."""

    _is_open = False

    def __init__(self, path: FilePath, compression: str | None = None, **tuning: Any) -> None:
        """`tuning` has arguments for `zlib.compressobj`."""
        window_bits = _window_bits(compression)
        self.path = os.fspath(path)
        self._compressor = None if window_bits is None else zlib.compressobj(wbits=window_bits, **tuning)
        self._file = open_file(path, "wb")
        self._is_open = True

    def write(self, record: bytes) -> None:
        framed = frame(record)
        self._require_open()
        with translate_os_errors("write", self.path):
            self._file.write(self._compressor.compress(framed) if self._compressor else framed)

    def flush(self) -> None:
        """Makes the records so far visible to readers."""
        self._require_open()
        with translate_os_errors("write", self.path):
            if self._compressor:
                self._file.write(self._compressor.flush(zlib.Z_SYNC_FLUSH))
            self._file.flush()

    def close(self) -> None:
        was_open, self._is_open = self._is_open, False
        if was_open:
            with translate_os_errors("write", self.path), self._file:
                if self._compressor:
                    self._file.write(self._compressor.flush())

    def _require_open(self) -> None:
        if not self._is_open:
            raise FailedPreconditionError(f"The writer of '{self.path}' has been closed")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        # TensorFlow 1 programs often never close a writer, and a compressed file would lack its end.
        self.close()
