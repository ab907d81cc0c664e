"""Gamma, Poisson and binomial values, by rejection, with TensorFlow's numbers.

Each value has a stretch of the stream to itself, so all are drawn side by side, in rounds, until the last is accepted.
The parameters and values of a sampler are float64 matrices: a row for each sample, a column for each distribution.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from tflower.compiler import core
from tflower.compiler.ir.nodes import Shape, Trait, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.rounding import double
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.random import distributions as random
from tflower.compiler.ops.random.philox import Stream, unsigned
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

Sampler: TypeAlias = Callable[..., Value]
"""From a stream, the number of each value's stretch, and parameters, to values."""

_ROUNDS = random.RESERVED  # At most. Each accepts a good share of what is left.
_LARGE_MEAN = 10  # From here on, Hörmann's transformed rejection is quicker than counting.
_COUNTING_STRETCH = 42  # The blocks that TensorFlow allows a small binomial value.


def _in_rounds(is_done: Value, start: list[Value], step: Callable[..., list[Value]]) -> list[Value]:
    """Each element's state from the round in which it was done. `step(round, *state)` gives that flag and a state."""

    def body(round: Value, is_done: Value, *state: Value) -> list[Value]:
        ends, *new = step(unsigned(round), *state)
        return [round + 1, is_done | ends, *(core.select(is_done, *pair) for pair in zip(state, new))]

    def goes_on(round: Value, is_done: Value, *state: Value) -> Value:
        return (round < _ROUNDS) & ~core.reduce(is_done, "min")

    return list(core.while_loop(goes_on, body, [core.constant(0), is_done, *start])[2:])


def _uniforms(stream: Stream, blocks: Value) -> list[Value]:
    """A block's two values, in the order in which TensorFlow uses them."""
    return random.fractions(stream.words(blocks), dtypes.float64)[::-1]


class _Supply(NamedTuple):
    """Where each value stands in its stretch: the next block, and the uniform value left from the last, or else -1."""

    block: Value
    spare: Value

    def take(self, stream: Stream, is_wanted: Value) -> tuple[Value, "_Supply"]:
        first, second = _uniforms(stream, self.block)
        is_empty = self.spare < 0
        spare = core.select(is_wanted, core.select(is_empty, second, -1), self.spare)
        return core.select(is_empty, first, self.spare), _Supply(self.block + unsigned(is_wanted & is_empty), spare)


def _gamma(stream: Stream, stretch: Value, alpha: Value) -> Value:
    """Marsaglia and Tsang's method. Below 1, a value for `alpha + 1` is scaled down; 1 itself is exponential."""
    alpha, first = double(alpha), stretch * random.RESERVED
    d = alpha + core.select(alpha < 1, core.constant(2 / 3, alpha.dtype), -1 / 3)

    def step(_: Value, value: Value, block: Value, spare: Value) -> list[Value]:
        supply, is_done = _Supply(block + 1, spare), core.zeros(alpha.shape, dtypes.bool_)
        for x in random.normals(stream.words(block), dtypes.float64)[::-1]:
            root = 1 + 1 / 3 / core.sqrt(d) * x
            is_tried, v = ~is_done & ~(root <= 0), root * root * root
            u, supply = supply.take(stream, is_tried)
            fits = (u < 1 - 0.0331 * (x * x) * (x * x)) | (core.log(u) < 0.5 * x * x + d * (1 - v + core.log(v)))
            value, is_done = core.select(is_done, value, d * v), is_done | (is_tried & fits)
        return [is_done, value, *supply]

    is_exponential = core.equal(alpha, 1)
    value, *supply = _in_rounds(is_exponential, [alpha, first, core.zeros(alpha.shape, alpha.dtype) - 1], step)
    u, _ = _Supply(*supply).take(stream, is_exponential)
    return core.select(is_exponential, -core.log1p(-u), core.select(alpha < 1, value * core.power(u, 1 / alpha), value))


