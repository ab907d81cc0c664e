"""Queues and readers, which the host holds. One is named by `shared_name`, or else by its node."""

from functools import partial
from typing import Any

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import INDEX, Trait, Type, Value
from tflower.compiler.ops.common.host_functions import STRINGS, DTypes, Shapes, host_object, host_type
from tflower.compiler.ops.common.table import versions
from tflower.runtime import dtypes


def _queue(types: DTypes, shapes: Shapes, shared_name: str, pads: bool = False, **kind: Any) -> Value:
    core.require(len(shapes) in (0, len(types)), "There are {} shapes for {} components", len(shapes), len(types))
    is_known = all(shape.dims is not None and (pads or None not in shape.dims) for shape in shapes)
    core.require(is_known, "A queue's shapes must have known " + ("ranks" if pads else "sizes"))
    sizes = tuple(tuple(-1 if size is None else size for size in shape.dims or ()) for shape in shapes)
    types = tuple(host_type(dtype, ()).dtype for dtype in types)
    return host_object("Queue", name=shared_name or current().node, holds=types, shapes=sizes, **kind)


def _fifo(
    pads: bool, *, component_types: DTypes, shapes: Shapes = (), capacity: int = -1, shared_name: str = ""
) -> Value:
    return _queue(component_types, shapes, shared_name, pads, capacity=capacity)


versions("FIFOQueue", "-> handle: &", Trait.READS)(partial(_fifo, False))
versions("PaddingFIFOQueue", "-> handle: &", Trait.READS)(partial(_fifo, True))


@versions("RandomShuffleQueue", "-> handle: &", Trait.READS)
def random_shuffle_queue(
    *,
    component_types: DTypes,
    shapes: Shapes = (),
    capacity: int = -1,
    min_after_dequeue: int = 0,
    seed: int = 0,
    seed2: int = 0,
    shared_name: str = "",
) -> Value:
    fits = min_after_dequeue >= 0 and (capacity < 0 or min_after_dequeue < capacity)
    core.require(fits, "min_after_dequeue must be from 0 to below the capacity {}, not {}", capacity, min_after_dequeue)
    kind: dict[str, Any] = {"capacity": capacity, "reserve": min_after_dequeue, "seeds": (seed, seed2)}
    return _queue(component_types, shapes, shared_name, **kind)


def _enqueue(is_batch: bool, queue: Value, components: list[Value], *, _credit: int = 0) -> None:
    """`_credit` is the number of elements that later ops of the same run take from the queue."""
    attrs = {"credit": _credit} if _credit else {}
    core.host_call("QueueEnqueue", [queue, *components], [], stateful=True, is_batch=is_batch, **attrs)


versions("QueueEnqueue", "handle: &, components: *Tcomponents ->", Trait.WRITES)(partial(_enqueue, False))
versions("QueueEnqueueMany", "handle: &, components: *Tcomponents ->", Trait.WRITES)(partial(_enqueue, True))


def _components(queue: Value, types: DTypes, *leading: int | None) -> list[Type]:
    """Their shapes are known if the queue states them, and is opened in this function."""
    opening = queue.defined_by(p.CALLBACK)
    shapes = opening.attrs.get("shapes", ()) if opening else ()
    if len(shapes) != len(types):
        return [host_type(dtype, None) for dtype in types]
    return [host_type(t, (*leading, *(None if n < 0 else n for n in shape))) for t, shape in zip(types, shapes)]


@versions("QueueDequeue", "handle: & -> components: *component_types", Trait.WRITES)
def dequeue(queue: Value, *, component_types: DTypes) -> list[Value]:
    return core.host_call("QueueDequeue", [queue], _components(queue, component_types), stateful=True)


def _dequeue_many(allows_fewer: bool, queue: Value, count: Value, *, component_types: DTypes) -> list[Value]:
    known = None if allows_fewer or count.type.shape != () else core.known(count)
    types = _components(queue, component_types, None if known is None else max(int(known), 0))
    return core.host_call("QueueDequeueMany", [queue, count], types, stateful=True, allows_fewer=allows_fewer)


versions("QueueDequeueMany", "handle: &, n: int32 -> components: *component_types", Trait.WRITES)(
    partial(_dequeue_many, False)
)
versions("QueueDequeueUpTo", "handle: &, n: int32 -> components: *component_types", Trait.WRITES)(
    partial(_dequeue_many, True)
)


@versions("QueueClose", "handle: & ->", Trait.WRITES)
def close(queue: Value, *, cancel_pending_enqueues: bool = False) -> None:
    core.host_call("QueueClose", [queue], [], stateful=True, drops_waiting=cancel_pending_enqueues)


def _forwarded(name: str, signature: str, traits: Trait, types: list[Type], to: str = "", **attrs: Any) -> None:
    """An op whose operands go as they are to the host op `to`, or else to that of its own name."""

    @versions(name, signature, traits)
    def lower(*operands: Value) -> list[Value]:
        return core.host_call(to or name, operands, types, stateful=True, **attrs)


_forwarded("QueueSize", "handle: & -> size: int32", Trait.READS, [Type(dtypes.int32, ())])
_forwarded("QueueIsClosed", "handle: & -> is_closed: bool", Trait.READS, [Type(dtypes.bool_, ())])

# Readers


def _reader(format: str, settings: dict[str, Any], *, shared_name: str = "") -> Value:
    return host_object("Reader", name=shared_name or current().node, format=format, **settings)


for _format in ("WholeFile", "Identity"):
    versions(f"{_format}Reader", "-> reader_handle: &", Trait.READS)(partial(_reader, _format, {}))


@versions("TFRecordReader", "-> reader_handle: &", Trait.READS)
def record_reader(*, shared_name: str = "", compression_type: str = "") -> Value:
    return _reader("TFRecord", {"compression": compression_type}, shared_name=shared_name)


@versions("TextLineReader", "-> reader_handle: &", Trait.READS)
def line_reader(*, shared_name: str = "", skip_header_lines: int = 0) -> Value:
    core.require(skip_header_lines >= 0, "skip_header_lines must not be negative, but is {}", skip_header_lines)
    return _reader("TextLine", {"skipped": skip_header_lines}, shared_name=shared_name)


@versions("FixedLengthRecordReader", "-> reader_handle: &", Trait.READS)
def fixed_reader(
    *,
    record_bytes: int,
    header_bytes: int = 0,
    footer_bytes: int = 0,
    hop_bytes: int = 0,
    encoding: str = "",
    shared_name: str = "",
) -> Value:
    layout = {"header": header_bytes, "size": record_bytes, "footer": footer_bytes, "hop": hop_bytes}
    core.require(record_bytes > 0 and min(layout.values()) >= 0, "A record needs bytes, and no count may be negative")
    return _reader("FixedLengthRecord", {"compression": encoding, **layout}, shared_name=shared_name)


_READER = "reader_handle: &"
_READ = f"{_READER}, queue_handle: &"
_forwarded("ReaderRead", f"{_READ} -> key: string, value: string", Trait.WRITES, [Type(dtypes.string, ())] * 2)
_forwarded(
    "ReaderReadUpTo", f"{_READ}, num_records: int64 -> keys: string, values: string", Trait.WRITES, [STRINGS] * 2
)
_forwarded("ReaderReset", f"{_READER} ->", Trait.WRITES, [])
for _name, _output, _counted in (
    ("ReaderNumRecordsProduced", "records_produced", "produced"),
    ("ReaderNumWorkUnitsCompleted", "units_completed", "completed"),
):
    _forwarded(_name, f"{_READER} -> {_output}: int64", Trait.READS, [INDEX], to="ReaderCount", of=_counted)
