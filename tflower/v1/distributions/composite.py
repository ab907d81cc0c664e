"""Distributions of vectors, and those made of other distributions."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor
from tflower.runtime.dtypes import int32
from tflower.v1.distributions.continuous import Normal
from tflower.v1.distributions.discrete import Categorical
from tflower.v1.distributions.distribution import (
    FULLY_REPARAMETERIZED,
    NOT_REPARAMETERIZED,
    Distribution,
    RegisterKL,
    kl_divergence,
    next_seed,
    parameters_of,
)
from tflower.v1.framework.graphs import with_dependencies
from tflower.v1.framework.wrapping import known_ints
from tflower.v1.linalg import cholesky, triangular_solve
from tflower.v1.linear_operators import LinearOperatorDiag, LinearOperatorLowerTriangular
from tflower.v1.nn.activations import log_softmax
from tflower.v1.ops import random
from tflower.v1.ops.arrays import (
    concat,
    expand_dims,
    matrix_band_part,
    matrix_diag_part,
    matrix_transpose,
    reshape,
    shape,
    size,
    stack,
    zeros,
    zeros_like,
)
from tflower.v1.ops.debugging import assert_near
from tflower.v1.ops.elementwise import cast, log, not_equal, range_, square
from tflower.v1.ops.indexing import dynamic_partition, dynamic_stitch, gather, one_hot
from tflower.v1.ops.products import matmul
from tflower.v1.ops.reductions import reduce_logsumexp, reduce_sum


class _MultivariateNormal(Distribution):
    """A standard normal vector times a scale, plus `loc`. The scale is a diagonal, or else a lower triangle."""

    def _set_up(self, loc: Any, diagonal: Tensor, triangle: Tensor | None, *settings: Any) -> None:
        Distribution.__init__(self, diagonal.dtype, FULLY_REPARAMETERIZED, settings[0], settings[1], name=settings[2])
        self.loc = zeros_like(diagonal) if loc is None else convert_to_tensor(loc, self.dtype)
        self._event_like = self._center = self.loc + zeros_like(diagonal)
        diagonal = self._checked(diagonal, lambda x: not_equal(x, 0), "The scale must not be singular.")
        self._diagonal = diagonal + zeros(shape(self._center)[-1:], self.dtype)
        self._triangle = triangle
        self._batch_like = self._center[..., 0]

    @cached_property
    def scale(self) -> Any:
        is_diagonal = self._triangle is None
        return LinearOperatorDiag(self._diagonal) if is_diagonal else LinearOperatorLowerTriangular(self._triangle)

    def _whitened(self, columns: Tensor) -> Any:
        """The inverse of the scale, times matrices."""
        return (
            columns / self._diagonal[..., None] if self._triangle is None else triangular_solve(self._triangle, columns)
        )

    def _log_determinant(self) -> Any:
        return reduce_sum(log(abs(self._diagonal)), -1)

    def _squared_distance(self, x: Tensor) -> Any:
        return reduce_sum(square(self._whitened((x - self._center)[..., None])), [-2, -1])

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        noise = random.normal(self._sample_shape(n), dtype=self.dtype, seed=seed)
        scaled = noise * self._diagonal if self._triangle is None else matmul(self._triangle, noise[..., None])[..., 0]
        return scaled + self.loc

    def _log_prob(self, x: Tensor) -> Any:
        count = cast(shape(self._center)[-1], self.dtype)
        return -0.5 * (self._squared_distance(x) + count * math.log(2 * math.pi)) - self._log_determinant()

    def _entropy(self) -> Any:
        return reduce_sum(Normal(self._center, abs(self._diagonal)).entropy(), -1)

    def _mean(self) -> Any:
        return self._center

    _mode = _mean

    def _variance(self) -> Any:
        if self._triangle is None:
            return square(self._diagonal)
        return reduce_sum(square(self._triangle), -1)

    def _covariance(self) -> Any:
        scale = self.scale.to_dense()
        return matmul(scale, scale, transpose_b=True)


@RegisterKL(_MultivariateNormal, _MultivariateNormal)
def _normal_divergence(a: _MultivariateNormal, b: _MultivariateNormal, name: str | None = None) -> Any:
    if a._triangle is None and b._triangle is None:
        spread = reduce_sum(square(a._diagonal / b._diagonal) - 1, -1)
    else:
        spread = reduce_sum(reduce_sum(square(b._whitened(a.scale.to_dense())), -1) - 1, -1)
    return b._log_determinant() - a._log_determinant() + 0.5 * (spread + b._squared_distance(a._center))


class MultivariateNormalDiag(_MultivariateNormal):
    """The scale is `scale_diag` plus `scale_identity_multiplier`, or one if neither is given."""

    def __init__(
        self,
        loc: Any = None,
        scale_diag: Any = None,
        scale_identity_multiplier: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "",
    ) -> None:
        if loc is None and scale_diag is None:
            raise ValueError("Give `loc` or `scale_diag`, or the size of the vectors is not known")
        usual = float(scale_diag is None) if scale_identity_multiplier is None else scale_identity_multiplier
        loc, diagonal, shift = parameters_of(*(0.0 if x is None else x for x in (loc, scale_diag, usual)))
        self._set_up(loc, diagonal + shift[..., None], None, validate_args, allow_nan_stats, name)


class MultivariateNormalTriL(_MultivariateNormal):
    def __init__(
        self,
        loc: Any = None,
        scale_tril: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "",
    ) -> None:
        if loc is None and scale_tril is None:
            raise ValueError("Give `loc` or the scale, or the size of the vectors is not known")
        loc, scale = parameters_of(0.0 if loc is None else loc, 1.0 if scale_tril is None else scale_tril)
        triangle = None if scale_tril is None else matrix_band_part(scale, -1, 0)
        diagonal = scale if triangle is None else matrix_diag_part(triangle)
        self._set_up(loc, diagonal, triangle, validate_args, allow_nan_stats, name)


class MultivariateNormalFullCovariance(MultivariateNormalTriL):
    def __init__(
        self,
        loc: Any = None,
        covariance_matrix: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "",
    ) -> None:
        if covariance_matrix is not None:
            _, matrix = parameters_of(0.0 if loc is None else loc, covariance_matrix)
            checks = [assert_near(matrix, matrix_transpose(matrix))] if validate_args else []
            covariance_matrix = cholesky(with_dependencies(checks, matrix))
        super().__init__(loc, covariance_matrix, validate_args, allow_nan_stats, name)


class Independent(Distribution):
    """Counts the last axes of another distribution's batch, by default all but the first, among the event's."""

    def __init__(
        self, distribution: Any, reinterpreted_batch_ndims: Any = None, validate_args: bool = False, name: str = ""
    ) -> None:
        kind = distribution.reparameterization_type
        super().__init__(distribution.dtype, kind, validate_args, distribution.allow_nan_stats, name=name)
        rank, given = len(distribution.batch_shape), reinterpreted_batch_ndims
        count = max(rank - 1, 0) if given is None else known_ints(given, "`reinterpreted_batch_ndims`")[0]
        if not 0 <= count <= rank:
            raise ValueError(f"A batch of the shape {distribution.batch_shape} does not have {count} axes")
        self.distribution, self.reinterpreted_batch_ndims, self._kept = distribution, count, rank - count

    def _batch_shape(self) -> Any:
        return self.distribution.batch_shape[: self._kept]

    def _event_shape(self) -> Any:
        return self.distribution.batch_shape[self._kept :].concatenate(self.distribution.event_shape)

    def _batch_shape_tensor(self) -> Any:
        return self.distribution.batch_shape_tensor()[: self._kept]

    def _event_shape_tensor(self) -> Any:
        return concat([self.distribution.batch_shape_tensor()[self._kept :], self.distribution.event_shape_tensor()], 0)

    def _summed(self, x: Tensor) -> Tensor:
        return reduce_sum(x, range_(-self.reinterpreted_batch_ndims, 0))

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return self.distribution.sample(n, seed)

    def _log_prob(self, x: Tensor) -> Any:
        return self._summed(self.distribution.log_prob(x))

    def _entropy(self) -> Any:
        return self._summed(self.distribution.entropy())

    def _mean(self) -> Any:
        return self.distribution.mean()

    def _variance(self) -> Any:
        return self.distribution.variance()

    def _mode(self) -> Any:
        return self.distribution.mode()


@RegisterKL(Independent, Independent)
def _independent_divergence(a: Independent, b: Independent, name: str | None = None) -> Any:
    if a.reinterpreted_batch_ndims != b.reinterpreted_batch_ndims or not a.event_shape.is_compatible_with(
        b.event_shape
    ):
        raise ValueError(f"The events of {a} and {b} are not alike")
    return a._summed(kl_divergence(a.distribution, b.distribution))


class _Mixture(Distribution):
    """A Categorical chooses a component. Each component's results stand along an axis between batch and event."""

    def _set_up(self, chooser: Any, component: Any, *settings: Any) -> None:
        if not isinstance(chooser, Categorical):
            raise TypeError(f"A mixture's choice must be a Categorical, but is {chooser!r}")
        Distribution.__init__(self, component.dtype, NOT_REPARAMETERIZED, settings[0], settings[1], name=settings[2])
        self._chooser, self._component, self._axis = chooser, component, -1 - len(component.event_shape)

    def _of_each(self, method: str) -> Any:
        raise NotImplementedError

    def _log_probs(self, x: Tensor) -> Any:
        raise NotImplementedError

    def _event_shape(self) -> Any:
        return self._component.event_shape

    def _event_shape_tensor(self) -> Any:
        return self._component.event_shape_tensor()

    def _mixed(self, shares: Tensor, each: Tensor) -> Tensor:
        return reduce_sum(shares[(..., *[None] * (-1 - self._axis))] * each, self._axis)

    def _chosen(self, choices: Tensor, each: Tensor) -> Tensor:
        return self._mixed(one_hot(choices, self._chooser.event_size, dtype=self.dtype), each)

    def _log_prob(self, x: Tensor) -> Any:
        return reduce_logsumexp(self._log_probs(x) + log_softmax(self._chooser.logits), -1)

    def _mean(self) -> Any:
        return self._mixed(self._chooser.probs, self._of_each("mean"))

    def _variance(self) -> Any:
        offsets = self._of_each("mean") - expand_dims(self._mean(), self._axis)
        return self._mixed(self._chooser.probs, self._of_each("variance") + square(offsets))


