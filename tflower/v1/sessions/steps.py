"""One spelling of a run's fetches and feeds: how its values get to compiled code, and its results back."""

from __future__ import annotations

import linecache
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tflower.compiler.frontend.graph import Graph, Operation, Tensor, TensorLike
from tflower.compiler.frontend.graph.shapes import are_compatible
from tflower.compiler.frontend.translation.translate import to_module
from tflower.compiler.ir.nodes import Module
from tflower.driver.executable import Executable
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import OpError
from tflower.v1.framework import nest
from tflower.v1.framework.composites import Composite


class Signature(NamedTuple):
    """What decides the compiled code, apart from shapes."""

    feeds: tuple[Tensor, ...]
    fetches: tuple[Tensor, ...]
    targets: tuple[Operation, ...]
    feed_dtypes: tuple[DType, ...]
    done: frozenset[Operation] = frozenset()  # The ops that earlier stages of a partial run have run.
    is_traced: bool = False

    def module(self, graph: Graph) -> Module:
        return to_module(graph, self.feeds, self.fetches, self.targets, self.feed_dtypes, self.done)


def _parts(item: Any) -> list[Any]:
    return list(item.parts) if isinstance(item, Composite) else [item]


class _Feed:
    __slots__ = ("dtype", "last_shape", "tensor")

    def __init__(self, graph: Graph, key: Any) -> None:
        try:
            self.tensor: Tensor = graph.as_graph_element(key, allow_operation=False)
        except (KeyError, TypeError, ValueError) as error:
            raise TypeError(f"Cannot interpret feed_dict key as Tensor: {error.args[0]}") from None
        if not graph.is_feedable(self.tensor):
            raise ValueError(f"Tensor {self.tensor!r} may not be fed.")
        dtype = self.tensor.known_dtype
        # Arrays of exactly this NumPy dtype and of the last shape need no more looking at.
        self.dtype = dtype.numpy if dtype and dtype.kind != "O" else None
        self.last_shape: tuple[int, ...] | None = None

    def accept(self, value: Any) -> Array:
        tensor = self.tensor
        if isinstance(value, TensorLike | Composite):
            raise TypeError(f"The value of a feed cannot be a tf.Tensor, but '{tensor.name}' is given {value!r}")
        if tensor.known_dtype and tensor.dtype.kind == "O":
            array = np.asarray(value, object)  # The program's entry looks at the elements.
        elif value is None and (self.dtype is None or self.dtype.kind in "iu"):  # NumPy makes it NaN or False.
            raise TypeError(f"None cannot be fed to '{tensor.name}'")
        else:
            try:
                array = np.asarray(value, self.dtype)
            except OverflowError as error:
                raise TypeError(f"The value for '{tensor.name}' is not compatible with its dtype: {error}") from None
        if array.shape != self.last_shape and not are_compatible(array.shape, tensor.static_shape):
            expected = f"for Tensor '{tensor.name}', which has shape '{tensor.shape}'"
            raise ValueError(f"Cannot feed value of shape {array.shape} {expected}")
        self.last_shape = array.shape
        return array


class Step:
    """`fetches` is flat. A key of `feeds` may be nested."""

    def __init__(
        self, graph: Graph, fetches: Sequence[Any], feeds: Sequence[Any], compile: Callable[[Signature], Executable]
    ) -> None:
        self._graph = graph
        self._compile = compile
        self._keys, self._fetches = feeds, fetches
        self._feeds = [_Feed(graph, part) for leaf in nest.flatten(feeds) for part in _parts(leaf)]
        self._is_flat = not any(nest.is_nested(key) or isinstance(key, Composite) for key in feeds)
        groups = [[self._fetched(part) for part in _parts(fetch)] for fetch in fetches]
        elements = [element for group in groups for element in group]
        self._tensors = tuple(dict.fromkeys(element for element in elements if isinstance(element, Tensor)))
        self._targets = tuple(dict.fromkeys(element for element in elements if isinstance(element, Operation)))
        positions = {tensor: position for position, tensor in enumerate(self._tensors)}
        is_direct = list(self._tensors) == elements and len(groups) == len(elements)
        self._places = None if is_direct else [[positions.get(element) for element in group] for group in groups]
        self._executable: Executable | None = None

    @property
    def fed(self) -> tuple[Tensor, ...]:
        return tuple(feed.tensor for feed in self._feeds)

    @property
    def fetched(self) -> tuple[Tensor | Operation, ...]:
        return *self._tensors, *self._targets

    def _fetched(self, fetch: Any) -> Any:
        if fetch is None:
            raise TypeError('Argument `fetch` = None has invalid type "NoneType". Cannot be None')
        try:
            element = self._graph.as_graph_element(fetch)
        except TypeError as error:
            raise TypeError(f"Argument `fetch` = {fetch!r} must be a string or Tensor. ({error})") from None
        except (KeyError, ValueError) as error:
            raise ValueError(
                f"Argument `fetch` = {fetch!r} cannot be interpreted as a Tensor. ({error.args[0]})"
            ) from None
        if not self._graph.is_fetchable(element):
            raise ValueError(f"Operation '{element.name}' has been marked as not fetchable.")
        return element

    def accept(self, values: Iterable[Any]) -> list[Array]:
        """An array for each tensor that is fed."""
        return [
            x if type(x) is np.ndarray and x.dtype is feed.dtype and x.shape == feed.last_shape else feed.accept(x)
            for feed, x in zip(self._feeds, values if self._is_flat else self._spread(values))
        ]

    def run(self, values: Iterable[Any]) -> list[Any]:
        arrays = self.accept(values)
        try:
            results = [x if x.ndim else x[()] for x in (self._executable or self._prepare(arrays))(*arrays)]
        except OpError as error:
            blame(error, self._graph)
            raise
        return results if self._places is None else self.assemble(results)

    def assemble(self, results: Sequence[Any]) -> list[Any]:
        """From the values of the tensors that are fetched to those of the caller's fetches."""
        if self._places is None:
            return list(results)
        return [_assembled(fetch, results, places) for fetch, places in zip(self._fetches, self._places)]

    def _spread(self, values: Iterable[Any]) -> Iterator[Any]:
        for key, value in zip(self._keys, values):
            for leaf, part in zip(nest.flatten(key), nest.flatten_up_to(key, value)):
                given = leaf.parts_of(part) if isinstance(leaf, Composite) else [part]
                if len(given) != (count := len(_parts(leaf))):
                    raise ValueError(f"{leaf!r} is fed a value for each of its {count} tensors, in that order")
                yield from given

    def _prepare(self, arrays: Sequence[Array]) -> Executable:
        feeds = self.fed
        types = tuple(tensor.known_dtype or dtypes.as_dtype(array.dtype) for tensor, array in zip(feeds, arrays))
        executable = self._compile(Signature(feeds, self._tensors, self._targets, types))
        if all(tensor.has_dtype for tensor in feeds):
            self._executable = executable
        return executable


def _assembled(fetch: Any, results: Sequence[Any], places: Sequence[int | None]) -> Any:
    parts = [None if place is None else results[place] for place in places]
    return fetch.value_of(*parts) if isinstance(fetch, Composite) else parts[0]


def blame(error: OpError, graph: Graph) -> None:
    """Give an error the op at fault, and the line of the user's code that made it."""
    if error.op is None and (op := graph.find_node(error.node)):
        error.op, error.node_def = op, op.node_def
        if op.source:
            file, line = op.source
            error.message += f"\nDefined at {file}:{line}: {linecache.getline(file, line).strip()}"
