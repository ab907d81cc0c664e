"""Turns the variables that a module only reads into constants, so that they fold and pack as a frozen graph's do."""

from collections.abc import Mapping

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import Module, Op, Value
from tflower.compiler.ir.rewriting import rewrite_module
from tflower.runtime.dtypes import Array


def changed_variables(module: Module) -> set[str]:
    """Those that are written, or whose handles go where this cannot follow."""
    handles = [value for op in module.walk() if op.kind not in (p.LIST_GET, p.LIST_HAS) for value in op.operands]
    handles += [value for op in module.walk() for region in op.regions for value in region.results]
    handles += [value for function in module.functions.values() for value in function.body.results]
    return {op.attrs["name"] for value in handles if (op := value.defined_by(p.VARIABLE))}


def freeze(module: Module, values: Mapping[str, Array]) -> None:
    """`values` holds the variables that nothing outside the module will change."""
    changed = changed_variables(module)

    def read(op: Op) -> Value | None:
        variable = op.operand.defined_by(p.VARIABLE) if op.kind in (p.LIST_GET, p.LIST_HAS) else None
        name = variable.attrs["name"] if variable else None
        if name is None or name in changed or name not in values:
            return None
        if op.kind is p.LIST_HAS:
            return core.constant(True)
        array, declared = values[name], op.result.type.erased().shape
        if declared is None or len(declared) != array.ndim or array.dtype != op.result.dtype.numpy:
            return None
        is_fitting = all(size in (None, found) for size, found in zip(declared, array.shape))
        return core.constant(array, op.result.dtype) if is_fitting else None

    rewrite_module(module, read)
