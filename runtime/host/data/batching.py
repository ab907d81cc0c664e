"""Elements into batches and back, for datasets and queues alike."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import repeat

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.errors import DataLossError, InvalidArgumentError
from tflower.runtime.host.common.operands import (
    scalar,
)
from tflower.runtime.host.common.table import Host
from tflower.runtime.host.data.streams import Dataset, Element, Item, Stream, as_dataset, attempt, dataset_op


def stack(elements: Sequence[Element]) -> Element:
    return tuple(_stack(position, column) for position, column in enumerate(zip(*elements)))


def _stack(position: int, column: Sequence[Array]) -> Array:
    first = column[0]
    for number, array in enumerate(column):
        if array.shape != first.shape:
            raise InvalidArgumentError(
                f"Cannot batch tensors with different shapes in component {position}. "
                f"First element had shape {list(first.shape)} and element {number} had shape {list(array.shape)}."
            )
    return np.stack(column) if first.dtype == object else np.array(column)  # The second is far quicker.


def stack_padded(shapes: Sequence[Sequence[int]], fills: Sequence[Array], elements: Sequence[Element]) -> Element:
    """A size of -1 is that of the largest element."""
    return tuple(map(_pad, range(len(shapes)), zip(*elements), shapes, fills))


def _pad(position: int, column: Sequence[Array], shape: Sequence[int], fill: Array) -> Array:
    for array in column:
        if array.ndim != len(shape) or array.dtype != fill.dtype:
            expected = f"The padding of component {position} is for rank {len(shape)} and {fill.dtype}"
            raise InvalidArgumentError(f"{expected}, but an element has rank {array.ndim} and {array.dtype}")
    largest = [max(sizes) for sizes in zip(*(array.shape for array in column))]
    if any(0 <= size < needed for size, needed in zip(shape, largest)):
        raise DataLossError(f"Attempted to pad component {position} of shape {largest} to the smaller {list(shape)}")
    batch = np.full((len(column), *map(max, shape, largest)), fill, fill.dtype)
    for number, array in enumerate(column):
        batch[number, ...][tuple(map(slice, array.shape)) or ...] = array
    return batch


def unstack(batch: Element) -> Iterator[Element]:
    """The slices along the first axis. The arrays are checked at once."""
    if any(array.ndim == 0 for array in batch) or len({len(array) for array in batch}) != 1:
        shapes = ", ".join(str(list(array.shape)) for array in batch)
        raise InvalidArgumentError(f"All components must have the same size in their first axis, but are {shapes}")
    return zip(*(map(array.__getitem__, zip(range(len(array)), repeat(...))) for array in batch))


def batched(source: Dataset, size: Array, drops_rest: Array, join: Callable[[list[Element]], Element]) -> Dataset:
    """As in TensorFlow, a failure takes the place of the batch that was being gathered."""
    count, keeps_rest = scalar(size, "batch_size", 1), not scalar(drops_rest, "drop_remainder")

    def batches() -> Stream:
        gathered: list[Element] = []
        for item in source():
            if isinstance(item, BaseException):
                gathered = []
                yield item
                continue
            gathered.append(item)
            if len(gathered) == count:
                joined: Item = attempt(join, gathered)
                gathered = []
                yield joined
        if gathered and keeps_rest:
            yield attempt(join, gathered)

    return batches


@dataset_op("BatchDataset")
def batch(host: Host, source: Array, size: Array, drops_rest: Array) -> Dataset:
    return batched(as_dataset(source), size, drops_rest, stack)


@dataset_op("PaddedBatchDataset")
def padded_batch(host: Host, source: Array, size: Array, drops_rest: Array, *padding: Array) -> Dataset:
    """`padding` is each component's shape, and then each one's value."""
    shapes, fills = padding[: len(padding) // 2], padding[len(padding) // 2 :]
    if any(shape.ndim != 1 for shape in shapes) or any(fill.ndim for fill in fills):
        raise InvalidArgumentError("Each padded shape must be a vector, and each padding value a scalar")
    return batched(as_dataset(source), size, drops_rest, partial(stack_padded, [x.tolist() for x in shapes], fills))


@dataset_op("UnbatchDataset")
def unbatch(host: Host, source: Array) -> Dataset:
    dataset = as_dataset(source)

    def slices() -> Stream:
        for item in dataset():
            rows = item if isinstance(item, BaseException) else attempt(unstack, item)
            yield from [rows] if isinstance(rows, BaseException) else rows

    return slices
