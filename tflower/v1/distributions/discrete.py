"""Distributions of classes and counts, and the relaxed forms that gradients flow through."""

from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor
from tflower.runtime import dtypes
from tflower.v1.distributions.continuous import Dirichlet, Logistic, covariance_of_shares
from tflower.v1.distributions.distribution import (
    FULLY_REPARAMETERIZED,
    NOT_REPARAMETERIZED,
    Distribution,
    RegisterKL,
    next_seed,
    parameters_of,
    sums_to_one,
)
from tflower.v1.nn.activations import log_softmax, softmax, softplus
from tflower.v1.nn.losses import sparse_softmax_cross_entropy_with_logits
from tflower.v1.ops import random
from tflower.v1.ops.arrays import broadcast_to, concat, identity, reshape, shape, transpose, zeros_like
from tflower.v1.ops.elementwise import (
    add,
    cast,
    equal,
    exp,
    floor,
    igammac,
    is_inf,
    lbeta,
    lgamma,
    log,
    log1p,
    range_,
    sigmoid,
)
from tflower.v1.ops.higher_order import map_fn
from tflower.v1.ops.indexing import one_hot, where_v2
from tflower.v1.ops.reductions import argmax, reduce_max, reduce_sum, unsorted_segment_sum


class _OfChances(Distribution):
    """Made from `logits` or from `probs`, and has both."""

    def _set_up(self, logits: Any, probs: Any, is_vector: bool, dtype: Any, *settings: Any) -> None:
        if (logits is None) == (probs is None):
            raise ValueError("Give `logits` or `probs`, but not both")
        (given,) = parameters_of(logits if probs is None else probs)
        Distribution.__init__(
            self, dtype or given.dtype, NOT_REPARAMETERIZED, settings[0], settings[1], name=settings[2]
        )
        if probs is None:
            self.logits, self.probs = given, softmax(given) if is_vector else sigmoid(given)
        else:
            given = self._checked(given, lambda p: (p >= 0) & (p <= 1), "A probability must be between 0 and 1.")
            self.probs = self._checked(given, sums_to_one, "The probabilities must sum to 1.") if is_vector else given
            self.logits = log(self.probs) if is_vector else log(self.probs) - log1p(-self.probs)
        self._batch_like = self.logits[..., 0] if is_vector else self.logits


class Bernoulli(_OfChances):
    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = dtypes.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "",
    ) -> None:
        self._set_up(logits, probs, False, dtype, validate_args, allow_nan_stats, name)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return cast(random.uniform(self._sample_shape(n), dtype=self.probs.dtype, seed=seed) < self.probs, self.dtype)

    def _log_prob(self, event: Tensor) -> Any:
        """A fraction is taken as a soft label."""
        event = self._checked(
            cast(event, self.logits.dtype), lambda x: equal(x * (1 - x), 0), "A sample must be 0 or 1."
        )
        is_sure = is_inf(self.logits)
        logits = where_v2(is_sure, zeros_like(self.logits), self.logits)
        certain = log(cast(equal(event, self.probs), event.dtype))
        return where_v2(is_sure, certain, -event * softplus(-logits) - (1 - event) * softplus(logits))

    def _entropy(self) -> Any:
        return self.probs * softplus(-self.logits) + sigmoid(-self.logits) * softplus(self.logits)

    def _mean(self) -> Any:
        return identity(self.probs)

    def _variance(self) -> Any:
        return self.probs * (1 - self.probs)

    def _mode(self) -> Any:
        return cast(self.probs > 0.5, self.dtype)


@RegisterKL(Bernoulli, Bernoulli)
def _bernoulli_divergence(a: Bernoulli, b: Bernoulli, name: str | None = None) -> Any:
    sides = [(a.logits, b.logits), (-a.logits, -b.logits)]
    return add(*(sigmoid(own) * (softplus(-other) - softplus(-own)) for own, other in sides))


class _OfClasses(_OfChances):
    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = dtypes.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "",
    ) -> None:
        self._set_up(logits, probs, True, dtype, validate_args, allow_nan_stats, name)
        self.event_size = shape(self.logits)[-1]

    def _classes(self, n: Any, seed: int | None) -> Any:
        drawn = random.categorical(reshape(self.logits, [-1, self.event_size]), n, dtypes.int32, seed)
        return reshape(transpose(drawn, [1, 0]), concat([[n], self.batch_shape_tensor()], 0))

    def _entropy(self) -> Any:
        return -reduce_sum(self.probs * log_softmax(self.logits), -1)


