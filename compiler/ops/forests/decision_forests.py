"""The ops of TensorFlow Decision Forests, which YDF's exports use too."""

import math
from collections.abc import Sequence

from tflower.compiler import core
from tflower.compiler.ir.nodes import Dim, Trait, Type, Value
from tflower.compiler.ops.common.row_splits import row_ids
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.forests import walking
from tflower.compiler.ops.nn.activations import softmax
from tflower.compiler.ops.state import variables
from tflower.runtime.dtypes import float64, int32, string
from tflower.runtime.host.forests.arrays import Forest, Link

_FEATURES = (
    "numerical_features: float32, boolean_features: float32, categorical_int_features: int32, "
    "categorical_set_int_features_values: int32, categorical_set_int_features_row_splits_dim_1: int64, "
    "categorical_set_int_features_row_splits_dim_2: int64"
)
_RANKS = (2, 2, 2, 1, 1, 1)
_PREDICTIONS = "dense_predictions: float32, dense_col_representation: string"


@op("SimpleMLCreateModelResource", "-> model_handle: resource", traits=Trait.READS)
def new_handle(*, shared_name: str = "") -> Value:
    return walking.new_handle(shared_name)


@op("SimpleMLLoadModelFromPathWithHandle", "model_handle: resource, path: string ->", traits=Trait.WRITES)
def load(handle: Value, folder: Value, *, file_prefix: str = "") -> None:
    types = [*walking.FOREST_TYPES, Type(string, (None,))]
    parts = core.host_call("ReadYggdrasil", [folder], types, stateful=True, prefix=file_prefix)
    walking.store(handle, [*zip((*Forest._fields, "classes"), parts)])


@op("SimpleMLLoadModelFromPath", "path: string ->", traits=Trait.WRITES)
def load_by_name(folder: Value, *, model_identifier: str) -> None:
    load(walking.new_handle(model_identifier), folder)


def _padded_sets(values: Value, splits: Value, examples: Dim, count: Dim) -> Value:
    """[examples, count, the size of the largest], padded with -1."""
    rows = row_ids(splits, values.shape[0])
    core.agree([splits.shape[0] - 1], [examples * count], "There are {} sets of categories, but should be {}")
    places = core.iota(values.shape) - core.gather(splits, [rows])
    most = core.as_dim(core.maximum(core.reduce(places, "max") + 1, 1))
    sets = core.scatter(core.full([core.product([examples, count]), most], -1, int32), [rows, places], values)
    return core.reshape(sets, [examples, count, most])


def _leaves(forest: Forest[Value], features: Sequence[Value]) -> Value:
    """Features of a kind that the model lacks have no rows. A category of -1 is missing, and an unknown one is 0."""
    *matrices, members, splits, outer = features
    examples = outer.shape[0] - 1
    for matrix in matrices:
        examples = core.larger(examples, matrix.shape[0])
    for matrix in matrices:
        fits = core.same_size(matrix.shape[0], examples) | core.same_size(matrix.shape[1], 0)
        core.require(fits, "Features of shape {} do not fit a batch of {}", matrix.shape, examples)
    parts = [core.reshape(core.convert(x, float64), [examples, x.shape[1]]) for x in matrices if x.shape[1] != 0]
    width, inputs = sum((x.shape[1] for x in matrices), 0), forest.categories.shape[0]
    sets = None
    if members.shape[0] != 0 or splits.shape[0] != 1:
        count = core.larger(inputs - width, 0)
        sets = _padded_sets(members, splits, examples, count)
        is_empty = core.equal(*(core.slice_axis(splits, 0, start, examples * count) for start in (0, 1)))
        is_missing = core.equal(core.pick(sets, 0, 2), -1) & ~core.reshape(is_empty, [examples, count])
        parts.append(-core.convert(is_missing, float64))
        known = core.expand_dims(core.slice_axis(forest.categories, 0, inputs - count, count), 1)
        sets = core.select((sets < -1) | (sets >= known), 0, sets)
    core.require(bool(parts), "There are no features")
    x = core.conform(core.concat(parts, 1), [examples, inputs], "The features have shape {}, but the model needs {}")
    known = core.convert(forest.categories, float64)
    category = core.select(core.equal(x, -1), math.nan, core.select((x < 0) | (x >= known), 0, x))
    return walking.reach_leaves(forest, core.select(known > 0, category, x), sets)


@op(
    "SimpleMLInferenceOpWithHandle",
    f"{_FEATURES}, model_handle: resource -> {_PREDICTIONS}",
    ranks=_RANKS,
    traits=Trait.READS,
)
def infer(*operands: Value, dense_output_dim: int) -> list[Value]:
    *features, handle = operands
    forest = walking.load_forest(handle)
    sums = walking.summed(forest, _leaves(forest, features))
    has_one = core.equal(forest.link, int(Link.LOGISTIC)) & (dense_output_dim == 2)
    message = "The model has {} outputs, not {}"
    core.require(has_one | core.same_size(sums.shape[1], dense_output_dim), message, sums.shape[1], dense_output_dim)
    y = sums = core.gather(sums, [core.iota([dense_output_dim])], 1)
    chance = core.logistic(sums)
    both = core.select(core.iota([dense_output_dim]) < dense_output_dim - 1, 1 - chance, chance)
    for link, linked in ((Link.LOGISTIC, both), (Link.SOFTMAX, softmax(sums)), (Link.EXP, core.exp(sums))):
        y = core.select(core.equal(forest.link, int(link)), linked, y)
    classes = variables.read(walking.part(handle, "classes", string, 1))
    return [y, core.pad(classes, [0], [dense_output_dim])]


@op("SimpleMLInferenceOp", f"{_FEATURES} -> {_PREDICTIONS}", ranks=_RANKS, traits=Trait.READS)
def infer_by_name(*features: Value, model_identifier: str, dense_output_dim: int) -> list[Value]:
    return infer(*features, walking.new_handle(model_identifier), dense_output_dim=dense_output_dim)


@op(
    "SimpleMLInferenceLeafIndexOpWithHandle",
    f"{_FEATURES}, model_handle: resource -> leaves: int32",
    ranks=_RANKS,
    traits=Trait.READS,
)
def leaf_numbers(*operands: Value) -> Value:
    forest = walking.load_forest(operands[-1])
    return core.gather(forest.leaf_number, [_leaves(forest, operands[:-1])])
