"""`tf.data.experimental`: transformations as functions for `Dataset.apply`."""

from collections.abc import Callable
from typing import Any

from tflower.v1.data.datasets import AUTOTUNE, Dataset, Function

__all__ = [
    "AUTOTUNE", "enumerate_dataset", "get_single_element", "group_by_window", "ignore_errors", "map_and_batch",
    "parallel_interleave", "scan", "shuffle_and_repeat", "take_while", "unbatch",
]  # fmt: skip

Transformation = Callable[[Dataset], Dataset]


def _transformation(method: Callable[..., Dataset]) -> Callable[..., Transformation]:
    return lambda *args, **keywords: lambda dataset: method(dataset, *args, **keywords)


enumerate_dataset, unbatch = _transformation(Dataset.enumerate), _transformation(Dataset.unbatch)
group_by_window, scan = _transformation(Dataset.group_by_window), _transformation(Dataset.scan)
ignore_errors, take_while = _transformation(Dataset.ignore_errors), _transformation(Dataset.take_while)
get_single_element = Dataset.get_single_element


def map_and_batch(
    map_func: Function,
    batch_size: Any,
    num_parallel_batches: Any = None,
    drop_remainder: Any = False,
    num_parallel_calls: Any = None,
) -> Transformation:
    calls = AUTOTUNE if num_parallel_calls is None else num_parallel_calls
    return lambda dataset: dataset.map(map_func, calls).batch(batch_size, drop_remainder)


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> Transformation:
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def parallel_interleave(
    map_func: Function,
    cycle_length: Any,
    block_length: Any = 1,
    sloppy: bool = False,
    buffer_output_elements: Any = None,
    prefetch_input_elements: Any = None,
) -> Transformation:
    return lambda dataset: dataset.interleave(map_func, cycle_length, block_length, cycle_length)
