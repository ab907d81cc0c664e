"""The backend's activations, convolutions and cross-entropies."""

from typing import Any

from tflower.compiler.frontend.graph import convert_to_tensor, raw
from tflower.runtime import dtypes
from tflower.v1 import image, nn
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.framework.wrapping import sizes_of
from tflower.v1.keras.backend.state import epsilon, image_data_format
from tflower.v1.keras.backend.tensors import clip, ndim, total
from tflower.v1.ops import arrays, sparse
from tflower.v1.ops.elementwise import cast
from tflower.v1.ops.indexing import sequence_mask


def relu(x: Any, alpha: Any = 0.0, max_value: Any = None, threshold: Any = 0) -> Any:
    """Below the threshold the slope is `alpha`."""
    y = x * cast(x > threshold, x.dtype) if threshold else nn.relu(x)
    y = y if max_value is None else clip(y, 0.0, max_value)
    return y - alpha * nn.relu(threshold - x) if alpha else y


def elu(x: Any, alpha: Any = 1.0) -> Any:
    return nn.elu(x) if alpha == 1 else raw.SelectV2(x > 0, x, alpha * nn.elu(x))


def hard_sigmoid(x: Any) -> Any:
    return clip(0.2 * x + 0.5, 0.0, 1.0)


def softmax(x: Any, axis: int = -1) -> Any:
    return nn.softmax(x, axis)


def dropout(x: Any, level: Any, noise_shape: Any = None, seed: Any = None) -> Any:
    return nn.dropout(x, noise_shape=noise_shape, seed=seed, rate=level)


def is_channels_first(data_format: str | None) -> bool:
    return (data_format or image_data_format()) == "channels_first"


def layout(x: Any, data_format: str | None) -> str:
    axes = "DHW"[2 - ndim(x) :]
    return f"NC{axes}" if is_channels_first(data_format) else f"N{axes}C"


def bias_add(x: Any, bias: Any, data_format: str | None = None) -> Any:
    if is_channels_first(data_format) and ndim(x) > 2:
        return x + (
            arrays.reshape(bias, [-1, *[1] * (ndim(x) - 2)]) if ndim(bias) == 1 else arrays.move_axis(bias, -1, 0)
        )
    return x + bias


def convolve(
    x: Any, kernel: Any, strides: Any = 1, padding: str = "valid", data_format: Any = None, dilation_rate: Any = 1
) -> Any:
    if padding == "causal":
        past = [(kernel.shape.as_list()[0] - 1) * dilation_rate, 0]
        x, padding = (
            arrays.pad(x, [[0, 0], [0, 0], past] if is_channels_first(data_format) else [[0, 0], past, [0, 0]]),
            "valid",
        )
    return nn.convolution(x, kernel, padding.upper(), strides, dilation_rate, data_format=layout(x, data_format))


def depthwise_conv2d(
    x: Any,
    depthwise_kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: Any = None,
    dilation_rate: Any = 1,
) -> Any:
    return nn.depthwise_conv2d(
        x, depthwise_kernel, strides, padding.upper(), dilation_rate, None, layout(x, data_format)
    )


def pool(
    x: Any, pool_size: Any, strides: Any = None, padding: str = "valid", data_format: Any = None, pool_mode: str = "max"
) -> Any:
    return nn.pool(
        x, pool_size, pool_mode.upper(), padding.upper(), strides=strides, data_format=layout(x, data_format)
    )


def resize_images(
    x: Any, height_factor: int, width_factor: int, data_format: str, interpolation: str = "nearest"
) -> Any:
    methods = {"nearest": image.resize_nearest_neighbor, "bilinear": image.resize_bilinear}
    if interpolation not in methods:
        raise ValueError(f"interpolation must be 'nearest' or 'bilinear', not {interpolation!r}")
    x = arrays.move_axis(x, 1, -1) if is_channels_first(data_format) else x
    _, height, width, _ = sizes_of(x)
    y = methods[interpolation](x, [height * height_factor, width * width_factor], half_pixel_centers=True)
    return arrays.move_axis(y, -1, 1) if is_channels_first(data_format) else y


def batch_normalization(x: Any, mean: Any, var: Any, beta: Any, gamma: Any, axis: int = -1, epsilon: Any = 1e-3) -> Any:
    """The statistics broadcast against `x`. As in TensorFlow, vectors go along axis 1 of images, if that is `axis`."""
    if ndim(x := convert_to_tensor(x)) == 4 and axis in (1, -3):
        mean, var, beta, gamma = (v if v is None else arrays.reshape(v, [-1, 1, 1]) for v in (mean, var, beta, gamma))
    return nn.batch_normalization(x, mean, var, beta, gamma, epsilon)


