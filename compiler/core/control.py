"""Branches and loops, built from Python functions. Their results' types are what all paths have in common."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeAlias

import numpy as np

from tflower.compiler.core import primitives as p
from tflower.compiler.core.checks import Condition, escape, require
from tflower.compiler.core.emission import constant
from tflower.compiler.core.movement import zeros
from tflower.compiler.core.sizes import known, scalar
from tflower.compiler.core.state import box, in_scope, join_shapes, list_new, watching_lists
from tflower.compiler.ir.builder import building, current
from tflower.compiler.ir.nodes import IF, WHILE, Block, Dim, Type, Value
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import InvalidArgumentError, OpError

Body: TypeAlias = Callable[..., Sequence[Value]]


def _trace(body: Body, params: Sequence[Value] = ()) -> tuple[Block, OpError | None]:
    """A mistake in a region is only an error if the region runs, so the block is made to end in it."""
    block = Block(list(params))
    with building(block, nested=True) as builder:
        try:
            block.results = list(body(*params))
        except InvalidArgumentError as error:
            builder.node = error.node or builder.node
            builder.create(p.CHECK, [constant(False)], (), {"message": escape(error.message), "code": error.error_code})
            return block, error
    return block, None


def _join(a: Type, b: Type) -> Type:
    require(a.dtype is b.dtype, "One path gives {} where another gives {}", a.dtype.name, b.dtype.name)
    return Type(a.dtype, in_scope(join_shapes(a.shape, b.shape)))


def _fit(values: Sequence[Value], types: Sequence[Type]) -> list[Value]:
    return [box(value) if type.shape is None else value for value, type in zip(values, types)]


def _stand_in(like: Value) -> Value:
    """A value for a region to yield after it has failed."""
    if like.contents:
        return list_new(0, like.contents)
    shape = in_scope(like.type.shape)
    value = zeros([0 if dim is None else dim for dim in shape or ()], like.dtype)
    return box(value) if shape is None else value


@cache
def _nothing(dtype: DType) -> Array:
    return np.empty(0, dtype.numpy)


def absent(dtype: DType) -> Value:
    """What a branch yields for a result that only the other one has. It takes on the type of that result."""
    return constant(_nothing(dtype), dtype)


def _fill_absent(block: Block, other: Block) -> None:
    with building(block, nested=True):
        pairs = zip(block.results, other.results)
        block.results = [_stand_in(like) if value.known is _nothing(value.dtype) else value for value, like in pairs]


def cond(condition: Condition, if_true: Body, if_false: Body) -> list[Value]:
    """Only the taken function runs. A condition that is known by now leaves no branch."""
    decided = known(condition) if isinstance(condition, Value) else condition
    if decided is not None:
        return list(if_true() if decided else if_false())
    assert isinstance(condition, Value)
    (first, first_error), (second, second_error) = _trace(if_true), _trace(if_false)
    if first_error and second_error:
        raise first_error
    if first_error or second_error:
        failed, other = (first, second) if first_error else (second, first)
        with building(failed, nested=True):
            failed.results = [_stand_in(value) for value in other.results]
    require(len(first.results) == len(second.results), "The branches give different numbers of results")
    _fill_absent(first, second)
    _fill_absent(second, first)
    types = [_join(a.type, b.type) for a, b in zip(first.results, second.results)]
    for block in (first, second):
        with building(block, nested=True):
            block.results = _fit(block.results, types)
    op = current().create(IF, [condition], types, regions=(first, second))
    for result, a, b in zip(op.results, first.results, second.results):
        result.bind_unknown_dims()
        result.contents = a.contents or b.contents
        if a.contents and b.contents:
            a.contents.absorb(b.contents)
    return [a if a is b else result for result, a, b in zip(op.results, first.results, second.results)]


def when(condition: Condition, action: Callable[[], object]) -> None:
    """Run `action`, for its effects, if the condition holds."""

    def act() -> list[Value]:
        action()
        return []

    cond(condition, act, list)


def while_loop(condition: Callable[..., Value], body: Body, start: Sequence[Value]) -> list[Value]:
    """Both functions take the state. The body is traced again until the state's types stop widening."""
    types = [value.type for value in start]

    def state() -> list[Value]:
        params = [Value(type).bind_unknown_dims() for type in types]
        for param, value in zip(params, start):
            param.contents = value.contents
        return params

    while True:
        with watching_lists() as watch:
            test, test_error = _trace(lambda *values: [condition(*values)], state())
            if test_error:
                raise test_error
            step, step_error = _trace(body, state())
            if step_error:
                step.results = list(step.params)
            require(len(step.results) == len(start), "A loop of {} values gives {}", len(start), len(step.results))
            for before, after in zip(start, step.results):
                if before.contents and after.contents:
                    before.contents.absorb(after.contents)
        widened = [_join(type, value.type) for type, value in zip(types, step.results)]
        if widened == types and not watch.is_stale:
            break
        types = widened
    with building(step, nested=True):
        step.results = _fit(step.results, types)
    op = current().create(WHILE, _fit(start, types), types, regions=(test, step))
    for result, value in zip(op.results, start):
        result.bind_unknown_dims().contents = value.contents
    return list(op.results)


def for_loop(count: Dim, body: Body, start: Sequence[Value] = ()) -> list[Value]:
    """`body(i, *state)` for each `i` from 0 up to `count`."""
    first = [scalar(0, dtypes.int64), *start]
    return while_loop(lambda i, *_: i < count, lambda i, *state: [i + 1, *body(i, *state)], first)[1:]
