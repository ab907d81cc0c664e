"""Loops and branches as `with` blocks that assign to variables, for lowerings that walk through data.

    at = Locals(position=0)
    with repeat(lambda: is_space(byte(string, at.position))):
        at.position += 1

It all becomes `while` and `if` ops: a block carries just those variables that it assigns to.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.checks import escape
from tflower.compiler.ir.builder import building, current
from tflower.compiler.ir.nodes import IF, WHILE, Block, Dim, Operand, Type, Value
from tflower.compiler.ir.rewriting import Substitution, rewrite
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import InvalidArgumentError


@dataclass
class _Scope:
    """A block that is being built, and the variables from outside that it has touched so far."""

    is_loop: bool
    block: Block = field(default_factory=Block)
    before: dict[Variable, Value] = field(default_factory=dict)
    params: dict[Variable, Value] = field(default_factory=dict)


_SCOPES: ContextVar[tuple[_Scope, ...]] = ContextVar("scopes", default=())


class Variable:
    """It keeps its dtype, and its shape too unless the first axis `grows`."""

    def __init__(self, value: Operand, grows: bool = False) -> None:
        (self.value,) = core.as_values(value)
        self.type = Type(self.value.dtype, (None, *self.value.shape[1:]) if grows else self.value.shape)
        self._depth = len(_SCOPES.get())

    def _enter(self) -> None:
        for scope in _SCOPES.get()[self._depth :]:
            if self not in scope.before:
                scope.before[self] = self.value
                if scope.is_loop:
                    self.value = scope.params[self] = Value(self.type).bind_unknown_dims()

    def get(self) -> Value:
        self._enter()
        return self.value

    def set(self, value: Operand) -> None:
        self.value = core.as_values(self.get(), value)[1]


class Locals:
    """Variables as attributes. A Python int starts an i64."""

    def __init__(self, **start: Operand) -> None:
        vars(self)["_variables"] = {name: Variable(value) for name, value in start.items()}

    def __getattr__(self, name: str) -> Value:
        variable: Variable = vars(self)["_variables"][name]
        return variable.get()

    def __setattr__(self, name: str, value: Operand) -> None:
        vars(self)["_variables"][name].set(value)


@contextmanager
def _inside(scope: _Scope) -> Iterator[None]:
    """A mistake in a block is only an error if the block runs."""
    token = _SCOPES.set((*_SCOPES.get(), scope))
    try:
        with building(scope.block, nested=True) as builder:
            try:
                yield
            except InvalidArgumentError as error:
                attrs = {"message": escape(error.message), "code": error.error_code}
                builder.create(p.CHECK, [core.constant(False)], (), attrs)
    finally:
        _SCOPES.reset(token)


def _assign(variables: Sequence[Variable], results: Sequence[Value]) -> None:
    for variable, result in zip(variables, results):
        variable.value = result.bind_unknown_dims()


@contextmanager
def when(condition: core.Condition) -> Iterator[None]:
    (test,) = core.as_values(condition)
    with _inside(scope := _Scope(is_loop=False)):
        yield
    changed = [variable for variable, old in scope.before.items() if variable.value is not old]
    scope.block.results = [variable.value for variable in changed]
    regions = scope.block, Block(results=[scope.before[variable] for variable in changed])
    _assign(changed, current().create(IF, [test], [variable.type for variable in changed], regions=regions).results)


@contextmanager
def repeat(condition: Callable[[], Value]) -> Iterator[None]:
    """Run the block while the condition holds."""
    goes_on = Variable(condition())
    with _inside(scope := _Scope(is_loop=True)):
        goes_on.get()
        yield
        goes_on.set(condition())
    step, unchanged = scope.block, Substitution()
    carried = [v for v, param in scope.params.items() if v.value is not param or v is goes_on]
    for variable in [v for v in scope.params if v not in carried]:
        unchanged.replace([variable.value], [scope.before[variable]])
        variable.value = scope.before[variable]
    step.params, step.results = [scope.params[v] for v in carried], [v.value for v in carried]
    rewrite(step, lambda op: None, unchanged)
    test = Block([Value(variable.type).bind_unknown_dims() for variable in carried])
    test.results = test.params[:1]
    start, types = [scope.before[v] for v in carried], [v.type for v in carried]
    _assign(carried, current().create(WHILE, start, types, regions=(test, step)).results)


@contextmanager
def counting(stop: Dim, start: Dim = 0) -> Iterator[Value]:
    at = Locals(index=start)
    with repeat(lambda: at.index < stop):
        yield (index := at.index)
        at.index = index + 1


def item(x: Value, position: Dim) -> Value:
    """`x[position]`, clamped. `x` is not empty."""
    return core.gather(x, core.as_values(position))


@contextmanager
def each(x: Value) -> Iterator[tuple[Value, Value]]:
    """The elements of a tensor in order, with their numbers."""
    flat = core.flatten(x)
    with counting(flat.shape[0]) as index:
        yield index, item(flat, index)


class Buffer:
    """A vector whose elements change in place."""

    def __init__(self, start: Value, grows: bool = False) -> None:
        self._items = Variable(start, grows)

    @property
    def items(self) -> Value:
        return self._items.get()

    def __getitem__(self, position: Dim) -> Value:
        return item(self.items, position)

    def __setitem__(self, position: Dim, element: Operand) -> None:
        """A position outside the vector is skipped."""
        items, element = core.as_values(self.items, element)
        self._items.set(core.scatter(items, core.as_values(position), element))


class Growing(Buffer):
    """A vector that is appended to. It starts with `room` for so many elements."""

    def __init__(self, dtype: DType, room: Dim = 0) -> None:
        super().__init__(core.zeros([room + 16], dtype), grows=True)
        self._used = Locals(size=0)

    @property
    def size(self) -> Value:
        return self._used.size

    def append(self, element: Operand) -> None:
        size = self.size
        with when(size >= self.items.shape[0]):
            self._items.set(core.pad(self.items, [0], [2 * size]))
        items, element = core.as_values(self.items, element)
        self._items.set(core.update(items, core.expand_dims(element, 0), [size]))
        self._used.size = size + 1

    def truncate(self, size: Dim) -> None:
        self._used.size = size

    def finish(self) -> Value:
        return core.slice_axis(self.items, 0, 0, self.size)


def map_each(function: Callable[..., Value], dtype: DType, x: Value, *others: Value) -> Value:
    """Apply a function of scalars, which may loop, to tensors of one shape."""
    results, flat = Buffer(core.zeros([core.product(x.shape)], dtype)), list(map(core.flatten, others))
    with each(x) as (index, element):
        results[index] = function(element, *(item(other, index) for other in flat))
    return core.reshape(results.items, x.shape)


def as_index(x: Value) -> Value:
    return core.convert(x, dtypes.int64)
