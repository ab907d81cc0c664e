"""XLA's general dot product and convolution, brought into the forms that TensorFlow's own ops lower to."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.linalg.einsum import einsum
from tflower.compiler.ops.nn.convolution import convolve
from tflower.compiler.ops.nn.transposed_convolution import transposed_convolution
from tflower.compiler.ops.nn.windows import Axis, Windows
from tflower.compiler.ops.xla.dimensions import decode, in_pairs, other_axes, require_each
from tflower.compiler.ops.xla.windows import Spacing
from tflower.runtime import dtypes, protos
from tflower.runtime.dtypes import DType

_KINDS = "buifc"  # Each holds the numbers of those before it, given room.


def _in_common_dtype(multiply: Callable[[Value, Value], Value], a: Value, b: Value, result: DType) -> Value:
    """Products are summed in the widest of the three dtypes."""
    core.require("O" not in (a.dtype.kind, b.dtype.kind, result.kind), "Only numbers can be multiplied")
    dtype = max(result, a.dtype, b.dtype, key=lambda dtype: (_KINDS.index(dtype.kind), dtype.size))
    dtype = dtypes.int32 if dtype.is_bool else dtypes.float32 if dtype.is_floating and dtype.size == 2 else dtype
    return core.convert(multiply(core.convert(a, dtype), core.convert(b, dtype)), result)


def dot_general(
    a: Value,
    b: Value,
    dtype: DType,
    lhs_batching: Sequence[int],
    rhs_batching: Sequence[int],
    lhs_contracting: Sequence[int],
    rhs_contracting: Sequence[int],
) -> Value:
    """The result has the batch axes, then the other axes of `a`, then those of `b`."""
    batch, depth = len(lhs_batching), len(lhs_contracting)
    require_each(batch, rhs_batching_dimensions=rhs_batching)
    require_each(depth, rhs_contracting_dimensions=rhs_contracting)
    a = core.transpose(a, [*lhs_batching, *other_axes(a.rank, lhs_batching, lhs_contracting), *lhs_contracting])
    b = core.transpose(b, [*rhs_batching, *rhs_contracting, *other_axes(b.rank, rhs_batching, rhs_contracting)])

    def outer(a: Value, b: Value) -> Value:
        b = core.conform(b, [*a.shape[:batch], *b.shape[batch:]])
        shape = (*a.shape, *b.shape[batch:])
        axes = other_axes(len(shape), range(batch, a.rank))
        return core.broadcast(a, shape, range(a.rank)) * core.broadcast(b, shape, axes)

    return _in_common_dtype((lambda a, b: core.dot(a, b, batch, depth)) if depth else outer, a, b, dtype)


class Layouts(NamedTuple):
    """A convolution's dimension numbers, as the orders that bring each tensor's axes into the usual one."""

    input: Sequence[int]  # Batch, spatial axes, features.
    kernel: Sequence[int]  # Spatial axes, input features, output features.
    output: Sequence[int]


def convolution(
    x: Value,
    filter: Value,
    dtype: DType,
    layouts: Layouts,
    spacing: Spacing,
    feature_groups: int = 1,
    batch_groups: int = 1,
    reversed_axes: Sequence[int] = (),
) -> Value:
    core.require(x.rank >= 2 and filter.rank == x.rank, "Cannot convolve the shapes {} and {}", x.shape, filter.shape)
    core.require(sorted(layouts.output) == list(range(x.rank)), "{} is not an order of axes", layouts.output)
    x, filter = core.transpose(x, layouts.input), core.reverse(core.transpose(filter, layouts.kernel), reversed_axes)
    message = "There cannot be {} groups of features and {} of the batch"
    core.require(min(feature_groups, batch_groups) == 1, message, feature_groups, batch_groups)
    features = core.product([filter.shape[-2], feature_groups])
    x = core.conform(x, [*x.shape[:-1], features], "With features last, the input has the shape {}, but needs {}")
    if batch_groups > 1:  # They become groups of features.
        batch = extents.exact_quotient(x.shape[0], batch_groups, "The size of the batch")
        x = core.move_axis(core.reshape(x, [batch_groups, batch, *x.shape[1:]]), 0, -2)
        x = core.reshape(x, [*x.shape[:-2], core.product(x.shape[-2:])])
    y = _in_common_dtype(lambda x, filter: _channels_last(x, filter, spacing), x, filter, dtype)
    return core.transpose(y, map(list(layouts.output).index, range(y.rank)))


def _channels_last(x: Value, filter: Value, spacing: Spacing) -> Value:
    axes = spacing.axes(x.shape[1:-1], filter.shape[:-2])
    if set(spacing.base_dilations) <= {1}:
        return convolve(x, filter, Windows(tuple(axes)))
    if x.shape[-1] == filter.shape[-2] and (backwards := _as_gradient(x, axes, spacing)):
        flipped = core.move_axis(core.reverse(filter, range(len(axes))), -1, -2)
        return transposed_convolution((x.shape[0], *backwards.extents, filter.shape[-1]), flipped, x, backwards)
    shape = [x.shape[0], *(axis.extent for axis in axes), x.shape[-1]]
    spread = core.pad(x, [0] * x.rank, shape, steps=[1, *spacing.base_dilations, 1])
    return convolve(spread, filter, Windows(tuple(axes)))


def _as_gradient(x: Value, axes: Sequence[Axis], spacing: Spacing) -> Windows | None:
    """The windows of the strided convolution that this one transposes. That form multiplies no inserted zeros."""
    transposed = []
    for axis, count, stride in zip(axes, x.shape[1:], spacing.base_dilations):
        reach: Dim = (axis.size - 1) * axis.dilation
        before, after = reach - axis.before, reach - axis.after
        if axis.stride != 1 or not extents.is_size(before):
            return None
        transposed.append(Axis(axis.count, axis.size, stride, axis.dilation, before, after, count))
    return Windows(tuple(transposed))


@op("XlaDot", "lhs: T, rhs: T -> output: T")
def xla_dot(a: Value, b: Value, *, dimension_numbers: str) -> Value:
    return dot_general(a, b, a.dtype, **decode(protos.DotDimensionNumbers, dimension_numbers))


@op("XlaDotV2", "lhs: LhsT, rhs: RhsT -> output: preferred_element_type")
def xla_dot_v2(a: Value, b: Value, *, dimension_numbers: str, preferred_element_type: DType) -> Value:
    return dot_general(a, b, preferred_element_type, **decode(protos.DotDimensionNumbers, dimension_numbers))


@op("XlaEinsum", "a: T, b: T -> product: T")
def xla_einsum(a: Value, b: Value, *, equation: str) -> Value:
    return einsum([a, b], equation=equation)


_SPACING = ", ".join(
    f"{name}: Tindices" for name in ("window_strides", "padding", "lhs_dilation", "rhs_dilation", "feature_group_count")
)


@op("XlaConv", f"lhs: T, rhs: T, {_SPACING} -> output: T")
def xla_conv(x: Value, filter: Value, *settings: Value, dimension_numbers: str) -> Value:
    return xla_conv_v2(x, filter, *settings, dimension_numbers=dimension_numbers, preferred_element_type=x.dtype)


@op("XlaConvV2", f"lhs: LhsT, rhs: RhsT, {_SPACING} -> output: preferred_element_type")
def xla_conv_v2(
    x: Value,
    filter: Value,
    *settings: Value,
    dimension_numbers: str,
    preferred_element_type: DType,
    batch_group_count: int = 1,
) -> Value:
    strides, padding, base_dilations, dilations, groups = settings
    at = decode(protos.ConvolutionDimensionNumbers, dimension_numbers)
    layouts = Layouts(
        (at["input_batch"], *at["input_spatial"], at["input_feature"]),
        (*at["kernel_spatial"], at["kernel_input"], at["kernel_output"]),
        (at["output_batch"], *at["output_spatial"], at["output_feature"]),
    )
    spacing = Spacing.of_operands(strides, base_dilations, dilations, in_pairs(core.dims(padding)))
    feature_groups = core.static_int(groups, "feature_group_count")
    return convolution(x, filter, preferred_element_type, layouts, spacing, feature_groups, batch_group_count)
