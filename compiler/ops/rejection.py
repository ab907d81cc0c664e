"""Gamma and Poisson values, by rejection. They follow TensorFlow's distributions, but are not its very numbers."""

import math
from collections.abc import Callable
from typing import TypeAlias

from tflower.compiler import core
from tflower.compiler.ir.nodes import Shape, Trait, Value
from tflower.compiler.ops import extents, random
from tflower.compiler.ops.philox import Stream, unsigned
from tflower.compiler.ops.table import op
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

Sampler: TypeAlias = Callable[[Stream, Value], Value]
_ROUNDS = 256  # At most. A round accepts about three values in four, or more.
_LARGE_RATE = 10


def _until_accepted(stream: Stream, like: Value, attempt: Callable[[Stream], tuple[Value, Value]]) -> Value:
    """Each element's first accepted value. From a round's stream, `attempt` makes values and says which to accept."""

    def step(round: Value, values: Value, done: Value) -> list[Value]:
        value, accepted = attempt(Stream(stream.key, *stream.counter(unsigned(round * core.product(like.shape)))))
        return [round + 1, core.select(done, values, value), done | accepted]

    start = [core.constant(0), like, core.zeros(like.shape, dtypes.bool_)]
    return core.while_loop(lambda round, _, done: (round < _ROUNDS) & ~core.reduce(done, "min"), step, start)[1]


def _uniforms(stream: Stream, shape: Shape) -> list[Value]:
    """Four values in (0, 1) for each element, from one block."""
    words = stream.blocks(core.product(shape))
    return [core.reshape((core.convert(word, dtypes.float64) + 0.5) / 2**32, shape) for word in words]


def _gamma(stream: Stream, alpha: Value) -> Value:
    """Marsaglia and Tsang's method. Below 1, a value for `alpha + 1` is scaled down."""
    is_valid = (alpha > 0) & (alpha < math.inf)
    d = core.select(alpha < 1, alpha + 1, alpha) - 1 / 3

    def attempt(round: Stream) -> tuple[Value, Value]:
        size, turn, level, scale = _uniforms(round, alpha.shape)
        x = core.sqrt(-2 * core.log(size)) * core.cos(2 * math.pi * turn)
        root = 1 + x / core.sqrt(9 * d)
        v = root * root * root
        value = d * v * core.select(alpha < 1, core.power(scale, 1 / alpha), 1)
        return value, ~is_valid | ((root > 0) & (core.log(level) < x * x / 2 + d * (1 - v + core.log(v))))

    return core.select(is_valid, _until_accepted(stream, alpha, attempt), core.select(alpha >= 0, alpha, math.nan))


def _inverted_poisson(rate: Value, level: Value) -> Value:
    """How many terms of the distribution fit below `level`."""

    def step(k: Value, term: Value, rest: Value, count: Value) -> list[Value]:
        rest -= term
        return [k + 1, term * rate / (k + 1), rest, count + core.convert(rest > 0, count.dtype)]

    start = [core.constant(0.0), core.exp(-rate), level, core.zeros(rate.shape, rate.dtype)]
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
        fits = core.log(v * inverse_alpha / (a / (margin * margin) + b)) <= k * core.log(rate) - rate - core.lgamma(
            k + 1
        )
        return k, ~is_large | ((k >= 0) & fits)

    small = _inverted_poisson(core.select((rate > 0) & (rate < _LARGE_RATE), rate, 0), _uniforms(stream, rate.shape)[2])
    return core.select(is_large, _until_accepted(stream, rate, attempt), core.select(rate < _LARGE_RATE, small, rate))


def _sample(sampler: Sampler, stream: Stream, shape: Shape, parameter: Value, dtype: DType) -> Value:
    return core.convert(sampler(stream, core.broadcast_to(core.convert(parameter, dtypes.float64), shape)), dtype)


def _stateful(sampler: Sampler, shape: Value, parameter: Value, dtype: DType, seed: int, seed2: int) -> Value:
    """A tensor of `shape` for each parameter."""
    sizes = (*extents.sizes(shape), *parameter.shape)
    return _sample(sampler, Stream.of_node(seed, seed2, core.product(sizes) * _ROUNDS), sizes, parameter, dtype)


@op("RandomGamma", "shape: S, alpha: T -> output: T", ranks=(1,), traits=Trait.READS)
def gamma(shape: Value, alpha: Value, *, seed: int = 0, seed2: int = 0) -> Value:
    return _stateful(_gamma, shape, alpha, alpha.dtype, seed, seed2)


@op("RandomPoisson", "shape: S, rate: dtype -> output: dtype", ranks=(1,), traits=Trait.READS)
@op("RandomPoissonV2", "shape: S, rate: R -> output: dtype", ranks=(1,), traits=Trait.READS)
def poisson(shape: Value, rate: Value, *, dtype: DType = dtypes.int64, seed: int = 0, seed2: int = 0) -> Value:
    return _stateful(_poisson, shape, rate, dtype, seed, seed2)


@op("StatelessRandomGammaV2", "shape: T, seed: Tseed, alpha: dtype -> output: dtype", ranks=(1, 1))
def gamma_from_seed(shape: Value, seed: Value, alpha: Value) -> Value:
    return _sample(_gamma, Stream.from_seed(seed), tuple(extents.sizes(shape)), alpha, alpha.dtype)


@op(
    "StatelessRandomGammaV3",
    "shape: shape_dtype, key: uint64, counter: uint64, alg: int32, alpha: dtype -> output: dtype",
    ranks=(1, 1, 1, 0),
)
def gamma_from_key(shape: Value, key: Value, counter: Value, algorithm: Value, alpha: Value) -> Value:
    return _sample(_gamma, random.keyed(key, counter, algorithm), tuple(extents.sizes(shape)), alpha, alpha.dtype)


@op("StatelessRandomPoisson", "shape: T, seed: Tseed, lam: Rtype -> output: dtype", ranks=(1, 1))
def poisson_from_seed(shape: Value, seed: Value, rate: Value, *, dtype: DType) -> Value:
    return _sample(_poisson, Stream.from_seed(seed), tuple(extents.sizes(shape)), rate, dtype)
