"""`tf.contrib.data`: the older home of `tf.data` and `tf.data.experimental`, with a few transformations of its own."""

# ruff: noqa: F403, F405
from typing import Any

from tflower.v1.data import Dataset, FixedLengthRecordDataset, Iterator, TextLineDataset, TFRecordDataset, experimental
from tflower.v1.data.experimental import *
from tflower.v1.data.experimental import Transformation
from tflower.v1.framework import nest
from tflower.v1.framework.wrapping import either
from tflower.v1.ops.arrays import ensure_shape

__all__ = [
    "Dataset", "FixedLengthRecordDataset", "Iterator", "TFRecordDataset", "TextLineDataset", "assert_element_shape",
    "batch_and_drop_remainder", "padded_batch_and_drop_remainder", "sliding_window_batch", "sloppy_interleave",
]  # fmt: skip
__all__ += experimental.__all__

sloppy_interleave = parallel_interleave


def batch_and_drop_remainder(batch_size: Any) -> Transformation:
    return lambda dataset: dataset.batch(batch_size, True)


def padded_batch_and_drop_remainder(batch_size: Any, padded_shapes: Any, padding_values: Any = None) -> Transformation:
    return lambda dataset: dataset.padded_batch(batch_size, padded_shapes, padding_values, True)


def sliding_window_batch(
    window_size: Any, stride: Any = None, window_shift: Any = None, window_stride: Any = 1
) -> Transformation:
    """`stride` is the old name of `window_shift`."""
    shift = either(stride=stride, window_shift=window_shift)

    def slide(dataset: Dataset) -> Dataset:
        def joined(*parts: Any) -> Dataset:
            return Dataset.zip(nest.pack_sequence_as(dataset.element_spec, nest.flatten(parts))).batch(
                window_size, True
            )

        return dataset.window(window_size, 1 if shift is None else shift, window_stride, True).flat_map(joined)

    return slide


def assert_element_shape(expected_shapes: Any) -> Transformation:
    def check(dataset: Dataset) -> Dataset:
        specs, shapes = dataset.element_spec, nest.flatten_up_to(dataset.element_spec, expected_shapes)
        return dataset.map(lambda *x: nest.pack_sequence_as(specs, list(map(ensure_shape, nest.flatten(x), shapes))))

    return check
