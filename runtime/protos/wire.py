"""What TensorFlow's own encodings are made of: variable-length integers, counted bytes and bare elements."""

import numpy as np

from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import DataLossError


class Cursor:
    """A position in some bytes. Reading past their end is a DataLossError about `subject`."""

    def __init__(self, data: bytes, subject: str) -> None:
        self.data = data
        self.subject = subject
        self.position = 0

    @property
    def remaining(self) -> int:
        return len(self.data) - self.position

    def take(self, count: int) -> bytes:
        if count > self.remaining:
            raise DataLossError(f"{self.subject} is damaged: it ends in the middle of a value")
        self.position += count
        return self.data[self.position - count : self.position]

    def varint(self) -> int:
        value = 0
        for shift in range(0, 64, 7):
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << shift
            if value >> 64:
                break
            if byte < 0x80:
                return value
        raise DataLossError(f"{self.subject} is damaged: it holds a number of more than 64 bits")


def encode_varint(value: int) -> bytes:
    """Seven bits a byte, the lowest first; the top bit says that more follow."""
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def from_raw_bytes(content: bytes, dtype: DType) -> Array:
    """A vector over numeric elements as they lie in memory."""
    if dtype.is_bool:
        return np.not_equal(np.frombuffer(content, np.uint8), 0)  # Native code relies on a bool being 0 or 1.
    return np.frombuffer(content, dtype.numpy)


def split_strings(content: bytes, count: int) -> list[bytes]:
    """The elements in the `tensor_content` of a string tensor, which has all their lengths first."""
    cursor = Cursor(content, "A string tensor")
    lengths = [cursor.varint() for _ in range(count)]
    return [cursor.take(length) for length in lengths]