def _counted(
    stream: Stream, first: Value, is_skipped: Value, start: Value, add: Callable[[Value, Value], tuple[Value, Value]]
) -> Value:
    """How many uniform values go into a total before the one that ends it. `add` gives the total and that flag."""

    def step(round: Value, count: Value, total: Value) -> list[Value]:
        is_over = core.zeros(first.shape, dtypes.bool_)
        for u in _uniforms(stream, first + round):
            total, ends = add(total, u)
            is_over |= ends
            count += double(~is_over)
        return [is_over, count, total]

    return _in_rounds(is_skipped, [core.zeros(first.shape, dtypes.float64), start], step)[0]


class _Hat(NamedTuple):
    """The curve that Hörmann's method lays over a distribution, with the names of his papers."""

    a: Value
    b: Value
    c: Value
    scale: Value
    sure: Value  # Near the middle, a point below this height needs no test.

    def draw(self, stream: Stream, first: Value, is_skipped: Value, log_weight: Callable[[Value], Value]) -> Value:
        def step(round: Value, _: Value) -> list[Value]:
            u, v = _uniforms(stream, first + round)
            margin = 0.5 - core.abs_(u - 0.5)
            k = core.floor((2 * self.a / margin + self.b) * (u - 0.5) + self.c)
            fits = core.log(v * self.scale / (self.a / (margin * margin) + self.b)) <= log_weight(k)
            return [((margin >= 0.07) & (v <= self.sure)) | ((k >= 0) & fits), k]

        return _in_rounds(is_skipped, [self.c], step)[0]


def _poisson(stream: Stream, stretch: Value, rate: Value) -> Value:
    """For a small rate, Knuth's product of uniform values."""
    rate, first = double(rate), stretch * random.RESERVED
    is_small, limit, b = rate < _LARGE_MEAN, core.exp(-rate), 0.931 + 2.53 * core.sqrt(rate)
    ones = core.zeros(rate.shape, rate.dtype) + 1
    small = _counted(stream, first, ~is_small, ones, lambda product, u: (product * u, product * u <= limit))
    hat = _Hat(0.02483 * b - 0.059, b, rate + 0.43, 1.1239 + 1.1328 / (b - 3.4), 0.9277 - 3.6224 / (b - 2))
    is_skipped = is_small | ~(rate < math.inf)
    large = hat.draw(stream, first, is_skipped, lambda k: k * core.log(rate) - rate - core.lgamma(k + 1))
    return core.select(is_small, small, large)


def _binomial(stream: Stream, stretch: Value, count: Value, chance: Value) -> Value:
    """The rarer outcome is the one that is counted. Where it is rare indeed, the waits between two are added up."""
    is_common = chance > 0.5
    p = core.select(is_common, 1 - chance, chance)
    is_small = count * p < _LARGE_MEAN  # In the parameters' own precision.
    count, p = double(count), double(p)
    is_random = (count > 0) & (p > 0)

    def wait(total: Value, u: Value) -> tuple[Value, Value]:
        total += core.ceil(core.log(u) / core.log1p(-p))
        return total, total > count

    def log_weight(k: Value) -> Value:
        weight = k * core.log(p / (1 - p)) - core.lgamma(k + 1) - core.lgamma(count - k + 1)
        return core.select(k <= count, weight, -math.inf)

    small = _counted(stream, stretch * _COUNTING_STRETCH, ~(is_random & is_small), core.zeros(p.shape, p.dtype), wait)
    deviation, peak = core.sqrt(count * p * (1 - p)), log_weight(core.floor((count + 1) * p))
    b = 1.15 + 2.53 * deviation
    hat = _Hat(0.0248 * b + 0.01 * p - 0.0873, b, count * p + 0.5, (2.83 + 5.1 / b) * deviation, 0.92 - 4.2 / b)
    large = hat.draw(stream, stretch * random.RESERVED, ~is_random | is_small, lambda k: log_weight(k) - peak)
    rare = core.select(is_random & ~is_small, large, small)
    found = core.select(is_common, count - rare, rare)
    return core.select(count <= 0, 0, core.select(core.is_nan(p + count), math.nan, found))


