"""Side effects attached to tensors that a graph already uses."""

from collections.abc import Callable, Sequence
from typing import Any

from tflower.compiler.frontend.graph import Operation, Tensor, raw
from tflower.runtime import dtypes
from tflower.v1.framework import nest

Effect = Callable[[Tensor], Any]
_SUFFIX = "/subscription/Identity"


def subscribe(tensors: Any, side_effects: Effect | Sequence[Effect]) -> Any:
    """Have the ops that each function builds for a tensor run before anything that uses that tensor.

    The graph is changed in place. Returns the tensors that the users now read.
    """
    effects = [side_effects] if callable(side_effects) else list(side_effects)
    return nest.map_structure(lambda tensor: _subscribe(tensor, effects), tensors)


def _is_subscription(op: Operation) -> bool:
    return op.type == "Identity" and _SUFFIX in op.name


def _subscribe(tensor: Any, effects: Sequence[Effect]) -> Tensor:
    tensor = tensor._as_graph_element() if hasattr(tensor, "_as_graph_element") else tensor
    if not isinstance(tensor, Tensor):
        raise TypeError(f"Can only subscribe to tensors, not to {tensor!r}")
    if tensor.dtype in (dtypes.resource, dtypes.variant):
        return tensor
    existing = next((op for op in (tensor.op, *tensor.users) if _is_subscription(op)), None)
    source, graph = existing.inputs[0] if existing else tensor, tensor.graph
    # An op that waits for the source's node may wait for it through the subscription to another of its outputs.
    stand_ins = {source.op, *(op for output in source.op.outputs for op in output.users if _is_subscription(op))}
    users, waiting = source.consumers(), [op for op in graph.nodes.values() if stand_ins & set(op.control_inputs)]
    with graph.as_default(), graph.name_scope(f"{source.op.name}/subscription/"), graph.control_dependencies(None):
        watchers = [getattr(item, "op", item) for effect in effects for item in nest.flatten(effect(source))]
        identity = existing or raw.Identity(source, name=graph.unique_name("Identity") + "/").op
    for watcher in watchers:
        identity._add_control_input(watcher)
    watched: Tensor = identity.outputs[0]
    if existing is None:
        for op in dict.fromkeys(users + waiting):
            # An op that changes a variable must keep its reference.
            takes_reference = op.definition and any(argument.is_ref for argument in op.definition.inputs)
            if not (source.dtype.is_ref and takes_reference):
                inputs = [watched if given is source else given for given in op.inputs]
                controls = [other for other in op.control_inputs if other is not source.op]
                op.connect(inputs, [*controls, identity] if op in waiting else controls)
        graph.note_edit()
    return watched
