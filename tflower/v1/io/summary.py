"""`tf.summary`: ops that serialise values for TensorBoard."""

import re
from collections.abc import Sequence
from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, get_default_graph, name_scope
from tflower.runtime import dtypes, protos
from tflower.v1.framework.graphs import GraphKeys
from tflower.v1.framework.wrapping import apply
from tflower.v1.io.event_files import FileWriter, FileWriterCache

__all__ = [
    "Event", "FileWriter", "FileWriterCache", "SessionLog", "Summary", "all_v2_summary_ops", "audio", "histogram",
    "image", "merge", "merge_all", "scalar", "text",
]  # fmt: skip

Event, SessionLog, Summary = protos.Event, protos.SessionLog, protos.Summary


def _collected(summary: Tensor, collections: Sequence[str] | None) -> Tensor:
    summary.graph.add_to_collections([GraphKeys.SUMMARIES] if collections is None else collections, summary)
    return summary


def _named(op_type: str, name: str, collections: Any, family: str | None, *operands: Any, **attrs: Any) -> Tensor:
    """The tag is the node's name, so it is unique. A family goes before both."""
    name = re.sub(r"[^-/\w.]", "_", name, flags=re.ASCII).lstrip("/")
    with name_scope(f"{family}/{name}" if family else name, values=operands) as scope:
        tag = f"{family}/{scope[:-1]}" if family else scope[:-1]
        return _collected(apply(op_type, tag, *operands, name=scope, **attrs), collections)


def scalar(name: str, tensor: Any, collections: Any = None, family: str | None = None) -> Tensor:
    return _named("ScalarSummary", name, collections, family, tensor)


def histogram(name: str, values: Any, collections: Any = None, family: str | None = None) -> Tensor:
    return _named("HistogramSummary", name, collections, family, values)


def image(name: str, tensor: Any, max_outputs: int = 3, collections: Any = None, family: str | None = None) -> Tensor:
    return _named("ImageSummary", name, collections, family, tensor, max_images=max_outputs)


def audio(
    name: str, tensor: Any, sample_rate: Any, max_outputs: int = 3, collections: Any = None, family: str | None = None
) -> Tensor:
    return _named("AudioSummaryV2", name, collections, family, tensor, sample_rate, max_outputs=max_outputs)


def text(name: str, tensor: Any, collections: Any = None) -> Tensor:
    metadata = protos.SummaryMetadata(plugin_data={"plugin_name": "text"}).SerializeToString()
    return _named("TensorSummaryV2", name, collections, None, convert_to_tensor(tensor, dtypes.string), metadata)


def merge(inputs: Sequence[Any], collections: Any = None, name: str | None = None) -> Tensor:
    return _collected(apply("MergeSummary", list(inputs), name=name or "Merge"), collections or [])


def merge_all(key: str = GraphKeys.SUMMARIES, scope: str | None = None, name: str | None = None) -> Tensor | None:
    summaries = get_default_graph().get_collection(key, scope)
    return merge(summaries, name=name) if summaries else None


def all_v2_summary_ops() -> list[Any]:
    """The ops that write summaries themselves."""
    return get_default_graph().get_collection("_SUMMARY_V2")


def scalar_summary(tags: Any, values: Any, collections: Any = None, name: str | None = None) -> Tensor:
    """In the old spellings a tag is given as it is, and may be a tensor."""
    return _collected(apply("ScalarSummary", tags, values, name=name), collections)


def histogram_summary(tag: Any, values: Any, collections: Any = None, name: str | None = None) -> Tensor:
    return _collected(apply("HistogramSummary", tag, values, name=name), collections)


def image_summary(
    tag: Any, tensor: Any, max_images: int = 3, collections: Any = None, name: str | None = None
) -> Tensor:
    return _collected(apply("ImageSummary", tag, tensor, max_images=max_images, name=name), collections)
