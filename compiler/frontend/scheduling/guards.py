"""From Switch and Merge to branches.

A node's guard is the predicates that must hold for it not to be dead. Nodes are gathered into forks by their guards,
outermost predicate first. Any pattern has a meaning this way, and those that `tf.cond` makes become one fork each.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import NamedTuple, TypeAlias

from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.graphs import Operation, Tensor
from tflower.compiler.frontend.graph.liveness import DEEPEST_NESTING, Scope
from tflower.compiler.frontend.scheduling.ordering import predecessors
from tflower.runtime.errors import ResourceExhaustedError


class Literal(NamedTuple):
    predicate: Tensor | Choice
    holds: bool


Guard: TypeAlias = tuple[Literal, ...]


@dataclass(eq=False)
class Choice:
    """The inputs of a Merge that may be alive, by position, each with what it needs beyond the others.

    As a predicate, it says that one of them is alive.
    """

    options: list[tuple[int, Guard]]

    @property
    def pivot(self) -> Tensor | Choice | None:
        """The predicate, if there are two inputs and it alone decides between them."""
        if len(self.options) != 2:
            return None
        (_, first), (_, second) = self.options
        return first[0].predicate if len(first) == 1 and second == (_opposite(first[0]),) else None


@dataclass(eq=False, slots=True)
class Step:
    """An op to translate. A Merge with no pivot has a step before its own, which evaluates its choice."""

    op: Operation
    guard: Guard = ()
    after: Sequence[Step] = ()
    choice: Choice | None = None
    decides: bool = False


@dataclass
class Fork:
    predicate: Tensor | Choice
    if_true: Schedule
    if_false: Schedule
    merges: list[Step]


Schedule: TypeAlias = list[Step | Fork]


def _opposite(literal: Literal) -> Literal:
    return Literal(literal.predicate, not literal.holds)


def _union(guards: Iterable[Guard | None]) -> Guard | None:
    """None stands for a guard that never holds."""
    distinct = list(dict.fromkeys(guards))
    if len(distinct) < 2:
        return distinct[0] if distinct else ()
    if None in distinct:
        return None
    literals = dict.fromkeys(x for guard in sorted(filter(None, distinct), key=len, reverse=True) for x in guard)
    return None if any(_opposite(literal) in literals for literal in literals) else tuple(literals)


class Guards:
    """The guards of a scope's ops, and the schedule that follows from them."""

    def __init__(self, scope: Scope, order: Sequence[Operation]) -> None:
        self._scope = scope
        self._steps: dict[Operation, Step] = {}  # Leaves out the ops that are always dead.
        self._roots: dict[Tensor, Tensor] = {}
        self._is_plain = not any(op.type in kinds.SWITCHES or op.type in kinds.MERGES for op in order)
        if self._is_plain:
            self.schedule: Schedule = [Step(op) for op in order]
        else:
            self.schedule = _arrange([step for op in order for step in self._add(op)], 0)

    def of(self, tensor: Tensor) -> Guard | None:
        if self._is_plain or tensor in self._scope.given:
            return ()
        op = tensor.op
        guard = self._steps[op].guard if op in self._steps else None
        if op.type not in kinds.SWITCHES or guard is None:
            return guard
        return _union([guard, (Literal(self._roots.get(op.inputs[1], op.inputs[1]), tensor.value_index == 1),)])

    def _add(self, op: Operation) -> list[Step]:
        scope, steps = self._scope, self._steps
        step = Step(op, after=[steps[other] for other in predecessors(scope, op) if other in steps])
        if op.type in kinds.MERGES:
            return self._add_merge(step)
        controls = (steps[other].guard if other in steps else None for other in op.control_inputs if other in scope.ops)
        guard = () if op.type == "ControlTrigger" else _union([*map(self.of, scope.ops[op]), *controls])
        if guard is None:
            return []
        if len(guard) + scope.depth > DEEPEST_NESTING:
            raise ResourceExhaustedError(f"Branches and loops nest more than {DEEPEST_NESTING} deep", node=op.name)
        if (op.type == "Identity" or op.type == "Switch") and not _is_variable(op.inputs[0]):
            root = self._roots.get(op.inputs[0], op.inputs[0])
            self._roots.update((tensor, root) for tensor in op.outputs if tensor not in scope.given)
        step.guard, steps[op] = guard, step
        return [step]

    def _add_merge(self, step: Step) -> list[Step]:
        """Dead control inputs do not make a Merge dead."""
        guards = [(position, self.of(tensor)) for position, tensor in enumerate(step.op.inputs)]
        alive = [(position, guard) for position, guard in guards if guard is not None]
        if not alive:
            return []
        self._steps[step.op] = step
        shared = set(alive[0][1]).intersection(*(guard for _, guard in alive))
        step.guard = tuple(literal for literal in alive[0][1] if literal in shared)
        options = [(position, tuple(x for x in guard if x not in shared)) for position, guard in alive]
        step.choice = Choice([option for option in options if not option[1]][:1] or options)
        if len(step.choice.options) == 1 or step.choice.pivot is not None:
            return [step]
        decision = Step(step.op, step.guard, step.after, step.choice, decides=True)
        step.guard, step.after = (*step.guard, Literal(step.choice, True)), [decision]
        return [decision, step]


