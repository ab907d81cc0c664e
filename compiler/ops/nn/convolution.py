"""Convolution in any number of dimensions, plain, grouped and depthwise, with both gradients.

Each kind of convolution is three functions on tensors with channels last. Their ops differ only in how they spell
shapes and attributes, and are defined together at the end.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Shape, Value
from tflower.compiler.ops.common.extents import quotient
from tflower.compiler.ops.common.layouts import CHANNELS_LAST, Ints, Layout
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.nn.groups import by_group, group_count, group_views, joined_groups
from tflower.compiler.ops.nn.transposed_convolution import transposed_convolution
from tflower.compiler.ops.nn.windows import Transposed, Windows
from tflower.runtime import dtypes


def convolve(x: Value, filter: Value, windows: Windows) -> Value:
    """A filter with fewer input channels than `x` is applied to groups of them."""
    groups = group_count(x.shape[-1], filter.shape)
    if groups == 1 and windows.is_pointwise:
        steps = [1, *(axis.stride for axis in windows.axes), 1]
        pixels = core.slice_(x, [0] * x.rank, [x.shape[0], *windows.counts, x.shape[-1]], steps)
        return core.dot(pixels, core.reshape(filter, filter.shape[-2:]))
    if groups == 1:
        return core.dot(windows.view(x), filter, depth=windows.rank + 1)
    if filter.shape[-2] == 1:
        shape = [*windows.sizes, x.shape[-1], quotient(filter.shape[-1], groups)]
        y = _depthwise(x, core.reshape(filter, shape), windows)
        return core.reshape(y, [*y.shape[:-1], filter.shape[-1]])
    views = group_views(windows.view(x), groups, filter.shape)
    return joined_groups(core.dot(views, by_group(filter, groups), 1, windows.rank + 1), filter.shape[-1])


def _dense_filter_gradient(x: Value, shape: Shape, gradient: Value, windows: Windows) -> Value:
    groups, view, places = group_count(x.shape[-1], shape), windows.view(x), 1 + windows.rank
    gradient = windows.result(gradient, x.shape[0], shape[-1])
    order = [*range(places, view.rank), *range(places)]
    if groups == 1:
        return core.dot(core.transpose(view, order), gradient, depth=places)
    views = core.transpose(group_views(view, groups, shape), [0, *(axis + 1 for axis in order)])
    return joined_groups(core.dot(views, by_group(gradient, groups), 1, places), shape[-1])


def _repeated_channels(x: Value, filter_shape: Shape) -> Value:
    """Each channel once for each filter that is applied to it."""
    *_, channels, multiplier = filter_shape
    core.agree(x.shape[-1:], [channels], "The input and the filter must have the same depth: {} vs. {}")
    x = core.reshape(x, [*x.shape[:-1], channels])
    repeated = core.broadcast(x, [*x.shape, multiplier], range(x.rank))
    return core.reshape(repeated, [*x.shape[:-1], core.product([channels, multiplier])])


def _flat_channels(filter: Value) -> Value:
    return core.reshape(filter, [*filter.shape[:-2], core.product(filter.shape[-2:])])


def _depthwise(x: Value, filter: Value, windows: Windows) -> Value:
    view = windows.view(_repeated_channels(x, filter.shape))
    return core.reduce(view * core.broadcast(_flat_channels(filter), view.shape), "sum", windows.tap_axes)


def _depthwise_input_gradient(shape: Shape, filter: Value, gradient: Value, windows: Windows) -> Value:
    core.agree(shape[-1:], filter.shape[-2:-1], "The input and the filter must have the same depth: {} vs. {}")
    transposed, flat = Transposed(windows), _flat_channels(filter)
    spread = transposed.spread(windows.result(gradient, shape[0], flat.shape[-1]))
    if len(transposed.dense_blocks() or ()) != 1:  # A NaN must not reach the places where no tap falls.
        spread = core.select(transposed.taps(core.full([*windows.sizes, 1], True, dtypes.bool_)), spread, 0)
    x = transposed.join(core.reduce(spread * transposed.taps(flat), "sum", transposed.overlap_axes))
    return core.reduce(core.reshape(x, [*x.shape[:-1], *filter.shape[-2:]]), "sum", [-1])


def _depthwise_filter_gradient(x: Value, shape: Shape, gradient: Value, windows: Windows) -> Value:
    view = windows.view(_repeated_channels(x, shape))
    gradient = windows.per_tap(windows.result(gradient, x.shape[0], view.shape[-1]))
    return core.reshape(core.reduce(view * gradient, "sum", range(1 + windows.rank)), shape)


class _Kind(NamedTuple):
    forward: Callable[[Value, Value, Windows], Value]
    input_gradient: Callable[[Shape, Value, Value, Windows], Value]
    filter_gradient: Callable[[Value, Shape, Value, Windows], Value]


_DENSE = _Kind(convolve, transposed_convolution, _dense_filter_gradient)
_DEPTHWISE = _Kind(_depthwise, _depthwise_input_gradient, _depthwise_filter_gradient)


@dataclass(frozen=True)
class _Convolution:
    """A kind with a node's attributes. Its methods take the node's operands, in the node's layout."""

    kind: _Kind
    layout: Layout
    strides: Ints
    padding: str
    explicit_paddings: Ints
    dilations: Ints

    def _windows(self, shape: Shape, filter_shape: Shape) -> Windows:
        spacing = self.strides, self.padding, self.explicit_paddings, self.dilations
        return Windows.over(shape, filter_shape[:-2], self.layout, *spacing)

    def _enter(self, x: Value) -> Value:
        return self.layout.enter(core.widen(x))

    def forward(self, x: Value, filter: Value) -> Value:
        wide = self._enter(x)
        y = self.kind.forward(wide, core.widen(filter), self._windows(wide.shape, filter.shape))
        return self.layout.leave(core.convert(y, x.dtype))

    def _to_input(self, shape: Shape, filter: Value, gradient: Value) -> Value:
        windows = self._windows(shape, filter.shape)
        result = self.kind.input_gradient(shape, core.widen(filter), self._enter(gradient), windows)
        return core.convert(self.layout.leave(core.reshape(result, shape)), gradient.dtype)

    def _to_filter(self, x: Value, shape: Shape, gradient: Value) -> Value:
        wide = self._enter(x)
        result = self.kind.filter_gradient(wide, shape, self._enter(gradient), self._windows(wide.shape, shape))
        return core.convert(core.reshape(result, shape), gradient.dtype)

    def to_input_like(self, x: Value, filter: Value, gradient: Value) -> Value:
        return self._to_input(self.layout.order(x.shape), filter, gradient)

    def to_input_of_sizes(self, sizes: Value, filter: Value, gradient: Value) -> Value:
        if sizes.static_size == 2:  # Only the height and the width.
            shape = (gradient.shape[0], *CHANNELS_LAST.shape(sizes, filter.rank - 2), filter.shape[-2])
            return self._to_input(shape, filter, gradient)
        return self._to_input(self.layout.shape(sizes, filter.rank), filter, gradient)

    def to_filter_like(self, x: Value, filter: Value, gradient: Value) -> Value:
        return self._to_filter(x, filter.shape, gradient)

    def to_filter_of_sizes(self, x: Value, sizes: Value, gradient: Value) -> Value:
        return self._to_filter(x, CHANNELS_LAST.shape(sizes, x.rank), gradient)


