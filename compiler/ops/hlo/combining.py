"""Products, reductions, sorting and random bits."""

from collections.abc import Sequence

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.array import ordering
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.layouts import Ints
from tflower.compiler.ops.hlo.table import fixed, hlo
from tflower.compiler.ops.xla import products, reductions, sorting, windows
from tflower.compiler.ops.xla.computations import Computation
from tflower.compiler.ops.xla.dimensions import in_pairs, other_axes
from tflower.compiler.ops.xla.random_bits import random_bits
from tflower.compiler.ops.xla.slicing import with_size
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.formats.attributes import ShapeAttr

_PRODUCT = "lhs: A, rhs: B -> result: R"
_REDUCTION = "inputs: *T, init_values: *U -> results: *R"


@hlo("dot_general", _PRODUCT)
def dot_general(
    a: Value,
    b: Value,
    *,
    R: DType,
    lhs_batching_dimensions: Ints = (),
    rhs_batching_dimensions: Ints = (),
    lhs_contracting_dimensions: Ints = (),
    rhs_contracting_dimensions: Ints = (),
) -> Value:
    batching = lhs_batching_dimensions, rhs_batching_dimensions
    return products.dot_general(a, b, R, *batching, lhs_contracting_dimensions, rhs_contracting_dimensions)


@hlo("dot", _PRODUCT)
def dot(a: Value, b: Value, *, R: DType) -> Value:
    return products.dot_general(a, b, R, (), (), [a.rank - 1], [0])


@hlo("convolution", _PRODUCT)
@hlo("dynamic_conv", "lhs: A, rhs: B, padding: I -> result: R")
def convolution(
    x: Value,
    filter: Value,
    dynamic_padding: Value | None = None,
    *,
    R: DType,
    input_batch_dimension: int,
    input_feature_dimension: int,
    kernel_input_feature_dimension: int,
    kernel_output_feature_dimension: int,
    output_batch_dimension: int,
    output_feature_dimension: int,
    input_spatial_dimensions: Ints = (),
    kernel_spatial_dimensions: Ints = (),
    output_spatial_dimensions: Ints = (),
    window_strides: Ints = (),
    padding: Ints = (),
    lhs_dilation: Ints = (),
    rhs_dilation: Ints = (),
    window_reversal: Ints = (),
    feature_group_count: int = 1,
    batch_group_count: int = 1,
) -> Value:
    layouts = products.Layouts(
        (input_batch_dimension, *input_spatial_dimensions, input_feature_dimension),
        (*kernel_spatial_dimensions, kernel_input_feature_dimension, kernel_output_feature_dimension),
        (output_batch_dimension, *output_spatial_dimensions, output_feature_dimension),
    )
    pairs = in_pairs(padding if dynamic_padding is None else core.dims(dynamic_padding))
    spacing = windows.Spacing(window_strides, lhs_dilation, rhs_dilation, pairs)
    flipped = [axis for axis, is_flipped in enumerate(window_reversal) if is_flipped]
    other_axes(filter.rank - 2, flipped)
    return products.convolution(x, filter, R, layouts, spacing, feature_group_count, batch_group_count, flipped)


def _promoted(inputs: Sequence[Value], starts: Sequence[Value], types: Sequence[DType]) -> list[list[Value]]:
    """A reduction may compute in wider dtypes than its operands have."""
    core.require(len(inputs) == len(starts) == len(types) > 0, "Each result needs an input and an initial value")
    return [list(map(core.convert, values, types)) for values in (inputs, starts)]


@hlo("reduce", _REDUCTION)
def reduce(
    inputs: list[Value], starts: list[Value], *, dimensions: Ints, body: Computation, R: tuple[DType, ...]
) -> list[Value]:
    inputs, starts = _promoted(inputs, starts, R)
    return reductions.reduce(inputs, starts, dimensions_to_reduce=dimensions, reducer=body)


@hlo("reduce_window", _REDUCTION)
def reduce_window(
    inputs: list[Value],
    starts: list[Value],
    *,
    body: Computation,
    R: tuple[DType, ...],
    window_dimensions: Ints,
    window_strides: Ints = (),
    base_dilations: Ints = (),
    window_dilations: Ints = (),
    padding: Ints = (),
) -> list[Value]:
    inputs, starts = _promoted(inputs, starts, R)
    spacing = windows.Spacing(window_strides, base_dilations, window_dilations, in_pairs(padding))
    return windows.reduce_window(inputs, starts, window_dimensions, spacing, body)


@hlo(
    "dynamic_reduce_window",
    "inputs: *T, init_values: *T, sizes: I, strides: J, base_dilations: K, dilations: L, padding: M -> results: *T",
)
def dynamic_reduce_window(inputs: list[Value], starts: list[Value], *settings: Value, body: Computation) -> list[Value]:
    sizes, strides, base_dilations, dilations, padding = settings
    spacing = windows.Spacing.of_operands(strides, base_dilations, dilations, in_pairs(core.dims(padding)))
    return windows.reduce_window(inputs, starts, core.dims(sizes), spacing, body)


