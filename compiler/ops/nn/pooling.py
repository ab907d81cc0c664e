"""Pooling, greyscale dilation and patches: what windows give without a product."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from tflower.compiler import core
from tflower.compiler.core.primitives import identity
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.compiler.ops.common.extents import quotient
from tflower.compiler.ops.common.layouts import CHANNELS_LAST, Ints, Layout
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.nn.windows import Axis, Transposed, Windows
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_STEPS_TO_STORE = 6
"""What it costs to store a partial result and load it again, in additions."""
_VOLUME = {"data_format": "NDHWC"}
_ORIGINALS = "orig_input: T, orig_output: T, grad: T"
_ROUTED = f"{_ORIGINALS} -> output: T"


def _pools(shape: Shape, layout: Layout, ksize: Ints, strides: Ints, padding: str, explicit: Ints = ()) -> Windows:
    windows = Windows.over(shape, layout.spatial(ksize, len(shape), "ksize"), layout, strides, padding, explicit)
    return Windows(tuple(map(_without_overlap, windows.axes)))


def _without_overlap(axis: Axis) -> Axis:
    """A single window may have any stride. With a short one, a gradient would look for many that are not there."""
    is_single = axis.count == 1
    return replace(axis, stride=max(axis.stride, axis.size)) if is_single and isinstance(axis.size, int) else axis


def _factors(windows: Windows) -> list[Windows]:
    """Windows to pool over one after another. Wide ones that overlap take far fewer steps an axis at a time."""
    sizes = [axis.size for axis in windows.axes if isinstance(axis.size, int)]
    steps = 0.0  # For each result.
    for axis, size in zip(windows.axes, sizes):
        steps = steps * axis.stride + size + _STEPS_TO_STORE
    is_single = any(axis.count == 1 for axis in windows.axes)
    if len(sizes) < windows.rank or is_single or steps >= math.prod(sizes):
        return [windows]
    before = [Axis.of(axis.extent, 1, 1, 1, (0, 0)) for axis in windows.axes]
    after = [Axis.of(axis.count, 1, 1, 1, (0, 0)) for axis in windows.axes]
    return [Windows((*after[:n], axis, *before[n + 1 :])) for n, axis in enumerate(windows.axes)]


def _pooled(x: Value, windows: Windows, combiner: str, fill: Value | None = None) -> Value:
    for factor in _factors(windows):
        x = core.reduce(factor.view(x, fill), combiner, factor.tap_axes)
    return x


def _lowest(x: Value) -> Value:
    return core.constant(identity("max", x.dtype), x.dtype)


@op("MaxPool", "input: T -> output: T", ranks=(4,))
@op("MaxPool3D", "input: T -> output: T", ranks=(5,), defaults=_VOLUME)
def max_pool(
    x: Value, *, ksize: Ints, strides: Ints, padding: str, data_format: str = "NHWC", explicit_paddings: Ints = ()
) -> Value:
    layout = Layout.named(data_format)
    if not layout.channels_first and tuple(ksize[:3]) == (1, 1, 1) and x.rank == len(ksize) == 4 and ksize[3] > 1:
        return _max_across_channels(x, ksize, strides)
    x = layout.enter(x)
    windows = _pools(x.shape, layout, ksize, strides, padding, explicit_paddings)
    return layout.leave(_pooled(x, windows, "max", _lowest(x)))


def _max_across_channels(x: Value, ksize: Ints, strides: Ints) -> Value:
    channels, size = x.shape[3], ksize[3]
    core.require(tuple(ksize) == tuple(strides), "To pool across channels, ksize must equal strides")
    core.require(core.same_size(channels % size, 0), "A window of {} does not divide {} channels", size, channels)
    return core.reduce(core.reshape(x, [*x.shape[:3], quotient(channels, size), size]), "max", [4])


def _winners(view: Value, windows: Windows) -> Value:
    """The number of the first tap that holds each window's largest value."""
    largest = windows.per_tap(core.reduce(view, "max", windows.tap_axes))
    wins = core.equal(view, largest) | core.is_nan(view)
    numbers = core.broadcast(windows.tap_numbers(), view.shape, windows.tap_axes)
    return core.reduce(core.select(wins, numbers, dtypes.int32.max), "min", windows.tap_axes)


