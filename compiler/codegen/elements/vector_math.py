"""Transcendental functions of floats, on scalars and vectors alike.

The common ones are inline: a range reduction, then a short polynomial. They expect denormals to be flushed, and a
lane's result depends on nothing but its own operands. The rest go to the C library. docs/accuracy.md has the errors.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, partial

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import polynomials
from tflower.compiler.codegen.llvm import F32, F64, I32, Number, Reg, Ty, const, multiply_add, select

_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
_HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472")
_FRACTION_BITS = {32: 23, 64: 52}
_BIAS = {32: 127, 64: 1023}


def compute(name: str, *operands: Reg) -> Reg:
    """The primitive of this name on float32 or float64 registers of one type."""
    if inline := _INLINE[operands[0].ty.bits].get(name):
        return inline(*operands)
    return from_libm(name, *operands)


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


def _horner(x: Reg, coefficients: Sequence[float]) -> Reg:
    """A polynomial in the fewest instructions."""
    total = const(coefficients[-1], x.ty)
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(total, x, coefficient)
    return total


def _estrin(x: Reg, coefficients: Sequence[Number]) -> Reg:
    """A polynomial in the shortest chain of instructions. The number of coefficients is a power of two."""
    pairs = [multiply_add(x, odd, even) for even, odd in zip(coefficients[::2], coefficients[1::2], strict=True)]
    return pairs[0] if len(pairs) == 1 else _estrin(x * x, pairs)


def _bits(x: Reg) -> Reg:
    return x.view(Ty("i", x.ty.bits))


def _size(x: Reg) -> Reg:
    return llvm.intrinsic("fabs", x)


def _with_sign(size: Reg, of: Reg) -> Reg:
    return llvm.intrinsic("copysign", size, of)


def _root(x: Reg) -> Reg:
    return llvm.intrinsic("sqrt", x)


def _as_exponent(biased: Reg) -> Reg:
    """The power of two whose exponent field is the low bits of this integer."""
    return (biased << _FRACTION_BITS[biased.ty.bits]).view(Ty("f", biased.ty.bits))


def _clamp(x: Reg, low: float, high: float) -> Reg:
    """NaN stays NaN."""
    return llvm.minimum(high, llvm.maximum(low, x))


def _nearest_multiple(x: Reg, step: Fraction, offset: int) -> tuple[Reg, Reg]:
    """n = round(x / step) as a float, and an integer whose low bits are n + offset.

    Adding a number so large that floats near it are integers does the rounding, on any target.
    """
    shifter = 1.5 * 2 ** _FRACTION_BITS[x.ty.bits] + offset
    shifted = multiply_add(x, 1 / float(step), shifter)
    return shifted - shifter, _bits(shifted)


@cache
def _pieces(number: Fraction, bits: int, count: int) -> tuple[float, ...]:
    """Positive floats that add up to `number`. All but the last have `bits` significant bits."""
    if count == 1:
        return (float(number),)
    unit = Fraction(2) ** (math.frexp(number)[1] - bits)
    return float(number - number % unit), *_pieces(number % unit, bits, count - 1)


def _less_multiple(x: Reg, n: Reg, pieces: Sequence[float]) -> Reg:
    """x - n * sum(pieces). Short pieces make the products exact, so cancellation loses nothing (Cody and Waite)."""
    for piece in pieces:
        x = multiply_add(n, -piece, x)
    return x


def _less_ln2_times(x: Reg, n: Reg) -> Reg:
    return _less_multiple(x, n, _pieces(_LN2, _FRACTION_BITS[x.ty.bits] - 10, 2))


def _reduce_by_ln2(x: Reg, lowest: int, offset: int) -> tuple[Reg, Reg, Reg]:
    """x = n ln(2) + r: gives r, n and the bits of n + offset. n stays between `lowest` and the first to overflow."""
    x = _clamp(x, lowest * math.log(2), (_BIAS[x.ty.bits] + 1.25) * math.log(2))
    n, biased = _nearest_multiple(x, _LN2, offset)
    return _less_ln2_times(x, n), n, biased


def _exp(x: Reg) -> Reg:
    bias = _BIAS[x.ty.bits]
    r, n, biased = _reduce_by_ln2(x, -bias - _FRACTION_BITS[x.ty.bits] - 1, 2 * bias)
    near_one = _horner(r, [1, *polynomials.EXP[x.ty.bits]])
    if llvm.current().unit.target.has("avx512f") and x.ty.size * x.ty.lanes >= 64:
        return _scale_avx512(near_one, n)
    # At the top of the range the result is finite though 2^n is not, so that comes as two factors.
    return near_one * _as_exponent(biased >> 1) * _as_exponent(biased - (biased >> 1))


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


def _expm1_near_zero(r: Reg) -> Reg:
    return multiply_add(r * r, _horner(r, polynomials.EXPM1[r.ty.bits]), r)


def _expm1(x: Reg) -> Reg:
    """2^n (exp(r) - 1) + (2^n - 1), halved until the end lest it overflow early."""
    bits = x.ty.bits
    r, _, biased = _reduce_by_ln2(x, -_FRACTION_BITS[bits] - 3, _BIAS[bits] - 1)
    half_power = _as_exponent(biased)
    half = multiply_add(half_power, _expm1_near_zero(r), half_power - 0.5)
    # Halving would flush the smallest results, and the sum loses the sign of zero.
    return select(_size(x) < 2.0**-60, r, half + half)


def _exp_as_ratio(r: Reg, rate: int) -> tuple[Reg, Reg]:
    """exp(rate * r) = (c + r) / (c - r), where c = r coth(rate * r / 2).

    For a caller that divides anyway, this is shorter and more accurate than a polynomial.
    """
    series = [1, *polynomials.COTH[r.ty.bits]]
    c = _horner(r * r, [coefficient * (rate / 2) ** (2 * k - 1) for k, coefficient in enumerate(series)])
    return c + r, c - r


def _logistic(x: Reg) -> Reg:
    bias = _BIAS[x.ty.bits]
    r, _, biased = _reduce_by_ln2(-x, -bias, bias)
    above, below = _exp_as_ratio(r, 1)
    return below / multiply_add(_as_exponent(biased), above, below)


def _tanh(x: Reg) -> Reg:
    """e / (e + 2), where e = exp(2 |x|) - 1, multiplied through by the ratio's denominator. It never passes 1."""
    size = llvm.minimum(_FRACTION_BITS[x.ty.bits] / 2, _size(x))
    n, biased = _nearest_multiple(size, _LN2 / 2, _BIAS[x.ty.bits] - 1)
    r = _less_multiple(size, n, [math.log(2) / 2])  # One piece will do: as n grows, tanh flattens.
    above, below = _exp_as_ratio(r, 2)
    odds = multiply_add(_as_exponent(biased) - 0.5, above, r)
    return _with_sign(odds / (odds + below), x)