@hlo("select_and_scatter", "operand: T, source: T, init_value: T -> result: T")
def select_and_scatter(
    x: Value,
    source: Value,
    start: Value,
    *,
    select: Computation,
    scatter: Computation,
    window_dimensions: Ints,
    window_strides: Ints = (),
    padding: Ints = (),
) -> Value:
    spacing = windows.Spacing(window_strides, padding=in_pairs(padding))
    return windows.select_and_scatter(x, source, start, window_dimensions, spacing, select, scatter)


@hlo("sort", "inputs: *T -> results: *T")
def sort(inputs: list[Value], *, comparator: Computation, dimension: int = -1) -> list[Value]:
    return sorting.sort(inputs, dimension, comparator)


@hlo("dynamic_top_k", "operand: T, k: I -> values: T, indices: int32", ranks=(None, 0))
def dynamic_top_k(x: Value, k: Value) -> list[Value]:
    _, positions = ordering.top_k(sorting.total_order(x), k)
    return [sorting.taken(x, positions), positions]


@hlo("top_k", "operand: T -> values: T, indices: int32")
def top_k(x: Value, *, k: int) -> list[Value]:
    return dynamic_top_k(x, core.constant(k))


@hlo("approx_top_k", "inputs: *T, init_values: *T -> results: *T")
def approx_top_k(
    inputs: list[Value],
    starts: list[Value],
    *,
    comparator: Computation,
    reduction_dim: int,
    top_k: int,
    shape: ShapeAttr,
) -> list[Value]:
    """It is exact. The result may have room for more than `top_k`."""
    ordered = sorting.sort(inputs, reduction_dim, comparator)
    room = dict(enumerate(shape.dims or ())).get(reduction_dim)
    return [with_size(x, reduction_dim, room or top_k) for x in ordered]


@hlo("rng_bit_generator", "initial_state: T -> output_state: T, output: R")
def rng_bit_generator(state: Value, *, rng_algorithm: str, shapes: tuple[ShapeAttr, ...], R: DType) -> list[Value]:
    return random_bits(rng_algorithm, state, fixed(shapes[-1]), R)


@hlo("dynamic_rng_bit_generator", "initial_state: T, output_shape: I -> output_state: T, output: R")
def dynamic_rng_bit_generator(state: Value, sizes: Value, *, rng_algorithm: str, R: DType) -> list[Value]:
    return random_bits(rng_algorithm, state, extents.sizes(sizes), R)


@hlo("replica_id partition_id", "-> result: uint32")
def replica_id() -> Value:
    return core.constant(0, dtypes.uint32)


def _per_feature(x: Value, axis: int, *vectors: Value) -> list[Value]:
    other_axes(x.rank, [axis])
    return [core.broadcast(core.conform(vector, [x.shape[axis]]), x.shape, [axis]) for vector in vectors]


def _mean(x: Value, feature_axis: int) -> Value:
    axes = other_axes(x.rank, [feature_axis])
    total = core.reduce(core.widen(x), "sum", axes)
    return core.convert(total / core.scalar(core.product(x.shape[axis] for axis in axes), total.dtype), x.dtype)


@hlo("batch_norm_inference", "operand: T, scale: T, offset: T, mean: T, variance: T -> result: T")
def batch_norm(x: Value, *vectors: Value, epsilon: float, feature_index: int) -> Value:
    scale, offset, mean, variance = vectors
    factor = core.conform(scale, variance.shape) / core.sqrt(variance + epsilon)
    factor, offset, mean = _per_feature(x, feature_index, factor, offset, mean)
    return (x - mean) * factor + offset


@hlo("batch_norm_training", "operand: T, scale: T, offset: T -> output: T, batch_mean: T, batch_var: T")
def batch_norm_training(x: Value, scale: Value, offset: Value, *, epsilon: float, feature_index: int) -> list[Value]:
    mean = _mean(x, feature_index)
    centred = x - _per_feature(x, feature_index, mean)[0]
    variance = _mean(centred * centred, feature_index)
    return [batch_norm(x, scale, offset, mean, variance, epsilon=epsilon, feature_index=feature_index), mean, variance]


@hlo(
    "batch_norm_grad",
    "operand: T, scale: T, mean: T, variance: T, grad_output: T -> grad_operand: T, grad_scale: T, grad_offset: T",
)
def batch_norm_grad(x: Value, *others: Value, epsilon: float, feature_index: int) -> list[Value]:
    scale, mean, variance, gradient = others
    scale, mean, deviation = _per_feature(x, feature_index, scale, mean, core.sqrt(variance + epsilon))
    gradient, normalized = core.conform(gradient, x.shape), (x - mean) / deviation
    terms = gradient * normalized, gradient
    slope, level = _per_feature(x, feature_index, *(_mean(term, feature_index) for term in terms))
    sums = (core.reduce(term, "sum", other_axes(x.rank, [feature_index])) for term in terms)
    return [(gradient - level - normalized * slope) * scale / deviation, *sums]
