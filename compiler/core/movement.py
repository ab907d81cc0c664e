"""Ops that move elements without looking at them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from tflower.compiler.core import primitives as p
from tflower.compiler.core.checks import agree, normalize_axis, require, same_size
from tflower.compiler.core.emission import as_dim, constant, emit
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType


def product(sizes: Iterable[Dim]) -> Dim:
    """The numbers are multiplied last, so that regrouping a shape's axes gives the same value."""
    sizes = [as_dim(size) for size in sizes]
    total: Dim = 1
    for size in sizes:
        if isinstance(size, Value):
            total = total * size
    return as_dim(total * math.prod(size for size in sizes if isinstance(size, int)))


def reshape(x: Value, shape: Iterable[Dim]) -> Value:
    """The caller has made sure that the number of elements stays."""
    shape = tuple(map(as_dim, shape))
    if inner := x.defined_by(p.RESHAPE):
        x = inner.operand
    return x if x.shape == shape else emit(p.RESHAPE, [x], x.dtype, shape)


def flatten(x: Value) -> Value:
    return reshape(x, [product(x.shape)])


def expand_dims(x: Value, *axes: int) -> Value:
    """Add axes of size 1 at these places of the result."""
    rank, sizes = x.rank + len(axes), iter(x.shape)
    new = {normalize_axis(axis, rank) for axis in axes}
    return reshape(x, [1 if axis in new else next(sizes) for axis in range(rank)])


def conform(x: Value, shape: Sequence[Dim], message: str = "Incompatible shapes: {} vs. {}") -> Value:
    """Require `x` to have this shape, and give it that type."""
    agree(x.shape, shape, message)
    return reshape(x, shape)


def broadcast(x: Value, shape: Iterable[Dim], axes: Iterable[int] | None = None) -> Value:
    """Stretch `x` to a shape that it is known to fit. Its axes become `axes`, by default the last ones."""
    shape = tuple(map(as_dim, shape))
    axes = tuple(range(len(shape) - x.rank, len(shape)) if axes is None else axes)
    if x.shape == shape:
        return x
    if all(size == 1 for axis, size in enumerate(shape) if axis not in axes) and x.shape == _pick(shape, axes):
        return reshape(x, shape)
    if inner := x.defined_by(p.BROADCAST):
        x, axes = inner.operand, tuple(axes[axis] for axis in inner.attrs["axes"])
    kept = [axis for axis, size in enumerate(x.shape) if size != 1]
    x = reshape(x, _pick(x.shape, kept))
    return emit(p.BROADCAST, [x], x.dtype, shape, axes=tuple(axes[axis] for axis in kept))


def _pick(shape: Shape, axes: Iterable[int]) -> Shape:
    return tuple(shape[axis] for axis in axes)


def broadcast_shapes(a: Sequence[Dim], b: Sequence[Dim]) -> Shape:
    """NumPy's rule, checked. A run-time size may turn out to be 1."""
    if a == b or not a or not b:
        return tuple(a or b)
    rank, shape = max(len(a), len(b)), []
    for x, y in zip(*((*[1] * (rank - len(sizes)), *sizes) for sizes in (a, b))):
        if x == y or y == 1 or x == 1:
            shape.append(y if x == 1 else x)
            continue
        require(same_size(x, y) | same_size(x, 1) | same_size(y, 1), "Incompatible shapes: {} vs. {}", a, b)
        shape.append(x if isinstance(x, int) else y if isinstance(y, int) else _stretched(x, y))
    return tuple(shape)


def _stretched(x: Value, y: Value) -> Value:
    """The size that two run-time sizes broadcast to. Meeting either of them again adds nothing."""
    for joint, other in ((x, y), (y, x)):
        choice = joint.defined_by(p.SELECT)
        if choice and other in choice.operands and choice.operand is same_size(choice.operands[2], 1):
            return joint
    is_one = same_size(x, 1)
    assert isinstance(is_one, Value)
    return emit(p.SELECT, [is_one, y, x], dtypes.int64, ())


def broadcast_to(x: Value, shape: Sequence[Dim]) -> Value:
    """`broadcast`, checked."""
    message = "Unable to broadcast a tensor of shape {} to {}"
    require(x.rank <= len(shape), message, x.shape, shape)
    for size, wanted in zip(reversed(x.shape), reversed(shape)):
        if size != 1 and size != wanted:
            require(same_size(size, wanted) | same_size(size, 1), message, x.shape, shape)
    return broadcast(x, shape)


def full(shape: Iterable[Dim], value: Any, dtype: DType) -> Value:
    return broadcast(constant(value, dtype), shape)


def zeros(shape: Iterable[Dim], dtype: DType) -> Value:
    return full(shape, b"" if dtype.kind == "O" else 0, dtype)


def iota(shape: Iterable[Dim], axis: int = 0, dtype: DType = dtypes.int64) -> Value:
    """Each element's index along `axis`. `dtype` is an integer type."""
    shape = tuple(shape)
    return emit(p.IOTA, (), dtype, shape, axis=axis % len(shape))


def transpose(x: Value, order: Iterable[int]) -> Value:
    order = tuple(map(int, order))
    require(sorted(order) == list(range(x.rank)), "{} is not a permutation of {} axes", order, x.rank)
    shape = _pick(x.shape, order)
    if inner := x.defined_by(p.TRANSPOSE):
        x, order = inner.operand, tuple(inner.attrs["order"][axis] for axis in order)
    moved = [axis for axis in order if x.shape[axis] != 1]
    return reshape(x, shape) if moved == sorted(moved) else emit(p.TRANSPOSE, [x], x.dtype, shape, order=order)


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = [axis for axis in range(x.rank) if axis != source % x.rank]
    order.insert(destination % x.rank, source % x.rank)
    return transpose(x, order)


