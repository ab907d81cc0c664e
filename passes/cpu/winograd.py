"""Halves the multiplications of a large convolution by Winograd's method, along its first spatial axis.

Six rows of the input are mixed into six others, each of those is convolved with one row of mixed weights, and the six
results are mixed into up to four rows of the output. Doing so along a second axis too would save more arithmetic, but
lose it in memory traffic and accuracy.

Mixing turns an infinity into NaNs, and spreads them. So a result that is not finite is computed again, plainly.
"""

import math
from functools import cache

import numpy as np

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import Dim, Module, Op, Value
from tflower.compiler.ir.rewriting import rewrite
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.runtime.os.spilling import SpillFile, evict

_POINTS = (0, 1, -1, 0.5, -2)
"""Where polynomials are evaluated, besides infinity. They are near 1 in size, which keeps the factors small."""
_SPAN = len(_POINTS) + 1
_TAPS = range(3, _SPAN)
_FEWEST_ROWS = 48
"""Of each of the six products. With fewer, the time goes to loading the weights, which are now twice as many."""
_ASSUMED_BATCH = 4
"""Stands in for a batch size that is left to run time."""
_LEAST_SAVED = 100
"""Multiplications for each element of the input and the output, which the mixing passes over several times."""


def winograd(module: Module) -> None:
    with SpillFile[Op]() as spill:
        for op in filter(_is_worthwhile, module.walk()):
            weights = op.operands[1].known
            assert weights is not None
            _, of_weights, _ = _mixers(len(weights))
            spill.put(op, np.stack([np.float32(np.einsum("j,j...", row, weights)) for row in of_weights]))
            evict(weights)
        mixed = spill.arrays()
    for function in module.functions.values() if mixed else ():
        rewrite(function.body, lambda op: _guarded(op, mixed[op]) if op in mixed else None)


def _guarded(dot: Op, mixed: Array) -> Value:
    window = dot.operand.op
    assert window
    fast = _by_mixing(window, mixed)
    total = core.reduce(fast, "sum")

    def plain() -> list[Value]:
        x = _padded(window.operand, window.operand.shape[1])
        view = core.window(x, 1, *_counts_and_sizes(window), window.attrs["strides"], window.attrs["dilations"])
        return [core.dot(view, dot.operands[1], depth=dot.attrs["depth"])]

    return core.cond(core.equal(total - total, 0), lambda: [fast], plain)[0]


def _counts_and_sizes(window: Op) -> tuple[list[Dim], list[Dim]]:
    _, *sizes, _ = window.result.shape
    return sizes[: len(sizes) // 2], sizes[len(sizes) // 2 :]


def _is_worthwhile(dot: Op) -> bool:
    window = (
        dot.operand.defined_by(p.WINDOW)
        if dot.kind is p.DOT and dot.attrs.keys().isdisjoint(["tile", "masked"])
        else None
    )
    if window is None:
        return False
    weights, strides, rank = dot.operands[1].known, window.attrs["strides"], window.operand.rank
    form = (window.attrs["axis"], len(strides), dot.attrs["batch"], dot.attrs["depth"], dot.result.rank)
    if weights is None or dot.operands[1].dtype is not dtypes.float32 or form != (1, rank - 2, 0, rank - 1, rank):
        return False
    (taps, *_, inputs, outputs), (batch, height, *others, _) = weights.shape, dot.result.shape
    if taps not in _TAPS or (strides[0], window.attrs["dilations"][0]) != (1, 1):
        return False
    step = _SPAN + 1 - taps
    rows = math.prod(size if isinstance(size, int) else _FEWEST_ROWS for size in others)
    rows *= batch if isinstance(batch, int) else _ASSUMED_BATCH
    groups = -(-height // step) if isinstance(height, int) else 1
    share = _SPAN * groups / (taps * max(height, 1)) if isinstance(height, int) else _SPAN / (taps * step)
    elements = inputs * math.prod(strides) + outputs
    return bool(rows * groups >= _FEWEST_ROWS and (1 - share) * weights.size > _LEAST_SAVED * elements)


def _padded(x: Value, height: Dim) -> Value:
    """`x` with as many rows added as `height` takes. If `x` is a pad itself, this stands in for it."""
    shape = core.replaced(x.shape, 1, height)
    if pad := x.defined_by(p.PAD):
        return core.pad(pad.operand, pad.indices, shape, pad.operands[1], pad.attrs["steps"])
    return core.pad(x, [0] * x.rank, shape)


def _by_mixing(window: Op, weights: Array) -> Value:
    """The weights are mixed already."""
    (height, *counts), (taps, *sizes) = _counts_and_sizes(window)
    of_inputs, _, of_products = _mixers(taps)
    step = len(of_products)
    groups = core.as_dim(core.divide(height + (step - 1), step))

    x = core.window(_padded(window.operand, groups * step + (_SPAN - step)), 1, [groups], [_SPAN], [step], [1])
    shape = core.replaced(x.shape, 2, _SPAN, _SPAN)  # [batch, groups, mixed row, row, ...]
    x = core.broadcast(x, shape, [axis for axis in range(len(shape)) if axis != 2])
    x = core.reduce(x * core.broadcast(core.constant(of_inputs), shape, [2, 3]), "sum", [3])

    if counts:
        x = core.window(x, 3, counts, sizes, window.attrs["strides"][1:], window.attrs["dilations"][1:])
    products = core.move_axis(core.dot(core.move_axis(x, 2, 0), core.constant(weights), 1, len(counts) + 1), 0, 2)

    row = core.iota([height], 0)
    y = core.gather(products, [core.divide(row, step)], 1)
    factors = core.gather(core.constant(of_products), [core.remainder(row, step)])
    return core.reduce(y * core.broadcast(factors, y.shape, [1, 2]), "sum", [2])


@cache
def _mixers(taps: int) -> tuple[Array, Array, Array]:
    """For the inputs, the weights and their products: Toom and Cook's multiplication of polynomials, transposed.

    The divisions all go to the weights, which are mixed once and in float64, so the other factors are exact.
    """

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])

    scales = np.array([*(math.prod(a - b for b in _POINTS if b != a) for a in _POINTS), 1])[:, None]
    of_inputs = np.round(np.linalg.inv(evaluation(_SPAN)).T * scales, 6)
    return of_inputs.astype(np.float32), evaluation(taps) / scales, evaluation(_SPAN + 1 - taps).T.astype(np.float32)
