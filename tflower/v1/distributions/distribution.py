"""What all distributions have in common, and the divergences between them.

A sample has the shape [samples..., batch..., event...]. A subclass defines each method under its name with a leading
underscore, as in TensorFlow.
"""

from __future__ import annotations

import enum
import hashlib
import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from tflower.compiler.frontend.graph import Tensor, TensorLike, TensorShape, constant, convert_to_tensor, name_scope
from tflower.compiler.frontend.graph.conversion import dtype_within
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.v1.framework.graphs import Assert, with_dependencies
from tflower.v1.ops import random
from tflower.v1.ops.arrays import concat, reshape, shape, size, zeros_like
from tflower.v1.ops.elementwise import add, cast, equal, exp, is_nan, log, log1p, sqrt, square
from tflower.v1.ops.indexing import where_v2
from tflower.v1.ops.reductions import reduce_all, reduce_any, reduce_prod, reduce_sum


class ReparameterizationType(enum.Enum):
    """Whether gradients flow from the samples to the parameters."""

    FULLY_REPARAMETERIZED = enum.auto()
    NOT_REPARAMETERIZED = enum.auto()


FULLY_REPARAMETERIZED, NOT_REPARAMETERIZED = ReparameterizationType


def parameters_of(*values: Any) -> list[Tensor]:
    """Tensors of one floating dtype, which Python's numbers take from the others."""
    dtype = next((convert_to_tensor(x).dtype.base_dtype for x in values if isinstance(x, TensorLike)), None)
    tensors = [
        convert_to_tensor(values[0], dtype, preferred_dtype=dtypes.float32 if not dtype_within(values[0]) else None)
    ]
    if not tensors[0].dtype.is_floating:
        raise TypeError(f"A distribution's parameters must be floating, not {tensors[0].dtype.name}")
    return tensors + [convert_to_tensor(x, tensors[0].dtype.base_dtype) for x in values[1:]]


def next_seed(seed: int | None, salt: str) -> int | None:
    """For a second draw, which must not repeat the first."""
    digest = hashlib.md5(f"{seed}{salt}".encode(), usedforsecurity=False).digest()
    return None if seed is None else int.from_bytes(digest[:4]) % 2**31


def sums_to_one(x: Tensor) -> Any:
    return abs(reduce_sum(x, -1) - 1) <= 20 * float(np.finfo(x.dtype.numpy).eps)


def _of_value(method: str) -> Callable[..., Any]:
    def call(self: Distribution, value: Any, name: str = method) -> Any:
        with name_scope(self.name), name_scope(name):
            dtype = self.dtype if self.dtype.is_floating and isinstance(value, np.ndarray | np.generic) else None
            return self._defined(method)(convert_to_tensor(value, dtype, "value", self.dtype))

    call.__name__ = call.__qualname__ = method
    return call


def _statistic(method: str) -> Callable[..., Any]:
    def call(self: Distribution, name: str = method) -> Any:
        with name_scope(self.name), name_scope(name):
            return self._defined(method)()

    call.__name__ = call.__qualname__ = method
    return call


_FALLBACKS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "log_prob": ("prob", log),
    "prob": ("log_prob", exp),
    "log_cdf": ("cdf", log),
    "cdf": ("log_cdf", exp),
    "survival_function": ("cdf", lambda cdf: 1 - cdf),
    "log_survival_function": ("cdf", lambda cdf: log1p(-cdf)),
    "variance": ("stddev", square),
    "stddev": ("variance", sqrt),
}
"""For a method that a subclass lacks, another and how to get from its result to this one's."""


