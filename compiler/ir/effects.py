"""The effects of ops, with those of their regions and callees counted in."""

from tflower.compiler.ir.nodes import CALL, KERNEL, Block, Module, Op, Trait, callees

EFFECTS = Trait.READS | Trait.WRITES | Trait.CHECKS | Trait.OPAQUE
_NEEDED, _STATEFUL = Trait.WRITES | Trait.CHECKS, Trait.READS | Trait.WRITES


class Effects:
    """Answers for one module. Rewrites only remove effects, so an answer stays safe while a pass runs."""

    def __init__(self, module: Module) -> None:
        self._has_callees = len(module.functions) > 1  # An entry that is alone, and calls itself, may do anything.
        self._functions = dict.fromkeys(module.functions, Trait.NONE if self._has_callees else EFFECTS)
        self._ops: dict[Op, Trait] = {}
        settled = not self._has_callees
        while not settled:
            self._ops.clear()
            found = {name: self._of_block(function.body) for name, function in module.functions.items()}
            settled, self._functions = found == self._functions, found

    def of(self, op: Op) -> Trait:
        if op.kind is KERNEL or not (op.regions or op.kind is CALL or (self._has_callees and op.attrs)):
            return op.kind.traits & EFFECTS
        if op not in self._ops:
            effects = op.kind.traits & EFFECTS
            for region in op.regions:
                effects |= self._of_block(region)
            for name in callees(op):
                effects |= self._functions[name]
            self._ops[op] = effects
        return self._ops[op]

    def _of_block(self, block: Block) -> Trait:
        effects = Trait.NONE
        for op in block.ops:
            effects |= self.of(op)
        return effects

    def is_needed(self, op: Op) -> bool:
        """Whether the op must run even if nothing uses its results."""
        return self.of(op) & _NEEDED is not Trait.NONE

    def is_repeatable(self, op: Op) -> bool:
        """Whether a second run on the same operands would do nothing new."""
        return self.of(op) & _STATEFUL is Trait.NONE
