"""Reverse-mode differentiation of a graph: new ops, in the default graph, that compute gradients."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from tflower.compiler.frontend.gradients.common import Gradients, is_differentiable, ops, zeros_like
from tflower.compiler.frontend.gradients.registry import CONTEXT, Rule, differentiating, find_rule
from tflower.compiler.frontend.graph import FunctionGraph, Operation, Tensor, convert_to_tensor, get_default_graph
from tflower.compiler.frontend.graph.shapes import are_compatible, merge_shapes
from tflower.compiler.frontend.graph.signatures import PARAMETER, WHILES
from tflower.runtime import dtypes
from tflower.runtime.collection import without_collection

_PASS_ON = Rule(lambda op, grad: grad)


class Paths:
    """The ops that `ys` depend on through differentiable tensors, each after its inputs.

    With `leaves_function`, a captured tensor depends on the one outside that it stands for.
    """

    def __init__(self, ys: Iterable[Tensor], leaves_function: bool = False, stops: Collection[Operation] = ()) -> None:
        self.inputs: dict[Operation, Sequence[Tensor]] = {}
        roots = list(filter(is_differentiable, ys))
        self.tensors = set(roots)
        entered: dict[Operation, Sequence[Tensor]] = {}
        pending = [y.op for y in reversed(roots)]
        while pending:
            if (op := pending[-1]) in entered:
                self.inputs.setdefault(op, entered[pending.pop()])
                continue
            outer = op.mirrored if leaves_function else None
            entered[op] = () if op in stops else op.inputs if outer is None else [outer]
            sources = list(filter(is_differentiable, entered[op]))
            self.tensors.update(sources)
            pending += [x.op for x in reversed(sources) if x.op not in entered]

    def dependents(self, xs: Iterable[Tensor]) -> set[Tensor]:
        """`xs`, and the tensors on the paths that depend on them."""
        found = set(filter(is_differentiable, xs))
        for op, inputs in self.inputs.items():
            if not found.isdisjoint(inputs):
                found.update(filter(is_differentiable, op.outputs))
        return found


@without_collection()
def backpropagate(
    ys: Sequence[Tensor],
    grads: Sequence[Tensor | None],
    xs: Sequence[Tensor],
    stops: Collection[Operation] = (),
    leaves_function: bool = False,
) -> Gradients:
    """The gradient at each of `xs`, given those at `ys`. None flows back through an op in `stops`."""
    terms: dict[Tensor, list[Tensor]] = defaultdict(list)
    for y, grad in zip(ys, grads, strict=True):
        if grad is not None:
            terms[y].append(grad)

    def total(x: Tensor) -> Tensor | None:
        if len(terms[x]) > 1:
            terms[x] = [ops.AddN(terms[x])]
        return terms[x][0] if terms[x] else None

    paths = Paths(list(terms), leaves_function, stops)
    for x in xs:
        _require_outside(x, paths)
    active = paths.dependents(xs)
    for op, inputs in reversed(paths.inputs.items()):
        wanted = tuple(x in active for x in inputs)
        if any(wanted) and any(terms[y] for y in op.outputs):
            if op.type in WHILES:  # As in TensorFlow, a result whose gradient was stopped has zeros instead of none.
                stopped = [y for y in op.outputs if y in paths.tensors and not terms[y] and y.dtype.is_floating]
                terms.update((y, [zeros_like(y)]) for y in stopped)
            for x, grad in zip(inputs, _through(op, inputs, [total(y) for y in op.outputs], wanted)):
                if grad is not None and x in active:
                    terms[x].append(_fitted(grad, x, op))
    return [total(x) for x in xs]


def _require_outside(x: Tensor, paths: Paths) -> None:
    graph = x.graph
    while isinstance(graph, FunctionGraph) and graph.site:
        if graph.site in paths.inputs:
            where = f"it is inside the branch or loop '{graph.site.name}'. Make it outside, or differentiate inside"
            raise ValueError(f"Cannot differentiate with respect to {x!r}: {where}")
        graph = graph.site.graph


def _through(op: Operation, inputs: Sequence[Tensor], grads: Gradients, wanted: tuple[bool, ...]) -> Sequence[Any]:
    rule = _PASS_ON if op.type == PARAMETER else find_rule(op)
    if rule.function is None:
        return ()
    with differentiating(CONTEXT.get().source, op, wanted), get_default_graph().name_scope(f"{op.name}_grad"):
        results = rule.function(op, *(grads if rule.takes_none else filled(op.outputs, grads)))
    results = results if isinstance(results, list | tuple) else [results]
    if len(results) != len(inputs):
        raise ValueError(
            f"Num gradients {len(results)} generated for op {op.name} do not match num inputs {len(inputs)}"
        )
    return results


def filled(outputs: Sequence[Tensor], grads: Sequence[Tensor | None]) -> Gradients:
    """`grads`, with zeros for the missing ones that could have had a value."""
    return [
        zeros_like(y) if grad is None and is_differentiable(y) and y.dtype is not dtypes.resource else grad
        for y, grad in zip(outputs, grads)
    ]


def _fitted(result: Any, x: Tensor, op: Operation) -> Tensor:
    """A gradient has the dtype and shape of its tensor, which is all that may be known of a PyFunc's result."""
    grad = get_default_graph().capture(convert_to_tensor(result, preferred_dtype=x.dtype))
    if x.dtype.kind == "O":
        return grad
    if grad.dtype.base_dtype is not x.dtype.base_dtype or not are_compatible(grad.static_shape, x.static_shape):
        raise ValueError(f"The gradient of operation '{op.name}' for {x!r} does not fit it: {grad!r}")
    if merge_shapes(grad.static_shape, x.static_shape) != grad.static_shape:
        grad = ops.Identity(grad)
        grad.set_shape(x.static_shape)
    return grad
