"""Distributions of real numbers. Gradients flow from all their samples."""

import functools
import math
from typing import Any, ClassVar

import numpy as np

from tflower.compiler.frontend.graph import Tensor, constant, raw
from tflower.runtime import dtypes
from tflower.v1.distributions.distribution import (
    FULLY_REPARAMETERIZED,
    Distribution,
    RegisterKL,
    next_seed,
    parameters_of,
    sums_to_one,
)
from tflower.v1.nn.activations import softplus
from tflower.v1.ops import random
from tflower.v1.ops.arrays import identity, matrix_diag, ones_like, stack, zeros_like
from tflower.v1.ops.elementwise import (
    add,
    betainc,
    cast,
    clip_by_value,
    digamma,
    erfc,
    exp,
    igamma,
    is_nan,
    lbeta,
    lgamma,
    log,
    log1p,
    maximum,
    minimum,
    rsqrt,
    sigmoid,
    sign,
    square,
    subtract,
)
from tflower.v1.ops.indexing import where_v2
from tflower.v1.ops.reductions import reduce_all, reduce_sum

_LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)


class Continuous(Distribution):
    def _set_up(self, settings: tuple[bool, bool, str], *parameters: Any) -> list[Tensor]:
        """Returns the parameters as tensors. They broadcast to the batch."""
        tensors = parameters_of(*parameters)
        Distribution.__init__(self, tensors[0].dtype, FULLY_REPARAMETERIZED, *settings[:2], name=settings[2])
        self._batch_like = functools.reduce(add, tensors)
        return tensors


class _LocationScale(Continuous):
    """A symmetric standard distribution, moved and stretched."""

    _standard_entropy: ClassVar[float]
    _standard_deviation: ClassVar[float]

    def __init__(
        self, loc: Any, scale: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str = ""
    ) -> None:
        self.loc, scale = self._set_up((validate_args, allow_nan_stats, name), loc, scale)
        self.scale = self._positive(scale, "The scale")

    def _standard_sample(self, n: Any, seed: int | None) -> Any:
        raise NotImplementedError

    def _standard_log_prob(self, z: Tensor) -> Any:
        raise NotImplementedError

    def _standard_cdf(self, z: Tensor) -> Any:
        raise NotImplementedError

    def _standard_log_cdf(self, z: Tensor) -> Any:
        raise NotImplementedError

    def _z(self, x: Tensor) -> Any:
        return (x - self.loc) / self.scale

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return self._standard_sample(n, seed) * self.scale + self.loc

    def _log_prob(self, x: Tensor) -> Any:
        return self._standard_log_prob(self._z(x)) - log(self.scale)

    def _cdf(self, x: Tensor) -> Any:
        return self._standard_cdf(self._z(x))

    def _log_cdf(self, x: Tensor) -> Any:
        return self._standard_log_cdf(self._z(x))

    def _survival_function(self, x: Tensor) -> Any:
        return self._standard_cdf(-self._z(x))

    def _log_survival_function(self, x: Tensor) -> Any:
        return self._standard_log_cdf(-self._z(x))

    def _entropy(self) -> Any:
        return self._for_batch(self._standard_entropy + log(self.scale))

    def _mean(self) -> Any:
        return self._for_batch(self.loc)

    _mode = _mean

    def _stddev(self) -> Any:
        return self._for_batch(self._standard_deviation * self.scale)


