"""Partly known shapes, with TensorFlow 1's interface."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, overload

import numpy as np

from tflower.runtime import protos
from tflower.runtime.formats.attributes import ShapeAttr, decode_shape, encode_shape

StaticShape: TypeAlias = tuple[int | None, ...] | None


def _size(value: Any) -> int | None:
    if value is None or isinstance(value, Dimension):
        return None if value is None else value.value
    try:
        # TensorFlow 1 takes a whole float, which is what programs from Python 2 get by dividing.
        size = int(value) if isinstance(value, float | np.floating) and value.is_integer() else operator.index(value)
    except TypeError:
        raise TypeError(f"Dimension value must be integer or None, but got {value!r}") from None
    if size < 0:
        raise ValueError(f"Dimension {size} must be >= 0")
    return size


def _lifted(function: Callable[[Any, Any], Any], wrap: bool = True, reflected: bool = False) -> Callable[..., Any]:
    """An operator whose result is unknown if an operand is."""

    def method(self: Dimension, other: Any) -> Any:
        if not (other is None or hasattr(other, "__index__")):
            return NotImplemented
        a, b = self.value, other.value if isinstance(other, Dimension) else other
        result = None if a is None or b is None else function(b, a) if reflected else function(a, b)
        return Dimension(result) if wrap else result

    return method


class Dimension:
    """The size of one axis, or None where it is unknown."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value: int | None = _size(value)

    def is_compatible_with(self, other: Any) -> bool:
        return self.value is None or _size(other) in (None, self.value)

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"Dimensions {self} and {Dimension(other)} are not compatible")

    def merge_with(self, other: Any) -> Dimension:
        self.assert_is_compatible_with(other)
        return Dimension(other if self.value is None else self)

    def __index__(self) -> int:
        if self.value is None:
            raise TypeError("An unknown dimension has no value")
        return self.value

    def __bool__(self) -> bool:
        return bool(self.value)

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)

    __eq__, __ne__ = _lifted(operator.eq, False), _lifted(operator.ne, False)
    __lt__, __le__ = _lifted(operator.lt, False), _lifted(operator.le, False)
    __gt__, __ge__ = _lifted(operator.gt, False), _lifted(operator.ge, False)
    __add__ = __radd__ = _lifted(operator.add)
    __mul__ = __rmul__ = _lifted(operator.mul)
    __sub__, __rsub__ = _lifted(operator.sub), _lifted(operator.sub, reflected=True)
    __mod__, __rmod__ = _lifted(operator.mod), _lifted(operator.mod, reflected=True)
    __floordiv__, __rfloordiv__ = _lifted(operator.floordiv), _lifted(operator.floordiv, reflected=True)


def as_static_shape(shape: Any) -> StaticShape:
    """The plain form of anything that TensorFlow takes for a shape."""
    if isinstance(shape, TensorShape):
        return shape.sizes
    if isinstance(shape, protos.TensorShapeProto):
        shape = decode_shape(shape)
    if shape is None or isinstance(shape, ShapeAttr):
        return None if shape is None else shape.dims
    try:
        sizes = iter(shape)
    except TypeError:
        return (_size(shape),)
    return tuple(map(_size, sizes))


def are_compatible(a: StaticShape, b: StaticShape) -> bool:
    if a is None or b is None:
        return True
    return len(a) == len(b) and all(x is None or y is None or x == y for x, y in zip(a, b))


def merge_shapes(a: StaticShape, b: StaticShape) -> StaticShape:
    """All that either shape says."""
    if not are_compatible(a, b):
        raise ValueError(f"Shapes {TensorShape(a)} and {TensorShape(b)} are not compatible")
    if a is None or b is None:
        return b if a is None else a
    return tuple(y if x is None else x for x, y in zip(a, b))


