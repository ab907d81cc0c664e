"""Matrix factorisations as native loops. Each works on a whole batch, [batch, rows, columns], a line at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.compiler.ops.linalg.products import adjoint_of, transposed
from tflower.compiler.ops.math.reductions import position_of_extreme
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_BLOCK, _LARGEST_UNBLOCKED = 16, 48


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


def _in_blocks(size: Dim, body: Callable[..., list[Value]], start: Sequence[Value]) -> list[Value]:
    """`body(first, count, *state)` for each block of rows. The last moves back over the one before, to be whole too."""
    if isinstance(size, int) and size <= _LARGEST_UNBLOCKED:
        return body(0, size, *start)
    blocks, count = (size + _BLOCK - 1) // _BLOCK, core.smaller(size, _BLOCK)
    return core.for_loop(blocks, lambda i, *state: body(core.smaller(i * _BLOCK, size - count), count, *state), start)


def _less_product(x: Value, a: Value, b: Value) -> Value:
    """x - a b. A first block has nothing to take away, and a batch of small matrices has no other."""
    return core.cond(a.shape[2] > 0, lambda: [x - times(a, b)], lambda: [x])[0]


def cholesky(a: Value) -> tuple[Value, Value]:
    """The factor of the lower triangle, and whether each matrix was positive definite.

    It is found transposed, so that a step works on rows. One product brings all earlier blocks to bear on a block.
    """
    batch, size, _ = a.shape
    columns = column_numbers(a)

    def block(first: Dim, count: Dim, upper: Value, is_definite: Value) -> list[Value]:
        known = core.slice_axis(upper, 1, 0, first)
        band, above = (core.slice_axis(x, 2, first, count) for x in (a, known))
        band = _less_product(transposed(band), adjoint_of(above), known)

        def step(i: Value, done: Value, is_definite: Value) -> list[Value]:
            j = first + i
            rest = row(band, i) - times(adjoint_of(column(done, j)), done)
            pivot = core.real(column(rest, j))
            root = core.convert(core.sqrt(pivot), a.dtype)
            part = core.select(columns > j, rest / root, core.select(core.equal(columns, j), root, 0))
            return [core.update(done, part, [0, i, 0]), is_definite & ~(pivot <= 0)]

        done, is_definite = core.for_loop(count, step, [core.zeros(band.shape, a.dtype), is_definite])
        return [core.update(upper, done, [0, first, 0]), is_definite]

    start = [core.zeros(a.shape, a.dtype), core.full([batch, 1, 1], True, dtypes.bool_)]
    upper, is_definite = _in_blocks(size, block, start)
    return transposed(upper), is_definite


def _substitute_rows(a: Value, b: Value, is_lower: bool, is_unit: bool) -> Value:
    def step(count: Value, x: Value) -> list[Value]:
        i = count if is_lower else a.shape[1] - 1 - count
        is_solved = column_numbers(a) < i if is_lower else column_numbers(a) > i
        rest = row(b, i) - times(core.select(is_solved, row(a, i), 0), x)
        return [core.update(x, rest if is_unit else rest / column(row(a, i), i), [0, i, 0])]

    return core.for_loop(a.shape[1], step, [core.zeros(b.shape, b.dtype)])[0]


def substitute(a: Value, b: Value, is_lower: bool, is_unit: bool = False) -> Value:
    """Solve with one triangle of `a`; if `is_unit`, with ones for its diagonal."""
    size = a.shape[1]

    def block(solved: Dim, count: Dim, x: Value) -> list[Value]:
        first, first_solved = (solved, 0) if is_lower else (size - solved - count, size - solved)
        band, sides = (core.slice_axis(y, 1, first, count) for y in (a, b))
        weights, known = (core.slice_axis(y, axis, first_solved, solved) for y, axis in ((band, 2), (x, 1)))
        sides = _less_product(sides, weights, known)
        part = _substitute_rows(core.slice_axis(band, 2, first, count), sides, is_lower, is_unit)
        return [core.update(x, part, [0, first, 0])]

    return _in_blocks(size, block, [core.zeros(b.shape, b.dtype)])[0]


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
        is_best = core.equal(rows, core.expand_dims(best, 1))

        def swapped(x: Value) -> Value:
            return core.select(core.equal(rows, j), pick_rows(x, best), core.select(is_best, row(x, j), x))

        leader = pick_rows(a, best)
        pivot = column(leader, j)
        factors = swapped(column(a, j)) / core.select(core.equal(pivot, 0), 1, pivot)
        a = swapped(a)
        below = core.select(columns > j, a - factors * leader, core.select(core.equal(columns, j), factors, a))
        return [core.select(rows > j, below, a), swapped(order), core.select(core.equal(best, j), sign, -sign)]

    start = [a, core.iota([batch, size, 1], 1), core.full([batch, 1], 1, a.dtype)]
    packed, order, sign = core.for_loop(size, step, start)
    return Lu(packed, core.pick(order, 0, 2), sign)


class Reflection(NamedTuple):
    """Householder's I - scale vector vectorᴴ. The vector is a column."""

    vector: Value
    scale: Value

    @staticmethod
    def clearing(x: Value, j: Value) -> Reflection:
        """Its adjoint leaves a column real at row j, with LAPACK's sign, and zero below. Past the end it is I."""
        rows = row_numbers(x)
        head, tail = row(x, core.minimum(j, x.shape[1] - 1)), core.select(rows > j, x, 0)
        is_done = core.equal(squared_norm(tail, 1), 0) & core.equal(core.imag(head), 0)
        norm = core.sqrt(squared_norm(head, 1) + squared_norm(tail, 1))
        target = core.convert(core.select(core.real(head) >= 0, -norm, norm), x.dtype)
        vector = core.select(core.equal(rows, j), 1, core.select(is_done, 0, tail / (head - target)))
        return Reflection(vector, core.select(is_done, 0, (target - head) / target))

    def adjoint(self) -> Reflection:
        return Reflection(self.vector, core.conjugate(self.scale))

    def times(self, x: Value) -> Value:
        return x - self.scale * self.vector * times(adjoint_of(self.vector), x)


class Reflections(NamedTuple):
    """A product of reflections, one to a row."""

    vectors: Value
    scales: Value

    @staticmethod
    def room(batch: Dim, count: Dim, size: Dim, dtype: DType) -> Reflections:
        return Reflections(core.zeros([batch, count, size], dtype), core.zeros([batch, count, 1], dtype))

    def put(self, j: Value, reflection: Reflection) -> Reflections:
        return Reflections(*(core.update(x, transposed(part), [0, j, 0]) for x, part in zip(self, reflection)))

    def times(self, x: Value) -> Value:
        count = self.vectors.shape[1]

        def step(done: Value, x: Value) -> list[Value]:
            return [Reflection(*(transposed(row(part, count - 1 - done)) for part in self)).times(x)]

        return core.for_loop(count, step, [x])[0]


def qr(a: Value, is_full: bool) -> tuple[Value, Value]:
    batch, height, width = a.shape
    count = core.smaller(height, width)
    kept = height if is_full else count

    def eliminate(j: Value, r: Value, *q: Value) -> list[Value]:
        reflection = Reflection.clearing(column(r, j), j)
        return [reflection.adjoint().times(r), *Reflections(*q).put(j, reflection)]

    r, *q = core.for_loop(count, eliminate, [a, *Reflections.room(batch, count, height, a.dtype)])
    upper = core.select(row_numbers(a) <= column_numbers(a), r, 0)
    return Reflections(*q).times(eye((batch, height, kept), a.dtype)), core.slice_axis(upper, 1, 0, kept)
