"""WebAssembly: one thread, and 32-bit addresses. The C library is linked in, and JavaScript supplies the rest."""

from typing import Any, NoReturn

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import F64, I32, I64, NULL, PTR, U32, VOID, Number, Reg, Ty, const
from tflower.compiler.codegen.support.system.interface import ALIGNMENT, System
from tflower.runtime.errors import UnimplementedError


def imported(name: str, result: Ty, *params: Ty) -> Reg:
    """The address of the function of this name in the JavaScript module's imports."""
    symbol, origin = f"tflower.{name}", f'"wasm-import-module"="tflower" "wasm-import-name"="{name}"'
    llvm.current().unit.declarations[symbol] = f"declare {result} @{symbol}({', '.join(map(str, params))}) {origin}"
    return Reg(PTR, f"@{symbol}")


class Web(System):
    largest_allocation = (1 << 31) - 1

    def allocate(self, size: Reg) -> Reg:
        return llvm.call("aligned_alloc", PTR, const(ALIGNMENT, U32), ((size + (ALIGNMENT - 1)) & -ALIGNMENT).to(U32))

    def free(self, address: Reg) -> None:
        llvm.call("free", VOID, address)

    def _protect(self, *_: Any, **__: Any) -> NoReturn:
        raise UnimplementedError("WebAssembly cannot protect pages: unset TFLOWER_GUARD_PAGES")

    page_size = reserve_pages = commit_pages = release_pages = _protect

    def core_count(self) -> Reg:
        return const(1)

    def start_thread(self, function: Reg, argument: Reg) -> Reg:
        return NULL

    def _do_nothing(self, *_: Any, **__: Any) -> None:
        """No other thread exists, to wait for or to wake."""

    join_thread = yield_thread = prepare_to_wait = lock = unlock = wait = wake_one = wake_all = _do_nothing
    call_after_fork = _do_nothing

    def stack_bounds(self) -> tuple[Reg, Reg]:
        return const(0), const(0)

    def nanoseconds(self) -> Reg:
        return (llvm.call(imported("milliseconds", F64), F64) * 1e6).to(I64)

    def draw_random_word(self, address: Reg) -> Reg:
        return llvm.call(imported("drawRandomWord", I32, PTR), I32, address).ne(0)

    def format(self, buffer: Reg, size: Number, template: Reg, *details: Reg) -> None:
        llvm.call("snprintf", I32, buffer, llvm.as_reg(size).to(U32), template, *details, fixed=3)

    def text_length(self, text: Reg) -> Reg:
        return llvm.call("strlen", U32, text).to(I64)

    def number_in_environment(self, name: str) -> Reg:
        return const(0)
