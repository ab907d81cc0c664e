"""The default graph's scopes and collections as functions, and the ops that feed a graph and tie it together."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import (
    FunctionGraph,
    Operation,
    Tensor,
    TensorLike,
    TensorShape,
    constant_value,
    convert_to_tensor,
    get_default_graph,
    init_scope,
    name_scope,
    raw,
)
from tflower.compiler.frontend.graph.defaults import SESSIONS
from tflower.compiler.frontend.graph.graphs import Graph
from tflower.compiler.frontend.graph.shapes import Dimension
from tflower.runtime import dtypes
from tflower.v1.framework import nest
from tflower.v1.framework.sparse_tensor import SparseTensor

__all__ = [
    "Assert", "GraphKeys", "Print", "add_check_numerics_ops", "add_to_collection", "add_to_collections",
    "colocate_with", "container", "control_dependencies", "device", "dimension_at_index", "dimension_value",
    "disable_eager_execution", "disable_v2_behavior", "executing_eagerly", "get_collection", "get_collection_ref",
    "get_default_session", "get_static_value", "group", "is_tensor", "no_op", "op_scope", "placeholder",
    "placeholder_with_default", "with_dependencies",
]  # fmt: skip

_MARK = "<tensor to print>"


class GraphKeys:
    """The names of the standard collections."""

    GLOBAL_VARIABLES = VARIABLES = "variables"
    LOCAL_VARIABLES = "local_variables"
    METRIC_VARIABLES = "metric_variables"
    MODEL_VARIABLES = "model_variables"
    TRAINABLE_VARIABLES = "trainable_variables"
    TRAINABLE_RESOURCE_VARIABLES = "trainable_resource_variables"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    SAVEABLE_OBJECTS = "saveable_objects"
    SUMMARIES = "summaries"
    QUEUE_RUNNERS = "queue_runners"
    TABLE_INITIALIZERS = "table_initializer"
    ASSET_FILEPATHS = "asset_filepaths"
    REGULARIZATION_LOSSES = "regularization_losses"
    LOSSES = "losses"
    WEIGHTS = "weights"
    BIASES = "biases"
    ACTIVATIONS = "activations"
    UPDATE_OPS = "update_ops"
    SAVERS = "savers"
    INIT_OP = "init_op"
    LOCAL_INIT_OP = "local_init_op"
    READY_OP = "ready_op"
    SUMMARY_OP = "summary_op"
    TRAIN_OP = "train_op"
    GLOBAL_STEP = "global_step"
    EVAL_STEP = "eval_step"
    READY_FOR_LOCAL_INIT_OP = "ready_for_local_init_op"
    RESOURCES = "resources"
    LOCAL_RESOURCES = "local_resources"
    COND_CONTEXT = "cond_context"
    WHILE_CONTEXT = "while_context"


def add_to_collection(name: Any, value: Any) -> None:
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: Any, value: Any) -> None:
    get_default_graph().add_to_collections(names, value)


def get_collection(key: Any, scope: str | None = None) -> list[Any]:
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: Any) -> list[Any]:
    return get_default_graph().get_collection_ref(key)


def control_dependencies(control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
    return get_default_graph().control_dependencies(control_inputs)


def device(device_name_or_function: Any) -> AbstractContextManager[None]:
    return get_default_graph().device(device_name_or_function)


def colocate_with(op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
    return get_default_graph().colocate_with(op, ignore_existing)


def container(container_name: str) -> AbstractContextManager[str]:
    return get_default_graph().container(container_name)


def op_scope(values: Iterable[Any], name: str | None, default_name: str | None = None) -> AbstractContextManager[str]:
    return name_scope(name, default_name, values)


def get_default_session() -> Any:
    return SESSIONS.top


def executing_eagerly() -> bool:
    return False


def disable_v2_behavior() -> None:
    """TensorFlow 1's behaviour is the only one here, but for a strictness that TensorFlow 2's control flow lacks."""
    Graph.clears_arrays = True


def disable_eager_execution() -> None:
    """There is none to disable."""


def is_tensor(x: Any) -> bool:
    return isinstance(x, TensorLike | SparseTensor)


def get_static_value(tensor: Any, partial: bool = False) -> Any:
    """With `partial`, a stack has None for each part that is not known."""
    if not isinstance(tensor, Tensor):
        return None if is_tensor(tensor) else tensor
    value = constant_value(tensor)
    if value is None and partial and tensor.op.type == "Pack" and tensor.op.attrs["axis"] == 0:
        return np.array([get_static_value(part, partial) for part in tensor.op.inputs], object)
    return value if value is None or value.ndim else value[()]


def dimension_value(dimension: Any) -> Any:
    return dimension.value if isinstance(dimension, Dimension) else dimension


def dimension_at_index(shape: TensorShape, index: int) -> Any:
    return Dimension(None) if shape.rank is None else shape[index]


def add_check_numerics_ops() -> Operation:
    """An op that fails, naming the first float tensor of the graph that holds a NaN or an infinity."""
    checks: list[Tensor] = []
    for x in [x for op in get_default_graph().get_operations() for x in op.outputs if x.dtype.is_floating]:
        with control_dependencies(checks[-1:]):
            checks.append(raw.CheckNumerics(x, message=x.name))
    return group(checks)


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """One that is made inside a branch or a loop can be fed like any other."""
    graph = get_default_graph()
    with init_scope() if isinstance(graph, FunctionGraph) and graph.is_branch else nullcontext():
        tensor: Tensor = raw.Placeholder(dtype=dtype, shape=TensorShape(shape), name=name)
    return tensor


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    tensor: Tensor = raw.PlaceholderWithDefault(input, shape=TensorShape(shape), name=name)
    tensor.op.inputs[0].shape.assert_is_compatible_with(shape)
    return tensor


def no_op(name: str | None = None) -> Operation:
    op: Operation = raw.NoOp(name=name)
    return op


def group(*inputs: Any, name: str | None = None) -> Operation:
    """An op that is done when all of `inputs` are."""
    items = nest.flatten(inputs)
    for item in items:
        if not isinstance(getattr(item, "op", item), Operation):
            raise TypeError(f"'inputs' should be zero or more (nested) Tensors. Received {item!r}.")
    with name_scope(name, "group_deps", items) as scope, control_dependencies(items):
        return no_op(scope)


def with_dependencies(dependencies: Sequence[Any], output_tensor: Any, name: str | None = None) -> Tensor:
    scoped = name_scope(name, "control_dependency", [*dependencies, output_tensor])
    with scoped as scope, control_dependencies(dependencies):
        tensor: Tensor = raw.Identity(output_tensor, name=scope)
    return tensor


def tuple_(tensors: Sequence[Any], name: str | None = None, control_inputs: Sequence[Any] | None = None) -> list[Any]:
    """The same values, none of which is there until all are."""
    with name_scope(name, "tuple", tensors):
        items = [item if item is None or isinstance(item, Operation) else convert_to_tensor(item) for item in tensors]
        waited = [item for item in items if item is not None] + list(control_inputs or ())
        if not waited:
            raise ValueError("Must have at least one Tensor.")
        gate = group(*waited)

        def gated(item: Tensor | Operation) -> Tensor | Operation:
            return with_dependencies([gate], item) if isinstance(item, Tensor) else group(gate, item)

        return [None if item is None else gated(item) for item in items]


def Print(
    input_: Any,
    data: Sequence[Any],
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    tensor: Tensor = raw.Print(input_, data, message=message, first_n=first_n, summarize=summarize, name=name)
    return tensor


def Assert(condition: Any, data: Sequence[Any], summarize: int | None = None, name: str | None = None) -> Operation:
    with name_scope(name, "Assert", [condition, data]):
        op: Operation = raw.Assert(convert_to_tensor(condition, dtypes.bool_), data, summarize=summarize)
    return op


def print_(
    *inputs: Any, output_stream: Any = None, summarize: int = 3, sep: str = " ", end: str = "\n", name: Any = None
) -> Operation:
    """An op that prints its inputs, which may be nested and mix tensors with Python's values."""
    with name_scope(name, "PrintV2", inputs) as scope:
        tensors = [leaf for leaf in nest.flatten(inputs) if isinstance(leaf, TensorLike)]
        marked = nest.map_structure(lambda leaf: _MARK if isinstance(leaf, TensorLike) else leaf, inputs)
        template = sep.join(map(str, marked)).replace(repr(_MARK), _MARK)
        text = raw.StringFormat(tensors, template=template, placeholder=_MARK, summarize=summarize)
        if len(inputs) == len(tensors) == 1 and inputs[0] is tensors[0] and _is_text(convert_to_tensor(inputs[0])):
            text = inputs[0]
        stream = (
            output_stream if isinstance(output_stream, str) else "stdout" if output_stream is sys.stdout else "stderr"
        )
        op: Operation = raw.PrintV2(text, output_stream=stream, end=end, name=scope)
    return op


def _is_text(tensor: Tensor) -> bool:
    return tensor.dtype.base_dtype is dtypes.string and tensor.static_shape == ()
