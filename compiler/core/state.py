"""Boxes, lists, variables and callbacks: the ops whose results' shapes come from outside the IR."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tflower.compiler.core import primitives as p
from tflower.compiler.core.checks import agree, escape, require
from tflower.compiler.core.emission import as_dim, constant
from tflower.compiler.core.movement import reshape
from tflower.compiler.core.sizes import known
from tflower.compiler.ir.builder import Builder, current
from tflower.compiler.ir.nodes import INDEX, Dim, Kind, PartialShape, Type, Value
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import InvalidArgumentError, OpError
from tflower.runtime.native.abi import MAX_RANK

LIST = Type(dtypes.variant, ())
_HOST_VARIANT = (dtypes.resource, dtypes.variant)
_SERIALS = itertools.count()


def join_shapes(a: PartialShape, b: PartialShape) -> PartialShape:
    """What both shapes have in common."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b))


def in_scope(shape: PartialShape) -> PartialShape:
    """`shape` without the run-time sizes that cannot be seen from the builder's place."""
    return shape and tuple(None if isinstance(dim, Value) and not current().sees(dim) else dim for dim in shape)


@dataclass
class Watch:
    """Whether something that lowering relied on has changed for a list that is older than the watch."""

    serial: int = field(default_factory=_SERIALS.__next__)
    is_stale: bool = False


_WATCHES: ContextVar[tuple[Watch, ...]] = ContextVar("watches", default=())


@contextmanager
def watching_lists() -> Iterator[Watch]:
    """For a loop, which lowers its body again if a write comes too late for a read. Its own lists start anew."""
    token = _WATCHES.set((*_WATCHES.get(), watch := Watch()))
    try:
        yield watch
    finally:
        _WATCHES.reset(token)


@dataclass(eq=False)
class Contents:
    """What lowering has learnt of the tensors in a list. Every reference to the list shares one.

    `shape` is what all of them have in common. It means nothing until `is_set`.
    """

    dtype: DType
    shape: PartialShape = None
    is_set: bool = False
    inner: Contents | None = None  # Of the lists in a list of lists.
    notes: dict[str, Any] = field(default_factory=dict)  # For the op that made the list to tell those that use it.
    was_read: bool = False
    size: Dim | None = None  # The number of slots, if that never changes.
    scope: Builder | None = None  # Where the list was made. A size from further in may differ from write to write.
    aliases: list[Contents] = field(default_factory=list)  # Of the references that may turn out to be this list.
    serial: int = field(default_factory=_SERIALS.__next__)
    sole: Array | None = None  # The small integers that every element has been so far, such as a stacked shape.
    is_varied: bool = False  # Whether `sole` has been given up.

    @property
    def facts(self) -> Hashable:
        """Equal as long as code lowered for this list stays right."""
        return self, self.is_set, self.shape, self.size, self.is_varied

    def _revise(self) -> None:
        for watch in _WATCHES.get():
            watch.is_stale |= self.serial < watch.serial

    def include(self, shape: PartialShape) -> None:
        if shape and self.scope:
            shape = tuple(None if isinstance(dim, Value) and not self.scope.sees(dim) else dim for dim in shape)
        joined = join_shapes(self.shape, shape) if self.is_set else shape
        if self.is_set and joined == self.shape:
            return
        if self.was_read:
            self._revise()
        self.shape, self.is_set = joined, True
        for alias in self.aliases:
            alias.absorb(self)

    def meet(self, elements: Array | None) -> None:
        """Allow for an element with these numbers; None if they are not known."""
        if elements is not None and not self.is_varied and (self.sole is None or np.array_equal(self.sole, elements)):
            self.sole = elements
            return
        if self.was_read and self.sole is not None:
            self._revise()
        self.sole, self.is_varied = None, True

    def forget_size(self) -> None:
        if self.size is not None:
            self._revise()
            self.size = None
            for alias in self.aliases:
                alias.forget_size()

    def absorb(self, other: Contents) -> None:
        """Allow for this list being `other` at run time."""
        if other is self:
            return
        self.meet(None)
        other.meet(None)
        if self not in other.aliases:
            other.aliases.append(self)
        if other.size != self.size:
            self.forget_size()
        if other.inner:
            self.inner = self.inner or other.inner
            self.inner.absorb(other.inner)
        if other.is_set:
            self.dtype = self.dtype if self.is_set else other.dtype
            self.include(other.shape)


def contents(handle: Value) -> Contents:
    if not isinstance(handle.contents, Contents):
        raise InvalidArgumentError(f"Expected a variable, a TensorArray or a list, but got {handle}")
    return handle.contents


def _create(
    kind: Kind, operands: Iterable[Value], types: Iterable[Type], indices: Iterable[Dim] = (), **attrs: Any
) -> list[Value]:
    op = current().create(kind, operands, types, attrs, indices=map(as_dim, indices))
    return [result.bind_unknown_dims() for result in op.results]


