"""erf and erfc."""

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements.vector_math import polynomials
from tflower.compiler.codegen.elements.vector_math.basics import (
    BIAS,
    LN2,
    as_exponent,
    horner,
    less_ln2_times,
    magnitude,
    nearest_multiple,
    upper_half,
    with_sign,
)
from tflower.compiler.codegen.elements.vector_math.exponentials import expm1_near_zero
from tflower.compiler.codegen.llvm import Reg, multiply_add, select


def erf32(x: Reg) -> Reg:
    """The tail falls too steeply for a polynomial, but its eighth root does not."""
    size = llvm.minimum(4, magnitude(x))
    root = horner(size, polynomials.ERF_TAIL[32])
    for _ in range(2):
        root *= root
    far = with_sign(multiply_add(-root, root, 1), x)
    return select(size < 1, _erf_near_zero(x), far)


def _erf_near_zero(x: Reg) -> Reg:
    return x * horner(x * x, polynomials.ERF[x.ty.bits])


def _erfc_of_size(x: Reg) -> Reg:
    """exp(-x^2) times a factor that varies slowly. The square comes in two parts, since exp magnifies its error."""
    bits = x.ty.bits
    size = llvm.minimum(9.38 if bits == 32 else 26.63, magnitude(x))  # There 2^n has an exponent field of 0.
    head = upper_half(size)
    n, biased = nearest_multiple(-(size * size), LN2, BIAS[bits])
    r = multiply_add(head - size, head + size, less_ln2_times(-(head * head), n))
    center, (first, *others) = (3 / 8, polynomials.ERFC[32]) if bits == 32 else (5 / 8, polynomials.WIDE_ERFC[64])
    u = size / (size + 3) - center
    rest = u * horner(u, others)  # The first term is added last, so that a sum of its size rounds only once.
    return (first + multiply_add(first + rest, expm1_near_zero(r), rest)) / (size + 3) * as_exponent(biased)


def erfc32(x: Reg) -> Reg:
    tail = _erfc_of_size(x)
    return select(x < 0, 2 - tail, select(x.eq(0), 1, tail))


def erf64(x: Reg) -> Reg:
    """As in float32, but with the fourth root, which magnifies the polynomial's roundings less."""
    size = llvm.minimum(6, magnitude(x))
    root = horner(size - 2, polynomials.WIDE_ERF_TAIL[64])
    return select(size < 1, _erf_near_zero(x), with_sign(multiply_add(-(root * root), root * root, 1), x))


def erfc64(x: Reg) -> Reg:
    tail = _erfc_of_size(x)
    return select(magnitude(x) < 0.5, 1 - _erf_near_zero(x), select(x < 0, 2 - tail, tail))
