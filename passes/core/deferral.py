"""Ops that cannot be lowered until a value arrives. They become a function, which the host compiles when it is called.

%y = tf.PyFunc %x : f32[*]          %y = callback %x {token = "pyfunc_0"} : f32[*]
%z = tf.Tanh %y                 ->  %s = callback %y {token = "host:Deferred", function = ...} : f32[*]
%s = tf.Sum %z, %axes
"""

from collections.abc import Sequence

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.builder import building
from tflower.compiler.ir.effects import Effects
from tflower.compiler.ir.nodes import ENTRY, Block, Function, Module, Op, Trait, Type, Value
from tflower.compiler.ir.rewriting import Substitution, copy_module
from tflower.compiler.ops.common.host_functions import reopened
from tflower.runtime import dtypes

_NAME = "deferred ops"
_VARIABLES = ("tf.Variable", "tf.VariableV2", "tf.VarHandleOp")


def opens_a_variable(op: Op) -> bool:
    return op.kind.name in _VARIABLES


def stretch_ends(block: Block, start: int) -> list[int]:
    """Where the deferred ops from `start` on might end, the best place first.

    The more of them are compiled together, the better. But another callback may bring another unknown rank, and to
    go past it would nest one deferred call in the other.
    """
    later = enumerate(block.ops[start + 1 :], start + 1)
    callback = next((place for place, op in later if "token" in op.attrs and any(r.is_box for r in op.results)), None)
    return [*([] if callback is None else [callback]), len(block.ops), start + 1]


def outputs_of(block: Block, start: int, end: int) -> list[Value]:
    """The results of these ops that the rest of the block needs."""
    needed = set(Block(ops=block.ops[end:], results=block.results).captures())
    return [result for op in block.ops[start:end] for result in op.results if result in needed]


def defer(
    module: Module, effects: Effects, ops: Sequence[Op], outputs: Sequence[Value], lowered: Substitution
) -> list[Value] | None:
    """Call `ops` of `module` through the host, for `outputs`. None if a list would have to pass, as none can."""
    captured = Block(ops=list(ops)).captures()
    handles = [lowered[value] for value in captured if lowered[value].contents]
    if any(value.binder is not None for value in captured) or not all(x.defined_by(p.VARIABLE) for x in handles):
        return None
    if any(value.dtype.is_ref or value.dtype in (dtypes.variant, dtypes.resource) for value in outputs) and (
        len(ops) > 1 or handles
    ):
        return None
    body, passed, inner = Block(), list[Value](), Substitution()
    with building(body) as builder:
        for value in captured:
            outer = lowered[value]
            if outer.contents:
                given = reopened(outer, value.type)
            elif outer.known is not None:
                given = core.constant(outer.known, outer.dtype)
            else:
                passed.append(outer)
                body.params.append(given := Value(Type(outer.dtype, None)))
            if given is None:
                return None
            inner.rename([value], [given])
        for op in ops:
            builder.append(inner.copy_op(op))
    body.results = [inner[value] for value in outputs]
    if any(effects.of(op) & Trait.WRITES for op in ops):
        for handle in handles:  # Shows that the variable may change, so that no one takes it for a constant.
            with core.updating(handle):
                pass
    function = copy_module(Module({**module.functions, _NAME: Function(ENTRY, body)}), _NAME)
    del function.functions[_NAME]
    stateful = any(effects.of(op) & (Trait.READS | Trait.WRITES | Trait.CHECKS) for op in ops)
    return core.host_call("Deferred", passed, [Type(x.dtype, None) for x in outputs], stateful, function=function)
