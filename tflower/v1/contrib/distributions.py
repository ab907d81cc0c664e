"""`tf.contrib.distributions`: `tf.distributions`, and more."""

# ruff: noqa: F403, F405
import math
from collections.abc import Callable
from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope
from tflower.v1 import distributions
from tflower.v1.distributions import *
from tflower.v1.distributions import bijectors
from tflower.v1.distributions.bijectors import TransformedDistribution
from tflower.v1.distributions.composite import (
    Independent,
    Mixture,
    MixtureSameFamily,
    MultivariateNormalDiag,
    MultivariateNormalFullCovariance,
    MultivariateNormalTriL,
)
from tflower.v1.distributions.continuous import Logistic
from tflower.v1.distributions.discrete import (
    ExpRelaxedOneHotCategorical,
    OneHotCategorical,
    Poisson,
    RelaxedBernoulli,
    RelaxedOneHotCategorical,
)
from tflower.v1.framework.wrapping import sizes_of
from tflower.v1.nn.activations import softplus
from tflower.v1.nn.layer import known_size
from tflower.v1.ops.arrays import concat, matrix_band_part, matrix_diag_part, matrix_set_diag, reshape, reverse
from tflower.v1.ops.elementwise import expm1, log

__all__ = [
    "ExpRelaxedOneHotCategorical", "Independent", "Logistic", "Mixture", "MixtureSameFamily", "MultivariateNormalDiag",
    "MultivariateNormalDiagWithSoftplusScale", "MultivariateNormalFullCovariance", "MultivariateNormalTriL",
    "NormalWithSoftplusScale", "OneHotCategorical", "Poisson", "RelaxedBernoulli", "RelaxedOneHotCategorical",
    "TransformedDistribution", "bijectors", "fill_triangular", "matrix_diag_transform", "softplus_inverse",
]  # fmt: skip
__all__ += distributions.__all__


class NormalWithSoftplusScale(Normal):
    def __init__(self, loc: Any, scale: Any, *args: Any, **settings: Any) -> None:
        super().__init__(loc, softplus(scale), *args, **settings)


class MultivariateNormalDiagWithSoftplusScale(MultivariateNormalDiag):
    def __init__(self, loc: Any, scale_diag: Any, *args: Any, **settings: Any) -> None:
        super().__init__(loc, softplus(scale_diag), None, *args, **settings)


def softplus_inverse(x: Any, name: str | None = None) -> Any:
    with name_scope(name, "softplus_inverse", [x]):
        x = convert_to_tensor(x)
        return x + log(-expm1(-x))


def matrix_diag_transform(
    matrix: Any, transform: Callable[[Tensor], Any] | None = None, name: str | None = None
) -> Any:
    with name_scope(name, "matrix_diag_transform", [matrix]):
        matrix = convert_to_tensor(matrix)
        return matrix if transform is None else matrix_set_diag(matrix, transform(matrix_diag_part(matrix)))


def fill_triangular(x: Any, upper: bool = False, name: str | None = None) -> Any:
    """The last axis as a triangular matrix, which it fills in a clockwise spiral."""
    with name_scope(name, "fill_triangular", [x]):
        count = known_size((x := convert_to_tensor(x)).shape, -1)
        if (side := math.isqrt(2 * count)) * (side + 1) != 2 * count:
            raise ValueError(f"No triangle has {count} elements")
        parts = [x, reverse(x[..., side:], [-1])] if upper else [x[..., side:], reverse(x, [-1])]
        square = reshape(concat(parts, -1), [*sizes_of(x)[:-1], side, side])
        return matrix_band_part(square, *((0, -1) if upper else (-1, 0)))
