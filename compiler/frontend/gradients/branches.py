"""Gradients of If and Case, and of Switch and Merge."""

from collections.abc import Callable, Sequence

from tflower.compiler.frontend.gradients.backpropagation import backpropagate
from tflower.compiler.frontend.gradients.backward import Backward, add_result, empty_tape
from tflower.compiler.frontend.gradients.common import Gradients, ops, zeros_like
from tflower.compiler.frontend.gradients.registry import gradient, wanted
from tflower.compiler.frontend.gradients.replicas import own_function
from tflower.compiler.frontend.graph import FunctionGraph, Operation, Tensor, raw
from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.functional import make_case, make_if
from tflower.compiler.frontend.graph.liveness import region_functions


class _BackwardBranch(Backward):
    """A tape is one more result of the site. It stays empty in the other branches."""

    siblings: Sequence[FunctionGraph]

    def record(self, tensor: Tensor, push: Callable[[Tensor], Tensor], pop: Callable[[Tensor], Tensor]) -> None:
        for branch in self.siblings:
            with branch.as_default():
                tape = empty_tape(tensor)
                branch.outputs = [*branch.outputs, push(tape) if branch is self.forward else tape]
                branch.output_names = []
        pop(add_result(self.site, tape))


def through_alternatives(
    op: Operation,
    forwards: Sequence[FunctionGraph],
    grads: Sequence[Tensor | None],
    invoke: Callable[[Sequence[FunctionGraph]], Sequence[Tensor]],
) -> Gradients:
    """Differentiate an op that runs one of its own functions once, on its last inputs.

    `invoke` adds the op that runs the matching backward function.
    """
    first = len(op.inputs) - len(forwards[0].inputs)
    positions = [position for position, is_wanted in enumerate(wanted(op)) if is_wanted and position >= first]
    backwards, found = [], []
    for forward in forwards:
        backward = _BackwardBranch(op, forward, dict(zip(forward.inputs, op.inputs[first:])))
        backward.siblings = forwards
        with backward.as_default():
            xs = [forward.inputs[position - first] for position in positions]
            found.append(backpropagate(forward.outputs[: len(grads)], grads, xs))
        backwards.append(backward)
    reached: dict[int, int] = {}  # The place among the results of each input that has a gradient.
    for position, alternatives in zip(positions, zip(*found)):
        if (example := next((grad for grad in alternatives if grad is not None), None)) is not None:
            reached[position] = len(reached)
            for backward, grad in zip(backwards, alternatives):
                with backward.as_default():
                    result = zeros_like(op.inputs[position], example.dtype) if grad is None else grad
                    backward.outputs.append(backward.capture(result))
    results = invoke(backwards) if reached else []
    return [results[reached[position]] if position in reached else None for position in range(len(op.inputs))]


@gradient("If StatelessIf Case StatelessCase", takes_none=True)
def _choice(op: Operation, *grads: Tensor | None) -> Gradients:
    branches = [own_function(op, branch) for branch in region_functions(op)]
    if op.type in kinds.IFS:
        op.stated.update(then_branch=branches[0], else_branch=branches[1])
        return through_alternatives(op, branches, grads, lambda pair: make_if(op.inputs[0], pair[0], pair[1]))
    op.stated["branches"] = tuple(branches)
    return through_alternatives(op, branches, grads, lambda backwards: make_case(op.inputs[0], backwards))


@gradient("Switch RefSwitch", takes_none=True)
def _switch(op: Operation, *grads: Tensor | None) -> Gradients:
    """The zeros for a side that has no gradient are as dead as that side is."""
    dtype = next(grad.dtype for grad in grads if grad is not None)
    return [raw.Merge([zeros_like(y, dtype) if g is None else g for y, g in zip(op.outputs, grads)]).output, None]


@gradient("Merge RefMerge", takes_none=True)
def _merge(op: Operation, grad: Tensor, _: None) -> Gradients:
    if len(op.inputs) == 2:  # One Switch makes one branch, where two would not be known to exclude each other.
        return list(raw.Switch(grad, ops.Equal(op.outputs[1], 1)))
    return [raw.Switch(grad, ops.Equal(op.outputs[1], position)).output_true for position in range(len(op.inputs))]
