"""The place where new ops go."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tflower.compiler.ir.nodes import Block, Dim, Kind, Op, Type, Value, owner

_CURRENT: ContextVar[Builder] = ContextVar("builder")


class Builder:
    """Appends ops to a block. `outer` is the builder of the block around it."""

    def __init__(self, block: Block, outer: Builder | None = None) -> None:
        self.block = block
        self.outer = outer
        self.node: str = outer.node if outer else ""
        self._defined, self._first_new = set(block.params), len(block.ops)  # `sees` catches up with later ops.
        self._memo: dict[Hashable, Any] = {}

    def append(self, op: Op) -> Op:
        self.block.ops.append(op)
        return op

    def create(
        self,
        kind: Kind,
        operands: Iterable[Value],
        types: Iterable[Type],
        attrs: Mapping[str, Any] | None = None,
        *,
        indices: Iterable[Dim] = (),
        regions: Iterable[Block] = (),
    ) -> Op:
        return self.append(Op(kind, operands, types, attrs, indices=indices, regions=regions, node=self.node))

    def sees(self, value: Value) -> bool:
        """Whether `value` is in scope here."""
        self._defined.update(*(op.results for op in self.block.ops[self._first_new :]))
        self._first_new = len(self.block.ops)
        return owner(value) in self._defined or (self.outer is not None and self.outer.sees(value))

    def recall(self, key: Hashable) -> Any:
        """What `remember` stored, here or in a block around; else None."""
        found = self._memo.get(key)
        return self.outer.recall(key) if found is None and self.outer else found

    def remember(self, key: Hashable, value: Any) -> None:
        self._memo[key] = value


def current() -> Builder:
    return _CURRENT.get()


@contextmanager
def building(block: Block, *, nested: bool = False) -> Iterator[Builder]:
    """Send new ops to `block`. A nested block sees the values of the one being built."""
    builder = Builder(block, current() if nested else None)
    token = _CURRENT.set(builder)
    try:
        yield builder
    finally:
        _CURRENT.reset(token)
