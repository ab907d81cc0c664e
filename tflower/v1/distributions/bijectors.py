"""Invertible functions that know their Jacobians, and the distributions that they transform.

A subclass defines `_forward`, `_inverse`, and one of `_forward_log_det_jacobian` and `_inverse_log_det_jacobian`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import Tensor, TensorShape, convert_to_tensor, raw
from tflower.runtime import dtypes
from tflower.v1 import layers
from tflower.v1.distributions.distribution import Distribution
from tflower.v1.framework.wrapping import sizes_of
from tflower.v1.nn.activations import relu, softplus
from tflower.v1.ops import arrays
from tflower.v1.ops.control_flow import while_loop
from tflower.v1.ops.elementwise import cast, exp, expm1, log, log1p
from tflower.v1.ops.indexing import gather
from tflower.v1.ops.reductions import reduce_sum
from tflower.v1.state import initializers
from tflower.v1.state.variable_scopes import make_template

__all__ = [
    "Affine", "AffineScalar", "Bijector", "Chain", "Exp", "Identity", "Inline", "Invert", "MaskedAutoregressiveFlow",
    "Permute", "RealNVP", "Sigmoid", "Softplus", "masked_autoregressive_default_template", "real_nvp_default_template",
]  # fmt: skip


class Bijector:
    """It remembers its results, so `inverse(forward(x))` is `x` itself, and needs no arithmetic."""

    def __init__(
        self,
        graph_parents: Any = None,
        is_constant_jacobian: bool = False,
        validate_args: bool = False,
        dtype: Any = None,
        forward_min_event_ndims: int | None = None,
        inverse_min_event_ndims: int | None = None,
        name: str | None = None,
    ) -> None:
        ranks = [rank for rank in (forward_min_event_ndims, inverse_min_event_ndims) if rank is not None]
        if not ranks:
            raise ValueError("Give `forward_min_event_ndims` or `inverse_min_event_ndims`")
        self.forward_min_event_ndims, self.inverse_min_event_ndims = ranks[0], ranks[-1]
        self.is_constant_jacobian, self.validate_args, self.dtype = is_constant_jacobian, validate_args, dtype
        self.name = name or type(self).__name__.lower()
        self._images: dict[str, dict[Tensor, Tensor]] = {"forward": {}, "inverse": {}}

    def _mapped(self, way: str, back: str, x: Any) -> Tensor:
        if (x := convert_to_tensor(x)) not in self._images[way]:
            self._images[way][x] = y = getattr(self, f"_{way}")(x)
            self._images[back].setdefault(y, x)
        return self._images[way][x]

    def forward(self, x: Any, name: str = "forward") -> Tensor:
        return self._mapped("forward", "inverse", x)

    def inverse(self, y: Any, name: str = "inverse") -> Tensor:
        return self._mapped("inverse", "forward", y)

    def _log_det(self, way: str, back: str, x: Any, event_ndims: int) -> Any:
        x, least = convert_to_tensor(x), getattr(self, f"{way}_min_event_ndims")
        if event_ndims < least:
            raise ValueError(f"event_ndims ({event_ndims}) must be at least min_event_ndims ({least})")
        own = getattr(self, f"_{way}_log_det_jacobian", None)
        each = own(x) if own else -getattr(self, f"_{back}_log_det_jacobian")(self._mapped(way, back, x))
        sizes = arrays.shape(x)[-event_ndims : -least or None] if event_ndims else arrays.shape(x)[:0]
        return reduce_sum(arrays.ones(sizes, x.dtype) * each, list(range(least - event_ndims, 0)))

    def forward_log_det_jacobian(self, x: Any, event_ndims: int, name: str | None = None) -> Any:
        return self._log_det("forward", "inverse", x, event_ndims)

    def inverse_log_det_jacobian(self, y: Any, event_ndims: int, name: str | None = None) -> Any:
        return self._log_det("inverse", "forward", y, event_ndims)


class Inline(Bijector):
    def __init__(
        self,
        forward_fn: Any = None,
        inverse_fn: Any = None,
        inverse_log_det_jacobian_fn: Any = None,
        forward_log_det_jacobian_fn: Any = None,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self._forward, self._inverse = forward_fn, inverse_fn
        self._forward_log_det_jacobian = forward_log_det_jacobian_fn
        self._inverse_log_det_jacobian = inverse_log_det_jacobian_fn


def _elementwise(title: str, forward: Any, inverse: Any, log_slope: Any) -> type[Inline]:
    def __init__(self: Inline, validate_args: bool = False, name: str | None = None) -> None:
        Inline.__init__(self, forward, inverse, None, log_slope, forward_min_event_ndims=0, name=name)

    return type(title, (Inline,), {"__init__": __init__})


Identity = _elementwise("Identity", lambda x: x, lambda y: y, lambda x: 0)
Exp = _elementwise("Exp", exp, log, lambda x: x)
Sigmoid = _elementwise("Sigmoid", raw.Sigmoid, lambda y: log(y) - log1p(-y), lambda x: -softplus(-x) - softplus(x))


class Softplus(Inline):
    """`hinge_softness` stretches the curve along both axes."""

    def __init__(self, hinge_softness: Any = None, validate_args: bool = False, name: str | None = None) -> None:
        self.hinge_softness = hinge_softness
        width = 1.0 if hinge_softness is None else hinge_softness
        super().__init__(
            lambda x: softplus(x / width) * width,
            lambda y: y + log(-expm1(-y / width)) * width,
            forward_log_det_jacobian_fn=lambda x: -softplus(-x / width),
            forward_min_event_ndims=0,
            name=name,
        )


class Invert(Inline):
    def __init__(self, bijector: Any, validate_args: bool = False, name: str | None = None) -> None:
        ranks = bijector.inverse_min_event_ndims, bijector.forward_min_event_ndims
        super().__init__(
            bijector.inverse,
            bijector.forward,
            lambda y: bijector.forward_log_det_jacobian(y, ranks[1]),
            lambda x: bijector.inverse_log_det_jacobian(x, ranks[0]),
            forward_min_event_ndims=ranks[0],
            inverse_min_event_ndims=ranks[1],
            name=name,
        )
        self.bijector = bijector


class Chain(Bijector):
    """The last of the bijectors is applied first."""

    def __init__(self, bijectors: Sequence[Any] | None = None, validate_args: bool = False, name: Any = None) -> None:
        self.bijectors = list(bijectors or ())
        rank = max((part.forward_min_event_ndims for part in self.bijectors), default=0)
        super().__init__(forward_min_event_ndims=rank, name=name)

    def _steps(self, way: str, x: Tensor) -> tuple[Tensor, list[tuple[Any, Tensor]]]:
        """The result, and each bijector with what it is given."""
        steps = []
        for part in self.bijectors if way == "inverse" else self.bijectors[::-1]:
            steps.append((part, x))
            x = getattr(part, way)(x)
        return x, steps

    def _forward(self, x: Tensor) -> Tensor:
        return self._steps("forward", x)[0]

    def _inverse(self, y: Tensor) -> Tensor:
        return self._steps("inverse", y)[0]

    def _inverse_log_det_jacobian(self, y: Tensor) -> Any:
        rank = self.inverse_min_event_ndims
        return sum(part.inverse_log_det_jacobian(given, rank) for part, given in self._steps("inverse", y)[1])


class AffineScalar(Inline):
    def __init__(self, shift: Any = None, scale: Any = None, validate_args: bool = False, name: Any = None) -> None:
        self.shift, self.scale = shift, scale
        shift, scale = 0.0 if shift is None else shift, 1.0 if scale is None else scale
        super().__init__(
            lambda x: x * scale + shift,
            lambda y: (y - shift) / scale,
            forward_log_det_jacobian_fn=lambda x: log(abs(convert_to_tensor(scale, x.dtype))),
            forward_min_event_ndims=0,
            name=name,
        )


class Affine(Bijector):
    """The matrix is the sum of the scales that are given, or the identity."""

    def __init__(
        self,
        shift: Any = None,
        scale_identity_multiplier: Any = None,
        scale_diag: Any = None,
        scale_tril: Any = None,
        *,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(is_constant_jacobian=True, forward_min_event_ndims=1, name=name)
        usual = float(scale_diag is None and scale_tril is None)
        self._multiplier = usual if scale_identity_multiplier is None else scale_identity_multiplier
        self.shift, self._diagonal, self._triangle = 0.0 if shift is None else shift, scale_diag, scale_tril

    def _added(self, x: Tensor) -> Any:
        """The diagonal, without the triangle's share of it."""
        diagonal = arrays.ones(arrays.shape(x)[-1:], x.dtype) * convert_to_tensor(self._multiplier, x.dtype)[..., None]
        return diagonal if self._diagonal is None else diagonal + self._diagonal

    def _matrix(self, x: Tensor) -> Any:
        triangle = arrays.matrix_band_part(convert_to_tensor(self._triangle, x.dtype), -1, 0)
        return arrays.matrix_diag(self._added(x)) + triangle

    def _forward(self, x: Tensor) -> Any:
        if self._triangle is None:
            return x * self._added(x) + self.shift
        return raw.BatchMatMulV2(self._matrix(x), x[..., None])[..., 0] + self.shift

    def _inverse(self, y: Tensor) -> Any:
        if self._triangle is None:
            return (y - self.shift) / self._added(y)
        return raw.MatrixTriangularSolve(self._matrix(y), (y - self.shift)[..., None])[..., 0]

    def _forward_log_det_jacobian(self, x: Tensor) -> Any:
        diagonal = self._added(x) if self._triangle is None else arrays.matrix_diag_part(self._matrix(x))
        return reduce_sum(log(abs(diagonal)), -1)


