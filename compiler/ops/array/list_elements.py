"""What TensorArrays and TensorLists share: reading, stacking and splitting the tensors of a native list."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tflower.compiler import core
from tflower.compiler.core.state import in_scope
from tflower.compiler.ir.nodes import Dim, PartialShape, Shape, Value
from tflower.compiler.ops.array.indexing import with_row
from tflower.compiler.ops.common import boxes
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_HANDLES = (dtypes.variant, dtypes.resource)
_UNEQUAL = "The elements have inconsistent shapes: {} vs. {}"


def merge_shapes(a: PartialShape, b: PartialShape) -> PartialShape:
    """All that two descriptions of one shape say. A number wins over a run-time size, and `a` over `b`."""
    if a is None or b is None:
        return b if a is None else a
    clashes = len(a) != len(b) or any(isinstance(x, int) and isinstance(y, int) and x != y for x, y in zip(a, b))
    spelt = (f"[{','.join(str(size) if isinstance(size, int) else '?' for size in shape)}]" for shape in (a, b))
    core.require(not clashes, "Incompatible element shapes: {} vs. {}", *spelt)
    return tuple(y if x is None or isinstance(y, int) else x for x, y in zip(a, b))


def static_part(shape: PartialShape) -> PartialShape:
    return shape and tuple(size if isinstance(size, int) else None for size in shape)


def each(count: Dim, action: Callable[[Value], object]) -> None:
    """A native loop that runs `action` for its effects."""

    def step(position: Value) -> list[Value]:
        action(position)
        return []

    core.for_loop(count, step)


@dataclass(frozen=True)
class Elements:
    """The tensors in the slots of `handle` from `first` on.

    `hint` is the shape that the graph gives for them. A run-time size in it may be -1, for unknown.
    An element that was never written reads as zeros if the list `fills`, and as the error `if_unwritten` if not.
    """

    handle: Value
    hint: PartialShape
    if_unwritten: str
    fills: bool = True
    first: int = 0

    @property
    def dtype(self) -> DType:
        return core.contents(self.handle).dtype

    @property
    def size(self) -> Dim:
        return core.as_dim(core.list_size(self.handle) - self.first)

    @property
    def shape(self) -> PartialShape:
        """What is certain of every element's shape."""
        return merge_shapes(core.element_shape(self.handle), static_part(self.hint))

    def require_dtype(self, dtype: DType) -> None:
        is_handle = self.dtype in _HANDLES and dtype.kind == "O"
        message = "The elements are {}, but the op is for {}"
        core.require(dtype is self.dtype or is_handle, message, self.dtype.name, dtype.name)

    def has(self, position: Dim) -> Value:
        return core.list_has(self.handle, position + self.first)

    def get(self, position: Dim) -> Value:
        """An element that must have been written."""
        element = core.list_get(self.handle, position + self.first, self.if_unwritten)
        return element if element.contents else core.refine(element, static_part(self.hint))

    def set(self, position: Dim, element: Value) -> None:
        fitted = element if element.contents else core.refine(element, static_part(self.hint))
        core.list_set(self.handle, position + self.first, fitted)

    def read(self, position: Dim, shape: Callable[[], Shape] | None = None) -> Value:
        """An element that exists, or zeros in its place, of `shape()` if the caller can tell it."""
        if not self.fills or self.dtype in _HANDLES:
            return self.get(position)

        def zeros() -> list[Value]:
            if self.shape is None:
                return [boxes.zeros_like(self.get(self._any_written()))]
            return [core.zeros((shape or self.common_shape)(), self.dtype)]

        return core.cond(self.has(position), lambda: [self.get(position)], zeros)[0]

    def pop(self) -> Value:
        last = self.size - 1
        core.require(last >= 0, "Trying to pop from an empty list or stack")
        element = self.read(last)
        core.list_resize(self.handle, last + self.first)
        return element

    def _any_written(self) -> Value:
        """The position of the first element that was written, or else of the last."""
        last = self.size - 1
        return core.while_loop(lambda i: (i < last) & ~self.has(i), lambda i: [i + 1], [core.constant(0)])[0]

    def common_shape(self, example: Callable[[], Dim] | None = None) -> Shape:
        """The elements' shape, whose rank is known. What only run time can tell comes from the one at `example`."""
        shape = self.shape or ()
        if None not in shape:
            return tuple(size for size in shape if size is not None)

        def from_hint() -> list[Value]:
            sizes = [-1 if size is None else size for size in merge_shapes(shape, in_scope(self.hint)) or ()]
            is_known = core.reduce(core.vector(sizes) >= 0, "min")
            message = "No element was written, and their shape {} is not fully defined"
            core.require(is_known, message, sizes)
            return [core.scalar(size) for size in sizes]

        position = (example or self._any_written)()
        found = core.cond(self.has(position), lambda: list(map(core.scalar, self.get(position).shape)), from_hint)
        return tuple(measured if size is None else size for size, measured in zip(shape, found))

    def stack(self, count: Dim, position_of: Callable[[Value], Dim] = lambda i: i) -> Value:
        """The elements at `position_of(0)` and so on, which exist, along a new first axis."""
        core.require(self.dtype is not dtypes.variant, "A list of lists cannot be stacked")
        if self.shape is None:
            return self._stack_boxes(count, position_of)

        def example() -> Dim:
            def first_taken() -> list[Value]:
                position = core.scalar(position_of(core.constant(0)))
                return core.cond(self.has(position), lambda: [position], lambda: [self._any_written()])

            return core.cond(count > 0, first_taken, lambda: [self._any_written()])[0]

        shape = self.common_shape(example)

        def row(i: Value) -> Value:
            return core.conform(self.read(position_of(i), lambda: shape), shape, _UNEQUAL)

        return _fill(count, shape, self.dtype, row)

    def _stack_boxes(self, count: Dim, position_of: Callable[[Value], Dim]) -> Value:
        core.require(count > 0, "There are no elements to stack, and their shape is not fully defined")
        flat, shape = boxes.open_box(self.read(position_of(core.constant(0))))
        rows = _fill(
            count, flat.shape, self.dtype, lambda i: boxes.elements_like(self.read(position_of(i)), flat, shape)
        )
        return boxes.close_box(rows, core.concat([core.vector([count]), shape]))

    def concat(self, unwritten_length: Callable[[Value], Dim] | None = None) -> list[Value]:
        """The elements joined along their first axis, and the length of each. That of one never written may be told."""
        count, shape = self.size, self.shape
        core.require(shape is not None, "The rank of the elements must be known to concatenate them")
        core.require(bool(shape), "Concat requires elements to be at least vectors, but they are scalars")
        rest = self._trailing_shape()

        def element(i: Value) -> Value:
            part = self.read(i, None if unwritten_length is None else lambda: (unwritten_length(i), *rest))
            return core.conform(part, (part.shape[0], *rest), _UNEQUAL)

        if shape and isinstance(shape[0], int) and unwritten_length is None:
            lengths, total = core.full([count], shape[0], dtypes.int64), count * shape[0]
        else:
            lengths = _fill(count, (), dtypes.int64, lambda i: core.scalar(element(i).shape[0]))
            total = core.reduce(lengths, "sum")

        def place(i: Value, joined: Value, start: Value) -> list[Value]:
            part = element(i)
            core.require(start + part.shape[0] <= total, _UNEQUAL, part.shape, joined.shape)
            return [core.update(joined, part, [start, *[0] * len(rest)]), start + part.shape[0]]

        return [core.for_loop(count, place, [core.zeros((total, *rest), self.dtype), core.constant(0)])[0], lengths]

    def _trailing_shape(self) -> Shape:
        rest = (self.shape or ())[1:]
        return self.common_shape()[1:] if None in rest else tuple(size for size in rest if size is not None)

    def ranked_like_rows(self, x: Value) -> Value:
        """`x`, whose rows are to be elements, out of its box if the hint allows."""
        return core.refine(x, (None,) * (len(self.hint) + 1)) if x.is_box and self.hint is not None else x


