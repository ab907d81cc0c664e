"""Keeps an op that waits on a queue from blocking the op of the same run that would release it.

A run's ops take effect one at a time. So a dequeue goes after the enqueues of its queue, where the edges allow, and an
enqueue may exceed the capacity by as many elements as the rest of the run will take.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.graphs import Operation
from tflower.compiler.frontend.graph.inference import constant_value
from tflower.compiler.frontend.graph.liveness import Scope

_TAKERS, _RELEASERS = ("QueueDequeue", "ReaderRead"), ("QueueEnqueue", "QueueClose")
_UNLIMITED = 2**62


def _queue_of(op: Operation) -> str:
    """The name of the queue, as far as the graph tells it."""
    source = op.inputs[op.type.startswith("Reader")].op
    while source.mirrored is not None or source.type in kinds.IDENTITIES | kinds.SWITCHES:
        source = (source.inputs[0] if source.mirrored is None else source.mirrored).op
    return str(source.attribute("shared_name") or source.qualified_name)


def _ops_within(scope: Scope, op: Operation) -> Iterator[Operation]:
    yield op
    for region in scope.regions.get(op, ()):
        yield from (inner for _, inner in region.walk())


def _by_queue(scope: Scope, types: tuple[str, ...]) -> dict[str, list[Operation]]:
    """The ops of the scope that are of these types, or hold such an op in a region."""
    found = defaultdict(list)
    for op in scope.ops:
        if op in scope.regions or op.type.startswith(types):
            for name in {_queue_of(inner) for inner in _ops_within(scope, op) if inner.type.startswith(types)}:
                found[name].append(op)
    return found


def add_release_edges(scope: Scope, followers: dict[Operation, list[Operation]]) -> None:
    """Make each op that takes from a queue follow those that fill or close it, unless they depend on it."""
    takers = _by_queue(scope, _TAKERS)
    for name, releasers in _by_queue(scope, _RELEASERS).items() if takers else ():
        for taker in takers.get(name, ()):
            later, pending = {taker}, [taker]
            for op in pending:
                pending += (fresh := [other for other in dict.fromkeys(followers[op]) if other not in later])
                later.update(fresh)
            for releaser in releasers:
                if releaser not in later:
                    followers[releaser].append(taker)


def enqueue_credits(scope: Scope, order: Sequence[Operation]) -> dict[Operation, int]:
    """For each enqueue, how many elements the ops after it take from its queue."""
    credits: dict[Operation, int] = {}
    taken: dict[str, float] = defaultdict(int)
    for op in reversed(order):
        if op not in scope.regions and not op.type.startswith(("Queue", "Reader")):
            continue
        within = list(_ops_within(scope, op))
        for inner in within:
            if inner.type.startswith("QueueEnqueue") and (count := taken[_queue_of(inner)]):
                credits[inner] = int(min(count, _UNLIMITED))
        for inner in within:
            if inner.type.startswith(_TAKERS):
                taken[_queue_of(inner)] += math.inf if op.type in kinds.WHILES else _elements_taken(inner)
    return credits


def _elements_taken(op: Operation) -> float:
    if not op.type.startswith(("QueueDequeueMany", "QueueDequeueUpTo")):
        return 1
    count = constant_value(op.inputs[1])
    return math.inf if count is None or count.ndim else max(int(count), 0)
