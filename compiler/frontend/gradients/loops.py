"""The gradient of While: a loop that undoes as many iterations as the forward one counted."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter

from tflower.compiler.frontend.gradients.backpropagation import Paths, backpropagate
from tflower.compiler.frontend.gradients.backward import Backward, empty_tape
from tflower.compiler.frontend.gradients.common import Gradients, ops, zeros_like
from tflower.compiler.frontend.gradients.registry import gradient, wanted
from tflower.compiler.frontend.gradients.replicas import own_function
from tflower.compiler.frontend.gradients.rows import from_rows, is_sparse, rows_of, value_shape, zero_rows
from tflower.compiler.frontend.graph import FunctionGraph, Operation, Tensor, constant, get_default_graph, raw
from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.functional import add_state, make_while
from tflower.compiler.frontend.graph.liveness import region_functions
from tflower.compiler.frontend.graph.shapes import StaticShape
from tflower.runtime import dtypes

Step = Callable[[Tensor], Tensor]


class _BackwardBody(Backward):
    def __init__(self, loop: Operation, body: FunctionGraph, constants: Sequence[int]) -> None:
        super().__init__(loop, body, {body.inputs[position]: loop.inputs[position] for position in constants})
        self.start: list[Tensor] = []
        self.next: dict[Tensor, Tensor] = {}

    def carry(self, start: Tensor, shape: StaticShape = None) -> Tensor:
        """A new variable of the backward loop. Its next value is to be put in `next`."""
        self.start.append(start)
        return self.parameter(start.dtype.base_dtype, shape)

    def record(self, tensor: Tensor, push: Step, pop: Step) -> None:
        tape = self.carry(add_state(self.forward_op, lambda: empty_tape(tensor), push))
        self.next[tape] = pop(tape)

    def run(self) -> dict[Tensor, Tensor]:
        """Add the loop to the default graph, and give the final value of each variable."""
        count = self.carry(add_state(self.forward_op, lambda: constant(0), lambda count: count + 1), ())
        with self.as_default():
            self.next[count] = count - 1
        self.outputs = [self.capture(self.next[state]) for state in self.parameters]
        condition = FunctionGraph("iterations_remain", get_default_graph(), is_branch=True)
        with condition.as_default():
            *_, remaining = (condition.parameter(state.dtype) for state in self.parameters)
            condition.outputs = [remaining > 0]
        return dict(zip(self.parameters, make_while(condition, self, self.start)))


def _is_handed_on(result: Tensor, state: Tensor) -> bool:
    while result.op.gradient_type in kinds.IDENTITIES:
        result = result.op.inputs[0]
    return result is state


def _active_state(body: FunctionGraph, sources: Sequence[bool], grads: Sequence[Tensor | None]) -> list[int]:
    """The variables that, after any number of iterations, depend on a wanted input and affect a gradient."""
    inputs, outputs = body.inputs, body.outputs

    def closure(positions: set[int], step: Callable[[set[int]], set[int]]) -> set[int]:
        while added := step(positions) - positions:
            positions |= added
        return positions

    def among(tensors: Sequence[Tensor], found: set[Tensor]) -> set[int]:
        return {position for position, tensor in enumerate(tensors) if tensor in found}

    paths = Paths(outputs)
    varied = closure(
        {position for position, is_wanted in enumerate(sources) if is_wanted},
        lambda positions: among(outputs, paths.dependents(inputs[position] for position in positions)),
    )
    useful = closure(
        {position for position, grad in enumerate(grads) if grad is not None},
        lambda positions: among(inputs, Paths(outputs[position] for position in positions).tensors),
    )
    return sorted(varied & useful)


@gradient("While StatelessWhile", takes_none=True)
def _while(op: Operation, *grads: Tensor | None) -> Gradients:
    condition, body = (own_function(op, function) for function in region_functions(op))
    op.stated.update(cond=condition, body=body)
    inputs, outputs = body.inputs, body.outputs
    active = _active_state(body, wanted(op), grads)
    constants = [position for position, state in enumerate(inputs) if _is_handed_on(outputs[position], state)]
    moving = [i for i in active if i not in constants and inputs[i].dtype is not dtypes.resource]
    shared = [position for position in active if position in constants]
    if not moving:
        return list(grads)

    backward, states = _BackwardBody(op, body, constants), {}
    for position in moving:
        last = zeros_like(op.outputs[position]) if (grad := grads[position]) is None else grad
        states[position] = backward.carry(last, inputs[position].static_shape)
    with backward.as_default():
        found = backpropagate([outputs[i] for i in moving], list(states.values()), [inputs[i] for i in moving + shared])
        for position, grad in zip(moving, found):
            backward.next[states[position]] = zeros_like(inputs[position]) if grad is None else grad
    totals = {
        position: _summed(backward, op.inputs[position], grad, grads[position])
        for position, grad in zip(shared, found[len(moving) :])
        if grad is not None
    }
    results = backward.run()
    finished: dict[int, Tensor | None] = {position: grads[position] for position in constants if position < len(grads)}
    finished |= {position: results[state] for position, state in states.items()}
    finished |= {position: total(results) for position, total in totals.items()}
    return [finished.get(position) for position in range(len(grads))]


def _summed(
    backward: _BackwardBody, x: Tensor, grad: Tensor, given: Tensor | None
) -> Callable[[Mapping[Tensor, Tensor]], Tensor]:
    """What every iteration reads gets the sum of their gradients. Returns how to get that from the loop's results."""
    if given is None and grad.shape.rank and is_sparse(grad):
        return _collected(backward, x, grad)
    first = zeros_like(x, grad.dtype) if given is None else given
    total = backward.carry(first, first.static_shape)
    with backward.as_default():
        backward.next[total] = ops.AddN([total, grad])
    return itemgetter(total)


def _collected(backward: _BackwardBody, x: Tensor, grad: Tensor) -> Callable[[Mapping[Tensor, Tensor]], Tensor]:
    """The rows of a sparse gradient go onto two lists, so that an iteration costs only the rows that it gathered.

    As in TensorFlow, the lists start with zeros for row 0, which Momentum therefore updates at every step.
    """
    shape = value_shape(x, grad)
    first = zero_rows(ops.Minimum(shape[0], 1), shape, grad.dtype)
    lists = [backward.carry(ops.TensorListPushBack(empty_tape(part), part)) for part in first]
    with backward.as_default():
        for state, part in zip(lists, rows_of(grad).with_wide_indices()):
            backward.next[state] = ops.TensorListPushBack(state, part)

    def total(results: Mapping[Tensor, Tensor]) -> Tensor:
        def concatenated(state: Tensor, like: Tensor) -> Tensor:
            sizes = [None, *like.shape[1:]]
            whole: Tensor = raw.TensorListConcat(results[state], element_dtype=like.dtype, element_shape=sizes).tensor
            whole.set_shape(sizes)
            return whole

        values, indices = map(concatenated, lists, first)
        return from_rows(values, indices, shape[0])

    return total
