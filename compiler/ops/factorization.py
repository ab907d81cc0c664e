"""Matrix factorisations as native loops. Each works on a whole batch, [batch, rows, columns], a column at a time."""

from typing import NamedTuple

import numpy as np

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.compiler.ops.products import adjoint_of, transposed
from tflower.compiler.ops.reductions import position_of_extreme
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_MOST_SWEEPS = 60


def row_numbers(a: Value) -> Value:
    return core.iota([a.shape[-2], 1], 0)


def column_numbers(a: Value) -> Value:
    return core.iota([a.shape[-1]])


def row(a: Value, i: Dim) -> Value:
    return core.slice_axis(a, -2, i, 1)


def column(a: Value, j: Dim) -> Value:
    return core.slice_axis(a, -1, j, 1)


def times(a: Value, b: Value) -> Value:
    return core.dot(a, b, batch=1)


def eye(shape: Shape, dtype: DType) -> Value:
    return core.convert(core.equal(core.iota(shape, 1), core.iota(shape, 2)), dtype)


def diagonal(a: Value) -> Value:
    places = core.iota([core.smaller(*a.shape[1:])])
    return core.gather(a, [places, places], 1)


def lower_part(a: Value) -> Value:
    return core.select(row_numbers(a) >= column_numbers(a), a, 0)


def pick_rows(a: Value, order: Value) -> Value:
    """Each matrix's rows at its own positions."""
    return core.gather(a, [core.iota(order.shape, 0), order])


def squared_norm(a: Value, axis: int) -> Value:
    return core.reduce(core.real(a * core.conjugate(a)), "sum", [axis], keep_dims=True)


def phase(x: Value) -> Value:
    """x / |x|, and 1 for zero."""
    return core.select(core.equal(x, 0), 1, x / core.convert(core.abs_(x), x.dtype))


def cholesky(a: Value) -> tuple[Value, Value]:
    """The factor of the lower triangle, and whether each matrix was positive definite."""

    def step(j: Value, factor: Value, is_definite: Value) -> list[Value]:
        rest = column(a, j) - times(factor, adjoint_of(row(factor, j)))
        pivot = core.real(row(rest, j))
        root = core.convert(core.sqrt(pivot), a.dtype)
        part = core.select(row_numbers(a) > j, rest / root, core.select(core.equal(row_numbers(a), j), root, 0))
        return [core.update(factor, part, [0, 0, j]), is_definite & ~(pivot <= 0)]

    start = [core.zeros(a.shape, a.dtype), core.full([a.shape[0], 1, 1], True, dtypes.bool_)]
    factor, is_definite = core.for_loop(a.shape[1], step, start)
    return factor, is_definite


def substitute(a: Value, b: Value, is_lower: bool, is_unit: bool = False) -> Value:
    """Solve with one triangle of `a`; if `is_unit`, with ones for its diagonal."""

    def step(count: Value, x: Value) -> list[Value]:
        i = count if is_lower else a.shape[1] - 1 - count
        is_solved = column_numbers(a) < i if is_lower else column_numbers(a) > i
        rest = row(b, i) - times(core.select(is_solved, row(a, i), 0), x)
        return [core.update(x, rest if is_unit else rest / column(row(a, i), i), [0, i, 0])]

    return core.for_loop(a.shape[1], step, [core.zeros(b.shape, b.dtype)])[0]


class Lu(NamedTuple):
    """`packed` holds both triangles of the rows in `order`; `sign` is that of the permutation."""

    packed: Value
    order: Value
    sign: Value

    def require_invertible(self) -> None:
        core.require(~core.reduce(core.equal(diagonal(self.packed), 0), "max"), "Input matrix is not invertible.")

    def solve(self, b: Value) -> Value:
        return substitute(self.packed, substitute(self.packed, pick_rows(b, self.order), True, is_unit=True), False)


def lu(a: Value) -> Lu:
    """Gaussian elimination with partial pivoting."""
    batch, size, _ = a.shape
    rows, columns = row_numbers(a), column_numbers(a)

    def step(j: Value, a: Value, order: Value, sign: Value) -> list[Value]:
        sizes = core.select(rows >= j, core.abs_(column(a, j)), -1)
        best = core.maximum(core.convert(position_of_extreme(sizes, "max", 1), j.dtype), j)
        places = core.iota([batch, size], 1)
        swap = core.select(core.equal(places, j), best, core.select(core.equal(places, best), j, places))
        a, order = pick_rows(a, swap), pick_rows(order, swap)
        pivot = column(row(a, j), j)
        factors = column(a, j) / core.select(core.equal(pivot, 0), 1, pivot)
        below = core.select(columns > j, a - factors * row(a, j), core.select(core.equal(columns, j), factors, a))
        return [core.select(rows > j, below, a), order, core.select(core.equal(best, j), sign, -sign)]

    start = [a, core.iota([batch, size], 1), core.full([batch, 1], 1, a.dtype)]
    return Lu(*core.for_loop(size, step, start))


