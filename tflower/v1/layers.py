"""`tf.layers`: each layer is a class that makes its variables on first use, and a function that applies a new one."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

from tflower.compiler.frontend.graph import Tensor
from tflower.v1.framework.wrapping import apply, sizes_of
from tflower.v1.nn import activations, pooling
from tflower.v1.nn.batch_norm import BatchNormalization, when_training
from tflower.v1.nn.by_name import as_activation
from tflower.v1.nn.convolutions import conv_transpose, convolution, separable
from tflower.v1.nn.layer import InputSpec, Layer, known_size
from tflower.v1.nn.windows import spatial_sizes
from tflower.v1.ops.arrays import move_axis, reshape, shape
from tflower.v1.ops.products import matmul, tensordot
from tflower.v1.state import initializers

__all__ = [
    "AveragePooling1D", "AveragePooling2D", "AveragePooling3D", "BatchNormalization", "Conv1D", "Conv2D",
    "Conv2DTranspose", "Conv3D", "Conv3DTranspose", "Dense", "Dropout", "Flatten", "InputSpec", "Layer", "MaxPooling1D",
    "MaxPooling2D", "MaxPooling3D", "SeparableConv1D", "SeparableConv2D", "average_pooling1d", "average_pooling2d",
    "average_pooling3d", "batch_normalization", "conv1d", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose",
    "dense", "dropout", "flatten", "max_pooling1d", "max_pooling2d", "max_pooling3d", "separable_conv1d",
    "separable_conv2d",
]  # fmt: skip

_ZEROS = initializers.zeros()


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
        return as_activation(activation)(x) if activation else x


@dataclass(eq=False)
class Dense(_Affine):
    units: int
    activation: Any = None
    use_bias: bool = True
    kernel_initializer: Any = None
    bias_initializer: Any = _ZEROS

    def __post_init__(self) -> None:
        self.units = int(self.units)

    def build(self, input_shape: Any) -> None:
        self.kernel = self._add_parameter("kernel", [known_size(input_shape.with_rank_at_least(2), -1), self.units])
        self.bias = self._add_parameter("bias", [self.units]) if self.use_bias else None

    def call(self, inputs: Any) -> Any:
        product = matmul(inputs, self.kernel) if inputs.shape.rank == 2 else tensordot(inputs, self.kernel, 1)
        return self._finish(product, self.activation)


@dataclass(eq=False)
class _Convolution(_Affine):
    """Its kinds take their further arguments in different orders, so each declares them itself."""

    rank: ClassVar[int]
    filters: int
    kernel_size: Any
    strides: Any = 1
    padding: str = "valid"
    data_format: str = "channels_last"

    def __post_init__(self) -> None:
        self.filters = int(self.filters)

    def _channels(self, input_shape: Any) -> int:
        return known_size(input_shape.with_rank(self.rank + 2), 1 if _channels_first(self.data_format) else -1)

    def _sizes(self, setting: str) -> list[int]:
        return spatial_sizes(getattr(self, setting), self.rank, setting)

    def _window(self) -> dict[str, Any]:
        layout = _layout(self.data_format, self.rank)
        return {"strides": self._sizes("strides"), "padding": self.padding.upper(), "data_format": layout}


@dataclass(eq=False)
class _Forward(_Convolution):
    dilation_rate: Any = 1
    activation: Any = None
    use_bias: bool = True
    kernel_initializer: Any = None
    bias_initializer: Any = _ZEROS

    def build(self, input_shape: Any) -> None:
        sizes = [*self._sizes("kernel_size"), self._channels(input_shape), self.filters]
        self.kernel = self._add_parameter("kernel", sizes)
        self.bias = self._add_parameter("bias", [self.filters]) if self.use_bias else None

    def call(self, inputs: Any) -> Any:
        window = self._window()
        if self.rank == 1 and window["padding"] == "CAUSAL":
            past = [(self._sizes("kernel_size")[0] - 1) * self._sizes("dilation_rate")[0], 0]
            window["padding"] = [[0, 0], [0, 0], past] if _channels_first(self.data_format) else [[0, 0], past, [0, 0]]
        y = convolution(inputs, self.kernel, dilations=self.dilation_rate, name=f"Conv{self.rank}D", **window)
        return self._finish(y, self.activation, window["data_format"])


@dataclass(eq=False)
class _Transposed(_Convolution):
    activation: Any = None
    use_bias: bool = True
    kernel_initializer: Any = None
    bias_initializer: Any = _ZEROS

    def build(self, input_shape: Any) -> None:
        sizes = [*self._sizes("kernel_size"), self.filters, self._channels(input_shape)]
        self.kernel = self._add_parameter("kernel", sizes)
        self.bias = self._add_parameter("bias", [self.filters]) if self.use_bias else None

    def call(self, inputs: Any) -> Any:
        window, is_first = self._window(), _channels_first(self.data_format)
        batch, *rest = sizes_of(inputs)
        sides = [
            side * stride + (max(size - stride, 0) if window["padding"] == "VALID" else 0)
            for side, size, stride in zip(rest[1:] if is_first else rest, self._sizes("kernel_size"), window["strides"])
        ]
        sizes = [batch, self.filters, *sides] if is_first else [batch, *sides, self.filters]
        y = conv_transpose(inputs, self.kernel, sizes, **window)
        return self._finish(y, self.activation, window["data_format"])


@dataclass(eq=False)
class _Separable(_Convolution):
    dilation_rate: Any = 1
    depth_multiplier: int = 1
    activation: Any = None
    use_bias: bool = True
    depthwise_initializer: Any = None
    pointwise_initializer: Any = None
    bias_initializer: Any = _ZEROS
    _: KW_ONLY
    depthwise_regularizer: Any = None
    pointwise_regularizer: Any = None
    depthwise_constraint: Any = None
    pointwise_constraint: Any = None

    def build(self, input_shape: Any) -> None:
        channels, copies = self._channels(input_shape), self.depth_multiplier
        each, across = [*self._sizes("kernel_size"), channels, copies], [channels * copies, self.filters]
        self.depthwise_kernel = self._add_parameter("depthwise_kernel", each, "depthwise")
        self.pointwise_kernel = self._add_parameter("pointwise_kernel", [1] * self.rank + across, "pointwise")
        self.bias = self._add_parameter("bias", [self.filters]) if self.use_bias else None

    def call(self, inputs: Any) -> Any:
        window, kernels = self._window(), (self.depthwise_kernel, self.pointwise_kernel)
        y = separable(self.rank, inputs, *kernels, dilations=self.dilation_rate, **window)
        return self._finish(y, self.activation, window["data_format"])


class Conv1D(_Forward):
    rank = 1


class Conv2D(_Forward):
    rank = 2


class Conv3D(_Forward):
    rank = 3


class Conv2DTranspose(_Transposed):
    rank = 2


class Conv3DTranspose(_Transposed):
    rank = 3


class SeparableConv1D(_Separable):
    rank = 1


class SeparableConv2D(_Separable):
    rank = 2


@dataclass(eq=False)
class _Pooling(Layer):
    kind: ClassVar[str]
    rank: ClassVar[int]
    pool_size: Any
    strides: Any
    padding: str = "valid"
    data_format: str = "channels_last"

    def call(self, inputs: Any) -> Any:
        window, layout = spatial_sizes(self.pool_size, self.rank, "pool_size"), _layout(self.data_format, self.rank)
        strides = window if self.strides is None else self.strides
        pool = getattr(pooling, f"{self.kind}_pool{self.rank}d")
        return pool(inputs, window, spatial_sizes(strides, self.rank, "strides"), self.padding.upper(), layout)


class MaxPooling1D(_Pooling):
    kind, rank = "max", 1


class MaxPooling2D(_Pooling):
    kind, rank = "max", 2


class MaxPooling3D(_Pooling):
    kind, rank = "max", 3


class AveragePooling1D(_Pooling):
    kind, rank = "avg", 1


class AveragePooling2D(_Pooling):
    kind, rank = "avg", 2


class AveragePooling3D(_Pooling):
    kind, rank = "avg", 3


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

        return when_training(training, dropped, lambda: apply("Identity", inputs))


def _function(layer: type[Layer]) -> Callable[..., Any]:
    """Unlike a layer object, the function takes its name for its scope just as it is."""

    def apply_layer(inputs: Any, *args: Any, name: str | None = None, **settings: Any) -> Any:
        return layer(*args, name=name, _scope=name, **settings)(inputs)

    return apply_layer


dense = _function(Dense)
conv1d, conv2d, conv3d = map(_function, (Conv1D, Conv2D, Conv3D))
conv2d_transpose, conv3d_transpose = map(_function, (Conv2DTranspose, Conv3DTranspose))
separable_conv1d, separable_conv2d = map(_function, (SeparableConv1D, SeparableConv2D))
max_pooling1d, max_pooling2d, max_pooling3d = map(_function, (MaxPooling1D, MaxPooling2D, MaxPooling3D))
average_pooling1d, average_pooling2d = map(_function, (AveragePooling1D, AveragePooling2D))
average_pooling3d = _function(AveragePooling3D)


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


def batch_normalization(inputs: Any, *args: Any, training: Any = False, name: Any = None, **settings: Any) -> Any:
    return BatchNormalization(*args, name=name, _scope=name, **settings)(inputs, training)
