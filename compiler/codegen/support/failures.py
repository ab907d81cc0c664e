"""Routines that may end a run. Each says why in the `Run`, so the caller only has to test and leave.

Keeping the wording here, and out of every op's code, is what lets long programs compile quickly.
"""

import struct
from collections.abc import Sequence

from tflower.compiler.codegen import llvm
from tflower.compiler.codegen.llvm import BOOL, I8, I64, NULL, PTR, U64, VOID, Number, Reg, const
from tflower.compiler.codegen.support import heap, lists, strings
from tflower.compiler.codegen.support.records import Record
from tflower.compiler.codegen.support.routine import return_if, routine
from tflower.compiler.codegen.support.run import poll
from tflower.compiler.codegen.support.system import system
from tflower.runtime import dtypes, errors
from tflower.runtime.native.abi import MAX_RANK, MESSAGE_SIZE, MOST_DETAILS, Header, Run, Slot, Tensor

ANY = -1
"""In an expected type: any rank, or any size."""
_NO, _YES = const(False, BOOL), const(True, BOOL)


@routine(VOID, PTR, PTR, PTR)
def _record(address: Reg, node: Reg, reason: Reg) -> None:
    """`reason` is a status in one byte, then a template for `printf` that takes the run's details."""
    run = Record(Run, address)
    run.status, run.node = reason.load(I8), node
    details = [run.details.at(place, I64).load(I64) for place in range(MOST_DETAILS)]
    system().format(run.message, MESSAGE_SIZE, reason.at(1), *details)


def reason(code: int, message: str, details: int = 0) -> Reg:
    """`message` is a template with a `{}` for each detail."""
    fields = ["%lld" if place < MOST_DETAILS else "?" for place in range(details)]
    return llvm.text(bytes([code]) + message.replace("%", "%%").format(*fields).encode(errors="replace"))


def fail(run: Reg, node: Reg, why: Reg, *details: Number) -> None:
    for place, detail in enumerate(details[:MOST_DETAILS]):
        Record(Run, run).details.at(place, I64).store(detail)
    _record(run, node, why)


def _refuse_if(condition: Reg, run: Reg, node: Reg, message: str, *details: Number, code: int = 0) -> None:
    with llvm.when(condition, rarely=True):
        fail(run, node, reason(code or errors.INVALID_ARGUMENT, message, len(details)), *details)
        llvm.return_(_NO)


@routine(BOOL, PTR, PTR, BOOL)
def has_memory(run: Reg, node: Reg, is_enough: Reg) -> Reg:
    _refuse_if(~is_enough, run, node, "Out of memory", code=errors.RESOURCE_EXHAUSTED)
    return _YES


@routine(PTR, PTR, PTR, I64, PTR)
def reserve(run: Reg, node: Reg, size: Reg, source: Reg) -> Reg:
    """A new block, with a copy of `source` if that is not null; or null."""
    owner = heap.allocate(size)
    with llvm.when(has_memory(run, node, owner.ne(NULL)) & source.ne(NULL)):
        llvm.copy_bytes(heap.data_of(owner), source, size)
    return owner


@routine(BOOL, PTR, PTR, PTR, I64, PTR)
def replace(address: Reg, node: Reg, place: Reg, size: Reg, source: Reg) -> Reg:
    """Release the block whose address is stored at `place`, and store there one with a copy of `source`."""
    copy, run = reserve(address, node, size, source), Record(Run, address)
    return_if(copy.eq(NULL), _NO)
    heap.release(place.load(PTR))
    place.store(copy)
    run.budget = run.budget - size
    return _YES


@routine(BOOL, PTR, PTR)
def may_go_on(run: Reg, node: Reg) -> Reg:
    """`poll`, which may interrupt the run."""
    return_if((status := poll(run)).eq(errors.OK), _YES)
    fail(run, node, reason(errors.UNKNOWN, "The run was interrupted"))
    Record(Run, run).status = status
    return _NO


def expected_type(dtype: dtypes.DType, sizes: Sequence[Reg] | None) -> Reg:
    """The address of the dtype's number, the rank and the sizes."""
    words = [const(dtype.as_datatype_enum), const(ANY if sizes is None else len(sizes)), *(sizes or ())]
    if all(word.number is not None for word in words):
        return llvm.text(struct.pack(f"<{len(words)}q", *(word.number for word in words)))
    address = llvm.stack(8 * len(words), 8)
    for place, word in enumerate(words):
        address.at(place, I64).store(word)
    return address


@routine(BOOL, PTR, PTR, PTR, PTR)
def conforms(run: Reg, node: Reg, address: Reg, expected: Reg) -> Reg:
    """Whether a slot's tensor has an `expected_type`. If not, its reference is released."""
    slot, (dtype, rank), dims = Record(Slot, address), (expected.at(n, I64).load(I64) for n in (0, 1)), expected.at(16)
    wrong_shape = llvm.label()
    with llvm.when(slot.dtype.ne(dtype), rarely=True):
        heap.release(slot.owner)
        _refuse_if(_YES, run, node, "The stored tensor has another dtype than the op expects")
    llvm.jump_if(rank.ne(ANY) & rank.ne(slot.rank), wrong_shape, rarely=True)
    with llvm.loop(0, rank) as axis:
        size = dims.at(axis, I64).load(I64)
        llvm.jump_if(size.ne(ANY) & size.ne(slot.dims.at(axis, I64).load(I64)), wrong_shape, rarely=True)
    llvm.return_(_YES)
    llvm.place(wrong_shape)
    fail(run, node, reason(errors.INVALID_ARGUMENT, "Got a tensor of shape ["))
    _append_sizes(run, slot.dims, slot.rank, llvm.text("] where ["))
    _append_sizes(run, dims, rank, llvm.text("] is expected"))
    heap.release(slot.owner)
    return _NO


