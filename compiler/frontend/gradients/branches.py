"""Gradients of If and Case, and of Switch and Merge."""

from collections.abc import Callable, Sequence

from tflower.compiler.frontend.gradients.backpropagation import backpropagate
from tflower.compiler.frontend.gradients.backward import Backward, empty_tape
from tflower.compiler.frontend.gradients.common import Gradients, ops, zeros_like
from tflower.compiler.frontend.gradients.registry import gradient, wanted
from tflower.compiler.frontend.gradients.replicas import own_function
from tflower.compiler.frontend.gradients.rows import Rows, from_rows, is_sparse, joined, rows_of, value_shape, zero_rows
from tflower.compiler.frontend.graph import FunctionGraph, Operation, Tensor, get_default_graph, raw
from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.functional import add_result, make_case, make_if
from tflower.compiler.frontend.graph.liveness import region_functions
from tflower.runtime import dtypes


class _BackwardBranch(Backward):
    """A tape is one more result of the forward op. It stays empty in the other branches."""

    siblings: Sequence[FunctionGraph]

    def record(self, tensor: Tensor, push: Callable[[Tensor], Tensor], pop: Callable[[Tensor], Tensor]) -> None:
        for branch in self.siblings:
            with branch.as_default():
                tape = empty_tape(tensor)
                branch.outputs = [*branch.outputs, push(tape) if branch is self.forward else tape]
                branch.output_names = []
        pop(add_result(self.forward_op, tape))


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
    places: dict[int, slice] = {}  # Among the results: one for a dense gradient, and two for a sparse one.
    for position, alternatives in zip(positions, zip(*found)):
        if any(grad is not None for grad in alternatives):
            start = len(backwards[0].outputs)
            for own, backward in enumerate(backwards):
                with backward.as_default():
                    backward.outputs += map(backward.capture, _branch_results(op.inputs[position], alternatives, own))
            places[position] = slice(start, len(backwards[0].outputs))
    results = invoke(backwards) if places else []
    return [_assembled(x, results[places[i]]) if i in places else None for i, x in enumerate(op.inputs)]


def _branch_results(x: Tensor, alternatives: Sequence[Tensor | None], own: int) -> Sequence[Tensor]:
    """How the branch at position `own` returns the gradient of `x`, given that of each branch.

    As in TensorFlow, a branch that gathers from `x` and is not taken adds zeros for all rows. Momentum sees those.
    """
    grad, given = alternatives[own], [grad for grad in alternatives if grad is not None]
    if not all(is_sparse(other) and other.shape.rank for other in given):
        return [zeros_like(x, given[0].dtype) if grad is None else grad]
    parts = [] if grad is None else [rows_of(grad).with_wide_indices()]
    if len(given) > len(parts):
        shape = value_shape(x, given[0])
        parts.append(zero_rows(shape[0], shape, given[0].dtype))
    return joined(parts)


def _assembled(x: Tensor, results: Sequence[Tensor]) -> Tensor:
    return results[0] if len(results) == 1 else from_rows(results[0], results[1], value_shape(x)[0])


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
    given = [grad for grad in grads if grad is not None]
    dtype = given[0].dtype
    if all(is_sparse(grad) and grad.shape.rank for grad in given):
        sides = [_rows_on_side(y, grad, given[0]) for y, grad in zip(op.outputs, grads)]
        return [_assembled(op.inputs[0], [raw.Merge(parts).output for parts in zip(*sides)]), None]
    return [raw.Merge([zeros_like(y, dtype) if g is None else g for y, g in zip(op.outputs, grads)]).output, None]


def _rows_on_side(y: Tensor, grad: Tensor | None, like: Tensor) -> Rows:
    if grad is not None:
        values, indices = rows_of(grad).with_wide_indices()
        with get_default_graph().control_dependencies([ops.Identity(values)]):  # The indices are to be dead with them.
            return Rows(values, ops.Identity(indices))
    sizes = ops.VariableShape(y) if y.dtype is dtypes.resource else ops.Shape(y)  # A constant would never be dead.
    shape = ops.Reshape(sizes, [like.shape.rank])
    return zero_rows(shape[0], shape, like.dtype)


@gradient("Merge RefMerge", takes_none=True)
def _merge(op: Operation, grad: Tensor, _: None) -> Gradients:
    if len(op.inputs) == 2:  # One Switch makes one branch, where two would not be known to exclude each other.
        return list(raw.Switch(grad, ops.Equal(op.outputs[1], 1)))
    return [raw.Switch(grad, ops.Equal(op.outputs[1], position)).output_true for position in range(len(op.inputs))]
