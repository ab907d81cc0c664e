"""Finds, without running a model, what would make its every call fail: state that nothing sets. Internal."""

import os
from collections.abc import Iterable, Iterator

from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import IF, Block, Module, Op, Value
from tflower.compiler.ops.text.tables import lookup
from tflower.runtime.errors import FailedPreconditionError, NotFoundError
from tflower.runtime.native.callbacks import HOST_PREFIX

_NEXT_ELEMENT = f"{HOST_PREFIX}IteratorGetNext"
_REMEDIES = {
    "variable": "Give a checkpoint that holds it, or freeze the graph",
    "table": "Keep the op that fills it, such as init_all_tables, when you freeze the graph",
    "iterator": "Give its results as inputs",
}

State = tuple[str, str]  # A kind, and a name.


def require_state(modules: Iterable[Module | None], variables: Iterable[str]) -> None:
    """The core modules run in turn, and these variables start with values.

    A loop is taken to run, but not a branch. Any use of a handle but a read may set what it stands for.
    """
    ready = set(map(_held_in, variables))
    for module in filter(None, modules):
        others = [function for function in module.functions.values() if function is not module.entry]
        for block, is_certain in (*((function.body, False) for function in others), (module.entry.body, True)):
            for op, is_run in _in_order(block, is_certain):
                read = _read_by(op)
                if op.kind in (p.LIST_HAS, p.LIST_LOCK):
                    continue
                if read is None:
                    handles = (*op.operands, *(value for region in op.regions for value in region.results))
                    ready.update(filter(None, map(_state_of, handles)))
                elif is_run and read not in ready:
                    message = f"The {read[0]} '{read[1]}' is read, but nothing initializes it. {_REMEDIES[read[0]]}"
                    raise FailedPreconditionError(message, node=op.node)


def require_files(module: Module) -> None:
    """Those that a core module reads, as it does to fill a table."""
    for op, is_run in _in_order(module.entry.body, True):
        if is_run and op.attrs.get("token") == f"{HOST_PREFIX}ReadFile":
            path = op.operand.known
            if path is not None and not os.path.exists(path.item()):
                raise NotFoundError(f"The file '{os.fsdecode(path.item())}' does not exist", node=op.node)


def _in_order(block: Block, is_certain: bool) -> Iterator[tuple[Op, bool]]:
    for op in block.ops:
        yield op, is_certain
        for region in op.regions:
            yield from _in_order(region, is_certain and op.kind is not IF)


def _read_by(op: Op) -> State | None:
    return _state_of(op.operands[0]) if op.kind is p.LIST_GET or op.attrs.get("token") == _NEXT_ELEMENT else None


def _state_of(handle: Value) -> State | None:
    if op := handle.defined_by(p.VARIABLE):
        return _held_in(op.attrs["name"])
    op = handle.defined_by(p.CALLBACK)
    return ("iterator", op.attrs["name"]) if op and op.attrs["token"] == f"{HOST_PREFIX}Iterator" else None


def _held_in(variable: str) -> State:
    return ("table", lookup.table_name(variable)) if variable.startswith(lookup.PREFIX) else ("variable", variable)
