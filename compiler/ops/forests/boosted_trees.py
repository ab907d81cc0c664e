"""What the exports of TensorFlow 1's BoostedTrees estimators run: buckets of features, and trees over them."""

from itertools import accumulate

from tflower.compiler import core
from tflower.compiler.ir.nodes import Trait, Value
from tflower.compiler.ops.array.ordering import search
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.forests import walking
from tflower.compiler.ops.state import variables
from tflower.runtime.dtypes import float32, float64, int32
from tflower.runtime.host.forests.arrays import Forest

_ENSEMBLE, _QUANTILES = "tree_ensemble_handle: resource", "quantile_stream_resource_handle: resource"


@op("BoostedTreesEnsembleResourceHandleOp", "-> resource: resource", traits=Trait.READS)
@op("BoostedTreesQuantileStreamResourceHandleOp", "-> resource: resource", traits=Trait.READS)
def new_handle(*, shared_name: str = "") -> Value:
    return walking.new_handle(shared_name)


@op(
    "BoostedTreesDeserializeEnsemble",
    f"{_ENSEMBLE}, stamp_token: int64, tree_ensemble_serialized: string ->",
    ranks=(None, 0, 0),
    traits=Trait.WRITES,
)
def deserialize(handle: Value, stamp: Value, serialized: Value) -> None:
    """The stamp matters only to training."""
    walking.store(
        handle, [*zip(Forest._fields, core.host_call("ReadTreeEnsemble", [serialized], walking.FOREST_TYPES))]
    )


@op(
    "BoostedTreesPredict",
    f"{_ENSEMBLE}, bucketized_features: num_bucketized_features * int32 -> logits: float32",
    traits=Trait.READS,
)
def predict(handle: Value, features: list[Value], *, logits_dimension: int) -> Value:
    core.require(bool(features) and all(x.rank in (1, 2) for x in features), "Features must be vectors or matrices")
    matrices = [core.reshape(x, (x.shape[0], core.product(x.shape[1:]))) for x in features]
    forest, x = walking.load_forest(handle), core.convert(core.concat(matrices, 1), float64)
    inputs, columns = (core.slice_axis(forest.feature, 1, place, 1) for place in (0, 1))
    core.require_in_range(inputs, len(features), "The ensemble's feature")
    starts = core.vector([*accumulate((matrix.shape[1] for matrix in matrices), initial=0)], int32)
    forest = forest._replace(feature=core.gather(starts, [inputs]) + columns)
    logits = walking.summed(forest, walking.reach_leaves(forest, x))
    return core.pad(logits, [0, 0], [x.shape[0], logits_dimension])


@op(
    "BoostedTreesQuantileStreamResourceDeserialize",
    f"{_QUANTILES}, bucket_boundaries: num_streams * float32 ->",
    ranks=(None, 1),
    traits=Trait.WRITES,
)
def set_boundaries(handle: Value, boundaries: list[Value]) -> None:
    walking.store(handle, [(str(number), each) for number, each in enumerate(boundaries)])


@op(
    "BoostedTreesQuantileStreamResourceGetBucketBoundaries",
    f"{_QUANTILES} -> bucket_boundaries: num_features * float32",
    traits=Trait.READS,
)
def get_boundaries(handle: Value, *, num_features: int) -> list[Value]:
    return [variables.read(walking.part(handle, str(number), float32, 1)) for number in range(num_features)]


@op(
    "BoostedTreesBucketize",
    "float_values: num_features * float32, bucket_boundaries: num_features * float32 -> buckets: num_features * int32",
    ranks=(None, 1),
)
def bucketize(features: list[Value], boundaries: list[Value]) -> list[Value]:
    """A bucket ends with its boundary, but the last has no end."""
    inner = (core.slice_axis(ends, 0, 0, core.larger(ends.shape[0] - 1, 0)) for ends in boundaries)
    return [core.convert(search(ends, core.flatten(x), False), int32) for x, ends in zip(features, inner)]
