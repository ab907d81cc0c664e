"""`tf.linalg`."""

import math
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope, raw
from tflower.runtime import dtypes
from tflower.v1.framework.wrapping import apply, wrap
from tflower.v1.linear_operators import (
    LinearOperator,
    LinearOperatorComposition,
    LinearOperatorDiag,
    LinearOperatorFullMatrix,
    LinearOperatorIdentity,
    LinearOperatorLowerTriangular,
    LinearOperatorScaledIdentity,
)
from tflower.v1.nn import l2_normalize
from tflower.v1.ops import arrays
from tflower.v1.ops.arrays import concat, expand_dims, eye, matrix_transpose, shape, squeeze, stack
from tflower.v1.ops.control_flow import while_loop
from tflower.v1.ops.elementwise import cast, real
from tflower.v1.ops.indexing import one_hot
from tflower.v1.ops.products import cross, einsum, matmul, tensordot
from tflower.v1.ops.reductions import global_norm, norm, reduce_max, reduce_sum, trace

__all__ = [
    "LinearOperator", "LinearOperatorComposition", "LinearOperatorDiag", "LinearOperatorFullMatrix",
    "LinearOperatorIdentity", "LinearOperatorLowerTriangular", "LinearOperatorScaledIdentity", "adjoint", "band_part",
    "cholesky", "cholesky_solve", "cross", "det", "diag", "diag_part", "eigh", "eigvalsh", "einsum", "expm", "eye",
    "global_norm", "inv", "l2_normalize", "logdet", "lstsq", "lu", "lu_matrix_inverse", "lu_reconstruct", "lu_solve",
    "matmul", "matrix_rank", "matrix_transpose", "matvec", "norm", "normalize", "pinv", "qr", "set_diag", "slogdet",
    "solve", "sqrtm", "svd", "tensor_diag", "tensor_diag_part", "tensordot", "trace", "transpose", "triangular_solve",
    "tridiagonal_matmul", "tridiagonal_solve",
]  # fmt: skip

band_part, transpose = arrays.matrix_band_part, matrix_transpose
diag, diag_part, set_diag = arrays.matrix_diag, arrays.matrix_diag_part, arrays.matrix_set_diag
tensor_diag, tensor_diag_part = arrays.diag, arrays.diag_part
cholesky = wrap("Cholesky", "input")
det = wrap("MatrixDeterminant", "input")
slogdet = wrap("LogMatrixDeterminant", "input")
inv = wrap("MatrixInverse", "input", adjoint=False)
sqrtm = wrap("MatrixSquareRoot", "input")
solve = wrap("MatrixSolve", "matrix rhs", adjoint=False)
triangular_solve = wrap("MatrixTriangularSolve", "matrix rhs", lower=True, adjoint=False)
lstsq = wrap("MatrixSolveLs", "matrix rhs", l2_regularizer=0.0, fast=True)
lu = wrap("Lu", "input", output_idx_type=dtypes.int32)
qr = wrap("Qr", "input", full_matrices=False)


def adjoint(matrix: Any, name: str | None = None) -> Tensor:
    return matrix_transpose(matrix, name or "adjoint", conjugate=True)


def matvec(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "MatVec", [a, b]):
        return squeeze(matmul(a, expand_dims(b, -1), transpose_a=transpose_a, adjoint_a=adjoint_a), -1)


def normalize(tensor: Any, ord: Any = "euclidean", axis: Any = None, name: str | None = None) -> tuple[Tensor, Tensor]:
    with name_scope(name, "normalize", [tensor]):
        x = convert_to_tensor(tensor)
        length = norm(x, ord, axis, keepdims=True)
        return x / length, length


def cholesky_solve(chol: Any, rhs: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "cholesky_solve", [chol, rhs]):
        return apply("MatrixTriangularSolve", chol, triangular_solve(chol, rhs), adjoint=True)


def logdet(matrix: Any, name: str | None = None) -> Tensor:
    """Of a positive definite matrix."""
    with name_scope(name, "logdet", [matrix]):
        return 2.0 * reduce_sum(apply("Log", real(diag_part(cholesky(matrix)))), -1)


