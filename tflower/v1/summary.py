"""`tf.summary`: ops that serialise values for TensorBoard, and the event files that it reads."""

import itertools
import os
import re
import socket
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Self

from google.protobuf.message import DecodeError

from tflower.compiler.graph import Graph, Tensor, convert_to_tensor, get_default_graph, name_scope
from tflower.runtime import dtypes, protos
from tflower.runtime.errors import DataLossError
from tflower.runtime.files import FilePath, translate_os_errors
from tflower.runtime.records import RecordWriter, read_records
from tflower.v1.framework import GraphKeys
from tflower.v1.wrapping import apply, either

Event, SessionLog, Summary = protos.Event, protos.SessionLog, protos.Summary
_file_numbers = itertools.count()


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


def scalar_summary(tags: Any, values: Any, collections: Any = None, name: str | None = None) -> Tensor:
    """In the old spellings a tag is given as it is, and may be a tensor."""
    return _collected(apply("ScalarSummary", tags, values, name=name), collections)


def histogram_summary(tag: Any, values: Any, collections: Any = None, name: str | None = None) -> Tensor:
    return _collected(apply("HistogramSummary", tag, values, name=name), collections)


def image_summary(
    tag: Any, tensor: Any, max_images: int = 3, collections: Any = None, name: str | None = None
) -> Tensor:
    return _collected(apply("ImageSummary", tag, tensor, max_images=max_images, name=name), collections)


class FileWriter:
    """Writes events to a new file in `logdir`. Each is flushed at once, so `max_queue` and `flush_secs` have no use."""

    def __init__(
        self,
        logdir: FilePath,
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
    ) -> None:
        self._logdir, self._suffix, self._lock = os.fspath(logdir), filename_suffix or "", threading.RLock()
        self._records: RecordWriter | None = None
        self.reopen()
        if graph is not None or graph_def is not None:
            self.add_graph(graph, graph_def=graph_def)

    def get_logdir(self) -> str:
        return self._logdir

    def reopen(self) -> None:
        """After `close`, go on in a new file."""
        with self._lock:
            if self._records is None:
                with translate_os_errors("create", self._logdir):
                    os.makedirs(self._logdir, exist_ok=True)
                origin = f"{int(time.time()):010}.{socket.gethostname()}.{os.getpid()}.{next(_file_numbers):04}"
                self._records = RecordWriter(os.path.join(self._logdir, f"events.out.tfevents.{origin}{self._suffix}"))
                self._add(None, file_version="brain.Event:2")

    def add_event(self, event: Any) -> None:
        with self._lock:
            if self._records is None:
                warnings.warn("This FileWriter is closed, and drops events until it is reopened", stacklevel=2)
                return
            self._records.write(event.SerializeToString())
            self._records.flush()

    def _add(self, step: Any, **contents: Any) -> None:
        self.add_event(Event(wall_time=time.time(), step=None if step is None else int(step), **contents))

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        """`summary` is a `Summary`, or the bytes that a summary op gave."""
        self._add(global_step, summary=Summary.FromString(summary) if isinstance(summary, bytes) else summary)

    def add_graph(self, graph: Any, global_step: Any = None, graph_def: Any = None) -> None:
        graph = either(graph=graph, graph_def=graph_def)
        if not isinstance(graph, Graph | protos.GraphDef):
            raise TypeError(f"Expected a Graph or a GraphDef, but got {graph!r}")
        graph_def = graph.as_graph_def(add_shapes=True) if isinstance(graph, Graph) else graph
        self._add(global_step, graph_def=graph_def.SerializeToString())

    def add_meta_graph(self, meta_graph_def: Any, global_step: Any = None) -> None:
        self._add(global_step, meta_graph_def=meta_graph_def.SerializeToString())

    def add_session_log(self, session_log: Any, global_step: Any = None) -> None:
        self._add(global_step, session_log=session_log)

    def add_run_metadata(self, run_metadata: Any, tag: str, global_step: Any = None) -> None:
        self._add(global_step, tagged_run_metadata={"tag": tag, "run_metadata": run_metadata.SerializeToString()})

    def flush(self) -> None:
        """Every event has been flushed already."""

    def close(self) -> None:
        with self._lock:
            records, self._records = self._records, None
            if records is not None:
                records.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def summary_iterator(path: FilePath) -> Iterator[Any]:
    """The events of a file."""
    for number, record in enumerate(read_records(path)):
        try:
            yield Event.FromString(record)
        except DecodeError:
            raise DataLossError(f"Record {number} of '{os.fspath(path)}' is not an event") from None