class Distribution:
    _batch_like: Tensor
    _event_like: Tensor | None = None
    """A tensor of the batch's shape; and one whose last axis is the event, if that is a vector."""

    def __init__(
        self,
        dtype: Any,
        reparameterization_type: ReparameterizationType,
        validate_args: bool,
        allow_nan_stats: bool,
        parameters: Mapping[str, Any] | None = None,
        graph_parents: Sequence[Tensor] | None = None,
        name: str | None = None,
    ) -> None:
        self.dtype, self.reparameterization_type = dtypes.as_dtype(dtype).base_dtype, reparameterization_type
        self.validate_args, self.allow_nan_stats, self.name = (
            validate_args,
            allow_nan_stats,
            name or type(self).__name__,
        )

    def __new__(cls, *args: Any, **keywords: Any) -> Self:
        made = super().__new__(cls)
        vars(made)["_arguments"] = args, keywords
        return made

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments that it was made with."""
        args, keywords = vars(self)["_arguments"]
        bound = inspect.signature(self.__init__).bind(*args, **keywords)  # type: ignore[misc]
        bound.apply_defaults()
        return dict(bound.arguments)

    def copy(self, **changes: Any) -> Self:
        return type(self)(**self.parameters | changes)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} batch_shape={self.batch_shape} event_shape={self.event_shape}>"

    # Shapes

    def _batch_shape(self) -> TensorShape:
        return self._batch_like.shape if hasattr(self, "_batch_like") else TensorShape(None)

    def _event_shape(self) -> TensorShape:
        return TensorShape(()) if self._event_like is None else self._event_like.shape[-1:]

    def _batch_shape_tensor(self) -> Tensor:
        return shape(self._batch_like)

    def _event_shape_tensor(self) -> Tensor:
        if self._event_like is None:
            return constant(self.event_shape.as_list(), dtypes.int32)
        return shape(self._event_like)[-1:]

    @property
    def batch_shape(self) -> TensorShape:
        return TensorShape(self._batch_shape())

    @property
    def event_shape(self) -> TensorShape:
        return TensorShape(self._event_shape())

    batch_shape_tensor, event_shape_tensor = map(_statistic, ("batch_shape_tensor", "event_shape_tensor"))

    def is_scalar_batch(self, name: str | None = None) -> Any:
        return equal(size(self.batch_shape_tensor()), 0, name)

    def is_scalar_event(self, name: str | None = None) -> Any:
        return equal(size(self.event_shape_tensor()), 0, name)

    # Samples, densities and statistics

    def _defined(self, method: str) -> Callable[..., Any]:
        if own := getattr(self, f"_{method}", None):
            return own  # type: ignore[no-any-return]
        other, finish = _FALLBACKS.get(method, (method, log))
        if not hasattr(self, f"_{other}"):
            raise NotImplementedError(f"{type(self).__name__} has no {method}")
        return lambda *values: finish(getattr(self, f"_{other}")(*values))

    def sample(self, sample_shape: Any = (), seed: int | None = None, name: str = "sample") -> Tensor:
        with name_scope(self.name), name_scope(name):
            sizes = reshape(cast(convert_to_tensor(sample_shape, preferred_dtype=dtypes.int32), dtypes.int32), [-1])
            drawn = self._defined("sample_n")(reduce_prod(sizes), seed)
            samples: Tensor = reshape(drawn, concat([sizes, shape(drawn)[1:]], 0))
            return samples

    log_prob, prob, log_cdf, cdf, quantile = map(_of_value, ("log_prob", "prob", "log_cdf", "cdf", "quantile"))
    survival_function, log_survival_function = map(_of_value, ("survival_function", "log_survival_function"))
    mean, mode, entropy = map(_statistic, ("mean", "mode", "entropy"))
    variance, stddev, covariance = map(_statistic, ("variance", "stddev", "covariance"))

    def kl_divergence(self, other: Distribution, name: str = "KullbackLeibler") -> Any:
        return kl_divergence(self, other, self.allow_nan_stats, name)

    def cross_entropy(self, other: Distribution, name: str = "cross_entropy") -> Any:
        return add(self.entropy(), self.kl_divergence(other), name)

    # For subclasses

    def _sample_shape(self, count: Any) -> Tensor:
        return concat([[count], self.batch_shape_tensor(), self.event_shape_tensor()], 0)

    def _open_uniform(self, count: Any, seed: int | None, dtype: DType | None = None) -> Tensor:
        """Never zero, so its logarithm is finite."""
        dtype = dtype or self.dtype
        return random.uniform(self._sample_shape(count), np.finfo(dtype.numpy).tiny, 1.0, dtype, seed)

    def _for_batch(self, x: Any) -> Any:
        return x + zeros_like(self._batch_like)

    def _checked(self, x: Tensor, holds: Callable[[Tensor], Any], message: str) -> Tensor:
        """With `validate_args`, a run fails unless the condition holds for each element."""
        return with_dependencies([Assert(reduce_all(holds(x)), [message])], x) if self.validate_args else x

    def _positive(self, x: Tensor, what: str) -> Tensor:
        return self._checked(x, lambda x: x > 0, f"{what} must be positive.")

    def _where_defined(self, is_defined: Any, statistic: Tensor, what: str) -> Tensor:
        """NaN elsewhere, or an error unless `allow_nan_stats`."""
        if self.allow_nan_stats:
            return where_v2(is_defined, statistic, constant(np.nan, statistic.dtype))
        return with_dependencies([Assert(reduce_all(is_defined), [f"The {what} is not defined."])], statistic)


_DIVERGENCES: dict[tuple[type, type], Callable[..., Any]] = {}


class RegisterKL:
    """A decorator for the function `(a, b, name)` that gives the divergence between distributions of two classes."""

    def __init__(self, dist_cls_a: type, dist_cls_b: type) -> None:
        self._classes = dist_cls_a, dist_cls_b

    def __call__(self, kl_fn: Callable[..., Any]) -> Callable[..., Any]:
        if self._classes in _DIVERGENCES:
            raise ValueError(f"The divergence of {' from '.join(x.__name__ for x in self._classes)} is registered")
        _DIVERGENCES[self._classes] = kl_fn
        return kl_fn


def kl_divergence(
    distribution_a: Distribution, distribution_b: Distribution, allow_nan_stats: bool = True, name: str | None = None
) -> Any:
    """By the function that is registered for the nearest of their classes."""
    pairs = itertools.product(*(enumerate(type(x).__mro__) for x in (distribution_a, distribution_b)))
    found = {depth + other: _DIVERGENCES[a, b] for (depth, a), (other, b) in pairs if (a, b) in _DIVERGENCES}
    if not found:
        names = type(distribution_a).__name__, type(distribution_b).__name__
        raise NotImplementedError("No divergence of a {} from a {} is registered".format(*names))
    with name_scope(name, "KullbackLeibler"):
        divergence = found[min(found)](distribution_a, distribution_b, name=name)
        if allow_nan_stats:
            return divergence
        return with_dependencies([Assert(~reduce_any(is_nan(divergence)), ["A divergence is NaN."])], divergence)
