"""The ops that give a graph its structure. They have no lowering: translation makes regions and calls of them."""

from __future__ import annotations

from functools import cache
from typing import Any

from tflower.compiler.ir.nodes import Trait
from tflower.compiler.ops import OPS, OpDef

STRUCTURAL_OPS: dict[str, OpDef] = {}


def _define(names: str, signature: str, **defaults: Any) -> frozenset[str]:
    """`&` marks an argument that is a reference in the op's `Ref` form."""
    for name in names.split():
        spelt = signature.replace("&", "ref " if name.startswith("Ref") else "")
        STRUCTURAL_OPS[name] = OpDef(name, signature=spelt, lower=lambda: None, stated_defaults=defaults)
    return frozenset(names.split())


IFS = _define("If StatelessIf", "cond: Tcond, input: *Tin -> output: *Tout")
IFS |= _define("XlaIf", "cond: Tcond, inputs: *Tin -> output: *Tout")
CASES = _define("Case StatelessCase", "branch_index: int32, input: *Tin -> output: *Tout")
WHILES = _define("While StatelessWhile XlaWhile", "input: *T -> output: *T")
CALLS = _define("PartitionedCall StatefulPartitionedCall", "args: *Tin -> output: *Tout")
CALLS |= _define("BatchFunction", "in_tensors: *Tin, captured_tensors: *Tcaptured -> out_tensors: *Tout")
SWITCHES = _define("Switch RefSwitch", "data: &T, pred: bool -> output_false: &T, output_true: &T")
MERGES = _define("Merge RefMerge", "inputs: N * &T -> output: &T, value_index: int32")
ENTERS = _define("Enter RefEnter", "data: &T -> output: &T", is_constant=False)
EXITS = _define("Exit RefExit", "data: &T -> output: &T")
NEXT_ITERATIONS = _define("NextIteration RefNextIteration", "data: &T -> output: &T")
LOOP_CONDITIONS = _define("LoopCond", "input: bool -> output: bool")
_define("For", "start: int32, limit: int32, delta: int32, input: *T -> output: *T")
_define("MapDefun", "arguments: *Targuments, captured_inputs: *Tcaptured -> output: *output_types", Tcaptured=())
COUNTED_LOOPS = {"For": "body", "MapDefun": "f"}  # With the attribute that holds the function which each repeats.
_define("OneShotIterator", "-> handle: resource", shared_name="")
_define("SymbolicGradient", "input: *Tin -> output: *Tout")


def _of_a_module(
    *,
    module: str,
    platforms: tuple[str, ...] = (),
    dim_args_spec: tuple[str, ...] = (),
    disabled_checks: tuple[str, ...] = (),
) -> None:
    """The attributes that translation reads."""


CALL_MODULE = STRUCTURAL_OPS["XlaCallModule"] = OpDef(
    "XlaCallModule", Trait.CHECKS, "args: *Tin -> output: *Tout", _of_a_module
)

REGIONS = IFS | CASES | WHILES
FRAME_OPS = ENTERS | EXITS | NEXT_ITERATIONS | LOOP_CONDITIONS
IDENTITIES = frozenset({"Identity", "RefIdentity"})
PARAMETER = "_Arg"
FORWARDS = "_forwards"  # Marks an Identity that was an Enter: it hands on a variable without reading it.
PLACEHOLDERS = frozenset({"Placeholder", "PlaceholderV2"})
FEEDABLE = PLACEHOLDERS | {"PlaceholderWithDefault"}


def find_op(type: str) -> OpDef | None:
    return STRUCTURAL_OPS.get(type) or OPS.get(type)


@cache
def signature_attributes(definition: OpDef) -> frozenset[str]:
    """The attributes that decide the number and dtypes of an op's inputs and outputs."""
    arguments = (*definition.inputs, *definition.outputs)
    return frozenset(
        name for argument in arguments for name in (argument.type, argument.count) if isinstance(name, str)
    )


@cache
def used_attributes(definition: OpDef) -> tuple[str, ...]:
    """The attributes that matter to an op's meaning."""
    return tuple(sorted(signature_attributes(definition).union(definition.parameters)))
