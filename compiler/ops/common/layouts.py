"""Where a tensor keeps its channels: data formats, and vectors that have an element for each channel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op
from tflower.runtime.dtypes import int32

Ints: TypeAlias = Sequence[int]


@dataclass(frozen=True)
class Layout:
    """A `data_format`. Lowerings work with channels last, and convert at both ends."""

    channels_first: bool

    @classmethod
    def named(cls, data_format: str) -> "Layout":
        is_first = data_format in ("NCW", "NCHW", "NCDHW", "CHANNELS_FIRST")
        is_last = data_format in ("NWC", "NHWC", "NDHWC", "CHANNELS_LAST")
        core.require(is_first or is_last, "Invalid data_format '{}'", data_format)
        return cls(is_first)

    def enter(self, x: Value) -> Value:
        return core.move_axis(x, 1, -1) if self.channels_first else x

    def leave(self, x: Value) -> Value:
        return core.move_axis(x, -1, 1) if self.channels_first else x

    def order(self, sizes: Sequence[Dim]) -> Shape:
        """Something for each axis, in the order of channels last."""
        return (sizes[0], *sizes[2:], sizes[1]) if self.channels_first else tuple(sizes)

    def shape(self, sizes: Value, rank: int) -> Shape:
        """A shape operand, with channels last."""
        shape = extents.sizes(sizes)
        core.require(len(shape) == rank, "Expected a shape of {} dimensions, but got {}", rank, shape)
        return self.order(shape)

    def spatial(self, values: Ints, rank: int, what: str, neutral: int = 1) -> tuple[int, ...]:
        """An attribute that has an entry for each axis, without those of the batch and the channels."""
        core.require(len(values) == rank, "{} must have {} entries, but is {}", what, rank, values)
        inner = slice(2, rank) if self.channels_first else slice(1, rank - 1)
        outer = [values[0], values[1 if self.channels_first else -1]]
        message = "{} must be {} for the batch and the channels, but is {}"
        core.require(outer == [neutral] * 2, message, what, neutral, values)
        return tuple(values[inner])


CHANNELS_LAST = Layout(channels_first=False)


def channel_axis(x: Value, data_format: str) -> int:
    return 1 if Layout.named(data_format).channels_first else x.rank - 1


def per_channel(vector: Value, x: Value, axis: int) -> Value:
    """A vector with an element for each channel of `x`, stretched to its shape."""
    message = "Expected one value for each channel, but the shapes are {} and {}"
    return core.broadcast(core.conform(vector, [x.shape[axis]], message), x.shape, [axis])


def other_axes(x: Value, axis: int) -> list[int]:
    return [other for other in range(x.rank) if other != axis]


def _axis_order(source: str, destination: str) -> list[int]:
    """Where each axis of `source` is in `destination`."""
    is_permutation = sorted(source) == sorted(destination) and len(set(source)) == len(source)
    core.require(is_permutation, "'{}' is not a permutation of '{}'", destination, source)
    return [destination.index(axis) for axis in source]


@op("DataFormatDimMap", "x: T -> y: T")
def map_axes(axes: Value, *, src_format: str = "NHWC", dst_format: str = "NCHW") -> Value:
    order = _axis_order(src_format, dst_format)
    return core.gather(core.constant(order, axes.dtype), [axes % len(order)])


@op("DataFormatVecPermute", "x: T -> y: T")
def permute_sizes(sizes: Value, *, src_format: str = "NHWC", dst_format: str = "NCHW") -> Value:
    """There is a row for each axis, or only for the spatial ones."""
    core.require(sizes.rank in (1, 2), "Expected a vector or a matrix, but got the shape {}", sizes.shape)
    count = core.static_int(core.scalar(sizes.shape[0]), "The number of axes")
    if count == len(src_format) - 2:
        src_format, dst_format = (name.replace("N", "").replace("C", "") for name in (src_format, dst_format))
    core.require(count == len(src_format), "The shape {} does not fit the format {}", sizes.shape, src_format)
    return core.gather(sizes, [core.constant(_axis_order(dst_format, src_format), int32)])
