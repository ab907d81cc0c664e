"""Rewrites within the core dialect, for the cases of a primitive that its StableHLO twin lacks or leaves undefined."""

import functools
import math
import operator
from collections.abc import Callable

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.random_words import philox_word
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Dim, Kind, Op, Operand, Value
from tflower.runtime import dtypes

_Rule = Callable[..., Value | None]
_RULES: dict[Kind, _Rule] = {}


def _rule(*kinds: Kind) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def legalize(op: Op) -> Value | None:
    """What replaces an op is legal as it stands."""
    if isinstance(op.kind, p.Primitive) and op.kind.evaluate and op.results and op.result.dtype.kind != "O":
        if 0 in op.result.shape:
            return core.zeros(op.result.shape, op.result.dtype)
        if op.kind not in (p.CONCAT, p.PAD) and any(0 in operand.shape for operand in op.operands):
            return _of_nothing(op)
    return _RULES[op.kind](op, *op.operands, **op.attrs) if op.kind in _RULES else None


def _of_nothing(op: Op) -> Value:
    """A result that has elements, from an operand that has none."""
    if op.kind in (p.UPDATE, p.SCATTER):
        return op.operand
    dtype = op.result.dtype
    return core.full(op.result.shape, p.identity(op.attrs["combiner"], dtype) if op.kind is p.REDUCE else 0, dtype)


@_rule(p.DIVIDE, p.REMAINDER)
def _divisor_is_not_zero(op: Op, x: Value, y: Value) -> Value | None:
    if x.dtype.is_floating or core.uniform_value(y):
        return None
    assert isinstance(op.kind, p.Primitive)
    return core.apply(op.kind, x, core.select(core.equal(y, 0), 1, y))


@_rule(p.SHIFT_LEFT, p.SHIFT_RIGHT)
def _shift_is_in_range(op: Op, x: Value, by: Value) -> Value | None:
    largest, known = 8 * x.dtype.size - 1, core.uniform_value(by)
    assert isinstance(op.kind, p.Primitive)
    return None if known is not None and 0 <= known <= largest else core.apply(op.kind, x, core.clamp(by, 0, largest))


@_rule(p.PHILOX)
def _spell_out_rounds(op: Op, *operands: Value) -> Value:
    word: Value = philox_word(core.select, *operands)
    return word


@_rule(p.MULTIPLY_ADD)
def _multiply_then_add(op: Op, x: Value, y: Value, z: Value) -> Value:
    return x * y + z


@_rule(p.ABS)
def _abs_is_signed(op: Op, x: Value) -> Value | None:
    return x if x.dtype.is_unsigned else None


@_rule(p.BITCAST)
def _bitcast_is_real(op: Op, x: Value) -> Value | None:
    """Only a c64 has the size of a real type."""
    if x.dtype.is_complex == op.result.dtype.is_complex:
        return None
    if x.dtype.is_complex:
        low, high = (core.convert(core.bitcast(f(x), dtypes.uint32), dtypes.uint64) for f in (core.real, core.imag))
        return core.bitcast(low | (high << 32), op.result.dtype)
    bits = core.bitcast(x, dtypes.uint64)
    return core.complex_(*(core.bitcast(core.convert(h, dtypes.uint32), dtypes.float32) for h in (bits, bits >> 32)))


@_rule(p.SLICE)
def _slice(op: Op, x: Value) -> Value | None:
    """StableHLO reverses whole axes, cuts at numbers with a positive step, and cuts at run time with a step of 1."""
    numbers = [n for n in (*x.shape, *op.result.shape, *op.indices) if isinstance(n, int) and n >= 0]
    if len(numbers) == 4 * x.rank and all(map(operator.ge, x.shape, op.result.shape)):
        return None
    for axis, (size, count, start, step) in enumerate(zip(x.shape, op.result.shape, op.indices, op.indices[x.rank :])):
        if isinstance(size, int) and isinstance(count, int) and count > size:
            return core.zeros(op.result.shape, x.dtype)  # It never runs.
        if step != 1 and not (x.type.is_static and all(isinstance(n, int) for n in (count, start, step))):
            x = core.gather(x, [core.iota([count]) * step + start], axis)
        elif isinstance(step, int) and step < 0:
            x = core.slice_axis(core.reverse(x, [axis]), axis, size - 1 - start, count, -step)
        elif step != 1:
            x = core.slice_axis(x, axis, start, count, step)
    steps = op.indices[x.rank :]
    return core.slice_(x, [start if step == 1 else 0 for start, step in zip(op.indices, steps)], op.result.shape)


