"""Gradients of the ops on variables."""

from tflower.compiler.frontend.gradients.backpropagation import backpropagate
from tflower.compiler.frontend.gradients.common import Gradients, ops
from tflower.compiler.frontend.gradients.registry import gradient, no_gradient
from tflower.compiler.frontend.graph import Operation, Tensor

no_gradient("Assign AssignAdd AssignSub StridedSliceAssign")
no_gradient("ScatterUpdate ScatterAdd ScatterSub ScatterMul ScatterDiv ScatterMin ScatterMax")
no_gradient("ScatterNdUpdate ScatterNdAdd ScatterNdSub ScatterNdMin ScatterNdMax")
no_gradient("StatefulUniform StatefulStandardNormalV2 StatefulTruncatedNormal")


@gradient("ReadVariableOp RefIdentity DebugGradientRefIdentity")
def _read(op: Operation, grad: Tensor) -> Tensor:
    return grad


@gradient("ResourceGather ResourceGatherNd")
def _gather(op: Operation, grad: Tensor) -> Gradients:
    """That of the same op on the variable's value."""
    value, indices = ops.ReadVariableOp(op.inputs[0], dtype=op.attrs["dtype"]), op.inputs[1]
    if op.type == "ResourceGatherNd":
        plain = ops.GatherNd(value, indices)
    else:
        plain = ops.GatherV2(value, indices, op.attrs["batch_dims"], batch_dims=op.attrs["batch_dims"])
    return [*backpropagate([plain], [grad], [value]), None]
