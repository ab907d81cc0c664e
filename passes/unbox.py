"""A callback whose result is opened at once gives it opened, and no box is made."""

from tflower.compiler.core import primitives as p
from tflower.compiler.ir.builder import current
from tflower.compiler.ir.nodes import Module, Op, Value
from tflower.compiler.ir.rewriting import count_uses, rewrite


def unbox_callbacks(module: Module) -> None:
    for function in module.functions.values():
        if not any(op.kind is p.UNBOX for op in function.body.walk()):
            continue
        uses = count_uses(function.body)

        def absorb(op: Op, uses: dict[Value, int] = uses) -> Value | None:
            if op.kind is not p.UNBOX or uses.get(op.operand) != 1 or op.result.free_dims():
                return None
            callback, boxed = op.operand.op, op.operand
            if (
                not callback
                or callback.kind not in (p.CALLBACK, p.PURE_CALLBACK)
                or callback not in current().block.ops[-16:]
            ):
                return None
            boxed.type = op.result.type.erased()
            return boxed.bind_unknown_dims()

        rewrite(function.body, absorb)