class Permute(Inline):
    def __init__(self, permutation: Any, validate_args: bool = False, name: str | None = None) -> None:
        self.permutation = convert_to_tensor(permutation)
        super().__init__(
            lambda x: gather(x, self.permutation, axis=-1),
            lambda y: gather(y, raw.InvertPermutation(self.permutation), axis=-1),
            lambda y: convert_to_tensor(0, y.dtype),
            forward_min_event_ndims=1,
            name=name,
        )


class _Flow(Bijector):
    """Shifts and scales a vector, by amounts that a function computes from the result. Either may be None."""

    def _amounts(self, y: Tensor) -> Any:
        raise NotImplementedError

    def _filled(self, like: Tensor, amounts: Any) -> list[Any]:
        return [arrays.zeros_like(like) if x is None else x for x in amounts]

    def _moved(self, x: Tensor, y: Tensor) -> Any:
        shift, log_scale = self._amounts(y)
        return x * exp(log_scale) + shift

    def _inverse(self, y: Tensor) -> Any:
        shift, log_scale = self._amounts(y)
        return (y - shift) * exp(-log_scale)

    def _inverse_log_det_jacobian(self, y: Tensor) -> Any:
        return -reduce_sum(self._amounts(y)[1], -1)


class RealNVP(_Flow):
    """The first `num_masked` elements stay, and decide how the others move."""

    def __init__(self, num_masked: int, shift_and_log_scale_fn: Callable[..., Any], **settings: Any) -> None:
        super().__init__(forward_min_event_ndims=1, **settings)
        self._count, self._function = num_masked, shift_and_log_scale_fn

    def _amounts(self, y: Tensor) -> Any:
        kept, rest = y[..., : self._count], y[..., self._count :]
        amounts = self._filled(rest, self._function(kept, int(y.shape[-1]) - self._count))
        return [arrays.concat([arrays.zeros_like(kept), x], -1) for x in amounts]

    def _forward(self, x: Tensor) -> Any:
        return self._moved(x, x)


