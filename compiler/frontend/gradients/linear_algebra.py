"""Gradients of factorisations and solvers."""

from tflower.compiler.frontend.gradients.common import Gradients, cast, conjugate, ops, scalar, shape_of, unbroadcast
from tflower.compiler.frontend.gradients.products import matmul
from tflower.compiler.frontend.gradients.registry import gradient
from tflower.compiler.frontend.graph import Operation, Tensor, raw


def _transposed(a: Tensor) -> Tensor:
    return ops.Einsum([a], equation="...ij->...ji")


def _adjoint(a: Tensor) -> Tensor:
    return conjugate(_transposed(a))


def _lower(a: Tensor) -> Tensor:
    return ops.MatrixBandPart(a, -1, 0)


def _diagonal(a: Tensor) -> Tensor:
    return ops.MatrixBandPart(a, 0, 0)


def _real_part(a: Tensor) -> Tensor:
    return 0.5 * (a + conjugate(a))


def _as_row(vector: Tensor) -> Tensor:
    return ops.ExpandDims(vector, -2)


def _as_matrix(number: Tensor) -> Tensor:
    return ops.ExpandDims(ops.ExpandDims(number, -1), -1)


def _at_lower_triangle(grad: Tensor) -> Tensor:
    """From the gradient at a self-adjoint matrix to that at the triangle that defines it."""
    return _lower(grad + _adjoint(grad)) - _real_part(_diagonal(grad))


@gradient("MatrixInverse")
def _inverse(op: Operation, grad: Tensor) -> Tensor:
    inverse = op.outputs[0]
    found = -matmul(inverse, matmul(grad, inverse, adjoint_y=True), adjoint_x=True)
    return _adjoint(found) if op.attrs["adjoint"] else found


@gradient("MatrixDeterminant")
def _determinant(op: Operation, grad: Tensor) -> Tensor:
    return _as_matrix(grad * conjugate(op.outputs[0])) * ops.MatrixInverse(op.inputs[0], adjoint=True)


@gradient("LogMatrixDeterminant")
def _log_determinant(op: Operation, by_sign: Tensor, by_logarithm: Tensor) -> Tensor:
    rotation = by_sign * conjugate(op.outputs[0])
    weight = _real_part(by_logarithm) + rotation - _real_part(rotation)
    return _as_matrix(weight) * ops.MatrixInverse(op.inputs[0], adjoint=True)


def _at_matrix(op: Operation, at_right_side: Tensor) -> Tensor:
    solution = op.outputs[0]
    first, second = (solution, at_right_side) if op.attrs["adjoint"] else (at_right_side, solution)
    return -matmul(first, second, adjoint_y=True)


@gradient("MatrixSolve")
def _solve(op: Operation, grad: Tensor) -> Gradients:
    at_right_side = ops.MatrixSolve(op.inputs[0], grad, adjoint=not op.attrs["adjoint"])
    return [_at_matrix(op, at_right_side), at_right_side]


@gradient("MatrixTriangularSolve")
def _triangular_solve(op: Operation, grad: Tensor) -> Gradients:
    (matrix, rhs), is_lower = op.inputs, op.attrs["lower"]
    at_right_side = ops.MatrixTriangularSolve(matrix, grad, lower=is_lower, adjoint=not op.attrs["adjoint"])
    at_triangle = ops.MatrixBandPart(_at_matrix(op, at_right_side), *((-1, 0) if is_lower else (0, -1)))
    return [unbroadcast(at_triangle, matrix), unbroadcast(at_right_side, rhs)]


@gradient("BandedTriangularSolve")
def _banded_solve(op: Operation, grad: Tensor) -> Gradients:
    (bands, rhs), is_lower = op.inputs, op.attrs["lower"]
    at_right_side = ops.BandedTriangularSolve(bands, grad, lower=is_lower, adjoint=not op.attrs["adjoint"])
    reach, zero = shape_of(bands)[-2] - 1, scalar(0, grad)
    diagonals = [-reach, 0] if is_lower else [0, reach]
    at_bands = ops.MatrixDiagPartV3(_at_matrix(op, at_right_side), diagonals, zero, align="LEFT_RIGHT")
    at_bands = ops.Reshape(at_bands, ops.ConcatV2([shape_of(grad)[:-2], shape_of(bands)[-2:]], 0))
    return [unbroadcast(at_bands, bands), unbroadcast(at_right_side, rhs)]


