"""A TensorArray keeps its gradient arrays in its slots, and makes each when it is first needed:

    %has = list_has %array [0]
    %lacks = not %has
    if %lacks {
      %new = list_new [%n]
      list_set %array, %new [0]
    }
    %gradient = list_get %array [0]

A tensor cannot hold a list, so each of these becomes a list of its own, which is made together with its holder.
"""

from tflower.compiler.backends.stablehlo.families import Families, is_list, refuse
from tflower.compiler.core import primitives as p
from tflower.compiler.core.state import LIST
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import IF, Block, Dim, Op, Value
from tflower.compiler.ir.rewriting import count_uses, rewrite, splice

Slot = tuple[Value, Dim]


def lift_inner_lists(body: Block) -> None:
    if not any(op.kind is p.LIST_SET and is_list(op.operands[1]) for op in body.walk()):
        return
    lifting = _Lifting(Families(body))
    rewrite(body, lifting.replace)
    lifting.insert(body)
    needed = count_uses(body)
    needed.subtract(op.operand for op in body.walk() if op.kind is p.NOT and not needed[op.result])
    for op in body.walk():
        if op.kind is p.LIST_HAS and needed[op.result] and lifting.slot(op) in lifting.inner:
            raise refuse(op, "a test of whether a list holds a list")


class _Lifting:
    def __init__(self, families: Families) -> None:
        self.families = families
        self.inner: dict[Slot, Op] = {}
        self._made_with: dict[Value, list[Op]] = {}

    def slot(self, op: Op) -> Slot:
        return self.families.identity(op.operand), op.indices[0]

    def replace(self, op: Op) -> list[Value] | None:
        if op.kind is p.LIST_GET and self.slot(op) in self.inner:
            return [self.inner[self.slot(op)].result]
        lacks = op.operand.defined_by(p.NOT) if op.kind is IF and not op.results else None
        test = lacks and lacks.operand.defined_by(p.LIST_HAS)
        if test is None or op.regions[1].ops or len(op.regions[0].ops) < 2:
            return None
        *sizing, new, store = op.regions[0].ops
        holder, index = slot = self.slot(test)
        outer = holder.defined_by(p.LIST_NEW)
        stores_new = new.kind is p.LIST_NEW and store.kind is p.LIST_SET and store.operands[1] is new.result
        if not (stores_new and outer and isinstance(index, int) and self.slot(store) == slot):
            return None
        (size,) = new.indices
        is_known_early = isinstance(size, int) or size is outer.indices[0]
        if slot not in self.inner:
            self.inner[slot] = Op(p.LIST_NEW, (), [LIST], indices=[size if is_known_early else 0], node=new.node)
            self._made_with.setdefault(holder, []).append(self.inner[slot])
        if not is_known_early and isinstance(size, Value):
            current().create(p.LIST_RESIZE, self.inner[slot].results, (), indices=splice(Block([], sizing, [size]), ()))
        return []

    def insert(self, block: Block) -> None:
        def with_inner(op: Op) -> list[Op]:
            made = self._made_with.get(op.result, ()) if op.kind is p.LIST_NEW else ()
            return [op, *(each for inner in made for each in with_inner(inner))]

        block.ops = [each for op in block.ops for each in with_inner(op)]
        for region in (region for op in block.ops for region in op.regions):
            self.insert(region)
