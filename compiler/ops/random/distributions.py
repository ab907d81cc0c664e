"""Random numbers. Each distribution turns a Philox stream into values as TensorFlow's CPU kernels do."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Shape, Trait, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.random.philox import WORDS, Stream, join_words, unsigned
from tflower.compiler.ops.state import variables
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import UnimplementedError

Distribution: TypeAlias = Callable[[Stream, Shape, DType], Value]

RESERVED = 256  # How far a stateful op moves its counter for each value.
_PHILOX, _AUTOMATIC = 1, 3
_MANTISSAS = {dtypes.float16: (dtypes.uint16, 10), dtypes.bfloat16: (dtypes.uint16, 7)}
_MANTISSAS |= {dtypes.float32: (dtypes.uint32, 23), dtypes.float64: (dtypes.uint64, 52)}
_CANDIDATES = 16  # Normal values drawn for a group of truncated ones. Too few are in range once in 10^14 groups.


def _per_block(dtype: DType) -> int:
    return 2 if dtype.size == 8 else WORDS


def _block_count(shape: Shape, per_block: int) -> Dim:
    return extents.ceil_quotient(core.product(shape), per_block)


def _first(values: Value, shape: Shape) -> Value:
    return core.reshape(core.slice_axis(core.flatten(values), 0, 0, core.product(shape)), shape)


def _draw(stream: Stream, shape: Shape, dtype: DType, convert: Callable[[list[Value]], Sequence[Value]]) -> Value:
    """`convert` makes a block's values from its words."""
    return _first(core.stack(convert(stream.blocks(_block_count(shape, _per_block(dtype)))), 1), shape)


def fractions(words: list[Value], dtype: DType) -> list[Value]:
    """Values in [0, 1): random bits as the mantissa of a number in [1, 2)."""
    core.require(dtype.is_floating, "This distribution gives floating-point values, not {}", dtype.name)
    integer, bits = _MANTISSAS[dtype]
    if dtype.size == 8:
        words = [join_words(words[1], words[0]), join_words(words[3], words[2])]
    one = core.bitcast(core.constant(1, dtype), integer)
    return [core.bitcast(core.convert(word, integer) & (2**bits - 1) | one, dtype) - 1 for word in words]


def fraction(*words: Value) -> Value:
    """A float32 in [0, 1) from one word, or a float64 from two."""
    return fractions([*words, *words], dtypes.float32 if len(words) == 1 else dtypes.float64)[0]


def normals(words: list[Value], dtype: DType) -> list[Value]:
    """The Box-Muller transform, in at least 32 bits."""
    uniforms = fractions(words, dtypes.float32 if dtype.is_floating and dtype.size == 2 else dtype)
    values = []
    for size, turn in zip(uniforms[::2], uniforms[1::2]):
        radius = core.sqrt(-2 * core.log(core.maximum(size, 1e-7)))
        angle = core.convert(core.convert(turn, dtypes.float64) * (2 * math.pi), turn.dtype)
        values += [core.sin(angle) * radius, core.cos(angle) * radius]
    return values


def uniform(stream: Stream, shape: Shape, dtype: DType) -> Value:
    return _draw(stream, shape, dtype, partial(fractions, dtype=dtype))


def normal(stream: Stream, shape: Shape, dtype: DType) -> Value:
    return core.convert(_draw(stream, shape, dtype, partial(normals, dtype=dtype)), dtype)


