"""The Schur form of a real matrix: a = Z T Zᵀ, where T is upper triangular but for a 2 by 2 block at each complex pair.

TensorFlow gives the eigenvalues in the order that they come to lie on that diagonal. So this is Francis's iteration
with the same shifts and the same tests of what is negligible: those of EISPACK's `hqr2`, as Eigen has them. As in
`schur`, the matrix lies on top of Z.
"""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.linalg import factorization as f
from tflower.compiler.ops.linalg.schur import at, rotated
from tflower.runtime.dtypes import int64

_SWEEPS_PER_VALUE = 40
_STAGNANT = 16  # After so many sweeps that deflate nothing, an arbitrary shift breaks the cycle.


def band(both: Value, down: int, right: int) -> Value:
    """For each row i, the element at (i + down, i + right). One outside T is arbitrary."""
    rows = core.iota(both.shape[1:])
    return core.gather(both, [rows + down, rows + right])


def _reflection(x: Value, j: Dim) -> tuple[Value, Value]:
    """The v and w with which I - w vᵀ clears the vector `x` after its element j."""
    vector, scale = f.Reflection.clearing(core.reshape(x, (1, *x.shape, 1)), core.scalar(j))
    return core.flatten(vector), core.flatten(vector * scale)


def _reflect_rows(x: Value, v: Value, w: Value) -> Value:
    return x - core.expand_dims(w, 1) * core.reduce(core.expand_dims(v, 1) * x, "sum", [0])


def _reflect_columns(x: Value, v: Value, w: Value) -> Value:
    return x - core.reduce(x * v, "sum", [1], keep_dims=True) * w


def _hessenberg(both: Value) -> Value:
    size = both.shape[1]

    def clear_column(j: Value, both: Value) -> list[Value]:
        t = core.slice_axis(both, 0, 0, size)
        v, w = _reflection(core.pick(t, j, 1), j + 1)
        is_cleared = (f.column_numbers(t) <= j) & (f.row_numbers(t) > f.column_numbers(t) + 1)
        t = core.select(is_cleared, 0, _reflect_rows(t, v, w))
        return [_reflect_columns(core.update(both, t, [0, 0]), v, w)]

    return core.for_loop(size - 2, clear_column, [both])[0]


def _reflected(both: Value, k: Value, x: Value) -> Value:
    """After the similarity, in the rows and columns from k on, that leaves only the first element of `x`."""
    v, w = _reflection(x, 0)
    rows = core.slice_axis(both, 0, k, x.shape[0])
    is_cleared = (f.row_numbers(rows) > 0) & (f.column_numbers(rows) < k)
    both = core.update(both, core.select(is_cleared, 0, _reflect_rows(rows, v, w)), [k, 0])
    return core.update(both, _reflect_columns(core.slice_axis(both, 1, k, x.shape[0]), v, w), [0, k])


def _shifts(both: Value, last: Value, idle: Value) -> list[Value]:
    """The x, y and w for which the two shifts are the roots of (λ - x)(λ - y) - w."""
    x, y, below = at(both, last, last), at(both, last - 1, last - 1), at(both, last, last - 1)
    w = below * at(both, last - 1, last)
    is_stuck, is_again = (idle > 0) & core.equal(idle % _STAGNANT, 0), core.equal(idle % (2 * _STAGNANT), 0)
    reach, half = core.abs_(below) + core.abs_(at(both, last - 1, last - 2)), 0.5 * (y - x)
    root = core.sqrt(half * half + w)
    centre = core.select(is_again, x - w / (half + core.select(half < 0, -root, root)) + 0.964, x + 0.75 * reach)
    arbitrary = centre, centre, core.select(is_again, 0.964, -0.4375 * reach * reach)
    return [core.select(is_stuck & (~is_again | (root > 0)), *pair) for pair in zip(arbitrary, (x, y, w))]


def _sweep(both: Value, first: Value, last: Value, idle: Value, epsilon: float) -> Value:
    """It starts at the lowest row where the bulge would leave the rows above as good as untouched."""
    (x, y, w), rows, diagonal = _shifts(both, last, idle), core.iota(both.shape[1:]), band(both, 0, 0)
    head = ((x - diagonal) * (y - diagonal) - w) / band(both, 1, 0) + band(both, 0, 1)
    bulges = head, band(both, 1, 1) - diagonal - (x - diagonal) - (y - diagonal), band(both, 2, 1)
    spill = core.abs_(band(both, 0, -1)) * (core.abs_(bulges[1]) + core.abs_(bulges[2]))
    around = core.abs_(band(both, -1, -1)) + core.abs_(diagonal) + core.abs_(band(both, 1, 1))
    start = core.maximum(_last_where((rows < last - 1) & (spill < epsilon * head * around)), first)

    def chase(step: Value, both: Value, bulge: Value) -> list[Value]:
        k = start + step
        both = _reflected(both, k, bulge)
        return [both, core.gather(both, [core.iota([3]) + (k + 1), core.full([3], 0, int64) + k])]

    both, bulge = core.for_loop(last - 1 - start, chase, [both, core.stack([core.pick(x, start) for x in bulges])])
    return _reflected(both, last - 1, core.slice_axis(bulge, 0, 0, 2))


def _last_where(holds: Value) -> Value:
    """Or else 0."""
    return core.maximum(core.reduce(core.select(holds, core.iota(holds.shape), 0), "max"), 0)


def _unlinked(both: Value, row: Value) -> Value:
    """With a zero to the left of the diagonal in this row."""
    return core.cond(
        row > 0, lambda: [core.update(both, core.zeros([1, 1], both.dtype), [row, row - 1])], lambda: [both]
    )[0]


def _split(both: Value, k: Value) -> Value:
    """The block of rows k and k + 1 becomes triangular if its eigenvalues are real."""
    half, below = 0.5 * (at(both, k, k) - at(both, k + 1, k + 1)), at(both, k + 1, k)
    root = core.sqrt(half * half + below * at(both, k, k + 1))
    along = half + core.select(half < 0, -root, root)
    return core.cond(root >= 0, lambda: [_unlinked(rotated(both, k, along, below), k + 1)], lambda: [both])[0]


def real_schur(both: Value, epsilon: float) -> Value:
    """`epsilon` is that of the dtype in which TensorFlow would work."""
    both, size = _hessenberg(both), both.shape[1]
    floor = core.reduce(core.abs_(core.slice_axis(both, 0, 0, size)), "sum") * epsilon**2

    def step(both: Value, last: Value, idle: Value) -> list[Value]:
        limits = core.maximum((core.abs_(band(both, -1, -1)) + core.abs_(band(both, 0, 0))) * epsilon, floor)
        first = _last_where((core.abs_(band(both, 0, -1)) <= limits) & (core.iota([size]) <= last))
        core.require(idle < _SWEEPS_PER_VALUE * size, "Eigen decomposition was not successful")

        def deflate() -> list[Value]:
            (split,) = core.cond(first < last, lambda: [_split(both, first)], lambda: [both])
            return [_unlinked(split, first), first - 1, core.constant(0, int64)]

        return core.cond(first < last - 1, lambda: [_sweep(both, first, last, idle, epsilon), last, idle + 1], deflate)

    start = [both, core.scalar(size - 1, int64), core.constant(0, int64)]
    return core.while_loop(lambda both, last, idle: last > 0, step, start)[0]
