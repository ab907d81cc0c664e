"""What each primitive demands of the types and the sizes of its operands and its result.

A rule on sizes is checked where they are numbers. Where they wait for run time, it is up to a `check` before the op.
"""

import math
import string
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import Dim, Kind, Op, Shape, Trait, Type, Value
from tflower.compiler.ir.verifier import expect
from tflower.runtime import dtypes

Rule: TypeAlias = Callable[..., None]
"""Takes the op, its operands, and by keyword the attributes that it must have."""

TYPE_RULES: dict[Kind, Rule] = {}
BOUNDS_RULES: dict[Kind, Rule] = {}

TRUTH = Type(dtypes.bool_, ())


def _rule(table: dict[Kind, Rule], *kinds: Kind) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        table.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def _is_open(value: Value) -> bool:
    return value.is_box or None in value.shape


def elementwise_type(kind: Kind, operands: Sequence[Value]) -> Type:
    """The dtype of a conversion is not implied, and is left as it was."""
    dtype = operands[-1].dtype
    if kind in p.COMPARISONS:
        dtype = dtypes.bool_
    elif kind is p.COMPLEX:
        dtype = dtypes.complex64 if dtype.size == 4 else dtypes.complex128
    elif kind in (p.REAL, p.IMAG):
        dtype = dtype.real_dtype
    elif kind in p.ON_STRINGS:
        dtype = {p.STRING_COMPARE: dtypes.int32, p.SUBSTRING: dtypes.string}.get(kind, dtypes.int64)
    shapes = {operand.type.shape for operand in operands}
    return Type(dtype, shapes.pop() if len(shapes) == 1 or not any(map(_is_open, operands)) else None)


@_rule(TYPE_RULES, *(kind for kind in p.PRIMITIVES.values() if kind.traits & Trait.ELEMENTWISE))
def _elementwise(op: Op, *operands: Value) -> None:
    x, result = operands[-1], op.result
    for other in operands[1 if op.kind in (p.SELECT, p.STRING_WORD, p.SUBSTRING) else 0 : -1]:
        expect(other.dtype is x.dtype, "The operands must have one dtype, but are {} and {}", other, x)
    if op.kind is p.SELECT:
        expect(op.operand.dtype.is_bool, "The condition must be bool, not {}", op.operand)
    expect(op.kind is not p.PHILOX or x.dtype is dtypes.uint64, "philox takes u64, not {}", x)
    if op.kind in p.ON_STRINGS:
        last = dtypes.int64 if op.kind in (p.STRING_WORD, p.SUBSTRING) else dtypes.string
        expect(
            op.operand.dtype is dtypes.string and x.dtype is last, "{} cannot take {} and {}", op.kind, op.operand, x
        )
    if op.kind is p.STRING_WORD:
        expect(result.dtype.is_unsigned, "A word is an unsigned integer, not {}", result)
    elif op.kind is p.CONVERT:
        expect(result.dtype.kind in p.CONVERT.kinds, "convert cannot give {}", result)
    elif op.kind is p.BITCAST:
        expect(result.dtype.kind in p.BITCAST.kinds and result.dtype.size == x.dtype.size, "{} is no {}", x, result)
    else:
        expect(op.kind is not p.COMPLEX or x.dtype.size >= 4, "The parts of a complex number are f32 or f64")
        dtype = elementwise_type(op.kind, operands).dtype
        expect(result.dtype is dtype, "The result must be {}, not {}", dtype.short, result.dtype.short)
    for operand in () if _is_open(result) else operands:
        expect(operand.type.shape == result.shape, "{} must have the shape of {}: broadcast it", operand, result)


@_rule(TYPE_RULES, p.TO_STRING)
def _to_string(op: Op, x: Value) -> None:
    expect(x.dtype.kind != "O" or x.dtype is dtypes.string, "{} has no bytes", x)


