"""Convolution: plain, atrous, transposed, depthwise and separable."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, name_scope
from tflower.v1.framework.wrapping import apply, either, known_rank, with_synonyms, wrap
from tflower.v1.nn.windows import Space, padding_attributes


def _convolve(
    rank: int, x: Any, filter: Any, strides: Any, padding: Any, format: Any, dilations: Any, name: str
) -> Tensor:
    space = Space(rank, format)
    with name_scope(name, values=[x, filter]) as scope:
        x = convert_to_tensor(x, name="input")
        filter = space.enter_filter(convert_to_tensor(filter, x.dtype, "filter"))
        attrs = space.attributes(strides, padding, dilations=dilations)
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
        space = Space(known_rank(filters, "A transposed convolution") - 2, data_format)
        attrs = space.attributes(strides, padding, dilations=dilations)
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


conv2d_transpose, conv3d_transpose = _transposed("conv2d_transpose"), _transposed("conv3d_transpose")


def conv1d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    name = name or "conv1d_transpose"
    return conv_transpose(input, filters, output_shape, strides, padding, data_format, dilations, name)


def atrous_conv2d_transpose(
    value: Any, filters: Any, output_shape: Any, rate: int, padding: Any, name: str | None = None
) -> Tensor:
    return conv_transpose(value, filters, output_shape, 1, padding, None, rate, name or "atrous_conv2d_transpose")


_padded = partial(wrap, spelt_out={"padding": padding_attributes})
_backprop = partial(_padded, use_cudnn_on_gpu=True, data_format="NHWC", dilations=None)
_depthwise = partial(_padded, data_format="NHWC", dilations=None)
conv2d_backprop_input = with_synonyms(filters="filter")(
    _backprop("Conv2DBackpropInput", "input_sizes filter out_backprop strides padding")
)
conv2d_backprop_filter = _backprop("Conv2DBackpropFilter", "input filter_sizes out_backprop strides padding")
conv3d_backprop_filter = wrap(
    "Conv3DBackpropFilterV2", "input filter_sizes out_backprop strides padding", data_format="NDHWC", dilations=None
)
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
    attrs = Space(2, data_format).attributes(strides, padding, dilations=either(rate=rate, dilations=dilations))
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
    rates = either(rate=rate, dilations=dilations)
    return separable(2, input, depthwise_filter, pointwise_filter, strides, padding, data_format, rates, name)


def separable(
    rank: int,
    x: Any,
    depthwise: Any,
    pointwise: Any,
    strides: Any,
    padding: Any,
    data_format: str | None,
    dilations: Any,
    name: str | None = None,
) -> Tensor:
    space = Space(rank, data_format)
    with name_scope(name, f"separable_conv{rank}d", [x, depthwise, pointwise]) as scope:
        attrs = space.attributes(strides, padding, dilations=dilations)
        x = space.run("DepthwiseConv2dNative", "depthwise", space.enter(x), space.enter_filter(depthwise), **attrs)
        return _convolve(rank, x, pointwise, 1, "VALID", data_format, None, scope)
