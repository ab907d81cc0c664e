"""TensorLists and optionals: TensorFlow 2's lists, which are values. An op changes a copy, which is mostly free."""

from tflower.compiler import core
from tflower.compiler.core.state import in_scope
from tflower.compiler.ir.nodes import Dim, PartialShape, Trait, Value
from tflower.compiler.ops.array.list_elements import Elements, each, grow, index_at, merge_shapes, split
from tflower.compiler.ops.common import boxes
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.state.basic import UNKNOWN_SHAPE
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.formats.attributes import ShapeAttr

_LIST = Trait.OPAQUE  # The ops are pure, but a list is no constant to fold them into.


def _partial_shape(shape: Value) -> PartialShape:
    """A shape operand, in which -1 stands for an unknown size, and the scalar -1 for an unknown rank."""
    if shape.is_box or shape.rank == 0 or (shape.static_size is None and shape.op is not None):
        return None
    return tuple(None if isinstance(size, int) and size < 0 else size for size in core.dims(shape))


def _declared(handle: Value) -> PartialShape:
    return in_scope(core.contents(handle).notes.get("element_shape"))


def _both(a: PartialShape, b: PartialShape) -> PartialShape:
    """Of two run-time sizes either may be -1."""
    merged = merge_shapes(a, b)
    if not (a and b and merged):
        return merged
    return tuple(core.larger(x, y) if isinstance(x, Value) and isinstance(y, Value) else x for x, y in zip(merged, b))


def _elements(handle: Value, dtype: DType | None = None, shape: PartialShape = None) -> Elements:
    message = "Trying to read an uninitialized element of a list whose element_shape is not fully defined"
    elements = Elements(handle, _both(shape, _declared(handle)), message)
    if dtype is not None:
        elements.require_dtype(dtype)
    return elements


def _new(dtype: DType, shape: PartialShape, size: Dim) -> Elements:
    return _elements(core.list_new(size, core.Contents(dtype, notes={"element_shape": shape}, size=size)))


def _changed(handle: Value, dtype: DType | None = None) -> Elements:
    return _elements(core.list_copy(handle), dtype)


def _resized(handle: Value, dtype: DType | None = None, shape: PartialShape = None) -> Elements:
    """A copy whose size will change. What is known of the original's size stays true."""
    original, copy = core.contents(handle), core.list_copy(handle)
    if original.size is not None:
        copy.contents = core.Contents(original.dtype, notes=original.notes, scope=original.scope)
        copy.contents.absorb(original)
    return _elements(copy, dtype, shape)


def _existing(elements: Elements, position: Dim) -> Dim:
    size, message = elements.size, "Trying to access element {} in a list with {} elements"
    core.require((position >= 0) & (position < size), message, position, size)
    return position


@op(
    "EmptyTensorList",
    "element_shape: shape_type, max_num_elements: int32 -> handle: variant",
    ranks=(None, 0),
    traits=_LIST,
)
def empty_list(shape: Value, limit: Value, *, element_dtype: DType) -> Value:
    notes = {"element_shape": _partial_shape(shape), "limit": core.dim(limit)}
    return core.list_new(0, core.Contents(element_dtype, notes=notes))


@op(
    "TensorListReserve",
    "element_shape: shape_type, num_elements: int32 -> handle: variant",
    ranks=(None, 0),
    traits=_LIST,
)
def reserve(shape: Value, count: Value, *, element_dtype: DType) -> Value:
    return _new(element_dtype, _partial_shape(shape), core.dim(count)).handle


@op("TensorListFromTensor", "tensor: element_dtype, element_shape: shape_type -> output_handle: variant", traits=_LIST)
def from_tensor(x: Value, shape: Value) -> Value:
    hint = _partial_shape(shape)
    count, row = boxes.rows(core.refine(x, None if hint is None else (None,) * (len(hint) + 1)))
    elements = _new(x.dtype, hint, count)
    each(count, lambda i: elements.set(i, row(i)))
    return elements.handle


@op("TensorListLength", "input_handle: variant -> length: int32", traits=_LIST)
def length(handle: Value) -> Value:
    return core.convert(core.list_size(handle), dtypes.int32)


@op("TensorListElementShape", "input_handle: variant -> element_shape: shape_type", traits=_LIST)
def element_shape(handle: Value, *, shape_type: DType) -> Value:
    shape = _declared(handle)
    if shape is None:
        return core.constant(-1, shape_type)
    return core.vector([-1 if size is None else size for size in shape], shape_type)