@_rule(TYPE_RULES, p.FROM_STRING)
def _from_string(op: Op, string: Value) -> None:
    expect(string.type == (dtypes.string, ()), "Expected one string, but got {}", string)
    expect(op.result.dtype.kind in "iuf", "Bytes cannot be read as {}", op.result)


def _gives(op: Op, shape: Iterable[Dim] | None = None, like: Value | None = None) -> None:
    """The result has the dtype of the first operand, and this shape."""
    dtype = (op.operand if like is None else like).dtype
    wanted = Type(dtype, op.result.shape if shape is None else tuple(shape))
    expect(op.result.type == wanted, "The result must be {}, not {}", wanted, op.result)


def _keeps_rank(op: Op, *others: Value) -> None:
    _gives(op)
    for value in (op.result, *others):
        fits = value.rank == op.operand.rank and value.dtype is op.operand.dtype
        expect(fits, "{} must have the dtype and rank of {}", value, op.operand)


def _has_axes(x: Value, *axes: int) -> None:
    expect(all(0 <= axis < x.rank for axis in axes), "{} does not have the axes {}", x, list(axes))
    expect(list(axes) == sorted(set(axes)), "The axes {} must ascend", list(axes))


def _has_combiner(x: Value, combiner: str) -> None:
    expect(combiner in p.COMBINERS, "The combiner must be one of {}, not '{}'", ", ".join(p.COMBINERS), combiner)
    expect(x.dtype.kind in p.COMBINERS[combiner].kinds, "The {} of {} is not defined", combiner, x)


def _positions_shape(x: Value, positions: Sequence[Value], axis: int) -> Shape:
    expect(positions and 0 <= axis <= x.rank - len(positions), "The positions must index some axes of {}", x)
    for position in positions:
        fits = position.dtype.is_integer and position.shape == positions[0].shape
        expect(fits, "The positions must be integers of one shape, but one is {}", position)
    return (*x.shape[:axis], *positions[0].shape, *x.shape[axis + len(positions) :])


def _numbers(*dims: Dim) -> list[int]:
    """The values of all of these, or nothing if one waits for run time."""
    known = [dim if isinstance(dim, int) else dim.known for dim in dims]
    return [] if any(size is None for size in known) else [int(size) for size in known if size is not None]


@_rule(TYPE_RULES, p.IOTA)
def _iota(op: Op, *, axis: int) -> None:
    expect(op.result.dtype.is_integer, "iota gives integers, not {}", op.result)
    _has_axes(op.result, axis)


@_rule(TYPE_RULES, p.RESHAPE)
def _reshape(op: Op, x: Value) -> None:
    _gives(op)


@_rule(BOUNDS_RULES, p.RESHAPE)
def _reshape_keeps_size(op: Op, x: Value) -> None:
    if sizes := _numbers(*x.shape, *op.result.shape):
        fits = math.prod(sizes[: x.rank]) == math.prod(sizes[x.rank :])
        expect(fits, "{} and {} have different numbers of elements", x, op.result)


@_rule(TYPE_RULES, p.BROADCAST)
def _broadcast(op: Op, x: Value, *, axes: Sequence[int]) -> None:
    _gives(op)
    _has_axes(op.result, *axes)
    expect(len(axes) == x.rank, "Each axis of {} needs a place in 'axes'", x)


@_rule(BOUNDS_RULES, p.BROADCAST)
def _broadcast_fits(op: Op, x: Value, *, axes: Sequence[int]) -> None:
    for size, axis in zip(x.shape, axes):
        sizes = _numbers(size, op.result.shape[axis])
        expect(not sizes or sizes[0] in (1, sizes[1]), "{} cannot be stretched to {}", x, op.result)


@_rule(TYPE_RULES, p.TRANSPOSE)
def _transpose(op: Op, x: Value, *, order: Sequence[int]) -> None:
    expect(sorted(order) == list(range(x.rank)), "{} is not an order of the axes of {}", list(order), x)
    _gives(op, (x.shape[axis] for axis in order))


