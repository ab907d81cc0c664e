"""Layers over one to three spatial axes. Convolutions and pooling share the computations of `tf.layers`."""

import itertools
import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar

from tflower.v1 import layers
from tflower.v1.keras import backend as K
from tflower.v1.keras.engine.declaring import configured
from tflower.v1.keras.engine.layer import Layer
from tflower.v1.keras.layers.core import SpatialDropout
from tflower.v1.nn.windows import spatial_sizes
from tflower.v1.ops.arrays import pad, reshape, stack, transpose
from tflower.v1.ops.products import matmul


@configured
class _Convolution(Layer, layers.Conv2D):
    data_format: Any = None
    kernel_initializer: Any = "glorot_uniform"

    def _prepare(self) -> None:
        self.kernel_size, self.strides = tuple(self._sizes("kernel_size")), tuple(self._sizes("strides"))


@configured
class _Separable(Layer, layers.SeparableConv2D):
    data_format: Any = None
    _: KW_ONLY
    kernel_initializer: Any = "glorot_uniform"  # It has no use, but configurations hold it.


@configured
class _Transposed(Layer, layers.Conv2DTranspose):
    data_format: Any = None
    _: KW_ONLY
    output_padding: Any = None
    dilation_rate: Any = 1

    def _prepare(self) -> None:
        if self.output_padding is not None or set(self._sizes("dilation_rate")) != {1}:
            raise NotImplementedError(f"{self.name}: tflower's transposed layers have no output_padding or dilation")


@configured
class DepthwiseConv2D(Layer):
    kernel_size: Any
    strides: Any = 1
    padding: str = "valid"
    depth_multiplier: int = 1
    data_format: Any = None
    activation: Any = None
    use_bias: bool = True
    depthwise_initializer: Any = "glorot_uniform"
    bias_initializer: Any = "zeros"
    depthwise_regularizer: Any = None
    bias_regularizer: Any = None
    _: KW_ONLY
    depthwise_constraint: Any = None
    bias_constraint: Any = None
    dilation_rate: Any = 1

    def build(self, input_shape: Any) -> None:
        channels = input_shape[1 if self.data_format == "channels_first" else -1]
        sizes = [*spatial_sizes(self.kernel_size, 2, "kernel_size"), channels, self.depth_multiplier]
        self.depthwise_kernel = self._add_parameter("depthwise_kernel", sizes, "depthwise")
        self.bias = self._add_parameter("bias", [channels * self.depth_multiplier]) if self.use_bias else None

    def call(self, inputs: Any) -> Any:
        y = K.depthwise_conv2d(
            inputs, self.depthwise_kernel, self.strides, self.padding, self.data_format, self.dilation_rate
        )
        return self.activation(K.bias_add(y, self.bias, self.data_format) if self.use_bias else y)


@configured
class _Pooling(Layer, layers.MaxPooling2D):
    pool_size: Any = 2
    strides: Any = None
    data_format: Any = None


class _Spatial(Layer):
    rank: ClassVar[int]

    def _axes(self) -> range:
        first = 2 if getattr(self, "data_format", None) == "channels_first" else 1
        return range(first, first + self.rank)

    def _margins(self, amounts: Any) -> list[list[int]]:
        """For each axis of the input, an amount before and one after."""
        is_one = isinstance(amounts, int) or self.rank == 1
        each = dict(zip(self._axes(), [amounts] * self.rank if is_one else amounts, strict=True))
        return [[x, x] if isinstance(x := each.get(axis, 0), int) else list(x) for axis in range(self.rank + 2)]


@configured
class _GlobalMax(_Spatial):
    data_format: Any = None

    def call(self, inputs: Any) -> Any:
        return K.max(inputs, list(self._axes()))


@configured
class _GlobalAverage(_Spatial):
    data_format: Any = None

    def call(self, inputs: Any, mask: Any = None) -> Any:
        if mask is None or self.rank > 1:
            return K.mean(inputs, list(self._axes()))
        (axis,) = self._axes()
        weights = K.expand_dims(K.cast(mask, inputs.dtype), 3 - axis)
        return K.sum(inputs * weights, axis) / K.sum(weights, axis)


@configured
class _ZeroPadding(_Spatial):
    padding: Any = 1
    data_format: Any = None

    def call(self, inputs: Any) -> Any:
        return pad(inputs, self._margins(self.padding))


@configured
class _Cropping(_Spatial):
    cropping: Any = None
    data_format: Any = None

    def call(self, inputs: Any) -> Any:
        amounts = int(self.rank != 2) if self.cropping is None else self.cropping
        return inputs[tuple(slice(before, -after or None) for before, after in self._margins(amounts))]


@configured
class _UpSampling(_Spatial):
    size: Any = 2
    data_format: Any = None
    interpolation: str = "nearest"

    def call(self, inputs: Any) -> Any:
        factors = spatial_sizes(self.size, self.rank, "size")
        if self.interpolation != "nearest":
            return K.resize_images(inputs, factors[0], factors[1], self.data_format, self.interpolation)
        for axis, factor in zip(self._axes(), factors):
            inputs = K.repeat_elements(inputs, factor, axis)
        return inputs


