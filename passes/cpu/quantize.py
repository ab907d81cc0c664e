"""Stores large constant weights in fewer bits: those of products, of convolutions and of embeddings.

In 8 bits, each column of a product's weights has a scale of its own. The other operand is quantised as the program
runs, with a scale for each row or image, to as many levels as 16 bits hold and a sum in 32 bits allows. So no sum
saturates, and nearly all the error is the weights'.

    %y = dot %x, %w : f32[8, 64]    ->    %q = <x as i16 levels, two to an element> : i32[8, 16]
                                          %n = dot %q, %levels {pairs = true} : i32[8, 64]
                                          %y = <n times the scales of its row and its column>
"""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.emission import emit
from tflower.compiler.ir.nodes import Module, Op, Value
from tflower.compiler.ir.rewriting import rewrite
from tflower.passes.cpu.weights import FEWEST_NARROWED, constant_behind
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError, NotFoundError
from tflower.runtime.os.spilling import evict

_TOP = 127
"""The highest level of a weight."""
_FEWEST_CHANNELS = 8
_FEWEST_ELEMENTS = {"bfloat16": FEWEST_NARROWED, "int8": 1 << 12}

Watcher = Callable[[Op, Value], None]
"""Is shown an op and its approximation, at the builder's place."""


def is_within(node: str, name: str) -> bool:
    return f"{node}/".startswith(f"{name}/")


def require_nodes(module: Module, names: Sequence[str]) -> tuple[str, ...]:
    """The names, each of which must be a node or a scope of the module."""
    if isinstance(names, str) or not all(isinstance(name, str) for name in names):
        raise InvalidArgumentError(f"The nodes to keep exact must be a list of names, not {names!r}")
    for name in names:
        if not any(is_within(op.node, name) for op in module.walk()):
            raise NotFoundError(f"Cannot keep '{name}' exact: the outputs need no node or scope of that name")
    return tuple(names)


def quantize(module: Module, precision: str, exact_nodes: Collection[str] = (), watch: Watcher | None = None) -> None:
    """An exact node is named whole, or by a scope that it is in. With `watch`, the ops also stay as they are."""

    def replace(op: Op) -> Value | None:
        if op.kind not in (p.DOT, p.GATHER) or any(is_within(op.node, name) for name in exact_nodes):
            return None
        approximation = _approximate(op, precision)
        if watch is None or approximation is None:
            return approximation
        watch(op, approximation)
        return None

    for function in module.functions.values():
        rewrite(function.body, replace)


def _approximate(op: Op, precision: str) -> Value | None:
    is_plain = op.attrs["axis"] == 0 if op.kind is p.GATHER else op.attrs["batch"] == 0 and "tile" not in op.attrs
    weights = constant_behind(op.operands[op.kind is p.DOT]) if is_plain else None
    if weights is None or weights.dtype != np.float32 or weights.size < _FEWEST_ELEMENTS[precision]:
        return None
    if op.result.rank == 0 or weights.ndim < 2 or weights.shape[-1] < _FEWEST_CHANNELS:
        return None
    try:
        if not np.isfinite([weights.min(), weights.max()]).all():
            return None
        return _METHODS[op.kind, precision](op, weights)
    finally:
        evict(weights)


def _product_in_bfloat16(op: Op, weights: Array) -> Value:
    halves = core.constant(weights.astype(dtypes.bfloat16.numpy), dtypes.bfloat16)
    return emit(p.DOT, [op.operand, halves], op.result.dtype, op.result.shape, **op.attrs)


def _rows_in_bfloat16(op: Op, table: Array) -> Value:
    halves = core.constant(table.astype(dtypes.bfloat16.numpy), dtypes.bfloat16)
    return core.convert(core.gather(halves, op.operands[1:]), dtypes.float32)


def _levels(weights: Array, axes: range) -> tuple[Array, Array]:
    """As int8, and the scales, of which each serves all the elements along `axes`."""
    reduce = partial(np.ufunc.reduce, axis=tuple(axes), keepdims=True)
    scales = np.maximum(reduce(np.maximum, weights), -reduce(np.minimum, weights)) / np.float32(_TOP)
    levels = weights / np.where(scales < np.finfo(np.float32).tiny, 1, scales)
    return np.rint(levels, out=levels).astype(np.int8), scales


