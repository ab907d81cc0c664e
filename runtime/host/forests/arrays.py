"""A forest as arrays, whichever library grew it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from tflower.runtime.dtypes import Array, DType, bool_, float32, float64, int32

_Field = TypeVar("_Field")


class Link(IntEnum):
    """What turns the sum of the leaves into a prediction."""

    IDENTITY = 0
    LOGISTIC = 1
    SOFTMAX = 2
    EXP = 3


class Forest(NamedTuple, Generic[_Field]):
    """The nodes of all trees are numbered together. A leaf is both of its own children."""

    roots: _Field  # [trees]
    depth: _Field  # The most steps from a root to a leaf.
    children: _Field  # [nodes, 2]: where to go if the node's test fails, and if it holds.
    feature: _Field  # [nodes, 2]: the input that is tested, and the column within it.
    interval: _Field  # [nodes, 2]: the test holds between these ends.
    if_missing: _Field  # [nodes]: the test's result for a NaN.
    first_member: _Field  # [nodes]: where the node's categories start in `members`, or -1 for a test of an interval.
    members: _Field  # For each category of each such node, whether the test holds.
    terms: _Field  # [nodes, most]: the inputs whose weighted sum an oblique node tests, padded with -1.
    weights: _Field  # [nodes, most, 2]: each term's weight, and what stands in for a NaN.
    leaves: _Field  # [nodes, outputs]
    leaf_number: _Field  # [nodes]: within its tree.
    bias: _Field  # [outputs]
    link: _Field
    categories: _Field  # [inputs]: how many each has; 0 for a number.


TYPES: Forest[tuple[DType, int]] = Forest(
    *((int32, 1), (int32, 0), (int32, 2), (int32, 2), (float64, 2), (bool_, 1), (int32, 1), (bool_, 1)),
    *((int32, 2), (float32, 3), (float32, 2), (int32, 1), (float32, 1), (int32, 0), (int32, 1)),
)
"""The dtype and rank of each."""


@dataclass
class Node:
    children: Sequence[int] = ()  # By their places in the tree's list, which come after the node's own.
    feature: tuple[int, int] = (0, 0)
    interval: tuple[float, float] = (math.inf, -math.inf)
    if_missing: bool = False
    members: Array | None = None
    terms: Sequence[tuple[int, float, float]] = ()
    outputs: Sequence[float] = ()


def as_arrays(
    trees: Sequence[Sequence[Node]],
    bias: Sequence[float],
    link: Link = Link.IDENTITY,
    categories: Sequence[int] = (),
) -> tuple[Array, ...]:
    nodes = [node for tree in trees for node in tree]
    roots = np.cumsum([0, *map(len, trees)])[:-1]
    children, leaf_numbers, depths = [], [], np.zeros(len(nodes), np.int32)
    for root, tree in zip(roots.tolist(), trees):
        for number, node in enumerate(tree, root):
            children.append([root + child for child in node.children] or [number, number])
            depths[children[-1]] = depths[number] + bool(node.children)
        leaf_numbers += (np.cumsum([not node.children for node in tree]) - 1).tolist()
    most = max((len(node.terms) for node in nodes), default=0)
    terms, leaves = np.full((len(nodes), most, 3), [-1.0, 0, 0]), np.zeros((len(nodes), len(bias)))
    for number, node in enumerate(nodes):
        terms[number, : len(node.terms)] = np.reshape(node.terms, (-1, 3))
        leaves[number, : len(node.outputs)] = node.outputs
    sizes = np.array([0 if node.members is None else len(node.members) for node in nodes], np.int64)
    forest: Forest[object] = Forest(
        roots=roots,
        depth=depths.max(initial=0),
        children=np.reshape(children, (-1, 2)),
        feature=np.reshape([node.feature for node in nodes], (-1, 2)),
        interval=np.reshape([node.interval for node in nodes], (-1, 2)),
        if_missing=[node.if_missing for node in nodes],
        first_member=np.where(sizes > 0, np.cumsum(sizes) - sizes, -1),
        members=np.concatenate([*(node.members for node in nodes if node.members is not None), [False]]),
        terms=terms[..., 0],
        weights=terms[..., 1:],
        leaves=leaves,
        leaf_number=leaf_numbers,
        bias=bias,
        link=link,
        categories=categories,
    )
    return tuple(np.array(field, dtype.numpy) for field, (dtype, _) in zip(forest, TYPES))
