"""Gamma, Poisson, binomial and bounded normal values, by rejection: TensorFlow's distributions, not its numbers."""

import math
from collections.abc import Callable
from typing import TypeAlias

from tflower.compiler import core
from tflower.compiler.ir.nodes import Shape, Trait, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.rounding import double
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.random import distributions as random
from tflower.compiler.ops.random.philox import Stream
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

Sampler: TypeAlias = Callable[..., Value]
"""From a stream and float64 parameters of one shape to values of that shape."""

_ROUNDS = random.RESERVED  # At most. A round takes a block for each value, and accepts at least about half of them.
_LARGE_RATE = 10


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


def _gamma(stream: Stream, alpha: Value) -> Value:
    """Marsaglia and Tsang's method. Below 1, a value for `alpha + 1` is scaled down."""
    is_valid = (alpha > 0) & (alpha < math.inf)
    d = core.select(alpha < 1, alpha + 1, alpha) - 1 / 3

    def attempt(round: Stream) -> tuple[Value, Value]:
        size, turn, level, scale = _uniforms(round, alpha.shape)
        x = _box_muller(size, turn)
        root = 1 + x / core.sqrt(9 * d)
        v = root * root * root
        value = d * v * core.select(alpha < 1, core.power(scale, 1 / alpha), 1)
        return value, ~is_valid | ((root > 0) & (core.log(level) < x * x / 2 + d * (1 - v + core.log(v))))

    return core.select(is_valid, _until_accepted(stream, alpha, attempt), core.select(alpha >= 0, alpha, math.nan))


def _inverted(first: Value, ratio: Callable[[Value], Value], level: Value) -> Value:
    """How many terms of a distribution fit below `level`. `ratio(k)` leads from term `k` to the next."""

    def step(k: Value, term: Value, rest: Value, count: Value) -> list[Value]:
        rest -= term
        return [k + 1, term * ratio(k), rest, count + core.convert(rest > 0, count.dtype)]

    start = [core.constant(0.0), first, level, core.zeros(first.shape, first.dtype)]
    return core.while_loop(lambda k, _, rest, __: (k < _ROUNDS) & core.reduce(rest > 0, "max"), step, start)[3]


def _poisson(stream: Stream, rate: Value) -> Value:
    """Hörmann's transformed rejection for large rates, and inversion for the others."""
    is_large = (rate >= _LARGE_RATE) & (rate < math.inf)
    b = 0.931 + 2.53 * core.sqrt(rate)
    a, inverse_alpha = 0.02483 * b - 0.059, 1.1239 + 1.1328 / (b - 3.4)

    def attempt(round: Stream) -> tuple[Value, Value]:
        u, v, *_ = _uniforms(round, rate.shape)
        margin = 0.5 - core.abs_(u - 0.5)
        k = core.floor((2 * a / margin + b) * (u - 0.5) + rate + 0.43)
        log_weight = k * core.log(rate) - rate - core.lgamma(k + 1)
        fits = core.log(v * inverse_alpha / (a / (margin * margin) + b)) <= log_weight
        return k, ~is_large | ((k >= 0) & fits)

    low = core.select((rate > 0) & (rate < _LARGE_RATE), rate, 0)
    small = _inverted(core.exp(-low), lambda k: low / (k + 1), _uniforms(stream, rate.shape)[2])
    return core.select(is_large, _until_accepted(stream, rate, attempt), core.select(rate < _LARGE_RATE, small, rate))


def _binomial(stream: Stream, count: Value, chance: Value) -> Value:
    """As for Poisson values, by Hörmann's method or by inversion. The rarer outcome is the one that is counted."""
    p = core.clamp(core.minimum(chance, 1 - chance), 0, 0.5)
    is_large, deviation, odds = count * p >= _LARGE_RATE, core.sqrt(count * p * (1 - p)), p / (1 - p)
    b, mode = 1.15 + 2.53 * deviation, core.floor((count + 1) * p)
    a, alpha = 0.0248 * b + 0.01 * p - 0.0873, (2.83 + 5.1 / b) * deviation

    def log_weight(k: Value) -> Value:
        return k * core.log(odds) - core.lgamma(k + 1) - core.lgamma(count - k + 1)

    peak = log_weight(mode)

    def attempt(round: Stream) -> tuple[Value, Value]:
        u, v, *_ = _uniforms(round, p.shape)
        margin = 0.5 - core.abs_(u - 0.5)
        k = core.floor((2 * a / margin + b) * (u - 0.5) + count * p + 0.5)
        fits = core.log(v * alpha / (a / (margin * margin) + b)) <= log_weight(k) - peak
        return k, ~is_large | ((k >= 0) & (k <= count) & fits)

    first = core.select(is_large | (count <= 0), 1, core.exp(count * core.log1p(-p)))
    small = _inverted(first, lambda k: (count - k) * odds / (k + 1), _uniforms(stream, p.shape)[2])
    rare = core.select(is_large, _until_accepted(stream, p, attempt), small)
    found = core.select(chance > 0.5, core.maximum(count, 0) - rare, rare)
    return core.select(core.is_nan(chance + count), math.nan, found)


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


def _sample(sampler: Sampler, stream: Stream, shape: Shape, dtype: DType, *parameters: Value) -> Value:
    return core.convert(sampler(stream, *(core.broadcast_to(double(x), shape) for x in parameters)), dtype)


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
    return _sample(
        _binomial, random.generator_stream(handle, algorithm, core.product(sizes)), sizes, dtype, *parameters
    )


_BOUNDS = "minvals: dtype, maxvals: dtype -> output: dtype"


@op("ParameterizedTruncatedNormal", f"shape: T, means: dtype, stdevs: dtype, {_BOUNDS}", ranks=(1,), traits=Trait.READS)
def bounded_normal(shape: Value, *parameters: Value, seed: int = 0, seed2: int = 0) -> Value:
    """A parameter is one number, or has one for each position of the first axis."""
    sizes = extents.sizes(shape)
    core.require(bool(sizes) and all(x.rank <= 1 for x in parameters), "The parameters must be scalars or vectors")
    columns = (core.reshape(x, [core.product(x.shape), *[1] * (len(sizes) - 1)]) for x in parameters)
    return _sample(_bounded_normal, random.node_stream(sizes, seed, seed2), sizes, parameters[0].dtype, *columns)


@op(
    "StatelessParameterizedTruncatedNormal",
    f"shape: S, seed: Tseed, means: dtype, stddevs: dtype, {_BOUNDS}",
    ranks=(1, 1),
)
def bounded_normal_from_seed(shape: Value, seed: Value, *parameters: Value) -> Value:
    return _sample(_bounded_normal, Stream.from_seed(seed), extents.sizes(shape), parameters[0].dtype, *parameters)
