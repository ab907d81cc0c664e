"""The rules that every module keeps: scopes and structure here, each op's own in its dialect."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from tflower.compiler.ir.dialects import dialect_of
from tflower.compiler.ir.nodes import (
    CALL,
    CONSTANT,
    ENTRY,
    IF,
    INDEX,
    KERNEL,
    SECTIONS,
    STRIPS,
    STRUCTURE,
    WHILE,
    Block,
    Dim,
    Function,
    Module,
    Op,
    Symbol,
    Type,
    Value,
    callees,
)
from tflower.compiler.ir.printer import print_op, print_type
from tflower.runtime.errors import InvalidArgumentError
from tflower.runtime.formats.tensors import MAX_RANK

DEEPEST_REGION = 100
_LARGEST_TENSOR = 2**63 - 1  # Bytes, so that no offset overflows.
_SHAPES = {CONSTANT: (0, 0), IF: (1, 2), WHILE: (None, 2), KERNEL: (None, 1), STRIPS: (None, 1)}
"""How many operands and regions an op has. Others have any number of operands, and no region."""


class MalformedIR(InvalidArgumentError):
    """`reason` is the rule that `culprit` breaks."""

    reason: str = ""
    culprit: Op | Function | None = None


def verify(module: Module) -> None:
    """Raise `MalformedIR` for the first rule that the module breaks."""
    if ENTRY not in module.functions:
        raise MalformedIR(f"The module has no function @{ENTRY}")
    seen: set[Value] = set()
    for name, function in module.functions.items():
        verifier = _Verifier(module, function, seen)
        try:
            verifier.function(name, function)
        except InvalidArgumentError as error:
            op = verifier.culprit if isinstance(verifier.culprit, Op) else None
            malformed = MalformedIR(f"In @{name}{_describe(op)}: {error.message}", node=op.node if op else None)
            malformed.reason, malformed.culprit = error.message, verifier.culprit
            raise malformed from None


def _describe(op: Op | None) -> str:
    try:
        return f", at `{print_op(op)}`" if op else ""
    except (InvalidArgumentError, KeyError, AttributeError):
        return f", at {op!r}"  # It is too broken to print.


def expect(holds: object, message: str, *details: object) -> None:
    """A value or a type among the details shows as its type."""
    if not holds:
        types = (detail.type if isinstance(detail, Value) else detail for detail in details)
        raise InvalidArgumentError(message.format(*(print_type(t) if isinstance(t, Type) else t for t in types)))


class _Verifier:
    """`is_dead` is set where control cannot arrive. An op there may be out of bounds: that is why it cannot."""

    def __init__(self, module: Module, function: Function, seen: set[Value]) -> None:
        self.module = module
        self.culprit: Op | Function = function
        self.seen = seen
        self.visible: set[Value] = set()
        self.depth = 0
        self.is_dead = False

    def function(self, name: str, function: Function) -> None:
        body = function.body
        expect(function.name == name, "The function is called @{}", function.name)
        expect(len(function.inputs) in (0, len(body.params)), "Name all of the parameters, or none")
        message = "The function names {} results, but returns {}"
        expect(len(function.outputs) in (0, len(body.results)), message, len(function.outputs), len(body.results))
        self.block(body, function)

    def block(self, block: Block, parent: Op | Function, is_dead: bool = False) -> None:
        expect(self.depth <= DEEPEST_REGION, "Regions nest more than {} deep", DEEPEST_REGION)
        outer = self.depth, self.is_dead
        self.depth, self.is_dead = self.depth + 1, self.is_dead or is_dead
        defined = self.define(block.params, None)
        for op in block.ops:
            self.culprit = op
            self.op(op)
            defined += self.define(op.results, op)
            self.meaning(op)
        self.culprit = parent
        self.use(block.results, "A result of the block")
        self.visible.difference_update(defined)
        self.depth, self.is_dead = outer

    def use(self, values: Iterable[object], role: str) -> None:
        for value in values:
            expect(isinstance(value, Value), "{} is {!r}, which is not a value", role, value)
            expect(value in self.visible, "{}, of type {}, is not defined before it is used", role, value)

    def use_dims(self, dims: Iterable[Dim], role: str) -> None:
        for dim in dims:
            if type(dim) is int:
                expect(-(2**63) <= dim < 2**63, "{} does not fit 64 bits", role)
            else:
                self.use([dim], role)
                expect(isinstance(dim, Value) and dim.type == INDEX, "{} must be an i64[], not {}", role, dim)

    def define(self, values: Sequence[Value], op: Op | None) -> list[Value]:
        defined: list[Value] = []
        for value in values:
            expect(value.op is op and value.binder is None, "A value of type {} belongs to another op", value)
            new = [value, *(dim for _, dim in value.bound_dims())]
            expect(len(set(new)) == len(new), "A new dimension can name only one axis of {}", value)
            expect(self.seen.isdisjoint(new), "A value of type {} is defined twice", value)
            self.seen.update(new)
            self.visible.update(new[1:])
            shape = value.type.shape or ()
            self.use_dims((dim for dim in shape if dim is not None), "A dimension")
            sizes = [dim for dim in shape if isinstance(dim, int)]
            expect(min(sizes, default=0) >= 0, "{} has a negative dimension", value)
            expect(len(shape) <= MAX_RANK, "A tensor may have {} dimensions, not {}", MAX_RANK, len(shape))
            expect(math.prod(filter(None, sizes)) * value.dtype.size <= _LARGEST_TENSOR, "{} is too large", value)
            self.visible.add(value)
            defined += new
        return defined

    def op(self, op: Op) -> None:
        """All but the rules on types, which may count on this much."""
        self.use(op.operands, "An operand")
        self.use_dims(op.indices, "An index")
        for name in callees(op):
            expect(name in self.module.functions, "There is no function @{}", name)
        operands, regions = (0, len(op.regions) or 1) if op.kind is SECTIONS else _SHAPES.get(op.kind, (None, 0))
        expect(operands in (None, len(op.operands)), "{} takes {} operands", op.kind, operands)
        expect(len(op.regions) == regions, "{} has {} regions, not {}", op.kind, regions, len(op.regions))
        taken = op.operand.known if op.kind is IF and op.operand.type == (op.operand.dtype, ()) else None
        for position, region in enumerate(op.regions):
            self.block(region, op, is_dead=taken is not None and bool(taken) == bool(position))

    def meaning(self, op: Op) -> None:
        if op.kind is CONSTANT:
            _constant(op)
        elif op.kind is IF:
            for region in op.regions:
                expect(not region.params, "A branch takes no parameters")
                _pass(region.results, op.results, "result of the branch")
        elif op.kind is WHILE:
            _loop(op)
        elif op.kind is KERNEL:
            sizes = _pass(op.operands, op.regions[0].params, "operand")
            _pass(op.regions[0].results, op.results, "result of the kernel", sizes)
            dialect_of(KERNEL.name).check(op)
        elif op.kind in (STRIPS, SECTIONS):
            dialect_of(op.kind.name).check(op)
        elif op.kind is CALL:
            expect(isinstance(op.attrs.get("callee"), Symbol), "A call needs a callee")
            callee = self.module.functions[op.attrs["callee"].name].body
            _pass(callee.results, op.results, "result", _pass(op.operands, callee.params, "argument"))
        if op.kind.name in STRUCTURE:
            expect(not op.indices or op.kind is STRIPS, "{} takes no indices", op.kind)
            return
        dialect = dialect_of(op.kind.name)
        expect(dialect.kinds.get(op.kind.name) is op.kind, "No dialect has the op {}", op.kind)
        dialect.check(op)
        if not self.is_dead:
            dialect.check_bounds(op)
        self.is_dead |= dialect.ends_run(op)


def _constant(op: Op) -> None:
    array = op.attrs.get("value")
    expect(isinstance(array, np.ndarray) and len(op.results) == 1, "A constant has an array and one result")
    assert array is not None
    fits = array.shape == op.result.type.shape and array.dtype == op.result.dtype.numpy
    expect(fits, "An array of {} with shape {} is not a {}", array.dtype, list(array.shape), op.result)


def _loop(op: Op) -> None:
    test, step = op.regions
    expect(len(test.results) == 1, "The first region of a loop yields one value, not {}", len(test.results))
    for state in (test.params, step.params, op.results):
        _pass(op.operands, state, "operand")
        _pass(step.results, state, "next value of the state")


def _pass(
    given: Sequence[Value], taken: Sequence[Value], role: str, sizes: dict[Value, Dim | None] | None = None
) -> dict[Value, Dim | None]:
    """Check values against the parameters or results that they become, and return the sizes that these bind.

    `sizes` translates dimensions of the given values. Where a type leaves something unknown, lowering checks it.
    """
    expect(len(given) == len(taken), "Expected {} values as {}s, but there are {}", len(taken), role, len(given))
    bound: dict[Value, Dim | None] = {}
    for position, (value, target) in enumerate(zip(given, taken)):
        fits = value.dtype is target.dtype or value.dtype.is_ref or target.dtype.is_ref or _are_handles(value, target)
        if not value.is_box and not target.is_box:
            fits &= value.rank == target.rank
            for size, wanted in zip(value.type.shape or (), target.type.shape or ()):
                size = sizes.get(size, size) if sizes and isinstance(size, Value) else size
                if isinstance(wanted, Value) and wanted.binder is target:
                    bound[wanted] = size
                else:
                    wanted = bound.get(wanted, wanted) if isinstance(wanted, Value) else wanted
                    fits &= size is None or wanted is None or size == wanted
        expect(fits, "The {} at position {} is {}, which is not known to be {}", role, position, value, target)
    return bound


def _are_handles(*values: Value) -> bool:
    return all(value.dtype.name in ("resource", "variant") for value in values)