@configured
class _LocallyConnected(_Spatial):
    """A convolution with a kernel of its own at each place."""

    filters: int
    kernel_size: Any
    strides: Any = 1
    padding: str = "valid"
    data_format: Any = None
    activation: Any = None
    use_bias: bool = True
    kernel_initializer: Any = "glorot_uniform"
    bias_initializer: Any = "zeros"
    kernel_regularizer: Any = None
    bias_regularizer: Any = None
    _: KW_ONLY
    kernel_constraint: Any = None
    bias_constraint: Any = None
    implementation: int = 1

    def _prepare(self) -> None:
        if self.implementation != 1:
            raise NotImplementedError(f"{self.name}: tflower's locally connected layers have only implementation=1")
        if self.padding.lower() != "valid":
            raise ValueError(f"{self.name}: the padding must be 'valid', not {self.padding!r}")
        self.kernel_size = tuple(spatial_sizes(self.kernel_size, self.rank, "kernel_size"))
        self.strides = tuple(spatial_sizes(self.strides, self.rank, "strides"))

    def build(self, input_shape: Any) -> None:
        sizes = input_shape.as_list()
        if None in sizes[1:]:
            raise ValueError(f"{self.name}: all sizes but the batch's must be known, and they are {sizes}")
        self._places = [(sizes[x] - k) // step + 1 for x, k, step in zip(self._axes(), self.kernel_size, self.strides)]
        window = math.prod(self.kernel_size) * sizes[1 if self.data_format == "channels_first" else -1]
        self.kernel = self._add_parameter("kernel", [math.prod(self._places), window, self.filters])
        self.bias = self._add_parameter("bias", [*self._places, self.filters]) if self.use_bias else None

    def call(self, inputs: Any) -> Any:
        is_first = self.data_format == "channels_first"
        x, taps = transpose(inputs, [0, *self._axes(), 1]) if is_first else inputs, []
        for offsets in itertools.product(*map(range, self.kernel_size)):
            spans = (
                slice(at, at + (n - 1) * step + 1, step) for at, n, step in zip(offsets, self._places, self.strides)
            )
            taps.append(x[(slice(None), *spans)])
        windows = reshape(stack(taps, -1 if is_first else -2), [-1, *self.kernel.shape.as_list()[:2]])
        y = matmul(transpose(windows, [1, 0, 2]), self.kernel)
        if is_first:
            y = reshape(transpose(y, [1, 2, 0]), [-1, self.filters, *self._places])
        else:
            y = reshape(transpose(y, [1, 0, 2]), [-1, *self._places, self.filters])
        # With the channels first, Keras reshapes the bias and does not transpose it.
        return self.activation(y + reshape(self.bias, y.shape.as_list()[1:]) if self.use_bias else y)


def _by_rank(name: str, base: type[Layer], ranks: tuple[int, ...] = (1, 2, 3), **facts: Any) -> list[Any]:
    """A class for each rank. Keras's own have no `data_format` in one dimension, nor an `interpolation` but in two."""
    classes = []
    for rank in ranks:
        lacking = {"interpolation"} if rank != 2 else set()
        lacking |= (
            {"data_format"} if rank == 1 and base in (_ZeroPadding, _Cropping, _UpSampling, SpatialDropout) else set()
        )
        settings = [setting for setting in base._settings if setting not in lacking]
        members = {"rank": rank, "_settings": settings, "__module__": __name__, **facts}
        classes.append(type(name.format(f"{rank}D"), (base,), members))
    return classes


Conv1D, Conv2D, Conv3D = _by_rank("Conv{}", _Convolution)
Conv2DTranspose, Conv3DTranspose = _by_rank("Conv{}Transpose", _Transposed, (2, 3))
SeparableConv1D, SeparableConv2D = _by_rank("SeparableConv{}", _Separable, (1, 2))
MaxPooling1D, MaxPooling2D, MaxPooling3D = _by_rank("MaxPooling{}", _Pooling)
AveragePooling1D, AveragePooling2D, AveragePooling3D = _by_rank("AveragePooling{}", _Pooling, kind="avg")
GlobalMaxPooling1D, GlobalMaxPooling2D, GlobalMaxPooling3D = _by_rank("GlobalMaxPooling{}", _GlobalMax)
GlobalAveragePooling1D, GlobalAveragePooling2D, GlobalAveragePooling3D = _by_rank(
    "GlobalAveragePooling{}", _GlobalAverage
)
ZeroPadding1D, ZeroPadding2D, ZeroPadding3D = _by_rank("ZeroPadding{}", _ZeroPadding)
Cropping1D, Cropping2D, Cropping3D = _by_rank("Cropping{}", _Cropping)
UpSampling1D, UpSampling2D, UpSampling3D = _by_rank("UpSampling{}", _UpSampling)
SpatialDropout1D, SpatialDropout2D, SpatialDropout3D = _by_rank("SpatialDropout{}", SpatialDropout)
LocallyConnected1D, LocallyConnected2D = _by_rank("LocallyConnected{}", _LocallyConnected, (1, 2))