class MixtureSameFamily(_Mixture):
    """The components are the last axis of one distribution's batch."""

    def __init__(
        self,
        mixture_distribution: Any,
        components_distribution: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "",
    ) -> None:
        self.mixture_distribution, self.components_distribution = mixture_distribution, components_distribution
        self._set_up(mixture_distribution, components_distribution, validate_args, allow_nan_stats, name)
        mixture_distribution.logits.shape[-1:].assert_is_compatible_with(components_distribution.batch_shape[-1:])
        self._batch_like = zeros(components_distribution.batch_shape_tensor()[:-1])

    def _of_each(self, method: str) -> Any:
        return getattr(self._component, method)()

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        samples, logits = self._component.sample(n, next_seed(seed, "mixture")), self._chooser.logits
        choices = Categorical(logits + zeros_like(self._batch_like, logits.dtype)[..., None]).sample(n, seed)
        return self._chosen(choices, samples)

    def _log_probs(self, x: Tensor) -> Any:
        return self._component.log_prob(expand_dims(x, self._axis))


class Mixture(_Mixture):
    def __init__(
        self,
        cat: Any,
        components: Sequence[Any],
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        use_static_graph: bool = False,
        name: str = "",
    ) -> None:
        self.cat, self.components, self.num_components = cat, list(components), len(components)
        self._set_up(cat, components[0], validate_args, allow_nan_stats, name)
        cat.logits.shape[-1:].assert_is_compatible_with([len(components)])
        for component in components:
            cat.batch_shape.assert_is_compatible_with(component.batch_shape)
        self._batch_like, self._use_static_graph = cat.logits[..., 0], use_static_graph

    def _of_each(self, method: str) -> Any:
        return stack([getattr(component, method)() for component in self.components], self._axis)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        """Unless `use_static_graph`, a component draws only as many samples as choose it."""
        choices, seeds = self.cat.sample(n, seed), [seed := next_seed(seed, "mixture") for _ in self.components]
        if self._use_static_graph:
            samples = [component.sample(n, own) for component, own in zip(self.components, seeds)]
            return self._chosen(choices, stack(samples, self._axis))
        choices, members, samples = cast(reshape(choices, [-1]), int32), size(self._batch_like), []
        places = dynamic_partition(range_(size(choices)), choices, self.num_components)
        for component, own, at in zip(self.components, seeds, places):
            rows = concat([[size(at) * members], self.event_shape_tensor()], 0)
            drawn = reshape(component.sample(size(at), own), rows)
            samples.append(gather(drawn, range_(size(at)) * members + at % members))
        return reshape(dynamic_stitch(places, samples), self._sample_shape(n))

    def _log_probs(self, x: Tensor) -> Any:
        return stack([component.log_prob(x) for component in self.components], -1)