def _sample(sampler: Sampler, stream: Stream, shape: Shape, dtype: DType, *parameters: Value) -> Value:
    """`shape` ends with that of the parameters. One distribution's samples have adjacent stretches."""
    own, (samples, columns) = _layout(shape, *parameters)
    spread = (core.broadcast_to(core.flatten(core.broadcast_to(x, own)), (samples, columns)) for x in parameters)
    sample, column = (core.iota([samples, columns], axis, dtypes.uint64) for axis in (0, 1))
    return core.reshape(core.convert(sampler(stream, column * unsigned(samples) + sample, *spread), dtype), shape)


def _layout(shape: Shape, *parameters: Value) -> tuple[Shape, Shape]:
    """The shape to which the parameters broadcast, and the counts of samples and of distributions."""
    own = (parameters[0] + parameters[-1]).shape
    message = "The shape {} must end with that of the parameters, {}"
    core.require(len(own) <= len(shape), message, shape, own)
    outer = len(shape) - len(own)
    return core.agree(shape[outer:], own, message), (core.product(shape[:outer]), core.product(own))


def _stateful(sampler: Sampler, shape: Value, parameter: Value, dtype: DType, seed: int, seed2: int) -> Value:
    """A tensor of `shape` for each parameter."""
    sizes = (*extents.sizes(shape), *parameter.shape)
    return _sample(sampler, random.node_stream(sizes, seed, seed2), sizes, dtype, parameter)


@op("RandomGamma", "shape: S, alpha: T -> output: T", ranks=(1,), traits=Trait.READS)
def gamma(shape: Value, alpha: Value, *, seed: int = 0, seed2: int = 0) -> Value:
    return _stateful(_gamma, shape, alpha, alpha.dtype, seed, seed2)


@op("RandomPoisson", "shape: S, rate: dtype -> output: dtype", ranks=(1,), traits=Trait.READS)
@op("RandomPoissonV2", "shape: S, rate: R -> output: dtype", ranks=(1,), traits=Trait.READS)
def poisson(shape: Value, rate: Value, *, dtype: DType = dtypes.int64, seed: int = 0, seed2: int = 0) -> Value:
    return _stateful(_poisson, shape, rate, dtype, seed, seed2)


@op("StatelessRandomGammaV2", "shape: T, seed: Tseed, alpha: dtype -> output: dtype", ranks=(1, 1))
def gamma_from_seed(shape: Value, seed: Value, alpha: Value) -> Value:
    return _sample(_gamma, Stream.from_seed(seed), extents.sizes(shape), alpha.dtype, alpha)


@op(
    "StatelessRandomGammaV3",
    "shape: shape_dtype, key: uint64, counter: uint64, alg: int32, alpha: dtype -> output: dtype",
    ranks=(1, 1, 1, 0),
)
def gamma_from_key(shape: Value, key: Value, counter: Value, algorithm: Value, alpha: Value) -> Value:
    return _sample(_gamma, random.keyed(key, counter, algorithm), extents.sizes(shape), alpha.dtype, alpha)


@op("StatelessRandomPoisson", "shape: T, seed: Tseed, lam: Rtype -> output: dtype", ranks=(1, 1))
def poisson_from_seed(shape: Value, seed: Value, rate: Value, *, dtype: DType) -> Value:
    return _sample(_poisson, Stream.from_seed(seed), extents.sizes(shape), dtype, rate)


@op("StatelessRandomBinomial", "shape: S, seed: Tseed, counts: T, probs: T -> output: dtype", ranks=(1, 1))
def binomial_from_seed(shape: Value, seed: Value, *parameters: Value, dtype: DType = dtypes.int64) -> Value:
    return _sample(_binomial, Stream.from_seed(seed), extents.sizes(shape), dtype, *parameters)


@op(
    "StatefulRandomBinomial",
    "resource: resource, algorithm: int64, shape: S, counts: T, probs: T -> output: dtype",
    ranks=(None, 0, 1),
    traits=Trait.WRITES,
)
def binomial_from_generator(
    handle: Value, algorithm: Value, shape: Value, *parameters: Value, dtype: DType = dtypes.int64
) -> Value:
    sizes = extents.sizes(shape)
    _, (samples, columns) = _layout(sizes, *parameters)
    stream = random.generator_stream(handle, algorithm, columns * (samples + 3) * 50)  # As TensorFlow reserves.
    return _sample(_binomial, stream, sizes, dtype, *parameters)
