"""Gradients of activations, softmax, losses and normalisation, and of their gradient ops in turn."""

from typing import Any

from tflower.compiler.frontend.gradients.common import Gradients, attributes, cast, ops, unbroadcast_all, where
from tflower.compiler.frontend.gradients.registry import gradient
from tflower.compiler.frontend.graph import Operation, Tensor, build, raw


@gradient("Relu Relu6 Elu Selu")
def _from_outputs(op: Operation, grad: Tensor) -> Tensor:
    """The output is enough, so the input need not be kept."""
    return ops[f"{op.type}Grad"](grad, op.outputs[0])


@gradient("LeakyRelu Softplus Softsign")
def _from_features(op: Operation, grad: Tensor) -> Tensor:
    return ops[f"{op.type}Grad"](grad, op.inputs[0], **attributes(op, "alpha"))


@gradient("ReluGrad Relu6Grad LeakyReluGrad")
def _piecewise_linear_grad(op: Operation, grad: Tensor) -> Gradients:
    return [ops[op.type](grad, op.inputs[1], **attributes(op, "alpha")), ops.ZerosLike(op.inputs[1])]


@gradient("EluGrad SeluGrad")
def _exponential_unit_grad(op: Operation, grad: Tensor) -> Gradients:
    incoming, y = op.inputs
    return [ops[op.type](grad, y), where(y < 0, grad * incoming)]


@gradient("SoftplusGrad")
def _softplus_grad(op: Operation, grad: Tensor) -> Gradients:
    incoming, x = op.inputs
    return [ops.SoftplusGrad(grad, x), grad * incoming * ops.Sigmoid(x) * ops.Sigmoid(-x)]


@gradient("SoftsignGrad")
def _softsign_grad(op: Operation, grad: Tensor) -> Gradients:
    x = op.inputs[1]
    return [ops.SoftsignGrad(grad, x), -2 * grad * op.outputs[0] * ops.Sign(x) / (1 + ops.Abs(x))]


def _layout(op: Operation) -> str:
    """BiasAdd spells the layouts of every rank as those of images."""
    return "NCHW" if op.attrs.get("data_format", "").startswith("NC") else "NHWC"


@gradient("BiasAdd BiasAddV1")
def _bias_add(op: Operation, grad: Tensor) -> Gradients:
    return [grad, ops.BiasAddGrad(grad, data_format=_layout(op))]


@gradient("BiasAddGrad")
def _bias_add_grad(op: Operation, grad: Tensor) -> Tensor:
    return ops.BiasAdd(ops.ZerosLike(op.inputs[0]), grad, data_format=_layout(op))


def _through_softmax(grad: Tensor, probabilities: Tensor) -> Tensor:
    return (grad - ops.Sum(grad * probabilities, -1, keep_dims=True)) * probabilities


@gradient("Softmax")
def _softmax(op: Operation, grad: Tensor) -> Tensor:
    return _through_softmax(grad, op.outputs[0])


@gradient("LogSoftmax")
def _log_softmax(op: Operation, grad: Tensor) -> Tensor:
    return grad - ops.Sum(grad, -1, keep_dims=True) * ops.Exp(op.outputs[0])


def _to_logits(op: Operation, of_loss: Tensor | None, of_backprop: Tensor | None) -> Tensor:
    """The op's second output is its own gradient, and is differentiated for the second order."""
    terms = [] if of_loss is None else [ops.ExpandDims(of_loss, -1) * op.outputs[1]]
    if of_backprop is not None:
        terms.append(_through_softmax(of_backprop, ops.Softmax(op.inputs[0])))
    return sum(terms[1:], terms[0])


@gradient("SoftmaxCrossEntropyWithLogits", takes_none=True)
def _softmax_cross_entropy(op: Operation, of_loss: Tensor | None, of_backprop: Tensor | None) -> Gradients:
    terms = [] if of_loss is None else [ops.ExpandDims(of_loss, -1) * ops.LogSoftmax(op.inputs[0])]
    terms += [] if of_backprop is None else [of_backprop]
    return unbroadcast_all(op.inputs, _to_logits(op, of_loss, of_backprop), -sum(terms[1:], terms[0]))