def _lu_factors(lower_upper: Any, perm: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The matrices P, L and U, where P A = L U."""
    factors, perm = convert_to_tensor(lower_upper), convert_to_tensor(perm)
    lower = set_diag(band_part(factors, -1, 0), arrays.ones_like(diag_part(factors)))
    return one_hot(perm, shape(perm)[-1], dtype=factors.dtype), lower, band_part(factors, 0, -1)


def lu_solve(lower_upper: Any, perm: Any, rhs: Any, validate_args: bool = False, name: str | None = None) -> Tensor:
    with name_scope(name, "lu_solve", [lower_upper, perm, rhs]):
        order, lower, upper = _lu_factors(lower_upper, perm)
        return apply("MatrixTriangularSolve", upper, triangular_solve(lower, matmul(order, rhs)), lower=False)


def lu_matrix_inverse(lower_upper: Any, perm: Any, validate_args: bool = False, name: str | None = None) -> Tensor:
    with name_scope(name, "lu_matrix_inverse", [lower_upper, perm]):
        order, lower, upper = _lu_factors(lower_upper, perm)
        return apply("MatrixTriangularSolve", upper, triangular_solve(lower, order), lower=False)


def lu_reconstruct(lower_upper: Any, perm: Any, validate_args: bool = False, name: str | None = None) -> Tensor:
    with name_scope(name, "lu_reconstruct", [lower_upper, perm]):
        order, lower, upper = _lu_factors(lower_upper, perm)
        return matmul(order, matmul(lower, upper), transpose_a=True)


_PADE = {4: (7, 3.92), 8: (13, 5.37)}
"""By the bytes of a float: a degree, and up to which norm its approximant is exact to rounding (Higham, 2005)."""


def _pade_exponential(a: Tensor, degree: int) -> Any:
    identity, square = diag(arrays.ones_like(diag_part(a))), matmul(a, a)

    def in_squares(powers: range) -> Any:
        highest, *others = (math.comb(degree, power) / math.perm(2 * degree, power) for power in reversed(powers))
        total = highest * identity
        for coefficient in others:
            total = matmul(square, total) + coefficient * identity
        return total

    even, odd = in_squares(range(0, degree + 1, 2)), matmul(a, in_squares(range(1, degree + 1, 2)))
    return solve(even - odd, even + odd)


def expm(input: Any, name: str | None = None) -> Any:
    """The matrix exponential: that of the matrix halved until it is small, squared as often."""
    with name_scope(name, "matrix_exponential", [input]):
        given = convert_to_tensor(input, name="input")
        a = cast(given, dtypes.float32) if given.dtype.size == 2 else given
        degree, reach = _PADE[a.dtype.real_dtype.size]
        size = arrays.stop_gradient(reduce_max(reduce_sum(abs(a), -2, True), -1, True))
        is_finite = apply("IsFinite", size)
        a, size = (apply("SelectV2", is_finite, x, 0) for x in (a, size))
        halvings = apply("Ceil", apply("Log", apply("Maximum", size / reach, 1)) / math.log(2))

        def squared(done: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
            return done + 1, apply("SelectV2", done < halvings, matmul(x, x), x)

        start = cast(0, size.dtype), _pade_exponential(a * cast(0.5**halvings, a.dtype), degree)
        _, result = while_loop(lambda done, _: done < reduce_max(halvings), squared, start)
        return cast(apply("SelectV2", is_finite, result, np.nan), given.dtype)


def eigh(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    values, vectors = raw.SelfAdjointEigV2(tensor, compute_v=True, name=name)
    return values, vectors


def eigvalsh(tensor: Any, name: str | None = None) -> Any:
    return raw.SelfAdjointEigV2(tensor, compute_v=False, name=name)[0]


def svd(tensor: Any, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None) -> Any:
    s, u, v = raw.Svd(tensor, compute_uv=compute_uv, full_matrices=full_matrices, name=name)
    return (real(s), u, v) if compute_uv else real(s)


def _rounding_error(a: Tensor) -> Any:
    """The relative size below which a singular value is noise."""
    return cast(reduce_max(shape(a)[-2:]), a.dtype) * np.finfo(a.dtype.numpy).eps


def matrix_rank(a: Any, tol: Any = None, validate_args: bool = False, name: str | None = None) -> Tensor:
    with name_scope(name, "matrix_rank", [a]):
        a = convert_to_tensor(a, name="a")
        s = svd(a, compute_uv=False)
        tol = _rounding_error(a) * reduce_max(s, -1, True) if tol is None else tol
        return reduce_sum(cast(s > tol, dtypes.int32), -1)


def pinv(a: Any, rcond: Any = None, validate_args: bool = False, name: str | None = None) -> Tensor:
    with name_scope(name, "pinv", [a]):
        a = convert_to_tensor(a, name="a")
        s, u, v = svd(a)
        rcond = 10 * _rounding_error(a) if rcond is None else convert_to_tensor(rcond, a.dtype)
        kept = apply("SelectV2", s > expand_dims(rcond * reduce_max(s, -1), -1), s, np.inf)
        return matmul(v / expand_dims(kept, -2), u, adjoint_b=True)


def _three_diagonals(diagonals: Any, layout: str) -> list[Any]:
    """The upper, main and lower diagonal, of one length; the first ends, and the last starts, with a filler."""
    if layout == "sequence":
        upper, main, lower = map(convert_to_tensor, diagonals)
        filler, size = arrays.zeros_like(main[..., :1]), shape(main)[-1]  # The outer two may come without it.
        return [concat([upper, filler], -1)[..., :size], main, concat([filler, lower], -1)[..., -size:]]
    if layout not in ("compact", "matrix"):
        raise ValueError(f"`diagonals_format` must be 'compact', 'sequence' or 'matrix', not {layout!r}")
    compact = diagonals if layout == "compact" else diag_part(diagonals, k=(-1, 1), align="LEFT_RIGHT")
    return arrays.unstack(compact, 3, -2)


def tridiagonal_matmul(diagonals: Any, rhs: Any, diagonals_format: str = "compact", name: str | None = None) -> Tensor:
    rows = [expand_dims(diagonal, -2) for diagonal in _three_diagonals(diagonals, diagonals_format)]
    return apply("TridiagonalMatMul", *rows, rhs, name=name)


def tridiagonal_solve(
    diagonals: Any,
    rhs: Any,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
    perturb_singular: bool = False,
) -> Tensor:
    compact, sides = stack(_three_diagonals(diagonals, diagonals_format), -2), convert_to_tensor(rhs)
    sides = apply("Conj", sides) if conjugate_rhs and sides.dtype.is_complex else sides
    is_vector = sides.shape.rank is not None and sides.shape.rank + 1 == compact.shape.rank
    sides = expand_dims(sides, -1) if is_vector else matrix_transpose(sides) if transpose_rhs else sides
    attrs = {"partial_pivoting": partial_pivoting, "perturb_singular": perturb_singular or None}
    solution = apply("TridiagonalSolve", compact, sides, name=name, **attrs)
    return squeeze(solution, -1) if is_vector else solution