def _phased_taps(windows: Windows, transposed: Transposed) -> Value:
    """The number of the tap that falls on each phase, or -1."""
    return transposed.taps(core.expand_dims(windows.tap_numbers(), -1), core.constant(-1, dtypes.int32))


def _routed(gradient: Value, transposed: Transposed, reaches: Value) -> Value:
    """For each input element, the sum of the gradients of the windows that `reaches` picks."""
    terms = core.select(reaches, transposed.spread(gradient), 0)
    return transposed.join(core.reduce(terms, "sum", transposed.overlap_axes))


def _to_winners(gradient: Value, winners: Value, windows: Windows) -> Value:
    transposed = Transposed(windows)
    gradient = windows.result(gradient, winners.shape[0], winners.shape[-1])
    return _routed(gradient, transposed, core.equal(transposed.spread(winners), _phased_taps(windows, transposed)))


def _is_winner(winners: Value, windows: Windows) -> Value:
    return core.equal(windows.per_tap(winners), core.expand_dims(windows.tap_numbers(), -1))


def _from_winners(gradient: Value, winners: Value, windows: Windows) -> Value:
    """For each window, the element of `gradient`, which is shaped like the input, that lies where its winner does."""
    gradient = core.conform(gradient, (winners.shape[0], *windows.extents, winners.shape[-1]))
    return core.reduce(core.select(_is_winner(winners, windows), windows.view(gradient), 0), "sum", windows.tap_axes)


def _routing(route: Callable[[Value, Value, Windows], Value]) -> Callable[..., Value]:
    """The lowering of a gradient op, from a function of the gradient and the winners, with channels last."""

    def lower(
        x: Value,
        y: Value,
        gradient: Value,
        *,
        ksize: Ints,
        strides: Ints,
        padding: str,
        data_format: str = "NHWC",
        explicit_paddings: Ints = (),
    ) -> Value:
        layout = Layout.named(data_format)
        x = layout.enter(x)
        windows = _pools(x.shape, layout, ksize, strides, padding, explicit_paddings)
        return layout.leave(route(layout.enter(gradient), _winners(windows.view(x, _lowest(x)), windows), windows))

    return lower


max_pool_grad, max_pool_grad_grad = _routing(_to_winners), _routing(_from_winners)
op("MaxPoolGrad", _ROUTED, ranks=(4, 4, 4))(max_pool_grad)
op("MaxPoolGradGrad", _ROUTED, ranks=(4, 4, 4))(max_pool_grad_grad)
op("MaxPool3DGradGrad", _ROUTED, ranks=(5, 5, 5), defaults=_VOLUME)(max_pool_grad_grad)


def _define_v2(name: str, inputs: str, first_version: Callable[..., Value]) -> None:
    """The second version takes its window as operands. Its height and width may wait for run time."""
    ranks = [*(4 for _ in inputs.split(",")), 1, 1]

    @op(f"{name}V2", f"{inputs}, ksize: int32, strides: int32 -> output: T", ranks=ranks)
    def lower(*operands: Value, padding: str, data_format: str = "NHWC") -> Value:
        ksize: Sequence[Dim] = core.dims(operands[-2])
        if len(ksize) != 4 or (ksize[0], ksize[1 if Layout.named(data_format).channels_first else 3]) != (1, 1):
            ksize = core.static_ints(operands[-2], "ksize")
        strides = core.static_ints(operands[-1], "strides")
        return first_version(*operands[:-2], ksize=ksize, strides=strides, padding=padding, data_format=data_format)


_define_v2("MaxPool", "input: T", max_pool)
_define_v2("MaxPoolGrad", _ORIGINALS, max_pool_grad)
_define_v2("MaxPoolGradGrad", _ORIGINALS, max_pool_grad_grad)


