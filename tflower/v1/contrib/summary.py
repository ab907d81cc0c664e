"""`tf.contrib.summary`: ops that write summaries themselves, to the file of the default writer."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from tflower.compiler.frontend.graph import Operation, build, convert_to_tensor, get_default_graph, name_scope, raw
from tflower.runtime import dtypes
from tflower.v1.framework.graphs import control_dependencies, no_op, placeholder, with_dependencies
from tflower.v1.ops.control_flow import cond
from tflower.v1.ops.elementwise import cast
from tflower.v1.train.steps import get_or_create_global_step

__all__ = [
    "SummaryWriter", "all_summary_ops", "always_record_summaries", "audio", "create_file_writer", "flush", "histogram",
    "image", "initialize", "never_record_summaries", "record_summaries_every_n_global_steps", "scalar",
    "should_record_summaries", "summary_writer_initializer_op",
]  # fmt: skip

_OPS = "_SUMMARY_V2"
_WRITER: ContextVar[Any] = ContextVar("writer", default=None)
_CONDITION: ContextVar[Callable[[], Any]] = ContextVar("condition", default=lambda: False)


@contextmanager
def _set(setting: ContextVar[Any], value: Any) -> Iterator[Any]:
    token = setting.set(value)
    try:
        yield value
    finally:
        setting.reset(token)


class SummaryWriter:
    """Each op that writes opens the file first, if none has. So no program needs to run `init`."""

    def __init__(
        self,
        logdir: Any,
        max_queue: Any = None,
        flush_millis: Any = None,
        filename_suffix: str | None = None,
        name: str | None = None,
    ) -> None:
        self._logdir, self._suffix, self._name = logdir, filename_suffix or ".v2", name or f"logdir:{logdir}"

    def _handle(self) -> Any:
        return raw.SummaryWriter(shared_name=self._name)

    def apply(self, op_type: str, *operands: Any, **attrs: Any) -> Any:
        with control_dependencies([self.init()]):
            return build(op_type, self._handle(), *operands, **attrs)

    def as_default(self) -> AbstractContextManager[Any]:
        return _set(_WRITER, self if self._logdir else None)

    def set_as_default(self) -> None:
        _WRITER.set(self if self._logdir else None)

    def init(self) -> Any:
        return raw.CreateSummaryFileWriter(self._handle(), os.fspath(self._logdir), 0, 0, self._suffix)

    def flush(self) -> Any:
        return self.apply("FlushSummaryWriter")

    def close(self) -> Any:
        return self.apply("CloseSummaryWriter")


create_file_writer = SummaryWriter


def always_record_summaries() -> AbstractContextManager[Any]:
    return _set(_CONDITION, lambda: True)


def never_record_summaries() -> AbstractContextManager[Any]:
    return _set(_CONDITION, lambda: False)


def record_summaries_every_n_global_steps(n: Any, global_step: Any = None) -> AbstractContextManager[Any]:
    step = get_or_create_global_step() if global_step is None else global_step
    return _set(_CONDITION, lambda: raw.Equal(step % n, 0))


def should_record_summaries() -> Any:
    return _CONDITION.get()()


def _written(op_type: str, name: str, family: str | None, step: Any, *operands: Any, **attrs: Any) -> Any:
    """A tensor that tells whether it wrote."""
    if (writer := _WRITER.get()) is None:
        return no_op()
    step = cast(get_or_create_global_step() if step is None else step, dtypes.int64)
    with name_scope(f"{family}/{name}" if family else name) as scope:
        tag = f"{family}/{scope[:-1]}" if family else scope[:-1]

        def write() -> Any:
            return with_dependencies([writer.apply(op_type, step, tag, *operands, **attrs)], True)

        done = cond(convert_to_tensor(should_record_summaries()), write, lambda: convert_to_tensor(False))
    get_default_graph().add_to_collection(_OPS, done)
    return done


def scalar(name: str, tensor: Any, family: str | None = None, step: Any = None) -> Any:
    return _written("WriteScalarSummary", name, family, step, raw.Reshape(tensor, convert_to_tensor([], dtypes.int32)))


def histogram(name: str, tensor: Any, family: str | None = None, step: Any = None) -> Any:
    return _written("WriteHistogramSummary", name, family, step, tensor)


def image(
    name: str, tensor: Any, bad_color: Any = None, max_images: int = 3, family: str | None = None, step: Any = None
) -> Any:
    colour = [255, 0, 0, 255] if bad_color is None else bad_color
    return _written("WriteImageSummary", name, family, step, tensor, colour, max_images=max_images)


def audio(
    name: str, tensor: Any, sample_rate: Any, max_outputs: int, family: str | None = None, step: Any = None
) -> Any:
    return _written("WriteAudioSummary", name, family, step, tensor, sample_rate, max_outputs=max_outputs)


def all_summary_ops() -> list[Any]:
    return get_default_graph().get_collection(_OPS)


def summary_writer_initializer_op() -> list[Operation]:
    return []


def flush(writer: Any = None, name: str | None = None) -> Any:
    writer = writer or _WRITER.get()
    return writer.flush() if writer else no_op(name)


def initialize(graph: Any = None, session: Any = None) -> None:
    if (writer := _WRITER.get()) is None:
        raise RuntimeError("No default tf.contrib.summary.SummaryWriter found")
    if graph is None:
        writer.init().run(session=session)
    else:
        data = placeholder(dtypes.string, [])
        graph_def = graph.as_graph_def(add_shapes=True) if hasattr(graph, "as_graph_def") else graph
        writer.apply("WriteGraphSummary", 0, data).run({data: graph_def.SerializeToString()}, session)
