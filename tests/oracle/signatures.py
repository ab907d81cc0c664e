"""The op table against TensorFlow's OpDefs."""

import numpy as np

from tflower.compiler.ir.nodes import Trait
from tflower.compiler.ops.common.table import Argument
from tflower.runtime import dtypes, protos
from tflower.runtime.formats.attributes import decode_attr

_EFFECTS = Trait.READS | Trait.WRITES | Trait.CHECKS
# Stateful only so that TensorFlow's optimiser leaves their buffers alone.
_FRESH_BUFFERS = ("Empty", "DeepCopy", "GuaranteeConst")


def _argument(proto):
    type = proto.type_attr or proto.type_list_attr or dtypes.as_dtype(proto.type)
    return Argument(proto.name, type, proto.number_attr or None, bool(proto.type_list_attr), proto.is_ref)


def _same(ours, theirs):
    if isinstance(theirs, tuple):
        return isinstance(ours, tuple) and len(ours) == len(theirs) and all(map(_same, ours, theirs))
    if isinstance(theirs, float):
        return isinstance(ours, int | float) and np.float32(ours) == np.float32(theirs)
    return np.array_equal(ours, theirs) if isinstance(theirs, np.ndarray) else ours == theirs


def disagreements(definition, serialized):
    """What is wrong with an entry of the table, in words."""
    if serialized is None:
        yield "TensorFlow has no such op"
        return
    proto = protos.OpDef.FromString(serialized)
    for ours, listed in ((definition.inputs, proto.input_arg), (definition.outputs, proto.output_arg)):
        if ours != (theirs := tuple(map(_argument, listed))):
            missing, surplus = [a for a in theirs if a not in ours], [a for a in ours if a not in theirs]
            yield f"the arguments are {missing or theirs}, not {surplus or ours}"
    yield from _attributes(definition, proto)
    yield from _effects(definition, proto)


def _attributes(definition, proto):
    attrs = {attr.name: attr for attr in proto.attr}
    needed = {*definition.parameters, *(name for output in definition.outputs for name in (output.type, output.count))}
    decided = {name for argument in definition.inputs for name in (argument.type, argument.count)}
    for name in definition.parameters.keys() - attrs.keys() - definition.defaults.keys():
        yield f"there is no attribute '{name}'"
    for name, attr in attrs.items():
        if not attr.HasField("default_value"):
            continue
        theirs = decode_attr(attr.default_value)
        if name in definition.defaults and not _same(definition.defaults[name], theirs):
            yield f"'{name}' defaults to {theirs!r}, not {definition.defaults[name]!r}"
        elif name not in definition.defaults and name in needed - decided:
            yield f"'{name}' defaults to {theirs!r}, but has no default here"


def _effects(definition, proto):
    """TensorFlow orders ops on references by their edges alone, and calls every op on a handle stateful."""
    arguments = (*definition.inputs, *definition.outputs)
    on_state = any(argument.is_ref or argument.type in (dtypes.resource, dtypes.variant) for argument in arguments)
    on_state |= any(argument.name == "handle" for argument in arguments)  # An old TensorArray's is a string.
    calls = any("func" in attr.type for attr in proto.attr)
    if (
        proto.is_stateful
        and proto.name not in _FRESH_BUFFERS
        and not (definition.traits & _EFFECTS or on_state or calls)
    ):
        yield "it is stateful, but has no effect here"
    if not proto.is_stateful and definition.traits & Trait.WRITES and not (on_state or calls):
        yield "it is stateless, but writes here"
