"""`tf.compat`: text and bytes. `tf.compat.v1` is `tf` itself."""

import numbers
import os
import sys
from typing import Any

from tflower.v1.framework.graphs import dimension_at_index, dimension_value
from tflower.v1.framework.namespaces import on_first_use

__all__ = [
    "as_bytes", "as_str", "as_str_any", "as_text", "bytes_or_text_types", "dimension_at_index", "dimension_value",
    "forward_compatible", "integral_types", "path_to_str", "real_types", "v1",
]  # fmt: skip


def as_bytes(bytes_or_text: bytes | bytearray | str, encoding: str = "utf-8") -> bytes:
    if not isinstance(bytes_or_text, bytes | bytearray | str):
        raise TypeError(f"Expected binary or unicode string, got {bytes_or_text!r}")
    return bytes_or_text.encode(encoding) if isinstance(bytes_or_text, str) else bytes(bytes_or_text)


def as_text(bytes_or_text: bytes | str, encoding: str = "utf-8") -> str:
    return bytes_or_text if isinstance(bytes_or_text, str) else as_bytes(bytes_or_text).decode(encoding)


def as_str_any(value: Any) -> str:
    return as_text(value) if isinstance(value, bytes) else str(value)


def forward_compatible(year: int, month: int, day: int) -> bool:
    """Whether TensorFlow 1.15 counts on what was added by that day."""
    return (year, month, day) < (2019, 8, 21)


as_str, path_to_str = as_text, os.fspath
bytes_or_text_types, integral_types, real_types = (bytes, str), (numbers.Integral,), (numbers.Real,)
v1 = sys.modules["tflower.v1"]
__getattr__ = on_first_use(__name__, {"v2": "alias.version_2:TOP"})
