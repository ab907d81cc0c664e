"""Readers, which take file names from a queue."""

from typing import Any

from tflower.compiler.frontend.graph import (
    Operation,
    Tensor,
    build,
)
from tflower.v1.framework.wrapping import apply
from tflower.v1.io.python_io import TFRecordOptions

__all__ = [
    "FixedLengthRecordReader", "IdentityReader", "ReaderBase", "TFRecordReader", "TextLineReader", "WholeFileReader",
]  # fmt: skip


class ReaderBase:
    """Reads the records of one file after another. Each has a key that tells where it is from."""

    def __init__(self, reader_ref: Tensor, supports_serialize: bool = False) -> None:
        self.reader_ref, self.supports_serialize = reader_ref, supports_serialize

    def read(self, queue: Any, name: str | None = None) -> Any:
        return build("ReaderReadV2", self.reader_ref, getattr(queue, "queue_ref", queue), name=name)

    def read_up_to(self, queue: Any, num_records: Any, name: str | None = None) -> Any:
        return build("ReaderReadUpToV2", self.reader_ref, getattr(queue, "queue_ref", queue), num_records, name=name)

    def num_records_produced(self, name: str | None = None) -> Tensor:
        return apply("ReaderNumRecordsProducedV2", self.reader_ref, name=name)

    def num_work_units_completed(self, name: str | None = None) -> Tensor:
        return apply("ReaderNumWorkUnitsCompletedV2", self.reader_ref, name=name)

    def reset(self, name: str | None = None) -> Operation:
        resetting: Operation = build("ReaderResetV2", self.reader_ref, name=name)
        return resetting


class WholeFileReader(ReaderBase):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(apply("WholeFileReaderV2", name=name))


class IdentityReader(ReaderBase):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(apply("IdentityReaderV2", name=name))


class TextLineReader(ReaderBase):
    def __init__(self, skip_header_lines: int | None = None, name: str | None = None) -> None:
        super().__init__(apply("TextLineReaderV2", skip_header_lines=skip_header_lines, name=name))


class TFRecordReader(ReaderBase):
    def __init__(self, name: str | None = None, options: Any = None) -> None:
        compression = TFRecordOptions.get_compression_type_string(options)
        super().__init__(apply("TFRecordReaderV2", compression_type=compression, name=name))


class FixedLengthRecordReader(ReaderBase):
    def __init__(
        self,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        hop_bytes: int | None = None,
        name: str | None = None,
        encoding: str | None = None,
    ) -> None:
        layout = {"header_bytes": header_bytes, "footer_bytes": footer_bytes, "hop_bytes": hop_bytes}
        super().__init__(
            apply("FixedLengthRecordReaderV2", record_bytes=record_bytes, encoding=encoding, name=name, **layout)
        )
