"""The elementwise primitives on strings. A string is a 128-bit integer: its address, and above that its length."""

from collections.abc import Callable

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import I64, PTR, U64, Reg, Ty
from tflower.compiler.codegen.support import strings
from tflower.compiler.core import primitives as p
from tflower.compiler.ir.nodes import Kind

_STRING = Ty("u", 128)


def data_of(string: Reg) -> Reg:
    return string.to(U64).to(PTR)


def size_of(string: Reg) -> Reg:
    return (string >> 64).to(I64)


def string_of(data: Reg, size: Reg) -> Reg:
    return data.to(U64).to(_STRING) | (size.to(U64).to(_STRING) << 64)


def _word(ty: Ty, string: Reg, start: Reg) -> Reg:
    data, size = data_of(string), size_of(string)
    if ty.size == 1:
        return llvm.select(start.to(U64) < size.to(U64), data.at(start), llvm.text("")).load(ty)
    word = llvm.Variable(ty)
    llvm.branch(
        (start >= 0) & (start <= size - ty.size),
        lambda: word.set(data.at(start).load(ty, aligned=False)),
        lambda: word.set(strings.partial_word(data, size, start).to(ty)),
    )
    return word.get()


def _substring(ty: Ty, string: Reg, start: Reg, size: Reg) -> Reg:
    start = llvm.minimum(llvm.maximum(start, 0), size_of(string))
    return string_of(data_of(string).at(start), llvm.minimum(llvm.maximum(size, 0), size_of(string) - start))


_EMITTERS: dict[Kind, Callable[..., Reg]] = {
    p.STRING_SIZE: lambda ty, string: size_of(string),
    p.STRING_WORD: _word,
    p.SUBSTRING: _substring,
    p.STRING_COMPARE: lambda ty, a, b: strings.compare(data_of(a), size_of(a), data_of(b), size_of(b)),
}


def compute(kind: Kind, ty: Ty, *operands: Reg) -> Reg:
    """A vector goes lane by lane. Only an op that is fused behind a product meets one."""
    lanes = max(x.ty.lanes for x in operands)
    if lanes == 1:
        return _EMITTERS[kind](ty, *operands)
    room = llvm.stack(lanes * ty.size)
    for lane in range(lanes):
        room.at(lane, ty).store(_EMITTERS[kind](ty, *(x.splat(lanes).shuffle([lane]) for x in operands)))
    return room.load(ty.times(lanes))
