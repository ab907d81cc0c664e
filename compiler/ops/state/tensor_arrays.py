"""TensorArrays and stacks: the lists of TensorFlow 1's loops, which ops change in place.

A TensorArray's first slot holds its side lists: its gradient arrays, and the marks of the elements that were read.
Its `flow` only orders the ops of the graph.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import update_wrapper
from typing import Any

from tflower.compiler import core
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Dim, PartialShape, Trait, Value
from tflower.compiler.ops.array.list_elements import Elements, each, grow, index_at, merge_shapes, split, static_part
from tflower.compiler.ops.common import boxes
from tflower.compiler.ops.common.table import Lowering, op, versions
from tflower.compiler.ops.state.basic import UNKNOWN_SHAPE
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.formats.attributes import ShapeAttr

_HANDLES = ("ref string", "string", "resource")
_SOURCES = 16  # Calls of `gradients` that may go through one array in one run.
_MARKS = _SOURCES  # The place of that side list, after the gradients.


@dataclass
class _Settings:
    name: str
    element_shape: PartialShape
    grows: bool = False
    fills: bool = False
    aggregates: bool = False
    marks: core.Contents | None = None  # If an element may be read only once.
    gradients: dict[str, core.Contents] = field(default_factory=dict)  # By source, in the order of their slots.


def _settings(handle: Value) -> _Settings:
    settings = core.contents(handle).notes.get("array")
    if not isinstance(settings, _Settings):
        raise InvalidArgumentError("The handle is not that of a TensorArray")
    return settings


def _elements(handle: Value, shape: PartialShape = None) -> Elements:
    settings = _settings(handle)
    hint = merge_shapes(settings.element_shape, shape)
    message = f"Could not read from TensorArray {settings.name}: the index has not been written to"
    return Elements(handle, hint, message, settings.fills or (hint is not None and None not in hint), first=1)


def _versions(verb: str, rest: str, traits: Trait, *ranks: int | None) -> Callable[[Lowering], Lowering]:
    """`rest` and `ranks` describe what follows the handle."""
    return versions(f"TensorArray{verb}", f"handle: &{rest}", traits, (None, *ranks), _HANDLES)


@op("TensorArray", "size: int32 -> handle: ref string", ranks=(0,), traits=Trait.READS)
@op("TensorArrayV2", "size: int32 -> handle: string", ranks=(0,), traits=Trait.READS)
def tensor_array(
    size: Value,
    *,
    dtype: DType,
    element_shape: ShapeAttr = UNKNOWN_SHAPE,
    dynamic_size: bool = False,
    identical_element_shapes: bool = False,
    clear_after_read: bool = True,
) -> Value:
    count = core.dim(size)
    core.require(count >= 0, "The size of a TensorArray must not be negative, but is {}", count)
    settings = _Settings(current().node, element_shape.dims, dynamic_size, identical_element_shapes)
    settings.marks = core.Contents(dtypes.bool_, (), True, scope=current()) if clear_after_read else None
    slots = count + 1
    return core.list_new(slots, core.Contents(dtype, notes={"array": settings}, size=None if dynamic_size else slots))


def _with_flow(lower: Callable[..., Value]) -> Callable[..., list[Value]]:
    def lower_with_flow(*operands: Value, **attrs: Any) -> list[Value]:
        return [lower(*operands, **attrs), core.constant(0, dtypes.float32)]

    return update_wrapper(lower_with_flow, lower)


op("TensorArrayV3", "size: int32 -> handle: resource, flow: float32", ranks=(0,), traits=Trait.READS)(
    _with_flow(tensor_array)
)


@_versions("Size", ", flow_in: float32 -> size: int32", Trait.READS)
def size(handle: Value, flow: Value) -> Value:
    return core.scalar(_elements(handle).size, dtypes.int32)


@_versions("Close", " ->", Trait.NONE)
@op("StackClose", "handle: ref string ->")
@op("StackCloseV2", "handle: resource ->")
def close(handle: Value) -> None:
    """A list is freed with its last reference."""


def _side_list(handle: Value, place: int, held: core.Contents, fill: Callable[[Value], None] | None = None) -> Value:
    """It is made on first use, with as many slots as the array has."""
    in_place = core.Contents(dtypes.variant, (), True, held)
    in_first_slot = core.Contents(dtypes.variant, (), True, core.Contents(dtypes.variant))

    def create() -> None:
        made = core.list_new(_elements(handle).size + 1, held)
        if fill:
            fill(made)
        core.list_set(table, place, made, in_place)

    def create_table() -> None:
        core.list_set(handle, 0, core.list_new(_MARKS + 1, core.Contents(dtypes.variant)), in_first_slot)

    core.when(~core.list_has(handle, 0), create_table)
    table = core.list_get(handle, 0, held=in_first_slot)
    core.when(~core.list_has(table, place), create)
    return core.list_get(table, place, held=in_place)


def _clear(handle: Value, count: Dim, position_of: Callable[[Value], Dim] = lambda i: i) -> None:
    """Mark elements as read. They stay in the array, since its gradient may need their shapes."""
    settings = _settings(handle)
    if settings.marks is None:
        return
    marks = _side_list(handle, _MARKS, settings.marks)
    if settings.grows:
        core.list_resize(marks, _elements(handle).size + 1)
    message = (
        "TensorArray {}: Could not read index {} twice because it was cleared after a previous read"
        " (perhaps try setting clear_after_read = false?)"
    )

    def mark(i: Value) -> None:
        position = position_of(i)
        core.require(~core.list_has(marks, position), message, settings.name, position)
        core.list_set(marks, position, core.constant(True))

    each(count, mark)


def _store(handle: Value, position: Dim, value: Value) -> None:
    settings, elements = _settings(handle), _elements(handle)
    size = elements.size
    message = "Tried to write to index {} but TensorArray {} is not resizeable and its size is {}"
    core.require(position >= 0, "Tried to write to index {} of TensorArray {}", position, settings.name)
    if settings.grows:
        core.when(position >= size, lambda: core.list_resize(handle, position + 2))
    else:
        core.require(position < size, message, position, settings.name, size)
    if not settings.aggregates:
        message = "Could not write to TensorArray {} index {} because it has already been written to"
        core.require(~elements.has(position), message, settings.name, position)
        elements.set(position, value)
        return
    core.contents(handle).include(core.refine(value, static_part(elements.hint)).type.shape)

    def total() -> list[Value]:
        return [boxes.add(elements.get(position), value)]

    elements.set(position, *core.cond(elements.has(position), total, lambda: [value]))


def _existing(elements: Elements, position: Dim) -> Dim:
    size = elements.size
    core.require(
        (position >= 0) & (position < size), "Tried to read from index {} but array size is: {}", position, size
    )
    return position


@_versions("Write", ", index: int32, value: T, flow_in: float32 -> flow_out: float32", Trait.WRITES, 0)
def write(handle: Value, index: Value, value: Value, flow: Value) -> Value:
    _store(handle, core.dim(index), value)
    return flow


@_versions("Read", ", index: int32, flow_in: float32 -> value: dtype", Trait.READS, 0)
def read(handle: Value, index: Value, flow: Value, *, dtype: DType) -> Value:
    elements = _elements(handle)
    elements.require_dtype(dtype)
    position = _existing(elements, core.dim(index))
    _clear(handle, 1, lambda _: position)
    return elements.read(position)


@_versions("Gather", ", indices: int32, flow_in: float32 -> value: dtype", Trait.READS, 1)
def gather(
    handle: Value, indices: Value, flow: Value, *, dtype: DType, element_shape: ShapeAttr = UNKNOWN_SHAPE
) -> Value:
    elements = _elements(handle, element_shape.dims)
    elements.require_dtype(dtype)

    def position_of(i: Value) -> Dim:
        return _existing(elements, index_at(indices, i))

    _clear(handle, indices.shape[0], position_of)
    return elements.stack(indices.shape[0], position_of)


@op("TensorArrayPack", "handle: ref string, flow_in: float32 -> value: dtype", traits=Trait.READS)
def pack(handle: Value, flow: Value, *, dtype: DType, element_shape: ShapeAttr = UNKNOWN_SHAPE) -> Value:
    elements = _elements(handle, element_shape.dims)
    elements.require_dtype(dtype)
    _clear(handle, elements.size)
    return elements.stack(elements.size)


@_versions("Scatter", ", indices: int32, value: T, flow_in: float32 -> flow_out: float32", Trait.WRITES, 1)
def scatter(handle: Value, indices: Value, value: Value, flow: Value) -> Value:
    count, row = boxes.rows(_elements(handle).ranked_like_rows(value))
    core.agree(indices.shape, [count], "Expected len(indices) == values.shape[0], but saw: {} vs. {}")
    each(count, lambda i: _store(handle, index_at(indices, i), row(i)))
    return flow


@op("TensorArrayUnpack", "handle: ref string, value: T, flow_in: float32 -> flow_out: float32", traits=Trait.WRITES)
def unpack(handle: Value, value: Value, flow: Value) -> Value:
    count, row = boxes.rows(_elements(handle).ranked_like_rows(value))
    each(count, lambda i: _store(handle, i, row(i)))
    return flow


@_versions("Concat", ", flow_in: float32 -> value: dtype, lengths: int64", Trait.READS)
def concat(
    handle: Value, flow: Value, *, dtype: DType, element_shape_except0: ShapeAttr = UNKNOWN_SHAPE
) -> list[Value]:
    rest = element_shape_except0.dims
    elements = _elements(handle, None if rest is None else (None, *rest))
    elements.require_dtype(dtype)
    _clear(handle, elements.size)
    return elements.concat()


@_versions("Split", ", value: T, lengths: int64, flow_in: float32 -> flow_out: float32", Trait.WRITES, None, 1)
def split_array(handle: Value, value: Value, lengths: Value, flow: Value) -> Value:
    if not _settings(handle).grows:
        message = "The TensorArray's size is not equal to the size of lengths ({} vs. {}), and it is not resizeable"
        core.agree([_elements(handle).size], lengths.shape, message)
    split(value, lengths, lambda i, part: _store(handle, i, part))
    return flow


def _gradient(handle: Value, source: str, prefix: tuple[Dim, ...] = ()) -> Value:
    """The array that sums the gradients of the elements for one call of `gradients`, made on first use."""
    settings, forward = _settings(handle), _elements(handle)
    shape = static_part(forward.shape if forward.shape is None else (*prefix, *forward.shape))
    if source not in settings.gradients:
        core.require(len(settings.gradients) < _SOURCES, "A TensorArray can have only {} gradients", _SOURCES)
        own = _Settings(f"{settings.name}@{source}", None, fills=True, aggregates=True)
        settings.gradients[source] = core.Contents(forward.dtype, notes={"array": own})
        settings.gradients[source].scope = core.contents(handle).scope
    held, slot = settings.gradients[source], list(settings.gradients).index(source)
    held.notes["array"].element_shape = shape

    def fill(gradient: Value) -> None:
        """Only the forward elements can tell the shape of a missing gradient."""

        def zero(i: Value) -> None:
            (zeros,) = boxes.map_elements(lambda x: [core.zeros((*prefix, *x.shape), x.dtype)], [forward.get(i)])
            _elements(gradient).set(i, zeros)

        each(forward.size, lambda i: core.when(forward.has(i), lambda: zero(i)))

    return _side_list(handle, slot, held, fill if shape is None or None in shape else None)


@op("TensorArrayGrad", "handle: string, flow_in: float32 -> grad_handle: ref string", traits=Trait.WRITES)
@op("TensorArrayGradV2", "handle: string, flow_in: float32 -> grad_handle: string", traits=Trait.WRITES)
def gradient(handle: Value, flow: Value, *, source: str) -> Value:
    return _gradient(handle, source)


_GRADIENT_OUTPUTS = "grad_handle: resource, flow_out: float32"
op("TensorArrayGradV3", f"handle: resource, flow_in: float32 -> {_GRADIENT_OUTPUTS}", traits=Trait.WRITES)(
    _with_flow(gradient)
)


@op(
    "TensorArrayGradWithShape",
    f"handle: resource, flow_in: float32, shape_to_prepend: int32 -> {_GRADIENT_OUTPUTS}",
    ranks=(None, None, 1),
    traits=Trait.WRITES,
)
def gradient_with_shape(handle: Value, flow: Value, prefix: Value, *, source: str) -> list[Value]:
    sizes = core.dims(prefix)
    core.require(core.reduce(prefix >= 0, "min"), "The shape {} has a negative size", sizes)
    return [_gradient(handle, source, tuple(sizes)), flow]


@op("Stack", "-> handle: ref string", traits=Trait.READS)
def stack(*, elem_type: DType) -> Value:
    return core.list_new(0, core.Contents(elem_type))


@op("StackV2", "max_size: int32 -> handle: resource", ranks=(0,), traits=Trait.READS)
def bounded_stack(max_size: Value, *, elem_type: DType) -> Value:
    return core.list_new(0, core.Contents(elem_type, notes={"limit": core.dim(max_size)}))


@op("StackPush", "handle: ref string, elem: T -> output: T", traits=Trait.WRITES)
@op("StackPushV2", "handle: resource, elem: T -> output: T", traits=Trait.WRITES)
def stack_push(handle: Value, element: Value) -> Value:
    core.list_set(handle, grow(handle), element)
    return element


@op("StackPop", "handle: ref string -> elem: elem_type", traits=Trait.WRITES)
@op("StackPopV2", "handle: resource -> elem: elem_type", traits=Trait.WRITES)
def stack_pop(handle: Value, *, elem_type: DType) -> Value:
    elements = Elements(handle, None, "The stack has a gap", fills=False)
    elements.require_dtype(elem_type)
    return elements.pop()
