"""Convolution and pooling, with the many ways that TensorFlow lets their windows be spelt."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tflower.compiler.graph import Tensor, build, convert_to_tensor, name_scope
from tflower.runtime import dtypes
from tflower.v1.arrays import (
    batch_to_space_nd,
    concat,
    expand_dims,
    move_axis,
    required_space_to_batch_paddings,
    shape,
    space_to_batch_nd,
    squeeze,
)
from tflower.v1.wrapping import apply, either, known_rank, wrap

_FORMATS = {1: ("NWC", "NCW"), 2: ("NHWC", "NCHW"), 3: ("NDHWC", "NCDHW")}


def spatial_sizes(values: Any, rank: int, what: str) -> list[int]:
    """One number for each spatial axis, from that or from a single one."""
    sizes = [int(size) for size in np.ravel(1 if values is None else values)]
    if len(sizes) not in (1, rank):
        raise ValueError(f"`{what}` must be an integer or {rank} of them, but is {values!r}")
    return sizes * (rank // len(sizes))


class _Space:
    """The spatial axes of an op. TensorFlow has no ops for one axis, so it becomes the width of a single row."""

    def __init__(self, rank: int, data_format: str | None) -> None:
        if rank not in _FORMATS:
            raise ValueError(f"There must be 1, 2 or 3 spatial dimensions, but there are {rank}")
        names = (*_FORMATS[rank], *_FORMATS[max(rank, 2)])
        if data_format is not None and data_format not in names:
            raise ValueError(f"`data_format` must be {names[0]} or {names[1]}, but is {data_format!r}")
        self.rank, self.channels_first = rank, data_format in names[1::2]
        self.data_format = names[2 + self.channels_first]
        self._row = [1 + self.channels_first] if rank == 1 else []

    def each_axis(self, values: Any, what: str) -> list[int]:
        """Strides, dilations or a window's sizes, with entries for the batch and the channels too."""
        sizes = np.ravel(1 if values is None else values).tolist()
        if len(sizes) != self.rank + 2:
            inner = spatial_sizes(values, self.rank, what)
            sizes = [1, 1, *inner] if self.channels_first else [1, *inner, 1]
        return self._with_row(sizes, 1)

    def _with_row(self, entries: list[Any], neutral: Any) -> list[Any]:
        return [*entries[: self._row[0]], neutral, *entries[self._row[0] :]] if self._row else entries

    def attributes(self, strides: Any, padding: Any) -> dict[str, Any]:
        attrs = {"strides": self.each_axis(strides, "strides"), "data_format": self.data_format}
        if isinstance(padding, list | tuple):
            flat = [size for pair in self._with_row(list(padding), (0, 0)) for size in pair]
            return {**attrs, "padding": "EXPLICIT", "explicit_paddings": flat}
        if padding not in ("SAME", "VALID"):
            raise ValueError(f"`padding` must be 'SAME', 'VALID' or a pair for each axis, but is {padding!r}")
        return {**attrs, "padding": padding}

    def enter(self, x: Any) -> Any:
        return expand_dims(x, self._row[0]) if self._row else x

    def enter_filter(self, filter: Any) -> Any:
        return expand_dims(filter, 0) if self._row else filter

    def enter_sizes(self, sizes: Any) -> Any:
        sizes = convert_to_tensor(sizes, dtypes.int32, "output_shape")
        return concat([sizes[: self._row[0]], [1], sizes[self._row[0] :]], 0) if self._row else sizes

    def run(self, op_type: str, name: str, *inputs: Any, **attrs: Any) -> Tensor:
        if self._row:
            return squeeze(apply(op_type, *inputs, **attrs), self._row, name)
        return apply(op_type, *inputs, name=name, **attrs)


def _convolve(
    rank: int, x: Any, filter: Any, strides: Any, padding: Any, format: Any, dilations: Any, name: str
) -> Tensor:
    space = _Space(rank, format)
    with name_scope(name, values=[x, filter]) as scope:
        x = convert_to_tensor(x, name="input")
        filter = space.enter_filter(convert_to_tensor(filter, x.dtype, "filter"))
        attrs = {**space.attributes(strides, padding), "dilations": space.each_axis(dilations, "dilations")}
        return space.run("Conv3D" if rank == 3 else "Conv2D", scope, space.enter(x), filter, **attrs)


