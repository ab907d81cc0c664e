"""exp and log, and the functions that are ratios of exponentials or logarithms of roots."""

import math

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements.vector_math import polynomials
from tflower.compiler.codegen.elements.vector_math.basics import (
    BIAS,
    FRACTION_BITS,
    LN2,
    as_bits,
    as_exponent,
    clamp,
    horner,
    less_ln2_times,
    less_multiple,
    ln2_pieces,
    magnitude,
    nearest_multiple,
    square_root,
    with_sign,
)
from tflower.compiler.codegen.llvm import I32, Reg, Ty, const, multiply_add, select


def _reduce_by_ln2(x: Reg, lowest: int, offset: int, beyond: int = 0) -> tuple[Reg, Reg, Reg]:
    """x = n ln(2) + r: gives r, n and the bits of n + offset. n stays between `lowest` and the first to overflow.

    The upper limit moves up by `beyond`.
    """
    x = clamp(x, lowest * math.log(2), (BIAS[x.ty.bits] + 1.25 + beyond) * math.log(2))
    n, biased = nearest_multiple(x, LN2, offset)
    return less_ln2_times(x, n), n, biased


def _exp_near_zero(r: Reg) -> Reg:
    return horner(r, [1, *polynomials.EXP[r.ty.bits]])


def exp(x: Reg, halvings: int = 0) -> Reg:
    """exp(x) / 2^halvings, which may be finite where exp(x) is not."""
    bias, function = BIAS[x.ty.bits], llvm.current()
    if function.ceilings.get(x.ref, math.inf) < bias * math.log(2) and not halvings:  # One power of two will do.
        x = llvm.maximum(-bias * math.log(2), x)
        n, biased = nearest_multiple(x, LN2, bias)
        return _exp_near_zero(less_ln2_times(x, n)) * as_exponent(biased)
    r, n, biased = _reduce_by_ln2(x, -bias - FRACTION_BITS[x.ty.bits] - 1, 2 * bias - halvings, halvings)
    if function.unit.target.has("avx512f") and x.ty.size * x.ty.lanes >= 64:
        return _scale_avx512(_exp_near_zero(r), n - halvings if halvings else n)
    return scaled(_exp_near_zero(r), biased)


def scaled(x: Reg, biased: Reg) -> Reg:
    """x * 2^n, from n plus twice the bias. The result may be finite though 2^n is not, so that comes as two factors."""
    return x * as_exponent(biased >> 1) * as_exponent(biased - (biased >> 1))


