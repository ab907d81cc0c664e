"""Eigenvalues and eigenvectors of any square matrix, by way of its Schur form: a = Z T Zᴴ with T upper triangular.

Everything is done by plane rotations of one complex matrix at a time. It lies on top of Z, since both have the same
columns rotated.
"""

import math

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.runtime.dtypes import complex128, float64, int64

_EPSILON = 2.0**-52
_SWEEPS_PER_VALUE = 30
_STAGNANT = 10  # After this many sweeps that deflate nothing, an arbitrary shift breaks the cycle.


def _at(a: Value, row: Dim, column: Dim) -> Value:
    return core.reshape(core.slice_(a, [row, column], [1, 1]), ())


def _complex(x: Value) -> Value:
    return core.convert(x, complex128)


def _size(x: Value) -> Value:
    return core.abs_(core.real(x)) + core.abs_(core.imag(x))


def _rotated(both: Value, k: Dim, x: Value, y: Value) -> Value:
    """After the similarity in rows and columns k and k + 1 that takes (x, y) to (r, 0)."""
    length = core.sqrt(core.real(x * core.conjugate(x) + y * core.conjugate(y)))
    inverse = _complex(1 / length)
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
            return [_rotated(both, k, _at(both, k, j), _at(both, k + 1, j))]

        return core.for_loop(size - 2 - j, clear, [both])

    return core.for_loop(size - 2, clear_column, [both])[0]


def _unreduced(both: Value, last: Dim) -> tuple[Value, Value]:
    """The first and last row of the lowest block, up to `last`, whose subdiagonal has nothing negligible."""
    rows = core.iota(both.shape[1:])
    is_linked = (rows > 0) & (_size(core.gather(both, [rows, rows - 1])) > _EPSILON)
    high = core.maximum(core.reduce(core.select(is_linked & (rows <= last), rows, 0), "max"), 0)
    return core.maximum(core.reduce(core.select(~is_linked & (rows <= high), rows, 0), "max"), 0), high


def _shift(both: Value, high: Value, idle: Value) -> Value:
    """Wilkinson's: the eigenvalue of the last two rows that is nearer to the corner."""
    a, b, c, d = (_at(both, high - i, high - j) for i in (1, 0) for j in (1, 0))
    half = (a - d) * 0.5
    root = core.sqrt(half * half + b * c)
    far = core.select(_size(half + root) < _size(half - root), half - root, half + root)
    usual = core.select(_size(far) > 0, d - b * c / far, d)
    return core.select(core.equal(idle % _STAGNANT, _STAGNANT - 1), d + _complex(_size(c)) * (0.6 + 0.45j), usual)


def _triangular(both: Value) -> Value:
    size = both.shape[1]

    def sweep(both: Value, low: Value, high: Value, idle: Value) -> list[Value]:
        def chase(step: Value, both: Value) -> list[Value]:
            k = low + step
            column = core.select(step > 0, k - 1, k)
            return [_rotated(both, k, _at(both, k, column) - core.select(step > 0, 0, shift), _at(both, k + 1, column))]

        core.require(idle < _SWEEPS_PER_VALUE * size, "Eigen decomposition was not successful")
        shift = _shift(both, high, idle)
        (both,) = core.for_loop(high - low, chase, [both])
        new_low, new_high = _unreduced(both, high)
        return [both, new_low, new_high, core.select(new_high < high, 0, idle + 1)]

    start = [both, *_unreduced(both, size - 1), core.constant(0, int64)]
    return core.while_loop(lambda both, low, high, idle: high > 0, sweep, start)[0]


def _vectors(t: Value, values: Value) -> Value:
    """Those of a triangular matrix, as columns, by back substitution."""
    size = t.shape[0]
    places = core.iota([size])

    def solve_row(step: Value, x: Value) -> list[Value]:
        i = size - 2 - step
        known = core.dot(core.select(places > i, core.pick(t, i), 0), x)
        gap = values - core.pick(values, i)
        row = core.select(places > i, known / core.select(_size(gap) < _EPSILON, _EPSILON, gap), core.pick(x, i))
        return [core.update(x, core.expand_dims(row, 0), [i, 0])]

    return core.for_loop(size - 1, solve_row, [_identity(size)])[0]


def _identity(size: Dim) -> Value:
    return _complex(core.equal(core.iota([size, size], 0), core.iota([size, size], 1)))


def _one(a: Value, with_vectors: bool) -> list[Value]:
    size, largest = a.shape[0], core.reduce(_size(a), "max")
    core.require(largest < math.inf, "Eigen decomposition was not successful. The input might not be valid")
    unit = core.convert(core.select(largest > 0, largest, 1), float64)
    a = core.complex_(core.real(a) / unit, core.imag(a) / unit)
    both = _triangular(_hessenberg(core.concat([a, _identity(size)] if with_vectors else [a])))
    values = core.gather(both, [core.iota([size])] * 2)
    order = core.argsort(core.abs_(values))
    results = [core.gather(values, [order]) * _complex(unit)]
    if with_vectors:
        t, z = (core.slice_axis(both, 0, start, size) for start in (0, size))
        vectors = core.gather(core.dot(z, _vectors(t, values)), [order], 1)
        lengths = core.sqrt(core.reduce(core.real(vectors * core.conjugate(vectors)), "sum", [0]))
        results.append(vectors * _complex(1 / lengths))
    return results


def eig(a: Value, with_vectors: bool) -> list[Value]:
    """For [batch, n, n]: the eigenvalues in ascending magnitude, and then any eigenvectors, of length 1."""

    def step(i: Value, *results: Value) -> list[Value]:
        parts = _one(_complex(core.pick(a, i)), with_vectors)
        return [core.update(x, core.expand_dims(part, 0), [i, *[0] * part.rank]) for x, part in zip(results, parts)]

    shapes = [a.shape[:2], a.shape] if with_vectors else [a.shape[:2]]
    return core.for_loop(a.shape[0], step, [core.zeros(shape, complex128) for shape in shapes])
