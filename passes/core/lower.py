"""The `tf` dialect to the core dialect: shapes flow forward from the entry's parameters, and each op expands."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.state import join_shapes
from tflower.compiler.ir.builder import building, current
from tflower.compiler.ir.effects import Effects
from tflower.compiler.ir.nodes import (
    CALL,
    CONSTANT,
    ENTRY,
    IF,
    WHILE,
    Block,
    Function,
    Module,
    Op,
    Symbol,
    Trait,
    Type,
    UnknownRank,
    Value,
)
from tflower.compiler.ir.rewriting import Substitution, copy_module
from tflower.compiler.ops import OpDef
from tflower.compiler.ops.common.sharing import add_shared_functions
from tflower.compiler.ops.common.templates import lower_repeated
from tflower.compiler.ops.state.basic import identity
from tflower.compiler.ops.xla.computations import Computation, is_computation
from tflower.passes.core.deferral import defer, opens_a_variable, outputs_of, stretch_ends
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import InvalidArgumentError, OpError, ResourceExhaustedError, UnimplementedError

Axis = tuple[int, int]
"""A parameter's position, and one of its axes."""
DEEPEST_CALL = 64
_LARGEST_FIXED = 64  # Elements of an argument whose value a function may be cloned for.


class NeedsInputs(UnimplementedError):
    """The form of the code depends on the values, or on the sizes, of the entry's parameters at these positions."""

    values: frozenset[int] = frozenset()
    shapes: frozenset[int] = frozenset()


class _Waits(Exception):
    """An op cannot be lowered until it sees an operand."""

    def __init__(self, reason: str, is_for_rank: bool) -> None:
        super().__init__(reason)
        self.is_for_rank = is_for_rank


def is_lowered(module: Module) -> bool:
    if any(isinstance(op.kind, OpDef) for op in module.walk()):
        return False
    values = [*module.entry.body.params, *(result for op in module.walk() for result in op.results)]
    is_open = any(None in (value.type.shape or ()) for value in values)
    tests = (
        op.operand if op.kind is IF else op.regions[0].results[0] for op in module.walk() if op.kind in (IF, WHILE)
    )
    is_open = is_open or any(test.type.shape != () or not test.dtype.is_bool for test in tests)
    return not (is_open or any(param.is_box for param in module.entry.body.params))


def lower(
    module: Module,
    types: Sequence[Type] | None = None,
    fixed: Mapping[int, Array] | None = None,
    ties: Mapping[Axis, Axis] | None = None,
) -> Module:
    """A new module for parameters of these types, by default the declared ones, some of them with `fixed` values.

    `ties` maps an unknown dimension to one of an earlier parameter that it will equal.
    """
    entry = module.entry
    types = [param.type.erased() for param in entry.body.params] if types is None else types
    body, ties = Block(), ties or {}
    for position, (dtype, shape) in enumerate(types):
        tied = {axis: body.params[other].shape[at] for (own, axis), (other, at) in ties.items() if own == position}
        shape = shape and tuple(tied.get(axis, size) for axis, size in enumerate(shape))
        body.params.append(Value(Type(dtype, shape)).bind_unknown_dims())
    lowering = _Lowering(module, body.params)
    with building(body):
        given = [core.constant(fixed[i], v.dtype) if fixed and i in fixed else v for i, v in enumerate(body.params)]
        body.results = lowering.block(entry.body, given, Substitution())
    lowered = Module({ENTRY: Function(ENTRY, body, entry.inputs, entry.outputs), **lowering.clones})
    add_shared_functions(lowered)
    return lowered


