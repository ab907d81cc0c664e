"""TensorFlow 2's summaries, which ops write to an event file themselves."""

from tflower.compiler import core
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Trait, Type, Value
from tflower.compiler.ops.common.host_functions import host_object
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.host import summaries
from tflower.runtime.dtypes import float32, string

_AT_STEP = "writer: resource, step: int64"
_FLOATS = {"T": float32}


def _tell(name: str, *operands: Value, **attrs: str) -> None:
    core.host_call(name, operands, [], True, **attrs)


@op("SummaryWriter", "-> writer: resource", traits=Trait.READS)
def summary_writer(*, shared_name: str = "") -> Value:
    return host_object("SummaryWriter", name=shared_name or current().node)


@op(
    "CreateSummaryFileWriter",
    "writer: resource, logdir: string, max_queue: int32, flush_millis: int32, filename_suffix: string ->",
    ranks=(None, 0, 0, 0, 0),
    traits=Trait.WRITES,
)
def create_file(writer: Value, folder: Value, max_queue: Value, flush_millis: Value, suffix: Value) -> None:
    """Each event is flushed at once."""
    _tell("SummaryWriterOpen", writer, folder, suffix)


@op("FlushSummaryWriter", "writer: resource ->", traits=Trait.WRITES)
def flush(writer: Value) -> None:
    _tell("SummaryWriterFlush", writer)


@op("CloseSummaryWriter", "writer: resource ->", traits=Trait.WRITES)
def close(writer: Value) -> None:
    _tell("SummaryWriterClose", writer)


@op("ImportEvent", "writer: resource, event: string ->", ranks=(None, 0), traits=Trait.WRITES)
def import_event(writer: Value, event: Value) -> None:
    _tell("WriteEvent", writer, event)


@op("WriteGraphSummary", f"{_AT_STEP}, tensor: string ->", ranks=(None, 0, 0), traits=Trait.WRITES)
def write_graph(*operands: Value) -> None:
    _tell("WriteGraph", *operands)


@op("WriteRawProtoSummary", f"{_AT_STEP}, tensor: string ->", ranks=(None, 0), traits=Trait.WRITES)
def write(*operands: Value) -> None:
    _tell("WriteSummary", *operands)


@op(
    "WriteSummary",
    f"{_AT_STEP}, tensor: T, tag: string, summary_metadata: string ->",
    ranks=(None, 0, None, 0, 0),
    traits=Trait.WRITES,
)
def write_tensor(writer: Value, step: Value, x: Value, tag: Value, metadata: Value) -> None:
    write(writer, step, *summaries.tensor_summary(tag, x, metadata))


@op("WriteScalarSummary", f"{_AT_STEP}, tag: string, value: T ->", ranks=(None, 0, 0, 0), traits=Trait.WRITES)
def write_scalar(writer: Value, step: Value, tag: Value, x: Value) -> None:
    write(writer, step, *summaries.scalar_summary(tag, x))


@op(
    "WriteHistogramSummary",
    f"{_AT_STEP}, tag: string, values: T ->",
    ranks=(None, 0, 0),
    traits=Trait.WRITES,
    defaults=_FLOATS,
)
def write_histogram(writer: Value, step: Value, tag: Value, x: Value) -> None:
    write(writer, step, *summaries.histogram_summary(tag, x))


@op(
    "WriteImageSummary",
    f"{_AT_STEP}, tag: string, tensor: T, bad_color: uint8 ->",
    ranks=(None, 0, 0, 4, 1),
    traits=Trait.WRITES,
    defaults=_FLOATS,
)
def write_images(writer: Value, step: Value, *operands: Value, max_images: int = 3) -> None:
    write(writer, step, *core.host_call("ImageSummary", operands, [Type(string, ())], most=max_images))


@op(
    "WriteAudioSummary",
    f"{_AT_STEP}, tag: string, tensor: float32, sample_rate: float32 ->",
    ranks=(None, 0, 0, None, 0),
    traits=Trait.WRITES,
)
def write_audio(writer: Value, step: Value, *operands: Value, max_outputs: int = 3) -> None:
    write(writer, step, *summaries.audio_summary_v2(*operands, max_outputs=max_outputs))
