"""The heap's blocks under `TFLOWER_GUARD_PAGES`. Each is a mapping: a page for the header, a guard, data, a guard."""

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import I32, I64, NULL, PTR, Reg, const
from tflower.compiler.codegen.support.records import Record
from tflower.compiler.codegen.support.routine import return_if
from tflower.runtime.native.abi import Header
from tflower.runtime.os.guard_pages import Side, guarded_side

_NO_ACCESS, _READ_AND_WRITE = const(0, I32), const(3, I32)
_PRIVATE_AND_ANONYMOUS = const(0x22, I32)


def _layout(size: Reg) -> tuple[Reg, Reg, Reg]:
    """The bytes of a page, of the data's pages, and of the whole mapping."""
    page = llvm.call("getpagesize", I32).to(I64)
    room = llvm.ceil_divide(size, page) * page
    return page, room, room + 3 * page


def map_block(size: Reg) -> Reg:
    """The header, whose `next` points to the data. Failing that, the routine at hand returns null."""
    page, room, length = _layout(size)
    start = llvm.call("mmap", PTR, NULL, length, _NO_ACCESS, _PRIVATE_AND_ANONYMOUS, const(-1, I32), 0)
    return_if(start.to(I64).eq(-1), NULL)
    data = start.at(2 * page)
    statuses = [llvm.call("mprotect", I32, *part, _READ_AND_WRITE) for part in ((start, page), (data, room))]
    with llvm.when((statuses[0] | statuses[1]).ne(0)):
        llvm.call("munmap", I32, start, length)
        llvm.return_(NULL)
    block = Record(Header, start)
    block.refs, block.capacity = 1, size
    block.next = data.at(room - size) if guarded_side() is Side.END else data
    return start


def unmap_block(owner: Reg) -> None:
    llvm.call("munmap", I32, owner, _layout(Record(Header, owner).capacity)[2])
