"""`tf.python_io`: TFRecord files, outside any graph."""

import os
from collections.abc import Iterator
from typing import Any

from tflower.runtime.formats.records import RecordFollower, RecordWriter
from tflower.runtime.formats.tensors import as_bytes

__all__ = ["TFRecordCompressionType", "TFRecordOptions", "TFRecordWriter", "tf_record_iterator"]


class TFRecordCompressionType:
    NONE, ZLIB, GZIP = range(3)


class TFRecordOptions:
    """`compression_type` is "GZIP", "ZLIB", "" or a `TFRecordCompressionType`.

    The rest tunes zlib. The sizes of its buffers and window and its way of flushing do not show in the records.
    """

    def __init__(
        self,
        compression_type: Any = None,
        flush_mode: int | None = None,
        input_buffer_size: int | None = None,
        output_buffer_size: int | None = None,
        window_bits: int | None = None,
        compression_level: int | None = None,
        compression_method: int | None = None,
        mem_level: int | None = None,
        compression_strategy: int | None = None,
    ) -> None:
        self.get_compression_type_string(compression_type)
        self.compression_type, self.flush_mode, self.window_bits = compression_type, flush_mode, window_bits
        self.input_buffer_size, self.output_buffer_size = input_buffer_size, output_buffer_size
        self.compression_level, self.compression_method = compression_level, compression_method
        self.mem_level, self.compression_strategy = mem_level, compression_strategy

    @staticmethod
    def get_compression_type_string(options: Any) -> str:
        name = compression_name(options)
        if name not in _NAMES:
            raise ValueError(f"Not a valid compression_type: {name!r}")
        return str(name)


_NAMES = ("", "ZLIB", "GZIP")
_ZLIB_NAMES = {"compression_level": "level", "mem_level": "memLevel", "compression_strategy": "strategy"}


def compression_name(options: Any) -> Any:
    """The string for any spelling of a compression. A tensor stays as it is."""
    kind = getattr(options, "compression_type", options)
    if isinstance(kind, int) and 0 <= kind < len(_NAMES):
        return _NAMES[kind]
    return "" if kind is None else kind


class TFRecordWriter(RecordWriter):
    def __init__(self, path: Any, options: Any = None) -> None:
        tuning = {
            key: value for name, key in _ZLIB_NAMES.items() if (value := getattr(options, name, None)) is not None
        }
        super().__init__(os.fsdecode(path), TFRecordOptions.get_compression_type_string(options), **tuning)

    def write(self, record: bytes | str) -> None:
        if not isinstance(record, bytes | str):
            raise TypeError(f"A record must be bytes, not {type(record).__name__}. Serialize it first")
        super().write(as_bytes(record))


def tf_record_iterator(path: Any, options: Any = None) -> Iterator[bytes]:
    return RecordFollower(os.fsdecode(path), TFRecordOptions.get_compression_type_string(options))
