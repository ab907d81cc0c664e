"""`tf.contrib.graph_editor`: walking a graph, and copying or rewiring its parts."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tflower.compiler.frontend.graph import Graph, Operation, Tensor, convert_to_tensor
from tflower.compiler.frontend.graph.functional import copy_op, in_dependency_order
from tflower.v1.framework import nest

__all__ = [
    "add_control_inputs", "copy_with_input_replacements", "filter_ops", "filter_ops_from_regex", "filter_ts",
    "filter_ts_from_regex", "get_backward_walk_ops", "get_forward_walk_ops", "get_walks_intersection_ops",
    "graph_replace", "make_view", "reroute_ts", "sgv",
]  # fmt: skip


@dataclass
class SubGraphView:
    ops: list[Operation]


def _listed(items: Any) -> list[Any]:
    if isinstance(items, Graph | SubGraphView):
        return items.get_operations() if isinstance(items, Graph) else items.ops
    return [items] if hasattr(items, "graph") else [x for item in items or () for x in _listed(item)]


def make_view(*ops: Any) -> SubGraphView:
    return SubGraphView(list(dict.fromkeys(_listed(ops))))


sgv = make_view


def filter_ops(ops: Any, positive_filter: Any) -> list[Operation]:
    return [op for op in _listed(ops) if positive_filter is True or positive_filter(op)]


def filter_ts(ops: Any, positive_filter: Any) -> list[Tensor]:
    """Of the ops' inputs and outputs."""
    tensors = [x for side in ("inputs", "outputs") for op in _listed(ops) for x in getattr(op, side)]
    return [x for x in dict.fromkeys(tensors) if positive_filter is True or positive_filter(x)]


def filter_ops_from_regex(ops: Any, regex: Any) -> list[Operation]:
    return filter_ops(ops, lambda op: re.search(regex, op.name))


def filter_ts_from_regex(ops: Any, regex: Any) -> list[Tensor]:
    return filter_ts(ops, lambda x: re.search(regex, x.name))


def _walk(
    seeds: list[Operation], step: Callable[[Operation], Iterable[Operation]], inclusive: bool, within: Any, fits: Any
) -> list[Operation]:
    allowed = set(_listed(within))
    found = [op for op in dict.fromkeys(seeds) if not allowed or op in allowed]
    count, seen = len(found), set(found)
    for op in found:
        for other in step(op):
            if other not in seen and (not allowed or other in allowed) and (fits is None or fits(other)):
                seen.add(other)
                found.append(other)
    return found if inclusive else found[count:]


def get_forward_walk_ops(
    seed_ops: Any, inclusive: bool = True, within_ops: Any = None, within_ops_fn: Any = None, stop_at_ts: Any = ()
) -> list[Operation]:
    stops = set(_listed(stop_at_ts))
    seeds = [op for x in _listed(seed_ops) for op in (x.consumers() if isinstance(x, Tensor) else [x])]

    def users(op: Operation) -> list[Operation]:
        return [user for x in op.outputs if x not in stops for user in x.consumers()]

    return _walk(seeds, users, inclusive, within_ops, within_ops_fn)


def get_backward_walk_ops(
    seed_ops: Any,
    inclusive: bool = True,
    within_ops: Any = None,
    within_ops_fn: Any = None,
    stop_at_ts: Any = (),
    control_inputs: bool = False,
) -> list[Operation]:
    stops = set(_listed(stop_at_ts))

    def sources(op: Operation) -> list[Operation]:
        return [x.op for x in op.inputs if x not in stops] + (op.control_inputs if control_inputs else [])

    return _walk([getattr(x, "op", x) for x in _listed(seed_ops)], sources, inclusive, within_ops, within_ops_fn)


def get_walks_intersection_ops(
    forward_seed_ops: Any, backward_seed_ops: Any, forward_inclusive: bool = True, backward_inclusive: bool = True
) -> list[Operation]:
    behind = set(get_backward_walk_ops(backward_seed_ops, backward_inclusive))
    return [op for op in get_forward_walk_ops(forward_seed_ops, forward_inclusive) if op in behind]


@dataclass
class _Copies:
    _transformed_ops: dict[Operation, Operation]

    def transformed(self, original: Any, missing_fn: Callable[[Any], Any] = lambda x: None) -> Any:
        def copy_of(x: Any) -> Any:
            if (copy := self._transformed_ops.get(getattr(x, "op", x))) is None:
                return missing_fn(x)
            return copy if isinstance(x, Operation) else copy.outputs[x.value_index]

        return nest.map_structure(copy_of, original)


def copy_with_input_replacements(
    sgv: Any, replacement_ts: Mapping[Any, Any], dst_scope: str = ""
) -> tuple[SubGraphView, _Copies]:
    """Copies of the ops, in the same graph. They read each other, the replacements, or what the originals read."""
    wanted, copies = set(_listed(sgv)), dict[Operation, Operation]()
    for op in sorted(wanted, key=lambda op: op.id):
        with op.graph.name_scope(None):
            name = op.graph.unique_name(f"{dst_scope.rstrip('/')}/{op.name}".lstrip("/"))
        copies[op] = copy_op(op, op.graph, name, op.inputs, ())
    tensors = {x: y for op, copy in copies.items() for x, y in zip(op.outputs, copy.outputs)}
    tensors |= {old: convert_to_tensor(new) for old, new in replacement_ts.items()}
    for op, copy in copies.items():
        copy.connect([tensors.get(x, x) for x in op.inputs], [copies.get(x, x) for x in op.control_inputs])
    return SubGraphView(list(copies.values())), _Copies(copies)


def graph_replace(target_ts: Any, replacement_ts: Mapping[Any, Any], dst_scope: str = "") -> Any:
    """The targets, computed anew with some tensors replaced."""
    changed: set[Operation] = set()
    for op in in_dependency_order(x.op for x in nest.flatten(target_ts)):
        if any(x in replacement_ts for x in op.inputs) or changed.intersection(op.predecessors()):
            changed.add(op)
    if not changed:
        raise ValueError("Targets and replacements are not connected!")
    return copy_with_input_replacements(changed, replacement_ts, dst_scope)[1].transformed(target_ts, lambda x: x)


def reroute_ts(ts0: Any, ts1: Any, can_modify: Any = None, cannot_modify: Any = None) -> int:
    """Make the users of `ts1` read `ts0`. Returns the number of edges changed."""
    allowed, barred = set(_listed(can_modify)), set(_listed(cannot_modify))
    edges = [
        (op, position, new)
        for new, old in zip(_listed(ts0), _listed(ts1), strict=True)
        for op in dict.fromkeys(old.consumers())
        if (can_modify is None or op in allowed) and op not in barred
        for position, x in enumerate(op.inputs)
        if x is old
    ]
    for op, position, new in edges:
        op._update_input(position, new)
    return len(edges)


def add_control_inputs(op: Operation, cops: Any) -> None:
    op._add_control_inputs(_listed(cops))
