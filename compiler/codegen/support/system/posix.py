"""Linux with glibc 2.28 or later, Linux with musl, and macOS 11 or later.

tests/systems/test_headers.py checks the numbers here against each system's headers.
"""

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import I32, I64, NULL, PTR, U64, VOID, Number, Reg, const
from tflower.compiler.codegen.support.system.interface import ALIGNMENT, System

PROT_NONE, PROT_READ, PROT_WRITE, MAP_PRIVATE = 0, 1, 2, 2
PTHREAD_ATTR_BYTES = 64
_HUGE_PAGE = 1 << 21
_CPU_SET_WORDS = 128


class Posix(System):
    MAP_ANONYMOUS: int
    CLOCK_MONOTONIC: int

    def allocate(self, size: Reg) -> Reg:
        return self._aligned(size, ALIGNMENT)

    def _aligned(self, size: Reg, alignment: Number) -> Reg:
        address = llvm.stack(8, 8)
        status = llvm.call("posix_memalign", I32, address, alignment, size)
        return llvm.select(status.eq(0), address.load(PTR), NULL)

    def free(self, address: Reg) -> None:
        llvm.call("free", VOID, address)

    def page_size(self) -> Reg:
        return llvm.call("getpagesize", I32).to(I64)

    def reserve_pages(self, size: Reg) -> Reg:
        flags = const(MAP_PRIVATE | self.MAP_ANONYMOUS, I32)
        start = llvm.call("mmap", PTR, NULL, size, const(PROT_NONE, I32), flags, const(-1, I32), 0)
        return llvm.select(start.to(I64).eq(-1), NULL, start)

    def commit_pages(self, start: Reg, size: Reg) -> Reg:
        return llvm.call("mprotect", I32, start, size, const(PROT_READ | PROT_WRITE, I32)).eq(0)

    def release_pages(self, start: Reg, size: Reg) -> None:
        llvm.call("munmap", I32, start, size)

    def start_thread(self, function: Reg, argument: Reg) -> Reg:
        thread = llvm.stack(8, 8)
        status = llvm.call("pthread_create", I32, thread, NULL, function, argument)
        return llvm.select(status.eq(0), thread.load(PTR), NULL)

    def join_thread(self, thread: Reg) -> None:
        llvm.call("pthread_join", I32, thread, NULL)

    def yield_thread(self) -> None:
        llvm.call("sched_yield", I32)

    def prepare_to_wait(self, condition: Reg, mutex: Reg) -> None:
        llvm.call("pthread_mutex_init", I32, mutex, NULL)
        llvm.call("pthread_cond_init", I32, condition, NULL)

    def lock(self, mutex: Reg) -> None:
        llvm.call("pthread_mutex_lock", I32, mutex)

    def unlock(self, mutex: Reg) -> None:
        llvm.call("pthread_mutex_unlock", I32, mutex)

    def wait(self, condition: Reg, mutex: Reg) -> None:
        llvm.call("pthread_cond_wait", I32, condition, mutex)

    def wake_one(self, condition: Reg) -> None:
        llvm.call("pthread_cond_signal", I32, condition)

    def wake_all(self, condition: Reg) -> None:
        llvm.call("pthread_cond_broadcast", I32, condition)

    def call_after_fork(self, function: Reg) -> None:
        llvm.call("pthread_atfork", I32, NULL, NULL, function)

    def nanoseconds(self) -> Reg:
        time = llvm.stack(16, 8)
        llvm.call("clock_gettime", I32, const(self.CLOCK_MONOTONIC, I32), time)
        return time.load(I64) * 1_000_000_000 + time.at(1, I64).load(I64)

    def draw_random_word(self, address: Reg) -> Reg:
        return llvm.call("getentropy", I32, address, 8).eq(0)

    def format(self, buffer: Reg, size: Number, template: Reg, *details: Reg) -> None:
        llvm.call("snprintf", I32, buffer, size, template, *details, fixed=3)


