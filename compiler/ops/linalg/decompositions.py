"""The ops that factorise matrices and solve with them. Names that start with Batch are the older ones."""

import math
from collections.abc import Sequence

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.array.pads import shifted
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.linalg import eigenvalues, general_eigenvalues, small_inverses
from tflower.compiler.ops.linalg import factorization as f
from tflower.compiler.ops.linalg.products import adjoint_of, broadcast_batches, require_matrices, transposed
from tflower.compiler.ops.math.reductions import product_along
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

ON_MATRIX = "input: T -> output: T"
SYSTEM = "matrix: T, rhs: T -> output: T"
_MOST_ITERATIONS = 100


def _stacked(x: Value) -> Value:
    """The matrices along one axis, in a dtype to compute in."""
    require_matrices(x)
    core.require(x.dtype.kind in "fc", "Expected floating-point or complex numbers, but got {}", x.dtype.name)
    return core.reshape(core.widen(x), (core.product(x.shape[:-2]), *x.shape[-2:]))


def _squares(x: Value) -> Value:
    x = _stacked(x)
    (size,) = core.agree(x.shape[1:2], x.shape[2:], "Input matrices must be square, but are {} by {}")
    return core.reshape(x, (x.shape[0], size, size))


def _unstacked(x: Value, like: Value) -> Value:
    return core.reshape(core.convert(x, like.dtype), (*like.shape[:-2], *x.shape[1:]))


def _right_sides(rhs: Value, batch: Sequence[Dim], rows: Dim) -> Value:
    require_matrices(rhs)
    return _stacked(core.conform(rhs, (*batch, rows, rhs.shape[-1]), "The right-hand side has shape {}, but needs {}"))


def _in_double_precision(x: Value) -> Value:
    """Rotations pile up rounding errors, so they are made in double precision."""
    return core.convert(x, dtypes.complex128 if x.dtype.is_complex else dtypes.float64)


@op("Cholesky BatchCholesky", ON_MATRIX)
def cholesky(x: Value) -> Value:
    factor, is_definite = f.cholesky(_squares(x))
    return _unstacked(f.lower_part(core.select(is_definite, factor, math.nan)), x)


@op("CholeskyGrad BatchCholeskyGrad", "l: T, grad: T -> output: T")
def cholesky_grad(factor: Value, grad: Value) -> Value:
    upper = transposed(f.lower_part(_squares(factor)))
    middle = f.lower_part(f.times(upper, f.lower_part(core.conform(_squares(grad), upper.shape))))
    middle *= 1 - 0.5 * f.eye(middle.shape, middle.dtype)
    half = f.substitute(upper, transposed(f.substitute(upper, middle, is_lower=False)), is_lower=False)
    return _unstacked(0.5 * (half + transposed(half)), factor)


@op("MatrixTriangularSolve BatchMatrixTriangularSolve", SYSTEM)
def triangular_solve(matrix: Value, rhs: Value, *, lower: bool = True, adjoint: bool = False) -> Value:
    require_matrices(matrix)
    require_matrices(rhs)
    matrix, rhs = broadcast_batches(matrix, rhs)
    a = _squares(adjoint_of(matrix) if adjoint else matrix)
    return _unstacked(f.substitute(a, _right_sides(rhs, matrix.shape[:-2], a.shape[1]), lower != adjoint), matrix)


@op("BandedTriangularSolve", SYSTEM)
def banded_triangular_solve(bands: Value, rhs: Value, *, lower: bool = True, adjoint: bool = False) -> Value:
    """The rows of `bands` are diagonals from the top down. Those below the main one are aligned to the right."""
    require_matrices(bands)
    count, size = bands.shape[-2:]
    core.require((count > 0) & (count <= size), "There must be from 1 to {} bands, not {}", size, count)
    rows, columns = core.iota([size, size], 0), core.iota([size, size], 1)
    band = rows - columns if lower else rows - columns + (count - 1)
    matrix = core.select((band >= 0) & (band < count), core.gather(bands, [band, rows], bands.rank - 2), 0)
    return triangular_solve(matrix, rhs, lower=lower, adjoint=adjoint)


@op("Lu", "input: T -> lu: T, p: output_idx_type")
def lu(x: Value, *, output_idx_type: DType = dtypes.int32) -> list[Value]:
    factors = f.lu(_squares(x))
    factors.require_invertible()
    order = core.reshape(factors.order, (*x.shape[:-2], factors.order.shape[1]))
    return [_unstacked(factors.packed, x), core.convert(order, output_idx_type)]


def _solve(a: Value, b: Value) -> Value:
    factors = f.lu(a)
    factors.require_invertible()
    return factors.solve(b)


@op("MatrixSolve BatchMatrixSolve", SYSTEM)
def solve(matrix: Value, rhs: Value, *, adjoint: bool = False) -> Value:
    a = _squares(matrix)
    return _unstacked(_solve(adjoint_of(a) if adjoint else a, _right_sides(rhs, matrix.shape[:-2], a.shape[1])), matrix)


