"""The ops that fill a frozen graph's lookup tables. Such a file does not list them, but often still has them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from tflower.compiler.frontend.graph import FunctionGraph, Graph, Operation, Tensor
from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.liveness import Liveness, Search
from tflower.runtime.errors import OpError

_FILLING = ("InitializeTable", "LookupTableImport")


def table_initializers(
    graph: Graph,
    feeds: Sequence[Tensor],
    fetches: Sequence[Tensor],
    targets: Iterable[Operation],
    assets: Iterable[Tensor],
) -> list[Operation]:
    """Those that fill a table which this run uses, from what the graph itself holds or names, and that it skips."""
    fills = Search(lambda op: op.type.startswith(_FILLING))
    candidates = [op for op in graph.nodes.values() if op.type not in kinds.REGIONS and fills(op)]
    if not candidates:
        return []
    with graph.as_default():
        run = Liveness().of(graph, feeds, fetches, targets).ops
        used = set(_tables(run))
        needs = {op: Liveness().of(graph, list(assets), (), [op]).ops for op in candidates if op not in run}
    return [op for op, ops in needs.items() if not used.isdisjoint(_tables(ops)) and not any(map(_is_outside, ops))]


def _is_outside(op: Operation) -> bool:
    """What a feed or a checkpoint gives is not the graph's own."""
    return op.type in kinds.PLACEHOLDERS or _restores(op)


def _restores(op: Operation) -> bool:
    return Search(lambda inner: inner.type.startswith("Restore"))(op)


def _tables(ops: Iterable[Operation]) -> list[str]:
    """The names of the tables that these ops open, or the functions that they call."""
    pending, entered = list(ops), set[FunctionGraph]()
    for op in pending:
        with suppress(OpError):  # It is reported when the op is translated.
            if (callee := op.callee) and callee not in entered:
                entered.add(callee)
                pending += callee.nodes.values()
    return [op.attribute("shared_name") or op.qualified_name for op in pending if "HashTable" in op.type]