def conv1d(
    value: Any = None,
    filters: Any = None,
    stride: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: Any = None,
    data_format: str | None = None,
    name: str | None = None,
    input: Any = None,
    dilations: Any = None,
) -> Tensor:
    return _convolve(
        1, either(value=value, input=input), filters, stride, padding, data_format, dilations, name or "conv1d"
    )


def conv2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: Any = True,
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    return _convolve(
        2, input, either(filter=filter, filters=filters), strides, padding, data_format, dilations, name or "Conv2D"
    )


def conv3d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str | None = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    return _convolve(
        3, input, either(filter=filter, filters=filters), strides, padding, data_format, dilations, name or "Conv3D"
    )


def convolution(
    input: Any,
    filter: Any = None,
    padding: Any = "VALID",
    strides: Any = None,
    dilation_rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """In as many dimensions as the filter has."""
    x = convert_to_tensor(input, name="input")
    filter = convert_to_tensor(either(filter=filter, filters=filters), x.dtype, "filter")
    rank, rates = known_rank(filter, "tf.nn.convolution") - 2, either(dilation_rate=dilation_rate, dilations=dilations)
    return _convolve(rank, x, filter, strides, padding, data_format, rates, name or "convolution")


def atrous_conv2d(value: Any, filters: Any, rate: int, padding: Any, name: str | None = None) -> Tensor:
    return _convolve(2, value, filters, 1, padding, None, rate, name or "convolution")


def conv_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The gradient of a convolution whose input has `output_shape`."""
    with name_scope(name, "conv_transpose", [input, filters, output_shape]) as scope:
        x = convert_to_tensor(input, name="input")
        filters = convert_to_tensor(filters, x.dtype, "filter")
        space = _Space(known_rank(filters, "A transposed convolution") - 2, data_format)
        attrs = {**space.attributes(strides, padding), "dilations": space.each_axis(dilations, "dilations")}
        operands = space.enter_sizes(output_shape), space.enter_filter(filters), space.enter(x)
        return space.run(
            "Conv3DBackpropInputV2" if space.rank == 3 else "Conv2DBackpropInput", scope, *operands, **attrs
        )


def _transposed(default_name: str) -> Callable[..., Tensor]:
    def transposed(
        value: Any = None,
        filter: Any = None,
        output_shape: Any = None,
        strides: Any = None,
        padding: Any = "SAME",
        data_format: str | None = None,
        name: str | None = None,
        input: Any = None,
        filters: Any = None,
        dilations: Any = None,
    ) -> Tensor:
        operands = either(value=value, input=input), either(filter=filter, filters=filters), output_shape
        return conv_transpose(*operands, strides, padding, data_format, dilations, name or default_name)

    return transposed


conv1d_transpose, conv2d_transpose, conv3d_transpose = (_transposed(f"conv{rank}d_transpose") for rank in (1, 2, 3))


def atrous_conv2d_transpose(
    value: Any, filters: Any, output_shape: Any, rate: int, padding: Any, name: str | None = None
) -> Tensor:
    return conv_transpose(value, filters, output_shape, 1, padding, None, rate, name or "atrous_conv2d_transpose")


_backprop = partial(wrap, use_cudnn_on_gpu=True, data_format="NHWC", dilations=None)
_depthwise = partial(wrap, data_format="NHWC", dilations=None)
conv2d_backprop_input = _backprop("Conv2DBackpropInput", "input_sizes filter out_backprop strides padding")
conv2d_backprop_filter = _backprop("Conv2DBackpropFilter", "input filter_sizes out_backprop strides padding")
depthwise_conv2d_native = _depthwise("DepthwiseConv2dNative", "input filter strides padding")
depthwise_conv2d_native_backprop_input = _depthwise(
    "DepthwiseConv2dNativeBackpropInput", "input_sizes filter out_backprop strides padding"
)
depthwise_conv2d_native_backprop_filter = _depthwise(
    "DepthwiseConv2dNativeBackpropFilter", "input filter_sizes out_backprop strides padding"
)


def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    space = _Space(2, data_format)
    attrs = {
        **space.attributes(strides, padding),
        "dilations": space.each_axis(either(rate=rate, dilations=dilations), "rate"),
    }
    return apply("DepthwiseConv2dNative", input, filter, name=name or "depthwise", **attrs)


def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    with name_scope(name, "separable_conv2d", [input, depthwise_filter, pointwise_filter]) as scope:
        filtered = depthwise_conv2d(input, depthwise_filter, strides, padding, rate, None, data_format, dilations)
        return conv2d(filtered, pointwise_filter, 1, "VALID", data_format=data_format, name=scope)


def _pooling(kind: str, rank: int | None) -> Callable[..., Tensor]:
    """Without a `rank`, the input's decides."""

    def pooling(
        value: Any = None,
        ksize: Any = None,
        strides: Any = None,
        padding: Any = None,
        data_format: str | None = None,
        name: str | None = None,
        input: Any = None,
    ) -> Tensor:
        x = convert_to_tensor(either(value=value, input=input), name="input")
        space = _Space(rank or known_rank(x, "Pooling") - 2, data_format)
        op_type = f"{kind}Pool3D" if space.rank == 3 else f"{kind}Pool"
        with name_scope(name, op_type, [x]) as scope:
            attrs = {**space.attributes(strides, padding), "ksize": space.each_axis(ksize, "ksize")}
            return space.run(op_type, scope, space.enter(x), **attrs)

    return pooling


max_pool_v2, max_pool1d, max_pool2d, max_pool3d = (_pooling("Max", rank) for rank in (None, 1, 2, 3))
avg_pool_v2, avg_pool1d, avg_pool2d, avg_pool3d = (_pooling("Avg", rank) for rank in (None, 1, 2, 3))


def pool(
    input: Any,
    window_shape: Any,
    pooling_type: str,
    padding: str,
    dilation_rate: Any = None,
    strides: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    if pooling_type not in ("MAX", "AVG"):
        raise ValueError(f"`pooling_type` must be 'MAX' or 'AVG', but is {pooling_type!r}")
    space = _Space(len(window_shape), data_format)
    plain = partial(_pooling(pooling_type.title(), space.rank), ksize=window_shape, strides=strides, padding=padding)
    rates = spatial_sizes(either(dilation_rate=dilation_rate, dilations=dilations), space.rank, "dilation_rate")
    with name_scope(name, f"{pooling_type.lower()}_pool", [input]) as scope:
        if set(rates) == {1}:
            return plain(input, data_format=data_format, name=scope)
        if padding != "VALID" or set(space.each_axis(strides, "strides")) != {1}:
            raise ValueError("Dilated pooling needs VALID padding and strides of 1")
        x = convert_to_tensor(input, name="input")
        x = move_axis(x, 1, -1) if space.channels_first else x
        paddings, crops = required_space_to_batch_paddings(shape(x)[1:-1], rates)
        y: Tensor = batch_to_space_nd(plain(space_to_batch_nd(x, rates, paddings)), rates, crops)
        return move_axis(y, -1, 1) if space.channels_first else y


def max_pool_with_argmax(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    Targmax: Any = None,
    name: str | None = None,
    output_dtype: Any = None,
    include_batch_in_index: bool = False,
) -> Any:
    space = _Space(2, data_format)
    if space.channels_first:
        raise ValueError("max_pool_with_argmax takes only the data_format NHWC")
    return build(
        "MaxPoolWithArgmax",
        input,
        ksize=space.each_axis(ksize, "ksize"),
        strides=space.each_axis(strides, "strides"),
        padding=padding,
        Targmax=either(Targmax=Targmax, output_dtype=output_dtype),
        include_batch_in_index=include_batch_in_index,
        name=name,
    )


def dilation2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    filter, rates = either(filter=filter, filters=filters), either(rates=rates, dilations=dilations)
    return apply("Dilation2D", input, filter, strides=strides, rates=rates, padding=padding, name=name)


def erosion2d(value: Any, kernel: Any, strides: Any, rates: Any, padding: str, name: str | None = None) -> Tensor:
    with name_scope(name, "erosion2d", [value, kernel]) as scope:
        dilated = dilation2d(apply("Neg", value), apply("ReverseV2", kernel, [0, 1]), strides, rates, padding)
        return apply("Neg", dilated, name=scope)


fractional_max_pool, fractional_avg_pool = (
    wrap(op_type, "value pooling_ratio", pseudo_random=False, overlapping=False, deterministic=False, seed=0, seed2=0)
    for op_type in ("FractionalMaxPool", "FractionalAvgPool")
)
