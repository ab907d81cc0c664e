"""`cond`, `case` and `while_loop`, which build If, Case and While nodes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tflower.compiler.frontend.graph import (
    FunctionGraph,
    Operation,
    Tensor,
    TensorShape,
    constant,
    convert_to_tensor,
    get_default_graph,
    name_scope,
    raw,
)
from tflower.compiler.frontend.graph.functional import make_case, make_if, make_while
from tflower.compiler.frontend.graph.shapes import StaticShape, are_compatible, as_static_shape, common_shape
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.v1.framework import nest
from tflower.v1.framework.composites import Composite
from tflower.v1.framework.graphs import Assert, with_dependencies
from tflower.v1.framework.indexed_slices import IndexedSlices
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.ops.tensor_array import TensorArray

__all__ = ["case", "cond", "switch_case", "while_loop"]

Branch = Callable[[], Any]


def _tensors(item: Any, hint: DType | None = None) -> list[Tensor]:
    """The tensors that carry a value into or out of a function."""
    if isinstance(item, TensorArray):
        return [item.flow]
    if isinstance(item, Composite):
        return list(item.parts)
    if isinstance(item, Operation):
        return [with_dependencies([item], constant(True))]
    return [] if item is None else [convert_to_tensor(item, dtype_hint=hint)]


def _rebuilt(item: Any, tensors: Iterator[Tensor]) -> Any:
    if isinstance(item, TensorArray):
        return item.with_flow(next(tensors))
    if isinstance(item, Composite):
        return item.with_parts(*(next(tensors) for _ in item.parts))
    return None if item is None else next(tensors)


def _matched(item: Any, alternatives: Sequence[Any]) -> Any:
    """Where one branch gives IndexedSlices, all do, with one dtype of indices. A dense tensor has all its rows."""
    slices = [other for other in alternatives if isinstance(other, IndexedSlices)]
    if not slices:
        return item
    if not isinstance(item, IndexedSlices):
        shape = raw.Shape(item)
        item = IndexedSlices(item, raw.Range(0, shape[0], 1), shape)

    def widened(name: str) -> Any:
        tensors = [getattr(other, name) for other in (item, *slices)]
        if any(tensor is None for tensor in tensors):
            return None
        widest = max((tensor.dtype for tensor in tensors), key=lambda dtype: dtype.size)
        return tensors[0] if tensors[0].dtype is widest else raw.Cast(tensors[0], DstT=widest)

    return IndexedSlices(item.values, widened("indices"), widened("dense_shape"))


def _carried(item: Any) -> Any:
    """A plain result as a tensor. It is converted with the rest of its branch, so that nodes are numbered in order."""
    return item if item is None or isinstance(item, TensorArray | Composite) else _tensors(item)[0]


def _region(name: str) -> FunctionGraph:
    return FunctionGraph(name, get_default_graph(), is_branch=True)


def _require_callable(**functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"'{name}' must be callable.")


def _unwrapped(value: Any) -> Any:
    return value[0] if isinstance(value, list | tuple) and len(value) == 1 else value


def _choose(functions: Sequence[Branch], make: Callable[[list[FunctionGraph]], list[Tensor]], strict: bool) -> Any:
    graphs, returned = [_region("branch") for _ in functions], []
    for graph, function in zip(graphs, functions):
        with graph.as_default():
            result = function()
            if result is None:
                raise ValueError("Each branch must have a return value.")
            returned.append(nest.map_structure(_carried, result if strict else _unwrapped(result)))
    for result in returned[1:]:
        try:
            nest.assert_same_structure(returned[0], result, check_types=strict)
        except (TypeError, ValueError) as error:
            raise type(error)(f"Incompatible return values of the branches: {error}") from None
    columns = list(zip(*map(nest.flatten, returned)))
    for position, graph in enumerate(graphs):
        with graph.as_default():
            leaves = [_matched(column[position], column) for column in columns]
            graph.outputs = [graph.capture(tensor) for leaf in leaves for tensor in _tensors(leaf)]
        first, other = ([tensor.dtype.base_dtype.name for tensor in g.outputs] for g in (graphs[0], graph))
        if first != other:
            raise ValueError(f"Outputs of the branches must have the same types: {first} and {other}")
    # Where the branches give different TensorArrays, the handle is a result too.
    handles = [isinstance(a, TensorArray) and any(b.handle is not a.handle for b in rest) for a, *rest in columns]
    for position, graph in enumerate(graphs):
        graph.outputs += [graph.capture(items[position].handle) for items, own in zip(columns, handles) if own]
    # An Identity lets a control dependency or a target name one result, and not all of them.
    results = iter([raw.Identity(tensor, name="Merge") for tensor in make(graphs)])
    items = [_rebuilt(c[0] if isinstance(leaf, TensorArray) else leaf, results) for leaf, c in zip(leaves, columns)]
    items = [item.with_flow(item.flow, next(results)) if own else item for item, own in zip(items, handles)]
    return nest.pack_sequence_as(returned[0], items)


def cond(
    pred: Any,
    true_fn: Branch | None = None,
    false_fn: Branch | None = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Branch | None = None,
    fn2: Branch | None = None,
) -> Any:
    """What `true_fn` returns if `pred` holds, else what `false_fn` does. Only the ops of that one run."""
    if (true_fn and fn1) or (false_fn and fn2):
        raise TypeError("cond(): give true_fn and false_fn, or fn1 and fn2, but not both")
    functions: list[Any] = [true_fn or fn1, false_fn or fn2]
    _require_callable(true_fn=functions[0], false_fn=functions[1])
    with name_scope(name, "cond", [pred]):
        predicate = _predicate(pred)
        return _choose(functions, lambda graphs: make_if(predicate, graphs[0], graphs[1]), strict)


def _predicate(value: Any) -> Tensor:
    predicate = convert_to_tensor(value)
    if not predicate.dtype.is_bool:
        raise TypeError(f"A predicate must be a bool, but got {predicate!r}")
    if any(size not in (None, 1) for size in predicate.static_shape or ()):
        raise ValueError(f"Shape must be rank 0 for a predicate, but got {predicate!r}")
    scalar: Tensor = raw.Reshape(predicate, constant([], dtypes.int32)) if predicate.static_shape else predicate
    return scalar


def case(
    pred_fn_pairs: Any, default: Branch | None = None, exclusive: bool = False, strict: bool = False, name: str = "case"
) -> Any:
    """The result of the first function whose predicate holds. A plain dict is sorted by their names."""
    if isinstance(pred_fn_pairs, Mapping):
        is_ordered = type(pred_fn_pairs) is not dict
        pred_fn_pairs = list(pred_fn_pairs.items())
        pred_fn_pairs = pred_fn_pairs if is_ordered else sorted(pred_fn_pairs, key=lambda pair: pair[0].name)
    if not isinstance(pred_fn_pairs, list | tuple) or any(len(pair) != 2 for pair in pred_fn_pairs):
        raise TypeError("'pred_fn_pairs' must be a list, tuple, or dict of predicates and functions")
    functions = [function for _, function in pred_fn_pairs] + ([] if default is None else [default])
    _require_callable(**{f"function {position}": function for position, function in enumerate(functions or [None])})
    with name_scope(name, "case", [predicate for predicate, _ in pred_fn_pairs]):
        flags = raw.Pack([_predicate(predicate) for predicate, _ in pred_fn_pairs] + [constant(True)])
        counts = raw.Cast(flags, DstT=dtypes.int32)
        true_count, checks = raw.Sum(counts, 0) - 1, []
        if exclusive:
            checks.append(
                Assert(true_count <= 1, ["Input error: exclusive=True: more than 1 conditions are True", flags])
            )
        if default is None:
            checks.append(Assert(true_count >= 1, ["Input error: None of the conditions evaluated as True", flags]))
        index = with_dependencies(checks, raw.ArgMax(counts, 0, output_type=dtypes.int32))
        return _choose(functions, lambda graphs: make_case(index, graphs), strict)


def switch_case(branch_index: Any, branch_fns: Any, default: Branch | None = None, name: str = "switch_case") -> Any:
    """The result of the function at `branch_index`; out of range, that of `default` or else of the last one."""
    items = list(branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns)
    numbered: dict[int, Any] = dict(enumerate(items) if all(map(callable, items)) else items)
    if not items or sorted(numbered) != list(range(len(items))):
        raise ValueError(f"The branches must be numbered from 0 with no gaps or repeats, not {sorted(numbered)}")
    functions = [numbered[position] for position in range(len(items))] + ([] if default is None else [default])
    _require_callable(**{f"branch {position}": function for position, function in enumerate(functions)})
    with name_scope(name, "switch_case", [branch_index]):
        index = convert_to_tensor(branch_index, dtypes.int32)
        return _choose(functions, lambda graphs: make_case(index, graphs), True)


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: Any = None,
    return_same_structure: bool = False,
) -> Any:
    """Apply `body` to the loop variables while `cond` holds. Iterations run one after another."""
    _require_callable(cond=cond, body=body)
    if not isinstance(loop_vars, list | tuple):
        raise TypeError(f"'loop_vars' must be a list or a tuple, not {loop_vars!r}")
    if not loop_vars:
        raise ValueError("'loop_vars' must be provided.")
    if parallel_iterations < 1:
        raise TypeError("'parallel_iterations' must be a positive integer.")
    items = nest.flatten(loop_vars)
    with name_scope(name, "while", items):
        groups = [_tensors(item) for item in items]
        start = [tensor for group in groups for tensor in group]
        shapes = _invariants(loop_vars, groups, shape_invariants)
        test, step = _region("while_condition"), _region("while_body")

        def enter(graph: FunctionGraph) -> Any:
            state = (graph.parameter(tensor.dtype.base_dtype, shape) for tensor, shape in zip(start, shapes))
            return nest.pack_sequence_as(loop_vars, [_rebuilt(item, state) for item in items])

        with test.as_default():
            test.outputs = [test.capture(_predicate(cond(*enter(test))))]
        with step.as_default():
            returned = _as_state(body(*enter(step)), loop_vars)
            hints = (group[0].dtype if group else None for group in groups)
            step.outputs = [step.capture(t) for pair in zip(nest.flatten(returned), hints) for t in _tensors(*pair)]
        _hold_invariants(start, step)
        count = len(start)
        if maximum_iterations is not None:
            start.append(_limit(convert_to_tensor(maximum_iterations, name="maximum_iterations"), test, step))
        exits = [raw.Identity(tensor, name="Exit") for tensor in make_while(test, step, start)[:count]]
        results = iter(exits if back_prop else [raw.StopGradient(tensor) for tensor in exits])
        packed = nest.pack_sequence_as(returned, [_rebuilt(item, results) for item in items])
    return packed[0] if len(items) == 1 and not return_same_structure else packed


def _as_state(returned: Any, loop_vars: Sequence[Any]) -> Any:
    """The body of a loop of one variable may return it bare."""
    is_bare = not isinstance(returned, list | tuple) or (len(loop_vars) == 1 and len(returned) != 1)
    returned = [returned] if is_bare else returned
    nest.assert_same_structure(list(loop_vars), list(returned), check_types=False)
    return returned


def _invariants(loop_vars: Any, groups: Sequence[Sequence[Tensor]], stated: Any) -> list[StaticShape]:
    shapes: list[StaticShape] = []
    invariants = [None] * len(groups) if stated is None else nest.flatten_up_to(loop_vars, stated)
    for item, group, invariant in zip(nest.flatten(loop_vars), groups, invariants):
        if isinstance(item, SparseTensor):
            shapes += [(None, group[0].shape[1].value), (None,), group[2].static_shape]
        elif isinstance(item, IndexedSlices):
            values = item.values.static_shape if stated is None else as_static_shape(invariant)
            shapes += [values, (values[0] if values else None,), *(tensor.static_shape for tensor in group[2:])]
        elif isinstance(item, Composite):
            shapes += [(TensorShape([None]) + tensor.shape[1:]).sizes for tensor in group]
        elif stated is None or isinstance(item, TensorArray) or not group:
            shapes += [tensor.static_shape for tensor in group]
        else:
            shapes.append(as_static_shape(getattr(invariant, "shape", invariant)))
            if not are_compatible(shapes[-1], group[0].static_shape):
                found = (
                    f"It enters the loop with shape {group[0].shape}, but the invariant is {TensorShape(shapes[-1])}"
                )
                raise ValueError(f"The shape invariant specified for {group[0].name} is not compatible. {found}.")
            if common_shape(shapes[-1], group[0].static_shape) != shapes[-1]:
                group[0].set_shape(shapes[-1])
    return shapes


def _hold_invariants(start: Sequence[Tensor], step: FunctionGraph) -> None:
    """A shape that changes is a mistake. One that merely might is checked when the loop runs."""
    if len(step.outputs) != len(start):
        raise ValueError(f"The loop has {len(start)} tensors, but its body returns {len(step.outputs)}")
    for first, before, after in zip(start, step.parameters, step.outputs):
        if after.dtype.base_dtype is not before.dtype:
            found = f"{before.dtype.name}, but is {after.dtype.name} after one iteration"
            raise ValueError(f"The tensor '{first.name}' enters the loop as {found}")
        if not are_compatible(before.static_shape, after.static_shape):
            raise ValueError(
                f"Input tensor '{first.name}' enters the loop with shape {before.shape}, but has shape {after.shape} "
                "after one iteration. To allow the shape to vary, use the `shape_invariants` argument of tf.while_loop."
            )
        if common_shape(before.static_shape, after.static_shape) != before.static_shape:
            before.set_shape(before.shape)


def _limit(maximum: Tensor, test: FunctionGraph, step: FunctionGraph) -> Tensor:
    """Give the loop a counter that ends it, and return the counter's start."""
    if maximum.static_shape:
        raise ValueError(f"'maximum_iterations' must be a scalar. Received shape: {maximum.shape}")
    dtype = maximum.dtype.base_dtype
    with test.as_default():
        test.outputs = [(test.parameter(dtype, ()) < maximum) & test.outputs[0]]
    with step.as_default():
        step.outputs.append(step.parameter(dtype, ()) + 1)
    return constant(0, dtype, name="iteration_counter")
