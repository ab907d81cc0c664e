"""Shapes, slices and indexing. A `dynamic_` twin takes as operands the sizes that its op has in attributes."""

from collections.abc import Sequence

from tflower.compiler import core
from tflower.compiler.core.checks import Detail
from tflower.compiler.ir.nodes import Dim, Trait, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.layouts import Ints
from tflower.compiler.ops.hlo.table import fixed, hlo
from tflower.compiler.ops.xla import indexing, slicing
from tflower.compiler.ops.xla.computations import Computation
from tflower.compiler.ops.xla.dimensions import other_axes
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.formats.attributes import ShapeAttr

_UNARY = "operand: T -> result: T"
_SHAPED = "operand: T, output_shape: I -> result: T"


@hlo("get_dimension_size", "operand: T -> result: int32")
def get_dimension_size(x: Value, *, dimension: int) -> Value:
    other_axes(x.rank, [dimension])
    return core.scalar(x.shape[dimension], dtypes.int32)


@hlo("set_dimension_size", "operand: T, size: int32 -> result: T", ranks=(None, 0))
def set_dimension_size(x: Value, size: Value, *, dimension: int) -> Value:
    return slicing.with_size(x, dimension, core.dim(size))


@hlo("shape_assertion", "holds: bool, details: *T ->", ranks=(0, 0), traits=Trait.CHECKS)
def shape_assertion(holds: Value, details: list[Value], *, error_message: str) -> None:
    """JAX checks with this that the inputs' shapes fit those it was exported for. `{0}` is the first detail."""
    parts = error_message.replace("}", "{").split("{")
    fields = [part if at % 2 == 0 else _detail(part, details) for at, part in enumerate(parts)]
    decided = core.known(holds)
    core.require(holds if decided is None else bool(decided), "{}" * len(fields), *fields)


def _detail(field: str, details: Sequence[Value]) -> Detail:
    return core.dim(details[int(field)]) if field.isdecimal() and int(field) < len(details) else f"{{{field}}}"


def _iota(shape: Sequence[Dim], axis: int, dtype: DType) -> Value:
    other_axes(len(shape), [axis])
    return core.convert(core.iota(shape, axis, dtype if dtype.is_integer else dtypes.int32), dtype)


@hlo("iota", "-> result: R")
def iota(*, iota_dimension: int, shape: ShapeAttr, R: DType) -> Value:
    return _iota(fixed(shape), iota_dimension, R)


@hlo("dynamic_iota", "output_shape: I -> result: R")
def dynamic_iota(sizes: Value, *, iota_dimension: int, R: DType) -> Value:
    return _iota(extents.sizes(sizes), iota_dimension, R)


def _reshape(x: Value, shape: Sequence[Dim]) -> Value:
    core.require(extents.same_product(x.shape, shape), "Cannot reshape a tensor of shape {} to {}", x.shape, shape)
    return core.reshape(x, shape)


@hlo("reshape", _UNARY)
def reshape(x: Value, *, shape: ShapeAttr) -> Value:
    return _reshape(x, fixed(shape))


@hlo("dynamic_reshape", _SHAPED)
def dynamic_reshape(x: Value, sizes: Value) -> Value:
    return _reshape(x, extents.sizes(sizes))


@hlo("broadcast_in_dim", _UNARY)
def broadcast_in_dim(x: Value, *, broadcast_dimensions: Ints, shape: ShapeAttr) -> Value:
    return slicing.broadcast_in_dim(x, fixed(shape), broadcast_dimensions)


@hlo("dynamic_broadcast_in_dim", _SHAPED)
def dynamic_broadcast_in_dim(x: Value, sizes: Value, *, broadcast_dimensions: Ints) -> Value:
    return slicing.broadcast_in_dim(x, extents.sizes(sizes), broadcast_dimensions)


@hlo("broadcast", _UNARY)
def broadcast(x: Value, *, broadcast_sizes: Ints) -> Value:
    extents.require_sizes(broadcast_sizes, "broadcast_sizes")
    return core.broadcast(x, [*broadcast_sizes, *x.shape])


