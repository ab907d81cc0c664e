"""`tf.contrib.factorization`: the graph of k-means clustering."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, raw
from tflower.runtime import dtypes
from tflower.v1.framework.graphs import control_dependencies, group, with_dependencies
from tflower.v1.nn.normalization import l2_normalize
from tflower.v1.ops import random
from tflower.v1.ops.arrays import concat, ones, ones_like, reshape, shape, zeros, zeros_like
from tflower.v1.ops.control_flow import cond
from tflower.v1.ops.debugging import assert_equal
from tflower.v1.ops.elementwise import cast, equal, maximum
from tflower.v1.ops.indexing import gather
from tflower.v1.ops.products import matmul
from tflower.v1.ops.reductions import reduce_sum, unsorted_segment_sum
from tflower.v1.state.assignment import assign
from tflower.v1.state.variables import Variable

__all__ = [
    "COSINE_DISTANCE", "KMC2_INIT", "KMEANS_PLUS_PLUS_INIT", "RANDOM_INIT", "SQUARED_EUCLIDEAN_DISTANCE", "KMeans",
]  # fmt: skip

SQUARED_EUCLIDEAN_DISTANCE, COSINE_DISTANCE = "squared_euclidean", "cosine"
RANDOM_INIT, KMEANS_PLUS_PLUS_INIT, KMC2_INIT = "random", "kmeans_plus_plus", "kmc2"
CLUSTERS_VAR_NAME = "clusters"


@dataclass(eq=False)
class KMeans:
    """`inputs` is a matrix with a point in each row, or a list of such.

    `initial_clusters` is the name of a method, the centres themselves, or a function that gives more of them from the
    inputs and the number that is still wanted.
    """

    inputs: Any
    num_clusters: Any
    initial_clusters: Any = RANDOM_INIT
    distance_metric: str = SQUARED_EUCLIDEAN_DISTANCE
    use_mini_batch: bool = False
    mini_batch_steps_per_iteration: int = 1
    random_seed: int = 0
    kmeans_plus_plus_num_retries: int = 2
    kmc2_chain_length: int = 200

    def __post_init__(self) -> None:
        self._method = self.initial_clusters if isinstance(self.initial_clusters, str) else None
        if self._method not in (None, RANDOM_INIT, KMEANS_PLUS_PLUS_INIT, KMC2_INIT):
            raise ValueError(f"initial_clusters must be 'random', 'kmeans_plus_plus' or 'kmc2', not {self._method!r}")
        if self.distance_metric not in (SQUARED_EUCLIDEAN_DISTANCE, COSINE_DISTANCE):
            raise ValueError(f"distance_metric must be 'squared_euclidean' or 'cosine', not {self.distance_metric!r}")
        self._shards = [convert_to_tensor(x) for x in (self.inputs if isinstance(self.inputs, list) else [self.inputs])]
        self._is_cosine = self.distance_metric == COSINE_DISTANCE

    def training_graph(self) -> tuple[Any, ...]:
        """Six things: for each input, its points' distances to all centres, their nearest centres and the distances to
        those; whether there are enough centres; an op to run until there are; and the op that moves them.
        """
        is_given = self._method is None and not callable(self.initial_clusters)
        count = shape(self.initial_clusters)[0] if is_given else convert_to_tensor(self.num_clusters)
        centers = moving = _no_centers(CLUSTERS_VAR_NAME)
        initialized = Variable(False, name="initialized")
        if is_delayed := self.use_mini_batch and self.mini_batch_steps_per_iteration > 1:
            moving = _no_centers("clusters_updated")
            countdown = Variable(int(self.mini_batch_steps_per_iteration), dtype=dtypes.int64, name="update_in_steps")
        initialize = self._initializer(count, list(dict.fromkeys([centers, moving])), initialized)

        points = list(map(self._normalized, self._shards))
        current = self._normalized(centers) if self.use_mini_batch and not is_delayed else convert_to_tensor(centers)
        all_scores, nearest, scores = zip(*(self._distances(x, current) for x in points))
        members = concat(list(nearest), 0)
        sums = unsorted_segment_sum(concat(points, 0), members, count)
        sizes = unsorted_segment_sum(ones_like(members), members, count)
        if not self.use_mini_batch:
            train: Any = assign(centers, self._normalized(sums / (_column(sizes) + 1e-6)))
        else:
            seen = Variable((zeros if is_delayed else ones)([count], dtypes.int64))
            with control_dependencies([self._publish(centers, moving, seen, countdown)] if is_delayed else []):
                train = _move_means(moving, seen, sums, sizes)
        return all_scores, nearest, scores, initialized, initialize, train

    def _normalized(self, points: Any) -> Tensor:
        return l2_normalize(points, 1) if self._is_cosine else convert_to_tensor(points)

    def _distances(self, points: Tensor, centers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Between unit vectors, the cosine distance is half the squared one."""
        products = matmul(points, centers, transpose_b=True)
        nearest, least = (each[:, 0] for each in raw.NearestNeighbors(points, centers, 1))
        if self._is_cosine:
            return 1 - products, nearest, least * 0.5
        squared = reduce_sum(points * points, 1, True) - 2 * products + reduce_sum(centers * centers, 1)
        return squared, nearest, least

    def _publish(self, centers: Variable, moving: Variable, seen: Variable, countdown: Variable) -> Any:
        """Once in an iteration, the centres catch up with the moving means, which then start again."""

        def catch_up() -> Any:
            return group(
                assign(centers, self._normalized(moving)),
                assign(seen, zeros_like(seen)),
                assign(countdown, int(self.mini_batch_steps_per_iteration) - 1),
            )

        return cond(countdown <= 0, catch_up, lambda: group(countdown.assign_sub(1)))

    def _initializer(self, count: Tensor, holders: list[Variable], initialized: Variable) -> Any:
        found = reshape(holders[0], [shape(holders[0])[0], shape(self._shards[0])[1]])
        wanted = count - shape(found)[0]

        def add_centers() -> Any:
            centers = concat([found, self._normalized(self._more_centers(found, wanted))], 0)
            with control_dependencies([assign(holder, centers, validate_shape=False) for holder in holders]):
                return group(assign(initialized, equal(shape(centers)[0], count)))

        too_many = partial(assert_equal, wanted, 0, message="There are more centres than num_clusters")
        return cond(wanted > 0, add_centers, lambda: group(too_many()))

    def _more_centers(self, found: Tensor, wanted: Tensor) -> Any:
        first, seed = self._shards[0], self.random_seed
        if self._method == RANDOM_INIT:
            points = concat(self._shards, 0)
            size = shape(points, out_type=dtypes.int64)[0]
            drawn = partial(random.uniform, [wanted], 0, size, dtypes.int64, seed)
            return cond(shape(points)[0] <= wanted, lambda: points, lambda: gather(points, drawn()))
        if self._method == KMEANS_PLUS_PLUS_INIT:
            retries = self.kmeans_plus_plus_num_retries
            return raw.KmeansPlusPlusInitialization(self._normalized(first), cast(wanted, dtypes.int64), seed, retries)
        if self._method == KMC2_INIT:
            return cond(equal(shape(found)[0], 0), lambda: first[:1], lambda: self._end_of_chain(found))
        if callable(self.initial_clusters):
            return self.initial_clusters(self._shards, wanted)
        given = convert_to_tensor(self.initial_clusters)
        return with_dependencies([assert_equal(wanted, shape(given)[0])], given)

    def _end_of_chain(self, found: Tensor) -> Any:
        """One centre a run. TensorFlow runs several chains if the points suffice, but keeps only the last to end."""
        chain = self._shards[0][: self.kmc2_chain_length]
        distances = raw.NearestNeighbors(chain, found, 1).nearest_center_distances[:, 0]
        return gather(chain, [raw.KMC2ChainInitialization(distances, self.random_seed)])


def _no_centers(name: str) -> Variable:
    return Variable(zeros([0, 0]), name=name, shape=[None, None])


def _column(counts: Any) -> Any:
    return cast(counts, dtypes.float32)[:, None]


def _move_means(means: Variable, seen: Variable, sums: Tensor, sizes: Tensor) -> Any:
    """Each is the mean of the points that it has seen, and takes in `sizes` more."""
    total = seen.read_value() + sizes
    steps = (sums - _column(sizes) * means.read_value()) / _column(maximum(total, 1))
    with control_dependencies([steps]):
        return group(means.assign_add(steps), assign(seen, total))
