"""Convolution in any number of dimensions, plain, grouped and depthwise, with both gradients.

Each kind of convolution is three functions on tensors with channels last. Their ops differ only in how they spell
shapes and attributes, and are defined together at the end.
"""

from collections.abc import Callable
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.compiler.ops.extents import quotient
from tflower.compiler.ops.layouts import CHANNELS_LAST, Ints, Layout
from tflower.compiler.ops.table import op
from tflower.compiler.ops.windows import Transposed, Windows


def _groups(channels: Dim, filter_shape: Shape) -> Dim:
    """A filter with fewer input channels than the input is applied to groups of them."""
    *_, inputs, outputs = filter_shape
    if channels == inputs:
        return 1
    message = "The input's depth {} must be a multiple of the filter's input depth {}"
    core.require((inputs > 0) & (channels > 0), message, channels, inputs)
    core.require(core.same_size(channels % inputs, 0), message, channels, inputs)
    groups = quotient(channels, inputs)
    message = "The filter's output depth {} must be a multiple of the number of groups, {}"
    core.require(core.same_size(outputs % groups, 0), message, outputs, groups)
    return groups


def _by_group(x: Value, groups: Dim) -> Value:
    """[..., groups * n] as [groups, ..., n]."""
    return core.move_axis(core.reshape(x, [*x.shape[:-1], groups, quotient(x.shape[-1], groups)]), -2, 0)


def _joined_groups(x: Value, channels: Dim) -> Value:
    return core.reshape(core.move_axis(x, 0, -2), [*x.shape[1:-1], channels])


def _group_views(view: Value, groups: Dim, filter_shape: Shape) -> Value:
    return core.move_axis(core.reshape(view, [*view.shape[:-1], groups, filter_shape[-2]]), -2, 0)


def _is_pointwise(windows: Windows) -> bool:
    return all(axis.size == 1 and axis.before == 0 and axis.after == 0 for axis in windows.axes)


def convolve(x: Value, filter: Value, windows: Windows) -> Value:
    groups = _groups(x.shape[-1], filter.shape)
    if groups == 1 and _is_pointwise(windows):
        steps = [1, *(axis.stride for axis in windows.axes), 1]
        pixels = core.slice_(x, [0] * x.rank, [x.shape[0], *windows.counts, x.shape[-1]], steps)
        return core.dot(pixels, core.reshape(filter, filter.shape[-2:]))
    if groups == 1:
        return core.dot(windows.view(x), filter, depth=windows.rank + 1)
    if filter.shape[-2] == 1:
        shape = [*windows.sizes, x.shape[-1], quotient(filter.shape[-1], groups)]
        y = _depthwise(x, core.reshape(filter, shape), windows)
        return core.reshape(y, [*y.shape[:-1], filter.shape[-1]])
    views = _group_views(windows.view(x), groups, filter.shape)
    return _joined_groups(core.dot(views, _by_group(filter, groups), 1, windows.rank + 1), filter.shape[-1])


def _input_gradient(shape: Shape, filter: Value, gradient: Value, windows: Windows) -> Value:
    """A convolution of the gradient with the flipped filter, which has output channels for each phase."""
    groups, transposed, rank = _groups(shape[-1], filter.shape), Transposed(windows), windows.rank
    gradient = windows.result(gradient, shape[0], filter.shape[-1])
    taps, view = transposed.taps(filter), transposed.view(gradient)
    if groups != 1:
        taps = core.move_axis(_by_group(taps, groups), -1, 1 + rank)
        return transposed.join(_joined_groups(core.dot(_by_group(view, groups), taps, 1, rank + 1), shape[-1]))
    taps = core.move_axis(taps, -1, rank)
    if _is_pointwise(windows):
        return transposed.join(core.dot(gradient, core.reshape(taps, taps.shape[rank:])))
    phases = taps.shape[rank + 1 :]
    x = core.dot(view, core.reshape(taps, [*taps.shape[: rank + 1], core.product(phases)]), depth=rank + 1)
    return transposed.join(core.reshape(x, [*x.shape[:-1], *phases]))


def _filter_gradient(x: Value, shape: Shape, gradient: Value, windows: Windows) -> Value:
    groups, view, places = _groups(x.shape[-1], shape), windows.view(x), 1 + windows.rank
    gradient = windows.result(gradient, x.shape[0], shape[-1])
    order = [*range(places, view.rank), *range(places)]
    if groups == 1:
        return core.dot(core.transpose(view, order), gradient, depth=places)
    views = core.transpose(_group_views(view, groups, shape), [0, *(axis + 1 for axis in order)])
    return _joined_groups(core.dot(views, _by_group(gradient, groups), 1, places), shape[-1])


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
    products = transposed.spread(windows.result(gradient, shape[0], flat.shape[-1])) * transposed.taps(flat)
    x = transposed.join(core.reduce(products, "sum", transposed.overlap_axes))
    return core.reduce(core.reshape(x, [*x.shape[:-1], *filter.shape[-2:]]), "sum", [-1])