def _is_variable(tensor: Tensor) -> bool:
    return tensor.known_dtype is not None and tensor.known_dtype.is_ref


def _fork_of(step: Step, depth: int) -> Tensor | Choice | None:
    if len(step.guard) > depth:
        return step.guard[depth].predicate
    return step.choice.pivot if step.choice and not step.decides else None


def _arrange(steps: Sequence[Step], depth: int) -> Schedule:
    """Gather steps whose guards agree up to `depth`, keeping their order as far as that allows.

    It works backwards from the results, since a branch's constants are ready long before it should start, while its
    Merges are ready just when it should end.
    """
    forks = [_fork_of(step, depth) for step in steps]
    if all(fork is None for fork in forks):
        return list(steps)
    positions = {step: position for position, step in enumerate(steps)}
    sources = [[positions[other] for other in step.after if other in positions] for step in steps]
    followers = [0] * len(steps)
    for source in (source for group in sources for source in group):
        followers[source] += 1
    ready: list[tuple[bool, int]] = []
    ready_in: dict[Tensor | Choice | None, list[int]] = defaultdict(list)
    done: set[int] = set()

    def release(position: int) -> None:
        definition = steps[position].op.definition
        may_wait = forks[position] is not None or definition is None or bool(definition.traits)
        heappush(ready, (may_wait, -position))
        ready_in[forks[position]].append(position)

    def finish(position: int) -> None:
        done.add(position)
        for source in sources[position]:
            followers[source] -= 1
            if not followers[source]:
                release(source)

    for position in (position for position, count in enumerate(followers.copy()) if not count):
        release(position)
    schedule: Schedule = []
    while ready:
        position = -heappop(ready)[1]
        if position in done:
            continue
        if (predicate := forks[position]) is None:
            schedule.append(steps[position])
            finish(position)
            continue
        members: list[int] = []
        later: list[int] = []
        needed: set[int] = set()
        while ready_in[predicate]:
            member = ready_in[predicate].pop()
            # A Merge gives its value after the fork, which is too late for the fork's own members.
            if len(steps[member].guard) == depth and member in needed:
                later.append(member)
                continue
            members.append(member)
            needed.update(sources[member])
            finish(member)
        ready_in[predicate] = later
        schedule.append(_fork(predicate, [steps[member] for member in sorted(members)], depth))
    return schedule[::-1]


def _fork(predicate: Tensor | Choice, members: Sequence[Step], depth: int) -> Fork:
    if_true, if_false = (
        _arrange([step for step in members if len(step.guard) > depth and step.guard[depth].holds is side], depth + 1)
        for side in (True, False)
    )
    return Fork(predicate, if_true, if_false, [step for step in members if len(step.guard) == depth])