def _erf(x: Reg) -> Reg:
    """The tail falls too steeply for a polynomial, but its eighth root does not."""
    size = llvm.minimum(4, _size(x))
    root = _horner(size, polynomials.ERF_TAIL[32])
    for _ in range(2):
        root *= root
    far = _with_sign(multiply_add(-root, root, 1), x)
    return select(size < 1, x * _horner(x * x, polynomials.ERF[32]), far)


def _erfc(x: Reg) -> Reg:
    """exp(-x^2) times a factor that varies slowly. The square comes in two parts, since exp magnifies its error."""
    size = llvm.minimum(9.38, _size(x))  # There the power of two has an exponent field of 0.
    head = (_bits(size) & -(1 << 12)).view(x.ty)
    n, biased = _nearest_multiple(-(size * size), _LN2, _BIAS[32])
    r = multiply_add(head - size, head + size, _less_ln2_times(-(head * head), n))
    u, (first, *others) = size / (size + 3) - 0.375, polynomials.ERFC[32]
    rest = u * _horner(u, others)  # The first term is added last, so that a sum of its size rounds only once.
    tail = (first + multiply_add(first + rest, _expm1_near_zero(r), rest)) / (size + 3) * _as_exponent(biased)
    return select(x < 0, 2 - tail, select(x.eq(0), 1, tail))


def _log(x: Reg, less_one: Reg | None = None) -> Reg:
    """`less_one` is x - 1, if the caller knows that more exactly than x."""
    bits, shift = x.ty.bits, _FRACTION_BITS[x.ty.bits]
    root_two = (_BIAS[bits] << shift) + int((math.sqrt(2) - 1) * 2**shift)
    doublings = (root_two - _bits(x)) >> shift  # Which bring x within a factor of sqrt(2) of 1.
    f = (_bits(x) + (doublings << shift)).view(x.ty) - 1
    if less_one is not None:
        f = select(doublings.eq(0), less_one, f)
    s = f / (f + 2)
    # 2 s = f - s f, so the leading term is exact and the division's error is in a small one.
    near_zero = multiply_add(-s, multiply_add(-(s * s), _horner(s * s, polynomials.LOG[bits]), f), f)
    result = multiply_add(doublings.to(I32).to(x.ty), -math.log(2), near_zero)
    return select(x > 0, select(x < math.inf, result, x), select(x.eq(0), const(-math.inf, x.ty), math.nan))


def _log1p(x: Reg) -> Reg:
    return _log(x + 1, x)


def _power(x: Reg, y: Reg) -> Reg:
    """Through float64, so that a power which float32 can hold comes out exact."""
    y = _clamp(y, -(2.0**40), 2.0**40)  # As good as infinite, yet 0 when multiplied by log(1).
    size = _exp(y.to(F64) * _log(_size(x).to(F64))).to(F32)
    count = llvm.minimum(_size(y), 2.0**24)  # From there on, all floats are even.
    is_whole = count.to(I32).to(F32).eq(count)
    signed = (_bits(size) | (_bits(x) & (count.to(I32) << 31))).view(F32)
    result = select(is_whole, signed, select((x < 0) & (x > -math.inf), math.nan, size))
    return select(x.eq(1) | y.eq(0), 1, result)


