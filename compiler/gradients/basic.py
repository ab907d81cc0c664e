"""Gradients of the ops that pass a tensor on, or hand it to Python."""

from tflower.compiler.gradients.common import Gradients
from tflower.compiler.gradients.registry import gradient, no_gradient
from tflower.compiler.graph import Operation, Tensor

no_gradient("StopGradient PyFunc PyFuncStateless EagerPyFunc")


@gradient("Identity IdentityN Snapshot DeepCopy GuaranteeConst DebugGradientIdentity", takes_none=True)
@gradient("PlaceholderWithDefault EnsureShape")
def _identity(op: Operation, *grads: Tensor | None) -> Gradients:
    return list(grads)


@gradient("PreventGradient")
def _prevented(op: Operation, _: Tensor) -> Gradients:
    raise LookupError(f"Gradient explicitly disabled for '{op.name}'. Reason: {op.attrs.get('message', '')}")
