"""A binary fraction in decimal, exactly. Printing rounds it, and parsing consults it about a near tie."""

from typing import NamedTuple

import numpy as np

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.imperative import Buffer, Locals, counting, item, repeat, when
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_MOST_DIGITS = 800  # The midpoint of two doubles has up to 768.
_STEP = 25
_POWERS_OF_FIVE = 5 ** np.arange(_STEP + 1, dtype=np.int64)


class Layout(NamedTuple):
    """A float is a whole number of up to `precision` bits, times two to a power from `least` on."""

    precision: int
    least: int
    infinity: int  # Its bits.
    bits: DType


LAYOUTS = {
    dtypes.float32: Layout(24, -149, 0xFF << 23, dtypes.int32),
    dtypes.float64: Layout(53, -1074, 0x7FF << 52, dtypes.int64),
}


class Decimal:
    """`whole * 2**exponent`. A digit is named by its power of ten."""

    def __init__(self, whole: Value, exponent: Value) -> None:
        exponent = core.select(whole > 0, exponent, 0)
        self.last = core.minimum(exponent, 0)  # Halving is multiplying by five and moving the point.
        self._digits, self._used = Buffer(core.zeros([_MOST_DIGITS], dtypes.uint8)), Locals(count=0)
        self._multiply(core.constant(1), whole, 0)
        at = Locals(left=core.abs_(exponent))
        with repeat(lambda: at.left > 0):
            step = core.minimum(at.left, _STEP)
            self._multiply(core.select(exponent < 0, item(core.constant(_POWERS_OF_FIVE), step), 1 << step), 0, 0)
            at.left -= step

    def _multiply(self, factor: Value, addend: Value | int, start: Value | int) -> None:
        """Of the digits from the place `start` on."""
        at = Locals(place=start, carry=addend)
        with repeat(lambda: (at.place < self._used.count) | (at.carry > 0)):
            total = core.convert(self._digits[at.place], dtypes.int64) * factor + at.carry
            at.carry = core.divide(total, 10)
            self._digits[at.place] = core.convert(total - 10 * at.carry, dtypes.uint8)
            at.place += 1
        self._used.count = at.place

    @property
    def first(self) -> Value:
        return self.last + core.maximum(self._used.count - 1, 0)

    def __getitem__(self, power: Value) -> Value:
        return core.select(power < self.last, 0, core.convert(self._digits[power - self.last], dtypes.int64))

    def round_at(self, power: Value) -> None:
        """To the nearest, or the even one. The digits below `power` mean nothing afterwards."""
        rest = Locals(breaks_tie=core.equal(self[power] & 1, 1))
        with when(core.equal(self[power - 1], 5)), counting(power - 1, self.last) as lower:
            rest.breaks_tie |= self[lower] > 0
        with when(self[power - 1] > core.select(rest.breaks_tie, 4, 5)):
            self._multiply(core.constant(1), 1, power - self.last)
