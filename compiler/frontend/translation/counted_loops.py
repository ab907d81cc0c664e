"""For and MapDefun, which call a function a number of times that is known when they start, as While loops."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

from tflower.compiler.frontend.graph.building import apply, build
from tflower.compiler.frontend.graph.conversion import constant
from tflower.compiler.frontend.graph.functional import call, make_while
from tflower.compiler.frontend.graph.graphs import FunctionGraph, Operation, Tensor, get_default_graph
from tflower.compiler.frontend.graph.signatures import COUNTED_LOOPS
from tflower.runtime.dtypes import DType, int32, int64
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.formats.attributes import ShapeAttr

_EXPANDED: WeakValueDictionary[Operation, FunctionGraph] = WeakValueDictionary()


def expand_counted_loop(op: Operation) -> FunctionGraph:
    if function := _EXPANDED.get(op):
        return function
    body = op.function(COUNTED_LOOPS[op.type])
    _require_dtypes(body, "return", body.outputs, [y.dtype for y in op.outputs])
    function = FunctionGraph(op.qualified_name)
    with function.as_default():
        inputs = [function.parameter(x.dtype.base_dtype) for x in op.inputs]
        function.outputs = _for(body, *inputs) if op.type == "For" else _map(op, body, inputs)
    return _EXPANDED.setdefault(op, function)


def _require_dtypes(body: FunctionGraph, verb: str, tensors: Sequence[Tensor], expected: Sequence[DType]) -> None:
    found, wanted = ([dtype.base_dtype.name for dtype in dtypes] for dtypes in ([x.dtype for x in tensors], expected))
    if found != wanted:
        raise InvalidArgumentError(f"The function '{body.name}' must {verb} {wanted}, not {found}")


def _require(condition: Tensor, *message: Any) -> Operation:
    check: Operation = build("Assert", condition, list(message), name="check")
    return check


def _repeat(count: Tensor, step: Callable[..., Sequence[Tensor]], start: Sequence[Tensor]) -> list[Tensor]:
    """The state after `step(i, *state)` for each int64 `i` below `count`."""
    start = [constant(0, int64), *start]
    condition, body = (FunctionGraph(name, get_default_graph(), is_branch=True) for name in ("remaining", "step"))
    with condition.as_default():
        i, *_ = (condition.parameter(x.dtype) for x in start)
        condition.outputs = [i < count]
    with body.as_default():
        i, *state = (body.parameter(x.dtype) for x in start)
        body.outputs = [i + 1, *step(i, *state)]
    return make_while(condition, body, start)[1:]


def _for(body: FunctionGraph, *inputs: Tensor) -> list[Tensor]:
    """The index is counted in 64 bits, so that a step past the limit cannot wrap around."""
    state = inputs[3:]
    _require_dtypes(body, "take", body.inputs, [int32, *(x.dtype for x in state)])
    start, limit, delta = (apply("Cast", apply("EnsureShape", x, shape=()), DstT=int64) for x in inputs[:3])
    distance = limit - start
    is_valid = apply("Equal", distance, 0) | (apply("Sign", delta) * distance > 0)
    check = _require(is_valid, "Invalid start/limit/delta:", start, limit, delta)
    with get_default_graph().control_dependencies([check]):
        count = -(-abs(distance) // apply("Maximum", abs(delta), 1))
    return _repeat(count, lambda i, *state: call(body, [apply("Cast", start + i * delta, DstT=int32), *state]), state)


def _map(op: Operation, body: FunctionGraph, inputs: Sequence[Tensor]) -> list[Tensor]:
    _require_dtypes(body, "take", body.inputs, [x.dtype for x in inputs])
    mapped, shapes = len(op.attrs["Targuments"]), op.attribute("output_shapes")
    if not mapped:
        raise InvalidArgumentError("MapDefun needs an argument to map over")
    if not isinstance(shapes, tuple) or [type(shape) for shape in shapes] != [ShapeAttr] * len(op.outputs):
        raise InvalidArgumentError("'output_shapes' must hold a shape for each output")
    arguments, captured = inputs[:mapped], inputs[mapped:]
    count, *others = (apply("Shape", x)[0] for x in arguments)
    message = "All arguments must have the same size in dimension 0:"
    checks = [_require(apply("Equal", size, count), message, size, count) for size in others]
    declared = [_shape_operand(shape) for shape in shapes]
    with get_default_graph().control_dependencies(checks):
        lists = [apply("TensorListReserve", s, count, element_dtype=y.dtype) for s, y in zip(declared, op.outputs)]

    def step(i: Tensor, *lists: Tensor) -> list[Tensor]:
        results = call(body, [*(apply("GatherV2", x, i, 0) for x in arguments), *captured])
        return [apply("TensorListSetItem", rows, apply("Cast", i, DstT=int32), y) for rows, y in zip(lists, results)]

    filled = _repeat(apply("Cast", count, DstT=int64), step, lists)
    return [apply("TensorListStack", rows, -1, element_dtype=y.dtype) for rows, y in zip(filled, op.outputs)]


def _shape_operand(shape: ShapeAttr) -> Tensor:
    return constant(-1 if shape.dims is None else [-1 if size is None else size for size in shape.dims], int32)