@gradient("MatrixSolveLs")
def _least_squares(op: Operation, grad: Tensor) -> Gradients:
    """The solution is (Aᴴ A + λ)⁻¹ Aᴴ b for a tall matrix, and Aᴴ (A Aᴴ + λ)⁻¹ b for a wide one."""
    if not op.attrs["fast"]:
        raise ValueError(f"The gradient of '{op.name}' is only defined for fast=True")
    (a, b, regularizer), x = op.inputs, op.outputs[0]
    at_b = ops.MatrixSolveLs(_adjoint(a), grad, regularizer)
    height, width = shape_of(a)[-2], shape_of(a)[-1]

    def solve_gram(a: Tensor, rhs: Tensor, is_used: Tensor) -> Tensor:
        """With Aᴴ A + λ. The larger Gram matrix may be singular; its solution is not used, so ones are added to it."""
        shift = ops.SelectV2(is_used, cast(regularizer, a.dtype), scalar(1, a))
        gram = matmul(a, a, adjoint_x=True)
        return ops.MatrixSolve(gram + shift * _diagonal(ops.OnesLike(gram)), rhs)

    tall = matmul(b - matmul(a, x), solve_gram(a, grad, height >= width), adjoint_y=True)
    wide = matmul(solve_gram(_adjoint(a), b, height < width), grad - matmul(a, at_b, adjoint_x=True), adjoint_y=True)
    return [ops.SelectV2(height >= width, tall, wide) - matmul(at_b, x, adjoint_y=True), at_b, None]


@gradient("Cholesky")
def _cholesky(op: Operation, grad: Tensor) -> Tensor:
    """As in TensorFlow, the gradient is symmetric, although only the lower triangle is read."""
    factor = op.outputs[0]
    middle = matmul(factor, grad, adjoint_x=True)
    half = ops.MatrixTriangularSolve(factor, _lower(middle) - 0.5 * _diagonal(middle), adjoint=True)
    found = ops.MatrixTriangularSolve(factor, _adjoint(half), adjoint=True)
    return 0.5 * (found + _adjoint(found))


@gradient("MatrixSquareRoot")
def _square_root(op: Operation, grad: Tensor) -> Tensor:
    """Solves Sylvester's equation with the root R: the root of [[R², G], [0, R²]] has the solution in its corner."""
    a = _adjoint(op.inputs[0])
    block = ops.ConcatV2([ops.ConcatV2([a, grad], -1), ops.ConcatV2([ops.ZerosLike(a), a], -1)], -2)
    size = shape_of(a)[-1]
    return ops.MatrixSquareRoot(block)[..., :size, size:]


def _inverse_gaps(values: Tensor) -> Tensor:
    """1 / (values[j] - values[i]), and zero where they are equal."""
    return ops.DivNoNan(scalar(1, values), _as_row(values) - ops.ExpandDims(values, -1))


@gradient("SelfAdjointEigV2", takes_none=True)
def _eigen(op: Operation, by_values: Tensor | None, by_vectors: Tensor | None) -> Tensor:
    values, vectors = op.outputs if op.attrs["compute_v"] else raw.SelfAdjointEigV2(op.inputs[0])
    middle = ops.MatrixDiag(ops.ZerosLike(values) if by_values is None else by_values)
    if by_vectors is not None and op.attrs["compute_v"]:
        middle += _inverse_gaps(values) * matmul(vectors, by_vectors, adjoint_x=True)
    return _at_lower_triangle(matmul(vectors, matmul(middle, vectors, adjoint_y=True)))


@gradient("Eig", takes_none=True)
def _general_eigen(op: Operation, by_values: Tensor | None, by_vectors: Tensor | None) -> Tensor:
    """The vectors keep their unit length. Nothing decides their phases, so the result must not depend on those."""
    values, vectors = op.outputs if op.attrs["compute_v"] else raw.Eig(op.inputs[0], Tout=op.outputs[0].dtype)
    middle = ops.MatrixDiag(ops.ZerosLike(values) if by_values is None else by_values)
    if by_vectors is not None and op.attrs["compute_v"]:
        inner = matmul(vectors, by_vectors, adjoint_x=True)
        lengthwise = matmul(matmul(vectors, vectors, adjoint_x=True), _real_part(_diagonal(inner)))
        middle += conjugate(_inverse_gaps(values)) * (inner - lengthwise)
    return cast(ops.MatrixSolve(vectors, matmul(middle, vectors, adjoint_y=True), adjoint=True), op.inputs[0].dtype)


