"""The services that each operating system must supply. A method emits the code that uses one."""

from abc import ABC, abstractmethod

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import I32, I64, NULL, PTR, Number, Reg, const

ALIGNMENT = 64


class System(ABC):
    """Sizes and counts are i64 on every system."""

    largest_allocation = 1 << 46

    # Memory

    @abstractmethod
    def allocate(self, size: Reg) -> Reg:
        """Memory on a multiple of `ALIGNMENT`, or null."""

    @abstractmethod
    def free(self, address: Reg) -> None: ...

    @abstractmethod
    def page_size(self) -> Reg: ...

    @abstractmethod
    def reserve_pages(self, size: Reg) -> Reg:
        """Pages that fault when they are touched, or null."""

    @abstractmethod
    def commit_pages(self, start: Reg, size: Reg) -> Reg:
        """Make reserved pages readable and writable. False if that fails."""

    @abstractmethod
    def release_pages(self, start: Reg, size: Reg) -> None: ...

    # Threads. A mutex and a condition variable each have 64 bytes, which start as zeros.

    @abstractmethod
    def core_count(self) -> Reg:
        """How many threads of this process can run at once."""

    @abstractmethod
    def start_thread(self, function: Reg, argument: Reg) -> Reg:
        """The handle of a thread that calls `function(argument)`, or null."""

    @abstractmethod
    def join_thread(self, thread: Reg) -> None: ...

    @abstractmethod
    def yield_thread(self) -> None: ...

    @abstractmethod
    def prepare_to_wait(self, condition: Reg, mutex: Reg) -> None:
        """Initialise both."""

    @abstractmethod
    def lock(self, mutex: Reg) -> None: ...

    @abstractmethod
    def unlock(self, mutex: Reg) -> None: ...

    @abstractmethod
    def wait(self, condition: Reg, mutex: Reg) -> None: ...

    @abstractmethod
    def wake_one(self, condition: Reg) -> None: ...

    @abstractmethod
    def wake_all(self, condition: Reg) -> None: ...

    @abstractmethod
    def stack_bounds(self) -> tuple[Reg, Reg]:
        """The lowest address of this thread's stack and the one past its highest, as i64. Zeros if they are unknown."""

    @abstractmethod
    def call_after_fork(self, function: Reg) -> None:
        """Have the child of every later `fork` call `function()`."""

    # The rest

    @abstractmethod
    def nanoseconds(self) -> Reg:
        """A monotonic clock."""

    @abstractmethod
    def draw_random_word(self, address: Reg) -> Reg:
        """Store 8 unpredictable bytes. False if that fails."""

    @abstractmethod
    def format(self, buffer: Reg, size: Number, template: Reg, *details: Reg) -> None:
        """C's `snprintf`."""

    def text_length(self, text: Reg) -> Reg:
        return llvm.call("strlen", I64, text)

    def texts_are_equal(self, first: Reg, second: Reg) -> Reg:
        return llvm.call("strcmp", I32, first, second).eq(0)

    def number_in_environment(self, name: str) -> Reg:
        """0 if the variable is not set, or is no number."""
        number, text = llvm.Variable(0), llvm.call("getenv", PTR, llvm.text(name))
        with llvm.when(text.ne(NULL)):
            number.set(llvm.call("strtoll", I64, text, NULL, const(10, I32)))
        return number.get()
