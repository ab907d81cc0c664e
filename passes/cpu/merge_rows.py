"""Pads the input of a convolution with few channels a whole row at a time, so that the copy fills its vectors."""

from functools import partial

from tflower.compiler import core
from tflower.compiler.core import primitives as p
from tflower.compiler.core.axes import views_behind
from tflower.compiler.ir.nodes import Module, Op, Value
from tflower.compiler.ir.rewriting import rewrite

_MOST_CHANNELS = 15


def merge_rows(module: Module) -> None:
    """Only what a product reads is sure to be stored. A fused pad is better off with a test for each pixel."""
    for function in module.functions.values():
        readers = (op for dot in function.body.walk() if dot.kind is p.DOT for op in (dot, *views_behind(dot.operand)))
        if pads := {pad for reader in readers if (pad := reader.operand.defined_by(p.PAD))}:
            rewrite(function.body, partial(_merge, pads))


def _merge(pads: set[Op], op: Op) -> Value | None:
    if op not in pads or op.result.rank < 2 or op.attrs["steps"][-2:] != (1, 1):
        return None
    (x, fill), (*starts, left, first), (*shape, width, channels) = op.operands, op.indices, op.result.shape
    if (first, channels) != (0, x.shape[-1]) or not isinstance(channels, int) or not 1 < channels <= _MOST_CHANNELS:
        return None
    rows = core.reshape(x, [*x.shape[:-2], core.product(x.shape[-2:])])
    starts, shape = [*starts, core.product([left, channels])], [*shape, core.product([width, channels])]
    return core.reshape(core.pad(rows, starts, shape, fill, op.attrs["steps"][:-1]), op.result.shape)
