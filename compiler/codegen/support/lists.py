"""Lists of tensors: TensorArrays, variables and boxes. A variable is shared between threads, so slots are locked."""

import ctypes

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import BOOL, I64, NULL, PTR, U64, VOID, Reg, const
from tflower.compiler.codegen.support import heap
from tflower.compiler.codegen.support.records import Record
from tflower.compiler.codegen.support.routine import locked, return_if, routine
from tflower.runtime.native.abi import Header, Slot

SLOT = ctypes.sizeof(Slot)


def slots_of(handle: Reg) -> Record:
    return Record(Slot, heap.data_of(Record(Header, handle).slots))


def byte_count(dims: Reg, rank: Reg, item_size: llvm.Number) -> Reg:
    size = llvm.Variable(item_size)
    with llvm.loop(0, rank) as axis:
        size.set(size.get() * dims.at(axis, I64).load(I64))
    return size.get()


@routine(PTR, I64)
def list_new(size: Reg) -> Reg:
    """A list of empty slots, or null."""
    handle = heap.allocate(0)
    return_if(handle.eq(NULL), NULL)
    header = Record(Header, handle)
    header.is_list, header.size, header.slots, header.lock = 1, 0, NULL, 0
    with llvm.when(~list_resize(handle, size)):
        heap.release(handle)
        llvm.return_(NULL)
    return handle


@routine(BOOL, PTR, I64)
def list_resize(handle: Reg, size: Reg) -> Reg:
    """False if memory ran out."""
    header = Record(Header, handle)
    before, room = header.size, llvm.Variable(-1)
    return_if(size.to(U64) > heap.LARGEST // SLOT, const(False, BOOL))
    with llvm.when(header.slots.ne(NULL)):
        room.set(Record(Header, header.slots).capacity)
    with llvm.when(size * SLOT > room.get()):
        grown = heap.allocate(llvm.maximum(size, 2 * before) * SLOT)
        return_if(grown.eq(NULL), const(False, BOOL))
        with llvm.when(before > 0):
            llvm.copy_bytes(heap.data_of(grown), slots_of(handle).address, before * SLOT)
        heap.release(header.slots)
        header.slots = grown
    with llvm.loop(size, before) as position:
        heap.release(slots_of(handle)[position].owner)
    with llvm.loop(before, size) as position:
        slots_of(handle)[position].owner = NULL
    header.size = size
    return const(True, BOOL)


@routine(PTR, PTR)
def list_unshare(handle: Reg) -> Reg:
    """Trade a reference for the only one to an equal list, or for null."""
    return_if(heap.is_unshared(handle), handle)
    size = Record(Header, handle).size
    copy = list_new(size)
    with llvm.when(copy.ne(NULL)):
        llvm.copy_bytes(slots_of(copy).address, slots_of(handle).address, size * SLOT)
        with llvm.loop(0, size) as position:
            heap.retain(slots_of(copy)[position].owner)
    heap.release(handle)
    return copy


@routine(BOOL, PTR, I64)
def list_has(handle: Reg, position: Reg) -> Reg:
    return_if(position.to(U64) >= Record(Header, handle).size.to(U64), const(False, BOOL))
    return slots_of(handle)[position].owner.ne(NULL)


@routine(VOID, PTR, I64, PTR)
def list_get(handle: Reg, position: Reg, result: Reg) -> None:
    """Copy a slot, with a reference of its own. The owner of an empty one is null."""
    with locked(Record(Header, handle).field("lock")):
        llvm.copy_bytes(result, slots_of(handle)[position].address, SLOT)
        heap.retain(Record(Slot, result).owner)


@routine(BOOL, PTR, I64, PTR, I64)
def list_set(handle: Reg, position: Reg, tensor: Reg, item_size: Reg) -> Reg:
    """Take over the reference in `tensor`. Borrowed data are copied, as a list may outlive them."""
    given = Record(Slot, tensor)
    with llvm.when(given.owner.eq(NULL)):
        given.owner = copy = heap.duplicate(given.data, byte_count(given.dims, given.rank, item_size))
        return_if(copy.eq(NULL), const(False, BOOL))
        given.data = heap.data_of(copy)
    with locked(Record(Header, handle).field("lock")):
        slot = slots_of(handle)[position]
        replaced = slot.owner
        llvm.copy_bytes(slot.address, tensor, SLOT)
    heap.release(replaced)
    return const(True, BOOL)