def _depthwise_filter_gradient(x: Value, shape: Shape, gradient: Value, windows: Windows) -> Value:
    view = windows.view(_repeated_channels(x, shape))
    gradient = windows.per_tap(windows.result(gradient, x.shape[0], view.shape[-1]))
    return core.reshape(core.reduce(view * gradient, "sum", range(1 + windows.rank)), shape)


class _Kind(NamedTuple):
    forward: Callable[[Value, Value, Windows], Value]
    input_gradient: Callable[[Shape, Value, Value, Windows], Value]
    filter_gradient: Callable[[Value, Shape, Value, Windows], Value]


_DENSE = _Kind(convolve, _input_gradient, _filter_gradient)
_DEPTHWISE = _Kind(_depthwise, _depthwise_input_gradient, _depthwise_filter_gradient)


def _forward(kind: _Kind) -> Callable[..., Value]:
    def lower(
        x: Value,
        filter: Value,
        *,
        strides: Ints,
        padding: str,
        data_format: str = "NHWC",
        explicit_paddings: Ints = (),
        dilations: Ints = (),
    ) -> Value:
        layout = Layout.named(data_format)
        x = layout.enter(x)
        windows = Windows.over(x.shape, filter.shape[:-2], layout, strides, padding, explicit_paddings, dilations)
        return layout.leave(core.convert(kind.forward(core.widen(x), core.widen(filter), windows), x.dtype))

    return lower


def _backprop(kind: _Kind, wanted: str, is_sizes: bool) -> Callable[..., Value]:
    """The `wanted` operand, "input" or "filter", is there only for its shape, and may be given as its sizes."""

    def lower(
        x: Value,
        filter: Value,
        gradient: Value,
        *,
        strides: Ints,
        padding: str,
        data_format: str = "NHWC",
        explicit_paddings: Ints = (),
        dilations: Ints = (),
    ) -> Value:
        layout = Layout.named(data_format)
        wide = layout.enter(core.widen(gradient))
        if not is_sizes:
            x_shape, filter_shape = layout.order(x.shape), filter.shape
        elif wanted == "filter":
            x_shape, filter_shape = layout.order(x.shape), CHANNELS_LAST.shape(filter, x.rank)
        elif x.static_size == 2:  # Only the height and the width.
            x_shape, filter_shape = (wide.shape[0], *CHANNELS_LAST.shape(x, 2), filter.shape[-2]), filter.shape
        else:
            x_shape, filter_shape = layout.shape(x, filter.rank), filter.shape
        windows = Windows.over(x_shape, filter_shape[:-2], layout, strides, padding, explicit_paddings, dilations)
        if wanted == "input":
            result = layout.leave(
                core.reshape(kind.input_gradient(x_shape, core.widen(filter), wide, windows), x_shape)
            )
        else:
            result = kind.filter_gradient(layout.enter(core.widen(x)), filter_shape, wide, windows)
            result = core.reshape(result, filter_shape)
        return core.convert(result, gradient.dtype)

    return lower


def _define(name: str, kind: _Kind, data_format: str, by_sizes: str, by_tensors: str | None, sizes: str) -> None:
    """The backprop ops have a form that takes sizes and one that takes a tensor, told apart by a suffix."""
    rank, rest = len(data_format), "out_backprop: T -> output: T"
    defaults = {"data_format": data_format, "dilations": (1,) * rank}
    op(name, "input: T, filter: T -> output: T", ranks=(rank, rank), defaults=defaults)(_forward(kind))
    forms = [
        ("input", by_sizes, f"input_sizes: {sizes}, filter: T", (1, rank, rank)),
        ("filter", by_sizes, "input: T, filter_sizes: int32", (rank, 1, rank)),
    ]
    if by_tensors is not None:
        forms += [(wanted, by_tensors, "input: T, filter: T", (rank,) * 3) for wanted in ("input", "filter")]
    for wanted, suffix, inputs, ranks in forms:
        define = op(f"{name}Backprop{wanted.title()}{suffix}", f"{inputs}, {rest}", ranks=ranks, defaults=defaults)
        define(_backprop(kind, wanted, suffix == by_sizes))


_define("Conv2D", _DENSE, "NHWC", by_sizes="", by_tensors="V2", sizes="int32")
_define("Conv3D", _DENSE, "NDHWC", by_sizes="V2", by_tensors="", sizes="Tshape")
_define("DepthwiseConv2dNative", _DEPTHWISE, "NHWC", by_sizes="", by_tensors=None, sizes="int32")
convolution, depthwise_convolution = _forward(_DENSE), _forward(_DEPTHWISE)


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
