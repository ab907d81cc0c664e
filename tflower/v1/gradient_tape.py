"""`tf.GradientTape`, in a graph: `tf.gradients` through the ops that were added while the tape was open."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from tflower.compiler.frontend.graph import Operation, Tensor, convert_to_tensor, get_default_graph
from tflower.compiler.frontend.graph.functional import in_dependency_order
from tflower.compiler.frontend.model_files.restoration import VARIABLE_OPS
from tflower.v1.framework import nest
from tflower.v1.framework.wrapping import sizes_of
from tflower.v1.ops import arrays
from tflower.v1.ops.elementwise import range_
from tflower.v1.ops.gradients import UnconnectedGradients, gradients
from tflower.v1.ops.higher_order import map_fn
from tflower.v1.ops.reductions import reduce_sum
from tflower.v1.state.variables import Variable


def _only_passes_on(op: Operation) -> bool:
    """A captured tensor and the value of a variable are made once, perhaps long before the tape."""
    return op.mirrored is not None or (op.type == "Identity" and op.inputs[0].op.type in VARIABLE_OPS)


class GradientTape:
    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent, self._watches_variables = persistent, watch_accessed_variables
        self._start: int | None = None
        self.reset()

    def reset(self) -> None:
        self._watched: dict[Any, None] = {}
        self._recorded: set[Operation] = set()
        self._is_spent = False
        if self._start is not None:
            self.__enter__()

    def __enter__(self) -> Self:
        self._graph = get_default_graph()
        self._start = self._graph.version
        return self

    def __exit__(self, *exception: object) -> None:
        self._recorded, self._start = self._ops(), None

    def _ops(self) -> set[Operation]:
        if self._start is None:
            return self._recorded
        return self._recorded | {op for op in self._graph.get_operations() if op.id >= self._start}

    @contextmanager
    def stop_recording(self) -> Iterator[None]:
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def watch(self, tensor: Any) -> None:
        self._watched |= dict.fromkeys(nest.flatten(tensor))

    def watched_variables(self) -> tuple[Variable, ...]:
        inputs = {x.op.mirrored or x for op in self._ops() for x in op.inputs}
        trainable = self._graph.get_collection("trainable_variables") if self._watches_variables else []
        accessed = [v for v in trainable if v.handle in inputs or v._snapshot in inputs]
        return tuple(dict.fromkeys([*(x for x in self._watched if isinstance(x, Variable)), *accessed]))

    def _differentiator(self, targets: list[Tensor], sources: Any, unconnected: Any) -> Any:
        """A function from parts of the targets, and their weights, to a gradient for each of the sources."""
        if self._is_spent:
            raise RuntimeError("GradientTape.gradient can only be called once on non-persistent tapes.")
        self._is_spent, recorded = not self._persistent, self._ops()
        behind = in_dependency_order(y.op for y in targets)
        stops = [x for op in behind if op not in recorded and not _only_passes_on(op) for x in op.outputs]

        def is_watched(x: Any) -> bool:
            is_implied = self._watches_variables and x.trainable if isinstance(x, Variable) else x.op in recorded
            return is_implied or x in self._watched

        def differentiate(ys: Any, weights: Any = None) -> list[Any]:
            watched = list(filter(is_watched, xs := nest.flatten(sources)))
            found = dict(zip(watched, gradients(ys, watched, weights, stop_gradients=stops)))
            fills = UnconnectedGradients(unconnected) is UnconnectedGradients.ZERO
            return [arrays.zeros_like(x) if fills and found.get(x) is None else found.get(x) for x in xs]

        return differentiate

    def gradient(
        self, target: Any, sources: Any, output_gradients: Any = None, unconnected_gradients: Any = "none"
    ) -> Any:
        ys = list(map(convert_to_tensor, nest.flatten(target)))
        weights = None if output_gradients is None else nest.flatten(output_gradients)
        return nest.pack_sequence_as(sources, self._differentiator(ys, sources, unconnected_gradients)(ys, weights))

    def _jacobian(self, target: Tensor, values: Tensor, sources: Any, unconnected: Any) -> list[Any]:
        """For each source, the gradients of each of the `values`, which are made of `target`. A loop stacks them."""
        differentiate, flat = self._differentiator([target], sources, unconnected), arrays.reshape(values, [-1])
        connected = {k: g.dtype for k, g in enumerate(differentiate(target)) if g is not None}

        def row(position: Tensor) -> dict[int, Tensor]:
            found = differentiate(flat[position])
            return {k: convert_to_tensor(found[k]) for k in connected}

        rows = map_fn(row, range_(arrays.size(flat)), connected) if connected else {}
        return [
            arrays.reshape(rows[k], [*sizes_of(values), *sizes_of(convert_to_tensor(x))]) if k in rows else None
            for k, x in enumerate(nest.flatten(sources))
        ]

    def jacobian(self, target: Any, sources: Any, unconnected_gradients: Any = "none", *hints: Any, **more: Any) -> Any:
        """The hints say how TensorFlow is to vectorize."""
        return nest.pack_sequence_as(sources, self._jacobian(target, target, sources, unconnected_gradients))

    def batch_jacobian(
        self, target: Any, source: Any, unconnected_gradients: Any = "none", *hints: Any, **more: Any
    ) -> Any:
        """Each row of `target` depends on its own row of `source` alone."""
        (found,) = self._jacobian(target, reduce_sum(target, 0), source, unconnected_gradients)
        return None if found is None else arrays.move_axis(found, target.shape.rank - 1, 0)
