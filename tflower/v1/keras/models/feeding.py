"""The batches that a model is fitted on: from arrays, a dataset, a Sequence or a generator."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tflower.runtime.errors import OutOfRangeError
from tflower.v1 import data
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import is_tensor
from tflower.v1.keras import backend as K

Batch = tuple[Any, Any, Any]
"""The inputs, the targets and the weights of the examples. The last two may be None."""


def as_batch(item: Any) -> Batch:
    x, y, weights, *_ = (*item, None, None) if isinstance(item, tuple) else (item, None, None)
    return x, y, weights


def is_in_memory(x: Any) -> bool:
    """Whether a model's input is arrays, and not something that gives batches."""
    return not (_is_stream(x) or x is None or any(map(is_tensor, x[:1] if isinstance(x, list) else nest.flatten(x))))


def _is_stream(x: Any) -> bool:
    return isinstance(x, data.Dataset | data.Iterator | Iterator) or hasattr(x, "on_epoch_end")


def as_arrays(given: Any) -> Any:
    """A list of arrays stays one; a list of numbers, or of lists of them, becomes an array."""
    if isinstance(given, Mapping):
        return {name: as_arrays(value) for name, value in given.items()}
    if isinstance(given, list | tuple) and any(x is None or (hasattr(x, "shape") and np.ndim(x)) for x in given[:1]):
        return list(map(as_arrays, given))
    return given if given is None or is_tensor(given) or hasattr(given, "tocsr") else np.asarray(given)


def arrays_for(given: Any, tensors: Sequence[Any]) -> Any:
    """As `as_arrays`, where the tensors that are fed tell whether a list holds an item for each, or the examples."""
    if not isinstance(given, list | tuple) or not tensors or not given or given[0] is None or np.isscalar(given[0]):
        return as_arrays(given)
    if len(tensors) > 1 or (len(given) == 1 and not _is_one_example(given[0], tensors[0].shape)):
        return [np.asarray(item) if isinstance(item, list | tuple) else as_arrays(item) for item in given]
    return np.asarray(given)


def _is_one_example(item: Any, shape: Any) -> bool:
    if not isinstance(item, list | tuple):
        return False
    sizes = np.shape(item)
    is_batch = shape.is_compatible_with((*sizes, 1) if len(sizes) == 1 else sizes)
    return bool(not is_batch and shape[1:].is_compatible_with(sizes))


def by_position(given: Any, names: Sequence[str], what: str) -> list[Any]:
    """One item for each name, from a dictionary, a list or a single item."""
    if given is None or isinstance(given, Mapping):
        return [given and given.get(name) for name in names]
    items = given if isinstance(given, list | tuple) else [given]
    if len(items) != len(names):
        raise ValueError(f"The model expects {len(names)} {what}, for {list(names)}, but is given {len(items)}")
    return list(items)


def count_of(batch: Any) -> int:
    counts = {x.shape[0] for x in nest.flatten(batch) if x is not None}
    if len(counts) > 1:
        raise ValueError(f"All inputs and targets must have the same number of samples, but have {sorted(counts)}")
    return int(counts.pop()) if counts else 1


def rows(batch: Any, which: Any) -> Any:
    return nest.map_structure(lambda x: None if x is None else x[which], batch)


class Source:
    """Gives the batches of one epoch after another. `convert` makes arrays of a batch as the program gave it.

    With `steps`, a stream goes on where the last epoch left it. Arrays are then given whole at each step, as in
    TensorFlow.
    """

    def __init__(
        self, given: Batch, convert: Callable[[Batch], Batch], batch_size: int, steps: int | None, shuffle: Any = False
    ) -> None:
        x, y, weights = given
        if _is_stream(x) and not (y is None and weights is None):
            raise ValueError(
                "A dataset or a generator gives its own targets and weights: leave `y` and `sample_weight` out"
            )
        self.steps, self.samples, self.batch_size = steps, None, batch_size
        self._given, self._convert, self._shuffles = x, convert, shuffle
        self._arrays: Any = None
        self._next: Any = None
        self._start: Any = None
        if is_in_memory(x):
            self._arrays = convert(given)
            self.samples = None if steps else count_of(self._arrays)
        elif isinstance(x, data.Dataset | data.Iterator):
            iterator = data.make_initializable_iterator(x) if isinstance(x, data.Dataset) else x
            self._next, self._start = as_batch(iterator.get_next()), iterator is not x and iterator.initializer
        elif hasattr(x, "on_epoch_end"):
            self.steps = steps or len(x)
        elif not _is_stream(x):
            if steps is None:
                raise ValueError("With tensors as its input, a model must be told the number of steps")
            self._next = given
        self._stream: Iterator[Batch] | None = None
        self._peeked: list[Batch] = []

    def peek(self) -> Batch:
        """The first batch, from which a model learns its shapes."""
        if self._arrays is not None:
            return rows(self._arrays, slice(1))  # type: ignore[no-any-return]
        if not self._peeked:
            self._stream = self._batches()
            self._peeked = [next(self._stream)]
        return self._peeked[0]

    def epoch(self) -> Iterator[Batch]:
        if self._stream is None or not (self._peeked or (self.steps and self._arrays is None)):
            self._stream = self._batches()
        peeked, self._peeked = self._peeked, []
        return itertools.islice(itertools.chain(peeked, self._stream), self.steps)

    def restart(self) -> None:
        self._stream, self._peeked = None, []

    def _batches(self) -> Iterator[Batch]:
        if self._arrays is not None and self.steps:
            yield from itertools.repeat(self._arrays)
        elif self._arrays is not None:
            count = count_of(self._arrays)
            order = np.random.permutation(count) if self._shuffles else np.arange(count)
            size = self.batch_size
            yield from (rows(self._arrays, order[start : start + size]) for start in range(0, count, size))
        elif self._next is not None:
            yield from self._fetched()
        elif hasattr(self._given, "on_epoch_end"):
            while count := len(self._given):
                for index in np.random.permutation(count) if self._shuffles else range(count):
                    yield self._convert(as_batch(self._given[int(index)]))
                self._given.on_epoch_end()
        else:
            for item in self._given:
                yield self._convert(as_batch(item))

    def _fetched(self) -> Iterator[Batch]:
        leaves = nest.flatten(self._next)
        tensors, session = list(filter(is_tensor, leaves)), K.get_session(leaves)
        session.run(self._start or [])
        while True:
            try:
                values = iter(session.run(tensors))
            except OutOfRangeError:
                return
            yield nest.pack_sequence_as(self._next, [next(values) if is_tensor(x) else x for x in leaves])
