"""The relatives of gamma, where their formulas change or cancel."""

import math

import engines
import numpy as np


def test_lgamma_in_float32_is_within_1_ulp():
    random = np.random.default_rng(0)
    zeros = np.float32([1, 2, -2.4570247, -2.7476826, -3.143581])
    beside_zeros = (zeros.view(np.int32)[:, None] + np.arange(-50, 50, dtype=np.int32)).view(np.float32)
    x = np.float32([*beside_zeros.flat, *random.uniform(-30, 30, 2000), *np.geomspace(1e-37, 1e36, 200), -1e-30])
    (got,) = engines.run_op("Lgamma", [x])
    np.testing.assert_array_max_ulp(got, np.float32([math.lgamma(number) for number in x]), 1)


def test_lgamma_is_infinite_at_poles_and_infinities():
    (got,) = engines.run_op("Lgamma", [np.float32([0, -0.0, -1, -1e30, 3e38, np.inf, -np.inf, np.nan])])
    np.testing.assert_array_equal(got, [*[np.inf] * 7, np.nan])


def test_digamma_of_halves_is_a_harmonic_sum():
    sums = [math.fsum(1 / (k + 0.5) for k in range(abs(n))) for n in range(-20, 21)]
    (got,) = engines.run_op("Digamma", [np.arange(-20, 21) + 0.5])
    np.testing.assert_allclose(got, np.array(sums) - np.euler_gamma - 2 * math.log(2), rtol=0, atol=4e-15)
