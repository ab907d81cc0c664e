"""The Schur form of a complex matrix: a = Z T Zᴴ with T upper triangular.

Everything is done by plane rotations of one matrix at a time, whose largest element is near 1. It lies on top of Z,
if that is wanted, since both have the same columns rotated.
"""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.runtime.dtypes import complex128, int64

EPSILON = 2.0**-52
_SWEEPS_PER_VALUE = 30
_STAGNANT = 10  # After this many sweeps that deflate nothing, an arbitrary shift breaks the cycle.


def at(a: Value, row: Dim, column: Dim) -> Value:
    return core.reshape(core.slice_(a, [row, column], [1, 1]), ())


def as_complex(x: Value) -> Value:
    return core.convert(x, complex128)


def size_of(x: Value) -> Value:
    return core.abs_(core.real(x)) + core.abs_(core.imag(x))


def rotated(both: Value, k: Dim, x: Value, y: Value) -> Value:
    """After the similarity in rows and columns k and k + 1 that takes (x, y) to (r, 0)."""
    length = core.sqrt(core.real(x * core.conjugate(x) + y * core.conjugate(y)))
    inverse = core.convert(1 / length, both.dtype)
    c, s = core.select(length > 0, x * inverse, 1), core.select(length > 0, y * inverse, 0)
    for axis, (p, q) in enumerate(((core.conjugate(c), core.conjugate(s)), (c, s))):
        first, second = (core.slice_axis(both, axis, k + step, 1) for step in (0, 1))
        pair = core.concat([p * first + q * second, core.conjugate(p) * second - core.conjugate(q) * first], axis)
        both = core.update(both, pair, [0, k] if axis else [k, 0])
    return both


def _hessenberg(both: Value) -> Value:
    size = both.shape[1]

    def clear_column(j: Value, both: Value) -> list[Value]:
        def clear(step: Value, both: Value) -> list[Value]:
            k = size - 2 - step
            return [rotated(both, k, at(both, k, j), at(both, k + 1, j))]

        return core.for_loop(size - 2 - j, clear, [both])

    return core.for_loop(size - 2, clear_column, [both])[0]


def _unreduced(both: Value, last: Dim) -> tuple[Value, Value]:
    """The first and last row of the lowest block, up to `last`, whose subdiagonal has nothing negligible."""
    rows = core.iota(both.shape[1:])
    is_linked = (rows > 0) & (size_of(core.gather(both, [rows, rows - 1])) > EPSILON)
    high = core.maximum(core.reduce(core.select(is_linked & (rows <= last), rows, 0), "max"), 0)
    return core.maximum(core.reduce(core.select(~is_linked & (rows <= high), rows, 0), "max"), 0), high


def _shift(both: Value, high: Value, idle: Value) -> Value:
    """Wilkinson's: the eigenvalue of the last two rows that is nearer to the corner."""
    a, b, c, d = (at(both, high - i, high - j) for i in (1, 0) for j in (1, 0))
    half = (a - d) * 0.5
    root = core.sqrt(half * half + b * c)
    far = core.select(size_of(half + root) < size_of(half - root), half - root, half + root)
    usual = core.select(size_of(far) > 0, d - b * c / far, d)
    return core.select(core.equal(idle % _STAGNANT, _STAGNANT - 1), d + as_complex(size_of(c)) * (0.6 + 0.45j), usual)


def _triangular(both: Value) -> Value:
    size = both.shape[1]

    def sweep(both: Value, low: Value, high: Value, idle: Value) -> list[Value]:
        def chase(step: Value, both: Value) -> list[Value]:
            k = low + step
            column = core.select(step > 0, k - 1, k)
            return [rotated(both, k, at(both, k, column) - core.select(step > 0, 0, shift), at(both, k + 1, column))]

        core.require(idle < _SWEEPS_PER_VALUE * size, "Eigen decomposition was not successful")
        shift = _shift(both, high, idle)
        (both,) = core.for_loop(high - low, chase, [both])
        new_low, new_high = _unreduced(both, high)
        return [both, new_low, new_high, core.select(new_high < high, 0, idle + 1)]

    start = [both, *_unreduced(both, size - 1), core.constant(0, int64)]
    return core.while_loop(lambda both, low, high, idle: high > 0, sweep, start)[0]


def complex_schur(both: Value) -> Value:
    return _triangular(_hessenberg(both))
