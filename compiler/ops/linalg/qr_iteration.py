"""The implicit QR iteration, which takes real tridiagonal and bidiagonal matrices to diagonal ones by rotations.

A batch is laid end to end as one long matrix, with zeros to couple its members, so each takes just the sweeps that it
needs. The largest element of each should be near 1, for squares are taken freely.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value

ROUNDING = 2.0**-53
_NEGLIGIBLE = ROUNDING**2
_SHORTEST_ROTATED = 1e-140
"""The squares of a shorter vector may have vanished in part."""
_WIDEST_SHIFTED = 1e8
"""The ratio of a block's diagonal elements beyond which a shift would drown the small ones."""
_MOST_SWEEPS_A_ROW = 30

Sweep = Callable[..., list[Value]]
"""Takes the first and last row of a block, the diagonal, the couplings and the bases, and gives the last three anew."""


def _put(x: Value, i: Value, element: Value) -> Value:
    return core.update(x, core.reshape(element, [1]), [i])


def _rotation(x: Value, y: Value) -> tuple[Value, Value, Value]:
    """The cosine and sine that rotate (x, y) onto the first axis, and where on it."""
    length = core.sqrt(x * x + y * y)
    is_long = length > _SHORTEST_ROTATED
    return core.select(is_long, x / length, 1), core.select(is_long, y / length, 0), core.select(is_long, length, x)


def _rotated(basis: Value, i: Value, cosine: Value, sine: Value) -> Value:
    """Rows i and i + 1, rotated in place."""
    upper, lower = core.slice_axis(basis, 0, i, 1), core.slice_axis(basis, 0, i + 1, 1)
    return core.update(basis, core.concat([cosine * upper + sine * lower, cosine * lower - sine * upper]), [i, 0])


def _wilkinson_shift(above: Value, beside: Value, corner: Value) -> Value:
    """The eigenvalue of [[above, beside], [beside, corner]] that is nearer to the corner."""
    half = 0.5 * (above - corner)
    radius = core.sqrt(half * half + beside * beside)
    return corner - beside * beside / (half + core.select(half < 0, -radius, radius))


def tridiagonal_sweep(first: Value, last: Value, diagonal: Value, couplings: Value, *bases: Value) -> list[Value]:
    """Chase a bulge down a symmetric block. A basis, if there is one, gathers the eigenvectors."""

    def chase(step: Value, corner: Value, beside: Value, cosine: Value, sine: Value, *state: Value) -> list[Value]:
        i, (diagonal, couplings, *bases) = first + step, state
        following, coupling = core.pick(diagonal, i + 1), core.pick(couplings, i + 1)
        bulge, coupling = sine * coupling, cosine * coupling
        cosine, sine, length = _rotation(beside, bulge)
        mixed = sine * (following - corner) + 2 * cosine * coupling
        diagonal = _put(diagonal, i, corner + sine * mixed)
        couplings = _put(couplings, i, core.select(step > 0, length, 0))
        bases = [_rotated(basis, i, cosine, sine) for basis in bases]
        return [following - sine * mixed, cosine * mixed - coupling, cosine, sine, diagonal, couplings, *bases]

    shift = _wilkinson_shift(core.pick(diagonal, last - 1), core.pick(couplings, last), core.pick(diagonal, last))
    corner, one = core.pick(diagonal, first), core.constant(1, diagonal.dtype)
    start = [corner, corner - shift, one, one, diagonal, couplings, *bases]
    corner, beside, _, _, diagonal, couplings, *rotated = core.for_loop(last - first, chase, start)
    return [_put(diagonal, last, corner), _put(couplings, last, beside), *rotated]


def root_free_sweep(first: Value, last: Value, diagonal: Value, couplings: Value) -> list[Value]:
    """`tridiagonal_sweep` with no basis, in the form of Pal, Walker and Kahan. No step waits for a square root.

    It carries the squares of the cosine, of the sine, and of the element that is rotated against the next coupling.
    """
    shift = _wilkinson_shift(core.pick(diagonal, last - 1), core.pick(couplings, last), core.pick(diagonal, last))

    def chase(step: Value, corner: Value, square: Value, cosine2: Value, sine2: Value, *state: Value) -> list[Value]:
        i, (diagonal, couplings) = first + step, state
        following, coupling = core.pick(diagonal, i + 1), core.pick(couplings, i + 1)
        coupling2 = coupling * coupling
        length2, limit = square + coupling2, cosine2 * coupling2
        couplings = _put(couplings, i, core.select(step > 0, core.sqrt(sine2 * length2), 0))
        cosine2, sine2 = square / length2, coupling2 / length2
        moved = cosine2 * (following - shift) - sine2 * corner
        square = core.select(cosine2 > _SHORTEST_ROTATED, moved * moved * (length2 / square), limit)
        return [moved, square, cosine2, sine2, _put(diagonal, i, corner + (following - moved)), couplings]

    corner, one = core.pick(diagonal, first) - shift, core.constant(1, diagonal.dtype)
    start = [corner, corner * corner, one, one, diagonal, couplings]
    corner, square, _, sine2, diagonal, couplings = core.for_loop(last - first, chase, start)
    return [_put(diagonal, last, corner + shift), _put(couplings, last, core.sqrt(sine2 * square))]


