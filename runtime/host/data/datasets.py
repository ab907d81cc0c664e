"""Datasets of tensors, and those that pick, join and reorder the elements of others."""

import itertools
import threading
from collections.abc import Callable, Iterable

import numpy as np

from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import CancelledError, InvalidArgumentError, OpError
from tflower.runtime.formats.records import frame, read_records
from tflower.runtime.host.common.operands import (
    as_text,
    scalar,
)
from tflower.runtime.host.common.table import Host, closed_error
from tflower.runtime.host.data.batching import unstack
from tflower.runtime.host.data.packing import pack_element, unpack_element
from tflower.runtime.host.data.prefetching import ahead, tuned
from tflower.runtime.host.data.shuffling import random_words, shuffled
from tflower.runtime.host.data.streams import Dataset, Element, Item, Stream, as_dataset, dataset_op
from tflower.runtime.os import files, folders


def listed(items: Callable[[], Iterable[Item]]) -> Dataset:
    def stream() -> Stream:
        yield from items()

    return stream


@dataset_op("TensorDataset")
def tensors(host: Host, *components: Array) -> Dataset:
    return listed(lambda: [components])


@dataset_op("TensorSliceDataset")
def tensor_slices(host: Host, *components: Array) -> Dataset:
    unstack(components)  # A wrong shape is an error now, not at the first element.
    return listed(lambda: unstack(components))


@dataset_op("RangeDataset")
def numbers(host: Host, start: Array, stop: Array, step: Array, *, dtype: DType) -> Dataset:
    if scalar(step, "step") == 0:
        raise InvalidArgumentError("'step' must be a non-zero integer")
    span = range(scalar(start, "start"), scalar(stop, "stop"), step.item())
    if span and dtype.is_integer and not all(dtype.min <= end <= dtype.max for end in (span[0], span[-1])):
        raise InvalidArgumentError(f"{dtype.name} cannot hold the numbers of {span}")
    return listed(lambda: zip(map(np.array, span, itertools.repeat(dtype.numpy))))


@dataset_op("ZipDataset")
def zipped(host: Host, *sources: Array) -> Dataset:
    datasets = list(map(as_dataset, sources))

    def join(*items: Item) -> Item:
        element: Element = ()
        for item in items:
            if isinstance(item, BaseException):
                return item
            element += item
        return element

    return listed(lambda: map(join, *(dataset() for dataset in datasets)))


@dataset_op("ConcatenateDataset")
def concatenated(host: Host, *sources: Array) -> Dataset:
    datasets = list(map(as_dataset, sources))
    return listed(lambda: itertools.chain.from_iterable(dataset() for dataset in datasets))


@dataset_op("RepeatDataset")
def repeated(host: Host, source: Array, count: Array) -> Dataset:
    dataset, passes = as_dataset(source), scalar(count, "count")

    def stream() -> Stream:
        for _ in itertools.count() if passes < 0 else range(passes):
            if host.is_closed:
                yield closed_error()
            first = next(items := dataset(), None)
            if first is not None:
                yield first
                yield from items
            elif passes < 0:
                return  # Nothing, repeated for ever.

    return stream


@dataset_op("TakeDataset")
def taken(host: Host, source: Array, count: Array) -> Dataset:
    dataset, wanted = as_dataset(source), scalar(count, "count")

    def stream() -> Stream:
        items, left = dataset(), wanted
        while left and (item := next(items, None)) is not None:
            left -= type(item) is tuple
            yield item

    return stream


def _chosen(source: Array, keeps: Callable[[int], bool]) -> Dataset:
    """The elements at some positions. Failures have no position, and are always kept."""
    dataset = as_dataset(source)

    def stream() -> Stream:
        positions = itertools.count()
        return (item for item in dataset() if type(item) is not tuple or keeps(next(positions)))

    return stream


@dataset_op("SkipDataset")
def skipped(host: Host, source: Array, count: Array) -> Dataset:
    first = scalar(count, "count")
    return listed(tuple) if first < 0 else _chosen(source, lambda position: position >= first)


@dataset_op("ShardDataset")
def shard(host: Host, source: Array, num_shards: Array, index: Array) -> Dataset:
    count, own = scalar(num_shards, "num_shards", 1), scalar(index, "index", 0)
    if own >= count:
        raise InvalidArgumentError(f"'index' must be less than the {count} shards, but is {own}")
    return _chosen(source, lambda position: position % count == own)


@dataset_op("IgnoreErrorsDataset")
def without_failures(host: Host, source: Array) -> Dataset:
    dataset = as_dataset(source)
    return lambda: (item for item in dataset() if not isinstance(item, OpError) or isinstance(item, CancelledError))


@dataset_op("ShuffleDataset")
def shuffle(host: Host, source: Array, buffer_size: Array, seed: Array, seed2: Array, *, reshuffles: bool) -> Dataset:
    dataset, size = as_dataset(source), scalar(buffer_size, "buffer_size", 1)
    seeds = scalar(seed, "seed"), scalar(seed2, "seed2")
    source_of_seeds, lock = random_words(*seeds), threading.Lock()

    def draw_seeds() -> tuple[int, int]:
        with lock:
            return next(source_of_seeds), next(source_of_seeds)

    fixed = seeds if any(seeds) else draw_seeds()
    return lambda: shuffled(dataset(), size, random_words(*(draw_seeds() if reshuffles else fixed)))


@dataset_op("PrefetchDataset")
def prefetched(host: Host, source: Array, buffer_size: Array) -> Dataset:
    dataset, size = as_dataset(source), tuned(buffer_size, "buffer_size", 0)
    return (lambda: ahead(host, dataset(), size)) if size else dataset


@dataset_op("CacheDataset")
def cached(host: Host, source: Array, filename: Array) -> Dataset:
    """Only a pass that reaches the end fills the cache."""
    dataset, stem = as_dataset(source), as_text(scalar(filename, "filename"))
    path = f"{stem}.tflower-cache"
    complete: list[list[Element]] = []  # The elements of each pass that has reached the end.

    def in_memory() -> Stream:
        if complete:
            yield from complete[0]
            return
        seen = []
        for item in dataset():
            if not isinstance(item, BaseException):
                seen.append(item)
            yield item
        complete.append(seen)

    def in_file() -> Stream:
        try:
            if folders.exists(path):
                yield from map(unpack_element, read_records(path))
                return
            with files.write_atomically(path) as file:
                for item in dataset():
                    if not isinstance(item, BaseException):
                        file.write(frame(pack_element(item)))
                    yield item
                if host.is_closed:  # A thread that reads ahead may get here past elements that were cancelled.
                    raise closed_error()
        except OpError as error:
            yield error

    return in_file if stem else in_memory
