"""Gradients of function calls, and the SymbolicGradient op.

SymbolicGradient takes a function's inputs and the gradients at its results, and runs the function again. TensorFlow
differentiates every `Defun` in that way, so its effects happen twice. A PartitionedCall, which stands for a
`tf.function`, runs once: if it has state, it records what its gradient needs, as a branch does.
"""

from collections.abc import Sequence
from typing import Any

from tflower.compiler.frontend.gradients.backpropagation import backpropagate, filled
from tflower.compiler.frontend.gradients.branches import through_alternatives
from tflower.compiler.frontend.gradients.common import Gradients, is_differentiable, ops, value_dtype, zeros_like
from tflower.compiler.frontend.gradients.registry import CALL, differentiating, gradient
from tflower.compiler.frontend.gradients.replicas import Replica, own_function
from tflower.compiler.frontend.graph import FunctionGraph, Operation, Tensor, get_default_graph, raw
from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.liveness import Search
from tflower.compiler.ir.nodes import Trait
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import InvalidArgumentError, NotFoundError


class _Derivative(Replica):
    """From the inputs of `source` and the gradients at its results to the gradients at its inputs."""

    def __init__(self, source: FunctionGraph, result_dtypes: Sequence[DType]) -> None:
        super().__init__(f"{source.name}_gradient", source)
        self.result_dtypes = result_dtypes
        self.library.absorb(get_default_graph().library)  # It has the functions that `source` only declares.
        xs, ys = self.inputs, self.outputs
        grads = [self.parameter(y.dtype.base_dtype, y.static_shape, "gradient") for y in ys]
        with differentiating(self.name), self.as_default():
            found = zip(xs, backpropagate(ys, grads, xs), result_dtypes)
            self.outputs = [zeros_like(x, dtype) if grad is None else grad for x, grad, dtype in found]


def _require_count(verb: str, expected: int, found: int) -> None:
    if expected != found:
        raise InvalidArgumentError(f"SymbolicGradient expects to {verb} {expected} tensor(s), but would get {found}")


def expand_symbolic_gradient(op: Operation) -> FunctionGraph:
    """The function that a SymbolicGradient stands for. It is made once, so that a recursive function's is too."""
    function, results = op.function("f"), [y.dtype for y in op.outputs]
    _require_count("take", len(function.inputs) + len(function.outputs), len(op.inputs))
    _require_count("return", len(results), len(function.gradient.outputs if function.gradient else function.inputs))
    if function.gradient:
        return function.gradient
    for made in function.kept:
        if isinstance(made, _Derivative) and made.source is function and made.result_dtypes == results:
            return made
    try:
        function.kept.append(derivative := _Derivative(function, results))
    except LookupError as error:
        raise NotFoundError(str(error), node=op.qualified_name) from None
    return derivative


def _symbolic(op: Operation, function: FunctionGraph, grads: Sequence[Tensor | None]) -> Gradients:
    given = [ops.ZerosLike(y) if grad is None else grad for y, grad in zip(op.outputs, grads)]
    results = raw.SymbolicGradient([*op.inputs, *given], Tout=list(map(value_dtype, op.inputs)), f=function)
    return [grad if is_differentiable(x) else None for x, grad in zip(op.inputs, results)]


def _has_state(op: Operation) -> bool:
    return op.definition is not None and bool(op.definition.traits & (Trait.READS | Trait.WRITES))


def _runs_again(call: Operation) -> bool:
    """TensorFlow has no gradient for a `Defun` that shares a list with its caller, and a second run would spoil it."""
    handles = [x for x in (*call.inputs, *call.outputs) if x.dtype in (dtypes.resource, dtypes.variant)]
    if call.called:
        return all(map(_may_be_variable, handles))
    return not (handles or Search(_has_state)(call))


def _may_be_variable(handle: Tensor) -> bool:
    while handle.op.mirrored is not None or handle.op.type in kinds.IDENTITIES:
        handle = handle.op.inputs[0] if handle.op.mirrored is None else handle.op.mirrored
    return handle.dtype is dtypes.resource and handle.op.type in ("VarHandleOp", kinds.PARAMETER)


def _call_backward(functions: Sequence[FunctionGraph]) -> Sequence[Tensor]:
    (backward,) = functions
    attrs = {"f": backward, "Tout": tuple(grad.dtype.base_dtype for grad in backward.outputs)}
    return get_default_graph().create_op(CALL, list(backward.captures), attrs=attrs).outputs


def _recorded(op: Operation, function: FunctionGraph, grads: Sequence[Tensor | None]) -> Gradients:
    """Make the node call a private copy of its function, which can then gain tapes as results."""
    forward = own_function(op, function)
    if op.called:
        op.type, op.definition, op.called = CALL, kinds.find_op(CALL), None
        op.stated["Tin"], op.stated["Tout"] = (tuple(x.dtype.base_dtype for x in xs) for xs in (op.inputs, op.outputs))
    op.stated["f"] = forward
    return through_alternatives(op, [forward], grads, _call_backward)


@gradient("PartitionedCall StatefulPartitionedCall", takes_none=True)
def _call(op: Operation, *grads: Tensor | None) -> Any:
    is_recursive = Search(lambda _: False)(op)  # A search that meets a cycle of calls answers yes.
    function = op.callee
    assert function
    if function.python_gradient:
        return function.python_gradient(op, *filled(op.outputs, grads))
    if function.gradient or is_recursive or _runs_again(op):
        return _symbolic(op, function, grads)
    return _recorded(op, function, grads)


@gradient("SymbolicGradient", takes_none=True)
def _symbolic_gradient(op: Operation, *grads: Tensor | None) -> Gradients:
    return _symbolic(op, expand_symbolic_gradient(op), grads)
