"""Differentiation: `gradients`, `hessians` and `custom_gradient`, and the registry of gradient functions."""

import enum
import functools
import inspect
import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from tflower.compiler.frontend.gradients import NoGradient, backpropagate, registry
from tflower.compiler.frontend.gradients.backpropagation import Paths
from tflower.compiler.frontend.gradients.common import ops, value_dtype, zeros_like
from tflower.compiler.frontend.gradients.registry import CUSTOM_PREFIX, RULES, differentiating
from tflower.compiler.frontend.graph import (
    FunctionGraph,
    Graph,
    Operation,
    Tensor,
    TensorLike,
    convert_to_tensor,
    get_default_graph,
    name_scope,
    raw,
)
from tflower.compiler.frontend.graph.contexts import graph_of
from tflower.compiler.frontend.graph.functional import make_while
from tflower.runtime import dtypes
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import GraphKeys
from tflower.v1.framework.indexed_slices import as_slices, from_slices, with_slices
from tflower.v1.framework.wrapping import as_list

__all__ = [
    "AggregationMethod", "NoGradient", "NotDifferentiable", "RegisterGradient", "UnconnectedGradients",
    "custom_gradient", "get_gradient_function", "grad_pass_through", "gradients", "hessians", "no_gradient",
    "recompute_grad",
]  # fmt: skip

NotDifferentiable = no_gradient = NoGradient


class RegisterGradient(registry.RegisterGradient):
    """A decorator that registers the gradient function of an op type, or a name for `gradient_override_map`."""

    def __call__(self, f: Any) -> Any:
        super().__call__(with_slices(f))
        return f


def get_gradient_function(op: Operation) -> Any:
    """The function that differentiates `op`, or None if no gradient flows through it."""
    function = registry.get_gradient_function(op)
    return getattr(function, "__wrapped__", function)


class UnconnectedGradients(enum.Enum):
    NONE = "none"
    ZERO = "zero"


