"""Repairs a frozen graph: a constant that is used as a variable becomes a variable that starts with that value.

Freezing puts a Const in each variable's place. The ops that took the variable itself are left as they were: RefSwitch,
Assign, ResourceGather, a ReadVariableOp in a loop. They may be far from the constant, behind branches, loops and calls.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.model_files.bodies import Body, Output, Use
from tflower.compiler.ir.nodes import Trait
from tflower.runtime import dtypes, protos
from tflower.runtime.dtypes import Array
from tflower.runtime.formats.attributes import ShapeAttr, encode_attr
from tflower.runtime.formats.tensors import decode_tensor

_RESOURCE = dtypes.resource.as_datatype_enum
_FORWARDING = kinds.IDENTITIES | kinds.ENTERS | kinds.EXITS | kinds.NEXT_ITERATIONS | kinds.SWITCHES | kinds.MERGES
_CALLING = kinds.REGIONS | {"PartitionedCall", "StatefulPartitionedCall"}


class _Aliases:
    """All that carries one variable from its constant to an op that needs it."""

    def __init__(self) -> None:
        self.tensors: set[Output] = set()
        self.uses: set[Use] = set()
        self.constants: list[Output] = []


def thaw(graph_def: protos.GraphDef, constants: dict[str, Array]) -> dict[str, Array]:
    """Change the graph in place, and give the first value of each new variable by its shared name.

    `constants` has the values of the Const nodes that do not hold their own. It loses those that are thawed.
    """
    program = _Program(graph_def)
    initial = {}
    handles: dict[Output, int] = {}  # With the dtype of the variable.
    passed: set[Use] = set()
    written: set[Output] = set()
    for aliases, is_resource in program.aliases():
        for body, name, _ in aliases.constants:
            node = body.nodes[name]
            if node.op == "Const":
                shared_name = name if body.function is None else f"{body.function.signature.name}/{name}"
                value = constants.pop(name, None) if body.function is None else None
                initial[shared_name] = _make_variable(node, value, shared_name, is_resource)
        if is_resource and aliases.constants:
            body, name, _ = aliases.constants[0]
            if any(map(_writes, aliases.uses)):
                written |= aliases.tensors
            handles |= dict.fromkeys(aliases.tensors, body.nodes[name].attr["dtype"].type)
        passed |= aliases.uses
    if handles:
        _order_reads(written, passed)
        program.pass_handles(handles, passed)
    return initial


def _make_variable(node: protos.NodeDef, value: Array | None, shared_name: str, is_resource: bool) -> Array:
    tensor = node.attr["value"].tensor
    value, dtype = decode_tensor(tensor) if value is None else value, node.attr["dtype"].type or tensor.dtype
    node.op = "VarHandleOp" if is_resource else "VariableV2"
    node.ClearField("attr")
    node.attr["dtype"].type = dtype
    node.attr["shape"].CopyFrom(encode_attr(ShapeAttr(value.shape)))
    node.attr["shared_name"].CopyFrom(encode_attr(shared_name))
    return value


@cache
def _variable_inputs(op_type: str) -> dict[int, bool]:
    """The positions at which an op takes a variable, each with whether it is a resource and not a reference."""
    definition, found = kinds.find_op(op_type), {}
    for position, argument in enumerate(definition.inputs if definition else ()):
        if argument.is_ref or argument.type is dtypes.resource:
            found[position] = not argument.is_ref
        if argument.is_list:
            break
    return found


def _data_inputs(node: protos.NodeDef) -> range:
    return range(sum(not reference.startswith("^") for reference in node.input))


def _operand_types(node: protos.NodeDef) -> list[int]:
    """The dtypes that a call, a branch or a loop states for its functions' arguments."""
    key = "T" if node.op in kinds.WHILES else "Tin"
    types: list[int] = node.attr[key].list.type if key in node.attr else []
    return types


def _first_operand(node: protos.NodeDef) -> int:
    return int(node.op in kinds.IFS | kinds.CASES)


