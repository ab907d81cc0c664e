"""`Model.apply`: a loaded model as part of a graph that is being built. Internal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tflower.compiler.frontend.graph import (
    FunctionGraph,
    Operation,
    Tensor,
    constant,
    convert_to_tensor,
    get_default_graph,
    init_scope,
    name_scope,
    raw,
)
from tflower.compiler.frontend.graph.functional import copy_op
from tflower.compiler.frontend.graph.liveness import is_supplied
from tflower.compiler.frontend.graph.shapes import are_compatible
from tflower.compiler.frontend.graph_defs.importing import graph_from_def
from tflower.compiler.frontend.graph_defs.renaming import set_apart
from tflower.compiler.frontend.model_files.restoration import VARIABLE_OPS
from tflower.compiler.frontend.translation.endpoints import find_operation, find_tensor
from tflower.compiler.frontend.translation.translate import feed_shape
from tflower.compiler.ir.builder import building
from tflower.compiler.ir.nodes import ENTRY, Block, Function, Module, Type, Value
from tflower.compiler.ops.text.tables import lookup
from tflower.driver.executable import Executable, State
from tflower.driver.sources import Source, fill_table
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError, UnimplementedError
from tflower.runtime.formats.attributes import ShapeAttr
from tflower.v1.framework.graphs import GraphKeys, group
from tflower.v1.framework.script_ops import py_funcs
from tflower.v1.state.variables import Variable


def apply_model(source: Source, state: State, arguments: Sequence[Any], name: str) -> list[Tensor]:
    if source.stored is None:
        raise UnimplementedError("IR text has no graph, so it cannot be applied to tensors")
    if source.untyped:
        raise UnimplementedError(f"The model cannot be applied, as nothing tells the dtypes of {source.untyped}")
    if len(arguments) != len(source.inputs):
        raise InvalidArgumentError(f"Expected {len(source.inputs)} inputs {source.inputs}, but got {len(arguments)}")
    with name_scope(f"{name}_apply", values=arguments):
        tensors = list(map(_as_argument, arguments, source.inputs, source.feeds))
        instances = get_default_graph().outermost.get_collection_ref((state, name))
        if not instances:
            with init_scope(), name_scope(""), name_scope(name) as scope:
                instances.append(_Instance(source, state, scope))
        results: list[Tensor] = instances[0].apply(tensors)
        return results


def _as_argument(value: Any, name: str, feed: Tensor) -> Tensor:
    dtype, shape = feed.dtype.base_dtype, feed_shape(feed)
    tensor = convert_to_tensor(value, dtype_hint=dtype)
    if tensor.dtype.base_dtype is not dtype:
        raise InvalidArgumentError(f"'{name}' takes {dtype.name}, but was given {tensor!r}")
    if not are_compatible(tensor.static_shape, shape):
        raise InvalidArgumentError(f"'{name}' takes shape {feed.shape}, but was given {tensor!r}")
    checked: Tensor = raw.Identity(tensor, name="input")
    checked.set_shape(shape)
    return checked


class _Instance:
    """A model's variables and other resources in one graph. Each application copies the rest from `template`."""

    def __init__(self, source: Source, state: State, scope: str) -> None:
        assert source.stored
        self.source, self.stored, self.state, self.scope = source, source.stored, state, scope
        self.graph = get_default_graph()
        self._callbacks = {token: partial(function) for token, function in state.py_funcs.items()}
        tokens = {token: py_funcs.insert(function, weak=True) for token, function in self._callbacks.items()}
        self.template = graph_from_def(set_apart(self.stored.graph_def, scope, tokens), self.stored.constants)
        self.graph.library.absorb(self.template.library)
        self._assets = {find_tensor(self.template, name): constant(path) for name, path in self.stored.assets.items()}
        self._resources: dict[str, Operation] = {}
        self._add_table_initializer()

    def apply(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        feeds, fetches = (
            [find_tensor(self.template, tensor.name) for tensor in side]
            for side in (self.source.feeds, self.source.fetches)
        )
        get_default_graph().library.absorb(self.template.library)
        copier = _Copier(self, self._assets | dict(zip(feeds, arguments)))
        return [raw.Identity(copier.tensor(tensor), name="output") for tensor in fetches]

    def _add_table_initializer(self) -> None:
        """A mutable table starts with what the model's holds now."""
        copier = _Copier(self, self._assets)
        steps = [copier.operation(find_operation(self.template, name)) for name in self.stored.init_ops]
        for op in self._openings():
            if "Mutable" in op.type and "HashTable" in op.type and (entries := self._entries(op)):
                handle = self.resource(op).outputs[0]
                with self.graph.control_dependencies(steps):
                    steps = [fill_table(handle, *entries)]
        if steps:
            self.graph.add_to_collection(GraphKeys.TABLE_INITIALIZERS, group(steps, name="initialize"))

    def _entries(self, op: Operation) -> Sequence[Array]:
        """The keys and the values in the loaded model's table, or nothing if it has never been written."""
        key_shape = op.inputs[0].shape.as_list() if op.inputs else []
        value_shape = (op.attribute("value_shape") or ShapeAttr(())).dims or ()
        keys = lookup.Side("key", op.attribute("key_dtype"), tuple(size or 0 for size in key_shape))
        values = lookup.Side("value", op.attribute("value_dtype"), tuple(size or 0 for size in value_shape))
        words = self.state.read(lookup.variable_name(self._own_name(op), keys, values), dtypes.int64)
        if words is None:
            return ()
        with building(body := Block([Value(Type(dtypes.int64, words.shape))])):
            body.results = lookup.entries(body.params[0], keys, values)
        entries: Sequence[Array] = Executable(Module({ENTRY: Function(ENTRY, body)}), self.state)(words)
        return entries

    def _openings(self) -> Iterator[Operation]:
        """The ops that may open a table. A model that was loaded and saved again calls a function to do so."""
        ops = list(self.template.nodes.values())
        for op in ops:
            yield op
            if not op.inputs and [t.known_dtype for t in op.outputs] == [dtypes.resource] and op.callee:
                ops += [inner for inner in op.callee.nodes.values() if inner not in ops]

    def _own_name(self, op: Operation) -> str:
        """That under which the loaded model holds a resource."""
        return str(op.attribute("shared_name") or "").removeprefix(self.scope) or op.name

    def resource(self, op: Operation) -> Operation:
        """The one node that stands for a variable, a table, a queue or an iterator."""
        key = f"{op.type}:{self._own_name(op)}"
        if key not in self._resources:
            with self.graph.as_default(), init_scope(), name_scope(self.scope):
                copier = _Copier(self, self._assets)
                made = self._variable(op, copier) if op.type in VARIABLE_OPS else None
                inputs = map(copier.tensor, op.inputs)
                self._resources[key] = made or copy_op(op, self.graph, self.graph.unique_name(op.name), [*inputs], ())
        return self._resources[key]

    def _variable(self, op: Operation, copier: _Copier) -> Operation | None:
        """It starts with the model's present value, or else as the model's own initializer would have it."""
        dtype, is_resource = op.attribute("dtype").base_dtype, op.type == "VarHandleOp"
        value: Any = self.state.read(self._own_name(op), dtype)
        if value is None:
            assignment = next((user for user in op.outputs[0].users if user.name == f"{op.name}/Assign"), None)
            if assignment is None:
                return None
            value = copier.tensor(assignment.inputs[1])
        listed = self.stored.trainable
        trainable = (dtype.is_floating or dtype.is_complex) and (listed is None or op.name in listed)
        shape = op.attribute("shape") if is_resource else None
        variable = Variable(value, trainable, name=op.name, use_resource=is_resource, shape=shape)
        if shared_name := op.attribute("shared_name"):
            variable.op.stated["shared_name"] = shared_name  # A function may open the variable by this name too.
        return variable.op


class _Copier:
    """Copies the template's ops into the default graph, as far as they are needed."""

    def __init__(self, instance: _Instance, given: Mapping[Tensor, Tensor]) -> None:
        self.instance, self.given = instance, given
        self.graph = get_default_graph()
        self.copies: dict[Operation, Operation] = {}

    def tensor(self, tensor: Tensor) -> Tensor:
        if tensor in self.given:
            return self.graph.capture(self.given[tensor])
        return self.graph.capture(self.operation(tensor.op).outputs[tensor.value_index])

    def operation(self, root: Operation) -> Operation:
        pending = [root]
        while pending:
            op = pending[-1]
            if op in self.copies:
                pending.pop()
            elif is_supplied(op, self.given):
                self.copies[op] = self.tensor(op.outputs[0]).op
            elif op.definition and "shared_name" in op.definition.parameters:
                self.copies[op] = self.instance.resource(op)
            elif waiting := [other for other in self._predecessors(op) if other not in self.copies]:
                pending += reversed(waiting)
            else:
                self.copies[op] = self._copy(op)
        return self.copies[root]

    def _predecessors(self, op: Operation) -> Iterable[Operation]:
        yield from (t.op for i, t in enumerate(op.inputs) if t not in self.given and not _ignores(op, i, set()))
        yield from op.control_inputs

    def _copy(self, op: Operation) -> Operation:
        inputs = [
            constant(b"" if t.dtype is dtypes.string else np.zeros((), t.dtype.numpy), name="unused")
            if _ignores(op, position, set())
            else self.tensor(t)
            for position, t in enumerate(op.inputs)
        ]
        # Inside a function, a resource's node is outside, and waiting for it would achieve nothing.
        controls = [copy for other in op.control_inputs if (copy := self.copies[other]).graph is self.graph]
        name = self.graph.unique_name(op.name)
        return copy_op(op, self.graph, name, inputs, [*controls, *self.graph.scopes.controls])


def _ignores(op: Operation, position: int, entered: set[Tensor]) -> bool:
    """Whether the op is a call that makes no use of this input. TensorFlow 2 wraps a whole signature in one."""
    callee: FunctionGraph | None = op.callee
    if callee is None or len(callee.inputs) != len(op.inputs):
        return False
    parameter = callee.inputs[position]
    if parameter.dtype in (dtypes.resource, dtypes.variant) or parameter in callee.outputs or parameter in entered:
        return False
    uses = ((user, i) for user in parameter.users for i, tensor in enumerate(user.inputs) if tensor is parameter)
    return callee.gradient_source is None and all(_ignores(*use, entered | {parameter}) for use in uses)
