"""The machine that code is made for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import llvmlite.binding as binding


@dataclass(frozen=True)
class Target:
    """`features` is LLVM's list, such as "+avx2,+fma"; it must spell out what `cpu` implies."""

    triple: str
    cpu: str
    features: str

    @staticmethod
    @cache
    def host() -> Target:
        features = binding.get_host_cpu_features().flatten()
        return Target(binding.get_process_triple(), binding.get_host_cpu_name(), features)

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
        return 32 if self.vector_bytes == 64 or not self.is_x86 else 16

    @property
    def has_fma(self) -> bool:
        return self.has("fma") or not self.is_x86

    @property
    def has_masked_loads(self) -> bool:
        return self.has("avx2")
