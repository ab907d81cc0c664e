"""The order in which a scope's ops take effect."""

from collections.abc import Callable
from heapq import heapify, heappop, heappush

from tflower.compiler.frontend.graph.graphs import Operation
from tflower.compiler.frontend.graph.liveness import Scope
from tflower.compiler.frontend.scheduling.queues import add_release_edges
from tflower.compiler.ir.nodes import Trait
from tflower.runtime import dtypes
from tflower.runtime.errors import InvalidArgumentError


def changes_a_resource(op: Operation) -> bool:
    """TensorArrays and stacks do not count: edges order all their uses."""
    if not (op.definition and op.definition.traits & Trait.WRITES) or op.type.startswith(("TensorArray", "Stack")):
        return False
    return any(argument.is_ref or argument.type is dtypes.resource for argument in op.definition.inputs)


def predecessors(scope: Scope, op: Operation) -> list[Operation]:
    sources = [tensor.op for tensor in scope.ops[op] if tensor not in scope.given]
    return sources + [other for other in op.control_inputs if other in scope.ops] if op.control_inputs else sources


def effect_order(scope: Scope, writes: Callable[[Operation], bool]) -> list[Operation]:
    """The order of creation, but with writes as late as the edges allow, so that unordered reads come first."""
    followers: dict[Operation, list[Operation]] = {op: [] for op in scope.ops}
    for op in scope.ops:
        for other in predecessors(scope, op):
            followers[other].append(op)
    if scope.graph.outermost.in_program_order:
        return _sorted(followers, {})
    add_release_edges(scope, followers)
    order = _sorted(followers, {})
    writers = set(filter(writes, order))
    if not writers:
        return order
    leads_to_read: set[Operation] = set()
    for op in reversed(order):
        if any(other in leads_to_read or (other.inputs and other not in writers) for other in followers[op]):
            leads_to_read.add(op)
    return _sorted(followers, {op: 1 if op in leads_to_read else 2 for op in writers})


def _sorted(followers: dict[Operation, list[Operation]], lateness: dict[Operation, int]) -> list[Operation]:
    waiting = dict.fromkeys(followers, 0)
    for others in followers.values():
        for other in others:
            waiting[other] += 1
    ready = [(lateness.get(op, 0), op.id, op) for op, count in waiting.items() if not count]
    heapify(ready)
    order = []
    while ready:
        order.append(op := heappop(ready)[2])
        for other in followers[op]:
            waiting[other] -= 1
            if not waiting[other]:
                heappush(ready, (lateness.get(other, 0), other.id, other))
    if len(order) < len(followers):
        stuck = min((op for op, count in waiting.items() if count), key=lambda op: op.id)
        raise InvalidArgumentError("The graph has a cycle that is not a loop", node=stuck.qualified_name)
    return order