def _is_graded(first: Value, last: Value, diagonal: Value) -> Value:
    def widen(step: Value, least: Value, most: Value) -> list[Value]:
        size = core.abs_(core.pick(diagonal, first + step))
        return [core.select(size < least, size, least), core.select(size > most, size, most)]

    least, most = core.for_loop(last - first, widen, [core.abs_(core.pick(diagonal, last))] * 2)
    return least <= most / _WIDEST_SHIFTED + _NEGLIGIBLE


def bidiagonal_sweep(first: Value, last: Value, diagonal: Value, couplings: Value, *bases: Value) -> list[Value]:
    """Golub and Kahan's step on an upper bidiagonal block. Two bases, if any, gather the right and left vectors.

    A graded block takes no shift, as in Demmel and Kahan's method. That also drives a zero off its diagonal.
    """
    is_graded = _is_graded(first, last, diagonal)

    def chase(step: Value, corner: Value, beside: Value, cosine: Value, sine: Value, *state: Value) -> list[Value]:
        i, (diagonal, couplings, *bases) = first + step, state
        following, coupling = core.pick(diagonal, i + 1), core.pick(couplings, i + 1)
        bulge, coupling = sine * coupling, cosine * coupling
        cosine, sine, length = _rotation(beside, bulge)
        couplings = _put(couplings, i, core.select(step > 0, length, 0))
        corner, coupling = cosine * corner + sine * coupling, cosine * coupling - sine * corner
        coupling = core.select(is_graded & core.not_equal(sine, 0), 0, coupling)  # Only rounding was left of it.
        bulge, following, on_right = sine * following, cosine * following, (cosine, sine)
        cosine, sine, length = _rotation(corner, bulge)
        corner, beside = cosine * following - sine * coupling, cosine * coupling + sine * following
        bases = [_rotated(basis, i, *angle) for basis, angle in zip(bases, (on_right, (cosine, sine)))]
        return [corner, beside, cosine, sine, _put(diagonal, i, length), couplings, *bases]

    above, beside, end = core.pick(diagonal, last - 1), core.pick(couplings, last), core.pick(diagonal, last)
    shift = _wilkinson_shift(above * above, above * beside, end * end + beside * beside)
    corner, one = core.pick(diagonal, first), core.constant(1, diagonal.dtype)
    start = [corner, core.select(is_graded, corner, corner - shift / corner), one, one, diagonal, couplings, *bases]
    corner, beside, _, _, diagonal, couplings, *rotated = core.for_loop(last - first, chase, start)
    return [_put(diagonal, last, corner), _put(couplings, last, beside), *rotated]


def _is_coupled(rounding: float, i: Value, diagonal: Value, couplings: Value) -> Value:
    """Whether row i still hangs on the one before. A NaN does not, so it ends the iteration."""
    neighbours = core.abs_(core.pick(diagonal, core.maximum(i - 1, 0))) + core.abs_(core.pick(diagonal, i))
    return core.abs_(core.pick(couplings, i)) > rounding * neighbours + _NEGLIGIBLE


def diagonalize(
    sweep: Sweep, diagonal: Value, couplings: Value, bases: Sequence[Value], rounding: float = ROUNDING
) -> list[Value]:
    """The [batch, size] diagonal once its [batch, size - 1] couplings are gone, and the bases with their rows rotated.

    A coupling is gone once it is below `rounding` times its neighbours. A value that does not settle is NaN.
    """
    batch, size = diagonal.shape
    rows, is_coupled = core.product([batch, size]), partial(_is_coupled, rounding)

    def settle(count: Value, *state: Value) -> list[Value]:
        last = rows - 1 - count

        def improve(sweeps: Value, *state: Value) -> list[Value]:
            (first,) = core.while_loop(lambda i: is_coupled(i, *state[:2]), lambda i: [i - 1], [last - 1])
            diagonal, *others = sweep(first, last, *state)
            value = core.select(sweeps < _MOST_SWEEPS_A_ROW * size, core.pick(diagonal, last), math.nan)
            return [sweeps + 1, _put(diagonal, last, value), *others]

        return core.while_loop(lambda _, *state: is_coupled(last, *state[:2]), improve, [core.scalar(0), *state])[1:]

    start = [core.reshape(x, [rows]) for x in (diagonal, core.pad(couplings, [0, 1], diagonal.shape))]
    values, _, *rotated = core.for_loop(rows, settle, [*start, *(core.reshape(x, [rows, size]) for x in bases)])
    return [core.reshape(values, diagonal.shape), *(core.reshape(x, [batch, size, size]) for x in rotated)]
