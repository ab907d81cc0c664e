"""Asks the processor, at run time, whether it has the instructions that a library was compiled for."""

from collections.abc import Iterator

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import NULL, PTR, U32, VOID, Reg, Unit, const
from tflower.compiler.codegen.llvm.target import Target
from tflower.compiler.codegen.support.routine import return_if
from tflower.compiler.codegen.support.system import system
from tflower.compiler.codegen.support.system.posix import Linux
from tflower.runtime.native.container import COMPLAINT

_EAX, _EBX, _ECX, _EDX = range(4)
_EXTENDED = 0x8000_0000
_CPUID_BITS = {
    (1, 0, _ECX): "sse3:0 pclmul:1 ssse3:9 cx16:13 sse4.1:19 sse4.2:20 movbe:22 popcnt:23 avx:28 fma:12 f16c:29",
    (7, 0, _EBX): "bmi:3 avx2:5 bmi2:8 adx:19 avx512f:16 avx512dq:17 avx512ifma:21 avx512cd:28 avx512bw:30 avx512vl:31",
    (7, 0, _ECX): "avx512vbmi:1 avx512vbmi2:6 gfni:8 vpclmulqdq:10 avx512vnni:11 avx512bitalg:12 avx512vpopcntdq:14",
    (7, 0, _EDX): "avx512fp16:23",
    (7, 1, _EAX): "avxvnni:4 avx512bf16:5 avxifma:23",
    (7, 1, _EDX): "avxvnniint8:4 avxneconvert:5 avxvnniint16:10 avx10.1:19 avx10.2:19 egpr:21",
    (_EXTENDED + 1, 0, _ECX): "sahf:0 lzcnt:5 sse4a:6 prfchw:8 xop:11 fma4:16 tbm:21",
}
"""By leaf, subleaf and register: the features that LLVM may use for ordinary arithmetic."""
_OSXSAVE = 27
_SAVED_REGISTERS = {"avx": 0x06, "avx512f": 0xE6}
"""The bits of XCR0 by which the operating system says that it saves a feature's registers."""
_HWCAP_BITS = {"lse": 8, "dotprod": 20}

# LLVM has no intrinsic for cpuid, and llvmlite can parse assembly only for the machine that it runs on.
# `tflower_cpuid` takes the address of its four registers as both its first and its fourth argument: rcx holds the first
# on Windows, and the fourth elsewhere.
_MACHINE_CODE = {
    "tflower_cpuid": (
        "53",  # push rbx
        "49 89 c8",  # mov r8, rcx
        "41 8b 00",  # mov eax, [r8]
        "41 8b 48 08",  # mov ecx, [r8 + 8]
        "0f a2",  # cpuid
        "41 89 00",  # mov [r8], eax
        "41 89 58 04",  # mov [r8 + 4], ebx
        "41 89 48 08",  # mov [r8 + 8], ecx
        "41 89 50 0c",  # mov [r8 + 12], edx
        "5b c3",  # pop rbx; ret
    ),
    "tflower_xgetbv": ("31 c9", "0f 01 d0", "c3"),  # xor ecx, ecx; xgetbv; ret
}


def baseline(target: Target) -> str:
    """The attributes of a function that runs on every processor of the target's architecture."""
    oldest = Target.named(target.name)
    return f'"target-cpu"="{oldest.cpu}" "target-features"="{oldest.features}"'


def define_complaint(unit: Unit) -> None:
    if unit.target.is_x86:
        _define_machine_code(unit, "tflower_cpuid", VOID, [PTR] * 4)
        _define_machine_code(unit, "tflower_xgetbv", U32, [])
    with unit.function(COMPLAINT, PTR, [], "internal", baseline(unit.target)):
        for feature, is_present in (_x86_features if unit.target.is_x86 else _arm_features)(unit.target):
            complaint = f"The library needs {feature}, which this processor lacks. Compile it with an older --cpu"
            return_if(~is_present, unit.string(complaint))
        llvm.return_(NULL)


def _define_machine_code(unit: Unit, name: str, result: llvm.Ty, params: list[llvm.Ty]) -> None:
    code = llvm.vector(bytes.fromhex(" ".join(_MACHINE_CODE[name])), llvm.U8)
    with unit.function(name, result, params, "internal", f"naked noinline prologue {code}"):
        llvm.return_(None if result == VOID else const(0, result))  # The prologue has returned already.


def _bit(word: Reg, position: int) -> Reg:
    return ((word >> position) & 1).ne(0)


def _cpuid(leaf: int, subleaf: int, register: int) -> Reg:
    """Zero for a leaf that the processor does not have, where the instruction would answer for another."""
    registers = llvm.stack(16, 4)

    def ask(leaf: int, register: int) -> Reg:
        registers.at(_EAX, U32).store(const(leaf, U32))
        registers.at(_ECX, U32).store(const(subleaf, U32))
        llvm.call("tflower_cpuid", VOID, *[registers] * 4)
        return registers.at(register, U32).load(U32)

    return llvm.select(ask(leaf & _EXTENDED, _EAX) >= leaf, ask(leaf, register), 0)


def _x86_features(target: Target) -> Iterator[tuple[str, Reg]]:
    """Each feature that the target has, and whether it is present. A test may rely on those before it."""
    for question, listed in _CPUID_BITS.items():
        bits = {name: int(bit) for name, bit in (entry.split(":") for entry in listed.split()) if target.has(name)}
        answer = _cpuid(*question) if bits else const(0, U32)
        yield from ((feature, _bit(answer, bit)) for feature, bit in bits.items())
    if target.has("avx"):
        yield "avx", _bit(_cpuid(1, 0, _ECX), _OSXSAVE)
        saved = llvm.call("tflower_xgetbv", U32)
        yield from ((name, (saved & mask).eq(mask)) for name, mask in _SAVED_REGISTERS.items() if target.has(name))


def _arm_features(target: Target) -> Iterator[tuple[str, Reg]]:
    """Only Linux runs on processors that lack any."""
    if target.has("lse") and isinstance(linux := system(), Linux):
        present = linux.hardware_capabilities()
        yield from ((feature, _bit(present, bit)) for feature, bit in _HWCAP_BITS.items() if target.has(feature))
