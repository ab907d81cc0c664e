"""Elementwise primitives on registers, scalars and vectors alike.

A 16-bit float, a complex number, a string and a handle are held as unsigned integers of their size; a bool is one bit.
"""

import operator
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.elements import strings, vector_math
from tflower.compiler.codegen.llvm import BOOL, F32, F64, I32, I64, U8, U16, U32, Reg, Ty, const, select
from tflower.compiler.core import primitives as p
from tflower.compiler.core.random_words import philox_word
from tflower.compiler.ir.nodes import Kind
from tflower.runtime import dtypes
from tflower.runtime.dtypes import Array, DType


@cache
def register_type(dtype: DType) -> Ty:
    if dtype.is_bool:
        return BOOL
    return Ty(dtype.kind if dtype.kind == "i" or (dtype.is_floating and dtype.size > 2) else "u", dtype.size * 8)


def memory_type(dtype: DType) -> Ty:
    return U8 if dtype.is_bool else register_type(dtype)


def from_memory(x: Reg, dtype: DType) -> Reg:
    return x.ne(0) if dtype.is_bool else x


def to_memory(x: Reg) -> Reg:
    return x.to(U8) if x.ty.kind == "b" else x


def immediate(array: Array, dtype: DType) -> Reg:
    ty = register_type(dtype)
    return const(array.item() if ty.kind in "bif" else int.from_bytes(array.tobytes(), "little"), ty)


def identity(combiner: str, dtype: DType) -> Reg:
    return immediate(np.array(p.identity(combiner, dtype), dtype.numpy), dtype)


def _is_narrow(dtype: DType) -> bool:
    return dtype.is_floating and dtype.size == 2


def _widen(x: Reg, dtype: DType) -> Reg:
    """A 16-bit float as float32. Bit operations do it on every target, and whatever the denormal mode."""
    if not _is_narrow(dtype):
        return x
    bits = x.to(U32)
    if dtype is dtypes.bfloat16:
        return (bits << 16).view(F32)
    size = bits & 0x7FFF
    normal = (size << 13) + select(size >= 0x7C00, const(224 << 23, U32), 112 << 23)
    tiny = (size.to(I32).to(F32) * 2.0**-24).view(U32)
    return (select(size < 0x400, tiny, normal) | ((bits & 0x8000) << 16)).view(F32)


def _narrow(x: Reg, dtype: DType) -> Reg:
    """A float32 rounded to the nearest 16-bit float, ties to even."""
    if not _is_narrow(dtype):
        return x
    bits = x.view(U32)
    if dtype is dtypes.bfloat16:
        return select(x.ne(x), 0x7FC0, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).to(U16)
    size = bits & 0x7FFFFFFF
    normal = (size - (112 << 23) + 0xFFF + ((size >> 13) & 1)) >> 13
    tiny = (size.view(F32) + 0.5).view(U32) - 0x3F000000  # Adding a half leaves the multiples of 2^-24, rounded.
    huge = select(size > 0x7F800000, const(0x7E00, U32), 0x7C00)
    return (select(size >= 0x47800000, huge, select(size < 0x38800000, tiny, normal)) | ((bits >> 16) & 0x8000)).to(U16)


def _convert(x: Reg, source: DType, dtype: DType) -> Reg:
    x, ty = _widen(x, source), F32 if _is_narrow(dtype) else register_type(dtype)
    if dtype.is_bool:
        return x.ne(0)
    if x.ty.kind == "f" and ty.kind != "f":
        through = ty if dtype is dtypes.uint64 else I32 if ty.bits < 32 or dtype is dtypes.int32 else I64
        x = llvm.freeze(x.to(through))
    return _narrow(x.to(ty), dtype)


def _safe_divisor(y: Reg) -> Reg:
    """Neither 0 nor -1, which trap."""
    return select(y.eq(0) | y.eq(-1) if y.ty.kind == "i" else y.eq(0), 1, y)


def _divide(x: Reg, y: Reg) -> Reg:
    if x.ty.kind == "f":
        return x / y
    quotient = x // _safe_divisor(y)
    return select(y.eq(-1), -x, quotient) if y.ty.kind == "i" else quotient


def _remainder(x: Reg, y: Reg) -> Reg:
    return vector_math.compute("remainder", *llvm.unify(x, y)) if x.ty.kind == "f" else x % _safe_divisor(y)


