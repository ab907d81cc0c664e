"""Datasets that run a compiled function. What it captured comes last among the operands."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError, OutOfRangeError
from tflower.runtime.host.common.operands import (
    scalar,
)
from tflower.runtime.host.common.table import Host, handle, host_op
from tflower.runtime.host.data.datasets import listed
from tflower.runtime.host.data.prefetching import ahead, shared_out, tuned
from tflower.runtime.host.data.streams import (
    Dataset,
    Element,
    Item,
    Stream,
    applying,
    as_dataset,
    attempt,
    dataset_op,
    succeeded,
)

_AHEAD_PER_THREAD = 4  # Room to work in while the consumer sleeps, so that threads change turns less often.


def _until_exhausted(items: Iterable[Item], preserves_count: bool = False) -> Stream:
    """A function that runs out of range, as a callback does by raising StopIteration, ends its dataset."""
    for item in items:
        if isinstance(item, OutOfRangeError):
            if not preserves_count:
                return
            item = InvalidArgumentError(f"Function invocation produced OutOfRangeError: {item}")
        yield item


def _functions(
    host: Host, texts: Sequence[str], counts: Sequence[int], captured: Sequence[Array]
) -> list[Callable[[Item], Item]]:
    """Several functions, each with its count of the captured operands."""
    operands = iter(captured)
    return [applying(host, text, [next(operands) for _ in range(count)]) for text, count in zip(texts, counts)]


def _single(results: Item, kind: str, what: str) -> Array | BaseException:
    """The one scalar that a function must return, or why there is none."""
    if isinstance(results, BaseException):
        return results
    if len(results) != 1 or results[0].ndim or results[0].dtype.kind != kind:
        return InvalidArgumentError(f"The function must return {what}")
    return results[0]


def _inner(results: Item) -> Stream:
    """A pass over the dataset that a function returned."""
    found = _single(results, "O", "a dataset")
    dataset = found if isinstance(found, BaseException) else attempt(as_dataset, found)
    yield from [dataset] if isinstance(dataset, BaseException) else dataset()


@dataset_op("GeneratorDataset")
def generated(host: Host, *captured: Array, functions: Sequence[str], counts: Sequence[int]) -> Dataset:
    start, step, finish = _functions(host, functions, counts, captured)

    def stream() -> Stream:
        if isinstance(state := start(()), BaseException):
            yield state
            return
        try:
            yield from _until_exhausted(iter(lambda: step(state), None))
        finally:
            finish(state)

    return stream


@dataset_op("MapDataset")
def mapped(host: Host, source: Array, *captured: Array, function: str, preserves_count: bool) -> Dataset:
    dataset, apply = as_dataset(source), applying(host, function, captured)
    return lambda: _until_exhausted(map(apply, dataset()), preserves_count)


@dataset_op("ParallelMapDataset")
def mapped_in_parallel(
    host: Host, source: Array, calls: Array, *captured: Array, function: str, preserves_count: bool
) -> Dataset:
    dataset, apply, threads = as_dataset(source), applying(host, function, captured), tuned(calls, "num_parallel_calls")
    capacity = threads * _AHEAD_PER_THREAD
    return lambda: _until_exhausted(shared_out(host, dataset(), capacity, apply, threads), preserves_count)


@dataset_op("FilterDataset")
def filtered(host: Host, source: Array, *captured: Array, function: str, stops: bool) -> Dataset:
    """With `stops`, the first element that fails the test is the end."""
    dataset, test = as_dataset(source), applying(host, function, captured)

    def stream() -> Stream:
        for item in dataset():
            verdict = _single(test(item), "b", "a scalar bool")
            if isinstance(verdict, BaseException):
                yield verdict
            elif verdict:
                yield item
            elif stops:
                return

    return stream


@dataset_op("InterleaveDataset")
def interleaved(
    host: Host, source: Array, cycle: Array, block: Array, *captured: Array, function: str, reads_ahead: bool = False
) -> Dataset:
    """A dataset that ends gives up the rest of its turn, and its place is filled when that comes round again."""
    dataset, expand = as_dataset(source), applying(host, function, captured)
    cycle_length, block_length = tuned(cycle, "cycle_length"), scalar(block, "block_length", 1)

    def stream() -> Stream:
        inputs, has_input, place = dataset(), True, 0
        open_streams: dict[int, Stream] = {}
        while has_input or open_streams:
            if has_input and place not in open_streams:
                if (given := next(inputs, None)) is None:
                    has_input = False
                else:
                    inner = _inner(expand(given))
                    open_streams[place] = ahead(host, inner, block_length * _AHEAD_PER_THREAD) if reads_ahead else inner
            for _ in range(block_length if place in open_streams else 0):
                if (item := next(open_streams[place], None)) is None:
                    del open_streams[place]
                    break
                yield item
            place = (place + 1) % cycle_length if has_input or place < max(open_streams, default=0) else 0

    return stream


@dataset_op("FlatMapDataset")
def flattened(host: Host, source: Array, *captured: Array, function: str) -> Dataset:
    dataset, expand = as_dataset(source), applying(host, function, captured)
    return lambda: (item for given in dataset() for item in _inner(expand(given)))


@dataset_op("ScanDataset")
def scanned(host: Host, source: Array, *operands: Array, function: str, state_count: int) -> Dataset:
    dataset, step = as_dataset(source), applying(host, function, operands[state_count:])

    def stream() -> Stream:
        state = operands[:state_count]
        for item in dataset():
            results = item if isinstance(item, BaseException) else step(state + item)
            if not isinstance(results, BaseException):
                state, results = results[:state_count], results[state_count:]
            yield results

    return stream


@host_op("ReduceDataset")
def reduced(host: Host, source: Array, *operands: Array, function: str, state_count: int) -> Element:
    state, step = operands[:state_count], applying(host, function, operands[state_count:])
    for item in as_dataset(source)():
        state = succeeded(step(state + succeeded(item)))
    return state


@dataset_op("GroupByWindowDataset")
def grouped(host: Host, source: Array, *captured: Array, functions: Sequence[str], counts: Sequence[int]) -> Dataset:
    """Gathers the elements of each key, and expands a group when it is full or the input has ended."""
    dataset = as_dataset(source)
    key_of, expand, size_of = _functions(host, functions, counts, captured)

    def flush(key: int, group: list[Element]) -> Stream:
        return _inner(expand((np.array(key, np.int64), handle(listed(lambda: group)))))

    def add(item: Item, groups: dict[int, list[Element]], sizes: dict[int, int]) -> Iterable[Item]:
        if isinstance(found := _single(key_of(item), "i", "a scalar int64 key"), BaseException):
            return [found]
        if (key := int(found)) not in sizes:
            if isinstance(size := _single(size_of((found,)), "i", "a scalar int64 size"), BaseException):
                return [size]
            if size <= 0:
                return [InvalidArgumentError(f"The window size must be greater than zero, but is {size}")]
            sizes[key] = int(size)
        groups.setdefault(key, []).append(succeeded(item))
        return flush(key, groups.pop(key)) if len(groups[key]) == sizes[key] else ()

    def stream() -> Stream:
        groups: dict[int, list[Element]] = {}
        sizes: dict[int, int] = {}
        for item in dataset():
            yield from add(item, groups, sizes)
        for key in sorted(groups):
            yield from flush(key, groups.pop(key))

    return stream
