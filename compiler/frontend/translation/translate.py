"""From a graph, its feeds and its fetches to a module of the `tf` dialect."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.graphs import FunctionGraph, Graph, Operation, Tensor
from tflower.compiler.frontend.graph.liveness import Liveness, Scope, Search
from tflower.compiler.frontend.graph.shapes import StaticShape, merge_shapes
from tflower.compiler.frontend.scheduling.guards import Guards
from tflower.compiler.frontend.scheduling.ordering import changes_a_resource, effect_order
from tflower.compiler.frontend.scheduling.queues import enqueue_credits
from tflower.compiler.frontend.stablehlo.call_module import expand_modules
from tflower.compiler.frontend.translation.emitting import Emitter
from tflower.compiler.frontend.translation.expansions import called_function
from tflower.compiler.frontend.translation.regions import Context, ScopeTranslation, unfed_message, value_dtype
from tflower.compiler.ir.nodes import ENTRY, Block, Function, Module, Symbol, Type, Value
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import InvalidArgumentError, OpError, UnimplementedError
from tflower.runtime.formats.attributes import FunctionRef, ShapeAttr


def to_module(
    graph: Graph,
    feeds: Sequence[Tensor],
    fetches: Sequence[Tensor],
    targets: Iterable[Operation] = (),
    feed_dtypes: Sequence[DType | None] | None = None,
    done: Collection[Operation] = (),
) -> Module:
    """The entry takes the feeds, runs what the fetches and targets need, and returns the fetches.

    `feed_dtypes` serve for the feeds whose dtypes the graph does not tell. Control edges from ops in `done` are met.
    """
    for tensor, count in Counter(feeds).items():
        if count > 1:
            raise InvalidArgumentError(f"The tensor '{tensor.name}' is fed twice")
    with graph.as_default():
        translation = _Translation(done)
        root = translation.analyse(graph, feeds, fetches, targets)
        given = zip(feeds, feed_dtypes or [None] * len(feeds), strict=True)
        types = [Type((t.known_dtype or dtype or t.dtype).base_dtype, feed_shape(t)) for t, dtype in given]
        body = translation.body(root, types, fetches)
        entry = Function(ENTRY, body, [tensor.name for tensor in feeds], [tensor.name for tensor in fetches])
        module = Module({ENTRY: entry, **translation.functions()})
    expand_modules(module)
    return module


def feed_shape(tensor: Tensor) -> StaticShape:
    """What the graph states of a fed tensor's shape. What was only inferred does not bind a feed."""
    stated = tensor.op.attribute("shape") if tensor.op.type in kinds.FEEDABLE else None
    return merge_shapes(stated.dims if isinstance(stated, ShapeAttr) else None, tensor.declared_shape)


class _Translation:
    def __init__(self, done: Collection[Operation]) -> None:
        self._liveness = Liveness(done)
        self._writes = Search(changes_a_resource)
        self._guards: dict[Scope, Guards] = {}
        self._credits: dict[Operation, int] = {}
        self._scopes: dict[FunctionGraph, Scope] = {}
        self._symbols: dict[FunctionGraph, Symbol] = {}
        self._names = {ENTRY}

    def analyse(
        self, graph: Graph, feeds: Sequence[Tensor], fetches: Sequence[Tensor], targets: Iterable[Operation]
    ) -> Scope:
        """Find all that is needed, and report all that is lacking, before anything is translated."""
        roots = [self._liveness.of(graph, feeds, fetches, targets)]
        lacking: dict[str, Operation] = {}
        faults: list[OpError] = []
        for root in roots:
            for _, op in root.walk():
                if fault := op.problem or _misplaced(op):
                    faults.append(fault)
                elif not _is_supported(op):
                    lacking.setdefault(op.type, op)
                else:
                    roots += [self._add(function) for function in _functions(op) if function not in self._scopes]
        if lacking:
            listed = ", ".join(f"{type} (node '{lacking[type].qualified_name}')" for type in sorted(lacking))
            raise UnimplementedError(f"The graph needs ops that tflower does not have: {listed}")
        if faults:
            raise faults[0]
        self._require_feeds(roots[0])
        return roots[0]

    def _add(self, function: FunctionGraph) -> Scope:
        name = function.name if function.name not in self._names else f"{function.name}_{len(self._names)}"
        while name in self._names:
            name += "_"
        self._names.add(name)
        self._symbols[function] = Symbol(name)
        self._scopes[function] = self._liveness.of(function, function.inputs, function.outputs)
        return self._scopes[function]

    def _require_feeds(self, root: Scope) -> None:
        """A placeholder behind a Switch is missed only if its branch runs."""
        self._schedule(root)
        placeholders = sorted((op for op in root.ops if op.type in kinds.PLACEHOLDERS), key=lambda op: op.id)
        if unfed := [op for op in placeholders if self._guards[root].of(op.outputs[0]) == ()]:
            raise InvalidArgumentError("; ".join(map(unfed_message, unfed)), node=unfed[0].name)

    def _schedule(self, root: Scope) -> None:
        pending = [] if root in self._guards else [root]
        for scope in pending:
            order = effect_order(scope, self._writes)
            self._guards[scope] = Guards(scope, order)
            for op, credit in enqueue_credits(scope, order).items():
                self._credits[op] = self._credits.get(op, 0) + credit
            pending += [region for regions in scope.regions.values() for region in regions]

    def body(self, scope: Scope, types: Sequence[Type], results: Sequence[Tensor]) -> Block:
        self._schedule(scope)
        block = Block([Value(type) for type in types])
        emitter = Emitter(block)
        translation = ScopeTranslation(scope, Context(self._guards, self._credits, emitter, self._symbols.__getitem__))
        block.results = [emitter.reach(v) for v in translation.run(dict(zip(scope.given, block.params)), results)]
        return block

    def functions(self) -> dict[str, Function]:
        translated = {}
        for function, scope in self._scopes.items():
            name = self._symbols[function].name
            types = [Type(value_dtype(t.dtype), None if t.dtype.is_ref else t.declared_shape) for t in function.inputs]
            translated[name] = Function(name, self.body(scope, types, function.outputs), noinline=function.noinline)
        return translated


def _is_supported(op: Operation) -> bool:
    return op.definition is not None or op.called is not None


def _misplaced(op: Operation) -> OpError | None:
    if op.type in kinds.FRAME_OPS:
        return InvalidArgumentError(f"This {op.type} is not part of a whole loop", node=op.qualified_name)
    if op.is_open and op.type in kinds.REGIONS | kinds.SWITCHES | kinds.MERGES:
        return InvalidArgumentError(f"{op.type} must state the dtypes of its inputs", node=op.qualified_name)
    return None


def _functions(op: Operation) -> list[FunctionGraph]:
    """The functions that the op needs in the module."""
    try:
        if function := called_function(op):
            return [function]
        if not (names := op.definition and op.definition.parameters):
            return []
        named = [name for name in names if isinstance(op.attribute(name), FunctionGraph | FunctionRef)]
        return list(dict.fromkeys(map(op.function, named)))
    except OpError as error:
        raise error.at(op.qualified_name) from None
