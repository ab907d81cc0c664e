"""Loops over the first axis of tensors: `map_fn`, `scan`, `foldl` and `foldr`."""

from collections.abc import Callable, Sequence
from typing import Any

from tflower.compiler.frontend.graph import (
    Dimension,
    Tensor,
    TensorShape,
    convert_to_tensor,
    get_default_graph,
    name_scope,
    raw,
)
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import GraphKeys
from tflower.v1.ops.control_flow import while_loop
from tflower.v1.ops.tensor_array import TensorArray

__all__ = ["foldl", "foldr", "map_fn", "scan", "vectorized_map"]


def _is_ragged(value: Any) -> bool:
    """Of a tensor or of its spec."""
    return hasattr(value, "ragged_rank")


class _Rows:
    """The slices of nested tensors along their first axis."""

    def __init__(self, elems: Any, fn: Any) -> None:
        if not callable(fn):
            raise TypeError(f"{fn!r} is not callable. Please provide a function.")
        self.structure = elems
        self.tensors: list[Any] = [
            x if _is_ragged(x) else convert_to_tensor(x, name="elem") for x in nest.flatten(elems)
        ]
        if not self.tensors or any(tensor.shape.rank == 0 for tensor in self.tensors):
            raise ValueError("elems must be a 1+ dimensional Tensor, not a scalar")
        self.static_count = Dimension(None)
        for tensor in self.tensors:
            self.static_count = self.static_count.merge_with(tensor.shape[0])
        known = self.static_count.value
        first = self.tensors[0].row_starts() if _is_ragged(self.tensors[0]) else self.tensors[0]
        self.count = raw.Shape(first)[0] if known is None else known
        self._readers = [
            x.__getitem__ if _is_ragged(x) else TensorArray(x.dtype, self.count, clear_after_read=False).unstack(x).read
            for x in self.tensors
        ]

    def __getitem__(self, position: Any) -> Any:
        return nest.pack_sequence_as(self.structure, [read(position) for read in self._readers])

    def stacked(self, structure: Any, arrays: Sequence[TensorArray]) -> Any:
        results = [array.stack() for array in arrays]
        for result in results:
            result.set_shape(TensorShape([self.static_count]) + result.shape[1:])
        return nest.pack_sequence_as(structure, results)


def _leaves(structure: Any, returned: Any) -> list[Any]:
    nest.assert_same_structure(structure, returned, check_types=False)
    return nest.flatten(returned)


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """`fn` of each row, stacked. `dtype` gives the results' structure and dtypes where they differ from the rows'."""
    with name_scope(name, "map", nest.flatten(elems)):
        rows, stated = _Rows(elems, fn), dtype if fn_output_signature is None else fn_output_signature
        own = [x.type_spec.sliced() if _is_ragged(x) else x.dtype for x in rows.tensors]
        structure = nest.pack_sequence_as(elems, own) if stated is None else stated
        specs = nest.flatten(structure)
        types = [x.carrier[0] if _is_ragged(x) else x if isinstance(x, type) else getattr(x, "dtype", x) for x in specs]

        def step(position: Tensor, arrays: list[TensorArray]) -> tuple[Tensor, list[TensorArray]]:
            results = _leaves(structure, fn(rows[position]))
            results = [spec.pack(x) if _is_ragged(spec) else x for spec, x in zip(specs, results)]
            return position + 1, [_written(array, position, result) for array, result in zip(arrays, results)]

        start = [0, [TensorArray(leaf, rows.count, infer_shape=infer_shape) for leaf in types]]
        _, filled = while_loop(lambda position, _: position < rows.count, step, start, back_prop=back_prop)
        stacks = zip(specs, rows.stacked(specs, filled))
        return nest.pack_sequence_as(structure, [s.batched(None).unpack(x) if _is_ragged(s) else x for s, x in stacks])


def vectorized_map(fn: Callable[[Any], Any], elems: Any, fallback_to_while_loop: bool = True, warn: bool = True) -> Any:
    """`map_fn` that finds the results' dtypes itself, by calling `fn` once more on ops that never run."""
    elems = nest.map_structure(convert_to_tensor, elems)
    sample = nest.map_structure(convert_to_tensor, fn(_Rows(elems, fn)[0]))
    variables = get_default_graph().get_collection_ref(GraphKeys.GLOBAL_VARIABLES)
    count = len(variables)
    mapped = map_fn(fn, elems, nest.map_structure(lambda x: x.dtype, sample), name="vectorized_map")
    if made := variables[count:]:
        raise ValueError(f"vectorized_map calls its function twice, which made {made[0].name} anew: make it outside")
    return mapped


def _written(array: TensorArray, position: Any, value: Any) -> TensorArray:
    return array.write(position, convert_to_tensor(value, array.dtype))


def _accumulate(
    fn: Callable[[Any, Any], Any], rows: _Rows, initializer: Any, reverse: bool, back_prop: bool, infer: bool | None
) -> Any:
    """The last accumulated value; or, unless `infer` is None, all of them stacked."""

    def place(step: Any) -> Any:
        return rows.count - 1 - step if reverse else step

    first = nest.map_structure(convert_to_tensor, rows[place(0)] if initializer is None else initializer)
    arrays = [] if infer is None else [TensorArray(t.dtype, rows.count, infer_shape=infer) for t in nest.flatten(first)]

    def recorded(arrays: list[TensorArray], step: Any, values: list[Any]) -> list[TensorArray]:
        return [_written(array, place(step), value) for array, value in zip(arrays, values)]

    def advance(step: Tensor, values: list[Tensor], arrays: list[TensorArray]) -> tuple[Any, ...]:
        values = _leaves(first, fn(nest.pack_sequence_as(first, values), rows[place(step)]))
        return step + 1, values, recorded(arrays, step, values)

    values = nest.flatten(first)
    start = [1, values, recorded(arrays, 0, values)] if initializer is None else [0, values, arrays]
    _, last, filled = while_loop(lambda step, *_: step < rows.count, advance, start, back_prop=back_prop)
    return nest.pack_sequence_as(first, last) if infer is None else rows.stacked(first, filled)


def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Each value of `accumulated = fn(accumulated, row)`, stacked. Without an initializer, the first row is one."""
    with name_scope(name, "scan", nest.flatten(elems)):
        return _accumulate(fn, _Rows(elems, fn), initializer, reverse, back_prop, bool(infer_shape))


def _folding(default_name: str, reverse: bool) -> Callable[..., Any]:
    def fold(
        fn: Callable[[Any, Any], Any],
        elems: Any,
        initializer: Any = None,
        parallel_iterations: int = 10,
        back_prop: bool = True,
        swap_memory: bool = False,
        name: str | None = None,
    ) -> Any:
        """The last value of `accumulated = fn(accumulated, row)`."""
        with name_scope(name, default_name, nest.flatten(elems)):
            return _accumulate(fn, _Rows(elems, fn), initializer, reverse, back_prop, None)

    fold.__name__ = fold.__qualname__ = default_name
    return fold


foldl, foldr = _folding("foldl", False), _folding("foldr", True)
