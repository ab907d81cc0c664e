"""`tf.python_io`: TFRecord files, outside any graph."""

import os
from collections.abc import Iterator
from typing import Any

from tflower.runtime.formats.records import RecordWriter, read_records
from tflower.runtime.formats.tensors import as_bytes

__all__ = ["TFRecordCompressionType", "TFRecordOptions", "TFRecordWriter", "tf_record_iterator"]


class TFRecordCompressionType:
    NONE, ZLIB, GZIP = range(3)


class TFRecordOptions:
    """`compression_type` is "GZIP", "ZLIB", "" or a `TFRecordCompressionType`."""

    def __init__(self, compression_type: Any = None) -> None:
        self.compression_type = compression_type
        self.get_compression_type_string(compression_type)

    @staticmethod
    def get_compression_type_string(options: Any) -> str:
        name = compression_name(options)
        if name not in _NAMES:
            raise ValueError(f"Not a valid compression_type: {name!r}")
        return str(name)


_NAMES = ("", "ZLIB", "GZIP")


def compression_name(options: Any) -> Any:
    """The string for any spelling of a compression. A tensor stays as it is."""
    kind = getattr(options, "compression_type", options)
    if isinstance(kind, int) and 0 <= kind < len(_NAMES):
        return _NAMES[kind]
    return "" if kind is None else kind


class TFRecordWriter(RecordWriter):
    def __init__(self, path: Any, options: Any = None) -> None:
        super().__init__(os.fsdecode(path), TFRecordOptions.get_compression_type_string(options))

    def write(self, record: bytes | str) -> None:
        if not isinstance(record, bytes | str):
            raise TypeError(f"A record must be bytes, not {type(record).__name__}. Serialize it first")
        super().write(as_bytes(record))


def tf_record_iterator(path: Any, options: Any = None) -> Iterator[bytes]:
    return read_records(os.fsdecode(path), TFRecordOptions.get_compression_type_string(options))
