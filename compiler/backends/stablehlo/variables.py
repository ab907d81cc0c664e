"""Variables as inputs and outputs. A StableHLO program keeps no state, so its caller carries that from run to run."""

import re
import secrets
from collections.abc import Collection, Mapping

import numpy as np

from tflower.compiler import core
from tflower.compiler.backends.stablehlo.families import ElementTypes, Families
from tflower.compiler.core import primitives as p
from tflower.compiler.core.state import LIST
from tflower.compiler.ir.builder import building
from tflower.compiler.ir.nodes import Block, Function, Op, Value
from tflower.compiler.ir.rewriting import rewrite
from tflower.runtime.dtypes import Array
from tflower.runtime.errors import INTERNAL

_RANDOM_STATE = re.compile(r".*:random:(-?\d+):(-?\d+)", re.DOTALL)


def starting_values(variables: Mapping[str, str], stored: Mapping[str, Array]) -> dict[str, Array]:
    """For the extra inputs: the checkpoint's values, and each random op's key and counter as its seeds set them."""
    values = {}
    for port, name in variables.items():
        if name in stored:
            values[port] = stored[name]
        elif state := _RANDOM_STATE.fullmatch(name):
            seeds = [int(seed) % 2**64 for seed in state.groups()]
            key, high = seeds if any(seeds) else (secrets.randbits(64), secrets.randbits(64))
            values[port] = np.array([key, 0, high], np.uint64)
    return values


def assume_initialized(op: Op) -> Value | None:
    """The caller gives every variable a value."""
    return core.constant(True) if op.kind is p.LIST_HAS and op.operand.defined_by(p.VARIABLE) else None


def expose_variables(entry: Function, changed: Collection[str]) -> dict[str, str]:
    """Each variable becomes a list of the function's own, filled from a new input and, if `changed`, read at the end.

    Returns the variable behind each new input.
    """
    body = entry.body
    names = sorted({op.attrs["name"] for op in body.walk() if op.kind is p.VARIABLE})
    if not names:
        return {}
    made = {name: Op(p.LIST_NEW, (), [LIST], indices=[1], node=name) for name in names}
    rewrite(body, lambda op: made[op.attrs["name"]].result if op.kind is p.VARIABLE else None)
    body.ops[:0] = made.values()
    elements, start, exposed = ElementTypes(body, Families(body)), Block(), {}
    inputs = list(entry.inputs or (f"input_{position}" for position in range(len(body.params))))
    outputs = list(entry.outputs or (f"output_{position}" for position in range(len(body.results))))
    for name, op in made.items():
        port, type = name, elements.of(op.result).erased()
        while port in (*inputs, *outputs):
            port += "_"
        exposed[port] = name
        inputs.append(port)
        body.params.append(Value(type).bind_unknown_dims())
        with building(start) as builder:
            builder.create(p.LIST_SET, [op.result, body.params[-1]], (), indices=[0])
        if name in changed:
            read = Op(p.LIST_GET, [op.result], [type], {"message": "", "code": INTERNAL}, indices=[0], node=name)
            body.ops.append(read)
            body.results.append(read.result.bind_unknown_dims())
            outputs.append(port)
    body.ops[len(made) : len(made)] = start.ops
    entry.inputs, entry.outputs = inputs, outputs
    return exposed