class _Lowering:
    def __init__(self, module: Module, inputs: Sequence[Value]) -> None:
        self.module = module
        self.inputs = {param: position for position, param in enumerate(inputs)}
        self.clones: dict[str, Function] = {}
        self._names: dict[Hashable, str] = {}
        self._results: dict[str, Sequence[Value] | None] = {}  # Of a clone in progress: a guess, or None as yet.
        self._guessed: set[str] = set()
        self._active: list[str] = []

    def block(self, block: Block, arguments: Sequence[Value], values: Substitution) -> list[Value]:
        builder = current()
        values.replace(block.params, [_declared(v, param) for v, param in zip(arguments, block.params)])
        place = 0
        while place < len(block.ops):
            op, end = block.ops[place], place + 1
            builder.node = op.node or builder.node
            try:
                try:
                    self._lower(op, values)
                except _Waits as waits:
                    end = self._defer(block, place, waits, values)
            except OpError as error:
                error.at(op.node)
                raise
            place = end
        return [values[result] for result in block.results]

    def _lower(self, op: Op, values: Substitution) -> None:
        results = self._op(op, values.all(op.operands), values)
        values.replace(op.results, list(map(_declared, results, op.results)))

    def _defer(self, block: Block, start: int, waits: _Waits, values: Substitution) -> int:
        """Leave the op at `start` to run time, with those after it if it lacks a rank. Gives where to go on."""
        for end in stretch_ends(block, start) if waits.is_for_rank else [start + 1]:
            for op in filter(opens_a_variable, block.ops[start:end]):
                current().node = op.node
                self._lower(op, values)
            current().node = block.ops[start].node
            ops = [op for op in block.ops[start:end] if not opens_a_variable(op)]
            outputs = [x for x in outputs_of(block, start, end) if not (x.op and opens_a_variable(x.op))]
            if (results := defer(self.module, self._effects, ops, outputs, values)) is not None:
                values.replace(outputs, list(map(_declared, results, outputs)))
                return end
        name = block.ops[start].kind.name.removeprefix("tf.")
        raise UnimplementedError(f"{waits}, and {name} needs it sooner. Give it with set_shape")

    @cached_property
    def _effects(self) -> Effects:
        return Effects(self.module)

    def _op(self, op: Op, operands: Sequence[Value], values: Substitution) -> Sequence[Value]:
        if isinstance(op.kind, OpDef):
            return self._expand(op, op.kind, operands)
        if op.kind is CONSTANT:
            return [core.constant(op.attrs["value"], op.result.dtype)]
        if op.kind is IF:
            first, second = op.regions
            taken = _truth(operands[0])
            return core.cond(taken, lambda: self.block(first, (), values), lambda: self.block(second, (), values))
        if op.kind is WHILE:
            return self._loop(op, operands, values)
        if op.kind is CALL:
            return self._call(op.attrs["callee"].name, operands)
        if op.kind.traits & Trait.ELEMENTWISE and not op.result.is_static:
            return [_reapply(op, operands)]
        return current().append(values.copy_op(op)).results

    def _expand(self, op: Op, definition: OpDef, operands: Sequence[Value]) -> Sequence[Value]:
        attrs = op.attrs
        if Symbol in map(type, attrs.values()):
            attrs = {name: self._attribute(definition, name, value) for name, value in attrs.items()}
        try:
            attrs = definition.complete(attrs, [value.dtype for value in op.operands])
            return lower_repeated(definition, operands, attrs, current())
        except core.NeedsConstant as need:
            if error := self._from_inputs(need):
                raise error from None
            raise _Waits(str(need), is_for_rank=False) from None
        except UnknownRank:
            raise _Waits("The rank of an operand is only known at run time", is_for_rank=True) from None

    def _attribute(self, definition: OpDef, name: str, value: Any) -> Any:
        """An op expands a function in place. A host op gets it as a module, to compile when it sees the arguments."""
        if not isinstance(value, Symbol):
            return value
        if not is_computation(definition, name):
            return copy_module(self.module, value.name)
        body = self.module.functions[value.name].body
        return Computation([param.dtype for param in body.params], lambda args: self.block(body, args, Substitution()))

    def _from_inputs(self, need: core.NeedsConstant) -> NeedsInputs | None:
        """What to ask of the caller, if the value is a function of small inputs and of the inputs' sizes."""
        values, shapes, seen, pending = set(), set(), set(), [need.value]
        while pending:
            value = pending.pop()
            if value in seen or value.known is not None:
                continue
            seen.add(value)
            if value.binder in self.inputs:
                shapes.add(self.inputs[value.binder])
            elif value in self.inputs and (value.static_size or 0) <= _LARGEST_FIXED:
                values.add(self.inputs[value])
            elif (
                value.op and value.binder is None and isinstance(value.op.kind, p.Primitive) and value.op.kind.evaluate
            ):
                pending += value.op.uses()
            else:
                return None
        if not values and not shapes:
            return None
        names = self.module.entry.inputs
        listed = ", ".join(f"'{names[i]}'" if names else f"input {i}" for i in sorted(values | shapes))
        error = NeedsInputs(f"{need}, but depends on {listed}")
        error.values, error.shapes = frozenset(values), frozenset(shapes)
        return error

    def _loop(self, op: Op, start: Sequence[Value], values: Substitution) -> list[Value]:
        """State that the body only hands on stays outside the loop, where what is known of it still holds."""
        test, step = op.regions
        moving = [i for i, (param, result) in enumerate(zip(step.params, step.results)) if _source(result) is not param]

        def whole(state: Sequence[Value]) -> list[Value]:
            changed = dict(zip(moving, state))
            return [changed.get(position, value) for position, value in enumerate(start)]

        def condition(*state: Value) -> Value:
            return _truth(self.block(test, whole(state), values)[0])

        def body(*state: Value) -> list[Value]:
            results = self.block(step, whole(state), values)
            return [_declared(results[position], step.params[position]) for position in moving]

        return whole(core.while_loop(condition, body, [start[position] for position in moving]))

    def _call(self, name: str, arguments: Sequence[Value]) -> list[Value]:
        """Call a clone made for these arguments. A recursive call has one that knows only their ranks."""
        if len(self._active) >= DEEPEST_CALL:
            raise ResourceExhaustedError(f"Functions nest more than {DEEPEST_CALL} deep")
        is_recursive = name in self._active
        types = [_ranked(value.type) if is_recursive else value.type.erased() for value in arguments]
        fixed = [None if is_recursive else _small_constant(value) for value in arguments]
        lists = (value.contents and value.contents.facts for value in arguments)
        facts = zip(types, (None if a is None else a.tobytes() for a in fixed), lists)
        key = (name, *facts)
        if key not in self._names:
            self._clone(key, self.module.functions[name], types, fixed, arguments)
        clone = self._names[key]
        results = self._results[clone]
        if clone not in self.clones:
            self._guessed.add(clone)
        if results is None:
            raise InvalidArgumentError(f"The function '{name}' calls itself without end")
        op = current().create(CALL, arguments, [value.type.erased() for value in results], {"callee": Symbol(clone)})
        for result, inner in zip(op.results, results):
            result.bind_unknown_dims().contents = inner.contents
        constants = [_small_constant(inner) if inner.op else None for inner in results]
        return [r if array is None else core.constant(array, r.dtype) for r, array in zip(op.results, constants)]

    def _clone(
        self, key: Hashable, source: Function, types: list[Type], fixed: list[Array | None], arguments: Sequence[Value]
    ) -> None:
        """A function that calls itself is lowered again until its results' types agree with the guess it was given."""
        name = source.name if source.name not in self._results else f"{source.name}.{len(self._results)}"
        self._names[key], self._results[name] = name, None
        before = dict(self._names), dict(self.clones)
        self._active.append(source.name)
        try:
            while True:
                body = Block([Value(type).bind_unknown_dims() for type in types])
                with building(body):
                    for param, argument in zip(body.params, arguments):
                        param.contents = argument.contents
                    given = [v if a is None else core.constant(a, v.dtype) for v, a in zip(body.params, fixed)]
                    body.results = self.block(source.body, given, Substitution())
                    guess = self._results[name]
                    if name not in self._guessed:
                        break
                    joined = [_join(value, other) for value, other in zip(body.results, guess or body.results)]
                    if guess is not None and [v.type for v in joined] == [v.type for v in guess]:
                        body.results = [core.box(v) if g.is_box else v for v, g in zip(body.results, guess)]
                        break
                self._results[name] = joined
                self._names, self.clones = dict(before[0]), dict(before[1])
        except OpError:
            self._names, self.clones = before
            del self._names[key]
            raise
        finally:
            self._active.pop()
        self._results[name] = guess if name in self._guessed else body.results
        self.clones[name] = Function(name, body, noinline=source.noinline)


