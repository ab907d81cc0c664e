"""Running graphs. Each set of fetches and feeds is compiled once."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, NamedTuple, Self

from tflower.compiler.frontend.graph import Graph, get_default_graph
from tflower.compiler.frontend.graph.defaults import SESSIONS
from tflower.compiler.frontend.graph.graphs import GRAPHS
from tflower.driver.executable import Executable, State
from tflower.runtime import protos
from tflower.runtime.collection import without_collection
from tflower.runtime.errors import UnimplementedError
from tflower.runtime.os.deadlines import time_limit
from tflower.runtime.os.forking import renewed_lock
from tflower.v1.framework import nest
from tflower.v1.framework.script_ops import py_funcs
from tflower.v1.sessions.partial_runs import PartialRun
from tflower.v1.sessions.steps import Signature, Step
from tflower.v1.sessions.timeline import DEVICE, record_kernels

_NO_FEEDS: Mapping[Any, Any] = {}
_TIMED = object()  # The options of a run whose timeout is in force already.


class DeviceAttributes(NamedTuple):
    name: str
    device_type: str
    memory_limit_bytes: int = 0  # There is no limit.


class Session:
    """Holds the variables and other resources of one graph, and the code compiled for it."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: protos.ConfigProto | None = None) -> None:
        if target:
            raise UnimplementedError(f"Cannot connect to {target!r}: a session runs in this process, on no cluster")
        if graph is not None and not isinstance(graph, Graph):
            raise TypeError(f"Argument `graph` must be a tf.Graph, but got {type(graph).__name__}")
        if config is not None and not hasattr(config, "graph_options"):
            raise TypeError(f"Argument `config` must be a tf.ConfigProto, but got {type(config).__name__}")
        self.graph = graph or get_default_graph()
        self.sess_str = ""
        self._options = None
        if config is not None and config.graph_options.HasField("optimizer_options"):
            self._options = protos.OptimizerOptions.FromString(
                config.graph_options.optimizer_options.SerializeToString()
            )
        self._timeout = getattr(config, "operation_timeout_in_ms", 0)
        threads = max(getattr(config, "intra_op_parallelism_threads", 0), 0)
        self._state = State(py_funcs, precision=os.environ.get("TFLOWER_PRECISION") or "exact", threads=threads)
        self._steps: dict[Any, Step] = {}  # By the caller's own spelling of the fetches and feeds.
        self._executables: dict[Signature, Executable] = {}
        self._edits = self.graph.edits
        self._closed = False
        self._lock = renewed_lock()
        self._contexts: list[ExitStack] = []

    @property
    def graph_def(self) -> protos.GraphDef:
        return self.graph.as_graph_def()

    @property
    def is_closed(self) -> bool:
        return self._closed or self._state.host.is_closed  # The host closes by itself when Python exits.

    def list_devices(self) -> list[DeviceAttributes]:
        return [DeviceAttributes(DEVICE, "CPU")]

    def as_default(self) -> AbstractContextManager[Session]:
        return SESSIONS.pushed(self)

    def __enter__(self) -> Self:
        stack = ExitStack()
        stack.enter_context(self.graph.as_default())
        stack.enter_context(self.as_default())
        self._contexts.append(stack)
        return self

    def __exit__(self, *exception: object) -> None:
        self._contexts.pop().close()
        self.close()

    def close(self) -> None:
        """Free the variables and other resources. A run in another thread keeps those it uses until it ends."""
        with self._lock:
            was_closed, self._closed = self._closed, True
            self._steps, self._executables = {}, {}
        if not was_closed:
            self._state.close()

    def run(
        self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """The values of `fetches`, in the same structure. An operation gives None."""
        if (options is not None or self._timeout) and options is not _TIMED:
            return self._run_with(fetches, feed_dict, options or protos.RunOptions(), run_metadata)
        feeds = feed_dict or _NO_FEEDS
        is_list = type(fetches) is list
        try:
            step = self._steps[(tuple(fetches), *feeds) if is_list else ((fetches,), *feeds)]
        except (KeyError, TypeError):
            step = None
        if step is None or self._edits != self.graph.edits:
            return nest.refill(fetches, iter(self._step(nest.flatten(fetches), list(feeds)).run(feeds.values())))
        results = step.run(feeds.values())
        return results if is_list else results[0]

    def _run_with(self, fetches: Any, feed_dict: Mapping[Any, Any] | None, options: Any, metadata: Any) -> Any:
        milliseconds = options.timeout_in_ms or self._timeout
        with time_limit(milliseconds / 1000 if milliseconds > 0 else None):
            if metadata is None or not (options.trace_level or options.output_partition_graphs):
                return self.run(fetches, feed_dict, _TIMED)
            metadata.Clear()
            if options.output_partition_graphs:
                metadata.partition_graphs.add().CopyFrom(self.graph_def)
            if not options.trace_level:
                return self.run(fetches, feed_dict, _TIMED)
            return self._run_traced(fetches, feed_dict or _NO_FEEDS, metadata.step_stats)

    def _run_traced(self, fetches: Any, feeds: Mapping[Any, Any], stats: protos.StepStats) -> Any:
        """A second version of the code reads the clock around each kernel."""
        self._require_open()
        used: list[Executable] = []

        def compile(signature: Signature) -> Executable:
            used.append(self._executable(signature._replace(is_traced=True)))
            return used[0]

        step = Step(self.graph, nest.flatten(fetches), list(feeds), compile)
        results = step.run(feeds.values())
        for program in list(used[0].programs):  # Of its versions, only the one that ran has counts.
            if program.timers.any():
                record_kernels(program, self.graph, stats)
        return nest.refill(fetches, iter(results))

    def make_callable(
        self, fetches: Any, feed_list: Sequence[Any] | None = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        """A function of the values of `feed_list` that runs `fetches`."""
        if feed_list is not None and not isinstance(feed_list, list | tuple):
            raise TypeError(f"Argument `feed_list` must be a list or tuple. Received: {feed_list!r}")
        keys = list(feed_list or ())
        self._step(nest.flatten(fetches), keys)  # So that a mistake shows now.

        def call(*values: Any, options: Any = None, run_metadata: Any = None) -> Any:
            if len(values) != len(keys):
                raise TypeError(f"Expected {len(keys)} values to feed, but got {len(values)}")
            return self.run(fetches, dict(zip(keys, values)), options, run_metadata)

        return call

    def partial_run_setup(self, fetches: Any, feeds: Any = None) -> PartialRun:
        """A handle with which `partial_run` can feed and fetch these, each once, in several stages."""
        self._require_open()
        return PartialRun(self.graph, nest.flatten(fetches), [] if feeds is None else [feeds], self._executable)

    def partial_run(self, handle: PartialRun, fetches: Any, feed_dict: Mapping[Any, Any] | None = None) -> Any:
        self._require_open()
        if not isinstance(handle, PartialRun):
            raise TypeError(f"Argument `handle` must come from partial_run_setup, but is {handle!r}")
        with time_limit(self._timeout / 1000 if self._timeout > 0 else None):
            return handle.run(fetches, feed_dict or _NO_FEEDS)

    def _require_open(self) -> None:
        if self._closed:
            raise RuntimeError("Attempted to use a closed Session.")

    def _step(self, fetches: Sequence[Any], feeds: Sequence[Any]) -> Step:
        self._require_open()
        with self._lock:
            self._drop_outdated()
            key = (tuple(fetches), *feeds)
            try:
                return self._steps[key]
            except (KeyError, TypeError):
                if fetches and not self.graph.nodes:
                    raise RuntimeError("The Session graph is empty. Add operations before calling run().") from None
            step = self._steps[key] = Step(self.graph, fetches, feeds, self._executable)
            return step

    def _drop_outdated(self) -> None:
        if self._edits != self.graph.edits:
            self._edits, self._steps, self._executables = self.graph.edits, {}, {}

    def _executable(self, signature: Signature) -> Executable:
        with self._lock:
            self._drop_outdated()
            if signature not in self._executables:
                with without_collection():
                    module, profile = signature.module(self.graph), signature.is_traced
                self._executables[signature] = Executable(module, self._state, self._options, profile=profile)
            return self._executables[signature]


class InteractiveSession(Session):
    """A session that is the default one from its creation until it is closed."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: protos.ConfigProto | None = None) -> None:
        super().__init__(target, graph, config)
        self._given_graph = graph
        SESSIONS.items.append(self)
        if graph is not None:
            GRAPHS.items.append(graph)

    def close(self) -> None:
        if not self._closed:
            SESSIONS.remove(self)
            if self._given_graph is not None:
                GRAPHS.remove(self._given_graph)
        super().close()