def _logits(output: Any, from_logits: bool, activation: str) -> Any:
    """What the activation was applied to, if that can be told: the loss is then computed with no clipping."""
    output = convert_to_tensor(output)
    return output if from_logits else output.op.inputs[0] if output.op.type == activation else None


def _clipped(probabilities: Any) -> Any:
    return clip(probabilities, epsilon(), 1 - epsilon())


def categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> Any:
    if (logits := _logits(output, from_logits, "Softmax")) is not None:
        return nn.softmax_cross_entropy_with_logits_v2(labels=target, logits=logits, axis=axis)
    return -total(target * raw.Log(_clipped(output / total(output, axis, True))), axis)


def sparse_categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> Any:
    if (logits := _logits(output, from_logits, "Softmax")) is None:
        logits = raw.Log(_clipped(output))
    logits = logits if axis == -1 else arrays.move_axis(logits, axis, -1)
    labels = arrays.reshape(cast(target, dtypes.int64), sizes_of(logits)[:-1])
    return nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)


def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Any:
    if (logits := _logits(output, from_logits, "Sigmoid")) is not None:
        return nn.sigmoid_cross_entropy_with_logits(labels=target, logits=logits)
    output = _clipped(output)
    return -(target * raw.Log(output + epsilon()) + (1 - target) * raw.Log(1 - output + epsilon()))


def ctc_label_dense_to_sparse(labels: Any, label_lengths: Any) -> SparseTensor:
    places = raw.Where(sequence_mask(label_lengths, arrays.shape(labels)[1]))
    return SparseTensor(places, raw.GatherNd(labels, places), arrays.shape(labels, out_type=dtypes.int64))


def _by_time(probabilities: Any) -> Any:
    return raw.Log(arrays.transpose(probabilities, [1, 0, 2]) + epsilon())


def ctc_batch_cost(y_true: Any, y_pred: Any, input_length: Any, label_length: Any) -> Any:
    frames, counts = (cast(arrays.reshape(x, [-1]), dtypes.int32) for x in (input_length, label_length))
    labels = ctc_label_dense_to_sparse(cast(y_true, dtypes.int32), counts)
    return arrays.expand_dims(nn.ctc_loss(labels, _by_time(y_pred), frames), 1)


def ctc_decode(y_pred: Any, input_length: Any, greedy: bool = True, beam_width: int = 100, top_paths: int = 1) -> Any:
    """The paths, padded with -1, and the logarithms of their probabilities."""
    given = _by_time(y_pred), cast(input_length, dtypes.int32)
    paths, scores = (
        nn.ctc_greedy_decoder(*given) if greedy else nn.ctc_beam_search_decoder(*given, beam_width, top_paths)
    )
    return [sparse.to_dense(path, -1) for path in paths], scores


def _padded(x: Any, padding: Any, data_format: str | None) -> Any:
    return arrays.pad(x, [(0, 0), (0, 0), *padding] if is_channels_first(data_format) else [(0, 0), *padding, (0, 0)])


def temporal_padding(x: Any, padding: Any = (1, 1)) -> Any:
    return _padded(x, [padding], "channels_last")


def spatial_2d_padding(x: Any, padding: Any = ((1, 1),) * 2, data_format: str | None = None) -> Any:
    return _padded(x, padding, data_format)


def spatial_3d_padding(x: Any, padding: Any = ((1, 1),) * 3, data_format: str | None = None) -> Any:
    return _padded(x, padding, data_format)


def separable_conv2d(x: Any, depthwise_kernel: Any, pointwise_kernel: Any, *args: Any, **window: Any) -> Any:
    """Takes the further arguments of `depthwise_conv2d`."""
    data_format = args[2] if len(args) > 2 else window.get("data_format")
    return convolve(depthwise_conv2d(x, depthwise_kernel, *args, **window), pointwise_kernel, data_format=data_format)


def conv2d_transpose(
    x: Any, kernel: Any, output_shape: Any, strides: Any = 1, padding: str = "valid", data_format: Any = None
) -> Any:
    sizes = [arrays.shape(x)[0], *output_shape[1:]] if output_shape[0] is None else output_shape
    return nn.conv2d_transpose(
        x,
        kernel,
        sizes,
        list(strides) if isinstance(strides, tuple) else strides,
        padding.upper(),
        layout(x, data_format),
    )