def _fill(count: Dim, shape: Sequence[Dim], dtype: DType, row: Callable[[Value], Value]) -> Value:
    def step(i: Value, rows: Value) -> list[Value]:
        return [with_row(rows, i, row(i))]

    return core.for_loop(count, step, [core.zeros((count, *shape), dtype)])[0]


def grow(handle: Value) -> Value:
    """Add a slot at the end and return its position. A list's note of a "limit" counts unless it is negative."""
    size = core.list_size(handle)
    (limit,) = in_scope((core.contents(handle).notes.get("limit"),)) or (None,)
    if limit is not None:
        core.require((size < limit) | (limit < 0), "Tried to push onto a full list or stack of size {}", limit)
    core.list_resize(handle, size + 1)
    return size


def index_at(indices: Value, position: Dim) -> Value:
    return core.convert(core.pick(indices, position), dtypes.int64)


def split(x: Value, lengths: Value, store: Callable[[Value, Value], None]) -> None:
    """Cut the first axis of `x` into parts of these lengths, and `store(i, part)` each."""
    core.require(x.rank > 0, "The tensor to split must be at least a vector, but is a scalar")
    core.require(
        core.reduce((lengths >= 0) & (lengths <= x.shape[0]), "min"), "A length is outside [0, {}]", x.shape[0]
    )
    total = core.reduce(lengths, "sum")
    message = "Expected the sum of lengths to be equal to values.shape[0], but the sum is {} and the shape is {}"
    core.require(core.same_size(total, x.shape[0]), message, total, x.shape)

    def step(i: Value, start: Value) -> list[Value]:
        length = core.pick(lengths, i)
        store(i, core.slice_axis(x, 0, start, length))
        return [start + length]

    core.for_loop(lengths.shape[0], step, [core.constant(0)])
