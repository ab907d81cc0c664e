"""The gradient of While: a loop that undoes as many iterations as the forward one counted."""

from collections.abc import Callable, Sequence

from tflower.compiler.frontend.gradients.backpropagation import Paths, backpropagate
from tflower.compiler.frontend.gradients.backward import Backward, add_result, empty_tape
from tflower.compiler.frontend.gradients.common import Gradients, ops, zeros_like
from tflower.compiler.frontend.gradients.registry import gradient, wanted
from tflower.compiler.frontend.gradients.replicas import own_function
from tflower.compiler.frontend.graph import FunctionGraph, Operation, Tensor, constant, get_default_graph
from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.functional import make_while
from tflower.compiler.frontend.graph.liveness import region_functions
from tflower.compiler.frontend.graph.shapes import StaticShape
from tflower.runtime import dtypes

Step = Callable[[Tensor], Tensor]


def _add_state(loop: Operation, start: Callable[[], Tensor], step: Step) -> Tensor:
    """Give a loop that exists one more variable, and return its final value."""
    condition, body = region_functions(loop)
    with loop.graph.as_default(), loop.graph.control_dependencies(None):
        first = start()
    for function in (condition, body):
        function.parameters, function.captures = function.inputs, {}
        state = function.parameter(first.dtype, first.static_shape)
    with body.as_default():
        body.outputs, body.output_names = [*body.outputs, step(state)], []
    loop.connect([*loop.inputs, first], loop.control_inputs)
    return add_result(loop, first)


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
        tape = self.carry(_add_state(self.site, lambda: empty_tape(tensor), push))
        self.next[tape] = pop(tape)

    def run(self) -> dict[Tensor, Tensor]:
        """Add the loop to the default graph, and give the final value of each variable."""
        count = self.carry(_add_state(self.site, lambda: constant(0), lambda count: count + 1), ())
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
    for position, grad in zip(shared, found[len(moving) :]):
        if grad is not None:  # What every iteration reads gets the sum of their gradients.
            first = zeros_like(op.inputs[position], grad.dtype) if (given := grads[position]) is None else given
            states[position] = total = backward.carry(first, first.static_shape)
            with backward.as_default():
                backward.next[total] = ops.AddN([total, grad])
    results = backward.run()
    unchanged = [grad if position in constants else None for position, grad in enumerate(grads)]
    return [results[states[position]] if position in states else grad for position, grad in enumerate(unchanged)]