class Linux(Posix):
    MAP_ANONYMOUS, CLOCK_MONOTONIC, MADV_HUGEPAGE, AT_HWCAP = 0x20, 1, 14, 16
    X86_GETTID, AARCH64_GETTID = 186, 178

    def allocate(self, size: Reg) -> Reg:
        is_huge = size >= _HUGE_PAGE
        memory = self._aligned(size, llvm.select(is_huge, _HUGE_PAGE, ALIGNMENT))
        with llvm.when(is_huge & memory.ne(NULL)):
            llvm.call("madvise", I32, memory, size & -_HUGE_PAGE, const(self.MADV_HUGEPAGE, I32))
        return memory

    def core_count(self) -> Reg:
        """The cores in the affinity mask, or fewer if the container has a quota under version 2 or 1 of cgroups."""
        mask, cores = llvm.stack(8 * _CPU_SET_WORDS, 8), llvm.Variable(0)
        llvm.clear_bytes(mask, 8 * _CPU_SET_WORDS)
        llvm.call("sched_getaffinity", I32, const(0, I32), 8 * _CPU_SET_WORDS, mask)
        with llvm.loop(0, _CPU_SET_WORDS) as word:
            cores.set(cores.get() + llvm.intrinsic("ctpop", mask.at(word, I64).load(I64)))
        quota, period = llvm.stack(8, 8), llvm.stack(8, 8)
        quota.store(0)
        period.store(0)
        _read_numbers("/sys/fs/cgroup/cpu.max", quota, period)
        _read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota)
        _read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", period)
        with llvm.when((quota.load(I64) > 0) & (period.load(I64) > 0)):
            cores.set(llvm.minimum(cores.get(), llvm.ceil_divide(quota.load(I64), period.load(I64))))
        return cores.get()

    def stack_bounds(self) -> tuple[Reg, Reg]:
        """The main thread's are remembered, because the C library reads a file to find them."""
        remembered, asked = llvm.current().unit.zeroed("tflower.main_stack", 16), llvm.stack(16, 8)
        llvm.clear_bytes(asked, 16)
        gettid = self.X86_GETTID if llvm.current().unit.target.is_x86 else self.AARCH64_GETTID
        is_main = llvm.call("syscall", I64, gettid, fixed=1).eq(llvm.call("getpid", I32).to(I64))
        low = llvm.select(is_main, remembered, asked)
        size, attributes = low.at(1, I64), llvm.stack(PTHREAD_ATTR_BYTES, 16)
        is_outside = (asked.to(U64) - low.load(U64)) >= size.load(U64)  # After a fork, another thread may be the main.
        with llvm.when(is_outside):
            status = llvm.call("pthread_getattr_np", I32, llvm.call("pthread_self", PTR), attributes)
            with llvm.when(status.eq(0)):
                llvm.call("pthread_attr_getstack", I32, attributes, low, size)
                llvm.call("pthread_attr_destroy", I32, attributes)
        high = low.load(I64) + size.load(I64)
        return high - llvm.select(is_main, self._main_stack_size(size.load(I64)), size.load(I64)), high

    def _main_stack_size(self, reported: Reg) -> Reg:
        return reported

    def hardware_capabilities(self) -> Reg:
        return llvm.call("getauxval", I64, self.AT_HWCAP)


class Musl(Linux):
    RLIMIT_STACK = 3

    def _main_stack_size(self, reported: Reg) -> Reg:
        """musl reports only how far the stack has grown until now."""
        limits = llvm.stack(16, 8)
        status = llvm.call("getrlimit", I32, const(self.RLIMIT_STACK, I32), limits)
        return llvm.select(status.eq(0), llvm.minimum(limits.load(U64), 1 << 32).view(I64), reported)


class MacOS(Posix):
    MAP_ANONYMOUS, CLOCK_MONOTONIC, SC_NPROCESSORS_ONLN = 0x1000, 6, 58

    def core_count(self) -> Reg:
        return llvm.call("sysconf", I64, const(self.SC_NPROCESSORS_ONLN, I32))

    def stack_bounds(self) -> tuple[Reg, Reg]:
        thread = llvm.call("pthread_self", PTR)
        high = llvm.call("pthread_get_stackaddr_np", PTR, thread).to(I64)
        return high - llvm.call("pthread_get_stacksize_np", I64, thread), high


def _read_numbers(path: str, *addresses: Reg) -> None:
    """Store the integers that a file starts with. An address keeps its value if there is none for it."""
    file = llvm.call("fopen", PTR, llvm.text(path), llvm.text("re"))
    with llvm.when(file.ne(NULL)):
        llvm.call("fscanf", I32, file, llvm.text("%lld" * len(addresses)), *addresses, fixed=2)
        llvm.call("fclose", I32, file)