@op("MaxPool3DGrad", "orig_input: TInput, orig_output: TInput, grad: T -> output: T", ranks=(5, 5, 5))
def max_pool_3d_grad(*operands: Value, ksize: Ints, strides: Ints, padding: str, data_format: str = "NDHWC") -> Value:
    """Unlike in two dimensions, TensorFlow gives the gradient to every element within 1e-5 of the largest."""
    layout = Layout.named(data_format)
    x, *results = map(layout.enter, operands)
    windows = _pools(x.shape, layout, ksize, strides, padding)
    y, gradient = (windows.result(value, x.shape[0], x.shape[-1]) for value in results)
    transposed = Transposed(windows)
    is_largest = core.abs_(transposed.split(x) - transposed.spread(y)) < 1e-5
    return layout.leave(_routed(gradient, transposed, is_largest & (_phased_taps(windows, transposed) >= 0)))


@op("MaxPoolWithArgmax", "input: T -> output: T, argmax: Targmax", ranks=(4,))
def max_pool_with_argmax(
    x: Value,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    include_batch_in_index: bool = False,
    Targmax: DType = dtypes.int64,
) -> list[Value]:
    """The positions count the elements of one image, or of the whole batch."""
    windows = _pools(x.shape, CHANNELS_LAST, ksize, strides, padding)
    view = windows.view(x, _lowest(x))
    winners = core.convert(_winners(view, windows), dtypes.int64)
    shape, (rows, columns) = winners.shape, windows.axes
    # Padding wins only in a window with nothing but the lowest value, where any element will do.
    row = core.maximum(rows.starts(shape, 1) + core.divide(winners, columns.size), 0)
    column = core.maximum(columns.starts(shape, 2) + core.remainder(winners, columns.size), 0)
    if include_batch_in_index:
        row += core.iota(shape, 0) * rows.extent
    positions = (row * columns.extent + column) * shape[3] + core.iota(shape, 3)
    return [core.reduce(view, "max", windows.tap_axes), core.convert(positions, Targmax)]


def _batch_positions(x: Value, argmax: Value, include_batch_in_index: bool) -> Value:
    positions = core.convert(argmax, dtypes.int64)
    if not include_batch_in_index:
        positions += core.iota(argmax.shape, 0) * core.product(x.shape[1:])
    core.require_in_range(positions, core.product(x.shape), "argmax")
    return positions


@op("MaxPoolGradWithArgmax", "input: T, grad: T, argmax: Targmax -> output: T", ranks=(4, 4, 4))
def max_pool_grad_with_argmax(
    x: Value, gradient: Value, argmax: Value, *, include_batch_in_index: bool = False
) -> Value:
    positions, zeros = _batch_positions(x, argmax, include_batch_in_index), core.zeros([core.product(x.shape)], x.dtype)
    return core.reshape(core.scatter(zeros, [positions], core.conform(gradient, argmax.shape), "sum"), x.shape)


@op("MaxPoolGradGradWithArgmax", "input: T, grad: T, argmax: Targmax -> output: T", ranks=(4, 4, 4))
def max_pool_grad_grad_with_argmax(
    x: Value, gradient: Value, argmax: Value, *, include_batch_in_index: bool = False
) -> Value:
    positions = _batch_positions(x, argmax, include_batch_in_index)
    return core.gather(core.flatten(core.conform(gradient, x.shape)), [positions])


def _averaged(sums: Value, windows: Windows) -> Value:
    """Each window's sum over the number of its taps that are not padding."""
    covered: Dim = 1
    shape = (*windows.counts, 1)
    for position, axis in enumerate(windows.axes):
        if axis.before == 0 and axis.after == 0:
            covered *= axis.size
        else:
            starts = axis.starts(shape, position)
            covered *= core.minimum(starts + axis.size, axis.extent) - core.maximum(starts, 0)
    return sums / core.scalar(covered, sums.dtype)


