"""`tf.layers`: each layer is a class that makes its variables on first use, and a function that applies a new one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from tflower.compiler.graph import Tensor
from tflower.runtime import dtypes
from tflower.v1 import initializers
from tflower.v1.arrays import identity, move_axis, reshape, shape
from tflower.v1.assignment import assign_sub
from tflower.v1.control_flow import cond
from tflower.v1.elementwise import cast
from tflower.v1.framework import GraphKeys
from tflower.v1.nn import activations, normalization, windows
from tflower.v1.nn.layer import Layer, known_size
from tflower.v1.nn.windows import spatial_sizes
from tflower.v1.products import matmul, tensordot
from tflower.v1.wrapping import apply, known_rank, normalize_axis, sizes_of

_ZEROS, _ONES = initializers.zeros(), initializers.ones()


def _when(training: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    if isinstance(training, bool | int | None):
        return if_true() if training else if_false()
    return cond(training, if_true, if_false)


def _channels_first(data_format: str) -> bool:
    if data_format.lower() not in ("channels_first", "channels_last"):
        raise ValueError(f"`data_format` must be 'channels_first' or 'channels_last', but is {data_format!r}")
    return data_format.lower() == "channels_first"


def _layout(data_format: str, rank: int) -> str:
    return f"NC{'DHW'[-rank:]}" if _channels_first(data_format) else f"N{'DHW'[-rank:]}C"


@dataclass(eq=False, kw_only=True)
class _Affine(Layer):
    """A linear map, then a bias and an activation."""

    kernel_regularizer: Any = None
    bias_regularizer: Any = None
    kernel_constraint: Any = None
    bias_constraint: Any = None
    kernel: Any = field(default=None, init=False)
    bias: Any = field(default=None, init=False)

    def _finish(self, x: Tensor, activation: Any, layout: str | None = None) -> Any:
        x = x if self.bias is None else activations.bias_add(x, self.bias, layout)
        return activation(x) if activation else x


@dataclass(eq=False)
class Dense(_Affine):
    units: int
    activation: Any = None
    use_bias: bool = True
    kernel_initializer: Any = None
    bias_initializer: Any = _ZEROS

    def build(self, input_shape: Any) -> None:
        self.kernel = self.parameter("kernel", [known_size(input_shape, -1), self.units])
        self.bias = self.parameter("bias", [self.units]) if self.use_bias else None

    def call(self, inputs: Any) -> Any:
        product = matmul(inputs, self.kernel) if inputs.shape.rank == 2 else tensordot(inputs, self.kernel, 1)
        return self._finish(product, self.activation)


@dataclass(eq=False)
class _Convolution(_Affine):
    rank: ClassVar[int]
    filters: int
    kernel_size: Any
    strides: Any = 1
    padding: str = "valid"
    data_format: str = "channels_last"
    dilation_rate: Any = 1
    activation: Any = None
    use_bias: bool = True
    kernel_initializer: Any = None
    bias_initializer: Any = _ZEROS

    def build(self, input_shape: Any) -> None:
        channels = known_size(input_shape.with_rank(self.rank + 2), 1 if _channels_first(self.data_format) else -1)
        self._build_kernels(spatial_sizes(self.kernel_size, self.rank, "kernel_size"), channels)
        self.bias = self.parameter("bias", [self.filters]) if self.use_bias else None

    def call(self, inputs: Any) -> Any:
        layout = _layout(self.data_format, self.rank)
        window = {"strides": self.strides, "padding": self.padding.upper(), "dilations": self.dilation_rate}
        return self._finish(self._convolve(inputs, data_format=layout, **window), self.activation, layout)

    def _build_kernels(self, sizes: list[int], channels: int) -> None:
        self.kernel = self.parameter("kernel", [*sizes, channels, self.filters])

    def _convolve(self, x: Tensor, **window: Any) -> Tensor:
        return windows.convolution(x, self.kernel, name=f"Conv{self.rank}D", **window)


class Conv1D(_Convolution):
    rank = 1


class Conv2D(_Convolution):
    rank = 2


class Conv3D(_Convolution):
    rank = 3


class _Transposed(_Convolution):
    def _build_kernels(self, sizes: list[int], channels: int) -> None:
        self.kernel = self.parameter("kernel", [*sizes, self.filters, channels])

    def _convolve(self, x: Tensor, **window: Any) -> Tensor:
        batch, *rest = sizes_of(x)
        is_first, sides = _channels_first(self.data_format), []
        steps = (
            spatial_sizes(values, self.rank, "strides")
            for values in (self.kernel_size, self.strides, self.dilation_rate)
        )
        for side, size, stride, dilation in zip(rest[is_first:], *steps):
            overhang = max((size - 1) * dilation + 1 - stride, 0) if window["padding"] == "VALID" else 0
            sides.append(side * stride + overhang)
        sizes = [batch, self.filters, *sides] if is_first else [batch, *sides, self.filters]
        return windows.conv_transpose(x, self.kernel, sizes, **window)


class Conv2DTranspose(_Transposed):
    rank = 2


class Conv3DTranspose(_Transposed):
    rank = 3


@dataclass(eq=False, kw_only=True)
class SeparableConv2D(Conv2D):
    depth_multiplier: int = 1
    depthwise_initializer: Any = None
    pointwise_initializer: Any = None
    depthwise_regularizer: Any = None
    pointwise_regularizer: Any = None

    def _build_kernels(self, sizes: list[int], channels: int) -> None:
        self.depthwise_kernel = self.parameter(
            "depthwise_kernel", [*sizes, channels, self.depth_multiplier], "depthwise"
        )
        self.pointwise_kernel = self.parameter(
            "pointwise_kernel", [1, 1, channels * self.depth_multiplier, self.filters], "pointwise"
        )

    def _convolve(self, x: Tensor, **window: Any) -> Tensor:
        return windows.separable_conv2d(x, self.depthwise_kernel, self.pointwise_kernel, **window)


@dataclass(eq=False)
class _Pooling(Layer):
    kind: ClassVar[str]
    rank: ClassVar[int]
    pool_size: Any
    strides: Any
    padding: str = "valid"
    data_format: str = "channels_last"

    def call(self, inputs: Any) -> Any:
        size, layout = spatial_sizes(self.pool_size, self.rank, "pool_size"), _layout(self.data_format, self.rank)
        strides = size if self.strides is None else self.strides
        return windows.pool(inputs, size, self.kind, self.padding.upper(), strides=strides, data_format=layout)


MaxPooling1D, MaxPooling2D, MaxPooling3D, AveragePooling1D, AveragePooling2D, AveragePooling3D = (
    type(f"{name}Pooling{rank}D", (_Pooling,), {"kind": kind, "rank": rank})
    for name, kind in (("Max", "MAX"), ("Average", "AVG"))
    for rank in (1, 2, 3)
)


@dataclass(eq=False)
class Flatten(Layer):
    data_format: str = "channels_last"

    def call(self, inputs: Any) -> Any:
        """Channels go last first, so that what follows has the same weights in both layouts."""
        x = move_axis(inputs, 1, -1) if _channels_first(self.data_format) and inputs.shape.rank != 1 else inputs
        return reshape(x, [shape(x)[0], -1 if x.shape.rank is None else math.prod(sizes_of(x)[1:])])


@dataclass(eq=False)
class Dropout(Layer):
    rate: Any = 0.5
    noise_shape: Any = None
    seed: int | None = None

    def call(self, inputs: Any, training: Any = False) -> Any:
        def dropped() -> Tensor:
            return activations.dropout(inputs, noise_shape=self.noise_shape, seed=self.seed, rate=self.rate)

        return _when(training, dropped, lambda: apply("Identity", inputs))


@dataclass(eq=False)
class BatchNormalization(Layer):
    """In training it adds the updates of its moving averages to the collection UPDATE_OPS, for the caller to run."""

    axis: int = -1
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
    fused: bool | None = field(default=None, kw_only=True)

    def build(self, input_shape: Any) -> None:
        size = [known_size(input_shape, self.axis)]
        self.dtype = dtypes.float32 if dtypes.as_dtype(self.dtype).size == 2 else self.dtype
        self.gamma = self.parameter("gamma", size) if self.scale else None
        self.beta = self.parameter("beta", size) if self.center else None
        self.moving_mean = self.parameter("moving_mean", size, trainable=False)
        self.moving_variance = self.parameter("moving_variance", size, trainable=False)

    def call(self, inputs: Any, training: Any = False) -> Any:
        rank = known_rank(inputs, "Batch normalisation")
        axis, moving = normalize_axis(self.axis, rank), [self.moving_mean, self.moving_variance]
        others, x = [other for other in range(rank) if other != axis], cast(inputs, self.dtype)
        mean, variance = _when(training, lambda: normalization.moments(x, others), lambda: [*map(identity, moving)])
        if not isinstance(training, bool | int | None) or training:
            # TensorFlow's fused kernel, which it takes for images, corrects the variance that it averages.
            samples = cast(apply("Size", x) // known_size(x.shape, axis), x.dtype)
            is_corrected = self.fused is not False and rank == 4 and axis in (1, 3)
            averaged = mean, variance * samples / apply("Maximum", samples - 1, 1) if is_corrected else variance
            rate = (1 - self.momentum) * cast(training, x.dtype)
            for variable, value in zip(moving, averaged):
                x.graph.add_to_collection(GraphKeys.UPDATE_OPS, assign_sub(variable, (variable - value) * rate))
        sizes = [-1, *[1] * (rank - axis - 1)]
        vectors = mean, variance, self.beta, self.gamma
        mean, variance, offset, scale = (None if vector is None else reshape(vector, sizes) for vector in vectors)
        return normalization.batch_normalization(inputs, mean, variance, offset, scale, self.epsilon)


def _function(layer: type[Layer]) -> Callable[..., Any]:
    def apply_layer(inputs: Any, *args: Any, **settings: Any) -> Any:
        return layer(*args, **settings)(inputs)

    return apply_layer


dense, conv1d, conv2d, conv3d = map(_function, (Dense, Conv1D, Conv2D, Conv3D))
conv2d_transpose, conv3d_transpose, separable_conv2d = map(
    _function, (Conv2DTranspose, Conv3DTranspose, SeparableConv2D)
)
max_pooling1d, max_pooling2d, max_pooling3d = map(_function, (MaxPooling1D, MaxPooling2D, MaxPooling3D))
average_pooling1d, average_pooling2d, average_pooling3d = map(
    _function, (AveragePooling1D, AveragePooling2D, AveragePooling3D)
)


def flatten(inputs: Any, name: str | None = None, data_format: str = "channels_last") -> Any:
    return Flatten(data_format, name=name)(inputs)


def dropout(
    inputs: Any,
    rate: Any = 0.5,
    noise_shape: Any = None,
    seed: int | None = None,
    training: Any = False,
    name: str | None = None,
) -> Any:
    return Dropout(rate, noise_shape, seed, name=name)(inputs, training)


def batch_normalization(inputs: Any, *args: Any, training: Any = False, **settings: Any) -> Any:
    return BatchNormalization(*args, **settings)(inputs, training)
