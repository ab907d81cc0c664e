"""Gradients of the ops that pass a tensor on, watch it go by, or hand it to the host."""

from tflower.compiler.frontend.gradients.common import Gradients, only_first, ops
from tflower.compiler.frontend.gradients.registry import gradient, no_gradient
from tflower.compiler.frontend.graph import Operation, Tensor

no_gradient("StopGradient PyFunc PyFuncStateless EagerPyFunc")
no_gradient("LookupTableFind LookupTableFindV2 LookupTableExport LookupTableExportV2 DecodeCSV")
no_gradient("ParseExample ParseExampleV2 ParseSingleExample")
no_gradient("ParseSingleSequenceExample ParseSequenceExample ParseSequenceExampleV2")


@gradient("Identity IdentityN Snapshot DeepCopy GuaranteeConst DebugGradientIdentity", takes_none=True)
@gradient("PlaceholderWithDefault EnsureShape XlaSharding")
def _identity(op: Operation, *grads: Tensor | None) -> Gradients:
    return list(grads)


@gradient("PreventGradient")
def _prevented(op: Operation, _: Tensor) -> Gradients:
    raise LookupError(f"Gradient explicitly disabled for '{op.name}'. Reason: {op.attrs.get('message', '')}")


@gradient("Print")
def _print(op: Operation, grad: Tensor) -> Gradients:
    return only_first(op, grad)


@gradient("CheckNumerics CheckNumericsV2")
def _check_numerics(op: Operation, grad: Tensor) -> Tensor:
    message = f"Not a number (NaN) or infinity (Inf) in the gradient. {op.attrs['message']}"
    return ops.CheckNumerics(grad, message=message)
