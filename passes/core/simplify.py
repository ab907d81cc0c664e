"""Rewrites of the core dialect that change no bit of a result, for NaN, infinities and signed zeros too."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.emission import emit
from tflower.compiler.ir.nodes import CONSTANT, IF, Kind, Module, Op, Trait, Value
from tflower.compiler.ir.rewriting import Rule, rewrite_module, splice

_RULES: dict[Kind, list[Rule]] = defaultdict(list)
_ELEMENTWISE = [kind for kind in p.PRIMITIVES.values() if kind.traits & Trait.ELEMENTWISE]


def simplify(module: Module) -> bool:
    return rewrite_module(module, _first_that_applies)


def _first_that_applies(op: Op) -> Value | Sequence[Value] | None:
    for rule in _RULES.get(op.kind, ()):
        if (replacement := rule(op)) is not None:
            return replacement
    return None


def _rule(*kinds: Kind) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        for kind in kinds:
            _RULES[kind].append(rule)
        return rule

    return register


@_rule(CONSTANT)
def _shrink_repeats(op: Op) -> Value | None:
    """A constant that was stored as one repeated value stays that small."""
    array = op.attrs["value"]
    repeated = [size > 1 and stride == 0 for size, stride in zip(array.shape, array.strides)]
    if not any(repeated) or array.size == 0:
        return None
    once = array[(*(0 if is_repeated else slice(None) for is_repeated in repeated), ...)]
    axes = [axis for axis, is_repeated in enumerate(repeated) if not is_repeated]
    return core.broadcast(core.constant(once, op.result.dtype), array.shape, axes)


@_rule(p.ADD, p.SUBTRACT, p.MULTIPLY, p.DIVIDE)
def _drop_neutral_operand(op: Op) -> Value | None:
    """For floats, what leaves every x as it is under addition is -0."""
    for x, y in (op.operands, op.operands[::-1]) if op.kind in (p.ADD, p.MULTIPLY) else (op.operands,):
        if (number := core.uniform_value(y)) is None:
            continue
        neutral = (
            1.0 if op.kind in (p.MULTIPLY, p.DIVIDE) else -0.0 if op.kind is p.ADD and x.dtype.is_floating else 0.0
        )
        if number == neutral and math.copysign(1, number) == math.copysign(1, neutral):
            return x
    return None


@_rule(p.DIVIDE)
def _multiply_by_exact_reciprocal(op: Op) -> Value | None:
    number = core.uniform_value(op.operands[1]) if op.result.dtype.is_floating else None
    if number is None or abs(math.frexp(number)[0]) != 0.5 or not 2.0**-14 <= abs(float(number)) <= 2.0**14:
        return None
    return op.operand * (1 / float(number))


@_rule(p.NEGATE, p.NOT)
def _cancel_twice(op: Op) -> Value | None:
    inner = op.operand.defined_by(op.kind)
    return inner.operand if inner else None


@_rule(p.SELECT)
def _take_decided_choice(op: Op) -> Value | None:
    decided = core.uniform_value(op.operand)
    return None if decided is None else op.operands[1 if decided else 2]


@_rule(*_ELEMENTWISE)
def _compute_before_broadcasting(op: Op) -> Value | None:
    """What is the same along an axis is computed once."""
    stretches = []
    for operand in op.operands:
        if (stretch := operand.defined_by(p.BROADCAST)) is None:
            return None
        stretches.append(stretch)
    assert isinstance(op.kind, p.Primitive)
    widest = max(stretches, key=lambda stretch: stretch.operand.rank)
    shape, axes = widest.operand.shape, widest.attrs["axes"]
    if any(s.operand.rank and (s.operand.shape, s.attrs["axes"]) != (shape, axes) for s in stretches):
        return None
    once = emit(op.kind, [core.broadcast(stretch.operand, shape) for stretch in stretches], op.result.dtype, shape)
    return core.broadcast(once, op.result.shape, axes)


@_rule(p.RESHAPE, p.TRANSPOSE, p.SLICE)
def _keep_uniform(op: Op) -> Value | None:
    """Any view of a tensor that is full of one value is full of it too."""
    stretch = op.operand.defined_by(p.BROADCAST)
    return core.broadcast(stretch.operand, op.result.shape) if stretch and stretch.operand.rank == 0 else None


@_rule(p.RESHAPE)
def _merge_reshapes(op: Op) -> Value | None:
    is_redundant = op.operand.defined_by(p.RESHAPE) or op.operand.shape == op.result.shape
    return core.reshape(op.operand, op.result.shape) if is_redundant else None


@_rule(p.TRANSPOSE)
def _merge_transposes(op: Op) -> Value | None:
    return core.transpose(op.operand, op.attrs["order"]) if op.operand.defined_by(p.TRANSPOSE) else None


@_rule(p.BROADCAST)
def _merge_broadcasts(op: Op) -> Value | None:
    is_redundant = op.operand.defined_by(p.BROADCAST) or op.operand.shape == op.result.shape
    return core.broadcast(op.operand, op.result.shape, op.attrs["axes"]) if is_redundant else None


@_rule(p.CHECK)
def _drop_passed_check(op: Op) -> Sequence[Value] | None:
    return [] if np.all(op.operand.known) else None


@_rule(IF)
def _take_decided_branch(op: Op) -> Sequence[Value] | None:
    if op.operand.known is None:
        return None
    return splice(op.regions[0 if op.operand.known else 1], ())


@_rule(p.UNBOX)
def _open_own_box(op: Op) -> Value | None:
    boxed = op.operand.defined_by(p.BOX)
    return boxed.operand if boxed and boxed.operand.type == op.result.type else None
