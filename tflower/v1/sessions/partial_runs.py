"""Running a graph in stages. Each stage is compiled by itself, and is fed what the earlier ones computed."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from tflower.compiler.frontend.graph import Graph, Operation, Tensor
from tflower.compiler.frontend.graph.liveness import Liveness, Scope, Search
from tflower.compiler.frontend.graph.signatures import IDENTITIES, SWITCHES
from tflower.compiler.frontend.scheduling.guards import Guards
from tflower.compiler.frontend.scheduling.ordering import changes_a_resource, effect_order
from tflower.compiler.ir.nodes import Trait
from tflower.driver.executable import Executable
from tflower.runtime import dtypes
from tflower.runtime.errors import InvalidArgumentError, UnimplementedError
from tflower.v1.framework import nest
from tflower.v1.sessions.steps import Signature, Step


def _is_unrepeatable(op: Operation) -> bool:
    """A TensorArray or a stack is made anew when its ops run again."""
    writes = op.definition is not None and Trait.WRITES in op.definition.traits
    return writes and not op.type.startswith(("TensorArray", "Stack"))


def _is_worth_keeping(tensor: Tensor) -> bool:
    """A handle is opened again, a reference variable is read again, and a constant stays one."""
    source = tensor
    while source.op.type in IDENTITIES | SWITCHES:
        source = source.op.inputs[0]
    is_handle = source.dtype.is_ref or source.dtype in (dtypes.resource, dtypes.variant)
    return not is_handle and source.op.type != "Const" and tensor.graph.is_feedable(tensor)


class Progress:
    """The values that are known so far, and the ops that have run. No op takes effect twice."""

    def __init__(self, graph: Graph, compile: Callable[[Signature], Executable]) -> None:
        self.graph = graph
        self.values: dict[Tensor, Any] = {}
        self.done: set[Operation] = set()
        self._compile = compile

    def needed_for(self, elements: Sequence[Tensor | Operation]) -> Scope:
        tensors = [element for element in elements if isinstance(element, Tensor)]
        targets = [element for element in elements if isinstance(element, Operation) and element not in self.done]
        with self.graph.as_default():
            return Liveness(self.done).of(self.graph, list(self.values), tensors, targets)

    def advance(self, elements: Sequence[Tensor | Operation], kept: Collection[Tensor]) -> list[Any]:
        """The values of `elements`. Those of the tensors in `kept` that are computed on the way are remembered."""
        scope, is_unrepeatable = self.needed_for(elements), Search(_is_unrepeatable)
        for op in scope.ops:
            if op in self.done and is_unrepeatable(op):
                reason = "it has an effect, and a result that cannot be kept between stages. Fetch both in one stage"
                raise UnimplementedError(f"'{op.name}' would have to run again: {reason}", node=op.name)
        guards = Guards(scope, effect_order(scope, changes_a_resource))
        outputs = (tensor for op in scope.ops for tensor in op.outputs if tensor in kept)
        remembered = [tensor for tensor in outputs if _is_worth_keeping(tensor) and guards.of(tensor) == ()]
        fetches = [x for x in dict.fromkeys([*elements, *remembered]) if x not in self.values and x not in self.done]
        results = self._run(fetches, [tensor for tensor in self.values if tensor in scope.tensors]) if fetches else {}
        self.values.update((tensor, results[tensor]) for tensor in remembered if tensor in results)
        self.done.update(scope.ops)
        known = self.values | results
        return [known.get(element) for element in elements]

    def _run(self, fetches: Sequence[Any], feeds: Sequence[Tensor]) -> dict[Any, Any]:
        done = frozenset(self.done)
        step = Step(self.graph, fetches, feeds, lambda signature: self._compile(signature._replace(done=done)))
        return dict(zip(fetches, step.run(self.values[tensor] for tensor in feeds)))


class PartialRun:
    """The handle that `Session.partial_run_setup` gives. It holds no resource but the values computed so far."""

    def __init__(
        self, graph: Graph, fetches: Sequence[Any], feeds: Sequence[Any], compile: Callable[[Signature], Executable]
    ) -> None:
        whole = Step(graph, fetches, feeds, compile)
        self._progress = Progress(graph, compile)
        self._compile = compile
        self._feeds, self._fetches = set(whole.fed), set(whole.fetched)
        self._unfed, self._unfetched = set(whole.fed), dict.fromkeys(whole.fetched)

    def run(self, fetches: Any, feeds: Mapping[Any, Any]) -> Any:
        if not self._unfetched:
            raise InvalidArgumentError("Must run 'setup' before performing partial runs: this one has finished")
        progress = self._progress
        step = Step(progress.graph, nest.flatten(fetches), list(feeds), self._compile)
        given = dict(zip(step.fed, step.accept(feeds.values())))
        _require_pending("feed", "fed", given, self._feeds, self._unfed)
        _require_pending("fetch", "fetched", step.fetched, self._fetches, self._unfetched)
        self._unfed -= given.keys()
        progress.values.update((tensor, array.copy()) for tensor, array in given.items())
        now = progress.needed_for(step.fetched)
        if missing := sorted(tensor.name for tensor in self._unfed & now.tensors):
            raise InvalidArgumentError(f"The fetches can't be computed from the feeds so far: they need {missing}")
        later = [element for element in self._unfetched if element not in step.fetched]
        results = progress.advance(step.fetched, self._wanted_later(now, later))
        self._unfetched = dict.fromkeys(later)
        return nest.refill(fetches, iter(step.assemble(results)))

    def _wanted_later(self, now: Scope, later: Sequence[Tensor | Operation]) -> set[Tensor]:
        """What the remaining fetches take from the ops of this stage."""
        progress = self._progress
        rest = progress.needed_for(later)
        wanted = {tensor for op, inputs in rest.ops.items() if op not in now.ops for tensor in inputs}
        wanted.update(element for element in later if isinstance(element, Tensor))
        return {  # One more result of a branch or a loop may need more feeds.
            tensor
            for tensor in wanted
            if tensor.op in now.ops
            and (tensor.op not in now.regions or self._unfed.isdisjoint(progress.needed_for([tensor]).tensors))
        }


def _require_pending(role: str, verb: str, used: Collection[Any], declared: set[Any], left: Collection[Any]) -> None:
    for element in used:
        if element not in declared:
            raise InvalidArgumentError(f"The {role} {element.name} was not specified in partial_run_setup.")
        if element not in left:
            raise InvalidArgumentError(f"The {role} {element.name} has already been {verb}.")