def truncated_normal(stream: Stream, shape: Shape, dtype: DType) -> Value:
    """Each group of values has a stretch of the stream, and takes the first normal values within 2 from it."""
    size = _per_block(dtype)
    groups = _block_count(shape, size)
    group, block = (core.iota([_CANDIDATES // size, groups], axis, dtypes.uint64) for axis in (1, 0))
    drawn = core.stack(normals(stream.words(group * (size * RESERVED // WORDS) + block), dtype), 1)
    candidates = core.reshape(drawn, [_CANDIDATES, groups])
    accepted = core.abs_(candidates) < 2
    places = core.select(accepted, core.scan(core.convert(accepted, dtypes.int8), "sum"), 0)
    chosen = [core.reduce(core.select(core.equal(places, i + 1), candidates, 0), "sum", [0]) for i in range(size)]
    return core.convert(_first(core.stack(chosen, 1), shape), dtype)


def random_bits(stream: Stream, shape: Shape, dtype: DType) -> Value:
    core.require(dtype.is_integer and dtype.size >= 4, "Random integers have 32 or 64 bits, not {}", dtype.name)

    def convert(words: list[Value]) -> list[Value]:
        joined = [join_words(*words[:2]), join_words(*words[2:])] if dtype.size == 8 else words
        return [core.convert(bits, dtype) for bits in joined]

    return _draw(stream, shape, dtype, convert)


def _integers(stream: Stream, shape: Shape, low: Value, high: Value) -> Value:
    core.require((low < high) | core.same_size(core.product(shape), 0), "Need minval < maxval: {} >= {}", low, high)
    width = dtypes.uint64 if low.dtype.size == 8 else dtypes.uint32
    bits = core.convert(random_bits(stream, shape, low.dtype), width)
    return low + core.convert(bits % core.convert(high - low, width), low.dtype)


def node_stream(shape: Shape, seed: int, seed2: int) -> Stream:
    """The stream of a stateful op, which then moves on past the values of a tensor of `shape`."""
    return Stream.of_node(seed, seed2, core.product(shape) * RESERVED)


def _require_philox(algorithm: Value) -> None:
    is_philox = core.equal(algorithm, _PHILOX) | core.equal(algorithm, _AUTOMATIC)
    core.require(is_philox, "Of the random algorithms only Philox exists, not {}", algorithm, error=UnimplementedError)


def keyed(key: Value, counter: Value, algorithm: Value) -> Stream:
    _require_philox(algorithm)
    core.agree(key.shape, [1], "The key must have shape [1], not {}")
    core.require(counter.shape[0] >= 2, "The counter must have at least 2 elements, but has shape {}", counter.shape)
    return Stream(core.pick(key, 0), core.pick(counter, 0), core.pick(counter, 1))


@variables.atomic
def generator_stream(handle: Value, algorithm: Value, count: Dim) -> Stream:
    """The stream in the variable of a `tf.random.Generator`, which then moves on by `count` values."""
    _require_philox(algorithm)
    state = core.refine(variables.read(handle), (None,))
    core.require(state.dtype is dtypes.int64 and state.shape[0] >= 3, "A generator's state is at least 3 of int64")
    low, high, key = (unsigned(core.pick(state, i)) for i in range(3))
    stream = Stream(key, low, high)
    counter = core.stack(stream.counter(unsigned(count) * RESERVED))
    variables.write(handle, core.update(state, core.convert(counter, dtypes.int64), [0]))
    return stream


_KEYED = "shape: Tshape, key: uint64, counter: uint64, alg: int32"
_GENERATOR = "resource: resource, algorithm: int64, shape: shape_dtype"


def _define(distribution: Distribution, stateful: str, stateless: str, of_generator: str, default: DType) -> None:
    """The forms of a distribution differ in where their stream comes from."""

    def seeded(shape: Value, *, dtype: DType, seed: int = 0, seed2: int = 0) -> Value:
        sizes = extents.sizes(shape)
        return distribution(node_stream(sizes, seed, seed2), sizes, dtype)

    if stateful:
        op(stateful, "shape: T -> output: dtype", ranks=(1,), traits=Trait.READS)(seeded)

    @op(stateless, "shape: T, seed: Tseed -> output: dtype", ranks=(1, 1))
    def from_seed(shape: Value, seed: Value, *, dtype: DType = default) -> Value:
        return distribution(Stream.from_seed(seed), extents.sizes(shape), dtype)

    @op(f"{stateless}V2", f"{_KEYED} -> output: dtype", ranks=(1, 1, 1, 0))
    def from_key(shape: Value, key: Value, counter: Value, algorithm: Value, *, dtype: DType = default) -> Value:
        return distribution(keyed(key, counter, algorithm), extents.sizes(shape), dtype)

    @op(of_generator, f"{_GENERATOR} -> output: dtype", ranks=(None, 0, 1), traits=Trait.WRITES)
    def from_generator(handle: Value, algorithm: Value, shape: Value, *, dtype: DType = default) -> Value:
        sizes = extents.sizes(shape)
        return distribution(generator_stream(handle, algorithm, core.product(sizes)), sizes, dtype)


_define(uniform, "RandomUniform", "StatelessRandomUniform", "StatefulUniform", dtypes.float32)
_define(normal, "RandomStandardNormal", "StatelessRandomNormal", "StatefulStandardNormalV2", dtypes.float32)
_define(truncated_normal, "TruncatedNormal", "StatelessTruncatedNormal", "StatefulTruncatedNormal", dtypes.float32)
_define(random_bits, "", "StatelessRandomUniformFullInt", "StatefulUniformFullInt", dtypes.uint64)


@op("RandomUniformInt", "shape: T, minval: Tout, maxval: Tout -> output: Tout", ranks=(1, 0, 0), traits=Trait.READS)
def uniform_int(shape: Value, low: Value, high: Value, *, seed: int = 0, seed2: int = 0) -> Value:
    sizes = extents.sizes(shape)
    return _integers(node_stream(sizes, seed, seed2), sizes, low, high)


_BOUNDED = "minval: dtype, maxval: dtype -> output: dtype"


@op("StatelessRandomUniformInt", f"shape: T, seed: Tseed, {_BOUNDED}", ranks=(1, 1, 0, 0))
def uniform_int_from_seed(shape: Value, seed: Value, low: Value, high: Value) -> Value:
    return _integers(Stream.from_seed(seed), extents.sizes(shape), low, high)


@op("StatelessRandomUniformIntV2", f"{_KEYED}, {_BOUNDED}", ranks=(1, 1, 1, 0, 0, 0))
def uniform_int_from_key(shape: Value, key: Value, counter: Value, algorithm: Value, low: Value, high: Value) -> Value:
    return _integers(keyed(key, counter, algorithm), extents.sizes(shape), low, high)


@op("StatefulUniformInt", f"{_GENERATOR}, {_BOUNDED}", ranks=(None, 0, 1, 0, 0), traits=Trait.WRITES)
def uniform_int_from_generator(handle: Value, algorithm: Value, shape: Value, low: Value, high: Value) -> Value:
    sizes = extents.sizes(shape)
    return _integers(generator_stream(handle, algorithm, core.product(sizes)), sizes, low, high)


@op(
    "RngReadAndSkip",
    "resource: resource, alg: int32, delta: uint64 -> value: int64",
    ranks=(None, 0, 0),
    traits=Trait.WRITES,
)
def read_and_skip(handle: Value, algorithm: Value, count: Value) -> Value:
    stream = generator_stream(handle, algorithm, count)
    return core.convert(core.stack([stream.low, stream.high, stream.key]), dtypes.int64)


@op("RngSkip", "resource: resource, algorithm: int64, delta: int64 ->", ranks=(None, 0, 0), traits=Trait.WRITES)
def skip(handle: Value, algorithm: Value, count: Value) -> None:
    generator_stream(handle, algorithm, count)


@op("NonDeterministicInts", "shape: shape_dtype -> output: dtype", ranks=(1,), traits=Trait.READS)
def fresh_bits(shape: Value, *, dtype: DType = dtypes.int64) -> Value:
    key, low, high = (unsigned(core.entropy()) for _ in range(3))
    return random_bits(Stream(key, low, high), extents.sizes(shape), dtype)


@op("StatelessRandomGetKeyCounter", "seed: Tseed -> key: uint64, counter: uint64", ranks=(1,))
def key_and_counter(seed: Value) -> list[Value]:
    stream = Stream.from_seed(seed)
    return [core.stack([stream.key]), core.stack([stream.low, stream.high])]


@op("StatelessRandomGetAlg", "-> alg: int32", traits=Trait.READS)
def algorithm() -> Value:
    return core.constant(_PHILOX, dtypes.int32)


@op("StatelessRandomGetKeyCounterAlg", "seed: Tseed -> key: uint64, counter: uint64, alg: int32", ranks=(1,))
def key_counter_and_algorithm(seed: Value) -> list[Value]:
    return [*key_and_counter(seed), algorithm()]


def shuffled(x: Value, stream_for: Callable[[Dim], Stream]) -> Value:
    """Fisher and Yates's swaps, on the positions of the rows. `stream_for` is told how many blocks they take."""
    if x.rank == 0:
        return x
    size = x.shape[0]
    swaps = core.larger(size - 1, 0)
    bits = random_bits(stream_for(_block_count((swaps,), WORDS)), (swaps,), dtypes.uint32)
    partners = core.iota([swaps]) + core.remainder(core.convert(bits, dtypes.int64), size - core.iota([swaps]))

    def swap(i: Value, order: Value) -> list[Value]:
        j = core.pick(partners, i)
        return [core.scatter(order, [core.stack([i, j])], core.gather(order, [core.stack([j, i])]))]

    return core.gather(x, core.for_loop(swaps, swap, [core.iota([size])]))


@op("RandomShuffle", "value: T -> output: T", traits=Trait.READS)
def shuffle(x: Value, *, seed: int = 0, seed2: int = 0) -> Value:
    return shuffled(x, partial(Stream.of_node, seed, seed2))


@op("StatelessShuffle", "value: T, key: uint64, counter: uint64, alg: int32 -> output: T", ranks=(None, 1, 1, 0))
def shuffle_from_key(x: Value, key: Value, counter: Value, algorithm: Value) -> Value:
    return shuffled(x, lambda _: keyed(key, counter, algorithm))


def _multinomial(logits: Value, count: Dim, stream: Stream, dtype: DType) -> Value:
    """A class for each uniform value, by its place among the running sums. A logit that is not finite has no weight."""
    batch, classes = logits.shape
    core.require(count >= 0, "num_samples should be nonnegative, got {}", count)
    core.require(classes > 0, "num_classes should be positive, got {}", classes)
    logits = core.convert(logits, dtypes.float64)
    is_finite = core.abs_(logits) < math.inf
    largest = core.reduce(core.select(is_finite, logits, dtypes.float64.min), "max", [1], keep_dims=True)
    sums = core.scan(core.select(is_finite, core.exp(logits - largest), 0), "sum", 1)
    targets = uniform(stream, (batch, count), dtypes.float64) * core.slice_axis(sums, 1, classes - 1, 1)
    passed = core.expand_dims(sums, 1) <= core.expand_dims(targets, 2)
    return core.convert(core.reduce(core.convert(passed, dtypes.int64), "sum", [2]), dtype)


@op("Multinomial", "logits: T, num_samples: int32 -> output: output_dtype", ranks=(2, 0), traits=Trait.READS)
def multinomial(
    logits: Value, count: Value, *, seed: int = 0, seed2: int = 0, output_dtype: DType = dtypes.int64
) -> Value:
    samples = core.dim(count)
    reserved = (logits.shape[0], _block_count((samples,), WORDS), WORDS, 2)  # A sample takes two words.
    return _multinomial(logits, samples, node_stream(reserved, seed, seed2), output_dtype)


@op("StatelessMultinomial", "logits: T, num_samples: int32, seed: Tseed -> output: output_dtype", ranks=(2, 0, 1))
def multinomial_from_seed(logits: Value, count: Value, seed: Value, *, output_dtype: DType = dtypes.int64) -> Value:
    return _multinomial(logits, core.dim(count), Stream.from_seed(seed), output_dtype)