@gradient("Svd", takes_none=True)
def _svd(op: Operation, by_values: Tensor | None, by_u: Tensor | None, by_v: Tensor | None) -> Tensor:
    """The columns that only `full_matrices` gives are not determined by the input, and carry no gradient."""
    values, u, v = op.outputs if op.attrs["compute_uv"] else raw.Svd(op.inputs[0])
    count = shape_of(values)[-1]
    u, v = u[..., :count], v[..., :count]
    by_values = ops.ZerosLike(values) if by_values is None else _real_part(by_values)
    found = matmul(u * _as_row(by_values), v, adjoint_y=True)
    gaps, inverses = _inverse_gaps(values * values), _as_row(ops.DivNoNan(scalar(1, values), values))

    def through_vectors(own: Tensor, other: Tensor, grad: Tensor) -> Tensor:
        inner = matmul(own, grad, adjoint_x=True)
        skew = inner - _adjoint(inner)
        within = gaps * skew * _as_row(values) + 0.25 * _diagonal(skew) * inverses
        return matmul(matmul(own, within) + (grad - matmul(own, inner)) * inverses, other, adjoint_y=True)

    if by_u is not None and op.attrs["compute_uv"]:
        found += through_vectors(u, v, by_u[..., :count])
    if by_v is not None and op.attrs["compute_uv"]:
        found += _adjoint(through_vectors(v, u, by_v[..., :count]))
    return found


@gradient("Qr")
def _qr(op: Operation, by_q: Tensor, by_r: Tensor) -> Tensor:
    """A wide matrix is a square one, which decides Q, and further columns that Q only rotates."""
    a, (q, r) = op.inputs[0], op.outputs
    count = ops.Min(shape_of(a)[-2:], 0)
    q, by_q, r, by_r = q[..., :count], by_q[..., :count], r[..., :count, :count], by_r[..., :count, :]
    by_rest, by_r = by_r[..., count:], by_r[..., :count]
    by_q += matmul(a[..., count:], by_rest, adjoint_y=True)
    inner = matmul(r, by_r, adjoint_y=True) - matmul(by_q, q, adjoint_x=True)
    below = _lower(inner) - _diagonal(inner)
    scaled = by_q + matmul(q, below + _adjoint(below) + _real_part(_diagonal(inner)))
    return ops.ConcatV2([_adjoint(ops.MatrixTriangularSolve(r, _adjoint(scaled), lower=False)), matmul(q, by_rest)], -1)


def _shifted(rows: Tensor, by: int) -> Tensor:
    """Row i becomes row i + by, for a `by` of 1 or -1."""
    zeros = ops.ZerosLike(rows[..., :1, :])
    return ops.ConcatV2([zeros, rows[..., :-1, :]] if by > 0 else [rows[..., 1:, :], zeros], -2)


def _at_diagonals(left: Tensor, right: Tensor) -> list[Tensor]:
    """The three diagonals of left rightᴴ, each as a row."""
    right = conjugate(right)
    return [_as_row(ops.Sum(left * rows, -1)) for rows in (_shifted(right, -1), right, _shifted(right, 1))]


def _adjoint_diagonals(above: Tensor, main: Tensor, below: Tensor) -> list[Tensor]:
    return [_adjoint(_shifted(_transposed(below), -1)), conjugate(main), _adjoint(_shifted(_transposed(above), 1))]


@gradient("TridiagonalMatMul")
def _tridiagonal_matmul(op: Operation, grad: Tensor) -> Gradients:
    *diagonals, rhs = op.inputs
    return [*_at_diagonals(grad, rhs), ops.TridiagonalMatMul(*_adjoint_diagonals(*diagonals), grad)]


@gradient("TridiagonalSolve")
def _tridiagonal_solve(op: Operation, grad: Tensor) -> Gradients:
    adjoint = ops.ConcatV2(_adjoint_diagonals(*raw.Split(-2, op.inputs[0], num_split=3)), -2)
    at_right_side = ops.TridiagonalSolve(adjoint, grad, partial_pivoting=op.attrs["partial_pivoting"])
    return [-ops.ConcatV2(_at_diagonals(at_right_side, op.outputs[0]), -2), at_right_side]