@op("MatrixInverse BatchMatrixInverse", ON_MATRIX)
def inverse(x: Value, *, adjoint: bool = False) -> Value:
    a = adjoint_of(_squares(x)) if adjoint else _squares(x)
    if not small_inverses.are_many_and_small(a):
        return _unstacked(_solve(a, f.eye(a.shape, a.dtype)), x)
    inverses, pivots = small_inverses.inverses(a)
    f.require_pivots(pivots)
    return _unstacked(inverses, x)


@op("MatrixDeterminant BatchMatrixDeterminant", ON_MATRIX)
def determinant(x: Value) -> Value:
    factors = f.lu(_squares(x))
    return _unstacked(core.pick(factors.sign * product_along(f.diagonal(factors.packed), [1]), 0, 1), x)


@op("LogMatrixDeterminant", "input: T -> sign: T, log_abs_determinant: T")
def log_determinant(x: Value) -> list[Value]:
    factors = f.lu(_squares(x))
    pivots = f.diagonal(factors.packed)
    sign = factors.sign * product_along(core.select(core.equal(pivots, 0), 0, f.phase(pivots)), [1])
    return [_unstacked(core.pick(sign, 0, 1), x), _unstacked(core.reduce(core.log(core.abs_(pivots)), "sum", [1]), x)]


@op("Qr", "input: T -> q: T, r: T")
def qr(x: Value, *, full_matrices: bool = False) -> list[Value]:
    return [_unstacked(factor, x) for factor in f.qr(_stacked(x), full_matrices)]


@op("SelfAdjointEigV2 BatchSelfAdjointEigV2", "input: T -> e: T, v: T")
def self_adjoint_eig(x: Value, *, compute_v: bool = True) -> list[Value]:
    a = _squares(x)
    is_single = a.dtype is dtypes.float32 and not compute_v
    parts = [_unstacked(part, x) for part in eigenvalues.eigh(_in_double_precision(a), compute_v, is_single)]
    return parts if compute_v else [*parts, core.zeros((), x.dtype)]


@op("SelfAdjointEig BatchSelfAdjointEig", ON_MATRIX)
def self_adjoint_eig_packed(x: Value) -> Value:
    """The eigenvalues in the first row, and the eigenvectors below."""
    values, vectors = self_adjoint_eig(x)
    return core.concat([core.expand_dims(values, -2), vectors], -2)


@op("Eig", "input: T -> e: Tout, v: Tout")
def eig(x: Value, *, Tout: DType, compute_v: bool = True) -> list[Value]:
    core.require(Tout.is_complex, "Tout must be complex, not {}", Tout.name)
    parts = [_unstacked(part, core.convert(x, Tout)) for part in general_eigenvalues.eig(_squares(x), compute_v)]
    return parts if compute_v else [*parts, core.zeros((), Tout)]


@op("Svd BatchSvd", "input: T -> s: T, u: T, v: T")
def svd(x: Value, *, compute_uv: bool = True, full_matrices: bool = False) -> list[Value]:
    parts = [
        _unstacked(part, x) for part in eigenvalues.svd(_in_double_precision(_stacked(x)), compute_uv, full_matrices)
    ]
    return parts if compute_uv else [*parts, *[core.zeros((), x.dtype)] * 2]


def _regularized_solve(a: Value, b: Value, regularizer: Value) -> Value:
    """Solve with a aᴴ + regularizer."""
    gram = f.times(a, adjoint_of(a))
    factor, is_definite = f.cholesky(gram + regularizer * f.eye(gram.shape, a.dtype))
    core.require(core.reduce(is_definite, "min"), "Input matrix was rank deficient or ill-conditioned.")
    return f.substitute(adjoint_of(factor), f.substitute(factor, b, is_lower=True), is_lower=False)


@op(
    "MatrixSolveLs BatchMatrixSolveLs", "matrix: T, rhs: T, l2_regularizer: float64 -> output: T", ranks=(None, None, 0)
)
def least_squares(matrix: Value, rhs: Value, l2_regularizer: Value, *, fast: bool = True) -> Value:
    """The slow way takes matrices of any rank, and has no regulariser."""
    a = _stacked(matrix)
    batch, height, width = a.shape
    b = _right_sides(rhs, matrix.shape[:-2], height)
    core.require(l2_regularizer >= 0, "l2_regularizer must be >= 0.")
    if fast:
        weight = core.convert(l2_regularizer, a.dtype)
        (x,) = core.cond(
            height >= width,
            lambda: [_regularized_solve(adjoint_of(a), f.times(adjoint_of(a), b), weight)],
            lambda: [f.times(adjoint_of(a), _regularized_solve(a, b, weight))],
        )
        return _unstacked(core.reshape(x, (batch, width, b.shape[2])), matrix)
    values, u, v = eigenvalues.svd(_in_double_precision(a), with_vectors=True)
    precision = 2.0 ** (-23 if a.dtype.real_dtype is dtypes.float32 else -52)
    noise = core.reduce(values, "max", [1], keep_dims=True) * core.scalar(values.shape[1], values.dtype) * precision
    inverses = core.convert(core.select(values > noise, 1 / values, 0), v.dtype)
    return _unstacked(
        f.times(v * core.expand_dims(inverses, 1), f.times(adjoint_of(u), _in_double_precision(b))), matrix
    )