class Normal(_LocationScale):
    _standard_entropy, _standard_deviation = 0.5 + _LOG_ROOT_TAU, 1.0

    def _standard_sample(self, n: Any, seed: int | None) -> Any:
        return random.normal(self._sample_shape(n), dtype=self.dtype, seed=seed)

    def _standard_log_prob(self, z: Tensor) -> Any:
        return -0.5 * square(z) - _LOG_ROOT_TAU

    def _standard_cdf(self, z: Tensor) -> Any:
        return 0.5 * erfc(-z * math.sqrt(0.5))

    def _standard_log_cdf(self, z: Tensor) -> Any:
        """Far to the left, where the probability underflows, by the asymptotic series."""
        edge = -20.0 if self.dtype is dtypes.float64 else -10.0
        far = minimum(z, edge)
        inverse = 1 / square(far)
        tail = self._standard_log_prob(far) - log(-far) + log1p(-inverse * (1 - 3 * inverse * (1 - 5 * inverse)))
        left, right = log(self._standard_cdf(maximum(z, edge))), log1p(-self._standard_cdf(-maximum(z, 0)))
        return where_v2(z < edge, tail, where_v2(z > 0, right, left))

    def _quantile(self, p: Tensor) -> Any:
        return self.loc + self.scale * raw.Ndtri(p)


@RegisterKL(Normal, Normal)
def _normal_divergence(a: Normal, b: Normal, name: str | None = None) -> Any:
    ratio = square(a.scale) / square(b.scale)
    return 0.5 * (square((a.loc - b.loc) / b.scale) + ratio - 1 - log(ratio))


class Laplace(_LocationScale):
    _standard_entropy, _standard_deviation = 1 + math.log(2), math.sqrt(2)

    def _standard_sample(self, n: Any, seed: int | None) -> Any:
        least = np.nextafter(*np.array([-1, 0], self.dtype.numpy))
        signed = random.uniform(self._sample_shape(n), least, 1.0, self.dtype, seed)
        return -sign(signed) * log1p(-abs(signed))

    def _standard_log_prob(self, z: Tensor) -> Any:
        return -abs(z) - math.log(2)

    def _standard_cdf(self, z: Tensor) -> Any:
        return exp(self._standard_log_cdf(z))

    def _standard_log_cdf(self, z: Tensor) -> Any:
        return where_v2(z < 0, z - math.log(2), log1p(-0.5 * exp(-maximum(z, 0))))


class Logistic(_LocationScale):
    _standard_entropy, _standard_deviation = 2.0, math.pi / math.sqrt(3)

    def _standard_sample(self, n: Any, seed: int | None) -> Any:
        fraction = self._open_uniform(n, seed)
        return log(fraction) - log1p(-fraction)

    def _standard_log_prob(self, z: Tensor) -> Any:
        return -z - 2 * softplus(-z)

    def _standard_cdf(self, z: Tensor) -> Any:
        return sigmoid(z)

    def _standard_log_cdf(self, z: Tensor) -> Any:
        return -softplus(-z)


class StudentT(Continuous):
    def __init__(
        self, df: Any, loc: Any, scale: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str = ""
    ) -> None:
        df, self.loc, self.scale = self._set_up((validate_args, allow_nan_stats, name), df, loc, scale)
        self.df = self._positive(df, "The degrees of freedom")

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        normal, df = random.normal(self._sample_shape(n), dtype=self.dtype, seed=seed), self._for_batch(self.df)
        squares = random.gamma([n], 0.5 * df, 0.5, self.dtype, next_seed(seed, "student_t"))
        return normal * rsqrt(squares / df) * self.scale + self.loc

    def _log_normalization(self) -> Any:
        half = 0.5 * self.df
        return log(abs(self.scale)) + 0.5 * log(math.pi * self.df) + lgamma(half) - lgamma(half + 0.5)

    def _log_prob(self, x: Tensor) -> Any:
        return -0.5 * (self.df + 1) * log1p(square((x - self.loc) / self.scale) / self.df) - self._log_normalization()

    def _cdf(self, x: Tensor) -> Any:
        z = (x - self.loc) / abs(self.scale)
        share = self.df / (square(z) + self.df)
        tail = 0.5 * betainc(0.5 * self.df + zeros_like(share), constant(0.5, self.dtype), share)
        return where_v2(z < 0, tail, 1 - tail)

    def _entropy(self) -> Any:
        half = 0.5 * self.df
        return self._for_batch(self._log_normalization() + (half + 0.5) * (digamma(half + 0.5) - digamma(half)))

    def _mean(self) -> Any:
        return self._where_defined(self.df > 1, self._for_batch(self.loc), "mean")

    def _mode(self) -> Any:
        return identity(self.loc)

    def _variance(self) -> Any:
        is_finite = self.df > 2
        variance = self._for_batch(square(self.scale) * self.df / where_v2(is_finite, self.df - 2, ones_like(self.df)))
        return self._where_defined(self.df > 1, where_v2(is_finite, variance, constant(np.inf, self.dtype)), "variance")


