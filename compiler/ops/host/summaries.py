"""Summaries: values for TensorBoard, which the host serialises."""

import numpy as np

from tflower.compiler import core
from tflower.compiler.ir.nodes import Type, Value
from tflower.compiler.ops.common.table import op
from tflower.runtime.dtypes import Array, float32, string

_SUMMARY = [Type(string, ())]
_RED = np.array([255, 0, 0, 255], np.uint8)


@op("ScalarSummary", "tags: string, values: T -> summary: string")
def scalar_summary(tags: Value, values: Value) -> list[Value]:
    return core.host_call("ScalarSummary", [tags, values], _SUMMARY)


@op("HistogramSummary", "tag: string, values: T -> summary: string", ranks=(0,))
def histogram_summary(tag: Value, values: Value) -> list[Value]:
    return core.host_call("HistogramSummary", [tag, values], _SUMMARY)


@op("ImageSummary", "tag: string, tensor: T -> summary: string", ranks=(0, 4))
def image_summary(tag: Value, images: Value, *, max_images: int = 3, bad_color: Array = _RED) -> list[Value]:
    return core.host_call("ImageSummary", [tag, images, core.constant(bad_color)], _SUMMARY, most=max_images)


@op("AudioSummaryV2", "tag: string, tensor: float32, sample_rate: float32 -> summary: string", ranks=(0, None, 0))
def audio_summary_v2(*operands: Value, max_outputs: int = 3) -> list[Value]:
    return core.host_call("AudioSummary", operands, _SUMMARY, most=max_outputs)


@op("AudioSummary", "tag: string, tensor: float32 -> summary: string", ranks=(0,))
def audio_summary(tag: Value, clips: Value, *, sample_rate: float, max_outputs: int = 3) -> list[Value]:
    return audio_summary_v2(tag, clips, core.constant(sample_rate, float32), max_outputs=max_outputs)


@op(
    "TensorSummaryV2",
    "tag: string, tensor: T, serialized_summary_metadata: string -> summary: string",
    ranks=(0, None, 0),
)
def tensor_summary(*operands: Value) -> list[Value]:
    return core.host_call("TensorSummary", operands, _SUMMARY)


@op("MergeSummary", "inputs: N * string -> summary: string")
def merge_summaries(summaries: list[Value]) -> list[Value]:
    return core.host_call("MergeSummary", summaries, _SUMMARY)
