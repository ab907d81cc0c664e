"""Pooling by a ratio that is no whole number, over cells whose random edges are TensorFlow's for the same seeds."""

from collections.abc import Callable
from functools import partial

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Shape, Trait, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.row_splits import splits_of
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.random import distributions as random
from tflower.compiler.ops.random.philox import WORDS, Stream, unsigned
from tflower.runtime.dtypes import DType, float32, float64, int64

_EDGES = "row_pooling_sequence: int64, col_pooling_sequence: int64"
_TAPS = [3, 4]


def _edges(stream: Stream, size: Dim, count: Dim, is_pseudo_random: bool) -> Value:
    """Where each of `count` cells starts, and the last ends. Their widths differ by at most one."""
    narrow = extents.quotient(size, count)
    if not is_pseudo_random:
        widths = core.convert(core.iota([count]) < size - narrow * count, int64) + narrow
        return splits_of(random.shuffled(widths, lambda _: stream))
    whole, cells, least = (core.scalar(number, float64) for number in (size, count, narrow))
    ratio, places = whole / cells, core.iota([count + 1])
    room = core.minimum((least + 2) / ratio - 1, (whole + 1 - least) / ratio - (cells - 1))
    shift = random.fraction(*stream.words(unsigned(0))[:2]) * room
    inner = core.convert(core.ceil(ratio * (core.convert(places, float64) + shift)), int64) - 1
    return core.select(core.equal(places, 0), 0, core.select(core.equal(places, count), size, inner))


class _Cells:
    """The pixels of each cell, as [rows, columns, taps down, taps across]. A small cell repeats its last ones."""

    def __init__(self, shape: Shape, edges: list[Value], overlapping: bool) -> None:
        positions, is_own, sizes = [], [], []
        for axis, (size, cuts) in enumerate(zip(shape[1:3], edges)):
            count = cuts.shape[0] - 1
            core.require(count > 0, "A pooling sequence must have at least two elements")
            first = core.slice_axis(cuts, 0, 0, count)
            last = core.minimum(core.slice_axis(cuts, 0, 1, count) - int(not overlapping), size - 1)
            core.require(core.reduce((first >= 0) & (first <= last), "min"), "A pooling sequence must rise from 0")
            taps = core.as_dim(core.reduce(last - first, "max") + 1)
            wanted = core.expand_dims(first, 1) + core.iota([count, taps], 1)
            positions.append(core.expand_dims(core.minimum(wanted, core.expand_dims(last, 1)), 1 - axis, 3 - axis))
            is_own.append(core.expand_dims(wanted <= core.expand_dims(last, 1), 1 - axis, 3 - axis))
            sizes.append(core.expand_dims(last - first + 1, 1 - axis))
        self.shape, self.positions = shape, positions
        self.is_own = core.expand_dims(is_own[0] & is_own[1], -1)
        self.areas = core.expand_dims(sizes[0] * sizes[1], -1)

    def of(self, x: Value) -> Value:
        return core.gather(x, self.positions, axis=1)

    def per_tap(self, gradient: Value) -> Value:
        shape = (self.shape[0], *self.areas.shape[:2], self.shape[3])
        return core.expand_dims(core.conform(gradient, shape, "The gradient has shape {}, but must have {}"), *_TAPS)

    def spread(self, parts: Value, dtype: DType) -> Value:
        """For each pixel, the sum over the taps that fall on it."""
        batch, height, width, channels = self.shape
        zeros = core.zeros((height, width, batch, channels), dtype)
        return core.move_axis(core.scatter(zeros, self.positions, core.move_axis(parts, 0, 4), "sum"), 2, 0)


def _largest(cells: _Cells, x: Value) -> Value:
    return core.reduce(cells.of(x), "max", _TAPS)


def _mean(cells: _Cells, x: Value) -> Value:
    return core.reduce(core.select(cells.is_own, cells.of(x), 0), "sum", _TAPS) / core.convert(cells.areas, x.dtype)


def _pool(
    combine: Callable[[_Cells, Value], Value],
    x: Value,
    *,
    pooling_ratio: tuple[float, ...],
    pseudo_random: bool = False,
    overlapping: bool = False,
    deterministic: bool = False,
    seed: int = 0,
    seed2: int = 0,
) -> list[Value]:
    is_spatial = len(pooling_ratio) == 4 and pooling_ratio[0] == pooling_ratio[3] == 1 == min(pooling_ratio)
    core.require(is_spatial, "pooling_ratio must be [1, down, across, 1], and nowhere less than 1")
    core.require(deterministic or not (seed or seed2), "Both seed and seed2 should be 0 if deterministic is false")
    stream, edges = Stream.of_node(seed, seed2, 0 if deterministic else x.shape[1] + x.shape[2]), []
    for size, ratio in zip(x.shape[1:3], pooling_ratio[1:3]):
        count = core.as_dim(core.convert(core.scalar(size, float32) / ratio, int64))
        core.require(count > 0, "pooling_ratio is larger than the input, of shape {}", x.shape)
        edges.append(_edges(stream, size, count, pseudo_random))
        stream = stream.advanced(1 if pseudo_random else extents.ceil_quotient(count, WORDS))
    return [combine(_Cells(x.shape, edges, overlapping), x), *edges]


for _name, _combine in (("FractionalMaxPool", _largest), ("FractionalAvgPool", _mean)):
    op(_name, f"value: T -> output: T, {_EDGES}", ranks=(4,), traits=Trait.READS)(partial(_pool, _combine))


@op(
    "FractionalMaxPoolGrad",
    f"orig_input: T, orig_output: T, out_backprop: T, {_EDGES} -> output: T",
    ranks=(4, 4, 4, 1, 1),
)
def max_pool_grad(x: Value, y: Value, gradient: Value, *edges: Value, overlapping: bool = False) -> Value:
    """A cell's gradient goes to the first of its largest pixels."""
    cells = _Cells(x.shape, list(edges), overlapping)
    taps = cells.of(x)
    numbers = core.iota(taps.shape, 3) * taps.shape[4] + core.iota(taps.shape, 4)
    wins = core.equal(taps, core.reduce(taps, "max", _TAPS, keep_dims=True))
    winner = core.reduce(core.select(wins, numbers, int64.max), "min", _TAPS, keep_dims=True)
    return cells.spread(core.select(core.equal(numbers, winner), cells.per_tap(gradient), 0), x.dtype)


@op(
    "FractionalAvgPoolGrad",
    f"orig_input_tensor_shape: int64, out_backprop: T, {_EDGES} -> output: T",
    ranks=(1, 4, 1, 1),
)
def average_pool_grad(shape: Value, gradient: Value, *edges: Value, overlapping: bool = False) -> Value:
    cells = _Cells(extents.sizes(core.conform(shape, [4])), list(edges), overlapping)
    shares = core.convert(cells.per_tap(gradient), float64) / core.convert(core.expand_dims(cells.areas, 2, 3), float64)
    return core.convert(cells.spread(core.select(cells.is_own, shares, 0), float64), gradient.dtype)