def _extreme(pick: Callable[[Reg, Reg], Reg], of_bools: Callable[[Reg, Reg], Reg]) -> Callable[[Reg, Reg], Reg]:
    """`pick` gives its second operand if either is NaN, so only a NaN in the first needs a further step."""

    def emit(x: Reg, y: Reg) -> Reg:
        if x.ty.kind != "f":
            return of_bools(x, y) if x.ty.kind == "b" else pick(x, y)
        if y.number is not None:
            x, y = y, x
        if x.number is not None and x.number == x.number:
            return pick(x, y)
        return select(x.ne(x), x, llvm.freeze(pick(x, y)))  # LLVM would join the two choices, in more instructions.

    return emit


def _shift_count(by: Reg) -> Reg:
    return llvm.minimum(llvm.maximum(by, 0), by.ty.bits - 1)


def _half_of(z: Reg, shift: int) -> Reg:
    bits = z.ty.bits // 2
    return (z >> shift * bits).to(Ty("u", bits)).view(F32 if bits == 32 else F64)


def _bitcast(x: Reg, ty: Ty) -> Reg:
    """With AVX-512, LLVM 22 aborts if a float32 vector's bits are widened at once and then half of them are dropped."""
    may_abort = x.ty.times(1) == F32 != ty and x.ty.lanes >= 8 and llvm.current().unit.target.has_mask_registers
    return x.view(ty) ^ llvm.opaque(llvm.const(0, ty)) if may_abort else x.view(ty)


def _complex(real: Reg, imag: Reg) -> Reg:
    half, whole = Ty("u", real.ty.bits), Ty("u", 2 * real.ty.bits)
    return _bitcast(real, half).to(whole) | (_bitcast(imag, half).to(whole) << half.bits)


def _rounding(name: str) -> Callable[[Reg], Reg]:
    return lambda x: llvm.intrinsic(name, x)


_EMITTERS: dict[Kind, Callable[..., Reg]] = {
    p.ADD: operator.add,
    p.SUBTRACT: operator.sub,
    p.MULTIPLY: operator.mul,
    p.MULTIPLY_ADD: llvm.multiply_add,
    p.DIVIDE: _divide,
    p.REMAINDER: _remainder,
    p.MINIMUM: _extreme(llvm.minimum, operator.and_),
    p.MAXIMUM: _extreme(llvm.maximum, operator.or_),
    p.EQUAL: Reg.eq,
    p.NOT_EQUAL: Reg.ne,
    p.LESS: operator.lt,
    p.LESS_EQUAL: operator.le,
    p.FLOOR: _rounding("floor"),
    p.CEIL: _rounding("ceil"),
    p.ROUND: _rounding("rint"),
    p.SQRT: _rounding("sqrt"),
    p.NEGATE: operator.neg,
    p.ABS: lambda x: llvm.intrinsic("fabs", x) if x.ty.kind == "f" else select(x < 0, -x, x),
    p.AND: operator.and_,
    p.OR: operator.or_,
    p.XOR: operator.xor,
    p.NOT: operator.invert,
    p.SHIFT_LEFT: lambda x, by: x << _shift_count(by),
    p.SHIFT_RIGHT: lambda x, by: x >> _shift_count(by),
    p.POPCOUNT: lambda x: llvm.intrinsic("ctpop", x),
    p.PHILOX: partial(philox_word, select),
    p.REAL: lambda z: _half_of(z, 0),
    p.IMAG: lambda z: _half_of(z, 1),
    p.COMPLEX: _complex,
}


def compute(kind: Kind, source: DType, dtype: DType, *operands: Reg) -> Reg:
    """An elementwise primitive whose last operand has the dtype `source`, and whose result has `dtype`."""
    if kind in p.ON_STRINGS:
        return strings.compute(kind, register_type(dtype), *operands)
    match kind:
        case p.SELECT:
            return select(*operands)
        case p.BITCAST:
            return _bitcast(operands[0], register_type(dtype))
        case p.CONVERT:
            return _convert(operands[0], source, dtype)
    wide = [_widen(x, source) for x in operands]
    if kind in _EMITTERS:
        return _narrow(_EMITTERS[kind](*wide), dtype)
    return _narrow(
        (_called if llvm.current().favours_size else vector_math.compute)(kind.name, *llvm.unify(*wide)), dtype
    )


def _called(name: str, *operands: Reg) -> Reg:
    """`vector_math.compute`, in a function that the whole unit shares."""
    unit, ty = llvm.current().unit, operands[0].ty
    if not unit.has(symbol := f"tflower.{name}.{ty.suffix}"):
        with unit.function(symbol, ty, [ty] * len(operands), "internal", "noinline") as function:
            llvm.return_(vector_math.compute(name, *function.params))
    return llvm.pure_call(symbol, ty, *operands)


def combine(combiner: str, dtype: DType, total: Reg, x: Reg) -> Reg:
    return compute(p.COMBINERS[combiner], dtype, dtype, total, x)
