"""Counted blocks of memory. A freed block waits in a list for its size, so steady calls touch no fresh page."""

import ctypes

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import BOOL, I64, NULL, PTR, U64, VOID, Reg, const
from tflower.compiler.codegen.support import mappings
from tflower.compiler.codegen.support.records import Record
from tflower.compiler.codegen.support.routine import locked, return_if, routine
from tflower.compiler.codegen.support.system import system
from tflower.runtime.native.abi import Header, Slot
from tflower.runtime.os.guard_pages import guarded_side

HEADER = ctypes.sizeof(Header)
LARGEST = 1 << 46
"""No block is larger, so sums of sizes cannot overflow."""
_MOST_KEPT = 1 << 29
_CLASSES = 192


class _Heap(ctypes.Structure):
    _fields_ = (("lock", ctypes.c_int64), ("kept", ctypes.c_int64), ("waiting", ctypes.c_void_p * _CLASSES))


def _heap() -> Record:
    return Record(_Heap, llvm.current().unit.zeroed("tflower.heap", ctypes.sizeof(_Heap)))


def data_of(owner: Reg) -> Reg:
    return Record(Header, owner).next if guarded_side() else owner.at(HEADER)


@routine(PTR, I64)
def allocate(size: Reg) -> Reg:
    """The header of a new block with one reference, or null. There are four size classes for each power of two."""
    return_if(size.to(U64) > min(LARGEST, system().largest_allocation), NULL)
    if guarded_side():
        return mappings.map_block(size)
    last_line = llvm.maximum(size - 1, 0) >> 6
    shift = llvm.maximum(61 - llvm.pure_call("llvm.ctlz.i64", I64, last_line, const(False, BOOL)), 0)
    steps = (last_line >> shift) + 1
    size_class, capacity, heap = 4 * shift + steps, (steps << shift) * 64, _heap()
    waiting = heap.waiting.at(size_class, PTR)
    with locked(heap.field("lock")):
        found = llvm.Variable(waiting.load(PTR))
        with llvm.when(found.get().ne(NULL)):
            waiting.store(Record(Header, found.get()).next)
            heap.kept = heap.kept - capacity
    with llvm.when(found.get().eq(NULL), rarely=True):
        found.set(system().allocate(capacity + HEADER))
        return_if(found.get().eq(NULL), NULL)
    block = Record(Header, found.get())
    block.refs, block.size_class, block.capacity, block.is_list = 1, size_class, capacity, 0
    return block.address


@routine(VOID, PTR)
def retain(owner: Reg) -> None:
    with llvm.when(owner.ne(NULL)):
        Record(Header, owner).field("refs").atomic("add", 1)


def is_unshared(owner: Reg, known: llvm.Number = 1) -> Reg:
    """Whether there is a block, and it has no more references than the caller knows of."""
    answer = llvm.Variable(const(False, BOOL))
    with llvm.when(owner.ne(NULL)):
        answer.set(Record(Header, owner).field("refs").observe() <= known)
    return answer.get()


@routine(VOID, PTR)
def release(owner: Reg) -> None:
    return_if(owner.eq(NULL))
    block, heap = Record(Header, owner), _heap()
    with llvm.when(block.field("refs").observe().ne(1)):
        return_if(block.field("refs").atomic("sub", 1).ne(1))
    with llvm.when(block.is_list.ne(0)):
        with llvm.loop(0, block.size) as position:
            release(Record(Slot, data_of(block.slots))[position].owner)
        release(block.slots)
    if guarded_side():
        return mappings.unmap_block(owner)
    with llvm.when(heap.kept + block.capacity > _MOST_KEPT, rarely=True):
        system().free(owner)
        llvm.return_()
    waiting = heap.waiting.at(block.size_class, PTR)
    with locked(heap.field("lock")):
        block.next = waiting.load(PTR)
        waiting.store(owner)
        heap.kept = heap.kept + block.capacity


@routine(VOID, PTR)
def drop(place: Reg) -> None:
    """Release the block whose address is stored here, and store null in its place."""
    owner = place.load(PTR)
    place.store(NULL)
    release(owner)


@routine(VOID, PTR, I64)
def release_all(owners: Reg, count: Reg) -> None:
    with llvm.loop(0, count) as position:
        release(owners.at(position, PTR).load(PTR))


@routine(PTR, PTR, I64)
def duplicate(data: Reg, size: Reg) -> Reg:
    """A new block with a copy of these bytes, or null."""
    owner = allocate(size)
    with llvm.when(owner.ne(NULL)):
        llvm.copy_bytes(data_of(owner), data, size)
    return owner


@routine(VOID)
def trim() -> None:
    """Give the waiting blocks back to the C library."""
    heap = _heap()
    with locked(heap.field("lock")):
        with llvm.loop(0, _CLASSES) as size_class, llvm.forever() as emptied:
            waiting = heap.waiting.at(size_class, PTR)
            block = Record(Header, waiting.load(PTR))
            llvm.jump_if(block.address.eq(NULL), emptied)
            waiting.store(block.next)
            system().free(block.address)
        heap.kept = 0
