"""Turns `clear_after_read` off for a TensorArray that cannot be read twice at one index, so no read has to be marked.

    %array, %flow = tf.TensorArrayV3 %n {clear_after_read = true}
    %first = tf.TensorArrayReadV3 %array, %zero, %flow      ; index 0
    while %one ... do (%i) {
      %next = tf.TensorArrayReadV3 %array, %i, %flow        ; each index from 1 on
      yield tf.AddV2 %i, %one
    }

That covers the inputs and the results of `dynamic_rnn`, `map_fn`, `scan` and the folds.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TypeAlias

from tflower.compiler.ir.nodes import WHILE, Block, Module, Op, Value
from tflower.compiler.ops.common.table import OPS

NEW_ARRAYS = tuple(OPS[f"TensorArray{version}"] for version in ("", "V2", "V3"))
_ARRAY_OP = re.compile(r"tf\.TensorArray([A-Za-z]+?)(?:V\d)?")
_IDENTITIES = ("tf.Identity", "tf.RefIdentity")
_ADDITIONS, _SUBTRACTION = ("tf.Add", "tf.AddV2"), "tf.Sub"

Span: TypeAlias = tuple[float, float]
"""The least and the greatest index that an op may read."""
_ANY_INDEX = (-math.inf, math.inf)


def read_once(module: Module) -> None:
    for function in module.functions.values():
        survey = _Survey()
        survey.visit(function.body, ())
        for handle in survey.depths.keys() - survey.doubtful:
            if handle.op and all(low[1] < high[0] for low, high in pairwise(sorted(survey.spans[handle]))):
                handle.op.attrs = {**handle.op.attrs, "clear_after_read": False}


@dataclass
class _Survey:
    depths: dict[Value, int] = field(default_factory=dict)  # For each array, the number of loops around its making.
    spans: dict[Value, list[Span]] = field(default_factory=lambda: defaultdict(list))
    doubtful: set[Value] = field(default_factory=set)  # Handed on, or read by an op that may repeat an index.

    def visit(self, block: Block, loops: Sequence[Op]) -> None:
        for op in block.ops:
            if op.kind in NEW_ARRAYS:
                self.depths[op.result] = len(loops)
            elif match := _ARRAY_OP.fullmatch(op.kind.name):
                self._use(op, match[1], loops)
            elif op.kind.name not in _IDENTITIES:
                self.doubtful.update(map(_source, op.operands))
            for region in op.regions:
                self.visit(region, (*loops, op) if op.kind is WHILE else loops)
        self.doubtful.update(map(_source, block.results))

    def _use(self, op: Op, verb: str, loops: Sequence[Op]) -> None:
        handle, *others = map(_source, op.operands)
        self.doubtful.update(others)
        if handle not in self.depths or verb not in ("Read", "Gather", "Pack", "Concat"):
            return
        match verb, loops[self.depths[handle] :]:
            case "Read", []:
                index = _number(others[0])
                span: Span | None = _ANY_INDEX if index is None else (index, index)
            case "Read", [loop]:
                span = _span_over(loop, others[0])
            case "Gather", []:
                span = _ANY_INDEX if _are_distinct(others[0]) else None
            case _, inner:
                span = None if inner else _ANY_INDEX
        if span is None:
            self.doubtful.add(handle)
        else:
            self.spans[handle].append(span)


def _source(value: Value) -> Value:
    while value.op and value.op.kind.name in _IDENTITIES:
        value = value.op.operand
    return value


def _number(value: Value) -> int | None:
    known = _source(value).known
    return int(known) if known is not None and known.shape == () and known.dtype.kind == "i" else None


def _are_distinct(indices: Value) -> bool:
    if indices.known is not None:
        return len(set(indices.known.flat)) == indices.known.size
    return indices.op is not None and indices.op.kind.name == "tf.Range"


def _linear(value: Value) -> tuple[int, Value, int]:
    """`value` as sign * base + offset."""
    value = _source(value)
    if value.op and value.op.kind.name in (*_ADDITIONS, _SUBTRACTION):
        left, right = value.op.operands
        sign = -1 if value.op.kind.name == _SUBTRACTION else 1
        if (number := _number(right)) is not None:
            return 1, _source(left), sign * number
        if (number := _number(left)) is not None:
            return sign, _source(right), number
    return 1, value, 0


def _span_over(loop: Op, index: Value) -> Span | None:
    """None unless the index follows a counter of the loop, and so is another in each iteration."""
    step, (sign, counter, offset) = loop.regions[1], _linear(index)
    if counter not in step.params:
        return None
    position = step.params.index(counter)
    direction, base, stride = _linear(step.results[position])
    if direction < 0 or base is not counter or stride == 0:
        return None
    if (start := _number(loop.operands[position])) is None:
        return _ANY_INDEX
    first = sign * start + offset
    return (first, math.inf) if sign * stride > 0 else (-math.inf, first)
