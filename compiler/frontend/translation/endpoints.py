"""Finding a model's inputs and outputs."""

import difflib
from collections.abc import Iterable

from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.graphs import Graph, Operation, Tensor
from tflower.compiler.frontend.graph.liveness import Liveness, has_own_effect
from tflower.compiler.frontend.graph_defs.reading import node_name
from tflower.compiler.frontend.scheduling.ordering import changes_a_resource
from tflower.runtime import dtypes
from tflower.runtime.errors import NotFoundError

_INPUT_OPS = ("IteratorGetNext", "QueueDequeue", "ReaderRead")  # They move on, but are there for their results.
_SAVER_OPS = ("Save", "Restore", "MergeV2Checkpoints")


def find_tensor(graph: Graph, name: str) -> Tensor:
    """`x` means `x:0`."""
    try:
        return graph.get_tensor_by_name(name if ":" in name else f"{name}:0")
    except (KeyError, ValueError) as error:
        raise NotFoundError(error.args[0] + _suggestions(graph, name.partition(":")[0])) from None


def find_operation(graph: Graph, name: str) -> Operation:
    """The name of one of its tensors will do."""
    try:
        return graph.get_operation_by_name(node_name(name))
    except KeyError as error:
        raise NotFoundError(error.args[0] + _suggestions(graph, name.partition(":")[0])) from None


def _suggestions(graph: Graph, name: str) -> str:
    """The search is slow, so it is not the graph's own: programs ask a graph for many names that it may not have."""
    if name in graph.nodes or name in graph.loop_members:
        return ""
    near = [node for node in graph.nodes if name.lower() in (node.lower(), node.lower().rpartition("/")[2])][:3]
    near = near or difflib.get_close_matches(name, graph.nodes)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""


def default_inputs(graph: Graph, fetches: Iterable[Tensor], targets: Iterable[Operation] = ()) -> list[Tensor]:
    """The placeholders that the fetches need, in the graph's order."""
    with graph.as_default():
        needed = Liveness().of(graph, (), fetches, targets).ops
    return [t for op in graph.nodes.values() if op in needed and op.type in kinds.PLACEHOLDERS for t in op.outputs]


def default_outputs(graph: Graph) -> list[Tensor]:
    """The tensors of the ops that nothing consumes, but for leftovers, and for what updates, saves or restores."""
    ops = graph.get_operations()
    consumed = {other for op in ops for other in op.predecessors()}
    saving = _with_followers(op for op in ops if op.type.startswith(_SAVER_OPS))
    changing = {op for op in ops if changes_a_resource(op) and not op.type.startswith(_INPUT_OPS)}
    unused = [op for op in ops if op not in consumed and op not in saving and not _is_leftover(op)]
    updating = _with_followers(changing)
    ends = [op for op in unused if op not in updating]
    if not any(op.outputs or op.is_open for op in ends):  # A frozen model's result may wait for its updates.
        ends = [op for op in unused if op not in changing]
    computed = [op for op in ends if op.inputs or has_own_effect(op)]
    tensors = [tensor for op in computed or ends for tensor in _results(op)]
    return [tensor for tensor in tensors if tensor.known_dtype not in (dtypes.resource, dtypes.variant)]


def _results(op: Operation) -> list[Tensor]:
    if op.is_open:
        op.output(0)
    return op.outputs[:1] if op.type in kinds.MERGES or op.type.startswith("FusedBatchNorm") else op.outputs


def _is_leftover(op: Operation) -> bool:
    """`tf.cond` and `tf.while_loop` leave unused pivots and counters behind, and a variable the test of its state."""
    source = op.inputs[0].op if op.type in kinds.IDENTITIES and op.inputs else op
    if source.type in kinds.WHILES and not source.encoded:
        return any(result.users for tensor in source.outputs for exit in tensor.users for result in exit.outputs)
    is_pivot = source.type in kinds.SWITCHES or op.name.endswith("/pred_id")
    return is_pivot or op.type in ("VarIsInitializedOp", "IsVariableInitialized")


def _with_followers(ops: Iterable[Operation]) -> set[Operation]:
    pending = list(ops)
    found = set(pending)
    if not pending:
        return found
    followers: dict[Operation, list[Operation]] = {}
    for op in pending[0].graph.nodes.values():
        for other in op.predecessors():
            followers.setdefault(other, []).append(op)
    for op in pending:
        fresh = [other for other in followers.get(op, ()) if other not in found]
        found.update(fresh)
        pending += fresh
    return found
