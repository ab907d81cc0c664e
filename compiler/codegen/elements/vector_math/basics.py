"""What the functions share: a float's fields, polynomials, range reduction and calls of the C library."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import Number, Reg, Ty, const, multiply_add

LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
FRACTION_BITS = {32: 23, 64: 52}
BIAS = {32: 127, 64: 1023}


def from_libm(name: str, *operands: Reg) -> Reg:
    """The C library's function, lane by lane."""
    ty = operands[0].ty
    name = {"power": "pow", "remainder": "fmod"}.get(name, name) + ("f" if ty.bits == 32 else "")
    return llvm.pure_call(name if ty.lanes == 1 else _lane_by_lane(name, ty, len(operands)), ty, *operands)


def _lane_by_lane(name: str, ty: Ty, arity: int) -> str:
    unit, wrapper, scalar = llvm.current().unit, f"{name}.{ty.suffix}", ty.times(1)
    if not unit.has(wrapper):
        with unit.function(wrapper, ty, [ty] * arity, "internal", "noinline") as function:
            spills = [llvm.stack(ty.size * ty.lanes) for _ in function.params]
            for spill, param in zip(spills, function.params):
                spill.store(param)
            with llvm.loop(0, ty.lanes) as lane:
                places = [spill.at(lane, scalar) for spill in spills]
                places[0].store(llvm.call(name, scalar, *(place.load(scalar) for place in places)))
            llvm.return_(spills[0].load(ty))
    return wrapper


def horner(x: Reg, coefficients: Sequence[float]) -> Reg:
    """A polynomial in the fewest instructions."""
    total = const(coefficients[-1], x.ty)
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(total, x, coefficient)
    return total


def estrin(x: Reg, coefficients: Sequence[Number]) -> Reg:
    """A polynomial in the shortest chain of instructions. The number of coefficients is a power of two."""
    pairs = [multiply_add(x, odd, even) for even, odd in zip(coefficients[::2], coefficients[1::2], strict=True)]
    return pairs[0] if len(pairs) == 1 else estrin(x * x, pairs)


def as_bits(x: Reg) -> Reg:
    return x.view(Ty("i", x.ty.bits))


def magnitude(x: Reg) -> Reg:
    return llvm.intrinsic("fabs", x)


def with_sign(size: Reg, of: Reg) -> Reg:
    return llvm.intrinsic("copysign", size, of)


def square_root(x: Reg) -> Reg:
    return llvm.intrinsic("sqrt", x)


def upper_half(x: Reg) -> Reg:
    """x with so few bits that the product of two such numbers is exact."""
    return (as_bits(x) & -(1 << FRACTION_BITS[x.ty.bits] // 2 + 1)).view(x.ty)


def as_exponent(biased: Reg) -> Reg:
    """The power of two whose exponent field is the low bits of this integer."""
    return (biased << FRACTION_BITS[biased.ty.bits]).view(Ty("f", biased.ty.bits))


def clamp(x: Reg, low: float, high: float) -> Reg:
    """NaN stays NaN."""
    return llvm.minimum(high, llvm.maximum(low, x))


def nearest_multiple(x: Reg, step: Fraction, offset: int) -> tuple[Reg, Reg]:
    """n = round(x / step) as a float, and an integer whose low bits are n + offset.

    Adding a number so large that floats near it are integers does the rounding, on any target.
    """
    shifter = 1.5 * 2 ** FRACTION_BITS[x.ty.bits] + offset
    shifted = multiply_add(x, 1 / float(step), shifter)
    return shifted - shifter, as_bits(shifted)


@cache
def pieces_of(number: Fraction, bits: int, count: int) -> tuple[float, ...]:
    """Positive floats that add up to `number`. All but the last have `bits` significant bits."""
    if count == 1:
        return (float(number),)
    unit = Fraction(2) ** (math.frexp(number)[1] - bits)
    return float(number - number % unit), *pieces_of(number % unit, bits, count - 1)


def less_multiple(x: Reg, n: Reg, pieces: Sequence[float]) -> Reg:
    """x - n * sum(pieces). Short pieces make the products exact, so cancellation loses nothing (Cody and Waite)."""
    for piece in pieces:
        x = multiply_add(n, -piece, x)
    return x


def ln2_pieces(bits: int) -> tuple[float, ...]:
    """The first, times any exponent, is exact."""
    return pieces_of(LN2, FRACTION_BITS[bits] - 10, 2)


def less_ln2_times(x: Reg, n: Reg) -> Reg:
    return less_multiple(x, n, ln2_pieces(x.ty.bits))
