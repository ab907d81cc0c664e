"""`tf.estimator.inputs`: input functions over arrays in memory. The arrays stay out of the graph."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import TensorShape, get_default_graph
from tflower.runtime import dtypes
from tflower.v1 import data
from tflower.v1.framework import nest

__all__ = ["numpy_input_fn", "pandas_input_fn"]

NAME = "enqueue_input"
"""Of the op that gives a batch, as of TensorFlow's queue."""


def _batches(count: int, size: int, epochs: int | None, random: Any) -> Iterator[Any]:
    """The rows of each batch. A batch may span epochs, so only the very last is short."""
    rows = np.empty(0, np.int64)
    for _ in itertools.islice(itertools.count(), epochs if count else 0):
        rows = np.concatenate([rows, random.permutation(count) if random else np.arange(count)])
        while len(rows) >= size:
            yield rows[:size]
            rows = rows[size:]
    if len(rows):
        yield rows


def numpy_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
) -> Callable[[], Any]:
    """`x` and `y` are arrays, or dictionaries of them. Shuffling orders each epoch anew, by the graph's seed."""
    if not isinstance(shuffle, bool):
        raise ValueError("shuffle must be provided and explicitly set as boolean")

    def input_fn() -> Any:
        sides = [dict(side) if isinstance(side, Mapping) else side for side in ([x] if y is None else [x, y])]
        given = nest.flatten(sides)
        if not all(hasattr(array, "shape") for array in given):
            raise TypeError("x and y must be arrays, or dictionaries of arrays")
        arrays, seed = list(map(np.asarray, given)), get_default_graph().seed
        if len(counts := set(map(len, arrays))) != 1:
            raise ValueError(f"The arrays in x and y must have one length, but have {sorted(counts)}")

        def generate() -> Iterator[Any]:
            random = np.random.default_rng(seed and abs(seed)) if shuffle else None
            for rows in _batches(len(arrays[0]), batch_size, num_epochs, random):
                yield tuple(array[rows] for array in arrays)

        types = tuple(dtypes.string if array.dtype.kind in "OSU" else dtypes.as_dtype(array.dtype) for array in arrays)
        shapes = tuple(TensorShape([batch_size if num_epochs is None else None, *a.shape[1:]]) for a in arrays)
        batch = data.make_one_shot_iterator(data.Dataset.from_generator(generate, types, shapes)).get_next(NAME)
        found = nest.pack_sequence_as(sides, batch)
        return found[0] if y is None else tuple(found)

    return input_fn


def pandas_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
    target_column: str = "target",
) -> Callable[[], Any]:
    """`x` is a DataFrame, and `y` a Series or a DataFrame with the same index."""
    if y is not None and not np.array_equal(x.index, y.index):
        raise ValueError("Index for x and y are mismatched.")

    def arrays(table: Any) -> Any:
        return {name: table[name].to_numpy() for name in table.columns} if table.ndim == 2 else table.to_numpy()

    return numpy_input_fn(arrays(x), None if y is None else arrays(y), batch_size, num_epochs, shuffle)
