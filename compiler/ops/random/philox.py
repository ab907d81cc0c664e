"""Streams of the Philox generator, and where the random ops keep theirs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from tflower.compiler import core
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Dim, Op, Value
from tflower.runtime import dtypes

WORDS = 4  # That one value of the counter gives.
_SCRAMBLING_KEY = 0x02461E29_3EC8F720


def unsigned(x: Dim) -> Value:
    return core.convert(x, dtypes.uint64) if isinstance(x, Value) else core.constant(x, dtypes.uint64)


def join_words(low: Value, high: Value) -> Value:
    return low | (high << 32)


def _state(node: str, seed: int, seed2: int) -> Value:
    """The variable in which a stateful op keeps its stream."""
    return core.variable(f"{node}:random:{seed}:{seed2}", core.Contents(dtypes.uint64, (3,), True))


def _first_state(seed: int, seed2: int) -> list[Value]:
    key, high = (seed, seed2) if seed or seed2 else (core.entropy(), core.entropy())
    return [core.stack([unsigned(key), unsigned(0), unsigned(high)])]


def _seeds(op: Op) -> tuple[int, int]:
    return op.attrs.get("seed", 0), op.attrs.get("seed2", 0)


def is_seeded(op: Op) -> bool:
    return any(_seeds(op))


def rewind_streams(ops: Iterable[Op]) -> None:
    """Take these seeded ops of the `tf` dialect back to their first numbers."""
    for node, seeds in dict.fromkeys((op.node, _seeds(op)) for op in ops):
        with core.updating(handle := _state(node, *seeds)):
            core.list_set(handle, 0, _first_state(*seeds)[0])


@dataclass(frozen=True)
class Stream:
    """A key and the halves of a 128-bit counter, each a u64 scalar."""

    key: Value
    low: Value
    high: Value

    @classmethod
    def from_seed(cls, seed: Value) -> Stream:
        """The stream of a stateless op. Scrambling makes it not matter which of the two seeds varies."""
        core.agree(seed.shape, [2], "The seed must have shape [2], not {}")
        low, high = (unsigned(core.convert(core.pick(seed, i), dtypes.int64)) for i in range(2))
        a, b, c, d = cls(unsigned(_SCRAMBLING_KEY), low, high).words(unsigned(0))
        return cls(join_words(a, b), unsigned(0), join_words(c, d))

    @classmethod
    def of_node(cls, seed: int, seed2: int, advance: Dim) -> Stream:
        """The stream of a stateful op, which then moves on by `advance`. Without seeds it starts anywhere."""
        handle, start = _state(current().node, seed, seed2), partial(_first_state, seed, seed2)
        with core.updating(handle):
            (state,) = core.cond(core.list_has(handle, 0), lambda: [core.list_get(handle, 0)], start)
            stream = cls(*(core.pick(state, i) for i in range(3)))
            core.list_set(handle, 0, core.stack([stream.key, *stream.counter(unsigned(advance))]))
        return stream

    def counter(self, offsets: Value) -> list[Value]:
        """The low and high halves of the counter, this far on."""
        low = self.low + offsets
        return [low, self.high + core.convert(low < offsets, dtypes.uint64)]

    def advanced(self, blocks: Dim) -> Stream:
        return Stream(self.key, *self.counter(unsigned(blocks)))

    def words(self, offsets: Value) -> list[Value]:
        """The four random words for each offset from the counter."""
        key, low, high = core.broadcast_all(self.key, *self.counter(offsets))
        return [core.philox(key, low, high, index) for index in range(WORDS)]

    def word(self, position: Value) -> Value:
        """One word of the stream, for samplers that take them one at a time."""
        low, high = self.counter(position >> 2)
        return core.philox(self.key, low, high, position)

    def blocks(self, count: Dim) -> list[Value]:
        """The four random words for each of the next `count` values of the counter."""
        return self.words(core.iota([count], 0, dtypes.uint64))
