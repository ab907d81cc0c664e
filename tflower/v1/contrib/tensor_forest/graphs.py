"""TensorFlow's interface to a forest: its parameters, and the graphs that train it and predict with it."""

import math
import random as python_random
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from tflower.compiler.frontend.graph import Tensor, convert_to_tensor, raw
from tflower.runtime import dtypes
from tflower.runtime.errors import UnimplementedError
from tflower.v1.contrib.tensor_forest.growing import Features, Forest
from tflower.v1.contrib.tensor_forest.objectives import Classification, Regression
from tflower.v1.framework.graphs import group
from tflower.v1.framework.sparse_tensor import SparseTensor
from tflower.v1.ops import random
from tflower.v1.ops.arrays import concat, ensure_shape, meshgrid, reshape, shape, size, stack, zeros
from tflower.v1.ops.elementwise import cast, divide, equal, maximum, negative, range_
from tflower.v1.ops.indexing import boolean_mask, gather, gather_nd, where_v2
from tflower.v1.ops.reductions import reduce_mean, reduce_sum, unsorted_segment_sum

_TESTS = {"less_or_equal": raw.LessEqual, "less": raw.Less}
_PHILOX = 1
_ONLY_DEFAULTS = {
    "split_finish_name": "basic",
    "split_pruning_name": "none",
    "collate_examples": False,
    "initialize_average_splits": False,
    "inference_tree_paths": False,
    "param_file": None,
}


class ForestHParams:
    """`num_classes` and `num_features` must be given. For `regression`, the first is the number of targets."""

    num_classes: int
    num_features: int
    regression, base_random_seed, split_name = False, 0, "less_or_equal"

    def __init__(
        self,
        num_trees: int = 100,
        max_nodes: int = 10000,
        bagging_fraction: float = 1.0,
        num_splits_to_consider: Any = 0,
        feature_bagging_fraction: float = 1.0,
        max_fertile_nodes: int = 0,
        split_after_samples: Any = 250,
        **others: Any,
    ) -> None:
        self.num_trees, self.max_nodes, self.max_fertile_nodes = num_trees, max_nodes, max_fertile_nodes
        self.bagging_fraction, self.feature_bagging_fraction = bagging_fraction, feature_bagging_fraction
        self.num_splits_to_consider, self.split_after_samples = num_splits_to_consider, split_after_samples
        vars(self).update(_ONLY_DEFAULTS | others)

    def values(self) -> dict[str, Any]:
        return vars(self)

    def fill(self) -> Self:
        """Works out the parameters that follow from the others."""
        self.num_outputs, self.num_output_columns = self.num_classes if self.regression else 1, self.num_classes + 1
        self.num_splits_to_consider = self.num_splits_to_consider or min(max(10, math.isqrt(self.num_features)), 1000)
        self.bagged_num_features = int(self.feature_bagging_fraction * self.num_features)
        self.bagged_features = None
        if self.feature_bagging_fraction < 1:
            bag = partial(python_random.sample, range(self.num_features), self.bagged_num_features)
            self.bagged_features = [bag() for _ in range(self.num_trees)]
        return self