@_rule(p.PAD)
def _pad(op: Op, x: Value, fill: Value, *, steps: tuple[int, ...]) -> Value:
    """What falls outside is cut off first, and an axis whose padding waits for run time is gathered."""
    starts, kept_steps, shape = [0] * x.rank, [1] * x.rank, op.result.shape
    for axis, (size, wanted, start, step) in enumerate(zip(x.shape, shape, op.indices, steps)):
        if isinstance(size, int) and isinstance(wanted, int) and isinstance(start, int):
            first, end = max(-(start // step), 0), min(-((start - wanted) // step), size)
            if end <= first:
                return core.broadcast(fill, shape)
            x = core.slice_axis(x, axis, first, end - first)
            starts[axis], kept_steps[axis] = start + first * step, step
        elif size == 0:
            return core.broadcast(fill, shape)
        elif (size, start, step) != (wanted, 0, 1):
            offsets = core.iota([wanted]) - start
            inside = (offsets >= 0) & core.equal(core.remainder(offsets, step), 0) & (offsets < size * step)
            x = core.gather(x, [core.divide(offsets, step)], axis)
            x = core.select(core.broadcast(inside, x.shape, [axis]), x, fill)
    return core.pad(x, starts, shape, fill, kept_steps)


@_rule(p.CONCAT)
def _parts_have_elements(op: Op, *parts: Value, axis: int) -> Value | None:
    if all(part.shape[axis] != 0 for part in parts):
        return None
    return core.reshape(core.concat(parts, axis), op.result.shape)


@_rule(p.WINDOW)
def _window_is_a_gather(op: Op, x: Value, *, axis: int, strides: tuple[int, ...], dilations: tuple[int, ...]) -> Value:
    count = len(strides)
    shape = op.result.shape[axis : axis + 2 * count]
    steps = enumerate(zip(strides, dilations))
    positions = [core.iota(shape, at) * stride + core.iota(shape, at + count) * by for at, (stride, by) in steps]
    return core.gather(x, positions, axis) if positions else x


@_rule(p.UPDATE)
def _part_fits(op: Op, x: Value, part: Value) -> Value | None:
    never_runs = any(isinstance(a, int) and isinstance(b, int) and a > b for a, b in zip(part.shape, x.shape))
    return x if never_runs else None


@_rule(p.SCATTER)
def _scatter_is_harmless(op: Op, x: Value, updates: Value, *positions: Value, combiner: str) -> Value:
    """StableHLO does not order the updates to one place, and IREE does not skip those that fall outside.

    So positions are clamped, an update from outside changes nothing, and all that replace one place are equal.
    """
    shape, wide = positions[0].shape, [core.convert(position, dtypes.int64) for position in positions]
    clamped = [core.clamp(position, 0, size - 1) for position, size in zip(wide, x.shape)]
    inside = functools.reduce(core.bitwise_and, map(core.equal, wide, clamped))

    def choose(condition: Value, chosen: Value, other: Operand) -> Value:
        return core.select(core.broadcast(condition, updates.shape, range(len(shape))), chosen, other)

    if combiner != "replace":
        neutral = -0.0 if combiner == "sum" and x.dtype.is_floating else p.identity(combiner, x.dtype)
        return core.scatter(x, clamped, choose(inside, updates, neutral), combiner)
    count = core.product(shape)
    order = core.select(inside, core.reshape(core.iota([count]), shape), -1)
    last = core.gather(core.scatter(core.full(x.shape[: len(wide)], -1, dtypes.int64), clamped, order, "max"), clamped)
    winners = core.gather(core.reshape(updates, [count, *updates.shape[len(shape) :]]), [last])
    return core.scatter(x, clamped, choose(last >= 0, winners, core.gather(x, clamped)))


@_rule(p.REDUCE)
def _blocks_are_an_axis(op: Op, x: Value, *, combiner: str, axes: tuple[int, ...], block: int = 0) -> Value | None:
    if not block:
        return None
    axis, count = axes[0], op.result.shape[axes[0]]
    fill = core.constant(p.identity(combiner, x.dtype), x.dtype)
    x = _legal(core.pad(x, [0] * x.rank, core.replaced(x.shape, axis, count * block), fill))
    return core.reduce(core.reshape(x, core.replaced(x.shape, axis, count, block)), combiner, [a + 1 for a in axes])


@_rule(p.SCAN)
def _scan_by_doubling(op: Op, x: Value, *, combiner: str, axis: int) -> Value | None:
    """A `reduce_window` needs a number for its size. Without one, each round doubles the reach of every element."""
    size: Dim = x.shape[axis]
    if isinstance(size, int):
        return None
    fill = core.constant(p.identity(combiner, x.dtype), x.dtype)

    def double(reach: Value, partial: Value) -> list[Value]:
        earlier = _legal(core.pad(partial, core.replaced([0] * x.rank, axis, reach), x.shape, fill))
        return [reach * 2, core.apply(p.COMBINERS[combiner], earlier, partial)]

    return core.while_loop(lambda reach, _: reach < size, double, [core.constant(1), x])[1]


@_rule(p.FFT)
def _transform_by_matrix(op: Op, x: Value) -> Value:
    """StableHLO's `fft` needs a number for its length. Unlike those of a fast method, these shapes can be refined."""
    size, shape = x.shape[-1], (*x.shape[-2:], *op.result.shape[-2:])
    part, sample, result_part, frequency = (core.iota(shape, axis) for axis in range(4))
    quarters = core.remainder(sample * frequency, size) * 4 + (result_part - part) * size
    turns = core.convert(quarters, dtypes.float64) / core.scalar(size * 4, dtypes.float64)
    cosines = core.sin((0.25 - core.abs_(turns - core.round_(turns))) * math.tau)  # Quarter turns give exact zeros.
    return core.convert(core.dot(core.convert(x, dtypes.float64), cosines, depth=2), x.dtype)


@_rule(p.UNBOX)
def _box_was_opened(op: Op, x: Value) -> Value | None:
    x = boxed.operand if (boxed := x.defined_by(p.BOX)) else x
    if x.is_box or x.rank != op.result.rank:
        return None
    bound = dict(op.result.bound_dims())
    return core.reshape(x, [x.shape[axis] if axis in bound else size for axis, size in enumerate(op.result.shape)])


def _legal(value: Value) -> Value:
    """For a rule that builds an op which may need a rule itself."""
    is_new = current().block.ops[-1:] == [value.op]
    replacement = legalize(value.op) if value.op and is_new else None
    return value if replacement is None else replacement