def _scale_avx512(x: Reg, n: Reg) -> Reg:
    """x * 2^n, in one instruction for each register."""
    lanes = range(x.ty.lanes)
    if x.ty.size * len(lanes) > 64:
        halves = lanes[: len(lanes) // 2], lanes[len(lanes) // 2 :]
        low, high = (_scale_avx512(x.shuffle(half), n.shuffle(half)) for half in halves)
        return low.shuffle(lanes, high)
    name = f"llvm.x86.avx512.mask.scalef.p{'s' if x.ty.bits == 32 else 'd'}.512"
    every_lane, usual_rounding = const(-1, Ty("i", len(lanes))), const(4, I32)
    return llvm.pure_call(name, x.ty, x, n, x, every_lane, usual_rounding)


def expm1_near_zero(r: Reg) -> Reg:
    return multiply_add(r * r, horner(r, polynomials.EXPM1[r.ty.bits]), r)


def expm1(x: Reg) -> Reg:
    """2^n (exp(r) - 1) + (2^n - 1), halved until the end lest it overflow early."""
    bits = x.ty.bits
    r, _, biased = _reduce_by_ln2(x, -FRACTION_BITS[bits] - 3, BIAS[bits] - 1)
    half_power = as_exponent(biased)
    half = multiply_add(half_power, expm1_near_zero(r), half_power - 0.5)
    # Halving would flush the smallest results, and the sum loses the sign of zero.
    return select(magnitude(x) < 2.0**-60, r, half + half)


def _exp_as_ratio(r: Reg, rate: int) -> tuple[Reg, Reg]:
    """exp(rate * r) = (c + r) / (c - r), where c = r coth(rate * r / 2).

    For a caller that divides anyway, this is shorter and more accurate than a polynomial.
    """
    series = [1, *polynomials.COTH[r.ty.bits]]
    c = horner(r * r, [coefficient * (rate / 2) ** (2 * k - 1) for k, coefficient in enumerate(series)])
    return c + r, c - r


def logistic(x: Reg) -> Reg:
    bias = BIAS[x.ty.bits]
    x = clamp(x, -(bias + 1.25) * math.log(2), bias * math.log(2))
    n, biased = nearest_multiple(x, -LN2, bias)  # exp(-x) = 2^n / exp(r)
    above, below = _exp_as_ratio(less_multiple(x, n, [-piece for piece in ln2_pieces(x.ty.bits)]), 1)
    return above / multiply_add(as_exponent(biased), below, above)


def tanh(x: Reg) -> Reg:
    """e / (e + 2), where e = exp(2 |x|) - 1, multiplied through by the ratio's denominator. It never passes 1."""
    size = llvm.minimum(FRACTION_BITS[x.ty.bits] / 2, magnitude(x))
    n, biased = nearest_multiple(size, LN2 / 2, BIAS[x.ty.bits] - 1)
    r = less_multiple(size, n, [math.log(2) / 2])  # One piece will do: as n grows, tanh flattens.
    above, below = _exp_as_ratio(r, 2)
    odds = multiply_add(as_exponent(biased) - 0.5, above, r)
    return (as_bits(odds / (odds + below)) | as_bits(x) & -(1 << x.ty.bits - 1)).view(x.ty)


def normalize(x: Reg) -> tuple[Reg, Reg]:
    """f and k, such that 1 + f = x * 2^k is within a factor of sqrt(2) of 1."""
    shift = FRACTION_BITS[x.ty.bits]
    root_two = (BIAS[x.ty.bits] << shift) + int((math.sqrt(2) - 1) * 2**shift)
    doublings = (root_two - as_bits(x)) >> shift
    return (as_bits(x) + (doublings << shift)).view(x.ty) - 1, doublings


def log(x: Reg, less_one: Reg | None = None) -> Reg:
    """`less_one` is x - 1, if the caller knows that more exactly than x."""
    bits, (f, doublings) = x.ty.bits, normalize(x)
    if less_one is not None:
        f = select(doublings.eq(0), less_one, f)
    s = f / (f + 2)
    # 2 s = f - s f, so the leading term is exact and the division's error is in a small one.
    near_zero = multiply_add(-s, multiply_add(-(s * s), horner(s * s, polynomials.LOG[bits]), f), f)
    result = multiply_add(doublings.to(I32).to(x.ty), -math.log(2), near_zero)
    return select(x > 0, select(x < math.inf, result, x), select(x.eq(0), const(-math.inf, x.ty), math.nan))


def log1p(x: Reg) -> Reg:
    return log(x + 1, x)


def sinh(x: Reg) -> Reg:
    """Up to a size of 100, which is all that float32 needs."""
    grown = expm1(llvm.minimum(100, magnitude(x)))
    return with_sign(select(magnitude(x) < 2.0**-60, grown, 0.5 * (grown + grown / (grown + 1))), x)


def sinh64(x: Reg) -> Reg:
    return select(magnitude(x) > 40, with_sign(exp(magnitude(x), halvings=1), x), sinh(x))


def cosh(x: Reg) -> Reg:
    half = exp(magnitude(x), halvings=1)
    return half + 0.25 / half


def _log1p_or_twice(x: Reg, size: Reg) -> Reg:
    """log(1 + x), for an x near twice `size` where that is huge, and may have overflowed.

    The rounding of 1 + x is made up for, since x has errors of its own.
    """
    is_huge = size > 2.0**60
    x = select(is_huge, size, x)
    lost = select(x > math.sqrt(2) - 1, (x - (x + 1 - 1)) / (x + 1), 0)
    return log1p(x) + select(is_huge, math.log(2), lost)


def asinh(x: Reg) -> Reg:
    size = magnitude(x)
    return with_sign(_log1p_or_twice(size + size * size / (1 + square_root(1 + size * size)), size), x)


def acosh(x: Reg) -> Reg:
    return select(x >= 1, _log1p_or_twice(x - 1 + square_root((x - 1) * (x + 1)), x), math.nan)


def atanh(x: Reg) -> Reg:
    """Half the logarithm of 1 + 2 x / (1 - x), where the quotient is written with an exact leading term."""
    size = magnitude(x)
    return select(size > 1, math.nan, with_sign(0.5 * log1p(2 * (size + size * size / (1 - size))), x))
