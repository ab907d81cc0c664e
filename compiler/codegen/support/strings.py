"""The memory behind strings.

An element of a tensor of strings is a pointer and a length, and is moved about like a number. The bytes never change.
They lie in a constant, in an input, or in a block that the run *keeps* until it ends. A tensor that may outlive the
run is first made *self-contained*: one block holds its elements, and after them the bytes that they point to.
"""

import ctypes

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import BOOL, I32, I64, NULL, PTR, U8, U64, VOID, Reg, Variable, const
from tflower.compiler.codegen.support import heap, lists
from tflower.compiler.codegen.support.records import Record
from tflower.compiler.codegen.support.routine import helper, return_if, routine
from tflower.runtime.native.abi import Header, Run, Slot, String

SIZE = ctypes.sizeof(String)
_NO, _YES = const(False, BOOL), const(True, BOOL)
_RECENT = 16
"""Kept blocks that are looked through, so that a loop that reads the same variables keeps each once."""


@routine(BOOL, PTR, PTR)
def is_kept(address: Reg, data: Reg) -> Reg:
    """Whether the run has lately kept the block that starts with `data`."""
    run = Record(Run, address)
    with llvm.loop(llvm.maximum(run.kept_count - _RECENT, 0), run.kept_count) as position:
        return_if(heap.data_of(heap.data_of(run.kept).at(position, PTR).load(PTR)).eq(data), _YES)
    return _NO


@routine(BOOL, PTR, PTR)
def keep(address: Reg, block: Reg) -> Reg:
    """Take over a reference until the run ends. False, with the reference released, if memory ran out."""
    run = Record(Run, address)
    return_if(block.eq(NULL), _YES)
    with llvm.when(is_kept(address, heap.data_of(block))):
        heap.release(block)
        llvm.return_(_YES)
    used, room = run.kept_count * 8, Variable(0)
    with llvm.when(run.kept.ne(NULL)):
        room.set(Record(Header, run.kept).capacity)
    with llvm.when(used + 8 > room.get()):
        grown = heap.allocate(2 * used + 64)
        with llvm.when(grown.eq(NULL), rarely=True):
            heap.release(block)
            llvm.return_(_NO)
        with llvm.when(used > 0):
            llvm.copy_bytes(heap.data_of(grown), heap.data_of(run.kept), used)
        heap.release(run.kept)
        run.kept = grown
    heap.data_of(run.kept).at(run.kept_count, PTR).store(block)
    run.kept_count = run.kept_count + 1
    return _YES


def let_go(run: Record) -> None:
    """Release what the run has kept."""
    with llvm.when(run.kept.ne(NULL), rarely=True):
        heap.release_all(heap.data_of(run.kept), run.kept_count)
        heap.release(run.kept)


def repeats(strings: Record, position: Reg) -> Reg:
    """Whether an element is the very one before it, as in padding or in a string that was broadcast."""
    this, last = strings[position], strings[llvm.maximum(position - 1, 0)]
    return (position > 0) & this.data.eq(last.data) & this.size.eq(last.size)


@routine(PTR, PTR, I64)
def _self_contained(address: Reg, count: Reg) -> Reg:
    """A new block with copies of these elements and of their bytes, or null."""
    strings, total = Record(String, address), Variable(count * SIZE)
    with llvm.loop(0, count) as position:
        total.set(total.get() + llvm.select(repeats(strings, position), 0, strings[position].size))
        return_if(total.get().to(U64) > heap.LARGEST, NULL)
    block = heap.allocate(total.get())
    return_if(block.eq(NULL), NULL)
    copies = Record(String, heap.data_of(block))
    end, start = Variable(copies[count].address), Variable(NULL)
    with llvm.loop(0, count) as position:
        string = strings[position]
        with llvm.when(~repeats(strings, position)):
            start.set(end.get())
            llvm.copy_bytes(start.get(), string.data, string.size)
            end.set(start.get().at(string.size))
        copies[position].data, copies[position].size = start.get(), string.size
    return block