def _declared(value: Value, declaration: Value) -> Value:
    """What the graph says of a shape is checked, and from then on relied upon."""
    shape = declaration.type.shape and declaration.type.erased().shape
    if shape is None or value.dtype.name in ("variant", "resource") or shape == value.type.shape:
        return value
    return core.refine(value, shape)


def _truth(x: Value) -> Value:
    """TensorFlow's rule for a predicate: a scalar is true if it is not zero, and another tensor if it is not empty."""
    x = core.refine(x, ()) if x.is_box else x
    if x.dtype.is_bool and x.static_size == 1:
        return core.reshape(x, ())
    return core.not_equal(x if x.rank == 0 else core.product(x.shape), 0)


def _source(value: Value) -> Value:
    while value.op and isinstance(value.op.kind, OpDef) and value.op.kind.lower is identity:
        value = value.op.operand
    return value


def _reapply(op: Op, operands: Sequence[Value]) -> Value:
    """An elementwise primitive written by hand, among `tf` ops whose shapes were not known."""
    assert isinstance(op.kind, p.Primitive)
    operands = core.broadcast_all(*operands)
    return current().create(op.kind, operands, [Type(op.result.dtype, operands[0].shape)]).result


def _small_constant(value: Value) -> Array | None:
    is_small = value.dtype.kind in "biu" and value.known is not None and value.known.size <= _LARGEST_FIXED
    return value.known if is_small else None


def _ranked(type: Type) -> Type:
    return Type(type.dtype, type.shape and (None,) * len(type.shape))


def _join(value: Value, other: Value) -> Value:
    joined = Value(Type(value.dtype, join_shapes(value.type.erased().shape, other.type.erased().shape)))
    joined.contents = value.contents
    return joined
