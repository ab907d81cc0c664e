"""Instructions and intrinsics that no operator of a register stands for."""

from __future__ import annotations

from tflower.compiler.codegen.llvm.types import BOOL, I8, I16, I32, U8, VOID
from tflower.compiler.codegen.llvm.units import current
from tflower.compiler.codegen.llvm.values import (
    Number,
    Reg,
    as_reg,
    call,
    const,
    instruction,
    pure,
    pure_call,
    statement,
    unify,
)


def select(condition: Reg, if_true: Number, if_false: Number) -> Reg:
    a, b = unify(if_true, if_false)
    lanes = max(a.ty.lanes, condition.ty.lanes)
    if condition.number is not None:
        return (a if condition.number else b).splat(lanes)
    return pure(f"select {condition}, {a.splat(lanes)}, {b.splat(lanes)}", a.ty.times(lanes))


def intrinsic(name: str, *numbers: Number) -> Reg:
    """A pure intrinsic whose operands and result have one type."""
    regs = unify(*numbers)
    return pure_call(f"llvm.{name}.{regs[0].ty.suffix}", regs[0].ty, *regs)


def minimum(a: Number, b: Number) -> Reg:
    """Of floats: `b` if either is NaN, which is one instruction."""
    x, y = unify(a, b)
    least = select(x < y, x, y)
    if x.ty.kind == "f" and x.number is not None:
        current().ceilings[least.ref] = x.number
    return least


def maximum(a: Number, b: Number) -> Reg:
    x, y = unify(a, b)
    return select(x > y, x, y)


def multiply_add(a: Number, b: Number, c: Number) -> Reg:
    """`a * b + c`, rounded once where the target can."""
    x, y, z = unify(a, b, c)
    return intrinsic("fmuladd", x, y, z) if x.ty.kind == "f" else x * y + z


def any_lane(mask: Reg) -> Reg:
    return mask if mask.ty.lanes == 1 else pure_call(f"llvm.vector.reduce.or.{mask.ty.suffix}", BOOL, mask)


def text(characters: str | bytes) -> Reg:
    """The address of a constant that ends in a zero byte."""
    return current().unit.string(characters)


def freeze(x: Reg) -> Reg:
    return pure(f"freeze {x}", x.ty)


def opaque(x: Reg) -> Reg:
    """The same address, integer or x86 vector, which LLVM knows nothing of and must hold in one register."""
    kind = "r" if x.ty.lanes == 1 else "v"
    return pure(f'call {x.ty} asm "", "={kind},0"({x}) nounwind memory(none)', x.ty)


def ceil_divide(a: Number, b: Number) -> Reg:
    return (as_reg(a) + (b - 1)) // b


def copy_bytes(destination: Reg, source: Reg, count: Number) -> None:
    call("llvm.memcpy.p0.p0.i64", VOID, destination, source, count, const(False, BOOL))


def clear_bytes(destination: Reg, count: Number) -> None:
    call("llvm.memset.p0.i64", VOID, destination, const(0, I8), count, const(False, BOOL))


def fence() -> None:
    """Other threads see the stores so far before this one loads anything more."""
    statement("fence seq_cst")


def renamed(address: Reg) -> Reg:
    """The same address. Loads from it are not lifted above this place, nor shared with those before."""
    return instruction(f"getelementptr i8, {address}, i64 0", address.ty)


def prefetch(address: Reg, level: int = 2) -> None:
    call("llvm.prefetch.p0", VOID, address, const(0, I32), const(4 - level, I32), const(1, I32))


_PAIR_PRODUCTS = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}
_BYTE_PAIR_PRODUCTS = {8: "ssse3.pmadd.ub.sw.128", 16: "avx2.pmadd.ub.sw", 32: "avx512.pmaddubs.w.512"}


def multiply_pairs(a: Reg, b: Reg) -> Reg:
    """Of vectors of i16: the i32 sums of the products of neighbouring lanes.

    Where the target has VNNI, LLVM joins this and the addition that follows into one instruction.
    """
    count = a.ty.lanes // 2
    if current().unit.target.is_x86 and count in _PAIR_PRODUCTS:
        return pure_call(f"llvm.x86.{_PAIR_PRODUCTS[count]}", I32.times(count), a, b)
    products = a.to(I32) * b.to(I32)
    return products.shuffle(range(0, 2 * count, 2)) + products.shuffle(range(1, 2 * count, 2))


def multiply_byte_pairs(a: Reg, b: Reg) -> Reg:
    """Of unsigned and of signed bytes: the sums of the products of neighbouring lanes, which must fit an i16."""
    count = a.ty.lanes // 2
    if current().unit.target.has("ssse3") and count in _BYTE_PAIR_PRODUCTS:
        return pure_call(f"llvm.x86.{_BYTE_PAIR_PRODUCTS[count]}", I16.times(count), a, b)
    products = a.to(I16) * b.to(I16)
    return products.shuffle(range(0, 2 * count, 2)) + products.shuffle(range(1, 2 * count, 2))


def add_byte_products(total: Reg, a: Reg, b: Reg, kind: str) -> Reg:
    """Add to each i32 the products of the four bytes in that lane of `a`, of this kind, with the signed ones of `b`."""
    count, target = total.ty.lanes, current().unit.target
    left, right = a.splat(count).regrouped(I8 if kind == "signed" else U8), b.splat(count).regrouped(I8)
    if kind == target.byte_products == "unsigned" and count in (4, 8, 16):
        return pure_call(f"llvm.x86.avx512.vpdpbusd.{32 * count}", total.ty, total, left, right)
    if kind == target.byte_products == "signed" and count == 4:
        return pure_call("llvm.aarch64.neon.sdot.v4i32.v16i8", total.ty, total, left, right)
    products = left.to(I32) * right.to(I32)
    return sum((products.shuffle(range(first, 4 * count, 4)) for first in range(4)), total)