def qr(a: Value, is_full: bool) -> tuple[Value, Value]:
    """Householder reflections, with LAPACK's signs."""
    batch, height, width = a.shape
    count, rows = core.smaller(height, width), row_numbers(a)
    kept = height if is_full else count

    def reflected(x: Value, vector: Value, scale: Value) -> Value:
        return x - scale * vector * times(adjoint_of(vector), x)

    def eliminate(j: Value, r: Value, vectors: Value, scales: Value) -> list[Value]:
        head, tail = row(column(r, j), j), core.select(rows > j, column(r, j), 0)
        is_done = core.equal(squared_norm(tail, 1), 0) & core.equal(core.imag(head), 0)
        norm = core.sqrt(squared_norm(head, 1) + squared_norm(tail, 1))
        target = core.convert(core.select(core.real(head) >= 0, -norm, norm), a.dtype)
        vector = core.select(core.equal(rows, j), 1, core.select(is_done, 0, tail / (head - target)))
        scale = core.select(is_done, 0, (target - head) / target)
        r = reflected(r, vector, core.conjugate(scale))
        return [r, core.update(vectors, vector, [0, 0, j]), core.update(scales, scale, [0, 0, j])]

    start = [a, core.zeros([batch, height, count], a.dtype), core.zeros([batch, 1, count], a.dtype)]
    r, vectors, scales = core.for_loop(count, eliminate, start)
    (q,) = core.for_loop(
        count,
        lambda i, q: [reflected(q, column(vectors, count - 1 - i), column(scales, count - 1 - i))],
        [eye((batch, height, kept), a.dtype)],
    )
    return q, core.slice_axis(core.select(rows <= column_numbers(a), r, 0), 1, 0, kept)


def right_singular_vectors(a: Value) -> Value:
    """A unitary V that makes the columns of `a` V orthogonal: one-sided Jacobi rotations, until none is needed."""
    batch, height, width = a.shape
    tolerance = 4 * float(np.finfo(a.dtype.numpy).eps)
    largest = core.reduce(core.abs_(a), "max", [1, 2], keep_dims=True)
    a /= core.convert(core.select(largest > 0, largest, 1), a.dtype)  # Squares now neither overflow nor vanish.

    def rotate(p: Value, q: Value, work: Value, has_moved: Value) -> list[Value]:
        u, v = row(work, p), row(work, q)
        x, y = (core.slice_axis(part, 2, 0, height) for part in (u, v))
        inner = core.reduce(core.conjugate(x) * y, "sum", [2], keep_dims=True)
        size, first, second = core.abs_(inner), squared_norm(x, 2), squared_norm(y, 2)
        is_needed = size > tolerance * core.sqrt(first * second) + tolerance**4
        ratio = (second - first) / (2 * size)
        tangent = core.select(is_needed, 1 / (core.abs_(ratio) + core.sqrt(1 + ratio * ratio)), 0)
        cosine = core.convert(1 / core.sqrt(1 + tangent * tangent), a.dtype)
        sine = cosine * core.convert(core.select(ratio < 0, -tangent, tangent), a.dtype) * phase(inner)
        u, v = cosine * u - core.conjugate(sine) * v, sine * u + cosine * v
        return [core.update(core.update(work, u, [0, p, 0]), v, [0, q, 0]), has_moved | core.reduce(is_needed, "max")]

    def sweep(count: Value, work: Value, _: Value) -> list[Value]:
        def pairs_with(q: Value, *state: Value) -> list[Value]:
            return core.for_loop(q, lambda p, *state: rotate(p, q, *state), state)

        return [count + 1, *core.for_loop(width, pairs_with, [work, core.constant(False)])]

    start = [
        core.constant(0),
        core.concat([transposed(a), eye((batch, width, width), a.dtype)], 2),
        core.constant(True),
    ]
    _, work, _ = core.while_loop(lambda count, _, has_moved: has_moved & (count < _MOST_SWEEPS), sweep, start)
    return transposed(core.slice_axis(work, 2, height, width))


def sorted_columns(keys: Value, a: Value, descending: bool) -> tuple[Value, Value]:
    """[batch, columns] keys in order, and the columns of `a` likewise."""
    order = core.argsort(keys, descending)
    return pick_rows(keys, order), transposed(pick_rows(transposed(a), order))


def svd(a: Value, is_full: bool) -> tuple[Value, Value, Value]:
    """The singular values, U and V."""
    height, width = a.shape[1:]
    count = core.smaller(height, width)

    def of_tall(a: Value) -> list[Value]:
        v = right_singular_vectors(a)
        values, v = sorted_columns(core.pick(core.sqrt(squared_norm(times(a, v), 1)), 0, 1), v, descending=True)
        # The columns are orthogonal already; QR completes them where a singular value is zero.
        u, r = qr(times(a, v), is_full)
        phases = core.pad(phase(diagonal(r)), [0, 0], (a.shape[0], u.shape[2]), core.constant(1, a.dtype))
        return [values, u * core.expand_dims(phases, 1), v]

    def of_wide() -> list[Value]:
        values, v, u = of_tall(adjoint_of(a))
        return [values, u, v]

    values, u, v = core.cond(height >= width, lambda: of_tall(a), of_wide)
    u, v = (core.reshape(x, (a.shape[0], n, n if is_full else count)) for x, n in ((u, height), (v, width)))
    return core.reshape(values, (a.shape[0], count)), u, v


def eigh(a: Value) -> tuple[Value, Value]:
    """The eigenvalues in ascending order, and eigenvectors, of the self-adjoint matrix with this lower triangle."""
    below = core.select(row_numbers(a) > column_numbers(a), a, 0)
    identity = eye(a.shape, a.dtype)
    a = below + adjoint_of(below) + identity * core.convert(core.real(a), a.dtype)
    # Once the matrix is shifted to be positive definite, its singular vectors are eigenvectors.
    bound = core.reduce(core.reduce(core.abs_(a), "sum", [1], keep_dims=True), "max", [2], keep_dims=True)
    vectors = right_singular_vectors(a + identity * core.convert(2 * bound, a.dtype))
    values = core.reduce(core.real(core.conjugate(vectors) * times(a, vectors)), "sum", [1])
    return sorted_columns(values, vectors, descending=False)
