"""Complex numbers in split form, and the shortest Fourier transforms written out as elementwise arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import Operand, Shape, Value


def _multiply_add(a: Operand, b: Operand, c: Operand) -> Value:
    """A transform is a sum of products, so it may round each of them together with its addition."""
    return core.apply(p.MULTIPLY_ADD, a, b, c)


@dataclass(frozen=True)
class Split:
    """A complex tensor as two real ones, so that vectors need no shuffling."""

    real: Value
    imag: Value

    @staticmethod
    def of(z: Value) -> Split:
        return Split(core.real(z), core.imag(z)) if z.dtype.is_complex else Split(z, core.zeros(z.shape, z.dtype))

    @staticmethod
    def unstack(both: Value, axis: int) -> Split:
        return Split(core.pick(both, 0, axis), core.pick(both, 1, axis))

    def stack(self, axis: int) -> Value:
        return core.stack([self.real, self.imag], axis)

    def to_complex(self) -> Value:
        return core.complex_(self.real, self.imag)

    @property
    def shape(self) -> Shape:
        return self.real.shape

    def map(self, function: Callable[..., Value], *arguments: object) -> Split:
        """`function(part, *arguments)` for both parts."""
        return Split(function(self.real, *arguments), function(self.imag, *arguments))

    def conjugate(self) -> Split:
        return Split(self.real, -self.imag)

    def swapped(self) -> Split:
        """Swapping the parts before and after a transform reverses its direction."""
        return Split(self.imag, self.real)

    def times_minus_i(self) -> Split:
        return Split(self.imag, -self.real)

    def times(self, real: Operand, imag: Operand) -> Split:
        return Split(
            _multiply_add(self.real, real, -(self.imag * imag)), _multiply_add(self.imag, real, self.real * imag)
        )

    def plus_multiple(self, other: Split, factor: float) -> Split:
        return Split(_multiply_add(other.real, factor, self.real), _multiply_add(other.imag, factor, self.imag))

    def __mul__(self, other: Split) -> Split:
        return self.times(other.real, other.imag)

    def __add__(self, other: Split) -> Split:
        return Split(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Split) -> Split:
        return Split(self.real - other.real, self.imag - other.imag)


def butterfly(points: Sequence[Split]) -> list[Split]:
    """The transform across a few tensors, element by element."""
    count = len(points)
    if count % 2:
        return _odd_butterfly(*points)
    evens = butterfly(points[::2])
    odds = [_rotated(point, k, count) for k, point in enumerate(butterfly(points[1::2]))]
    return [*(even + odd for even, odd in zip(evens, odds)), *(even - odd for even, odd in zip(evens, odds))]


def _rotated(point: Split, k: int, count: int) -> Split:
    """Times exp(-2πi k / count)."""
    if k == 0:
        return point
    angle = -math.tau * k / count
    return point.times_minus_i() if 4 * k == count else point.times(math.cos(angle), math.sin(angle))


def _odd_butterfly(first: Split, *others: Split) -> list[Split]:
    """Opposite points share their cosines and sines, and so do opposite frequencies."""
    count, pairs = len(others) + 1, list(zip(others[: len(others) // 2], reversed(others)))
    sums, differences = [a + b for a, b in pairs], [a - b for a, b in pairs]
    results = [sum(sums, first)] * count
    for k in range(1, len(pairs) + 1):
        angles = [math.tau * (k * n % count) / count for n in range(1, len(pairs) + 1)]
        cosines, sines = first, differences[0].map(core.multiply, math.sin(angles[0]))
        for term, angle in zip(sums, angles):
            cosines = cosines.plus_multiple(term, math.cos(angle))
        for term, angle in zip(differences[1:], angles[1:]):
            sines = sines.plus_multiple(term, math.sin(angle))
        sines = sines.times_minus_i()
        results[k], results[-k] = cosines + sines, cosines - sines
    return results
