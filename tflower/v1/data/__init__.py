"""`tf.data`: input pipelines."""

from operator import attrgetter

from tflower.v1.data import experimental
from tflower.v1.data.datasets import AUTOTUNE, Dataset, DatasetSpec
from tflower.v1.data.files import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset
from tflower.v1.data.iterators import Iterator, make_initializable_iterator, make_one_shot_iterator
from tflower.v1.data.options import Options

get_output_types, get_output_shapes = attrgetter("output_types"), attrgetter("output_shapes")
get_output_classes = attrgetter("output_classes")

__all__ = [
    "AUTOTUNE", "Dataset", "DatasetSpec", "FixedLengthRecordDataset", "Iterator", "Options", "TFRecordDataset",
    "TextLineDataset", "experimental", "get_output_classes", "get_output_shapes", "get_output_types",
    "make_initializable_iterator", "make_one_shot_iterator",
]  # fmt: skip