def slice_(x: Value, starts: Iterable[Dim], shape: Iterable[Dim], steps: Iterable[Dim] | None = None) -> Value:
    """The caller has made sure that every element taken exists."""
    starts, shape = tuple(map(as_dim, starts)), tuple(map(as_dim, shape))
    steps = (1,) * x.rank if steps is None else tuple(1 if n == 1 else as_dim(s) for s, n in zip(steps, shape))
    if shape == x.shape and all(start == 0 for start in starts) and all(step == 1 for step in steps):
        return x
    return emit(p.SLICE, [x], x.dtype, shape, (*starts, *steps))


def slice_axis(x: Value, axis: int, start: Dim, size: Dim, step: Dim = 1) -> Value:
    axis %= x.rank
    starts, steps = replaced((0,) * x.rank, axis, start), replaced((1,) * x.rank, axis, step)
    return slice_(x, starts, replaced(x.shape, axis, size), steps)


def pick(x: Value, position: Dim, axis: int = 0) -> Value:
    """`x` at one position of an axis, which it loses. The caller has made sure that the position exists."""
    return reshape(slice_axis(x, axis, position, 1), replaced(x.shape, axis % x.rank))


def replaced(shape: Sequence[Dim], axis: int, *sizes: Dim) -> Shape:
    """`shape` with any number of sizes in place of one."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def reverse(x: Value, axes: Iterable[int]) -> Value:
    flipped = {axis % x.rank for axis in axes}
    starts = [size - 1 if axis in flipped else 0 for axis, size in enumerate(x.shape)]
    return slice_(x, starts, x.shape, [-1 if axis in flipped else 1 for axis in range(x.rank)])


def pad(
    x: Value, starts: Iterable[Dim], shape: Iterable[Dim], fill: Value | None = None, steps: Iterable[int] = ()
) -> Value:
    """Set `x` into a tensor of `shape` that is full of a scalar. What falls outside is cut off."""
    starts, shape, steps = tuple(map(as_dim, starts)), tuple(map(as_dim, shape)), tuple(steps) or (1,) * x.rank
    if shape == x.shape and all(start == 0 for start in starts) and all(step == 1 for step in steps):
        return x
    return emit(p.PAD, [x, zeros((), x.dtype) if fill is None else fill], x.dtype, shape, starts, steps=steps)


def window(
    x: Value, axis: int, counts: Sequence[Dim], sizes: Sequence[Dim], strides: Iterable[int], dilations: Iterable[int]
) -> Value:
    """Sliding windows, at no cost in memory: the axes from `axis` on become `counts`, then `sizes`.

    The caller has made sure that the windows fit.
    """
    shape = (*x.shape[:axis], *counts, *sizes, *x.shape[axis + len(sizes) :])
    return emit(p.WINDOW, [x], x.dtype, shape, axis=axis, strides=tuple(strides), dilations=tuple(dilations))


def concat(parts: Sequence[Value], axis: int = 0) -> Value:
    first = parts[0]
    axis = normalize_axis(axis, first.rank)
    others = replaced(first.shape, axis)
    for part in parts[1:]:
        require(part.dtype is first.dtype, "Cannot join {} and {}", first.dtype.name, part.dtype.name)
        require(part.rank == first.rank, "Ranks of all inputs must match: {} vs. {}", first.shape, part.shape)
        others = agree(others, replaced(part.shape, axis), "Dimensions of inputs must match: {} vs. {}")
    parts = [part for part in parts if part.shape[axis] != 0] or [first]
    parts = [reshape(part, (*others[:axis], part.shape[axis], *others[axis:])) for part in parts]
    if len(parts) == 1:
        return parts[0]
    shape = replaced(parts[0].shape, axis, sum((part.shape[axis] for part in parts), 0))
    return emit(p.CONCAT, parts, first.dtype, shape, axis=axis)


def stack(parts: Sequence[Value], axis: int = 0) -> Value:
    return concat([expand_dims(part, axis) for part in parts], axis)


def _positions(positions: Sequence[Value]) -> list[Value]:
    shape: Shape = ()
    for position in positions:
        require(position.dtype.is_integer, "Indices must be integers, not {}", position.dtype.name)
        shape = broadcast_shapes(shape, position.shape)
    return [broadcast(position, shape) for position in positions]


def gather(x: Value, positions: Sequence[Value], axis: int = 0) -> Value:
    """NumPy's `x[:, ..., i, j]`: the positions index the axes from `axis` on, and broadcast together.

    They are clamped; `require_in_range` makes that an error.
    """
    positions = _positions(positions)
    shape = (*x.shape[:axis], *positions[0].shape, *x.shape[axis + len(positions) :])
    return emit(p.GATHER, [x, *positions], x.dtype, shape, axis=axis)


def update(x: Value, part: Value, starts: Iterable[Dim]) -> Value:
    """`x` with `part`, which fits, written at `starts`. It costs only the part if `x` is not used again."""
    return emit(p.UPDATE, [x, part], x.dtype, x.shape, starts)


def scatter_exactly(x: Value, positions: Sequence[Value], updates: Value, combiner: str) -> Value:
    """`scatter` for the dtypes that the primitive takes."""
    positions = _positions(positions)
    updates = broadcast_to(updates, (*positions[0].shape, *x.shape[len(positions) :]))
    return emit(p.SCATTER, [x, updates, *positions], x.dtype, x.shape, combiner=combiner)
