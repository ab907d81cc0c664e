"""Finds the values that are mostly zeros by the way they are made. It is an estimate, and no result depends on it.

Zeros come from two sources. A comparison that picks one of many, as a one-hot encoding and the gradient of a maximum
do, scatters them. A pad, as the gradient of a slice is, leaves them in whole stretches of its padded axes.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import MIXED, long_axes, reshape_groups, sources, viewed
from tflower.compiler.core.work import likely_count
from tflower.compiler.ir.nodes import Op, Value

_DENSEST = 1 / 4
_MOST_COUNTED = 1 << 20
"""Elements of a constant whose different values are counted."""


class Sparsity(NamedTuple):
    density: float  # The share of the elements that are not zero.
    axes: frozenset[int]  # Those that it takes to tell whether an element is.
    origin: Op  # Values with the same one have their zeros in the same places.


class Sparsities(dict[Value, Sparsity]):
    def note(self, op: Op) -> None:
        """To be called for each op, in order."""
        may_be_sparse = op.kind in (p.EQUAL, p.PAD) or not self.keys().isdisjoint(op.operands)
        if may_be_sparse and (found := self._of(op)) and found.density <= _DENSEST:
            self[op.result] = found

    def _of(self, op: Op) -> Sparsity | None:
        first, *others = map(self.get, op.operands)
        match op.kind:
            case p.EQUAL:
                choices = max(_choices(*op.operands), _choices(*reversed(op.operands)))
                return Sparsity(1 / choices, frozenset(long_axes(op.result.shape)), op)
            case p.PAD if _is_zero(op.operands[1]):
                return _padded(op, first)
            case p.CONVERT | p.NEGATE | p.DIVIDE:
                return first
            case p.MULTIPLY | p.AND:
                return _sparsest([first, *others])
            case p.SELECT if _is_zero(op.operands[2]):
                return _sparsest([first, others[0]])
            case p.SELECT if _is_zero(op.operands[1]):
                return others[1]
            case p.ADD | p.SUBTRACT | p.OR | p.SELECT:
                return _union(op, *(others if op.kind is p.SELECT else [first, *others]))
            case p.RESHAPE if first:
                groups = reshape_groups(op.operand.shape, op.result.shape)
                axes = (axis for before, after in groups if not first.axes.isdisjoint(before) for axis in after)
                return first._replace(axes=frozenset(axes))
            case p.BROADCAST | p.TRANSPOSE | p.WINDOW if first:
                return _moved(op, first)
            case p.SLICE if first:
                may_cut_off_padding = first.origin.kind is p.PAD and not first.axes <= {*sources(op, 0)}
                return None if may_cut_off_padding else _moved(op, first)
            case p.REDUCE if first and op.attrs["combiner"] == "sum":
                return _summed(op, first, op.attrs["axes"])
            case p.DOT if first:
                return _summed(op, first, range(op.operand.rank - op.attrs["depth"], op.operand.rank))
        return None


def _is_zero(x: Value) -> bool:
    return bool(core.uniform_value(x) == 0)


def _choices(x: Value, other: Value) -> int:
    """Of how many elements of `other` one is likely to equal `x`, if `x` counts through them or is their extreme."""
    source = viewed(x)
    if iota := source.defined_by(p.IOTA):
        return max(likely_count([source.shape[iota.attrs["axis"]]]), 1)
    if (extreme := source.defined_by(p.REDUCE)) and extreme.attrs["combiner"] in ("min", "max"):
        is_its_own = viewed(extreme.operand) is viewed(other)
        return max(likely_count(extreme.operand.shape[axis] for axis in extreme.attrs["axes"]), 1) if is_its_own else 1
    if source.known is not None and source.dtype.is_integer and 1 < source.known.size <= _MOST_COUNTED:
        return len(np.unique(source.known))
    return 1


def _padded(op: Op, inner: Sparsity | None) -> Sparsity:
    axes = frozenset(axis for axis, source in enumerate(sources(op, 0)) if source == MIXED)
    sizes = [(op.operand.shape[axis], op.result.shape[axis]) for axis in axes]
    share = math.prod(likely_count([old]) / max(likely_count([old]), likely_count([new]), 1) for old, new in sizes)
    return Sparsity(share * inner.density, axes | inner.axes, inner.origin) if inner else Sparsity(share, axes, op)


def _sparsest(factors: Iterable[Sparsity | None]) -> Sparsity | None:
    return min(filter(None, factors), key=lambda factor: factor.density, default=None)


def _union(op: Op, a: Sparsity | None, b: Sparsity | None) -> Sparsity | None:
    if a is None or b is None:
        return None
    if a.origin is b.origin:
        return Sparsity(max(a.density, b.density), a.axes | b.axes, a.origin)
    return Sparsity(a.density + b.density, a.axes | b.axes, op)


def _moved(op: Op, sparsity: Sparsity) -> Sparsity:
    axes = (axis for axis, source in enumerate(sources(op, 0)) if source == MIXED or source in sparsity.axes)
    return sparsity._replace(axes=frozenset(axes))


def _summed(op: Op, sparsity: Sparsity, axes: Iterable[int]) -> Sparsity:
    terms = likely_count(op.operand.shape[axis] for axis in axes if axis in sparsity.axes)
    return _moved(op, sparsity._replace(density=sparsity.density * terms))
