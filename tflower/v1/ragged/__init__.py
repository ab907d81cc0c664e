"""`tf.ragged`: tensors whose rows have different lengths."""

from tflower.v1.ragged.making import constant, constant_value, placeholder
from tflower.v1.ragged.operations import boolean_mask, stack, stack_dynamic_partitions
from tflower.v1.ragged.tensors import (
    RaggedTensorValue,
    map_flat_values,
    row_splits_to_segment_ids,
    segment_ids_to_row_splits,
)
from tflower.v1.ragged.tensors import ragged_range as range

__all__ = [
    "RaggedTensorValue", "boolean_mask", "constant", "constant_value", "map_flat_values", "placeholder", "range",
    "row_splits_to_segment_ids", "segment_ids_to_row_splits", "stack", "stack_dynamic_partitions",
]  # fmt: skip
