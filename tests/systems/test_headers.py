"""The numbers that emitted code passes to each system, against that system's own C headers."""

import pytest
from other_systems import zig

from tflower.compiler.codegen.support.system import posix, windows
from tflower.runtime.native.abi import Pool

POSIX_HEADERS = ["pthread.h", "sys/mman.h", "sys/resource.h", "time.h", "unistd.h"]


def posix_facts(system):
    return [
        *(f"{name} == {getattr(posix, name)}" for name in ("PROT_NONE", "PROT_READ", "PROT_WRITE", "MAP_PRIVATE")),
        *(f"{name} == {getattr(system, name)}" for name in ("MAP_ANONYMOUS", "CLOCK_MONOTONIC")),
        f"sizeof(pthread_mutex_t) <= {Pool.mutex.size} && sizeof(pthread_cond_t) <= {Pool.condition.size}",
        f"sizeof(pthread_attr_t) <= {posix.PTHREAD_ATTR_BYTES} && sizeof(pthread_t) == 8",
        "sizeof(struct timespec) == 16 && sizeof(struct rlimit) == 16",
    ]


def linux(gettid):
    facts = [f"SYS_gettid == {gettid}", f"MADV_HUGEPAGE == {posix.Linux.MADV_HUGEPAGE}"]
    facts += [f"AT_HWCAP == {posix.Linux.AT_HWCAP}", f"RLIMIT_STACK == {posix.Musl.RLIMIT_STACK}"]
    return [*POSIX_HEADERS, "sys/auxv.h", "sys/syscall.h"], [*posix_facts(posix.Linux), *facts]


MACOS = POSIX_HEADERS, [*posix_facts(posix.MacOS), f"_SC_NPROCESSORS_ONLN == {posix.MacOS.SC_NPROCESSORS_ONLN}"]
WINDOWS_NAMES = ["MEM_COMMIT", "MEM_RESERVE", "MEM_RELEASE", "PAGE_NOACCESS", "PAGE_READWRITE", "INFINITE"]
WINDOWS_FACTS = [
    *(f"{name} == {getattr(windows, name)}" for name in WINDOWS_NAMES),
    f"_CRT_INTERNAL_PRINTF_STANDARD_SNPRINTF_BEHAVIOR == {windows.STANDARD_SNPRINTF_BEHAVIOR}",
    f"sizeof(SRWLOCK) <= {Pool.mutex.size} && sizeof(CONDITION_VARIABLE) <= {Pool.condition.size}",
]
CHECKS = {
    "x86_64-linux-gnu.2.28": linux(posix.Linux.X86_GETTID),
    "x86_64-linux-musl": linux(posix.Linux.X86_GETTID),
    "aarch64-linux-gnu.2.28": linux(posix.Linux.AARCH64_GETTID),
    "aarch64-linux-musl": linux(posix.Linux.AARCH64_GETTID),
    "aarch64-macos": MACOS,
    "x86_64-macos": MACOS,
    "x86_64-windows-gnu": (["windows.h", "stdio.h"], WINDOWS_FACTS),
}


@pytest.mark.parametrize("target", CHECKS)
def test_the_constants_and_sizes_are_the_systems(target, tmp_path):
    headers, facts = CHECKS[target]
    lines = [*(f"#include <{name}>" for name in headers), *(f'_Static_assert({fact}, "");' for fact in facts)]
    (tmp_path / "facts.c").write_text("\n".join(lines))
    zig("cc", "-target", target, "-D_GNU_SOURCE", "-c", "facts.c", cwd=tmp_path)
    assert any(tmp_path.glob("facts.o*"))
