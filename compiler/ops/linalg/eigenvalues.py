"""Eigenvalues and singular values of a batch of double-precision matrices, [batch, rows, columns].

Reflections take each matrix to a real one of two or three diagonals, and the QR iteration takes that to one.
"""

import math

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.linalg import factorization as f
from tflower.compiler.ops.linalg.products import adjoint_of, transposed
from tflower.compiler.ops.linalg.qr_iteration import (
    ROUNDING,
    bidiagonal_sweep,
    diagonalize,
    root_free_sweep,
    tridiagonal_sweep,
)
from tflower.runtime import dtypes

_EXPONENT_BITS = 0x7FF << 52
_SMALLEST_BLOCKED = 96
_NEGLIGIBLE = {dtypes.float32: 1e-15, dtypes.float64: 1e-100}
"""Elements this far below the largest are dropped, since a reflection needs their squares whole."""


def _normalized(a: Value) -> tuple[Value, Value]:
    """Each matrix over a power of two near its largest element, and [batch, 1] such powers: NaN if it is not finite."""
    largest = core.reduce(core.abs_(a), "max", [1, 2], keep_dims=True)
    power = core.bitcast(core.bitcast(largest, dtypes.int64) & _EXPONENT_BITS, dtypes.float64)
    power = core.select(power < math.inf, core.select(power > 0, power, 1), math.nan)
    return a / core.convert(power, a.dtype), core.pick(power, 0, 2)


def _reflection(x: Value, j: Value) -> f.Reflection:
    sizes = core.abs_(core.real(x)) + core.abs_(core.imag(x))
    return f.Reflection.clearing(core.select(sizes < _NEGLIGIBLE[sizes.dtype], 0, x), j)


def _steps(a: Value, length: Dim) -> Dim:
    """The reflections for columns that shrink from this length. The last, of one element, only makes it real."""
    return core.larger(length - (not a.dtype.is_complex), 0)


def _bands(a: Value) -> tuple[Value, Value]:
    """The main diagonal of matrices that are not wide, and the one above it."""
    places = core.iota([core.larger(a.shape[2] - 1, 0)])
    return core.real(f.diagonal(a)), core.real(core.gather(a, [places, places + 1], 1))


def _identities(count: int, batch: Dim, size: Dim) -> list[Value]:
    return [f.eye((batch, size, size), dtypes.float64)] * count


def _partner(reflection: f.Reflection, image: Value) -> Value:
    """The w with which reflecting both sides of `a` gives a - v wᴴ - w vᴴ. `image` is a v."""
    vector, scale = reflection
    image *= scale
    return image - 0.5 * scale * core.reduce(core.conjugate(image) * vector, "sum", [1], keep_dims=True) * vector


def _reflect_both_sides(first: Dim, j: Value, a: Value, *q: Value) -> list[Value]:
    reflection = _reflection(adjoint_of(f.row(a, j)), j + 1)
    v, w = reflection.vector, _partner(reflection, f.times(a, reflection.vector))
    a = f.less_outer(f.less_outer(a, v, adjoint_of(w)), w, adjoint_of(v))
    return [a, *f.Reflections(*q).put(first, j, reflection)]


def _reflect_a_block(first: Dim, count: Dim, a: Value, *q: Value) -> list[Value]:
    """The updates are deferred, to be one product at the end. Until then the matrix is a - leftᴴ right."""

    def step(j: Value, *state: Value) -> list[Value]:
        left, right = (core.slice_axis(x, 1, 0, j * 2) for x in state[:2])
        reflection = _reflection(adjoint_of(f.row(a, j) - f.times(adjoint_of(f.column(left, j)), right)), j + 1)
        pending = adjoint_of(f.times(adjoint_of(f.times(right, reflection.vector)), left))
        v, w = map(adjoint_of, (reflection.vector, _partner(reflection, f.times(a, reflection.vector) - pending)))
        deferred = (core.update(x, core.concat(rows, 1), [0, j * 2, 0]) for x, rows in zip(state, ([v, w], [w, v])))
        return [*deferred, *f.Reflections(*state[2:]).put(first, j, reflection)]

    nothing = core.zeros([a.shape[0], 2 * f.BLOCK, a.shape[2]], a.dtype)
    left, right, *rest = core.for_loop(count, step, [nothing, nothing, *q])
    return [a - f.times(adjoint_of(left), right), *rest]


