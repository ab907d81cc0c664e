"""Using a tensor or an op of a branch from outside it, as the Switch and Merge form of `tf.cond` allows.

The tensor becomes one more result of its If or Case. A Switch then makes that result dead unless the branch was taken.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.building import apply, build
from tflower.compiler.frontend.graph.conversion import constant
from tflower.compiler.frontend.graph.functional import add_result, add_state
from tflower.compiler.frontend.graph.graphs import FunctionGraph, Graph, Operation, Tensor
from tflower.compiler.frontend.graph.inference import assume_shape
from tflower.compiler.frontend.graph.liveness import region_functions


def escaped_tensor(tensor: Tensor, graph: Graph) -> Tensor:
    """A tensor of `graph` that has the value of `tensor` if its branch ran, and is dead otherwise."""
    if tensor not in graph.escaped:
        graph.escaped[tensor] = _escape(tensor, graph, is_token=False)
    return graph.escaped[tensor]


def escaped_op(op: Operation, graph: Graph) -> Operation:
    """An op of `graph` that waits for `op`. From a loop, it waits for all iterations."""
    if op not in graph.escaped:
        graph.escaped[op] = _escape(op.graph.control_token([op]), graph, is_token=True)
    return graph.escaped[op].op


def _escape(tensor: Tensor, graph: Graph, is_token: bool) -> Tensor:
    value, gates = tensor, list[tuple[Tensor, bool]]()  # The gates are predicates and their sides, outermost first.
    while not graph.can_see(branch := value.graph):
        site = branch.site if isinstance(branch, FunctionGraph) else None
        if site is None or (site.type in kinds.WHILES and not is_token):
            where = "a loop body or a function. Return it from there"
            raise ValueError(f"{tensor!r} must be from the same graph as the op that uses it: it belongs to {where}.")
        if site.type in kinds.WHILES:
            value, gates = _after_loop(site, value), []
        else:
            inner = [(_as_result(site, predicate), side) for predicate, side in gates]
            value, gates = _as_result(site, value), [_gate(site, branch), *inner]
    with _aside(graph):
        for predicate, side in gates:
            value = build("Switch", value, predicate)[side]
        return apply("Identity", value)


@contextmanager
def _aside(graph: Graph) -> Iterator[None]:
    """The new ops wait for nothing, and leave the names of the user's ops alone."""
    with graph.as_default(), graph.control_dependencies(None), graph.name_scope("escaped"):
        yield


def _gate(site: Operation, branch: Graph) -> tuple[Tensor, bool]:
    branches, selector = region_functions(site), site.inputs[0]
    position = next(position for position, other in enumerate(branches) if other is branch)
    if site.type in kinds.IFS:
        return selector, position == 0
    with _aside(site.graph):
        if position < len(branches) - 1:
            return apply("Equal", selector, position), True
        return (selector < 0) | (selector >= position), True


def _as_result(site: Operation, tensor: Tensor) -> Tensor:
    """The other branches give a value that nothing looks at."""
    for branch in region_functions(site):
        with _aside(branch):
            own = tensor if branch is tensor.graph else apply("FakeParam", dtype=tensor.dtype, shape=tensor.shape)
        branch.outputs = [*branch.outputs, own]
    result = add_result(site, tensor)
    assume_shape(result, tensor.static_shape)
    return result


def _after_loop(loop: Operation, token: Tensor) -> Tensor:
    if token.graph is not loop.function("body"):
        raise ValueError(f"An op in the condition of the loop '{loop.name}' cannot be waited for outside it")

    def step(state: Tensor) -> Tensor:
        return apply("LogicalAnd", state, token)

    return add_state(loop, lambda: constant(True, name="control_token"), step)
