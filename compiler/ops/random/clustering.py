"""The ops of k-means: each point's nearest centres, and two ways to draw the first centres from the points."""

import math

from tflower.compiler import core
from tflower.compiler.ir.nodes import Value
from tflower.compiler.ops.array.ordering import search, top_k
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.random.distributions import fraction
from tflower.compiler.ops.random.philox import Stream, join_words, unsigned
from tflower.runtime.dtypes import bool_, float32, float64, int64


def _half_norms(points: Value) -> Value:
    return core.reduce(points * points, "sum", [-1]) * 0.5


def _stream(seed: Value) -> Stream:
    """These ops keep no state, so a seed gives the same numbers in every run. Zero is a seed like any other."""
    return Stream(unsigned(seed), unsigned(0), unsigned(0))


@op(
    "NearestNeighbors",
    "points: float32, centers: float32, k: int64 -> nearest_center_indices: int64, nearest_center_distances: float32",
    ranks=(2, 2, 0),
)
def nearest_neighbors(points: Value, centers: Value, k: Value) -> list[Value]:
    """The distances are squared. A point's own norm does not decide the order, and is added afterwards."""
    core.require(points.shape[0] > 0, "There must be at least one point")
    core.require(k >= 0, "k must not be negative, but is {}", k)
    nearness = core.dot(points, core.transpose(centers, [1, 0])) - _half_norms(centers)
    nearest, indices = top_k(nearness, core.scalar(core.smaller(core.dim(k), centers.shape[0])), index_type=int64)
    return [indices, (core.expand_dims(_half_norms(points), 1) - nearest) * 2]


@op(
    "KmeansPlusPlusInitialization",
    "points: float32, num_to_sample: int64, seed: int64, num_retries_per_sample: int64 -> samples: float32",
    ranks=(2, 0, 0, 0),
)
def kmeans_plus_plus(points: Value, count: Value, seed: Value, retries: Value) -> Value:
    """A point is drawn in proportion to its squared distance from the centres so far.

    Of several draws, the one that leaves the least sum of those distances becomes the next centre.
    """
    size, stream, norms = points.shape[0], _stream(seed), _half_norms(points)
    core.require((count > 0) & (count <= size), "Cannot choose {} centres from {} points", count, size)
    retries = core.select(retries < 0, 2 + core.convert(core.log(core.convert(count, float64)), int64), retries)

    def draw(position: Value, sums: Value, is_chosen: Value) -> list[Value]:
        """The stream's next position, and a point that is not yet chosen. Without distances, all are as likely."""
        total = core.pick(sums, size - 1)
        is_weighted = (total > 0) & (total < math.inf)

        def attempt(position: Value, _: Value | None = None) -> list[Value]:
            low, high = stream.word(position), stream.word(position + 1)
            by_distance = core.pick(search(sums, core.reshape(fraction(low) * total, [1]), after_equals=True), 0)
            evenly = core.convert(join_words(low, high) % unsigned(size), int64)
            index = core.select(is_weighted, core.minimum(by_distance, core.scalar(size - 1)), evenly)
            return [core.select(is_weighted, position + 1, position + 2), index]

        return core.while_loop(lambda _, index: core.gather(is_chosen, [index]), attempt, attempt(position))

    def add_center(turn: Value, position: Value, distances: Value, is_chosen: Value, chosen: Value) -> list[Value]:
        # Rounding leaves a chosen point some distance from itself, which must not be all that there is to draw from.
        sums = core.scan(core.select(is_chosen, 0, core.maximum(distances, 0)), "sum")

        def try_point(number: Value, position: Value, *best: Value) -> list[Value]:
            position, index = draw(position, sums, is_chosen)
            to_point = norms - core.dot(points, core.gather(points, [index])) + core.gather(norms, [index])
            left = core.minimum(distances, to_point)
            tried = (core.reduce(left, "sum"), index, left)
            is_better = core.equal(number, 0) | (tried[0] < best[0])
            return [position, *(core.select(is_better, new, old) for new, old in zip(tried, best))]

        start = [position, core.constant(0, float32), core.constant(0, int64), distances]
        position, _, index, distances = core.for_loop(retries + 1, try_point, start)
        is_chosen |= core.equal(core.iota([size]), index)
        return [position, distances, is_chosen, core.update(chosen, core.reshape(index, [1]), [turn])]

    start = [unsigned(0), core.full([size], math.inf, float32), core.zeros([size], bool_)]
    chosen = core.for_loop(core.dim(count), add_center, [*start, core.zeros([core.dim(count)], int64)])[-1]
    return core.gather(points, [chosen])


@op("KMC2ChainInitialization", "distances: float32, seed: int64 -> index: int64", ranks=(1, 0))
def kmc2_chain(distances: Value, seed: Value) -> Value:
    """A Markov chain through the points, which moves on to the next with the ratio of their distances as its chance."""
    core.require(distances.shape[0] > 0, "There must be at least one distance")

    def move(turn: Value, index: Value) -> list[Value]:
        bar = fraction(_stream(seed).word(unsigned(turn))) * core.gather(distances, [index])
        return [core.select(core.gather(distances, [turn + 1]) > bar, turn + 1, index)]

    return core.for_loop(distances.shape[0] - 1, move, [core.constant(0, int64)])[0]
