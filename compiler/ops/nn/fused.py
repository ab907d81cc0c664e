"""The ops that Grappler and TensorFlow.js's converter leave in a graph. They are taken apart: tflower fuses itself."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.array.pads import mirror_pad
from tflower.compiler.ops.common.layouts import Ints, per_channel
from tflower.compiler.ops.common.lowering import lower_op
from tflower.compiler.ops.common.table import OPS, op
from tflower.compiler.ops.image.resizing import resize_bilinear
from tflower.compiler.ops.linalg.products import batch_matmul, matmul
from tflower.compiler.ops.nn import activations
from tflower.compiler.ops.nn.convolution import convolution, depthwise_convolution
from tflower.compiler.ops.nn.normalization import batch_norm_v3, normalize
from tflower.compiler.ops.text.hashing import fast_hash_bucket
from tflower.compiler.ops.text.number_printing import as_string
from tflower.runtime import dtypes
from tflower.runtime.errors import UnimplementedError

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "Relu": activations.relu,
    "Relu6": activations.relu6,
    "Elu": activations.elu,
    "Tanh": core.tanh,
    "Sigmoid": core.logistic,
    "GeluExact": lambda x: x * 0.5 * (1 + core.erf(x * math.sqrt(0.5))),
    "GeluApproximate": lambda x: x * 0.5 * (1 + core.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))),
    "_FusedHardSwish": lambda x: x * activations.relu6(x + 3) / 6,
    "_MklSwish": lambda x: x * core.logistic(x),
    "_MklFusedMish": lambda x: x * core.tanh(activations.softplus(x)),
    "Identity": lambda x: x,
    "NoOp": lambda x: x,
}
_OPERANDS = {"BiasAdd": 1, "Add": 1, "Mul": 1, "Prelu": 1, "FusedBatchNorm": 4}


def activate(x: Value, name: str, alpha: float = 0.2) -> Value:
    """One of the `fused_ops` that take no operand."""
    if name == "LeakyRelu":
        return activations.leaky_relu(x, alpha=alpha)
    if name not in _ACTIVATIONS:
        raise UnimplementedError(f"'{name}' is not known as one of the fused_ops")
    return _ACTIVATIONS[name](x)


@op("Prelu", "x: T, alpha: T -> y: T")
def prelu(x: Value, slopes: Value) -> Value:
    """TensorFlow.js's converter writes it."""
    return core.select(x < 0, x * slopes, x)


op("_MklSwish", "features: T -> activations: T", defaults={"T": dtypes.float32})(_ACTIVATIONS["_MklSwish"])
op("_MklFusedMish", "features: T -> activations: T")(_ACTIVATIONS["_MklFusedMish"])


def _followed_by(
    x: Value, names: Sequence[str], extras: list[Value], epsilon: float, alpha: float, data_format: str = "NHWC"
) -> Value:
    needed = sum(_OPERANDS.get(name, 0) for name in names)
    core.require(len(extras) == needed, "{} need {} operands, not {}", " and ".join(names), needed, len(extras))
    rest = iter(extras)
    for name in names:
        if name == "BiasAdd":
            x = activations.bias_add(x, next(rest), data_format=data_format)
        elif name == "Add":
            x += next(rest)
        elif name == "FusedBatchNorm":
            x = normalize(x, next(rest), next(rest), next(rest), next(rest), epsilon, data_format)
        elif name == "Mul":
            x *= next(rest)
        elif name == "Prelu":
            x = prelu(x, next(rest))
        else:
            x = activate(x, name, alpha)
    return x


@op("_FusedMatMul _MklNativeFusedMatMul", "a: T, b: T, args: num_args * T -> product: T", ranks=(2, 2))
def fused_matmul(
    a: Value,
    b: Value,
    extras: list[Value],
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    fused_ops: Sequence[str] = (),
    epsilon: float = 0.0001,
    leakyrelu_alpha: float = 0.2,
) -> Value:
    product = matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    return _followed_by(product, fused_ops, extras, epsilon, leakyrelu_alpha)


def _define_convolution(name: str, convolve: Callable[..., Value], layout: str) -> None:
    rank = len(layout)
    signature = "input: T, filter: T, args: num_args * T -> output: T"

    @op(name, signature, ranks=(rank, rank), defaults={"dilations": (1,) * rank})
    def lower(
        x: Value,
        filter: Value,
        extras: list[Value],
        *,
        strides: Ints,
        padding: str,
        dilations: Ints,
        data_format: str = layout,
        explicit_paddings: Ints = (),
        padding_list: Ints = (),
        fused_ops: Sequence[str] = (),
        epsilon: float = 0.0001,
        leakyrelu_alpha: float = 0.2,
    ) -> Value:
        if any(padding_list):
            raise UnimplementedError("A fused convolution cannot take a padding_list")
        spacing = {"strides": strides, "dilations": dilations, "explicit_paddings": explicit_paddings}
        y = convolve(x, filter, padding=padding, data_format=data_format, **spacing)
        return _followed_by(y, fused_ops, extras, epsilon, leakyrelu_alpha, data_format)


