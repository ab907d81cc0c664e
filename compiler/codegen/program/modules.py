"""A fused module as LLVM text, constants and a description."""

from collections.abc import Sequence
from typing import cast

from tflower.compiler.codegen.llvm import Unit
from tflower.compiler.codegen.program.devices import Device
from tflower.compiler.codegen.program.functions import emit_function
from tflower.compiler.codegen.program.linking import Linking
from tflower.compiler.codegen.program.parts import in_parts
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import ENTRY, Module, Value
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array
from tflower.runtime.native.program import Description, Port

ENTRY_SYMBOL = "tflower_main"
_BRIEF_CYCLES = 100_000


def emit_program(
    module: Module,
    unit: Unit,
    device: Device,
    *,
    symbol: str = ENTRY_SYMBOL,
    linkage: str = "",
    weights: dict[int, Array] | None = None,
    profile: bool = False,
) -> tuple[Description, Array]:
    """Add the module's functions to `unit`, the entry as `symbol`, and give the bytes of the constants.

    With `weights`, the large constants are left out of those. Each gets a binding, and is entered there under it.
    """
    linking = Linking(unit, device, symbol, linkage, profile, weights)
    device.launcher.survey(module)
    for function in in_parts(module):
        emit_function(linking, function, may_recurse=function.name != ENTRY and function.name in module.functions)
    entry = module.entry
    stored = {op.operands[1].dtype for op in module.walk() if op.kind is p.LIST_SET}
    description = Description(
        inputs=ports_of(entry.body.params, entry.inputs, "input"),
        outputs=ports_of(entry.body.results, entry.outputs, "output"),
        variables=linking.variables,
        callbacks=tuple(linking.callbacks),
        strings=tuple(linking.texts),
        binding_count=linking.binding_count,
        is_brief=linking.is_brief and linking.cycles < _BRIEF_CYCLES,
        keeps_objects=bool(linking.variables and dtypes.resource in stored),
        timers=tuple(linking.timers),
    )
    return description, linking.constant_bytes()


def ports_of(values: Sequence[Value], names: Sequence[str], stem: str) -> tuple[Port, ...]:
    names = names or [f"{stem}_{position}" for position in range(len(values))]
    shapes = [cast(tuple[int | None, ...] | None, value.type.erased().shape) for value in values]
    bound = {dim: (position, axis) for position, value in enumerate(values) for axis, dim in value.bound_dims()}

    def ties(position: int, value: Value) -> tuple[tuple[int, int, int], ...]:
        sources = ((axis, bound.get(dim)) for axis, dim in enumerate(value.type.shape or ()) if isinstance(dim, Value))
        return tuple((axis, *source) for axis, source in sources if source and source < (position, axis))

    return tuple(Port(names[n], value.dtype, shapes[n], ties(n, value)) for n, value in enumerate(values))