@op(
    "TensorListGetItem",
    "input_handle: variant, index: int32, element_shape: Tshape -> item: element_dtype",
    ranks=(None, 0),
    traits=_LIST,
)
def get_item(handle: Value, index: Value, shape: Value, *, element_dtype: DType) -> Value:
    elements = _elements(handle, element_dtype, _partial_shape(shape))
    return elements.read(_existing(elements, core.dim(index)))


@op(
    "TensorListSetItem",
    "input_handle: variant, index: int32, item: element_dtype -> output_handle: variant",
    ranks=(None, 0),
    traits=_LIST,
)
def set_item(handle: Value, index: Value, item: Value, *, resize_if_index_out_of_bounds: bool = False) -> Value:
    position = core.dim(index)
    elements = (_resized if resize_if_index_out_of_bounds else _changed)(handle)
    if resize_if_index_out_of_bounds:
        core.when(position >= elements.size, lambda: core.list_resize(elements.handle, position + 1))
    elements.set(_existing(elements, position), item)
    return elements.handle


@op("TensorListPushBack", "input_handle: variant, tensor: element_dtype -> output_handle: variant", traits=_LIST)
def push_back(handle: Value, x: Value) -> Value:
    elements = _resized(handle)
    elements.set(grow(elements.handle), x)
    return elements.handle


@op(
    "TensorListPopBack",
    "input_handle: variant, element_shape: int32 -> output_handle: variant, tensor: element_dtype",
    traits=_LIST,
)
def pop_back(handle: Value, shape: Value, *, element_dtype: DType) -> list[Value]:
    elements = _resized(handle, element_dtype, _partial_shape(shape))
    return [elements.handle, elements.pop()]


@op("TensorListResize", "input_handle: variant, size: int32 -> output_handle: variant", ranks=(None, 0), traits=_LIST)
def resize(handle: Value, size: Value) -> Value:
    copy = _resized(handle).handle
    core.list_resize(copy, core.dim(size))
    return copy


@op("TensorListStack", "input_handle: variant, element_shape: int32 -> tensor: element_dtype", traits=_LIST)
def stack(handle: Value, shape: Value, *, element_dtype: DType, num_elements: int = -1) -> Value:
    elements = _elements(handle, element_dtype, _partial_shape(shape))
    if num_elements < 0:
        return elements.stack(elements.size)
    core.agree([num_elements], [elements.size], "Operation expected a list with {} elements but got one with {}")
    return elements.stack(num_elements)


@op(
    "TensorListGather",
    "input_handle: variant, indices: int32, element_shape: int32 -> values: element_dtype",
    ranks=(None, 1),
    traits=_LIST,
)
def gather(handle: Value, indices: Value, shape: Value, *, element_dtype: DType) -> Value:
    elements = _elements(handle, element_dtype, _partial_shape(shape))
    return elements.stack(indices.shape[0], lambda i: _existing(elements, index_at(indices, i)))


def _needed_size(indices: Value) -> Dim:
    core.require(core.reduce(indices >= 0, "min"), "Indices in TensorListScatter must all be non-negative")
    return core.larger(core.as_dim(core.convert(core.reduce(indices, "max"), dtypes.int64) + 1), 0)


def _scatter(elements: Elements, x: Value, indices: Value) -> Value:
    count, row = boxes.rows(elements.ranked_like_rows(x))
    core.agree(indices.shape, [count], "Expected len(indices) == tensor.shape[0], but saw: {} vs. {}")
    each(count, lambda i: elements.set(_existing(elements, index_at(indices, i)), row(i)))
    return elements.handle


_SCATTERED = "tensor: element_dtype, indices: int32, element_shape: shape_type"


@op("TensorListScatter", f"{_SCATTERED} -> output_handle: variant", ranks=(None, 1), traits=_LIST)
@op(
    "TensorListScatterV2",
    f"{_SCATTERED}, num_elements: int32 -> output_handle: variant",
    ranks=(None, 1, None, 0),
    traits=_LIST,
)
def scatter(x: Value, indices: Value, shape: Value, count: Value | None = None) -> Value:
    size = -1 if count is None else core.dim(count)
    core.require(size >= -1, "TensorListScatter expects num_elements >= -1, found: {}", size)
    size = core.choose(size < 0, _needed_size(indices), size)
    return _scatter(_new(x.dtype, _partial_shape(shape), size), x, indices)


