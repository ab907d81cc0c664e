"""Writing ops of the `tf` dialect into a function whose branches gain results as later ops come to need them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tflower.compiler.ir.nodes import CONSTANT, IF, Block, Kind, Op, Type, Value
from tflower.compiler.ops import OPS
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType

Region = Callable[[], Sequence[Value]]


class Emitter:
    def __init__(self, body: Block) -> None:
        self.node = ""
        self._open = [body]
        self._homes: dict[Value, Block] = {}  # Of the values that are made in regions.
        self._branches: dict[Block, tuple[Op, Block]] = {}  # For a finished branch: its op, and the block around it.
        self._escaped: dict[Value, Value] = {}
        self._flags: dict[bool, Value] = {}

    def create(
        self,
        kind: Kind,
        operands: Iterable[Value],
        types: Iterable[Type],
        attrs: Mapping[str, Any] | None = None,
        regions: Iterable[Block] = (),
    ) -> Op:
        op = Op(
            kind, map(self.reach, operands) if self._homes else operands, types, attrs, regions=regions, node=self.node
        )
        self._open[-1].ops.append(op)
        if len(self._open) > 1:
            self._homes.update(dict.fromkeys(op.results, self._open[-1]))
        return op

    def apply(self, op_type: str, operands: Sequence[Value], result: DType, /, **attrs: Any) -> Value:
        definition = OPS[op_type]
        attrs = definition.complete(attrs, [value.dtype for value in operands])
        return self.create(definition, operands, [Type(result, None)], attrs).result

    def constant(self, array: Array) -> Value:
        """Constants go in the function's own block, where every branch sees them for what they are."""
        op = Op(CONSTANT, (), [Type(dtypes.as_dtype(array.dtype), array.shape)], {"value": array}, node=self.node)
        self._open[0].ops.append(op)
        return op.result

    def integer(self, value: int) -> Value:
        return self.constant(np.array(value, np.int32))

    def flag(self, value: bool) -> Value:
        if value not in self._flags:
            self._flags[value] = self.constant(np.array(value))
        return self._flags[value]

    def region(self, fill: Region, params: Sequence[Value] = ()) -> Block:
        block, node = Block(list(params)), self.node
        self._open.append(block)
        block.results = [self.reach(value) for value in fill()]
        self._open.pop()
        self.node = node
        return block

    def branch(self, condition: Value, if_true: Region, if_false: Region) -> list[Value]:
        condition = self.reach(condition)
        regions = [self.region(if_true), self.region(if_false)]
        op = self.create(IF, [condition], [Type(value.dtype, None) for value in regions[0].results], None, regions)
        self._branches.update(dict.fromkeys(regions, (op, self._open[-1])))
        return list(op.results)

    def reach(self, value: Value) -> Value:
        """`value` as it can be seen from here. One from a finished branch is only meaningful if that branch ran."""
        while (home := self._homes.get(value)) in self._branches and home is not None:
            if value not in self._escaped:
                self._escaped[value] = self._escape(value, home)
            value = self._escaped[value]
        return value

    def _escape(self, value: Value, home: Block) -> Value:
        op, outer = self._branches[home]
        for region in op.regions:
            if region is not home:
                region.ops.append(Op(OPS["_Absent"], (), [Type(value.dtype, None)], {"dtype": value.dtype}))
            region.results.append(value if region is home else region.ops[-1].result)
        result = Value(Type(value.dtype, None), op)
        op.results += (result,)
        self._homes[result] = outer
        return result
