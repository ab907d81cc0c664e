"""The ops that TensorFlow's optimisers leave in a graph. They are taken apart, since tflower fuses for itself."""

import math
from collections.abc import Callable, Sequence

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.array.pads import mirror_pad
from tflower.compiler.ops.common.layouts import Ints
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.image.resizing import resize_bilinear
from tflower.compiler.ops.linalg.products import matmul
from tflower.compiler.ops.nn import activations
from tflower.compiler.ops.nn.convolution import convolution, depthwise_convolution
from tflower.compiler.ops.nn.normalization import normalize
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
}
_OPERANDS = {"BiasAdd": 1, "Add": 1, "FusedBatchNorm": 4}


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
        elif name == "LeakyRelu":
            x = activations.leaky_relu(x, alpha=alpha)
        elif name in _ACTIVATIONS:
            x = _ACTIVATIONS[name](x)
        else:
            raise UnimplementedError(f"'{name}' is not known as one of the fused_ops")
    return x


@op("_FusedMatMul", "a: T, b: T, args: num_args * T -> product: T", ranks=(2, 2))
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
        fused_ops: Sequence[str] = (),
        epsilon: float = 0.0001,
        leakyrelu_alpha: float = 0.2,
    ) -> Value:
        spacing = {"strides": strides, "dilations": dilations, "explicit_paddings": explicit_paddings}
        y = convolve(x, filter, padding=padding, data_format=data_format, **spacing)
        return _followed_by(y, fused_ops, extras, epsilon, leakyrelu_alpha, data_format)


_define_convolution("_FusedConv2D", convolution, "NHWC")
_define_convolution("_FusedConv3D", convolution, "NDHWC")
_define_convolution("_FusedDepthwiseConv2dNative", depthwise_convolution, "NHWC")


@op("FusedPadConv2D", "input: T, paddings: int32, filter: T -> output: T", ranks=(4, 2, 4))
def pad_and_convolve(x: Value, paddings: Value, filter: Value, *, mode: str, strides: Ints, padding: str) -> Value:
    return convolution(mirror_pad(x, paddings, mode=mode), filter, strides=strides, padding=padding)


@op("FusedResizeAndPadConv2D", "input: T, size: int32, paddings: int32, filter: T -> output: T", ranks=(4, 1, 2, 4))
def resize_pad_and_convolve(
    x: Value, size: Value, *rest: Value, mode: str, strides: Ints, padding: str, resize_align_corners: bool = False
) -> Value:
    resized = core.convert(resize_bilinear(x, size, align_corners=resize_align_corners), x.dtype)
    return pad_and_convolve(resized, *rest, mode=mode, strides=strides, padding=padding)
