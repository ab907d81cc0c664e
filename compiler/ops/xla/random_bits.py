"""XLA's two generators of random bits, bit for bit. The state is a key and then a counter, as u64s."""

from collections.abc import Sequence

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Value
from tflower.compiler.ops.common import extents
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.random.philox import Stream, join_words, unsigned
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType

_ALGORITHMS = {1: "PHILOX", 2: "THREE_FRY", 3: "DEFAULT"}  # By TensorFlow's numbers.
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


def _philox(state: Sequence[Value], shape: Sequence[Dim], is_wide: bool) -> tuple[list[Value], Value]:
    """A state of two numbers has its key stand in for the counter's high half."""
    stream, count = Stream(state[0], state[1], state[2 % len(state)]), core.product(shape)
    blocks = extents.ceil_quotient(count, 2 if is_wide else 4)
    words = stream.blocks(blocks)
    words = [join_words(*words[:2]), join_words(*words[2:])] if is_wide else words
    bits = core.reshape(core.slice_(core.flatten(core.stack(words, 1)), [0], [count]), shape)
    return [state[0], *stream.counter(unsigned(blocks))][: len(state)], bits


def _halves(x: Value) -> list[Value]:
    return [core.convert(half, dtypes.uint32) for half in (x, x >> 32)]


def _three_fry_words(key: Value, first: Value, shape: Sequence[Dim]) -> list[Value]:
    """Threefry 2x32 with twenty rounds, for a counter that runs through `shape`."""
    keys = _halves(key)
    keys.append(keys[0] ^ keys[1] ^ _PARITY)
    a, b = _halves(first + core.reshape(core.iota([core.product(shape)], 0, dtypes.uint64), shape))
    a, b = a + keys[0], b + keys[1]
    for group in range(1, 6):
        for by in _ROTATIONS[(group - 1) % 2]:
            a += b
            b = ((b << by) | (b >> (32 - by))) ^ a
        a, b = a + keys[group % 3], b + (keys[(group + 1) % 3] + group)
    return [a, b]


def _three_fry(state: Sequence[Value], shape: Sequence[Dim], is_wide: bool) -> tuple[list[Value], Value]:
    """The two words of a counter lie side by side along the first even axis, or else along the longest."""
    key, counter = state[:2]
    if is_wide:
        words = (core.convert(word, dtypes.uint64) for word in _three_fry_words(key, counter, shape))
        return [key, counter + unsigned(core.product(shape)), *state[2:]], join_words(*words)
    sizes = core.static_ints(core.vector(shape), "The shape of ThreeFry's result") or [1]
    axis = next((axis for axis, size in enumerate(sizes) if size % 2 == 0), sizes.index(max(sizes)))
    pairs = extents.ceil_quotient(sizes[axis], 2)
    half = core.replaced(sizes, axis, pairs)
    bits = core.reshape(
        core.stack(_three_fry_words(key, counter, half), axis + 1), core.replaced(sizes, axis, 2 * pairs)
    )
    bits = core.reshape(core.slice_axis(bits, axis, 0, sizes[axis]), shape)
    return [key, counter + unsigned(core.product(half)), *state[2:]], bits


def random_bits(algorithm: str, state: Value, shape: Sequence[Dim], dtype: DType) -> list[Value]:
    """The next state, and the bits. The default is that of XLA's CPU backend."""
    core.require(algorithm in _ALGORITHMS.values(), "There is no generator '{}'", algorithm)
    core.require(dtype.is_integer, "Random bits are integers, not {}", dtype.name)
    core.require_rank(state, 1, "the state")
    length = core.static_int(core.scalar(state.shape[0]), "The length of a generator's state")
    is_valid = state.dtype is dtypes.uint64 and length in (2, 3)
    core.require(is_valid, "The state must be 2 or 3 uint64s, not {} {}s", length, state.dtype.name)
    generate = _three_fry if algorithm == "THREE_FRY" else _philox
    following, bits = generate([core.pick(state, i) for i in range(length)], shape, dtype.size == 8)
    return [core.stack(following), core.convert(bits, dtype)]


@op(
    "XlaRngBitGenerator",
    "algorithm: int32, initial_state: uint64, shape: Tshape -> output_key: uint64, output: dtype",
    defaults={"Tshape": dtypes.int32},
)
def xla_rng_bit_generator(algorithm: Value, state: Value, shape: Value, *, dtype: DType = dtypes.uint64) -> list[Value]:
    number = core.static_int(algorithm, "The algorithm")
    return random_bits(_ALGORITHMS.get(number, str(number)), state, extents.sizes(shape), dtype)
