"""The function that holds the gradient of a branch, a loop body or a call, and how it gets at forward values.

A value that is cheap and pure is computed again, which fuses with its use and keeps axes constant and sizes known.
Any other is recorded: the forward function pushes it onto a TensorList, its tape, and the backward one pops it.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from tflower.compiler.frontend.gradients.common import ops
from tflower.compiler.frontend.gradients.replicas import stand_in
from tflower.compiler.frontend.graph import FunctionGraph, Graph, Operation, Tensor, constant, get_default_graph, raw
from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.functional import copy_op
from tflower.compiler.frontend.graph.liveness import Liveness, Search
from tflower.compiler.frontend.scheduling.guards import Guards
from tflower.compiler.frontend.scheduling.ordering import changes_a_resource, effect_order
from tflower.runtime.errors import UnimplementedError

_COSTLY = re.compile("MatMul|Einsum|Conv[23]D|LSTM|GRU|FFT|Matrix(Solve|Inverse)|Cholesky|Svd|Qr|Eig|CTC")
_LIST_QUERIES = ("TensorListLength", "TensorListElementShape")
_UNKNOWN_RANK = -1

Gates = Sequence[tuple[Tensor, bool]]
"""The sides of the Switch nodes that a tensor lies behind."""


def empty_tape(like: Tensor) -> Tensor:
    return ops.EmptyTensorList(_UNKNOWN_RANK, -1, element_dtype=like.dtype, name="tape")


def _behind(gates: Gates, tape: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    """`change` the tape only if all the gates are open."""
    if not gates:
        return change(tape)
    (predicate, side), *inner = gates
    sides = raw.Switch(tape, predicate)
    merged: Tensor = raw.Merge([_behind(inner, sides[side], change), sides[not side]]).output
    return merged


def _is_variable(tensor: Tensor) -> bool:
    """Whether it is a reference, or one of the aliases through which a reference is read at each use."""
    while not tensor.dtype.is_ref and (tensor.op.mirrored is not None or tensor.op.type in kinds.IDENTITIES):
        tensor = tensor.op.inputs[0] if tensor.op.mirrored is None else tensor.op.mirrored
    return tensor.dtype.is_ref


class Backward(FunctionGraph):
    """Ops built here may use the tensors of `forward`, a function of `forward_op`.

    `outside` maps those of its inputs that never change to what that op passes for them.
    """

    def __init__(self, forward_op: Operation, forward: FunctionGraph, outside: Mapping[Tensor, Tensor]) -> None:
        super().__init__(f"{forward.name}_gradient", get_default_graph(), is_branch=True)
        self.forward_op = forward_op
        self.forward = forward
        self._changes_variables = Search(changes_a_resource)(forward_op)
        self._outside = outside
        self._recalled: dict[Tensor, Tensor] = {}

    def record(self, tensor: Tensor, push: Callable[[Tensor], Tensor], pop: Callable[[Tensor], Tensor]) -> None:
        """Lead a new tape through `push` in the forward function, and from there through `pop` in this one."""
        raise NotImplementedError

    def stands_for(self, graph: Graph) -> bool:
        return graph is self or self.forward.stands_for(graph)

    def can_see(self, graph: Graph) -> bool:
        """What only an earlier backward function stands for is out of reach, unless that one recalled it."""
        is_forward = not isinstance(self.forward, Backward) and self.forward.stands_for(graph)
        return is_forward or graph in (self, self.forward) or self.is_inside(graph)

    def capture(self, tensor: Tensor) -> Tensor:
        tensor = stand_in(self.forward, tensor)
        if isinstance(self.forward, Backward):  # A second derivative may use what the first one did.
            tensor = self.forward._recalled.get(tensor, tensor)
        if tensor.graph is not self.forward:
            return super().capture(tensor)
        pending = [tensor]
        while tensor not in self._recalled:
            wanted = pending[-1]
            sources = wanted.op.inputs if self._is_repeatable(wanted.op) else ()
            if missing := [source for source in sources if source not in self._recalled]:
                pending += missing
            elif pending.pop() not in self._recalled:
                with self.as_default(), self.control_dependencies(None):
                    self._recall(wanted)
        return self._recalled[tensor]

    def create_op(self, op_type: str, inputs: Sequence[Tensor], *args: Any, **options: Any) -> Operation:
        """A list's length or element shape is computed in the forward function: recording the list would copy it."""
        if op_type in _LIST_QUERIES and inputs[0].graph is self.forward and inputs[0] not in self._outside:
            answer = self.forward.create_op(op_type, inputs, attrs=options["attrs"]).outputs[0]
            self._recalled[answer] = self._from_tape(answer, self._gates(inputs[0]))
            return ops.Identity(answer).op
        return super().create_op(op_type, inputs, *args, **options)

    def _as_controls(self, item: Any) -> list[Operation]:
        """An op of the forward function has already run, so it needs no control edge."""
        return [] if getattr(item, "graph", None) is self.forward else super()._as_controls(item)

    def _is_repeatable(self, op: Operation) -> bool:
        if op.type in kinds.SWITCHES | kinds.MERGES:
            return True
        if op.definition is None or op.definition.traits or op.type in kinds.STRUCTURAL_OPS or _COSTLY.search(op.type):
            return False
        return not (self._changes_variables and any(map(_is_variable, op.inputs)))

    def _recall(self, tensor: Tensor) -> None:
        op, outer = tensor.op, self._outside.get(tensor)
        if outer is not None and not (self._changes_variables and _is_variable(outer)):
            self._recalled[tensor] = super().capture(outer)
        elif self._is_repeatable(op):
            inputs = [self._recalled[source] for source in op.inputs]
            controls = self._pivot(self._gates(tensor)) if op.control_inputs and op.type not in kinds.SWITCHES else []
            copy = copy_op(op, self, self.unique_name(op.name.rpartition("/")[2]), inputs, controls)
            self._recalled.update(zip(op.outputs, copy.outputs))
        else:
            self._recalled[tensor] = self._from_tape(tensor, self._gates(tensor))

    def _from_tape(self, tensor: Tensor, gates: Gates) -> Tensor:
        popped: list[Tensor] = []  # The rest of the tape, and the element.

        def pop(tape: Tensor) -> Tensor:
            popped[:] = raw.TensorListPopBack(tape, _UNKNOWN_RANK, element_dtype=tensor.dtype)
            return popped[0]

        self.record(
            tensor,
            lambda tape: _behind(gates, tape, lambda tape: ops.TensorListPushBack(tape, tensor)),
            lambda tape: _behind(gates, tape, pop),
        )
        if tensor.dtype.kind != "O":
            popped[1].set_shape(tensor.static_shape)
        return popped[1]

    @cached_property
    def _guards(self) -> Guards | None:
        nodes = self.forward.get_operations()
        if not any(op.type in kinds.SWITCHES for op in nodes):
            return None
        scope = Liveness().of(self.forward, self.forward.inputs, self.forward.outputs, nodes)
        return Guards(scope, effect_order(scope, changes_a_resource))

    def _gates(self, tensor: Tensor) -> Gates:
        gates = []
        for predicate, holds in (self._guards and self._guards.of(tensor)) or ():
            if not isinstance(predicate, Tensor):
                message = "Cannot differentiate here behind a Merge whose inputs may all be dead"
                raise UnimplementedError(message, node=tensor.op.qualified_name)
            gates.append((predicate, holds))
        return gates

    def _pivot(self, gates: Gates) -> list[Operation]:
        """A control input that is dead unless all the gates are open."""
        if not gates:
            return []
        token = constant(True)
        for predicate, side in gates:
            token = raw.Switch(token, predicate)[side]
        return [ops.Identity(token).op]