@op(
    "TensorListScatterIntoExistingList",
    "input_handle: variant, tensor: element_dtype, indices: int32 -> output_handle: variant",
    ranks=(None, None, 1),
    traits=_LIST,
)
def scatter_into(handle: Value, x: Value, indices: Value) -> Value:
    elements = _resized(handle, x.dtype)
    core.list_resize(elements.handle, core.larger(elements.size, _needed_size(indices)))
    return _scatter(elements, x, indices)


@op(
    "TensorListSplit",
    "tensor: element_dtype, element_shape: shape_type, lengths: int64 -> output_handle: variant",
    ranks=(None, None, 1),
    traits=_LIST,
)
def split_list(x: Value, shape: Value, lengths: Value) -> Value:
    hint = _partial_shape(shape)
    elements = _new(x.dtype, hint, lengths.shape[0])
    split(core.refine(x, None if hint is None else (None,) * len(hint)), lengths, elements.set)
    return elements.handle


@op("TensorListConcat", "input_handle: variant -> tensor: element_dtype, lengths: int64", traits=_LIST)
def concat(handle: Value, *, element_dtype: DType, element_shape: ShapeAttr = UNKNOWN_SHAPE) -> list[Value]:
    shape = element_shape.dims
    return _elements(handle, element_dtype, shape and (None, *shape[1:])).concat()


@op(
    "TensorListConcatV2",
    "input_handle: variant, element_shape: shape_type, leading_dims: int64 -> tensor: element_dtype, lengths: int64",
    ranks=(None, None, 1),
    traits=_LIST,
)
def concat_with_lengths(handle: Value, shape: Value, leading: Value, *, element_dtype: DType) -> list[Value]:
    def unwritten_length(i: Value) -> Dim:
        core.require(i < leading.shape[0], "The list's element {} is uninitialized, and has no leading_dims", i)
        core.require(core.pick(leading, i) >= 0, "leading_dims must not be negative")
        return core.pick(leading, i)

    elements = _elements(handle, element_dtype, _partial_shape(shape))
    return elements.concat(None if leading.shape == (0,) else unwritten_length)


@op("TensorListConcatLists", "input_a: variant, input_b: variant -> output: variant", traits=_LIST)
def concat_lists(a: Value, b: Value, *, element_dtype: DType) -> Value:
    joined, tail = _resized(a, element_dtype), _elements(b, element_dtype)
    start = joined.size
    core.list_resize(joined.handle, start + tail.size)
    each(tail.size, lambda i: core.when(tail.has(i), lambda: joined.set(start + i, tail.get(i))))
    return joined.handle


# An optional is a list of its components, whose slots are empty if it has no value. `Contents` describe the first:
# the gradient of an If wraps each intermediate value on its own.


@op("OptionalNone", "-> optional: variant", traits=_LIST)
def optional_none() -> Value:
    return core.list_new(1, core.Contents(dtypes.float32))


@op("OptionalFromValue", "components: *Toutput_types -> optional: variant", traits=_LIST)
def optional_from_value(components: list[Value]) -> Value:
    core.require(bool(components), "An optional needs at least one component")
    handle = core.list_new(len(components), core.Contents(components[0].dtype))
    for position, component in enumerate(components):
        core.list_set(handle, position, component, core.Contents(component.dtype) if position else None)
    return handle


@op("OptionalHasValue", "optional: variant -> has_value: bool", traits=_LIST)
def optional_has_value(handle: Value) -> Value:
    return core.list_has(handle, 0)


@op("OptionalGetValue", "optional: variant -> components: *output_types", traits=_LIST)
def optional_get_value(
    handle: Value, *, output_types: tuple[DType, ...], output_shapes: tuple[ShapeAttr, ...]
) -> list[Value]:
    components = []
    for position, (dtype, shape) in enumerate(zip(output_types, output_shapes)):
        is_described = position == 0 and core.contents(handle).is_set
        if is_described:
            _elements(handle).require_dtype(dtype)
        held = None if is_described else core.Contents(dtype, shape.dims, True)
        component = core.list_get(handle, position, "The given optional does not have a value", held=held)
        components.append(component if component.contents else core.refine(component, shape.dims))
    return components
