"""Sets of axes that depend on run-time sizes.

A gradient undoes broadcasting with `Reshape(Sum(gradient, BroadcastGradientArgs(...)), shape)`. A run-time size may
turn out to be 1, so the list of axes has no fixed length and the sum no fixed rank. The three ops therefore leave each
other notes with the builder: under what condition each axis is listed, and which tensor has the sum's elements.
The list and the box are still computed correctly for any other consumer, and are dead code when there is none.
"""

from collections.abc import Callable, Sequence

from tflower.compiler import core
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common.table import op
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

Membership = dict[int, core.Condition]
"""Whether each axis is in a set. One that is left out is not."""


def membership(axes: Value, rank: int) -> Membership:
    """Read the axes operand of a reduction."""
    noted: Membership | None = current().recall((membership, axes))
    if noted is not None and all(axis < rank for axis in noted):
        return noted
    listed = core.static_ints(axes, "The axes of a reduction")
    for axis in listed:
        core.require(-rank <= axis < rank, "Invalid reduction dimension {} for input with {} dimensions", axis, rank)
    chosen: Membership = {axis % rank: True for axis in listed}
    core.require(len(chosen) == len(listed), "The axes of a reduction, {}, contain a duplicate dimension", listed)
    return chosen


def without_axes(x: Value, axes: Membership) -> Value:
    """Drop the axes of the set, which have size 1. The result is a box if the set waits for run time."""

    def decide(shape: Sequence[Dim], axis: int) -> list[Value]:
        if axis == x.rank:
            return [core.reshape(x, shape)]
        kept = (*shape, x.shape[axis])
        return core.cond(axes.get(axis, False), lambda: decide(shape, axis + 1), lambda: decide(kept, axis + 1))

    if not any(isinstance(is_listed, Value) for is_listed in axes.values()):
        return core.reshape(x, [size for axis, size in enumerate(x.shape) if not axes.get(axis)])
    (result,) = decide((), 0)
    current().remember((ranked, result), x)
    current().remember((map_sum, result), axes)
    return result


def map_sum(function: Callable[[Value], Value], x: Value) -> Value:
    """An elementwise function that also takes such a sum. TensorFlow 1's gradient of Sub negates before it reshapes."""
    axes: Membership | None = current().recall((map_sum, x))
    return function(x) if axes is None else without_axes(function(ranked(x)), axes)


def ranked(x: Value) -> Value:
    """For such a sum, the tensor of known rank that has its elements; any other `x` as it is."""
    noted: Value | None = current().recall((ranked, x))
    return x if noted is None else noted


def _axis_list(axes: Membership, dtype: DType) -> Value:
    axes = {axis: is_listed for axis, is_listed in axes.items() if is_listed is not False}
    if all(is_listed is True for is_listed in axes.values()):
        return core.vector(list(axes), dtype)
    counts = [core.choose(is_listed, 1, 0) for is_listed in axes.values()]
    result = core.concat([core.full([count], axis, dtype) for axis, count in zip(axes, counts)])
    current().remember((membership, result), axes)
    return result


def _both(a: core.Condition, b: core.Condition) -> core.Condition:
    if isinstance(a, Value) and isinstance(b, Value):
        return a & b
    decided, other = (a, b) if isinstance(a, bool) else (b, a)
    return other if decided else False


@op("BroadcastGradientArgs", "s0: T, s1: T -> r0: T, r1: T", ranks=(1, 1), defaults={"T": dtypes.int32})
def broadcast_gradient_args(first: Value, second: Value) -> list[Value]:
    """For each shape, the axes of the broadcast result where it has size 1; for equal shapes, none."""
    a, b = core.dims(first), core.dims(second)
    whole = core.broadcast_shapes(a, b)
    are_equal: core.Condition = len(a) == len(b)
    for x, y in zip(a, b):
        are_equal = _both(are_equal, core.same_size(x, y))
    differ = ~are_equal if isinstance(are_equal, Value) else not are_equal

    def stretched(shape: list[Dim]) -> Membership:
        sizes: list[Dim] = [*[1] * (len(whole) - len(shape)), *shape]
        axes = {axis: _both(core.same_size(size, 1), differ) for axis, size in enumerate(sizes)}
        for is_listed, size, joint in zip(axes.values(), sizes, whole):
            if isinstance(is_listed, Value):
                current().remember((must_combine, is_listed, joint), core.same_size(size, 1))
                current().remember((must_combine, is_listed, size), False)
        return axes

    return [_axis_list(stretched(shape), first.dtype) for shape in (a, b)]


def must_combine(is_listed: core.Condition, size: Dim) -> core.Condition:
    """The simplest condition that is `is_listed` unless `size` is 1, when reducing changes nothing either way."""
    simpler: core.Condition | None = current().recall((must_combine, is_listed, size))
    return is_listed if simpler is None else simpler