class Categorical(_OfClasses):
    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return cast(self._classes(n, seed), self.dtype)

    def _log_prob(self, k: Tensor) -> Any:
        k = self._checked(k, lambda k: equal(k, cast(cast(k, dtypes.int64), k.dtype)), "A class must be whole.")
        classes = cast(k, dtypes.int32) + zeros_like(self._batch_like, dtypes.int32)
        logits = self.logits + zeros_like(classes, self.logits.dtype)[..., None]
        return -sparse_softmax_cross_entropy_with_logits(labels=classes, logits=logits)

    def _cdf(self, k: Tensor) -> Any:
        """As in TensorFlow 1, the chance of a class below `k`."""
        return reduce_sum(
            self.probs * cast(range_(self.event_size) < cast(k, dtypes.int32)[..., None], self.probs.dtype), -1
        )

    def _mode(self) -> Any:
        return cast(argmax(self.logits, -1), self.dtype)


class OneHotCategorical(_OfClasses):
    @property
    def _event_like(self) -> Any:  # type: ignore[override]
        return self.logits

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return one_hot(self._classes(n, seed), self.event_size, dtype=self.dtype)

    def _log_prob(self, x: Tensor) -> Any:
        x = self._checked(cast(x, self.logits.dtype), sums_to_one, "A sample must sum to 1.")
        return reduce_sum(x * log_softmax(self.logits), -1)

    def _mean(self) -> Any:
        return identity(self.probs)

    def _variance(self) -> Any:
        return self.probs * (1 - self.probs)

    def _covariance(self) -> Any:
        return covariance_of_shares(self.probs)

    def _mode(self) -> Any:
        return one_hot(argmax(self.logits, -1), self.event_size, dtype=self.dtype)


@RegisterKL(Categorical, Categorical)
@RegisterKL(OneHotCategorical, OneHotCategorical)
def _categorical_divergence(a: _OfClasses, b: _OfClasses, name: str | None = None) -> Any:
    return reduce_sum(softmax(a.logits) * (log_softmax(a.logits) - log_softmax(b.logits)), -1)


class Multinomial(_OfChances):
    def __init__(
        self,
        total_count: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "",
    ) -> None:
        self._set_up(logits, probs, True, None, validate_args, allow_nan_stats, name)
        self.total_count = self._counts(convert_to_tensor(total_count, self.dtype))
        self._batch_like, self._event_like = self._batch_like + self.total_count, self.logits

    def _counts(self, x: Tensor) -> Tensor:
        return self._checked(x, lambda x: (x >= 0) & equal(x, floor(x)), "A count must be whole and not negative.")

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        """The members of the batch draw in turn, as TensorFlow's do."""
        classes, totals = shape(self.logits)[-1], reshape(cast(self._for_batch(self.total_count), dtypes.int32), [-1])
        logits = reshape(self.logits + zeros_like(self._batch_like)[..., None], [-1, classes])

        def draw(member: tuple[Tensor, Tensor]) -> Any:
            drawn = random.categorical(member[0][None], n * member[1], dtypes.int32, seed)
            return self._tally(reshape(drawn, [n, member[1]]), member[1])

        counts = map_fn(draw, (logits, totals), self.dtype)
        return reshape(transpose(counts, [1, 0, 2]), self._sample_shape(n))

    def _tally(self, drawn: Tensor, totals: Tensor) -> Any:
        """For each row, how often each class is among its first `totals` draws."""
        classes, rows = shape(self.logits)[-1], shape(drawn)[0]
        weights = broadcast_to(cast(range_(shape(drawn)[1]) < totals, self.dtype), shape(drawn))
        counts = unsorted_segment_sum(weights, range_(rows)[:, None] * classes + drawn, rows * classes)
        return reshape(counts, [rows, classes])

    def _log_prob(self, counts: Tensor) -> Any:
        message = "The counts must sum to `total_count`."
        counts = self._checked(self._counts(counts), lambda x: equal(reduce_sum(x, -1), self.total_count), message)
        return self._log_chance(counts) + lgamma(self.total_count + 1) - reduce_sum(lgamma(counts + 1), -1)

    def _log_chance(self, counts: Tensor) -> Any:
        """Of these counts, drawn in one particular order."""
        return reduce_sum(counts * log_softmax(self.logits), -1)

    def _mean(self) -> Any:
        return self.total_count[..., None] * self.probs

    def _variance(self) -> Any:
        return self._mean() * (1 - self.probs)

    def _covariance(self) -> Any:
        return self.total_count[..., None, None] * covariance_of_shares(self.probs)