@hlo("transpose", _UNARY)
def transpose(x: Value, *, permutation: Ints) -> Value:
    return core.transpose(x, permutation)


@hlo("reverse", _UNARY)
def reverse(x: Value, *, dimensions: Ints) -> Value:
    other_axes(x.rank, dimensions)
    return core.reverse(x, dimensions)


@hlo("concatenate", "inputs: N * T -> result: T")
def concatenate(parts: list[Value], *, dimension: int) -> Value:
    core.require(bool(parts), "There is nothing to concatenate")
    return core.concat(parts, dimension)


@hlo("slice", _UNARY)
def slice_(x: Value, *, start_indices: Ints, limit_indices: Ints, strides: Ints) -> Value:
    return slicing.strided_slice(x, start_indices, limit_indices, strides)


@hlo("real_dynamic_slice", "operand: T, start_indices: I, limit_indices: J, strides: K -> result: T")
def real_dynamic_slice(x: Value, starts: Value, limits: Value, strides: Value) -> Value:
    return slicing.strided_slice(x, core.dims(starts), core.dims(limits), core.dims(strides))


@hlo("dynamic_slice", "operand: T, start_indices: *I -> result: T", ranks=(None, 0))
def dynamic_slice(x: Value, starts: list[Value], *, slice_sizes: Ints) -> Value:
    return slicing.dynamic_slice(x, list(map(core.dim, starts)), slice_sizes)


@hlo("dynamic_update_slice", "operand: T, update: T, start_indices: *I -> result: T", ranks=(None, None, 0))
def dynamic_update_slice(x: Value, part: Value, starts: list[Value]) -> Value:
    return slicing.dynamic_update_slice(x, part, list(map(core.dim, starts)))


@hlo("pad", "operand: T, padding_value: T -> result: T")
def pad(x: Value, fill: Value, *, edge_padding_low: Ints, edge_padding_high: Ints, interior_padding: Ints) -> Value:
    return slicing.pad(x, fill, edge_padding_low, edge_padding_high, interior_padding)


hlo("dynamic_pad", "operand: T, padding_value: T, low: I, high: J, interior: K -> result: T")(slicing.xla_pad)


@hlo("gather", "operand: T, start_indices: I -> result: T")
@hlo("dynamic_gather", "operand: T, start_indices: I, sizes: J -> result: T")
def gather(
    x: Value,
    indices: Value,
    sizes: Value | None = None,
    *,
    slice_sizes: Ints = (),
    offset_dims: Ints = (),
    collapsed_slice_dims: Ints = (),
    start_index_map: Ints = (),
    index_vector_dim: int = 0,
    operand_batching_dims: Ints = (),
    start_indices_batching_dims: Ints = (),
) -> Value:
    batching = operand_batching_dims, start_indices_batching_dims
    numbers = indexing.Indexing(offset_dims, collapsed_slice_dims, start_index_map, index_vector_dim, *batching)
    return indexing.gather(x, indices, slice_sizes if sizes is None else core.dims(sizes), numbers)


@hlo("scatter", "inputs: *T, scatter_indices: I, updates: *T -> results: *T")
def scatter(
    inputs: list[Value],
    indices: Value,
    updates: list[Value],
    *,
    update_computation: Computation,
    update_window_dims: Ints = (),
    inserted_window_dims: Ints = (),
    scatter_dims_to_operand_dims: Ints = (),
    index_vector_dim: int = 0,
    input_batching_dims: Ints = (),
    scatter_indices_batching_dims: Ints = (),
) -> list[Value]:
    axes = update_window_dims, inserted_window_dims, scatter_dims_to_operand_dims
    numbers = indexing.Indexing(*axes, index_vector_dim, input_batching_dims, scatter_indices_batching_dims)
    return indexing.scatter(inputs, indices, updates, numbers, update_computation)
