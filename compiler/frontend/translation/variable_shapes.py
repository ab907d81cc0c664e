"""The shape that compiled code may rely on for a reference variable."""

from collections.abc import Iterator

from tflower.compiler.frontend.graph import signatures as kinds
from tflower.compiler.frontend.graph.graphs import Operation
from tflower.compiler.frontend.graph.liveness import region_functions
from tflower.compiler.frontend.graph.shapes import common_shape
from tflower.compiler.ops import OPS, OpDef
from tflower.runtime.formats.attributes import ShapeAttr


def variable_shape(op: Operation) -> tuple[OpDef, ShapeAttr]:
    """An Assign that does not validate may change the stated shape, and the oldest op spells unknown as scalar."""
    stated = op.attribute("shape")
    shape = stated.dims if isinstance(stated, ShapeAttr) else None
    assignments = list(_assignments(op))
    if op.type == "Variable" and not shape:
        shape = assignments[0].inputs[1].static_shape if assignments else None
    for assignment in assignments:
        if assignment.attribute("validate_shape") is False:
            shape = common_shape(shape, assignment.inputs[1].static_shape)
    return OPS["VariableV2"], ShapeAttr(shape)


def _assignments(variable: Operation) -> Iterator[Operation]:
    seen, pending = set(variable.outputs), list(variable.outputs)
    for tensor in pending:
        for user in tensor.users:
            if user.is_open:
                continue
            aliases = [output for output in user.outputs if output.dtype.is_ref]
            if user.type == "Assign" and user.inputs[0] is tensor:
                yield user
            elif user.type in kinds.REGIONS and not user.encoded:
                position = user.inputs.index(tensor) - len(user.inputs)
                inputs = (function.inputs for function in region_functions(user) if function.is_branch)
                aliases = [group[position] for group in inputs]
            pending += [alias for alias in aliases if alias not in seen]
            seen.update(aliases)
