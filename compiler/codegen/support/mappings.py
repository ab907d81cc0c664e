"""The heap's blocks under `TFLOWER_GUARD_PAGES`. Each is a mapping: a page for the header, a guard, data, a guard."""

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import NULL, Reg
from tflower.compiler.codegen.support.records import Record
from tflower.compiler.codegen.support.routine import return_if
from tflower.compiler.codegen.support.system import system
from tflower.runtime.native.abi import Header
from tflower.runtime.os.guard_pages import Side, guarded_side


def _layout(size: Reg) -> tuple[Reg, Reg, Reg]:
    """The bytes of a page, of the data's pages, and of the whole mapping."""
    page = system().page_size()
    room = llvm.ceil_divide(size, page) * page
    return page, room, room + 3 * page


def map_block(size: Reg) -> Reg:
    """The header, whose `next` points to the data. If the mapping fails, the routine being written returns null."""
    page, room, length = _layout(size)
    start = system().reserve_pages(length)
    return_if(start.eq(NULL), NULL)
    data = start.at(2 * page)
    with llvm.when(~(system().commit_pages(start, page) & system().commit_pages(data, room))):
        system().release_pages(start, length)
        llvm.return_(NULL)
    block = Record(Header, start)
    block.refs, block.capacity = 1, size
    block.next = data.at(room - size) if guarded_side() is Side.END else data
    return start


def unmap_block(owner: Reg) -> None:
    system().release_pages(owner, _layout(Record(Header, owner).capacity)[2])
