"""Small functions that only TensorFlow's private modules have, and that programs and tf-slim call."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from tflower.compiler.frontend.graph import Graph, TensorLike, TensorShape, convert_to_tensor, raw
from tflower.compiler.frontend.graph.contexts import graph_of
from tflower.compiler.frontend.graph.private_names import as_op_def
from tflower.compiler.frontend.graph.signatures import find_op
from tflower.runtime import dtypes
from tflower.v1.framework.graphs import GraphKeys, get_static_value, group
from tflower.v1.metrics.streaming import aligned, weights_for
from tflower.v1.ops import arrays
from tflower.v1.ops.control_flow import cond
from tflower.v1.ops.elementwise import cast
from tflower.v1.state.variable_scopes import variable_scope
from tflower.v1.state.variables import Variable
from tflower.v1.train import optimizer


def never(*args: Any) -> bool:
    """The answer to whether eager mode, XLA or TensorFlow 2's behaviour is on."""
    return False


def nothing(*args: Any, **keywords: Any) -> None:
    """For what has no counterpart: an op's XLA context, and hooks for classes in collections, fetches and layers."""


def graph_from_inputs(op_input_list: Iterable[Any], graph: Graph | None = None) -> Graph:
    inputs = list(op_input_list)
    graph = graph or graph_of(inputs)
    for item in inputs:
        if isinstance(own := getattr(item, "graph", None), Graph) and own.outermost is not graph.outermost:
            raise ValueError(f"{item!r} must be from the same graph as the other inputs")
    return graph


def smart_constant_value(pred: Any) -> Any:
    if isinstance(pred, TensorLike):
        return get_static_value(pred)
    if pred not in (0, 1):
        raise TypeError(f"`pred` must be a tensor, a bool, 0 or 1, not {pred!r}")
    return bool(pred)


def smart_cond(pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], name: str | None = None) -> Any:
    """A `cond` that builds one branch alone if the predicate is known."""
    known = smart_constant_value(pred)
    return cond(pred, true_fn, false_fn, name=name) if known is None else true_fn() if known else false_fn()


def shape_internal(input: Any, name: str | None = None, optimize: bool = True, out_type: Any = dtypes.int32) -> Any:
    return arrays.shape(input, name=name, out_type=out_type)


def bucketize(input: Any, boundaries: Sequence[float], name: str | None = None) -> Any:
    return raw.Bucketize(input, boundaries=boundaries, name=name)


def unknown_shape(rank: int | None = None, ndims: int | None = None) -> TensorShape:
    rank = ndims if rank is None else rank
    return TensorShape(None if rank is None else [None] * rank)


def scalar() -> TensorShape:
    return TensorShape([])


def broadcast_weights(weights: Any, values: Any) -> Any:
    values = convert_to_tensor(values)
    weights = convert_to_tensor(weights, values.dtype.base_dtype)
    if None not in (weights.shape.rank, values.shape.rank) and weights.shape.rank not in (0, values.shape.rank):
        raise ValueError(f"weights can not be broadcast to values: their shapes are {weights.shape} and {values.shape}")
    return arrays.broadcast_to(weights, arrays.shape(values))


def list_local_devices(session_config: Any = None) -> list[SimpleNamespace]:
    return [SimpleNamespace(name="/device:CPU:0", device_type="CPU", memory_limit=1 << 28, physical_device_desc="")]


def shared_resources() -> list[Any]:
    """Only the forests of `tf.contrib` register any, and here a forest is in global variables."""
    return []


def initialize_resources(resource_list: Iterable[Any], name: str = "init") -> Any:
    return group([resource.create for resource in resource_list], name=name)


class _OfResourceVariables(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Variable) and instance.is_resource

    def __call__(cls, *args: Any, **keywords: Any) -> Variable:
        keywords["use_resource"] = True
        return Variable(*args, **keywords)


class ResourceVariable(metaclass=_OfResourceVariables):
    """tflower has one class for both kinds of variable."""


def is_resource_variable(var: Any) -> bool:
    return isinstance(var, ResourceVariable)


def metric_variable(shape: Any, dtype: Any, validate_shape: bool = True, name: str | None = None) -> Variable:
    keys = [GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES]
    return Variable(lambda: arrays.zeros(shape, dtype), False, keys, validate_shape, name=name)


def _remove_squeezable_dimensions(predictions: Any, labels: Any, weights: Any) -> tuple[Any, Any, Any]:
    labels, predictions = (None, convert_to_tensor(predictions)) if labels is None else aligned(labels, predictions)
    if weights is not None:
        weights = weights_for(predictions, weights, convert_to_tensor(weights).dtype.base_dtype)
    return predictions, labels, weights


def remove_squeezable_dimensions(labels: Any, predictions: Any, name: str | None = None) -> tuple[Any, Any]:
    return aligned(labels, predictions)


def create_slot(primary: Any, val: Any, name: str, colocate_with_primary: bool = True) -> Variable:
    return optimizer.create_slot(primary, val, name)


def create_zeros_slot(primary: Any, name: str, dtype: Any = None, colocate_with_primary: bool = True) -> Variable:
    return create_slot(primary, lambda: arrays.zeros(primary.shape, dtype or primary.dtype.base_dtype), name)


def state_shape(prefix: Any, suffix: Any, static: bool = False) -> Any:
    """A batch's size, then a state's sizes: as a tensor, or as a list of what is known."""
    parts = [x if isinstance(x, TensorLike) else TensorShape(x).as_list() for x in (prefix, suffix)]
    if not static:
        return arrays.concat([arrays.reshape(x, [-1]) for x in parts], 0)
    return [size for x in parts for size in (x if isinstance(x, list) else [get_static_value(x)])]


def pure_variable_scope(name_or_scope: Any, **options: Any) -> Any:
    return variable_scope(name_or_scope, auxiliary_name_scope=False, **options)


def strip_name_scope(name: str, export_scope: str | None) -> str:
    return re.sub(rf"^(\^|loc:@|){re.escape(export_scope.rstrip('/'))}/+", r"\1", name) if export_scope else name


def prepend_name_scope(name: str, import_scope: str | None) -> str:
    return re.sub(r"^(\^|loc:@|)", rf"\g<1>{import_scope.rstrip('/')}/", name) if import_scope else name


def alias_inplace_update(x: Any, i: Any, v: Any) -> Any:
    """Programs read only the result, and there the update is made in place if it can be."""
    is_one = (i := convert_to_tensor(i)).shape.rank == 0
    return raw.InplaceUpdate(x, i[None] if is_one else i, convert_to_tensor(v)[None] if is_one else v)


def constant_value_as_shape(tensor: Any) -> TensorShape:
    return raw.Empty(cast(tensor, dtypes.int32), dtype=dtypes.float32).shape  # type: ignore[no-any-return]


def is_named_tuple(instance: Any, strict: bool = False) -> bool:
    return isinstance(instance, tuple) and hasattr(instance, "_fields")


def registered_op(name: str) -> Any:
    definition = find_op(name)
    return definition and as_op_def(definition)


class OlderColumn:
    """Libraries derive their columns from it as well as from `DenseColumn`."""


class EagerTensor:
    """No tensor is one."""


uid = itertools.count().__next__
float16_ref = dtypes.as_dtype("float16_ref")