@routine(BOOL, PTR)
def contain(address: Reg) -> Reg:
    """Trade a slot's reference for one to a self-contained tensor. False, with a null owner, if memory ran out."""
    slot = Record(Slot, address)
    block = _self_contained(slot.data, lists.byte_count(slot.dims, slot.rank, 1))
    heap.release(slot.owner)
    slot.owner = block
    return_if(block.eq(NULL), _NO)
    slot.data = heap.data_of(block)
    return _YES


@routine(BOOL, PTR, I64)
def are_sound(address: Reg, count: Reg) -> Reg:
    """Whether elements that a C program has made could be strings."""
    with llvm.loop(0, count) as position:
        string = Record(String, address)[position]
        return_if((string.size.to(U64) > heap.LARGEST) | (string.size.ne(0) & string.data.eq(NULL)), _NO)
    return _YES


@routine(PTR, PTR, I64)
def relocated(address: Reg, count: Reg) -> Reg:
    """A new block with elements that a library stores with offsets from `address` for pointers; or null."""
    block = heap.allocate(count * SIZE)
    return_if(block.eq(NULL), NULL)
    with llvm.loop(0, count) as position:
        stored, string = Record(String, address)[position], Record(String, heap.data_of(block))[position]
        string.data, string.size = address.at(stored.field("data").load(I64)), stored.size
    return block


@routine(BOOL, PTR, PTR, I64, PTR)
def join(run: Reg, address: Reg, count: Reg, result: Reg) -> Reg:
    """Make `result` one string of all these. False if memory ran out."""
    strings, total = Record(String, address), Variable(0)
    with llvm.loop(0, count) as position:
        total.set(total.get() + strings[position].size)
        return_if(total.get() > heap.LARGEST, _NO)
    block = heap.allocate(total.get())
    return_if(block.eq(NULL), _NO)
    joined, end = Record(String, result), Variable(heap.data_of(block))
    joined.data, joined.size = end.get(), total.get()
    with llvm.loop(0, count) as position:
        llvm.copy_bytes(end.get(), strings[position].data, strings[position].size)
        end.set(end.get().at(strings[position].size))
    return keep(run, block)


@helper(I32, PTR, I64, PTR, I64)
def compare(first: Reg, first_size: Reg, second: Reg, second_size: Reg) -> Reg:
    """-1, 0 or 1, by the bytes as unsigned numbers."""
    common, position, differs = llvm.minimum(first_size, second_size), Variable(0), llvm.label()
    with llvm.loop(0, common - 7, 8) as start:
        llvm.jump_if(first.at(start).load(U64, aligned=False).ne(second.at(start).load(U64, aligned=False)), differs)
        position.set(start + 8)
    llvm.place(differs)
    with llvm.loop(position.get(), common) as place:
        a, b = first.at(place).load(U8), second.at(place).load(U8)
        return_if(a.ne(b), llvm.select(a < b, const(-1, I32), 1))
    return (first_size > second_size).to(I32) - (first_size < second_size).to(I32)


@helper(U64, PTR, I64, I64)
def partial_word(data: Reg, size: Reg, start: Reg) -> Reg:
    """The eight bytes from `start` on, with zeros for those outside the string."""
    word = Variable(const(0, U64))
    return_if((start <= -8) | (start >= size), word.get())
    with llvm.loop(llvm.maximum(start, 0), llvm.minimum(start + 8, size)) as place:
        word.set(word.get() | (data.at(place).load(U8).to(U64) << ((place - start) * 8).to(U64)))
    return word.get()


@routine(VOID, PTR, I64, PTR, I64)
def read_bytes(destination: Reg, room: Reg, data: Reg, size: Reg) -> None:
    count = llvm.minimum(room, size)
    llvm.copy_bytes(destination, data, count)
    llvm.clear_bytes(destination.at(count), room - count)
