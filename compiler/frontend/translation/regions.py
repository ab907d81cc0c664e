"""Translating the needed ops of one graph, with its branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.graphs import FunctionGraph, Operation, Tensor
from tflower.compiler.frontend.graph.liveness import Scope
from tflower.compiler.frontend.scheduling.guards import Choice, Fork, Guard, Guards, Schedule, Step
from tflower.compiler.frontend.translation.emitting import Emitter, Region
from tflower.compiler.frontend.translation.expansions import called_function
from tflower.compiler.frontend.translation.variable_shapes import variable_shape
from tflower.compiler.ir.nodes import CALL, WHILE, Symbol, Type, Value
from tflower.compiler.ops import OpDef
from tflower.compiler.ops.state.variables import ANONYMOUS
from tflower.runtime import dtypes
from tflower.runtime.dtypes import DType
from tflower.runtime.errors import InvalidArgumentError, OpError
from tflower.runtime.formats.attributes import FunctionRef

_DEFAULT_CONTAINER = "localhost"
_FUNCTIONS = (FunctionGraph, FunctionRef)


def value_dtype(dtype: DType) -> DType:
    """A reference to a variable is its handle."""
    return dtypes.resource if dtype.is_ref else dtype


def unfed_message(op: Operation) -> str:
    shape = op.outputs[0].shape
    described = f"with dtype {op.outputs[0].dtype.name}" + (f" and shape {shape}" if shape else "")
    return f"You must feed a value for placeholder tensor '{op.name}' {described}"


class Context(NamedTuple):
    """What the scopes of one function share."""

    guards: Mapping[Scope, Guards]
    credits: Mapping[Operation, int]  # See `scheduling.queues`.
    emitter: Emitter
    symbol: Callable[[FunctionGraph], Symbol]


class ScopeTranslation:
    def __init__(self, scope: Scope, context: Context) -> None:
        self.scope = scope
        self.context = context
        self.guards, self.emitter, self.symbol = context.guards, context.emitter, context.symbol
        self.values: dict[Tensor | Choice, Value] = {}
        self._flags: dict[Choice, list[Value]] = {}
        self._results: set[Tensor] = set()
        self._snapshots: dict[Tensor, Value] = {}

    def run(
        self, given: Mapping[Tensor, Value], results: Sequence[Tensor], handles: Sequence[bool] = ()
    ) -> list[Value]:
        """`handles` marks the results that are wanted as references, and not read.

        A function reads a variable that it returns where that result is defined. A run reads one at its end.
        """
        handles = handles or [False] * len(results)
        self.values.update(given.items())
        if self.scope.graph.building_function:
            self._results = {tensor for tensor, is_handle in zip(results, handles) if not is_handle}
        self._follow(self.guards[self.scope].schedule)
        return [self._result(tensor, is_handle) for tensor, is_handle in zip(results, handles)]

    def _result(self, tensor: Tensor, is_handle: bool) -> Value:
        if tensor in self._snapshots:
            return self._snapshots[tensor]
        emitter, guard = self.emitter, self.guards[self.scope].of(tensor)
        emitter.node = tensor.op.qualified_name
        source = tensor if self.scope.graph.building_function else self._fetched(tensor)
        if guard == ():
            return self._operand(source, is_handle)
        dtype = dtypes.resource if is_handle else tensor.dtype.base_dtype
        message = f"The tensor '{tensor.name}' has no value: it is on the side of a Switch that was not taken"
        missing = partial(emitter.apply, "_Missing", (), dtype, dtype=dtype, message=message)
        if guard is None:
            return missing()
        return emitter.branch(self._holds(guard), lambda: [self._operand(source, is_handle)], lambda: [missing()])[0]

    def _fetched(self, tensor: Tensor) -> Tensor:
        """In TensorFlow an Identity of a reference variable shares its memory, so a fetch of it sees all updates."""
        source = tensor
        while source.op.type in kinds.IDENTITIES and source not in self.scope.given and source.op.inputs:
            source = source.op.inputs[0]
        is_variable = source.known_dtype is not None and source.known_dtype.is_ref and source in self.values
        return source if is_variable else tensor

    def _operand(self, tensor: Tensor, is_handle: bool = False) -> Value:
        """A variable is read anew for each consumer, which so sees the writes that it depends on."""
        value = self.values[tensor]
        if is_handle or value.dtype is not dtypes.resource:
            return value
        if (dtype := (tensor.known_dtype or value.dtype).base_dtype) is dtypes.resource:
            return value
        loaded = self.emitter.apply("ReadVariableOp", [value], dtype, dtype=dtype)
        loaded.retype(Type(dtype, tensor.declared_shape))
        return loaded

    def _define(self, op: Operation, values: Mapping[int, Value]) -> None:
        for index, value in values.items():
            if index >= len(op.outputs) or (tensor := op.outputs[index]) in self.scope.given:
                continue
            if tensor.declared_shape is not None and value.dtype is not dtypes.resource:
                is_own = value.op is not None and value.op.node == op.qualified_name and value.is_box
                value = value if is_own and op.type not in kinds.MERGES else self._identity(value)
                value.retype(Type(value.dtype, tensor.declared_shape))
            self.values[tensor] = value
            if tensor in self._results and self.guards[self.scope].of(tensor) == ():
                self._snapshots[tensor] = self._operand(tensor)

    def _identity(self, value: Value) -> Value:
        return self.emitter.apply("Identity", [value], value.dtype)

    def _follow(self, schedule: Schedule) -> None:
        for item in schedule:
            if isinstance(item, Fork):
                self._fork(item)
                continue
            self.emitter.node = item.op.qualified_name
            try:
                self._step(item)
            except OpError as error:
                raise error.at(item.op.qualified_name) from None

    def _step(self, step: Step) -> None:
        op = step.op
        if step.choice and step.decides:
            self._decide(step.choice)
        elif step.choice:
            self._define(op, dict(enumerate(self._merge(op, step.choice, 0, len(step.choice.options)))))
        elif op in self.scope.regions:
            self._define(op, self._loop(op) if op.type in kinds.WHILES else self._branches(op))
        else:
            self._define(op, dict(enumerate(self._plain(op))))

    # Ops without regions

    def _plain(self, op: Operation) -> Sequence[Value]:
        emitter = self.emitter
        if op.type == "Const":
            return [emitter.constant(_constant_array(op))]
        if op.type in kinds.PLACEHOLDERS:
            dtype = op.outputs[0].dtype.base_dtype
            return [emitter.apply("_Missing", (), dtype, dtype=dtype, message=unfed_message(op))]
        if op.type in kinds.SWITCHES:
            return [self.values[op.inputs[0]]] * 2
        if op.type in kinds.IDENTITIES and op.inputs and self.values[op.inputs[0]].dtype is dtypes.resource:
            given = op.inputs[0].known_dtype
            if op.type == "RefIdentity" or (given and given.is_ref) or op.attribute(kinds.FORWARDS):
                return [self.values[op.inputs[0]]]
        if function := called_function(op):
            return self._call(op, function)
        if op.type == "RefIdentity":
            return [self.values[tensor] for tensor in op.inputs]  # Of a variable that has been frozen or fed.
        assert op.definition
        return self._apply(op, op.definition)

    def _apply(self, op: Operation, definition: OpDef) -> Sequence[Value]:
        attrs: dict[str, Any] = {}
        for name in kinds.used_attributes(definition):
            if (value := op.attribute(name)) is not None:
                attrs[name] = self.symbol(op.function(name)) if isinstance(value, _FUNCTIONS) else value
        if op.is_open:
            attrs = definition.complete(attrs, [t.known_dtype or self.values[t].dtype for t in op.inputs])
        if op.type in ("Variable", "VariableV2"):
            definition, attrs["shape"] = variable_shape(op)
        if "shared_name" in definition.parameters and (container := op.attribute("container")):
            attrs["shared_name"] = _name_in(container, attrs.get("shared_name") or op.qualified_name)
        if credit := self.context.credits.get(op):
            attrs["_credit"] = credit
        operands = []
        for tensor, argument in zip(op.inputs, definition.argument_for_each_input(attrs)):
            operands.append(self._operand(tensor, argument.is_ref or argument.name == "handle"))
            if argument.is_ref and operands[-1].dtype.kind != "O":
                raise InvalidArgumentError(f"'{argument.name}' of {op.type} must be a variable, but is '{tensor.name}'")
        types = [Type(value_dtype(dtype), None) for dtype in definition.output_dtypes(attrs)]
        if len(types) < len(op.outputs):
            raise InvalidArgumentError(f"{op.type} has {len(types)} outputs, but '{op.outputs[-1].name}' is used")
        return self.emitter.create(definition, operands, types, attrs).results

    def _call(self, op: Operation, function: FunctionGraph) -> Sequence[Value]:
        takes, gives = function.inputs, function.outputs
        if len(op.inputs) != len(takes):
            raise InvalidArgumentError(f"'{function.name}' takes {len(takes)} arguments, but is given {len(op.inputs)}")
        if not op.is_open and len(op.outputs) != len(gives):
            expected = f"{op.type} expects to return {len(op.outputs)} tensors"
            raise InvalidArgumentError(f"{expected}, but would get {len(gives)} from '{function.name}'")
        arguments = [self._operand(tensor, inner.dtype.is_ref) for tensor, inner in zip(op.inputs, takes)]
        _require_dtypes(function, "argument", [v.dtype for v in arguments], [value_dtype(t.dtype) for t in takes])
        types = [Type(tensor.dtype.base_dtype, None) for tensor in gives]
        _require_dtypes(function, "result", [type.dtype for type in types], [t.known_dtype for t in op.outputs])
        return self.emitter.create(CALL, arguments, types, {"callee": self.symbol(function)}).results

    # If, Case and While

    def _inner(self, region: Scope, given: Mapping[int, Value], results: Sequence[int], is_state: bool) -> list[Value]:
        function = region.graph
        assert isinstance(function, FunctionGraph)
        inputs, outputs = function.inputs, [function.outputs[position] for position in results]
        bound = {inputs[position]: value for position, value in given.items() if inputs[position] in region.tensors}
        by_value = [
            (value.dtype, t.dtype.base_dtype) for t, value in bound.items() if value.dtype is not dtypes.resource
        ]
        _require_dtypes(function, "argument", [pair[0] for pair in by_value], [pair[1] for pair in by_value])
        handles = [inputs[position].dtype.is_ref for position in results] if is_state else ()
        return ScopeTranslation(region, self.context).run(bound, outputs, handles)

    def _branches(self, op: Operation) -> dict[int, Value]:
        emitter, wanted, needed = self.emitter, sorted(self.scope.wanted[op]), set(self.scope.ops[op])
        given = {position: self.values[tensor] for position, tensor in enumerate(op.inputs[1:]) if tensor in needed}

        def run(region: Scope) -> list[Value]:
            assert isinstance(region.graph, FunctionGraph)
            results = self._inner(region, given, wanted, False)
            _require_dtypes(region.graph, "result", [v.dtype for v in results], [op.outputs[i].dtype for i in wanted])
            return results

        regions, selector = [partial(run, region) for region in self.scope.regions[op]], self._operand(op.inputs[0])
        if op.type in kinds.IFS:
            return dict(zip(wanted, emitter.branch(selector, *regions)))
        is_negative = emitter.apply("Less", [selector, emitter.integer(0)], dtypes.bool_)
        index = emitter.apply("SelectV2", [is_negative, emitter.integer(len(regions)), selector], dtypes.int32)
        return dict(zip(wanted, self._bisect(index, regions, 0, len(regions))))

    def _bisect(self, index: Value, regions: Sequence[Region], low: int, high: int) -> Sequence[Value]:
        if high - low == 1:
            return regions[low]()
        middle = (low + high) // 2
        is_low = self.emitter.apply("Less", [index, self.emitter.integer(middle)], dtypes.bool_)
        halves = (partial(self._bisect, index, regions, *bounds) for bounds in ((low, middle), (middle, high)))
        return self.emitter.branch(is_low, *halves)

    def _loop(self, op: Operation) -> dict[int, Value]:
        """State that the body returns as it is stays outside the loop."""
        (test, step), wanted = self.scope.regions[op], sorted(self.scope.wanted[op])
        body = step.graph
        assert isinstance(body, FunctionGraph)
        inputs = body.inputs
        moving = [position for position in wanted if body.outputs[position] is not inputs[position]]
        fixed = {position: self.values[op.inputs[position]] for position in wanted}
        start = [self._operand(op.inputs[position], inputs[position].dtype.is_ref) for position in moving]
        blocks = []
        for region, results in ((test, [0]), (step, moving)):
            params = [Value(Type(v.dtype, inputs[position].declared_shape)) for position, v in zip(moving, start)]
            given = fixed | dict(zip(moving, params))
            blocks.append(self.emitter.region(partial(self._inner, region, given, results, region is step), params))
        _require_dtypes(body, "result", [value.dtype for value in blocks[1].results], [value.dtype for value in start])
        loop = self.emitter.create(WHILE, start, [Type(value.dtype, None) for value in start], None, blocks)
        return fixed | dict(zip(moving, loop.results))

    # Switch and Merge

    def _predicate(self, predicate: Tensor | Choice) -> Value:
        return self._operand(predicate) if isinstance(predicate, Tensor) else self.values[predicate]

    def _holds(self, guard: Guard) -> Value:
        emitter = self.emitter
        if not guard:
            return emitter.flag(True)
        sides: list[Region] = [lambda: [self._holds(guard[1:])], lambda: [emitter.flag(False)]]
        return emitter.branch(self._predicate(guard[0].predicate), *(sides if guard[0].holds else sides[::-1]))[0]

    def _fork(self, fork: Fork) -> None:
        def side(schedule: Schedule, holds: bool) -> list[Value]:
            self._follow(schedule)
            results: list[Value] = []
            for step in fork.merges:
                assert step.choice
                self.emitter.node = step.op.qualified_name
                results += self._merged(step.op, next(i for i, guard in step.choice.options if guard[0].holds is holds))
            return results

        if isinstance(fork.predicate, Tensor):
            self.emitter.node = (fork.merges[0].op if fork.merges else fork.predicate.op).qualified_name
        sides = partial(side, fork.if_true, True), partial(side, fork.if_false, False)
        results = iter(self.emitter.branch(self._predicate(fork.predicate), *sides))
        for step in fork.merges:
            self.emitter.node = step.op.qualified_name
            self._define(step.op, {index: next(results) for index in range(self._merged_count(step.op))})

    def _merged_count(self, op: Operation) -> int:
        return 2 if op.outputs[1:] and op.outputs[1] in self.scope.tensors else 1

    def _merged(self, op: Operation, position: int) -> list[Value]:
        value = self._operand(op.inputs[position], op.type == "RefMerge")
        if op.type == "Merge" and op.outputs and op.outputs[0].known_dtype not in (None, value.dtype):
            raise InvalidArgumentError(f"A Merge of {op.outputs[0].dtype.name} has an input of {value.dtype.name}")
        return [value, self.emitter.integer(position)] if self._merged_count(op) == 2 else [value]

    def _decide(self, choice: Choice) -> None:
        self._flags[choice] = [self._holds(guard) for _, guard in choice.options]
        self.values[choice] = self._any(self._flags[choice])

    def _any(self, flags: Sequence[Value]) -> Value:
        return reduce(lambda a, b: self.emitter.apply("LogicalOr", [a, b], dtypes.bool_), flags)

    def _merge(self, op: Operation, choice: Choice, low: int, high: int) -> Sequence[Value]:
        """The first input that is alive among the options from `low` up to `high`, given that one is."""
        if high - low == 1:
            return self._merged(op, choice.options[low][0])
        middle = (low + high) // 2
        is_low = self._any(self._flags[choice][low:middle])
        halves = (partial(self._merge, op, choice, *bounds) for bounds in ((low, middle), (middle, high)))
        return self.emitter.branch(is_low, *halves)


def _name_in(container: str, name: str) -> str:
    return name if container == _DEFAULT_CONTAINER or name == ANONYMOUS else f"{container}:{name}"


def _constant_array(op: Operation) -> Any:
    array, dtype = op.attribute("value"), op.outputs[0].dtype.base_dtype
    if not isinstance(array, np.ndarray) or dtypes.as_dtype(array.dtype) is not dtype:
        raise InvalidArgumentError(f"The attribute 'value' must be a tensor of {dtype.name}")
    return array


def _require_dtypes(function: FunctionGraph, what: str, found: Sequence[DType], wanted: Sequence[DType | None]) -> None:
    for position, (dtype, expected) in enumerate(zip(found, wanted)):
        if expected is not None and dtype is not expected:
            where = f"The {what} {position} of '{function.name}'"
            raise InvalidArgumentError(f"{where} is {dtype.name}, where {expected.name} is expected")
