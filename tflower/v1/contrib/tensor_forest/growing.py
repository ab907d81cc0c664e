"""A forest in variables, and the ops that walk and grow all its trees at once.

A new leaf turns each of its first examples into a candidate: a random feature, with that example's value as the
threshold. The later ones are counted on either side of each candidate. When there are enough, the best one splits it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tflower.compiler.frontend.graph import Tensor, name_scope, raw
from tflower.runtime import dtypes
from tflower.v1.contrib.tensor_forest.objectives import Classification, Regression
from tflower.v1.framework.graphs import control_dependencies, group
from tflower.v1.ops.arrays import (
    broadcast_to,
    concat,
    invert_permutation,
    ones_like,
    pad,
    reshape,
    shape,
    size,
    stack,
    zeros,
    zeros_like,
)
from tflower.v1.ops.control_flow import cond, while_loop
from tflower.v1.ops.elementwise import equal, maximum, range_
from tflower.v1.ops.indexing import argsort, boolean_mask, gather, gather_nd, searchsorted, where_v2
from tflower.v1.ops.reductions import argmin, reduce_any, reduce_sum
from tflower.v1.state.variables import Variable


class Features(NamedTuple):
    values: Tensor  # [examples, features].
    goes_left: Callable[[Tensor, Tensor, Tensor], Tensor]  # Of a value, its feature and a threshold.

    def at(self, rows: Tensor, features: Tensor) -> Tensor:
        return gather_nd(self.values, _pairs(rows, features))

    def test(self, rows: Tensor, features: Tensor, thresholds: Tensor) -> Tensor:
        return self.goes_left(self.at(rows, features), features, thresholds)


@dataclass(eq=False)
class Forest:
    """Each variable but `sizes` has a row for every node, and spare rows of zeros. The roots come first."""

    objective: Classification | Regression
    trees: int
    max_nodes: int
    candidates: int
    split_after: float

    def __post_init__(self) -> None:
        self._by_node: list[Variable] = []
        with name_scope(None, "forest"):
            self.sizes = Variable([1] * self.trees, False, name="sizes", use_resource=True)
            self.left = self._table("left", dtypes.int32)  # The right child is the next node. A leaf has 0.
            self.feature = self._table("feature", dtypes.int32)
            self.threshold = self._table("threshold", dtypes.float32)
            self.value = self._table("value", dtypes.float32, self.objective.outputs)
            self._proposed = self._table("proposed", dtypes.int32)
            self._features = self._table("candidate_features", dtypes.int32, self.candidates)
            self._thresholds = self._table("candidate_thresholds", dtypes.float32, self.candidates)
            # Of the examples that go left. One more column has the sums of all.
            self._sums = self._table("sums", dtypes.float32, self.objective.statistics, self.candidates + 1)

    def _table(self, name: str, dtype: Any, *sizes: int) -> Variable:
        start = zeros([self.trees, *sizes], dtype)
        self._by_node.append(Variable(start, False, name=name, shape=[None, *sizes], use_resource=True))
        return self._by_node[-1]

    def leaves(self, x: Features, trees: Tensor, rows: Tensor) -> Any:
        """Where each of these rows ends in the tree beside it."""
        left, feature, threshold = (table.read_value() for table in (self.left, self.feature, self.threshold))

        def descend(nodes: Tensor) -> Tensor:
            children, goes_left = gather(left, nodes), x.test(rows, gather(feature, nodes), gather(threshold, nodes))
            return where_v2(children > 0, where_v2(goes_left, children, children + 1), nodes)

        return while_loop(lambda nodes: reduce_any(gather(left, nodes) > 0), descend, [trees])

    def learn(
        self, x: Features, trees: Tensor, rows: Tensor, contributions: Sequence[Tensor], draw: Callable[..., Tensor]
    ) -> Any:
        """Shows each row to the tree beside it. `draw(trees, turns)` gives the features of new candidates."""
        leaves = self.leaves(x, trees, rows)
        statistics, amounts = (gather(each, rows) for each in contributions)
        targets = _pairs(leaves[:, None], statistics)
        places = gather(self._proposed, leaves) + _ranks(leaves)
        proposes = places < self.candidates
        with control_dependencies([self._propose(x, draw, *_kept(proposes, trees, rows, leaves, places))]):
            updates = [self._count(x, *_kept(~proposes, rows, leaves, targets, amounts))]
        if self.objective.leaves_learn:
            updates.append(self.value.scatter_nd_add(targets, amounts))
        with control_dependencies(updates):
            return self._grow(*_kept(equal(_ranks(leaves), 0), trees, leaves))

    def _propose(
        self, x: Features, draw: Callable[..., Tensor], trees: Tensor, rows: Tensor, leaves: Tensor, places: Tensor
    ) -> Any:
        features, slots = draw(trees, _ranks(trees)), _pairs(leaves, places)
        return group(
            self._features.scatter_nd_update(slots, features),
            self._thresholds.scatter_nd_update(slots, x.at(rows, features)),
            self._proposed.scatter_nd_add(leaves[:, None], ones_like(leaves)),
        )

    def _count(self, x: Features, rows: Tensor, leaves: Tensor, targets: Tensor, amounts: Tensor) -> Any:
        goes_left = x.test(rows[:, None], gather(self._features, leaves), gather(self._thresholds, leaves))
        counts = pad(goes_left, [[0, 0], [0, 1]], constant_values=True)
        return group(self._sums.scatter_nd_add(targets, where_v2(counts[:, None], amounts[:, :, None], 0.0)))

    def _grow(self, trees: Tensor, leaves: Tensor) -> Any:
        """Of the leaves that have seen enough, one that no candidate divides starts again."""
        objective, whole = self.objective, gather(self._sums, leaves)[:, :, -1]
        is_ripe = (objective.weight(whole) >= self.split_after) & objective.is_mixed(whole)
        trees, leaves = _kept(is_ripe & (gather(self.sizes, trees) < self.max_nodes), trees, leaves)
        sums = gather(self._sums, leaves)
        left, right = sums[:, :, :-1], sums[:, :, -1:] - sums[:, :, :-1]
        divides = (objective.weight(left) > 0) & (objective.weight(right) > 0)
        scores = where_v2(divides, objective.impurity(left) + objective.impurity(right), math.inf)
        best = argmin(scores, 1, output_type=dtypes.int32)
        values = stack([objective.value(gather(side, best, axis=2, batch_dims=1)) for side in (left, right)], 1)
        split = self._split(*_kept(reduce_any(divides, 1), trees, leaves, best, values))
        emptied = ((self._sums, sums), (self._proposed, leaves))
        return group(split, *(table.scatter_nd_update(leaves[:, None], zeros_like(like)) for table, like in emptied))

    def _split(self, trees: Tensor, leaves: Tensor, best: Tensor, values: Tensor) -> Any:
        has_room = gather(self.sizes, trees) + 2 * _ranks(trees) < self.max_nodes
        trees, leaves, best, values = _kept(has_room, trees, leaves, best, values)
        children = reduce_sum(self.sizes) + range_(2 * size(leaves))
        chosen = [gather_nd(table, _pairs(leaves, best)) for table in (self._features, self._thresholds)]
        with control_dependencies([self._reserve(reduce_sum(self.sizes) + size(children)), children]):
            return group(
                self.left.scatter_nd_update(leaves[:, None], children[::2]),
                self.feature.scatter_nd_update(leaves[:, None], chosen[0]),
                self.threshold.scatter_nd_update(leaves[:, None], chosen[1]),
                self.value.scatter_nd_update(children[:, None], reshape(values, [-1, self.objective.outputs])),
                self.sizes.scatter_nd_add(trees[:, None], 2 * ones_like(trees)),
            )

    def _reserve(self, nodes: Tensor) -> Any:
        """The tables grow by half at least, so that they are seldom copied."""
        rows = shape(self.left)[0]

        def enlarged(table: Variable) -> Any:
            spare = zeros([maximum(nodes - rows, rows // 2), *table.shape.as_list()[1:]], table.dtype)
            return raw.AssignVariableOp(table.handle, concat([table, spare], 0))

        return cond(nodes > rows, lambda: group(*map(enlarged, self._by_node)), group)


def _pairs(first: Tensor, second: Tensor) -> Tensor:
    return stack([broadcast_to(first, shape(second)), second], -1)


def _kept(mask: Tensor, *tensors: Tensor) -> list[Tensor]:
    return [boolean_mask(tensor, mask) for tensor in tensors]


def _ranks(keys: Tensor) -> Tensor:
    """For each key, how many before it are equal to it."""
    order = argsort(keys, stable=True)
    in_order = gather(keys, order)
    return gather(range_(size(keys)) - searchsorted(in_order, in_order), invert_permutation(order))
