"""The ensembles of TensorFlow 1's BoostedTrees estimators, which test the numbers of buckets."""

import math

import numpy as np
from google.protobuf.message import DecodeError

from tflower.runtime import protos
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError, UnimplementedError
from tflower.runtime.host.common.table import Host, host_op
from tflower.runtime.host.forests.arrays import Node, as_arrays

_MOST_OUTPUTS = 1 << 16


@host_op("ReadTreeEnsemble")
def read_ensemble(host: Host, serialized: Array) -> tuple[Array, ...]:
    try:
        ensemble = protos.TreeEnsemble.FromString(serialized.item())
    except DecodeError:
        raise InvalidArgumentError("Unable to parse tree ensemble proto") from None
    weighted = [(tree, weight) for tree, weight in zip(ensemble.trees, ensemble.tree_weights) if tree.nodes]
    trees = [[_node(tree, number, weight) for number in range(len(tree.nodes))] for tree, weight in weighted]
    return as_arrays(trees, [0.0] * max((len(node.outputs) for tree in trees for node in tree), default=0))


def _node(tree: protos.TreeEnsemble.Tree, number: int, weight: float) -> Node:
    node = tree.nodes[number]
    if (kind := node.WhichOneof("node")) is None:
        raise UnimplementedError("The ensemble has a split that is neither on buckets nor on a category")
    if kind == "leaf":
        return Node(outputs=(np.float32(weight) * _logits(node.leaf)).tolist())
    split = getattr(node, kind)
    if not all(number < child < len(tree.nodes) for child in (split.left_id, split.right_id)):
        raise InvalidArgumentError(
            f"The ensemble is damaged: node {number} has no child {split.left_id, split.right_id}"
        )
    interval = (split.value if kind == "categorical_split" else -math.inf, split.value)
    return Node((split.right_id, split.left_id), (split.feature_id, split.dimension_id), interval)


def _logits(leaf: protos.TreeEnsemble.Leaf) -> Array:
    if not leaf.HasField("sparse_vector"):
        return np.array(leaf.vector.value or [leaf.scalar], np.float32)
    entries = dict(zip(leaf.sparse_vector.index, leaf.sparse_vector.value))
    if not all(0 <= index < _MOST_OUTPUTS for index in entries):
        raise InvalidArgumentError(f"The ensemble is damaged: a leaf has the logits {sorted(entries)}")
    return np.array([entries.get(index, 0) for index in range(max(entries, default=-1) + 1)], np.float32)
