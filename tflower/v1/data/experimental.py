"""`tf.data.experimental`: transformations as functions for `Dataset.apply`."""

from collections.abc import Callable
from typing import Any

from tflower.runtime import dtypes
from tflower.v1.data import grouping
from tflower.v1.data.datasets import AUTOTUNE, Dataset, Function
from tflower.v1.data.features import CsvDataset, make_batched_features_dataset, make_csv_dataset
from tflower.v1.data.grouping import RandomDataset, choose_from_datasets, sample_from_datasets
from tflower.v1.data.iterators import Iterator
from tflower.v1.data.optionals import Optional
from tflower.v1.data.options import DistributeOptions, MapVectorizationOptions, OptimizationOptions, ThreadingOptions
from tflower.v1.io.parsing import parse_example
from tflower.v1.ops.elementwise import cast
from tflower.v1.state.lookup import DatasetInitializer

__all__ = [
    "AUTOTUNE", "Counter", "CsvDataset", "DatasetInitializer", "DistributeOptions", "MapVectorizationOptions",
    "OptimizationOptions", "Optional", "RandomDataset", "ThreadingOptions", "bucket_by_sequence_length",
    "choose_from_datasets", "copy_to_device", "enumerate_dataset", "get_next_as_optional", "get_single_element",
    "group_by_window", "ignore_errors", "make_batched_features_dataset", "make_csv_dataset", "map_and_batch",
    "map_and_batch_with_legacy_function", "parallel_interleave", "parse_example_dataset", "prefetch_to_device",
    "sample_from_datasets", "scan", "shuffle_and_repeat", "take_while", "unbatch", "unique",
]  # fmt: skip

Transformation = Callable[[Dataset], Dataset]


def _transformation(method: Callable[..., Dataset]) -> Callable[..., Transformation]:
    return lambda *args, **keywords: lambda dataset: method(dataset, *args, **keywords)


enumerate_dataset, unbatch = _transformation(Dataset.enumerate), _transformation(Dataset.unbatch)
group_by_window, scan = _transformation(Dataset.group_by_window), _transformation(Dataset.scan)
ignore_errors, take_while = _transformation(Dataset.ignore_errors), _transformation(Dataset.take_while)
bucket_by_sequence_length, unique = _transformation(grouping.bucket_by_sequence_length), _transformation(Dataset.unique)


def get_single_element(dataset: Dataset) -> Any:
    return dataset.get_single_element()


def get_next_as_optional(iterator: Iterator) -> Any:
    return iterator.get_next_as_optional()


def Counter(start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64) -> Dataset:
    return (
        Dataset.from_tensors(0).repeat().scan(cast(start, dtype), lambda value, _: (value + cast(step, dtype), value))
    )


def parse_example_dataset(
    features: Any, num_parallel_calls: Any = 1, deterministic: bool | None = None
) -> Transformation:
    """Of batches of records, which always keep their order."""
    return lambda dataset: dataset.map(lambda records: parse_example(records, features))


def prefetch_to_device(device: Any, buffer_size: Any = None) -> Transformation:
    return lambda dataset: dataset.prefetch(buffer_size)


def copy_to_device(target_device: Any, source_device: Any = "/cpu:0") -> Transformation:
    """A session has one memory."""
    return lambda dataset: dataset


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


map_and_batch_with_legacy_function = map_and_batch
