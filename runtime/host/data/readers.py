"""The formats of input files, read by a dataset or by a reader that takes the files' names from a queue."""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.errors import DataLossError, InvalidArgumentError, OpError
from tflower.runtime.formats import records
from tflower.runtime.formats.delimited import csv_records
from tflower.runtime.host.common.operands import (
    as_bytes,
    as_text,
    opened,
    scalar,
    vector,
)
from tflower.runtime.host.common.table import Host, handle, host_op
from tflower.runtime.host.data.queues import Queue
from tflower.runtime.host.data.streams import Dataset, Stream, dataset_op
from tflower.runtime.os import files

Records = Iterator[tuple[int | None, bytes]]
"""A file's records, each with the number that tells it from the others."""


def _tf_records(path: str, compression: str, start: int = 0) -> Records:
    offset = start
    for record in records.read_records(path, compression, start):
        yield offset, record
        offset += records.FRAME_SIZE + len(record)


def _lines(path: str, compression: str) -> Iterator[bytes]:
    """TensorFlow drops a carriage return wherever it stands."""
    begun: list[bytes] = []
    for chunk in records.read_chunks(path, compression):
        *ended, rest = chunk.replace(b"\r", b"").split(b"\n")
        if ended:
            ended[0], begun = b"".join([*begun, ended[0]]), []
            yield from ended
        begun.append(rest)
    if last := b"".join(begun):
        yield last


def _text_lines(path: str, compression: str = "", skipped: int = 0) -> Records:
    return (line for line in enumerate(_lines(path, compression), 1) if line[0] > skipped)


def _csv_records(path: str, compression: str, delimiter: str, has_quotes: bool, has_header: bool) -> Records:
    """A blank line is one empty field, which DecodeCSV sees only if it is quoted."""
    found = csv_records(records.read_chunks(path, compression), as_bytes(delimiter), has_quotes)
    if has_header and next(found, None) is None:
        raise InvalidArgumentError(f"Can't read header of file '{path}': it is empty")
    return enumerate(record or b'""' * has_quotes for record in found)


def _fixed_records(
    path: str, compression: str, header: int, size: int, footer: int, hop: int = 0, is_strict: bool = False
) -> Records:
    """A reader passes over a last record that is cut short, but for a dataset that `is_strict` it is an error."""
    buffer, start, number, hop = bytearray(), header, 0, hop or size
    for chunk in records.read_chunks(path, compression):
        buffer += chunk
        while start + size + footer <= len(buffer):
            yield number, bytes(buffer[start : start + size])
            start, number = start + hop, number + 1
        used = min(start, len(buffer))
        del buffer[:used]
        start -= used
    if is_strict and len(buffer) != start + footer:
        raise DataLossError(f"The record at offset {header + number * size} of '{path}' is cut short")


_FORMATS: dict[str, Callable[..., Records]] = {
    "TFRecord": _tf_records,
    "TextLine": _text_lines,
    "Csv": _csv_records,
    "FixedLengthRecord": _fixed_records,
    "WholeFile": lambda path: iter([(None, files.read_bytes(path))]),
    "Identity": lambda path: iter([(None, as_bytes(path))]),
}


@dataset_op("FileDataset")
def file_dataset(host: Host, names: Array, compression: Array, *layout: Array, format: str, **settings: Any) -> Dataset:
    """A fault ends its file, and the next file follows.

    `layout` is the sizes of fixed-length records, or else the offset at which each file starts.
    """
    if names.ndim > 1:
        raise InvalidArgumentError(f"'filenames' must be a scalar or a vector, but has the shape {list(names.shape)}")
    paths = list(map(as_text, names.flat))
    read = partial(_FORMATS[format], compression=as_text(scalar(compression, "compression_type")), **settings)
    reads = [read] * len(paths)
    if format == "FixedLengthRecord":
        header, size, footer = map(scalar, layout, ("header_bytes", "record_bytes", "footer_bytes"), (0, 1, 0))
        reads = [partial(read, header=header, size=size, footer=footer, is_strict=True)] * len(paths)
    elif layout and layout[0].size:
        reads = [partial(read, start=start) for start in layout[0].ravel().tolist()]
        if len(reads) != len(paths):
            raise InvalidArgumentError(f"There are {len(reads)} byte offsets for {len(paths)} files")

    def stream() -> Stream:
        for path, read_one in zip(paths, reads):
            try:
                for _, record in read_one(path):
                    yield (np.array(record, object),)
            except OpError as error:
                yield error

    return stream


class Reader:
    def __init__(self, read: Callable[[str], Records]) -> None:
        self._read, self._lock = read, threading.Lock()
        self.reset()

    def reset(self) -> None:
        with self._lock:
            self.produced = self.completed = 0
            self._name = b""
            self._records: Records | None = None
            self._fault: OpError | None = None

    def read(self, queue: Queue, most: int) -> list[tuple[bytes, bytes]]:
        """Keys and values, all from one file. A fault waits until the records before it have been handed over."""
        found: list[tuple[bytes, bytes]] = []
        with self._lock:
            while not found and most:
                if self._fault:
                    fault, self._fault = self._fault, None
                    raise fault
                records = self._records = self._records or self._open(queue)
                try:
                    for number, record in records:
                        found.append((self._name if number is None else b"%s:%d" % (self._name, number), record))
                        if len(found) == most:
                            break
                except OpError as error:
                    self._fault = error
                if len(found) < most:
                    self._records, self.completed = None, self.completed + 1
            self.produced += len(found)
        return found

    def _open(self, queue: Queue) -> Records:
        (element,) = queue.take(1)
        if len(element) != 1 or element[0].size != 1 or not isinstance(element[0].item(), bytes):
            raise InvalidArgumentError(f"A reader's queue must hold single strings, and '{queue.name}' does not")
        self._name = element[0].item()
        return self._read(as_text(self._name))


@host_op("Reader")
def open_reader(host: Host, *, name: str, format: str, **settings: Any) -> Array:
    return handle(host.resource(f"reader:{name}", lambda: Reader(partial(_FORMATS[format], **settings))))


@host_op("ReaderRead")
def read(host: Host, reader: Array, queue: Array) -> tuple[Array, ...]:
    return tuple(map(handle, opened(reader, Reader).read(opened(queue, Queue), 1)[0]))


@host_op("ReaderReadUpTo")
def read_up_to(host: Host, reader: Array, queue: Array, count: Array) -> tuple[Array, Array]:
    found = opened(reader, Reader).read(opened(queue, Queue), scalar(count, "num_records", 0))
    return vector(key for key, _ in found), vector(value for _, value in found)


@host_op("ReaderCount")
def count(host: Host, reader: Array, *, of: str) -> Array:
    return np.array(getattr(opened(reader, Reader), of), np.int64)


@host_op("ReaderReset")
def reset(host: Host, reader: Array) -> None:
    opened(reader, Reader).reset()
