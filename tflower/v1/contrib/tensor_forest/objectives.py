"""What a forest learns. A leaf adds up a few statistics of its examples, and an objective says what they mean.

Sums of statistics have the shape [leaves, statistics, candidates]: one column for each way to split the leaf.
"""

from dataclasses import dataclass
from typing import Any

from tflower.compiler.frontend.graph import Tensor
from tflower.runtime import dtypes
from tflower.v1.framework.graphs import Assert, with_dependencies
from tflower.v1.ops.arrays import broadcast_to, concat, ones_like, reshape, shape
from tflower.v1.ops.elementwise import cast, div_no_nan, range_
from tflower.v1.ops.reductions import count_nonzero, reduce_all, reduce_sum


@dataclass
class Classification:
    """The statistics are the weight of each class, and so is a leaf's value, which goes on counting."""

    outputs: int
    leaves_learn = True

    @property
    def statistics(self) -> int:
        return self.outputs

    def contributions(self, labels: Any, weights: Any) -> tuple[Tensor, Tensor]:
        """For each example, the statistics to which it adds, and how much."""
        classes = reshape(cast(labels, dtypes.int32), [shape(labels)[0], 1])
        are_known = reduce_all((classes >= 0) & (classes < self.outputs))
        check = Assert(are_known, [f"Labels must be from 0 to {self.outputs - 1}, as num_classes is {self.outputs}"])
        amounts = ones_like(classes, dtypes.float32) if weights is None else reshape(weights, shape(classes))
        return with_dependencies([check], classes), amounts

    def weight(self, sums: Tensor) -> Tensor:
        return reduce_sum(sums, 1)

    def is_mixed(self, sums: Tensor) -> Any:
        return count_nonzero(sums, 1) > 1

    def impurity(self, sums: Tensor) -> Any:
        """Gini's, with one more example of each class, times the weight."""
        weight = self.weight(sums)
        smoothed = weight + self.outputs
        return weight * (1 - (reduce_sum(sums * sums, 1) + 2 * weight + self.outputs) / (smoothed * smoothed))

    def value(self, sums: Tensor) -> Tensor:
        return sums

    def prediction(self, values: Tensor) -> Any:
        return div_no_nan(values, reduce_sum(values, -1, True))


@dataclass
class Regression:
    """The statistics are the sums of the targets, of their squares and of ones.

    As in TensorFlow, a leaf keeps the mean that it began with, and the examples' weights play no part.
    """

    outputs: int
    leaves_learn = False

    @property
    def statistics(self) -> int:
        return 2 * self.outputs + 1

    def contributions(self, labels: Any, weights: Any) -> tuple[Tensor, Tensor]:
        targets = reshape(cast(labels, dtypes.float32), [shape(labels)[0], self.outputs])
        amounts = concat([targets, targets * targets, ones_like(targets[:, :1])], 1)
        return broadcast_to(range_(self.statistics), shape(amounts)), amounts

    def weight(self, sums: Tensor) -> Any:
        return sums[:, -1]

    def is_mixed(self, sums: Tensor) -> Any:
        return True

    def impurity(self, sums: Tensor) -> Any:
        """The sum of the targets' variances."""
        means = self.value(sums)
        return reduce_sum(sums[:, self.outputs : -1] / sums[:, -1:] - means * means, 1)

    def value(self, sums: Tensor) -> Any:
        return sums[:, : self.outputs] / sums[:, -1:]

    def prediction(self, values: Tensor) -> Any:
        return values