class AggregationMethod:
    """Accepted and ignored: sums of gradients are always fused."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


def _initial(y: Tensor, given: Any) -> Tensor:
    if given is None:
        if y.dtype.is_complex:
            raise TypeError(f"Gradients of complex tensors ({y!r}) must set grad_ys")
        return ops.OnesLike(y)
    grad = convert_to_tensor(from_slices(given, y), preferred_dtype=y.dtype, name="grad_y")
    if y.dtype.kind != "O" and grad.dtype.base_dtype is not y.dtype.base_dtype:
        raise TypeError(f"Gradient type {grad.dtype.name} given for the tensor {y!r} must be {y.dtype.base_dtype.name}")
    return ops.Identity(grad)


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str | None = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
    stop_gradients: Any = None,
    unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
) -> list[Any]:
    """For each of `xs`, the derivative of the sum of `ys`, weighted by `grad_ys`; None if they do not depend on it.

    It is IndexedSlices where the `ys` only gather rows.
    """
    fills = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    ys, xs = as_list(ys), as_list(xs)
    given = [None] * len(ys) if grad_ys is None else as_list(grad_ys)
    if len(given) != len(ys):
        raise ValueError(f"Length mismatch. Passed {len(given)} grad_ys for {len(ys)} ys")
    with name_scope(name, "gradients", [*ys, *xs]) as scope, differentiating(scope.rstrip("/")):
        ys, xs = [convert_to_tensor(y, name="y") for y in ys], [convert_to_tensor(x, name="x", as_ref=True) for x in xs]
        stops = {
            convert_to_tensor(x, as_ref=True).op for x in as_list(() if stop_gradients is None else stop_gradients)
        }
        found = backpropagate(ys, list(map(_initial, ys, given)), xs, stops, leaves_function=True)
        found = [zeros_like(x, value_dtype(x)) if grad is None and fills else grad for x, grad in zip(xs, found)]
        return list(map(as_slices, found))


def _jacobian(y: Tensor, x: Tensor) -> Tensor:
    """Of a vector with as many elements as `x`. A loop makes a row at a time."""
    size = ops.Size(y)
    condition, body = (FunctionGraph(role, get_default_graph(), is_branch=True) for role in ("has_row", "next_row"))
    with condition.as_default():
        condition.outputs = [condition.parameter(dtypes.int32, ()) < size]
        condition.parameter(dtypes.variant)
    with body.as_default():
        position, rows = body.parameter(dtypes.int32, ()), body.parameter(dtypes.variant)
        (row,) = gradients(y[position], x, unconnected_gradients="zero")
        body.outputs = [position + 1, ops.TensorListPushBack(rows, row)]
    _, rows = make_while(condition, body, [ops.ZerosLike(size), ops.EmptyTensorList(-1, -1, element_dtype=y.dtype)])
    return ops.TensorListStack(rows, -1, element_dtype=y.dtype)


def hessians(ys: Any, xs: Any, name: str | None = "hessians", *args: Any, **options: Any) -> list[Tensor]:
    """For each of `xs`, the second derivatives of the sum of `ys`, in a tensor that has its shape twice."""
    results = []
    with name_scope(name, "hessians", [*as_list(ys), *as_list(xs)]):
        for x, grad in zip(as_list(xs), gradients(ys, xs, None, "gradients", *args, **options)):
            if grad is None:
                raise ValueError(f"The ys do not depend on {x!r}")
            shape = ops.Shape(grad)
            results.append(ops.Reshape(_jacobian(ops.Reshape(grad, [-1]), x), ops.ConcatV2([shape, shape], 0)))
    return results


def _variables_behind(results: Sequence[Tensor], arguments: Sequence[Tensor]) -> list[TensorLike]:
    """The trainable variables that reach the results by some other way than through the arguments."""
    reached = Paths(results, leaves_function=True, stops={x.op for x in arguments}).tensors - set(arguments)
    return [
        v
        for v in get_default_graph().get_collection(GraphKeys.TRAINABLE_VARIABLES)
        if v.as_tensor(as_ref=True) in reached
    ]


def custom_gradient(f: Callable[..., Any] | None = None) -> Any:
    """Decorate a function that returns its result and a function from the gradients there to those at its arguments.

    If it uses variables, that function also takes `variables`, and returns their gradients as a second list.
    """
    if f is None:
        return custom_gradient

    @functools.wraps(f)
    def decorated(*args: Any, **options: Any) -> Any:
        if options:
            raise ValueError("The custom_gradient decorator takes keyword arguments only in eager execution")
        is_method = bool(args) and getattr(getattr(args[0], f.__name__, None), "__func__", None) is decorated
        operands = nest.map_structure(convert_to_tensor, args[is_method:])
        result, backward = f(*args[:is_method], *operands)
        ys, xs = [convert_to_tensor(y) for y in nest.flatten(result)], nest.flatten(operands)
        variables = _variables_behind(ys, xs)
        spec = inspect.getfullargspec(backward)
        if variables and not ("variables" in spec.args + spec.kwonlyargs or spec.varkw):
            raise TypeError(f"{f.__name__} uses variables, so its grad_fn must accept a keyword argument 'variables'")

        def through_identity(op: Operation, *grads: Tensor) -> list[Any]:
            given = grads[: len(ys)]
            at_inputs, at_variables = backward(*given, variables=variables) if variables else (backward(*given), [])
            at_inputs = nest.flatten(at_inputs)
            if (len(at_inputs), len(at_variables)) != (len(xs), len(variables)):
                expected = f"{len(xs)} gradients" + f" and {len(variables)} for its variables" * bool(variables)
                raise ValueError(f"The custom gradient of {f.__name__} must return {expected}")
            return [*[None] * len(ys), *at_inputs, *at_variables]

        graph = graph_of(ys)
        with graph.as_default(), graph.gradient_override_map({"IdentityN": register_for(graph, through_identity)}):
            return nest.pack_sequence_as(result, raw.IdentityN([*ys, *xs, *variables])[: len(ys)])

    return decorated


def grad_pass_through(f: Callable[..., Any]) -> Any:
    """`f`, with the gradient of the identity."""

    def passing(*args: Any) -> Any:
        def backward(*grads: Tensor, variables: Sequence[Any] | None = None) -> Any:
            return (grads, [None] * len(variables)) if variables else grads

        return f(*args), backward

    return custom_gradient(passing)


def recompute_grad(f: Callable[..., Any]) -> Any:
    """In TensorFlow it saves memory by running `f` again. The results are the same without."""
    return f


def register_for(graph: Graph, function: Callable[..., Any]) -> str:
    """Register a gradient function under a new name, for as long as the graph lives."""
    name = CUSTOM_PREFIX + uuid.uuid4().hex  # No graph that is imported may have the same.
    graph.kept.append(adapted := with_slices(function))
    registry.RegisterGradient(name)(weakref.proxy(adapted, lambda _: RULES.pop(name)))
    return name
