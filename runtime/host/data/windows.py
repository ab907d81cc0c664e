"""Datasets of windows, and those that choose among elements or among other datasets."""

import itertools
from collections import deque
from functools import partial

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.host.common.operands import scalar
from tflower.runtime.host.common.table import Host, handle
from tflower.runtime.host.data.datasets import listed
from tflower.runtime.host.data.shuffling import random_words
from tflower.runtime.host.data.streams import Dataset, Item, Stream, as_dataset, dataset_op, succeeded


def _window(items: list[Item]) -> Item:
    """A dataset for each component. A failure takes the place of every window that it is in."""
    for item in items:
        if isinstance(item, BaseException):
            return item
    return tuple(handle(listed(partial(zip, column))) for column in zip(*map(succeeded, items)))


@dataset_op("WindowDataset")
def windows(host: Host, source: Array, size: Array, shift: Array, stride: Array, drops_rest: Array) -> Dataset:
    dataset, hop, step = as_dataset(source), scalar(shift, "shift", 1), scalar(stride, "stride", 1)
    span, keeps_rest = (scalar(size, "size", 1) - 1) * step + 1, not scalar(drops_rest, "drop_remainder")

    def stream() -> Stream:
        items = dataset()
        held = list(itertools.islice(items, span))
        while len(held) == span or (held and keeps_rest):
            yield _window(held[::step])
            deque(itertools.islice(items, max(hop - len(held), 0)), 0)
            del held[:hop]
            held += itertools.islice(items, span - len(held))

    return stream


@dataset_op("UniqueDataset")
def unique(host: Host, source: Array) -> Dataset:
    dataset = as_dataset(source)

    def stream() -> Stream:
        seen = set()
        for item in dataset():
            if isinstance(item, BaseException):
                yield item
            elif (key := (item[0].shape, *item[0].flat)) not in seen:
                seen.add(key)
                yield item

    return stream


@dataset_op("RandomDataset")
def random_numbers(host: Host, seed: Array, seed2: Array) -> Dataset:
    seeds = scalar(seed, "seed"), scalar(seed2, "seed2")
    return listed(lambda: ((np.array(word, np.int64),) for word in random_words(*seeds)))


@dataset_op("DirectedInterleaveDataset")
def directed(host: Host, selector: Array, *sources: Array, stops: bool) -> Dataset:
    """The selector names the dataset of each element. One that has ended is passed over, unless that `stops` all."""
    choices, datasets = as_dataset(selector), list(map(as_dataset, sources))

    def stream() -> Stream:
        open_streams = {number: dataset() for number, dataset in enumerate(datasets)}
        for choice in choices():
            if isinstance(choice, BaseException):
                yield choice
            elif not 0 <= (number := int(choice[0])) < len(datasets):
                yield InvalidArgumentError(f"The selector chose dataset {number}, but there are {len(datasets)}")
            elif number in open_streams:
                if (item := next(open_streams[number], None)) is not None:
                    yield item
                    continue
                del open_streams[number]
                if stops or not open_streams:
                    return

    return stream
