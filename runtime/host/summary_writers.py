"""The event files that TensorFlow 2's summary ops write."""

import threading
import time
from dataclasses import dataclass, field

from tflower.runtime import protos
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import NotFoundError
from tflower.runtime.formats.events import new_event_file
from tflower.runtime.formats.records import RecordWriter
from tflower.runtime.host.common.operands import as_text, opened
from tflower.runtime.host.common.table import Host, handle, host_op
from tflower.runtime.host.summaries import parsed
from tflower.runtime.os.forking import renewed_lock


@dataclass
class Writer:
    name: str
    records: RecordWriter | None = None
    lock: threading.RLock = field(default_factory=renewed_lock)

    def write(self, *events: protos.Event) -> None:
        with self.lock:
            if self.records is None:
                raise NotFoundError(f"The summary writer '{self.name}' has not been created, or has been closed")
            for event in events:
                self.records.write(event.SerializeToString())
            self.records.flush()

    def close(self) -> None:
        with self.lock:
            records, self.records = self.records, None
            if records is not None:
                records.close()


@host_op("SummaryWriter")
def summary_writer(host: Host, *, name: str) -> Array:
    return handle(host.resource(f"writer:{name}", lambda: Writer(name)))


@host_op("SummaryWriterOpen")
def open_file(host: Host, reference: Array, folder: Array, suffix: Array) -> None:
    with (writer := opened(reference, Writer)).lock:
        if writer.records is None:
            writer.records = new_event_file(as_text(folder.item()), as_text(suffix.item()))


@host_op("SummaryWriterFlush")
def flush(host: Host, reference: Array) -> None:
    opened(reference, Writer).write()


@host_op("SummaryWriterClose")
def close(host: Host, reference: Array) -> None:
    opened(reference, Writer).close()


@host_op("WriteEvent")
def write_event(host: Host, reference: Array, event: Array) -> None:
    opened(reference, Writer).write(parsed(protos.Event, event.item()))


@host_op("WriteGraph")
def write_graph(host: Host, reference: Array, step: Array, graph: Array) -> None:
    opened(reference, Writer).write(protos.Event(wall_time=time.time(), step=step.item(), graph_def=graph.item()))


@host_op("WriteSummary")
def write_summary(host: Host, reference: Array, step: Array, summaries: Array) -> None:
    summary = parsed(protos.Summary, b"".join(summaries.flat))  # Messages that are joined merge their lists.
    opened(reference, Writer).write(protos.Event(wall_time=time.time(), step=step.item(), summary=summary))
