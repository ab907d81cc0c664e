"""Arithmetic on sizes that keeps them recognisable: `n * 49 * 64 / 3136` is the very dimension `n`."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.emission import limit_rank
from tflower.compiler.ir.nodes import Dim, Shape, Value
from tflower.runtime import dtypes

_KEEP_SIGN = (p.ADD, p.MULTIPLY, p.DIVIDE, p.MINIMUM, p.SELECT)
_DEEPEST = 5
_MOST_ELEMENTS = 2**61


def is_size(number: Dim, depth: int = _DEEPEST) -> bool:
    """Whether an integer scalar is known not to be negative."""
    if isinstance(number, Value) and number.known is not None:
        number = int(number.known)
    if not isinstance(number, Value):
        return number >= 0
    if number.binder is not None:
        return True
    if number.op is None or not depth:
        return False
    signs = (is_size(operand, depth - 1) for operand in number.op.operands if not operand.dtype.is_bool)
    return any(signs) if number.op.kind is p.MAXIMUM else number.op.kind in _KEEP_SIGN and all(signs)


def is_negative(number: Dim) -> core.Condition:
    return False if is_size(number) else number < 0


def at_least_zero(number: Dim) -> Dim:
    return number if is_size(number) else core.larger(number, 0)


def require_sizes(numbers: Sequence[Dim], what: str) -> None:
    for number in numbers:
        core.require(is_size(number) or number >= 0, "{} must not be negative, but is {}", what, numbers)


def require_addressable(shape: Sequence[Dim]) -> None:
    """Sizes that are data may multiply to more than an i64 holds, and then pass for a small tensor."""
    limit_rank(len(shape))
    if any(isinstance(size, Value) and not is_size(size) for size in shape):
        factors = (core.scalar(core.larger(size, 1), dtypes.float64) for size in shape)
        core.require(reduce(core.multiply, factors) < _MOST_ELEMENTS, "A shape of {} has too many elements", shape)
    else:
        count = math.prod(size or 1 for size in shape if isinstance(size, int))
        core.require(count < _MOST_ELEMENTS, "A shape of {} has too many elements", shape)


def sizes(x: Value, what: str = "The shape") -> Shape:
    """The elements of an operand that holds a shape."""
    core.require(x.rank <= 1, "{} must be a vector, but has shape {}", what, x.shape)
    numbers = core.dims(x)
    require_sizes(numbers, what)
    require_addressable(numbers)
    return tuple(numbers)


def size(x: Value, what: str) -> Dim:
    """The element of an operand that holds one size."""
    number = core.dim(core.refine(x, ()) if x.is_box else x)
    core.require(is_size(number) or number >= 0, "{} must not be negative, but is {}", what, number)
    return number


def pairs(x: Value, count: int, what: str) -> list[tuple[Dim, Dim]]:
    """The rows of an operand that holds two sizes for each of `count` axes."""
    numbers = core.dims(core.conform(x, (count, 2), f"{what} has shape {{}}, but must have shape {{}}"))
    require_sizes(numbers, what)
    for number in numbers:
        require_addressable([number])
    return list(zip(numbers[::2], numbers[1::2]))


def _factors(numbers: Iterable[Dim]) -> tuple[int, list[Value]]:
    """A product, as a number and the run-time values that multiply it."""
    constant, pending = 1, list(numbers)
    values: list[Value] = []
    while pending:
        number = core.as_dim(pending.pop())
        if isinstance(number, int):
            constant *= number
        elif product := number.defined_by(p.MULTIPLY):
            pending += product.operands
        else:
            values.insert(0, number)
    return constant, values


def cancel(above: Iterable[Dim], below: Iterable[Dim]) -> tuple[Dim, Dim]:
    """Two products without the factors that they share."""
    (top, top_values), (bottom, bottom_values) = _factors(above), _factors(below)
    for value in list(bottom_values):
        if value in top_values:
            top_values.remove(value)
            bottom_values.remove(value)
    shared = math.gcd(top, bottom) or 1
    return core.product([*top_values, top // shared]), core.product([*bottom_values, bottom // shared])


def quotient(a: Dim, b: Dim) -> Dim:
    """`a // b` for sizes. Dividing by 0 gives some number."""
    a, b = cancel([a], [b])
    return a // (b or 1) if isinstance(a, int) and isinstance(b, int) else core.as_dim(core.divide(a, b))


def ceil_quotient(a: Dim, b: int) -> Dim:
    return quotient(a + (b - 1), b)


def exact_quotient(a: Dim, b: Dim, what: str) -> Dim:
    result = quotient(a, b)
    core.require(same_product([result, b], [a]), "{}, {}, is not divisible by {}", what, a, b)
    return result


def same_product(a: Sequence[Dim], b: Sequence[Dim]) -> core.Condition:
    return core.same_size(*cancel(a, b)) is True or core.same_size(core.product(a), core.product(b))


def settled(x: Value) -> Value:
    """`x` as a constant if its elements can be traced, so that what is computed from it is known too."""
    elements = x.known if x.is_box else core.known(x)
    return x if elements is None or x.known is not None else core.constant(elements, x.dtype)
