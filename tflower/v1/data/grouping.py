"""Batches of sequences of like lengths, and datasets that take turns."""

import functools
from collections.abc import Sequence
from functools import partial
from typing import Any

from tflower.compiler.frontend.graph import Tensor, TensorShape, constant
from tflower.runtime import dtypes
from tflower.v1.data import structure
from tflower.v1.data.datasets import Dataset, Function, count, made
from tflower.v1.framework import nest
from tflower.v1.framework.graphs import Assert, control_dependencies
from tflower.v1.framework.specs import TensorSpec
from tflower.v1.ops import random
from tflower.v1.ops.arrays import ensure_shape, ones
from tflower.v1.ops.elementwise import cast, log
from tflower.v1.ops.reductions import reduce_sum


def bucket_by_sequence_length(
    dataset: Dataset,
    element_length_func: Function,
    bucket_boundaries: Sequence[int],
    bucket_batch_sizes: Sequence[int],
    padded_shapes: Any = None,
    padding_values: Any = None,
    pad_to_bucket_boundary: bool = False,
    no_padding: bool = False,
    drop_remainder: Any = False,
) -> Dataset:
    """Each boundary is the least length of the next bucket."""
    if len(bucket_batch_sizes) != len(bucket_boundaries) + 1:
        raise ValueError(f"{len(bucket_boundaries)} boundaries need one more batch size, not {len(bucket_batch_sizes)}")
    boundaries, sizes = (partial(constant, list(x), dtypes.int64) for x in (bucket_boundaries, bucket_batch_sizes))

    def bucket_of(*element: Any) -> Tensor:
        return reduce_sum(cast(boundaries() <= cast(element_length_func(*element), dtypes.int64), dtypes.int64))

    def batch(bucket: Tensor, group: Dataset) -> Dataset:
        if no_padding:
            return group.batch(sizes()[bucket], drop_remainder)
        shapes = group.output_shapes if padded_shapes is None else padded_shapes
        if pad_to_bucket_boundary:
            message = "With pad_to_bucket_boundary, every length must be less than the last boundary."
            with control_dependencies([Assert(bucket < len(bucket_boundaries), [message])]):
                longest = boundaries()[bucket] - 1
            stated = (TensorShape(x).as_list() for x in nest.flatten_up_to(group.element_spec, shapes))
            filled = [[longest if size is None else size for size in sizes] for sizes in stated]
            shapes = nest.pack_sequence_as(group.element_spec, filled)
        return group.padded_batch(sizes()[bucket], shapes, padding_values, drop_remainder)

    return dataset.group_by_window(bucket_of, batch, window_size_func=lambda bucket: sizes()[bucket])


def RandomDataset(seed: Any = None) -> Dataset:
    """An endless dataset of 32 random bits each."""
    seeds = (0 if part is None else part for part in random.get_seed(seed))
    return made("RandomDataset", TensorSpec((), dtypes.int64), *map(count, seeds))


def choose_from_datasets(
    datasets: Sequence[Dataset], choice_dataset: Dataset, stop_on_empty_dataset: bool = False
) -> Dataset:
    """`choice_dataset` gives the number of the dataset that each element comes from."""
    if not TensorSpec((), dtypes.int64).is_compatible_with(choice_dataset.element_spec):
        raise TypeError(f"The choices must be int64 scalars, not {choice_dataset.element_spec}")
    specs = functools.reduce(
        partial(structure.common_specs, what="The datasets"), (dataset.element_spec for dataset in datasets)
    )
    sources, stops = [dataset.variant for dataset in datasets], stop_on_empty_dataset or None
    return made("DirectedInterleaveDataset", specs, choice_dataset.variant, sources, stop_on_empty_dataset=stops)


def sample_from_datasets(
    datasets: Sequence[Dataset], weights: Any = None, seed: Any = None, stop_on_empty_dataset: bool = False
) -> Dataset:
    """`weights` is a vector with the chance of each dataset, or a dataset of such vectors."""

    def choose(chances: Any, seeds: Tensor) -> Tensor:
        logits = ones([len(datasets)]) if chances is None else log(ensure_shape(chances, [len(datasets)]))
        return random.stateless_categorical(logits[None], 1, seeds)[0, 0]

    seeds = RandomDataset(seed).batch(2)
    if isinstance(weights, Dataset):
        choices = Dataset.zip((weights, seeds)).map(choose)
    else:
        choices = seeds.map(partial(choose, weights))
    return choose_from_datasets(datasets, choices, stop_on_empty_dataset)
