"""Windows 10 or later, through kernel32 and the Universal C Runtime."""

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import I32, I64, NULL, PTR, U32, VOID, Number, Reg, const
from tflower.compiler.codegen.support.system.interface import ALIGNMENT, System

MEM_COMMIT, MEM_RESERVE, MEM_RELEASE = 0x1000, 0x2000, 0x8000
PAGE_NOACCESS, PAGE_READWRITE = 1, 4
INFINITE = 0xFFFFFFFF
STANDARD_SNPRINTF_BEHAVIOR = 2
_PAGE = 4096


class Windows(System):
    def allocate(self, size: Reg) -> Reg:
        return llvm.call("_aligned_malloc", PTR, size, ALIGNMENT)

    def free(self, address: Reg) -> None:
        llvm.call("_aligned_free", VOID, address)

    def page_size(self) -> Reg:
        return const(_PAGE)

    def reserve_pages(self, size: Reg) -> Reg:
        return llvm.call("VirtualAlloc", PTR, NULL, size, const(MEM_RESERVE, U32), const(PAGE_NOACCESS, U32))

    def commit_pages(self, start: Reg, size: Reg) -> Reg:
        committed = llvm.call("VirtualAlloc", PTR, start, size, const(MEM_COMMIT, U32), const(PAGE_READWRITE, U32))
        return committed.ne(NULL) | size.eq(0)

    def release_pages(self, start: Reg, size: Reg) -> None:
        llvm.call("VirtualFree", I32, start, 0, const(MEM_RELEASE, U32))

    def core_count(self) -> Reg:
        """Those in the process's affinity mask, which is 0 if the process spans several groups of 64."""
        mask, ignored = llvm.stack(8, 8), llvm.stack(8, 8)
        mask.store(0)
        llvm.call("GetProcessAffinityMask", I32, llvm.call("GetCurrentProcess", PTR), mask, ignored)
        return llvm.select(mask.load(I64).eq(0), 64, llvm.intrinsic("ctpop", mask.load(I64)))

    def start_thread(self, function: Reg, argument: Reg) -> Reg:
        return llvm.call("CreateThread", PTR, NULL, 0, function, argument, const(0, U32), NULL)

    def join_thread(self, thread: Reg) -> None:
        llvm.call("WaitForSingleObject", U32, thread, const(INFINITE, U32))
        llvm.call("CloseHandle", I32, thread)

    def yield_thread(self) -> None:
        llvm.call("SwitchToThread", I32)

    def prepare_to_wait(self, condition: Reg, mutex: Reg) -> None:
        """Zeros are the initial state of both."""

    def lock(self, mutex: Reg) -> None:
        llvm.call("AcquireSRWLockExclusive", VOID, mutex)

    def unlock(self, mutex: Reg) -> None:
        llvm.call("ReleaseSRWLockExclusive", VOID, mutex)

    def wait(self, condition: Reg, mutex: Reg) -> None:
        llvm.call("SleepConditionVariableSRW", I32, condition, mutex, const(INFINITE, U32), const(0, U32))

    def wake_one(self, condition: Reg) -> None:
        llvm.call("WakeConditionVariable", VOID, condition)

    def wake_all(self, condition: Reg) -> None:
        llvm.call("WakeAllConditionVariable", VOID, condition)

    def stack_bounds(self) -> tuple[Reg, Reg]:
        low, high = llvm.stack(8, 8), llvm.stack(8, 8)
        llvm.call("GetCurrentThreadStackLimits", VOID, low, high)
        return low.load(I64), high.load(I64)

    def call_after_fork(self, function: Reg) -> None:
        """Windows has no `fork`."""

    def nanoseconds(self) -> Reg:
        counter, frequency = llvm.stack(8, 8), llvm.stack(8, 8)
        llvm.call("QueryPerformanceCounter", I32, counter)
        llvm.call("QueryPerformanceFrequency", I32, frequency)
        ticks, rate = counter.load(I64), frequency.load(I64)
        return ticks // rate * 1_000_000_000 + ticks % rate * 1_000_000_000 // rate

    def draw_random_word(self, address: Reg) -> Reg:
        return (llvm.call("rand_s", I32, address) | llvm.call("rand_s", I32, address.at(4))).eq(0)

    def format(self, buffer: Reg, size: Number, template: Reg, *details: Reg) -> None:
        """`snprintf` exists only in the headers, which call this. A `va_list` points to 8 bytes for each argument."""
        arguments = llvm.stack(8 * len(details), 8)
        for place, detail in enumerate(details):
            arguments.at(place, I64).store(detail)
        llvm.call("__stdio_common_vsprintf", I32, STANDARD_SNPRINTF_BEHAVIOR, buffer, size, template, NULL, arguments)
