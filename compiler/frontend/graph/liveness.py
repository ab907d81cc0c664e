"""Which ops a run needs. Within a branch or a loop, only the ops behind its needed results count."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import repeat

from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.graphs import FunctionGraph, Graph, Operation, Tensor
from tflower.compiler.ir.nodes import Trait
from tflower.runtime.errors import InvalidArgumentError, OpError, ResourceExhaustedError

DEEPEST_NESTING = 100
MOST_REGIONS = 100_000
_HOLDERS = kinds.REGIONS.union(kinds.CALLS, kinds.COUNTED_LOOPS)


def region_functions(op: Operation) -> list[FunctionGraph]:
    if op.type in kinds.CASES:
        return op.functions("branches")
    names = ("then_branch", "else_branch") if op.type in kinds.IFS else ("cond", "body")
    return list(map(op.function, names))


def _functions_run_by(op: Operation) -> list[FunctionGraph]:
    if op.type in kinds.COUNTED_LOOPS:
        return [op.function(kinds.COUNTED_LOOPS[op.type])]
    return [callee] if (callee := op.callee) else region_functions(op)


class Search:
    """Tells whether an op, or any op in the functions that it runs, has a property. In doubt it says yes."""

    def __init__(self, test: Callable[[Operation], bool]) -> None:
        self._test = test
        self._found: dict[FunctionGraph, bool] = {}

    def __call__(self, op: Operation, depth: int = 0) -> bool:
        if op.type not in _HOLDERS and not op.called:
            return self._test(op)
        try:
            functions = _functions_run_by(op)
        except OpError:
            return True
        for function in functions:
            if function not in self._found:
                self._found[function] = True
                if depth < DEEPEST_NESTING:
                    self._found[function] = any(self(inner, depth + 1) for inner in function.nodes.values())
        return any(self._found[function] for function in functions)


def has_own_effect(op: Operation) -> bool:
    return op.definition is not None and bool(op.definition.traits & (Trait.WRITES | Trait.CHECKS))


@dataclass(eq=False)
class Scope:
    """One use of a graph: as the whole program, as a called function, or as a region of the op `site`."""

    graph: Graph
    given: dict[Tensor, int]  # The feeds or the function's inputs, with their positions.
    parent: Scope | None = None
    site: Operation | None = None
    depth: int = 0
    ops: dict[Operation, list[Tensor]] = field(default_factory=dict)  # With the inputs that each needs.
    tensors: set[Tensor] = field(default_factory=set)
    regions: dict[Operation, list[Scope]] = field(default_factory=dict)
    wanted: dict[Operation, set[int]] = field(default_factory=dict)  # The outputs of ops with regions.

    def walk(self) -> Iterator[tuple[Scope, Operation]]:
        pending = [self]
        while pending:
            scope = pending.pop()
            yield from ((scope, op) for op in scope.ops)
            pending += [region for regions in scope.regions.values() for region in regions]


class Liveness:
    """An op in `done` has run before, so a control edge from it does not make it needed."""

    def __init__(self, done: Collection[Operation] = ()) -> None:
        self._done = done
        self._has_effect = Search(has_own_effect)
        self._pending: list[tuple[Scope, Tensor | Operation]] = []
        self._region_count = 0
        self._nested: dict[FunctionGraph, int] = {}

    def of(
        self, graph: Graph, given: Sequence[Tensor], results: Iterable[Tensor], targets: Iterable[Operation] = ()
    ) -> Scope:
        root = self._open(Scope(graph, {tensor: position for position, tensor in enumerate(given)}))
        self._need(root, [*results, *targets])
        while self._pending:
            scope, item = self._pending.pop()
            if isinstance(item, Operation):
                self._operation(scope, item)
            elif item not in scope.tensors:
                self._tensor(scope, item)
        return root

    def _need(self, scope: Scope, items: Iterable[Tensor | Operation]) -> None:
        self._pending += zip(repeat(scope), items)

    def _open(self, scope: Scope) -> Scope:
        if isinstance(scope.graph, FunctionGraph):
            self._need(scope, scope.graph.control_outputs)
            if scope.graph.keeps_effects:
                self._need(scope, [op for op in scope.graph.nodes.values() if self._has_effect(op)])
        return scope

    def _tensor(self, scope: Scope, tensor: Tensor) -> None:
        scope.tensors.add(tensor)
        if tensor not in scope.given:
            self._operation(scope, tensor.op)
            if tensor.op in scope.regions:
                self._result(scope, tensor.op, tensor.value_index)
        elif scope.parent and scope.site and scope.site.type in kinds.WHILES:
            self._result(scope.parent, scope.site, scope.given[tensor])
        elif scope.parent and scope.site:
            self._input(scope.parent, scope.site, scope.given[tensor] + 1)

    def _operation(self, scope: Scope, op: Operation) -> None:
        if op in scope.ops:
            return
        if is_supplied(op, scope.given):
            self._need(scope, op.outputs[:1])
            return
        has_regions = op.type in kinds.REGIONS and not op.is_open
        scope.ops[op] = [] if has_regions else list(op.inputs)
        self._need(scope, scope.ops[op])
        if op.control_inputs:
            self._need(scope, [other for other in op.control_inputs if other not in self._done])
        if has_regions:
            functions = region_functions(op)
            _check_counts(op, functions)
            scope.wanted[op], scope.regions[op] = set(), [self._region(scope, op, function) for function in functions]
            if op.type in kinds.WHILES:
                self._need(scope.regions[op][0], functions[0].outputs)
            else:
                self._input(scope, op, 0)

    def _region(self, scope: Scope, op: Operation, function: FunctionGraph) -> Scope:
        self._region_count += 1
        if scope.depth >= DEEPEST_NESTING:
            raise ResourceExhaustedError(f"Branches and loops nest more than {DEEPEST_NESTING} deep", node=op.name)
        if self._region_count + self._count_nested(function) > MOST_REGIONS:
            raise ResourceExhaustedError(f"The graph has more than {MOST_REGIONS:,} branches and loops", node=op.name)
        given = {tensor: position for position, tensor in enumerate(function.inputs)}
        return self._open(Scope(function, given, scope, op, scope.depth + 1))

    def _count_nested(self, function: FunctionGraph, depth: int = 0) -> int:
        """The regions that `function` holds once it is expanded, told without expanding it."""
        if function not in self._nested and depth < DEEPEST_NESTING:
            self._nested[function] = count = 0
            for op in [op for op in function.nodes.values() if op.type in kinds.REGIONS]:
                with suppress(OpError):  # It is reported if the op is needed.
                    count += sum(1 + self._count_nested(inner, depth + 1) for inner in region_functions(op))
            self._nested[function] = count
        return self._nested.get(function, 0)

    def _input(self, scope: Scope, op: Operation, position: int) -> None:
        scope.ops[op].append(op.inputs[position])
        self._need(scope, [op.inputs[position]])

    def _result(self, scope: Scope, op: Operation, position: int) -> None:
        if position in scope.wanted[op]:
            return
        scope.wanted[op].add(position)
        is_loop = op.type in kinds.WHILES
        if is_loop:
            self._input(scope, op, position)
        for region in scope.regions[op][1:] if is_loop else scope.regions[op]:
            assert isinstance(region.graph, FunctionGraph)
            self._need(region, [region.graph.outputs[position]])


def is_supplied(op: Operation, given: Collection[Tensor]) -> bool:
    """Whether the op is a parameter or a fed placeholder, so that waiting for it does not run it."""
    return (op.type == kinds.PARAMETER or op.type in kinds.PLACEHOLDERS) and any(t in given for t in op.outputs)


def _check_counts(op: Operation, functions: Sequence[FunctionGraph]) -> None:
    is_loop = op.type in kinds.WHILES
    for position, function in enumerate(functions):
        is_condition = is_loop and position == 0
        expected = len(op.inputs) if is_loop else len(op.inputs) - 1, 1 if is_condition else len(op.outputs)
        if (len(function.inputs), len(function.outputs)) != expected:
            found = f"'{function.name}' has {len(function.inputs)} and {len(function.outputs)}"
            message = f"{op.type} needs a function of {expected[0]} arguments and {expected[1]} results, but {found}"
            raise InvalidArgumentError(message, node=op.qualified_name)