def common_shape(a: StaticShape, b: StaticShape) -> StaticShape:
    """What both shapes say."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b))


class TensorShape:
    """A shape whose dimensions, or whose rank, may be unknown. `sizes` is its plain form."""

    __slots__ = ("sizes",)

    def __init__(self, dims: Any) -> None:
        self.sizes: StaticShape = as_static_shape(dims)

    @property
    def rank(self) -> int | None:
        return None if self.sizes is None else len(self.sizes)

    ndims = rank

    @property
    def dims(self) -> list[Dimension] | None:
        return None if self.sizes is None else list(self)

    _dims = dims  # Keras 2 reads it.

    def as_list(self) -> list[int | None]:
        if self.sizes is None:
            raise ValueError("as_list() is not defined on an unknown TensorShape.")
        return list(self.sizes)

    def as_proto(self) -> protos.TensorShapeProto:
        return encode_shape(self.sizes)

    def is_fully_defined(self) -> bool:
        return self.sizes is not None and None not in self.sizes

    def num_elements(self) -> int | None:
        return math.prod(map(int, self)) if self.is_fully_defined() else None

    def is_compatible_with(self, other: Any) -> bool:
        return are_compatible(self.sizes, as_static_shape(other))

    def merge_with(self, other: Any) -> TensorShape:
        return TensorShape(merge_shapes(self.sizes, as_static_shape(other)))

    def most_specific_compatible_shape(self, other: Any) -> TensorShape:
        return TensorShape(common_shape(self.sizes, as_static_shape(other)))

    def concatenate(self, other: Any) -> TensorShape:
        tail = as_static_shape(other)
        return TensorShape(None if self.sizes is None or tail is None else self.sizes + tail)

    def with_rank(self, rank: int) -> TensorShape:
        self.assert_has_rank(rank)
        return self.merge_with([None] * rank)

    def with_rank_at_least(self, rank: int) -> TensorShape:
        if self.rank is not None and self.rank < rank:
            raise ValueError(f"Shape {self} must have rank at least {rank}")
        return self

    def with_rank_at_most(self, rank: int) -> TensorShape:
        if self.rank is not None and self.rank > rank:
            raise ValueError(f"Shape {self} must have rank at most {rank}")
        return self

    def assert_has_rank(self, rank: int) -> None:
        if self.rank not in (None, rank):
            raise ValueError(f"Shape {self} must have rank {rank}")

    def assert_same_rank(self, other: Any) -> None:
        if (rank := TensorShape(other).rank) is not None:
            self.assert_has_rank(rank)

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"Shapes {self} and {TensorShape(other)} are incompatible")

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise ValueError(f"Shape {self} is not fully defined")

    @overload
    def __getitem__(self, key: int) -> Dimension: ...
    @overload
    def __getitem__(self, key: slice) -> TensorShape: ...
    def __getitem__(self, key: int | slice) -> Dimension | TensorShape:
        if not isinstance(key, slice):
            return Dimension(None if self.sizes is None else self.sizes[key])
        if self.sizes is not None:
            return TensorShape(self.sizes[key])
        is_bounded = key.stop is not None and key.stop >= 0 and (key.start or 0) >= 0
        return TensorShape([None] * len(range(key.stop)[key]) if is_bounded else None)

    def __iter__(self) -> Iterator[Dimension]:
        if self.sizes is None:
            raise ValueError("Cannot iterate over a shape with unknown rank.")
        return map(Dimension, self.sizes)

    def __len__(self) -> int:
        if self.sizes is None:
            raise ValueError("Cannot take the length of shape with unknown rank.")
        return len(self.sizes)

    def __bool__(self) -> bool:
        return self.sizes is not None

    def __add__(self, other: Any) -> TensorShape:
        return self.concatenate(other)

    def __radd__(self, other: Any) -> TensorShape:
        return TensorShape(other).concatenate(self)

    def __eq__(self, other: object) -> bool:
        try:
            return self.sizes == as_static_shape(other)
        except (TypeError, ValueError):
            return NotImplemented

    def __hash__(self) -> int:
        return hash(self.sizes)

    def __repr__(self) -> str:
        return f"TensorShape({self.dims})"

    def __str__(self) -> str:
        if self.sizes is None:
            return "<unknown>"
        return f"({', '.join(map(str, self))}{',' if len(self) == 1 else ''})"
