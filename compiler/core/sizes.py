"""Small integer tensors, element by element: how a `Shape` that was sliced and packed becomes a shape again."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from tflower.compiler.core import elementwise as e
from tflower.compiler.core import movement as m
from tflower.compiler.core import primitives as p
from tflower.compiler.core.emission import as_dim, constant
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Dim, Op, Value
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType
from tflower.runtime.errors import InvalidArgumentError, ResourceExhaustedError

_LARGEST = 256
_DEEPEST = 48
_MOST_LISTED = 1 << 16
"""Elements of an operand that a lowering takes one by one."""
_MOVES = (p.RESHAPE, p.BROADCAST, p.TRANSPOSE, p.SLICE, p.CONCAT, p.PAD, p.UPDATE)
_ARITHMETIC = (p.ADD, p.SUBTRACT, p.MULTIPLY, p.DIVIDE, p.REMAINDER, p.MINIMUM, p.MAXIMUM, p.NEGATE, p.ABS)
_LOGIC = (*p.COMPARISONS, p.AND, p.OR, p.NOT)


class NeedsConstant(Exception):
    """A lowering must know `value` now. Whoever can may try again with it fixed."""

    def __init__(self, value: Value, what: str) -> None:
        super().__init__(f"{what} must be known when the graph is compiled")
        self.value = value


def vector(sizes: Sequence[Dim], dtype: DType = dtypes.int64) -> Value:
    """Sizes as a tensor of rank 1."""
    sizes = [as_dim(size) for size in sizes]
    if all(isinstance(size, int) for size in sizes):
        return constant(np.array(sizes, np.int64).astype(dtype.numpy), dtype)
    return m.stack([scalar(size, dtype) for size in sizes])


def scalar(size: Dim, dtype: DType = dtypes.int64) -> Value:
    """A size as a tensor of rank 0, of any numeric dtype."""
    return e.convert(size, dtype) if isinstance(size, Value) else constant(size, dtype)


def dims(x: Value) -> list[Dim]:
    """The elements of an integer tensor, flattened, each a number where it is known."""
    if not x.dtype.is_integer:
        raise InvalidArgumentError(f"Expected integers, but got {x.dtype.name}")
    if x.static_size is None:
        raise NeedsConstant(next(size for size in x.shape if isinstance(size, Value)), "The length of a shape")
    _require_listable(x, "A shape")
    return [as_dim(element) for element in _elements(x, _DEEPEST).flat]


def dim(x: Value) -> Dim:
    """The one element of an integer tensor."""
    elements = dims(x)
    if len(elements) != 1:
        raise InvalidArgumentError(f"Expected a scalar, but got shape {list(x.shape)}")
    return elements[0]


def known(x: Value) -> Array | None:
    """The elements of `x`, if they do not wait for run time."""
    if x.known is None and _is_tracked(x):
        elements = _elements(x, _DEEPEST)
        if not any(isinstance(element, Value) for element in elements.flat):
            return elements.astype(x.dtype.numpy)
    return x.known


def static(x: Value, what: str) -> Array:
    """The elements of an operand, such as an axis, that decides the form of the code."""
    _require_listable(x, what)
    elements = known(x)
    if elements is None:
        raise NeedsConstant(x, what)
    return elements


def static_ints(x: Value, what: str) -> list[int]:
    return [int(element) for element in static(x, what).flat]


def static_int(x: Value, what: str) -> int:
    elements = static_ints(x, what)
    if len(elements) != 1:
        raise InvalidArgumentError(f"{what} must be a scalar, but has shape {list(x.shape)}")
    return elements[0]


def _require_listable(x: Value, what: str) -> None:
    if (x.static_size or 0) > _MOST_LISTED:
        raise ResourceExhaustedError(f"{what} may have {_MOST_LISTED:,} elements, not {x.static_size:,}")


def _is_tracked(x: Value) -> bool:
    size = x.static_size
    return x.dtype in (dtypes.int32, dtypes.int64, dtypes.bool_) and size is not None and size <= _LARGEST


def _elements(x: Value, depth: int) -> Array:
    """An object array of Python numbers and scalar values: i64 for integers, whatever their width."""
    if x.known is not None:
        return x.known.astype(object)
    if x.is_size:
        return _array([x]).reshape(())
    found: Array | None = current().recall((_elements, x))
    if found is None:
        if depth and x.op and x.binder is None and all(map(_is_tracked, (x, *x.op.operands))):
            found = _derive(x.op, depth - 1)
        if found is None:
            found = _array([_extract(x, position) for position in range(x.static_size or 0)]).reshape(
                cast(list[int], x.shape)
            )
        x.is_size = not x.rank and found.item() is x
        current().remember((_elements, x), found)
    return found


def _extract(x: Value, position: int) -> Value:
    element = m.pick(m.flatten(x), position) if x.rank else x
    return element if x.dtype.is_bool else e.convert(element, dtypes.int64)


def _array(elements: Sequence[object]) -> Array:
    array = np.empty(len(elements), object)
    for position, element in enumerate(elements):
        settled = element.known if isinstance(element, Value) else None
        array[position] = element if settled is None else settled.item()
    return array


def _derive(op: Op, depth: int) -> Array | None:
    kind, attrs = op.kind, op.attrs
    followed = (*_MOVES, *_ARITHMETIC, *_LOGIC, p.GATHER, p.REDUCE, p.SELECT, p.CONVERT)
    if kind not in followed or "block" in attrs or not all(isinstance(index, int) for index in op.indices):
        return None
    assert isinstance(kind, p.Primitive) and kind.evaluate
    operands = [_elements(operand, depth) for operand in op.operands]
    if _is_size_arithmetic(op, operands):
        return _array(op.results).reshape(())
    site = p.Site.of(op)
    if kind is p.GATHER and any(isinstance(at, Value) for positions in operands[1:] for at in positions.flat):
        return None
    if kind is p.GATHER and not operands[0].size:  # Its filling for an object array is a string.
        return None
    if kind in (*_MOVES, p.GATHER):
        return np.asarray(kind.evaluate(site, *operands, **attrs), object)
    if kind is p.REDUCE:
        rows = np.moveaxis(operands[0], attrs["axes"], range(-len(attrs["axes"]), 0))
        results = [_combine(op, list(rows[place].flat)) for place in np.ndindex(site.shape)]
    else:
        results = [_compute(op, *elements) for elements in zip(*(operand.flat for operand in operands))]
    return _array(results).reshape(site.shape)


def _is_size_arithmetic(op: Op, elements: Sequence[Array]) -> bool:
    """Whether to derive the op would only make it again. A chain of such copies would double at each link."""
    if op.result.rank or op.result.dtype is dtypes.int32 or op.kind not in (*_ARITHMETIC, *_LOGIC, p.SELECT):
        return False
    are_own = [found.item() is x for x, found in zip(op.operands, elements) if x.known is None]
    return bool(are_own) and all(are_own) and not (op.kind in p.COMPARISONS and op.operands[0] is op.operands[1])


def _compute(op: Op, *elements: Dim) -> Dim:
    if op.kind is p.CONVERT:
        return e.select(elements[0], 1, 0) if op.operand.dtype.is_bool else elements[0]  # type: ignore[arg-type]
    if op.kind is p.SELECT:
        return e.select(*elements)  # type: ignore[arg-type]
    assert isinstance(op.kind, p.Primitive)
    if op.kind in (p.EQUAL, p.NOT_EQUAL) and elements[0] is elements[1]:
        return op.kind is p.EQUAL
    return e.apply(op.kind, *elements)


def _combine(op: Op, elements: list[Dim]) -> Dim:
    combiner = op.attrs["combiner"]
    if combiner == "product":
        return m.product(elements)
    total: Dim = elements[0] if elements else p.identity(combiner, op.result.dtype)
    for element in elements[1:]:
        total = e.apply(p.COMBINERS[combiner], total, element)
    return total
