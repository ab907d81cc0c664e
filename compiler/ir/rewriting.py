"""Copying and rewriting blocks. Each takes one sweep, so no value needs a list of its users."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from tflower.compiler.ir.builder import building, current
from tflower.compiler.ir.calls import reachable
from tflower.compiler.ir.nodes import CONSTANT, ENTRY, INDEX, Block, Dim, Module, Op, Type, Value

Rule: TypeAlias = Callable[[Op], Value | Sequence[Value] | None]
"""Builds and returns what replaces an op's results, or returns None to keep the op."""


class Substitution:
    """A mapping of old values to new ones, which reaches into types and indices too."""

    def __init__(self) -> None:
        self._new: dict[Value, Value] = {}
        self._renamed: set[Value] = set()

    def __getitem__(self, value: Value) -> Value:
        return self._new.get(value, value)

    def all(self, values: Sequence[Value]) -> tuple[Value, ...]:
        return tuple(map(self._new.get, values, values))

    def rename(self, old: Sequence[Value], new: Iterable[Value]) -> None:
        """Map values pairwise where they are operands. Types and indices keep the old names."""
        self._new.update(zip(old, new, strict=True))
        self._renamed.update(old)

    def replace(self, old: Iterable[Value], new: Iterable[Value]) -> None:
        """Map values pairwise, and the dimensions that the old ones bind to those of the new."""
        for before, after in zip(old, new, strict=True):
            self._new[before] = after
            if before.type.shape and not before.is_static:
                for axis, dim in before.bound_dims():
                    size = after.shape[axis]
                    self._new[dim] = size if isinstance(size, Value) else _index_constant(size)

    def dim(self, dim: Dim) -> Dim:
        if isinstance(dim, int):
            return dim
        dim = dim if dim in self._renamed else self._new.get(dim, dim)
        return dim if dim.known is None or dim.known < 0 else int(dim.known)

    def type(self, type: Type) -> Type:
        if not type.shape or type.is_static:
            return type
        return Type(type.dtype, tuple([None if dim is None else self.dim(dim) for dim in type.shape]))

    def apply(self, op: Op) -> None:
        """Update an op in place, leaving aside its regions."""
        if self._new:
            op.operands = tuple(map(self._new.get, op.operands, op.operands))
        if op.indices:
            op.indices = tuple(map(self.dim, op.indices))
        for result in op.results:
            if not result.is_static and result.type.shape:
                result.retype(self.type(result.type))

    def copy_op(self, op: Op) -> Op:
        copy = op.twin(tuple(map(self._new.get, op.operands, op.operands)))
        if op.indices:
            copy.indices = tuple(map(self.dim, op.indices))
        if op.regions:
            copy.regions = tuple(map(self.copy_block, op.regions))
        self._adopt(op.results, copy.results)
        return copy

    def copy_block(self, block: Block) -> Block:
        params = [param.twin() for param in block.params]
        self._adopt(block.params, params)
        ops = list(map(self.copy_op, block.ops))
        return Block(params, ops, [self[result] for result in block.results])

    def _adopt(self, originals: Sequence[Value], copies: Sequence[Value]) -> None:
        for original, copy in zip(originals, copies):
            self._new[original] = copy
            if not original.is_static and original.type.shape:
                for _, dim in original.bound_dims():
                    self._new[dim] = Value(INDEX, copy.op, copy)
                copy.retype(self.type(original.type))


def _index_constant(size: int) -> Value:
    value = np.array(size, np.int64)
    return current().create(CONSTANT, (), [INDEX], {"value": value}).result


def rewrite(block: Block, rule: Rule, substitution: Substitution | None = None) -> bool:
    """Offer each op to `rule`, in order and after those of its regions, with the builder at the op's place.

    Tells whether any was replaced.
    """
    nested, substitution = substitution is not None, substitution or Substitution()
    ops, block.ops, has_changed = block.ops, [], False
    for param in block.params:
        param.retype(substitution.type(param.type))
    with building(block, nested=nested) as builder:
        for op in ops:
            builder.node = op.node
            substitution.apply(op)
            for region in op.regions:
                has_changed |= rewrite(region, rule, substitution)
            replacement = rule(op)
            if replacement is None:
                builder.append(op)
            else:
                has_changed = True
                substitution.replace(op.results, [replacement] if isinstance(replacement, Value) else replacement)
    block.results = [substitution[result] for result in block.results]
    return has_changed


def rewrite_module(module: Module, rule: Rule) -> bool:
    return True in [rewrite(function.body, rule) for function in module.functions.values()]


def splice(block: Block, arguments: Sequence[Value]) -> list[Value]:
    """Copy a block's ops to the builder's place, and return what it yields."""
    substitution = Substitution()
    substitution.replace(block.params, arguments)
    for op in block.ops:
        current().append(substitution.copy_op(op))
    return [substitution[result] for result in block.results]


def copy_module(module: Module, entry: str = ENTRY) -> Module:
    """A copy of the function `entry`, as the entry of a new module, and of all that it calls."""
    functions = {
        name: replace(module.functions[name], body=Substitution().copy_block(module.functions[name].body))
        for name in reachable(module, entry)
    }
    if entry != ENTRY:
        functions[ENTRY] = replace(functions[entry], name=ENTRY, body=Substitution().copy_block(functions[entry].body))
    return Module(functions)


def count_uses(block: Block) -> Counter[Value]:
    used = [*block.results]
    for op in block.walk():
        used += op.uses()
        for region in op.regions:
            used += region.results
    return Counter(used)