@_rule(TYPE_RULES, p.SLICE)
def _slice(op: Op, x: Value) -> None:
    _keeps_rank(op)


@_rule(BOUNDS_RULES, p.SLICE)
def _slice_is_inside(op: Op, x: Value) -> None:
    cuts = () if 0 in op.result.shape else zip(x.shape, op.result.shape, op.indices, op.indices[x.rank :])
    for axis, cut in enumerate(cuts):
        if numbers := _numbers(*cut):
            size, count, start, step = numbers
            expect(step != 0, "The step along axis {} is 0", axis)
            for end in (start, start + (count - 1) * step) if count > 0 else ():
                expect(0 <= end < size, "Position {} of axis {} is outside {}", end, axis, x)


@_rule(TYPE_RULES, p.WINDOW)
def _window(op: Op, x: Value, *, axis: int, strides: Sequence[int], dilations: Sequence[int]) -> None:
    count, shape = len(strides), op.result.shape
    expect(len(dilations) == count and min((1, *strides, *dilations)) > 0, "Give a positive dilation for each stride")
    expect(0 <= axis <= x.rank - count, "{} does not have {} axes from axis {} on", x, count, axis)
    expect(len(shape) == x.rank + count, "The result must have {} axes", x.rank + count)
    _gives(op, (*x.shape[:axis], *shape[axis : axis + 2 * count], *x.shape[axis + count :]))


@_rule(BOUNDS_RULES, p.WINDOW)
def _windows_are_inside(op: Op, x: Value, *, axis: int, strides: Sequence[int], dilations: Sequence[int]) -> None:
    shape = op.result.shape
    for at, (stride, dilation) in enumerate(() if 0 in shape else zip(strides, dilations), axis):
        if numbers := _numbers(x.shape[at], shape[at], shape[at + len(strides)]):
            size, count, extent = numbers
            end = (count - 1) * stride + (extent - 1) * dilation
            expect(end < size, "The windows reach position {} of axis {}, which is outside {}", end, at, x)


@_rule(TYPE_RULES, p.PAD)
def _pad(op: Op, x: Value, fill: Value, *, steps: Sequence[int]) -> None:
    _keeps_rank(op)
    expect(fill.type == (x.dtype, ()), "The fill must be a scalar of {}, not {}", x.dtype.short, fill)
    expect(len(steps) == x.rank and min(steps, default=1) > 0, "Give a positive step for each axis of {}", x)


@_rule(TYPE_RULES, p.CONCAT)
def _concat(op: Op, *parts: Value, axis: int) -> None:
    _keeps_rank(op, *parts)
    _has_axes(op.result, axis)
    for part in parts:
        _gives(op, (*part.shape[:axis], op.result.shape[axis], *part.shape[axis + 1 :]))


@_rule(BOUNDS_RULES, p.CONCAT)
def _parts_add_up(op: Op, *parts: Value, axis: int) -> None:
    if sizes := _numbers(*(value.shape[axis] for value in (op.result, *parts))):
        expect(sizes[0] == sum(sizes[1:]), "The parts add up to {} along axis {}", sum(sizes[1:]), axis)


@_rule(TYPE_RULES, p.GATHER)
def _gather(op: Op, x: Value, *positions: Value, axis: int) -> None:
    _gives(op, _positions_shape(x, positions, axis))


@_rule(TYPE_RULES, p.SCATTER)
def _scatter(op: Op, x: Value, *others: Value, combiner: str) -> None:
    wanted = Type(x.dtype, _positions_shape(x, others[1:], 0))
    expect(others[0].type == wanted, "The updates must be {}, not {}", wanted, others[0])
    if combiner != "replace":
        _has_combiner(x, combiner)
    _gives(op, x.shape)


@_rule(TYPE_RULES, p.UPDATE)
def _update(op: Op, x: Value, part: Value) -> None:
    _keeps_rank(op, part)
    _gives(op, x.shape)