def _rows_in_int8(op: Op, table: Array) -> Value | None:
    positions = op.operands[1:]
    if len(positions) == table.ndim:
        return None
    levels, scales = (
        core.gather(core.constant(x), positions) for x in _levels(table, range(len(positions), table.ndim))
    )
    return core.convert(levels, dtypes.float32) * scales


def _product_in_int8(op: Op, weights: Array) -> Value | None:
    a, depth = op.operand, op.attrs["depth"]
    window = a.defined_by(p.WINDOW)
    pad = window.operand.defined_by(p.PAD) if window else None
    top = min(dtypes.int16.max, dtypes.int32.max // (_TOP * math.prod(weights.shape[:depth])))
    if not 0 < depth < weights.ndim or weights.shape[depth - 1] < _FEWEST_CHANNELS or top < _TOP:
        return None
    if window is None:
        pairs, row_scales = _input_levels(a, a.rank - depth, top)
    elif window.attrs["axis"] == 1 and depth == len(window.attrs["strides"]) + 1 == window.operand.rank - 1:
        is_plain = pad and core.uniform_value(pad.operands[1]) == 0 and _keeps_ends(pad)
        pairs, row_scales = _input_levels(pad.operand if pad and is_plain else window.operand, 1, top)
        if pad and is_plain:
            pairs = core.pad(pairs, pad.indices, [*pad.result.shape[:-1], pairs.shape[-1]], None, pad.attrs["steps"])
        pairs = emit(p.WINDOW, [pairs], pairs.dtype, [*a.shape[:-1], pairs.shape[-1]], **window.attrs)
    else:
        return None
    levels, column_scales = _levels(weights, range(depth))
    right = core.constant(_paired(levels, depth - 1))
    sums = emit(p.DOT, [pairs, right], dtypes.int32, op.result.shape, **op.attrs, pairs=True)
    scaled = core.convert(sums, dtypes.float32) * core.constant(column_scales.reshape(weights.shape[depth:]))
    return scaled * core.broadcast(row_scales, sums.shape, range(row_scales.rank))


def _keeps_ends(pad: Op) -> bool:
    """Whether it leaves the batch and the channels alone."""
    steps, before, after = pad.attrs["steps"], pad.operand.shape, pad.result.shape
    return all((pad.indices[axis], steps[axis], before[axis]) == (0, 1, after[axis]) for axis in (0, -1))


def _input_levels(x: Value, kept: int, top: int) -> tuple[Value, Value]:
    """Levels up to `top`, with a scale for each place along the first `kept` axes.

    An i32 holds the levels of one channel and of the one that is half the channels further on.
    """
    channels = x.shape[-1]
    assert isinstance(channels, int)
    half, largest = -(-channels // 2), core.maximum(core.reduce(core.abs_(x), "max", range(kept, x.rank)), 1e-30)
    factors = core.broadcast(top / largest, [*x.shape[:-1], half], range(kept))
    x = core.pad(x, [0] * x.rank, [*x.shape[:-1], 2 * half])
    low, high = (core.convert(core.round_(core.slice_axis(x, -1, n, half) * factors), dtypes.int32) for n in (0, half))
    return (low & 0xFFFF) | (high << 16), largest / top


def _paired(levels: Array, axis: int) -> Array:
    """The same pairs of channels along `axis`, each as an i16."""
    odd = [(0, levels.shape[axis] % 2 * (other == axis)) for other in range(levels.ndim)]
    paired: Array = np.ascontiguousarray(np.stack(np.split(np.pad(levels, odd), 2, axis), -1)).view(np.int16)[..., 0]
    return paired


_METHODS: dict[tuple[object, str], Callable[[Op, Array], Value | None]] = {
    (p.DOT, "bfloat16"): _product_in_bfloat16,
    (p.GATHER, "bfloat16"): _rows_in_bfloat16,
    (p.DOT, "int8"): _product_in_int8,
    (p.GATHER, "int8"): _rows_in_int8,
}