def box(x: Value) -> Value:
    return x if x.is_box else _create(p.BOX, [x], [Type(x.dtype, None)])[0]


def refine(x: Value, shape: PartialShape) -> Value:
    """Require `x`, which may be a box, to fit a partly known shape, and make its type say so."""
    if shape is None:
        return x
    if x.is_box:
        if not (boxed := x.defined_by(p.BOX)):
            return _create(p.UNBOX, [x], [Type(x.dtype, shape)])[0]
        x = boxed.operand
    require(x.rank == len(shape), "Shape {} must be of rank {}", x.shape, len(shape))
    expected = [size if wanted is None else wanted for size, wanted in zip(x.shape, shape)]
    return reshape(x, agree(x.shape, expected, "Shape {} is not compatible with the expected shape {}"))


def callback(token: str, operands: Sequence[Value], types: Sequence[Type], stateful: bool, **attrs: Any) -> list[Value]:
    """Call what is bound to `token`. A result's type may leave dimensions, or its rank, to the callee."""
    return _create(p.CALLBACK if stateful else p.PURE_CALLBACK, operands, types, token=token, **attrs)


def host_call(
    name: str, operands: Sequence[Value], types: Sequence[Type], /, stateful: bool = False, **attrs: Any
) -> list[Value]:
    """Call the host op of this name in `tflower.runtime.host`. Its objects have the dtype `resource`."""
    return callback(f"host:{name}", operands, types, stateful, **attrs)


def entropy() -> Value:
    return _create(p.ENTROPY, (), [INDEX])[0]


def variable(name: str, held: Contents) -> Value:
    """The list of one slot that outlives the run under `name`."""
    (handle,) = _create(p.VARIABLE, (), [LIST], name=name)
    handle.contents = held
    held.meet(None)
    return handle


@contextmanager
def updating(handle: Value) -> Iterator[None]:
    """No other thread's update of the variable comes between the reads and the writes in this block."""
    _create(p.LIST_LOCK, [handle], ())
    yield
    _create(p.LIST_UNLOCK, [handle], ())


def list_new(size: Dim, held: Contents) -> Value:
    require(size >= 0, "The size of a list must not be negative, but is {}", size)
    (handle,) = _create(p.LIST_NEW, (), [LIST], [size])
    handle.contents, held.scope = held, held.scope or current()
    return handle


def list_copy(handle: Value) -> Value:
    """A list that can be changed while `handle` keeps its value."""
    (copy,) = _create(p.LIST_COPY, [handle], [LIST])
    copy.contents = handle.contents
    return copy


def list_size(handle: Value) -> Value:
    size = contents(handle).size
    if isinstance(size, int):
        return constant(size)
    return size if size is not None and current().sees(size) else _create(p.LIST_SIZE, [handle], [INDEX])[0]


def list_resize(handle: Value, size: Dim) -> None:
    require(size >= 0, "The size of a list must not be negative, but is {}", size)
    contents(handle).forget_size()
    _create(p.LIST_RESIZE, [handle], (), [size])


def list_has(handle: Value, position: Dim) -> Value:
    return _create(p.LIST_HAS, [handle], [Type(dtypes.bool_, ())], [position])[0]


def element_shape(handle: Value, held: Contents | None = None) -> PartialShape:
    """What is known here of the shape of every tensor in a list."""
    held = held or contents(handle)
    held.was_read = True
    return in_scope(held.shape) if held.is_set else None


def list_get(
    handle: Value,
    position: Dim,
    if_empty: str = "The element was never written",
    error: type[OpError] | None = None,
    held: Contents | None = None,
) -> Value:
    """The tensor in a slot; a box if the list's tensors have no one rank. `held` is for a slot unlike the others."""
    held, code = held or contents(handle), (error or InvalidArgumentError).error_code
    type = Type(held.dtype, () if held.inner else element_shape(handle, held))
    (element,) = _create(p.LIST_GET, [handle], [type], [position], message=escape(if_empty), code=code)
    element.contents = held.inner
    return element if held.sole is None else constant(held.sole, held.dtype)


def list_set(handle: Value, position: Dim, element: Value, held: Contents | None = None) -> None:
    """Fails if there is no such slot. `held` is for a slot unlike the others."""
    held = held or contents(handle)
    if not held.is_set and (element.dtype is dtypes.variant or (element.dtype, held.dtype) == _HOST_VARIANT):
        held.dtype = element.dtype  # TensorFlow calls a TensorArray a resource, and a host's object a variant.
    require(element.dtype is held.dtype, "Cannot store {} where {} is expected", element.dtype.name, held.dtype.name)
    if element.contents:
        held.inner = held.inner or element.contents
        held.inner.absorb(element.contents)
    held.include(element.type.shape)
    held.meet(known(element) if element.dtype.is_integer and (element.static_size or 0) <= MAX_RANK else None)
    _create(p.LIST_SET, [handle, element], (), [position])
