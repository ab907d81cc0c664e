import numpy as np
import pytest

import tflower
import tflower.v1 as tf
from tflower.runtime.errors import InvalidArgumentError


def matrices(size, dtype):
    """With condition numbers up to a thousand. The first needs every row swapped."""
    left, right = np.linalg.qr(np.random.default_rng(size).normal(size=(2, 67, size, size)))[0]
    a = left * np.logspace(0, -3, size) @ right * (1 + 2j if dtype == "complex64" else 1)
    a[0] = np.roll(np.eye(size), 1, 0)
    return a.astype(dtype)


def inverses(a, adjoint=False):
    return tflower.jit(lambda x: tf.linalg.inv(x, adjoint))(a)


@pytest.mark.parametrize("adjoint", [False, True])
@pytest.mark.parametrize(("size", "dtype"), [(1, "float32"), (3, "complex64"), (6, "float32"), (8, "float64")])
def test_many_inverses_are_as_accurate_as_their_conditions_allow(size, dtype, adjoint):
    a = matrices(size, dtype)
    expected = np.linalg.inv((a.conj().swapaxes(1, 2) if adjoint else a).astype(complex))
    errors = np.abs(inverses(a, adjoint) - expected).max((1, 2)) / np.abs(expected).max((1, 2))
    assert errors.max() < 1000 * np.finfo(dtype).eps


@pytest.mark.parametrize("singular", [[[1, 2, 0], [2, 4, 0], [0, 0, 1]], [[0, 1, 2], [0, 3, 4], [0, 5, 7]]])
def test_one_singular_matrix_among_many_is_an_error(singular):
    a = matrices(3, "float32")
    a[-1] = singular
    with pytest.raises(InvalidArgumentError, match="not invertible"):
        inverses(a)


def test_a_nan_stays_in_its_own_matrix():
    a = matrices(4, "float32")
    a[5, 1, 2] = np.nan
    assert np.isnan(inverses(a)).any((1, 2)).nonzero()[0].tolist() == [5]


def test_a_batch_of_any_size():
    a, function = matrices(3, "float64"), tflower.jit(lambda x: tf.linalg.inv(x))
    for count in (67, 66, 9, 1, 0):  # From the third on, it is left to run time.
        np.testing.assert_allclose(function(a[:count]), np.linalg.inv(a[:count]), atol=1e-9)
