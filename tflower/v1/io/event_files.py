"""The event files that TensorBoard reads."""

import os
import threading
import time
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Self

from google.protobuf.message import DecodeError

from tflower.compiler.frontend.graph import Graph, get_default_graph
from tflower.runtime import protos
from tflower.runtime.errors import DataLossError
from tflower.runtime.formats.events import new_event_file
from tflower.runtime.formats.records import RecordFollower, RecordWriter
from tflower.runtime.os.files import FilePath
from tflower.v1.framework.wrapping import either


class FileWriter:
    """Writes events to a new file in `logdir`.

    Each is flushed at once, so `max_queue` and `flush_secs` have no use, and no `session` is needed to write it.
    """

    def __init__(
        self,
        logdir: FilePath,
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
        session: Any = None,
    ) -> None:
        self._logdir, self._suffix, self._lock = os.fsdecode(logdir), filename_suffix or "", threading.RLock()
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
                self._records = new_event_file(self._logdir, self._suffix)

    def add_event(self, event: Any) -> None:
        with self._lock:
            if self._records is None:
                warnings.warn("This FileWriter is closed, and drops events until it is reopened", stacklevel=2)
                return
            self._records.write(event.SerializeToString())
            self._records.flush()

    def _add(self, step: Any, **contents: Any) -> None:
        self.add_event(protos.Event(wall_time=time.time(), step=None if step is None else int(step), **contents))

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        """`summary` is a `Summary`, or the bytes that a summary op gave."""
        self._add(global_step, summary=protos.Summary.FromString(summary) if isinstance(summary, bytes) else summary)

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


class FileWriterCache:
    """One writer for each folder, so that all the hooks of a program write to one file."""

    _writers: ClassVar[dict[str, FileWriter]] = {}
    _lock = threading.Lock()

    @classmethod
    def get(cls, logdir: FilePath) -> FileWriter:
        folder = os.path.abspath(logdir)
        with cls._lock:
            if folder not in cls._writers:
                cls._writers[folder] = FileWriter(logdir, get_default_graph())
            return cls._writers[folder]

    @classmethod
    def clear(cls) -> None:
        with cls._lock:
            while cls._writers:
                cls._writers.popitem()[1].close()


def summary_iterator(path: FilePath) -> Iterator[Any]:
    """The events of a file. Once they have ended, the iterator gives those that have been written since."""

    def parse(record: bytes) -> Any:
        try:
            return protos.Event.FromString(record)
        except DecodeError:
            raise DataLossError(f"'{os.fspath(path)}' has a record that is not an event") from None

    return map(parse, RecordFollower(path))