@op("MatrixSquareRoot", ON_MATRIX)
def square_root(x: Value) -> Value:
    """Denman and Beavers's iteration, which needs the matrix to be invertible."""
    a = _in_double_precision(_squares(x))
    identity = f.eye(a.shape, a.dtype)

    def step(count: Value, root: Value, inverse_root: Value, _: Value) -> list[Value]:
        better = 0.5 * (root + _solve(inverse_root, identity))
        change, size = (core.reduce(core.abs_(y), "max", [1, 2]) for y in (better - root, better))
        return [count + 1, better, 0.5 * (inverse_root + _solve(root, identity)), change > 1e-10 * size]

    start = [core.constant(0), a, identity, core.full(a.shape[:1], True, dtypes.bool_)]
    _, root, _, is_moving = core.while_loop(
        lambda count, _, __, is_moving: core.reduce(is_moving, "max") & (count < _MOST_ITERATIONS), step, start
    )
    return _unstacked(core.select(core.expand_dims(is_moving, 1, 2), math.nan, root), x)


@op("TridiagonalMatMul", "superdiag: T, maindiag: T, subdiag: T, rhs: T -> output: T")
def tridiagonal_matmul(above: Value, main: Value, below: Value, rhs: Value) -> Value:
    b = _stacked(rhs)
    shape, message = (*rhs.shape[:-2], 1, b.shape[1]), "A diagonal has shape {}, but needs {}"
    above, main, below = (transposed(_stacked(core.conform(x, shape, message))) for x in (above, main, below))
    rows = f.row_numbers(b)
    neighbours = core.select(rows < b.shape[1] - 1, above * shifted(b, -1, axis=1), 0)
    return _unstacked(main * b + neighbours + core.select(rows > 0, below * shifted(b, 1, axis=1), 0), rhs)


@op("TridiagonalSolve", "diagonals: T, rhs: T -> output: T")
def tridiagonal_solve(
    diagonals: Value, rhs: Value, *, partial_pivoting: bool = True, perturb_singular: bool = False
) -> Value:
    """Elimination in linear time. A row holds its three coefficients from the pivot's column on, and its right side."""
    core.require(partial_pivoting or not perturb_singular, "perturb_singular needs partial_pivoting")
    b = _stacked(rhs)
    batch, size, width = b.shape
    bands = _stacked(core.conform(diagonals, (*rhs.shape[:-2], 3, size), "The diagonals have shape {}, but need {}"))
    above, main, below = (transposed(f.row(bands, i)) for i in range(3))
    above = core.select(f.row_numbers(b) < size - 1, above, 0)
    rows = core.pad(core.concat([below, main, above, b], 2), [0, 0, 0], (batch, size + 1, width + 3))
    places = f.column_numbers(rows)

    def advanced(equation: Value) -> Value:
        return core.select(places < 2, shifted(equation, -1, axis=2), core.select(places > 2, equation, 0))

    def eliminate(i: Value, rows: Value, pending: Value) -> list[Value]:
        incoming = f.row(rows, i + 1)
        swaps = (core.abs_(f.column(incoming, 0)) > core.abs_(f.column(pending, 0))) & partial_pivoting
        pivot, other = core.select(swaps, incoming, pending), core.select(swaps, pending, incoming)
        factor = core.select(core.equal(f.column(pivot, 0), 0), 0, f.column(other, 0) / f.column(pivot, 0))
        return [core.update(rows, pivot, [0, i, 0]), advanced(other - factor * pivot)]

    upper, _ = core.for_loop(size, eliminate, [rows, advanced(f.row(rows, 0))])
    if perturb_singular:  # A pivot of zero becomes one that is lost among the other coefficients.
        limits, sizes = b.dtype.real_dtype.limits, core.abs_(core.slice_(upper, [0, 0, 0], [batch, size, 3]))
        small = core.maximum(core.reduce(sizes, "max", [1, 2], keep_dims=True) * float(limits.eps), float(limits.tiny))
        upper = core.select(core.equal(places, 0) & core.equal(upper, 0), core.convert(small, b.dtype), upper)

    def back(count: Value, x: Value) -> list[Value]:
        i = size - 1 - count
        equation = f.row(upper, i)
        known = sum(f.column(equation, k) * f.row(x, i + k) for k in (1, 2))
        return [core.update(x, (core.slice_axis(equation, 2, 3, width) - known) / f.column(equation, 0), [0, i, 0])]

    (x,) = core.for_loop(size, back, [core.zeros([batch, size + 2, width], b.dtype)])
    pivots = core.slice_(upper, [0, 0, 0], [batch, size, 1])
    is_singular = core.reduce(core.equal(pivots, 0), "max", [1], keep_dims=True)
    return _unstacked(core.select(is_singular, math.nan, core.slice_axis(x, 1, 0, size)), rhs)