class Uniform(Continuous):
    def __init__(
        self, low: Any = 0.0, high: Any = 1.0, validate_args: bool = False, allow_nan_stats: bool = True, name: str = ""
    ) -> None:
        self.low, high = self._set_up((validate_args, allow_nan_stats, name), low, high)
        self.high = self._checked(high, lambda high: self.low < high, "`low` must be less than `high`.")

    def range(self, name: str = "range") -> Any:
        return subtract(self.high, self.low, name)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return self.low + self.range() * random.uniform(self._sample_shape(n), dtype=self.dtype, seed=seed)

    def _prob(self, x: Tensor) -> Any:
        return where_v2(is_nan(x), x, cast((self.low <= x) & (x < self.high), self.dtype) / self.range())

    def _cdf(self, x: Tensor) -> Any:
        return clip_by_value((x - self.low) / self.range(), 0, 1)

    def _entropy(self) -> Any:
        return log(self.range())

    def _mean(self) -> Any:
        return (self.low + self.high) / 2

    def _variance(self) -> Any:
        return square(self.range()) / 12


class Gamma(Continuous):
    def __init__(
        self, concentration: Any, rate: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str = ""
    ) -> None:
        parameters = self._set_up((validate_args, allow_nan_stats, name), concentration, rate)
        self.concentration, self.rate = map(self._positive, parameters, ("The concentration", "The rate"))

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return random.gamma([n], self.concentration, self.rate, self.dtype, seed)

    def _log_prob(self, x: Tensor) -> Any:
        x, k = self._positive(x, "A sample"), self.concentration
        return raw.Xlogy(k - 1, x) - self.rate * x + k * log(self.rate) - lgamma(k)

    def _cdf(self, x: Tensor) -> Any:
        return igamma(self.concentration, self.rate * self._positive(x, "A sample"))

    def _entropy(self) -> Any:
        k = self.concentration
        return k - log(self.rate) + lgamma(k) + (1 - k) * digamma(k)

    def _mean(self) -> Any:
        return self.concentration / self.rate

    def _variance(self) -> Any:
        return self.concentration / square(self.rate)

    def _mode(self) -> Any:
        return self._where_defined(self.concentration > 1, (self.concentration - 1) / self.rate, "mode")


@RegisterKL(Gamma, Gamma)
def _gamma_divergence(a: Gamma, b: Gamma, name: str | None = None) -> Any:
    j, k, ratio = a.concentration, b.concentration, b.rate / a.rate
    return (j - k) * digamma(j) + lgamma(k) - lgamma(j) - k * log(ratio) + j * (ratio - 1)


class Exponential(Gamma):
    def __init__(self, rate: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str = "") -> None:
        (rate,) = parameters_of(rate)
        super().__init__(1.0, rate, validate_args, allow_nan_stats, name)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return -log(self._open_uniform(n, seed)) / self.rate

    def _log_survival_function(self, x: Tensor) -> Any:
        return -self.rate * x


def _simplex_divergence(a: Tensor, b: Tensor) -> Any:
    """Between Dirichlet distributions of these concentrations."""
    return lbeta(b) - lbeta(a) + reduce_sum((a - b) * (digamma(a) - digamma(reduce_sum(a, -1, True))), -1)


