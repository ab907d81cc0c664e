"""Narrow floats, packed bytes and decompositions."""

import math

from tflower.compiler import core
from tflower.compiler.ir.nodes import Trait, Value
from tflower.compiler.ops.array.casts import bitcast
from tflower.compiler.ops.common.table import op
from tflower.compiler.ops.linalg.decompositions import self_adjoint_eig, svd
from tflower.compiler.ops.linalg.products import adjoint_of, require_matrices
from tflower.runtime import dtypes


@op("XlaReducePrecision", "operand: T -> output: T")
def reduce_precision(x: Value, *, exponent_bits: int, mantissa_bits: int) -> Value:
    """Rounds to a narrower float, to even, and keeps the dtype. That float has no denormals."""
    core.require(x.dtype.is_floating, "Only a float's precision can be reduced, not that of {}", x.dtype.name)
    message = "There is no float with {} bits of exponent and {} of mantissa"
    core.require(exponent_bits > 0 and mantissa_bits >= 0, message, exponent_bits, mantissa_bits)
    own_mantissa, own_exponent = int(x.dtype.limits.nmant), int(x.dtype.limits.nexp)
    bits = core.bitcast(x, dtypes.as_dtype(f"uint{8 * x.dtype.size}"))
    if (surplus := own_mantissa - mantissa_bits) > 0:
        bits = (bits + ((1 << surplus - 1) - 1) + ((bits >> surplus) & 1)) & (-1 << surplus)
    if exponent_bits < own_exponent:
        own_bias, bias, highest = (1 << own_exponent - 1) - 1, (1 << exponent_bits - 1) - 1, (1 << own_exponent) - 1
        exponent, zero = (bits >> own_mantissa) & highest, bits & (1 << own_mantissa + own_exponent)
        bits = core.select(exponent > own_bias + bias, zero | (highest << own_mantissa), bits)
        bits = core.select(exponent <= own_bias - bias, zero, bits)
    return core.select(core.is_nan(x), x if mantissa_bits else math.inf, core.bitcast(bits, x.dtype))


@op("XlaDequantize", "input: uint32 -> output: bfloat16", traits=Trait.READS)  # Stateful, to TensorFlow.
def xla_dequantize(x: Value, *, min_range: float, max_range: float, mode: str, transpose_output: bool) -> Value:
    """Each element packs four bytes, the first in its highest bits."""
    core.require(mode == "MIN_COMBINED", "The mode must be MIN_COMBINED, not {}", mode)
    core.require(x.rank > 0, "The input must be at least a vector")
    codes = core.reshape(core.reverse(bitcast(x, type=dtypes.uint8), [-1]), [*x.shape[:-1], x.shape[-1] * 4])
    low, high = (core.constant(end, dtypes.bfloat16) for end in (min_range, max_range))
    y = core.convert(codes, dtypes.bfloat16) * ((high - low) / 255) + low
    return core.transpose(y, reversed(range(y.rank))) if transpose_output else y


def eigh(x: Value, is_lower: bool) -> list[Value]:
    """The eigenvalues and eigenvectors of the Hermitian matrices of which `x` holds one triangle."""
    require_matrices(x)
    return self_adjoint_eig(x if is_lower else adjoint_of(x))


@op("XlaSelfAdjointEig", "a: T -> w: T, v: T")
def xla_self_adjoint_eig(x: Value, *, lower: bool) -> list[Value]:
    """It always iterates to convergence, so `max_iter` and `epsilon` have nothing to say."""
    return eigh(x, lower)


@op("XlaSvd", "a: T -> s: T, u: T, v: T")
def xla_svd(x: Value) -> list[Value]:
    return svd(x, full_matrices=True)
