"""Gradients of the recurrent cells and of the CTC loss. As in TensorFlow, they flow only from a cell's states."""

from tflower.compiler.frontend.gradients.common import Gradients, ops
from tflower.compiler.frontend.gradients.registry import gradient, no_gradient
from tflower.compiler.frontend.graph import Operation, Tensor, build, raw

no_gradient("CTCGreedyDecoder CTCBeamSearchDecoder EditDistance")


def _to_weights(x: Tensor, hidden: Tensor, of_gates: Tensor) -> Tensor:
    return ops.MatMul(ops.ConcatV2([x, hidden], 1), of_gates, transpose_a=True)


@gradient("LSTMBlockCell")
def _lstm_cell(op: Operation, *grads: Tensor) -> Gradients:
    x, _, hidden, weights, *_rest = op.inputs
    to_cell, to_gates, *to_peepholes = raw.LSTMBlockCellGrad(
        *op.inputs, *op.outputs[:6], grads[1], grads[6], use_peephole=op.attrs["use_peephole"]
    )
    to_both, features = ops.MatMul(to_gates, weights, transpose_b=True), ops.Shape(x)[1]
    to_parameters = _to_weights(x, hidden, to_gates), *to_peepholes, ops.BiasAddGrad(to_gates)
    return [to_both[:, :features], to_cell, to_both[:, features:], *to_parameters]


@gradient("BlockLSTM BlockLSTMV2")
def _block_lstm(op: Operation, *grads: Tensor) -> Gradients:
    op_type = op.type.replace("BlockLSTM", "BlockLSTMGrad")
    return [None, *build(op_type, *op.inputs, *op.outputs, grads[1], grads[6], use_peephole=op.attrs["use_peephole"])]


@gradient("GRUBlockCell")
def _gru_cell(op: Operation, *grads: Tensor) -> Gradients:
    (x, hidden), reset = op.inputs[:2], op.outputs[0]
    to_x, to_hidden, to_candidate, to_gates = raw.GRUBlockCellGrad(*op.inputs, *op.outputs[:3], grads[3])
    to_weights = _to_weights(x, hidden, to_gates), _to_weights(x, hidden * reset, to_candidate)
    return [to_x, to_hidden, *to_weights, ops.BiasAddGrad(to_gates), ops.BiasAddGrad(to_candidate)]


@gradient("CudnnRNN CudnnRNNV2 CudnnRNNV3")
def _cudnn_rnn(op: Operation, *grads: Tensor) -> Gradients:
    if not op.attrs["is_training"]:
        raise ValueError(f"'{op.name}' has a gradient only if `is_training` is set")
    names = ["rnn_mode", "input_mode", "direction", "dropout", "seed", "seed2"]
    attrs = {name: op.attrs[name] for name in names + ["num_proj", "time_major"] * op.type.endswith("V3")}
    operands = *op.inputs, *op.outputs[:3], *grads[:3], *op.outputs[3:]
    return [*build(op.type.replace("RNN", "RNNBackprop"), *operands, **attrs), None][: len(op.inputs)]


@gradient("CTCLoss", takes_none=True)
def _ctc_loss(op: Operation, grad: Tensor, of_gradient: Tensor | None) -> Gradients:
    if of_gradient is not None:
        raise LookupError(f"The CTC loss '{op.name}' has no second derivative")
    return [ops.ExpandDims(grad, -1) * op.outputs[1], None, None, None]