@op("AvgPool", "value: T -> output: T", ranks=(4,))
@op("AvgPool3D", "input: T -> output: T", ranks=(5,), defaults=_VOLUME)
def avg_pool(x: Value, *, ksize: Ints, strides: Ints, padding: str, data_format: str = "NHWC") -> Value:
    layout = Layout.named(data_format)
    wide = layout.enter(core.widen(x))
    windows = _pools(wide.shape, layout, ksize, strides, padding)
    return layout.leave(core.convert(_averaged(_pooled(wide, windows, "sum"), windows), x.dtype))


@op("AvgPoolGrad", "orig_input_shape: int32, grad: T -> output: T", ranks=(1, 4))
@op("AvgPool3DGrad", "orig_input_shape: int32, grad: T -> output: T", ranks=(1, 5), defaults=_VOLUME)
def avg_pool_grad(
    sizes: Value, gradient: Value, *, ksize: Ints, strides: Ints, padding: str, data_format: str = "NHWC"
) -> Value:
    layout = Layout.named(data_format)
    shape = layout.shape(sizes, gradient.rank)
    windows = _pools(shape, layout, ksize, strides, padding)
    d_x = _averaged(windows.result(layout.enter(core.widen(gradient)), shape[0], shape[-1]), windows)
    for factor in reversed(_factors(windows)):
        transposed = Transposed(factor)
        d_x = _routed(d_x, transposed, _phased_taps(factor, transposed) >= 0)
    return layout.leave(core.convert(d_x, gradient.dtype))


def _dilation_view(x: Value, filter: Value, strides: Ints, rates: Ints, padding: str) -> tuple[Value, Windows]:
    """Each window plus the filter."""
    windows = Windows.over(x.shape, filter.shape[:2], CHANNELS_LAST, strides, padding, dilations=rates)
    core.agree(x.shape[3:], filter.shape[2:], "The input and the filter must have the same depth: {} vs. {}")
    view = windows.view(x, _lowest(x))
    sums = view + core.broadcast(filter, view.shape)
    if x.dtype.is_integer:  # The lowest integer would not stay the lowest.
        sums = core.select(windows.view(core.full(x.shape, True, dtypes.bool_)), sums, _lowest(x))
    return sums, windows


@op("Dilation2D", "input: T, filter: T -> output: T", ranks=(4, 3))
def dilation(x: Value, filter: Value, *, strides: Ints, rates: Ints, padding: str) -> Value:
    sums, windows = _dilation_view(x, filter, strides, rates, padding)
    return core.reduce(sums, "max", windows.tap_axes)


@op("Dilation2DBackpropInput", "input: T, filter: T, out_backprop: T -> in_backprop: T", ranks=(4, 3, 4))
def dilation_input_grad(x: Value, filter: Value, gradient: Value, *, strides: Ints, rates: Ints, padding: str) -> Value:
    sums, windows = _dilation_view(x, filter, strides, rates, padding)
    return _to_winners(gradient, _winners(sums, windows), windows)


@op("Dilation2DBackpropFilter", "input: T, filter: T, out_backprop: T -> filter_backprop: T", ranks=(4, 3, 4))
def dilation_filter_grad(
    x: Value, filter: Value, gradient: Value, *, strides: Ints, rates: Ints, padding: str
) -> Value:
    sums, windows = _dilation_view(x, filter, strides, rates, padding)
    gradient = windows.per_tap(windows.result(gradient, x.shape[0], x.shape[3]))
    return core.reduce(core.select(_is_winner(_winners(sums, windows), windows), gradient, 0), "sum", range(3))


@op("ExtractImagePatches", "images: T -> patches: T", ranks=(4,))
@op("ExtractVolumePatches", "input: T -> patches: T", ranks=(5,))
def extract_patches(x: Value, *, ksizes: Ints, strides: Ints, padding: str, rates: Ints = ()) -> Value:
    sizes = CHANNELS_LAST.spatial(ksizes, x.rank, "ksizes")
    windows = Windows.over(x.shape, sizes, CHANNELS_LAST, strides, padding, dilations=rates)
    return core.reshape(windows.view(x), [x.shape[0], *windows.counts, core.product([*sizes, x.shape[-1]])])
