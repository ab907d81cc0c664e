"""What all metrics share: totals in local variables, and a formula over them."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, get_default_graph
from tflower.runtime import dtypes
from tflower.v1.framework.graphs import GraphKeys
from tflower.v1.framework.wrapping import apply
from tflower.v1.ops.arrays import expand_dims, ones_like, squeeze, zeros
from tflower.v1.ops.elementwise import cast
from tflower.v1.state.assignment import assign_add
from tflower.v1.state.variable_scopes import variable_scope
from tflower.v1.state.variables import Variable

Metric = tuple[Any, Any]
"""The value so far, and what adds a batch to it."""

_SHARED = ("metrics_collections", "updates_collections", "name")


def metric(scope: str, before_name: int = 0) -> Callable[[Callable[..., Metric]], Callable[..., Metric]]:
    """Builds in a scope of that default name, and adds the three parameters that every metric has.

    As in TensorFlow, they come between the function's positional parameters and its keyword-only ones, of which
    the first `before_name` precede `name`.
    """

    def decorate(function: Callable[..., Metric]) -> Callable[..., Metric]:
        kind, own = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.signature(function).parameters.values()
        shared = [inspect.Parameter(name, kind, default=None) for name in _SHARED]
        late = [parameter.replace(kind=kind) for parameter in own if parameter.kind is not kind]
        late.insert(before_name, shared.pop())
        signature = inspect.Signature([*(parameter for parameter in own if parameter.kind is kind), *shared, *late])

        @functools.wraps(function)
        def scoped(*args: Any, **keywords: Any) -> Metric:
            given = signature.bind(*args, **keywords).arguments
            *collections, name = (given.pop(key, None) for key in _SHARED)
            with variable_scope(name, scope, list(given.values())):
                result = function(**given)
                for keys, item in zip(collections, result):
                    get_default_graph().add_to_collections(keys or (), item)
            return result

        scoped.__dict__["__signature__"] = signature
        return scoped

    return decorate


def streamed(formula: Callable[..., Any], increments: Mapping[str, Tensor]) -> Metric:
    """Keeps a named total of each increment. The formula is applied to the totals, and to their updates."""
    keys = [GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES]
    totals = [Variable(functools.partial(zeros, x.shape, x.dtype), False, keys, name=k) for k, x in increments.items()]
    with get_default_graph().control_dependencies(increments.values()):  # A batch that fails changes no total.
        updated = [assign_add(total, x) for total, x in zip(totals, increments.values())]
    value, update = formula(*totals), formula(*updated)
    return apply("Identity", value, name="value"), apply("Identity", update, name="update_op")


def ratio(numerator: Any, denominator: Any) -> Tensor:
    """Zero where nothing has been counted."""
    return apply("DivNoNan", numerator, denominator)


def aligned(labels: Any, predictions: Any) -> tuple[Tensor, Tensor]:
    """Drops a last axis of size 1 that only one of the two has."""
    a, b = convert_to_tensor(labels), convert_to_tensor(predictions)
    a, b = _without_spare_axis(a, b), _without_spare_axis(b, a)
    b.shape.assert_is_compatible_with(a.shape)
    return a, b


def _without_spare_axis(x: Tensor, other: Tensor) -> Tensor:
    has_more = None not in (x.shape.rank, other.shape.rank) and len(x.shape) == len(other.shape) + 1
    return squeeze(x, [-1]) if has_more and x.shape[-1].is_compatible_with(1) else x


def weights_for(values: Tensor, weights: Any, dtype: Any = dtypes.float32) -> Tensor:
    """A weight for each value."""
    ones = ones_like(values, dtype)
    if weights is None:
        return ones
    given = cast(weights, dtype)
    if given.shape.rank and values.shape.rank is not None:
        given = expand_dims(given, -1) if len(given.shape) + 1 == len(values.shape) else given
        given = _without_spare_axis(given, values)
        if given.shape.rank not in (0, len(values.shape)):
            raise ValueError(f"weights of shape {given.shape} can not be broadcast to values of shape {values.shape}")
    return apply("BroadcastTo", given, apply("Shape", ones))
