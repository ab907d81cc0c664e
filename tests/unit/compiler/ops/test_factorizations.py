"""Native factorisations on awkward matrices, and on ones large enough to be cut into blocks."""

import engines
import numpy as np
import pytest

from tflower.compiler.ops.common import fixed_shapes
from tflower.driver.executable import Executable, State

EPSILON = np.finfo(np.float64).eps
KINDS = [(np.float64, True), (np.complex128, False)]
of_each_kind = pytest.mark.parametrize(("dtype", "dynamic"), KINDS, ids=["real-dynamic", "complex-static"])


def run(name, *inputs, dynamic=False, **attrs):
    """Without the verifier, which would take most of the time; tests/oracle runs it on these ops."""
    module = engines.lower_for(engines.op_module(name, inputs, attrs), inputs, dynamic)
    return list(Executable(module, State(None))(*inputs))


def noise(dtype, *shape):
    parts = np.random.default_rng(shape).normal(size=(2, *shape))
    return parts[0] + 1j * parts[1] if dtype is np.complex128 else parts[0]


def adjoint(a):
    return a.conj().mT


def awkward(dtype, height, width):
    """Zero, repeated, clustered and graded values, zeros on a bidiagonal, and scales whose squares are out of range."""
    a, count = noise(dtype, height, width), min(height, width)
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    steps, above = np.arange(count), np.eye(height, width, 1)
    spectra = [steps < 2, 1 + steps % 2, 0.1**steps, np.where(steps < count / 2, 1, 1e-9)]
    plain = [
        0 * a,
        np.ones_like(a),
        np.eye(height, width),
        above,
        above + np.eye(height, width) * (np.arange(width) % 3),
    ]
    scaled = [a * 1e300, a * 1e-280, a * 1e-8 ** np.arange(width)[::-1], a * 0.1 ** np.abs(200 * a[::-1].real).round()]
    return np.stack([a, *plain, *scaled, *(u * spectrum @ vh for spectrum in spectra)])


def assert_near(got, expected, scale=1.0):
    """Within a few roundings of each matrix's own scale."""
    errors = np.abs(got - expected).reshape(len(got), -1).max(1)
    assert (errors <= 40 * EPSILON * scale).all(), errors


@of_each_kind
def test_eigenvectors_are_orthonormal_and_rebuild_the_matrix(dtype, dynamic):
    a = awkward(dtype, 21, 21)
    a += adjoint(a)
    values, vectors = run("SelfAdjointEigV2", a + np.triu(np.full(a.shape, np.nan), 1), dynamic=dynamic)
    expected = np.linalg.eigvalsh(a)
    norms = np.abs(expected).max(1)
    assert_near(values, expected, norms)
    assert_near(adjoint(vectors) @ vectors, np.eye(21))
    assert_near(vectors * values[:, None] @ adjoint(vectors), a, norms)


@pytest.mark.parametrize(
    ("height", "width", "is_full", "dtype", "dynamic"), [(19, 19, False, *KINDS[0]), (9, 20, True, *KINDS[1])]
)
def test_singular_vectors_are_orthonormal_and_rebuild_the_matrix(height, width, is_full, dtype, dynamic):
    a = awkward(dtype, height, width)
    values, u, v = run("Svd", a, dynamic=dynamic, full_matrices=is_full)
    expected = np.linalg.svd(a, compute_uv=False)
    assert_near(values, expected, expected[:, 0])
    assert_near(adjoint(u) @ u, np.eye(height))
    assert_near(adjoint(v) @ v, np.eye(width))
    assert_near(u * values[:, None] @ adjoint(v[..., :height]), a, expected[:, 0])


def test_small_singular_values_of_scaled_columns_keep_their_digits():
    scales = 10.0 ** np.array([-12, 0, -20, -4, -16, -8])
    orthonormal = np.linalg.qr(noise(np.float64, 8, 6)).Q
    values, _, _ = run("Svd", orthonormal * scales, compute_uv=False)
    np.testing.assert_allclose(values, np.sort(scales)[::-1], 1e-13)


