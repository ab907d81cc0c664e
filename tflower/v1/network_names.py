"""The names that `tf.nn`, `tf.image`, `tf.summary` and their neighbours add to the top level."""

from tflower.runtime.protos import Event, HistogramProto, SessionLog, Summary, SummaryMetadata
from tflower.v1 import audio, image, layers, losses, nn, quantization, summary
from tflower.v1.image import extract_image_patches, random_crop
from tflower.v1.nn.losses import edit_distance
from tflower.v1.quantization import (
    fake_quant_with_min_max_args,
    fake_quant_with_min_max_vars,
    fake_quant_with_min_max_vars_per_channel,
)
from tflower.v1.summary import histogram_summary, image_summary, scalar_summary
from tflower.v1.summary import merge as merge_summary
from tflower.v1.summary import merge_all as merge_all_summaries

__all__ = [
    "Event", "HistogramProto", "SessionLog", "Summary", "SummaryMetadata", "audio", "edit_distance",
    "extract_image_patches", "fake_quant_with_min_max_args", "fake_quant_with_min_max_vars",
    "fake_quant_with_min_max_vars_per_channel", "histogram_summary", "image", "image_summary", "layers", "losses",
    "merge_all_summaries", "merge_summary", "nn", "quantization", "random_crop", "scalar_summary", "summary",
]  # fmt: skip
