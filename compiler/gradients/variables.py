"""Gradients of the ops on variables, and of those that only watch a tensor go by."""

from tflower.compiler.gradients.backpropagation import backpropagate
from tflower.compiler.gradients.common import Gradients
from tflower.compiler.gradients.registry import gradient, no_gradient
from tflower.compiler.graph import Operation, Tensor, raw

no_gradient("Assign AssignAdd AssignSub StridedSliceAssign")
no_gradient("ScatterUpdate ScatterAdd ScatterSub ScatterMul ScatterDiv ScatterMin ScatterMax")
no_gradient("ScatterNdUpdate ScatterNdAdd ScatterNdSub ScatterNdMin ScatterNdMax")
no_gradient("StatefulUniform StatefulStandardNormalV2 StatefulTruncatedNormal")
no_gradient("LookupTableFind LookupTableFindV2 LookupTableExport LookupTableExportV2 DecodeCSV")
no_gradient("ParseExample ParseExampleV2 ParseSingleExample")
no_gradient("ParseSingleSequenceExample ParseSequenceExample ParseSequenceExampleV2")


@gradient("ReadVariableOp RefIdentity DebugGradientRefIdentity Print")
def _pass_on(op: Operation, grad: Tensor) -> Gradients:
    return [grad, *[None] * (len(op.inputs) - 1)]


@gradient("CheckNumerics CheckNumericsV2")
def _check_numerics(op: Operation, grad: Tensor) -> Gradients:
    return [
        raw.CheckNumerics(grad, message=f"Not a number (NaN) or infinity (Inf) in the gradient. {op.attrs['message']}")
    ]


@gradient("ResourceGather ResourceGatherNd")
def _gather(op: Operation, grad: Tensor) -> Gradients:
    """That of the same op on the variable's value."""
    value, indices = raw.ReadVariableOp(op.inputs[0], dtype=op.attrs["dtype"]), op.inputs[1]
    if op.type == "ResourceGatherNd":
        plain = raw.GatherNd(value, indices)
    else:
        plain = raw.GatherV2(value, indices, max(op.attrs["batch_dims"], 0), batch_dims=op.attrs["batch_dims"])
    return [*backpropagate([plain], [grad], [value]), None]
