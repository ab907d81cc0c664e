"""The instructions that control a processor: its floating-point mode, and the hint that a thread is spinning.

WebAssembly has none of them.
"""

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import I32, I64, VOID, Reg, const

_FLUSH_BITS = {"x86_64": 0x8040, "aarch64": 1 << 24, "wasm32": 0}
_YIELD = 1


def _architecture() -> str:
    return llvm.current().unit.target.architecture


def float_mode() -> Reg:
    match _architecture():
        case "x86_64":
            word = llvm.stack(4, 4)
            llvm.call("llvm.x86.sse.stmxcsr", VOID, word)
            return word.load(I32).to(I64)
        case "aarch64":
            return llvm.call("llvm.aarch64.get.fpcr", I64)
    return const(0)


def set_float_mode(mode: Reg) -> None:
    match _architecture():
        case "x86_64":
            word = llvm.stack(4, 4)
            word.store(mode.to(I32))
            llvm.call("llvm.x86.sse.ldmxcsr", VOID, word)
        case "aarch64":
            llvm.call("llvm.aarch64.set.fpcr", VOID, mode)


def flushing(mode: Reg) -> Reg:
    """The mode with denormals flushed to zero."""
    return mode | _FLUSH_BITS[_architecture()]


def pause() -> None:
    match _architecture():
        case "x86_64":
            llvm.call("llvm.x86.sse2.pause", VOID)
        case "aarch64":
            llvm.call("llvm.aarch64.hint", VOID, const(_YIELD, I32))
