"""Reading strings: their bytes, and the runs of bytes of one kind. A byte outside a string reads as zero."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common.imperative import Locals, as_index, item, repeat
from tflower.runtime import dtypes


def encoded(attribute: str) -> bytes:
    return attribute.encode("utf-8", "surrogateescape")


def text(attribute: str) -> Value:
    return core.constant(encoded(attribute), dtypes.string)


def one_of(value: str, what: str, *choices: str) -> str:
    core.require(value in choices, "{} must be one of {}, not '{}'", what, repr(choices), value)
    return value


def byte(string: Value, position: Dim) -> Value:
    """As an i64."""
    return as_index(core.string_word(string, position))


def bytes_of(string: Value) -> Value:
    return core.from_string(string, [core.string_size(string)])


def between(string: Value, start: Dim, stop: Dim) -> Value:
    return core.substring(string, start, stop - start)


def after(string: Value, start: Dim) -> Value:
    return core.substring(string, start, core.string_size(string))


def are_equal(first: Value, second: Value) -> Value:
    return core.equal(core.string_compare(first, second), 0)


def is_empty(string: Value) -> Value:
    return core.equal(core.string_size(string), 0)


def is_any(code: Value, characters: str) -> Value:
    """`code` is a byte."""
    if len(characters) > 2:
        return item(core.constant(np.array([chr(code) in characters for code in range(256)])), code)
    return reduce(core.bitwise_or, (core.equal(code, ord(character)) for character in characters))


def is_within(code: Value, low: int, high: int) -> Value:
    return core.convert(code - low, dtypes.uint64) <= high - low


def is_space(code: Value) -> Value:
    return core.equal(code, ord(" ")) | is_within(code, ord("\t"), ord("\r"))


def is_continuation(code: Value) -> Value:
    """Whether a byte of UTF-8 is other than the first of its character."""
    return core.equal(code & 0xC0, 0x80)


def skip(string: Value, start: Dim, passes: Callable[[Value], Value]) -> Value:
    """The first position from `start` on whose byte does not pass, or else the string's end."""
    at, size = Locals(position=start), core.string_size(string)
    with repeat(lambda: (at.position < size) & passes(byte(string, at.position))):
        at.position += 1
    return at.position


def skip_back(string: Value, stop: Dim, passes: Callable[[Value], Value]) -> Value:
    """Where the run of bytes that pass, and that ends at `stop`, starts."""
    at = Locals(position=stop)
    with repeat(lambda: (at.position > 0) & passes(byte(string, at.position - 1))):
        at.position -= 1
    return at.position


def stripped(string: Value) -> Value:
    return between(string, skip(string, 0, is_space), skip_back(string, core.string_size(string), is_space))


def find(string: Value, part: Value, start: Dim) -> Value:
    """Where `part`, which is not empty, next occurs; or else the string's end."""
    size, length, first = core.string_size(string), core.string_size(part), byte(part, 0)
    at = Locals(position=start - 1, is_found=False)
    with repeat(lambda: ~at.is_found):
        at.position = place = skip(string, at.position + 1, lambda code: core.not_equal(code, first))
        at.is_found = (place >= size) | core.cond(
            length > 1, lambda: [are_equal(core.substring(string, place, length), part)], lambda: [core.constant(True)]
        )[0]
    return at.position
