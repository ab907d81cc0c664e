"""Building the nodes that hold functions: calls, If, Case and While."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tflower.compiler.frontend.graph.graphs import FunctionGraph, Graph, Operation, Tensor, get_default_graph
from tflower.compiler.frontend.graph.liveness import region_functions
from tflower.compiler.frontend.graph.signatures import PARAMETER, WHILES
from tflower.runtime.dtypes import DType

_SHAPE_LISTS = ("output_shapes", "_output_shapes")


def _dtypes(tensors: Iterable[Tensor]) -> tuple[DType, ...]:
    return tuple(tensor.dtype.base_dtype for tensor in tensors)


def call_op(function: FunctionGraph, arguments: Sequence[Tensor], name: str | None = None) -> Operation:
    """A call by name, which also passes what the function captures."""
    graph = get_default_graph()
    graph.library.add(function)
    inputs, scope = [*arguments, *function.captures], name or function.name.lstrip("_")
    return graph.create_op(function.name, inputs, _dtypes(function.outputs), name=scope, called=function)


def call(function: FunctionGraph, arguments: Sequence[Tensor], name: str | None = None) -> list[Tensor]:
    return call_op(function, arguments, name).outputs


def share_captures(functions: Sequence[FunctionGraph]) -> list[Tensor]:
    """Have the functions capture the same tensors, in the same order, and return these."""
    captured = list(dict.fromkeys(tensor for function in functions for tensor in function.captures))
    for function in functions:
        function.captures = {tensor: function.capture(tensor) for tensor in captured}
    return captured


def _create(
    op_type: str, inputs: Sequence[Tensor], functions: Sequence[FunctionGraph], name: str | None, **attrs: Any
) -> list[Tensor]:
    op = get_default_graph().create_op(op_type, inputs, name=name, attrs=attrs)
    for function in functions:
        function.site = op
    return op.outputs


def make_if(
    predicate: Tensor, if_true: FunctionGraph, if_false: FunctionGraph, name: str | None = None
) -> list[Tensor]:
    """The branches have no parameters."""
    branches = [if_true, if_false]
    inputs, results = [predicate, *share_captures(branches)], _dtypes(if_true.outputs)
    return _create("If", inputs, branches, name, then_branch=if_true, else_branch=if_false, Tout=results)


def make_case(index: Tensor, branches: Sequence[FunctionGraph], name: str | None = None) -> list[Tensor]:
    inputs = [index, *share_captures(branches)]
    return _create("Case", inputs, branches, name, branches=tuple(branches), Tout=_dtypes(branches[0].outputs))


def make_while(
    condition: FunctionGraph, body: FunctionGraph, start: Sequence[Tensor], name: str | None = None
) -> list[Tensor]:
    """What the functions capture becomes further state, which the body hands on. Returns the rest of the state."""
    captured = share_captures([condition, body])
    body.outputs = [*body.outputs[: len(start)], *body.captures.values()]
    return _create("While", [*start, *captured], [condition, body], name, cond=condition, body=body)[: len(start)]


def add_result(op: Operation, like: Tensor) -> Tensor:
    """Give an op that exists one more output, for a result that its functions have gained."""
    op.add_outputs([like.dtype.base_dtype])
    op.stated["T" if op.type in WHILES else "Tout"] = tuple(y.dtype.base_dtype for y in op.outputs)
    op.stated = {name: value for name, value in op.stated.items() if name not in _SHAPE_LISTS}
    op.encoded = {name: op.encoded[name] for name in op.encoded if name not in _SHAPE_LISTS}
    op.graph.note_edit()
    return op.outputs[-1]


def add_state(loop: Operation, start: Callable[[], Tensor], step: Callable[[Tensor], Tensor]) -> Tensor:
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


def copy_op(
    op: Operation, graph: Graph, name: str, inputs: Sequence[Tensor], control_inputs: Iterable[Operation]
) -> Operation:
    """An op like `op`, faults included, in `graph`."""
    copy = Operation(graph, op.type, name, dict(op.stated))
    copy.definition, copy.called, copy.problem, copy.is_open = op.definition, op.called, op.problem, op.is_open
    copy.encoded, copy.device, copy.source = op.encoded, op.device, op.source
    copy.connect(inputs, control_inputs)
    copy.add_outputs([tensor.known_dtype for tensor in op.outputs])
    for original, tensor in zip(op.outputs, copy.outputs):
        tensor.declared_shape = original.declared_shape
    return graph.add(copy)


def inline(function: FunctionGraph, arguments: Sequence[Tensor]) -> Mapping[Tensor, Tensor]:
    """Copy a function's ops into the default graph. `arguments` stand for all its inputs, captures included.

    Returns the copy of each of its tensors.
    """
    graph = get_default_graph()
    graph.library.absorb(function.library)
    tensors = {inner: graph.capture(outer) for inner, outer in zip(function.inputs, arguments, strict=True)}
    ops = {inner.op: outer.op for inner, outer in tensors.items()}
    for op in in_dependency_order(function.nodes.values()):
        if op.type != PARAMETER:
            inputs, controls = [tensors[tensor] for tensor in op.inputs], [ops[other] for other in op.control_inputs]
            ops[op] = copy_op(op, graph, graph.unique_name(op.name), inputs, [*controls, *graph.scopes.controls])
            tensors.update(zip(op.outputs, ops[op].outputs))
    return tensors


def in_dependency_order(roots: Iterable[Operation]) -> list[Operation]:
    """`roots` and all that they depend on, each op after its inputs."""
    done: dict[Operation, None] = {}
    entered: set[Operation] = set()
    pending = list(roots)[::-1]
    while pending:
        if (op := pending[-1]) in entered:
            done[pending.pop()] = None
        else:
            entered.add(op)
            pending += [other for other in reversed(op.predecessors()) if other not in entered]
    return list(done)