_define_convolution("_FusedConv2D _MklNativeFusedConv2D", convolution, "NHWC")
_define_convolution("_FusedConv3D _MklNativeFusedConv3D", convolution, "NDHWC")
_define_convolution("_FusedDepthwiseConv2dNative _MklNativeFusedDepthwiseConv2dNative", depthwise_convolution, "NHWC")
_define_convolution("FusedDepthwiseConv2dNative", depthwise_convolution, "NHWC")


@op("FusedPadConv2D", "input: T, paddings: int32, filter: T -> output: T", ranks=(4, 2, 4))
def pad_and_convolve(x: Value, paddings: Value, filter: Value, *, mode: str, strides: Ints, padding: str) -> Value:
    return convolution(mirror_pad(x, paddings, mode=mode), filter, strides=strides, padding=padding)


@op("FusedResizeAndPadConv2D", "input: T, size: int32, paddings: int32, filter: T -> output: T", ranks=(4, 1, 2, 4))
def resize_pad_and_convolve(
    x: Value, size: Value, *rest: Value, mode: str, strides: Ints, padding: str, resize_align_corners: bool = False
) -> Value:
    resized = core.convert(resize_bilinear(x, size, align_corners=resize_align_corners), x.dtype)
    return pad_and_convolve(resized, *rest, mode=mode, strides=strides, padding=padding)


@op("_MklFusedBatchMatMulV2", "x: T, y: T, args: num_args * T -> output: T")
def fused_batch_matmul(
    x: Value,
    y: Value,
    extras: list[Value],
    *,
    adj_x: bool = False,
    adj_y: bool = False,
    fused_ops: Sequence[str] = (),
    leakyrelu_alpha: float = 0.2,
) -> Value:
    return _followed_by(batch_matmul(x, y, adj_x=adj_x, adj_y=adj_y), fused_ops, extras, 0.0, leakyrelu_alpha)


@op(
    "_FusedBatchNormEx _MklNativeFusedBatchNormEx",
    "x: T, scale: U, offset: U, mean: U, variance: U, side_input: num_side_inputs * T"
    " -> y: T, batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U, reserve_space_3: U",
    ranks=(None, 1, 1, 1, 1),
    defaults={"num_side_inputs": 0},
)
def fused_batch_norm(
    *operands: Any,
    activation_mode: str = "Identity",
    epsilon: float = 0.0001,
    exponential_avg_factor: float = 1.0,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> list[Value]:
    how = {"exponential_avg_factor": exponential_avg_factor, "data_format": data_format, "is_training": is_training}
    y, *statistics = batch_norm_v3(*operands[:5], epsilon=epsilon, **how)
    return [activate(sum(operands[5], y), activation_mode), *statistics]


def _standardized(x: Value, axes: Sequence[int], channels: int, scale: Value, offset: Value, epsilon: float) -> Value:
    wide, count = core.widen(x), core.product(x.shape[axis] for axis in axes)

    def mean(y: Value) -> Value:
        return core.reduce(y, "sum", axes, keep_dims=True) / core.scalar(count, y.dtype)

    def along(vector: Value) -> Value:
        return per_channel(core.conform(core.flatten(core.widen(vector)), [x.shape[channels]]), x, channels)

    centered = wide - mean(wide)
    y = centered / core.sqrt(mean(centered * centered) + epsilon) * along(scale) + along(offset)
    return core.convert(y, x.dtype)


@op("_MklLayerNorm", "x: T, scale: T, offset: T -> y: T")
def layer_norm(x: Value, scale: Value, offset: Value, *, epsilon: float = 0.001) -> Value:
    last = core.normalize_axis(-1, x.rank)
    return _standardized(x, [last], last, scale, offset, epsilon)


@op("_MklFusedInstanceNorm", "x: T, gamma: T, beta: T -> y: T")
def instance_norm(
    x: Value,
    scale: Value,
    offset: Value,
    *,
    reduction_axes: Ints,
    fused_ops: Sequence[str] = (),
    epsilon: float = 0.0001,
    leakyrelu_alpha: float = 0.2,
) -> Value:
    axes = [core.normalize_axis(axis, x.rank) for axis in reduction_axes]
    y = _standardized(x, axes, core.normalize_axis(-1 if 1 in axes else 1, x.rank), scale, offset, epsilon)
    return _followed_by(y, fused_ops, [], epsilon, leakyrelu_alpha)


@op("_UnaryOpsComposition", "x: T -> y: T")
def composition(x: Value, *, op_names: Sequence[str]) -> Value:
    for name in op_names:
        is_unary = name in OPS and [a.type for a in (*OPS[name].inputs, *OPS[name].outputs)] == ["T", "T"]
        core.require(is_unary and name != "_UnaryOpsComposition", "'{}' is not an op on one tensor", name)
        (x,) = lower_op(OPS[name], [x], OPS[name].complete({}, [x.dtype]))
    return x


@op("_TensorToHashBucketFast", "input: T -> output: int64")
def hash_numbers(x: Value, *, num_buckets: int) -> Value:
    return fast_hash_bucket(as_string(x), num_buckets=num_buckets)
