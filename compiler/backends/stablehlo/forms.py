"""The StableHLO form of each op that `legalize` leaves."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tflower.compiler.backends.stablehlo.windows import CONVOLUTION, REDUCE_WINDOW
from tflower.compiler.backends.stablehlo.writer import (
    Tensor,
    Writer,
    array,
    dense,
    names,
    parameters,
    properties,
    signature,
    symbol,
)
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import CONSTANT, Dim, Kind, Op, Type, Value
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

Form = Callable[..., Tensor | Sequence[Tensor]]
"""Takes the writer, the op, its operands as tensors, and its attributes."""
FORMS: dict[Kind, Form] = {}

_SAME_NAME = "add subtract multiply divide remainder power atan2 minimum maximum floor ceil sqrt log logistic tanh tan"
_ELEMENTWISE: dict[Kind, str] = {
    **{p.PRIMITIVES[name]: name for name in f"{_SAME_NAME} negate abs and or xor not shift_left".split()},
    p.ROUND: "round_nearest_even",
    p.EXP: "exponential",
    p.EXPM1: "exponential_minus_one",
    p.LOG1P: "log_plus_one",
    p.SIN: "sine",
    p.COS: "cosine",
    p.POPCOUNT: "popcnt",
}
_CHANGING_TYPE: dict[Kind, str] = {kind: kind.name for kind in (p.SELECT, p.REAL, p.IMAG, p.COMPLEX, p.CONVERT)}
_CHANGING_TYPE[p.BITCAST] = "bitcast_convert"
_COMPARISONS: dict[Kind, str] = {p.EQUAL: "EQ", p.NOT_EQUAL: "NE", p.LESS: "LT", p.LESS_EQUAL: "LE"}
_CHLO = (p.ERF, p.ERFC, p.LGAMMA, p.ASIN, p.ACOS, p.ATAN, p.SINH, p.COSH, p.ASINH, p.ACOSH, p.ATANH)


def form(*kinds: Kind) -> Callable[[Form], Form]:
    def register(form: Form) -> Form:
        FORMS.update(dict.fromkeys(kinds, form))
        return form

    return register


@form(CONSTANT)
def _constant(w: Writer, op: Op, *, value: Any) -> Tensor:
    return w.constant(value)


@form(p.CALLBACK, p.PURE_CALLBACK)
def _callback(w: Writer, op: Op, *operands: Tensor, token: str, **attrs: Any) -> list[Tensor]:
    results = w.fresh(result.type for result in op.results)
    effect = " {has_side_effect = true}" if op.kind is p.CALLBACK else ""
    w.assign(
        results, f"stablehlo.custom_call {symbol(token)}({names(operands)}){effect} : {signature(operands, results)}"
    )
    return results


@form(*_ELEMENTWISE, p.SHIFT_RIGHT)
def _elementwise(w: Writer, op: Op, *operands: Tensor) -> Tensor:
    return _apply(w, op.kind, *operands)


def _apply(w: Writer, kind: Kind, *operands: Tensor) -> Tensor:
    type = operands[0].type
    if type.dtype.is_bool and kind in (p.MINIMUM, p.MAXIMUM):
        kind = p.AND if kind is p.MINIMUM else p.OR
    name = _ELEMENTWISE.get(kind) or f"shift_right_{'logical' if type.dtype.is_unsigned else 'arithmetic'}"
    return w.typed(f"stablehlo.{name} {names(operands)}", type)


@form(*_CHANGING_TYPE)
def _changing_type(w: Writer, op: Op, *operands: Tensor) -> Tensor:
    return w.op(_CHANGING_TYPE[op.kind], operands, op.result.type)


@form(*_COMPARISONS)
def _compare(w: Writer, op: Op, *operands: Tensor) -> Tensor:
    return w.formatted(f"stablehlo.compare {_COMPARISONS[op.kind]}, {names(operands)}", operands, op.result.type)


@form(*_CHLO)
def _special_function(w: Writer, op: Op, x: Tensor) -> Tensor:
    return w.formatted(f'"chlo.{op.kind}"({x.name})', [x], x.type)


def _shaped(
    w: Writer, name: str, operands: Sequence[Tensor], dtype: DType, shape: Sequence[Dim], syntax: str = ""
) -> Tensor:
    """These ops have a twin that takes the shape of its result as an operand."""
    type = Type(dtype, tuple(shape))
    if type.is_static and all(operand.type.is_static for operand in operands):
        return w.op(name, operands, type, syntax)
    return w.op(f"dynamic_{name}", [*operands, w.vector(shape)], type, syntax)


@form(p.IOTA)
def _iota(w: Writer, op: Op, *, axis: int) -> Tensor:
    return _positions_along(w, op.result.dtype, op.result.shape, axis)


def _positions_along(w: Writer, dtype: DType, shape: Sequence[Dim], axis: int) -> Tensor:
    type = Type(dtype, tuple(shape))
    if type.is_static:
        return w.typed(f"stablehlo.iota dim = {axis}", type)
    return _shaped(w, "iota", [], dtype, shape, f", dim = {axis}")


@form(p.RESHAPE)
def _reshape(w: Writer, op: Op, x: Tensor) -> Tensor:
    return _shaped(w, "reshape", [x], x.type.dtype, op.result.shape)


@form(p.BROADCAST)
def _broadcast(w: Writer, op: Op, x: Tensor, *, axes: Sequence[int]) -> Tensor:
    return _shaped(w, "broadcast_in_dim", [x], x.type.dtype, op.result.shape, f", dims = {list(axes)}")


@form(p.TRANSPOSE)
def _transpose(w: Writer, op: Op, x: Tensor, *, order: Sequence[int]) -> Tensor:
    return w.op("transpose", [x], op.result.type, f", dims = {list(order)}")


@form(p.SLICE)
def _slice(w: Writer, op: Op, x: Tensor) -> Tensor:
    type, shape = op.result.type, op.result.shape
    starts, steps = op.indices[: len(shape)], op.indices[len(shape) :]
    if -1 in steps:
        return w.typed(f"stablehlo.reverse {x.name}, dims = {[a for a, step in enumerate(steps) if step == -1]}", type)
    if not type.is_static:
        first = w.vector(starts)
        ends = _apply(w, p.ADD, first, w.vector(shape))
        return w.op("real_dynamic_slice", [x, first, ends, w.vector(steps)], type)
    if any(isinstance(start, Value) for start in starts):
        return w.op("dynamic_slice", [x, *map(w.scalar, starts)], type, f", sizes = {list(shape)}")
    cuts = (
        f"{at}:{at + (count - 1) * step + 1}:{step}".removesuffix(":1") for at, count, step in zip(starts, shape, steps)
    )
    return w.op("slice", [x], type, f" [{', '.join(cuts)}]")


@form(p.PAD)
def _pad(w: Writer, op: Op, x: Tensor, fill: Tensor, *, steps: Sequence[int]) -> Tensor:
    places = zip(op.operand.shape, op.result.shape, op.indices, steps)
    high = [
        0 if isinstance(size, Value) else wanted - start - (size - 1) * step - 1 for size, wanted, start, step in places
    ]
    syntax = f", low = {list(op.indices)}, high = {high}, interior = {[step - 1 for step in steps]}"
    return w.op("pad", [x, fill], op.result.type, syntax)


@form(p.CONCAT)
def _concat(w: Writer, op: Op, *parts: Tensor, axis: int) -> Tensor:
    return w.op("concatenate", parts, op.result.type, f", dim = {axis}")


@form(p.UPDATE)
def _update(w: Writer, op: Op, x: Tensor, part: Tensor) -> Tensor:
    return w.op("dynamic_update_slice", [x, part, *map(w.scalar, op.indices)], x.type)


def _index_vectors(w: Writer, positions: Sequence[Value], sizes: Sequence[Dim] = ()) -> Tensor:
    """The positions as i64, side by side along a last axis. They are clamped to `sizes`, which IREE would not do."""
    shape = positions[0].shape
    wide = [w.cast(w[position], Type(dtypes.int64, shape)) for position in positions]
    for at, size in enumerate(sizes):
        last = w.scalar(size - 1) if isinstance(size, int) else _apply(w, p.SUBTRACT, w[size], w.scalar(1))
        wide[at] = w.op("clamp", [w.scalar(0), wide[at], last], wide[at].type)
    columns = [_shaped(w, "reshape", [column], dtypes.int64, (*shape, 1)) for column in wide]
    joined = Type(dtypes.int64, (*shape, len(columns)))
    return w.op("concatenate", columns, joined, f", dim = {len(shape)}") if len(columns) > 1 else columns[0]


def _dimension_numbers(name: str, rank: int, **axes: Sequence[int]) -> str:
    listed = "".join(f"{key} = {list(value)}, " for key, value in axes.items() if value)
    return f"#stablehlo.{name}<{listed}index_vector_dim = {rank}>"


@form(p.GATHER)
def _gather(w: Writer, op: Op, x: Tensor, *positions: Tensor, axis: int) -> Tensor:
    indexed, rank = range(axis, axis + len(positions)), op.operands[1].rank
    offsets = [*range(axis), *range(axis + rank, op.result.rank)]
    numbers = _dimension_numbers(
        "gather", rank, offset_dims=offsets, collapsed_slice_dims=indexed, start_index_map=indexed
    )
    sizes = [1 if at in indexed else size for at, size in enumerate(op.operand.shape)]
    operands = [x, _index_vectors(w, op.operands[1:], op.operand.shape[axis : indexed.stop])]
    if any(isinstance(size, Value) for size in sizes):
        return w.generic("dynamic_gather", [*operands, w.vector(sizes)], op.result.type, dimension_numbers=numbers)
    return w.generic("gather", operands, op.result.type, dimension_numbers=numbers, slice_sizes=array(sizes))


def _with_body(
    w: Writer,
    name: str,
    operands: Sequence[Tensor],
    types: Sequence[Type],
    body: Callable[..., Tensor],
    **attrs: object,
) -> list[Tensor]:
    """An op whose region takes two scalars for each result."""
    results = w.fresh(types)
    w.assign(results, f'"stablehlo.{name}"({names(operands)}){properties(attrs)} ({{', located=False)
    params = w.fresh((Type(type.dtype, ()) for type in types for _ in range(2)), "%element")
    w.line(f"^bb0({parameters(params)}):")
    with w.indented():
        w.terminator("stablehlo.return", [body(*params)])
    w.line(f"}}) : {signature(operands, results)}", located=True)
    return results


def _combine(w: Writer, combiner: str) -> Callable[..., Tensor]:
    return lambda old, new: new if combiner == "replace" else _apply(w, p.COMBINERS[combiner], old, new)


def _identity(w: Writer, combiner: str, x: Tensor) -> Tensor:
    return w.constant(np.array(p.identity(combiner, x.type.dtype), x.type.dtype.numpy))


@form(p.SCATTER)
def _scatter(w: Writer, op: Op, x: Tensor, updates: Tensor, *positions: Tensor, combiner: str) -> list[Tensor]:
    indexed, rank = range(len(positions)), op.operands[2].rank
    rest = range(rank, op.operands[1].rank)
    numbers = _dimension_numbers(
        "scatter", rank, update_window_dims=rest, inserted_window_dims=indexed, scatter_dims_to_operand_dims=indexed
    )
    vectors = _index_vectors(w, op.operands[2:])
    if all(isinstance(size, int) and size <= dtypes.int32.max for size in op.operand.shape[: len(positions)]):
        vectors = w.cast(vectors, vectors.type._replace(dtype=dtypes.int32))  # IREE scatters by 32-bit indices.
    operands = [x, vectors, updates]
    return _with_body(w, "scatter", operands, [x.type], _combine(w, combiner), scatter_dimension_numbers=numbers)


@form(p.REDUCE)
def _reduce(w: Writer, op: Op, x: Tensor, *, combiner: str, axes: Sequence[int], block: int = 0) -> list[Tensor]:
    operands = [x, _identity(w, combiner, x)]
    return _with_body(w, "reduce", operands, [op.result.type], _combine(w, combiner), dimensions=array(axes))


def _pairs(padding: Sequence[tuple[int, int]]) -> str:
    return f"{dense(np.array(padding, np.int64))} : tensor<{len(padding)}x2xi64>"


@form(REDUCE_WINDOW)
def _reduce_window(w: Writer, op: Op, x: Tensor, *, combiner: str, **windows: Any) -> list[Tensor]:
    attrs = {
        "window_dimensions": array(windows["sizes"]),
        "window_strides": array(windows["strides"]),
        "window_dilations": array(windows["dilations"]),
        "padding": _pairs(windows["padding"]),
    }
    operands = [x, _identity(w, combiner, x)]
    return _with_body(w, "reduce_window", operands, [op.result.type], _combine(w, combiner), **attrs)


@form(p.SCAN)
def _scan(w: Writer, op: Op, x: Tensor, *, combiner: str, axis: int) -> Tensor | Sequence[Tensor]:
    """Windows as long as the axis, which is how XLA recognises a scan."""
    sizes = [size if at == axis else 1 for at, size in enumerate(op.result.shape)]
    ones, padding = [1] * len(sizes), [(size - 1, 0) for size in sizes]
    return _reduce_window(w, op, x, combiner=combiner, sizes=sizes, strides=ones, dilations=ones, padding=padding)


@form(p.ARGSORT)
def _argsort(w: Writer, op: Op, keys: Tensor) -> Tensor:
    def is_less(first: Tensor, second: Tensor, *positions: Tensor) -> Tensor:
        return w.formatted(f"stablehlo.compare LT, {names([first, second])}", [first, second], Type(dtypes.bool_, ()))

    axis = op.result.rank - 1
    operands = [keys, _positions_along(w, dtypes.int64, op.result.shape, axis)]
    return _with_body(w, "sort", operands, [keys.type] * 2, is_less, dimension=f"{axis} : i64", is_stable="true")[1]


@form(p.DOT)
def _dot(w: Writer, op: Op, a: Tensor, b: Tensor, *, batch: int, depth: int, **tuning: Any) -> Tensor:
    rank, batches = op.operand.rank, list(range(batch))
    syntax = f", batching_dims = {batches} x {batches}" if batch else ""
    syntax += f", contracting_dims = {list(range(rank - depth, rank))} x {list(range(batch, batch + depth))}"
    return w.op("dot_general", [a, b], op.result.type, syntax)


@form(CONVOLUTION)
def _convolution(w: Writer, op: Op, x: Tensor, filter: Tensor, *, groups: int, **windows: Any) -> Tensor:
    axes = ", ".join(map(str, range(len(windows["strides"]))))
    layout = f"dim_numbers = [b, {axes}, f]x[{axes}, i, o]->[b, {axes}, f]"
    padding = [list(pair) for pair in windows["padding"]]
    window = f"stride = {list(windows['strides'])}, pad = {padding}, rhs_dilate = {list(windows['dilations'])}"
    counts = f"batch_group_count = 1 : i64, feature_group_count = {groups} : i64"
    text = f"stablehlo.convolution({names([x, filter])}) {layout}, window = {{{window}}} {{{counts}}}"
    return w.formatted(text, [x, filter], op.result.type)
