"""Strings, which are bytes. No primitive reads outside one, so a parser that is written with them cannot either."""

from collections.abc import Iterable

from tflower.compiler.core import primitives as p
from tflower.compiler.core.elementwise import broadcast_all, convert
from tflower.compiler.core.emission import constant, emit
from tflower.compiler.ir.nodes import Dim, Value
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType


def _each(primitive: p.Primitive, dtype: DType, *operands: Value) -> Value:
    values = broadcast_all(*operands)
    return emit(primitive, values, dtype, values[0].shape)


def _index(number: Dim) -> Value:
    return constant(number) if isinstance(number, int) else convert(number, dtypes.int64)


def string_size(string: Value) -> Value:
    return _each(p.STRING_SIZE, dtypes.int64, string)


def string_word(string: Value, start: Dim, dtype: DType = dtypes.uint8) -> Value:
    """The little-endian unsigned integer whose first byte is at `start`. Bytes outside the string are zero."""
    return _each(p.STRING_WORD, dtype, string, _index(start))


def substring(string: Value, start: Dim, size: Dim) -> Value:
    """`start` is clamped to the string, and `size` to what is left. No byte is copied."""
    return _each(p.SUBSTRING, dtypes.string, string, _index(start), _index(size))


def string_compare(first: Value, second: Value) -> Value:
    """-1, 0 or 1, as int32."""
    return _each(p.STRING_COMPARE, dtypes.int32, first, second)


def to_string(x: Value) -> Value:
    """One string of all the bytes of `x`, which holds numbers or strings.

    Its memory is held until the run ends. So make the bytes of a whole tensor at once, and take substrings of that.
    """
    return emit(p.TO_STRING, [x], dtypes.string, ())


def from_string(string: Value, shape: Iterable[Dim], dtype: DType = dtypes.uint8) -> Value:
    """The numbers whose bytes are those of one string, which is cut or filled up with zeros to fit."""
    return emit(p.FROM_STRING, [string], dtype, shape)