class RandomForestGraphs:
    """Data is a matrix of floats, or a dictionary of matrices, in which integers are categories."""

    def __init__(self, params: ForestHParams, *, device_assigner: Any = None, training: bool = True, **others: Any):
        refused = [name for name, default in _ONLY_DEFAULTS.items() if getattr(params, name) != default]
        counts = {name: getattr(params, name) for name in ("num_splits_to_consider", "split_after_samples")}
        refused += [name for name, count in counts.items() if isinstance(count, str) and not count.isdigit()]
        if refused := refused + [name for name, value in others.items() if value is not None]:
            raise UnimplementedError(f"tflower's random forest does not take this value of {', '.join(refused)}")
        if params.split_name not in _TESTS:
            raise ValueError(f"split_name must be 'less_or_equal' or 'less', not {params.split_name!r}")
        self.params = params
        objective = (Regression if params.regression else Classification)(params.num_classes)
        candidates, split_after = int(params.num_splits_to_consider), float(params.split_after_samples)
        self._forest = Forest(objective, params.num_trees, params.max_nodes, candidates, split_after)

    def training_graph(self, input_data: Any, input_labels: Any, *, input_weights: Any = None) -> Any:
        params, x = self.params, self._features(input_data)
        trees, rows = self._visits(x)
        if params.bagging_fraction < 1:
            in_bag = random.uniform(shape(rows), seed=params.base_random_seed or None) < params.bagging_fraction
            trees, rows = boolean_mask(trees, in_bag), boolean_mask(rows, in_bag)
        labels = concat(_in_order(input_labels), 1) if isinstance(input_labels, Mapping) else input_labels
        contributions = self._forest.objective.contributions(convert_to_tensor(labels), input_weights)
        draw = partial(self._draw, shape(x.values)[0])
        return group(self._forest.learn(x, trees, rows, contributions, draw), name="train")

    def inference_graph(self, input_data: Any) -> tuple[Tensor, Tensor, Tensor]:
        """The mean of the trees' predictions, an empty tensor in the place of their paths, and the variance."""
        forest, x = self._forest, self._features(input_data)
        leaves = reshape(forest.leaves(x, *self._visits(x)), [forest.trees, -1])
        each = forest.objective.prediction(gather(forest.value, leaves))
        mean = divide(reduce_sum(each, 0), forest.trees, name="probabilities")
        return mean, zeros([0, forest.trees], dtypes.string), maximum(0.0, reduce_mean(each * each, 0) - mean * mean)

    def average_size(self) -> Tensor:
        return reduce_mean(cast(self._forest.sizes, dtypes.float32))

    def training_loss(self, features: Any, labels: Any, name: str | None = "training_loss") -> Any:
        """It falls for as long as the trees grow."""
        return negative(self.average_size(), name=name)

    def validation_loss(self, features: Any, labels: Any) -> Any:
        return self.training_loss(features, labels, None)

    def feature_importances(self) -> Any:
        """Each feature's share of the splits."""
        is_split = cast(self._forest.left > 0, dtypes.int32)
        counts = unsorted_segment_sum(is_split, self._forest.feature, self.params.num_features)
        return counts / reduce_sum(counts)

    def _features(self, data: Any) -> Features:
        parts = _in_order(data) if isinstance(data, Mapping) else [data]
        if any(isinstance(part, SparseTensor) or getattr(part, "dtype", None) is dtypes.string for part in parts):
            raise UnimplementedError("tflower's random forest takes dense numbers, not strings or sparse tensors")
        parts = [part[:, None] if part.shape.rank == 1 else part for part in map(convert_to_tensor, parts)]
        values = concat([cast(part, dtypes.float32) for part in parts], 1)
        is_category = concat([raw.Fill(shape(part)[1:], part.dtype.is_integer) for part in parts], 0)

        def goes_left(value: Tensor, feature: Tensor, threshold: Tensor) -> Tensor:
            is_below = _TESTS[self.params.split_name](value, threshold)
            return where_v2(gather(is_category, feature), equal(value, threshold), is_below)

        return Features(ensure_shape(values, [None, self.params.num_features]), goes_left)

    def _visits(self, x: Features) -> list[Tensor]:
        """Every pair of a tree and a row."""
        grids = meshgrid(range_(self.params.num_trees), range_(shape(x.values)[0]), indexing="ij")
        return [reshape(grid, [-1]) for grid in grids]

    def _draw(self, batch_size: Tensor, trees: Tensor, turns: Tensor) -> Tensor:
        """With a seed these are TensorFlow's features: each tree has its own stream, which every batch starts anew."""
        params, choices = self.params, self.params.bagged_num_features
        if seed := params.base_random_seed:
            stream = partial(raw.StatelessRandomUniformIntV2, [batch_size])
            keys = np.arange(seed, seed + params.num_trees).astype(np.uint64)
            streams = stack([stream([key], np.zeros(2, np.uint64), _PHILOX, 0, choices) for key in keys])
            drawn = gather_nd(streams, stack([trees, turns], 1))
        else:
            drawn = random.uniform([size(trees)], 0, choices, dtypes.int32)
        return gather_nd(params.bagged_features, stack([trees, drawn], 1)) if params.bagged_features else drawn


def _in_order(columns: Mapping[Any, Any]) -> list[Any]:
    return [columns[key] for key in sorted(columns)]
