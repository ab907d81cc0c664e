"""Queues and readers, which the host holds. One is named by `shared_name`, or else by its node."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import INDEX, Trait, Type, Value
from tflower.compiler.ops.host_functions import DTypes, Shapes, host_object, host_type
from tflower.compiler.ops.table import Lowering, op
from tflower.runtime import dtypes


def _versions(name: str, signature: str, traits: Trait = Trait.WRITES) -> Callable[[Lowering], Lowering]:
    """`&` marks a handle: a reference to a string in the first version, and a resource in the second."""

    def define(lower: Lowering) -> Lowering:
        for suffix, type in (("", "ref string"), ("V2", "resource")):
            op(name + suffix, signature.replace("&", type), traits=traits)(lower)
        return lower

    return define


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


_versions("FIFOQueue", "-> handle: &", Trait.READS)(partial(_fifo, False))
_versions("PaddingFIFOQueue", "-> handle: &", Trait.READS)(partial(_fifo, True))


@_versions("RandomShuffleQueue", "-> handle: &", Trait.READS)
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


def _enqueue(is_batch: bool, queue: Value, components: list[Value]) -> None:
    core.host_call("QueueEnqueue", [queue, *components], [], stateful=True, is_batch=is_batch)


_versions("QueueEnqueue", "handle: &, components: *Tcomponents ->")(partial(_enqueue, False))
_versions("QueueEnqueueMany", "handle: &, components: *Tcomponents ->")(partial(_enqueue, True))


def _components(queue: Value, types: DTypes, *leading: int | None) -> list[Type]:
    """Their shapes are known if the queue states them, and is opened in this function."""
    opening = queue.defined_by(p.CALLBACK)
    shapes = opening.attrs.get("shapes", ()) if opening else ()
    if len(shapes) != len(types):
        return [host_type(dtype, None) for dtype in types]
    return [host_type(t, (*leading, *(None if n < 0 else n for n in shape))) for t, shape in zip(types, shapes)]


@_versions("QueueDequeue", "handle: & -> components: *component_types")
def dequeue(queue: Value, *, component_types: DTypes) -> list[Value]:
    return core.host_call("QueueDequeue", [queue], _components(queue, component_types), stateful=True)


def _dequeue_many(allows_fewer: bool, queue: Value, count: Value, *, component_types: DTypes) -> list[Value]:
    known = None if allows_fewer or count.type.shape != () else core.known(count)
    types = _components(queue, component_types, None if known is None else max(int(known), 0))
    return core.host_call("QueueDequeueMany", [queue, count], types, stateful=True, allows_fewer=allows_fewer)


_versions("QueueDequeueMany", "handle: &, n: int32 -> components: *component_types")(partial(_dequeue_many, False))
_versions("QueueDequeueUpTo", "handle: &, n: int32 -> components: *component_types")(partial(_dequeue_many, True))


@_versions("QueueClose", "handle: & ->")
def close(queue: Value, *, cancel_pending_enqueues: bool = False) -> None:
    core.host_call("QueueClose", [queue], [], stateful=True, drops_waiting=cancel_pending_enqueues)


def _asking(name: str, types: list[Type], **attrs: Any) -> Callable[..., list[Value]]:
    return lambda *operands: core.host_call(name, operands, types, stateful=True, **attrs)


_versions("QueueSize", "handle: & -> size: int32", Trait.READS)(_asking("QueueSize", [Type(dtypes.int32, ())]))
_versions("QueueIsClosed", "handle: & -> is_closed: bool", Trait.READS)(
    _asking("QueueIsClosed", [Type(dtypes.bool_, ())])
)

# Readers


def _reader(format: str, settings: dict[str, Any], *, shared_name: str = "") -> Value:
    return host_object("Reader", name=shared_name or current().node, format=format, **settings)


for _format in ("WholeFile", "Identity"):
    _versions(f"{_format}Reader", "-> reader_handle: &", Trait.READS)(partial(_reader, _format, {}))


@_versions("TFRecordReader", "-> reader_handle: &", Trait.READS)
def record_reader(*, shared_name: str = "", compression_type: str = "") -> Value:
    return _reader("TFRecord", {"compression": compression_type}, shared_name=shared_name)


@_versions("TextLineReader", "-> reader_handle: &", Trait.READS)
def line_reader(*, shared_name: str = "", skip_header_lines: int = 0) -> Value:
    core.require(skip_header_lines >= 0, "skip_header_lines must not be negative, but is {}", skip_header_lines)
    return _reader("TextLine", {"skipped": skip_header_lines}, shared_name=shared_name)


@_versions("FixedLengthRecordReader", "-> reader_handle: &", Trait.READS)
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


_READ = "reader_handle: &, queue_handle: &"
_versions("ReaderRead", f"{_READ} -> key: string, value: string")(_asking("ReaderRead", [Type(dtypes.string, ())] * 2))
_versions("ReaderReadUpTo", f"{_READ}, num_records: int64 -> keys: string, values: string")(
    _asking("ReaderReadUpTo", [Type(dtypes.string, (None,))] * 2)
)
_versions("ReaderNumRecordsProduced", "reader_handle: & -> records_produced: int64", Trait.READS)(
    _asking("ReaderCount", [INDEX], of="produced")
)
_versions("ReaderNumWorkUnitsCompleted", "reader_handle: & -> units_completed: int64", Trait.READS)(
    _asking("ReaderCount", [INDEX], of="completed")
)
_versions("ReaderReset", "reader_handle: & ->")(_asking("ReaderReset", []))