@routine(VOID, PTR, PTR, I64, PTR)
def _append_sizes(run: Reg, dims: Reg, rank: Reg, ending: Reg) -> None:
    def append(template: Reg, *details: Reg) -> None:
        message = Record(Run, run).message
        length = system().text_length(message)
        system().format(message.at(length), MESSAGE_SIZE - length, template, *details)

    with llvm.loop(0, rank) as axis:
        size = dims.at(axis, I64).load(I64)
        append(llvm.select(size.eq(ANY), llvm.text(",?"), llvm.text(",%lld")).at(axis.eq(0).to(I64)), size)
    append(llvm.text("%s"), ending)


def _refuse_if_outside(run: Reg, node: Reg, handle: Reg, index: Reg) -> None:
    size = Record(Header, handle).size
    _refuse_if(index.to(U64) >= size.to(U64), run, node, "Index {} is outside a list of {} elements", index, size)


@routine(BOOL, PTR, PTR, PTR, I64, PTR, PTR, PTR)
def read_slot(run: Reg, node: Reg, handle: Reg, index: Reg, slot: Reg, expected: Reg, if_empty: Reg) -> Reg:
    _refuse_if_outside(run, node, handle, index)
    lists.list_get(handle, index, slot)
    with llvm.when(Record(Slot, slot).owner.eq(NULL), rarely=True):
        fail(run, node, if_empty)
        llvm.return_(_NO)
    return conforms(run, node, slot, expected)


@routine(BOOL, PTR, PTR, PTR, I64, PTR, I64)
def write_slot(run: Reg, node: Reg, handle: Reg, index: Reg, slot: Reg, item_size: Reg) -> Reg:
    """The slot's reference is used up either way."""
    with llvm.when(index.to(U64) >= Record(Header, handle).size.to(U64), rarely=True):
        heap.release(Record(Slot, slot).owner)
        _refuse_if_outside(run, node, handle, index)
    return has_memory(run, node, lists.list_set(handle, index, slot, item_size))


@routine(BOOL, PTR, PTR, PTR, I64, PTR, PTR, PTR, I64)
def write_tensor(run: Reg, node: Reg, handle: Reg, index: Reg, data: Reg, owner: Reg, type: Reg, item_size: Reg) -> Reg:
    """`write_slot`, for a reference to a tensor of an `expected_type` that leaves nothing open."""
    slot = Record.on_stack(Slot)
    slot.data, slot.owner, slot.dtype, slot.rank = data, owner, type.load(I64), type.at(1, I64).load(I64)
    with llvm.loop(0, slot.rank) as axis:
        slot.dims.at(axis, I64).store(type.at(axis + 2, I64).load(I64))
    return write_slot(run, node, handle, index, slot.address, item_size)


@routine(BOOL, PTR, PTR, PTR, PTR, PTR)
def accept_result(run: Reg, node: Reg, address: Reg, destination: Reg, expected: Reg) -> Reg:
    """Make a slot of what a callback gave, which stays the callback's."""
    tensor, slot = Record(Tensor, address), Record(Slot, destination)
    rank, dtype, wanted = tensor.rank.to(I64), tensor.dtype.to(I64), expected.load(I64)
    _refuse_if(dtype.ne(wanted), run, node, "A callback's result has dtype {}, but must have dtype {}", dtype, wanted)
    _refuse_if(rank.to(U64) > MAX_RANK, run, node, f"A callback's result has rank {{}}; the most is {MAX_RANK}", rank)
    _refuse_if(rank.ne(0) & tensor.shape.eq(NULL), run, node, "A callback's result has no shape")
    with llvm.loop(0, rank) as axis:
        size = tensor.shape.at(axis, I64).load(I64)
        _refuse_if(size < 0, run, node, "A callback's result has the size {}", size)
        slot.dims.at(axis, I64).store(size)
    is_empty = lists.byte_count(slot.dims, rank, 1).eq(0)
    _refuse_if(tensor.data.eq(NULL) & ~is_empty, run, node, "A callback's result has no data")
    slot.data, slot.owner, slot.dtype, slot.rank = tensor.data, NULL, dtype, rank
    return conforms(run, node, destination, expected)


@routine(BOOL, PTR, PTR, PTR)
def accept_strings(run: Reg, node: Reg, address: Reg) -> Reg:
    """Point a slot that borrows a callback's strings at some that last until the run ends."""
    slot = Record(Slot, address)
    return_if(strings.is_kept(run, slot.data), _YES)
    is_sound = strings.are_sound(slot.data, lists.byte_count(slot.dims, slot.rank, 1))
    _refuse_if(~is_sound, run, node, "A callback's result has a string with no data, or with an impossible size")
    return_if(~has_memory(run, node, strings.contain(address)), _NO)
    block, slot.owner = slot.owner, NULL
    return has_memory(run, node, strings.keep(run, block))
