"""The machine that code is made for."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cache

import llvmlite.binding as binding

from tflower.runtime.errors import InvalidArgumentError

_LEVELS = {
    "x86_64": {
        "x86-64": "sse sse2",
        "x86-64-v2": "cx16 sahf popcnt sse3 ssse3 sse4.1 sse4.2",
        "x86-64-v3": "avx avx2 bmi bmi2 f16c fma lzcnt movbe",
        "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
    },
    "aarch64": {"armv8-a": "neon", "armv8.1-a": "lse", "armv8.2-a+dotprod": "dotprod"},
    "wasm32": {"simd128": "simd128 bulk-memory bulk-memory-opt mutable-globals nontrapping-fptoint sign-ext"},
}
"""With the features that each adds to the one before."""
_MODELS = {
    "x86-64": "generic x86-64-v1 core2",
    "x86-64-v2": "nehalem westmere sandybridge ivybridge silvermont goldmont tremont",
    "x86-64-v3": "haswell broadwell skylake alderlake raptorlake meteorlake znver1 znver2 znver3",
    "x86-64-v4": "skylake-avx512 cascadelake icelake-client icelake-server tigerlake sapphirerapids znver4 znver5",
    "armv8-a": "generic cortex-a53 cortex-a57 cortex-a72",
    "armv8.1-a": "armv8.2-a",
    "armv8.2-a+dotprod": "armv9-a cortex-a55 cortex-a76 cortex-a78 neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2 "
    "apple-m1 apple-m2 apple-m3 apple-m4",
    "simd128": "generic",
}
"""A processor's name stands for the highest level that it has."""
_SYSTEMS = {"musl": "musl", "apple": "macos", "windows": "windows", "wasm": "web"}
"""By a word in the triple."""
_TRIPLES = {
    "x86_64-linux-gnu": "x86_64-unknown-linux-gnu",
    "x86_64-linux-musl": "x86_64-unknown-linux-musl",
    "aarch64-linux-gnu": "aarch64-unknown-linux-gnu",
    "aarch64-linux-musl": "aarch64-unknown-linux-musl",
    "x86_64-windows": "x86_64-pc-windows-msvc",
    "aarch64-macos": "aarch64-apple-macosx11.0.0",
    "x86_64-macos": "x86_64-apple-macosx11.0.0",
    "wasm32": "wasm32-unknown-wasi",
}
"""LLVM's triple for each target's name."""
TARGETS = tuple(_TRIPLES)
_SPELLINGS = {
    r"^(x86-64|amd64)": "x86_64",
    r"^arm64": "aarch64",
    r"^(x86_64|aarch64)((-\w+)?-linux(-gnu)?)?$": r"\1-linux-gnu",
    r"(-\w+)?-linux-musl$": "-linux-musl",
    r"(-\w+)?-(windows(-msvc|-gnu)?(-elf)?|mingw32)$": "-windows",
    r"(-apple)?-(darwin|macosx?)[\d.]*$": "-macos",
    r"^wasm(32(-unknown)?(-unknown|-wasi)?)?$": "wasm32",
}
"""Applied in order, these turn the usual triples into names."""


def _name_of(triple: str) -> str:
    for pattern, replacement in _SPELLINGS.items():
        triple = re.sub(pattern, replacement, triple)
    return triple


@dataclass(frozen=True)
class Target:
    """`features` is LLVM's list, such as "+avx2,+fma"; it must spell out what `cpu` implies."""

    triple: str
    cpu: str
    features: str

    @staticmethod
    @cache
    def host() -> Target:
        """What the JIT compiles for. On Windows too it loads ELF objects, the format that LLVM links best in memory."""
        name = _name_of(triple := binding.get_process_triple())
        if name == "aarch64-macos":  # LLVM cannot list the features there.
            return Target(_TRIPLES[name], "apple-m1", "+neon,+lse,+dotprod")
        triple = f"{_TRIPLES[name]}-elf" if name == "x86_64-windows" else triple
        return Target(triple, binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten())

    @staticmethod
    def named(triple: str | None = None, cpu: str | None = None) -> Target:
        """A library's target. With neither, this machine. A triple alone means every processor of its architecture."""
        host, cpu = Target.host(), cpu or ("generic" if triple else "native")
        if (name := _name_of(triple or host.triple)) not in _TRIPLES:
            raise InvalidArgumentError(f"Cannot compile for '{triple or name}': the targets are {', '.join(TARGETS)}")
        triple, architecture, features = _TRIPLES[name], name.partition("-")[0], []
        if cpu == "native":
            if architecture != host.architecture:
                raise InvalidArgumentError(f"The native processor is {host.architecture}, not {architecture}")
            if host.is_x86:
                return replace(host, triple=triple)
            cpu = [level for level, added in _LEVELS[architecture].items() if host.has(added)][-1]
        for level, added in _LEVELS[architecture].items():
            features += [f"+{feature}" for feature in added.split()]
            if cpu in (level, *_MODELS[level].split()):
                llvm_cpu = {"x86_64": level, "aarch64": "generic", "wasm32": "mvp"}[architecture]
                return Target(triple, llvm_cpu, ",".join(features))
        raise InvalidArgumentError(
            f"There is no {architecture} processor '{cpu}'. Choose native, or one of {', '.join(_LEVELS[architecture])}"
        )

    @property
    def name(self) -> str:
        """As `--target` spells it."""
        return _name_of(self.triple)

    @property
    def architecture(self) -> str:
        return self.triple.partition("-")[0]

    @property
    def system(self) -> str:
        """One of linux (with glibc), musl, macos, windows and web."""
        return next((system for word, system in _SYSTEMS.items() if word in self.triple), "linux")

    def has(self, feature: str) -> bool:
        return f",+{feature}," in f",{self.features},"

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512bw") else 32 if self.has("avx2") else 16

    @property
    def vector_registers(self) -> int:
        if (
            self.architecture == "wasm32"
        ):  # An engine on x86-64 keeps one of 16, and a product needs one before its sum.
            return 14
        return 32 if self.vector_bytes == 64 or not self.is_x86 else 16

    @property
    def l1_bytes(self) -> int:
        """The first-level data cache of the smallest processor that this code may meet."""
        return 32 << 10

    @property
    def l2_bytes(self) -> int:
        """Likewise the second level, for each core. Processors with AVX-512 have twice the usual."""
        return (1024 if self.has("avx512bw") else 512) << 10

    @property
    def working_set_bytes(self) -> int:
        """What one block of work may keep in the second-level cache, while other data stream through it."""
        return min(self.l2_bytes // 2, 256 << 10)

    @property
    def has_fma(self) -> bool:
        return self.has("fma") or self.architecture == "aarch64"

    @property
    def has_mask_registers(self) -> bool:
        return self.has("avx512bw")

    @property
    def byte_products(self) -> str:
        """The kind of `quads` that its instructions multiply in a `dot`, if any."""
        if self.has("avx512vnni") or (self.has("avxvnni") and self.vector_bytes == 32):
            return "unsigned"
        return "short" if self.has("ssse3") else "signed" if self.has("dotprod") else ""
