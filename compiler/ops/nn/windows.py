"""Where sliding windows lie: the padding and strides that convolution and pooling share."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.compiler.ops.common.extents import ceil_quotient, quotient
from tflower.compiler.ops.common.layouts import Ints, Layout
from tflower.runtime import dtypes


@dataclass(frozen=True)
class Axis:
    """`count` windows of `size` taps along an axis of `extent` elements, which is padded `before` and `after`."""

    extent: Dim
    size: Dim
    stride: int
    dilation: int
    before: Dim
    after: Dim
    count: Dim

    @classmethod
    def of(cls, extent: Dim, size: Dim, stride: int, dilation: int, padding: tuple[int, int] | None) -> "Axis":
        """No `padding` means SAME."""
        core.require(min(stride, dilation) > 0, "Strides and dilations must be positive, not {}", [stride, dilation])
        core.require(size > 0, "The size of a window must be positive, but is {}", size)
        span = (size - 1) * dilation + 1
        if padding is None:
            count = ceil_quotient(extent, stride)
            total = span - 1 if stride == 1 else core.larger((count - 1) * stride + span - extent, 0)
            return cls(extent, size, stride, dilation, quotient(total, 2), ceil_quotient(total, 2), count)
        core.require(min(padding) >= 0, "Paddings must not be negative, but are {}", padding)
        room = extent + (sum(padding) + stride - span)
        message = "Computed output size would be negative: a window that spans {} does not fit in {}"
        core.require(room > -stride, message, span, extent + sum(padding))
        return cls(extent, size, stride, dilation, *padding, quotient(core.larger(room, 0), stride))

    def starts(self, shape: Shape, axis: int) -> Value:
        """Where each window starts in the unpadded input, along `axis` of a tensor of `shape`."""
        return core.iota(shape, axis) * self.stride - self.before


@dataclass(frozen=True)
class Windows:
    """Windows over the axes of a tensor that lie between its batch and its channels."""

    axes: tuple[Axis, ...]

    @classmethod
    def over(
        cls,
        shape: Shape,
        sizes: Sequence[Dim],
        layout: Layout,
        strides: Ints,
        padding: str,
        explicit_paddings: Ints = (),
        dilations: Ints = (),
    ) -> "Windows":
        """`shape` has channels last and `sizes` are the window's; the rest are a node's attributes, as they are."""
        rank = len(shape)
        core.require(padding in ("SAME", "VALID", "EXPLICIT"), "Invalid padding '{}'", padding)
        paddings: Sequence[tuple[int, int] | None] = [None if padding == "SAME" else (0, 0)] * len(sizes)
        if padding == "EXPLICIT":
            sides = (layout.spatial(explicit_paddings[side::2], rank, "explicit_paddings", 0) for side in (0, 1))
            paddings = list(zip(*sides))
        steps = layout.spatial(strides, rank, "strides"), layout.spatial(dilations or [1] * rank, rank, "dilations")
        return cls(tuple(map(Axis.of, shape[1:-1], sizes, *steps, paddings)))

    @property
    def rank(self) -> int:
        return len(self.axes)

    @property
    def extents(self) -> Shape:
        return tuple(axis.extent for axis in self.axes)

    @property
    def counts(self) -> Shape:
        return tuple(axis.count for axis in self.axes)

    @property
    def sizes(self) -> Shape:
        return tuple(axis.size for axis in self.axes)

    @property
    def is_pointwise(self) -> bool:
        return all(axis.size == 1 and axis.before == 0 and axis.after == 0 for axis in self.axes)

    @property
    def tap_axes(self) -> range:
        """The axes of a `view` that run over one window."""
        return range(1 + self.rank, 1 + 2 * self.rank)

    def tap_numbers(self) -> Value:
        """The place of each tap in its window, counted row by row."""
        return core.reshape(core.iota([core.product(self.sizes)], 0, dtypes.int32), self.sizes)

    def view(self, x: Value, fill: Value | None = None) -> Value:
        """[batch, extents..., channels] as [batch, counts..., sizes..., channels]."""
        lengths = [axis.extent + (axis.before + axis.after) for axis in self.axes]
        padded = place(x, [axis.before for axis in self.axes], lengths, fill)
        strides, dilations = [axis.stride for axis in self.axes], [axis.dilation for axis in self.axes]
        return core.window(padded, 1, self.counts, self.sizes, strides, dilations)

    def per_tap(self, y: Value) -> Value:
        """[batch, counts..., channels], with axes added to broadcast against a `view`."""
        return core.expand_dims(y, *self.tap_axes)

    def result(self, y: Value, batch: Dim, channels: Dim) -> Value:
        """Require `y`, usually a gradient, to have an element for each window."""
        message = "The gradient has the shape {}, but the windows give {} (both with channels last)"
        return core.conform(y, (batch, *self.counts, channels), message)


def place(x: Value, starts: Sequence[Dim], extents: Sequence[Dim], fill: Value | None = None) -> Value:
    """`core.pad` for the axes between the batch and the channels."""
    return core.pad(x, [0, *starts, 0], [x.shape[0], *extents, x.shape[-1]], fill)


class Dense(NamedTuple):
    """Along one axis: some phases, the overlaps in which each has a tap, and the groups in which any is needed."""

    first_overlap: int
    overlaps: Dim
    first_phase: int
    phases: Dim
    first_group: int
    groups: Dim


class _Phase(NamedTuple):
    groups: Dim  # How many runs of `stride` positions it takes to cover the input.
    skipped: Dim  # Runs that lie wholly in the padding before it.
    phases: Dim  # The positions of a run that any tap reaches.
    overlap: Dim  # The windows that reach into one run.
    dilation: int
    spacing: int  # A dilation that has to be spelt out with gaps between the taps.

    @classmethod
    def of(cls, axis: Axis) -> "_Phase":
        if axis.stride == 1:
            return cls(axis.extent, axis.before, 1, axis.size, axis.dilation, 1)
        span, skipped = (axis.size - 1) * axis.dilation + 1, quotient(axis.before, axis.stride)
        groups = ceil_quotient(axis.before + axis.extent, axis.stride) - skipped
        return cls(groups, skipped, core.smaller(span, axis.stride), ceil_quotient(span, axis.stride), 1, axis.dilation)


def _within_input(block: Dense, axis: Axis, offset: Dim) -> Dense:
    """Without a first or a last group in which its phases fall on padding alone."""
    if not (isinstance(offset, int) and isinstance(axis.extent, int) and isinstance(block.phases, int)):
        return block
    first = int(block.first_phase + block.phases <= offset)
    end = len(range(block.first_phase, offset + axis.extent, axis.stride))
    return block._replace(first_group=first, groups=end - first) if first < end else block


class Transposed:
    """Windows seen from their input, so that a gradient is gathered rather than scattered.

    The input is cut into groups as long as the stride. A group is reached by a few windows, its *overlap*, and which
    of their taps fall on a position depends only on the position's *phase* within the group. So the work is a pass of
    stride 1 over the gradient, with no zeros put between its elements.
    """

    def __init__(self, windows: Windows) -> None:
        self._axes = windows.axes
        self._parts = [_Phase.of(axis) for axis in windows.axes]
        self._offsets = [axis.before - part.skipped * axis.stride for axis, part in zip(self._axes, self._parts)]
        self.rank = windows.rank
        self.overlap_axes = windows.tap_axes

    @property
    def groups(self) -> Shape:
        return tuple(part.groups for part in self._parts)

    @property
    def phases(self) -> Shape:
        return tuple(part.phases for part in self._parts)

    def dense_blocks(self) -> list[tuple[Dense, ...]] | None:
        """The blocks of `taps` that hold no filling, since a zero times a NaN is no zero. None if they are too many.

        With 3 taps and a stride of 2, phase 0 has two taps and phase 1 has one: two blocks along each axis.
        """
        choices = []
        for axis, part, offset in zip(self._axes, self._parts, self._offsets):
            size, stride = axis.size, axis.stride
            if stride > 1 and (axis.dilation > 1 or not isinstance(size, int)):
                return None
            longer = size % stride if isinstance(size, int) and size > stride else 0
            shorter = [Dense(1, part.overlap - 1, longer, stride - longer, 0, part.groups)] if longer else []
            blocks = [Dense(0, part.overlap, 0, longer or part.phases, 0, part.groups), *shorter]
            choices.append([_within_input(block, axis, offset) for block in blocks] if longer else blocks)
        return list(itertools.product(*choices))

    def view(self, y: Value) -> Value:
        """[batch, counts..., channels] as [batch, groups..., overlaps..., channels], with zeros for no window."""
        groups, skipped, _, overlaps, dilations, _ = zip(*self._parts)
        reaches = [(overlap - 1) * dilation for overlap, dilation in zip(overlaps, dilations)]
        padded = place(y, [a - b for a, b in zip(reaches, skipped)], [a + b for a, b in zip(reaches, groups)])
        return core.window(padded, 1, groups, overlaps, [1] * self.rank, dilations)

    def spread(self, y: Value) -> Value:
        """A `view` with axes added for the phases: [batch, groups..., overlaps..., 1..., channels]."""
        return core.expand_dims(self.view(y), *range(-1 - self.rank, -1))

    def taps(self, taps: Value, fill: Value | None = None) -> Value:
        """[sizes..., rest...] as [overlaps..., phases..., rest...], with `fill` where no tap falls."""
        rest = taps.shape[self.rank :]
        split = [size for part in self._parts for size in (part.overlap, part.phases)]
        lengths = [part.overlap * part.phases for part in self._parts]
        steps = [part.spacing for part in self._parts] + [1] * len(rest)
        taps = core.reshape(core.pad(taps, [0] * taps.rank, [*lengths, *rest], fill, steps), [*split, *rest])
        order = [*range(0, len(split), 2), *range(1, len(split), 2), *range(len(split), taps.rank)]
        return core.reverse(core.transpose(taps, order), range(self.rank))

    def split(self, x: Value) -> Value:
        """The input as [batch, groups..., 1..., phases..., channels], to broadcast against `spread`."""
        strides = [axis.stride for axis in self._axes]
        groups, _, phases, *_ = zip(*self._parts)
        padded = place(x, self._offsets, [count * stride for count, stride in zip(groups, strides)])
        return core.expand_dims(core.window(padded, 1, groups, phases, strides, [1] * self.rank), *self.overlap_axes)

    def join(self, x: Value) -> Value:
        """[batch, groups..., phases..., channels] as [batch, extents..., channels]."""
        batch, groups, channels = x.shape[0], x.shape[1 : 1 + self.rank], x.shape[-1]
        strides = [axis.stride for axis in self._axes]
        x = core.pad(x, [0] * x.rank, [batch, *groups, *strides, channels])
        x = core.transpose(x, [0, *(1 + i + side for i in range(self.rank) for side in (0, self.rank)), x.rank - 1])
        x = core.reshape(x, [batch, *(count * stride for count, stride in zip(groups, strides)), channels])
        return core.slice_(x, [0, *self._offsets, 0], [batch, *(axis.extent for axis in self._axes), channels])
