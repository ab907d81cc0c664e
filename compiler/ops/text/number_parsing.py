"""Reading numbers. A float is the nearest to what the text says, however many digits that has."""

from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.imperative import Buffer, Locals, as_index, each, item, repeat, when
from tflower.compiler.ops.common.sharing import shared
from tflower.compiler.ops.common.strings.scanning import after, byte, is_any, is_within, skip, stripped
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.text.decimals import LAYOUTS, Decimal, Layout
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType

_LEAST_POWER, _GREATEST_POWER = -345, 310  # Beyond them, any 19 digits make zero or infinity.
_EXACT_POWERS = np.array([10**power for power in range(19)], np.float64)
_HUGE = 10**15
_SLACK = 10  # By how much 63 bits of a product of two truncated factors may fall short.


def _unsigned(x: Value) -> Value:
    return core.convert(x, dtypes.uint64)


def _is_digit(code: Value) -> Value:
    return is_within(code, ord("0"), ord("9"))


def _is_letter(code: Value, letter: str) -> Value:
    return core.equal(code | 0x20, ord(letter))


def _signed(string: Value) -> tuple[Value, Value]:
    """Whether it starts with a minus, and what follows the sign."""
    first = byte(string, 0)
    return is_any(first, "-"), after(string, as_index(is_any(first, "+-")))


