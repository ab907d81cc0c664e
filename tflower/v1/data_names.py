"""What input pipelines add to `tf`."""

# ruff: noqa: F403
from tflower.v1 import data as data
from tflower.v1 import python_io as python_io
from tflower.v1.queues import *
from tflower.v1.sparse_packing import *
from tflower.v1.specs import SparseTensorSpec as SparseTensorSpec
