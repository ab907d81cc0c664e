"""Grouped convolution, in which each filter sees one group of the channels: the groups become a batch axis."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.compiler.ops.common.extents import quotient


def group_count(channels: Dim, filter_shape: Shape) -> Dim:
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


def by_group(x: Value, groups: Dim) -> Value:
    """[..., groups * n] as [groups, ..., n]."""
    return core.move_axis(core.reshape(x, [*x.shape[:-1], groups, quotient(x.shape[-1], groups)]), -2, 0)


def joined_groups(x: Value, channels: Dim) -> Value:
    return core.reshape(core.move_axis(x, 0, -2), [*x.shape[1:-1], channels])


def group_views(view: Value, groups: Dim, filter_shape: Shape) -> Value:
    return core.move_axis(core.reshape(view, [*view.shape[:-1], groups, filter_shape[-2]]), -2, 0)
