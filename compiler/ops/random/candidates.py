"""Candidate sampling: the few classes that a sampled loss scores, in the place of all.

With seeds, they are TensorFlow's very classes.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from tflower.compiler import core
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Trait, Type, Value
from tflower.compiler.ops.array.ordering import search
from tflower.compiler.ops.array.selection import GOLDEN_RATIO, true_positions
from tflower.compiler.ops.common.imperative import Buffer, Locals, as_index, repeat, when
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.random.distributions import fraction
from tflower.compiler.ops.random.philox import Stream, join_words
from tflower.runtime.dtypes import float32, float64, int32, int64, uint64
from tflower.runtime.host.unigrams import alias_table

_SIGNATURE = (
    "true_classes: int64 -> sampled_candidates: int64, true_expected_count: float32, sampled_expected_count: float32"
)
_RESERVED = 512  # Blocks of the stream for each candidate.


class _Distribution(NamedTuple):
    draw: Callable[..., Value]  # A class from random words, or -1 if it refuses them.
    probability: Callable[[Value], Value]
    words: int = 2  # That a draw takes. Only a draw of one word may refuse.


def _uniform(size: int) -> _Distribution:
    return _Distribution(
        lambda low, high: core.convert(join_words(low, high) % size, int64),
        lambda classes: core.full(classes.shape, 1 / size, float64),
    )


def _log_uniform(size: int) -> _Distribution:
    span = math.log1p(size)
    return _Distribution(
        lambda *words: (core.convert(core.exp(fraction(*words) * span), int64) - 1) % size,
        lambda classes: core.log1p(1 / (core.convert(classes, float64) + 1)) / span,
    )


def _by_counts(counts: Value) -> _Distribution:
    """The smallest words are refused, so that each remainder is as likely as the next."""
    sums = core.scan(counts, "sum")
    total = core.pick(sums, sums.shape[0] - 1)
    bound = core.convert(total, uint64)

    def draw(word: Value) -> Value:
        found = search(sums, core.flatten(core.convert(word % bound, float64)), after_equals=True)
        return core.select(word < (1 << 32) % bound, -1, core.reshape(found, word.shape))

    return _Distribution(draw, lambda classes: core.gather(counts, [classes]) / total, words=1)


def _by_aliases(weights: Value, chances: Value, aliases: Value, size: int) -> _Distribution:
    def draw(level: Value, place: Value) -> Value:
        drawn = core.convert(place % size, int64)
        return core.select(fraction(level) < core.gather(chances, [drawn]), drawn, core.gather(aliases, [drawn]))

    weights = core.convert(weights, float64)
    return _Distribution(draw, lambda classes: core.gather(weights, [classes]) / core.reduce(weights, "sum"))


def _check(classes: Value, num_true: int, num_sampled: int, size: int, unique: bool) -> None:
    core.require(num_sampled > 0 and size > 0, "num_sampled and range_max must be positive")
    core.require(num_sampled <= size or not unique, "The sampler's range is too small for {} classes", num_sampled)
    core.agree(classes.shape[1:], [num_true], "true_classes has {} columns, but num_true is {}")
    core.require_in_range(classes, size, "The true class")


class _Seen:
    """A set of up to `count` classes, as a table with linear probing that is at most half full."""

    def __init__(self, count: int) -> None:
        self._bits = count.bit_length() + 1
        self._slots = Buffer(core.full([1 << self._bits], -1, int64))

    def add(self, drawn: Value) -> Value:
        """Whether the class is new."""
        slots, mask = self._slots, (1 << self._bits) - 1
        at = Locals(slot=((drawn * core.constant(GOLDEN_RATIO, int64)) >> (64 - self._bits)) & mask)
        with repeat(lambda: (slots[at.slot] >= 0) & core.not_equal(slots[at.slot], drawn)):
            at.slot = (at.slot + 1) & mask
        is_new = slots[at.slot] < 0
        slots[at.slot] = drawn
        return is_new


def _one_by_one(draw: Callable[[Value], Value], count: int, unique: bool) -> tuple[Value, Value]:
    """The number of draws that were not refused, and the classes."""
    at, sampled = Locals(turn=0, tries=0, found=0), Buffer(core.zeros([count], int64))
    seen = _Seen(count) if unique else None
    with repeat(lambda: at.found < count):
        drawn = draw(at.turn)
        at.turn += 1
        with when(drawn >= 0):
            at.tries += 1
            sampled[at.found] = drawn
            at.found += as_index(seen.add(drawn)) if seen else 1
    return at.tries, sampled.items


def _sample(
    distribution: _Distribution, classes: Value, count: int, unique: bool, seed: int, seed2: int
) -> list[Value]:
    """If the classes are to be unique, the number of tries that it took goes into the expected counts."""
    stream = Stream.of_node(seed, seed2, _RESERVED * count)

    def draw(turn: Value) -> Value:
        first = core.convert(turn * distribution.words, uint64)
        return distribution.draw(*(stream.word(first + i) for i in range(distribution.words)))

    if unique or distribution.words == 1:
        tries, sampled = _one_by_one(draw, count, unique)
    else:
        tries, sampled = core.constant(count), draw(core.iota([count]))

    def expected(chosen: Value) -> Value:
        chance = distribution.probability(chosen)
        in_any_try = -core.expm1(core.convert(tries, float64) * core.log1p(-chance))
        return core.convert(core.select(core.equal(tries, count), chance * count, in_any_try), float32)

    return [sampled, expected(classes), expected(sampled)]


def _by_formula(
    distribution: Callable[[int], _Distribution],
    classes: Value,
    *,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int = 0,
    seed2: int = 0,
) -> list[Value]:
    _check(classes, num_true, num_sampled, range_max, unique)
    return _sample(distribution(range_max), classes, num_sampled, unique, seed, seed2)


op("UniformCandidateSampler", _SIGNATURE, ranks=(2,), traits=Trait.READS)(partial(_by_formula, _uniform))
op("LogUniformCandidateSampler", _SIGNATURE, ranks=(2,), traits=Trait.READS)(partial(_by_formula, _log_uniform))


@op("AllCandidateSampler", _SIGNATURE, ranks=(2,), traits=Trait.READS)
def all_classes(classes: Value, *, num_true: int, num_sampled: int) -> list[Value]:
    _check(classes, num_true, num_sampled, num_sampled, unique=True)
    return [core.iota([num_sampled]), core.full(classes.shape, 1, float32), core.full([num_sampled], 1, float32)]


@op("LearnedUnigramCandidateSampler ThreadUnsafeUnigramCandidateSampler", _SIGNATURE, ranks=(2,), traits=Trait.WRITES)
def learned_unigram(
    classes: Value, *, num_true: int, num_sampled: int, unique: bool, range_max: int, seed: int = 0, seed2: int = 0
) -> list[Value]:
    """A class weighs 1, and 1 more for each time that it was a true class in an earlier run."""
    _check(classes, num_true, num_sampled, range_max, unique)
    handle = core.variable(f"{current().node}:unigrams", core.Contents(float64, (range_max,), True))
    with core.updating(handle):
        (weights,) = core.cond(
            core.list_has(handle, 0), lambda: [core.list_get(handle, 0)], lambda: [core.full([range_max], 1, float64)]
        )
        core.list_set(handle, 0, core.scatter(weights, [classes], core.constant(1, float64), "sum"))
    return _sample(_by_counts(weights), classes, num_sampled, unique, seed, seed2)


@op("FixedUnigramCandidateSampler", _SIGNATURE, ranks=(2,), traits=Trait.READS)
def fixed_unigram(
    classes: Value,
    *,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    vocab_file: str = "",
    distortion: float = 1.0,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: tuple[float, ...] = (),
    seed: int = 0,
    seed2: int = 0,
) -> list[Value]:
    """The reserved classes come first, and weigh nothing. A shard has every `num_shards`-th class."""
    _check(classes, num_true, num_sampled, range_max, unique)
    core.require(bool(vocab_file) != bool(unigrams), "Give either vocab_file or unigrams")
    core.require(0 <= shard < num_shards and num_reserved_ids >= 0, "Invalid shard or num_reserved_ids")
    if vocab_file:
        (counts,) = core.host_call("Unigrams", [], [Type(float64, (None,))], stateful=True, path=vocab_file)
        powers = core.convert(core.power(counts, distortion), float32)
    else:
        with np.errstate(all="ignore"):
            listed = (np.array(unigrams) ** distortion).astype(np.float32)
        powers = core.constant(listed)
    total = powers.shape[0] + num_reserved_ids
    size = (total - shard + num_shards - 1) // num_shards
    core.require(core.same_size(size, range_max), "range_max is {}, but there are {} weights", range_max, size)
    weights = core.slice_axis(core.pad(powers, [num_reserved_ids], [total]), 0, shard, range_max, num_shards)
    core.require(core.reduce((weights >= 0) & (weights < math.inf), "min"), "A weight is negative or not finite")
    usable = core.reduce(core.convert(weights > 0, int64), "sum")
    core.require(usable >= (num_sampled if unique else 1), "Only {} classes have any weight", usable)
    if vocab_file:
        types = [Type(dtype, (range_max,)) for dtype in (float32, int64)]
        chances, aliases = core.host_call("AliasTable", [weights], types, stateful=True, name=current().node)
    else:
        chances, aliases = map(core.constant, alias_table(np.pad(listed, (num_reserved_ids, 0))[shard::num_shards]))
    return _sample(_by_aliases(weights, chances, aliases, range_max), classes, num_sampled, unique, seed, seed2)


@op(
    "ComputeAccidentalHits",
    "true_classes: int64, sampled_candidates: int64 -> indices: int32, ids: int64, weights: float32",
    ranks=(2, 1),
)
def accidental_hits(classes: Value, sampled: Value, *, num_true: int) -> list[Value]:
    """For each true class that was sampled: its row, its last place among the candidates, and a penalty."""
    core.agree(classes.shape[1:], [num_true], "true_classes has {} columns, but num_true is {}")
    flat = core.flatten(classes)
    matches = core.equal(core.expand_dims(flat, 1), core.expand_dims(sampled, 0))
    places = core.reduce(core.select(matches, core.iota(matches.shape, 1), -1), "max", [1])
    hits = true_positions(places >= 0)
    rows = core.convert(hits // max(num_true, 1), int32)
    return [rows, core.gather(places, [hits]), core.full(hits.shape, float32.min, float32)]