def _integer(string: Value, dtype: DType) -> tuple[Value, Value]:
    is_negative, digits = _signed(string)
    at = Locals(position=0, total=core.constant(0, dtypes.uint64), fits=True)
    with repeat(lambda: _is_digit(byte(digits, at.position))):
        total = at.total * 10 + _unsigned(byte(digits, at.position) - ord("0"))
        at.fits &= (at.total <= (2**64 - 1) // 10) & (total >= at.total)
        at.total, at.position = total, at.position + 1
    is_whole = (at.position > 0) & core.equal(at.position, core.string_size(digits))
    is_in_range = at.total <= _unsigned(is_negative) + int(dtype.max)
    if dtype.is_unsigned:
        is_in_range &= ~is_negative
    return core.convert(core.select(is_negative, 0 - at.total, at.total), dtype), is_whole & at.fits & is_in_range


class _Numeral(NamedTuple):
    """A text of digits with a point somewhere, and an exponent."""

    digits: Value
    length: Value
    before_point: Value
    exponent: Value
    head: Value  # The leading digits, as a u64.
    dropped: Value  # How many digits follow those.
    is_inexact: Value  # Whether any of these is not zero.
    is_valid: Value

    def digit(self, power: Value) -> Value:
        place = self.exponent + self.before_point - 1 - power
        code = byte(self.digits, place + as_index(place >= self.before_point))
        return core.select((place >= 0) & (place < self.length), code - ord("0"), 0)


def _scan(digits: Value, is_hex: Value) -> _Numeral:
    base, full = (_unsigned(core.select(is_hex, *pair)) for pair in ((16, 10), (2**56, 10**18)))
    at = Locals(position=0, point=-1, head=core.constant(0, dtypes.uint64), dropped=0, is_inexact=False, goes_on=True)
    with repeat(lambda: at.goes_on):
        code = byte(digits, at.position)
        is_digit = _is_digit(code) | (is_hex & is_within(code | 0x20, ord("a"), ord("f")))
        with when(is_digit):
            digit, has_room = _unsigned((code & 15) + 9 * (code >> 6)), at.head < full
            at.head = core.select(has_room, at.head * base + digit, at.head)
            at.dropped += as_index(~has_room)
            at.is_inexact |= ~has_room & (digit > 0)
        with when(~is_digit):
            at.goes_on = is_any(code, ".") & (at.point < 0)
            at.point = core.select(at.goes_on, at.position, at.point)
        at.position += 1
    stop = at.position - 1
    count, tail = stop - as_index(at.point >= 0), Locals(exponent=0, is_valid=True)
    with when(stop < core.string_size(digits)):
        is_negative, rest = _signed(after(digits, stop + 1))
        read = Locals(position=0, total=0)
        with repeat(lambda: _is_digit(byte(rest, read.position))):
            read.total = core.minimum(read.total * 10 + byte(rest, read.position) - ord("0"), _HUGE)
            read.position += 1
        is_marked = core.equal(byte(digits, stop) | 0x20, core.select(is_hex, ord("p"), ord("e")))
        tail.is_valid = is_marked & (read.position > 0) & core.equal(read.position, core.string_size(rest))
        tail.exponent = core.select(is_negative, -read.total, read.total)
    before_point, is_valid = core.select(at.point < 0, count, at.point), tail.is_valid & (count > 0)
    return _Numeral(digits, count, before_point, tail.exponent, at.head, at.dropped, at.is_inexact, is_valid)


@cache
def _powers_of_ten() -> tuple[Array, Array]:
    """The leading 64 bits of each, and the power of two that they stand for."""
    powers = range(_LEAST_POWER, _GREATEST_POWER + 1)
    scales = [(10**q).bit_length() - 64 if q >= 0 else -(10**-q).bit_length() - 63 for q in powers]
    heads = [int(Fraction(10) ** q / Fraction(2) ** scale) for q, scale in zip(powers, scales)]
    return np.array(heads, np.uint64), np.array(scales, np.int16)


def _high_product(a: Value, b: Value) -> Value:
    (a0, a1), (b0, b1) = ((x & 0xFFFFFFFF, x >> 32) for x in (a, b))
    middle = a1 * b0 + ((a0 * b0) >> 32)
    return a1 * b1 + (middle >> 32) + ((a0 * b1 + (middle & 0xFFFFFFFF)) >> 32)


def _compare(numeral: _Numeral, exact: Decimal) -> Value:
    """A number with the sign of their difference."""
    first = numeral.exponent + numeral.before_point - 1
    at, last = Locals(power=core.maximum(first, exact.first), order=0), core.minimum(first - numeral.length, exact.last)
    with repeat(lambda: core.equal(at.order, 0) & (at.power >= last)):
        at.order, at.power = numeral.digit(at.power) - exact[at.power], at.power - 1
    return at.order


def _nearest(numeral: _Numeral, is_hex: Value, layout: Layout) -> Value:
    """The bits of a float. 63 bits of the number decide nearly always, as in Eisel and Lemire's method."""
    zeros, moved = core.popcount(~core.smear(numeral.head)), numeral.before_point - numeral.length + numeral.dropped
    row = core.clamp(numeral.exponent + moved, _LEAST_POWER, _GREATEST_POWER) - _LEAST_POWER
    factor, scale = (item(core.constant(table), row) for table in _powers_of_ten())
    head = numeral.head << zeros
    bits = as_index(core.select(is_hex, head | (_unsigned(numeral.is_inexact) << 1), _high_product(head, factor)) >> 1)
    power = core.select(is_hex, numeral.exponent + 4 * moved, as_index(scale) + 64) + 1 - as_index(zeros)
    unit = core.maximum(power + 62 + (bits >> 62) - layout.precision, layout.least)
    spare = unit - power
    vanishes = (spare > 63) | core.equal(numeral.head, 0)
    whole = bits >> spare
    found = Locals(excess=bits - (whole << spare) - (1 << (spare - 1)))
    field = core.minimum(unit - layout.least, layout.infinity >> (layout.precision - 1))
    is_finite = field < (layout.infinity >> (layout.precision - 1)) - 1
    with when(is_within(found.excess, -_SLACK, 0) & ~is_hex & ~vanishes & is_finite):
        found.excess = _compare(numeral, Decimal(2 * whole + 1, unit - 1))
    rounded = whole + as_index(found.excess + (whole & 1) > 0)
    return core.select(
        vanishes, 0, core.select(is_finite, (field << (layout.precision - 1)) + rounded, layout.infinity)
    )


def _spells(string: Value, word: bytes) -> Value:
    """Whether it starts with up to eight letters, in either case."""
    letters = core.string_word(core.substring(string, 0, len(word)), 0, dtypes.uint64)
    return core.equal(letters | int.from_bytes(b" " * len(word), "little"), int.from_bytes(word, "little"))


def _is_word_character(code: Value) -> Value:
    return _is_digit(code) | is_within(code | 0x20, ord("a"), ord("z")) | is_any(code, "_")


def _float(string: Value, dtype: DType) -> tuple[Value, Value]:
    layout, (is_negative, body) = LAYOUTS[dtype], _signed(string)
    is_hex = is_any(byte(body, 0), "0") & _is_letter(byte(body, 1), "x")
    numeral = _scan(after(body, 2 * as_index(is_hex)), is_hex)
    found = Locals(bits=_nearest(numeral, is_hex, layout), is_valid=numeral.is_valid)
    with when(~numeral.is_valid):
        size = core.string_size(body)
        is_bare = core.equal(size, 3)
        is_infinite = (_spells(body, b"inf") & is_bare) | (_spells(body, b"infinity") & core.equal(size, 8))
        is_bracketed = is_any(byte(body, 3), "(") & is_any(byte(body, size - 1), ")")
        has_payload = is_bracketed & core.equal(skip(body, 4, _is_word_character), size - 1)
        found.is_valid = is_infinite | (_spells(body, b"nan") & (is_bare | has_payload))
        found.bits = core.select(is_infinite, layout.infinity, layout.infinity | 1 << (layout.precision - 2))
    bits = found.bits | (as_index(is_negative) << (8 * dtype.size - 1))
    return core.bitcast(core.convert(bits, layout.bits), dtype), found.is_valid


def _plain_decimal(string: Value, dtype: DType) -> tuple[Value, Value]:
    """The number, if it is a few digits and a point, which one division rounds rightly; and whether it is."""
    is_negative, size = is_any(byte(string, 0), "-"), core.string_size(string)
    at = Locals(position=as_index(is_negative), whole=0)

    def read_digits() -> Value:
        start = at.position
        with repeat(lambda: _is_digit(byte(string, at.position))):
            at.whole, at.position = at.whole * 10 + byte(string, at.position) - ord("0"), at.position + 1
        return at.position - start

    before = read_digits()
    at.position += as_index(is_any(byte(string, at.position), "."))
    behind = read_digits()
    quotient = core.convert(at.whole, dtypes.float64) / item(core.constant(_EXACT_POWERS), behind)
    is_plain = core.equal(at.position, size) & is_within(before + behind, 1, 15 if dtype.size == 8 else 18)
    if dtype.size == 4:  # The double may be off by two of its last bits, and is rounded again.
        is_plain &= ~is_within(core.bitcast(quotient, dtypes.int64) & (2**29 - 1), 2**28 - 4, 2**28 + 4)
    return core.convert(core.select(is_negative, -quotient, quotient), dtype), is_plain


def _require_readable(dtype: DType) -> None:
    core.require(dtype.is_integer or dtype in LAYOUTS, "A string cannot be read as {}", dtype.name)


def parse_number(string: Value, dtype: DType) -> tuple[Value, Value]:
    """The number that one string spells, and whether it spells one. Spaces may surround it."""
    _require_readable(dtype)
    if dtype.is_integer:
        return _integer(stripped(string), dtype)
    number, is_plain = _plain_decimal(string, dtype)
    number, is_valid = core.cond(is_plain, lambda: [number, is_plain], lambda: _float(stripped(string), dtype))
    return number, is_valid


@shared
def _parse_numbers(strings: Value, *, dtype: DType) -> list[Value]:
    """The numbers, and the place of the first string that is none, or -1."""
    numbers, first = Buffer(core.zeros(strings.shape, dtype)), Locals(wrong=-1)
    with each(strings) as (index, string):
        numbers[index], is_valid = parse_number(string, dtype)
        first.wrong = core.select(is_valid | (first.wrong >= 0), first.wrong, index)
    return [numbers.items, first.wrong]


def to_numbers(x: Value, dtype: DType, message: str, first: int = 0) -> Value:
    """The message takes the number of an element that is wrong, counted from `first`."""
    _require_readable(dtype)
    numbers, wrong = _parse_numbers(core.flatten(x), dtype=dtype)
    core.require(wrong < 0, message, wrong + first)
    return core.reshape(numbers, x.shape)


@op("StringToNumber", "string_tensor: string -> output: out_type")
def to_number(x: Value, *, out_type: DType = dtypes.float32) -> Value:
    return to_numbers(x, out_type, "StringToNumberOp could not correctly convert string: element {}")