class _Program:
    def __init__(self, graph_def: protos.GraphDef) -> None:
        self.functions = {f.signature.name: Body(graph_def, f) for f in graph_def.library.function}
        self.bodies = [Body(graph_def), *self.functions.values()]
        self.callers: dict[Body, list[tuple[Body, protos.NodeDef]]] = defaultdict(list)
        for body in self.bodies if self.functions else ():
            for node in body.listed:
                for callee in self._callees(node):
                    self.callers[callee].append((body, node))

    def _callees(self, node: protos.NodeDef) -> list[Body]:
        names = [node.op]
        if node.op in _CALLING:
            names = [f.name for value in node.attr.values() for f in (value.func, *value.list.func)]
        return [self.functions[name] for name in names if name in self.functions]

    def _demands(self) -> Iterator[tuple[Use | Output, bool]]:
        """The inputs that must be variables, and the tensors that say that they are."""
        for body in self.bodies:
            for node in body.listed:
                for position, is_resource in _variable_inputs(node.op).items():
                    if position in _data_inputs(node):
                        yield Use(body, node.name, position), is_resource
                if node.op in _FORWARDING and "T" in node.attr and node.attr["T"].type == _RESOURCE:
                    yield Output(body, node.name), True
            for argument in () if body.function is None else body.function.signature.input_arg:
                if argument.type == _RESOURCE:
                    yield Output(body, argument.name), True

    def aliases(self) -> Iterator[tuple[_Aliases, bool]]:
        """Demands that meet on their ways back are about one variable."""
        owners: dict[Output, tuple[_Aliases, bool]] = {}
        for demand, is_resource in self._demands():
            found, pending = _Aliases(), [demand]
            while pending:
                if isinstance(item := pending.pop(), Use):
                    found.uses.add(item)
                    pending.append(item.body.tensor(item.reference))
                elif item in owners:
                    found = _merged(found, owners[item][0], owners)
                else:
                    owners[item] = found, is_resource
                    found.tensors.add(item)
                    found.constants += [item] if _is_constant(item) else []
                    pending += self._sources(item)
        yield from dict(owners.values()).items()

    def _sources(self, tensor: Output) -> Iterator[Use | Output]:
        """Where a tensor that only hands a value on has it from."""
        body, name, position = tensor
        node = body.nodes.get(name)
        if name in body.parameters:
            for site in self.callers[body]:
                yield from self._through(*site, body.parameters[name])
        elif node is not None and node.op in _FORWARDING and position == 0:
            yield from (Use(body, name, i) for i in _data_inputs(node)[: None if node.op in kinds.MERGES else 1])
        elif node is not None and node.op in kinds.WHILES:
            yield from self._through(body, node, position)

    def _through(self, body: Body, node: protos.NodeDef, position: int) -> Iterator[Use | Output]:
        """An argument is the same in all of a node's functions, and a loop's is a result too."""
        if (operand := position + _first_operand(node)) in _data_inputs(node):
            yield Use(body, node.name, operand)
        for callee in self._callees(node):
            assert callee.function
            signature = callee.function.signature
            yield from (Output(callee, argument.name) for argument in signature.input_arg[position : position + 1])
            is_step = node.op in kinds.WHILES and node.attr["body"].func.name == signature.name
            if is_step and position < len(signature.output_arg):
                yield Use(callee, None, position)
        if node.op in kinds.WHILES:
            yield Output(body, node.name, position)

    def pass_handles(self, handles: dict[Output, int], passed: set[Use]) -> None:
        """Make these tensors resources, which the `passed` uses take as they are, and all others read."""
        for body in {tensor.body for tensor in handles}:
            uses = [Use(body, node.name, position) for node in body.listed for position in _data_inputs(node)]
            if body.function is not None:
                uses += [Use(body, None, position) for position in range(len(body.function.signature.output_arg))]
            for use in uses:
                if (tensor := body.tensor(use.reference)) not in handles:
                    continue
                if use in passed:
                    self._retype(use)
                else:
                    _insert_read(use, handles[tensor])
        for body, name, _ in handles:
            if body.function is not None and name in body.parameters:
                body.function.signature.input_arg[body.parameters[name]].type = _RESOURCE

    def _retype(self, use: Use) -> None:
        if use.node is None:
            assert use.body.function
            use.body.function.signature.output_arg[use.position].type = _RESOURCE
            return
        node = use.body.nodes[use.node]
        if node.op in _FORWARDING:
            node.attr["T"].type = _RESOURCE
        elif node.op in _CALLING and (place := use.position - _first_operand(node)) < len(_operand_types(node)):
            _operand_types(node)[place] = _RESOURCE
            if "output_shapes" in node.attr and node.op in kinds.WHILES:
                for shape in node.attr["output_shapes"].list.shape[place : place + 1]:
                    shape.Clear()


def _is_constant(tensor: Output) -> bool:
    node = tensor.body.nodes.get(tensor.name)
    return node is not None and node.op == "Const" and node.attr["value"].tensor.dtype not in (0, _RESOURCE)


def _merged(first: _Aliases, second: _Aliases, owners: dict[Output, tuple[_Aliases, bool]]) -> _Aliases:
    if first is second:
        return first
    small, large = sorted((first, second), key=lambda aliases: len(aliases.tensors))
    large.tensors |= small.tensors
    large.uses |= small.uses
    large.constants += small.constants
    owners.update((tensor, (large, owners[tensor][1])) for tensor in small.tensors)
    return large


def _writes(use: Use) -> bool:
    definition = None if use.node is None else kinds.find_op(use.body.nodes[use.node].op)
    return definition is not None and Trait.WRITES in definition.traits


def _order_reads(written: set[Output], passed: set[Use]) -> None:
    """Freezing makes an Identity of each read, and drops the edge from the write before it.

    TensorFlow 2 has the next write, or the end of the function, wait for both that write and the read. So the read came
    after whatever is waited for along with it, unless that depends on it.
    """
    for body in {tensor.body for tensor in written}:
        identities = (node for node in body.listed if node.op == "Identity" and len(node.input) == 1)
        on_handles = (node for node in identities if body.tensor(node.input[0]) in written)
        reads = {f"^{node.name}": node for node in on_handles if Use(body, node.name, 0) not in passed}
        for controls in [[each for each in node.input if each.startswith("^")] for node in body.listed]:
            for read in (reads[each] for each in controls if each in reads):
                others = (each for each in controls if each not in reads and each not in read.input)
                read.input.extend([each for each in others if not body.needs(each[1:], read.name)])


def _insert_read(use: Use, dtype: int) -> None:
    """The read waits for whatever its user waits for."""
    body, user = use.body, None if use.node is None else use.body.nodes[use.node]
    controls = [] if user is None else [reference for reference in user.input if reference.startswith("^")]
    read = body.add(f"{use.node or 'result'}/read", op="ReadVariableOp", input=[use.reference, *controls])
    read.attr["dtype"].type = dtype
    use.redirect(read.name if body.function is None else f"{read.name}:value:0")