@_rule(BOUNDS_RULES, p.UPDATE)
def _update_is_inside(op: Op, x: Value, part: Value) -> None:
    for axis, place in enumerate(() if 0 in part.shape else zip(op.indices, part.shape, x.shape)):
        if numbers := _numbers(*place):
            start, count, size = numbers
            expect(0 <= start <= size - count, "{} at {} on axis {} is outside {}", part, start, axis, x)


@_rule(TYPE_RULES, p.REDUCE)
def _reduce(op: Op, x: Value, *, combiner: str, axes: Sequence[int], block: int = 0) -> None:
    _has_combiner(x, combiner)
    _has_axes(x, *axes)
    shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
    _gives(op, _with_blocks(op, shape, min(axes, default=0), [x.shape[a] for a in axes], block) if block else shape)


def _with_blocks(op: Op, shape: Sequence[Dim], place: int, combined: Sequence[Dim], block: int) -> Shape:
    """`shape` with an axis at `place` for the blocks of the first of the `combined` sizes."""
    expect(block > 0 and combined and op.result.rank == len(shape) + 1, "With a block, the first of the axes stays")
    sizes = _numbers(combined[0], op.result.shape[place])
    expect(not sizes or sizes[1] == -(-sizes[0] // block), "The result must have an element for each block")
    return (*shape[:place], op.result.shape[place], *shape[place:])


@_rule(TYPE_RULES, p.SCAN)
def _scan(op: Op, x: Value, *, combiner: str, axis: int) -> None:
    _has_combiner(x, combiner)
    _has_axes(x, axis)
    _gives(op, x.shape)


@_rule(TYPE_RULES, p.ARGSORT)
def _argsort(op: Op, keys: Value) -> None:
    expect(keys.dtype is dtypes.int64 and keys.rank, "The keys must be rows of i64, not {}", keys)
    _gives(op, keys.shape)


@_rule(TYPE_RULES, p.FFT)
def _fft(op: Op, x: Value) -> None:
    is_split = x.dtype in (dtypes.float32, dtypes.float64) and x.shape[-2:-1] in ((1,), (2,))
    expect(is_split, "The operand must be one or two parts of rows of f32 or f64, not {}", x)
    size, given = x.shape[-1], op.result.shape[-1:]
    halved = (size and size // 2 + 1,) if isinstance(size, int) else given
    _gives(op, (*x.shape[:-2], 2, *(halved if x.shape[-2] == 1 else [size])))


@_rule(TYPE_RULES, p.DOT)
def _dot(
    op: Op,
    a: Value,
    b: Value,
    *,
    batch: int,
    depth: int,
    block: int = 0,
    tile: Sequence[int] = (),
    packed: bool = False,
    pairs: bool = False,
    quads: str = "",
    density: float | None = None,
    masked: int = 0,
    uncached: bool = False,
) -> None:
    is_plain = a.dtype is b.dtype and a.dtype.is_floating and not (block or tile or packed)
    expect(density is None or (is_plain and 0 <= density <= 1), "A density is a share, of a plain product of floats")
    expect(not tile or (len(tile) == 2 and min(tile) > 0), "A tile has a number of rows and of columns")
    expect(not pairs or (a.dtype, b.dtype) == (dtypes.int32, dtypes.int16), "Pairs are held in i32 and in i16")
    expect(quads in ("", "signed", "unsigned", "short"), "Quads are signed, unsigned or short")
    expect(not quads or a.dtype is b.dtype is dtypes.int32, "Quads are held in i32")
    is_widened = pairs or (a.dtype, b.dtype) == (dtypes.float32, dtypes.bfloat16)
    expect(
        min(batch, depth) >= 0 and (a.dtype is b.dtype or is_widened), "Give operands of one dtype, and counts of axes"
    )
    right = _unpacked(b, batch, op.result) if packed else b.shape
    fits = batch + depth <= a.rank and (*a.shape[:batch], *a.shape[a.rank - depth :]) == right[: batch + depth]
    expect(fits, "{} and {} do not share {} batch and {} depth axes", a, b, batch, depth)
    if masked:
        is_simple = a.dtype is dtypes.float32 and depth and not (batch or block) and density is None
        expect(is_simple and bool(tile) == packed, "A masked product is of float32, and is packed if it is tiled")
        steps = a.shape[-1]
        is_even = isinstance(steps, int) and 1 < masked <= 64 and steps % masked == 0
        expect(is_even, "A mask has 2 to 64 steps, which divide the last axis")
    shape = [*a.shape[: a.rank - depth], *right[batch + depth :]]
    _gives(op, _with_blocks(op, shape, 0, right[batch:][:depth], block) if block else shape)


def _unpacked(panels: Value, batch: int, like: Value) -> Shape:
    """The shape that `panels` were packed from, given a value that has its columns."""
    expect(0 <= batch <= panels.rank - 2 and like.rank, "{} is not in panels", panels)
    if sizes := _numbers(panels.shape[batch], panels.shape[-1], like.shape[-1]):
        count, width, columns = sizes
        expect(width > 0 and count == -(-columns // width), "{} does not have the panels for {}", panels, like)
    return (*panels.shape[:batch], *panels.shape[batch + 1 : -1], like.shape[-1])


@_rule(TYPE_RULES, p.PACK)
def _pack(op: Op, x: Value, *, batch: int) -> None:
    _gives(op)
    expect(_unpacked(op.result, batch, x) == x.shape, "{} is not {} in panels", op.result, x)


@_rule(TYPE_RULES, p.STORE)
def _stage(op: Op, x: Value) -> None:
    _gives(op, x.shape)


def _is_template(message: str, fields: int) -> None:
    try:
        found = [parts[1:] for parts in string.Formatter().parse(message) if parts[1] is not None]
    except ValueError:
        found = None
    expect(found == [("", "", None)] * fields, "The message needs a {{}} for each index, and its other braces doubled")


@_rule(TYPE_RULES, p.CHECK)
def _check_condition(op: Op, condition: Value, *, message: str, code: int) -> None:
    expect(condition.type == TRUTH, "The condition must be a bool[], not {}", condition)
    expect(0 < code < 256, "{} is not the code of an error", code)
    _is_template(message, len(op.indices))


@_rule(TYPE_RULES, p.BOX, p.UNBOX)
def _box(op: Op, x: Value) -> None:
    boxed, plain = (op.result, x) if op.kind is p.BOX else (x, op.result)
    expect(boxed.is_box and not plain.is_box, "{} cannot turn {} into {}", op.kind, x, op.result)
    expect(x.dtype is op.result.dtype, "{} keeps the dtype", op.kind)


@_rule(TYPE_RULES, *p.CALLBACKS)
def _callback(op: Op, *operands: Value, token: str) -> None:
    """Its further attributes, and its types, are the business of the function that is bound."""


@_rule(TYPE_RULES, p.VARIABLE)
def _variable(op: Op, *, name: str) -> None:
    """A name is all it takes."""


@_rule(TYPE_RULES, p.LIST_COPY, p.LIST_SIZE, p.LIST_RESIZE, p.LIST_HAS, p.LIST_SET, p.LIST_LOCK, p.LIST_UNLOCK)
def _list(op: Op, handle: Value, *others: Value) -> None:
    expect(handle.dtype is dtypes.variant and not handle.type.shape, "A list is a variant[], not {}", handle)


@_rule(TYPE_RULES, p.LIST_GET)
def _list_get(op: Op, handle: Value, *, message: str, code: int) -> None:
    _list(op, handle)
    expect(0 < code < 256, "{} is not the code of an error", code)
    _is_template(message, 0)


@_rule(BOUNDS_RULES, p.LIST_NEW, p.LIST_RESIZE)
def _list_size_is_natural(op: Op, *operands: Value) -> None:
    expect(min(_numbers(*op.indices), default=0) >= 0, "The size of a list must not be negative")
