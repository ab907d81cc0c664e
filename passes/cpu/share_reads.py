"""Reads a product's weights from their variable once, for all the products between two writes of it.

Then the steps of a recurrence share one packed copy. A loop that cannot change the variable reads it beforehand:

                                                 %has = list_has %v [0]
    while ... do {                               %w = if %has { list_get %v [0] } else { zeros }
      %w = list_get %v [0]               ->      while ... do {
      %y = dot %x, %w }                            check %has
                                                   %y = dot %x, %w }

Reads of a floating scalar are shared too, so that an optimizer works out its step size once for all its updates. But
none is shared into a loop or across one, which may be waiting for another thread. Other reads stay as they are: flags
and counters pass messages between threads, and to hold a table for longer would make their updates copy it.
"""

from collections.abc import Iterable
from typing import NamedTuple

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import viewed
from tflower.compiler.ir.builder import building, current
from tflower.compiler.ir.nodes import CALL, WHILE, Block, Module, Op, Type, Value
from tflower.compiler.ir.rewriting import Substitution
from tflower.runtime import dtypes

_WRITES = (p.LIST_SET, p.LIST_RESIZE, p.LIST_LOCK)


class _Read(NamedTuple):
    value: Value
    is_set: Value | None = None  # For a read that was moved: whether the variable had a value.


def share_reads(module: Module) -> None:
    sharing = _Sharing(module)
    for function in module.functions.values() if sharing.reads else ():
        sharing.share(function.body, {}, Substitution())


def _variable(handle: Value) -> str | None:
    variable = handle.defined_by(p.VARIABLE)
    return variable.attrs["name"] if variable else None


def _worth_sharing(op: Op) -> Iterable[Value]:
    if op.kind is p.DOT:
        return map(viewed, op.operands)
    return op.results if op.kind is p.LIST_GET and op.result.type.shape == () and op.result.dtype.is_floating else ()


class _Sharing:
    def __init__(self, module: Module) -> None:
        self.reads: set[Op] = set()
        self._confined = set(module.functions)  # Those that cannot wait, and change only variables they are given.
        for name, function in module.functions.items():
            for op in function.body.walk():
                if op.kind in (CALL, WHILE, p.CALLBACK, p.VARIABLE):
                    self._confined.discard(name)
                for x in _worth_sharing(op):
                    if (read := x.defined_by(p.LIST_GET)) and x.is_static and _variable(read.operand):
                        self.reads.add(read)

    def _written(self, ops: Iterable[Op]) -> set[str] | None:
        """The variables that these ops may change, or None for any."""
        lists: list[Value] = []
        for op in ops:
            if op.kind is p.CALLBACK or (op.kind is CALL and op.attrs["callee"].name not in self._confined):
                return None
            if op.kind is CALL:
                lists += (x for x in op.operands if x.dtype is dtypes.variant)
            elif op.kind in _WRITES:
                lists.append(op.operand)
        names = [_variable(x) for x in lists if not (x.defined_by(p.LIST_NEW) or x.defined_by(p.LIST_COPY))]
        return None if None in names else set(filter(None, names))

    def share(self, block: Block, known: dict[str, _Read], shared: Substitution, nested: bool = False) -> None:
        ops, block.ops = block.ops, []
        with building(block, nested=nested) as builder:
            for op in ops:
                builder.node = op.node
                shared.apply(op)
                if op in self.reads and (name := _variable(op.operand)):
                    if name in known and known[name].value.type == op.result.type:
                        if (is_set := known[name].is_set) is not None:
                            builder.create(p.CHECK, [is_set], [], op.attrs)
                        shared.replace(op.results, [known[name].value])
                        continue
                    known[name] = _Read(op.result)
                inside = [op, *(inner for region in op.regions for inner in region.walk())]
                written = self._written(inside)
                for name in list(known) if written is None else written:
                    known.pop(name, None)
                if any(inner.kind is WHILE for inner in inside):
                    known = {name: read for name, read in known.items() if read.value.rank}
                if op.kind is WHILE and written is not None:
                    for read in (x for x in inside if x in self.reads and x.result.rank):
                        if (name := _variable(read.operand)) and name not in known and name not in written:
                            known[name] = _read_early(name, read)
                for region in op.regions:
                    self.share(region, dict(known), shared, nested=True)
                builder.append(op)
        block.results = [shared[result] for result in block.results]


def _read_early(name: str, read: Op) -> _Read:
    """It must not fail, as the loop may never come to the read."""
    variable = current().create(p.VARIABLE, [], [Type(dtypes.variant, ())], {"name": name}).result
    is_set = current().create(p.LIST_HAS, [variable], [Type(dtypes.bool_, ())], indices=[0]).result
    (value,) = core.cond(
        is_set,
        lambda: current().create(p.LIST_GET, [variable], [read.result.type], read.attrs, indices=[0]).results,
        lambda: [core.zeros(read.result.shape, read.result.dtype)],
    )
    return _Read(value, is_set)
