"""Probability distributions. tests/oracle/v1 compares their formulas with TensorFlow 1.15's."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tflower.v1 as tf

ds = tf.contrib.distributions

PAIRS = {
    "categorical": lambda: (ds.Categorical([0.0, 1.0, -1.0]), ds.Categorical(probs=[0.5, 0.2, 0.3])),
    "triangular": lambda: (
        ds.MultivariateNormalTriL([0.0, 1.0], [[1.0, 0.0], [0.5, 0.7]]),
        ds.MultivariateNormalDiag(scale_diag=[1.0, 2.0]),
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_entropy_and_divergence_are_averages_over_samples(name, sess):
    a, b = PAIRS[name]()
    x = a.sample(20_000, seed=1)
    averages = tf.reduce_mean([-a.log_prob(x), a.log_prob(x) - b.log_prob(x)], 1)
    assert_allclose(*sess.run([averages, [a.entropy(), ds.kl_divergence(a, b)]]), atol=0.03)


def test_samples_of_mixtures_and_counts_have_their_means(sess):
    mixture = ds.Mixture(ds.Categorical(probs=[0.2, 0.8]), [ds.Normal(-1.0, 0.5), ds.Uniform(2.0, 3.0)])
    counts = ds.Multinomial([2.0, 5.0], probs=[0.1, 0.9])
    mixed, counted = sess.run([mixture.sample(5000, seed=1), counts.sample(5000, seed=2)])
    assert mixed.mean() == pytest.approx(1.8, abs=0.06)
    assert (counted.sum(-1) == [2, 5]).all()
    assert_allclose(counted.mean(0), [[0.2, 1.8], [0.5, 4.5]], atol=0.04)


def test_what_is_certain_or_far_out_has_tensorflows_logarithms(sess):
    sure, normal = ds.Bernoulli(probs=[0.0, 1.0]), ds.Normal(np.float64(0), 1)
    found = [sure.log_prob([0, 1]), sure.entropy(), ds.Categorical(probs=[0.0, 1.0]).entropy(), normal.log_cdf(-30.0)]
    expected = [0, 0, *[np.nan] * 3, math.log(math.erfc(30 / math.sqrt(2)) / 2)]  # As in TensorFlow, 0 * -inf is NaN.
    assert_allclose(np.hstack(sess.run(found)), expected)


def test_a_subclass_defines_the_private_methods(sess):
    class Ramp(ds.Distribution):
        def __init__(self, top):
            super().__init__(tf.float32, ds.FULLY_REPARAMETERIZED, False, True)
            self.top = top

        def _prob(self, x):
            return 2 * x / self.top**2

    assert sess.run(Ramp(1.0).copy(top=2.0).log_prob(1.0)) == pytest.approx(math.log(0.5))
    with pytest.raises(NotImplementedError, match="Ramp has no cdf"):
        Ramp(1.0).cdf(0.5)


def test_bijectors_honour_their_settings(sess):
    bijectors, x = tf.contrib.distributions.bijectors, np.float32([[1, -2], [0.5, 3]])
    lower = np.float32([[2, 0], [1, 4]])
    expected = {
        bijectors.Softplus(2.0): (2 * np.logaddexp(0, x / 2), -np.logaddexp(0, -x / 2).sum(1)),
        bijectors.Affine([1.0, 2.0], scale_diag=[2.0, -3.0]): (x * [2, -3] + [1, 2], np.log(6)),
        bijectors.Affine(None, 1.0, scale_tril=lower): (x @ lower.T + x, np.log(15)),
    }
    for bijector, (y, log_det) in expected.items():
        found = bijector.forward(x), bijector.inverse(np.float32(y)), bijector.forward_log_det_jacobian(x, 1)
        for value, wanted in zip(sess.run(found), (y, x, log_det)):
            np.testing.assert_allclose(value, wanted, 1e-5)
