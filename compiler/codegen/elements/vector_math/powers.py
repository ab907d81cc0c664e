"""x^y. The logarithm has more digits than the result, so a power which the float can hold comes out exact."""

import math
from fractions import Fraction

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements.vector_math import polynomials
from tflower.compiler.codegen.elements.vector_math.basics import (
    BIAS,
    FRACTION_BITS,
    LN2,
    as_bits,
    clamp,
    horner,
    ln2_pieces,
    magnitude,
    nearest_multiple,
    upper_half,
)
from tflower.compiler.codegen.elements.vector_math.exponentials import (
    exp,
    log,
    normalize,
    scaled,
)
from tflower.compiler.codegen.llvm import F32, F64, I32, Number, Reg, const, multiply_add, select


def _with_special_cases(size: Reg, x: Reg, y: Reg) -> Reg:
    """x^y from |x|^y."""
    integers = 2.0 ** FRACTION_BITS[x.ty.bits]  # From there on all floats are whole, and from twice that even.
    count = llvm.minimum(magnitude(y), 2 * integers)
    shifter = select(count < integers, const(integers, x.ty), 0)
    is_whole = (count + shifter - shifter).eq(count)
    signed = (as_bits(size) | (as_bits(x) & (as_bits(count + shifter) << x.ty.bits - 1))).view(x.ty)
    result = select(is_whole, signed, select((x < 0) & (x > -math.inf), math.nan, size))
    return select(x.eq(1) | y.eq(0), 1, result)


def power32(x: Reg, y: Reg) -> Reg:
    """Through float64."""
    y = clamp(y, -(2.0**40), 2.0**40)  # As good as infinite, yet 0 when multiplied by log(1).
    return _with_special_cases(exp(y.to(F64) * log(magnitude(x).to(F64))).to(F32), x, y)


def _two_sum(larger: Number, smaller: Reg) -> tuple[Reg, Reg]:
    """A sum and its rounding error. The first term may also be zero."""
    total = larger + smaller
    return total, smaller - (total - larger)


def _two_product(a: Reg, b: Reg) -> tuple[Reg, Reg]:
    """A product and its rounding error, which without FMA comes from the products of halves (Dekker)."""
    product = a * b
    if llvm.current().unit.target.has_fma:
        return product, llvm.intrinsic("fma", a, b, -product)
    a_high, b_high = upper_half(a), upper_half(b)
    a_low, b_low = a - a_high, b - b_high
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _double_double_log(x: Reg) -> tuple[Reg, Reg]:
    """The logarithm of a positive float64 as the sum of two, to about 65 bits. The series is that of `log`."""
    f, doublings = normalize(x)
    inverse = 1 / (f + 2)
    s = f * inverse
    product, error = _two_product(s, f)
    s_error = (f - 2 * s - product - error) * inverse
    z, z_error = _two_product(s, s)
    cube, cube_error = _two_product(z, s)
    cubic, cubic_error = _two_product(cube, const(2 / 3, x.ty))
    rest = multiply_add(z, horner(z, polynomials.LOG_TAIL[64]), float(Fraction(2, 3) - Fraction(2 / 3)))
    small = multiply_add(multiply_add(z_error, s, cube_error), 2 / 3, cubic_error)
    small = multiply_add(cube, rest, multiply_add(s_error, horner(z, [2, 2, 2]), small))
    k, (ln2, ln2_rest) = doublings.to(I32).to(x.ty), ln2_pieces(64)
    total, first_error = _two_sum(k * -ln2, 2 * s)
    total, second_error = _two_sum(total, cubic)
    return _two_sum(total, multiply_add(k, -ln2_rest, small + (first_error + second_error)))


def _double_double_exp(high: Reg, low: Reg) -> Reg:
    """exp(high + low). All errors but the last rounding are small, so a result that float64 can hold is exact."""
    high = clamp(high, -746, 710)
    n, biased = nearest_multiple(high, LN2, 2 * BIAS[64])
    ln2, ln2_rest = ln2_pieces(64)
    r, r_error = _two_sum(multiply_add(n, -ln2, high), multiply_add(n, -ln2_rest, low))
    total, error = _two_sum(1.0, r)
    rest = multiply_add(r * r, horner(r, polynomials.EXPM1[64]), multiply_add(r_error, total, error))
    return scaled(total + rest, biased)


def power64(x: Reg, y: Reg) -> Reg:
    y, size = clamp(y, -(2.0**70), 2.0**70), magnitude(x)  # As good as infinite, yet 0 when multiplied by log(1).
    logarithm, log_error = _double_double_log(size)
    logarithm = select(size > 0, select(size < math.inf, logarithm, size), select(size.eq(0), -math.inf, size))
    high, error = _two_product(y, logarithm)
    low = select(magnitude(high) < 1000, multiply_add(y, log_error, error), 0)
    return _with_special_cases(_double_double_exp(high, low), x, y)
