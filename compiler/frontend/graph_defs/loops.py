"""From TensorFlow 1's loops, made of Enter, Merge, Switch, NextIteration and Exit, to While nodes.

The innermost frames go first. An Enter or an Exit stays behind as an Identity, so that its name and its control
edges keep their meaning, and each loop variable can still be left out if nothing needs it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.functional import copy_op, share_captures
from tflower.compiler.frontend.graph.graphs import FunctionGraph, Graph, Operation, Tensor
from tflower.runtime.errors import InvalidArgumentError, OpError


@dataclass(eq=False)
class _Frame:
    name: str
    parent: _Frame | None
    depth: int
    members: dict[Operation, None] = field(default_factory=dict)
    exits: list[Operation] = field(default_factory=list)


def structure_loops(graph: Graph, ops: Sequence[Operation]) -> None:
    """Replace the loops among `ops`, in which only a NextIteration comes after an op that uses it."""
    frames = _find_frames(ops)
    for frame in sorted(frames, key=lambda frame: -frame.depth):
        try:
            _Loop(graph, frame).replace()
        except OpError as error:
            for op in frame.exits:
                op.problem = error.at(op.qualified_name)
                op.connect(())
    _remove(graph, {op for frame in frames for op in frame.members})


def _find_frames(ops: Sequence[Operation]) -> list[_Frame]:
    root = _Frame("", None, 0)
    frames: dict[tuple[_Frame, str], _Frame] = {}
    results_in: dict[Operation, _Frame] = {}
    for op in ops:
        frame = max((results_in.get(other, root) for other in op.predecessors()), key=_depth, default=root)
        results_in[op] = frame
        if op.problem or op.is_open:
            frame.members[op] = None
        elif op.type in kinds.ENTERS:
            name = str(op.attribute("frame_name") or "while")
            results_in[op] = frames.setdefault((frame, name), _Frame(name, frame, frame.depth + 1))
            frame.members[op] = None
            if op.attribute("is_constant"):
                op.stated[kinds.FORWARDS] = True
            _become_identity(op)
        elif op.type in kinds.EXITS and frame.parent:
            frame.exits.append(op)
            frame.parent.members[op] = None
            results_in[op] = frame.parent
        else:
            frame.members[op] = None
    return list(frames.values())


def _depth(frame: _Frame) -> int:
    return frame.depth


def _become_identity(op: Operation) -> None:
    op.type = "RefIdentity" if op.type.startswith("Ref") else "Identity"
    op.definition = kinds.find_op(op.type)
    op.encoded = {name: op.encoded[name] for name in op.encoded if name.startswith("_")}
    op.stated = {name: value for name, value in op.stated.items() if name.startswith("_")}
    op.stated["T"] = op.outputs[0].dtype.base_dtype
    del op.outputs[1:]


def _remove(graph: Graph, ops: set[Operation]) -> None:
    for op in ops:
        del graph.nodes[op.name]
        graph.loop_members.add(op.name)
    for tensor in {tensor for op in ops for tensor in op.inputs if tensor.op not in ops}:
        tensor.users = [user for user in tensor.users if user not in ops]


class _Loop:
    def __init__(self, graph: Graph, frame: _Frame) -> None:
        self.graph = graph
        self.frame = frame
        members = [op for op in frame.members if not (op.problem or op.is_open)]
        self.tests = [op for op in members if op.type in kinds.LOOP_CONDITIONS]
        self.variables = [op for op in members if op.type in kinds.MERGES and any(map(_is_next, op.inputs))]
        self.switches = {op for op in members if op.type in kinds.SWITCHES and op.inputs[1].op in self.tests}
        self.outer_controls: list[Operation] = []

    def replace(self) -> None:
        results = self._make_while() if self.variables else []
        after = _Copier(self, self.graph, results, self.graph.unique_name)
        for op in self.frame.exits:
            op.connect([after.tensor(op.inputs[0])], [*after.controls(op), *self.outer_controls])
            _become_identity(op)
        self._settle(after.made)

    def _settle(self, ops: Iterable[Operation]) -> None:
        assert self.frame.parent
        self.frame.parent.members.update(dict.fromkeys(ops))

    def _make_while(self) -> list[Tensor]:
        graph, name = self.graph, self.frame.name
        if len(self.tests) != 1 or any(len(merge.inputs) != 2 for merge in self.variables):
            raise InvalidArgumentError(f"The loop '{name}' must have one LoopCond, and two inputs to each Merge")
        first, following = zip(*(sorted(merge.inputs, key=_is_next) for merge in self.variables))
        if any(tensor.op in self.frame.members for tensor in first):
            raise InvalidArgumentError(f"A variable of the loop '{name}' does not start from an Enter")
        (condition, testing), (body, stepping) = self._function("condition"), self._function("body")
        condition.outputs = [testing.tensor(self.tests[0].outputs[0])]
        body.outputs = [stepping.tensor(tensor) for tensor in following]
        for op in self.frame.members if graph.keeps_effects else ():
            if op not in testing.ops:
                stepping.copy(op)
        captured = share_captures([condition, body])
        body.outputs += body.captures.values()
        inputs = [*first, *captured]
        attrs = {"T": tuple(tensor.dtype.base_dtype for tensor in inputs), "cond": condition, "body": body}
        stem = self.tests[0].name.rpartition("/")[0]
        loop = Operation(graph, "While", graph.unique_name(f"{stem}/While" if stem else "While"), attrs)
        loop.connect(inputs, self.outer_controls)
        loop.add_outputs([tensor.dtype.base_dtype for tensor in inputs])
        self._settle([graph.add(loop)])
        return loop.outputs

    def _function(self, role: str) -> tuple[FunctionGraph, _Copier]:
        function = FunctionGraph(f"while_{role}", self.graph, is_branch=True)
        state = [function.parameter(op.outputs[0].dtype, name=f"{op.name}/") for op in self.variables]
        return function, _Copier(self, function, state, str)


def _is_next(tensor: Tensor) -> bool:
    return tensor.op.type in kinds.NEXT_ITERATIONS


class _Copier:
    """Copies a frame's ops, as they are asked for, to a place where the loop's variables are `state`."""

    def __init__(self, loop: _Loop, target: Graph, state: Sequence[Tensor], rename: Callable[[str], str]) -> None:
        self.loop = loop
        self.target = target
        self.rename = rename
        self.tensors = {merge.outputs[0]: tensor for merge, tensor in zip(loop.variables, state)}
        self.ops = {merge: tensor.op for merge, tensor in zip(loop.variables, state)}
        self.made: list[Operation] = []

    def tensor(self, tensor: Tensor) -> Tensor:
        if tensor.op not in self.loop.frame.members:
            return self.target.capture(tensor)
        self.copy(tensor.op)
        if tensor not in self.tensors:
            raise InvalidArgumentError(f"'{tensor.name}' cannot be used: it belongs to a variable of a loop")
        return self.tensors[tensor]

    def controls(self, op: Operation) -> list[Operation]:
        found = []
        for other in op.control_inputs:
            if other in self.loop.frame.members:
                self.copy(other)
                found.append(self.ops[other])
            elif other.type in kinds.IDENTITIES and other.outputs:
                found.append(self.target.capture(other.outputs[0]).op)
            else:
                self.loop.outer_controls.append(other)
        return found

    def copy(self, root: Operation) -> None:
        members, entered, pending = self.loop.frame.members, set(), [root]
        while pending:
            op = pending[-1]
            if op in self.ops:
                pending.pop()
                continue
            sources = [op.inputs[0].op, *op.control_inputs] if op in self.loop.switches else op.predecessors()
            waiting = [other for other in sources if other in members and other not in self.ops]
            if not waiting:
                self._copy(pending.pop())
            elif op in entered:
                raise InvalidArgumentError(f"'{op.name}' depends on itself, and is no variable of its loop")
            entered.add(op)
            pending += reversed(waiting)

    def _copy(self, op: Operation) -> None:
        is_switch = op in self.loop.switches
        inputs = [self.tensor(tensor) for tensor in (op.inputs[:1] if is_switch else op.inputs)]
        if is_switch and not op.control_inputs:
            self.ops[op], results = inputs[0].op, inputs
        else:
            self.ops[op] = copy = copy_op(op, self.target, self.rename(op.name), inputs, self.controls(op))
            if (is_switch or op.type in kinds.NEXT_ITERATIONS | kinds.LOOP_CONDITIONS) and not copy.is_open:
                _become_identity(copy)
            self.made.append(copy)
            results = copy.outputs
        self.tensors.update(zip(op.outputs, results * 2 if is_switch else results))
