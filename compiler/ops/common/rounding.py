"""Steps that round as TensorFlow's kernels do, for ops in which the last bit decides a pixel or a level."""

from tflower.compiler import core
from tflower.compiler.ir.nodes import Operand, Value
from tflower.runtime.dtypes import float32, float64


def single(x: Operand) -> Value:
    return core.convert(x, float32) if isinstance(x, Value) else core.constant(x, float32)


def double(x: Operand) -> Value:
    return core.convert(x, float64) if isinstance(x, Value) else core.constant(x, float64)


def unfused(product: Value) -> Value:
    """A product that is rounded before anything is added to it: the maximum keeps it out of a fused multiply-add."""
    return core.maximum(product, float(product.dtype.min))


def round_half_away(x: Value) -> Value:
    whole = core.floor(core.abs_(x))
    magnitude = core.select(core.abs_(x) - whole < 0.5, whole, whole + 1)
    return core.select(x < 0, -magnitude, magnitude)