class MaskedAutoregressiveFlow(_Flow):
    """The amounts for an element depend on those before it, so going forward takes a round for each."""

    def __init__(self, shift_and_log_scale_fn: Callable[..., Any], unroll_loop: bool = False, **settings: Any) -> None:
        super().__init__(forward_min_event_ndims=1, **settings)
        self._function = shift_and_log_scale_fn

    def _amounts(self, y: Tensor) -> Any:
        return self._filled(y, self._function(y))

    def _forward(self, x: Tensor) -> Any:
        first = self._moved(x, arrays.zeros_like(x))  # Outside the loop, as it may make variables.
        rounds = arrays.shape(x)[-1]
        return while_loop(lambda done, y: done < rounds, lambda done, y: (done + 1, self._moved(x, y)), (1, first))[1]


def real_nvp_default_template(
    hidden_layers: Sequence[int], shift_only: bool = False, activation: Any = relu, name: Any = None, **options: Any
) -> Any:
    def amounts(x: Tensor, output_units: int) -> Any:
        for units in hidden_layers:
            x = layers.dense(x, units, activation, **options)
        x = layers.dense(x, (1 if shift_only else 2) * output_units, **options)
        return (x, None) if shift_only else arrays.split(x, 2, -1)

    return make_template("real_nvp_default_template", amounts)


