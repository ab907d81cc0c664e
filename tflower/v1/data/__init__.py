"""`tf.data`: input pipelines."""

# ruff: noqa: F401
from operator import attrgetter

from tflower.v1.data import experimental
from tflower.v1.data.datasets import AUTOTUNE, Dataset, DatasetSpec
from tflower.v1.data.files import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset
from tflower.v1.data.iterators import Iterator, make_initializable_iterator, make_one_shot_iterator

get_output_types, get_output_shapes = attrgetter("output_types"), attrgetter("output_shapes")
get_output_classes = attrgetter("output_classes")