def _sinusoid(name: str, x: Reg) -> Reg:
    """The "sin" or "cos", arranged for latency: what depends on the quadrant is chosen while x is being reduced.

    Beyond 2^reach the pieces of pi / 2 hold too few digits, and the C library takes over.
    """
    bits, precision = x.ty.bits, _FRACTION_BITS[x.ty.bits] + 1
    n, quadrant = _nearest_multiple(x, _HALF_PI, 0)
    if llvm.current().unit.target.has_fma:
        reach = 16 if bits == 32 else 32
        pieces = _pieces(_HALF_PI, precision, 3)
        rough = _less_multiple(x, n, pieces[:2])  # The last piece matters only where the square does not.
    else:
        reach = 12 if bits == 32 else 20
        pieces = _pieces(_HALF_PI, precision - reach, 4)
        rough = _less_multiple(x, n, pieces)
    quadrant += name == "cos"
    is_odd = (quadrant & 1).ne(0)
    pairs = zip(polynomials.COS[bits], polynomials.SIN[bits])
    series = _estrin(rough * rough, [1, *(select(is_odd, const(cos, x.ty), sin) for cos, sin in pairs)])
    factor = _bits(select(is_odd, 1, _less_multiple(x, n, pieces))) ^ (quadrant >> 1 << bits - 1)
    result = llvm.Variable(factor.view(x.ty) * series)
    is_huge = _size(x) > 2.0**reach
    with llvm.when(llvm.any_lane(is_huge), rarely=True):
        result.set(select(is_huge, from_libm(name, select(is_huge, x, 0)), result.get()))
    return result.get()


def _atan2(y: Reg, x: Reg) -> Reg:
    """The angle within the first octant, mirrored into its own."""
    across, up = _size(x), _size(y)
    ratio = llvm.minimum(across, up) / llvm.maximum(up, across)  # In this order, either's NaN gets through.
    ratio = select(across.eq(up), select(up.eq(0), const(0, x.ty), 1), ratio)
    angle = multiply_add(ratio * (ratio * ratio), _horner(ratio * ratio, polynomials.ATAN[32]), ratio)
    angle = select(up > across, math.pi / 2 - angle, angle)
    return _with_sign(select(_bits(x) < 0, math.pi - angle, angle), y)


def _other_side(x: Reg) -> Reg:
    """Of a right triangle whose longest side is 1."""
    return _root((1 - x) * (1 + x))


def _sinh(x: Reg) -> Reg:
    grown = _expm1(llvm.minimum(100, _size(x)))
    return _with_sign(0.5 * (grown + grown / (grown + 1)), x)


def _cosh(x: Reg) -> Reg:
    grown = _exp(_size(x))
    return 0.5 * (grown + 1 / grown)


def _asinh(x: Reg) -> Reg:
    size = _size(x)
    return select(size < math.inf, _with_sign(_log1p(size + size * size / (1 + _root(1 + size * size))), x), x)


def _acosh(x: Reg) -> Reg:
    return select(x >= 1, _log1p(x - 1 + _root((x - 1) * (x + 1))), math.nan)


def _atanh(x: Reg) -> Reg:
    return _with_sign(0.5 * _log1p(2 * _size(x) / (1 - _size(x))), x)


def _in_float64(function: Callable[[Reg], Reg]) -> Callable[[Reg], Reg]:
    """There a plain formula has the digits and the range that float32 needs."""
    return lambda x: function(x.to(F64)).to(F32)


_EITHER_WIDTH: dict[str, Callable[..., Reg]] = {
    "cos": partial(_sinusoid, "cos"),
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "logistic": _logistic,
    "sin": partial(_sinusoid, "sin"),
    "tanh": _tanh,
}
_FLOAT32_ONLY: dict[str, Callable[..., Reg]] = {
    "acos": lambda x: _atan2(_other_side(x), x),
    "acosh": _in_float64(_acosh),
    "asin": lambda x: _atan2(x, _other_side(x)),
    "asinh": _in_float64(_asinh),
    "atan": lambda x: _atan2(x, const(1, x.ty)),
    "atan2": _atan2,
    "atanh": _in_float64(_atanh),
    "cosh": _in_float64(_cosh),
    "erf": _erf,
    "erfc": _erfc,
    "power": _power,
    "sinh": _in_float64(_sinh),
    "tan": _in_float64(lambda x: _sinusoid("sin", x) / _sinusoid("cos", x)),
}
_INLINE = {32: _EITHER_WIDTH | _FLOAT32_ONLY, 64: _EITHER_WIDTH}
