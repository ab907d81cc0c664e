"""Factorisations and solvers."""

import itertools

import numpy as np
from notation import array, c64, c128, case, f32, f64, fails, grid, i64, op, values

SQUARES = (((4, 4), f32), ((2, 3, 5, 5), f64), ((2, 3, 3), c128), ((1, 1), f64), ((0, 0), f64), ((0, 2, 2), f64))
RECTANGLES = (((5, 3), f32), ((2, 3, 6), f64), ((2, 4, 4), f64), ((4, 3), c128), ((2, 4), c128), ((0, 3, 2), f64))
SINGULAR = array([[1, 2], [2, 4]], f64)


def _adjoint(a):
    return np.conj(np.swapaxes(a, -1, -2))


def _regular(size, dtype):
    """Well conditioned, and in need of pivoting."""
    return np.roll(values(size, dtype) + 6 * np.eye(size[-1], dtype=dtype.numpy), 1, -2)


def _definite(size, dtype):
    a = _regular(size, dtype)
    return a @ _adjoint(a) / 16


def solvers():
    for size, dtype in SQUARES:
        a, rhs = _regular(size, dtype), values((*size[:-1], 2), dtype)
        for name in ("MatrixDeterminant", "LogMatrixDeterminant", "Lu", "MatrixInverse"):
            yield op(name, a)
        yield op("MatrixSolve", a, rhs)
        yield op("Cholesky", np.tril(_definite(size, dtype)))
        yield op("MatrixTriangularSolve", _definite(size, dtype), rhs)
        yield op("MatrixSquareRoot", _definite(size, dtype))
    a, rhs = _regular((2, 3, 3), c128), values((2, 3, 4), c128)
    yield op("MatrixInverse", a, adjoint=True)
    yield op("MatrixSolve", a, rhs, adjoint=True)
    yield op("Lu", a, output_idx_type=i64)
    for attrs in grid(lower=(False, True), adjoint=(False, True)):
        yield op("MatrixTriangularSolve", a, values((4, 1, 3, 2), c128), **attrs)
        yield op("BandedTriangularSolve", values((2, 2, 5), c128, 1, 2), values((5, 3), c128), **attrs)
    yield op("CholeskyGrad", np.linalg.cholesky(_definite((2, 4, 4), f64)), values((2, 4, 4), f64))


def hard_inputs():
    yield op("MatrixDeterminant", SINGULAR)
    yield op("LogMatrixDeterminant", SINGULAR)
    yield case(op("Cholesky", np.stack([-SINGULAR, np.eye(2)])), view=np.tril)  # TensorFlow leaves the rest unset.
    for name in ("MatrixInverse", "Lu"):
        yield fails(op(name, SINGULAR))
    yield fails(op("MatrixSolve", SINGULAR, SINGULAR))
    for name in ("MatrixInverse", "Cholesky", "MatrixDeterminant", "SelfAdjointEigV2"):
        yield fails(op(name, values((2, 3))))
    yield fails(op("Qr", values(3)))
    yield fails(op("MatrixSolve", values((3, 3)), values((2, 1))))


def _eigen_view(values, vectors):
    """The sign of a vector is open."""
    return [values, np.abs(vectors), (vectors * values[..., None, :]) @ _adjoint(vectors)]


def _singular_view(values, u, v):
    count = values.shape[-1]
    return [
        values,
        _adjoint(u) @ u,
        _adjoint(v) @ v,
        (u[..., :count] * values[..., None, :]) @ _adjoint(v[..., :count]),
    ]


def factorisations():
    for (size, dtype), flag in zip(RECTANGLES, itertools.cycle((True, False))):
        yield op("Qr", values(size, dtype), full_matrices=not flag)
        yield case(op("Svd", values(size, dtype), full_matrices=flag), view=_singular_view)
        yield op("MatrixSolveLs", values(size, dtype), values((*size[:-1], 2), dtype), array(0.5, f64), fast=flag)
    degenerate = np.stack([np.zeros((3, 3)), np.ones((3, 3)), np.diag([1.0, -1.0, 1.0])])
    yield case(op("Svd", degenerate), view=_singular_view)
    yield case(op("SelfAdjointEigV2", degenerate), view=lambda *outputs: _eigen_view(*outputs)[::2])
    yield op("Qr", np.triu(values((3, 3))))
    yield op("MatrixSolveLs", SINGULAR, values((2, 1), f64), array(0, f64), fast=False)
    for size, dtype in (*SQUARES, ((23, 23), f64)):
        yield case(op("SelfAdjointEigV2", values(size, dtype)), view=_eigen_view)
    # The outputs that were not asked for hold whatever was in TensorFlow's memory.
    yield op("Svd", values((3, 4)), compute_uv=False)[0]
    yield op("SelfAdjointEigV2", values((3, 3)), compute_v=False)[0]


def tridiagonal():
    for size, dtype in (((), f32), ((2, 3), f64), ((2,), c128)):
        for length in (1, 2, 7):
            rhs = values((*size, length, 2), dtype)
            yield op("TridiagonalMatMul", *(values((*size, 1, length), dtype) for _ in range(3)), rhs)
            yield op("TridiagonalSolve", values((*size, 3, length), dtype), rhs)
    yield op("TridiagonalSolve", values((3, 5), f64), values((5, 1), f64), partial_pivoting=False)
    yield op("TridiagonalSolve", np.zeros((3, 3)), values((3, 1), f64))


def older_names():
    a, rhs = _definite((2, 3, 3), f64), values((2, 3, 2), f64)
    for name in ("Cholesky", "MatrixInverse", "MatrixDeterminant"):
        yield op(f"Batch{name}", a)
    for name in ("MatrixSolve", "MatrixTriangularSolve"):
        yield op(f"Batch{name}", a, rhs)
    yield op("BatchCholeskyGrad", np.linalg.cholesky(a), a)
    yield op("BatchMatrixSolveLs", a, rhs, array(0, f64))
    yield case(op("BatchSvd", rhs), view=_singular_view)
    yield case(op("BatchSelfAdjointEigV2", a), view=_eigen_view)
    for name in ("SelfAdjointEig", "BatchSelfAdjointEig"):
        yield case(op(name, a), view=np.abs)


def _up_to_phase(values, vectors):
    return values, np.abs(vectors)


def general_eigenvalues():
    for x, result in ((values((2, 5, 5)), c64), (values((9, 9), f64), c128), (values((1, 1)), c64)):
        yield case(op("Eig", x, Tout=result), view=_up_to_phase)
    yield case(op("Eig", values((7, 7), c128), Tout=c128), view=_up_to_phase)
    yield case(op("Eig", np.roll(np.eye(5), 1, 0), Tout=c128, compute_v=False)[0])
    yield fails(op("Eig", values((2, 3)), Tout=c64))


def perturbed_tridiagonal_systems():
    for bands in ([[1, 0], [1, 1], [0, 1]], [[0, 0, 0], [1, 0, 2], [0, 0, 0]], [[3, 5, 0], [1, 4, 7], [0, 2, 2]]):
        sides = np.ones((len(bands[0]), 1)).cumsum(0)
        yield op("TridiagonalSolve", np.float64(bands), sides, perturb_singular=True)