def _simplex_entropy(concentration: Tensor) -> Any:
    flat = ones_like(concentration)
    return lbeta(flat) - _simplex_divergence(concentration, flat)


class Beta(Continuous):
    def __init__(
        self,
        concentration1: Any = None,
        concentration0: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "",
    ) -> None:
        parameters = self._set_up((validate_args, allow_nan_stats, name), concentration1, concentration0)
        self.concentration1, self.concentration0 = (self._positive(x, "A concentration") for x in parameters)
        self.total_concentration = self.concentration1 + self.concentration0
        self._pair = stack([self._for_batch(self.concentration1), self._for_batch(self.concentration0)], -1)

    def _valid(self, x: Tensor) -> Tensor:
        return self._checked(x, lambda x: (x > 0) & (x < 1), "A sample must be between 0 and 1.")

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        first = random.gamma([n], self._pair[..., 0], dtype=self.dtype, seed=seed)
        return first / (first + random.gamma([n], self._pair[..., 1], dtype=self.dtype, seed=next_seed(seed, "beta")))

    def _log_prob(self, x: Tensor) -> Any:
        x = self._valid(x)
        return raw.Xlogy(self.concentration1 - 1, x) + (self.concentration0 - 1) * log1p(-x) - lbeta(self._pair)

    def _cdf(self, x: Tensor) -> Any:
        x = self._for_batch(x)
        return betainc(self.concentration1 + zeros_like(x), self.concentration0 + zeros_like(x), x)

    def _entropy(self) -> Any:
        return _simplex_entropy(self._pair)

    def _mean(self) -> Any:
        return self.concentration1 / self.total_concentration

    def _variance(self) -> Any:
        return self._mean() * (1 - self._mean()) / (1 + self.total_concentration)

    def _mode(self) -> Any:
        mode = (self.concentration1 - 1) / (self.total_concentration - 2)
        return self._where_defined(reduce_all(self._pair > 1, -1), mode, "mode")


@RegisterKL(Beta, Beta)
def _beta_divergence(a: Beta, b: Beta, name: str | None = None) -> Any:
    return _simplex_divergence(a._pair, b._pair)


def covariance_of_shares(shares: Tensor) -> Any:
    """Of a one-hot vector whose places have these chances."""
    return matrix_diag(shares) - shares[..., None] * shares[..., None, :]


class Dirichlet(Continuous):
    def __init__(
        self, concentration: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str = ""
    ) -> None:
        (concentration,) = self._set_up((validate_args, allow_nan_stats, name), concentration)
        self._event_like = self.concentration = self._positive(concentration, "The concentration")
        self._batch_like = self.total_concentration = reduce_sum(self.concentration, -1)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        parts = random.gamma([n], self.concentration, dtype=self.dtype, seed=seed)
        return parts / reduce_sum(parts, -1, True)

    def _log_prob(self, x: Tensor) -> Any:
        x = self._checked(self._positive(x, "A sample"), sums_to_one, "A sample must sum to 1.")
        return reduce_sum(raw.Xlogy(self.concentration - 1, x), -1) - lbeta(self.concentration)

    def _entropy(self) -> Any:
        return _simplex_entropy(self.concentration)

    def _mean(self) -> Any:
        return self.concentration / self.total_concentration[..., None]

    def _variance(self) -> Any:
        return self._mean() * (1 - self._mean()) / (1 + self.total_concentration[..., None])

    def _covariance(self) -> Any:
        return covariance_of_shares(self._mean()) / (1 + self.total_concentration[..., None, None])

    def _mode(self) -> Any:
        excess = self.concentration - 1
        return self._where_defined(reduce_all(excess > 0, -1, True), excess / reduce_sum(excess, -1, True), "mode")


@RegisterKL(Dirichlet, Dirichlet)
def _dirichlet_divergence(a: Dirichlet, b: Dirichlet, name: str | None = None) -> Any:
    return _simplex_divergence(a.concentration, b.concentration)
