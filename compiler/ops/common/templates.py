"""Lowers an op once for all the layers that repeat it.

What a pure op lowers to depends on its attributes and its operands' types, and on the values of those operands that
say how to compute rather than on what: integers and scalars. When one combination comes a second time, it is lowered
for stand-ins, as a *template*. From then on the ops that use the stand-ins are copied, and the others shared.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tflower.compiler import core
from tflower.compiler.core.emission import TRACKED_SIZE
from tflower.compiler.ir.builder import Builder, building, current
from tflower.compiler.ir.nodes import Block, Op, Trait, UnknownRank, Value
from tflower.compiler.ir.rewriting import Substitution
from tflower.compiler.ops.common.lowering import lower_op
from tflower.compiler.ops.common.table import OpDef
from tflower.runtime.errors import OpError

_LARGEST_SETTING = 16
"""Elements of a float constant that a lowering may look into."""


class _Template(NamedTuple):
    stand_ins: Sequence[Value]
    ops: Sequence[Op]
    results: Sequence[Value]

    def apply(self, data: Collection[Value]) -> Sequence[Value]:
        builder, values = current(), Substitution()
        values.replace(self.stand_ins, data)
        for op in self.ops:
            builder.append(values.copy_op(op)).node = builder.node
        return values.all(self.results)


def lower_repeated(
    definition: OpDef, operands: Sequence[Value], attrs: Mapping[str, Any], memory: Builder
) -> Sequence[Value]:
    """`lower_op`. `memory` remembers the templates, whose shared ops must be in scope wherever it is asked."""
    is_foldable = not [x for x in operands if x.known is None]
    data = {} if is_foldable else {x: place for place, x in enumerate(operands) if _is_data(x)}
    if definition.traits is not Trait.NONE or (key := _key(definition, operands, data, attrs)) is None:
        return lower_op(definition, operands, attrs)
    found: _Template | bool | None = memory.recall(key)  # True once it has been met, and False if it has no template.
    if found is True:
        memory.remember(key, found := _template(definition, operands, data, attrs) or False)
    if isinstance(found, _Template):
        return found.apply(data)
    results = lower_op(definition, operands, attrs)
    if found is None:
        is_shareable = not data and all(x.dtype.kind != "O" for x in results)
        memory.remember(key, _Template((), (), results) if is_shareable else bool(data))
    return results


def _is_data(x: Value) -> bool:
    """Whether only its type matters to a lowering."""
    if not x.dtype.is_floating or x.type.shape is None:
        return False
    return core.uniform_value(x) is None and (x.known is None or x.known.size > _LARGEST_SETTING)


def _key(definition: OpDef, operands: Sequence[Value], data: Mapping[Value, int], attrs: Mapping[str, Any]) -> Hashable:
    """None if the op is not worth remembering."""
    parts: list[Hashable] = [definition]
    for x in operands:
        if x in data:
            parts.append((data[x], x.type))
        elif x.dtype.kind == "O" or (x.known is not None and x.known.size > TRACKED_SIZE):
            return None
        else:
            parts.append(x if x.known is None else (x.type, x.known.tobytes()))
    for value in map(attrs.get, definition.parameters):
        if isinstance(value, np.ndarray):
            if value.size > TRACKED_SIZE or value.dtype == object:
                return None
            value = value.dtype, value.shape, value.tobytes()
        parts.append(value.hex() if isinstance(value, float) else value)
        try:
            hash(value)
        except TypeError:  # It is a function, or a list of tensors.
            return None
    return tuple(parts)


def _template(
    definition: OpDef, operands: Sequence[Value], data: Collection[Value], attrs: Mapping[str, Any]
) -> _Template | None:
    stand_ins, block = [Value(x.type) for x in data], Block()
    try:
        with building(block, nested=True):
            results = lower_op(definition, list(map(dict(zip(data, stand_ins)).get, operands, operands)), attrs)
    except (OpError, UnknownRank, core.NeedsConstant):
        return None
    if any(x.is_box or x.dtype.kind == "O" for x in results) or any(op.regions for op in block.ops):
        return None  # Their lowerings leave notes with the builder, which a copy would lack.
    varying, ops = set(stand_ins), []
    for op in block.ops:
        if varying.isdisjoint(op.uses()) and not op.kind.traits & (Trait.READS | Trait.WRITES):
            current().append(op)
        else:
            varying.update(op.results, (dim for result in op.results for _, dim in result.bound_dims()))
            ops.append(op)
    return _Template(stand_ins, ops, results)