@pytest.mark.parametrize(("name", "attr"), [("Svd", "compute_uv"), ("SelfAdjointEigV2", "compute_v")])
def test_a_matrix_that_is_not_finite_gives_nan_and_spares_its_neighbours(name, attr):
    a = np.stack([noise(np.float64, 5, 5)] * 5)
    a[1, 3, 2], a[3, 0, 0] = np.nan, np.inf
    values = run(name, a, **{attr: False})[0]
    assert np.isnan(values[1::2]).all()
    expected = np.linalg.svd(a[0]).S if name == "Svd" else np.linalg.eigvalsh(a[0])
    assert_near(values[::2], expected, np.abs(expected).max())


@of_each_kind
def test_cholesky_in_blocks_reads_only_the_lower_triangle(dtype, dynamic):
    root = noise(dtype, 2, 53, 53)
    a = root @ adjoint(root) + 53 * np.eye(53)
    expected = np.linalg.cholesky(a)
    a[1, 50, 50], expected[1] = -1, np.tril(np.full((53, 53), np.nan))
    engines.assert_same(run("Cholesky", a + np.triu(np.full(a.shape, np.nan), 1), dynamic=dynamic), [expected])


@of_each_kind
def test_substitution_in_blocks_solves_with_both_triangles(dtype, dynamic):
    a, b = noise(dtype, 2, 53, 53), noise(dtype, 2, 53, 3)
    engines.assert_same(run("MatrixSolve", a, b, dynamic=dynamic), [np.linalg.solve(a, b)])


def test_lu_in_blocks_pivots_over_whole_columns():
    a = noise(np.float64, 2, 70, 70)
    packed, order = run("Lu", a)
    lower = np.tril(packed, -1) + np.eye(70)
    assert np.abs(lower).max() == 1
    assert_near(lower @ np.triu(packed), np.take_along_axis(a, order[..., None], 1), np.abs(packed).max())


def test_a_determinant_in_blocks_has_the_sign_of_all_their_swaps():
    a = noise(np.float64, 6, 51, 51)
    engines.assert_same(run("LogMatrixDeterminant", a), list(np.linalg.slogdet(a)))


def test_cholesky_in_wide_blocks():
    root = noise(np.float64, 1, 261, 261)
    a = root @ adjoint(root) + 261 * np.eye(261)
    engines.assert_same(run("Cholesky", a), [np.linalg.cholesky(a)])


@pytest.mark.parametrize("size", [21, 100])
def test_eigenvalues_alone_have_the_digits_of_float32(size):
    a = awkward(np.float64, size, size)
    a = (a + adjoint(a))[np.abs(np.log10(np.abs(a).max((1, 2)) + 1e-30)) < 31].astype(np.float32)
    expected = np.linalg.eigvalsh(a.astype(np.float64))
    errors = np.abs(run("SelfAdjointEigV2", a, compute_v=False)[0] - expected).max(1)
    assert (errors <= 8 * np.finfo(np.float32).eps * np.abs(expected).max(1) + 1e-37).all(), errors


def test_eigenvalues_alone_are_as_accurate():
    a = awkward(np.float64, 21, 21)
    a += adjoint(a)
    expected = np.linalg.eigvalsh(a)
    assert_near(run("SelfAdjointEigV2", a, compute_v=False)[0], expected, np.abs(expected).max(1))


def test_deferred_reflections_give_the_same_eigenvectors():
    a = noise(np.complex128, 1, 99, 99)
    a += adjoint(a)
    values, vectors = run("SelfAdjointEigV2", a)
    assert_near(vectors * values[:, None] @ adjoint(vectors), a, np.abs(values).max())


def test_qr_and_svd_work_on_trailing_parts():
    a = noise(np.float64, 2, 53, 60)
    q, r = run("Qr", a)
    assert_near(q @ np.triu(r), a, np.abs(r).max())
    expected = np.linalg.svd(a, compute_uv=False)
    assert_near(run("Svd", a, compute_uv=False)[0], expected, expected[:, 0])


@pytest.mark.parametrize("name", ["Cholesky", "MatrixInverse", "Qr", "SelfAdjointEigV2"])
def test_for_stablehlo_no_loop_changes_its_shapes(name):
    inputs = [np.eye(260)]
    with fixed_shapes.preferred():
        module = engines.lower_for(engines.op_module(name, inputs), inputs)
    assert all(value.type.is_static for op in module.walk() for value in op.results)