class DirichletMultinomial(Multinomial):
    """A Multinomial whose chances are drawn from a Dirichlet distribution."""

    def __init__(
        self,
        total_count: Any,
        concentration: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "",
    ) -> None:
        prior = Dirichlet(concentration, validate_args)
        super().__init__(total_count, None, prior.mean(), validate_args, allow_nan_stats, name)
        self.concentration, self.total_concentration = prior.concentration, prior.total_concentration
        self._dispersion = (self.total_count + self.total_concentration) / (1 + self.total_concentration)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        concentration = self.concentration + zeros_like(self._batch_like)[..., None]
        logits = log(random.gamma([n], concentration, dtype=self.dtype, seed=seed))
        totals = reshape(broadcast_to(cast(self.total_count, dtypes.int32), shape(logits)[:-1]), [-1, 1])
        logits, own_seed = reshape(logits, [-1, shape(logits)[-1]]), next_seed(seed, "dirichlet_multinomial")
        drawn = random.categorical(logits, reduce_max(totals), dtypes.int32, own_seed)
        return reshape(self._tally(drawn, totals), self._sample_shape(n))

    def _log_chance(self, counts: Tensor) -> Any:
        return lbeta(self.concentration + counts) - lbeta(self.concentration)

    def _variance(self) -> Any:
        return self._dispersion[..., None] * super()._variance()

    def _covariance(self) -> Any:
        return self._dispersion[..., None, None] * super()._covariance()


class Poisson(Distribution):
    def __init__(
        self,
        rate: Any = None,
        log_rate: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "",
    ) -> None:
        if (rate is None) == (log_rate is None):
            raise ValueError("Give `rate` or `log_rate`, but not both")
        (given,) = parameters_of(log_rate if rate is None else rate)
        super().__init__(given.dtype, NOT_REPARAMETERIZED, validate_args, allow_nan_stats, name=name)
        self._batch_like = self.rate = exp(given) if rate is None else self._positive(given, "The rate")
        self.log_rate = given if rate is None else log(self.rate)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return random.poisson(lam=self.rate, shape=[n], dtype=self.dtype, seed=seed)

    def _log_prob(self, x: Tensor) -> Any:
        x = self._checked(x, lambda x: x >= 0, "A count must not be negative.")
        return x * self.log_rate - lgamma(x + 1) - self.rate

    def _cdf(self, x: Tensor) -> Any:
        return igammac(1 + floor(x), self.rate)

    def _mean(self) -> Any:
        return identity(self.rate)

    _variance = _mean

    def _mode(self) -> Any:
        return floor(self.rate)


class _Relaxed(_OfChances):
    """The Concrete, or Gumbel-softmax, distributions. The lower the temperature, the nearer a sample is to a class."""

    def _relax(self, temperature: Any) -> None:
        self.reparameterization_type = FULLY_REPARAMETERIZED
        self.temperature = self._positive(cast(temperature, self.dtype), "The temperature")
        self._batch_like += self.temperature


class RelaxedBernoulli(_Relaxed):
    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "",
    ) -> None:
        self._set_up(logits, probs, False, None, validate_args, allow_nan_stats, name)
        self._relax(temperature)
        self.distribution = Logistic(self.logits / self.temperature, 1 / self.temperature)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return sigmoid(self.distribution.sample(n, seed))

    def _log_prob(self, x: Tensor) -> Any:
        return self.distribution.log_prob(log(x) - log1p(-x)) - log(x) - log1p(-x)


class ExpRelaxedOneHotCategorical(_Relaxed):
    """Its samples are the logarithms of a `RelaxedOneHotCategorical`'s."""

    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "",
    ) -> None:
        self._set_up(logits, probs, True, dtype, validate_args, allow_nan_stats, name)
        self._relax(temperature)
        self._event_like, self.event_size = self.logits, shape(self.logits)[-1]

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return log_softmax((self.logits - log(-log(self._open_uniform(n, seed)))) / self.temperature[..., None])

    def _log_prob(self, x: Tensor) -> Any:
        count = cast(self.event_size, self.dtype)
        scaled = reduce_sum(log_softmax(self.logits - x * self.temperature[..., None]), -1)
        return scaled + lgamma(count) + (count - 1) * log(self.temperature)


class RelaxedOneHotCategorical(ExpRelaxedOneHotCategorical):
    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return exp(super()._sample_n(n, seed))

    def _log_prob(self, x: Tensor) -> Any:
        return super()._log_prob(log(x)) - reduce_sum(log(x), -1)