def _lowering(kind: _Kind, method: Callable[..., Value]) -> Callable[..., Value]:
    def lower(
        *operands: Value,
        strides: Ints,
        padding: str,
        data_format: str = "NHWC",
        explicit_paddings: Ints = (),
        dilations: Ints = (),
    ) -> Value:
        layout = Layout.named(data_format)
        return method(_Convolution(kind, layout, strides, padding, explicit_paddings, dilations), *operands)

    return lower


def _define(name: str, kind: _Kind, data_format: str, by_sizes: str, by_tensors: str | None, sizes: str) -> None:
    """A backprop op is told the shape of its result by sizes or by a tensor. Each form has its own suffix."""
    rank = len(data_format)
    defaults = {"data_format": data_format, "dilations": (1,) * rank}

    def define(suffix: str, inputs: str, ranks: Ints, method: Callable[..., Value]) -> None:
        op(name + suffix, f"{inputs} -> output: T", ranks=ranks, defaults=defaults)(_lowering(kind, method))

    def define_backprop(suffix: str, inputs: str, ranks: Ints, method: Callable[..., Value]) -> None:
        define(f"Backprop{suffix}", f"{inputs}, out_backprop: T", (*ranks, rank), method)

    tensors = "input: T, filter: T"
    define("", tensors, (rank, rank), _Convolution.forward)
    define_backprop(f"Input{by_sizes}", f"input_sizes: {sizes}, filter: T", (1, rank), _Convolution.to_input_of_sizes)
    define_backprop(f"Filter{by_sizes}", "input: T, filter_sizes: int32", (rank, 1), _Convolution.to_filter_of_sizes)
    if by_tensors is not None:
        define_backprop(f"Input{by_tensors}", tensors, (rank, rank), _Convolution.to_input_like)
        define_backprop(f"Filter{by_tensors}", tensors, (rank, rank), _Convolution.to_filter_like)


_define("Conv2D", _DENSE, "NHWC", by_sizes="", by_tensors="V2", sizes="int32")
_define("Conv3D", _DENSE, "NDHWC", by_sizes="V2", by_tensors="", sizes="Tshape")
_define("DepthwiseConv2dNative", _DEPTHWISE, "NHWC", by_sizes="", by_tensors=None, sizes="int32")
convolution = _lowering(_DENSE, _Convolution.forward)
depthwise_convolution = _lowering(_DEPTHWISE, _Convolution.forward)


@op("Conv", "input: T, filter: T -> output: T")
def conv(
    x: Value,
    filter: Value,
    *,
    strides: Ints,
    padding: str,
    data_format: str = "CHANNELS_LAST",
    explicit_paddings: Ints = (),
    dilations: Ints = (),
    batch_dims: int = 1,
) -> Value:
    """Any number of spatial and of batch dimensions. The number of groups follows from the shapes."""
    message = "An input of shape {} with {} batch dimensions does not fit a filter of shape {}"
    fits = batch_dims >= 0 and filter.rank > 2 and x.rank == batch_dims + filter.rank - 1
    core.require(fits, message, x.shape, batch_dims, filter.shape)
    batch = x.shape[:batch_dims]
    y = convolution(
        core.reshape(x, [core.product(batch), *x.shape[batch_dims:]]),
        filter,
        strides=strides,
        padding=padding,
        data_format=data_format,
        explicit_paddings=explicit_paddings,
        dilations=dilations,
    )
    return core.reshape(y, [*batch, *y.shape[1:]])
