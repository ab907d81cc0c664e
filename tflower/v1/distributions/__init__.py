"""`tf.distributions`: probability distributions, in batches."""

from tflower.v1.distributions.continuous import Beta, Dirichlet, Exponential, Gamma, Laplace, Normal, StudentT, Uniform
from tflower.v1.distributions.discrete import Bernoulli, Categorical, DirichletMultinomial, Multinomial
from tflower.v1.distributions.distribution import (
    FULLY_REPARAMETERIZED,
    NOT_REPARAMETERIZED,
    Distribution,
    RegisterKL,
    ReparameterizationType,
    kl_divergence,
)

__all__ = [
    "FULLY_REPARAMETERIZED", "NOT_REPARAMETERIZED", "Bernoulli", "Beta", "Categorical", "Dirichlet",
    "DirichletMultinomial", "Distribution", "Exponential", "Gamma", "Laplace", "Multinomial", "Normal", "RegisterKL",
    "ReparameterizationType", "StudentT", "Uniform", "kl_divergence",
]  # fmt: skip