@gradient("SparseSoftmaxCrossEntropyWithLogits", takes_none=True)
def _sparse_softmax_cross_entropy(op: Operation, of_loss: Tensor | None, of_backprop: Tensor | None) -> Gradients:
    return [_to_logits(op, of_loss, of_backprop), None]


@gradient("L2Loss")
def _l2_loss(op: Operation, grad: Tensor) -> Tensor:
    return op.inputs[0] * grad


@gradient("LRN")
def _lrn(op: Operation, grad: Tensor) -> Tensor:
    return ops.LRNGrad(grad, op.inputs[0], op.outputs[0], **attributes(op, "depth_radius bias alpha beta"))


_BATCH_NORM = "epsilon data_format is_training"


@gradient("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", takes_none=True)
def _batch_norm(op: Operation, grad: Tensor | None, *_: Tensor | None) -> Gradients:
    """As in TensorFlow, nothing flows back from the statistics that it gives, nor into those that it is given."""
    if grad is None:
        return [None] * 5
    x, scale, _offset, *given = op.inputs
    statistics = op.outputs[3:5] if op.attrs["is_training"] else given
    op_type = op.type.replace("FusedBatchNorm", "FusedBatchNormGrad")
    results = build(op_type, grad, x, scale, *statistics, *op.outputs[5:], **attributes(op, _BATCH_NORM))
    return [*results[:3], None, None]


@gradient("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3")
def _batch_norm_grad(op: Operation, of_x: Tensor, of_scale: Tensor, of_offset: Tensor, *_: Tensor) -> Gradients:
    """In training the statistics are functions of `x`, and their part is counted to it."""
    incoming, x, scale, mean, variance = op.inputs[:5]
    dtype, data_format = x.dtype, op.attrs["data_format"]
    incoming, x, of_x = (cast(tensor, mean.dtype) for tensor in (incoming, x, of_x))

    def spread(vector: Tensor) -> Tensor:
        return ops.Reshape(vector, [-1, *[1] * len(data_format.partition("C")[2])])

    def per_channel_sum(tensor: Tensor) -> Tensor:
        return ops.BiasAddGrad(tensor, data_format=_layout(op))

    def backward(tensor: Tensor) -> Any:
        """The op itself, with a scale of 1. It is linear and symmetric in its first input."""
        return build(op.type, tensor, x, ops.OnesLike(scale), *op.inputs[3:], **attributes(op, _BATCH_NORM))[0]

    inverse = ops.Rsqrt(variance + op.attrs["epsilon"])
    normalized = (x - spread(mean)) * spread(inverse)
    to_incoming = backward(of_x) * spread(scale) + normalized * spread(of_scale) + spread(of_offset)
    to_scale, to_normalized = per_channel_sum(of_x * backward(incoming)), incoming * spread(of_scale)
    if op.attrs["is_training"]:
        factor = scale * inverse / cast(ops.Size(x) // ops.Size(scale), mean.dtype)
        to_normalized -= of_x * spread(factor * per_channel_sum(incoming * normalized))
        to_normalized -= incoming * spread(factor * per_channel_sum(of_x * normalized))
        to_x = backward(to_normalized) - normalized * spread(factor * to_scale)
    else:
        to_x = backward(to_normalized)
    return [cast(to_incoming, dtype), cast(to_x, dtype), to_scale, *[None] * len(op.inputs[3:])]


@gradient("BatchNormWithGlobalNormalization")
def _global_batch_norm(op: Operation, grad: Tensor) -> Gradients:
    x, mean, variance, _, scale = op.inputs
    attrs = attributes(op, "variance_epsilon scale_after_normalization")
    return list(raw.BatchNormWithGlobalNormalizationGrad(x, mean, variance, scale, grad, **attrs))