def _masked_dense(x: Tensor, units: int, blocks: int, is_exclusive: bool, activation: Any, **options: Any) -> Any:
    """Each block of the outputs reads the blocks of the inputs before it and, unless `is_exclusive`, its own."""
    inputs = int(x.shape[-1])
    rows, columns = (np.arange(size) // (size // blocks) for size in (inputs, units))
    mask = ((rows[:, None] + is_exclusive <= columns) & (rows[:, None] < blocks)).astype(x.dtype.numpy)
    initializer = options.pop("kernel_initializer", None) or initializers.glorot_normal()

    def masked(shape: Any, dtype: Any = None) -> Any:
        return initializer(shape, dtype) * mask

    return layers.dense(
        x, units, activation, kernel_initializer=masked, kernel_constraint=lambda w: w * mask, **options
    )


def masked_autoregressive_default_template(
    hidden_layers: Sequence[int],
    shift_only: bool = False,
    activation: Any = relu,
    log_scale_min_clip: float = -5.0,
    log_scale_max_clip: float = 3.0,
    log_scale_clip_gradient: bool = False,
    name: str | None = None,
    **options: Any,
) -> Any:
    def amounts(given: Tensor) -> Any:
        depth, sizes = int(given.shape[-1]), sizes_of(given)
        x = given[None] if len(sizes) == 1 else given
        for number, units in enumerate(hidden_layers):
            x = _masked_dense(x, units, depth, number == 0, activation, **options)
        x = _masked_dense(x, (1 if shift_only else 2) * depth, depth, False, None, **options)
        if shift_only:
            return arrays.reshape(x, sizes), None
        shift, log_scale = arrays.unstack(arrays.reshape(x, [*sizes, 2]), axis=-1)
        clipped = raw.ClipByValue(log_scale, log_scale_min_clip, log_scale_max_clip)
        return shift, clipped if log_scale_clip_gradient else log_scale + raw.StopGradient(clipped - log_scale)

    return make_template(name or "masked_autoregressive_default_template", amounts)


class TransformedDistribution(Distribution):
    """`batch_shape` and `event_shape` make independent copies of a distribution that has none."""

    def __init__(
        self,
        distribution: Any,
        bijector: Any = None,
        batch_shape: Any = None,
        event_shape: Any = None,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        kind = distribution.reparameterization_type
        super().__init__(distribution.dtype, kind, validate_args, distribution.allow_nan_stats, name=name)
        self.distribution, self.bijector = distribution, bijector or Identity()
        self._batch, self._event = (TensorShape(() if x is None else x).as_list() for x in (batch_shape, event_shape))
        if (self._batch and distribution.batch_shape.rank) or (self._event and distribution.event_shape.rank):
            raise ValueError("Only a scalar batch or event can be given another shape")

    def _batch_shape(self) -> Any:
        return self._batch or self.distribution.batch_shape

    def _event_shape(self) -> Any:
        return self._event or self.distribution.event_shape

    def _batch_shape_tensor(self) -> Any:
        return convert_to_tensor(self._batch) if self._batch else self.distribution.batch_shape_tensor()

    def _event_shape_tensor(self) -> Any:
        return convert_to_tensor(self._event) if self._event else self.distribution.event_shape_tensor()

    def sample(self, sample_shape: Any = (), seed: int | None = None, name: str = "sample") -> Tensor:
        sizes = arrays.reshape(cast(convert_to_tensor(sample_shape, preferred_dtype=dtypes.int32), dtypes.int32), [-1])
        x = self.distribution.sample(arrays.concat([sizes, self._batch, self._event], 0), seed)
        for _ in self._event:
            x = arrays.move_axis(x, -len(self._event) - len(self.distribution.batch_shape), -1)
        return self.bijector.forward(x)

    def _log_prob(self, y: Tensor) -> Any:
        x, count = self.bijector.inverse(y), len(self._event)
        if count:
            x += arrays.zeros(arrays.concat([self.batch_shape_tensor(), self._event], 0), x.dtype)
        for _ in self._event:
            x = arrays.move_axis(x, -1, 0)
        inner = reduce_sum(self.distribution.log_prob(x), list(range(count)))
        return inner + self.bijector.inverse_log_det_jacobian(y, len(self.event_shape))
