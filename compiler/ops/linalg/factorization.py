"""Matrix factorisations as native loops. Each works on a whole batch, [batch, rows, columns], at once.

A large matrix is taken in blocks, and a block touches only the part that is not finished.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.core.primitives import MULTIPLY_ADD
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.compiler.ops.common import fixed_shapes
from tflower.compiler.ops.linalg.products import adjoint_of, transposed
from tflower.compiler.ops.math.reductions import position_of_extreme
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

BLOCK, _LARGEST_UNBLOCKED = 16, 48
_WIDE_BLOCK, _SMALLEST_IN_WIDE_BLOCKS = 32, 256

Steps = Callable[..., list[Value]]
"""`steps(first, count, part, *state)` takes `count` steps, on the part of a matrix from row and column `first` on."""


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


def less_outer(x: Value, left: Value, right: Value) -> Value:
    """x - left right, for a column and a row. As in any matrix product, each element may round only once."""
    return x - left * right if x.dtype.is_complex else core.apply(MULTIPLY_ADD, -left, right, x)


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


def is_blocked(size: Dim) -> bool:
    return not fixed_shapes.are_preferred() and (not isinstance(size, int) or size > _LARGEST_UNBLOCKED)


def _in_blocks(size: Dim, body: Callable[..., list[Value]], start: Sequence[Value], rows: int = BLOCK) -> list[Value]:
    """`body(first, count, *state)` for each block of rows. The last moves back over the one before, to be whole too."""
    if not is_blocked(size):
        return body(0, size, *start)
    blocks, count = (size + rows - 1) // rows, core.smaller(size, rows)
    return core.for_loop(blocks, lambda i, *state: body(core.smaller(i * rows, size - count), count, *state), start)


def _part(a: Value, top: Dim, left: Dim, height: Dim, width: Dim) -> Value:
    return core.slice_(a, [0, top, left], [a.shape[0], height, width])


def on_trailing_part(count: Dim, steps: Steps, a: Value, *start: Value) -> list[Value]:
    """`a` and the state after `count` steps, of which step n needs no row or column of `a` before n."""
    _, height, width = a.shape
    if not is_blocked(count):
        return steps(0, count, a, *start)
    skipped = (BLOCK - width % BLOCK) % BLOCK  # The first block is the short one, so that later rows fill vectors.

    def block(number: Value, a: Value, *state: Value) -> list[Value]:
        first, end = core.larger(number * BLOCK - skipped, 0), core.smaller((number + 1) * BLOCK - skipped, count)
        part, *rest = steps(first, end - first, _part(a, first, first, height - first, width - first), *state)
        return [core.update(a, part, [0, first, first]), *rest]

    return core.for_loop((count + skipped + (BLOCK - 1)) // BLOCK, block, [a, *start])


def one_by_one(step: Callable[..., list[Value]]) -> Steps:
    """From `step(first, j, part, *state)`, which takes step `first + j`."""
    return lambda first, count, *state: core.for_loop(count, partial(step, first), state)


def _less_product(x: Value, a: Value, b: Value) -> Value:
    """x - a b. A matrix of one block has nothing to take away."""
    return x if a.shape[2] == 0 else x - times(a, b)


def cholesky(a: Value) -> tuple[Value, Value]:
    """The factor of the lower triangle, and whether each matrix was positive definite.

    One product brings all earlier blocks to bear on a block of columns. That is then transposed, so that a step works
    on rows.
    """
    batch, size, _ = a.shape
    is_large = is_blocked(size) and isinstance(size, int) and size >= _SMALLEST_IN_WIDE_BLOCKS

    def block(first: Dim, count: Dim, lower: Value, is_definite: Value) -> list[Value]:
        height = size - first
        known, beside = (_part(lower, first, 0, n, first) for n in (height, count))
        band = transposed(_less_product(_part(a, first, first, height, count), known, adjoint_of(beside)))
        columns = column_numbers(band)

        def step(i: Value, done: Value, is_definite: Value) -> list[Value]:
            earlier = core.slice_axis(done, 1, 0, i) if is_large else done
            rest = row(band, i) - times(adjoint_of(column(earlier, i)), earlier)
            pivot = core.real(column(rest, i))
            root = core.convert(core.sqrt(pivot), a.dtype)
            part = core.select(columns > i, rest / root, core.select(core.equal(columns, i), root, 0))
            return [core.update(done, part, [0, i, 0]), is_definite & ~(pivot <= 0)]

        done, is_definite = core.for_loop(count, step, [core.zeros(band.shape, a.dtype), is_definite])
        return [
            transposed(done) if count == size else core.update(lower, transposed(done), [0, first, first]),
            is_definite,
        ]

    start = [core.zeros(a.shape, a.dtype), core.full([batch, 1, 1], True, dtypes.bool_)]
    lower, is_definite = _in_blocks(size, block, start, _WIDE_BLOCK if is_large else BLOCK)
    return lower, is_definite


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


def require_pivots(pivots: Value) -> None:
    core.require(~core.reduce(core.equal(pivots, 0), "max"), "Input matrix is not invertible.")


class Lu(NamedTuple):
    """`packed` holds both triangles of the rows in `order`; `sign` is that of the permutation."""

    packed: Value
    order: Value
    sign: Value

    def require_invertible(self) -> None:
        require_pivots(diagonal(self.packed))

    def solve(self, b: Value) -> Value:
        return substitute(self.packed, substitute(self.packed, pick_rows(b, self.order), True, is_unit=True), False)


def _lu_of_panel(a: Value) -> Lu:
    """A column at a time, for matrices that are not wide."""
    batch, height, width = a.shape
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

    start = [a, core.iota([batch, height, 1], 1), core.full([batch, 1], 1, a.dtype)]
    packed, order, sign = core.for_loop(width, step, start)
    return Lu(packed, core.pick(order, 0, 2), sign)


def lu(a: Value) -> Lu:
    """Gaussian elimination with partial pivoting, in Crout's order.

    A block finds its columns of L and its rows of U from `a` itself, each with one product over all earlier blocks.
    """
    batch, size, _ = a.shape
    if not is_blocked(size):
        return _lu_of_panel(a)

    def block(first: Dim, count: Dim, packed: Value, order: Value, sign: Value) -> list[Value]:
        height, end = size - first, first + count
        lower, left = _part(packed, first, 0, height, first), core.slice_axis(order, 1, first, height)
        columns = pick_rows(core.slice_axis(a, 2, first, count), left)
        panel = _lu_of_panel(_less_product(columns, lower, _part(packed, 0, first, first, count)))
        lower, left = pick_rows(lower, panel.order), pick_rows(left, panel.order)
        rows = pick_rows(core.slice_axis(a, 2, end, size - end), core.slice_axis(left, 1, 0, count))
        rows = _less_product(rows, core.slice_axis(lower, 1, 0, count), _part(packed, 0, end, first, size - end))
        rows = _substitute_rows(core.slice_axis(panel.packed, 1, 0, count), rows, is_lower=True, is_unit=True)
        for part, place in ((lower, 0), (panel.packed, first), (rows, end)):
            packed = core.update(packed, part, [0, first, place])
        return [packed, core.update(order, left, [0, first]), sign * panel.sign]

    start = [core.zeros(a.shape, a.dtype), core.iota([batch, size], 1), core.full([batch, 1], 1, a.dtype)]
    return Lu(*_in_blocks(size, block, start))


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
        return less_outer(x, self.scale * self.vector, times(adjoint_of(self.vector), x))


class Reflections(NamedTuple):
    """A product of reflections, one to a row."""

    vectors: Value
    scales: Value

    @staticmethod
    def room(batch: Dim, count: Dim, size: Dim, dtype: DType) -> Reflections:
        return Reflections(core.zeros([batch, count, size], dtype), core.zeros([batch, count, 1], dtype))

    def put(self, first: Dim, j: Value, reflection: Reflection) -> Reflections:
        """As number `first + j`, a reflection of the rows from `first` on."""
        vectors = core.update(self.vectors, transposed(reflection.vector), [0, first + j, first])
        return Reflections(vectors, core.update(self.scales, reflection.scale, [0, first + j, 0]))

    def times(self, x: Value) -> Value:
        count = self.vectors.shape[1]

        def step(done: Value, x: Value) -> list[Value]:
            return [Reflection(*(transposed(row(part, count - 1 - done)) for part in self)).times(x)]

        return core.for_loop(count, step, [x])[0]


def qr(a: Value, is_full: bool) -> tuple[Value, Value]:
    batch, height, width = a.shape
    count = core.smaller(height, width)
    kept = height if is_full else count

    def eliminate(first: Dim, j: Value, r: Value, *q: Value) -> list[Value]:
        reflection = Reflection.clearing(column(r, j), j)
        return [reflection.adjoint().times(r), *Reflections(*q).put(first, j, reflection)]

    r, *q = on_trailing_part(count, one_by_one(eliminate), a, *Reflections.room(batch, count, height, a.dtype))
    upper = core.select(row_numbers(a) <= column_numbers(a), r, 0)
    return Reflections(*q).times(eye((batch, height, kept), a.dtype)), core.slice_axis(upper, 1, 0, kept)
