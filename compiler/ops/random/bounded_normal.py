"""Normal values within bounds, by rejection. TensorFlow's own numbers depend on how many threads it has."""

import math
from collections.abc import Callable

from tflower.compiler import core
from tflower.compiler.ir.nodes import Shape, Trait, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.rounding import double
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.random import distributions as random
from tflower.compiler.ops.random.philox import Stream
from tflower.runtime import dtypes

_ROUNDS = random.RESERVED  # At most. A round takes a block for each value, and accepts at least about half of them.


def _until_accepted(stream: Stream, like: Value, attempt: Callable[[Stream], tuple[Value, Value]]) -> Value:
    """Each element's first accepted value. From a round's stream, `attempt` makes values and says which to accept."""

    def step(round: Value, values: Value, done: Value) -> list[Value]:
        value, accepted = attempt(stream.advanced(round * core.product(like.shape)))
        return [round + 1, core.select(done, values, value), done | accepted]

    start = [core.constant(0), like, core.zeros(like.shape, dtypes.bool_)]
    return core.while_loop(lambda round, _, done: (round < _ROUNDS) & ~core.reduce(done, "min"), step, start)[1]


def _uniforms(stream: Stream, shape: Shape) -> list[Value]:
    """Four values in (0, 1) for each element, from one block."""
    words = stream.blocks(core.product(shape))
    return [core.reshape((core.convert(word, dtypes.float64) + 0.5) / 2**32, shape) for word in words]


def _box_muller(size: Value, turn: Value) -> Value:
    return core.sqrt(-2 * core.log(size)) * core.cos(2 * math.pi * turn)


def _between(stream: Stream, low: Value, high: Value) -> Value:
    """Standard normal values within bounds. Robert's method proposes normal, uniform or exponential ones."""
    is_mirrored = high < 0
    low, high = core.select(is_mirrored, -high, low), core.select(is_mirrored, -low, high)
    nearest = core.maximum(low, 0)
    rate = (nearest + core.sqrt(nearest * nearest + 4)) / 2
    is_narrow = (high - low) * rate < 2

    def attempt(round: Stream) -> tuple[Value, Value]:
        u, turn, level, _ = _uniforms(round, low.shape)
        normal = _box_muller(u, turn)
        x = core.select(is_narrow, low + u * (high - low), core.select(low < 0, normal, low - core.log(u) / rate))
        loss = core.select(is_narrow, x * x - nearest * nearest, core.select(low < 0, 0, (x - rate) * (x - rate)))
        return x, (x >= low) & (x <= high) & (-2 * core.log(level) >= loss)

    found = _until_accepted(stream, low, attempt)
    return core.select(is_mirrored, -found, found)


def _bounded_normal(stream: Stream, mean: Value, deviation: Value, low: Value, high: Value) -> Value:
    start, end = (low - mean) / deviation, (high - mean) / deviation
    is_valid = (deviation > 0) & (start < end) & ((start > -math.inf) | (end < math.inf))
    core.require(core.reduce(is_valid, "min"), "Invalid parameters: stddev must be positive, and minval below maxval")
    return core.clamp(mean + deviation * _between(stream, start, end), low, high)


def _sample(stream: Stream, shape: Shape, *parameters: Value) -> Value:
    values = _bounded_normal(stream, *(core.broadcast_to(double(x), shape) for x in parameters))
    return core.convert(values, parameters[0].dtype)


_BOUNDS = "minvals: dtype, maxvals: dtype -> output: dtype"


@op("ParameterizedTruncatedNormal", f"shape: T, means: dtype, stdevs: dtype, {_BOUNDS}", ranks=(1,), traits=Trait.READS)
def bounded_normal(shape: Value, *parameters: Value, seed: int = 0, seed2: int = 0) -> Value:
    """A parameter is one number, or has one for each position of the first axis."""
    sizes = extents.sizes(shape)
    core.require(bool(sizes) and all(x.rank <= 1 for x in parameters), "The parameters must be scalars or vectors")
    columns = (core.reshape(x, [core.product(x.shape), *[1] * (len(sizes) - 1)]) for x in parameters)
    return _sample(random.node_stream(sizes, seed, seed2), sizes, *columns)


@op(
    "StatelessParameterizedTruncatedNormal",
    f"shape: S, seed: Tseed, means: dtype, stddevs: dtype, {_BOUNDS}",
    ranks=(1, 1),
)
def bounded_normal_from_seed(shape: Value, seed: Value, *parameters: Value) -> Value:
    return _sample(Stream.from_seed(seed), extents.sizes(shape), *parameters)
