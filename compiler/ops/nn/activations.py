"""Activations with their gradient ops, biases and softmax."""

import numpy as np

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.common.layouts import channel_axis, other_axes, per_channel
from tflower.compiler.ops.common.table import op

ACTIVATION = "features: T -> activations: T"
FROM_FEATURES = "gradients: T, features: T -> backprops: T"
FROM_OUTPUTS = "gradients: T, outputs: T -> backprops: T"
LEAK = float(np.float32(0.2))  # An attribute has 32 bits, even for an op that has 64.
SELU_SCALE = 1.0507009873554804934193349852946
SELU_SCALED_ALPHA = 1.7580993408473768599402175208123


@op("Relu", ACTIVATION)
def relu(x: Value) -> Value:
    return core.maximum(x, 0)


@op("ReluGrad", FROM_FEATURES)
def relu_grad(gradient: Value, x: Value) -> Value:
    return masked(gradient, core.conform(x, gradient.shape) > 0)


@op("Relu6", ACTIVATION)
def relu6(x: Value) -> Value:
    return core.clamp(x, 0, 6)


@op("Relu6Grad", FROM_FEATURES)
def relu6_grad(gradient: Value, x: Value) -> Value:
    x = core.conform(x, gradient.shape)
    return masked(gradient, (x > 0) & (x < 6))


def masked(gradient: Value, passes: Value) -> Value:
    """TensorFlow multiplies by the mask, so a gradient that is not finite stays visible."""
    return gradient * core.convert(passes, gradient.dtype)


@op("LeakyRelu", ACTIVATION)
def leaky_relu(x: Value, *, alpha: float = LEAK) -> Value:
    return core.select(x > 0, x, x * alpha)


@op("LeakyReluGrad", FROM_FEATURES)
def leaky_relu_grad(gradient: Value, x: Value, *, alpha: float = LEAK) -> Value:
    return core.select(core.conform(x, gradient.shape) > 0, gradient, gradient * alpha)


@op("Elu", ACTIVATION)
def elu(x: Value) -> Value:
    return core.select(x < 0, core.expm1(x), x)


@op("EluGrad", FROM_OUTPUTS)
def elu_grad(gradient: Value, y: Value) -> Value:
    y = core.conform(y, gradient.shape)
    return core.select(y < 0, gradient * (y + 1), gradient)


@op("Selu", ACTIVATION)
def selu(x: Value) -> Value:
    return core.select(x < 0, core.expm1(x) * SELU_SCALED_ALPHA, x * SELU_SCALE)


@op("SeluGrad", FROM_OUTPUTS)
def selu_grad(gradient: Value, y: Value) -> Value:
    y = core.conform(y, gradient.shape)
    return gradient * core.select(y < 0, y + SELU_SCALED_ALPHA, SELU_SCALE)


@op("Softplus", ACTIVATION)
def softplus(x: Value) -> Value:
    return core.maximum(x, 0) + core.log1p(core.exp(-core.abs_(x)))


@op("SoftplusGrad", FROM_FEATURES)
def softplus_grad(gradient: Value, x: Value) -> Value:
    return gradient * core.logistic(core.conform(x, gradient.shape))


@op("Softsign", ACTIVATION)
def softsign(x: Value) -> Value:
    return x / (core.abs_(x) + 1)


@op("SoftsignGrad", FROM_FEATURES)
def softsign_grad(gradient: Value, x: Value) -> Value:
    divisor = core.abs_(core.conform(x, gradient.shape)) + 1
    return gradient / (divisor * divisor)


@op("BiasAdd BiasAddV1", "value: T, bias: T -> output: T", ranks=(None, 1))
def bias_add(x: Value, bias: Value, *, data_format: str = "NHWC") -> Value:
    core.require(x.rank >= 1, "A bias cannot be added to a scalar")
    axis = min(channel_axis(x, data_format), x.rank - 1)
    (channels,) = core.agree([x.shape[axis]], bias.shape, "There must be as many biases as channels: {} vs. {}")
    x = core.reshape(x, core.replaced(x.shape, axis, channels))
    return x + per_channel(bias, x, axis)


@op("BiasAddGrad", "out_backprop: T -> output: T")
def bias_add_grad(gradient: Value, *, data_format: str = "NHWC") -> Value:
    core.require(gradient.rank >= 2, "Input tensor must be at least 2D, but has shape {}", gradient.shape)
    return core.reduce(gradient, "sum", other_axes(gradient, channel_axis(gradient, data_format)))


def shifted_logits(logits: Value) -> Value:
    """Each row less its largest element, so that `exp` cannot overflow."""
    core.require(logits.rank >= 1, "logits must have >= 1 dimension, but are a scalar")
    logits = core.widen(logits)
    return logits - core.reduce(logits, "max", [-1], keep_dims=True)


def exp_of_shifted(shifted: Value) -> Value:
    """The minimum changes nothing, but shows that this cannot overflow, which allows a shorter formula."""
    return core.exp(core.minimum(shifted, 0))


def row_sums(x: Value) -> Value:
    return core.reduce(x, "sum", [-1], keep_dims=True)


@op("Softmax", "logits: T -> softmax: T")
def softmax(logits: Value) -> Value:
    powers = exp_of_shifted(shifted_logits(logits))
    return core.convert(powers * (1 / row_sums(powers)), logits.dtype)


@op("LogSoftmax", "logits: T -> logsoftmax: T")
def log_softmax(logits: Value) -> Value:
    shifted = shifted_logits(logits)
    return core.convert(shifted - core.log(row_sums(exp_of_shifted(shifted))), logits.dtype)
