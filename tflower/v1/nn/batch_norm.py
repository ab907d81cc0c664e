"""The layer for batch normalisation, with renormalisation and virtual batches."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from tflower.compiler.frontend.graph import Tensor, TensorLike
from tflower.runtime import dtypes
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import control_dependencies
from tflower.v1.framework.wrapping import apply, known_rank, normalize_axis, sizes_of
from tflower.v1.nn import normalization
from tflower.v1.nn.by_name import as_initializer
from tflower.v1.nn.layer import Layer, known_size
from tflower.v1.ops.arrays import reshape, shape, size
from tflower.v1.ops.control_flow import cond
from tflower.v1.ops.elementwise import cast
from tflower.v1.ops.reductions import reduce_mean
from tflower.v1.state import initializers
from tflower.v1.state.assignment import assign_sub
from tflower.v1.state.variable_scopes import get_variable_scope, variable_scope

_ZEROS, _ONES = initializers.zeros(), initializers.ones()


def when_training(training: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    if isinstance(training, TensorLike):
        return cond(training, if_true, if_false)
    return if_true() if training else if_false()


@dataclass(eq=False)
class BatchNormalization(Layer):
    """In training it adds the updates of its moving averages to the collection UPDATE_OPS, for the caller to run."""

    axis: Any = -1
    momentum: Any = 0.99
    epsilon: float = 1e-3
    center: bool = True
    scale: bool = True
    beta_initializer: Any = _ZEROS
    gamma_initializer: Any = _ONES
    moving_mean_initializer: Any = _ZEROS
    moving_variance_initializer: Any = _ONES
    beta_regularizer: Any = None
    gamma_regularizer: Any = None
    beta_constraint: Any = None
    gamma_constraint: Any = None
    _: KW_ONLY
    fused: bool | None = None
    renorm: bool = False
    renorm_clipping: Any = None
    renorm_momentum: float = 0.99
    virtual_batch_size: int | None = None
    adjustment: Any = None

    def _axes(self, rank: int) -> list[int]:
        return sorted(normalize_axis(axis, rank) for axis in nest.flatten(self.axis))

    def _broadcast_shape(self, input_shape: Any) -> list[int]:
        axes = self._axes(len(input_shape))
        return [known_size(input_shape, axis) if axis in axes else 1 for axis in range(len(input_shape))]

    def build(self, input_shape: Any) -> None:
        if unknown := set(self.renorm_clipping or ()) - {"rmin", "rmax", "dmax"}:
            raise ValueError(f"Unknown keys in renorm_clipping: {sorted(unknown)}")
        sizes, axes = self._broadcast_shape(input_shape), self._axes(len(input_shape))
        sizes = [1, *sizes] if self.virtual_batch_size else [sizes[axes[0]]] if len(axes) == 1 else sizes
        self.dtype = dtypes.float32 if not self.dtype or dtypes.as_dtype(self.dtype).size == 2 else self.dtype
        self.gamma = self._add_parameter("gamma", sizes) if self.scale else None
        self.beta = self._add_parameter("beta", sizes) if self.center else None
        with variable_scope(get_variable_scope(), auxiliary_name_scope=False) as scope:
            scope.set_partitioner(None)  # The averages are assigned whole.
            self.moving_mean = self._add_parameter("moving_mean", sizes, trainable=False)
            self.moving_variance = self._add_parameter("moving_variance", sizes, trainable=False)
            if self.renorm:
                self._add_renorm_averages(sizes)

    def _add_renorm_averages(self, sizes: list[int]) -> None:
        def deviation(shape: Any, dtype: Any) -> Tensor:
            return apply("Sqrt", as_initializer(self.moving_variance_initializer)(shape, dtype=dtype))

        starts = {"moving_stddev": deviation, "renorm_mean": self.moving_mean_initializer, "renorm_stddev": deviation}
        self.moving_stddev, self.renorm_mean, self.renorm_stddev = (
            self.add_weight(name, sizes, None, start, None, False) for name, start in starts.items()
        )

    def call(self, inputs: Any, training: Any = False) -> Any:
        rank, sizes = known_rank(inputs, "Batch normalisation"), self._broadcast_shape(inputs.shape)
        others, x = [axis for axis in range(rank) if axis not in self._axes(rank)], inputs
        if self.virtual_batch_size:  # Examples that lie a whole number of groups apart are normalised together.
            x = reshape(inputs, [self.virtual_batch_size, -1, *sizes_of(inputs)[1:]])
            others, sizes = [axis + bool(axis) for axis in others], [1, *sizes]
        mean, variance = when_training(
            training,
            lambda: self._moments(cast(x, self.dtype), others, keep_dims=True),
            lambda: (reshape(self.moving_mean, sizes), reshape(self.moving_variance, sizes)),
        )
        offset, scale = (None if vector is None else reshape(vector, sizes) for vector in (self.beta, self.gamma))
        if isinstance(training, TensorLike) or training:
            centre, spread = (reduce_mean(y, 1, True) if self.virtual_batch_size else y for y in (mean, variance))
            is_on = cast(training, self.dtype)
            corrections = [self.adjustment(shape(x))] if self.adjustment else []
            corrections += [self._renormalized(centre, spread)] if self.renorm else []
            for factor, shift in corrections:  # Each applies before what follows it, and only in training.
                factor, shift, scale = 1 + is_on * (factor - 1), is_on * shift, 1 if scale is None else scale
                scale, offset = factor * scale, shift * scale + (0 if offset is None else offset)
            with control_dependencies(corrections[-1] if self.renorm else []):
                self._update_averages(x, centre, spread, is_on)
        y = normalization.batch_normalization(x, mean, variance, offset, scale, self.epsilon)
        return reshape(y, [-1, *sizes_of(inputs)[1:]]) if self.virtual_batch_size else y

    def _moments(self, inputs: Tensor, reduction_axes: list[int], keep_dims: bool) -> Any:
        """Subclasses override it, under this name."""
        return normalization.moments(inputs, reduction_axes, keepdims=keep_dims)

    def _renormalized(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The factor and the shift from the batch's statistics to their averages."""
        limits, deviation = self.renorm_clipping or {}, apply("Sqrt", variance + self.epsilon)
        usual = apply("Maximum", reshape(self.renorm_stddev, shape(mean)), self.epsilon**0.5)
        factor, shift = deviation / usual, (mean - reshape(self.renorm_mean, shape(mean))) / usual
        rmin, rmax, dmax = (limits.get(key) for key in ("rmin", "rmax", "dmax"))
        factor = factor if rmin is None else apply("Maximum", factor, rmin)
        factor = factor if rmax is None else apply("Minimum", factor, rmax)
        shift = shift if dmax is None else apply("ClipByValue", shift, -dmax, dmax)
        return apply("StopGradient", factor), apply("StopGradient", shift)

    def _update_averages(self, x: Tensor, mean: Tensor, variance: Tensor, is_on: Tensor) -> None:
        rate = (1 - self.momentum) * is_on
        rank, is_plain = len(x.shape), not (self.renorm or self.virtual_batch_size or self.adjustment)
        if is_plain and self.fused is not False and rank in (4, 5) and self._axes(rank) in ([1], [rank - 1]):
            # TensorFlow's fused kernel, which it takes for these, corrects the variance that it averages.
            samples = cast(size(x) // size(mean), variance.dtype)
            variance = variance * samples / apply("Maximum", samples - 1, 1)
        self.add_update(_moved(self.moving_mean, mean, rate))
        if self.renorm:
            deviation = apply("Sqrt", variance + self.epsilon)
            for average, value in ((self.renorm_mean, mean), (self.renorm_stddev, deviation)):
                self.add_update(_moved(average, value, (1 - self.renorm_momentum) * is_on))
            deviation = _moved(self.moving_stddev, deviation, rate)
            variance, rate = apply("Relu", deviation * deviation - self.epsilon), is_on
        self.add_update(_moved(self.moving_variance, variance, rate))


def _moved(average: Any, value: Tensor, rate: Tensor) -> Any:
    return assign_sub(average, (average - reshape(value, average.shape)) * rate)
