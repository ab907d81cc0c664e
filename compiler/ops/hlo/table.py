"""An `hlo` op is defined as a `tf` op is, by a signature and a lowering that takes StableHLO's attributes.

Three kinds of keyword are filled from elsewhere: a `Computation` from the op's next region, `shape` from the type of
its first result, and `shapes` from those of all.
"""

from collections.abc import Callable, Sequence

from tflower.compiler import core
from tflower.compiler.ir.dialects import DIALECTS
from tflower.compiler.ir.nodes import Trait, Value
from tflower.compiler.ops.common.table import Lowering, OpDef
from tflower.compiler.ops.dialect import dialect_of_table
from tflower.runtime.errors import UnimplementedError
from tflower.runtime.formats.attributes import ShapeAttr

HLO_OPS: dict[str, OpDef] = {}
"""By their names in IR, such as `hlo.add`."""
DIALECTS["hlo"] = dialect_of_table(HLO_OPS)


def hlo(
    names: str, signature: str, *, ranks: Sequence[int | None] = (), traits: Trait = Trait.NONE
) -> Callable[[Lowering], Lowering]:
    """None is folded before it is lowered. Every broadcast is explicit here, and would become a large constant."""

    def define(lower: Lowering) -> Lowering:
        for name in names.split():
            HLO_OPS[f"hlo.{name}"] = OpDef(f"hlo.{name}", traits | Trait.OPAQUE, signature, lower, ranks)
        return lower

    return define


@hlo("unknown", "operands: *T -> results: *R", traits=Trait.CHECKS)
def unknown(operands: list[Value], *, name: str) -> None:
    """Stands in for an op that may be in a branch for another platform."""
    raise UnimplementedError(f"The program needs an op that tflower does not have: {name}")


def fixed(shape: ShapeAttr) -> list[int]:
    """The result's shape, for an op that has no other way to know it."""
    sizes = [size for size in shape.dims or () if size is not None]
    is_static = shape.dims is not None and len(sizes) == len(shape.dims)
    core.require(is_static, "The result must have a static shape. The op's dynamic twin takes one as an operand")
    return sizes
