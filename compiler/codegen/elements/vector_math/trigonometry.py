"""The circular functions and their inverses."""

import math
from fractions import Fraction

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements.vector_math import polynomials
from tflower.compiler.codegen.elements.vector_math.basics import (
    FRACTION_BITS,
    as_bits,
    estrin,
    from_libm,
    horner,
    less_multiple,
    magnitude,
    nearest_multiple,
    pieces_of,
    square_root,
    with_sign,
)
from tflower.compiler.codegen.llvm import Reg, const, multiply_add, select

_HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472")


def sinusoid(name: str, x: Reg) -> Reg:
    """The "sin" or "cos", arranged for latency: what depends on the quadrant is chosen while x is being reduced.

    Beyond 2^reach the pieces of pi / 2 hold too few digits, and the C library takes over.
    """
    bits, precision = x.ty.bits, FRACTION_BITS[x.ty.bits] + 1
    n, quadrant = nearest_multiple(x, _HALF_PI, 0)
    if llvm.current().unit.target.has_fma:
        reach = 16 if bits == 32 else 32
        pieces = pieces_of(_HALF_PI, precision, 3)
        rough = less_multiple(x, n, pieces[:2])  # The last piece matters only where the square does not.
    else:
        reach = 12 if bits == 32 else 20
        pieces = pieces_of(_HALF_PI, precision - reach, 4)
        rough = less_multiple(x, n, pieces)
    quadrant += name == "cos"
    is_odd = (quadrant & 1).ne(0)
    pairs = zip(polynomials.COS[bits], polynomials.SIN[bits])
    series = estrin(rough * rough, [1, *(select(is_odd, const(cos, x.ty), sin) for cos, sin in pairs)])
    factor = as_bits(select(is_odd, 1, less_multiple(x, n, pieces))) ^ (quadrant >> 1 << bits - 1)
    result = llvm.Variable(factor.view(x.ty) * series)
    is_huge = magnitude(x) > 2.0**reach
    with llvm.when(llvm.any_lane(is_huge), rarely=True):
        result.set(select(is_huge, from_libm(name, select(is_huge, x, 0)), result.get()))
    return result.get()


def atan2(y: Reg, x: Reg) -> Reg:
    """The angle within the first octant, mirrored into its own."""
    across, up = magnitude(x), magnitude(y)
    ratio = llvm.minimum(across, up) / llvm.maximum(up, across)  # In this order, either's NaN gets through.
    ratio = select(across.eq(up), select(up.eq(0), const(0, x.ty), 1), ratio)
    z = ratio * ratio
    series = horner(z, polynomials.ATAN[32]) if x.ty.bits == 32 else horner(z - 0.5, polynomials.WIDE_ATAN[64])
    angle = multiply_add(ratio * z, series, ratio)
    angle = select(up > across, math.pi / 2 - angle, angle)
    return with_sign(select(as_bits(x) < 0, math.pi - angle, angle), y)


def other_side(x: Reg) -> Reg:
    """Of a right triangle whose longest side is 1."""
    return square_root((1 - x) * (1 + x))
