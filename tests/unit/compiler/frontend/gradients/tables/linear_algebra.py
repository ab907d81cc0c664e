import numpy as np
from differences import complexes, fixed, op, through, values

from tflower.compiler.frontend.graph import raw


def _regular(*shape, make=complexes):
    return make(*shape) + 5 * np.eye(shape[-1])


def _gram(a):
    return raw.BatchMatMulV2(a, a, adj_y=True)


def solvers():
    for flag in (False, True):
        yield op("MatrixInverse", _regular(2, 2), adjoint=flag)
        yield op("MatrixSolve", _regular(2, 2, 2), complexes(2, 2, 1), adjoint=flag)
        yield op("MatrixTriangularSolve", _regular(3, 3), complexes(2, 3, 1), lower=flag, adjoint=flag)
        yield op("BandedTriangularSolve", values(2, 3, low=1), values(2, 3, 1), lower=flag, adjoint=not flag)
    yield op("MatrixDeterminant", _regular(2, 2))
    yield op("LogMatrixDeterminant", _regular(2, 2))
    yield op("MatrixSolveLs", values(3, 2), values(3, 1), fixed(np.array(0.0)))
    yield op("MatrixSolveLs", values(2, 3), values(2, 1), fixed(np.array(0.5)))
    yield op("MatrixSquareRoot", _regular(2, 2, make=values))
    yield op("TridiagonalMatMul", complexes(1, 3), complexes(1, 3), complexes(1, 3), complexes(3, 2))
    yield op("TridiagonalSolve", values(3, 4) + np.array([[0], [5], [0]]), values(4, 2))


def _spectral(a):
    """Does not depend on the phases of the vectors, which nothing decides."""
    values, vectors = raw.SelfAdjointEigV2(a)
    return values, _gram(vectors[:, :1])


def _projections(a):
    """Depends neither on the order of the eigenvalues nor on the phases of the vectors."""
    values, vectors = raw.Eig(a, Tout=np.complex128)
    alone = raw.Eig(a, Tout=np.complex128, compute_v=False)[0]
    return raw.BatchMatMulV2(vectors * values, vectors, adj_y=True), raw.Sum(raw.Sin(alone), 0)


def _polar(a):
    values, u, v = raw.Svd(a)
    return values, raw.BatchMatMulV2(u[:, :1], v[:, :1], adj_y=True)


def factorisations():
    yield through(lambda a: raw.Cholesky(_gram(a)), _regular(3, 3))
    yield op("Qr", values(2, 3, 2))
    yield op("Qr", complexes(2, 3))
    yield through(_spectral, complexes(3, 3))
    yield through(_projections, complexes(3, 3))
    yield through(_projections, values(3, 3))
    yield through(_polar, complexes(2, 3))
    yield through(lambda a: raw.Svd(a, compute_uv=False).s, values(3, 2))