def _tridiagonalize(a: Value) -> tuple[Value, f.Reflections]:
    """Qᴴ a Q, and Q."""
    batch, size, _ = a.shape
    count, is_large = _steps(a, size - 1), isinstance(size, int) and size >= _SMALLEST_BLOCKED
    steps = _reflect_a_block if is_large and f.is_blocked(count) else f.one_by_one(_reflect_both_sides)
    a, *q = f.on_trailing_part(count, steps, a, *f.Reflections.room(batch, count, size, a.dtype))
    return a, f.Reflections(*q)


def eigh(a: Value, with_vectors: bool, is_single: bool = False) -> list[Value]:
    """The ascending eigenvalues, then any eigenvectors, of the self-adjoint matrix with this lower triangle.

    `is_single` asks only for float32's digits of a real matrix's values. Its few reflections can then be in float32.
    """
    rows, columns = f.row_numbers(a), f.column_numbers(a)
    mirrored = core.select(rows < columns, adjoint_of(a), core.convert(core.real(a), a.dtype))
    a, unit = _normalized(core.select(rows > columns, a, mirrored))
    a, q = _tridiagonalize(core.convert(a, dtypes.float32) if is_single else a)
    diagonal, couplings = (core.convert(band, dtypes.float64) for band in _bands(a))
    sweep = tridiagonal_sweep if with_vectors else root_free_sweep
    rounding = 2.0**-26 if is_single else ROUNDING
    values, *bases = diagonalize(sweep, diagonal, couplings, _identities(with_vectors, *a.shape[:2]), rounding)
    order = core.argsort(values)
    vectors = [q.times(core.convert(transposed(f.pick_rows(basis, order)), a.dtype)) for basis in bases]
    return [f.pick_rows(values, order) * unit, *vectors]


def _bidiagonalize(a: Value) -> tuple[Value, f.Reflections, f.Reflections]:
    """Uᴴ a V, U and V, for matrices that are not wide."""

    def step(first: Dim, j: Value, a: Value, *state: Value) -> list[Value]:
        left = _reflection(f.column(a, j), j)
        a = left.adjoint().times(a)
        vector, scale = right = _reflection(adjoint_of(f.row(a, j)), j + 1)
        a = f.less_outer(a, scale * f.times(a, vector), adjoint_of(vector))
        return [a, *f.Reflections(*state[:2]).put(first, j, left), *f.Reflections(*state[2:]).put(first, j, right)]

    batch, height, width = a.shape
    count = core.smaller(width, _steps(a, height))
    u, v = (f.Reflections.room(batch, count, size, a.dtype) for size in (height, width))
    a, *state = f.on_trailing_part(count, f.one_by_one(step), a, *u, *v)
    needed = (core.slice_axis(x, 1, 0, _steps(a, width - 1)) for x in state[2:])
    return a, f.Reflections(*state[:2]), f.Reflections(*needed)


def _svd_of_tall(a: Value, with_vectors: bool, is_full: bool) -> list[Value]:
    batch, height, width = a.shape
    a, unit = _normalized(a)
    # With the largest columns first, those of a far smaller scale keep their digits.
    by_size = core.argsort(core.reduce(core.abs_(a), "max", [1]), descending=True)
    a, u, v = _bidiagonalize(transposed(f.pick_rows(transposed(a), by_size)))
    signed, *bases = diagonalize(bidiagonal_sweep, *_bands(a), _identities(2 * with_vectors, batch, width))
    order = core.argsort(core.abs_(signed), descending=True)
    signed = f.pick_rows(signed, order)
    if not with_vectors:
        return [core.abs_(signed) * unit]
    right, left = (transposed(f.pick_rows(basis, order)) for basis in bases)
    left = core.select(core.expand_dims(signed, 1) < 0, -left, left)
    left = core.pad(left, [0, 0, 0], (batch, height, height if is_full else width))
    left = core.select(f.column_numbers(left) < width, left, f.eye(left.shape, left.dtype))
    left, right = u.times(core.convert(left, a.dtype)), v.times(core.convert(right, a.dtype))
    return [core.abs_(signed) * unit, left, f.pick_rows(right, core.argsort(by_size))]


def svd(a: Value, with_vectors: bool, is_full: bool = False) -> list[Value]:
    """The descending singular values, then any U and V."""
    batch, height, width = a.shape
    is_tall, count = height >= width, core.smaller(height, width)
    (tall,) = core.cond(is_tall, lambda: [a], lambda: [adjoint_of(a)])
    values, *sides = _svd_of_tall(core.reshape(tall, (batch, core.larger(height, width), count)), with_vectors, is_full)
    sides = core.cond(is_tall, lambda: sides, lambda: sides[::-1])
    return [values, *(core.reshape(x, (batch, n, n if is_full else count)) for x, n in zip(sides, (height, width)))]
